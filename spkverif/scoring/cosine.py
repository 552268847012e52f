"""Cosine scoring."""

from typing import Any

import numpy as np

from ..core.containers import take
from ..core.parallel import matmul
from ..core.rows import Bundle
from ..core.scorer import Scorer
from ..core.speakers import Groups, training_rows
from ..core.validation import as_vectors, check_choice


def to_unit_length(vectors: np.ndarray) -> np.ndarray:
    """Scale each row of `vectors` to length one, in place. Zero rows stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors /= np.where(lengths > 0, lengths, 1)[:, None]
    return vectors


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
        return to_unit_length(vectors - self.mean_)

    def _embed(self, X: Any) -> Bundle:
        return to_unit_length(as_vectors(self, X, reset=False) - self.mean_)

    def _enroll(self, embedded: Bundle, groups: Groups) -> Bundle:
        return to_unit_length(groups.sum(embedded))

    def _score(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        return matmul(embedded, speakers.T)
