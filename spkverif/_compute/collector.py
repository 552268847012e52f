"""Keeping Python's garbage collector away from the many objects that imports and numba make."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Collect nothing for a while, and then let all objects count as old. Also a decorator."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        # Young objects are searched once in each generation. Thawed ones go straight to the last.
        if not gc.get_freeze_count():  # what the program has frozen stays so
            gc.freeze()
            gc.unfreeze()
        gc.enable()
