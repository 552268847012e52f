"""Log mel filter banks as Kaldi computes them, on which most speaker networks are trained."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy.fft

from .._compute.parallel import spans

_PRE_EMPHASIS = 0.97
_LOWEST_HZ = 20.0
_FRAMES_AT_ONCE = 2048
WINDOWS: dict[str, Callable[[int], np.ndarray]] = {
    "hamming": np.hamming,
    "hann": np.hanning,
    "blackman": np.blackman,
    "povey": lambda length: np.hanning(length) ** 0.85,
    "rectangular": np.ones,
}


@lru_cache(maxsize=8)
def mel_triangles(
    n_bands: int, size: int, rate: int, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """Give triangles (n_bands, size // 2 + 1), straight in mels, and their Hz (n_bands, 1)."""
    mels = np.log1p(scipy.fft.rfftfreq(size, 1 / rate) / 700)  # their constant factor cancels
    ends = np.log1p(low / 700), np.log1p(high / 700)
    corners, width = np.linspace(*ends, n_bands + 2, retstep=True)
    centres = corners[1:-1, None]
    return np.maximum(0, 1 - np.abs(mels - centres) / width), 700 * np.expm1(centres)


def filter_banks(waveform: np.ndarray, rate: int, n_bands: int, window: str) -> np.ndarray:
    """Compute log mel energies in frames of 25 ms, every 10 ms, without dither.

    Parameters
    ----------
    waveform : ndarray of shape (n_samples,)
        At least one frame long.
    rate : int
    n_bands : int
    window : {"hamming", "povey"}

    Returns
    -------
    ndarray of float32, of shape (n_frames, n_bands)
    """
    length, step = rate * 25 // 1000, rate // 100
    size = 1 << (length - 1).bit_length()
    frames = np.lib.stride_tricks.sliding_window_view(waveform, length)[::step]
    taper, energies = WINDOWS[window](length), np.empty((len(frames), n_bands), np.float32)
    for span in spans(len(frames), _FRAMES_AT_ONCE):
        block = frames[span] - frames[span].mean(axis=1, keepdims=True, dtype=float)
        block -= _PRE_EMPHASIS * np.c_[block[:, 0], block[:, :-1]]
        power = np.abs(scipy.fft.rfft(block * taper, size)) ** 2
        energies[span] = power @ mel_triangles(n_bands, size, rate, _LOWEST_HZ, rate / 2)[0].T
    return np.log(np.maximum(energies, np.finfo(np.float32).eps))
