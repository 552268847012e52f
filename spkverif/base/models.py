"""Reaching the scorer of a model: through pipelines, `FrozenEstimator` and fitted searches."""

import copy
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ..compose.callers import pipelines_running
from ..compose.origin import check_origin, check_steps
from ..compose.steps import is_foreign, parts_of, threads_for
from ..compose.tables import with_table
from ..containers.bundles import Bundle
from ..containers.data import table_of
from .scorer import Hearing, Scorer

#: Remembers what a step made of an input, so that members which start alike share the work.
Memo = dict[tuple[int, Any], Any]


def _last_step(pipeline: Pipeline) -> int:
    """The place of the last step that is not switched off."""
    return max((i for i, (_, step) in enumerate(pipeline.steps) if parts_of(step)), default=-1)


def split(model: Any) -> tuple[list[Any], Scorer]:
    """Return the transformers of `model` and the scorer that they feed."""
    *steps, last = parts_of(model) or [model]
    if isinstance(last, Scorer):
        return steps, last
    if hasattr(last, "refit"):
        raise ValueError("This search has no best_estimator_. Fit it first, with refit=True.")
    early = [type(step).__name__ for step in steps if isinstance(step, Scorer)]
    hint = f" {early[-1]} has to be last, or enrolment would break what follows." if early else ""
    raise TypeError(
        f"The model must end in a spkverif scorer, such as SupervectorSVM, PLDA or CosineScorer, "
        f"but its last step is {type(last).__name__}.{hint}"
    )


def is_scoring_through(step: Any) -> bool:
    """Whether a pipeline's `transform` is taking the rows of `step` to a scorer, table and all."""
    for pipeline, _ in pipelines_running("transform"):
        *steps, last = parts_of(pipeline) or [None]
        if isinstance(last, Scorer) and any(step is other for other in steps):
            return not any(map(is_foreign, steps))
    return False


def scorer_of(model: Any) -> Scorer:
    """Return the scorer that `model` ends in."""
    return split(model)[1]


def fitted_scorer_of(model: Any) -> Scorer:
    """Return the scorer that `model` ends in, which must be fitted."""
    return scorer_of(model)._ready()


def with_scorer(model: Any, scorer: Scorer) -> Any:
    """Return a model like `model`, with the same transformers, that ends in `scorer`."""
    if isinstance(model, Scorer):
        return scorer
    if isinstance(model, FrozenEstimator):
        return FrozenEstimator(with_scorer(model.estimator, scorer))
    rebuilt = copy.copy(model)
    if isinstance(model, Pipeline):
        last = _last_step(model)
        name, step = model.steps[last]
        rebuilt.steps = list(model.steps)
        rebuilt.steps[last] = (name, with_scorer(step, scorer))
    else:
        rebuilt.best_estimator_ = with_scorer(model.best_estimator_, scorer)
    return rebuilt


def with_speakers(model: Any, speakers: Bundle, classes: np.ndarray) -> Any:
    """Return a model like `model` in which these speakers are enrolled."""
    return with_scorer(model, scorer_of(model)._holding(speakers, classes))


def shallow_copy(model: Any) -> Any:
    """Copy the estimators but share their arrays, so that changing one leaves the other whole."""
    if type(model) in (list, tuple):
        return type(model)(map(shallow_copy, model))
    if isinstance(model, FrozenEstimator):
        return FrozenEstimator(shallow_copy(model.estimator))
    if not isinstance(model, BaseEstimator):
        return model
    copied = copy.copy(model)
    for name, value in vars(model).items():
        # `set_params` and a pipeline's `fit` change the estimators among the parameters in place.
        if name == "best_estimator_" or name == name.strip("_"):
            setattr(copied, name, shallow_copy(value))
    return copied


def fitted_parts(model: Any) -> Iterator[Any]:
    """Yield every fitted estimator in `model`, also inside wrappers and ensembles."""
    for part in parts_of(model):
        yield part
        for member in part._members() if isinstance(part, Scorer) else ():
            yield from fitted_parts(member)


def run_steps(steps: list[Any], X: Any, memo: Memo | None = None) -> Any:
    """Put `X` through fitted transformers."""
    source = X
    for step in steps:
        source = source if table_of(X) is None else X
        key = (id(X), id(step))
        known = {} if memo is None else memo
        if key not in known:
            with threads_for(step):
                known[key] = with_table(source, step.transform(X))
        X = known[key]
    return X


def embed(model: Any, X: Any, memo: Memo | None = None, against: Bundle | None = None) -> Bundle:
    """Do a fitted model's work on `X` that depends on no speaker.

    If the rows are only to be scored `against` some speakers, the scorer may do less.
    """
    steps, scorer = split(model)
    X = run_steps(steps, X, memo)
    embedded = scorer.embed(X) if against is None else scorer._embed_against(X, against)
    check_origin(scorer, X)
    check_steps(scorer, steps)
    return embedded


def _fingerprint(step: Any) -> Any:
    """A value that equal steps share."""
    if hasattr(type(step), "_sharing_key"):
        return step._sharing_key()
    try:
        return joblib.hash(step)
    except pickle.PicklingError, TypeError:  # it holds a lambda, say, so it equals only itself
        return id(step)


def map_sharing[Result](
    function: Callable[[Any, Any, Memo], Result], models: list[Any], inputs: list[Any], fitted: bool
) -> list[Result]:
    """Call ``function(model, input, memo)``; models that start alike on one input share a memo.

    Each memo is dropped before the next is filled, so one set of features is held at a time.
    """
    families: dict[Any, list[int]] = {}
    for k, model in enumerate(models):
        first = (parts_of(model) or [model])[0]
        start = id(inputs[k]), id(first) if fitted else _fingerprint(first)
        families.setdefault(start, []).append(k)
    results: dict[int, Result] = {}
    for family in families.values():
        memo: Memo = {}
        results |= {k: function(models[k], inputs[k], memo) for k in family}
    return [results[k] for k in range(len(models))]


def fit_steps(
    steps: list[tuple[str, Any]], X: Any, y: np.ndarray | None, memory: Any, memo: Memo | None
) -> tuple[list[tuple[str, Any]], Any]:
    """Fit clones of a pipeline's transformers. Returns them, and what they made of `X`."""
    fitted, source = [], X
    for name, step in steps:
        source = source if table_of(X) is None else X
        if parts_of(step):
            key = (id(X), None if memo is None else _fingerprint(step))
            known = {} if memo is None else memo
            if key not in known:
                # A pipeline caches every step but its last.
                alone = Pipeline([("step", clone(step)), ("end", "passthrough")], memory=memory)
                with threads_for(step):
                    output = with_table(source, alone.fit_transform(X, y))
                known[key] = (alone[0], output)
            step, X = known[key]
        fitted.append((name, step))
    return fitted, X


def fit_background(
    model: Any, X: Any, y: np.ndarray, memo: Memo | None = None
) -> tuple[Any, Bundle]:
    """Fit a clone of `model`, without enrolling if it can. Returns it, and `X` embedded."""
    if isinstance(model, Scorer) and type(model).fit is Scorer.fit:
        scorer = clone(model)
        return scorer, scorer._fit_background(X, y)
    if isinstance(model, Pipeline):
        end = _last_step(model)
        name, last = model.steps[end]
        steps, X = fit_steps(model.steps[:end], X, y, model.memory, memo)
        last, embedded = fit_background(last, X, y, memo)
        return Pipeline([*steps, (name, last)], memory=model.memory), embedded
    if not hasattr(model, "refit"):
        scorer_of(model)
    with threads_for(model):
        fitted = shallow_copy(clone(model).fit(X, y))
    return fitted, embed(fitted, X)


def adapted(model: Any, X: Any, hearing: Hearing | None) -> Any:
    """Return a model like `model` that is calibrated for the place where `X` was recorded."""
    steps, scorer = split(model)
    onward = hearing and hearing.through(partial(run_steps, steps))
    return with_scorer(model, scorer._adapted(run_steps(steps, X), onward))


def relearnt(model: Any, X: Any, y: np.ndarray) -> Any:
    """Return a model like `model` whose thresholds and weights come from the trials of `X`."""
    steps, scorer = split(model)
    return with_scorer(model, scorer._relearnt(run_steps(steps, X), y))
