"""The classic GMM-UBM likelihood ratio."""

from typing import Any

import numpy as np
from sklearn.base import clone

from ..core.containers import Features, Statistics
from ..core.kernels import kernel
from ..core.parallel import spans, thread_map
from ..core.rows import Bundle
from ..core.scorer import NonTabularMixin, Scorer
from ..core.speakers import Groups
from ..core.validation import as_features, check_choice, check_number
from ..gmm import GMMUBM, MAPAdapter
from ..gmm.alignment import MAX_VALUE, Aligner
from ..gmm.statistics import not_finite
from .jfa import linear_scores

_FRAMES_PER_BLOCK = 1024
_SPEAKERS_PER_BLOCK = 128


@kernel
def _gains(terms: np.ndarray, gaussians: np.ndarray, models: np.ndarray) -> np.ndarray:
    """Multiply each row of `terms` (n, D + 1) by its Gaussian's `models` (C, D + 1, n_speakers)."""
    out = np.empty((len(terms), models.shape[2]), np.float32)
    start = 0
    for stop in range(1, len(terms) + 1):  # `gaussians` is sorted, so each run is one product
        if stop == len(terms) or gaussians[stop] != gaussians[start]:
            np.dot(terms[start:stop], models[gaussians[start]], out[start:stop])
            start = stop
    return out


def _summed_ratios(
    aligner: Aligner, frames: np.ndarray, models: list[np.ndarray], n_best: int
) -> np.ndarray:
    """Sum over frames ``log sum_c p_c exp(z_c' s_c - s_c' s_c / 2)``, for each speaker.

    c runs over a frame's best Gaussians, with posteriors p and whitened residuals z, and s is
    the speaker's shift in sigmas.
    """
    best, log_shares = aligner.best_gaussians(frames, n_best)
    log_shares -= np.logaddexp.reduce(log_shares, axis=1, keepdims=True)
    order = np.argsort(best.ravel())
    gaussians, unsort = best.ravel()[order], np.argsort(order).reshape(best.shape).T
    residuals = frames[order // best.shape[1]] - aligner.centre - aligner.centred_means[gaussians]
    terms = np.ones((len(order), frames.shape[1] + 1), np.float32)
    terms[:, :-1] = residuals * aligner.inverse_sigmas[gaussians]
    totals = []
    for block in models:
        gains = _gains(terms, gaussians, block)[unsort]  # (n_best, n_frames, n_speakers)
        gains += log_shares.T[..., None]
        largest = gains.max(axis=0)
        gains -= largest
        ratios = largest + np.log(np.exp(gains, out=gains).sum(axis=0))
        totals.append(ratios.sum(axis=0, dtype=np.float64))
    return np.concatenate(totals)


class GMMScorer(NonTabularMixin, Scorer):
    """Score `Features` by the mean log-likelihood ratio of an adapted GMM to the UBM.

    Parameters
    ----------
    ubm : GMMUBM, optional
        ``GMMUBM()`` by default. Wrap a fitted one in `FrozenEstimator` to keep its fit.
    adapter : MAPAdapter or SMAPAdapter, optional
        ``MAPAdapter(16)`` by default. It adapts to the pooled frames of a speaker.
    method : {"frames", "linear"}, default="frames"
        Score each frame on its best Gaussians, or take the first-order approximation, which is
        one matrix product.
    n_top : int, default=5
        The Gaussians per frame, chosen by the UBM.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    ubm_, adapter_ : the fitted parts
    """

    def __init__(
        self, ubm: Any = None, adapter: Any = None, *, method: str = "frames", n_top: int = 5
    ) -> None:
        self.ubm = ubm
        self.adapter = adapter
        self.method = method
        self.n_top = n_top

    def _fit(self, X: Any, y: np.ndarray) -> Bundle:
        check_choice(self, "method", ("frames", "linear"))
        check_number(self, "n_top", 1, integer=True)
        features = as_features(self, X)
        self.ubm_ = clone(GMMUBM() if self.ubm is None else self.ubm).fit(features, y)
        adapter = clone(MAPAdapter(16) if self.adapter is None else self.adapter)
        sample = slice(None, None, -(-len(y) // 32))  # enough for SMAP to learn its sharing from
        self.adapter_ = adapter.fit(self.ubm_.transform(features[sample]), y[sample])
        return self._embed(features)

    def _embed(self, X: Any) -> Bundle:
        features = as_features(self, X, self.ubm_.n_features_in_)
        return self.ubm_.transform(features) if self.method == "linear" else features

    def _enroll(self, embedded: Bundle, groups: Groups) -> Bundle:
        each = embedded if self.method == "linear" else self.ubm_.transform(embedded)
        pooled = Statistics(groups.sum(each.counts), groups.sum(each.sums), each.ubm)
        return self.adapter_.shifts(pooled)

    def _score(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        if self.method == "linear":
            return linear_scores(embedded.counts, embedded.sums, speakers)
        features: Features = as_features(self, embedded)
        aligner = Aligner(self.ubm_.mixture_)
        coefficients = np.dstack([speakers, -0.5 * np.sum(speakers**2, axis=2)])
        models = [
            np.ascontiguousarray(coefficients[span].transpose(1, 2, 0))
            for span in spans(len(speakers), _SPEAKERS_PER_BLOCK)
        ]

        def score_row(row: int) -> np.ndarray:
            frames = features[row]
            if not (np.abs(frames) < MAX_VALUE).all():
                raise not_finite(features, row)
            totals = thread_map(
                lambda span: _summed_ratios(aligner, frames[span], models, self.n_top),
                spans(len(frames), _FRAMES_PER_BLOCK),
            )
            return np.sum(totals, axis=0) / len(frames)

        return np.array(thread_map(score_row, range(len(features)), "Scoring"))
