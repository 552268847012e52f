"""Simulated recording channels."""

import io
from dataclasses import dataclass

import numpy as np
import scipy.fft
import soundfile
import soxr

_CODECS = ("GSM610", "IMA_ADPCM", "ULAW")


def _colouring(random: np.random.Generator, rate: int, decibels: float) -> np.ndarray:
    """A short filter with a random smooth response, from ripples along a mel-like axis."""
    hertz = np.linspace(0, rate / 2, 257)
    axis = np.log1p(hertz / 700) / np.log1p(rate / 1400)
    orders = np.arange(1, 9)
    response = (
        decibels
        * (random.standard_normal(8) / orders**0.7)
        @ np.cos(np.pi * np.outer(orders, axis))
    )
    gains = 10 ** (response / 20)
    if random.random() < 0.5:  # the band of a small microphone or a telephone line
        low, high = random.uniform(50, 350), random.uniform(0.8, 1.0) * rate / 2
        gains /= np.sqrt((1 + (low / (hertz + 1)) ** 6) * (1 + (hertz / high) ** 24))
    return np.roll(scipy.fft.irfft(gains), 256) * np.hanning(512)


def _room(random: np.random.Generator, rate: int) -> np.ndarray:
    """The direct sound, then noise that decays by 60 dB in a random reverberation time."""
    n_samples = int(random.uniform(0.1, 0.6) * rate)
    response = random.standard_normal(n_samples) * 10 ** (-3 * np.arange(n_samples) / n_samples)
    response *= 10 ** (-random.uniform(0, 15) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def _filtered(waveform: np.ndarray, *responses: np.ndarray) -> np.ndarray:
    """Convolve, taking out the delay of the first response, which is a `_colouring`."""
    size = scipy.fft.next_fast_len(len(waveform) + sum(map(len, responses)), real=True)
    spectrum = scipy.fft.rfft(waveform, size)
    for response in responses:
        spectrum *= scipy.fft.rfft(response.astype(np.float32), size)
    return scipy.fft.irfft(spectrum, size)[256 : 256 + len(waveform)]


def _coded(waveform: np.ndarray, codec: str) -> np.ndarray:
    file = io.BytesIO()
    soundfile.write(file, waveform, 8000, codec, format="WAV")  # the codecs ignore the rate
    file.seek(0)
    return soundfile.read(file, len(waveform), dtype="float32")[0]


@dataclass(frozen=True)
class Distortion:
    """A change of speed and, given a seed, one random channel: filter, room, noise and codec."""

    speed: float
    seed: int | None

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        if self.speed != 1:
            waveform = soxr.resample(waveform, rate * self.speed, rate, "MQ")
        if self.seed is None or not waveform.any():
            return waveform
        random = np.random.default_rng(self.seed)
        responses = [_colouring(random, rate, random.uniform(1, 5))]
        if random.random() < 0.5:
            responses.append(_room(random, rate))
        heard = _filtered(waveform, *responses)
        if random.random() < 0.6:
            noise = random.standard_normal(len(heard), np.float32)
            noise = _filtered(noise, _colouring(random, rate, 8))
            heard += noise * np.float32(
                heard.std() / noise.std() * 10 ** (-random.uniform(10, 35) / 20)
            )
        heard *= np.float32(np.abs(waveform).max() / np.abs(heard).max())
        if random.random() < 0.2:
            peak = np.abs(heard).max() / np.float32(0.7)
            heard = _coded(heard / peak, str(random.choice(_CODECS))) * peak
        return heard
