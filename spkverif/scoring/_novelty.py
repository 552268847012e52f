"""How much of a vector the training vectors cannot account for."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._compute.parallel import matmul
from ..containers.data import Vectors
from ..subspace._eigen import principal_axes

_MAX_AXES = 48
_MAX_ROWS = 4000
_MIN_ROWS = 20
_N_FOLDS = 3
_LEAST_DISTANCE = 0.1  # what is left off the axes may be mere rounding
_USUAL = 0.5  # the quantile of familiar distances up to which nothing is novel


@dataclass(frozen=True, eq=False)
class Spread:
    """A Gaussian with a few principal axes, and one variance in all other directions."""

    mean: np.ndarray  # (D,)
    axes: np.ndarray  # (k, D)
    variances: np.ndarray  # (k,)
    rest: float

    @classmethod
    def of(cls, vectors: np.ndarray) -> Spread:
        width = vectors.shape[1]
        variances, axes = principal_axes(vectors, min(_MAX_AXES, len(vectors) // 4, width // 2))
        total = vectors.var(axis=0, dtype=np.float64).sum()
        rest = max((total - variances.sum()) / (width - len(axes)), 1e-3 * total / width, 1e-30)
        return cls(vectors.mean(axis=0), axes, np.maximum(variances, rest), float(rest))

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances (n, 2): in all, and off the axes.

        A poor channel also blurs voices, which shortens the first and can hide its own mark.
        """
        centred = (vectors - self.mean).astype(np.float64)
        along = matmul(centred, self.axes.T.astype(np.float64)) ** 2
        beyond = (np.einsum("ij,ij->i", centred, centred) - along.sum(axis=1)) / self.rest
        in_all = along @ (1 / self.variances) + beyond
        return np.column_stack([in_all, beyond]).clip(_LEAST_DISTANCE)


@dataclass(frozen=True, eq=False)
class Novelty:
    """Measures the share of a vector's distance that exceeds a new speaker's in a known place.

    Two vectors from one strange place have that share in common, whoever speaks.
    """

    spread: Spread
    usual: np.ndarray  # (2,) distances

    @classmethod
    def learn(cls, X: Any, y: np.ndarray) -> Novelty | None:
        """Learn from vectors and their speakers. Other input, or too little, gives None."""
        vectors = _as_matrix(X)
        if vectors is None or len(vectors) < _MIN_ROWS or len(set(y.tolist())) < _N_FOLDS:
            return None
        step = -(-len(vectors) // _MAX_ROWS)
        vectors, folds = vectors[::step], np.unique(y[::step], return_inverse=True)[1] % _N_FOLDS
        held_out = [
            Spread.of(vectors[folds != fold]).distances(vectors[folds == fold])
            for fold in np.unique(folds)
        ]
        return cls(Spread.of(vectors), np.quantile(np.vstack(held_out), _USUAL, axis=0))

    def distances(self, X: Any) -> np.ndarray:
        """How far each vector lies from the training vectors, of shape (n_recordings, 2)."""
        return self.spread.distances(np.asarray(X, self.spread.mean.dtype))

    def shares(self, distances: np.ndarray) -> np.ndarray:
        """The novel share, from 0 to 1, of vectors at these distances: (n_recordings,)."""
        return 1 - (self.usual / np.maximum(distances, self.usual)).min(axis=1)

    def with_place(self, X: Any) -> Novelty:
        """Take the distances of these vectors as usual too."""
        there = np.quantile(self.distances(X), _USUAL, axis=0)
        return replace(self, usual=np.maximum(self.usual, there))


def _as_matrix(X: Any) -> np.ndarray | None:
    if not isinstance(X, Vectors | np.ndarray | pd.DataFrame) or X.ndim != 2 or X.shape[1] < 2:
        return None
    vectors = np.asarray(X)
    return vectors if vectors.dtype.kind == "f" and np.isfinite(vectors).all() else None
