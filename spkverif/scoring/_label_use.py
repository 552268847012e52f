"""Telling whether a step learns from speaker labels."""

import dis
import inspect
from functools import cache
from types import CodeType
from typing import Any

from sklearn.utils import get_tags


def uses_labels(step: Any) -> bool:
    """Whether `step` says in its tags that it needs `y`, or its own code for fitting reads `y`.

    Few home-made steps set tags. Those of spkverif and scikit-learn are taken at their word.
    """
    if isinstance(step, type):
        return False
    if hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required:
        return True
    names = [name for name in ("fit", "fit_transform") if hasattr(type(step), name)]
    methods = [inspect.unwrap(getattr(type(step), name)) for name in names]
    return any(
        _reads_second_argument(method.__code__)
        for method in filter(inspect.isfunction, methods)
        if not f"{method.__module__}.".startswith(("sklearn.", "spkverif."))
    )


@cache
def _reads_second_argument(code: CodeType) -> bool:
    if code.co_argcount > 2:
        name = code.co_varnames[2]  # after self and X
    elif code.co_flags & inspect.CO_VARARGS:
        name = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
    else:
        return False
    # From Python 3.13 on, one instruction may load two names.
    return name in code.co_cellvars or any(
        name in (op.argval if isinstance(op.argval, tuple) else [op.argval])
        for op in dis.get_instructions(code)
        if "LOAD_FAST" in op.opname
    )
