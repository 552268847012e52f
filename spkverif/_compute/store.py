"""Files that are written whole, and arrays that live on disk."""

import os
import platform
import re
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

# File times advance in ticks of up to this long, in nanoseconds, on the usual file systems.
_CLOCK_TICK = 20_000_000
_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"
_PARTIAL = re.compile(r"\.[0-9a-f]{32}(?:-([0-9a-f]{8})-(\d{1,9}))?\.partial")
_ABANDONED_SECONDS = 24 * 3600
_CHECKSUM_BYTES = 8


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
    partial = target.with_name(f".{uuid.uuid4().hex}-{_MACHINE}-{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Remove the files that `atomic_path` left in `folder` when its process was killed."""
    for path in folder.glob(".*.partial"):
        with suppress(OSError):  # another process removed it first, or it is not ours to remove
            if (name := _PARTIAL.fullmatch(path.name)) and (
                (name[1] == _MACHINE and _has_ended(int(name[2])))
                or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
            ):
                path.unlink()


def _has_ended(process: int) -> bool:
    try:
        if os.name == "posix":  # elsewhere, signal 0 is no mere question
            os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


def cache_folder(name: str | os.PathLike[str]) -> Path:
    """Make the folder of a cache ready for use."""
    folder = Path(name).expanduser().absolute()
    with writing_to_cache(folder):
        folder.mkdir(parents=True, exist_ok=True)
    remove_abandoned(folder)
    return folder


@contextmanager
def writing_to_cache(folder: Path) -> Iterator[None]:
    """Name the folder in any OSError."""
    try:
        yield
    except OSError as error:
        cause = "it has been deleted" if isinstance(error, FileNotFoundError) else error.strerror
        raise OSError(
            error.errno,
            f"Cannot write to the cache folder {folder}: {cause}. Pass a folder with room as "
            "cache=, or None.",
        ) from error


def write_header(file: BinaryIO, shape: tuple[int, ...], dtype: Any) -> None:
    """Start a ``.npy`` file. Unlike `numpy.save`, plain writes always report a full disk."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def _checksum(file: BinaryIO, n_bytes: int) -> bytes:
    crc = file.seek(0)
    for done in range(0, n_bytes, 2**20):
        crc = zlib.crc32(file.read(min(2**20, n_bytes - done)), crc)
    return b"CRC:" + crc.to_bytes(4, "little")


def seal(path: Path) -> None:
    """Append a checksum, which NumPy ignores."""
    with path.open("r+b") as file:
        checksum = _checksum(file, file.seek(0, os.SEEK_END))
        file.seek(0, os.SEEK_END)
        file.write(checksum)


def is_intact(path: Path) -> bool:
    """Whether the file exists and is as `seal` left it."""
    try:
        with path.open("rb") as file:
            return _checksum(file, file.seek(0, os.SEEK_END) - _CHECKSUM_BYTES) == file.read()
    except FileNotFoundError:
        return False


def _mapped(path: str) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


@dataclass(frozen=True)
class StoredArray:
    """A ``.npy`` file that is mapped on demand. It pickles as its name, and keeps nothing open."""

    path: str
    shape: tuple[int, ...]
    modified_ns: int

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> StoredArray:
        """Refer to an existing file. A damaged one raises ValueError or EOFError."""
        path = os.path.abspath(path)
        return cls(path, _mapped(path).shape, os.stat(path).st_mtime_ns)

    @classmethod
    def write(cls, path: str | os.PathLike[str], array: np.ndarray) -> StoredArray:
        """Store `array` atomically, and sealed."""
        with atomic_path(path) as partial:
            with partial.open("wb") as file:
                write_header(file, array.shape, array.dtype)
                file.write(array.tobytes())
            seal(partial)
        return cls(os.path.abspath(path), array.shape, os.stat(path).st_mtime_ns)

    def open(self) -> np.ndarray:
        """Map the file, read-only."""
        try:
            array = _mapped(self.path)
        except FileNotFoundError:
            folder, name = os.path.split(self.path)
            raise FileNotFoundError(
                f"These Features or Statistics were kept in the folder {folder}, but it or its "
                f"file {name} has been deleted. Make them again."
            ) from None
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
