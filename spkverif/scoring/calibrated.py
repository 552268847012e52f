"""Scorers that give natural-log likelihood ratios."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..base.scorer import Question
from ..base.tags import StepTags
from ..compose.callers import warn_caller
from ..containers.bundles import Bundle, n_rows
from ..containers.state import State
from ..containers.validation import check_choice
from ..trials.rule import Pairs, check_both_kinds
from ._calibration import Calibration, caution, least_cost_floor
from ._fold_trials import SizeCorrection
from ._lengths import CUT_SECONDS
from .fusion import ScoreFusion
from .guarded import GuardedScorer

_AMPLE_SECONDS = 9.0
_FLOOR_PER_LIFT, _MAX_FLOOR = 0.2, 0.6
_FLOOR_IF_ALONE = 0.1  # as the margin alone makes some true trials score low
_FLOOR_PER_BLUR = 0.5  # likewise


class RatioScorer(GuardedScorer):
    """Sums its members' scores with the weights of one `Calibration` per condition."""

    step_tags = StepTags(holds_out=True, gives_ratios=True)
    _saved = State({"_calibrations": "calibrations", "_short_floors": "short_floors"})
    prior: float
    strict: bool
    pooling: float = 0.0

    def _fusion(self) -> ScoreFusion:
        return ScoreFusion(self.prior, pooling=self.pooling, positive=True)

    def _usable(self, X: Any, names: np.ndarray, pairs: Pairs) -> Pairs:
        """Check the trials, and make do with poorer ones unless `strict`."""
        check_choice(self, "strict", (True, False))
        trials = pairs[pairs.allowed]
        if self.strict or (trials.target.any() and not trials.target.all()):
            check_both_kinds(trials.target)
            self._warn_of_weak_trials(X, names, trials)
            return pairs
        pairs = replace(pairs, same_session=np.zeros_like(pairs.target))
        if pairs.target[pairs.allowed].all():
            pairs = replace(pairs, like_gender=np.ones_like(pairs.target))
        if pairs.target.any():
            check_both_kinds(pairs.target)
        outcome = (
            "It used all pairs of recordings, so its likelihood ratios are optimistic."
            if pairs.target.any()
            else "Its scores are not likelihood ratios; verify needs false_alarm=."
        )
        warn_caller(
            f"{type(self).__name__} has too little data to calibrate: it needs several speakers "
            f"of one gender with two sessions each. {outcome} load_pretrained() needs no training."
        )
        return pairs

    def _learn(self, X: Any, names: np.ndarray, pairs: Pairs, scores: np.ndarray) -> np.ndarray:
        pairs = self._usable(X, names, pairs)
        self._note_members(pairs, scores)
        return self._learn_lines(X, names, pairs, scores)

    def _note_members(self, pairs: Pairs, scores: np.ndarray) -> None:
        """Called with the usable trials, and their scores (n_pairs, n_members)."""

    def _learn_lines(
        self, X: Any, names: np.ndarray, pairs: Pairs, scores: np.ndarray
    ) -> np.ndarray:
        """As `_learn`, from the usable trials."""
        everyone = np.arange(scores.shape[1])
        self._calibrations = [Calibration.learn(self._fusion(), names, pairs, scores, everyone)]
        return scores @ self.coef_ + self.intercept_

    def learn_background(self, X: Any, y: np.ndarray) -> Bundle:
        self._short_floors = np.zeros(len(CUT_SECONDS))
        return super().learn_background(X, y)

    def _note_trials(self, names: np.ndarray, pairs: Pairs, combined: np.ndarray) -> None:
        # The spread that the thresholds allow for, which the line was flattened to meet.
        middle = combined[~pairs.target].mean()
        super()._note_trials(names, pairs, middle + (combined - middle) * caution(names, pairs))

    def _note_resized(self, target: np.ndarray, scores: np.ndarray, seconds: np.ndarray) -> None:
        fused = np.mean([scores @ c.weights + c.offset for c in self._calibrations], axis=0)
        for k, length in enumerate(CUT_SECONDS):
            own = (np.abs(np.log(seconds / length)) < 0.4).all(axis=1)
            self._short_floors[k] = least_cost_floor(target[own], fused[own])

    def _do_without_trials(self, problem: str) -> None:
        check_choice(self, "strict", (True, False))
        if self.strict:
            raise ValueError(problem)
        warn_caller(f"{problem} This model can rank speakers, but not decide.")
        n_members = len(self._unfitted())
        self._size_correction = SizeCorrection.none(n_members)
        self._calibrations = [Calibration.none(np.full(n_members, 1 / n_members))]

    def _conditions(self, speakers: Bundle) -> np.ndarray:
        """The calibration of each speaker."""
        return np.zeros(n_rows(speakers), np.int64)

    def _combine(self, scores: list[np.ndarray], embedded: Bundle, speakers: Bundle) -> np.ndarray:
        conditions = self._conditions(speakers)
        weights = np.array([c.weights for c in self._calibrations])[conditions]
        offsets = np.array([c.offset for c in self._calibrations])[conditions]
        return sum((member * weights[:, k] for k, member in enumerate(scores)), offsets)

    def _by_calibration(self, speakers: Bundle) -> Iterator[tuple[Calibration, Any, np.ndarray]]:
        """Yield each calibration in use, its speakers' columns, and their floors.

        Little speech, or a strange place, makes more of a speaker's true trials score low.
        """
        seconds = np.nan_to_num(speakers["seconds"] * speakers["size"], nan=_AMPLE_SECONDS)
        nodes = np.log([*CUT_SECONDS, _AMPLE_SECONDS])
        short = np.interp(np.log(seconds), nodes, [*self._short_floors, 0])
        site = self._site_of(speakers)
        least = _FLOOR_IF_ALONE * site["alone"]
        strange = np.clip(_FLOOR_PER_LIFT * self._lifts(speakers), least, _MAX_FLOOR)
        blurred = _FLOOR_PER_BLUR * site["alone"] * site["blur"]
        floors = 1 - (1 - short) * (1 - strange) * (1 - blurred)
        conditions = self._conditions(speakers)
        for condition in np.unique(conditions):
            own = conditions == condition
            yield self._calibrations[condition], slice(None) if own.all() else own, floors[own]

    def score_speakers(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        scores = super().score_speakers(embedded, speakers)
        for calibration, own, floors in self._by_calibration(speakers):
            scores[:, own] = calibration.bounded(scores[:, own], floors)
        return scores

    def _thresholds(self, speakers: Bundle, question: Question) -> np.ndarray:
        thresholds = np.empty(n_rows(speakers))
        for calibration, own, floors in self._by_calibration(speakers):
            thresholds[own] = calibration.thresholds(question, floors)
        self._check_can_decide(speakers, question)
        return thresholds

    @property
    def coef_(self) -> np.ndarray:
        return self._calibrations[0].weights

    @property
    def intercept_(self) -> float:
        return self._calibrations[0].offset

    @property
    def doubt_(self) -> Any:
        return self._calibrations[0].floor

    @property
    def ceiling_(self) -> Any:
        return self._calibrations[0].ceiling


class Calibrated(RatioScorer):
    """Turn a scorer's output into natural-log likelihood ratios, so that it can make decisions.

    The map is learnt on trials of held-out training speakers, so `estimator` must hold every
    step that uses speaker labels. ``Calibrated(FrozenEstimator(model))`` keeps a fitted model
    as it is, and has to be fitted on other speakers.

    The map is a straight line that levels off near ``-log(n + 2)``, for n training speakers with
    target trials: they cannot show that a true speaker never scores low. It also levels off near
    the log of the number of non-target pairs. Scores are first corrected for the amount of speech
    and, for speakers from `enroll`, for the place of the recordings; see `adapt`.

    Parameters
    ----------
    estimator : scorer, or a pipeline that ends in one
    cv : int or splitter, default=3
        An integer means that many folds of `SpeakerKFold`.
    prior : float, default=0.1
        The target prior at which the map is most accurate.
    strict : bool, default=True
        Refuse training data in which the trial rule finds no target trial. If False, warn and
        use pairs of one session instead or, lacking those too, learn only false-alarm rates.
        With no more speakers than folds, it then learns nothing, and makes no decisions.
    refit_ubm : bool, default=False
        Train a `GMMUBM` at the head of `estimator` anew in each fold, instead of once on all
        speakers. It takes longer, and matters for i-vectors from a small background.
    train_on : str, optional
        A boolean corpus column that picks the rows of the trials.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    estimator_ : the estimator, fitted on all rows
    coef_ : ndarray of shape (1,)
    intercept_ : float
        The line, for speakers enrolled from one recording.
    doubt_ : float
        ``1 / (n + 2)``. A point s of the line gives ``log((1 - doubt_) e^s + doubt_ e^(s / 50))``.
        Speakers with little speech, or from a strange place, get a larger one.
    ceiling_ : float
        That result r then gives ``-log(e^-r + e^-(ceiling_ + (r - ceiling_) / 50))``.

    References
    ----------
    Brümmer and du Preez, *Computer Speech and Language* 20, 2006.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> speakers, random = np.arange(400) // 4, np.random.default_rng(0)
    >>> X = random.normal(size=(100, 32))[speakers] + random.normal(scale=0.5, size=(400, 32))
    >>> model = sv.Calibrated(estimator=sv.CosineScorer()).fit(X[:200], speakers[:200])
    >>> staff = sv.enroll(model, X=X[200:224:4], y=speakers[200:224:4])  # speakers 50 to 55
    >>> staff.transform(X[[201]])[0, :2] > 0  # speaker 50 against 50 and 51
    array([ True, False])
    """

    def __init__(
        self,
        estimator: Any,
        cv: Any = 3,
        *,
        prior: float = 0.1,
        strict: bool = True,
        refit_ubm: bool = False,
        train_on: str | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.prior = prior
        self.strict = strict
        self.refit_ubm = refit_ubm
        self.train_on = train_on

    def _unfitted(self) -> list[Any]:
        return [self.estimator]

    @property
    def estimator_(self) -> Any:
        return self.estimators_[0]
