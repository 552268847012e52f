"""One side of a recording at the model's rate, read in blocks so that length does not matter."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeVar

import numpy as np
import soundfile
import soxr

from ..core.lanes import read_only
from ..core.parallel import spans, thread_map
from ..io.audio import MAX_CHANNELS, read_audio
from .recordings import Recording, existing_paths

Result = TypeVar("Result")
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
_MAX_OVERSHOOT = 0.5


@dataclass(frozen=True)
class Audio:
    """Mono float32 samples, of which any span can be had."""

    recording: Recording
    rate: int
    n_samples: int
    read: Reader
    seconds: float  # of the source, which a distortion may have stretched
    other_side: "Audio | None" = None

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

    def map_frames(
        self, function: Callable[[np.ndarray, slice], Result], length: int, step: int, lead: int = 0
    ) -> list[Result]:
        """Call ``function(samples, frames)`` on blocks of frames, on threads.

        The samples start `lead` before the block's first frame.
        """

        def run(frames: slice) -> Result:
            last = (frames.stop - 1) * step + length
            return function(self.span(frames.start * step - lead, last), frames)

        return thread_map(run, spans(self.count_frames(length, step), BLOCK_SAMPLES // step))

    def is_constant(self) -> bool:
        """Whether all samples are equal."""
        level = self.read(0, 1)[0]
        blocks = spans(self.n_samples, BLOCK_SAMPLES)
        return all((self.read(block.start, block.stop) == level).all() for block in blocks)

    def holding(self, samples: np.ndarray) -> Self:
        """Give the same recording with these samples."""
        return replace(self, n_samples=len(samples), read=lambda first, last: samples[first:last])


def _file_rate(path: str) -> int:
    try:
        return read_audio(path, end=0.001)[1]
    except ValueError:
        return read_audio(path)[1]  # An empty file has no such span; real damage raises again.


def lowest_rate(recordings: Sequence[Recording]) -> int:
    """Give the lowest sample rate, reading only the start of each file."""
    rates = [_file_rate(path) for path in existing_paths(recordings)]
    return min(rates + [r.source[1] for r in recordings if not isinstance(r.source, str)])


def open_audio(recording: Recording, rate: int | None, with_other_side: bool = False) -> Audio:
    """Open a recording at `rate`, or at its own rate if that is None."""
    read, (n_samples, n_channels), own_rate = _open_source(recording)
    if not n_samples:
        raise ValueError(f"There are no samples in {recording.name}: it is empty. Remove it.")
    channel = _choose_channel(recording, n_channels)

    def side(column: int, hold: bool) -> Audio:
        def read_side(first: int, last: int) -> np.ndarray:
            return _as_floats(read(first, last)[:, column], recording)

        audio = Audio(recording, own_rate, n_samples, read_side, n_samples / own_rate)
        if rate not in (None, own_rate):
            return _resampled(audio, int(rate or 0), hold)
        if hold or n_samples <= MAX_HELD_SAMPLES:
            return audio.holding(read_side(0, n_samples))
        return audio

    audio = side(channel, hold=recording.distortion is not None)
    if recording.distortion is not None:
        # The copy keeps a distortion that works in place away from the user's array.
        distorted = recording.distortion(audio.read(0, audio.n_samples).copy(), audio.rate)
        audio = audio.holding(_as_floats(distorted, recording))
    if with_other_side and n_channels == 2:
        return replace(audio, other_side=side(1 - channel, hold=False))
    return audio


def _choose_channel(recording: Recording, n_channels: int) -> int:
    channel = recording.channel
    if not 1 <= n_channels <= MAX_CHANNELS:
        raise ValueError(
            f"There are {n_channels} channels in {recording.name}. A waveform has shape "
            "(n_samples, n_channels): transpose it."
        )
    if channel is None and n_channels > 1:
        raise ValueError(
            f"There are {n_channels} channels in {recording.name}, and they are never mixed. "
            "Choose one with a 'side' column (A or B) in the corpus, or pass waveform[:, 0]."
        )
    if channel is not None and channel >= n_channels:
        raise ValueError(
            f"There is no such side in {recording.name}: it has {n_channels} channel(s)."
        )
    return channel or 0


def _open_source(recording: Recording) -> tuple[Reader, tuple[int, ...], int]:
    """Give a reader of (n, n_channels) arrays, the shape of the whole, and its rate."""
    if isinstance(recording.source, str):
        if long_file := _open_long_file(recording.source, recording):
            return long_file
        samples, rate = read_audio(recording.source, start=recording.start, end=recording.end)
    else:
        samples, rate = recording.source
        samples = samples[_segment(recording, len(samples), rate)]
    samples = samples[:, None] if samples.ndim == 1 else samples
    return lambda first, last: samples[first:last], samples.shape, rate


def _open_long_file(path: str, recording: Recording) -> tuple[Reader, tuple[int, ...], int] | None:
    if os.path.getsize(path) < MAX_HELD_SAMPLES // 4:
        return None
    try:
        header = soundfile.info(path)
    except soundfile.LibsndfileError:
        return None  # `read_audio` knows more formats, and explains damage.
    # A FLAC stream of unknown length claims 2**63 - 1 frames.
    if header.format not in _SEEKABLE or not 0 < header.frames < 2**62:
        return None
    rate, segment = header.samplerate, _segment(recording, header.frames, header.samplerate)
    n_samples = segment.stop - segment.start
    if n_samples * header.channels <= MAX_HELD_SAMPLES:
        return None

    def read(first: int, last: int) -> np.ndarray:
        start, end = (segment.start + first) / rate, (segment.start + last) / rate
        return read_audio(path, start=start, end=end)[0].reshape(-1, header.channels)

    read(n_samples - 1, n_samples)  # refuses a false header before anything is sized by it
    return read, (n_samples, header.channels), rate


def _segment(recording: Recording, n_samples: int, rate: int) -> slice:
    if recording.start is None and recording.end is None:
        return slice(0, n_samples)
    seconds = n_samples / rate
    start, end = recording.start or 0.0, seconds if recording.end is None else recording.end
    if not (0 <= start < min(end, seconds) and end <= seconds + _MAX_OVERSHOOT):
        raise ValueError(f"start and end of {recording.name} are not a span of its {seconds:g} s.")
    return slice(round(start * rate), min(round(end * rate), n_samples))


def _as_floats(samples: np.ndarray, recording: Recording) -> np.ndarray:
    """Give contiguous, finite float32 samples, integers being scaled to ±1."""
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):
            samples = np.ascontiguousarray(samples, np.float32)
        if not -_MAX_AMPLITUDE < samples.min(initial=0) <= samples.max(initial=0) < _MAX_AMPLITUDE:
            raise ValueError(
                f"There are NaN, infinite or huge samples in {recording.name}. Repair or remove it."
            )
        return samples
    # No audio has 64 bits: such arrays come from lists, or from arithmetic on 16-bit samples.
    full_scale = 2 ** (15 if samples.itemsize == 8 else 8 * samples.itemsize - 1)
    floats = np.multiply(samples, np.float32(1 / full_scale), dtype=np.float32)
    return floats - 1 if samples.dtype.kind == "u" else floats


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
