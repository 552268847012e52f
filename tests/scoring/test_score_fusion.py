import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

import spkverif as sv

pytestmark = pytest.mark.filterwarnings("error")


def draw(n_trials=3000):
    rng = np.random.default_rng(0)
    is_target = rng.random(n_trials) < 0.2
    return rng.normal(size=(n_trials, 3)) + is_target[:, None] * [2, 1, -0.5], is_target


@pytest.mark.parametrize("prior", [0.5, 0.01])
def test_weights_equal_scikit_learns(prior):
    scores, is_target = draw()
    weights = np.where(is_target, prior / is_target.mean(), (1 - prior) / (1 - is_target.mean()))
    theirs = LogisticRegression(alpha=1e-12, tol=1e-10).fit(
        scores, is_target, sample_weight=weights
    )
    ours = sv.ScoreFusion(prior, alpha=0).fit(scores, is_target)
    expected = theirs.decision_function(scores) - logit(prior)
    np.testing.assert_allclose(ours.decision_function(scores), expected, atol=1e-4)


def test_gaussian_scores_get_their_true_likelihood_ratio():
    model = sv.ScoreFusion().fit(*draw(50_000))
    np.testing.assert_allclose([*model.coef_, model.intercept_], [2, 1, -0.5, -2.625], atol=0.06)


def test_scales_offsets_and_constant_columns_do_not_matter():
    scores, is_target = draw()
    odd = np.c_[scores * [1e-6, 1, 1e6] + [0, 1e5, 0], np.zeros(3000), np.full(3000, 0.1)]
    plain, ours = (sv.ScoreFusion().fit_transform(X, is_target) for X in (scores, odd))
    np.testing.assert_allclose(ours, plain, atol=1e-4)


def test_separable_trials_and_duplicate_columns_give_finite_equal_weights():
    model = sv.ScoreFusion().fit([[0, 0], [1, 1], [2, 2], [3, 3]], [0, 0, 1, 1])
    assert 0 < model.coef_[0] == pytest.approx(model.coef_[1]) and model.coef_[0] < 20


def test_positive_and_pooling():
    scores, is_target = draw()
    positive = sv.ScoreFusion(positive=True).fit(scores, is_target).coef_
    without = sv.ScoreFusion().fit(scores[:, :2], is_target).coef_
    np.testing.assert_allclose(positive, [*without, 0], atol=1e-4)
    pooled = sv.ScoreFusion(pooling=1e3).fit(scores, is_target).coef_ * scores.std(axis=0)
    np.testing.assert_allclose(pooled, pooled.mean(), rtol=0.01)


@pytest.mark.parametrize(
    "target, other",
    [(1, -1), ("target", "nontarget"), ("Target", "imp"), ("genuine", "impostor"), ("match", "no")],
)
def test_the_target_label_gets_the_positive_side(target, other):
    scores, is_target = draw()
    model = sv.ScoreFusion().fit(scores, np.where(is_target, target, other))
    np.testing.assert_allclose(model.coef_, sv.ScoreFusion().fit(scores, is_target).coef_)
    assert model.predict([[9, 9, 0], [-9, -9, 0]]).tolist() == [target, other]


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="target and non-target"):
        sv.ScoreFusion().fit([[0], [1]], [True, True])


def test_quality_measures_escape_positive_and_pooling():
    columns, is_target = draw()
    table = pd.DataFrame(columns, columns=["a", "b", "noise"])
    free = sv.ScoreFusion().fit(columns, is_target).coef_
    for X, quality in [(table, ["noise"]), (table, "noise"), (columns, [2]), (columns, [-1])]:
        positive = sv.ScoreFusion(positive=True, quality=quality).fit(X, is_target).coef_
        np.testing.assert_allclose(positive, free, atol=1e-4)
    pooled = sv.ScoreFusion(pooling=1e3, quality=[2]).fit(columns, is_target).coef_
    standard = columns / columns.std(axis=0)
    summed = np.c_[standard[:, :2].sum(axis=1), standard[:, 2]]
    expected = sv.ScoreFusion().fit(summed, is_target).coef_[[0, 0, 1]]
    np.testing.assert_allclose(pooled * columns.std(axis=0), expected, rtol=0.01)


@pytest.mark.parametrize("quality", [["snr"], [3], [0.5], [False, False, True], [0, 1, 2]])
def test_quality_must_name_some_of_the_columns(quality):
    with pytest.raises(ValueError, match="quality"):
        sv.ScoreFusion(quality=quality).fit(*draw(100))
