"""A model as plain data: JSON records for its objects, and its arrays.

A value is a JSON scalar, or ``[n]`` for record n, so shared objects stay shared. A record is
``[kind, *values]``. The few compiled types that other libraries' steps hold are *leaves*, which
skops stores. It gets no more, as a name that it is told to trust may be called with any arguments.
"""

import copyreg
import enum
import functools
import inspect
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import joblib
import numpy as np
import pandas as pd
import scipy.sparse
import sklearn
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils import Bunch

from .._compute.store import StoredArray, opened
from ..containers.state import finish_loading, loaded_state, stored_state
from ._arrays import read_array
from ._distributions import build_distribution, is_distribution, take_distribution_apart
from ._trust import OWN, check_state, name_of, resolve

_SCALARS = (type(None), bool, int, float, str)
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Bunch)}
_LEAVES = (bytes, np.generic, np.dtype, np.ufunc, np.random.RandomState, np.random.Generator)
#: These learn nothing, so scikit-learn's warning about another of its versions would be idle.
_OF_ANY_VERSION = (Pipeline, FrozenEstimator, Normalizer)


def _is_leaf(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    return isinstance(value, _LEAVES) or scipy.sparse.issparse(value)


def flatten(
    model: Any, trusted: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, np.ndarray | bytes], list[Any]]:
    """Return the JSON graph of `model`, its arrays and bytes by file name, and its leaves."""
    records: list[Any] = []
    members: dict[str, np.ndarray | bytes] = {}
    leaves: list[Any] = []
    seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that its id is not reused

    def visit(value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if id(value) not in seen:
            seen[id(value)] = (index := len(records), value)
            records.append(None)
            kind, *parts = _take_apart(value, trusted)
            if kind == "leaf":
                leaves.append(parts.pop())
                parts = [len(leaves) - 1]
            elif kind in ("array", "bytes"):
                name = f"arrays/{len(members)}.{'npy' if kind == 'array' else 'bin'}"
                members[name], parts[0] = parts[0], name
            records[index] = [kind, *map(visit, parts)]
        return [seen[id(value)][0]]

    return {"root": visit(model), "records": records}, members, leaves


def _take_apart(value: Any, trusted: dict[str, Any]) -> tuple[Any, ...]:
    kind: Any = type(value)
    if kind in _COLLECTIONS.values():
        return kind.__name__, *value
    if kind in _MAPPINGS.values():
        return kind.__name__, *(part for item in value.items() for part in item)
    if isinstance(value, np.generic) and type(value.item()) in _SCALARS[1:]:
        return "scalar", value.dtype.str, value.item()
    if isinstance(value, StoredArray | np.memmap):
        return _take_apart(np.asarray(opened(value)), trusted)
    if kind is np.ndarray and not value.dtype.hasobject:
        return "array", value, str(value.dtype) if value.dtype in ("f4", "f8") else None
    if kind is bytes:
        return "bytes", value
    if isinstance(value, np.ma.MaskedArray):
        return "masked", value.data, np.ma.getmaskarray(value), value.fill_value
    if _is_leaf(value):
        return "leaf", value
    if kind is np.ndarray:
        return "objects", value.shape, *value.flat
    if kind in (range, slice):
        return kind.__name__, value.start, value.stop, value.step
    if isinstance(value, PurePath):
        return "path", str(value)
    if kind is joblib.Memory:
        return "same", value.location and str(value.location)  # Pipeline takes a folder too
    if kind is functools.partial:
        return "partial", value.func, value.args, value.keywords
    if is_distribution(value):
        return "distribution", *take_distribution_apart(value)
    if kind.__module__.startswith("pandas"):
        return _take_pandas_apart(value)
    if hasattr(value, "__qualname__") and not inspect.ismethod(value):
        resolve(name_of(value), trusted, as_value=True)
        return "named", name_of(value)
    if kind.__module__ == "sklearn._loss._loss":
        return "loss", kind.__name__, value.__reduce__()[1] if hasattr(value, "power") else ()

    resolve(name_of(kind), trusted)
    if isinstance(value, enum.Enum):
        return "enum", name_of(kind), value.name
    if isinstance(value, tuple):
        return "namedtuple", name_of(kind), *value
    build, arguments, *rest = kind.__reduce_ex__(value, 2)
    if build is vars(copyreg)["__newobj__"] and len(arguments) == 1 and not any(rest[1:]):
        state = stored_state(kind, rest[0]) if type(rest[0]) is dict else rest[0]
        return "object", name_of(kind), state
    return "leaf", value  # A compiled type from `trusted`, which skops may know.


def _take_pandas_apart(value: Any) -> tuple[Any, ...]:
    if value is pd.NA:
        return ("na",)
    if isinstance(value, pd.DataFrame):
        return "table", value.index, value.columns, *(column.array for _, column in value.items())
    if isinstance(value, pd.Series):
        return "series", value.array, value.index, value.name
    if isinstance(value, pd.MultiIndex):
        return "multiindex", list(value), list(value.names)
    if isinstance(value, pd.Index):
        return "index", value.array, value.name
    if isinstance(value, pd.Categorical):
        return "categorical", value.codes, value.categories, value.ordered
    if isinstance(value, pd.api.extensions.ExtensionArray):
        if isinstance(value.dtype, np.dtype) or type(value) is pd.arrays.NumpyExtensionArray:
            return "same", np.asarray(value)
        return "column", value.to_numpy(object, na_value=None), str(value.dtype)
    if isinstance(value, pd.Timestamp):
        return "timestamp", value.isoformat()
    raise TypeError(f"it holds {name_of(type(value))}, which cannot be stored")


def _object_array(shape: tuple[int, ...], *items: Any) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _table(index: pd.Index, names: pd.Index, *columns: Any) -> pd.DataFrame:
    series = {n: pd.Series(column, dtype=column.dtype) for n, column in enumerate(columns)}
    return pd.DataFrame(series, pd.RangeIndex(len(index))).set_axis(index).set_axis(names, axis=1)


def _loss(name: str, arguments: tuple[float, ...]) -> Any:
    import sklearn._loss._loss as losses

    if not name.startswith("Cy"):
        raise ValueError(f"{name} is not a loss")
    return getattr(losses, name)(*arguments)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "scalar": lambda dtype, item: np.array(item, dtype)[()],
    "masked": lambda data, mask, fill: np.ma.MaskedArray(data, mask, fill_value=fill),
    "objects": _object_array,
    "range": range,
    "slice": slice,
    "path": Path,
    "same": lambda value: value,
    "partial": lambda function, args, keywords: functools.partial(function, *args, **keywords),
    "loss": _loss,
    "distribution": build_distribution,
    "na": lambda: pd.NA,
    "table": _table,
    "series": lambda values, index, name: pd.Series(values, index, values.dtype, name),
    "multiindex": lambda rows, names: pd.MultiIndex.from_tuples(rows, names=names),
    "index": lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    "categorical": pd.Categorical.from_codes,
    "column": pd.array,
    "timestamp": pd.Timestamp,
}


def rebuild(
    graph: dict[str, Any],
    archive: zipfile.ZipFile,
    leaves: list[Any],
    trusted: dict[str, Any],
    upgrade: Callable[[type, dict[str, Any]], None] | None,
) -> Any:
    """Return the model that `flatten` took apart. `upgrade` revises each dict and object's state.

    No constructor of an estimator that the graph names is called.
    """
    for leaf in leaves:
        if not _is_leaf(leaf) and type(leaf) not in trusted.values():
            raise TypeError(f"it holds {name_of(type(leaf))} in place of an array")
    built: dict[int, Any] = {}

    def visit(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        (index,) = value
        if index not in built:
            kind, *parts = graph["records"][index]
            if kind == "object":
                # Known before its attributes are, since they may refer back to it.
                cls = resolve(parts[0], trusted)
                built[index] = cls.__new__(cls)
                state = visit(parts[1])
                if upgrade and type(state) is dict:
                    upgrade(cls, state)
                _set_state(built[index], state)
            elif kind == "array":
                built[index] = read_array(archive, *parts)
            elif kind == "bytes":
                built[index] = archive.read(*parts)
            else:
                built[index] = _build(kind, [visit(part) for part in parts], leaves, trusted)
                if upgrade and kind == "dict":
                    upgrade(dict, built[index])
        return built[index]

    return visit(graph["root"])


def _build(kind: str, parts: list[Any], leaves: list[Any], trusted: dict[str, Any]) -> Any:
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](parts)
    if kind in _MAPPINGS:
        mapping: dict = _MAPPINGS[kind]()
        mapping.update(zip(parts[::2], parts[1::2], strict=True))
        return mapping
    match kind:
        case "leaf":
            return leaves[parts[0]]
        case "named":
            return resolve(parts[0], trusted, as_value=True)
        case "enum":
            return resolve(parts[0], trusted)[parts[1]]
        case "namedtuple":
            return tuple.__new__(resolve(parts[0], trusted), parts[1:])
    return _BUILDERS[kind](*parts)


def _set_state(instance: Any, state: Any) -> None:
    """Restore attributes as pickle does, and then what our classes derive from them."""
    kind: Any = type(instance)
    check_state(state)
    if type(state) is dict:
        state = _defaults(kind) | loaded_state(kind, state)
        if kind in _OF_ANY_VERSION:
            state["_sklearn_version"] = sklearn.__version__
    if state is not None and hasattr(kind, "__setstate__"):
        instance.__setstate__(state)
    else:
        attributes, slots = state if isinstance(state, tuple) else (state, None)
        for part in (attributes, slots):
            check_state(part)
        if attributes:
            vars(instance).update(attributes)
        for name, value in (slots or {}).items():
            object.__setattr__(instance, name, value)
    if kind.__module__.startswith(OWN):
        for name in getattr(instance, "__dict__", ()):
            if inspect.isfunction(getattr(kind, name, None)):
                raise TypeError(f"it replaces the method {name} of {kind.__name__}")
    if hasattr(instance, "__dict__"):
        finish_loading(instance)


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    """The default parameters of our or scikit-learn's estimators, for files that lack some."""
    if not (kind.__module__.startswith((OWN, "sklearn.")) and issubclass(kind, BaseEstimator)):
        return {}
    parameters = inspect.signature(kind).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}
