"""Choosing one channel of a recording. Channels are never mixed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._compute.parallel import spans

SIDES = {"a": "A", "b": "B", "left": "A", "right": "B", "": None}
_ENDINGS = (":a", ":b")
_FRAME_SECONDS = 0.1
_FRAMES_PER_BLOCK = 32
_FRAMES_COMPARED = 16


def split_side(entry: str) -> tuple[str, str | None]:
    """Split "dir/segment.sph:a" into "dir/segment.sph" and "A"."""
    return (entry[:-2], entry[-1].upper()) if entry[-2:].lower() in _ENDINGS else (entry, None)


def with_side(name: str, side: str | None) -> str:
    """Join "segment" and "A" to the id "segment:a", unless it has a side already."""
    return f"{name}:{side.lower()}" if side and not name.endswith(_ENDINGS) else name


def channel_of(side: Any, in_path: str | None = None) -> int | None:
    """Return a side as a column number, or None if neither it nor its path names one."""
    if in_path:
        if channel_of(side) not in (None, channel_of(in_path)):
            raise ValueError(f"its path ends in :{in_path}, but its side is {side!r}")
        side = in_path
    if isinstance(side, str) and (word := side.strip().lower()) in SIDES:
        return {"A": 0, "B": 1, None: None}[SIDES[word]]
    if pd.isna(side):
        return None
    # As text, "1" could be either side: sph2pipe counts from 1 and Kaldi from 0.
    if isinstance(side, int | float | np.number) and side >= 0 and float(side).is_integer():
        return int(side)
    raise ValueError(f"side must be 'A', 'B' or an integer from 0, not {side!r}")


def talker_channel(read: Callable[[int, int], np.ndarray], n_samples: int, rate: int) -> int | None:
    """Return the loudest channel if no other holds a sound of its own, and otherwise None.

    ``read(first, last)`` gives samples of shape (last - first, n_channels).
    """
    size = min(round(_FRAME_SECONDS * rate), n_samples)

    def frames(at: slice) -> np.ndarray:
        """Without their offset, of shape (n_channels, n_frames, size)."""
        samples = np.array(read(at.start * size, at.stop * size).T, np.float32, order="C")
        samples = samples.reshape(len(samples), -1, size)
        return samples - samples.mean(axis=2, keepdims=True)

    blocks = map(frames, spans(n_samples // size, _FRAMES_PER_BLOCK))
    levels = np.sqrt(np.hstack([np.vecdot(block, block) for block in blocks]), dtype=np.float64)
    loudest = int(np.vecdot(levels, levels).argmax())
    main = levels[loudest]
    for channel, other in enumerate(levels):
        if channel != loudest and not _is_idle(other, main):
            rows = np.argsort(-other)[:_FRAMES_COMPARED].tolist()
            loud = np.hstack([frames(slice(row, row + 1))[[loudest, channel]] for row in rows])
            if not _follows(other, main, _likeness(loud)):
                return None
    return loudest


def _is_idle(levels: np.ndarray, main: np.ndarray) -> bool:
    """Whether a channel stays 50 dB below the main one, or 20 dB as a steady hiss or hum."""
    *rest, peak = np.sort(levels)
    if len(rest) >= 9 and peak > 3 * rest[-1]:  # One frame alone is a click, not a talker.
        peak = rest[-1]
    return bool(peak <= main.max() * (0.1 if peak <= 2 * np.median(levels) else 0.003))


def _likeness(pair: np.ndarray) -> float:
    """The size of the correlation of frames (2, n_frames, size), at the best delay."""
    first, second = np.fft.rfft(pair)
    products = np.fft.irfft(np.sum(first * second.conj(), axis=0), pair.shape[2])
    scale = np.prod(np.linalg.norm(pair.reshape(2, -1).astype(np.float64), axis=1))
    return float(np.abs(products).max() / scale) if scale else 0.0


def _follows(levels: np.ndarray, main: np.ndarray, likeness: float) -> bool:
    """Whether a channel is the main one again, or a second microphone on the same talker."""
    gain = levels @ main / (main @ main)
    if likeness > 0.8:  # A faint copy lies on its input's own hiss.
        levels = np.sqrt(levels**2 - max(levels.min() ** 2 - (gain * main.min()) ** 2, 0))
    # With crosstalk the waveforms are alike too, but the balance swings when the turn passes.
    own_turns = (levels > 4 * gain * main) & (levels > levels.max() / 4)
    if own_turns.any() or likeness < 0.12:
        return False
    # A room makes waveforms and levels differ together. Levels alone differ between two talkers.
    leeway = min(0.1 + 0.6 * max(1 - likeness**2, 0) ** 0.5, 0.5)
    # Over a second the room evens out, while turns do not. Faint likeness needs the closer fit.
    slow, slow_main = (np.sqrt(np.convolve(own**2, np.ones(10))) for own in (levels, main))
    slow_leeway = 0.45 if likeness >= 0.3 else 0.25
    return _fits(levels, main, leeway, 0.02) and _fits(slow, slow_main, slow_leeway)


def _fits(levels: np.ndarray, main: np.ndarray, leeway: float, floor: float = 0.0) -> bool:
    """Whether a multiple of `main` leaves no more than `leeway` of the swing of `levels`."""
    rest = levels - levels @ main / (main @ main) * main
    return bool(rest.std() <= leeway * levels.std() + floor * levels.mean())
