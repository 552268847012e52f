"""Bundles: arrays or containers with equally many rows, nested in tuples and dicts.

Scorers keep their embedded recordings and their enrolled speakers as bundles, so that choosing
and joining rows is written once, here.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .containers import Features, Statistics, Vectors, take

Bundle = Any


@dataclass(frozen=True, eq=False)
class Partition:
    """Rows that are shared out among bundles of unlike shapes, in order."""

    part_of: np.ndarray  # (n_rows,)
    parts: dict[int, Bundle]  # only those with rows


def n_rows(bundle: Bundle) -> int:
    """Count the rows."""
    if isinstance(bundle, dict | tuple):
        return n_rows(next(iter(bundle.values() if isinstance(bundle, dict) else bundle)))
    return len(bundle.part_of if isinstance(bundle, Partition) else bundle)


def take_rows(bundle: Bundle, rows: np.ndarray) -> Bundle:
    """Choose rows by index."""
    if isinstance(bundle, dict):
        return {name: take_rows(part, rows) for name, part in bundle.items()}
    if isinstance(bundle, tuple):
        return tuple(take_rows(part, rows) for part in bundle)
    if isinstance(bundle, Partition):
        part_of, parts = bundle.part_of[rows], {}
        for key in np.unique(part_of).tolist():
            positions = np.searchsorted(np.flatnonzero(bundle.part_of == key), rows[part_of == key])
            parts[key] = take_rows(bundle.parts[key], positions)
        return Partition(part_of, parts)
    return take(bundle, rows)


def join_rows(first: Bundle, second: Bundle) -> Bundle:
    """Put the rows of one bundle of arrays after those of another."""
    if isinstance(first, dict):
        return {name: join_rows(part, second[name]) for name, part in first.items()}
    if isinstance(first, tuple):
        return tuple(map(join_rows, first, second))
    if isinstance(first, Partition):
        both = {
            key: join_rows(part, second.parts[key])
            for key, part in first.parts.items()
            if key in second.parts
        }
        return Partition(np.r_[first.part_of, second.part_of], first.parts | second.parts | both)
    return np.concatenate([first, second])


def detached(bundle: Bundle) -> Bundle:
    """Copy the data, so that a model which keeps them depends on no file or array of the user's."""
    if isinstance(bundle, dict):
        return {name: detached(part) for name, part in bundle.items()}
    if isinstance(bundle, tuple):
        return tuple(map(detached, bundle))
    if isinstance(bundle, Statistics):
        return Statistics(bundle.counts.copy(), np.array(bundle.sums), bundle.ubm)
    if isinstance(bundle, np.ndarray | Vectors) and bundle.dtype.kind in "fiu":
        return np.array(bundle)
    if isinstance(bundle, Features) or (
        isinstance(bundle, list) and isinstance(bundle[0], np.ndarray)
    ):
        return [np.array(frames) for frames in bundle]
    raise TypeError(
        "A Z-norm cohort cannot be kept as audio files. Put FrontEnd() before the normaliser, "
        "or the normaliser inside ByCondition."
    )
