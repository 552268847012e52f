"""Counting the trials below each target score, which is most of the work of a ROC."""

import numpy as np

from .._compute.kernels import compiled
from .._compute.parallel import n_threads, spans, thread_map

# Fewer scores are sorted sooner than the grid is compiled, and more levels outgrow the cache.
_MIN_SCORES_FOR_GRID = 1_000_000
_MAX_LEVELS_FOR_GRID = 400_000
_MAX_SCORES_PER_SHARE = 2**31 - 1  # what a cell can count
_BLOCK = 2048


def count_below(scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Count the `scores` below each of the rising `levels`, of shape (n_levels,)."""
    if len(scores) < _MIN_SCORES_FOR_GRID or len(levels) > _MAX_LEVELS_FOR_GRID:
        return np.sort(scores).searchsorted(levels)
    n_cells = min(8 * len(levels), 2**19)
    # The grid leaves out far extremes, so that a few outliers cannot squeeze the rest together.
    margin = len(levels) // 10_000
    least, low, high = np.clip(levels[[0, margin, -1 - margin]], -1e300, 1e300).tolist()
    low = max(least, low - (high - low) / 4)
    width = max(high - low, 1e-200) / n_cells
    grid = low - 2 * width, 1 / width, n_cells  # the many scores below all levels need no search
    shares = spans(len(scores), min(-(-len(scores) // n_threads()), _MAX_SCORES_PER_SHARE))
    counts = thread_map(lambda share: _count_between(scores[share], levels, *grid), shares)
    return np.sum(counts, axis=0).cumsum()[:-1]


@compiled(inline="always")
def _cell(score: float, origin: float, scale: float, n_cells: int) -> np.uint64:
    return np.uint64(np.int32(min(max((score - origin) * scale, 0.0), n_cells - 1.0)))


@compiled()
def _count_between(
    scores: np.ndarray, levels: np.ndarray, origin: float, scale: float, n_cells: int
) -> np.ndarray:
    """Return ``bincount(searchsorted(levels, scores, "right"))``, of shape (n_levels + 1,).

    A grid from `origin`, of `scale` cells per unit, says which levels lie in each cell. Most
    scores land in a cell that has none, and need no search. Unsigned indices skip the check for
    negative ones.
    """
    one = np.uint64(1)
    first = np.zeros(n_cells + 1, np.uint32)
    for level in levels:
        first[_cell(level, origin, scale, n_cells) + one] += 1
    tallies = np.empty(n_cells, np.uint32)  # twice the scores in a cell, plus 1 if it has levels
    for i in range(n_cells):
        tallies[i] = first[i + 1] > 0
        first[i + 1] += first[i]

    counts = np.zeros(len(levels) + 1, np.int64)
    cells, unsettled = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    for start in range(0, len(scores), _BLOCK):
        block = scores[start : start + _BLOCK]
        # Several simple loops let the processor overlap its memory reads.
        for i in range(len(block)):
            cells[i] = _cell(block[i], origin, scale, n_cells)
        n_unsettled = np.uint64(0)
        for i in range(len(block)):
            tally = tallies[cells[i]]
            tallies[cells[i]], unsettled[n_unsettled] = tally + 2, i
            n_unsettled += np.uint64(tally) & one
        for k in range(n_unsettled):
            score, cell = block[unsettled[k]], np.uint64(cells[unsettled[k]])
            low, width = np.uint64(first[cell]), np.uint64(first[cell + one] - first[cell])
            while width > one:
                half = width >> one
                low += half * np.uint64(levels[low + half] <= score)
                width -= half
            counts[low + np.uint64(levels[low] <= score)] += 1
    for i in range(n_cells):
        counts[first[i]] += 0 if tallies[i] & 1 else tallies[i] >> 1
    return counts
