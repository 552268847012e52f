"""HTK parameter files."""

import struct
from pathlib import Path

import numpy as np

from ._tables import reading

_HEADER = struct.Struct(">iihH")
_WAVEFORM, _REFLECTION_INTEGERS, _DISCRETE, _LAST_KIND = 0, 5, 10, 11
_COMPRESSED, _CHECKSUM, _QUANTISED = 0o2000, 0o10000, 0o40000


def read_htk(path: Path) -> np.ndarray:
    """Return the frames of a plain or compressed file: float32, shape (n_frames, D)."""
    with reading(path), path.open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size:
            raise ValueError("it is truncated: an HTK header has 12 bytes.")
        n_rows, _, row_bytes, kind = _HEADER.unpack(header)
        base, compressed = kind & 0o77, kind & _COMPRESSED
        dtype = np.dtype(">i2" if compressed or base == _REFLECTION_INTEGERS else ">f4")
        present = path.stat().st_size - _HEADER.size
        if (
            row_bytes <= 0
            or row_bytes % dtype.itemsize
            or n_rows < (4 if compressed else 0)
            or present - n_rows * row_bytes not in (0, 2 if kind & _CHECKSUM else 0)
        ):
            raise ValueError(
                f"it is truncated or not a big-endian HTK file: the header claims {n_rows} frames "
                f"of {row_bytes} bytes, and {present} bytes follow. Kaldi files must be named "
                ".ark or .scp."
            )
        if base in (_WAVEFORM, _DISCRETE) or base > _LAST_KIND or kind & _QUANTISED:
            raise ValueError(f"its HTK kind, {kind}, is not one of continuous features.")
        values = np.fromfile(file, dtype, n_rows * row_bytes // dtype.itemsize)
    rows = values.reshape(n_rows, row_bytes // dtype.itemsize)
    if compressed:
        # Two float32 vectors take the room of the first four rows.
        scale, offset = rows[:4].reshape(2, -1).view(">f4")
        with np.errstate(all="ignore"):
            return ((rows[4:] + offset) / scale).astype(np.float32)
    return rows.astype(np.float32) / np.float32(32767 if base == _REFLECTION_INTEGERS else 1)
