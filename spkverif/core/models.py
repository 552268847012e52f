"""Reaching the scorer of a model: through pipelines, `FrozenEstimator` and fitted searches."""

import copy
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .containers import Vectors, table_of
from .rows import Bundle
from .scorer import Scorer

#: Remembers what a step made of an input, so that members which start alike share the work.
Memo = dict[tuple[int, Any], Any]


def _parts(model: Any) -> list[Any]:
    """The estimators that `model` runs, in order."""
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps for part in _parts(step)]
    if isinstance(model, FrozenEstimator):
        return _parts(model.estimator)
    if hasattr(model, "best_estimator_"):
        return _parts(model.best_estimator_)
    return [] if model is None or isinstance(model, str) else [model]


def split(model: Any) -> tuple[list[Any], Scorer]:
    """Return the transformers of `model` and the scorer that they feed."""
    *steps, last = _parts(model) or [model]
    if isinstance(last, Scorer):
        return steps, last
    if hasattr(last, "refit"):
        raise ValueError("This search has no best_estimator_. Fit it first, with refit=True.")
    early = [type(step).__name__ for step in steps if isinstance(step, Scorer)]
    raise TypeError(
        f"The model must end in a spkverif scorer, such as SupervectorSVM, PLDA or CosineScorer, "
        f"but its last step is {type(last).__name__}."
        + (
            f" {early[-1]} has to be last, or new speakers would break what follows."
            if early
            else ""
        )
    )


def frozen_steps(model: Any) -> list[Any]:
    """Return the transformers that were fitted apart from the scorer that they feed."""
    if isinstance(model, FrozenEstimator) and not isinstance(_parts(model)[-1], Scorer):
        return _parts(model)
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps for part in frozen_steps(step)]
    inner = model.estimator if isinstance(model, FrozenEstimator) else None
    inner = getattr(model, "best_estimator_", inner)
    return [] if inner is None else frozen_steps(inner)


def scorer_of(model: Any) -> Scorer:
    """Return the scorer that `model` ends in."""
    return split(model)[1]


def fitted_scorer_of(model: Any) -> Scorer:
    """Return the scorer that `model` ends in, which must be fitted."""
    scorer = scorer_of(model)
    check_is_fitted(scorer)
    return scorer


def with_scorer(model: Any, scorer: Scorer) -> Any:
    """Return a model like `model`, with the same transformers, that ends in `scorer`."""
    if isinstance(model, Scorer):
        return scorer
    if isinstance(model, FrozenEstimator):
        return FrozenEstimator(with_scorer(model.estimator, scorer))
    rebuilt = copy.copy(model)
    if isinstance(model, Pipeline):
        last = max(i for i, (_, step) in enumerate(model.steps) if _parts(step))
        name, step = model.steps[last]
        rebuilt.steps = list(model.steps)
        rebuilt.steps[last] = (name, with_scorer(step, scorer))
    else:
        rebuilt.best_estimator_ = with_scorer(model.best_estimator_, scorer)
    return rebuilt


def with_speakers(model: Any, speakers: Bundle, classes: np.ndarray) -> Any:
    """Return a model like `model` in which these speakers are enrolled."""
    return with_scorer(model, scorer_of(model)._holding(speakers, classes))


def twin(model: Any) -> Any:
    """Copy the estimators but share their arrays, so that refitting one leaves the other whole."""
    if isinstance(model, FrozenEstimator):
        return FrozenEstimator(twin(model.estimator))
    copied = copy.copy(model)
    if isinstance(model, Pipeline):
        copied.steps = [(name, twin(step)) for name, step in model.steps]
    return copied


def fitted_parts(model: Any) -> Iterator[Any]:
    """Yield every fitted estimator in `model`, also inside wrappers and ensembles."""
    for part in _parts(model):
        yield part
        for member in part._members() if isinstance(part, Scorer) else ():
            yield from fitted_parts(member)


def speakers_seen(model: Any, attribute: str = "training_speakers_") -> set[str]:
    """Return everyone whom some part of `model` lists under `attribute`."""
    return {str(name) for part in fitted_parts(model) for name in getattr(part, attribute, ())}


def _with_table(X: Any, output: Any) -> Any:
    """Give the corpus rows back to the plain array that a foreign step returned."""
    table = table_of(X)
    is_matrix = isinstance(output, np.ndarray) and output.ndim == 2
    return Vectors(output, table) if is_matrix and table is not None else output


def run_steps(steps: list[Any], X: Any, memo: Memo | None = None) -> Any:
    """Put `X` through fitted transformers."""
    for step in steps:
        key = (id(X), id(step))
        known = {} if memo is None else memo
        if key not in known:
            known[key] = _with_table(X, step.transform(X))
        X = known[key]
    return X


def embed(model: Any, X: Any, memo: Memo | None = None) -> Bundle:
    """Do all of a fitted model's work on `X` that depends on no speaker."""
    steps, scorer = split(model)
    return scorer._embed(run_steps(steps, X, memo))


def fit_steps(
    steps: list[tuple[str, Any]], X: Any, y: np.ndarray, memory: Any, memo: Memo | None
) -> tuple[list[tuple[str, Any]], Any]:
    """Fit clones of a pipeline's transformers. Returns them, and what they made of `X`."""
    fitted = []
    for name, step in steps:
        if _parts(step):
            key = (id(X), None if memo is None else joblib.hash(step))
            known = {} if memo is None else memo
            if key not in known:
                # A pipeline caches every step but its last.
                alone = Pipeline([("step", clone(step)), ("end", "passthrough")], memory=memory)
                output = _with_table(X, alone.fit_transform(X, y))
                known[key] = (alone[0], output)
            step, X = known[key]
        fitted.append((name, step))
    return fitted, X


def fit_background(
    model: Any, X: Any, y: np.ndarray, memo: Memo | None = None
) -> tuple[Any, Bundle]:
    """Fit a clone of `model` but enrol nobody. Returns it, and `X` embedded."""
    if isinstance(model, Scorer):
        scorer = clone(model)
        return scorer, scorer._fit_background(X, y)
    if isinstance(model, Pipeline):
        steps, X = fit_steps(model.steps[:-1], X, y, model.memory, memo)
        name, last = model.steps[-1]
        last, embedded = fit_background(last, X, y, memo)
        return Pipeline([*steps, (name, last)], memory=model.memory), embedded
    if not hasattr(model, "refit"):
        scorer_of(model)
    fitted = twin(clone(model).fit(X, y))
    return fitted, embed(fitted, X)


def relearnt(model: Any, X: Any, y: np.ndarray) -> Any:
    """Return a model like `model` whose thresholds and weights come from the trials of `X`."""
    steps, scorer = split(model)
    return with_scorer(model, scorer._relearnt(run_steps(steps, X), y))
