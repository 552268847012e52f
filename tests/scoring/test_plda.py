import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal

import spkverif as sv

pytestmark = pytest.mark.filterwarnings("error")

VOICES, NOISE = np.hsplit(np.random.default_rng(9).normal(size=(6, 14)), [2])


def draw(n_speakers):
    rng, y = np.random.default_rng(0), np.repeat(range(n_speakers), np.arange(n_speakers) % 5 + 1)
    centres = rng.normal(size=(n_speakers, 2)) @ VOICES.T
    return 7 + centres[y] + 0.3 * rng.normal(size=(len(y), 12)) @ NOISE.T, y


def log_density(model, vectors):
    """Of vectors that share one speaker."""
    mapped = (vectors - model.mean_) @ model.whitening_
    if model.length_norm:
        mapped *= np.sqrt(mapped.shape[1]) / np.linalg.norm(mapped, axis=1, keepdims=True)
    n = len(mapped)
    covariance = np.kron(np.ones((n, n)), model.between_) + np.kron(np.eye(n), model.within_)
    return multivariate_normal.logpdf((mapped - model.center_).ravel(), cov=covariance)


@pytest.mark.parametrize("options", [{}, {"length_norm": False}, {"smoothing": 0.2}])
def test_scores_are_ratios_of_gaussian_densities(options):
    X, y = draw(30)
    model = sv.PLDA(**options).fit(X, y)
    for speaker in range(5):  # with one to five vectors
        own = X[y == speaker]
        expected = [
            log_density(model, np.vstack([own, test]))
            - log_density(model, own)
            - log_density(model, test[None])
            for test in X[:6]
        ]
        np.testing.assert_allclose(model.transform(X[:6])[:, speaker], expected, atol=1e-7)


def test_training_and_scores_equal_kaldis():
    # Kaldi made the reference from the same vectors: ivector-compute-plda --num-em-iters=500, then
    # ivector-plda-scoring --normalize-length=false, given each speaker's mean and --num-utts.
    random, y = np.random.RandomState(0), np.repeat(np.arange(60), np.arange(60) % 4 + 2)
    centres = random.normal(size=(60, 4)) * [3, 2, 1.5, 1] + 5
    X = centres[y] + random.normal(size=(len(y), 4)) @ (
        np.eye(4) + 0.2 * random.normal(size=(4, 4))
    )
    enrolled, tests = 5 + 2 * random.normal(size=(4, 4)), 5 + 2 * random.normal(size=(3, 4))
    model = sv.PLDA(length_norm=False, max_iter=500, tol=0).fit(X, y)
    kaldi = [[-0.09847466, -1.46017], [-5.24152, 1.234679], [1.113542, -3.259901]]
    scores = sv.enroll(model, enrolled, list("abbb")).transform(tests)
    np.testing.assert_allclose(scores, kaldi, atol=5e-4)


def test_planted_covariances_are_recovered():
    model = sv.PLDA(length_norm=False, tol=1e-6).fit(*draw(2000))
    back = np.linalg.inv(model.whitening_)
    between, within = back.T @ model.between_ @ back, back.T @ model.within_ @ back
    assert subspace_angles(np.linalg.eigh(between)[1][:, -2:], VOICES).max() < 0.05
    for learnt, planted in [(between, VOICES @ VOICES.T), (within, 0.09 * NOISE @ NOISE.T)]:
        assert np.linalg.norm(learnt - planted) < 0.08 * np.linalg.norm(planted)


def test_the_objective_is_the_likelihood_and_never_falls():
    X, y = draw(30)
    model, longer = (sv.PLDA(max_iter=n, tol=0).fit(X, y) for n in (3, 30))
    expected = sum(log_density(model, X[y == speaker]) for speaker in range(30)) / len(X)
    assert longer.log_likelihoods_[3] == pytest.approx(expected, abs=1e-3)
    assert longer.n_iter_ == 30 and np.diff(longer.log_likelihoods_).min() > 0


def test_n_factors_keeps_the_speaker_directions():
    X, y = draw(400)
    full, two, one = (sv.PLDA(n, length_norm=False).fit(X, y).transform(X[:50]) for n in (6, 2, 1))
    assert np.abs(two - full).mean() < 0.1 * np.abs(one - full).mean()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_and_duplicate_columns_change_no_score(dtype):
    X, y = draw(30)
    wider = np.c_[X, np.full(len(X), 0.1), X[:, 0]].astype(dtype)
    with pytest.warns(UserWarning, match="rank 6 ") as caught:
        scores = sv.PLDA().fit_transform(wider, y)
    assert len(caught) == 1
    np.testing.assert_allclose(scores, sv.PLDA().fit_transform(X, y), atol=1e-3)


@pytest.mark.parametrize(
    "n_factors, shape, message",
    [
        (None, (20, 896), "rank 10 "),
        (50, (20, 896), "rank 10 "),
        (6, (100, 8), "4 speaker factors"),
    ],
)
def test_too_few_speakers_give_one_warning_and_finite_scores(n_factors, shape, message):
    X = np.random.default_rng(0).normal(size=shape)
    with pytest.warns(UserWarning, match=message) as caught:
        scores = sv.PLDA(n_factors).fit_transform(X, np.arange(len(X)) % 5)
    assert len(caught) == 1 and np.isfinite(scores).all()


def test_copies_of_one_recording_per_speaker_give_finite_scores():
    X, y = draw(30)
    assert sv.PLDA().fit(X[y], y).score(X[y], y) == 1


def test_what_is_lacking_is_named():
    with pytest.raises(ValueError, match="repeated sessions"):
        sv.PLDA().fit(np.random.default_rng(0).normal(size=(5, 896)), range(5))
    X, y = draw(10)
    with pytest.raises(ValueError, match="all equal"):
        sv.PLDA().fit(np.full_like(X, 0.1), y)
    with pytest.raises(ValueError, match="two speakers"):
        sv.PLDA(train_on="some").fit(sv.Vectors(X, pd.DataFrame({"some": y == 4})), y)
