"""SciPy's distributions, which randomised searches hold, as a name and numbers."""

from typing import Any

import numpy as np
import scipy.stats

_FAMILIES = (scipy.stats.rv_continuous, scipy.stats.rv_discrete)


def is_distribution(value: Any) -> bool:
    """Whether `value` is a family that SciPy names, such as ``uniform``, or ``uniform(1, 3)``."""
    if not type(value).__module__.startswith("scipy.stats."):
        return False
    family = getattr(value, "dist", value)
    return isinstance(family, _FAMILIES) and type(family) is type(_family(family.name))


def take_distribution_apart(value: Any) -> tuple[Any, ...]:
    """Return the arguments from which `build_distribution` makes `value` again."""
    return (value.dist.name, value.args, value.kwds) if hasattr(value, "dist") else (value.name,)


def build_distribution(
    name: str, args: tuple[Any, ...] | None = None, keywords: dict[str, Any] | None = None
) -> Any:
    """Return the family `name` or, given its parameters, one distribution of it."""
    family = _family(name)
    if family is None:
        raise TypeError(f"it holds scipy.stats.{name}, which is not a distribution")
    if args is None or keywords is None:
        return family
    if any(np.asarray(part).dtype.kind not in "biuf" for part in (*args, *keywords.values())):
        raise TypeError(f"it gives scipy.stats.{name} parameters that are not numbers")
    return family(*args, **keywords)


def _family(name: str) -> Any:
    family = vars(scipy.stats).get(name)
    return family if isinstance(family, _FAMILIES) else None
