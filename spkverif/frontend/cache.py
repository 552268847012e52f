"""Features or embeddings on disk: one file per recording, named after all that they depend on."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from .._compute.store import StoredArray, file_identity, is_intact, writing_to_cache
from ..io._sources import Source
from .recordings import Recording

# Raise this whenever the same audio and settings start to give other features.
FEATURE_VERSION = 2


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
    distortion: Any = recording.distortion
    if distortion is not None:
        distortion = joblib.hash(getattr(distortion, "cache_key", distortion), "sha1")
    part = (recording.channel, recording.start, recording.end, distortion)
    key = repr((FEATURE_VERSION, settings, source_identity(recording.source), part)).encode()
    path = folder / f"{hashlib.sha256(key + speech).hexdigest()[:40]}.npy"
    if is_intact(path):
        return StoredArray.at(path)
    features = compute()
    with writing_to_cache(folder):
        return StoredArray.write(path, features)


def source_identity(source: Source) -> tuple:
    """Give values that change whenever the audio does."""
    if isinstance(source, bytes):
        return (hashlib.sha256(source).hexdigest(),)
    if not isinstance(source, str):
        waveform, rate = source
        digest = hashlib.sha256(np.ascontiguousarray(waveform).data).hexdigest()
        return digest, waveform.dtype.str, waveform.shape, rate
    return file_identity(source)
