"""How far a place's noise and echoes fill the valleys between the sounds of speech."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.fft

from ..base.models import run_steps, split
from ..compose.steps import is_foreign
from ._audio import open_audio
from ._base import map_recordings
from .recordings import Recording, as_corpus, split_corpus
from .speech import speech_mask

_RATE, _FRAME = 8000, 256
_EDGES = np.array([60, 250, 600, 1500, 3600]) * _FRAME // _RATE  # of four bands
_WINDOW = np.blackman(_FRAME).astype(np.float32)
# Decibels between loud and quiet frames, in the band with the fewest. Noise 15 dB below the speech
# leaves under 15, and most training recordings have over 27.
_CONTRASTS = (15.0, 27.0)


def _powers(samples: np.ndarray, frames: slice) -> np.ndarray:
    """The power in each band, of shape (n_frames, 4)."""
    spectra = np.abs(scipy.fft.rfft(samples.reshape(-1, _FRAME) * _WINDOW)) ** 2
    return np.add.reduceat(spectra, _EDGES, axis=1, dtype=float)[:, :-1]


def _blur(recording: Recording) -> float:
    audio = open_audio(recording, _RATE)
    if audio.n_samples < _FRAME:
        return 1.0
    powers = np.vstack(audio.map_frames(_powers, _FRAME, _FRAME))
    if (is_speech := speech_mask(audio, _FRAME, _FRAME)).any():  # so that pauses do not count
        powers = powers[is_speech]
    quiet, loud = np.quantile(10 * np.log10(powers + 1e-30), [0.1, 0.9], axis=0)
    return float(np.interp((loud - quiet).min(), _CONTRASTS, [1, 0]))


def _as_read(model: Any, corpus: Any) -> pd.DataFrame | None:
    """The corpus as our first step gets it, since a user's may complete the paths, say."""
    steps, scorer = split(model)
    for step in steps:
        if not is_foreign(step):
            return corpus
        corpus = run_steps([step], corpus)
        if not (isinstance(corpus, pd.DataFrame) and "path" in corpus):
            return None
    return _as_read(scorer._members()[0], corpus) if scorer._members() else None


def blurs_of(model: Any, X: Any, rows: np.ndarray) -> np.ndarray:
    """Return the blur of some recordings, from 0 for clear speech to 1, of shape (n_rows,).

    It is 0 where a user's own step of `model` reads the audio.
    """
    if (corpus := _as_read(model, as_corpus(X).iloc[rows])) is None:
        return np.zeros(len(rows))
    return np.array(map_recordings(_blur, split_corpus(corpus)[0]))
