"""Bundles: arrays or containers with equally many rows, nested in tuples and dicts.

Scorers keep their embedded recordings and their enrolled speakers as bundles, so that choosing
and joining rows is written once, here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from .data import Features, Statistics, Vectors, are_all, take

#: What a bundle can be. Each scorer narrows it, as in ``Scorer[np.ndarray, np.ndarray]``.
type Rows = (
    np.ndarray
    | Features
    | Statistics
    | Vectors
    | list[np.ndarray]
    | Partition
    | tuple[Any, ...]
    | dict[str, Any]
)
#: The bundle of a scorer whose class is not known, such as a wrapper's member.
type Bundle = Any


@dataclass(frozen=True, eq=False)
class Partition:
    """Rows that are shared out among bundles of unlike shapes, in order."""

    part_of: np.ndarray  # (n_rows,)
    parts: dict[int, Bundle]  # only those with rows

    def __len__(self) -> int:
        return len(self.part_of)


def map_parts(function: Callable[..., Any], first: Bundle, *others: Bundle) -> Bundle:
    """Call `function` on the like parts of some bundles, and nest the results as `first` is."""
    if isinstance(first, dict):
        return {
            name: map_parts(function, part, *map(itemgetter(name), others))
            for name, part in first.items()
        }
    if isinstance(first, tuple):
        make = getattr(first, "_make", tuple)  # a named tuple stays one
        return make([map_parts(function, *parts) for parts in zip(first, *others, strict=True)])
    return function(first, *others)


def n_rows(bundle: Bundle) -> int:
    """Count the rows."""
    while isinstance(bundle, (dict, tuple)):
        bundle = next(iter(bundle.values() if isinstance(bundle, dict) else bundle))
    return len(bundle)


def has_rows(bundle: Bundle, count: int) -> bool:
    """Whether every part of `bundle` has `count` rows."""
    if isinstance(bundle, dict | tuple):
        parts = bundle.values() if isinstance(bundle, dict) else bundle
        return bool(parts) and all(has_rows(part, count) for part in parts)
    return hasattr(bundle, "__len__") and getattr(bundle, "ndim", 1) > 0 and len(bundle) == count


def take_rows[Nested](bundle: Nested, rows: np.ndarray) -> Nested:
    """Choose rows by index."""
    if are_all(rows, n_rows(bundle)):
        return bundle
    return map_parts(lambda part: _taken(part, rows), bundle)


def _taken(part: Any, rows: np.ndarray) -> Any:
    if isinstance(part, np.ndarray):
        return part[rows]
    if not isinstance(part, Partition):
        return take(part, rows)
    part_of, parts = part.part_of[rows], {}
    for key, bundle in part.parts.items():
        if len(own := rows[part_of == key]):
            parts[key] = take_rows(bundle, (part.part_of == key).nonzero()[0].searchsorted(own))
    return Partition(part_of, parts)


def join_rows[Nested](first: Nested, *others: Nested) -> Nested:
    """Put the rows of several bundles one after the other."""
    return map_parts(_joined, first, *others) if others else first


def _joined(*parts: Any) -> Any:
    if isinstance(parts[0], Partition):
        keys = sorted({key for part in parts for key in part.parts})
        joined = {k: join_rows(*(p.parts[k] for p in parts if k in p.parts)) for k in keys}
        return Partition(np.concatenate([part.part_of for part in parts]), joined)
    if isinstance(parts[0], Statistics):
        counts, sums = join_rows(*((part.counts, part.sums) for part in parts))
        return Statistics(counts, sums, parts[0].ubm)
    if isinstance(parts[0], list):
        return [row for part in parts for row in part]
    return np.concatenate(parts)


def sparse_rows(n_all: int, rows: np.ndarray, bundle: Bundle) -> Partition:
    """Make `n_all` rows, of which only these (ascending) hold anything: the rows of `bundle`."""
    part_of = np.zeros(n_all, np.int64)
    part_of[rows] = 1
    parts = {0: np.zeros(n_all - len(rows), bool), 1: bundle}
    return Partition(part_of, {key: parts[key] for key in np.unique(part_of).tolist()})


def held_rows(sparse: Partition) -> tuple[np.ndarray, Bundle | None]:
    """The inverse of `sparse_rows`: which rows hold anything, and their bundle."""
    return np.flatnonzero(sparse.part_of), sparse.parts.get(1)


def detached(bundle: Bundle) -> Bundle:
    """Copy the data, so that a model which keeps them depends on no file or array of the user's."""
    return map_parts(_copied, bundle)


def _copied(part: Any) -> Any:
    if isinstance(part, Statistics):
        return Statistics(part.counts.copy(), np.array(part.sums), part.ubm)
    if isinstance(part, np.ndarray | Vectors) and part.dtype.kind in "fiub":
        return np.array(part)
    if isinstance(part, Features) or (isinstance(part, list) and isinstance(part[0], np.ndarray)):
        return [np.array(frames) for frames in part]
    raise TypeError(
        "A Z-norm cohort cannot be kept as audio files. Put FrontEnd() before the normaliser, "
        "or the normaliser inside ByCondition."
    )
