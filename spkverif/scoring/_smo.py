"""Sequential minimal optimisation of one speaker's SVM, on a Gram matrix shared by all.

With signed multipliers ``beta = y * alpha`` the dual is: maximise ``y'beta - beta'K beta / 2``
with ``low <= beta <= high`` and ``sum(beta) = 0``. Each step moves the pair chosen by
second-order gain (Fan, Chen and Lin, 2005). The impostors come first, then the speaker's rows.
"""

import numpy as np

from .._compute.kernels import kernel

_INDEX_MASK = (1 << 22) - 1


@kernel
def _key(value: float, index: int) -> np.int64:
    """Order by a non-negative value and carry its index, so that argmax is a SIMD maximum."""
    return (np.float64(value).view(np.int64) & ~_INDEX_MASK) | index


@kernel
def _kernel_row(
    gram: np.ndarray, cross: np.ndarray, own: np.ndarray, i: int, out: np.ndarray
) -> None:
    n_impostors = len(gram)
    source = gram[i] if i < n_impostors else cross[i - n_impostors]
    for k in range(n_impostors):
        out[k] = source[k]
    for k in range(len(own)):
        out[n_impostors + k] = cross[k, i] if i < n_impostors else own[i - n_impostors, k]


@kernel
def solve(
    gram: np.ndarray,
    cross: np.ndarray,
    own: np.ndarray,
    impostor_costs: np.ndarray,
    target_cost: float,
    tol: float,
    max_iter: int,
) -> tuple[np.ndarray, float, bool]:
    """Return the multipliers (m + k,), the intercept, and whether `tol` was reached.

    `gram` (m, m), `cross` (k, m) and `own` (k, k) are the products among m impostors and the
    speaker's k vectors. An impostor whose cost is zero is left out.
    """
    n_impostors, size = len(gram), len(gram) + len(own)
    beta, low, high = np.zeros(size), np.zeros(size), np.zeros(size)
    gradient, diagonal, row_i, row_j = np.ones(size), np.empty(size), np.empty(size), np.empty(size)
    for k in range(n_impostors):
        low[k], gradient[k], diagonal[k] = -impostor_costs[k], -1, gram[k, k]
    for k in range(len(own)):
        high[n_impostors + k], diagonal[n_impostors + k] = target_cost, own[k, k]
    i, top, gap = n_impostors, 1.0, 2.0
    for _ in range(max_iter):
        _kernel_row(gram, cross, own, i, row_i)
        top, best, widest = gradient[i], 0, 0
        for k in range(size):
            lead = max(top - gradient[k], 0.0) if beta[k] > low[k] else 0.0
            curvature = max(diagonal[i] + diagonal[k] - 2 * row_i[k], 1e-12)
            best = max(best, _key(lead * lead / curvature, k))
            widest = max(widest, _key(lead, k))
        gap = np.int64(widest & ~_INDEX_MASK).view(np.float64)
        if gap < tol:
            break
        j = best & _INDEX_MASK
        _kernel_row(gram, cross, own, j, row_j)
        curvature = max(diagonal[i] + diagonal[j] - 2 * row_i[j], 1e-12)
        room_i, room_j = high[i] - beta[i], beta[j] - low[j]
        step = min((top - gradient[j]) / curvature, room_i, room_j)
        beta[i] = high[i] if step == room_i else beta[i] + step
        beta[j] = low[j] if step == room_j else beta[j] - step
        # j can always move back up, so the highest movable gradient lies above this floor.
        floor, best = gradient[j] - step * (row_i[j] - row_j[j]) - gap, 0
        for k in range(size):
            gradient[k] -= step * (row_i[k] - row_j[k])
            height = max(gradient[k] - floor, 0.0) if beta[k] < high[k] else 0.0
            best = max(best, _key(height, k))
        i = best & _INDEX_MASK
    total, n_free = 0.0, 0
    for k in range(size):
        if low[k] < beta[k] < high[k]:
            total, n_free = total + gradient[k], n_free + 1
    if n_free:
        return beta, total / n_free, gap < tol
    return beta, (top + gradient[beta > low].min()) / 2, gap < tol


@kernel
def _own_products(
    vectors: np.ndarray, cross: np.ndarray, rows: np.ndarray, are_impostors: bool
) -> np.ndarray:
    products = np.empty((len(rows), len(rows)), vectors.dtype)
    if are_impostors:
        for a in range(len(rows)):
            for b in range(len(rows)):
                products[a, b] = cross[rows[a], rows[b]]
        return products
    if len(rows) == 1:
        products[0, 0] = np.dot(vectors[rows[0]], vectors[rows[0]])
        return products
    own = np.empty((len(rows), vectors.shape[1]), vectors.dtype)
    for k in range(len(rows)):
        source, copy = vectors[rows[k]], own[k]  # or the loop is not vectorised
        for d in range(len(source)):
            copy[d] = source[d]
    return np.dot(own, own.T, products)


@kernel
def solve_each(
    gram: np.ndarray,
    cross: np.ndarray,
    vectors: np.ndarray,
    are_impostors: bool,
    order: np.ndarray,
    starts: np.ndarray,
    impostor_ids: np.ndarray,
    own_ids: np.ndarray,
    settings: tuple[float, float, float, int],
    impostor_weights: np.ndarray,
    own_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve for each speaker s, whose rows are ``order[starts[s]:starts[s + 1]]``.

    Fills their `impostor_weights` (m,), and their rows of `own_weights` (n_vectors,). Returns the
    intercepts and which converged. Impostors with a speaker's id are left out. `settings` are
    the impostors' and the target's cost, `tol` and `max_iter`. If the `vectors` are the impostors
    themselves, `cross` holds their own products too.
    """
    impostor_cost, target_cost, tol, max_iter = settings
    intercepts, converged = np.empty(len(own_ids)), np.empty(len(own_ids), np.bool_)
    costs = np.empty(len(gram))
    for s in range(len(own_ids)):
        rows = order[starts[s] : starts[s + 1]]
        for k in range(len(gram)):
            costs[k] = impostor_cost if impostor_ids[k] != own_ids[s] else 0
        own = _own_products(vectors, cross, rows, are_impostors)
        beta, intercepts[s], converged[s] = solve(
            gram, cross[rows], own, costs, target_cost, tol, max_iter
        )
        for k in range(len(gram)):
            impostor_weights[s, k] = beta[k]
        for k in range(len(rows)):
            own_weights[rows[k]] = beta[len(gram) + k]
    return intercepts, converged


@kernel
def add_own(coef: np.ndarray, vectors: np.ndarray, index: np.ndarray, weights: np.ndarray) -> None:
    """Add each of `vectors` (n, D), times its weight, to the row of `coef` that `index` gives."""
    for row in range(len(vectors)):
        source, plane, weight = vectors[row], coef[index[row]], weights[row]
        for d in range(len(source)):
            plane[d] += weight * source[d]
