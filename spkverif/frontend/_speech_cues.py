"""What the speech detector hears of each frame: cues that do not depend on gain or sample rate.

Arrays here are (n_rows, n_frames), so that a kernel takes 16 consecutive frames at once.
"""

from functools import lru_cache

import numpy as np

from .._compute.arrays import LANES, new_tile, read_only
from .._compute.kernels import filling_kernel
from .._compute.lanes import get, load, log, maximum, put, spread, sqrt, store
from ._fft import fft_tables, load_frames, power_spectrum, remove_mean

FRAME_LENGTH, FRAME_STEP = 0.032, 0.02
# The cues of a frame depend on this many frames on either side of it.
REACH = 25

# The spectrum is sampled at these frequencies, which audio at 8 kHz holds too.
_HERTZ = np.arange(2, 122) / FRAME_LENGTH
_N_BINS = len(_HERTZ)
# In bins. Bands, of about equal width in mels, give the envelope. Zones give the fine structure.
_BANDS = np.array(
    [0, 3, 6, 9, 12, 15, 19, 23, 27, 32, 37, 43, 49, 56, 63, 71, 79, 88, 98, 109, 120]
)
_ZONES = np.array([0, 16, 40, 72, 120])
_N_BANDS, _N_ZONES = len(_BANDS) - 1, len(_ZONES) - 1
# In frames. The partials of a note stay in place for this long, and those of a voice move.
_LAGS = np.array([0, 1, 3, 8])
# The envelope of the spectrum is its mean over this many bins on either side.
_SMOOTHING = 5
# Power this far below the loudest sound nearby counts as none, be it dither or digital silence.
_FLOOR = 1e-8
# A comb for each pitch from 625 down to 70 Hz, over the bins below 1.6 kHz, pooled in ranges.
_PERIODS = np.linspace(1 / 625, 1 / 70, 80)
_COMBS = read_only(np.cos(2 * np.pi * np.outer(_PERIODS, _HERTZ[:48])) / 12)
_PITCH_RANGES = np.array([0, 4, 9, 15, 23, 33, 45, 60, 80])

N_CUES = 2 * _N_BANDS + _N_ZONES * (len(_LAGS) + 1) + len(_PITCH_RANGES) - 1


def frame_step(rate: int) -> int:
    """Give the step of the detector's frames in samples."""
    return round(FRAME_STEP * rate)


def frame_length(rate: int) -> int:
    """Give the length of the detector's frames in samples."""
    return round(FRAME_LENGTH * rate)


def cues(samples: np.ndarray, rate: int, first: int, n_frames: int) -> np.ndarray:
    """Describe consecutive frames. Whatever lies outside `samples` counts as silence.

    Parameters
    ----------
    samples : float32 ndarray of shape (n_samples,)
    rate : int
    first : int
        The sample at which the first frame starts; it may be negative.
    n_frames : int

    Returns
    -------
    float32 ndarray of shape (N_CUES, n_frames)
    """
    window, n_fft, positions = _plan(rate)
    step, n_padded = frame_step(rate), -(-n_frames // LANES) * LANES
    power = np.zeros((_N_BINS, n_padded + 2 * REACH + LANES), np.float32)
    tiles = new_tile(n_fft + 1), new_tile(n_fft // 2 + 2)
    start = first - REACH * step
    _fill_power(
        read_only(samples), start, step, window, *fft_tables(n_fft), positions, *tiles, power
    )
    out = np.empty((N_CUES, n_padded), np.float32)
    _fill_envelope_cues(power, np.zeros_like(power[:_N_BANDS]), new_tile(_N_BANDS), out)
    _flatten(power, new_tile(_N_BINS + 1))
    # As constants of the kernel, these would have it unrolled and take long to compile.
    _fill_harmonic_cues(power, _ZONES, _LAGS, _PITCH_RANGES, _COMBS, out[2 * _N_BANDS :])
    return out[:, :n_frames]


@lru_cache(maxsize=16)
def _plan(rate: int) -> tuple[np.ndarray, int, np.ndarray]:
    """Give the window, the size of the FFT, and where `_HERTZ` lie among its bins."""
    length = frame_length(rate)
    n_fft = 1 << (length - 1).bit_length()
    window = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2
    return read_only(window), n_fft, read_only(_HERTZ[rate / 2 > _HERTZ] * n_fft / rate)


@filling_kernel
def _fill_power(
    samples: np.ndarray,
    first: int,
    step: int,
    window: np.ndarray,
    roots: np.ndarray,
    places: np.ndarray,
    positions: np.ndarray,
    tile: np.ndarray,
    work: np.ndarray,
    power: np.ndarray,
) -> None:
    """Write the power spectra of frames, interpolated at `positions`, to a zeroed array."""
    length, width = len(window), power.shape[1]
    for frame in range(0, width - LANES + 1, LANES):
        start = first + frame * step
        if start >= len(samples) or start + (LANES - 1) * step + length <= 0:
            continue
        load_frames(samples, start, step, length, tile)
        remove_mean(tile, 0, length)
        for i in range(length):
            put(tile, i, get(tile, i) * window[i])
        for i in range(length, len(roots)):
            put(tile, i, spread(0.0))
        power_spectrum(tile, roots, places, work)
        for k, position in enumerate(positions):
            below = get(work, int(position))
            slope = get(work, int(position) + 1) - below
            store(power, k * width + frame, below + slope * (position - int(position)))


@filling_kernel
def _fill_envelope_cues(
    power: np.ndarray, bands: np.ndarray, peaks: np.ndarray, out: np.ndarray
) -> None:
    """Write each band's level below its peak nearby, and that peak's share of all the peaks."""
    width, n_frames = power.shape[1], out.shape[1]
    for band in range(_N_BANDS):
        for frame in range(0, width - LANES + 1, LANES):
            energy = spread(0.0)
            for k in range(_BANDS[band], _BANDS[band + 1]):
                energy += load(power, k * width + frame)
            store(bands, band * width + frame, energy)
    for frame in range(0, n_frames, LANES):
        total = spread(1e-28)
        for band in range(_N_BANDS):
            peak = spread(0.0)
            for shift in range(2 * REACH + 1):
                peak = maximum(peak, load(bands, band * width + frame + shift))
            put(peaks, band, peak)
            total += peak
        for band in range(_N_BANDS):
            peak = get(peaks, band) + total * _FLOOR
            level = (load(bands, band * width + frame + REACH) + total * _FLOOR) / peak
            store(out, band * n_frames + frame, log(level + 1e-5) * 0.25 + 1.0)
            store(out, (_N_BANDS + band) * n_frames + frame, log(peak / total + 1e-6) * 0.25 + 1.0)


@filling_kernel
def _flatten(power: np.ndarray, sums: np.ndarray) -> None:
    """Replace power by the ripple of the amplitude about its envelope: the fine structure."""
    width = power.shape[1]
    for frame in range(0, width - LANES + 1, LANES):
        total = spread(1e-28)
        for k in range(_N_BINS):
            total += load(power, k * width + frame)
        for k in range(_N_BINS):
            amplitude = sqrt(load(power, k * width + frame) + total * _FLOOR)
            store(power, k * width + frame, amplitude)
            put(sums, k + 1, get(sums, k) + amplitude)
        for k in range(_N_BINS):
            low, high = max(0, k - _SMOOTHING), min(_N_BINS, k + _SMOOTHING + 1)
            ratio = load(power, k * width + frame) / (get(sums, high) - get(sums, low))
            store(power, k * width + frame, ratio * (high - low) - 1.0)


@filling_kernel
def _fill_harmonic_cues(
    ripple: np.ndarray,
    zones: np.ndarray,
    lags: np.ndarray,
    pitch_ranges: np.ndarray,
    combs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write how strong and lasting the partials are, how they glide, and what pitch they have."""
    width, n_frames = ripple.shape[1], out.shape[1]
    for frame in range(0, n_frames, LANES):
        now, row = frame + REACH, 0
        for zone in range(len(zones) - 1):
            low, high = max(1, zones[zone]), min(_N_BINS - 1, zones[zone + 1])
            for lag in lags:
                total = spread(0.0)
                for at in range(low * width + now, high * width + now, width):
                    total += load(ripple, at) * load(ripple, at - lag)
                store(out, row * n_frames + frame, total * (3 / (high - low)))
                row += 1
            total = spread(0.0)
            for at in range(low * width + now, high * width + now, width):
                slope = load(ripple, at + width - 1) - load(ripple, at - width - 1)
                total += load(ripple, at) * slope
            store(out, row * n_frames + frame, total * (3 / (high - low)))
            row += 1
        for group in range(len(pitch_ranges) - 1):
            best = spread(-1.0)
            for comb in range(pitch_ranges[group], pitch_ranges[group + 1]):
                total = spread(0.0)
                for k in range(combs.shape[1]):
                    total += load(ripple, k * width + now) * combs[np.uintp(comb), np.uintp(k)]
                best = maximum(best, total)
            store(out, (row + group) * n_frames + frame, best)
