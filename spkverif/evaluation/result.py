"""The outcome of an evaluation."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._compute.parallel import thread_map
from ..containers.speech import SPEECH_SECONDS
from ..labels.conditions import column_values
from ..metrics import detection as metrics
from ..metrics.costs import Cost, CostLike, as_costs
from ..metrics.detection import Hull, Roc
from ._tables import binned, matching_trials
from .plots import DetDisplay

_N_RESAMPLES = 200
_MIN_SPEAKERS = 3  # two speakers give only one resampling with both kinds of trial
_SECONDS_ADVICE = (
    " This model does not tell it: evaluate on "
    "corpus.assign(speech_seconds=FrontEnd().fit_transform(corpus).table.speech_seconds.array)."
)


def _intervals(resampled: pd.DataFrame) -> pd.DataFrame:
    """The ends of each column's 95% interval, a row for each."""
    return resampled.quantile([0.025, 0.975]).set_axis(["low", "high"]).T


class Result:
    """Scored trials and the figures that follow from them, as `evaluate` returns them.

    Attributes
    ----------
    trials : DataFrame
        ``model``, ``test``, ``target``, ``score``, and the other columns of a given list.
    cost : Cost
        The cost of `min_dcf`, `actual_dcf` and the plots.
    other_costs : tuple of Cost
        Further costs, whose minDCF the tables and the printed form show too.
    eer, min_dcf : float
        The equal error rate as a fraction, and the least normalised cost.
    eer_interval, min_dcf_interval : (float, float)
        95% intervals, from 200 resamplings of the speakers; NaN with only two.
    cllr, min_cllr, actual_dcf : float
        `cllr` and `actual_dcf` have a meaning only for likelihood ratios.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import spkverif as sv
    >>> rng = np.random.default_rng(seed=0)
    >>> y = np.repeat(np.arange(40), 4)
    >>> X = rng.normal(size=(40, 16))[y] + 0.8 * rng.normal(size=(160, 16))
    >>> X = sv.Vectors(X, table=pd.DataFrame({"session": range(len(X))}))
    >>> result = sv.evaluate(sv.CosineScorer(center=False), corpus=X, y=y)
    >>> result.summary().round(2)
             value   low  high
    eer       0.07  0.05  0.09
    min_dcf   0.39  0.27  0.46
    """

    other_costs: tuple[Cost, ...] = ()
    _seconds: tuple[np.ndarray, np.ndarray] | None = None

    def __init__(
        self,
        trials: pd.DataFrame,
        cost: CostLike | Sequence[CostLike],
        corpus: pd.DataFrame,
        speakers: np.ndarray,
        rows: tuple[np.ndarray, np.ndarray],
        seconds: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.trials = trials
        self.cost, *others = as_costs(cost).values()
        self.other_costs = tuple(others)
        self._corpus = corpus
        self._speakers = speakers  # of each corpus row
        self._rows = rows  # the corpus rows of each trial's enrolment and test
        self._seconds = seconds  # of speech in both, as far as the model told

    @property
    def _scored(self) -> tuple[np.ndarray, np.ndarray]:
        if "target" not in self.trials:
            raise ValueError(
                "These trials have scores but no key. Give the list a 'target' column, or the "
                "corpus a 'speaker' column."
            )
        return self.trials["target"].to_numpy(), self.trials["score"].to_numpy()

    @cached_property
    def _roc(self) -> Roc:
        return Roc(*self._scored)

    @property
    def eer(self) -> float:
        return self._roc.eer

    @property
    def min_dcf(self) -> float:
        return self._roc.min_dcf(self.cost)

    @property
    def min_cllr(self) -> float:
        return self._roc.min_cllr

    @property
    def cllr(self) -> float:
        return metrics.cllr(*self._scored)

    @property
    def actual_dcf(self) -> float:
        return metrics.actual_dcf(*self._scored, self.cost)

    @property
    def _costs(self) -> dict[str, Cost]:
        """The costs, by the names of their figures in the tables."""
        costs = as_costs([self.cost, *self.other_costs]).items()
        return {f"min_dcf_{name}" if self.other_costs else "min_dcf": c for name, c in costs}

    def _figures(self, hull: Hull | None) -> dict[str, float]:
        if hull is None:
            return dict.fromkeys(["eer", *self._costs], np.nan)
        return {"eer": hull.eer} | {name: hull.min_dcf(c) for name, c in self._costs.items()}

    @cached_property
    def resampled(self) -> pd.DataFrame:
        """EER and minDCF for each resampling of the speakers."""
        numbers = pd.factorize(self._speakers)[0]
        present, both = np.unique(numbers[np.concatenate(self._rows)], return_inverse=True)
        enrolled, tested = np.split(both, 2)
        target, roc = self._scored[0], self._roc
        # A trial counts once per pair of drawn speakers; a target trial has only one speaker.
        tested = np.where(target, len(present), tested)
        draws = np.random.default_rng(0).multinomial(
            len(present), np.full(len(present), 1 / len(present)), _N_RESAMPLES
        )

        def figures(draw: np.ndarray) -> dict[str, float]:
            times = np.r_[draw, 1.0]
            weights = times.take(enrolled)
            weights *= times.take(tested)
            try:
                hull = roc.reweighted(weights) if len(present) >= _MIN_SPEAKERS else None
            except ValueError:  # This draw lacks one kind of trial.
                hull = None
            return self._figures(hull)

        return pd.DataFrame(thread_map(figures, list(draws), "Bootstrap"))

    @property
    def eer_interval(self) -> tuple[float, float]:
        return tuple(_intervals(self.resampled).iloc[0])

    @property
    def min_dcf_interval(self) -> tuple[float, float]:
        return tuple(_intervals(self.resampled).iloc[1])

    def summary(self) -> pd.DataFrame:
        """Return the EER and the minDCF at each cost, with the ends of their 95% intervals."""
        values = pd.DataFrame({"value": self._figures(self._roc)})
        return values.join(_intervals(self.resampled))

    def compare(self, baseline: Result) -> pd.DataFrame:
        """Compare with another system's result on the same trials, in any order.

        Returns
        -------
        DataFrame
            A row for the EER, and one for the minDCF at each of this result's costs. ``change`` is
            ``value - baseline``, so below zero is better. ``low`` and ``high`` bound its 95%
            interval, from resamplings of the speakers that both systems share. The change is
            ``significant`` if that leaves out zero.
        """
        if not isinstance(baseline, Result):
            raise TypeError(f"compare takes a result of evaluate, not {type(baseline).__name__}.")
        places = matching_trials(self._identified_trials(), baseline._identified_trials())
        other = self.rescored(baseline._scored[1][places])
        table = pd.DataFrame(
            {"value": self._figures(self._roc), "baseline": self._figures(other._roc)}
        )
        table["change"] = table["value"] - table["baseline"]
        table = table.join(_intervals(self.resampled - other.resampled))
        return table.assign(significant=(table["low"] > 0) | (table["high"] < 0))

    def _identified_trials(self) -> pd.DataFrame:
        trials = self.trials[["model", "test"]].assign(target=self._scored[0])
        if "speaker" in self._corpus:  # ids may be mere row numbers, which any two corpora share
            trials["speaker"] = self._corpus["speaker"].to_numpy()[self._rows[1]]
        return trials

    def _column(self, name: str) -> pd.Series:
        if name in self.trials:
            return self.trials[name]
        of_test = name.startswith("test_") and name not in self._corpus
        column = name.removeprefix("test_") if of_test else name
        if column == SPEECH_SECONDS and self._seconds and np.isfinite(self._seconds[of_test]).all():
            return pd.Series(self._seconds[of_test], self.trials.index, name=name)
        if column not in self._corpus:
            raise ValueError(
                f"{name!r} is a column of neither the trials, {list(self.trials)}, nor the corpus, "
                f"{list(self._corpus)}.{_SECONDS_ADVICE * (column == SPEECH_SECONDS)}"
            )
        is_spelt = column in ("gender", "channel")
        values = column_values(self._corpus, column) if is_spelt else self._corpus[column].array
        return pd.Series(values[self._rows[of_test]], self.trials.index, name=name)

    def by(self, column: str | list[str], bins: Any = None) -> pd.DataFrame:
        """Break the figures down, one row per value; NaN where one kind of trial is lacking.

        Parameters
        ----------
        column : str or list of str
            Looked up in `trials`, then in the corpus row of the enrolment. With the prefix
            ``test_``, as in ``test_channel``, it is the test's.
        bins : int, sequence of float or dict, optional
            For a number such as a duration: the edges of its bins, or how many bins to make with
            about as many trials in each. With several columns, a dict of these by column.
        """
        names = [column] if isinstance(column, str) else column
        if not isinstance(bins, Mapping):
            bins = {} if bins is None else dict.fromkeys(names, bins)
        if unused := [name for name in bins if name not in names]:
            raise ValueError(f"bins has {unused[0]!r}, which is not among the columns {names}.")

        def figures(part: pd.DataFrame) -> pd.Series:
            n_targets = part["target"].sum()
            roc = Roc(part["target"], part["score"]) if 0 < n_targets < len(part) else None
            counts = {"n_target": n_targets, "n_nontarget": len(part) - n_targets}
            return pd.Series(self._figures(roc) | counts)

        scored = pd.DataFrame(
            dict(zip(("target", "score"), self._scored, strict=True)), self.trials.index
        )
        keys = [binned(self._column(name), bins.get(name)) for name in names]
        table = scored.groupby(keys, dropna=False, observed=True).apply(figures)
        return table.astype({"n_target": int, "n_nontarget": int})

    def quality(self, *columns: str) -> pd.DataFrame:
        """Return quality measures of both sides of each trial, for `ScoreFusion`.

        Parameters
        ----------
        *columns : str
            Numeric columns of the corpus. By default ``speech_seconds``, which the front end
            measures, summed over a model's recordings. Any other is that of its first recording.

        Returns
        -------
        DataFrame of shape (n_trials, 2 * n_columns)
            The enrolment's value under each name, and the test's with the prefix ``test_``.
        """
        names = [side + name for name in columns or [SPEECH_SECONDS] for side in ("", "test_")]
        return pd.DataFrame({name: self._column(name) for name in names}).astype(float)

    def rescored(self, scores: Any) -> Result:
        """Return the result of other scores (n_trials,) on the same trials, such as a fusion's."""
        trials = self.trials.assign(score=np.asarray(scores, float))
        costs = [self.cost, *self.other_costs]
        return Result(trials, costs, self._corpus, self._speakers, self._rows, self._seconds)

    def with_cost(self, cost: CostLike | Sequence[CostLike]) -> Result:
        """Return the same scores at another cost, or at a list of costs."""
        return Result(self.trials, cost, self._corpus, self._speakers, self._rows, self._seconds)

    def plot(self, ax: Any = None, name: str | None = None) -> DetDisplay:
        """Draw the DET curve, on `ax` if given."""
        return DetDisplay.from_scores(*self._scored, cost=self.cost, ax=ax, name=name)

    def __repr__(self) -> str:
        if "target" not in self.trials:
            return f"Result({len(self.trials):,} scores, no key)"
        n_targets = self.trials["target"].sum()
        figures = [
            "EER {:.2%} [{:.2%}, {:.2%}]".format(*values)
            if name == "eer"
            else "{} {:.3f} [{:.3f}, {:.3f}]".format(name.replace("min_dcf", "minDCF"), *values)
            for name, *values in self.summary().itertuples()
        ]
        return (
            f"Result({', '.join(figures)}, "
            f"{n_targets:,} target and {len(self.trials) - n_targets:,} non-target trials)"
        )
