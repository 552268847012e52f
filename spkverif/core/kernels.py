"""How numba kernels are declared here."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered into SIMD lanes, but NaN and infinity keep their meaning.
kernel: Callable[[Callable[..., Any]], Any] = numba.njit(
    nogil=True, cache=True, fastmath={"contract", "reassoc", "nsz", "arcp"}, error_model="numpy"
)
