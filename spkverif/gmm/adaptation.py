"""MAP and structural MAP adaptation of a UBM's means."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..core.containers import Statistics, Vectors
from ..core.kernels import kernel
from ..core.lanes import LANES, aligned_zeros, load, prefetch, read_only, store
from ..core.origin import learns, made_by
from ..core.output import VectorOutputMixin
from ..core.parallel import spans, thread_map
from ..core.validation import as_statistics, check_number
from .tree import GaussianTree

_VALUES_PER_BLOCK = 250_000
_TINY = np.float32(1e-30)


@kernel
def _settle(totals: np.ndarray, nodes: np.ndarray, parents: np.ndarray, relevance: float) -> None:
    """Turn each inner node's count and sum over its own leaves into its shift, in place."""
    n_nodes, padded, one = len(parents), nodes.shape[1], np.float32(1)
    for node in range(n_nodes - 1, 0, -1):
        totals[np.uint64(parents[node])] += totals[np.uint64(node)]
    for node in range(n_nodes):
        totals[node] = one / max(totals[node] + relevance, _TINY)
    for d in range(0, padded, LANES):
        for node in range(n_nodes - 1, 0, -1):
            above = parents[node] * padded + d
            store(nodes, above, load(nodes, above) + load(nodes, node * padded + d))
        for node in range(n_nodes):
            own, prior = node * padded + d, (parents[node] if node else n_nodes) * padded + d
            store(nodes, own, (load(nodes, own) + load(nodes, prior) * relevance) * totals[node])


@kernel
def _adapt(
    counts: np.ndarray,
    sums: np.ndarray,
    node_parents: np.ndarray,
    leaf_parents: np.ndarray,
    node_relevance: np.float32,
    leaf_relevance: np.float32,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (n, C, D) with each mean's shift in sigmas, times `scales` (C,).

    Equations 4 to 6 of Biswas et al. (2011) on whitened sums f and counts N, root first:
    ``shift_p = (f_p + relevance * shift_parent) / (N_p + relevance)``. The root's prior is the
    last row of `shifts`, which is zero; with no inner nodes this is relevance MAP.
    """
    n_nodes, (n_leaves, width) = len(node_parents), sums.shape[1:]
    padded, size = -(-width // LANES) * LANES, n_leaves * width
    totals = np.zeros(n_nodes + 1, np.float32)
    shifts, parents = aligned_zeros(n_nodes + 1, padded), np.maximum(leaf_parents, 0)
    # Whole vectors run on into the next row, which is written later. Only the last rows cannot.
    last_whole = sums.size - padded
    # A tree takes one pass that reads and one that writes. Each fetches what the other will need.
    for i in range(len(sums)):
        if n_nodes:
            totals[:], shifts[:] = 0, 0
            for c in range(n_leaves):
                leaf, node = i * size + c * width, parents[c] * padded
                totals[np.uint64(parents[c])] += counts[i, c]
                if leaf <= last_whole:
                    for d in range(0, padded, LANES):
                        store(shifts, node + d, load(shifts, node + d) + load(sums, leaf + d))
                        prefetch(out, leaf + d)
                else:
                    for d in range(width):
                        shifts[parents[c], d] += sums[i, c, d]
            _settle(totals, shifts, node_parents, node_relevance)
        for c in range(n_leaves):
            leaf, node = i * size + c * width, parents[c] * padded
            gain = scales[c] / max(counts[i, c] + leaf_relevance, _TINY)
            if leaf <= last_whole:
                for d in range(0, padded, LANES):
                    prior = load(shifts, node + d) * leaf_relevance
                    store(out, leaf + d, (load(sums, leaf + d) + prior) * gain)
                    if n_nodes:
                        prefetch(sums, leaf + size + d)
            else:
                for d in range(width):
                    out[i, c, d] = (sums[i, c, d] + leaf_relevance * shifts[parents[c], d]) * gain


class _Adapter(VectorOutputMixin, TransformerMixin, BaseEstimator):
    """What MAP and SMAP share."""

    relevance_factor: float

    @learns(lambda self: (float(self.relevance_factor), self._structure()))
    def fit(self, X: Statistics, y: Any = None) -> Self:
        """Take the UBM from `Statistics`. `y` is ignored."""
        check_number(self, "relevance_factor", above=True)
        self.ubm_ = as_statistics(self, X).ubm
        return self

    def _structure(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The parents of the inner nodes and of the leaves, and the inner relevance factor."""
        return np.empty(0, np.int64), np.full(len(self.ubm_.weights), -1), 0.0

    def shifts(self, X: Statistics, scales: np.ndarray | None = None) -> np.ndarray:
        """Return ``(adapted - mean) / sigma`` (n_recordings, C, D), times any `scales` (C,)."""
        check_is_fitted(self)
        statistics = as_statistics(self, X)
        self.ubm_.check_same(statistics.ubm, self)
        node_parents, leaf_parents, node_relevance = self._structure()
        gains = np.full(len(leaf_parents), 1 if scales is None else scales, np.float32)
        out = np.empty(statistics.shape, np.float32)
        thread_map(
            lambda rows: _adapt(
                read_only(statistics.counts[rows]),
                read_only(statistics.sums_of(rows)),
                node_parents,
                leaf_parents,
                np.float32(node_relevance),
                np.float32(self.relevance_factor),
                gains,
                out[rows],
            ),
            spans(len(out), _VALUES_PER_BLOCK // self.ubm_.means.size),
        )
        return out

    def transform(self, X: Statistics) -> Vectors:
        """Return supervectors of shape (n_recordings, C * D).

        Block c is ``sqrt(w_c) * (adapted_c - mean_c) / sigma_c``.
        """
        check_is_fitted(self)
        supervectors = self.shifts(X, np.sqrt(self.ubm_.weights)).reshape(len(X), -1)
        return made_by(self, X, Vectors(supervectors, X.table))

    @property
    def _n_features_out(self) -> int:
        return self.ubm_.means.size

    def adapted_means(self, X: Statistics) -> np.ndarray:
        """Return each recording's adapted means, of shape (n_recordings, C, D)."""
        return self.shifts(X) * np.sqrt(self.ubm_.variances) + self.ubm_.means

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


class MAPAdapter(_Adapter):
    """Relevance MAP adaptation, from `Statistics` to supervectors.

    Parameters
    ----------
    relevance_factor : float, default=4
        How many frames the UBM's mean is worth.

    Attributes
    ----------
    ubm_ : Mixture
    """

    def __init__(self, relevance_factor: float = 4.0) -> None:
        self.relevance_factor = relevance_factor


class SMAPAdapter(_Adapter):
    """Structural MAP adaptation, from `Statistics` to supervectors.

    Each node of a tree over the Gaussians takes its parent's shift as its prior, so a Gaussian
    with few frames moves with its neighbours.

    Parameters
    ----------
    tree : sequence of int, default=(3, 3)
        The children per level; see `GaussianTree`.
    relevance_factor : float, default=4
        How many frames the parent's shift is worth.
    inner_relevance_factor : float, optional
        The same for the inner nodes alone. As it grows, SMAP turns into MAP.

    Attributes
    ----------
    ubm_ : Mixture
    tree_ : GaussianTree
    """

    def __init__(
        self,
        tree: Sequence[int] = (3, 3),
        relevance_factor: float = 4.0,
        *,
        inner_relevance_factor: float | None = None,
    ) -> None:
        self.tree = tree
        self.relevance_factor = relevance_factor
        self.inner_relevance_factor = inner_relevance_factor

    def fit(self, X: Statistics, y: Any = None) -> Self:
        """Build the tree over the UBM of `Statistics`. `y` is ignored."""
        check_number(self, "inner_relevance_factor", above=True, optional=True)
        self.tree_ = GaussianTree(self.tree).fit(as_statistics(self, X))
        return super().fit(X)

    def _structure(self) -> tuple[np.ndarray, np.ndarray, float]:
        relevance = self.inner_relevance_factor or self.relevance_factor
        return self.tree_.node_parents_, self.tree_.leaf_parents_, relevance
