"""Baum-Welch statistics of many recordings, into memory or a file."""

import os
from functools import partial
from pathlib import Path

import joblib
import numpy as np

from ..core.cluster import cluster_map, shards
from ..core.containers import Features, Statistics, recording_name
from ..core.mixture import Mixture
from ..core.parallel import thread_map
from ..core.store import StoredArray, atomic_path
from .alignment import BEAM, Aligner


def not_finite(features: Features, row: int) -> ValueError:
    """The error for a recording whose likelihood cannot be computed."""
    return ValueError(
        f"The features of {recording_name(features.table, row)} hold NaN, infinity or values "
        "too large for float32. Remove it or recompute them."
    )


def _fill(aligner: Aligner, features: Features, sums: np.ndarray) -> np.ndarray:
    """Fill `sums` (n, C, D) and return the counts (n, C), NaN for a broken recording."""
    counts = np.empty(sums.shape[:2], np.float32)

    def fill_row(row: int) -> None:
        if not np.isfinite(aligner.statistics(features[row], counts[row], sums[row])):
            counts[row] = np.nan

    thread_map(fill_row, range(len(features)), "Statistics")
    return counts


def _shard_in_memory(aligner: Aligner, features: Features) -> tuple[np.ndarray, np.ndarray]:
    sums = np.empty((len(features), *aligner.centred_means.shape), np.float32)
    return _fill(aligner, features, sums), sums


def _shard_to_file(aligner: Aligner, path: Path, shard: tuple[Features, slice]) -> np.ndarray:
    sums = np.load(path, mmap_mode="r+")
    counts = _fill(aligner, shard[0], np.asarray(sums)[shard[1]])
    sums.flush()
    return counts


def _checked(features: Features, counts: list[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(counts)
    if np.isnan(joined[:, 0]).any():
        raise not_finite(features, int(np.isnan(joined[:, 0]).argmax()))
    return joined


def collect(features: Features, ubm: Mixture, aligner: Aligner) -> Statistics:
    """Return the statistics of `features`, in memory."""
    parts = [features[rows] for rows in shards(len(features))]
    counts, sums = zip(*cluster_map(partial(_shard_in_memory, aligner), parts), strict=True)
    joined = sums[0] if len(sums) == 1 else np.concatenate(sums)
    return Statistics(_checked(features, list(counts)), joined, ubm, features.table)


def collect_on_disk(
    features: Features, ubm: Mixture, aligner: Aligner, folder: str | os.PathLike[str]
) -> Statistics:
    """Return the statistics of `features`, from files in `folder` that are made if need be."""
    key = joblib.hash((BEAM, ubm, features.items))
    folder = Path(folder).expanduser().absolute()
    counts_path, sums_path = folder / f"{key}-counts.npy", folder / f"{key}-sums.npy"
    try:
        return Statistics(np.load(counts_path), StoredArray.at(sums_path), ubm, features.table)
    except (FileNotFoundError, ValueError, EOFError):  # not made yet, or damaged
        folder.mkdir(parents=True, exist_ok=True)
    with atomic_path(sums_path) as path:
        np.lib.format.open_memmap(path, "w+", np.float32, (len(features), *ubm.means.shape))
        parts = [(features[rows], rows) for rows in shards(len(features))]
        counts = _checked(features, cluster_map(partial(_shard_to_file, aligner, path), parts))
    StoredArray.write(counts_path, counts)
    return Statistics(counts, StoredArray.at(sums_path), ubm, features.table)
