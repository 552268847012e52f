"""Kernels that align frames with a mixture's Gaussians, `WORD` frames at a time, one in each lane.

`panels` (n_panels, 1 + 2 D, WORD) hold the coefficients of ``[1, x, x**2]`` in each Gaussian's
weighted log-density, with x taken about `centre`.
"""

from itertools import accumulate as running_totals
from itertools import pairwise
from typing import Any

import numpy as np

from .._compute.arrays import LANES, WORD, new_tile
from .._compute.kernels import helper, kernel
from .._compute.lanes import (
    BLOCK,
    exp,
    get,
    if_less,
    load,
    lowest_bit,
    maximum,
    multiply_block,
    positive_bits,
    put,
    spread,
    store,
    transpose,
)

_N_TILES = WORD // LANES


def _workspace(panels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Tiles for the terms by frame and by lane, densities, the best, totals, and counts."""
    n_terms, n_gaussians = -(-(panels.shape[1] - 1) // LANES) * LANES, len(panels) * WORD
    sizes = (
        n_terms * WORD,
        n_terms * WORD,
        n_gaussians * WORD,
        WORD,
        WORD,
        n_gaussians * LANES,
    )
    memory = new_tile(sum(sizes) // LANES)
    return tuple(memory[a:b] for a, b in pairwise(running_totals(sizes, initial=0)))


@helper
def _fill_densities(
    frames: np.ndarray, first: int, centre: np.ndarray, panels: np.ndarray, workspace: tuple
) -> int:
    """Fill the workspace for the frames from `first` on, and tell how many those are."""
    terms, tiles, densities, best = workspace[:4]
    width, padded, n_frames = len(centre), len(tiles) // WORD, min(WORD, len(frames) - first)
    for t in range(n_frames):
        for d in range(width):
            term = frames[np.uintp(first + t), d] - centre[d]
            terms[np.uintp(t * padded + d)] = term
            terms[np.uintp(t * padded + width + d)] = term * term
    for v in range(_N_TILES):
        put(best, v, spread(-np.inf))
        for k in range(0, padded, LANES):
            transpose(terms, v * LANES * padded + k, padded, tiles, v * padded + k)
    for p in range(len(panels)):
        panel = panels[p]
        for c in range(p * WORD, (p + 1) * WORD, BLOCK):
            multiply_block(panel, c - p * WORD, tiles, densities, c)
            for v in range(_N_TILES):
                highest = get(best, v)
                for r in range(BLOCK):
                    highest = maximum(highest, get(densities, (c + r) * _N_TILES + v))
                put(best, v, highest)
    return n_frames


@helper
def _frames_above(densities: np.ndarray, c: int, bars: np.ndarray, margin: float) -> int:
    """One bit for each frame: whether Gaussian c is above its bar, less `margin`."""
    bits = 0
    for v in range(_N_TILES):
        lead = get(densities, c * _N_TILES + v) - get(bars, v) + margin
        bits |= positive_bits(lead) << (v * LANES)
    return bits


def accumulate(
    frames: np.ndarray,
    centre: np.ndarray,
    panels: np.ndarray,
    beam: float,
    counts: np.ndarray,
    sums: np.ndarray,
) -> float:
    """Add posteriors to `counts`, and with them ``[x, x**2]`` to `sums`; give the log-likelihood.

    Only Gaussians within `beam` nats of a frame's best one get a share. `sums` is (C, a multiple
    of LANES), and takes as many of the terms as it is wide. The result is not finite if a frame
    is not.
    """
    workspace, met = _workspace(panels), np.empty((len(counts), 2), np.int64)
    beam += 1e-30  # so that a beam of zero holds the best Gaussian
    return _accumulate(frames, centre, panels, beam, workspace, met, counts, sums)


@kernel
def _accumulate(
    frames: np.ndarray,
    centre: np.ndarray,
    panels: np.ndarray,
    beam: float,
    workspace: tuple,
    met: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> float:
    terms, tiles, shares, best, scales, count_lanes = workspace
    width, padded, log_likelihood = sums.shape[1], len(tiles) // WORD, 0.0
    for first in range(0, len(frames), WORD):
        n_frames, n_met = _fill_densities(frames, first, centre, panels, workspace), 0
        for t in range(n_frames, WORD):
            best[t] = np.inf
        for c in range(len(counts)):  # list the Gaussians that get a share, and of which frames
            bits = _frames_above(shares, c, best, beam)
            met[np.uintp(n_met), 0], met[np.uintp(n_met), 1] = c, bits
            n_met += bits != 0
        t0 = t1 = t2 = t3 = spread(0.0)
        h0, h1, h2, h3 = get(best, 0), get(best, 1), get(best, 2), get(best, 3)
        for m in range(n_met):
            row = met[m, 0] * _N_TILES
            t0 += _to_share(shares, row, h0, beam)
            t1 += _to_share(shares, row + 1, h1, beam)
            t2 += _to_share(shares, row + 2, h2, beam)
            t3 += _to_share(shares, row + 3, h3, beam)
        for v, totals in enumerate((t0, t1, t2, t3)):
            put(scales, v, totals)
        product = 1.0
        for t in range(n_frames):
            log_likelihood += best[t]
            product *= scales[t]  # at most C to the power of WORD
            scales[t] = np.float32(1) / scales[t]
            for k in range(t * padded, t * padded + width, LANES):
                store(terms, k, load(terms, k) * scales[t])
        log_likelihood += np.log(product)
        for m in range(n_met):
            c, bits = met[m, 0], met[m, 1]
            lanes = get(count_lanes, c)
            for v in range(_N_TILES):
                lanes += get(shares, c * _N_TILES + v) * get(scales, v)
            put(count_lanes, c, lanes)
            for k in range(0, width, 4 * LANES):
                _add_frames(terms, padded, shares, c, bits, sums, k)
    for c in range(len(counts)):
        count = np.float32(0)
        for k in range(LANES):
            count += count_lanes[np.uintp(c * LANES + k)]
        counts[c] += count
    return log_likelihood


@helper
def _to_share(densities: np.ndarray, row: int, highest: Any, beam: float) -> Any:
    """Turn a row of log-densities into densities over the `highest`, and zeros beyond the beam."""
    gap = get(densities, row) - highest
    share = if_less(-beam, gap, exp(gap), 0.0)
    put(densities, row, share)
    return share


@helper
def _add_frames(
    terms: np.ndarray, padded: int, shares: np.ndarray, c: int, bits: int, sums: np.ndarray, k: int
) -> None:
    """Add Gaussian c's shares of the frames in `bits` to four vectors of its sums, from k on."""
    left, place = sums.shape[1] - k, c * sums.shape[1] + k
    s0 = s1 = s2 = s3 = spread(0.0)
    while bits:
        t, bits = lowest_bit(bits), bits & (bits - 1)
        share, term = shares[np.uintp(c * WORD + t)], t * padded + k
        s0 += load(terms, term) * share
        if left > LANES:
            s1 += load(terms, term + LANES) * share
        if left > 2 * LANES:
            s2 += load(terms, term + 2 * LANES) * share
        if left > 3 * LANES:
            s3 += load(terms, term + 3 * LANES) * share
    for v, added in enumerate((s0, s1, s2, s3)):
        if left > v * LANES:
            store(sums, place + v * LANES, load(sums, place + v * LANES) + added)


def best_gaussians(
    frames: np.ndarray, centre: np.ndarray, panels: np.ndarray, n_best: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's best Gaussians and their weighted log-densities, both (n_frames, n_best)."""
    chosen = np.zeros((len(frames), n_best), np.int64)
    scores = np.full((len(frames), n_best), -np.inf, np.float32)
    _rank(frames, centre, panels, _workspace(panels), chosen, scores)
    return chosen, scores


@kernel
def _rank(
    frames: np.ndarray,
    centre: np.ndarray,
    panels: np.ndarray,
    workspace: tuple,
    chosen: np.ndarray,
    scores: np.ndarray,
) -> None:
    densities, bars, last = workspace[2], workspace[3], scores.shape[1] - 1
    for first in range(0, len(frames), WORD):
        n_frames = _fill_densities(frames, first, centre, panels, workspace)
        for t in range(WORD):
            bars[t] = -np.inf if t < n_frames else np.inf
        for c in range(len(panels) * WORD):
            bits = _frames_above(densities, c, bars, 0.0)
            while bits:
                lane, bits = lowest_bit(bits), bits & (bits - 1)
                t, density, k = first + lane, densities[c * WORD + lane], last
                while k > 0 and density > scores[t, k - 1]:
                    scores[t, k], chosen[t, k] = scores[t, k - 1], chosen[t, k - 1]
                    k -= 1
                scores[t, k], chosen[t, k] = density, c
                bars[lane] = scores[t, last]


@np.errstate(invalid="ignore", over="ignore")  # the caller names a broken recording
def whiten(
    counts: np.ndarray,
    sums: np.ndarray,
    centred_means: np.ndarray,
    inverse_sigmas: np.ndarray,
    out: np.ndarray,
) -> None:
    """Turn sums of x into sums about each mean, in units of its sigma."""
    np.multiply(centred_means, counts[:, None], out=out)
    np.subtract(sums[: len(out), : out.shape[1]], out, out=out)
    out *= inverse_sigmas
