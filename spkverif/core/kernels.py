"""How numba kernels are declared here."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like `numba.njit`, whose kernels free the GIL and are cached on disk."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # no folder is writable, as in a locked-down container
            dispatcher.enable_caching()
        return dispatcher

    return decorate


exact_kernel = compiled(error_model="numpy")

# Sums may be reordered into SIMD lanes, but NaN and infinity keep their meaning.
kernel = compiled(error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"})
