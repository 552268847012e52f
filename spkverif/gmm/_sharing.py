"""A tree as a Gaussian prior on the shifts of a UBM's means, and its exact posterior.

Each leaf and each inner node has a part ``u ~ N(0, v)`` in every dimension, and a Gaussian's shift
m is the sum of the parts on its path. Its frames give the likelihood ``exp(f m - N m^2 / 2)``.

Integrating a part out leaves the same form in its parent's shift, with (N, f) divided by
``1 + v N``, and a node's (N, f) is the sum of these over its children. Going down again, a part's
posterior mean is ``v a``, with the residual ``a = (f - N m_parent) / (1 + v N)``.

Parts are ordered as the C leaves and then the inner nodes.
"""

import numpy as np

from .._compute.arrays import LANES, aligned_zeros, read_only
from .._compute.kernels import kernel
from .._compute.lanes import load, store
from .._compute.parallel import spans, thread_map
from ..containers.data import Statistics

_VALUES_PER_BLOCK = 250_000
_MAX_ITER = 50
_TOLERANCE = 0.002  # of any variance, as a share of their sum


@kernel
def _pass_counts(
    counts: np.ndarray, parents: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each part's N and its gain ``1 / (1 + v N)``, both of shape (n_parts, n)."""
    (n_rows, n_leaves), n_parts, one = counts.shape, len(parents), np.float32(1)
    totals = np.zeros((n_parts + 1, n_rows), np.float32)
    gains = np.empty((n_parts, n_rows), np.float32)
    for step in range(n_parts):
        # The leaves, then the nodes from the last to the root.
        part = step if step < n_leaves else n_parts - 1 - (step - n_leaves)
        own, above = totals[part], totals[n_leaves + parents[part]]
        if part < n_leaves:
            for i in range(n_rows):
                own[i] = counts[i, part]
        for i in range(n_rows):
            gains[part, i] = one / (one + variances[part] * own[i])
            above[i] += gains[part, i] * own[i]
    return totals[:n_parts], gains


@kernel
def _pass_sums(
    sums: np.ndarray,
    totals: np.ndarray,
    gains: np.ndarray,
    parents: np.ndarray,
    variances: np.ndarray,
    scales: np.ndarray,
    nodes: np.ndarray,
    shifts: np.ndarray,
    out: np.ndarray,
    first: int,
) -> None:
    """Fill `out` (n, n_parts, D) with the residuals of the rows from `first` on, times `scales`.

    `scales` is (n_parts,). `nodes` and `shifts` are zeroed room, of shape (n_nodes + 1, D padded
    to whole vectors).
    """
    (n_leaves, width), n_parts = sums.shape[1:], len(parents)
    n_nodes, padded = n_parts - n_leaves, nodes.shape[1]
    # Whole vectors run on into the next row, which is written later. Only the last rows cannot.
    last_read, last_write = sums.size - padded, out.size - padded
    for row in range(len(out)):
        i, nodes[:] = first + row, 0
        for c in range(n_leaves):
            leaf, above, gain = (i * n_leaves + c) * width, parents[c] * padded, gains[c, i]
            if leaf <= last_read:
                for d in range(0, padded, LANES):
                    store(nodes, above + d, load(nodes, above + d) + load(sums, leaf + d) * gain)
            else:
                for d in range(width):
                    nodes[parents[c], d] += sums[i, c, d] * gain
        for d in range(0, padded, LANES):
            for part in range(n_parts - 1, n_leaves - 1, -1):
                own, above = (part - n_leaves) * padded + d, parents[part] * padded + d
                store(nodes, above, load(nodes, above) + load(nodes, own) * gains[part, i])
            for part in range(n_leaves, n_parts):
                own = (part - n_leaves) * padded + d
                prior = load(shifts, parents[part] * padded + d)
                residual = (load(nodes, own) - prior * totals[part, i]) * gains[part, i]
                store(shifts, own, prior + residual * variances[part])
                store(nodes, own, residual * scales[part])
        for c in range(n_leaves):
            leaf, place = (i * n_leaves + c) * width, (row * n_parts + c) * width
            above, count, factor = parents[c] * padded, totals[c, i], gains[c, i] * scales[c]
            if leaf <= last_read and place <= last_write:
                for d in range(0, padded, LANES):
                    gap = load(sums, leaf + d) - load(shifts, above + d) * count
                    store(out, place + d, gap * factor)
            else:
                for d in range(width):
                    out[row, c, d] = (sums[i, c, d] - shifts[parents[c], d] * count) * factor
        for node in range(n_nodes):
            place = (row * n_parts + n_leaves + node) * width
            if place <= last_write:
                for d in range(0, padded, LANES):
                    store(out, place + d, load(nodes, node * padded + d))
            else:
                for d in range(width):
                    out[row, n_leaves + node, d] = nodes[node, d]


@kernel
def _found_squares(
    sums: np.ndarray,
    totals: np.ndarray,
    gains: np.ndarray,
    parents: np.ndarray,
    variances: np.ndarray,
    scales: np.ndarray,
    nodes: np.ndarray,
    shifts: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """Sum the squares of `_pass_sums` to (n_parts, D), by way of an `out` that stays in cache."""
    residuals, squares = out.ravel(), np.zeros(out.size, np.float32)
    for i in range(len(sums)):
        _pass_sums(sums, totals, gains, parents, variances, scales, nodes, shifts, out, i)
        for k in range(len(squares)):
            squares[k] += residuals[k] * residuals[k]
    return squares.reshape(out.shape[1:])


@kernel
def _expected_squares(
    totals: np.ndarray, gains: np.ndarray, parents: np.ndarray, variances: np.ndarray, n_leaves: int
) -> np.ndarray:
    """Return the variance that the prior expects of each part's residual, summed over the rows."""
    n_parts, n_rows = totals.shape
    expected = np.zeros(n_parts)
    spreads = np.zeros((n_parts + 1, n_rows), np.float32)  # the posterior variances of the shifts
    for step in range(n_parts):
        part = (step + n_leaves) % n_parts  # the nodes from the root, then the leaves
        above, total = spreads[n_leaves + parents[part]], 0.0
        for i in range(n_rows):
            gain, sent = gains[part, i], gains[part, i] * totals[part, i]
            spreads[part, i] = gain * (gain * above[i] + variances[part])
            total += sent * (1 - sent * above[i])
        expected[part] = total
    return expected


class TreePrior:
    """The parts of a `GaussianTree` with `n_levels` levels of inner nodes, the root's included.

    Its methods take `levels` (n_levels + 1,): the variance of each level from the root down, and
    last that of the leaves. A leaf on a short branch also has those of the levels that it skips.
    """

    def __init__(self, node_parents: np.ndarray, leaf_parents: np.ndarray, n_levels: int) -> None:
        self.n_leaves, n_nodes = len(leaf_parents), len(node_parents)
        # Counted among the nodes. The root's is a spare one after them, whose shift is zero.
        self.parents = np.r_[leaf_parents, node_parents] % (n_nodes + 1)
        depths, levels = np.full(n_nodes + 1, -1), np.arange(n_levels + 1)
        for _ in range(n_levels):
            depths[:-1] = depths[node_parents] + 1
        #: Which levels' variances each part has, of shape (n_parts, n_levels + 1).
        self.table = np.vstack([depths[leaf_parents, None] < levels, depths[:-1, None] == levels])

    def node_means(self, values: np.ndarray) -> np.ndarray:
        """Average `values` (C,) over the Gaussians below each inner node, to (n_nodes,)."""
        above, upwards = self.parents[: self.n_leaves], self.parents[self.n_leaves :]
        upwards = np.r_[upwards, len(upwards)]
        totals = np.zeros((2, len(upwards)))
        for _ in range(self.table.shape[1] - 1):
            totals += [np.bincount(above, weights, len(upwards)) for weights in (values, None)]
            above = upwards[above]
        return totals[0, :-1] / totals[1, :-1]

    def residuals(self, X: Statistics, levels: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Return the residuals (n_recordings, n_parts, D), times `scales` (n_parts,)."""
        prior, scales = (self.parents, read_only(self.table @ levels)), read_only(scales)
        out = np.empty((len(X), len(scales), X.shape[2]), np.float32)

        def fill(rows: slice) -> None:
            messages = _pass_counts(read_only(X.counts[rows]), *prior)
            room = (aligned_zeros(len(scales) - self.n_leaves + 1, X.shape[2]) for _ in range(2))
            _pass_sums(read_only(X.sums_of(rows)), *messages, *prior, scales, *room, out[rows], 0)

        thread_map(fill, spans(len(X), _VALUES_PER_BLOCK // X.ubm.means.size))
        return out

    def shifts(self, X: Statistics, levels: np.ndarray) -> np.ndarray:
        """Return the posterior mean of the shifts, of shape (n_recordings, C, D)."""
        parts = self.residuals(X, levels, self.table @ levels)
        own, shared = np.split(parts, [self.n_leaves], axis=1)
        for node, parent in enumerate(self.parents[self.n_leaves + 1 :], 1):
            shared[:, node] += shared[:, parent]
        return own + shared[:, self.parents[: self.n_leaves]] if shared.size else own

    def likeliest_levels(self, X: Statistics) -> np.ndarray:
        """Return the `levels` under which `X` is likeliest.

        The log-likelihood's slope in a variance is half the residuals' squares less half of what
        the prior expects of them. So each variance is multiplied by the ratio of the two, until
        that is one.
        """
        counts, sums, n_parts = read_only(X.counts), read_only(X.sums), len(self.table)
        levels = np.full(self.table.shape[1], 0.1 / self.table.shape[1])
        ones, residuals = read_only(np.ones(n_parts)), np.empty((1, n_parts, X.shape[2]), "f4")
        room = [aligned_zeros(n_parts - self.n_leaves + 1, X.shape[2]) for _ in range(2)]
        for _ in range(_MAX_ITER):
            prior = self.parents, read_only(self.table @ levels)
            messages = _pass_counts(counts, *prior)
            squares = _found_squares(sums, *messages, *prior, ones, *room, residuals)
            if not np.isfinite(squares).all() or not squares.any():
                raise ValueError(
                    "sharing cannot be learnt from statistics that are all zero, or not finite."
                )
            expected = _expected_squares(*messages, *prior, self.n_leaves)
            found, expected = squares.mean(axis=1) @ self.table, expected @ self.table
            before, levels = levels, levels * found / expected
            if np.abs(levels - before).max() < _TOLERANCE * levels.sum():
                break
        return levels
