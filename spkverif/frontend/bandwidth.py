"""Which part of the spectrum a recording holds, whatever rate its file states."""

from typing import Any

import numpy as np
import scipy.fft

from ._analyses import Condition
from ._audio import OpenRecording, rates_of
from ._reader import AudioReader
from .recordings import Recording, split_corpus

#: From the widest: with sound above 6 kHz; without; and without sound below 200 Hz as well.
BANDS = ("wide", "narrow", "telephone")

_RATE, _FRAME = 16000, 512
#: In Hz: the bass, the middle, the treble and its top.
_EDGES = [(50, 200), (300, 3400), (5200, 7200), (6000, 7600)]
# Against the middle. For nearly all training speakers the treble is above its limit, and for most
# adults the bass. A telephone filter of the fourth order takes nearly all below both.
_LEAST_BASS, _LEAST_TREBLE = 10 ** (-23 / 10), 10 ** (-43 / 10)
_LEAST_TOP = 10 ** (-62 / 10)  # a file at 11 kHz, or a small MP3, has some treble but no top
_BINS = np.ceil(np.multiply(_EDGES, _FRAME / _RATE)).astype(int)
_PARTS = [slice(2 * low, 2 * high) for low, high in _BINS]
_WINDOW = np.blackman(_FRAME).astype(np.float32)


def _powers(samples: np.ndarray, frames: slice) -> np.ndarray:
    """The power between each pair of `_EDGES`, of shape (n_frames, 4)."""
    spectra = scipy.fft.rfft(samples.reshape(-1, _FRAME) * _WINDOW)
    parts = spectra.view(np.float32)  # real and imaginary in turn
    return np.column_stack([np.vecdot(parts[:, band], parts[:, band]) for band in _PARTS])


def can_be_wide(X: Any) -> np.ndarray:
    """Whether each recording's sample rate leaves room for the top, of shape (n_recordings,)."""
    return np.array(rates_of(split_corpus(X)[0])) > 2 * _EDGES[-1][0]


class _Band:
    """The analysis of one recording, which has no settings."""

    def compute(self, source: OpenRecording) -> np.ndarray:
        audio = source.at(_RATE)
        if audio.n_samples < _FRAME:
            return np.array([0])
        powers = np.vstack(audio.map_frames(_powers, _FRAME, _FRAME))
        # Only what rises above the steady floor counts, as hiss can fill a band that speech lacks.
        floor = np.sort(powers, axis=0)[len(powers) // 5]
        bass, middle, treble, _ = np.maximum(powers - 3 * floor, 0).sum(axis=0, dtype=float)
        is_cut_off = powers[:, -1].sum(dtype=float) < _LEAST_TOP * middle
        is_narrow = is_cut_off or treble < _LEAST_TREBLE * middle
        return np.array([is_narrow * (2 if bass < _LEAST_BASS * middle else 1)])

    def settings(self) -> str:
        return ""

    def signature(self, recording: Recording) -> bytes:
        return b""


class BandMeter(AudioReader):
    """A reader, so that it can share the front ends' pass over the audio.

    In that pass, a reader that `wanted` lists gets only the recordings of the bands that its
    mask, of shape (3,), marks.
    """

    cache = None

    def __init__(self, wanted: dict[Any, Any] | None = None) -> None:
        self.wanted = wanted

    def _condition_for(self, other: AudioReader) -> Condition:
        mask = (self.wanted or {}).get(other)
        return None if mask is None else mask.take

    def _analysis(self, recordings: list[Recording]) -> _Band:
        return _Band()

    def transform(self, X: Any) -> np.ndarray:
        """Return each recording's place in `BANDS`, of shape (n_recordings,)."""
        return np.concatenate(self._read(X).results)
