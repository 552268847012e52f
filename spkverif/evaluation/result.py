"""The outcome of an evaluation."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core import metrics
from ..core.conditions import column_values
from ..core.metrics import Cost, Roc
from ..core.parallel import thread_map
from .plots import DetDisplay

_N_RESAMPLES = 200
_MIN_SPEAKERS = 3  # two speakers give only one resampling with both kinds of trial


class Result:
    """Scored trials and the figures that follow from them, as `evaluate` returns them.

    Attributes
    ----------
    trials : DataFrame
        ``model``, ``test``, ``target``, ``score``, and the other columns of a given list.
    cost : Cost
    eer, min_dcf : float
        The equal error rate as a fraction, and the least normalised cost.
    eer_interval, min_dcf_interval : (float, float)
        95% intervals, from 200 resamplings of the speakers; NaN with only two.
    cllr, min_cllr, actual_dcf : float
        `cllr` and `actual_dcf` have a meaning only for likelihood ratios.
    """

    def __init__(
        self,
        trials: pd.DataFrame,
        cost: Cost,
        corpus: pd.DataFrame,
        speakers: np.ndarray,
        rows: tuple[np.ndarray, np.ndarray],
    ) -> None:
        self.trials = trials
        self.cost = cost
        self._corpus = corpus
        self._speakers = speakers  # of each corpus row
        self._rows = rows  # the corpus rows of each trial's enrolment and test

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

    @cached_property
    def resampled(self) -> pd.DataFrame:
        """EER and minDCF for each resampling of the speakers.

        Results on the same trials use the same resamplings, so their difference is paired.
        """
        numbers = pd.factorize(self._speakers)[0]
        present, both = np.unique(numbers[np.concatenate(self._rows)], return_inverse=True)
        enrolled, tested = np.split(both, 2)
        target, roc = self._scored[0], self._roc
        # A trial counts once per pair of drawn speakers; a target trial has only one speaker.
        tested = np.where(target, len(present), tested)
        draws = np.random.default_rng(0).multinomial(
            len(present), np.full(len(present), 1 / len(present)), _N_RESAMPLES
        )

        def figures(draw: np.ndarray) -> tuple[float, float]:
            times = np.r_[draw, 1.0]
            weights = times[enrolled] * times[tested]
            if len(present) < _MIN_SPEAKERS or not 0 < weights @ target < weights.sum():
                return np.nan, np.nan
            hull = roc.reweighted(weights)
            return hull.eer, hull.min_dcf(self.cost)

        return pd.DataFrame(
            thread_map(figures, list(draws), "Bootstrap"), columns=["eer", "min_dcf"]
        )

    def _interval(self, figure: str) -> tuple[float, float]:
        low, high = self.resampled[figure].quantile([0.025, 0.975])
        return low, high

    @property
    def eer_interval(self) -> tuple[float, float]:
        return self._interval("eer")

    @property
    def min_dcf_interval(self) -> tuple[float, float]:
        return self._interval("min_dcf")

    def _column(self, name: str) -> pd.Series:
        if name in self.trials:
            return self.trials[name]
        of_test = name not in self._corpus
        column = name.removeprefix("test_") if of_test else name
        if column not in self._corpus:
            raise ValueError(
                f"{name!r} is a column of neither the trials, {list(self.trials)}, nor the corpus, "
                f"{list(self._corpus)}."
            )
        is_spelt = column in ("gender", "channel")
        values = column_values(self._corpus, column) if is_spelt else self._corpus[column].array
        return pd.Series(values[self._rows[of_test]], self.trials.index, name=name)

    def by(self, column: str | list[str]) -> pd.DataFrame:
        """Break the figures down, one row per value; NaN where one kind of trial is lacking.

        A column is looked up in `trials`, then in the corpus row of the enrolment. With the
        prefix ``test_``, as in ``test_channel``, it is the test's.
        """
        names = [column] if isinstance(column, str) else column

        def figures(part: pd.DataFrame) -> pd.Series:
            n_targets = part["target"].sum()
            roc = Roc(part["target"], part["score"]) if 0 < n_targets < len(part) else None
            return pd.Series(
                {
                    "eer": roc.eer if roc else np.nan,
                    "min_dcf": roc.min_dcf(self.cost) if roc else np.nan,
                    "n_target": n_targets,
                    "n_nontarget": len(part) - n_targets,
                }
            )

        scored = pd.DataFrame(
            dict(zip(("target", "score"), self._scored, strict=True)), self.trials.index
        )
        keys = [self._column(name) for name in names]
        table = scored.groupby(keys, dropna=False, observed=True).apply(figures)
        return table.astype({"n_target": int, "n_nontarget": int})

    def rescored(self, scores: Any) -> "Result":
        """Return the result of other scores (n_trials,) on the same trials, such as a fusion's."""
        trials = self.trials.assign(score=np.asarray(scores, float))
        return Result(trials, self.cost, self._corpus, self._speakers, self._rows)

    def plot(self, ax: Any = None, name: str | None = None) -> DetDisplay:
        """Draw the DET curve, on `ax` if given."""
        return DetDisplay.from_scores(*self._scored, cost=self.cost, ax=ax, name=name)

    def __repr__(self) -> str:
        if "target" not in self.trials:
            return f"Result({len(self.trials):,} scores, no key)"
        n_targets = self.trials["target"].sum()
        (eer_low, eer_high), (dcf_low, dcf_high) = self.eer_interval, self.min_dcf_interval
        return (
            f"Result(EER {self.eer:.2%} [{eer_low:.2%}, {eer_high:.2%}], "
            f"minDCF {self.min_dcf:.3f} [{dcf_low:.3f}, {dcf_high:.3f}], "
            f"{n_targets:,} target and {len(self.trials) - n_targets:,} non-target trials)"
        )
