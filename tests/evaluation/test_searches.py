import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    StratifiedKFold,
    cross_validate,
    learning_curve,
    validation_curve,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import spkverif as sv

MODEL = make_pipeline(sv.NAPTransform(), sv.CosineScorer())
WITH_FOREIGN_STEP = make_pipeline(sv.NAPTransform(), Normalizer(), sv.CosineScorer())
GRID = {"naptransform__corank": [20, 3]}


@pytest.mark.parametrize("shuffle", [False, True])
def test_folds_part_speakers_and_balance_genders_and_targets(embeddings, shuffle):
    X = embeddings(24)
    X = X[(X.table["session"] == "0") | (X.table["speaker"] < "s0-006")]
    folds = list(sv.SpeakerKFold(3, shuffle=shuffle, random_state=0).split(X))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(X)))
    for train, test in folds:
        tested = X.table.iloc[test]
        assert len(train) + len(test) == len(X)
        assert set(tested["speaker"]).isdisjoint(X.table["speaker"].iloc[train])
        assert list(tested.groupby("gender")["speaker"].nunique()) == [4, 4]
        assert (tested["speaker"].value_counts() > 1).sum() == 2


def test_impossible_folds(embeddings):
    with pytest.raises(ValueError, match="3 folds of 2 speakers"):
        next(sv.SpeakerKFold(3).split(embeddings(2)))
    with pytest.raises(ValueError, match="'speaker' column"):
        next(sv.SpeakerKFold(3).split(np.ones((9, 2))))


def test_cross_validation_equals_folds_run_by_hand(embeddings):
    X, cv = embeddings(30, 2, 2), sv.SpeakerKFold(3)
    y, scoring = X.table["speaker"], {"eer": sv.neg_eer, "dcf": sv.neg_min_dcf}
    found = cross_validate(MODEL, X, y, cv=cv, scoring=scoring, error_score="raise")
    for fold, (train, test) in enumerate(cv.split(X, y)):
        model, rows = clone(MODEL).fit(X[train], y[train]), X.table.iloc[test]
        scores = sv.enroll(model, X[test], range(len(test))).transform(X[test])
        speaker, session, gender = (
            np.equal.outer(*[rows[c].to_numpy()] * 2) for c in ("speaker", "session", "gender")
        )
        kept = gender & ~(speaker & session)
        assert -found["test_eer"][fold] == pytest.approx(sv.eer(speaker[kept], scores[kept]))
        assert -found["test_dcf"][fold] == pytest.approx(sv.min_dcf(speaker[kept], scores[kept]))


def scores_of(X, model=MODEL, y=None, kind="test", **settings):
    y = X.table["speaker"] if y is None else y
    return GridSearchCV(model, GRID, **settings).fit(X, y).cv_results_[f"mean_{kind}_score"]


@pytest.mark.parametrize("model", [MODEL, WITH_FOREIGN_STEP])
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"scoring": sv.neg_eer},
        {"scoring": sv.neg_eer, "cv": 2, "return_train_score": True},
        {"scoring": sv.neg_min_dcf, "cv": StratifiedKFold(3, shuffle=True, random_state=0)},
        {"scoring": {"eer": sv.neg_eer, "hits": "accuracy"}, "refit": "eer"},
        {"scoring": lambda *fold: 100 * sv.neg_eer(*fold) + 1},
        {"cv": KFold(5)},
        {"error_score": 0},
    ],
)
def test_folds_that_share_speakers_stop_a_search(embeddings, model, given):
    with pytest.raises(ValueError, match=r"cv=spkverif.SpeakerKFold\(\) and scoring=.*accuracy"):
        scores_of(embeddings(12, 3, 4), model, **given)


def test_a_search_stops_in_other_processes_and_on_lists_of_paths(embeddings, voices):
    with pytest.raises(ValueError, match="SpeakerKFold"):
        scores_of(embeddings(12, 3, 4), n_jobs=2)
    steps = sv.FrontEnd(), sv.GMMUBM(2), sv.MAPAdapter(), Normalizer(), sv.CosineScorer()
    with pytest.raises(ValueError, match="SpeakerKFold"):
        cross_validate(make_pipeline(*steps), list(voices["path"]), voices["speaker"], cv=3)


def test_a_fold_without_target_trials_stops_a_search(embeddings):
    with pytest.raises(ValueError, match="No target trial"):
        scores_of(embeddings(12, 1, 4), scoring=sv.neg_eer, cv=sv.SpeakerKFold())


@pytest.mark.parametrize("model", [MODEL, WITH_FOREIGN_STEP])
@pytest.mark.filterwarnings("error")
def test_speaker_folds_need_no_scoring(embeddings, model):
    X, new, cv = embeddings(30, 3, 2), embeddings(seed=1), sv.SpeakerKFold()
    careful = scores_of(X, model, scoring=sv.neg_eer, cv=cv)
    assert careful[1] > careful[0]  # the planted corank
    np.testing.assert_array_equal(scores_of(X, model, cv=cv), careful)
    search = GridSearchCV(model, GRID, cv=cv).fit(X, X.table["speaker"])
    assert search.score(new, new.table["speaker"]) == -sv.evaluate(search, new).eer


def test_accuracy_stays_where_it_is_asked_for_and_on_plain_arrays(embeddings):
    X = embeddings(30, 5)
    y, asked = X.table["speaker"], scores_of(X, scoring="accuracy")
    assert 0.5 < asked[1] <= 1
    for plain in (X.array, pd.DataFrame(X.array)):
        np.testing.assert_array_equal(scores_of(plain, y=y), asked)
    with pytest.raises(ValueError, match="SpeakerKFold"):  # hardly anyone tested is enrolled
        scores_of(X.array, y=y, cv=KFold(4))


@pytest.mark.parametrize("scoring", [sv.neg_eer, None])
@pytest.mark.filterwarnings("error")
def test_the_training_score_is_that_of_the_training_speakers_trials(embeddings, scoring):
    X, cv = embeddings(30, 2, 2), sv.SpeakerKFold(2)
    y = X.table["speaker"]
    found = cross_validate(MODEL, X, y, cv=cv, scoring=scoring, return_train_score=True)
    for fold, (train, _) in enumerate(cv.split(X)):
        model = clone(MODEL).fit(X[train], y[train])
        renamed = sv.evaluate(model, X[train], "x" + y[train])
        assert -found["train_score"][fold] == pytest.approx(renamed.eer)
        with pytest.raises(ValueError, match="trained on 15"):
            sv.neg_eer(model, X[train])


@pytest.mark.filterwarnings("error")
def test_curves_and_halving(embeddings):
    X = embeddings(30, 5, 4)
    y, settings = X.table["speaker"], {"scoring": sv.neg_eer, "cv": sv.SpeakerKFold()}
    ((name, values),) = GRID.items()
    train, test = validation_curve(MODEL, X, y, param_name=name, param_range=values, **settings)
    np.testing.assert_allclose(test.mean(axis=1), scores_of(X, **settings))
    assert train[1].mean() > train[0].mean()
    model = clone(MODEL).set_params(naptransform__corank=3)
    _, train, test = learning_curve(model, X, y, train_sizes=[0.2, 1.0], **settings)
    assert (train < 0).all() and (test < 0).all()
    halving = HalvingGridSearchCV(MODEL, {name: [20, 3, 19, 18]}, random_state=0, **settings)
    assert halving.fit(X, y).best_params_ == {name: 3}
    assert np.isfinite(halving.cv_results_["mean_train_score"]).all()


@pytest.mark.parametrize("scoring", [sv.neg_eer, None])
def test_metadata_routing(embeddings, scoring):
    X, settings = embeddings(), {"scoring": scoring, "cv": sv.SpeakerKFold()}
    y, families = X.table["speaker"], np.arange(len(X)) // 12
    for extra in ({}, {"groups": families}):
        plain = GridSearchCV(MODEL, GRID, **settings).fit(X, y, **extra)
        with config_context(enable_metadata_routing=True):
            routed = GridSearchCV(MODEL, GRID, **settings).fit(X, y, **extra)
        assert routed.best_score_ == plain.best_score_


def test_the_remedy_for_shared_ids_works(embeddings):
    X, others = embeddings(), embeddings(seed=1)
    model = clone(MODEL).fit(X, X.table["speaker"])
    corpus = others.table.assign(speaker=X.table["speaker"])
    with pytest.raises(ValueError, match="share ids") as caught:
        sv.evaluate(model, sv.Vectors(others.array, corpus))
    mended = eval(str(caught.value).partition("prefix: ")[2].rstrip("."))
    assert sv.evaluate(model, sv.Vectors(others.array, mended)).eer == -sv.neg_eer(model, others)


@pytest.mark.parametrize("as_X", [lambda corpus: corpus, lambda corpus: list(corpus["path"])])
@pytest.mark.filterwarnings("ignore:.*no session label")
def test_memory_fits_each_ubm_once_per_fold(voices, calls, tmp_path, as_X):
    fits = calls(sv.GMMUBM, "fit")
    steps = sv.FrontEnd(), sv.GMMUBM(), sv.MAPAdapter(), sv.CosineScorer()
    grid = {
        "frontend__cepstra": [sv.MFCC(6), sv.PLP(6)],
        "gmmubm__n_components": [2, 4],
        "mapadapter": [sv.MAPAdapter(1), sv.SMAPAdapter((2,))],
    }
    model = make_pipeline(*steps, memory=str(tmp_path))
    GridSearchCV(
        model, grid, scoring=sv.neg_eer, cv=sv.SpeakerKFold(2), error_score="raise", refit=False
    ).fit(as_X(voices), voices["speaker"])
    assert len(fits) == 2 * 2 * 2
