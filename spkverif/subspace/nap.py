"""Nuisance attribute projection."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._compute.parallel import matmul, serial_blas, spans, thread_map
from ..compose.origin import learns, made_by
from ..containers.data import like, take
from ..containers.state import State
from ..containers.validation import as_vectors, check_number
from ..labels.speakers import Groups, as_labels, identities, training_rows
from ._base import SupervisedTransformer, repeated_speakers, warn_of_ranks
from ._eigen import principal_axes

_ROWS_PER_BLOCK = 128


class NuisanceRemover(SupervisedTransformer):
    """Learns the principal axes of vectors about their speakers' means, and shrinks along them."""

    corank: int
    min_recordings: int
    soft: bool
    train_on: str | None

    def _most_axes(self, width: int, n_speakers: int) -> int:
        return width - (not self.soft)

    def _learn_axes(self, vectors: np.ndarray, X: Any, y: Any) -> None:
        """Learn from `vectors` (n, D), which stand for the rows of `X`."""
        labels = as_labels(self, vectors, y)
        rows = training_rows(self, X, self.train_on, len(vectors))
        groups = Groups.by_label(labels[rows])
        if self.corank:
            repeated = repeated_speakers(self, groups, self.min_recordings)
            # Speakers with one recording add nothing, so a few of them are not worth a copy.
            if self.min_recordings > 2 or np.sum(groups.sizes == 1) > len(rows) / 10:
                kept, groups = groups.subset(repeated)
                rows = rows[kept]
        self.variances_, self.components_ = principal_axes(
            take(vectors, rows),
            min(self.corank, self._most_axes(vectors.shape[1], len(groups))),
            groups,
            tol=0.05 if self.soft else 1e-4,  # the weak directions, slow to settle, hardly shrink
        )
        self.corank_ = len(self.components_)
        self.gains_ = np.sqrt(self.variances_[-1:] / self.variances_) * bool(self.soft)
        self.training_speakers_ = np.unique(identities(X, labels)[rows])

    def _without_nuisance(self, vectors: np.ndarray) -> np.ndarray:
        """Shrink `vectors` (n, D), and keep the first `_n_features_out` columns."""
        axes, width = self.components_.astype(vectors.dtype, copy=False), self._n_features_out
        nuisance = matmul(vectors, axes.T) * (1 - self.gains_).astype(vectors.dtype)
        out = np.empty((len(vectors), width), vectors.dtype)

        def project(rows: slice) -> None:
            np.matmul(nuisance[rows], axes[:, :width], out=out[rows])
            np.subtract(vectors[rows, :width], out[rows], out=out[rows])

        thread_map(project, spans(len(out), _ROWS_PER_BLOCK))
        return out


class NAPTransform(NuisanceRemover):
    """Remove, or shrink, the directions in which one speaker's recordings differ most.

    Parameters
    ----------
    corank : int, default=16
        How many directions.
    min_recordings : int, default=2
        Speakers with fewer recordings are not learnt from.
    soft : bool, default=False
        Instead of deleting the directions, shrink each until it varies no more than the weakest
        of them. A large `corank` is then safe, and is lowered to the data's rank without warning.
    train_on : str, optional
        A boolean corpus column that picks the training rows.

    Attributes
    ----------
    components_ : ndarray of shape (corank_, n_features)
        The orthonormal nuisance directions, strongest first.
    variances_ : ndarray of shape (corank_,)
        The within-speaker variance along each.
    gains_ : ndarray of shape (corank_,)
        What is left of each: zero unless `soft`.
    corank_ : int

    References
    ----------
    Campbell, Sturim, Reynolds and Solomonoff, "SVM based speaker verification using a GMM
    supervector kernel and NAP variability compensation", *ICASSP*, 2006.

    Examples
    --------
    >>> import spkverif as sv
    >>> X = [[1.0, 5.0], [1.0, -5.0], [2.0, 3.0], [2.0, -3.0]]  # sessions differ in column 1
    >>> nap = sv.NAPTransform(corank=1).fit(X, y=["ann", "ann", "bob", "bob"])
    >>> nap.transform([[1.0, 9.0]])
    array([[1., 0.]])
    """

    _saved = State(
        shapes={"components_": "float corank_ n_features_in_", "gains_": "float corank_"}
    )

    def __init__(
        self,
        corank: int = 16,
        min_recordings: int = 2,
        *,
        soft: bool = False,
        train_on: str | None = None,
    ) -> None:
        self.corank = corank
        self.min_recordings = min_recordings
        self.soft = soft
        self.train_on = train_on

    @serial_blas()
    @learns(lambda self: (self.components_, self.gains_))
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from vectors (n_recordings, n_features) and their speakers."""
        check_number(self, "corank", integer=True)
        check_number(self, "min_recordings", 2, integer=True)
        vectors = as_vectors(self, X, reset=True)
        self._learn_axes(vectors, X, y)
        if not self.soft:
            warn_of_ranks(self, corank=self.corank_)
        return self

    @property
    def _n_features_out(self) -> int:
        return self.n_features_in_

    def transform(self, X: Any) -> Any:
        """Return the vectors without their nuisance part, of shape (n_recordings, n_features)."""
        check_is_fitted(self)
        vectors = as_vectors(self, X, reset=False)
        return made_by(self, X, like(X, self._without_nuisance(vectors)))
