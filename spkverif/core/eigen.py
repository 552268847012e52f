"""The leading principal axes of rows about their group means, without copying the rows."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from .parallel import matmul, spans
from .speakers import Groups

_DENSE_SIZE = 1000
_EXTRA_VECTORS = 16
_ROWS_PER_BLOCK = 2048


def _top_eigenpairs(matrix: np.ndarray, n_wanted: int) -> tuple[np.ndarray, np.ndarray]:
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
        values, mixing = _top_eigenpairs(projected.astype(start.dtype), n_wanted)
        vectors = matmul(basis, mixing)
        residuals = np.linalg.norm(matmul(images, mixing) - vectors * values, axis=0)
        noise = 100 * np.finfo(start.dtype).eps * values[0]
        if basis.shape[1] == size or (residuals <= tol * values + noise).all():
            return values, vectors


def within_scatter(rows: np.ndarray, groups: Groups) -> np.ndarray:
    """Return the scatter of `rows` (n, D) about their group means, float64 (D, D)."""
    means, scatter = groups.mean(rows), np.zeros((rows.shape[1],) * 2)
    for span in spans(len(rows), _ROWS_PER_BLOCK):
        centred = np.subtract(rows[span], means[groups.index[span]], dtype=np.float64)
        scatter += matmul(centred.T, centred)
    return scatter


def principal_axes(
    rows: np.ndarray, n_axes: int, groups: Groups | None = None, tol: float = 1e-4
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading variances (k,) and orthonormal axes (k, D) of `rows` (n, D).

    Rows are taken about their group's mean, or the overall one. k is below `n_axes` where the
    rank is. Small problems are solved densely, large ones by block Lanczos to within `tol`.
    """
    n_rows, width = rows.shape
    within = groups or Groups(np.zeros(n_rows, np.int64), np.array([""]))
    freedom = n_rows - len(within)
    n_axes = min(n_axes, freedom, width)
    if n_axes < 1:
        return np.empty(0), np.empty((0, width), rows.dtype)

    def centred(columns: np.ndarray) -> np.ndarray:
        return columns - within.mean(columns)[within.index]

    is_dense = min(n_rows, width) <= max(_DENSE_SIZE, 8 * n_axes)
    if is_dense and width <= n_rows:
        values, vectors = _top_eigenpairs(within_scatter(rows, within), n_axes)
        axes = vectors.T
    else:
        if is_dense:
            gram = centred(centred(matmul(rows, rows.T).astype(np.float64)).T)
            values, vectors = _top_eigenpairs(gram, n_axes)
        else:
            start = np.random.default_rng(0).standard_normal((n_rows, n_axes + _EXTRA_VECTORS))
            values, vectors = _block_lanczos(
                lambda block: centred(matmul(rows, matmul(centred(block).T, rows).T)),
                centred(start.astype(rows.dtype)),
                n_axes,
                tol,
            )
        axes = matmul(centred(vectors).T.astype(rows.dtype), rows)
    # What is left of a zero eigenvalue: rounding in the products, and in the centring.
    eps = np.finfo(rows.dtype).eps
    rank = np.sum(values > 20 * eps * values[0] + n_rows * (4 * eps * np.linalg.norm(rows[0])) ** 2)
    axes = axes[:rank] / np.linalg.norm(axes[:rank], axis=1, keepdims=True)
    axes *= np.sign(axes[np.arange(rank), np.abs(axes).argmax(axis=1)])[:, None]
    return values[:rank].astype(np.float64) / freedom, np.ascontiguousarray(axes, rows.dtype)
