"""Score normalisation against a cohort of background recordings."""

import copy
from typing import Any

import numpy as np
from sklearn.utils import Tags

from ..base.label_use import needs_labels
from ..base.models import fit_background, with_scorer
from ..base.scorer import Recentring, Voices
from ..base.wrapper import Wrapper
from ..containers.bundles import Bundle, detached, take_rows
from ..containers.state import State
from ..containers.validation import check_number, some
from ..labels.speakers import Groups, identities, spread_over_speakers, training_rows
from ._cohort_summary import CohortSummary
from .cosine import CosineScorer


class _CohortNorm(Wrapper):
    """Standardises scores by the test's cohort scores, by the speaker's, or by both."""

    _summary: CohortSummary | None = None
    _saved = State(
        {"_cohort_models": "cohort_models", "_cohort_tests": "cohort_tests", "_summary": "summary"}
    )
    _by_test = _by_speaker = False

    def __init__(
        self,
        estimator: Any,
        max_cohort: int | None = 500,
        *,
        n_top: int | None = None,
        n_axes: int | None = None,
        train_on: str | None = None,
    ) -> None:
        self.estimator = estimator
        self.max_cohort = max_cohort
        self.n_top = n_top
        self.n_axes = n_axes
        self.train_on = train_on

    def learn_background(self, X: Any, y: np.ndarray) -> Bundle:
        check_number(self, "max_cohort", 2, integer=True, optional=True)
        check_number(self, "n_top", 2, integer=True, optional=True)
        check_number(self, "n_axes", 1, integer=True, optional=True)
        if self.n_axes and (self.n_top or not isinstance(self.estimator, CosineScorer)):
            raise ValueError(
                f"n_axes of {type(self).__name__} needs a CosineScorer as its estimator, and all "
                "cohort scores, so no n_top."
            )
        self.estimator_, embedded = fit_background(self.estimator, X, y)
        rows = spread_over_speakers(X, y, training_rows(self, X, self.train_on), self.max_cohort)
        self.cohort_speakers_ = identities(X, y)[rows]
        if len(rows) < 2:
            raise ValueError(
                f"{type(self).__name__} needs a cohort of at least two recordings, but has one."
            )
        cohort, names, self._summary = take_rows(embedded, rows), self.cohort_speakers_, None
        # Nobody can be left out of a summary, so each speaker must be a small part of it.
        if self.n_axes and len(set(names)) > 2 * self.n_axes:
            self._summary, cohort = CohortSummary.learn(cohort, names, self.n_axes)
            names = np.arange(len(cohort))
        if self._by_test:
            self._cohort_models = self._inner.enroll_speakers(cohort, Groups.one_each(names))
        if self._by_speaker:
            self._cohort_tests = detached(cohort)
        self._keep_cohort_once()
        return embedded

    def _keep_cohort_once(self) -> None:
        """Under a cosine, say, the model of one recording is that recording."""
        models, tests = (vars(self).get(name) for name in ("_cohort_models", "_cohort_tests"))
        if isinstance(models, np.ndarray) and isinstance(tests, np.ndarray):
            is_same = models.shape == tests.shape and np.allclose(models, tests, atol=0)
            self._cohort_models = tests if is_same else models

    def _moments(self, scores: np.ndarray) -> np.ndarray:
        """The mean and population deviation, (n, 2), of cohort scores (n, n_cohort)."""
        if self._summary is not None:
            return np.column_stack(self._summary.moments(scores))
        if self.n_top is not None and self.n_top < scores.shape[1]:
            scores = np.partition(scores, -self.n_top, axis=1)[:, -self.n_top :]
        means, deviations = scores.mean(axis=1, dtype=float), scores.std(axis=1, dtype=float)
        if not (deviations > 1e-6 * np.abs(means)).all():
            raise ValueError(
                f"The cohort scores of {type(self).__name__} are constant, so they cannot scale a "
                "score. Use a cohort of several speakers with different recordings."
            )
        return np.column_stack([means, deviations])

    def _cohorts(self, own: np.ndarray) -> list[tuple[Any, Any]]:
        """Pair each set of speakers with the cohort that is left without their own recordings."""
        if self._summary is not None:
            return [(np.arange(len(own)), slice(None))]
        cohorts: list[tuple[Any, Any]] = []
        for member in np.unique(own):
            name = self.cohort_speakers_[member]
            others = slice(None) if member < 0 else np.flatnonzero(self.cohort_speakers_ != name)
            if len(self.cohort_speakers_[others]) < 2:
                raise ValueError(
                    f"Without speaker {some([name])}, fewer than two recordings are left in the "
                    f"cohort of {type(self).__name__}. Add background speakers."
                )
            cohorts.append((np.flatnonzero(own == member), others))
        return cohorts

    def enroll_speakers(self, embedded: Bundle, groups: Groups) -> Bundle:
        place = {name: i for i, name in enumerate(self.cohort_speakers_.tolist())}
        speakers = {
            "inner": self._inner.enroll_speakers(embedded, groups),
            "in_cohort": np.array([place.get(name, -1) for name in groups.names.tolist()]),
        }
        return self._with_moments(speakers)

    def _with_moments(self, speakers: Bundle) -> Bundle:
        if self._by_speaker:
            scores = self._inner.score_speakers(self._cohort_tests, speakers["inner"]).T
            speakers["moments"] = np.empty((len(scores), 2))
            for rows, others in self._cohorts(speakers["in_cohort"]):
                speakers["moments"][rows] = self._moments(scores[rows][:, others])
        return speakers

    def _recentred(self, embedded: Bundle, voices: Voices) -> Recentring:
        inner, scorer = self._inner._recentred(embedded, voices), copy.copy(self)
        if inner.scorer is self._inner:
            return Recentring(self)
        scorer.estimator_ = with_scorer(self.estimator_, inner.scorer)
        if self._by_test:
            scorer._cohort_models = inner.speakers(self._cohort_models)
        if self._by_speaker:
            scorer._cohort_tests = inner.embedded(self._cohort_tests)
        scorer._keep_cohort_once()
        return Recentring(
            scorer,
            inner.embedded,
            lambda old: scorer._with_moments(old | {"inner": inner.speakers(old["inner"])}),
        )

    def score_speakers(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        raw = self._inner.score_speakers(embedded, speakers["inner"])
        total = np.zeros(raw.shape)
        if self._by_speaker:
            total += (raw - speakers["moments"][:, 0]) / speakers["moments"][:, 1]
        if self._by_test:
            scores = self._inner.score_speakers(embedded, self._cohort_models)
            for columns, others in self._cohorts(speakers["in_cohort"]):
                means, deviations = self._moments(scores[:, others]).T[..., None]
                where = slice(None) if len(columns) == raw.shape[1] else columns
                total[:, where] += (raw[:, where] - means) / deviations
        return total / (self._by_test + self._by_speaker)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = needs_labels(self.estimator)
        return tags


class TNorm(_CohortNorm):
    """Standardise each score by the test recording's scores against a cohort of models.

    Each cohort recording is enrolled alone. The mean and the population deviation are taken
    over the cohort, leaving out the recordings of the speaker who is being scored. It can be
    fitted without labels if `estimator` can; the cohort must then hold nobody who is enrolled.

    Parameters
    ----------
    estimator : scorer, or a pipeline that ends in one
    max_cohort : int or None, default=500
        The most cohort recordings, spread evenly over the background speakers.
    n_top : int, optional
        Use only this many highest cohort scores (adaptive normalisation).
    n_axes : int, optional
        Around a `CosineScorer`: keep only the cohort's mean and this many of its principal axes,
        which makes the model smaller and quicker. Nobody is then left out of the cohort, so one
        with no more than ``2 * n_axes`` speakers is kept whole.
    train_on : str, optional
        A boolean corpus column that picks the rows that the cohort is drawn from.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    estimator_ : the fitted estimator
    cohort_speakers_ : ndarray of shape (n_cohort,)

    References
    ----------
    Auckenthaler, Carey and Lloyd-Thomas, *Digital Signal Processing* 10, 2000.

    Examples
    --------
    >>> import spkverif as sv
    >>> cohort = [[1, 0], [0, 1], [-1, 0], [0, -1]]
    >>> model = sv.TNorm(estimator=sv.CosineScorer()).fit(cohort)
    >>> sv.enroll(model, X=[[3, 4]], y=["ann"]).transform([[3, 4]]).round(2)
    array([[1.41]])
    """

    _by_test = True


class ZNorm(_CohortNorm):
    """Standardise each score by the speaker's scores on a cohort of test recordings.

    ZT-norm is ``TNorm(ZNorm(estimator))``. Parameters and attributes are those of `TNorm`.

    References
    ----------
    Auckenthaler, Carey and Lloyd-Thomas, *Digital Signal Processing* 10, 2000.

    Examples
    --------
    >>> import spkverif as sv
    >>> cohort = [[1, 0], [0, 1], [-1, 0], [0, -1]]
    >>> model = sv.ZNorm(estimator=sv.CosineScorer()).fit(cohort)
    >>> sv.enroll(model, X=[[3, 4]], y=["ann"]).transform([[3, 4]]).round(2)
    array([[1.41]])
    """

    _by_speaker = True


class SNorm(_CohortNorm):
    """The mean of the Z-normalised and the T-normalised score, on one cohort.

    With `n_top` it is adaptive S-norm. Parameters and attributes are those of `TNorm`.

    References
    ----------
    Auckenthaler, Carey and Lloyd-Thomas, *Digital Signal Processing* 10, 2000, for Z- and T-norm.

    Examples
    --------
    >>> import spkverif as sv
    >>> cohort = [[1, 0], [0, 1], [-1, 0], [0, -1]]
    >>> model = sv.SNorm(estimator=sv.CosineScorer()).fit(cohort)
    >>> sv.enroll(model, X=[[3, 4]], y=["ann"]).transform([[3, 4]]).round(2)
    array([[1.41]])
    """

    _by_test = _by_speaker = True
