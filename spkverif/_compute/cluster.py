"""Shards of work, on a Dask cluster when joblib's backend is one and here otherwise.

A shard's function uses `thread_map` for the cores of whichever machine it lands on.
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from joblib.parallel import get_active_backend

from .parallel import spans


def _client() -> Any:
    """The Dask client in use; None inside a task, which would wait on its own worker for ever."""
    if "distributed" not in sys.modules:  # joblib builds a backend whenever it is asked for one
        return None
    client = getattr(get_active_backend()[0], "client", None)
    if client is not None:
        from distributed import get_worker

        try:
            get_worker()
        except ValueError:
            return client
    return None


def shards(n_items: int) -> list[slice]:
    """Cut ``range(n_items)`` into one shard per thread of the cluster, or a single one."""
    client = _client()
    n_shards = 1 if client is None else max(1, sum(client.nthreads().values()))
    return spans(n_items, -(-n_items // n_shards))


def keep_on_workers(load: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Run `load` on each item and return handles to the results, for `cluster_map`.

    The results stay on the workers, and are loaded again if a worker dies.
    """
    client = _client()
    if client is None:
        return [load(item) for item in items]
    with warnings.catch_warnings():
        # The scheduler has to hold the items in order to recover from a lost worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return [client.submit(load, item, pure=False) for item in items]


def cluster_map[Result](function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """Return ``[function(item) for item in items]``; items may come from `keep_on_workers`."""
    results = keep_on_workers(function, items)
    client = _client()
    return results if client is None else client.gather(results)
