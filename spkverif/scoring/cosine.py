"""Cosine scoring."""

import copy
from functools import partial
from typing import Any

import numpy as np

from ..core.containers import take
from ..core.parallel import matmul
from ..core.rows import Bundle
from ..core.scorer import Recentring, Scorer
from ..core.speakers import Groups, training_rows
from ..core.validation import as_vectors, check_choice

_MAX_DAMPED = 16
_LEAST_SHARE = 0.007  # a direction with this share of a place's energy, plus chance's, is halved


def to_unit_length(vectors: np.ndarray) -> np.ndarray:
    """Scale each row of `vectors` to length one, in place. Zero rows stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors /= np.where(lengths > 0, lengths, 1)[:, None]
    return vectors


def _damped(directions: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Shorten unit `vectors` (n, D) along `directions` (k, D), by their squared lengths."""
    return to_unit_length(vectors - matmul(matmul(vectors, directions.T), directions))


class CosineScorer(Scorer):
    """The cosine between a test vector and the mean direction of a speaker's vectors.

    Parameters
    ----------
    center : bool, default=True
        Measure angles about the background's mean.
    train_on : str, optional
        A boolean corpus column that picks the rows of that mean.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    mean_ : ndarray of shape (n_features,)
    """

    def __init__(self, *, center: bool = True, train_on: str | None = None) -> None:
        self.center = center
        self.train_on = train_on

    def _fit(self, X: Any, y: np.ndarray) -> Bundle:
        check_choice(self, "center", (True, False))
        vectors = as_vectors(self, X, reset=True)
        mean = take(vectors, training_rows(self, X, self.train_on, len(y))).mean(0, np.float64)
        self.mean_ = (mean * self.center).astype(vectors.dtype)
        self._places: list[np.ndarray] = []  # the directions that each `adapt` damped
        return to_unit_length(vectors - self.mean_)

    def _embed(self, X: Any) -> Bundle:
        vectors = to_unit_length(as_vectors(self, X, reset=False) - self.mean_)
        for directions in self._places:
            vectors = _damped(directions, vectors)
        return vectors

    def _recentred(self, embedded: Bundle, weights: np.ndarray) -> Recentring:
        # Whitening by the place's second moments removes its mean, and also what varies within
        # it. Being linear, it applies to enrolled speakers just as to recordings.
        rows = embedded * np.sqrt(weights).astype(embedded.dtype)[:, None]
        shares, mixes = np.linalg.eigh(matmul(rows, rows.T).astype(np.float64))
        strong = np.flatnonzero(shares > 1e-6)[-_MAX_DAMPED:]
        shares, floor = shares[strong], _LEAST_SHARE + 2 / embedded.shape[1]
        lengths = np.sqrt((1 - np.sqrt(floor / (floor + shares))) / shares)
        directions = matmul((mixes[:, strong] * lengths).T.astype(rows.dtype), rows)
        scorer = copy.copy(self)
        scorer._places = [*self._places, directions]
        return Recentring(scorer, partial(_damped, directions), partial(_damped, directions))

    def _enroll(self, embedded: Bundle, groups: Groups) -> Bundle:
        return to_unit_length(groups.sum(embedded))

    def _score(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        return matmul(embedded, speakers.T)
