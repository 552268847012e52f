"""From samples to cepstra in one pass, 16 frames at a time."""

from typing import Any, NamedTuple

import numpy as np

from .._compute.arrays import LANES
from .._compute.kernels import filling_kernel, helper
from .._compute.lanes import cube_root, get, if_less, log, put, spread
from ._fft import load_frames, power_spectrum, remove_mean

_ZERO = 1e-36
# What python_speech_features puts in place of an energy of zero.
_FLOOR = float(np.finfo(np.float64).eps)


class Plan(NamedTuple):
    """Everything about an analysis that does not depend on the audio."""

    step: int
    preemphasis: float
    energy: bool
    lpc_order: int  # 0 for MFCC
    window: np.ndarray  # (frame length,)
    roots: np.ndarray
    places: np.ndarray
    filters: np.ndarray  # (n_filters, n_fft / 2 + 1)
    supports: np.ndarray  # (n_filters, 2): first and one past the last bin of each filter
    basis: np.ndarray  # (n_cepstra or lpc_order + 1, n_filters): the cosine transform
    lifter: np.ndarray  # (n_cepstra,)


@helper
def _floored(energy: Any) -> Any:
    return if_less(energy, _ZERO, _FLOOR, energy)


@helper
def _weighted_sum(tile: np.ndarray, weights: np.ndarray, row: int, first: int, last: int) -> Any:
    total = spread(0.0)
    for k in range(first, last):
        total += get(tile, k) * weights[np.uintp(row), np.uintp(k)]
    return total


@helper
def _predictor_cepstra(values: np.ndarray, order: int, n_cepstra: int, a: np.ndarray) -> None:
    """Replace an autocorrelation by the cepstra c1, c2, ... of its all-pole model."""
    error = get(values, 0)
    for i in range(order):  # Levinson-Durbin, for A(z) = 1 + sum a[j] z^-(j + 1)
        total = get(values, i + 1)
        for j in range(i):
            total += get(a, j) * get(values, i - j)
        reflection = (0.0 - total) / error
        # Rounding must not make the model unstable on tones and other degenerate frames.
        reflection = if_less(reflection * reflection, 0.99999, reflection, 0.0)
        error *= 1.0 - reflection * reflection
        for j in range((i + 1) // 2):
            low, high = get(a, j), get(a, i - 1 - j)
            put(a, j, low + reflection * high)
            put(a, i - 1 - j, high + reflection * low)
        put(a, i, reflection)
    for i in range(n_cepstra):
        total = spread(0.0)
        for j in range(i):
            total += get(a, j) * (i - j) * get(values, i - j - 1)
        put(values, i, total * (-1 / (i + 1)) - get(a, i))


@filling_kernel
def fill_cepstra(
    samples: np.ndarray, plan: Plan, tile: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Fill the leading columns of `out` with the frames that start at ``samples[1]``.

    `tile` and `work` have more rows than there are FFT points or filters.
    """
    step, preemphasis, with_energy, order, window, roots, places = plan[:7]
    filters, supports, basis, lifter = plan[7:]
    length, n_fft, n_filters, n_cepstra = len(window), len(roots), len(filters), len(lifter)
    for frame in range(0, len(out), LANES):
        # Row 0 is the sample before the frame, which pre-emphasis needs.
        load_frames(samples, frame * step, step, length + 1, tile)
        energy = spread(0.0)
        if order:
            energy = remove_mean(tile, 1, length + 1)
            put(tile, 0, get(tile, 1))
        for i in range(length):
            put(tile, i, (get(tile, i + 1) - get(tile, i) * preemphasis) * window[i])
        for i in range(length, n_fft):
            put(tile, i, spread(0.0))
        power_spectrum(tile, roots, places, work)
        if with_energy and not order:
            for k in range(n_fft // 2 + 1):
                energy += get(work, k)
        for m in range(n_filters):
            band = _floored(_weighted_sum(work, filters, m, supports[m, 0], supports[m, 1]))
            put(tile, m, band)
        for m in range(n_filters):
            put(tile, m, cube_root(get(tile, m)) if order else log(get(tile, m)))
        for c in range(len(basis)):
            put(work, c, _weighted_sum(tile, basis, c, 0, n_filters))
        if order:
            _predictor_cepstra(work, order, n_cepstra, tile)
        put(tile, 0, log(_floored(energy)))
        for c in range(n_cepstra):
            put(tile, c + with_energy, get(work, c) * lifter[c])
        for lane in range(min(LANES, len(out) - frame)):
            for c in range(n_cepstra + with_energy):
                out[np.uintp(frame + lane), c] = tile[np.uintp(c * LANES + lane)]


@filling_kernel
def fill_deltas(features: np.ndarray, width: int) -> None:
    """Fill each block of `width` columns with the slope, over five frames, of the one before."""
    last = len(features) - 1
    for left in range(0, features.shape[1] - width, width):
        for t in range(last + 1):
            far_back, back = np.uintp(max(t - 2, 0)), np.uintp(max(t - 1, 0))
            ahead, far_ahead = np.uintp(min(t + 1, last)), np.uintp(min(t + 2, last))
            for i in range(width):
                c = np.uintp(left + i)
                near = features[ahead, c] - features[back, c]
                far = features[far_ahead, c] - features[far_back, c]
                features[t, np.uintp(left + width + i)] = (near + far + far) * np.float32(0.1)
