"""Reading audio."""

import io
import os
import stat
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from ._decoders import decode, span_of
from ._sides import channel_of
from ._sources import Source, as_floats, as_source
from ._tables import reading

AUDIO_SUFFIXES = frozenset(
    f".{suffix}"
    for family in (
        "wav wave bwf rf64 w64 flac ogg oga opus spx mp3 mp2 mpga aif aiff aifc au snd caf voc",
        "sph nist wv1 wv2 shn m4a m4b m4r aac 3ga amr awb gsm g722 qcp dss wma ac3 ape wv tta",
        "mp4 m4v mov 3gp 3gpp 3g2 webm weba mka mkv avi wmv asf flv mpg mpeg mts m2ts ogv ra",
        "rm mmf eac3",
    )
    for suffix in family.split()
)


def without_suffix(name: str) -> str:
    """Return a name without its extension, if that is one of audio."""
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in AUDIO_SUFFIXES else name


def read_audio(
    path: Any,
    *,
    side: str | int | None = None,
    start: float | None = None,
    end: float | None = None,
) -> tuple[np.ndarray, int]:
    """Read a WAV, FLAC, Ogg, MP3 or NIST SPHERE file or, with PyAV, what else a player plays.

    The format is told by the file's content.

    Parameters
    ----------
    path : path, bytes, binary file object or (waveform, sample_rate)
        A path may end in its side, as in ``"call.wav:B"``.
    side : {"A", "B"} or int, optional
        The channel to return; integers count from 0. By default, all of them.
    start, end : float, optional
        The span to return, in seconds. ``end`` may lie up to 0.5 s past the end of the file.

    Returns
    -------
    waveform : float32 ndarray of shape (n_samples,) or (n_samples, n_channels)
        Full scale is ±1. One-dimensional for a mono file, or when ``side`` is given.
    sample_rate : int

    Raises
    ------
    ValueError
        If the file is truncated, damaged or not audio, or lacks the side or the span.

    Examples
    --------
    >>> import spkverif as sv
    >>> path = sv.make_corpus(n_speakers=1, n_sessions=1, duration=1).path[0]
    >>> waveform, sample_rate = sv.read_audio(path, start=0.25, end=0.75)
    >>> waveform.shape, sample_rate
    ((4000,), 8000)
    """
    source, own_side = as_source(path, "the recording")
    name = source if isinstance(source, str) else "the recording"
    samples, rate = read_samples(source, name, start, end)
    with reading(name):
        channel = channel_of(side, own_side)
        if channel is not None and channel >= (n_channels := samples.shape[1]):
            raise ValueError(
                f"it has {n_channels} channel(s), so there is no side {own_side or side!r}."
            )
    is_several = channel is None and samples.shape[1] > 1
    return as_floats(samples if is_several else samples[:, channel or 0]), rate


def read_samples(
    source: Source, name: str, start: float | None = None, end: float | None = None
) -> tuple[np.ndarray, int]:
    """Return samples of shape (n_samples, n_channels) and their rate. Errors say `name`."""
    try:
        start, end = seconds(start), seconds(end)
        if isinstance(source, tuple):
            samples = source[0][span_of(start, end, source[1], len(source[0]))]
            return samples[:, None] if samples.ndim == 1 else samples, source[1]
        if isinstance(source, bytes):
            return decode(io.BytesIO(source), len(source), start, end)
        if not stat.S_ISREG((status := os.stat(source)).st_mode):
            raise ValueError("it is not a file (read_corpus lists the recordings of a folder)")
        with open(source, "rb") as file:
            return decode(file, status.st_size, start, end)
    except FileNotFoundError:
        raise FileNotFoundError(f"The audio file {name} does not exist.") from None
    except soundfile.LibsndfileError as error:
        cause = f"it is truncated, damaged or not audio ({error.error_string.rstrip('.')})"
        raise ValueError(f"Cannot read {name}: {cause}.") from None
    except (ValueError, ImportError) as error:
        kind = type(error) if isinstance(error, ImportError) else ValueError
        raise kind(f"Cannot read {name}: {error}.") from None


def seconds(time: Any) -> float | None:
    """Return a time as a number, or None for the ways in which a table leaves it out."""
    return None if pd.isna(time) or time == "" else float(time)


def rate_of(source: Source, name: str) -> int:
    """Return the sample rate, reading only the start of a file."""
    try:
        return read_samples(source, name, end=0.001)[1]
    except ValueError:
        return read_samples(source, name)[1]  # An empty file has no such span; damage raises again.
