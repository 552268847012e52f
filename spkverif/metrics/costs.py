"""What misses and false alarms cost, and the names of the usual costs."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Cost(NamedTuple):
    """What a miss and a false alarm cost, and the prior probability of a target trial.

    References
    ----------
    Brümmer and de Villiers, "The BOSARIS toolkit: theory, algorithms and code for surviving the new
    DCF", arXiv:1304.2865, 2013, for the effective prior, the Bayes threshold and the normalised
    cost.

    Examples
    --------
    >>> import spkverif as sv
    >>> cost = sv.Cost(c_miss=10, c_fa=1, p_target=0.01)
    >>> round(cost.threshold, 2), float(cost.dcf(miss=0.1, false_alarm=0.01).round(3))
    (2.29, 0.199)
    """

    c_miss: float
    c_fa: float
    p_target: float

    @property
    def effective_prior(self) -> float:
        """The prior that leads to the same decisions when both errors cost the same."""
        miss_weight = self.c_miss * self.p_target
        return miss_weight / (miss_weight + self.c_fa * (1 - self.p_target))

    @property
    def threshold(self) -> float:
        """The Bayes threshold for natural-log likelihood ratios."""
        return math.log(self.c_fa * (1 - self.p_target) / (self.c_miss * self.p_target))

    def dcf(self, miss: ArrayLike, false_alarm: ArrayLike) -> np.ndarray:
        """Return the cost of these rates, over that of always accepting or always rejecting."""
        weights = self.c_miss * self.p_target, self.c_fa * (1 - self.p_target)
        return (weights[0] * np.asarray(miss) + weights[1] * np.asarray(false_alarm)) / min(weights)


CostLike = Cost | Sequence[float] | str

SRE2006 = Cost(c_miss=10.0, c_fa=1.0, p_target=0.01)
SRE2010 = Cost(c_miss=1.0, c_fa=1.0, p_target=0.001)

_NAMED_COSTS = {
    **dict.fromkeys(["sre06", "sre2006", "sre08", "sre2008"], SRE2006),
    **dict.fromkeys(["sre10", "sre2010"], SRE2010),
    "voxceleb": Cost(c_miss=1.0, c_fa=1.0, p_target=0.01),
    "voxsrc": Cost(c_miss=1.0, c_fa=1.0, p_target=0.05),
}


def as_cost(cost: CostLike) -> Cost:
    """Return a checked `Cost` from one, a ``(c_miss, c_fa, p_target)`` triple or a name.

    The names are "voxceleb", "voxsrc", and "sre06", "sre08" and "sre10", also with the full year.
    """
    try:
        if isinstance(cost, str):
            return _NAMED_COSTS[cost.strip().lower()]
        checked = Cost(*map(float, cost))
    except KeyError, TypeError, ValueError:
        raise ValueError(
            f"cost must be (c_miss, c_fa, p_target) or one of {list(_NAMED_COSTS)}, got {cost!r}."
        ) from None
    if not (0 < checked.c_miss < np.inf and 0 < checked.c_fa < np.inf and 0 < checked.p_target < 1):
        raise ValueError(
            f"cost needs positive c_miss and c_fa, and p_target between 0 and 1, got {checked}."
        )
    return checked


def as_costs(costs: CostLike | Sequence[CostLike]) -> dict[str, Cost]:
    """Return one cost or a list of them, checked, by short names such as "sre06"."""
    is_list = isinstance(costs, list | tuple) and not all(isinstance(c, Real) for c in costs)
    names = {cost: name for name, cost in reversed(_NAMED_COSTS.items())}
    checked = map(as_cost, costs if is_list else [costs])  # type: ignore[arg-type]
    return {names.get(cost) or "{:g}_{:g}_{:g}".format(*cost): cost for cost in checked}
