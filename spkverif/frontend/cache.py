"""Features on disk: one file per recording, named after everything that they depend on."""

import hashlib
import os
import zlib
from collections.abc import Callable
from pathlib import Path

import joblib
import numpy as np

from ..core.store import StoredArray, atomic_path, file_identity
from .recordings import Recording

# Raise this whenever the same audio and settings start to give other features.
FEATURE_VERSION = 1


def cached(
    folder: Path,
    settings: str,
    recording: Recording,
    speech: bytes,
    compute: Callable[[], np.ndarray],
) -> StoredArray:
    """Give the stored features of a recording, computing them if they are absent or damaged.

    `settings` describes the analysis, and `speech` how this recording's frames are chosen.
    """
    distortion = recording.distortion and joblib.hash(recording.distortion, "sha1")
    part = (recording.channel, recording.start, recording.end, distortion)
    key = repr((FEATURE_VERSION, settings, _identity(recording.source), part)).encode()
    path = folder / f"{hashlib.sha256(key + speech).hexdigest()[:40]}.npy"
    if not _is_intact(path):
        features = compute()
        with atomic_path(path) as partial:
            with partial.open("wb") as file:
                np.save(file, features, allow_pickle=False)
            # NumPy ignores what follows the array.
            checksum = _checksum(partial, partial.stat().st_size)
            with partial.open("ab") as file:
                file.write(checksum)
        return StoredArray(str(path), features.shape, path.stat().st_mtime_ns)
    return StoredArray.at(path)


def _identity(source: str | tuple[np.ndarray, int]) -> tuple:
    if not isinstance(source, str):
        waveform, rate = source
        digest = hashlib.sha256(np.ascontiguousarray(waveform).data).hexdigest()
        return digest, waveform.dtype.str, waveform.shape, rate
    return file_identity(source)


def _checksum(path: Path, n_bytes: int) -> bytes:
    crc = 0
    with path.open("rb") as file:
        for done in range(0, n_bytes, 2**20):
            crc = zlib.crc32(file.read(min(2**20, n_bytes - done)), crc)
    return b"CRC:" + crc.to_bytes(4, "little")


def _is_intact(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            n_bytes = file.seek(max(0, file.seek(0, os.SEEK_END) - 8))
            return file.read() == _checksum(path, n_bytes)
    except FileNotFoundError:
        return False
