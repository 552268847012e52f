"""Threads on one machine.

Work is cut into pieces that depend on the data alone, each piece runs on one BLAS thread, and
results are combined in order. So the number of threads never changes a result.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager
from functools import cache
from typing import Any

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from .progress import progress

_MAX_PRODUCT_PIECES = 16
_MULTIPLICATIONS_PER_PIECE = 100_000_000


class _ThisThread(threading.local):
    n_holds = 0  # on BLAS
    in_map = False


class _Threads:
    """What the callers in one process share."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.pool = ThreadPoolExecutor(os.cpu_count(), "spkverif")
        self.local = _ThisThread()
        self.n_holding_blas = 0
        self.n_mapping = 0
        self.blas_threads: list[int] = []


_threads = _Threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Threads.__init__(_threads))


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


_n_cores = cache(joblib.cpu_count)


def _change_holds(change: int) -> None:
    """Add to this thread's holds on BLAS, which has one thread while anyone has a hold."""
    held = _threads.local.n_holds
    _threads.local.n_holds = held + change
    if bool(held) == bool(held + change):
        return
    with _threads.lock:
        before = _threads.n_holding_blas
        _threads.n_holding_blas += -1 if held else 1
        if _threads.n_holding_blas and not before:
            _threads.blas_threads = [library.get_num_threads() for library in _blas_libraries()]
            for library in _blas_libraries():
                library.set_num_threads(1)
        elif before and not _threads.n_holding_blas:
            for library, count in zip(_blas_libraries(), _threads.blas_threads, strict=True):
                library.set_num_threads(count)


class serial_blas(ContextDecorator):
    """Hold BLAS to one thread, leaving the cores to `thread_map`. Also a decorator."""

    def __enter__(self) -> None:
        _change_holds(1)

    def __exit__(self, *_: object) -> None:
        _change_holds(-1)


@contextmanager
def released_blas() -> Iterator[None]:
    """Undo this thread's `serial_blas` for a while, unless it shares the cores in a map."""
    n_holds = 0 if _threads.local.in_map else _threads.local.n_holds
    _change_holds(-n_holds)
    try:
        yield
    finally:
        _change_holds(n_holds)


def n_threads() -> int:
    """Return how many threads this caller may use.

    It is BLAS's own allowance, which `threadpool_limits`, ``OMP_NUM_THREADS`` and the workers
    of joblib and Dask all set. Inside a `thread_map` it is 1.
    """
    if _threads.local.in_map:
        return 1
    with serial_blas():
        return max(1, min([_n_cores(), *_threads.blas_threads]) - _threads.n_mapping)


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed on threads.

    The first failing item's error is raised. A lone item leaves the threads to any
    `thread_map` inside it. `label` names the progress bar.
    """
    if len(items) < 2:
        with serial_blas():
            return list(map(function, items))
    with serial_blas(), progress(label, len(items)) as advance:
        n_helpers = min(n_threads(), len(items)) - 1
        results: list[Any] = [None] * len(items)
        errors: dict[int, BaseException] = {}
        pending = iter(range(len(items)))

        def work(in_map: bool) -> None:
            was_in_map = _threads.local.in_map
            _threads.local.in_map = in_map or was_in_map
            while not errors and (index := next(pending, None)) is not None:
                try:
                    results[index] = function(items[index])
                    advance()
                except BaseException as error:
                    errors[index] = error
            _threads.local.in_map = was_in_map

        if n_helpers < 1:
            work(False)
        else:
            _run_with_helpers(lambda: work(True), n_helpers)
        if errors:
            raise errors[min(errors)]
        return results


def _run_with_helpers(work: Callable[[], None], n_helpers: int) -> None:
    with _threads.lock:
        _threads.n_mapping += n_helpers + 1
    try:
        helpers = [_threads.pool.submit(work) for _ in range(n_helpers)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        with _threads.lock:
            _threads.n_mapping -= n_helpers + 1


def spans(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into near-equal slices of at most `size`."""
    n_spans = -(-length // max(1, size))
    return [slice(i * length // n_spans, (i + 1) * length // n_spans) for i in range(n_spans)]


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return ``left @ right`` for 2-D arrays, cut along the longest axis over threads."""
    (n_rows, n_terms), n_columns = left.shape, right.shape[1]
    longest = max(n_rows, n_terms, n_columns)
    by_terms = n_terms >= 4 * max(n_rows, n_columns)  # then each piece costs a whole output
    most = longest // (1024 if by_terms else 256)
    wanted = min(n_rows * n_terms * n_columns // _MULTIPLICATIONS_PER_PIECE, max(2, most))
    # A power of two shares out evenly.
    n_pieces = min(_MAX_PRODUCT_PIECES, 1 << max(0, wanted.bit_length() - 1))

    def pieces(length: int) -> list[slice]:
        return spans(length, -(-length // n_pieces))

    if n_pieces == 1:
        with serial_blas():
            return left @ right
    if by_terms:
        total, *others = thread_map(lambda span: left[:, span] @ right[span], pieces(n_terms))
        for other in others:
            total += other
        return total
    out = np.empty((n_rows, n_columns), np.result_type(left, right))
    if n_rows >= n_columns:
        thread_map(lambda span: np.matmul(left[span], right, out=out[span]), pieces(n_rows))
    else:
        thread_map(
            lambda span: np.matmul(left, right[:, span], out=out[:, span]), pieces(n_columns)
        )
    return out
