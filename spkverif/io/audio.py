"""Reading audio files."""

import math
import os
import stat
from numbers import Integral
from typing import BinaryIO

import numpy as np
import soundfile

from ._headers import check_container, padded_mp3, read_sphere_header

AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".sph", ".nist", ".wv1", ".wv2"}
    | {".m4a", ".mp4", ".aac", ".webm", ".aif", ".aiff", ".au", ".caf", ".w64"}
)
MIN_RATE, MAX_RATE = 1000, 768_000
MAX_CHANNELS = 256
MAX_SAMPLES = 2**31
_AAC_MAGIC = (b"\xff\xf1", b"\xff\xf9")
_UNKNOWN_LENGTH = 2**63 - 1
# Lists round their times, so a segment may end a little after its recording. Kaldi allows this.
_MAX_OVERSHOOT = 0.5


def read_audio(
    path: str | os.PathLike,
    *,
    side: str | int | None = None,
    start: float | None = None,
    end: float | None = None,
) -> tuple[np.ndarray, int]:
    """Read a WAV, FLAC, Ogg, MP3, NIST SPHERE or M4A file.

    The format is told by the file's content. M4A needs the ``av`` package.

    Parameters
    ----------
    path : str or path-like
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
    """
    path = os.fspath(path)
    try:
        status = os.stat(path)
    except FileNotFoundError:
        raise FileNotFoundError(f"The audio file {path} does not exist.") from None
    try:
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a file (read_corpus lists the recordings of a folder)")
        if status.st_size == 0:
            raise ValueError("the file is empty")
        with open(path, "rb") as file:
            samples, rate = _decode(file, status.st_size, _seconds(start), _seconds(end))
        return _pick_channel(samples, side), rate
    except soundfile.LibsndfileError as error:
        cause = f"it is truncated, damaged or not audio ({error.error_string.rstrip('.')})"
    except ValueError as error:
        cause = str(error)
    raise ValueError(f"Cannot read {path}: {cause}.")


def _seconds(time: float | None) -> float | None:
    """NaN is how a table leaves a time out."""
    return None if time is None or math.isnan(time) else float(time)


def _decode(
    file: BinaryIO, size: int, start: float | None, end: float | None
) -> tuple[np.ndarray, int]:
    head = file.read(12)
    if head[4:8] == b"ftyp" or head[:4] == b"\x1aE\xdf\xa3" or head[:2] in _AAC_MAGIC:
        return _decode_with_av(file, head, start, end)
    if not head.startswith(b"NIST_1A"):
        mended = check_container(file, head[:4], size)
        return _decode_with_libsndfile(file, size, start, end, mended=mended)
    header = read_sphere_header(file, size)
    _check_layout(header.rate, header.n_channels)
    if not header.shortened or header.n_frames is None:
        return _decode_with_libsndfile(file, size, start, end, n_frames=header.n_frames)

    from ._shorten import decode_shorten

    first, last = _span(start, end, header.rate, header.n_frames, header.n_channels)
    _check_size(last * header.n_channels)
    file.seek(header.size)
    samples = decode_shorten(file.read(), last, header.n_channels)
    return samples[first:] * np.float32(1 / 32768), header.rate


def _decode_with_libsndfile(
    file: BinaryIO,
    size: int,
    start: float | None,
    end: float | None,
    *,
    n_frames: int | None = None,
    mended: BinaryIO | None = None,
) -> tuple[np.ndarray, int]:
    name = file.name if os.name == "nt" else os.fsencode(file.name)
    with soundfile.SoundFile(mended or name) as sound:
        rate, n_channels = sound.samplerate, sound.channels
        _check_layout(rate, n_channels)
        if sound.frames == _UNKNOWN_LENGTH:  # libsndfile fails at the end of a streamed FLAC.
            return _decode_with_av(file, b"", start, end)
        if sound.format == "MP3" and (padded := padded_mp3(file, rate)):
            samples = soundfile.read(padded[0], dtype="float32", always_2d=True)[0][padded[1] :]
            return samples[slice(*_span(start, end, rate, *samples.shape))].copy(), rate
        first, last = _span(start, end, rate, n_frames or sound.frames, n_channels)
        # Frames of these codecs lean on earlier ones, so what directly follows a seek is wrong.
        run_up = min(first, 2 * rate) if sound.format in ("MP3", "OGG") else 0
        if first > run_up:
            sound.seek(first - run_up)
        # The header is believed only as far as the size of the file makes it plausible.
        step = max(2**22, 64 * size) // n_channels
        blocks = []
        for position in range(first - run_up, max(last, 1), step):
            wanted = min(step, last - position)
            blocks.append(sound.read(wanted, dtype="float32", always_2d=True))
            if len(blocks[-1]) < wanted:
                raise ValueError("it is truncated: it holds fewer samples than its header claims")
    return (blocks[0] if len(blocks) == 1 else np.concatenate(blocks))[run_up:], rate


def _decode_with_av(
    file: BinaryIO, head: bytes, start: float | None, end: float | None
) -> tuple[np.ndarray, int]:
    try:
        import av
    except ImportError:
        raise ImportError(f'Reading {file.name} needs PyAV: pip install "av"') from None

    # Left to guess the format, FFmpeg would follow playlists to other files and hosts.
    formats = {"format_whitelist": "mov,matroska,aac,mp3,flac,ogg"}
    blocks, n_frames = [], 0
    file.seek(0)
    try:
        with av.open(file, "r", options=formats) as container:
            if not container.streams.audio:
                raise ValueError("it has no audio stream")
            stream = container.streams.audio[0]
            to_float = av.AudioResampler(format="fltp")
            for frame in container.decode(stream):
                rate, n_channels = frame.sample_rate, frame.layout.nb_channels
                _check_layout(rate, n_channels)
                blocks += [part.to_ndarray().T for part in to_float.resample(frame)]
                n_frames += frame.samples
                _check_size(n_frames * n_channels)
                if end is not None and n_frames > end * rate:
                    break
            else:
                stated = float((stream.duration or 0) * (stream.time_base or 0))
                if blocks and head[4:8] == b"ftyp" and n_frames / rate < stated - 0.25:
                    raise ValueError(f"it is truncated: its header claims {stated:.1f} s")
    except (av.FFmpegError, OSError) as error:
        raise ValueError(f"it is truncated, damaged or not audio ({error.strerror})") from None
    if not blocks:
        raise ValueError("it is truncated or holds no samples")
    first, last = _span(start, end, rate, n_frames, n_channels)
    return np.concatenate(blocks)[first:last], rate


def _check_layout(rate: int, n_channels: int) -> None:
    if not (MIN_RATE <= rate <= MAX_RATE and 1 <= n_channels <= MAX_CHANNELS):
        raise ValueError(
            f"its header claims {n_channels} channel(s) at {rate} Hz; the limits are "
            f"{MAX_CHANNELS} channels and {MIN_RATE} to {MAX_RATE} Hz"
        )


def _check_size(n_samples: int) -> None:
    if n_samples > MAX_SAMPLES:
        raise ValueError(
            f"it claims {n_samples} samples, over the limit of {MAX_SAMPLES} for one read; "
            "if the header is right, read it in parts with start and end"
        )


def _span(
    start: float | None, end: float | None, rate: int, n_frames: int, n_channels: int
) -> tuple[int, int]:
    """The first frame to read and the one after the last."""
    first, last = 0, n_frames
    if start is not None or end is not None:
        duration = n_frames / rate
        start, end = start or 0.0, duration if end is None else end
        if not (0 <= start < min(end, duration) and end <= duration + _MAX_OVERSHOOT):
            raise ValueError(
                f"start={start:g} and end={end:g} are not a span of its {duration:g} seconds"
            )
        first, last = round(start * rate), min(round(end * rate), n_frames)
    _check_size((last - first) * n_channels)
    return min(first, max(last - 1, 0)), last


def _pick_channel(samples: np.ndarray, side: str | int | None) -> np.ndarray:
    n_channels = samples.shape[1]
    if side is None:
        return samples[:, 0] if n_channels == 1 else np.ascontiguousarray(samples)
    index = {"A": 0, "B": 1}.get(side.upper()) if isinstance(side, str) else side
    if not isinstance(index, Integral):
        raise ValueError(f"side must be 'A', 'B' or a channel number from 0, not {side!r}")
    if not 0 <= int(index) < n_channels:
        raise ValueError(f"it has {n_channels} channel(s), so there is no side {side!r}")
    return np.ascontiguousarray(samples[:, int(index)])
