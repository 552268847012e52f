"""Cosine scoring."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._compute.parallel import matmul
from ..base.scorer import Recentring, Scorer, Voices
from ..containers.data import take
from ..containers.state import State
from ..containers.validation import as_vectors, check_choice
from ..labels.speakers import Groups, training_rows
from ._whitening import place_directions


def to_unit_length(vectors: np.ndarray) -> np.ndarray:
    """Scale each row of `vectors` to length one, in place. Zero rows stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors /= np.where(lengths > 0, lengths, 1)[:, None]
    return vectors


def _damped(directions: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Shorten unit `vectors` (n, D) along `directions` (k, D), by their squared lengths."""
    return to_unit_length(vectors - matmul(matmul(vectors, directions.T), directions))


class CosineScorer(Scorer[np.ndarray, np.ndarray]):
    """The cosine between a test vector and the mean direction of a speaker's vectors.

    `fit` needs no labels. With ``center=False``, `enroll` and `evaluate` need no `fit` at all.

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

    References
    ----------
    Dehak, Kenny, Dehak, Dumouchel and Ouellet, "Front-end factor analysis for speaker
    verification", *IEEE Trans. ASLP* 19(4), 2011.

    Examples
    --------
    >>> import spkverif as sv
    >>> staff = sv.enroll(sv.CosineScorer(center=False), X=[[1, 0], [0, 2]], y=["ann", "bob"])
    >>> staff.transform([[3, 4]])
    array([[0.6, 0.8]])
    """

    _saved = State({"_places": "damped_directions"}, shapes={"mean_": "float n_features_in_"})
    _places: Sequence[np.ndarray] = ()  # the directions that each `adapt` damped

    def __init__(self, *, center: bool = True, train_on: str | None = None) -> None:
        self.center = center
        self.train_on = train_on

    def learn_background(self, X: Any, y: np.ndarray) -> np.ndarray:
        check_choice(self, "center", (True, False))
        vectors = as_vectors(self, X, reset=True)
        mean = take(vectors, training_rows(self, X, self.train_on, len(y))).mean(0, np.float64)
        self.mean_ = (mean * self.center).astype(vectors.dtype)
        self._places = []
        return to_unit_length(vectors - self.mean_)

    def embed(self, X: Any) -> np.ndarray:
        # A plain cosine may never have been fitted.
        vectors = to_unit_length(as_vectors(self, X, reset=False) - getattr(self, "mean_", 0))
        for directions in self._places:
            vectors = _damped(directions, vectors)
        return vectors

    def _ready(self) -> Self:
        if self.__sklearn_is_fitted__():
            return self
        if self.center:
            raise NotFittedError(
                "This CosineScorer is not fitted yet. Call fit with background vectors, which need "
                "no labels, or use CosineScorer(center=False), which needs no fit."
            )
        return self._holding(np.empty((0, 0)), np.empty(0, str))

    def _hold(self, speakers: np.ndarray, classes: np.ndarray) -> None:
        super()._hold(speakers, classes)
        if len(classes):
            self.n_features_in_ = speakers.shape[1]

    def _recentred(self, embedded: np.ndarray, voices: Voices) -> Recentring:
        # Whitening removes the place's mean, and also what varies within it. Being linear, it
        # applies to enrolled speakers just as to recordings.
        directions = place_directions(embedded, voices)
        scorer = copy.copy(self)
        scorer._places = [*self._places, directions]
        return Recentring(scorer, partial(_damped, directions), partial(_damped, directions))

    def enroll_speakers(self, embedded: np.ndarray, groups: Groups) -> np.ndarray:
        return to_unit_length(groups.sum(embedded))

    def score_speakers(self, embedded: np.ndarray, speakers: np.ndarray) -> np.ndarray:
        return matmul(embedded, speakers.T)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
