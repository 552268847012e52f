"""The tree over a UBM's Gaussians that SMAP adapts along."""

import math
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..containers.data import Statistics
from ..containers.mixture import Mixture
from ..containers.state import State
from ._clustering import split
from .ubm import GMMUBM


def _mixture_of(ubm: Any) -> Mixture:
    if isinstance(ubm, GMMUBM):
        check_is_fitted(ubm)
        return ubm.mixture_
    if isinstance(ubm, Statistics | Mixture):
        return ubm.ubm if isinstance(ubm, Statistics) else ubm
    raise TypeError(f"GaussianTree takes a fitted GMMUBM or Statistics, not {type(ubm).__name__}.")


def _check_shape(tree: Any, n_gaussians: int) -> None:
    if not isinstance(tree, tuple | list | np.ndarray) or not all(
        isinstance(children, Integral) and int(children) >= 1 for children in tree
    ):
        raise ValueError(
            "tree must list the children per level as positive integers, such as (3, 3), "
            f"not {tree!r}."
        )
    n_lowest = math.prod(map(int, tree))
    if n_lowest > n_gaussians:
        raise ValueError(
            f"tree={tuple(tree)} needs {n_lowest} nodes on its last level, but the UBM has only "
            f"{n_gaussians} Gaussians. Choose a smaller tree or raise n_components."
        )


@lru_cache(maxsize=8)  # a search asks for the same tree in every fold and for every other setting
def _grow(gaussians: bytes, count: int, levels: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The parents of the nodes and of the leaves, from rows of weight, means and variances."""
    rows = np.frombuffer(gaussians).reshape(count, -1)
    weights, (means, variances) = rows[:, 0], np.hsplit(rows[:, 1:], 2)
    node_parents: list[int] = []
    leaf_parents = np.full(count, -1)
    waiting = deque([(np.arange(count), -1, 0)])
    while waiting:
        members, parent, depth = waiting.popleft()
        if len(members) == 1:
            continue
        node = len(node_parents)
        node_parents.append(parent)
        leaf_parents[members] = node
        if depth < len(levels) and len(members) > levels[depth]:
            labels = split(means[members], variances[members], weights[members], levels[depth])
            waiting.extend(
                (members[labels == child], node, depth + 1) for child in range(levels[depth])
            )
    return np.array(node_parents, np.int64), leaf_parents


class GaussianTree(BaseEstimator):
    """Top-down clustering of a UBM's Gaussians by symmetric Kullback-Leibler divergence.

    Under the last level, each Gaussian is a leaf. A node with no more members than children is
    not split, and no node has a single child, which would count the same frames twice.

    Parameters
    ----------
    tree : sequence of int, default=(3, 3)
        The children per level. ``()`` puts all leaves under the root.
    weighted : bool, default=False
        Weigh a node's members by their mixture weights instead of equally.

    Attributes
    ----------
    node_parents_ : ndarray of shape (n_nodes,)
        The parent of each inner node, -1 for the root. Parents come before their children.
    leaf_parents_ : ndarray of shape (C,)
        The inner node above each Gaussian.

    References
    ----------
    Shinoda and Lee, *IEEE Trans. SAP* 9(3), 2001.

    Examples
    --------
    >>> import spkverif as sv
    >>> means = [[0], [1], [10], [11]]
    >>> mixture = sv.Mixture(weights=[0.25] * 4, means=means, variances=[[1]] * 4)
    >>> ubm = sv.GMMUBM.from_mixture(mixture)
    >>> sv.GaussianTree(tree=(2,)).fit(ubm).node_parents_.tolist()  # the root and two pairs
    [-1, 0, 0]
    """

    _saved = State(shapes={"node_parents_": "int n_nodes", "leaf_parents_": "int C"})

    def __init__(self, tree: Sequence[int] = (3, 3), *, weighted: bool = False) -> None:
        self.tree = tree
        self.weighted = weighted

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree of a fitted `GMMUBM`, or of the UBM behind some `Statistics`."""
        ubm = _mixture_of(X)
        _check_shape(self.tree, len(ubm.weights))
        levels = tuple(int(children) for children in self.tree if children > 1)
        weights = ubm.weights if self.weighted else np.ones(len(ubm.weights))
        gaussians = np.hstack([weights[:, None], ubm.means, ubm.variances], dtype=np.float64)
        parents = _grow(gaussians.tobytes(), len(gaussians), levels)
        self.node_parents_, self.leaf_parents_ = map(np.copy, parents)
        return self

    def _on_load(self) -> None:
        parents, n_nodes = np.r_[self.node_parents_, self.leaf_parents_], len(self.node_parents_)
        # Kernels follow these unchecked. The first is the root, or a lone Gaussian.
        limits = np.minimum(np.arange(len(parents)), n_nodes)
        if parents[0] != -1 or (parents[1:] < 0).any() or (parents >= limits).any():
            raise TypeError("the nodes of its GaussianTree do not form a tree")

    def plot(self, ax: Any = None) -> Any:
        """Draw the tree, root on top and one dot per Gaussian below. Returns the axes."""
        import matplotlib.pyplot as plt
        from matplotlib.collections import LineCollection

        check_is_fitted(self)
        parents = np.r_[self.node_parents_, self.leaf_parents_]
        n_nodes = len(self.node_parents_)
        paths: list[tuple[int, ...]] = []
        for item, parent in enumerate(parents):
            paths.append((*paths[parent], item) if parent >= 0 else (item,))
        points = np.array([(0, len(path) - 1) for path in paths], float)
        points[n_nodes:, 1] = points[:, 1].max()
        leaves = sorted(range(n_nodes, len(parents)), key=paths.__getitem__)
        points[leaves, 0] = np.arange(len(leaves))
        for node in reversed(range(n_nodes)):
            points[node, 0] = points[parents == node, 0].mean()

        ax = ax or plt.subplots(figsize=(9, 3.5), layout="constrained")[1]
        edges = [points[[item, parent]] for item, parent in enumerate(parents) if parent >= 0]
        ax.add_collection(LineCollection(edges, colors="0.6", linewidths=0.5, zorder=1))
        ax.scatter(*points[:n_nodes].T, s=16)
        ax.scatter(*points[n_nodes:].T, s=3)
        ax.set(xticks=[], yticks=np.unique(points[:, 1]), ylabel="Level")
        ax.set(xlabel=f"{len(leaves)} Gaussians", title=f"tree={tuple(self.tree)}")
        ax.invert_yaxis()
        return ax
