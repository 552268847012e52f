"""The leading principal axes of rows about their group means."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from .._compute.parallel import matmul, spans
from ..labels.speakers import Groups

_DENSE_SIZE = 1000
_EPS64 = np.finfo(np.float64).eps
_EXTRA_VECTORS = 16
_ROWS_PER_BLOCK = 2048
_VALUES_PER_BLOCK = 2_000_000
_MAX_OFFSET_ENERGY = 100  # times that about the means


def top_eigenpairs(matrix: np.ndarray, n_wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues (k,) of a symmetric `matrix` (n, n), and their vectors (n, k)."""
    size = len(matrix)
    subset = (size - n_wanted, size - 1) if 0 < 5 * n_wanted < size else None
    values, vectors = scipy.linalg.eigh(
        matrix, subset_by_index=subset, driver="evr" if subset else "evd", check_finite=False
    )
    return values[::-1][:n_wanted], vectors[:, ::-1][:, :n_wanted]


def _block_lanczos(
    apply: Callable[[np.ndarray], np.ndarray], start: np.ndarray, n_wanted: int, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """Grow a Krylov space until each wanted residual is below `tol` times its eigenvalue."""
    size = len(start)
    basis = images = np.empty((size, 0), start.dtype)
    projected, block = np.empty((0, 0)), start
    while True:
        for _ in range(2):  # once is not enough when the space is nearly invariant
            block = block - matmul(basis, matmul(basis.T, block))
            block = scipy.linalg.qr(block, mode="economic", check_finite=False)[0]
        block = apply(new := block[:, : size - basis.shape[1]])
        basis, images = np.hstack([basis, new]), np.hstack([images, block])
        projected = np.pad(projected, (0, new.shape[1]))
        projected[-new.shape[1] :] = matmul(block.T, basis)  # eigh reads the lower triangle
        values, mixing = top_eigenpairs(projected.astype(start.dtype), n_wanted)
        vectors = matmul(basis, mixing)
        residuals = np.linalg.norm(matmul(images, mixing) - vectors * values, axis=0)
        noise = 100 * np.finfo(start.dtype).eps * values[0]
        if basis.shape[1] == size or (residuals <= tol * values + noise).all():
            return values, vectors


def _means(rows: np.ndarray, groups: Groups) -> np.ndarray:
    """Group means summed in float64: in float32, those of many rows drift."""
    columns = spans(rows.shape[1], max(16, _VALUES_PER_BLOCK // len(rows)))
    return np.hstack([groups.mean(rows[:, span].astype(np.float64)) for span in columns])


def _about_means(rows: np.ndarray, groups: Groups) -> np.ndarray:
    """A centred copy of `rows`."""
    means, out = _means(rows, groups), np.empty_like(rows)
    for span in spans(len(rows), _VALUES_PER_BLOCK // rows.shape[1]):
        out[span] = rows[span] - means[groups.index[span]]
    return out


def within_scatter(rows: np.ndarray, groups: Groups) -> np.ndarray:
    """Return the scatter of `rows` (n, D) about their group means, float64 (D, D)."""
    means, scatter = _means(rows, groups), np.zeros((rows.shape[1],) * 2)
    for span in spans(len(rows), _ROWS_PER_BLOCK):
        centred = rows[span] - means[groups.index[span]]
        scatter += matmul(centred.T, centred)
    return scatter


def principal_axes(
    rows: np.ndarray, n_axes: int, groups: Groups | None = None, tol: float = 1e-4
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading variances (k,) and orthonormal axes (k, D) of `rows` (n, D).

    Rows are taken about their group's mean, or the overall one. k is below `n_axes` where the
    rank is. Small problems are solved densely, large ones by block Lanczos to within `tol`.
    The rows are not copied, unless their means are so large that rounding would hide the rest.
    """
    n_rows, width = rows.shape
    within = groups or Groups(np.zeros(n_rows, np.int64), np.array([""]))
    freedom = n_rows - len(within)
    n_axes = min(n_axes, freedom, width)
    if n_axes < 1:
        return np.empty(0), np.empty((0, width), rows.dtype)

    def centred(columns: np.ndarray) -> np.ndarray:
        return columns - within.mean(columns)[within.index]

    # A few random projections tell a row's mean square, from zero and from its group's mean.
    random, eps = np.random.default_rng(0), np.finfo(rows.dtype).eps
    probe = matmul(rows, random.standard_normal((width, 16)).astype(rows.dtype)).astype(np.float64)
    energy, spread = np.mean(probe**2), np.mean(centred(probe) ** 2)
    # What is left of a zero eigenvalue: rounding in the data, their means and the products.
    noise = n_rows * (2 * eps + n_rows * _EPS64) ** 2 * energy
    is_dense = min(n_rows, width) <= max(_DENSE_SIZE, 8 * n_axes)
    if is_dense and width <= n_rows:
        values, vectors = top_eigenpairs(within_scatter(rows, within), n_axes)
        axes, noise = vectors.T, noise + 100 * _EPS64 * values[0]
    else:
        if energy > _MAX_OFFSET_ENERGY * spread:
            rows, energy = _about_means(rows, within), spread
        if is_dense:
            gram = centred(centred(matmul(rows, rows.T).astype(np.float64)).T)
            values, vectors = top_eigenpairs(gram, n_axes)
        else:
            start = random.standard_normal((n_rows, n_axes + _EXTRA_VECTORS))
            values, vectors = _block_lanczos(
                lambda block: centred(matmul(rows, matmul(centred(block).T, rows).T)),
                centred(start.astype(rows.dtype)),
                n_axes,
                tol,
            )
        axes = matmul(centred(vectors).T.astype(rows.dtype), rows)
        noise += eps * (20 * values[0] + 2 * np.sqrt(n_rows) * energy)
    rank = np.sum(values > noise)
    axes = axes[:rank] / np.linalg.norm(axes[:rank], axis=1, keepdims=True)
    axes *= np.sign(axes[np.arange(rank), np.abs(axes).argmax(axis=1)])[:, None]
    return values[:rank].astype(np.float64) / freedom, np.ascontiguousarray(axes, rows.dtype)
