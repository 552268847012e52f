"""Kernels that align frames with a mixture's Gaussians, a cache-sized tile at a time."""

import numpy as np

from ..core.kernels import kernel
from ._simd import LANES, WORD, add_scaled, bits_at_least, count_bits, lowest_bit, maximum

_TILE = 128
_UNROLL = 4
MAX_BEAM = 12.0


@kernel
def aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """A float32 matrix that starts on a cache line."""
    raw = np.zeros(n_rows * n_columns + LANES, np.float32)
    skip = (LANES - np.int64(raw.ctypes.data) // 4 % LANES) % LANES
    return raw[skip : skip + n_rows * n_columns].reshape(n_rows, n_columns)


@kernel
def _expand(frames: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    """Write ``[1, x, x**2]`` of each centred frame into a row of `out`."""
    width = len(centre)
    for t in range(len(frames)):
        frame, linear, square = frames[t], out[t, 1:], out[t, 1 + width :]
        out[t, 0] = 1
        for d in range(width):
            value = frame[d] - centre[d]
            linear[d] = value
            square[d] = value * value


@kernel
def _exponentiate(values: np.ndarray) -> None:
    """Replace x in [-MAX_BEAM, 0] by exp(x), as the 16th power of a short series: it vectorises."""
    f = np.float32
    for i in range(len(values)):
        t = values[i] * f(1 / 16) + f(MAX_BEAM / 32)
        p = f(1 / 120) + t * (f(1 / 720) + t * f(1 / 5040))
        p = f(1) + t * (f(1) + t * (f(1 / 2) + t * (f(1 / 6) + t * (f(1 / 24) + t * p))))
        p *= p
        p *= p
        p *= p
        values[i] = p * p * f(np.exp(-MAX_BEAM / 2))


@kernel
def accumulate(
    frames: np.ndarray, centre: np.ndarray, coefficients: np.ndarray, beam: float, sums: np.ndarray
) -> float:
    """Add posterior-weighted ``[1, x, x**2]`` to `sums`, and return the log-likelihood.

    Only Gaussians within `beam` nats of a frame's best one get a share. `coefficients` is
    (1 + 2 D, C) with C a multiple of WORD. `sums` is (C, a multiple of LANES), and takes as
    many of the terms as it is wide. The result is not finite if a frame is not.
    """
    n_terms, n_gaussians = coefficients.shape
    n_words, width = n_gaussians // WORD, sums.shape[1]
    expanded = aligned_zeros(_TILE, n_terms)
    densities = aligned_zeros(_TILE, n_gaussians)
    terms = aligned_zeros(1, n_terms + LANES)[0]
    kept = np.empty(n_gaussians + _UNROLL, np.uint32)
    shares = np.zeros(n_gaussians + 2 * LANES, np.float32)
    log_likelihood = 0.0
    for start in range(0, len(frames), _TILE):
        n_frames = min(_TILE, len(frames) - start)
        _expand(frames[start : start + n_frames], centre, expanded)
        np.dot(expanded[:n_frames], coefficients, densities[:n_frames])
        product = 1.0
        for t in range(n_frames):
            best = maximum(densities, t * n_gaussians, n_words)
            n_kept = 0
            for first in range(0, n_gaussians, WORD):
                bits = bits_at_least(densities, t * n_gaussians + first, best - np.float32(beam))
                slot = n_kept
                n_kept += count_bits(bits)
                while True:  # writing a few too many beats a mispredicted branch per bit
                    for k in range(_UNROLL):
                        kept[np.uint64(slot + k)] = first + lowest_bit(bits)
                        bits &= bits - 1
                    slot += _UNROLL
                    if bits == 0:
                        break
            for k in range(n_kept):
                shares[k] = densities[t, kept[k]] - best
            _exponentiate(shares[:n_kept])
            total = np.float32(0)
            for k in range(n_kept):
                total += shares[k]
            log_likelihood += best
            product *= np.float64(total)
            if product > 1e290:
                log_likelihood += np.log(product)
                product = 1.0
            for j in range(min(width, n_terms)):
                terms[j] = expanded[t, j] / total
            for k in range(n_kept):
                row, share = np.int64(kept[k]) * width, shares[k]
                for j in range(0, width, LANES):
                    add_scaled(sums, row + j, terms, j, share)
        log_likelihood += np.log(product)
    return log_likelihood


@kernel
def best_gaussians(
    frames: np.ndarray, centre: np.ndarray, coefficients: np.ndarray, n_best: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's best Gaussians and their weighted log-densities, both (n_frames, n_best)."""
    expanded = aligned_zeros(_TILE, coefficients.shape[0])
    chosen = np.zeros((len(frames), n_best), np.int64)
    scores = np.full((len(frames), n_best), -np.inf, np.float32)
    for start in range(0, len(frames), _TILE):
        n_frames = min(_TILE, len(frames) - start)
        _expand(frames[start : start + n_frames], centre, expanded)
        densities = np.dot(expanded[:n_frames], coefficients)
        for t in range(start, start + n_frames):
            for c in range(coefficients.shape[1]):
                density, k = densities[t - start, c], n_best - 1
                if density > scores[t, k]:
                    while k > 0 and density > scores[t, k - 1]:
                        scores[t, k], chosen[t, k] = scores[t, k - 1], chosen[t, k - 1]
                        k -= 1
                    scores[t, k], chosen[t, k] = density, c
    return chosen, scores


@kernel
def whiten(
    sums: np.ndarray,
    centred_means: np.ndarray,
    inverse_sigmas: np.ndarray,
    counts_out: np.ndarray,
    sums_out: np.ndarray,
) -> None:
    """Turn sums of ``[1, x]`` into counts, and sums about each mean in units of its sigma."""
    for c in range(len(centred_means)):
        count, linear = sums[c, 0], sums[c, 1:]
        counts_out[c] = count
        for d in range(centred_means.shape[1]):
            sums_out[c, d] = (linear[d] - count * centred_means[c, d]) * inverse_sigmas[c, d]
