"""Choosing the best systems for each condition."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..base.tags import StepTags
from ..containers.bundles import Bundle
from ..containers.data import Vectors, table_of
from ..containers.state import State
from ..containers.validation import check_number, some
from ..labels.conditions import (
    Condition,
    as_text,
    columns_in_use,
    condition_of_groups,
    conditions_of,
    named_columns,
)
from ..labels.speakers import Groups
from ..metrics.costs import CostLike
from ..metrics.detection import Roc
from ..scoring._calibration import Calibration
from ..scoring._lengths import SeparateCorrections
from ..trials.rule import Pairs
from ._wording import WordGuard

_ENOUGH_TRIALS = 30  # of either kind; a condition with fewer learns from all conditions' trials


def _corpus_rows(X: Any) -> Vectors:
    """The table of `X` alone, in a form that a bundle can hold."""
    return Vectors(np.empty((len(X), 0)), table_of(X))


class SystemSelector(WordGuard):
    """For each condition, the best member or the fusion of the best few, as a likelihood ratio.

    A trial's condition is that of its enrolment, as in `ByCondition`.

    Parameters
    ----------
    estimators : list of (name, scorer or pipeline)
    by : str or list of str
        Corpus columns. A name that ends in ``?`` is skipped if the training corpus lacks it.
    n_best : int, default=1
        How many members to fuse, ranked by minDCF on held-out trials of the condition.
    choices : dict, optional
        Given choices, from a condition (a value, or a tuple for several columns) to a member's
        name or a list of names. Conditions that it does not settle are learnt.
    cost : Cost, (c_miss, c_fa, p_target) or name, default="sre06"
        The cost that ranks the members.
    cv, prior, pooling, strict, train_on, wording
        As in `LinearFusion`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    estimators_ : list of the members, fitted on all rows
    columns_ : list of str
    choices_ : dict
        The names chosen for each condition, keyed like `choices`.
    wording_coef_, wording_intercept_
        As in `LinearFusion`.

    References
    ----------
    Mak, "HKPolyU system for NIST 2010 speaker recognition evaluation", 2010.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import spkverif as sv
    >>> rng = np.random.default_rng(seed=0)
    >>> y = np.repeat(np.arange(60), 4)
    >>> X = rng.normal(size=(60, 16))[y] + 0.8 * rng.normal(size=(240, 16))
    >>> table = pd.DataFrame({"session": range(240), "channel": np.where(y < 30, "mic", "tel")})
    >>> members = [("cosine", sv.CosineScorer()), ("plda", sv.PLDA())]
    >>> selector = sv.SystemSelector(estimators=members, by="channel", choices={"tel": "plda"})
    >>> selector.fit(sv.Vectors(X, table), y).choices_
    {'mic': ['cosine'], 'tel': ['plda']}
    """

    step_tags = StepTags(holds_out=True, gives_ratios=True, by_condition=True)
    _saved = State({"_known": "conditions"})
    _length_method = SeparateCorrections

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        by: str | Sequence[str],
        n_best: int = 1,
        choices: Mapping[Any, str | Sequence[str]] | None = None,
        *,
        cost: CostLike = "sre06",
        cv: Any = 3,
        prior: float = 0.1,
        pooling: float = 0.01,
        strict: bool = True,
        train_on: str | None = None,
        wording: Mapping[str, float] | None = None,
    ) -> None:
        self.estimators = estimators
        self.by = by
        self.n_best = n_best
        self.choices = choices
        self.cost = cost
        self.cv = cv
        self.prior = prior
        self.pooling = pooling
        self.strict = strict
        self.train_on = train_on
        self.wording = wording

    def _given(self) -> dict[Condition, list[int]]:
        """`choices` by condition in use, less those that a skipped column leaves ambiguous."""
        columns, names = named_columns(self.by), list(self._by_name())
        given: dict[Condition, set[tuple[int, ...]]] = {}
        for key, chosen in (self.choices or {}).items():
            values = key if isinstance(key, tuple) else (key,)
            chosen = [chosen] if isinstance(chosen, str) else list(chosen)
            if len(values) != len(columns) or not chosen or not set(chosen) <= set(names):
                raise ValueError(
                    f"choices[{key!r}] = {chosen} does not fit: keys need a value for each of "
                    f"{columns}, and the members are {some(names, 20)}."
                )
            cells = dict(zip(columns, values, strict=True))
            condition = tuple(as_text(column, cells[column]) for column in self.columns_)
            given.setdefault(condition, set()).add(tuple(sorted(map(names.index, chosen))))
        return {key: list(*options) for key, options in given.items() if len(options) == 1}

    def learn_background(self, X: Any, y: np.ndarray) -> Bundle:
        check_number(self, "n_best", 1, len(self._unfitted()), integer=True)
        self.columns_ = columns_in_use(self, X)
        self._known = sorted({*conditions_of(self, X, self.columns_), *self._given()})
        return super().learn_background(X, y) | {"corpus": _corpus_rows(X)}

    def _best(self, pairs: Pairs, scores: np.ndarray) -> list[int]:
        target = pairs.target[pairs.allowed]
        if not target.any():
            return list(range(self.n_best))
        rocs = [Roc(target, member) for member in scores[pairs.allowed].T]
        ranked = sorted(range(len(rocs)), key=lambda k: (rocs[k].min_dcf(self.cost), rocs[k].eer))
        return ranked[: self.n_best]

    def _do_without_trials(self, problem: str) -> None:
        raise ValueError(problem)  # whatever `strict` is: there is nothing to choose by

    def _learn_lines(
        self, X: Any, names: np.ndarray, pairs: Pairs, scores: np.ndarray
    ) -> np.ndarray:
        given, each_alone = self._given(), Groups.one_each(names)
        conditions = conditions_of(self, X, self.columns_)
        of_trial = condition_of_groups(conditions, each_alone, self._known, self.columns_)[
            pairs.model
        ]
        self._calibrations, self.choices_ = [], {}
        for place, condition in enumerate(self._known):
            own = of_trial == place
            if np.bincount(pairs.target[own & pairs.allowed], minlength=2).min() < _ENOUGH_TRIALS:
                own[:] = True
            members = given.get(condition) or self._best(pairs[own], scores[own])
            self._calibrations.append(
                Calibration.learn(self._fusion(), names, pairs[own], scores[own], np.array(members))
            )
            key = condition[0] if len(condition) == 1 else condition
            self.choices_[key] = [self.estimators[k][0] for k in members]
        return self._combine(list(scores.T), None, {"condition": of_trial})

    def embed(self, X: Any) -> Bundle:
        return super().embed(X) | {"corpus": _corpus_rows(X)}

    def enroll_speakers(self, embedded: Bundle, groups: Groups) -> Bundle:
        conditions = conditions_of(self, embedded["corpus"], self.columns_)
        places = condition_of_groups(conditions, groups, self._known, self.columns_)
        return super().enroll_speakers(embedded, groups) | {"condition": places}

    def _conditions(self, speakers: Bundle) -> np.ndarray:
        return speakers["condition"]

    @property
    def coef_(self) -> np.ndarray:
        """The weights, of shape (n_conditions, n_members), in the order of `choices_`."""
        return np.array([calibration.weights for calibration in self._calibrations])

    @property
    def intercept_(self) -> Any:
        """The offsets, of shape (n_conditions,)."""
        return np.array([calibration.offset for calibration in self._calibrations])

    @property
    def ceiling_(self) -> Any:
        """The ceilings, as in `Calibrated`, of shape (n_conditions,)."""
        return np.array([calibration.ceiling for calibration in self._calibrations])

    @property
    def doubt_(self) -> Any:
        """The floors, as in `Calibrated`, of shape (n_conditions,)."""
        return np.array([calibration.floor for calibration in self._calibrations])
