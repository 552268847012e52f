"""Nuisance removal that also hears which Gaussians a recording fills."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from .._compute.parallel import serial_blas, spans, thread_map
from ..base.tags import NonTabularMixin
from ..compose.origin import learns, made_by
from ..containers.data import Statistics, Vectors
from ..containers.state import State
from ..containers.validation import as_statistics, check_number
from ..gmm.adaptation import MAPAdapter, SMAPAdapter
from .nap import NuisanceRemover

_VALUES_PER_BLOCK = 100_000
_TINY = np.float32(1e-30)


def _compress(supervectors: np.ndarray, out: np.ndarray) -> None:
    """Raise magnitudes to the power 3/4, by square roots for speed, and make each row's norm 1."""
    roots = np.sqrt(np.abs(supervectors))
    roots *= np.sqrt(roots)
    roots /= np.sqrt(np.einsum("ij,ij->i", roots, roots) + _TINY)[:, None]
    np.copysign(roots, supervectors, out=out)


class OccupancyNAP(NonTabularMixin, NuisanceRemover):
    """Turn `Statistics` into supervectors, less the nuisance that their occupancies give away.

    The words, the noise and the room of a recording show in how its frames spread over the
    Gaussians. So the roots of each Gaussian's share of the frames are put behind the supervector,
    soft NAP is applied to both together, and they are dropped again. The supervector's magnitudes
    are first raised to the power 3/4, so that no few Gaussians decide, and its length is made one.

    Parameters
    ----------
    adapter : MAPAdapter or SMAPAdapter
        Makes the supervectors.
    corank : int, default=80
        How many directions to shrink. It is lowered to the number of training speakers, as
        further directions hold those speakers' own voices.
    weight : float, default=2
        The length of those roots, beside the supervector's. With 0 they play no part.
    train_on : str, optional
        A boolean corpus column that picks the rows that the directions are learnt from.

    Attributes
    ----------
    adapter_ : the fitted adapter
    components_ : ndarray of shape (corank_, n_features_out + C)
    variances_, gains_, corank_
        As in `NAPTransform`.

    Examples
    --------
    >>> import spkverif as sv
    >>> corpus = sv.make_corpus(n_speakers=4, n_sessions=2, n_recordings=1, duration=1.5)
    >>> features = sv.FrontEnd(cepstra=sv.MFCC(n_cepstra=4), deltas=0).fit_transform(corpus)
    >>> statistics = sv.GMMUBM(n_components=8).fit_transform(features)
    >>> nap = sv.OccupancyNAP(adapter=sv.MAPAdapter(relevance_factor=0.3), corank=3)
    >>> nap.fit_transform(statistics, corpus.speaker).shape, nap.components_.shape
    ((8, 40), (3, 48))
    """

    _saved = State(shapes={"components_": "float corank_ D", "gains_": "float corank_"})
    min_recordings, soft = 2, True

    def __init__(
        self,
        adapter: MAPAdapter | SMAPAdapter,
        corank: int = 80,
        *,
        weight: float = 2.0,
        train_on: str | None = None,
    ) -> None:
        self.adapter = adapter
        self.corank = corank
        self.weight = weight
        self.train_on = train_on

    @serial_blas()
    @learns(lambda self: (self.adapter_.fingerprint_, self.components_, self.gains_))
    def fit(self, X: Statistics, y: Any = None) -> Self:
        """Learn from `Statistics` of n_recordings and their speakers."""
        check_number(self, "corank", integer=True)
        check_number(self, "weight")
        if not isinstance(self.adapter, MAPAdapter | SMAPAdapter):
            raise TypeError(
                f"adapter of OccupancyNAP must be a MAPAdapter or an SMAPAdapter, not "
                f"{self.adapter!r}. After another adapter, use NAPTransform."
            )
        self.adapter_ = clone(self.adapter).fit(as_statistics(self, X))
        self._learn_axes(self._with_occupancies(X), X, y)
        return self

    def _most_axes(self, width: int, n_speakers: int) -> int:
        return min(width, n_speakers)

    def _with_occupancies(self, X: Statistics) -> np.ndarray:
        """Each recording's compressed supervector and its roots, (n, n_features_out + C)."""
        supervectors, counts = self.adapter_._blocks(X).reshape(len(X), -1), X.counts
        width = supervectors.shape[1]
        joined = np.empty((len(X), width + counts.shape[1]), np.float32)
        thread_map(
            lambda rows: _compress(supervectors[rows], joined[rows, :width]),
            spans(len(X), _VALUES_PER_BLOCK // width),
        )
        shares = counts / (counts.sum(axis=1, keepdims=True) + _TINY)
        joined[:, width:] = self.weight * (np.sqrt(shares) - np.sqrt(self.adapter_.ubm_.weights))
        return joined

    @property
    def _n_features_out(self) -> int:
        return self.adapter_._n_features_out

    def transform(self, X: Statistics) -> Vectors:
        """Return supervectors of shape (n_recordings, n_features_out), as wide as the adapter's."""
        check_is_fitted(self)
        self.adapter_.ubm_.check_same(as_statistics(self, X).ubm, self)
        return made_by(self, X, Vectors(self._without_nuisance(self._with_occupancies(X)), X.table))
