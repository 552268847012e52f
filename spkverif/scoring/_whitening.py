"""The directions in which a new place makes the vectors of different people alike."""

import numpy as np

from .._compute.parallel import matmul
from ..base.scorer import Voices
from ..subspace._eigen import top_eigenpairs

_MAX_DAMPED = 16
# A direction is halved if it has the energy of this many recordings, plus so many dimensions'.
_RECORDINGS_BY_CHANCE, _DIMENSIONS_BY_CHANCE = 0.1, 4
# Voices behind a direction. With few, it is mostly their own, and damping it would hide them.
_BREADTHS = (2, 22)
_MOST_BY_VOICE = 0.3  # of a recording's energy; what a direction has beyond that is the place's


def _strongest(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest positive eigenvalues (k,) of `products` (n, n), and their vectors (k, n)."""
    values, vectors = top_eigenpairs(products, _MAX_DAMPED)
    strong = values > 1e-6
    return values[strong], vectors.T[strong]


def _shared_between(vectors: np.ndarray, voices: Voices) -> np.ndarray:
    """Factors (k, D) of the second moments that `vectors` (n, D) of different `voices` share.

    Plain second moments hold each voice too, and the people there are those who get enrolled.
    """
    rows = vectors * np.sqrt(voices.weights / voices.weights.sum()).astype(vectors.dtype)[:, None]
    products = matmul(rows, rows.T).astype(np.float64)
    shared, mixes = _strongest(products * voices.differ())
    by_voice = mixes**2 @ (voices.numbers[:, None] == np.unique(voices.numbers))
    breadths = 1 / np.sum(by_voice**2, axis=1)
    trusted = shared * np.interp(breadths, _BREADTHS, [0, 1]) ** 2
    shared = np.maximum(trusted, shared - _MOST_BY_VOICE / breadths)
    in_all = np.vecdot(mixes, mixes @ products)
    return matmul((mixes * np.sqrt(shared / in_all)[:, None]).astype(rows.dtype), rows)


def place_directions(vectors: np.ndarray, voices: Voices) -> np.ndarray:
    """Orthogonal directions (k, D) that whiten what a place's unit `vectors` (n, D) share.

    A vector is whitened by losing its part along each, times the direction's squared length.
    """
    factors, (n_vectors, width) = _shared_between(vectors, voices), vectors.shape
    shares, mixes = _strongest(matmul(factors, factors.T).astype(np.float64))
    floor = _RECORDINGS_BY_CHANCE / n_vectors + _DIMENSIONS_BY_CHANCE / width
    lengths = np.sqrt((1 - np.sqrt(floor / (floor + shares))) / shares)
    return matmul((mixes * lengths[:, None]).astype(factors.dtype), factors)
