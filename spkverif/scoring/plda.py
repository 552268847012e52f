"""Two-covariance probabilistic linear discriminant analysis.

A speaker's centre is drawn from N(mean, between), and each vector from N(centre, within). One
linear map makes ``within`` the identity and ``between`` the diagonal psi; there, given n vectors
with mean u, the centre is N(n psi u / (n psi + 1), psi / (n psi + 1)) (Ioffe 2006).
"""

import copy
from typing import Any

import numpy as np
import scipy.linalg

from .._compute.parallel import matmul
from ..base.scorer import Recentring, Scorer, Voices
from ..compose.callers import warn_caller
from ..containers.data import take
from ..containers.state import State
from ..containers.validation import as_vectors, check_choice, check_number
from ..labels.speakers import Groups, training_rows
from ..subspace._base import repeated_speakers
from ..subspace._eigen import principal_axes, within_scatter
from .cosine import to_unit_length

_MAX_DIMENSIONS = 1000
_RIDGE = 1e-6  # of the total variance; keeps `within` invertible when recordings are duplicated


def _train(
    means: np.ndarray, sizes: np.ndarray, scatter: np.ndarray, max_iter: int, tol: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return between (D, D), within (D, D) and the log-likelihood per vector before each step.

    `means` (n_speakers, D) are centred, and `scatter` is that of the vectors about them.
    """
    n_vectors, (n_speakers, width) = sizes.sum(), means.shape
    spread = means.T @ means / n_speakers
    total = np.trace(scatter) + n_vectors * np.trace(spread)
    scatter = scatter + _RIDGE * total / width * np.eye(width)
    # The moment estimates are the maximum when all speakers have equally many vectors.
    within = scatter / (n_vectors - n_speakers)
    between = spread - within * np.mean(1 / sizes)
    history: list[float] = []
    for _ in range(max_iter):
        psi, basis = scipy.linalg.eigh(between, within, check_finite=False)
        psi = np.maximum(psi, 0 if history else 1e-3)
        back, u, n = within @ basis, means @ basis, sizes[:, None]
        variances = psi / (n * psi + 1)
        centres = n * variances * u
        deviance = (
            n_vectors * np.linalg.slogdet(2 * np.pi * within)[1]
            + np.sum(basis * (scatter @ basis))
            + np.sum(np.log1p(n * psi) + n * u**2 / (n * psi + 1))
        )
        history.append(-deviance / (2 * n_vectors))
        between = back @ (centres.T @ centres + np.diag(variances.sum(0))) @ back.T / n_speakers
        errors = (u - centres).T @ (n * (u - centres)) + np.diag(sizes @ variances)
        within = (scatter + back @ errors @ back.T) / n_vectors
        if len(history) > 1 and history[-1] - history[-2] < tol:
            break
    return between, within, np.array(history)


class PLDA(Scorer[np.ndarray, dict[str, np.ndarray]]):
    """The log-likelihood ratio of two-covariance PLDA, exact for several enrolment vectors.

    It is trained by EM, and needs speakers with more than one recording. It keeps at most 1,000
    dimensions, and at most two for every three repeated recordings; wider vectors are reduced by
    PCA, with a warning.

    Parameters
    ----------
    n_factors : int, optional
        Keep only this many speaker directions. All by default.
    length_norm : bool, default=True
        Whiten the vectors and scale them to one length first.
    smoothing : float, default=0
        After training, add this share of the between-speaker covariance to the within-speaker
        one. It helps when few speakers have several sessions.
    max_iter : int, default=20
    tol : float, default=0.001
        EM stops when the log-likelihood per vector gains less.
    train_on : str, optional
        A boolean corpus column that picks the training rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    mean_ : ndarray of shape (n_features,)
    whitening_ : ndarray of shape (n_features, rank)
        Vectors are mapped to ``(x - mean_) @ whitening_``, then scaled to length sqrt(rank).
    center_ : ndarray of shape (rank,)
    between_, within_ : ndarray of shape (rank, rank)
        The model of the mapped vectors.
    log_likelihoods_ : ndarray of shape (n_iter_,)
    n_iter_ : int

    References
    ----------
    Ioffe, "Probabilistic linear discriminant analysis", *ECCV*, 2006.

    Garcia-Romero and Espy-Wilson, "Analysis of i-vector length normalization in speaker recognition
    systems", *Interspeech*, 2011.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> rng = np.random.default_rng(seed=0)
    >>> y = np.repeat(np.arange(20), 4)
    >>> X = rng.normal(size=(20, 8))[y] + 0.2 * rng.normal(size=(80, 8))
    >>> model = sv.PLDA().fit(X[8:], y[8:])
    >>> staff = sv.enroll(model, X=X[[0, 4]], y=["ann", "bob"])
    >>> staff.predict(X[[1, 5]]).tolist()
    ['ann', 'bob']
    """

    # The basis is stored, since another LAPACK may give it other signs than the speakers have.
    _saved = State(
        {"_psi": "speaker_variances", "_basis": "basis", "_place": "place_mean"},
        shapes={
            "mean_": "float n_features_in_",
            "whitening_": "float n_features_in_ R",
            "center_": "float R",
            "_basis": "float R K",
            "_psi": "float K",
        },
    )

    def __init__(
        self,
        n_factors: int | None = None,
        *,
        length_norm: bool = True,
        smoothing: float = 0.0,
        max_iter: int = 20,
        tol: float = 1e-3,
        train_on: str | None = None,
    ) -> None:
        self.n_factors = n_factors
        self.length_norm = length_norm
        self.smoothing = smoothing
        self.max_iter = max_iter
        self.tol = tol
        self.train_on = train_on

    def learn_background(self, X: Any, y: np.ndarray) -> np.ndarray:
        check_number(self, "n_factors", 1, integer=True, optional=True)
        check_number(self, "max_iter", 1, integer=True)
        check_number(self, "smoothing")
        check_number(self, "tol")
        check_choice(self, "length_norm", (True, False))
        vectors = as_vectors(self, X, reset=True)
        rows = training_rows(self, X, self.train_on, len(y))
        groups = Groups.by_label(y[rows])
        repeated_speakers(self, groups)
        if len(groups) < 2:
            raise ValueError(f"PLDA needs two speakers, but train_on={self.train_on!r} picks one.")
        self._learn_whitening(take(vectors, rows), len(groups))

        mapped = self._mapped(vectors)
        training = take(mapped, rows)
        means = groups.mean(training)
        self.center_ = means.mean(axis=0)
        self.between_, within, self.log_likelihoods_ = _train(
            means - self.center_,
            groups.sizes,
            within_scatter(training, groups),
            self.max_iter,
            self.tol,
        )
        self.within_ = within + self.smoothing * self.between_
        self.n_iter_ = len(self.log_likelihoods_)
        psi, basis = scipy.linalg.eigh(self.between_, self.within_, check_finite=False)
        self._psi = np.maximum(psi[::-1][: self.n_factors], 0)
        self._basis = np.ascontiguousarray(basis[:, ::-1][:, : self.n_factors])
        self._place: np.ndarray | float = 0.0  # the mean that `adapt` found, in this basis
        return self._diagonalised(mapped)

    def _learn_whitening(self, vectors: np.ndarray, n_speakers: int) -> None:
        # A covariance estimated from as few differences as it has dimensions is near singular.
        n_repeats, width = len(vectors) - n_speakers, vectors.shape[1]
        supported = min(width, max(1, 2 * n_repeats // 3), _MAX_DIMENSIONS)
        variances, axes = principal_axes(vectors, supported)
        if not len(axes):
            raise ValueError("PLDA cannot learn from vectors that are all equal.")
        n_factors = min(len(axes), n_speakers - 1)
        if len(axes) < width or n_factors < (self.n_factors or 0):
            warn_caller(
                f"PLDA works at rank {len(axes)} with {n_factors} speaker factors, all that its "
                f"training data ({width} columns, {n_speakers} speakers, {n_repeats} repeated "
                f"recordings) and its limit of {_MAX_DIMENSIONS} support. Add speakers and "
                "sessions, or reduce the vectors first."
            )
        self.mean_ = vectors.mean(axis=0, dtype=np.float64)
        self.whitening_ = axes.T / np.sqrt(variances)

    def _mapped(self, vectors: np.ndarray) -> np.ndarray:
        mapped = matmul(vectors - self.mean_, self.whitening_)
        if self.length_norm and mapped.shape[1] > 1:
            to_unit_length(mapped)
            mapped *= np.sqrt(mapped.shape[1])
        return mapped

    def _diagonalised(self, mapped: np.ndarray) -> np.ndarray:
        return matmul(mapped, self._basis) - (self.center_ @ self._basis + self._place)

    def embed(self, X: Any) -> np.ndarray:
        return self._diagonalised(self._mapped(as_vectors(self, X, reset=False)))

    def enroll_speakers(self, embedded: np.ndarray, groups: Groups) -> dict[str, np.ndarray]:
        uncertainty = self._psi / (groups.sizes[:, None] * self._psi + 1)
        return self._speakers(uncertainty * groups.sum(embedded), uncertainty)

    def _speakers(self, centres: np.ndarray, uncertainty: np.ndarray) -> dict[str, np.ndarray]:
        """Speakers whose voices have this posterior mean and variance, both (n_speakers, k)."""
        same, other = 1 + uncertainty, 1 + self._psi
        # log N(x | centres, same) - log N(x | 0, other), as coefficients of [x, x**2] and 1.
        return {
            "coef": np.hstack([centres / same, (1 / other - 1 / same) / 2]),
            "intercept": np.sum(np.log(other / same) - centres**2 / same, axis=1) / 2,
        }

    def _recentred(self, embedded: np.ndarray, voices: Voices) -> Recentring:
        shift, scorer = np.average(embedded, 0, voices.weights), copy.copy(self)
        scorer._place = self._place + shift

        def moved(speakers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            linear, square = np.hsplit(speakers["coef"], 2)
            same = 1 / (1 / (1 + self._psi) - 2 * square)
            # A centre is the mean of the speaker's vectors times this.
            gains = 1 - np.divide(same - 1, self._psi, np.ones_like(same), where=self._psi > 1e-9)
            return self._speakers(linear * same - gains * shift, same - 1)

        return Recentring(scorer, lambda rows: rows - shift, moved)

    def score_speakers(self, embedded: np.ndarray, speakers: dict[str, np.ndarray]) -> np.ndarray:
        terms = np.hstack([embedded, embedded**2])
        return matmul(terms, speakers["coef"].T) + speakers["intercept"]
