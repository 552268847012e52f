"""One model per gender, channel or other condition."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from ..base.models import (
    adapted,
    embed,
    fit_background,
    fitted_parts,
    relearnt,
    scorer_of,
    with_speakers,
)
from ..base.scorer import Hearing, Question
from ..base.tags import StepTags, tags_of
from ..base.wrapper import Composite
from ..compose.callers import warn_caller
from ..compose.reading import reading_once
from ..containers.bundles import Bundle, Partition, detached, n_rows, take_rows
from ..containers.data import table_of, take
from ..containers.state import State
from ..containers.validation import some
from ..labels.conditions import (
    Condition,
    columns_in_use,
    condition_of_groups,
    conditions_of,
    describe,
    key_matches,
    named_columns,
)
from ..labels.speakers import Groups, identities, original_rows, spread_over_speakers

_MAX_OUTSIDERS = 200
_TAIL_SHARE = 0.1


def _outsiders(model: Any, X: Any, y: np.ndarray, own_rows: np.ndarray) -> Bundle | None:
    """Embed some speakers from other conditions, if `model` is one that `identify` can use."""
    names, originals = identities(X, y), original_rows(X)
    others = originals[~np.isin(names[originals], names[own_rows])]
    tags = [tags_of(part) for part in fitted_parts(model)]
    # An inner ByCondition embeds nothing, and looks after its own speakers.
    is_nested = any(own.embeds_late for own in tags)
    is_calibrated = any(own.gives_ratios for own in tags)
    if is_nested or not is_calibrated or len(others) < 1 / _TAIL_SHARE:
        return None
    return detached(embed(model, take(X, spread_over_speakers(X, y, others, _MAX_OUTSIDERS))))


def _reached_by(scores: np.ndarray, share: float) -> np.ndarray:
    """The level that `share` of each column reaches, taking its tail as exponential."""
    edge = np.quantile(scores, 1 - _TAIL_SHARE, axis=0)
    mean_excess = np.maximum(scores - edge, 0).mean(axis=0) / _TAIL_SHARE
    return edge + mean_excess * np.log(_TAIL_SHARE / share)


@contextmanager
def _naming(columns: list[str], condition: Condition) -> Iterator[None]:
    """Say in which condition a ValueError arose."""
    try:
        yield
    except ValueError as error:
        if not condition:
            raise
        raise ValueError(f"For {describe(columns, condition)}: {error}") from error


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

    References
    ----------
    Mak, "HKPolyU system for NIST 2010 speaker recognition evaluation", 2010, which has a model for
    each gender and channel.

    Examples
    --------
    >>> import pandas as pd
    >>> import spkverif as sv
    >>> table = pd.DataFrame({"channel": ["mic", "mic", "tel", "tel"]})
    >>> X = sv.Vectors(array=[[5, 4], [4, 5], [1, 0], [0, 1]], table=table)
    >>> model = sv.ByCondition(estimator=sv.CosineScorer(), by="channel").fit(X, y=list("abcd"))
    >>> model.estimators_["mic"].mean_
    array([4.5, 4.5])
    """

    step_tags = StepTags(embeds_late=True, by_condition=True)
    _saved = State({"_known": "conditions", "_models": "models", "_outsiders": "outsiders"})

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
        alone = Groups.unnamed(len(X))
        conditions = conditions_of(self, X, self.columns_)
        places = condition_of_groups(conditions, alone, self._known, self.columns_)
        return ((place, np.flatnonzero(places == place)) for place in np.unique(places))

    def _model_for(self, condition: Condition) -> Any:
        model = clone(self.estimator)
        for key, settings in (self.params or {}).items():
            if key_matches(key, self.columns_, condition):
                model.set_params(**settings)
        return model

    def learn_background(self, X: Any, y: np.ndarray) -> Bundle:
        self.columns_ = columns_in_use(self, X)
        self._known = sorted(set(conditions_of(self, X, self.columns_)))
        unused = [
            key
            for key in self.params or ()
            if not any(key_matches(key, self.columns_, known) for known in self._known)
        ]
        # Settings for an optional column may well go unused.
        if unused and columns_in_use(self, None) == named_columns(self.by):
            warn_caller(
                f"params of ByCondition has settings for {some(unused)}, but the training corpus "
                f"has only {some(self._known)}."
            )
        self._models, self._outsiders = [], []
        for place, rows in self._rows_by_condition(X):
            condition = self._known[place]
            with _naming(self.columns_, condition):
                model = fit_background(self._model_for(condition), take(X, rows), y[rows])[0]
            self._models.append(model)
            self._outsiders.append(_outsiders(model, X, y, rows))
        return self.embed(X)

    def _members(self) -> list[Any]:
        return self._models

    def embed(self, X: Any) -> Bundle:
        # Which models a recording has to go through is known only with the speakers.
        if isinstance(X, str) or not len(X):
            embed(self._models[0], X)  # for its error
        return list(X) if isinstance(X, tuple) else X

    def _enroll_each(self, X: Any, groups: Groups, enroll: Callable[..., Bundle]) -> Partition:
        """Call ``enroll(model, rows, embedded rows, their groups)`` for each condition."""
        conditions = conditions_of(self, X, self.columns_)
        places = condition_of_groups(conditions, groups, self._known, self.columns_)
        parts = {}
        for place in np.unique(places).tolist():
            rows, own = groups.subset(np.flatnonzero(places == place))
            model = self._models[place]
            parts[place] = enroll(model, rows, embed(model, take(X, rows)), own)
        return Partition(places, parts)

    def enroll_speakers(self, embedded: Any, groups: Groups) -> Partition:
        return self._enroll_each(
            embedded, groups, lambda model, _, z, own: scorer_of(model).enroll_speakers(z, own)
        )

    def _enroll_guarded(
        self, embedded: Any, groups: Groups, hearing: Hearing | None, alone: bool
    ) -> Partition:
        def enroll(model: Any, rows: np.ndarray, z: Bundle, own: Groups) -> Bundle:
            onward = hearing and hearing.of(rows).through(partial(embed, model))
            return scorer_of(model)._enroll_guarded(z, own, onward, alone)

        return self._enroll_each(embedded, groups, enroll)

    def _of_other_genders(self, place: int) -> list[int]:
        """The conditions that differ from this one in gender alone, and so share its rooms."""
        settings = [
            [value for name, value in zip(self.columns_, known, strict=True) if name != "gender"]
            for known in self._known
        ]
        return [k for k, own in enumerate(settings) if k != place and own == settings[place]]

    def _settled(self, speakers: Partition, beside: Sequence[Any] = ()) -> Partition:
        scorers, parts = list(map(scorer_of, self._models)), {}
        for place, own in speakers.parts.items():
            others = [k for k in self._of_other_genders(place) if k in speakers.parts]
            peers = [found for k in others for found in scorers[k]._peers(speakers.parts[k])]
            parts[place] = scorers[place]._settled(own, peers)
        return Partition(speakers.part_of, parts)

    @reading_once()
    def score_speakers(self, embedded: Any, speakers: Partition) -> np.ndarray:
        scores = np.empty((len(embedded), n_rows(speakers)))
        for place, own in speakers.parts.items():
            model = self._models[place]
            scores[:, speakers.part_of == place] = scorer_of(model).score_speakers(
                embed(model, embedded), own
            )
        return scores

    def _thresholds(self, speakers: Partition, question: Question) -> np.ndarray:
        thresholds = np.empty(n_rows(speakers))
        for place, own in speakers.parts.items():
            scorer = scorer_of(self._models[place])
            with _naming(self.columns_, self._known[place]):
                levels, outsiders = scorer._thresholds(own, question), self._outsiders[place]
            if question.call == "identify" and question.false_alarm and outsiders is not None:
                # A voice that is odd for its condition, or mislabelled, matches all outsiders.
                reached = _reached_by(scorer.score_speakers(outsiders, own), question.false_alarm)
                levels = np.maximum(levels, reached)
            thresholds[speakers.part_of == place] = levels
        return thresholds

    def _relearnt(self, X: Any, y: np.ndarray) -> Self:
        return self._revised(
            {
                place: relearnt(self._models[place], take(X, rows), y[rows])
                for place, rows in self._rows_by_condition(X)
            }
        )

    def _adapted(self, X: Any, hearing: Hearing | None) -> Self:
        def adapt(place: int, rows: np.ndarray) -> Any:
            with _naming(self.columns_, self._known[place]):
                return adapted(self._models[place], take(X, rows), hearing and hearing.of(rows))

        table, X = table_of(X), self.embed(X)
        if table is not None and set(self.columns_) <= set(table):
            shares = list(self._rows_by_condition(X))
        else:
            shares = [(place, np.arange(len(X))) for place in range(len(self._models))]
        return self._revised({place: adapt(place, rows) for place, rows in shares})

    def _revised(self, models: dict[int, Any]) -> Self:
        """A copy with other models for some conditions, and with their revised speakers."""
        scorer = copy.copy(self)
        scorer._models = [models.get(place, old) for place, old in enumerate(self._models)]
        if hasattr(self, "speakers_"):
            parts = {k: scorer_of(scorer._models[k]).speakers_ for k in self.speakers_.parts}
            scorer._hold(scorer._settled(Partition(self.speakers_.part_of, parts)), self.classes_)
        return scorer

    def _hold(self, speakers: Partition, classes: np.ndarray) -> None:
        super()._hold(speakers, classes)
        self._models = [
            with_speakers(model, speakers.parts[place], classes[speakers.part_of == place])
            if place in speakers.parts
            else _without_speakers(model)
            for place, model in enumerate(self._models)
        ]


def _without_speakers(model: Any) -> Any:
    scorer = scorer_of(model)
    if not hasattr(scorer, "classes_"):
        return model
    nobody = np.empty(0, np.int64)
    return with_speakers(model, take_rows(scorer.speakers_, nobody), scorer.classes_[nobody])
