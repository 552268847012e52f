"""Noticing a pipeline whose steps come from different fits.

A pipeline fits its steps in place, so a failure leaves new early steps before old late ones.
Each step therefore adds its ``fingerprint_`` to the ``origin`` of its output, and each
later step compares that with ``origin_``, the origin of what it was fitted on.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import joblib

from .containers import Features, Statistics, VectorFrame, Vectors
from .tables import recovered
from .validation import form_of

Fit = TypeVar("Fit", bound=Callable[..., Any])
Output = TypeVar("Output")
_CONTAINERS = (Features, Statistics, Vectors, VectorFrame)


def origin_of(X: Any) -> tuple[str, ...]:
    """Return the fingerprints of the steps that made `X`, in order, as far as they are known."""
    return X.origin if isinstance(X, _CONTAINERS) else ()


def made_by(step: object, X: Any, output: Output) -> Output:
    """Mark `output` as what `step` made of `X`, which must come from the usual steps."""
    check_origin(step, X)
    if isinstance(output, _CONTAINERS):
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


def learns(state: Callable[[Any], Any]) -> Callable[[Fit], Fit]:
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
        raise ValueError(
            f"{type(step).__name__} was fitted on the output of other steps: its input now comes "
            f"from a different {strangers[0].split()[0]}, as after a refit that failed or was "
            "interrupted. Fit the whole model again, or load a saved one."
        )
