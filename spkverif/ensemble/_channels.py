"""Simulated recording channels."""

import io
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.fft
import soundfile
import soxr

_CODECS = ("GSM610", "IMA_ADPCM", "ULAW")
_N_BANDS = 1024
_N_RIPPLES = 8
_MIN_EXCERPT_FRAMES = 100


def _colouring(random: np.random.Generator, rate: int, n_bins: int, decibels: float) -> np.ndarray:
    """Random smooth gains for `n_bins` frequencies, from ripples along a mel-like axis."""
    hertz = np.linspace(0, rate / 2, _N_BANDS)
    axis = np.pi * np.log1p(hertz / 700) / np.log1p(rate / 1400)
    depths = decibels * random.standard_normal(_N_RIPPLES) / np.arange(1, _N_RIPPLES + 1) ** 0.7
    gains = 10 ** (np.polynomial.chebyshev.chebval(np.cos(axis), np.r_[0, depths]) / 20)
    if random.random() < 0.35:  # the band of a small microphone or a telephone line
        low, high = random.uniform(50, 350), random.uniform(0.8, 1.0) * rate / 2
        gains /= np.sqrt((1 + (low / (hertz + 1)) ** 6) * (1 + (hertz / high) ** 24))
    widths = np.diff(np.linspace(0, n_bins, _N_BANDS + 1).astype(int))
    return np.repeat(gains.astype(np.float32), widths)


def _room(random: np.random.Generator, rate: int) -> np.ndarray:
    """The direct sound, then noise that decays by 60 dB in a random reverberation time."""
    n_samples = int(random.uniform(0.1, 0.6) * rate)
    response = random.standard_normal(n_samples) * np.geomspace(1, 1e-3, n_samples)
    response *= 10 ** (-random.uniform(3, 20) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response.astype(np.float32)


def _coded(waveform: np.ndarray, codec: str) -> np.ndarray:
    file = io.BytesIO()
    soundfile.write(file, waveform, 8000, codec, format="WAV")  # the codecs ignore the rate
    file.seek(0)
    return soundfile.read(file, len(waveform), dtype="float32")[0]


def _through_channel(waveform: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
    size = scipy.fft.next_fast_len(len(waveform) + int(0.6 * rate), real=True)
    spectrum = scipy.fft.rfft(waveform, size)
    spectrum *= _colouring(random, rate, len(spectrum), random.uniform(0.6, 3.5))
    if random.random() < 0.3:
        spectrum *= scipy.fft.rfft(_room(random, rate), size)
    if random.random() < 0.45:
        # Uniform draws are quicker than normal ones, and add up to the same noise.
        noise = (random.random(2 * len(spectrum), np.float32) - 0.5).view(np.complex64)
        noise *= _colouring(random, rate, len(spectrum), 8)
        level = 10 ** (-random.uniform(12, 40) / 20)
        spectrum += noise * np.float32(level * np.linalg.norm(spectrum) / np.linalg.norm(noise))
    heard = scipy.fft.irfft(spectrum, size, overwrite_x=True)[: len(waveform)]
    heard *= np.float32(0.7) / np.abs(heard).max()
    return _coded(heard, str(random.choice(_CODECS))) if random.random() < 0.1 else heard


@dataclass(frozen=True)
class Distortion:
    """A change of speed and, given a seed, a random channel and excerpt; `FrontEnd` applies it."""

    speed: float
    seed: int | None
    share: float = 1.0
    # Whether there is speech is judged on the source, which has a row of its own.
    keeps_speech: ClassVar[bool] = True

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        if self.speed != 1:
            waveform = soxr.resample(waveform, rate * self.speed, rate, "MQ")
        if self.seed is None or not waveform.any():
            return waveform
        heard = _through_channel(waveform, rate, np.random.default_rng(self.seed))
        return heard * (np.abs(waveform).max() / np.float32(0.7))

    def excerpt(self, speech: np.ndarray) -> np.ndarray:
        """Keep a run of the speech frames (n_frames, D). Cutting audio could leave only silence."""
        length = max(_MIN_EXCERPT_FRAMES, round(self.share * len(speech)))
        if self.seed is None or length >= len(speech):
            return speech
        return speech.take(self.seed % len(speech) + np.arange(length), axis=0, mode="wrap")
