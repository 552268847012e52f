"""One model per gender, channel or other condition."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from ..core.conditions import (
    Condition,
    columns_in_use,
    condition_of_groups,
    conditions_of,
    describe,
    key_matches,
    named_columns,
)
from ..core.containers import take
from ..core.models import (
    embed,
    fit_background,
    fitted_parts,
    relearnt,
    scorer_of,
    with_speakers,
)
from ..core.rows import Bundle, Partition, detached, n_rows, take_rows
from ..core.scorer import Question, Scorer
from ..core.speakers import Groups, identities, original_rows, spread_over_speakers
from ..core.validation import some
from ..core.wrapper import Composite
from ..scoring.calibrated import RatioScorer

_MAX_OUTSIDERS = 200
_TAIL_SHARE = 0.1


def _outsiders(model: Any, X: Any, y: np.ndarray, own_rows: np.ndarray) -> Bundle | None:
    """Embed some speakers from other conditions, if `model` is one that `identify` can use."""
    names, originals = identities(X, y), original_rows(X)
    others = originals[~np.isin(names[originals], names[own_rows])]
    parts = list(fitted_parts(model))
    # An inner ByCondition embeds nothing, and looks after its own speakers.
    is_nested = any(isinstance(part, ByCondition) for part in parts)
    is_calibrated = any(isinstance(part, RatioScorer) for part in parts)
    if is_nested or not is_calibrated or len(others) < 1 / _TAIL_SHARE:
        return None
    return detached(embed(model, take(X, spread_over_speakers(X, y, others, _MAX_OUTSIDERS))))


def _reached_by(scores: np.ndarray, share: float) -> np.ndarray:
    """The level that `share` of each column reaches, taking its tail as exponential."""
    edge = np.quantile(scores, 1 - _TAIL_SHARE, axis=0)
    mean_excess = np.maximum(scores - edge, 0).mean(axis=0) / _TAIL_SHARE
    return edge + mean_excess * np.log(_TAIL_SHARE / share)


class ByCondition(Composite):
    """Fit one model for each value of some corpus columns.

    A trial is scored by the model of its enrolment's condition, so tests need no label. `enroll`
    refuses a speaker whose recordings are of two conditions; `fit` learns from all rows, and
    leaves such a speaker enrolled from those of their commonest one.

    Parameters
    ----------
    estimator : scorer, or a pipeline that ends in one
    by : str or list of str
        Corpus columns. A name that ends in ``?`` is skipped if the training corpus lacks it.
    params : dict, optional
        Settings of `estimator` for some conditions, such as ``{"mic": {"nap__corank": 128}}``.
        A key is a value of any one column, or a tuple with a value for each.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    columns_ : list of str
    estimators_ : dict
        The fitted model of each condition: a value, or a tuple for several columns.
    """

    def __init__(
        self,
        estimator: Any,
        by: str | Sequence[str],
        params: Mapping[Any, Mapping[str, Any]] | None = None,
    ) -> None:
        self.estimator = estimator
        self.by = by
        self.params = params

    @property
    def estimators_(self) -> dict[Any, Any]:
        keys = [condition[0] if len(condition) == 1 else condition for condition in self._known]
        return dict(zip(keys, self._models, strict=True))

    def _rows_by_condition(self, X: Any) -> Iterator[tuple[int, np.ndarray]]:
        alone = Groups.one_each(np.full(len(X), ""))
        conditions = conditions_of(self, X, self.columns_)
        places = condition_of_groups(conditions, alone, self._known, self.columns_)
        return ((place, np.flatnonzero(places == place)) for place in np.unique(places))

    def _model_for(self, condition: Condition) -> Any:
        model = clone(self.estimator)
        for key, settings in (self.params or {}).items():
            if key_matches(key, self.columns_, condition):
                model.set_params(**settings)
        return model

    def _fit(self, X: Any, y: np.ndarray) -> Bundle:
        self.columns_ = columns_in_use(self.by, X)
        self._known = sorted(set(conditions_of(self, X, self.columns_)))
        unused = [
            key
            for key in self.params or ()
            if not any(key_matches(key, self.columns_, known) for known in self._known)
        ]
        # Settings for an optional column may well go unused.
        if unused and columns_in_use(self.by, None) == named_columns(self.by):
            warnings.warn(
                f"params of ByCondition has settings for {some(unused)}, but the training corpus "
                f"has only {some(self._known)}.",
                stacklevel=5,
            )
        self._models, self._outsiders = [], []
        for place, rows in self._rows_by_condition(X):
            condition = self._known[place]
            try:
                self._models.append(
                    fit_background(self._model_for(condition), take(X, rows), y[rows])[0]
                )
            except ValueError as error:
                if not condition:
                    raise
                raise ValueError(f"For {describe(self.columns_, condition)}: {error}") from error
            self._outsiders.append(_outsiders(self._models[place], X, y, rows))
        return self._embed(X)

    def _members(self) -> list[Any]:
        return self._models

    def _embed(self, X: Any) -> Bundle:
        # Which models a recording has to go through is known only with the speakers.
        if isinstance(X, str) or not len(X):
            embed(self._models[0], X)  # for its error
        return list(X) if isinstance(X, tuple) else X

    def _enroll(self, embedded: Bundle, groups: Groups) -> Bundle:
        conditions = conditions_of(self, embedded, self.columns_)
        places = condition_of_groups(conditions, groups, self._known, self.columns_)
        parts = {}
        for place in np.unique(places).tolist():
            rows, own = groups.subset(np.flatnonzero(places == place))
            model = self._models[place]
            parts[place] = scorer_of(model)._enroll(embed(model, take(embedded, rows)), own)
        return Partition(places, parts)

    def _score(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        scores = np.empty((len(embedded), n_rows(speakers)))
        for place, own in speakers.parts.items():
            model = self._models[place]
            scores[:, speakers.part_of == place] = scorer_of(model)._score(
                embed(model, embedded), own
            )
        return scores

    def _thresholds(self, speakers: Bundle, question: Question) -> np.ndarray:
        thresholds = np.empty(n_rows(speakers))
        for place, own in speakers.parts.items():
            scorer = scorer_of(self._models[place])
            levels, outsiders = scorer._thresholds(own, question), self._outsiders[place]
            if question.call == "identify" and question.false_alarm and outsiders is not None:
                # A voice that is odd for its condition, or mislabelled, matches all outsiders.
                reached = _reached_by(scorer._score(outsiders, own), question.false_alarm)
                levels = np.maximum(levels, reached)
            thresholds[speakers.part_of == place] = levels
        return thresholds

    def _relearnt(self, X: Any, y: np.ndarray) -> Self:
        scorer = copy.copy(self)
        scorer._models = list(self._models)
        for place, rows in self._rows_by_condition(X):
            scorer._models[place] = relearnt(self._models[place], take(X, rows), y[rows])
        return scorer

    def _hold(self, speakers: Bundle, classes: np.ndarray) -> None:
        super()._hold(speakers, classes)
        self._models = [
            with_speakers(model, speakers.parts[place], classes[speakers.part_of == place])
            if place in speakers.parts
            else _without_speakers(model)
            for place, model in enumerate(self._models)
        ]


def _without_speakers(model: Any) -> Any:
    scorer: Scorer = scorer_of(model)
    if not hasattr(scorer, "classes_"):
        return model
    nobody = np.empty(0, np.int64)
    return with_speakers(model, take_rows(scorer.speakers_, nobody), scorer.classes_[nobody])
