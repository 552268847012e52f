"""What a line or a room does to speech: filtering, echo, noise and codecs.

A `Channel` is drawn as a session of `make_corpus`, or as a further one for a real recording.
"""

import io
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import soundfile
from scipy import fft

from ._voice import RATE

# Pass band in Hz, and the ranges of signal-to-noise ratio in dB and of reverberation time in s.
CHANNELS = {
    "tel": ((250, 3500), (22, 34), (0.01, 0.02)),
    "mic": ((60, 7500), (18, 30), (0.05, 0.2)),
}
_KNOTS = np.linspace(0, RATE / 2, 257)
_CODECS = ("GSM610", "IMA_ADPCM", "ULAW")
_N_BANDS = 1024
_N_RIPPLES = 8
_LONGEST_ECHO, _LONGEST_REAL_ECHO = 0.6, 2  # in seconds
_REAL_SHARE = 0.5  # of the rooms and of the noises, where real ones are given
_ROOM_SHARE, _NOISE_SHARE, _CODEC_SHARE = 0.4, 0.55, 0.1  # of the random places
_SNR, _DIRECT_OVER_ECHO = (5, 30), (-6, 18)  # in dB

#: ``draw(random, rate)`` gives the samples of one real noise or impulse response.
Draw = Callable[[np.random.Generator, int], np.ndarray]


class Channel(NamedTuple):
    """Equipment and surroundings, on the first n_bins frequencies of an FFT of `size` points."""

    size: int
    gains: np.ndarray  # (n_bins,)
    room: np.ndarray | None  # an impulse response
    noise: np.ndarray | None  # a spectrum (n_bins,), of any level
    snr: float  # in dB, over all `size` samples

    def record(self, waveform: np.ndarray, n_samples: int, size: int, peak: float) -> np.ndarray:
        """Give the first `n_samples` of what is heard, resampled by an inverse FFT of `size`."""
        n_bins = len(self.gains)
        spectrum = fft.rfft(waveform, self.size)[:n_bins]
        spectrum *= self.gains
        if self.room is not None:
            spectrum *= fft.rfft(self.room, self.size)[:n_bins]
        if self.noise is not None and (noise_norm := np.linalg.norm(self.noise)):
            level = 10 ** (-self.snr / 20) * np.linalg.norm(spectrum) / noise_norm
            spectrum += self.noise * np.float32(level)
        heard: np.ndarray = fft.irfft(spectrum, size, overwrite_x=True)[:n_samples]
        heard *= np.float32(peak) / np.abs(heard).max()
        return heard


def _band(hertz: np.ndarray, low: float, high: float) -> np.ndarray:
    """The gains of a small microphone or a telephone line."""
    return (hertz / low) ** 3 / np.sqrt((1 + (hertz / low) ** 6) * (1 + (hertz / high) ** 24))


def _echo(random: np.random.Generator, seconds: tuple[float, float], rate: int) -> np.ndarray:
    """Noise that decays by 60 dB in a random reverberation time."""
    n_samples = int(random.uniform(*seconds) * rate)
    return random.standard_normal(n_samples) * np.geomspace(1, 1e-3, n_samples)


def _after_direct_sound(echo: np.ndarray) -> np.ndarray:
    echo[0] = 1
    return echo.astype(np.float32)


def _white(random: np.random.Generator, n_bins: int) -> np.ndarray:
    # Uniform draws are quicker than normal ones, and add up to the same noise.
    return (random.random(2 * n_bins, np.float32) - 0.5).view(np.complex64)


def in_session(
    speech: np.ndarray, kind: str, rate: int, day: np.random.Generator, take: np.random.Generator
) -> np.ndarray:
    """Record `speech`, given at `RATE`, at `rate`. `day` draws the equipment, `take` the noise."""
    band, snr, reverberation = CHANNELS[kind]
    # Whole seconds have whole numbers of samples at both rates, so that cutting or padding the
    # spectrum resamples exactly.
    seconds = fft.next_fast_len(-(-len(speech) // RATE), real=True)
    hertz = np.arange(seconds * min(rate, RATE) // 2 + 1) / seconds
    ripple_db = np.interp(_KNOTS, np.linspace(0, RATE / 2, 12), day.normal(0, 3, 12))
    room = _after_direct_sound(0.012 * _echo(day, reverberation, RATE))
    gains, colour = (
        np.interp(hertz, _KNOTS, curve).astype(np.float32)
        for curve in (
            _band(_KNOTS, *band) * 10 ** (ripple_db / 20),
            (1 + _KNOTS / 300) ** -day.uniform(0.3, 1),
        )
    )
    overall_snr = day.uniform(*snr) - 10 * np.log10(seconds * RATE / len(speech))
    channel = Channel(seconds * RATE, gains, room, _white(take, len(hertz)) * colour, overall_snr)
    n_samples = round(len(speech) * rate / RATE)
    return channel.record(speech, n_samples, seconds * rate, day.uniform(0.2, 0.8))


@lru_cache(maxsize=8)
def _ripples(rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies (_N_BANDS,), and cosines along a mel-like axis (_N_RIPPLES, _N_BANDS)."""
    hertz = np.linspace(0, rate / 2, _N_BANDS)
    axis = np.pi * np.log1p(hertz / 700) / np.log1p(rate / 1400)
    orders = np.arange(1, _N_RIPPLES + 1)[:, None]
    return hertz + 1, np.cos(orders * axis) / orders**0.7


def _colouring(random: np.random.Generator, rate: int, n_bins: int, decibels: float) -> np.ndarray:
    """Random smooth gains for `n_bins` frequencies."""
    hertz, ripples = _ripples(rate)
    gains = 10 ** (decibels / 20 * random.standard_normal(_N_RIPPLES) @ ripples)
    if random.random() < 0.35:
        gains *= _band(hertz, random.uniform(50, 350), random.uniform(0.8, 1.0) * rate / 2)
    widths = np.diff(np.linspace(0, n_bins, _N_BANDS + 1).astype(int))
    return np.repeat(gains.astype(np.float32), widths)


def _coded(waveform: np.ndarray, codec: str) -> np.ndarray:
    file = io.BytesIO()
    soundfile.write(file, waveform, 8000, codec, format="WAV")  # the codecs ignore the rate
    file.seek(0)
    return soundfile.read(file, len(waveform), dtype="float32")[0]


def in_random_place(
    waveform: np.ndarray, rate: int, seed: int, noises: Draw | None, rooms: Draw | None
) -> np.ndarray:
    """Put a waveform through a random filter, and perhaps a room, noise and a codec; peak 1."""
    # With a stream of their own, real sounds leave the copies that have none as they were.
    random, real = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    has_real_room, has_real_noise = real.random(2) < _REAL_SHARE
    size = fft.next_fast_len(len(waveform) + int(_LONGEST_ECHO * rate), real=True)
    n_bins, room, noise, snr = size // 2 + 1, None, None, np.inf
    gains = _colouring(random, rate, n_bins, random.uniform(0.6, 3.5))
    if random.random() < _ROOM_SHARE:
        echo = _echo(random, (0.1, _LONGEST_ECHO), rate)
        room = _after_direct_sound(
            echo * (10 ** (-random.uniform(*_DIRECT_OVER_ECHO) / 20) / np.linalg.norm(echo))
        )
        if rooms and has_real_room:
            room = rooms(real, rate)
            # It starts at the direct sound, so that words stay where a transcript has them.
            room = room[max(0, np.abs(room).argmax() - rate // 1000) :][: _LONGEST_REAL_ECHO * rate]
            size = fft.next_fast_len(max(size, len(waveform) + len(room)), real=True)
            gains = gains[np.arange(size // 2 + 1) * n_bins // (size // 2 + 1)]
            n_bins = len(gains)
    if random.random() < _NOISE_SHARE:
        noise = _white(random, n_bins) * _colouring(random, rate, n_bins, 8)
        snr = random.uniform(*_SNR)
        if noises and has_real_noise:
            sound = noises(real, rate)
            looped = sound.take(real.integers(len(sound)) + np.arange(size), mode="wrap")
            noise = fft.rfft(looped)
    heard = Channel(size, gains, room, noise, snr).record(waveform, len(waveform), size, 0.7)
    if random.random() < _CODEC_SHARE:
        heard = _coded(heard, str(random.choice(_CODECS)))
    return heard / np.float32(0.7)
