"""Scorers that give natural-log likelihood ratios."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.rows import Bundle, n_rows
from ..core.scorer import Question
from ..core.trials import Pairs, check_both_kinds
from ..core.validation import check_choice
from ._calibration import Calibration, with_floor
from ._fold_trials import SizeCorrection
from .fusion import ScoreFusion
from .held_out import HeldOutScorer


class RatioScorer(HeldOutScorer):
    """Sums its members' scores with the weights of one `Calibration` per condition."""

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
        warnings.warn(
            f"{type(self).__name__} has too little data to calibrate: it needs several speakers "
            f"of one gender with two sessions each. {outcome}",
            stacklevel=6,
        )
        return pairs

    def _learn(self, X: Any, names: np.ndarray, pairs: Pairs, scores: np.ndarray) -> None:
        everyone = np.arange(scores.shape[1])
        pairs = self._usable(X, names, pairs)
        self._calibrations = [Calibration.learn(self._fusion(), names, pairs, scores, everyone)]

    def _do_without_trials(self, problem: str) -> None:
        check_choice(self, "strict", (True, False))
        if self.strict:
            raise ValueError(problem)
        warnings.warn(f"{problem} This model can rank speakers, but not decide.", stacklevel=5)
        n_members = len(self._unfitted())
        self._size_correction = SizeCorrection.none(n_members)
        self._calibrations = [Calibration.none(n_members)]

    def _conditions(self, speakers: Bundle) -> np.ndarray:
        """The calibration of each speaker."""
        return np.zeros(n_rows(speakers), np.int64)

    def _combine(self, scores: list[np.ndarray], speakers: Bundle) -> np.ndarray:
        conditions = self._conditions(speakers)
        weights = np.array([c.weights for c in self._calibrations])[conditions]
        offsets = np.array([c.offset for c in self._calibrations])[conditions]
        fused = sum((member * weights[:, k] for k, member in enumerate(scores)), offsets)
        return with_floor(fused, np.array([c.doubt for c in self._calibrations])[conditions])

    def _thresholds(self, speakers: Bundle, question: Question) -> np.ndarray:
        used, place = np.unique(self._conditions(speakers), return_inverse=True)
        return np.array([self._calibrations[c].threshold(question) for c in used])[place]

    @property
    def coef_(self) -> np.ndarray:
        return self._calibrations[0].weights

    @property
    def intercept_(self) -> float:
        return self._calibrations[0].offset

    @property
    def doubt_(self) -> Any:
        return self._calibrations[0].doubt


class Calibrated(RatioScorer):
    """Turn a scorer's output into natural-log likelihood ratios, so that it can make decisions.

    The map is learnt on trials of held-out training speakers, so `estimator` must hold every
    step that uses speaker labels. ``Calibrated(FrozenEstimator(model))`` keeps a fitted model
    as it is, and has to be fitted on other speakers.

    The map is a straight line that levels off near ``-log(n + 2)``, for n training speakers with
    target trials: they cannot show that a true speaker never scores low.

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
