"""What is learnt from held-out trials: a map to likelihood ratios, and false-alarm thresholds."""

import warnings
from dataclasses import dataclass

import numpy as np

from ..base.scorer import Question
from ..compose.callers import warn_caller
from ..metrics.costs import SRE2006
from ..metrics.detection import cllr
from ..trials.rule import Pairs
from .fusion import ScoreFusion

_LEAST_ERRORS = 20  # a rate that rests on fewer false alarms is extrapolated, not read off
_FLOOR_SLOPE = 0.02  # keeps the order of the scores below the floor, and above the ceiling
# Pairs of speakers: three folds of 10 speakers give 12, and of 30 speakers 135. The factor covers
# what was measured for `recipes.default()` on held-out training speakers.
_FEWEST_PAIRS, _ENOUGH_PAIRS, _CAUTION = 12, 135, 14.0
_FLOORS = np.linspace(0, 0.9, 46)


def _log_sum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """As `numpy.logaddexp`, which has no SIMD loop. Only one of the two may be infinite."""
    return np.maximum(first, second) + np.log1p(np.exp(-np.abs(first - second)))


def with_floor(ratios: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """Allow for a share `floor` of target trials that look like non-targets.

    The likelihood ratio r becomes about ``(1 - floor) r + floor``: a new microphone or a put-on
    voice can make a true speaker score as low as anyone, however rare that was in training.
    """
    with np.errstate(divide="ignore"):
        return _log_sum(ratios + np.log1p(-floor), _FLOOR_SLOPE * ratios + np.log(floor))


def with_ceiling(ratios: np.ndarray, ceiling: np.ndarray | float) -> np.ndarray:
    """Level log ratios off near `ceiling`: n non-target trials cannot show a ratio above n."""
    return -_log_sum(-ratios, -_FLOOR_SLOPE * ratios - (1 - _FLOOR_SLOPE) * ceiling)


def caution(names: np.ndarray, pairs: Pairs) -> float:
    """How many times wider new strangers' scores may spread than these trials show.

    Recordings of a few pairs of speakers are no sample of all strangers, however many they are.
    """
    speakers = np.unique(names, return_inverse=True)[1]
    first, second = np.sort([speakers[pairs.model], speakers[pairs.test]], axis=0)
    n_pairs = max(_FEWEST_PAIRS, len(np.unique((first * len(names) + second)[first < second])))
    return 1 + _CAUTION * max(0, 1 / n_pairs - 1 / _ENOUGH_PAIRS)


def least_cost_floor(target: np.ndarray, ratios: np.ndarray) -> float:
    """The `floor` of `with_floor` that gives these trials the least Cllr."""
    if target.all() or not target.any():
        return 0.0
    return float(min(_FLOORS, key=lambda floor: cllr(target, with_floor(ratios, floor))))


@dataclass(frozen=True, eq=False)
class Tail:
    """The upper tail of the non-target scores."""

    log_rates: np.ndarray  # rising
    thresholds: np.ndarray
    n_trials: int

    @classmethod
    def of(cls, scores: np.ndarray) -> Tail:
        """Summarise non-target scores."""
        rates = np.geomspace(min(0.1, _LEAST_ERRORS / len(scores)), 1, 200)
        return cls(np.log(rates), np.quantile(scores, 1 - rates), len(scores))

    def threshold(self, false_alarm: float) -> float:
        """The score that this share of non-target trials reaches."""
        if false_alarm * self.n_trials < 1:
            warn_caller(
                f"A false-alarm rate of {false_alarm:.2g} per trial is below what "
                f"{self.n_trials:,} held-out trials can show, so its threshold is extrapolated. "
                "Calibrate on more speakers."
            )
        # Past the data, each tenfold drop in rate costs what the last one did.
        edge = self.log_rates[0]
        at_rate, decade_up = np.interp(
            [np.log(false_alarm), edge + np.log(10)], self.log_rates, self.thresholds
        )
        decades_past = max(0, edge - np.log(false_alarm)) / np.log(10)
        return float(at_rate + decades_past * (self.thresholds[0] - decade_up))


@dataclass(frozen=True, eq=False)
class Calibration:
    """``weights @ scores + offset``, its floor and ceiling, and the tails of the sum."""

    weights: np.ndarray  # (n_members,)
    offset: float
    floor: float
    ceiling: float
    is_ratio: bool  # False if there were no target trials to learn from
    impostors: Tail  # of the claimed speaker's gender
    strangers: Tail  # of any gender

    @classmethod
    def none(cls, weights: np.ndarray) -> Calibration:
        """A weighted sum of the members, which has no thresholds."""
        tail = Tail(np.empty(0), np.empty(0), 0)
        return cls(weights, 0.0, 0.0, np.inf, False, tail, tail)

    @classmethod
    def learn(
        cls,
        fusion: ScoreFusion,
        names: np.ndarray,
        pairs: Pairs,
        scores: np.ndarray,
        members: np.ndarray,
    ) -> Calibration:
        """Fuse the columns `members` of `scores` (n_pairs, n_members); `names` are per row."""
        weights, trials = np.zeros(scores.shape[1]), pairs.allowed
        chosen, is_ratio = scores[trials][:, members], bool(pairs.target[trials].any())
        if is_ratio:
            fusion.fit(chosen, pairs.target[trials])
        if is_ratio and fusion.coef_.any():
            weights[members], offset = fusion.coef_, fusion.intercept_
        else:  # nothing to go by: keep the members' ranking, at equal weights
            if is_ratio:
                warnings.warn(
                    "Held-out target trials score no higher than the others, so the scores are "
                    "not likelihood ratios. Check the speaker labels and the model.",
                    stacklevel=2,
                )
            deviations = chosen.std(axis=0)
            weights[members] = 1 / (len(members) * np.where(deviations > 0, deviations, 1))
            offset, is_ratio = -weights[members] @ chosen.mean(axis=0), False
        fused = scores @ weights + offset
        tails = Tail.of(fused[~pairs.target & trials]), Tail.of(fused[~pairs.target])
        # The line is flattened about the strangers, and the thresholds stay.
        middle, factor = fused[~pairs.target].mean(), caution(names, pairs)
        weights, offset = weights / factor, middle + (offset - middle) / factor
        # Laplace's rule: the chance that the next speaker is unlike all those who gave targets.
        n_speakers = len(set(names[pairs.model[pairs.target & trials]]))
        # Each pair of recordings was tried in both directions.
        ceiling = float(np.log(2 + tails[1].n_trials / 2)) if is_ratio else np.inf
        return cls(weights, float(offset), is_ratio / (n_speakers + 2), ceiling, is_ratio, *tails)

    def bounded(self, fused: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """Give fused scores (..., n_speakers) the ceiling, and each speaker's floor."""
        if not self.is_ratio:
            return fused
        return with_ceiling(with_floor(fused, np.maximum(floors, self.floor)), self.ceiling)

    def thresholds(self, question: Question, floors: np.ndarray) -> np.ndarray:
        """The least bounded score that accepts, for speakers with these `floors`."""
        if not self.strangers.n_trials:
            raise ValueError(
                f"{question.call} needs a threshold, but this model had too few speakers to "
                "calibrate. Enroll these people with load_pretrained(), or fit it on more speakers."
            )
        if question.false_alarm is not None:
            tail = self.strangers if question.call == "identify" else self.impostors
            return self.bounded(np.full(len(floors), tail.threshold(question.false_alarm)), floors)
        if not self.is_ratio:
            raise ValueError(
                f"{question.call} needs likelihood ratios, but this model had too little data to "
                "calibrate: no target trials that stood out. Fit it on speakers with several "
                "recordings, or call verify with false_alarm=."
            )
        return np.full(len(floors), (question.cost or SRE2006).threshold)
