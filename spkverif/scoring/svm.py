"""One linear SVM per speaker, against shared impostors."""

import copy
import warnings
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._compute.arrays import read_only
from .._compute.parallel import matmul, spans, thread_map
from ..base.scorer import Scorer, score_pairs
from ..containers.bundles import Bundle
from ..containers.state import State
from ..containers.validation import as_vectors, check_number, some
from ..labels.speakers import Groups, identities, spread_over_speakers, training_rows
from ._smo import add_own, solve_each

_SPEAKERS_PER_TASK = 16
_MAX_ITER = 1_000_000


class _Gram:
    """The products of the impostors. A loaded model makes them only once it has to enrol."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors = vectors

    @cached_property
    def matrix(self) -> np.ndarray:
        return matmul(self.vectors, self.vectors.T)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Gram, (self.vectors,)  # so that use does not change the model's hash


class _Duals(NamedTuple):
    """SVMs as the weights of the vectors that their planes are the sums of."""

    impostors: np.ndarray  # (n_speakers, n_impostors)
    own: np.ndarray  # (n_recordings,), each in the plane of its speaker
    intercept: np.ndarray  # (n_speakers,)


def _dual_scores(tests: Bundle, speakers: Bundle) -> np.ndarray:
    """Score (vectors, products with the impostors) against (vectors, duals), one row to each."""
    (tested, cross), (enrolled, duals) = tests, speakers
    own = matmul(tested, enrolled.T) * duals.own
    return own + matmul(cross, duals.impostors.T) + duals.intercept


class SupervectorSVM(Scorer):
    """A linear SVM for each speaker: their vectors against the background's.

    A speaker's own background recordings are never among their impostors.

    Parameters
    ----------
    C_target : float, default=100
    C_impostor : float, default=1
        The penalties for the speaker's vectors and for the impostors.
    max_impostors : int or None, default=2000
        The most impostor recordings, spread evenly over the background speakers.
    tol : float, default=1e-4
        The solver stops when no pair violates optimality by more.
    train_on : str, optional
        A boolean corpus column that picks the rows that impostors are drawn from.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    coef_ : ndarray of shape (n_speakers, n_features)
    intercept_ : ndarray of shape (n_speakers,)
    impostors_ : ndarray of shape (n_impostors, n_features)
    impostor_speakers_ : ndarray of shape (n_impostors,)

    References
    ----------
    Campbell, Sturim, Reynolds and Solomonoff, "SVM based speaker verification using a GMM
    supervector kernel and NAP variability compensation", *ICASSP*, 2006.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> rng = np.random.default_rng(seed=0)
    >>> y = np.repeat(np.arange(40), 4)
    >>> X = rng.normal(size=(40, 16))[y] + 0.3 * rng.normal(size=(160, 16))
    >>> model = sv.SupervectorSVM().fit(X[8:], y[8:])
    >>> staff = sv.enroll(model, X=X[[0, 4]], y=["ann", "bob"])
    >>> staff.predict(X[[1, 5]]).tolist()
    ['ann', 'bob']
    """

    _saved = State(
        derived=["_gram"],
        shapes={"impostors_": "float N n_features_in_", "impostor_speakers_": "any N"},
    )

    def __init__(
        self,
        C_target: float = 100.0,
        C_impostor: float = 1.0,
        max_impostors: int | None = 2000,
        *,
        tol: float = 1e-4,
        train_on: str | None = None,
    ) -> None:
        self.C_target = C_target
        self.C_impostor = C_impostor
        self.max_impostors = max_impostors
        self.tol = tol
        self.train_on = train_on

    def learn_background(self, X: Any, y: np.ndarray) -> Bundle:
        for name in ("C_target", "C_impostor", "tol"):
            check_number(self, name, above=True)
        check_number(self, "max_impostors", 2, integer=True, optional=True)
        vectors = as_vectors(self, X, reset=True)
        rows = training_rows(self, X, self.train_on, len(y))
        rows = spread_over_speakers(X, y, rows, self.max_impostors)
        self.impostors_, self.impostor_speakers_ = vectors[rows], identities(X, y)[rows]
        self._gram = _Gram(self.impostors_)
        gram = self._gram.matrix
        if gram.dtype == np.float32 and gram.mean() > 0.99 * gram.diagonal().mean():
            # So far from the origin, float32 products round away how the vectors differ.
            self.impostors_ = self.impostors_.astype(np.float64)
            self._gram = _Gram(self.impostors_)
        return self.impostors_ if len(rows) == len(y) else vectors

    def _on_load(self) -> None:
        if "impostors_" in vars(self):
            self._gram = _Gram(self.impostors_)

    def embed(self, X: Any) -> Bundle:
        return as_vectors(self, X, reset=False, used_as=self.impostors_.dtype)

    def _products(self, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The vectors in the impostors' precision, and their products with the impostors."""
        vectors = embedded.astype(self.impostors_.dtype, copy=False)
        if vectors is self.impostors_:
            return vectors, self._gram.matrix
        return vectors, matmul(vectors, self.impostors_.T)

    def _solve(self, vectors: np.ndarray, cross: np.ndarray, groups: Groups) -> _Duals:
        gram, are_impostors = self._gram.matrix, vectors is self.impostors_
        names, impostor_ids = np.unique(self.impostor_speakers_, return_inverse=True)
        if len(names) == 1 and names[0] in groups.names:
            raise ValueError(f"Speaker {some(names)} has no impostors. Add other speakers.")
        place = {name: i for i, name in enumerate(names.tolist())}
        own_ids = np.array([place.get(name, -1) for name in groups.names.tolist()])
        order, starts = np.argsort(groups.index, kind="stable"), np.r_[0, np.cumsum(groups.sizes)]
        settings = float(self.C_impostor), float(self.C_target), float(self.tol), _MAX_ITER
        gram, cross, vectors = (read_only(a, vectors.dtype) for a in (gram, cross, vectors))
        weights = np.empty((len(groups), len(gram)), vectors.dtype)
        own_weights = np.empty(len(vectors), vectors.dtype)

        def train(span: slice) -> tuple[np.ndarray, np.ndarray]:
            shared, own = (
                (gram, cross, vectors, are_impostors, order),
                (starts[span.start :], impostor_ids, own_ids[span]),
            )
            return solve_each(*shared, *own, settings, weights[span], own_weights)

        solved = thread_map(train, spans(len(groups), _SPEAKERS_PER_TASK), "SVMs")
        intercepts, converged = map(np.concatenate, zip(*solved, strict=True))
        if not converged.all():
            warnings.warn(
                f"The SVMs of {some(groups.names[~converged])} did not converge. Scale the vectors "
                "to about unit length, or lower C_target and C_impostor.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return _Duals(weights, own_weights, intercepts)

    def enroll_speakers(self, embedded: Bundle, groups: Groups) -> Bundle:
        vectors, cross = self._products(embedded)
        duals = self._solve(vectors, cross, groups)
        coef = matmul(duals.impostors, self.impostors_)
        add_own(coef, read_only(vectors, coef.dtype), read_only(groups.index, np.int64), duals.own)
        return {"coef": coef, "intercept": duals.intercept}

    def score_speakers(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        return matmul(embedded, speakers["coef"].T) + speakers["intercept"]

    @property
    def _has_own_hooks(self) -> bool:
        """Whether a subclass enrols or scores in its own way, which no short cut may pass by."""
        hooks = "enroll_speakers", "score_speakers"
        return any(getattr(type(self), name) is not getattr(SupervectorSVM, name) for name in hooks)

    def _score_among(
        self, embedded: Bundle, names: np.ndarray, tests: np.ndarray, models: np.ndarray
    ) -> np.ndarray:
        # Through the impostors, a trial costs what one value of a plane does.
        if self._has_own_hooks or len(tests) > embedded.size:
            return super()._score_among(embedded, names, tests, models)
        vectors, cross = self._products(embedded)
        duals = self._solve(vectors, cross, Groups.one_each(names))
        return score_pairs(_dual_scores, (vectors, cross), (vectors, duals), tests, models)

    def _enroll_background(self, embedded: Bundle, groups: Groups) -> Bundle:
        if self._has_own_hooks or embedded is not self.impostors_:  # a user's array may change
            return self.enroll_speakers(embedded, groups)
        as_fitted = copy.copy(self)  # whatever `set_params` does later
        as_fitted.speakers_ = None  # or each fit would keep the one before it alive
        return cache(partial(as_fitted.enroll_speakers, embedded, groups))

    @property
    def speakers_(self) -> Bundle:
        """The planes. Those of `fit` are trained only once they are used or stored."""
        if (held := vars(self).get("speakers_")) is None:
            raise AttributeError("speakers_ is set by fit.")
        return held() if callable(held) else held

    @speakers_.setter
    def speakers_(self, speakers: Bundle) -> None:
        self.__dict__["speakers_"] = speakers

    def __getstate__(self) -> dict[str, Any]:
        planes = {"speakers_": self.speakers_} if "speakers_" in vars(self) else {}
        return super().__getstate__() | planes

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))  # `copy` would go through `__getstate__`
        copied.__dict__.update(vars(self))
        return copied

    @property
    def coef_(self) -> np.ndarray:
        return self.speakers_["coef"]

    @property
    def intercept_(self) -> np.ndarray:
        return self.speakers_["intercept"]
