"""Arrays that live on disk."""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# File times advance in ticks of up to this long, in nanoseconds, on the usual file systems.
_CLOCK_TICK = 20_000_000
# NumPy parses headers with `ast`, which early releases of Python 3.11 cannot run in two threads.
_HEADER_LOCK = threading.Lock()


def file_identity(path: str | os.PathLike[str]) -> tuple[str, int, int, int]:
    """Give values that change whenever the file does."""
    status = os.stat(path)
    # A second write within one tick would leave the times as they are: let the tick pass.
    if 0 <= (age := time.time_ns() - status.st_ctime_ns) < _CLOCK_TICK:
        time.sleep((_CLOCK_TICK - age) / 1e9)
        status = os.stat(path)
    return os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds."""
    target = Path(path)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _mapped(path: str) -> np.ndarray:
    with _HEADER_LOCK:
        return np.asarray(np.load(path, mmap_mode="r"))


@dataclass(frozen=True)
class StoredArray:
    """A ``.npy`` file that is mapped on demand. It pickles as its name, and keeps nothing open."""

    path: str
    shape: tuple[int, ...]
    modified_ns: int

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "StoredArray":
        """Refer to an existing file. A damaged one raises ValueError or EOFError."""
        path = os.path.abspath(path)
        return cls(path, _mapped(path).shape, os.stat(path).st_mtime_ns)

    @classmethod
    def write(cls, path: str | os.PathLike[str], array: np.ndarray) -> "StoredArray":
        """Store `array` atomically."""
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.save(file, array, allow_pickle=False)
        return cls(os.path.abspath(path), array.shape, os.stat(path).st_mtime_ns)

    def open(self) -> np.ndarray:
        """Map the file, read-only."""
        array = _mapped(self.path)
        if array.shape != self.shape:
            raise ValueError(
                f"{self.path} has changed from shape {self.shape} to {array.shape} since it was "
                "listed. Make the Features or Statistics again."
            )
        return array

    def __getstate__(self) -> dict[str, Any]:
        # `cache=` and `memory=` go by a hash of this state, so it has to follow the file.
        changed_ns = file_identity(self.path)[-1] if os.path.exists(self.path) else 0
        return {**vars(self), "modified_ns": changed_ns}


def opened(array: np.ndarray | StoredArray) -> np.ndarray:
    """Return `array`, mapped if it is on disk."""
    return array.open() if isinstance(array, StoredArray) else array
