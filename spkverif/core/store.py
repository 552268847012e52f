"""Arrays that live on disk."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np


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


@dataclass(frozen=True)
class StoredArray:
    """A ``.npy`` file that is mapped on demand. It pickles as its name, and keeps nothing open."""

    path: str
    shape: tuple[int, ...]
    modified_ns: int  # so that a rewritten file changes the hash that `memory=` goes by

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "StoredArray":
        """Refer to an existing file. A damaged one raises ValueError or EOFError."""
        path = os.path.abspath(path)
        return cls(path, np.load(path, mmap_mode="r").shape, os.stat(path).st_mtime_ns)

    @classmethod
    def write(cls, path: str | os.PathLike[str], array: np.ndarray) -> "StoredArray":
        """Store `array` atomically."""
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.save(file, array, allow_pickle=False)
        return cls(os.path.abspath(path), array.shape, os.stat(path).st_mtime_ns)

    def open(self) -> np.ndarray:
        """Map the file, read-only."""
        return np.asarray(np.load(self.path, mmap_mode="r"))


def opened(array: np.ndarray | StoredArray) -> np.ndarray:
    """Return `array`, mapped if it is on disk."""
    return array.open() if isinstance(array, StoredArray) else array
