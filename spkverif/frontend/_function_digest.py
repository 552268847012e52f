"""A digest of a user's function, so that a cache never answers for another network."""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


class _Describer(pickle.Pickler):
    """Pickles the user's functions and classes by their contents. Nothing can load the result."""

    module: str | None

    def reducer_override(self, thing: Any) -> Any:
        contents = self._contents(thing)
        # As state, the contents may refer back to the thing itself.
        return NotImplemented if contents is None else (object, (), contents)

    def _contents(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            return thing.__name__
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if hasattr(type(thing), "detach") and hasattr(type(thing), "numpy"):
            return thing.detach().cpu().numpy()  # PyTorch would pickle its address too
        if not (inspect.isfunction(thing) or inspect.isclass(thing)) or thing is object:
            return None
        if thing.__module__ not in (self.module, "__main__") and "<" not in thing.__qualname__:
            return None
        if inspect.isclass(thing):
            methods = [value for value in vars(thing).values() if inspect.isfunction(value)]
            return thing.__qualname__, thing.__bases__, methods
        used = {name: thing.__globals__.get(name) for name in _names(thing.__code__)}
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, enclosed, used


def function_digest(function: Callable[..., Any]) -> str:
    """Digest the code of `function`, and all the values that it holds or names.

    Functions and classes of other modules than its own count by their names.
    """
    digest = hashlib.sha256()
    describer = _Describer(SimpleNamespace(write=digest.update), protocol=4)
    inner = function.func if isinstance(function, partial) else function
    describer.module = getattr(inner, "__module__", None)
    try:
        describer.dump(function)
    except (pickle.PicklingError, TypeError, RuntimeError, ValueError) as error:
        raise ValueError(
            f"The cache of Embedder cannot tell this function from others ({error}). Pass "
            "cache=None, or a callable object whose __getstate__ returns what identifies it."
        ) from error
    return digest.hexdigest()
