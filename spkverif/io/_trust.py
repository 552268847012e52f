"""Which classes and functions a model file may name.

Whatever a file names may be called once the model is in use, since any attribute of an
estimator can hold it. So nothing is admitted that runs text, or reads or writes files at will.
"""

import importlib
import inspect
import re
import sys
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

OWN = "spkverif."
_IMPORTABLE = re.compile(r"sklearn(\.\w+)+")
_BARRED = re.compile(
    r"\.(io|datasets|parallel|store|feature_extraction|externals|tests|conftest|_testing"
    r"|_build_utils|experimental|__main__)\b"
)
_SKLEARN_HELPERS = (
    "sklearn.model_selection._split",
    "sklearn.metrics._scorer",
    "sklearn.gaussian_process.kernels",
    "sklearn.utils._metadata_requests",
    "sklearn._loss.",
    "sklearn.calibration",
)
_PURE_FUNCTIONS = (
    "spkverif.evaluation",
    "sklearn.metrics",
    "sklearn.metrics.pairwise",
    "sklearn.preprocessing",
    "sklearn.feature_selection",
)
_NUMPY_FUNCTIONS = "asarray clip concatenate hstack max mean median min nan_to_num std sum vstack"
_PLAIN = [bool, int, float, str, object, *np.sctypeDict.values()]
_PLAIN += [getattr(np, name) for name in _NUMPY_FUNCTIONS.split()]
_RESPONSES = (None, "auto", "predict", "predict_proba", "predict_log_proba", "decision_function")


def name_of(thing: Any) -> str:
    """The name of a class or function in a file. Ours leave out the module, so that it can move."""
    module = f"{thing.__module__}."
    return (OWN if module.startswith(OWN) else module) + thing.__qualname__


def _own(name: str) -> Any:
    """Find one of our classes or functions. Importing spkverif loads all that a model can hold."""
    attribute = name.removeprefix(OWN)
    if attribute in vars(sys.modules["spkverif"]):
        return vars(sys.modules["spkverif"])[attribute]
    found = [
        thing
        for path, module in list(sys.modules.items())
        if path.startswith(OWN)
        and getattr(thing := vars(module).get(attribute), "__module__", None) == path
    ]
    if len(found) != 1:
        raise AttributeError(name)
    return found[0]


def _find(name: str) -> Any:
    """Return what `name` stands for, or None if it lies where a file may not look."""
    module, _, attribute = name.rpartition(".")
    try:
        if f"{module}." == OWN:
            return _own(name)
        if _IMPORTABLE.fullmatch(module) and not _BARRED.search(module):
            return getattr(importlib.import_module(module), attribute)
    except ImportError, AttributeError:
        raise TypeError(f"it holds {name}, which this installation does not have") from None
    return None


def resolve(name: str, trusted: dict[str, Any], *, as_value: bool = False) -> Any:
    """Return the class of an instance or, `as_value`, a function or type held as a parameter."""
    if name in trusted:
        return trusted[name]
    if as_value and (plain := [thing for thing in _PLAIN if name_of(thing) == name]):
        return plain[0]
    thing = _find(name)
    is_harmless = _is_pure_function(thing) if as_value else _is_data_class(thing)
    if is_harmless and name_of(thing) == name and not _BARRED.search(thing.__module__):
        return thing
    raise TypeError(
        f"it holds {name}, which is not known to be safe. If you trust it, pass the class or "
        "function itself in trusted=[...], to both save and load"
    )


def _is_data_class(thing: Any) -> bool:
    return isinstance(thing, type) and (
        issubclass(thing, BaseEstimator) or thing.__module__.startswith((OWN, *_SKLEARN_HELPERS))
    )


def _is_pure_function(thing: Any) -> bool:
    if not inspect.isfunction(thing):
        return False
    modules = map(importlib.import_module, _PURE_FUNCTIONS)
    # get_scorer and its like would hand out callables that were never checked.
    is_factory = thing.__module__ == "sklearn.metrics._scorer"
    return not is_factory and any(getattr(m, thing.__name__, None) is thing for m in modules)


def check_state(state: Any) -> None:
    """Refuse attributes that would have scikit-learn call a method of the file's choosing."""
    for name, value in state.items() if isinstance(state, dict) else ():
        if re.search("(response|stack|chain)_method_?$", name):
            methods = value if isinstance(value, list | tuple) else [value]
            if not all(isinstance(m, str | None) and m in _RESPONSES for m in methods):
                raise TypeError(f"it sets {name} to {value!r}, which is not a way to predict")
