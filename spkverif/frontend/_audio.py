"""One side of a recording at the model's rate, read in blocks so that length does not matter."""

import copy
import math
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import soundfile
import soxr

from .._compute.arrays import read_only
from .._compute.parallel import spans, thread_map
from ..compose.reading import current
from ..io._decoders import span_of
from ..io._sides import talker_channel
from ..io._sources import as_floats
from ..io.audio import rate_of, read_samples
from .recordings import Recording, existing_paths

Reader = Callable[[int, int], np.ndarray]

BLOCK_SAMPLES = 2**18
# Longer audio is read again on each pass over it.
MAX_HELD_SAMPLES = 2**24
# Formats in which seeking is quick and exact.
_SEEKABLE = frozenset({"WAV", "WAVEX", "RF64", "W64", "FLAC", "NIST", "AIFF", "AU", "CAF"})
# Beyond this, a power spectrum overflows float32.
_MAX_AMPLITUDE = 1e12
# Several times the reach of soxr's filter, in samples at the lower rate.
_RESAMPLING_MARGIN = 1024


@dataclass(eq=False)
class Audio:
    """Mono float32 samples, of which any span can be had."""

    recording: Recording
    rate: int
    n_samples: int
    read: Reader
    seconds: float  # of the source, which a distortion may have stretched
    other_side: Audio | None = None
    _found: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def once[Result](self, measure: Callable[..., Result], *settings: Hashable) -> Result:
        """Give ``measure(self, *settings)``, which all who analyse this audio share."""
        if (key := (measure, *settings)) not in self._found:
            self._found[key] = measure(self, *settings)
        return self._found[key]  # type: ignore[no-any-return]

    def span(self, first: int, last: int) -> np.ndarray:
        """Give samples `first` to `last`, with zeros outside the recording."""
        low, high = max(first, 0), min(last, self.n_samples)
        if (low, high) == (first, last):
            return read_only(self.read(first, last))
        padded = np.zeros(last - first, np.float32)
        if low < high:
            padded[low - first : high - first] = self.read(low, high)
        return read_only(padded)

    def count_frames(self, length: int, step: int) -> int:
        """Count whole frames, of which there must be one."""
        if self.n_samples < length:
            raise ValueError(
                f"There is too little audio in {self.recording.name}: it is too short for one "
                f"frame ({self.n_samples} samples at {self.rate} Hz, of {length}). Remove it."
            )
        return 1 + (self.n_samples - length) // step

    def map_frames[Result](
        self, function: Callable[[np.ndarray, slice], Result], length: int, step: int, lead: int = 0
    ) -> list[Result]:
        """Call ``function(samples, frames)`` on blocks of frames, on threads.

        The samples start `lead` before the block's first frame.
        """

        def run(frames: slice) -> Result:
            last = (frames.stop - 1) * step + length
            return function(self.span(frames.start * step - lead, last), frames)

        blocks = spans(self.count_frames(length, step), BLOCK_SAMPLES // step)
        return thread_map(run, blocks) if len(blocks) > 1 else [run(blocks[0])]

    def is_constant(self) -> bool:
        """Whether all samples are equal."""
        level = self.read(0, 1)[0]
        # The start alone settles it for most recordings.
        blocks = [slice(0, min(self.n_samples, 2048)), *spans(self.n_samples, BLOCK_SAMPLES)]
        return all((self.read(block.start, block.stop) == level).all() for block in blocks)

    def holding(self, samples: np.ndarray) -> Self:
        """Give the same recording with these samples."""
        return replace(self, n_samples=len(samples), read=lambda first, last: samples[first:last])


def rates_of(recordings: Sequence[Recording]) -> list[int]:
    """Give each recording's sample rate, reading only the start of each file."""
    known = reading.kept.setdefault(rates_of, {}) if (reading := current.get()) else {}
    known |= {path: rate_of(path, path) for path in existing_paths(recordings) if path not in known}
    return [
        known[r.source] if isinstance(r.source, str) else rate_of(r.source, r.name)
        for r in recordings
    ]


def lowest_rate(recordings: Sequence[Recording]) -> int:
    """Give the lowest of `rates_of`."""
    return min(rates_of(recordings))


class Decoded:
    """A span of a file that is decoded when first needed, and resampled once for each rate."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.lock = threading.Lock()  # for the rows that share it
        self._sides: dict[tuple[int, int], Audio] = {}

    @cached_property
    def opened(self) -> tuple[Reader, tuple[int, ...], int, int]:
        """A reader of all channels, their shape, their rate, and the channel that is meant."""
        read, shape, rate = _open_source(self.recording)
        if not shape[0]:
            name = self.recording.name
            raise ValueError(f"There are no samples in {name}: it is empty. Remove it.")
        return read, shape, rate, _choose_channel(self.recording, read, shape, rate)

    def side(self, column: int, rate: int, hold: bool = False) -> Audio:
        """Give one channel at `rate`; with `hold`, in memory however long it is."""
        if (column, rate) in self._sides:
            return self._sides[column, rate]
        recording, (read, (n_samples, _), own_rate, _) = self.recording, self.opened

        def read_side(first: int, last: int) -> np.ndarray:
            return _as_floats(read(first, last)[:, column], recording)

        audio = Audio(recording, own_rate, n_samples, read_side, n_samples / own_rate)
        if rate != own_rate:
            audio = _resampled(audio, rate, hold)
        elif hold or n_samples <= MAX_HELD_SAMPLES:
            audio = audio.holding(read_side(0, n_samples))
        return self._sides.setdefault((column, rate), audio)


class OpenRecording:
    """One row's audio, distorted once for each rate. Rows of one span may share `decoded`."""

    def __init__(self, recording: Recording, decoded: Decoded | None = None) -> None:
        self.recording, self._decoded = recording, decoded or Decoded(recording)
        self._by_rate: dict[int, Audio] = {}

    def at(self, rate: int | None, with_other_side: bool = False) -> Audio:
        """Give the audio at `rate`, or at its own rate if that is None."""
        recording, decoded = self.recording, self._decoded
        with decoded.lock:
            _, (_, n_channels), own_rate, channel = decoded.opened
            rate, distortion = rate or own_rate, recording.distortion
            side = decoded.side(channel, rate, hold=distortion is not None)
            has_other = with_other_side and n_channels == 2 and recording.channel is not None
            other_side = decoded.side(1 - channel, rate) if has_other else None
        if (audio := self._by_rate.get(rate)) is None:
            audio = replace(side, recording=recording)
            if distortion is not None:
                # The copy keeps a distortion that works in place away from the user's array.
                distorted = distortion(audio.read(0, audio.n_samples).copy(), rate)
                audio = audio.holding(_as_floats(distorted, recording))
            self._by_rate[rate] = audio
        if other_side is not None:
            audio = copy.copy(audio)  # which shares what was found
            audio.other_side = other_side
        return audio


def open_audio(recording: Recording, rate: int | None, with_other_side: bool = False) -> Audio:
    """Open a recording for one analysis; see `OpenRecording.at`."""
    return OpenRecording(recording).at(rate, with_other_side)


def _choose_channel(recording: Recording, read: Reader, shape: tuple[int, ...], rate: int) -> int:
    channel, (n_samples, n_channels) = recording.channel, shape
    if channel is None and n_channels > 1:
        channel = talker_channel(lambda *span: _as_floats(read(*span), recording), n_samples, rate)
        if channel is None:
            alone = (
                repr(f"{recording.source}:A")
                if isinstance(recording.source, str)
                else "read_audio(recording, side='A')"
            )
            raise ValueError(
                f"The {n_channels} channels of {recording.name} hold different sounds, as in a "
                "call with a talker on each side, and are never mixed. Choose A or B: pass "
                f"{alone}, or give the corpus a 'side' column."
            )
    if channel is not None and channel >= n_channels:
        raise ValueError(
            f"There is no such side in {recording.name}: it has {n_channels} channel(s)."
        )
    return channel or 0


def _open_source(recording: Recording) -> tuple[Reader, tuple[int, ...], int]:
    """Give a reader of (n, n_channels) arrays, the shape of the whole, and its rate."""
    source = recording.source
    if isinstance(source, str) and (long_file := _open_long_file(source, recording)):
        return long_file
    name = source if isinstance(source, str) else recording.name
    samples, rate = read_samples(source, name, recording.start, recording.end)
    return lambda first, last: samples[first:last], samples.shape, rate


def _open_long_file(path: str, recording: Recording) -> tuple[Reader, tuple[int, ...], int] | None:
    if os.path.getsize(path) < MAX_HELD_SAMPLES // 4:
        return None
    try:
        with soundfile.SoundFile(path) as header:
            is_seekable = header.format in _SEEKABLE and header.seekable()
            rate, n_frames, n_channels = header.samplerate, header.frames, header.channels
        segment = span_of(recording.start, recording.end, rate, n_frames)
    except soundfile.LibsndfileError, TypeError, ValueError:
        return None  # `read_samples` knows more formats, and explains what is wrong.
    # A FLAC stream of unknown length claims 2**63 - 1 frames.
    if not is_seekable or n_frames >= 2**62:
        return None
    n_samples = segment.stop - segment.start
    if n_samples * n_channels <= MAX_HELD_SAMPLES:
        return None

    def read(first: int, last: int) -> np.ndarray:
        start, end = (segment.start + first) / rate, (segment.start + last) / rate
        return read_samples(path, path, start, end)[0]

    read(n_samples - 1, n_samples)  # refuses a false header before anything is sized by it
    return read, (n_samples, n_channels), rate


def _as_floats(samples: np.ndarray, recording: Recording) -> np.ndarray:
    """Give contiguous, finite float32 samples, integers being scaled to ±1."""
    floats = as_floats(samples)
    if not -_MAX_AMPLITUDE < floats.min(initial=0) <= floats.max(initial=0) < _MAX_AMPLITUDE:
        raise ValueError(
            f"There are NaN, infinite or huge samples in {recording.name}. Repair or remove it."
        )
    return floats


def _resample_span(source: Audio, rate: int, first: int, last: int) -> np.ndarray:
    # Blocks are cut where the two sample grids coincide, so they join without a seam.
    common = math.gcd(rate, source.rate)
    period, source_period = rate // common, source.rate // common
    margin = -(-_RESAMPLING_MARGIN // min(period, source_period))
    low, high = first // period - margin, -(-last // period) + margin
    samples = soxr.resample(
        source.span(low * source_period, high * source_period), source.rate, rate
    )
    return np.asarray(samples[first - low * period : last - low * period])


def _resampled(source: Audio, rate: int, hold: bool) -> Audio:
    n_samples = max(1, int(source.n_samples * rate / source.rate + 0.5))
    read = partial(_resample_span, source, rate)
    if source.is_constant():
        # Ringing at the ends would make a constant offset pass for sound.
        level = source.read(0, 1)
        return replace(source, rate=rate).holding(np.broadcast_to(level, n_samples))
    audio = replace(source, rate=rate, n_samples=n_samples, read=read)
    if n_samples > MAX_HELD_SAMPLES and not hold:
        return audio
    blocks = spans(n_samples, BLOCK_SAMPLES * min(rate, source.rate) // source.rate)
    return audio.holding(np.concatenate(thread_map(lambda b: read(b.start, b.stop), blocks)))
