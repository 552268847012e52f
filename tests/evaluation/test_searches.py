import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline

import spkverif as sv

MODEL = make_pipeline(sv.NAPTransform(), sv.CosineScorer())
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


@pytest.mark.parametrize(
    ("given", "remedy"),
    [({"scoring": sv.neg_eer}, "SpeakerKFold"), ({"cv": sv.SpeakerKFold()}, "neg_eer")],
)
def test_a_search_with_cv_or_scoring_left_out_says_so(embeddings, given, remedy):
    X = embeddings(12, 10)
    with pytest.raises(ValueError, match=remedy):
        GridSearchCV(MODEL, GRID, error_score="raise", **given).fit(X, X.table["speaker"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        search = GridSearchCV(MODEL, GRID, **given).fit(X, X.table["speaker"])
    assert np.isnan(search.cv_results_["mean_test_score"]).all()
    assert any(remedy in str(warning.message) for warning in caught)


@pytest.mark.parametrize("given", [{}, {"scoring": sv.neg_eer, "cv": sv.SpeakerKFold()}])
def test_a_search_with_both_or_neither_finds_the_planted_corank(embeddings, given):
    X = embeddings(30, 5)
    search = GridSearchCV(MODEL, GRID, error_score="raise", **given).fit(X, X.table["speaker"])
    assert search.best_params_ == {"naptransform__corank": 3}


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
