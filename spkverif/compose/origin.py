"""Noticing a pipeline whose steps come from different fits.

A pipeline fits its steps in place, so a failure leaves new early steps before old late ones.
Each step therefore adds its ``fingerprint_`` to the ``origin`` of its output, and each
later step compares that with ``origin_``, the origin of what it was fitted on.
Another library's step passes no marks on, so behind one a scorer looks at the steps themselves.
"""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, NoReturn, cast

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..containers.data import CONTAINERS
from ..containers.validation import form_of
from .callers import pipelines_handing
from .steps import is_foreign, parts_of, runs_users_code, trial_outputs
from .tables import FITS, USES, recovered

_N_MARKED = 32


def origin_of(X: Any) -> tuple[str, ...]:
    """Return the fingerprints of the steps that made `X`, in order, as far as they are known."""
    return X.origin if isinstance(X, CONTAINERS) else ()


def made_by[Output](step: object, X: Any, output: Output) -> Output:
    """Mark `output` as what `step` made of `X`, which must come from the usual steps."""
    check_origin(step, X)
    if isinstance(output, CONTAINERS):
        own = getattr(step, "fingerprint_", None)  # a step that learns nothing has none
        output.origin = (*origin_of(X), own) if own else origin_of(X)
    return output


@contextmanager
def all_or_nothing(step: object, X: Any) -> Iterator[None]:
    """Put `step` back as it was if its fit on `X` fails."""
    before = dict(vars(step))
    try:
        yield
    except BaseException:
        if not origin_of(X) and form_of(X) != "recordings":
            # Steps that leave no mark may have changed, and nothing would notice.
            before = {name: value for name, value in before.items() if not name.endswith("_")}
        vars(step).clear()
        vars(step).update(before)
        raise


def learns[Fit: Callable[..., Any]](state: Callable[[Any], Any]) -> Callable[[Fit], Fit]:
    """Make a transformer's `fit` all or nothing, and set ``fingerprint_`` from ``state(step)``.

    Equal fits must have equal states, since they may stand in for each other.
    """

    def decorate(fit: Fit) -> Fit:
        @wraps(fit)
        def whole_fit(step: Any, X: Any, *args: Any, **options: Any) -> Any:
            with all_or_nothing(step, X):
                fit(step, recovered(X), *args, **options)
                step.origin_ = origin_of(X)
                step.fingerprint_ = f"{type(step).__name__} {joblib.hash(state(step))}"
            return step

        return cast(Fit, whole_fit)

    return decorate


def check_origin(step: object, X: Any) -> None:
    """Refuse input from other steps than those that `step` was fitted after."""
    known = getattr(step, "origin_", ())
    # Steps before the first known one made data that reached `fit` as plain arrays.
    strangers = [mark for mark in origin_of(X)[-len(known) :] if mark not in known]
    if known and strangers:
        _refuse(step, strangers[0])


def _refuse(step: object, mark: str) -> NoReturn:
    raise ValueError(
        f"{type(step).__name__} was fitted on the output of other steps: its input now comes "
        f"from a different {mark.split()[0]}, as after a refit that failed or was "
        "interrupted. Fit the whole model again, or load a saved one."
    )


def _learnt(step: Any) -> list[np.ndarray]:
    """The fitted arrays of floats of a step and, if it is a user's, of the estimators in it."""
    owners, kinds = [step], (np.ndarray,)  # type: list[Any], tuple[type, ...]
    if runs_users_code(step):
        inner = [v for v in getattr(step, "__dict__", {}).values() if isinstance(v, BaseEstimator)]
        owners += [part for estimator in inner for part in parts_of(estimator)]
        kinds += (np.floating, pd.Series)
    arrays = [
        np.asarray(value)
        for owner in owners
        for name, value in sorted(getattr(owner, "__dict__", {}).items())
        if name.endswith("_") and isinstance(value, kinds)
    ]
    return [array for array in arrays if array.dtype.kind == "f"]


def _mark(step: Any) -> str:
    """The class of a step, and something of what it learnt."""
    if (own := getattr(step, "fingerprint_", None)) or not is_foreign(step):
        return own or type(step).__name__
    # The first values differ between any two fits, and take no time to read at every call.
    values = b"".join(array.flat[:_N_MARKED].astype(float).tobytes() for array in _learnt(step))
    return f"{type(step).__name__} {zlib.crc32(values)}"


def steps_handing(scorer: object, X: Any) -> tuple[list[Any], Any]:
    """Return the steps before `scorer` in the running pipeline that hands it `X`, and their X."""
    calls = [
        (parts_of(pipeline), given) for pipeline, given, _ in pipelines_handing(X, FITS + USES)
    ]
    own = ((parts[:-1], given) for parts, given in reversed(calls) if parts[-1] is scorer)
    return next(own, ([], X))


def marks_of(steps: list[Any], X: Any) -> tuple[str, ...]:
    """Return a mark for each of `steps`, which were fitted on `X`, if any of them is foreign."""
    if not any(map(is_foreign, steps)):
        return ()
    marks = list(map(_mark, steps))
    # A user's step may also change its arrays as it is used. It then goes by its class alone.
    own = [k for k, step in enumerate(steps) if runs_users_code(step)]
    n_tried = max((k + 1 for k in own if _learnt(steps[k])), default=0)
    is_tried = not n_tried or trial_outputs(steps[:n_tried], X) is not None
    for k in own:
        if not (is_tried and _learnt(steps[k]) and marks[k] == _mark(steps[k])):
            marks[k] = getattr(steps[k], "fingerprint_", None) or type(steps[k]).__name__
    return tuple(marks)


def check_steps(scorer: Any, steps: list[Any]) -> None:
    """Refuse steps of the kinds that `scorer` was fitted after, but from another fit."""
    for then, step in zip(reversed(scorer.steps_before_), reversed(steps), strict=False):
        if then.startswith(f"{type(step).__name__} ") and then != _mark(step):
            _refuse(scorer, then)
