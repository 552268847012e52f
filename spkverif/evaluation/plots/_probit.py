"""Axes of percentages on the probit scale. Importing this imports matplotlib."""

import numpy as np
from matplotlib.ticker import Locator
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

# The first of these to find room is kept.
_TICKS = [1, 10, 0.1, 40, 0.01, 0.001, 0.0001, 90, 99, 99.9, 20, 5, 2, 0.5, 60, 80, 95]
_POINTS_PER_LETTER = 5.5


def probit(percent: ArrayLike) -> np.ndarray:
    return ndtri(np.clip(np.asarray(percent) / 100, 1e-12, 1 - 1e-12))


def percent(probits: ArrayLike) -> np.ndarray:
    return 100 * ndtr(probits)


class RoomyTicks(Locator):
    """As many round percentages as fit the axis at the size at which it is drawn."""

    def __call__(self) -> list[float]:
        axis = self.axis
        ax, is_x = axis.axes, axis is axis.axes.xaxis  # type: ignore[union-attr]
        low, high = np.sort(probit(ax.get_xlim() if is_x else ax.get_ylim()))
        points_per_probit = 72 * ax.bbox.size[0 if is_x else 1] / ax.figure.dpi / (high - low)

        def are_apart(a: float, b: float) -> bool:
            letters = len(f"{a:g}{b:g}") / 2 + 1 if is_x else 2
            return abs(probit(a) - probit(b)) * points_per_probit >= letters * _POINTS_PER_LETTER

        ticks: list[float] = []
        for tick in _TICKS:
            if low <= probit(tick) <= high and all(are_apart(tick, other) for other in ticks):
                ticks.append(tick)
        return sorted(ticks)
