"""The detection error trade-off (DET) plot."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from ...core.metrics import Cost, OperatingPoint, Roc
from ._base import TrialDisplay, literal_label, thinned_thresholds

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_TICKS = [0.0001, 0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 90, 95, 99, 99.9]


class DetCurve(NamedTuple):
    """One system's error rates, as fractions, at rising thresholds."""

    false_alarm: np.ndarray
    miss: np.ndarray
    eer: float
    min_dcf: float
    min_dcf_point: OperatingPoint
    n_targets: int
    n_nontargets: int


class DetDisplay(TrialDisplay[DetCurve]):
    """Misses against false alarms, in percent on probit axes, with EER and minDCF marked.

    Make one with `from_result` or `from_scores`.

    Attributes
    ----------
    curves : list of DetCurve
        One for each system, thinned to about 2,000 points.
    names : list
        The systems' names.
    ax_, figure_, lines_
        What matplotlib drew. The axes' coordinates are percentages.
    """

    _figure_size = (5.6, 5.4)
    _legend_location = "upper right"

    @staticmethod
    def _compute(roc: Roc, cost: Cost) -> DetCurve:
        point = roc.operating_point(cost)
        miss, false_alarm = roc.error_rates(np.union1d(thinned_thresholds(roc), point.threshold))
        return DetCurve(
            false_alarm=np.append(false_alarm, 0),
            miss=np.append(miss, 1),
            eer=roc.eer,
            min_dcf=roc.min_dcf(cost),
            min_dcf_point=point,
            n_targets=len(roc.target_scores),
            n_nontargets=len(roc.nontarget_scores),
        )

    @staticmethod
    def _draw(ax: Axes, curve: DetCurve, name: object, style: dict[str, Any]) -> list[Line2D]:
        # Probit axes have no 0% or 100%, so such rates are drawn half an error further in.
        half_error = 50 / np.array([curve.n_nontargets, curve.n_targets])

        def in_percent(false_alarm: ArrayLike, miss: ArrayLike) -> np.ndarray:
            return np.clip(100 * np.column_stack([false_alarm, miss]), half_error, 100 - half_error)

        point = curve.min_dcf_point
        marks = in_percent([curve.eer, point.false_alarm], [curve.eer, point.miss])
        low = np.minimum(np.maximum(half_error, 0.1), marks.min(axis=0))
        high = np.maximum(50, marks.max(axis=0))
        limits = _percent(_probit([low, high]) + [[-0.15], [0.15]])
        if ax.get_xscale() == "function":
            limits = np.vstack([limits, np.transpose([ax.get_xlim(), ax.get_ylim()])])
        else:
            _set_up_axes(ax)
        ax.set(
            xlim=(limits[:, 0].min(), limits[:, 0].max()),
            ylim=(limits[:, 1].min(), limits[:, 1].max()),
        )

        figures = (
            f"\N{BLACK CIRCLE} EER {curve.eer:.2%}, \N{BLACK DIAMOND} minDCF {curve.min_dcf:.3f}"
        )
        points = in_percent(curve.false_alarm, curve.miss)
        (line,) = ax.plot(*points.T, **{"label": literal_label(name, figures), **style})
        for mark, marker in zip(marks, "oD", strict=True):
            ax.plot(*mark, marker=marker, color=line.get_color(), markeredgecolor="white", zorder=3)
        return [line]


def _probit(percent: ArrayLike) -> np.ndarray:
    return ndtri(np.clip(np.asarray(percent) / 100, 1e-12, 1 - 1e-12))


def _percent(probit: ArrayLike) -> np.ndarray:
    return 100 * ndtr(probit)


def _set_up_axes(ax: Axes) -> None:
    ax.set_xscale("function", functions=(_probit, _percent))
    ax.set_yscale("function", functions=(_probit, _percent))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(_TICKS, [f"{tick:g}" for tick in _TICKS], fontsize="small")
    ax.set(xlabel="False alarms (%)", ylabel="Misses (%)")
    ax.plot([0, 100], [0, 100], color="0.6", linestyle=":", linewidth=0.8)
