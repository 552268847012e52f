import tracemalloc

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer

import spkverif as sv

pytestmark = pytest.mark.filterwarnings("ignore:.*too little data to calibrate well")

SYSTEMS = {
    "cosine": make_pipeline(sv.NAPTransform(3), sv.CosineScorer()),
    "plda": sv.PLDA(),
    "svm": make_pipeline(
        sv.NAPTransform(3), Normalizer(), sv.TNorm(sv.SupervectorSVM(100, 1, 200), 100)
    ),
}


def fit(model, X):
    return model.fit(X, X.table["speaker"])


@pytest.fixture(scope="module", params=SYSTEMS)
def calibrated(request, embeddings):
    return fit(sv.Calibrated(SYSTEMS[request.param]), embeddings(240, 4))


@pytest.fixture(scope="module")
def model(embeddings):
    return fit(sv.Calibrated(sv.SNorm(sv.SupervectorSVM())), embeddings())


def test_ratios_hold_on_new_speakers(calibrated, embeddings):
    result = sv.evaluate(calibrated, embeddings(150, seed=1))
    assert result.cllr < result.min_cllr + 0.05 < 0.5
    assert result.actual_dcf < result.min_dcf + 0.05


@pytest.mark.parametrize("n_recordings", [1, 3, 10])
def test_verify_keeps_its_false_alarm_rate(calibrated, embeddings, n_recordings):
    known, others = embeddings(100, n_recordings + 1, seed=1), embeddings(10_000, 1, seed=2)
    is_test = known.table["session"] == "0"
    model = sv.enroll(calibrated, known[~is_test], known.table["speaker"][~is_test])
    claims = model.classes_[np.arange(len(others)) % 100]  # of the impostor's own gender
    assert 0.005 < sv.verify(model, others, claims, false_alarm=0.01).mean() < 0.02
    assert sv.verify(model, known[is_test], model.classes_, false_alarm=0.01).mean() > 0.5


@pytest.mark.parametrize(("n_enrolled", "n_recordings"), [(3, 1), (3, 3), (100, 1), (100, 3)])
def test_identify_keeps_its_rate_per_stranger(calibrated, embeddings, n_enrolled, n_recordings):
    strangers, rates = embeddings(3000, 1, seed=1), []
    for seed in range(2, 12 if n_enrolled == 3 else 4):
        known = embeddings(n_enrolled, n_recordings, seed=seed)
        model = sv.enroll(calibrated, known, known.table["speaker"])
        rates.append(np.mean(np.not_equal(sv.identify(model, strangers, 0.01), None)))
    # Three people cannot show that the place is a familiar one, so the model is stricter.
    assert (0.0005 if n_enrolled == 3 else 0.005) < np.mean(rates) < 0.02
    assert np.mean(sv.identify(model, known) == known.table["speaker"]) > 0.8


def test_verify_is_the_bayes_decision_on_the_claimed_column(model, embeddings):
    X = embeddings()
    scores, columns = model.transform(X), np.arange(90) // 3 ^ np.arange(90) % 2
    for cost in (None, sv.SRE2010, sv.Cost(1, 1, 0.9)):
        expected = scores[np.arange(90), columns] >= (cost or sv.SRE2006).threshold
        assert list(sv.verify(model, X, model.classes_[columns], cost=cost)) == list(expected)
    assert list(sv.verify(model, X, "s0-002")) == list(scores[:, 2] >= sv.SRE2006.threshold)


def test_compare_is_the_mean_of_both_directions(model, embeddings):
    X = embeddings(4, seed=1)
    scores = np.hstack([sv.enroll(model, X[[row]], ["it"]).transform(X) for row in range(12)])
    a, b = np.array([0, 0, 5]), np.array([1, 7, 4])
    ratios = sv.compare(sv.unenroll(model, model.classes_), X[a], X[b])
    np.testing.assert_allclose(ratios, (scores[a, b] + scores[b, a]) / 2, atol=1e-3)
    np.testing.assert_array_equal(ratios, sv.compare(model, X[b], X[a]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: sv.verify(m, X, ["s0-000"] * 2), "3 recordings but 2 claims"),
        (lambda m, X: sv.verify(m, X, "zed"), "Not enrolled: 'zed'"),
        (lambda m, X: sv.verify(m, X, "s0-000", "sre10", 0.1), "not both"),
        (lambda m, X: sv.verify(m, X, "s0-000", false_alarm=1), "fraction"),
        (lambda m, X: sv.identify(m, X, false_alarm=np.nan), "fraction"),
        (lambda m, X: sv.identify(sv.unenroll(m, m.classes_), X, 0.1), "Nobody"),
        (lambda m, X: sv.compare(m, X, X[:2]), "needs pairs"),
    ],
)
def test_bad_questions(model, embeddings, call, message):
    with pytest.raises(ValueError, match=message):
        call(model, embeddings(1, seed=1))


def test_a_rate_beyond_the_trials_warns(model, embeddings):
    with pytest.warns(UserWarning, match="extrapolated"):
        sv.verify(model, embeddings(1), "s0-000", false_alarm=1e-6)


DECISIONS = [
    lambda model, X: sv.verify(model, X, X.table["speaker"]),
    lambda model, X: sv.identify(model, X, 0.2),
    lambda model, X: sv.compare(model, X, X),
]


@pytest.mark.parametrize("decide", DECISIONS)
def test_decisions_need_a_threshold(embeddings, decide):
    with pytest.raises(TypeError, match="Calibrated"):
        decide(fit(sv.TNorm(sv.CosineScorer()), embeddings()), embeddings())


@pytest.mark.parametrize(
    "step",
    [
        sv.NAPTransform(3),
        LinearDiscriminantAnalysis(),
        make_pipeline(PCA(), LinearDiscriminantAnalysis()),
        make_union(PCA(2), sv.NAPTransform(3)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no session label")
def test_a_supervised_step_outside_the_calibration_is_refused(embeddings, step):
    X, leaky = embeddings(), make_pipeline(step, sv.Calibrated(sv.CosineScorer()))
    search = GridSearchCV(leaky, {}, scoring=sv.neg_eer, cv=sv.SpeakerKFold(2))
    frozen_on_the_same = make_pipeline(FrozenEstimator(fit(leaky, X)[0]), leaky[-1])
    models = [search, sv.ByCondition(leaky, "gender"), FrozenEstimator(leaky), frozen_on_the_same]
    for model in models:
        fit(model, X)
        for decide in DECISIONS:
            with pytest.raises(ValueError, match="stands outside"):
                decide(model, X)


@pytest.mark.filterwarnings("ignore:.*no session label")
def test_steps_outside_that_cannot_leak_are_accepted(embeddings):
    X, other = embeddings(), embeddings(seed=1)
    for step in (PCA(20), FrozenEstimator(fit(sv.NAPTransform(3), other))):
        model = fit(make_pipeline(step, sv.Calibrated(sv.CosineScorer())), X)
        assert DECISIONS[0](model, X).mean() > 0.9


def test_a_frozen_model_is_calibrated_on_other_speakers(embeddings):
    X, other = embeddings(), embeddings(seed=1)
    inner = fit(make_pipeline(sv.NAPTransform(3), sv.CosineScorer()), X)
    model = fit(sv.Calibrated(FrozenEstimator(inner)), other)
    trials = sv.evaluate(inner, other).trials
    by_hand = sv.ScoreFusion(0.1).fit(trials[["score"]], trials["target"])
    np.testing.assert_allclose(model.coef_, by_hand.coef_, rtol=1e-3)
    with pytest.raises(ValueError, match="trained on 30"):
        fit(model, X)


def test_the_map_is_learnt_from_held_out_folds(embeddings):
    X, key = embeddings(), []
    for train, test in GroupKFold(3).split(X, groups=X.table["speaker"]):
        key.append(sv.evaluate(fit(sv.PLDA(), X[train]), X[test]).trials[["score", "target"]])
    scores, targets = np.vstack(key).astype(float).T
    by_hand = sv.ScoreFusion(0.1).fit(scores[:, None], targets)
    model = fit(sv.Calibrated(sv.PLDA(), GroupKFold(3)), X)
    np.testing.assert_allclose(model.coef_, by_hand.coef_, rtol=1e-3)
    assert model.intercept_ == pytest.approx(by_hand.intercept_, rel=1e-3)


@pytest.mark.parametrize(
    ("cv", "message"),
    [(KFold(4), "both sides"), (None, "integer or a splitter"), ("prefit", "FrozenEstimator")],
)
def test_bad_cv(embeddings, cv, message):
    with pytest.raises(ValueError, match=message):
        fit(sv.Calibrated(sv.CosineScorer(), cv), embeddings())


def test_too_little_data(embeddings):
    with pytest.warns(UserWarning, match="too little data to calibrate well"):
        fit(sv.Calibrated(sv.CosineScorer()), embeddings(9))
    with pytest.raises(ValueError, match="No target trial"):
        fit(sv.Calibrated(sv.CosineScorer()), embeddings(30, 1, 2))
    lenient, X = sv.Calibrated(sv.CosineScorer(), strict=False), embeddings(30, 1)
    with pytest.warns(UserWarning, match="optimistic"):
        fit(lenient, embeddings(30, 1, 2))
    with pytest.warns(UserWarning, match="not likelihood ratios"):
        fit(lenient, X)
    assert sv.verify(lenient, X, X.table["speaker"], false_alarm=0.05).all()
    with pytest.raises(ValueError, match="false_alarm="):
        sv.verify(lenient, X, X.table["speaker"])


def test_scores_that_say_nothing_are_not_passed_off_as_ratios(embeddings):
    X = embeddings(30, 2)
    X[1::2] = -X.array[::2]
    with pytest.warns(UserWarning, match="not likelihood ratios"):
        model = fit(sv.Calibrated(sv.CosineScorer()), X)
    with pytest.raises(ValueError, match="needs likelihood ratios"):
        sv.compare(model, X, X)


@pytest.mark.parametrize("by", [None, "gender"])
def test_thresholds_carry_over_to_a_new_condition(embeddings, recwarn, by):
    model = sv.Calibrated(sv.PLDA())
    model = fit(sv.ByCondition(model, by) if by else model, embeddings(120, noise=0.4))
    tuning, noisy = (embeddings(80, seed=seed, noise=1.0) for seed in (1, 2))
    before = sv.evaluate(model, noisy).cllr
    tuned = sv.refit_thresholds(model, tuning)
    assert sv.evaluate(tuned, noisy).cllr < 0.7 * before
    assert sv.evaluate(model, noisy).cllr == before
    with pytest.warns(UserWarning, match="thresholds were set"):
        trials = sv.evaluate(tuned, tuning).trials
    with pytest.warns(UserWarning, match="thresholds were set"):
        sv.evaluate(tuned, tuning, trials=trials)
    recwarn.clear()
    sv.evaluate(fit(tuned, noisy), tuning)
    assert not [w for w in recwarn if "thresholds were set" in str(w.message)]


def test_a_large_batch_is_decided_as_its_scores_say(model, embeddings):
    X = embeddings(350, 3, seed=1)
    staff, tests = sv.enroll(model, X[::3], X.table["speaker"][::3]), X[1::3]
    claims = np.where(np.arange(350) % 2, staff.classes_[::-1], tests.table["speaker"])
    scores, columns = staff.transform(tests), np.searchsorted(staff.classes_, claims)
    expected = (scores >= sv.decision_thresholds(staff))[np.arange(350), columns]
    assert 50 < expected.sum() < 300
    np.testing.assert_array_equal(sv.verify(staff, tests, claims), expected)
    names = sv.identify(staff, tests, false_alarm=0.5)
    is_named = np.not_equal(names, None)
    assert is_named.sum() > 100
    np.testing.assert_array_equal(names[is_named], staff.classes_[scores.argmax(axis=1)][is_named])
    ratios = sv.compare(model, X[::3], tests)
    np.testing.assert_allclose(ratios[-9:], sv.compare(model, X[::3][-9:], tests[-9:]), atol=1e-3)


def test_an_error_in_a_large_batch_says_where_its_numbers_start(model, embeddings):
    vectors = np.array(embeddings(200, 2, seed=1))
    vectors[203] = np.nan
    with pytest.raises(ValueError, match=r"(?s)recording 3\..*from row 200"):
        sv.verify(model, vectors, model.classes_[0])


@pytest.mark.filterwarnings("ignore:.*extrapolated")
def test_identify_never_holds_all_the_scores(embeddings):
    known, tests = embeddings(1000, 1, seed=1), embeddings(8000, 1, seed=2)
    model = fit(sv.Calibrated(sv.CosineScorer()), embeddings())
    model = sv.enroll(model, known, known.table["speaker"])
    tracemalloc.start()
    sv.identify(model, tests)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(known) * len(tests) * 4
