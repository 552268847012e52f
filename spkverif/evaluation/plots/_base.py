"""What the displays share: axes, literal labels, and the ways to make one from trials."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from ...metrics.costs import SRE2006, Cost, CostLike, as_cost
from ...metrics.detection import Roc

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


_POINTS_PER_CLASS = 1000


def new_axes(size: tuple[float, float]) -> Axes:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def literal_label(name: object, detail: str) -> str:
    """Join a user's name and our words, so that a legend shows the name as it was typed."""
    return literal_text(detail if name is None else f"{name}: {detail}")


def literal_text(text: object) -> str:
    """Escape what matplotlib would take for mathematics or for a hidden label."""
    text = str(text).replace("$", r"\$")
    # Legends skip labels that start with an underscore.
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def show_legend(ax: Axes, location: str | None, **style: Any) -> None:
    """Show the legend at `location` or, with None, beside the axes if the figure makes room."""
    placement: dict[str, Any] = {"loc": location or "best"}
    if location is None and len(ax.figure.axes) == 1 and ax.figure.get_constrained_layout():
        placement = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    for text in ax.legend(**{"fontsize": "small", **placement, **style}).get_texts():
        text.set(usetex=False, parse_math=True)  # the settings under which "\$" is a dollar sign


def thinned_thresholds(roc: Roc) -> np.ndarray:
    """Return all distinct scores or, if they are many, a choice that is densest in the tails."""
    chosen = []
    for scores in (roc.target_scores, roc.nontarget_scores):
        n = len(scores)
        if n > _POINTS_PER_CLASS:
            end = ndtri(0.5 / n)
            scores = scores[(n * ndtr(np.linspace(end, -end, _POINTS_PER_CLASS))).astype(int)]
        chosen.append(scores)
    return np.unique(np.concatenate(chosen))


class TrialDisplay[Curve](ABC):
    """A plot of the scored trials of one or more systems."""

    _figure_size = (8.6, 4.2)

    def __init__(self, curves: Sequence[Curve], names: Sequence[object] | None = None) -> None:
        self.curves = list(curves)
        self.names = [None] * len(self.curves) if names is None else list(names)

    @classmethod
    def from_scores(
        cls,
        is_target: ArrayLike,
        scores: ArrayLike,
        *,
        cost: CostLike = SRE2006,
        name: str | None = None,
        ax: Axes | None = None,
        **line_kw: Any,
    ) -> Self:
        """Plot one system's trials.

        Parameters
        ----------
        is_target : array-like of shape (n_trials,)
            True or 1 where both sides of a trial are one speaker.
        scores : array-like of shape (n_trials,)
            Higher means more alike.
        cost : Cost, (c_miss, c_fa, p_target) or str, default=SRE2006
            The detection cost whose operating point is marked.
        name, ax, **line_kw
            As for `plot`.
        """
        return cls([cls._curve_of(is_target, scores, cost)], [name]).plot(ax, **line_kw)

    @classmethod
    def from_result(
        cls,
        result: Any,
        *,
        cost: CostLike | None = None,
        name: str | None = None,
        ax: Axes | None = None,
        **line_kw: Any,
    ) -> Self:
        """Plot what `evaluate` returned.

        Parameters
        ----------
        result : result of `evaluate`, or dict of them by name
            One curve is drawn for each.
        cost : Cost, (c_miss, c_fa, p_target), str or None, default=None
            None takes each result's own.
        name, ax, **line_kw
            As for `plot`.
        """
        results = result if isinstance(result, Mapping) else {name: result}
        if not results or not all(hasattr(each, "trials") for each in results.values()):
            raise TypeError(
                "from_result takes a result of evaluate(), or a dict of one or more by name. "
                "For labels and scores, call from_scores."
            )
        curves = [
            cls._curve_of(
                each.trials["target"], each.trials["score"], each.cost if cost is None else cost
            )
            for each in results.values()
        ]
        return cls(curves, list(results)).plot(ax, name, **line_kw)

    def plot(
        self, ax: Axes | None = None, name: str | Sequence[str] | None = None, **line_kw: Any
    ) -> Self:
        """Draw the curves, and set `ax_`, `figure_` and `lines_`.

        Parameters
        ----------
        ax : matplotlib Axes or None, default=None
            None makes a new figure. Pass an earlier display's `ax_` to add to it.
        name : str, list of str or None, default=None
            Replaces the names in the legend, one for each system.
        **line_kw
            Properties of the lines, such as `color` or `linewidth`.
        """
        from matplotlib.cbook import normalize_kwargs
        from matplotlib.lines import Line2D

        names = self.names if name is None else [name] if np.ndim(name) == 0 else list(name)
        if len(names) != len(self.curves):
            raise ValueError(f"name must give {len(self.curves)} names, one for each system.")
        self.ax_ = new_axes(self._figure_size) if ax is None else ax
        self.figure_ = self.ax_.figure
        style = normalize_kwargs(line_kw, Line2D)
        self.lines_: list[Line2D] = []
        for curve, label in zip(self.curves, names, strict=True):
            self.lines_ += self._draw(self.ax_, curve, label, style)
        self.ax_.grid(True, alpha=0.3)
        self._show_legend()
        return self

    def _show_legend(self) -> None:
        show_legend(self.ax_, None)

    @classmethod
    def _curve_of(cls, is_target: ArrayLike, scores: ArrayLike, cost: CostLike) -> Curve:
        roc = Roc(is_target, scores)
        roc.warn_if_flipped(stacklevel=3)
        return cls._compute(roc, as_cost(cost))

    @staticmethod
    @abstractmethod
    def _compute(roc: Roc, cost: Cost) -> Curve:
        """Reduce one system's trials to what is drawn."""

    @staticmethod
    @abstractmethod
    def _draw(ax: Axes, curve: Curve, name: object, style: dict[str, Any]) -> list[Line2D]:
        """Draw one system, label the axes, and return the lines."""
