from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.stats import ttest_rel
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV
from sklearn.pipeline import make_pipeline

import spkverif as sv
from spkverif.evaluation.plots.search import within_noise

MODEL = make_pipeline(sv.NAPTransform(), sv.TNorm(sv.CosineScorer()))
CORANKS = {"naptransform__corank": [20, 2, 3, 4]}
GRID = CORANKS | {"tnorm__estimator__center": [True, False]}


@pytest.fixture(autouse=True)
def off_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def searched(embeddings):
    def search(grid, kind=GridSearchCV, **settings):
        X = embeddings(40, 4, 3)
        return kind(MODEL, grid, cv=sv.SpeakerKFold(4), **settings).fit(X, X.table["speaker"])

    return search


def labels(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def marks(ax):
    return [line.get_xydata() for line in ax.lines if line.get_marker() in ("*", "o")]


def test_between_two_candidates_noise_is_judged_by_a_paired_t_test():
    pairs = np.random.default_rng(0).normal([[2], [0]], size=(200, 2, 4))
    expected = ttest_rel(pairs[:, 0], pairs[:, 1], axis=1).pvalue >= 0.05
    found = [within_noise(scores, scores.mean(axis=1).argmax()).all() for scores in pairs]
    assert found == list(expected) and 20 < expected.sum() < 180
    assert list(within_noise(np.array([[1.0], [0.9], [np.nan]]), 0)) == [True, False, False]


def test_an_equal_candidate_is_called_worse_as_rarely_as_promised():
    random = np.random.default_rng(0)
    searches = random.normal(size=(4000, 8, 3)) + 10 * random.normal(size=(4000, 1, 3))
    searches[:, 2:] -= np.arange(6)[:, None]
    assert np.mean([not within_noise(s, 0)[1] for s in searches]) == pytest.approx(0.025, abs=0.007)


def test_the_heat_map_holds_each_candidate_in_its_cell(searched):
    search = searched(GRID)
    shown = sv.SearchDisplay.from_search(search)
    ax, results = shown.ax_, search.cv_results_
    cells = [
        (labels(ax.xaxis).index(str(corank)), labels(ax.yaxis).index(str(center)))
        for corank, center in (candidate.values() for candidate in results["params"])
    ]
    assert labels(ax.xaxis) == ["2", "3", "4", "20"] and shown.quantity == "EER (%)"
    drawn = [ax.images[0].get_array()[row, column] for column, row in cells]
    assert drawn == pytest.approx(-100 * results["mean_test_score"])
    star, dots = (points.round() for points in marks(ax))
    close = np.flatnonzero(shown.candidates["within_noise"])
    assert tuple(star[0]) == cells[search.best_index_] and 1 < len(close) < 8
    assert {*map(tuple, dots), tuple(star[0])} == {cells[k] for k in close}


def test_curves(searched):
    search = searched(CORANKS, scoring=partial(sv.neg_min_dcf, cost="sre10"))
    ax = sv.SearchDisplay.from_search(search).ax_
    expected = sorted(zip([20, 2, 3, 4], -search.cv_results_["mean_test_score"], strict=True))
    np.testing.assert_allclose(ax.lines[0].get_xydata(), expected)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("corank", "minDCF")
    assert marks(ax)[0][0, 1] == -search.best_score_
    ax = sv.SearchDisplay.from_search(searched(GRID), kind="curves", x="center").ax_
    assert len(ax.lines) == 4 + 2 and labels(ax.xaxis) == ["True", "False"]


@pytest.mark.filterwarnings("ignore")
def test_several_grids_metrics_and_failed_candidates(searched):
    grids = [{"naptransform__corank": [-1, 3]}, {"naptransform": ["passthrough"]}]
    search = searched(grids, scoring={"e": sv.neg_eer, "d": sv.neg_min_dcf}, refit=False)
    with pytest.raises(ValueError, match="'e', 'd'"):
        sv.SearchDisplay.from_search(search)
    shown = sv.SearchDisplay.from_search(search, metric="d")
    assert [text.get_text() == "failed" for text in shown.ax_.texts] == [True, False, False]
    assert list(shown.candidates["best"]) == [False, True, False] and shown.quantity == "minDCF"
    for options, message in (({"x": "tree"}, "varies"), ({"kind": "pie"}, "heatmap")):
        with pytest.raises(ValueError, match=message):
            shown.plot(**options)
    with pytest.raises(TypeError, match="fitted search"):
        sv.SearchDisplay.from_search(GridSearchCV(MODEL, GRID))


def test_a_halving_search_shows_its_last_round(searched):
    search = searched(GRID, HalvingGridSearchCV, factor=2, min_resources=240, random_state=0)
    candidates = sv.SearchDisplay.from_search(search).candidates
    assert len(candidates) == 4
    (best,) = candidates["value"][candidates["best"]]
    assert best == pytest.approx(-100 * search.best_score_)
