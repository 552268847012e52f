"""The forms in which one recording is given."""

import os
import threading
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..containers.validation import is_one_recording, is_pair
from ._sides import split_side

#: A path, the contents of a file, or samples with time as their first axis, and their rate.
Source = str | bytes | tuple[np.ndarray, int]

MIN_RATE, MAX_RATE = 1000, 768_000
MAX_CHANNELS = 256
# A pipe can be read only once, but `fit` and each member of an ensemble ask for it.
_PIPES: WeakKeyDictionary[Any, bytes] = WeakKeyDictionary()
_FILE_LOCK = threading.Lock()  # rows may share a file object


def as_source(item: Any, name: str) -> tuple[Source, str | None]:
    """Return where the audio of recording `name` is, and the side that "call.wav:B" names."""
    if not is_one_recording(item):
        is_audio = isinstance(item, tuple | list | float | np.number) or hasattr(item, "shape")
        raise TypeError(
            f"Expected a path, bytes, a file object or (waveform, sample_rate), but {name} is "
            f"{type(item).__name__}.{' A waveform needs its rate after it.' * is_audio}"
        )
    if isinstance(item, str | os.PathLike):
        file, side = split_side(path := os.fspath(item))
        return (file, side) if side and not os.path.exists(path) else (path, None)
    if is_pair(item):
        return _checked_pair(as_array(item[0]), item[1], name), None
    with _FILE_LOCK:
        return _contents(item, name) if hasattr(item, "read") else bytes(item), None


def as_array(values: Any) -> np.ndarray:
    """Convert to NumPy, also a tensor that is on a GPU or tracks gradients."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def as_floats(samples: np.ndarray) -> np.ndarray:
    """Return contiguous float32 samples, integers being scaled to ±1."""
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(samples, np.float32)
    # No audio has 64 bits: such arrays come from lists, or from arithmetic on 16-bit samples.
    full_scale = 2 ** (15 if samples.itemsize == 8 else 8 * samples.itemsize - 1)
    floats = np.multiply(samples, np.float32(1 / full_scale), dtype=np.float32, order="C")
    return floats - 1 if samples.dtype.kind == "u" else floats


def _contents(file: Any, name: str) -> bytes:
    """Read a file object from its start, and leave its position as it was."""
    if getattr(file, "closed", False) or isinstance(file.read(0), str):
        raise ValueError(f"The file of {name} is closed or open as text. Pass open(path, 'rb').")
    try:
        position = file.tell()
        file.seek(0)
    except AttributeError, OSError:
        _PIPES[file] = bytes(file.read()) or _PIPES.get(file, b"")
        return _PIPES[file]
    contents = bytes(file.read())
    file.seek(position)
    return contents


def _checked_pair(waveform: np.ndarray, rate: Any, name: str) -> tuple[np.ndarray, int]:
    samples = np.atleast_1d(waveform.squeeze())
    if samples.ndim == 2 and 0 < len(samples) < samples.shape[1]:
        samples = samples.T  # PyTorch and librosa put the channels first.
    if samples.ndim > 2 or samples[:1].size > MAX_CHANNELS or samples.dtype.kind not in "iuf":
        raise ValueError(
            f"The waveform of {name} must hold numbers, with one axis for time and at most one "
            f"for up to {MAX_CHANNELS} channels, not {waveform.dtype} of shape {waveform.shape}."
        )
    if not (MIN_RATE <= rate <= MAX_RATE and rate == int(rate)):
        raise ValueError(
            f"The sample rate of {name} must be a whole number of Hz from {MIN_RATE} "
            f"to {MAX_RATE}, not {rate}."
        )
    return samples if samples.size else samples.reshape(0), int(rate)
