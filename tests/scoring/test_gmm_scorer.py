import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

import spkverif as sv
from spkverif.scoring import gmm

RNG = np.random.default_rng(0)
SPEAKERS = np.array([0, 1, 1, 2, 2, 2])
ARRAYS = list(RNG.normal(size=(6, 150, 4)) + RNG.normal(size=(3, 1, 4))[SPEAKERS])
TESTS = [RNG.normal(size=(n, 4)) for n in (1, 40, 1100)]


def log_densities(ubm, means, frames):
    each = norm.logpdf(frames[:, None], means, np.sqrt(ubm.covariances_))
    return each.sum(axis=2) + np.log(ubm.weights_)


def speaker_means(model):
    pooled = [np.vstack([ARRAYS[i] for i in np.flatnonzero(k == SPEAKERS)]) for k in range(3)]
    return model.adapter_.adapted_means(model.ubm_.transform(pooled))


@pytest.mark.parametrize(
    "adapter", [sv.MAPAdapter(16), sv.SMAPAdapter((2, 2)), sv.SMAPAdapter((2,), sharing="learn")]
)
@pytest.mark.parametrize("n_top", [1, 3, 100])
def test_frame_scores_equal_plain_loops(adapter, n_top, monkeypatch):
    monkeypatch.setattr(gmm, "_SPEAKERS_PER_BLOCK", 2)
    model = sv.GMMScorer(sv.GMMUBM(8), adapter, n_top=n_top).fit(ARRAYS, SPEAKERS)
    ubm = model.ubm_
    for frames, scores in zip(TESTS, model.transform(TESTS), strict=True):
        world = log_densities(ubm, ubm.means_, frames)
        best = np.argsort(-world, axis=1)[:, :n_top]
        for means, score in zip(speaker_means(model), scores, strict=True):
            own, other = (
                logsumexp(np.take_along_axis(densities, best, axis=1), axis=1)
                for densities in (log_densities(ubm, means, frames), world)
            )
            assert score == pytest.approx(np.mean(own - other), abs=1e-4)


def test_the_adapter_learns_its_sharing_from_all_recordings():
    adapter = sv.SMAPAdapter((2,), sharing="learn")
    model = sv.GMMScorer(sv.GMMUBM(8), adapter).fit(ARRAYS, SPEAKERS)
    expected = adapter.fit(model.ubm_.transform(ARRAYS)).sharing_
    np.testing.assert_array_equal(model.adapter_.sharing_, expected)


def test_linear_scores_are_the_first_order_term():
    model = sv.GMMScorer(sv.GMMUBM(8), method="linear").fit(ARRAYS, SPEAKERS)
    ubm = model.ubm_
    for frames, scores in zip(TESTS, model.transform(TESTS), strict=True):
        shares = softmax(log_densities(ubm, ubm.means_, frames), axis=1)
        slope = np.mean(shares[..., None] * (frames[:, None] - ubm.means_) / ubm.covariances_, 0)
        expected = np.sum((speaker_means(model) - ubm.means_) * slope, axis=(1, 2))
        np.testing.assert_allclose(scores, expected, atol=1e-3)


@pytest.mark.parametrize("method", ["frames", "linear"])
def test_doubling_a_tests_frames_leaves_its_score(method):
    model = sv.GMMScorer(sv.GMMUBM(8), method=method).fit(ARRAYS, SPEAKERS)
    doubled = [np.vstack([frames, frames]) for frames in TESTS]
    np.testing.assert_allclose(model.transform(doubled), model.transform(TESTS), atol=1e-5)
    assert model.score(ARRAYS, SPEAKERS) == 1


def test_a_frozen_ubm_keeps_its_fit():
    ubm = sv.GMMUBM(8).fit(TESTS)
    means = ubm.means_.copy()
    model = sv.GMMScorer(FrozenEstimator(ubm)).fit(ARRAYS, SPEAKERS)
    np.testing.assert_array_equal(model.ubm_.means_, means)
    assert model.score(ARRAYS, SPEAKERS) == 1


@pytest.mark.parametrize("method", ["frames", "linear"])
@pytest.mark.parametrize("value", [np.nan, 1e30])
def test_a_broken_test_is_named(method, value):
    model = sv.GMMScorer(sv.GMMUBM(8), method=method).fit(ARRAYS, SPEAKERS)
    with pytest.raises(ValueError, match="recording 1 hold NaN"):
        model.transform([TESTS[0], np.full((3, 4), value)])


class OwnMAP(BaseEstimator):
    def fit(self, X, y):
        self.seen_ = len(X), list(y)
        return self

    def adapted_means(self, X):
        return X.ubm.means + np.sqrt(X.ubm.variances) * X.sums / (X.counts[..., None] + 3.0)


class Overriding(sv.MAPAdapter):
    adapted_means = OwnMAP.adapted_means


@pytest.mark.parametrize("method", ["frames", "linear"])
@pytest.mark.parametrize(
    "adapter", [OwnMAP(), Overriding(100), FrozenEstimator(OwnMAP().fit([], []))]
)
def test_a_users_adapter_gives_the_speakers_means(adapter, method):
    found, expected = (
        sv.GMMScorer(sv.GMMUBM(8), one, method=method).fit(ARRAYS, SPEAKERS).transform(TESTS)
        for one in (adapter, sv.MAPAdapter(3))
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_users_adapter_is_fitted_on_all_recordings():
    model = sv.GMMScorer(sv.GMMUBM(2), OwnMAP()).fit(ARRAYS * 12, np.tile(SPEAKERS, 12))
    assert model.adapter_.seen_ == (72, list(SPEAKERS) * 12)


@pytest.mark.parametrize(
    "means, message",
    [
        (np.zeros((3, 8)), r"shape \(3, 2, 4\), but gave \(3, 8\)"),
        (np.full((3, 2, 4), np.nan), "NaN"),
    ],
)
def test_unusable_means_are_refused(means, message, monkeypatch):
    monkeypatch.setattr(OwnMAP, "adapted_means", lambda self, X: means)
    with pytest.raises(ValueError, match=message):
        sv.GMMScorer(sv.GMMUBM(2), OwnMAP()).fit(ARRAYS, SPEAKERS)


def test_a_step_that_adapts_no_means_is_refused():
    with pytest.raises(TypeError, match="adapted_means.*IVector has none"):
        sv.GMMScorer(sv.GMMUBM(2), sv.IVector(2)).fit(ARRAYS, SPEAKERS)
