"""Checks of parameters and of the form of the data, with errors that name the remedy."""

import os
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from .._compute.parallel import spans, thread_map
from .data import Features, Statistics, Vectors, recording_name, table_of

_FORMS = ("recordings", "Features", "Statistics", "vectors")
_STEP_AFTER_FORM = ("FrontEnd()", "GMMUBM()", "MAPAdapter() or IVector()")
_VALUES_PER_TASK = 2**21


def check_number(
    step: object,
    name: str,
    low: float = 0,
    high: float = np.inf,
    *,
    integer: bool = False,
    above: bool = False,
    optional: bool = False,
) -> None:
    """Check that a parameter of `step` lies in [low, high], or in (low, high] with `above`."""
    value: Any = getattr(step, name)
    if value is None and optional:
        return
    kinds = (int, Integral) if integer else (int, float, Real)  # the abstract ones are slow to test
    is_number = isinstance(value, kinds) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and abs(value) < np.inf) or (above and value == low):
        wanted = f"{'an integer' if integer else 'a number'} {'>' if above else '>='} {low:g}"
        wanted += f" and <= {high:g}" if high < np.inf else ""
        raise ValueError(
            f"{name} of {type(step).__name__} must be {wanted}{' or None' * optional}, "
            f"not {value!r}."
        )


def check_choice(step: object, name: str, choices: Collection[Any]) -> None:
    """Check that a parameter of `step` is one of `choices`."""
    if getattr(step, name) not in list(choices):
        raise ValueError(
            f"{name} of {type(step).__name__} must be one of {list(choices)}, "
            f"not {getattr(step, name)!r}."
        )


def some(items: Collection[Any], limit: int = 5) -> str:
    """List the first few items for a message."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    more = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


def is_pair(item: Any) -> bool:
    """Whether `item` is ``(waveform, sample_rate)``."""
    return (
        isinstance(item, tuple | list)
        and len(item) == 2
        and (isinstance(item[1], Real) or getattr(item[1], "shape", None) == ())
        and np.ndim(item[0]) > 0
    )


def is_one_recording(X: Any) -> bool:
    """Whether `X` is a path, a file's bytes, a file object or a pair, and not a batch."""
    is_file = isinstance(X, str | os.PathLike | bytes | bytearray | memoryview)
    return is_file or callable(getattr(X, "read", None)) or is_pair(X)


def form_of(X: Any) -> str | None:
    """Which of the four forms `X` is in, if that is plain to see."""
    if isinstance(X, Features | Statistics):
        return type(X).__name__
    if isinstance(X, pd.DataFrame):
        return "recordings" if "path" in X else "vectors"
    if isinstance(X, Vectors) or (isinstance(X, np.ndarray) and X.ndim == 2):
        return "vectors"
    if is_one_recording(X):
        return "recordings"
    if isinstance(X, list | tuple | pd.Series | np.ndarray) and getattr(X, "ndim", None) != 0:
        first = next(iter(X), None)
        if is_one_recording(first):
            return "recordings"
        if isinstance(first, np.ndarray) and first.ndim == 2:
            return "Features"
    return None


def _check_form(step: object, X: Any, wanted: str) -> None:
    given = form_of(X)
    if given in (None, wanted):
        return
    missing = _STEP_AFTER_FORM[_FORMS.index(given) : _FORMS.index(wanted)]
    if missing:
        remedy = f"Put {', then '.join(missing)} before it."
        if (given, wanted) == ("recordings", "vectors"):
            remedy += " For a neural network, put Embedder(...) there instead."
    elif wanted == "Features":
        remedy = "It belongs after FrontEnd(), or takes a list of (n_frames, n_features) arrays."
    else:
        remedy = "It belongs directly after GMMUBM()."
    raise TypeError(f"{type(step).__name__} takes {wanted}, but was given {given}. {remedy}")


def _check_not_empty(step: object, X: Features | Statistics) -> None:
    if not len(X):
        raise ValueError(f"{type(step).__name__} was given no recordings: the list is empty.")


def as_features(step: object, X: Any, n_features: int | None = None) -> Features:
    """Return `X` as `Features` with no empty recording, `n_features` wide if that is given."""
    _check_form(step, X, "Features")
    if not hasattr(X, "__len__"):
        raise TypeError(
            f"{type(step).__name__} needs a sequence of (n_frames, n_features) arrays that it "
            f"can read more than once, not {type(X).__name__}. Pass a list."
        )
    features = X if isinstance(X, Features) else Features(X, table_of(X))
    _check_not_empty(step, features)
    if not features.lengths.all():
        name = recording_name(features.table, int(features.lengths.argmin()))
        raise ValueError(f"There are no frames in {name}. Remove it.")
    if n_features not in (None, features.n_features):
        raise ValueError(
            f"{type(step).__name__} was fitted on frames of {n_features} features, but these "
            f"have {features.n_features}. Use the same FrontEnd as in fit."
        )
    return features


def as_statistics(step: object, X: Any) -> Statistics:
    """Check that `X` is `Statistics` of at least one recording."""
    _check_form(step, X, "Statistics")
    if not isinstance(X, Statistics):
        raise TypeError(
            f"{type(step).__name__} takes Statistics, not {type(X).__name__}. "
            "Put GMMUBM() before it."
        )
    _check_not_empty(step, X)
    return X


@np.errstate(invalid="ignore", over="ignore")
def _squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.vecdot(vectors, vectors))


def as_vectors(step: object, X: Any, *, reset: bool, used_as: Any = float) -> np.ndarray:
    """Return `X` as a finite float32 or float64 matrix; `reset` records its width on `step`.

    `used_as` is the type that `step` will compute in.
    """
    _check_form(step, X, "vectors")
    array = X.array if isinstance(X, Vectors) else X
    # scikit-learn's checks take as long as scoring one recording, so our own output skips them.
    is_own = isinstance(X, Vectors) and array.dtype == np.float32 and array.size
    if reset or not is_own or array.shape[1] != getattr(step, "n_features_in_", None):
        array = validate_data(
            step, array, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=False
        )
    blocks = (array[rows] for rows in spans(len(array), 1 + _VALUES_PER_TASK // array.shape[1]))
    squares = np.concatenate(thread_map(_squared_lengths, list(blocks)))
    # Scorers multiply vectors and add many such products up, all of which must stay finite.
    limit = min(float(np.finfo(kind).max) for kind in (array.dtype, used_as)) ** 0.4
    if not (is_sound := squares <= limit**2).all():
        name = recording_name(table_of(X), row := int(is_sound.argmin()))
        if np.isfinite(array[row]).all():
            raise ValueError(
                f"The vector of {name} is too large for {type(step).__name__}: at this precision, "
                f"lengths above {limit:.0e} overflow. Scale the vectors down."
            )
        raise ValueError(
            f"{type(step).__name__} found NaN or inf in the vector of {name}. "
            "Remove or recompute it."
        )
    return array
