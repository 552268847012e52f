"""The steps of a model: which there are, and whether they are ours."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from .._compute.parallel import released_blas
from ..containers.data import take


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("spkverif.")


def parts_of(model: Any) -> list[Any]:
    """Return the estimators that `model` runs, in order."""
    if _is_ours(type(model)):
        return [model]
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps for part in parts_of(step)]
    if isinstance(model, FrozenEstimator):
        return parts_of(model.estimator)
    if hasattr(model, "best_estimator_"):
        return parts_of(model.best_estimator_)
    return [] if model is None or isinstance(model, str) else [model]


def is_foreign(model: Any) -> bool:
    """Whether `model` runs a step whose class is a user's, or another library's."""
    return not all(map(_is_ours, map(type, parts_of(model))))


def runs_users_code(step: Any) -> bool:
    """Whether `step` is neither ours nor scikit-learn's, or just calls a function."""
    is_known = type(step).__module__.startswith(("spkverif.", "sklearn."))
    return not is_known or isinstance(step, FunctionTransformer)


def outputs_of(steps: list[Any], X: Any) -> Iterator[Any]:
    """Yield what each fitted step makes of the output of the one before."""
    for step in steps:
        with threads_for(step):
            X = step.transform(X)
        yield X


def trial_outputs(steps: list[Any], X: Any) -> list[Any] | None:
    """The `outputs_of` two rows, to see cheaply what steps do; None if they refuse so few."""
    try:
        return list(outputs_of(steps, take(X, np.array([1, 0]))))
    except Exception:
        return None


def threads_for(model: Any) -> AbstractContextManager[None]:
    """Give BLAS its threads back while a foreign step runs, as it has no `thread_map` to use."""
    return released_blas() if is_foreign(model) else nullcontext()
