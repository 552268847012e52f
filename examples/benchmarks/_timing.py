"""Timers and comparisons. The peers' environments import this too, so it needs little."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    """Return the wall seconds of one call, and its result."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def best_of(function: Callable[..., Any], *args: Any, n_runs: int = 3) -> tuple[float, Any]:
    """Return the least wall seconds of several calls, and the last result."""
    best = math.inf
    for _ in range(n_runs):
        result = None  # so that each call finds the same memory free
        seconds, result = timed(function, *args)
        best = min(best, seconds)
    return best, result


def at_best_setting(
    function: Callable[[], Any], blas_threads: Sequence[int | None], patience: float
) -> tuple[float, str, Any]:
    """Try each number of BLAS threads, then make it three runs at the better one.

    A call that takes over `patience` seconds is not repeated. Returns seconds, a description of
    the setting, and the result.
    """
    tries = {}
    for threads in blas_threads:
        with threadpool_limits(threads):
            tries[threads], result = timed(function)
    threads = min(tries, key=tries.__getitem__)
    setting = f"{threads or 'all'}"
    if tries[threads] > patience:
        return tries[threads], f"{setting} (one run)", result
    with threadpool_limits(threads):
        return min(tries[threads], best_of(function, n_runs=2)[0]), setting, result


def relative_difference(ours: Any, theirs: Any) -> float:
    """Return the norm of the difference over the norm of `theirs`."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return float(np.linalg.norm(ours - theirs.reshape(ours.shape)) / np.linalg.norm(theirs))
