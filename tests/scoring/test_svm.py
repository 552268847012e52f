import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

import spkverif as sv
from spkverif.scoring import svm

pytestmark = pytest.mark.filterwarnings("error")


def draw(n_speakers, n_each, width, seed=0):
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(n_speakers), n_each)
    X = rng.normal(size=(n_speakers, width))[y] + rng.normal(size=(len(y), width))
    return X / np.sqrt(width), y


def svc(own, impostors, C_target=100, C_impostor=1):
    labels = np.repeat([1, 0], [len(own), len(impostors)])
    model = SVC(kernel="linear", tol=1e-6, class_weight={1: C_target, 0: C_impostor})
    return model.fit(np.vstack([own, impostors]), labels)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [3, 200])
@pytest.mark.parametrize("costs", [(100, 1), (1, 0.02), (0.05, 1)])  # the last two reach bounds
def test_enrolled_speakers_equal_svc(dtype, width, costs):
    background, y = draw(20, 3, width)
    new, names = draw(9, 1, width, seed=1)[0], np.array(list("abcbcccdd"))
    tests = draw(10, 1, width, seed=2)[0]
    model = sv.SupervectorSVM(*costs, tol=1e-6).fit(background.astype(dtype), y)
    model = sv.enroll(model, new, names)
    for column, name in enumerate(model.classes_):
        theirs = svc(new[names == name], background, *costs)
        np.testing.assert_allclose(model.coef_[column], theirs.coef_[0], atol=2e-3)
        scores = model.transform(tests)[:, column]
        np.testing.assert_allclose(scores, theirs.decision_function(tests), atol=2e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 2, 30, 1000])
def test_own_rows_are_no_impostors_and_an_offset_does_not_matter(dtype, offset):
    X, y = draw(12, 4, 20)
    X = (X + offset).astype(dtype) - offset  # as rounded at that offset
    expected = np.transpose([svc(X[y == k], X[y != k]).decision_function(X) for k in range(12)])
    model = sv.SupervectorSVM(100, 1, tol=1e-6).fit(X + offset, y)
    np.testing.assert_allclose(model.transform(X + offset), expected, atol=1e-3)
    again = sv.enroll(model, X[:1] + offset, y[:1]).transform(X + offset)[:, 0]
    np.testing.assert_allclose(again, svc(X[:1], X[4:]).decision_function(X), atol=1e-3)


def test_the_default_tolerance_is_close_to_the_optimum():
    X, y = draw(40, 3, 300)
    loose, tight = sv.SupervectorSVM(), sv.SupervectorSVM(tol=1e-9)
    np.testing.assert_allclose(loose.fit_transform(X, y), tight.fit_transform(X, y), atol=2e-3)


def test_impostors_are_spread_over_the_speakers_that_train_on_picks():
    X, y = draw(12, 4, 20)
    vectors = sv.Vectors(X, pd.DataFrame({"impostor": y >= 2}))
    model = sv.SupervectorSVM(100, 1, 10, tol=1e-6, train_on="impostor").fit(vectors, y)
    np.testing.assert_array_equal(model.impostors_, X[8::4])
    np.testing.assert_allclose(model.coef_[0], svc(X[:4], X[8::4]).coef_[0], atol=1e-4)
    assert len(model.classes_) == 12


def test_the_same_vector_on_both_sides_gives_a_finite_model():
    X, y = draw(5, 2, 10)
    X[2] = X[0]
    model = sv.SupervectorSVM(100, 1, tol=1e-6).fit(X, y)
    np.testing.assert_allclose(model.coef_[0], svc(X[:2], X[2:]).coef_[0], atol=1e-3)
    assert np.isfinite(sv.SupervectorSVM().fit_transform(np.zeros_like(X), y)).all()


def test_stopping_early_is_reported(monkeypatch):
    monkeypatch.setattr(svm, "_MAX_ITER", 2)
    with pytest.warns(ConvergenceWarning, match="unit length"):
        sv.SupervectorSVM().fit_transform(*draw(5, 3, 10))


def test_bad_input_is_named():
    X, y = draw(3, 2, 4)
    with pytest.raises(ValueError, match="at least two speakers"):
        sv.SupervectorSVM().fit(X, ["ann"] * 6)
    with pytest.raises(ValueError, match="'0' has no impostors"):
        sv.SupervectorSVM(train_on="some").fit(sv.Vectors(X, pd.DataFrame({"some": y == 0})), y)
    X[4, 1] = np.inf
    with pytest.raises(ValueError, match="NaN or inf in the vector of recording 4"):
        sv.SupervectorSVM().fit(X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [12, 600])  # one block of tests, and two
def test_trials_scored_through_the_impostors_equal_those_of_enrolled_planes(dtype, n_rows):
    background, y = draw(20, 3, 50)
    model = sv.SupervectorSVM().fit(background.astype(dtype), y)
    rows, names = draw(n_rows, 1, 50, seed=1)
    tests, models = np.random.default_rng(0).integers(n_rows, size=(2, 10 * n_rows))
    scores = model._score_among(model.embed(rows), names.astype(str), tests, models)
    expected = sv.enroll(model, rows, names).transform(rows)[tests, models]
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_a_subclass_is_enrolled_and_scored_by_its_own_hooks():
    class Flipped(sv.SupervectorSVM):
        def enroll_speakers(self, embedded, groups):
            return {name: -part for name, part in super().enroll_speakers(embedded, groups).items()}

    X, y = draw(6, 2, 30)
    plain, flipped = sv.SupervectorSVM().fit(X, y), Flipped().fit(X, y)
    np.testing.assert_allclose(flipped.transform(X), -plain.transform(X))
    trials = X, y.astype(str), np.arange(12), np.arange(12)[::-1]
    np.testing.assert_allclose(flipped._score_among(*trials), -plain._score_among(*trials))


@pytest.mark.parametrize("max_impostors", [None, 8])
def test_the_planes_of_fit_do_not_depend_on_what_happens_before_their_first_use(
    max_impostors, tmp_path
):
    X, y = draw(6, 2, 30)
    used, saved, pickled, changed = (
        sv.SupervectorSVM(max_impostors=max_impostors).fit(X, y) for _ in range(4)
    )
    expected = used.coef_.copy()
    X[:] = 0
    sv.save(saved, tmp_path / "model.skops")
    assert joblib.hash(pickled) == joblib.hash(used)
    others = sv.load(tmp_path / "model.skops"), pickle.loads(pickle.dumps(pickled))
    for model in (*others, changed.set_params(C_target=0.01)):
        np.testing.assert_array_equal(model.coef_, expected)


def test_enrolling_others_never_trains_the_planes_of_the_background(monkeypatch):
    sizes, solve = [], svm.solve_each
    monkeypatch.setattr(svm, "solve_each", lambda *a: sizes.append(len(a[-2])) or solve(*a))
    X, y = draw(6, 2, 30)
    sv.enroll(sv.SupervectorSVM().fit(X, y), X[:1], ["ann"]).transform(X)
    assert sizes == [1]
