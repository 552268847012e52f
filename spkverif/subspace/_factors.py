"""Factor analysis of Baum-Welch statistics, which i-vectors and JFA are both made of.

In whitened units a recording's means are shifted by ``T w``, with ``w ~ N(0, I)``. Given counts
N and sums f, w has precision ``L = I + sum_c N_c T_c' T_c`` and mean ``L^-1 T' f``, and the
statistics' log-likelihood is ``(f' T L^-1 T' f - log |L|) / 2`` above the UBM's. The model is
that of Dehak et al. (2011), cited in `IVector`.
Symmetric matrices are packed as upper triangles, which halves the large products.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .._compute.cluster import cluster_map, keep_on_workers, shards
from .._compute.parallel import matmul, serial_blas, spans, thread_map
from .._compute.progress import progress
from ..containers.data import Statistics

RECORDINGS_PER_BLOCK = 512
_VALUES_PER_BATCH = 200_000

#: Reads one shard as blocks of counts (n, C) and sums (n, C, D).
Blocks = Callable[[Statistics], Any]


@lru_cache(maxsize=8)
def _packing(rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat place of each packed entry, and the packed place of each (row, column)."""
    rows, columns = np.triu_indices(rank)
    places = np.empty((rank, rank), np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows * rank + columns, places


def _pack(matrices: np.ndarray) -> np.ndarray:
    return matrices.reshape(len(matrices), -1).take(_packing(matrices.shape[1])[0], axis=1)


def _unpack(packed: np.ndarray, rank: int, diagonal: float) -> np.ndarray:
    return packed.take(_packing(rank)[1], axis=1) + diagonal * np.eye(rank)


def _in_batches(function: Callable[[slice], None], n_matrices: int, rank: int) -> None:
    thread_map(function, spans(n_matrices, _VALUES_PER_BATCH // max(1, rank**2)))


@dataclass(frozen=True)
class _Expectations:
    """Sums over recordings of what the M-step needs."""

    weighted_moments: np.ndarray  # (C, packed): N_c E[w w']
    correlations: np.ndarray  # (C * D, rank): f E[w]'
    moments: np.ndarray  # (packed,): E[w w']
    log_likelihood: float
    n_recordings: int

    def __add__(self, other: _Expectations) -> _Expectations:
        return _Expectations(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


class Subspace:
    """Loadings T of shape (C, D, rank), in the form that posteriors need."""

    def __init__(self, loadings: np.ndarray) -> None:
        self.loadings = np.ascontiguousarray(loadings, np.float32)
        n_gaussians, _, self.rank = loadings.shape
        self.products = np.empty((n_gaussians, self.rank * (self.rank + 1) // 2), np.float32)

        def multiply(span: slice) -> None:
            self.products[span] = _pack(self.loadings[span].mT @ self.loadings[span])

        _in_batches(multiply, n_gaussians, self.rank)

    @property
    def matrix(self) -> np.ndarray:
        """T, of shape (C * D, rank)."""
        return self.loadings.reshape(math.prod(self.loadings.shape[:2]), self.rank)

    def shifts(self, factors: np.ndarray) -> np.ndarray:
        """Return ``T w`` for factors (n, rank), of shape (n, C, D)."""
        return matmul(factors, self.matrix.T).reshape(len(factors), *self.loadings.shape[:2])

    def _evidence(self, counts: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``L - I`` packed, and ``T' f`` as columns."""
        projections = matmul(sums.reshape(len(sums), -1), self.matrix)
        return matmul(counts, self.products), projections[..., None]

    def factors(self, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Return the posterior means (n, rank) given counts (n, C) and sums (n, C, D)."""
        packed, projections = self._evidence(counts, sums)
        means = np.empty((len(counts), self.rank), np.float32)

        def solve(span: slice) -> None:
            precisions = _unpack(packed[span], self.rank, 1)
            means[span] = np.linalg.solve(precisions, projections[span])[..., 0]

        _in_batches(solve, len(counts), self.rank)
        return means

    def expectations(self, counts: np.ndarray, sums: np.ndarray) -> _Expectations:
        """The E-step on one block."""
        packed, projections = self._evidence(counts, sums)
        means, gains = np.empty((len(counts), self.rank), np.float32), np.empty(len(counts))

        def invert(span: slice) -> None:
            precisions = _unpack(packed[span], self.rank, 1)
            covariances = np.linalg.inv(precisions)
            mean = covariances @ projections[span]
            roots = np.linalg.cholesky(precisions).diagonal(axis1=1, axis2=2)
            gains[span] = (mean * projections[span]).sum((1, 2)) / 2 - np.log(roots).sum(1)
            means[span], packed[span] = mean[..., 0], _pack(covariances + mean * mean.mT)

        _in_batches(invert, len(counts), self.rank)
        return _Expectations(
            matmul(counts.T, packed),
            matmul(sums.reshape(len(sums), -1).T, means),
            packed.sum(axis=0, dtype=np.float64),
            gains.sum(),
            len(counts),
        )


def plain_blocks(statistics: Statistics) -> Any:
    """Yield the counts and sums of some recordings at a time."""
    for span in spans(len(statistics), RECORDINGS_PER_BLOCK):
        yield statistics.counts[span], statistics.sums_of(span)


@serial_blas()
def _expect(loadings: np.ndarray, shard: tuple[Blocks, Statistics]) -> _Expectations:
    subspace, (read, statistics) = Subspace(loadings), shard
    parts = (subspace.expectations(*block) for block in read(statistics))
    return sum(parts, next(parts))


def _maximize(total: _Expectations, shape: tuple[int, ...]) -> np.ndarray:
    rank = shape[2]
    correlations, loadings = total.correlations.reshape(shape), np.empty(shape, np.float32)
    # Minimum divergence: fold the factors' spread into T, so that their prior stays N(0, I).
    spread = np.linalg.cholesky(_unpack(total.moments[None], rank, 0)[0] / total.n_recordings)

    def solve(span: slice) -> None:
        # The ridge only matters for a Gaussian that no frame has reached.
        moments = _unpack(total.weighted_moments[span], rank, 1e-4)
        loadings[span] = np.linalg.solve(moments, correlations[span].mT).mT @ spread

    _in_batches(solve, shape[0], rank)
    return loadings


def train(
    parts: Sequence[tuple[Blocks, Statistics]], rank: int, n_iter: int, random: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return loadings (C, D, rank), and the log-likelihood gain per frame before each EM step."""
    shape = (*parts[0][1].shape[1:], rank)
    if not rank:
        return np.empty(shape, np.float32), np.empty(0)
    n_frames = sum(statistics.counts.sum(dtype=np.float64) for _, statistics in parts)
    loadings = (random.standard_normal(shape) * 0.3 / np.sqrt(rank)).astype(np.float32)
    resident, history = keep_on_workers(tuple, parts), []
    with progress("Factors", n_iter) as advance:
        for _ in range(n_iter):
            first, *others = cluster_map(partial(_expect, loadings), resident)
            total = sum(others, first)
            loadings = _maximize(total, shape)
            history.append(total.log_likelihood / n_frames)
            advance()
    return loadings, np.array(history)


def by_recording(statistics: Statistics) -> list[tuple[Blocks, Statistics]]:
    """Cut `statistics` into the parts that `train` takes, one factor per recording."""
    return [(plain_blocks, statistics[rows]) for rows in shards(len(statistics))]
