"""A mixture in the form that scoring needs, and the sums that it takes over frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._compute.arrays import LANES, WORD, aligned_zeros, read_only
from .._compute.parallel import spans, thread_map
from ..containers.mixture import Mixture
from . import _posteriors

#: Gaussians more than this many nats below a frame's best one get no share of it.
BEAM = 11.0
#: Larger features overflow float32 when they are squared and summed.
MAX_VALUE = 1e15
_FRAMES_PER_CHUNK = 8192  # summed in float32; chunks are then summed in float64
_CHUNKS_AT_ONCE = 256


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step


@dataclass(frozen=True)
class Moments:
    """Posterior-weighted sums over frames. Those of two sets of frames add up."""

    counts: np.ndarray  # (C,)
    sums: np.ndarray  # (C, order * D): of x and x**2, with x relative to the centre
    log_likelihood: float

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            np.add(self.counts, other.counts, dtype=np.float64),
            np.add(self.sums, other.sums, dtype=np.float64),
            self.log_likelihood + other.log_likelihood,
        )


class Aligner:
    """Holds ``log(w_c N(x | c))`` as one product of ``[1, x, x**2]`` with fixed coefficients."""

    def __init__(self, mixture: Mixture) -> None:
        # Centring keeps float32 accurate for data far from zero.
        self.centre = (mixture.weights @ mixture.means).astype(np.float32)
        means, precisions = mixture.means - self.centre, 1 / mixture.variances
        self.n_gaussians, self.n_features = means.shape
        constants = np.log(mixture.weights) - 0.5 * np.sum(
            means**2 * precisions + np.log(2 * np.pi * mixture.variances), axis=1
        )
        coefficients = np.zeros((_round_up(self.n_gaussians, WORD), 1 + 2 * self.n_features))
        coefficients[:, 0] = -np.inf  # the padding never wins
        coefficients[: self.n_gaussians] = np.c_[constants, means * precisions, -0.5 * precisions]
        self.panels = read_only(coefficients.reshape(-1, WORD, coefficients.shape[1]).mT).copy()
        self.centred_means = means.astype(np.float32)
        self.inverse_sigmas = np.sqrt(precisions).astype(np.float32)

    def _chunk_moments(self, frames: np.ndarray, order: int, beam: float) -> Moments:
        counts = np.zeros(len(self.panels) * WORD, np.float32)
        sums = aligned_zeros(len(counts), _round_up(order * self.n_features, LANES))
        log_likelihood = _posteriors.accumulate(
            read_only(frames), self.centre, self.panels, beam, counts, sums
        )
        return Moments(counts[: self.n_gaussians], sums, log_likelihood)

    def moments(self, arrays: Sequence[np.ndarray], order: int, beam: float = BEAM) -> Moments:
        """Sum over all frames of `arrays`, each (n_frames, D). The sums come padded."""
        if len(arrays) == 1 and len(arrays[0]) <= _FRAMES_PER_CHUNK:
            return self._chunk_moments(arrays[0], order, beam)
        starts = np.cumsum([0, *map(len, arrays)])

        def of_chunk(span: slice) -> Moments:
            first = np.searchsorted(starts, span.start, "right") - 1
            pieces = [
                arrays[i][max(0, span.start - starts[i]) : span.stop - starts[i]]
                for i in range(first, np.searchsorted(starts, span.stop))
            ]
            frames = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, dtype=np.float32)
            return self._chunk_moments(frames, order, beam)

        n_chunks = -(-starts[-1] // _FRAMES_PER_CHUNK)
        if n_chunks > 1:
            n_chunks = _round_up(n_chunks, 4)  # so that they share out evenly
        chunks = spans(int(starts[-1]), int(-(-starts[-1] // n_chunks)))
        total = Moments(np.zeros(()), np.zeros(()), 0.0)
        for batch in spans(len(chunks), _CHUNKS_AT_ONCE):
            total = sum(thread_map(of_chunk, chunks[batch]), total)
        return total

    def statistics(self, frames: np.ndarray, counts: np.ndarray, sums: np.ndarray) -> float:
        """Fill a recording's `counts` (C,) and whitened `sums` (C, D); give its log-likelihood."""
        moments = self.moments([frames], order=1)
        counts[:] = moments.counts
        _posteriors.whiten(
            moments.counts, moments.sums, self.centred_means, self.inverse_sigmas, sums
        )
        return moments.log_likelihood

    def best_gaussians(self, frames: np.ndarray, n_best: int) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's best Gaussians and their weighted log-densities, (n_frames, n_best)."""
        return _posteriors.best_gaussians(
            read_only(frames), self.centre, self.panels, min(n_best, self.n_gaussians)
        )
