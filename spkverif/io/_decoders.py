"""Decoding an audio file: by libsndfile where it can, and otherwise by PyAV."""

import io
import os
import re
from typing import Any, BinaryIO

import numpy as np
import soundfile

from ._headers import check_container, padded_mp3, read_sphere_header
from ._sources import MAX_CHANNELS, MAX_RATE, MIN_RATE

MAX_SAMPLES = 2**31
# libsndfile tries MP4, Matroska and AAC as MP3 if so named, and takes a VOC's headers for samples.
_FOR_PYAV = re.compile(rb"(?s)....ftyp|\x1aE\xdf\xa3|\xff[\xf1\xf9]|Creative Voi")
_UNKNOWN_LENGTH = 2**63 - 1
_TOO_FEW = "it is truncated: it holds fewer samples than its header claims"
# Lists round their times, so a segment may end a little after its recording. Kaldi allows this.
_MAX_OVERSHOOT = 0.5
_MAX_PADDING = 0.25  # seconds that a header counts but a decoder drops
# FFmpeg's names. Left to guess among all formats, it would follow playlists to files and hosts.
_STATE_AUDIO_LENGTH = ("mov", "flac", "ape", "wv", "tta", "caf", "rm")
_STATE_PACKET_SIZES = ("voc", "rm", "mmf")
_STATE_WHOLE_LENGTH = ("matroska", "flv")  # that of the longest stream, which may be a video
_PLAYED = ",".join(_STATE_AUDIO_LENGTH + _STATE_PACKET_SIZES + _STATE_WHOLE_LENGTH) + (
    ",wav,w64,aiff,au,nistsphere,ogg,mp3,aac,loas,amr,gsm,g722,qcp,dss,shn,asf,avi,ac3,eac3,dts"
    ",mpeg,mpegts"
)


class _NeedsPyAV(ImportError, ValueError):
    """Without PyAV, a file in another format cannot be told from one that is not audio."""


def decode(
    file: BinaryIO, size: int, start: float | None, end: float | None
) -> tuple[np.ndarray, int]:
    """Return float32 samples of shape (n_samples, n_channels), and their rate."""
    if not size:
        raise ValueError("the file is empty")
    head, n_claimed = file.read(12), 0
    if _FOR_PYAV.match(head):
        return _decode_with_av(file, start, end)
    if head.startswith(b"NIST_1A"):
        header = read_sphere_header(file)
        rate, n_channels = header.get("sample_rate", 0), header.get("channel_count", 1)
        n_claimed = header.get("sample_count", 0)
        if file.read(5) == b"ajkg\x02" and n_claimed:
            from ._shorten import decode_shorten

            _check_layout(rate, n_channels)
            span = span_of(start, end, rate, n_claimed)
            _check_size(span.stop * n_channels)
            samples = decode_shorten(file.read(), span.stop, n_channels)
            return samples[span] * np.float32(1 / 32768), rate
    file = check_container(file, head, size)
    file.seek(0)
    name = None if isinstance(file, io.BytesIO) else file.name
    try:
        sound = soundfile.SoundFile(
            (name if os.name == "nt" else os.fsencode(name)) if name else file
        )
    except soundfile.LibsndfileError, TypeError:  # the second for the name *.raw
        return _decode_with_av(file, start, end, n_claimed)
    with sound:
        # libsndfile misjudges the length of a streamed FLAC, and of MPEG audio but a plain MP3.
        is_mp3 = (sound.format, sound.subtype) == ("MP3", "MPEG_LAYER_III")
        if (sound.subtype.startswith("MPEG") and not is_mp3) or sound.frames == _UNKNOWN_LENGTH:
            return _decode_with_av(file, start, end)
        if n_claimed > sound.frames:
            raise ValueError(_TOO_FEW)
        return _decode_with_libsndfile(sound, file, size, start, end, n_claimed or sound.frames)


def _decode_with_libsndfile(
    sound: soundfile.SoundFile,
    file: BinaryIO,
    size: int,
    start: float | None,
    end: float | None,
    n_frames: int,
) -> tuple[np.ndarray, int]:
    rate, n_channels, position = sound.samplerate, sound.channels, file.tell()
    _check_layout(rate, n_channels)
    if sound.format == "MP3" and (padded := padded_mp3(file, rate)):
        samples = soundfile.read(padded[0], dtype="float32", always_2d=True)[0][padded[1] :]
        return samples[span_of(start, end, rate, len(samples))].copy(), rate
    file.seek(position)  # libsndfile may be reading through this very object.
    span = span_of(start, end, rate, n_frames)
    # Frames of these codecs lean on earlier ones, so what directly follows a seek is wrong.
    run_up = 2 * rate if sound.format in ("MP3", "OGG") else 0
    first = max(span.start - run_up, 0) if sound.seekable() else 0
    _check_size((span.stop - first) * n_channels)
    if first:
        sound.seek(first)
    # The header is believed only as far as the size of the file makes it plausible.
    step = max(2**22, 64 * size) // n_channels
    blocks = []
    for position in range(first, max(span.stop, 1), step):
        wanted = min(step, span.stop - position)
        blocks.append(sound.read(wanted, dtype="float32", always_2d=True))
        if len(blocks[-1]) < wanted:
            raise ValueError(_TOO_FEW)
    return (blocks[0] if len(blocks) == 1 else np.concatenate(blocks))[span.start - first :], rate


def _decode_with_av(
    file: BinaryIO, start: float | None, end: float | None, n_claimed: int = 0
) -> tuple[np.ndarray, int]:
    try:
        import av
    except ImportError:
        raise _NeedsPyAV(
            "it is truncated, not audio, or in a format that needs PyAV. That is the extra "
            'spkverif[av]: pip install "av"'
        ) from None

    blocks, n_frames, reached = [], 0, 0.0
    packet: Any
    file.seek(0)
    try:
        with av.open(file, "r", container_options={"format_whitelist": _PLAYED}) as container:
            if not container.streams.audio:
                raise ValueError("it is truncated or has no audio stream")
            stream = container.streams.audio[0]
            if stream.codec_context is None:  # PyAV 14 would crash
                raise ValueError("it is damaged, or its codec is unknown")
            # Interleaved, since PyAV can crash on planes of eight channels or more.
            to_float = av.AudioResampler(format="flt")
            least, timed = _stated_length(container, stream)
            for packet in container.demux(timed):
                if packet.is_corrupt and container.format.name in _STATE_PACKET_SIZES:
                    raise ValueError(_TOO_FEW)
                if packet.pts is not None:
                    reached = max(reached, (packet.pts + (packet.duration or 0)) * packet.time_base)
                for frame in packet.decode() if packet.stream is stream else ():
                    rate, n_channels = frame.sample_rate, frame.layout.nb_channels
                    _check_layout(rate, n_channels)
                    floats = to_float.resample(frame)
                    blocks += [own.to_ndarray().reshape(own.samples, -1) for own in floats]
                    n_frames += frame.samples
                    _check_size(n_frames * n_channels)
                if blocks and end is not None and n_frames > end * rate:
                    break
            else:
                if blocks and (max(reached, n_frames / rate) < least or n_frames < n_claimed):
                    raise ValueError(_TOO_FEW)
    except (av.FFmpegError, OSError) as error:
        raise ValueError(f"it is truncated, damaged or not audio ({error.strerror})") from None
    if not blocks:
        raise ValueError("it is truncated or holds no samples")
    return np.concatenate(blocks)[span_of(start, end, rate, n_frames)], rate


def _stated_length(container: Any, stream: Any) -> tuple[float, list[Any]]:
    """Return the least seconds that a header promises, and the streams that must fill them."""
    name = container.format.name.split(",")[0]
    # These state no length for a stream, so one that FFmpeg gives is a guess from the bit rate.
    if name in _STATE_WHOLE_LENGTH and not stream.duration:
        return (container.duration or 0) / 1e6 - _MAX_PADDING, list(container.streams)
    stated = (stream.duration or 0) * stream.time_base if name in _STATE_AUDIO_LENGTH else 0
    return stated - _MAX_PADDING, [stream]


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


def span_of(start: float | None, end: float | None, rate: int, n_frames: int) -> slice:
    """Return the frames from `start` to `end`, in seconds."""
    if start is None and end is None:
        return slice(0, n_frames)
    duration = n_frames / rate
    start, end = start or 0.0, duration if end is None else end
    if not (0 <= start < min(end, duration) and end <= duration + _MAX_OVERSHOOT):
        raise ValueError(
            f"start={start:g} and end={end:g} are not a span of its {duration:g} seconds"
        )
    last = min(round(end * rate), n_frames)
    return slice(min(round(start * rate), max(last - 1, 0)), last)
