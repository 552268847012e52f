"""Kaldi archives and their indexes.

kaldiio's own loaders run the commands of an index and unpickle entries of an archive. So the
files are opened here, and kaldiio only decodes binary matrices.
"""

import io
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ._kaldi_folder import read_keyed_lines, recipe_folders
from ._paths import locate
from ._tables import by_id, reading

_LOCATION = re.compile(r"(.+?)(?::(\d+))?(?:\[(?:(\d+):(\d+)|:)?(?:,(?:(\d+):(\d+)|:))?\])?")
_KEY = re.compile(rb"\s*([^\x00-\x20]{1,4096})[ \t]")
_BINARY = re.compile(rb"\0B(FM|FV|DM|DV|CM|CM2|CM3) ")
_TEXT = re.compile(rb"\s*\[([^\]]*)\]")
_END = re.compile(rb"\s*\Z")


class _Archive(mmap.mmap):
    def read(self, n: int | None = None) -> bytes:
        """Read exactly `n` bytes: kaldiio takes a short read for a short vector."""
        if n is None or not 0 <= n <= len(self) - self.tell():
            raise ValueError("it is truncated, or an entry claims an impossible size.")
        return super().read(n)


@contextmanager
def _opened(path: Path) -> Iterator[_Archive]:
    with reading(path):
        if path.exists() and not (path.is_file() and path.stat().st_size):
            raise ValueError("it is empty, or not a file.")
        with path.open("rb") as file, _Archive(file.fileno(), 0, access=mmap.ACCESS_READ) as ark:
            yield ark


def _read_entry(archive: _Archive, key: str) -> np.ndarray:
    if text := _TEXT.match(archive, archive.tell()):
        archive.seek(text.end())
        if not text[1].strip():
            return np.empty((0, 0), np.float32)
        return np.loadtxt(io.BytesIO(text[1]), np.float32, ndmin=2 if b"\n" in text[1] else 1)
    if not _BINARY.match(archive, archive.tell()):
        raise ValueError(
            f"the entry {key!r} is truncated, or is not a Kaldi matrix or vector of floats. "
            "Pickled entries are never loaded."
        )
    try:
        from kaldiio.matio import read_matrix_or_vector
    except ImportError:
        raise ImportError('Reading Kaldi archives needs kaldiio: pip install "kaldiio"') from None
    try:
        return np.array(read_matrix_or_vector(archive), order="C")
    except AssertionError:
        raise ValueError(f"the header of the entry {key!r} is damaged.") from None


def _entries(archive: _Archive) -> Iterator[tuple[str, np.ndarray]]:
    while not _END.match(archive, archive.tell()):
        if not (found := _KEY.match(archive, archive.tell())):
            raise ValueError(f"it is truncated or not a Kaldi archive (byte {archive.tell()}).")
        archive.seek(found.end())
        yield (key := found[1].decode()), _read_entry(archive, key)


def read_ark(path: Path) -> dict[str, np.ndarray]:
    """Return the entries of a binary or text archive."""
    with _opened(path) as archive:
        return by_id(_entries(archive))


def read_scp(
    path: Path, root: str | os.PathLike | None, wanted: set[str] | None
) -> dict[str, np.ndarray]:
    """Return the entries that an index points to, or only the `wanted` ones."""
    by_file: dict[str, list[tuple[str, re.Match]]] = {}
    with reading(path):
        lines = read_keyed_lines(path, "utf-8")
        for key, line in lines.items():
            location = _LOCATION.fullmatch(line)
            if not location or line.startswith("|") or line.endswith("|"):
                raise ValueError(
                    f"{key!r} is the output of a command, {line[:200]!r}, and commands are never "
                    "run. Write an archive with Kaldi's copy-feats, and read that."
                )
            if wanted is None or key in wanted:
                by_file.setdefault(location[1], []).append((key, location))
        paths = locate(by_file, root, recipe_folders(path))
    entries = {}
    for file, locations in by_file.items():
        with _opened(Path(paths[file])) as archive:
            for key, location in locations:
                archive.seek(min(int(location[2] or 0), len(archive)))
                entries[key] = _cut(_read_entry(archive, key), location)
    return {key: entries[key] for key in lines if key in entries}


def _cut(array: np.ndarray, location: re.Match) -> np.ndarray:
    """Apply a range such as ``[0:99,0:12]``, whose ends are included."""
    for axis, (first, last) in enumerate((location.group(3, 4), location.group(5, 6))):
        if first is not None:
            # Kaldi lets a range of rows overshoot by three, for the rounding of times.
            limit = array.shape[axis] + 3 * (axis == 0) if axis < array.ndim else 0
            if not int(first) <= int(last) < limit:
                raise ValueError(f"{location[0]!r} lies outside an entry of shape {array.shape}.")
            array = array.take(range(int(first), min(int(last) + 1, array.shape[axis])), axis)
    return array
