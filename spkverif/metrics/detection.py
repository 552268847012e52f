"""Detection metrics: equal error rate, detection cost and log-likelihood-ratio cost.

A trial is accepted when ``score >= threshold``. All rates are fractions, not percentages.
"""

import math
import warnings
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from ._counting import count_below
from .costs import SRE2006, CostLike, as_cost


class OperatingPoint(NamedTuple):
    """A threshold, and the error rates of accepting ``score >= threshold``."""

    threshold: float
    miss: float
    false_alarm: float


class Hull:
    """The convex hull of a ROC curve, and the figures that depend on nothing else.

    Attributes
    ----------
    miss, false_alarm : ndarray of shape (n_vertices,)
        The vertices, from (0, 1) where all is accepted to (1, 0) where all is rejected.
    """

    def __init__(self, nontargets: np.ndarray, targets: np.ndarray) -> None:
        """Take the weights of both kinds of trial in each of some bins of rising score."""
        if not (nontargets.any() and targets.any()):
            raise ValueError("weights must leave at least one target and one non-target trial.")
        both = nontargets + targets
        used = np.flatnonzero(both)
        # The hull's segments are the bins, pooled until their share of targets rises.
        ends = isotonic_regression(targets[used] / both[used], weights=both[used]).blocks
        missed, rejected = (np.r_[0, kind[used].cumsum()][ends] for kind in (targets, nontargets))
        self.miss = missed / missed[-1]
        self.false_alarm = (rejected[-1] - rejected) / rejected[-1]

    @property
    def eer(self) -> float:
        """The rate at which the hull has as many misses as false alarms."""
        return float(np.interp(0.0, self.miss - self.false_alarm, self.miss))

    def min_dcf(self, cost: CostLike = SRE2006) -> float:
        """Return the least normalised detection cost over all thresholds."""
        return float(as_cost(cost).dcf(self.miss, self.false_alarm).min())

    @property
    def min_cllr(self) -> float:
        """Cllr, in bits, after the best monotonic calibration."""
        targets, nontargets = np.diff(self.miss), -np.diff(self.false_alarm)
        mixed = (targets > 0) & (nontargets > 0)
        targets, nontargets = targets[mixed], nontargets[mixed]
        both = targets + nontargets
        return (
            float(targets @ np.log2(both / targets) + nontargets @ np.log2(both / nontargets)) / 2
        )


class Roc(Hull):
    """The trade-off between misses and false alarms, from which all figures follow.

    Parameters
    ----------
    is_target : array-like of shape (n_trials,)
        True or 1 where both sides of a trial are one speaker.
    scores : array-like of shape (n_trials,)
        Higher means more alike. They are not copied, so leave them unchanged meanwhile.

    Attributes
    ----------
    miss, false_alarm : ndarray of shape (n_vertices,)
        The vertices of the convex hull.
    target_scores : ndarray of shape (n_targets,)
        In rising order.
    """

    def __init__(self, is_target: ArrayLike, scores: ArrayLike) -> None:
        self._is_target, self._scores = check_trials(is_target, scores)
        self.target_scores = _sorted_subset(self._scores, self._is_target)
        # The hull turns only at target scores, so it needs only the count of trials below each.
        ordered = self.target_scores
        firsts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
        self._levels, targets = ordered[firsts], np.diff(firsts, prepend=0, append=len(ordered))
        below = count_below(self._scores, self._levels)
        super().__init__(np.diff(below, prepend=0, append=len(self._scores)) - targets, targets)

    @cached_property
    def nontarget_scores(self) -> np.ndarray:
        """The scores of the non-target trials, in rising order."""
        return _sorted_subset(self._scores, ~self._is_target)

    @cached_property
    def _bins(self) -> np.ndarray:
        """Twice the number of levels that each trial reaches, plus 1 for a target."""
        return 2 * self._levels.searchsorted(self._scores, "right") + self._is_target

    def reweighted(self, weights: ArrayLike) -> Hull:
        """Return the hull when trial ``i`` counts ``weights[i]`` times, as in a bootstrap.

        The trials are ranked once, so each call takes linear time. Raises ValueError if either
        class is left without weight.
        """
        weights = np.asarray(weights, dtype=np.float64).ravel()
        if len(weights) != len(self._scores) or not 0 <= weights.min() <= weights.max() < np.inf:
            raise ValueError(f"weights must be {len(self._scores)} finite numbers, none negative.")
        totals = np.bincount(self._bins, weights, minlength=2 * len(self._levels) + 2)
        return Hull(totals[::2], totals[1::2])

    def error_rates(self, thresholds: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the miss and false-alarm rates of accepting ``score >= threshold``, for each."""
        targets, nontargets = self.target_scores, self.nontarget_scores
        thresholds = np.asarray(thresholds, dtype=np.float64)
        false_alarms = len(nontargets) - nontargets.searchsorted(thresholds)
        return targets.searchsorted(thresholds) / len(targets), false_alarms / len(nontargets)

    def operating_point(self, cost: CostLike | None = None) -> OperatingPoint:
        """Return the point of least `cost` or, without one, the point nearest to equal error."""
        lowest_accepted = np.sort(self._scores) if cost is None else self.target_scores
        if self._scores.max() < np.inf:
            lowest_accepted = np.append(lowest_accepted, np.inf)
        miss, false_alarm = self.error_rates(lowest_accepted)
        loss = abs(miss - false_alarm) if cost is None else as_cost(cost).dcf(miss, false_alarm)
        best = loss.argmin()
        above = lowest_accepted[best]
        below = self._scores.max(where=self._scores < above, initial=-np.inf)
        threshold = _threshold_between(float(below), float(above))
        return OperatingPoint(threshold, float(miss[best]), float(false_alarm[best]))

    def warn_if_flipped(self, stacklevel: int = 2) -> None:
        """Warn if targets clearly score below non-targets, which the hull would hide."""
        if self.eer < 0.4:
            return
        targets, nontargets = self.target_scores, self.nontarget_scores
        beaten = nontargets.searchsorted(targets) + nontargets.searchsorted(targets, "right")
        area = beaten.mean() / (2 * len(nontargets))
        # Standard deviation of the area under the curve for random scores (Mann-Whitney).
        chance = math.sqrt((len(self._scores) + 1) / (12 * len(targets) * len(nontargets)))
        if area == 0 or area < min(0.4, 0.5 - 3 * chance):
            warnings.warn(
                f"Targets score below non-targets in {1 - area:.0%} of pairs, so the sign looks "
                "flipped. Higher must mean more alike: negate distances, and check that "
                "is_target is True for the same speaker.",
                stacklevel=stacklevel + 1,
            )


def eer(is_target: ArrayLike, scores: ArrayLike) -> float:
    """Return the equal error rate on the convex hull of the ROC, between 0 and 0.5.

    Parameters
    ----------
    is_target : array-like of shape (n_trials,)
        True or 1 where both sides of a trial are one speaker.
    scores : array-like of shape (n_trials,)
        Higher means more alike.

    Examples
    --------
    >>> import spkverif as sv
    >>> sv.eer(is_target=[True, True, False, False], scores=[3, 0, 1, -2])
    0.25
    """
    return _upright_roc(is_target, scores).eer


def min_dcf(is_target: ArrayLike, scores: ArrayLike, cost: CostLike = SRE2006) -> float:
    """Return the least normalised detection cost over all thresholds, between 0 and 1.

    Parameters
    ----------
    is_target, scores : array-like of shape (n_trials,)
        As for `eer`.
    cost : Cost, (c_miss, c_fa, p_target) or str, default=SRE2006
        See `as_cost`.

    Examples
    --------
    >>> import spkverif as sv
    >>> sv.min_dcf(is_target=[True, True, False, False], scores=[3, 0, 1, -2])
    0.5
    """
    return _upright_roc(is_target, scores).min_dcf(cost)


def actual_dcf(is_target: ArrayLike, llrs: ArrayLike, cost: CostLike = SRE2006) -> float:
    """Return the normalised detection cost at the Bayes threshold. Above 1 is worse than useless.

    Parameters
    ----------
    is_target : array-like of shape (n_trials,)
        As for `eer`.
    llrs : array-like of shape (n_trials,)
        Natural-log likelihood ratios.
    cost : Cost, (c_miss, c_fa, p_target) or str, default=SRE2006
        See `as_cost`.

    Examples
    --------
    >>> import spkverif as sv
    >>> sv.actual_dcf(is_target=[True, True, False, False], llrs=[3, 0, 1, -2])
    0.5
    """
    cost = as_cost(cost)
    is_target, llrs = check_trials(is_target, llrs)
    accepted = llrs >= cost.threshold
    return float(cost.dcf((~accepted[is_target]).mean(), accepted[~is_target].mean()))


def cllr(is_target: ArrayLike, llrs: ArrayLike) -> float:
    """Return the log-likelihood-ratio cost in bits: 0 is perfect, and always saying 0 costs 1.

    Parameters
    ----------
    is_target, llrs : array-like of shape (n_trials,)
        As for `actual_dcf`.

    Examples
    --------
    >>> import spkverif as sv
    >>> round(sv.cllr(is_target=[True, True, False, False], llrs=[3, 0, 1, -2]), 2)
    0.79
    """
    is_target, llrs = check_trials(is_target, llrs)
    nats = np.logaddexp(0, -llrs[is_target]).mean() + np.logaddexp(0, llrs[~is_target]).mean()
    return float(nats / (2 * math.log(2)))


def min_cllr(is_target: ArrayLike, scores: ArrayLike) -> float:
    """Return the Cllr that the best monotonic calibration of the scores would give.

    Parameters
    ----------
    is_target, scores : array-like of shape (n_trials,)
        As for `eer`.

    Examples
    --------
    >>> import spkverif as sv
    >>> round(sv.min_cllr(is_target=[True, True, False, False], scores=[3, 0, 1, -2]), 2)
    0.5
    """
    return _upright_roc(is_target, scores).min_cllr


def operating_point(
    is_target: ArrayLike, scores: ArrayLike, cost: CostLike | None = None
) -> OperatingPoint:
    """Return the threshold of least detection cost, or of equal error, with its error rates.

    Parameters
    ----------
    is_target, scores : array-like of shape (n_trials,)
        As for `eer`.
    cost : Cost, (c_miss, c_fa, p_target), str or None, default=None
        With None, the threshold whose two error rates are closest. They can differ from `eer`,
        which interpolates between thresholds.

    Returns
    -------
    OperatingPoint
        Accepting ``score >= threshold`` gives exactly these rates. The threshold lies midway
        between two neighbouring scores, or at the end of the scores if all fall on one side.

    Examples
    --------
    >>> import spkverif as sv
    >>> sv.operating_point(is_target=[True, True, False, False], scores=[3, 0, 1, -2])
    OperatingPoint(threshold=0.5, miss=0.5, false_alarm=0.5)
    """
    return _upright_roc(is_target, scores).operating_point(cost)


def check_trials(is_target: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return flat bool labels and float64 scores, or say what is wrong with them."""
    labels, values = np.asarray(is_target), np.asarray(scores)
    if labels.squeeze().shape != values.squeeze().shape:
        raise ValueError(
            f"is_target has shape {labels.shape} but the scores have shape {values.shape}. Give "
            "one label and one score per trial, joined by trial id."
        )
    labels = labels.ravel()
    if labels.dtype != bool:
        try:
            numbers = labels.astype(np.float64)
        except TypeError, ValueError:
            numbers = np.array([x if isinstance(x, int | np.bool_) else np.nan for x in labels])
        invalid = (numbers != 0) & (numbers != 1)
        if invalid.any():
            raise ValueError(
                f"is_target must hold True/False or 1/0, but has {labels.item(invalid.argmax())!r}."
                " Are the arguments swapped? The labels come first, then the scores. Convert other"
                ' labels with a comparison, such as key == "target".'
            )
        labels = numbers == 1
    try:
        values = values.astype(np.float64, copy=False).ravel()
    except (TypeError, ValueError) as error:
        raise ValueError(f"The scores must all be numbers: {error}") from None

    n_targets = np.count_nonzero(labels)
    if not 0 < n_targets < len(labels):
        raise ValueError(
            f"Both target and non-target trials are needed, but there are {n_targets} target and "
            f"{len(labels) - n_targets} non-target trials. Check the key."
        )
    if np.isnan(values.min()):
        missing = np.flatnonzero(np.isnan(values))
        raise ValueError(
            f"{len(missing)} of {len(values)} scores are NaN, the first at position {missing[0]}. "
            "Score these trials, or take them out of the key."
        )
    return labels, values


def _upright_roc(is_target: ArrayLike, scores: ArrayLike) -> Roc:
    roc = Roc(is_target, scores)
    roc.warn_if_flipped(stacklevel=3)
    return roc


def _sorted_subset(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    subset = scores.compress(mask)
    subset.sort()
    return subset


def _threshold_between(below: float, above: float) -> float:
    """Return a threshold that rejects `below` and accepts `above`: midway if both are finite."""
    middle = above if below == -math.inf else below if above == math.inf else below / 2 + above / 2
    # NumPy rounds a Python float to float32 to compare it with float32 scores, so the threshold
    # must stay above `below` after that rounding too.
    with np.errstate(over="ignore"):
        if np.float32(middle) > np.float32(below):
            return middle
        step_up = float(np.nextafter(np.float32(below), np.float32(np.inf)))
    return min(step_up, above)
