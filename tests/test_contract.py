"""What every public estimator promises, whatever form of data it takes."""

from functools import partial
from typing import Any, NamedTuple

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import Pipeline, make_pipeline

import spkverif as sv
from spkverif.base.scorer import Scorer
from spkverif.checks import Sample, checks_for
from spkverif.containers.data import take

pytestmark = pytest.mark.filterwarnings("ignore:.*(too little data|lowered|converge)")


class Case(NamedTuple):
    estimator: Any
    form: str
    grid: dict


def members():
    nap = make_pipeline(sv.NAPTransform(2), sv.CosineScorer())
    return [("nap", nap), ("svm", sv.SupervectorSVM())]


def from_audio(*back_end):
    return make_pipeline(sv.FrontEnd(sv.MFCC(6)), sv.GMMUBM(4), sv.MAPAdapter(), *back_end)


CORANKS = {"nap__naptransform__corank": [1, 8]}
CASES = [
    Case(sv.FrontEnd(sv.MFCC(6)), "audio", {"cepstra__n_cepstra": [4, 8]}),
    Case(sv.Embedder(partial(np.quantile, q=[0.1, 0.3, 0.8])), "audio", {"max_pause": [0, 1]}),
    Case(sv.MFCC(), "audio", {"n_cepstra": [4, 8]}),
    Case(sv.PLP(), "audio", {"n_cepstra": [4, 8]}),
    Case(sv.EnergyVAD(), "audio", {"dynamic_range": [10, 40]}),
    Case(sv.SpectralSubtractionVAD(), "audio", {"noise_weight": [0.5, 0.95]}),
    Case(sv.TranscriptVAD("words.ctm"), "audio", {"padding": [0.0, 0.1]}),
    Case(sv.CMN(), "features", {}),
    Case(sv.FeatureWarper(), "features", {"window": [0.3, 3.0]}),
    Case(sv.GMMUBM(4), "features", {"n_components": [2, 4]}),
    Case(sv.GaussianTree((2,)), "statistics", {"tree": [(3,), (2, 2)]}),
    Case(sv.MAPAdapter(), "statistics", {"relevance_factor": [1, 16]}),
    Case(sv.SMAPAdapter((2,)), "statistics", {"tree": [(2,), (2, 2)]}),
    Case(sv.SMAPAdapter((2,), sharing="learn"), "statistics", {"sharing": [0.3, "learn"]}),
    Case(sv.IVector(4, n_iter=2), "statistics", {"n_factors": [2, 5]}),
    Case(sv.JFA(3, 2, n_iter=2), "statistics", {"n_channel_factors": [1, 3]}),
    Case(sv.NAPTransform(2), "vectors", {"corank": [1, 8]}),
    Case(sv.OccupancyNAP(sv.MAPAdapter(), 2), "statistics", {"adapter__relevance_factor": [1, 16]}),
    Case(sv.Fishervoice(3, n_slices=2), "vectors", {"n_components": [2, 4]}),
    Case(sv.ScoreFusion(), "scores", {"prior": [0.1, 0.5]}),
    Case(sv.GMMScorer(sv.GMMUBM(4)), "features", {"ubm__n_components": [2, 4]}),
    Case(sv.JFAScorer(3, 2, n_iter=2), "statistics", {"n_channel_factors": [1, 3]}),
    Case(sv.CosineScorer(), "vectors", {"center": [True, False]}),
    Case(sv.PLDA(), "vectors", {"n_factors": [2, 4]}),
    Case(sv.SupervectorSVM(), "vectors", {"max_impostors": [4, 20]}),
    Case(sv.TNorm(sv.SupervectorSVM()), "vectors", {"estimator__max_impostors": [4, 20]}),
    Case(sv.ZNorm(sv.JFAScorer(3, 2, n_iter=2)), "statistics", {"max_cohort": [4, 20]}),
    Case(sv.SNorm(sv.PLDA()), "vectors", {"n_top": [4, None]}),
    Case(sv.Calibrated(sv.TNorm(sv.CosineScorer()), 2), "vectors", {"prior": [0.1, 0.5]}),
    Case(sv.LinearFusion(members(), 2), "vectors", CORANKS),
    Case(sv.VotingEnsemble(members(), 2), "vectors", CORANKS),
    Case(sv.SystemSelector(members(), "gender", cv=2), "vectors", {"n_best": [1, 2]}),
    Case(sv.ByCondition(sv.SNorm(sv.CosineScorer()), "gender"), "vectors", {"by": ["gender", []]}),
    Case(
        sv.Augmented(from_audio(sv.CosineScorer()), n_channels=1, speeds=(), max_sources=3),
        "audio",
        {"estimator__mapadapter__relevance_factor": [1, 16]},
    ),
]


def cases(condition=lambda case: True):
    chosen = [case for case in CASES if condition(case)]
    names = [type(case.estimator).__name__ for case in chosen]
    return pytest.mark.parametrize("case", chosen, ids=names)


every_estimator = cases()
every_transformer = cases(lambda case: hasattr(case.estimator, "transform"))
every_scorer = cases(lambda case: isinstance(case.estimator, Scorer))


@pytest.fixture(scope="module")
def forms(voices, tmp_path_factory):
    """The same recordings in every form, and a transcript of them."""
    features = sv.FrontEnd(sv.MFCC(6)).fit_transform(voices)
    statistics = sv.GMMUBM(4).fit_transform(features)
    vectors = sv.MAPAdapter().fit_transform(statistics)
    ctm = tmp_path_factory.mktemp("transcript") / "words.ctm"
    ctm.write_text("".join(f"{name} A 0.{n % 4} 0.5 word\n" for n, name in enumerate(voices["id"])))
    return dict(
        audio=voices,
        features=features,
        statistics=statistics,
        vectors=vectors,
        scores=np.asarray(vectors)[:, :3],
        ctm=ctm,
    )


@pytest.fixture
def estimator(case, forms):
    made = clone(case.estimator)
    return made.set_params(ctm=forms["ctm"]) if isinstance(made, sv.TranscriptVAD) else made


@pytest.fixture
def X(case, forms):
    return forms[case.form]


@pytest.fixture
def y(case, voices):
    return (voices["gender"] == "f" if case.form == "scores" else voices["speaker"]).to_numpy()


FIRST, LAST = np.arange(24), np.arange(24, 36)  # eight speakers, and four others


def indifferent(model, X, y):
    return 0


def completed(estimator, form):
    """A pipeline from `form` that uses the estimator and can be scored, and its name there."""
    ubm, adapter, scorer = sv.GMMUBM(4), sv.MAPAdapter(), sv.CosineScorer()
    if isinstance(estimator, Scorer | sv.ScoreFusion):
        rest = []
    elif type(estimator).__name__.endswith("VAD"):
        front_end = sv.FrontEnd(sv.MFCC(6), vad=estimator)
        return make_pipeline(front_end, ubm, adapter, scorer), "frontend__vad"
    elif isinstance(estimator, sv.Embedder):
        rest = [scorer]
    elif isinstance(estimator, sv.GMMUBM):
        rest = [adapter, scorer]
    else:
        rest = [ubm, adapter, scorer] if form in ("audio", "features") else [scorer]
    return Pipeline([("it", estimator), *((f"then{n}", s) for n, s in enumerate(rest))]), "it"


def test_every_public_estimator_is_in_the_suite():
    public = [getattr(sv, name) for name in sv.__all__]
    estimators = {c for c in public if isinstance(c, type) and issubclass(c, BaseEstimator)}
    bases = {sv.Scorer, sv.Cepstra, sv.VAD, sv.FeatureNormalizer}
    bases |= {sv.BandFusion}  # which needs wide-band audio: see test_band_fusion.py
    assert estimators - bases == {type(case.estimator) for case in CASES}


@pytest.mark.parametrize(
    "case, check",
    [
        pytest.param(case, check, id=f"{type(case.estimator).__name__}-{check.__name__}")
        for case in CASES
        for check in checks_for(case.estimator)
    ],
)
def test_contract(estimator, X, y, check):
    check(estimator, Sample.of(estimator, X, y, trusted=[np.quantile]))


@every_estimator
def test_nested_parameters_can_be_set_and_cloned(case, estimator):
    before = joblib.hash(clone(estimator))
    for settings in ParameterGrid(case.grid):
        changed = clone(estimator)
        assert changed.set_params(**settings) is changed
        assert settings.items() <= clone(changed).get_params().items()
    assert joblib.hash(clone(estimator)) == before
    with pytest.raises(ValueError, match="no_such"):
        estimator.set_params(no_such=1)


@every_scorer
def test_scorers_tell_speakers_apart(estimator, X, y):
    numbers = np.unique(y, return_inverse=True)[1]
    model = estimator.fit(X, numbers)
    assert model.score(X, numbers) == np.mean(model.predict(X) == numbers) > 0.3
    with pytest.raises(ValueError, match="neg_eer"):
        sv.enroll(model, take(X, LAST[:6]), y[LAST[:6]]).score(X, numbers)
    with pytest.raises(ValueError, match="Nobody is enrolled"):
        sv.unenroll(model, model.classes_).predict(X)
    with pytest.raises(ValueError, match="two speakers"):
        clone(estimator).fit(take(X, LAST[:3]), y[LAST[:3]])


@every_transformer
def test_parallel_search_equals_folds_run_by_hand(case, estimator, X, y):
    model, name = completed(estimator, case.form)
    grid = {f"{name}__{key}": values for key, values in case.grid.items()}
    scoring, cv = (None, None) if case.form == "scores" else (sv.neg_eer, sv.SpeakerKFold(2))
    train, test = next(cv.split(X, y)) if cv else (FIRST, LAST)
    search = GridSearchCV(
        model, grid, scoring=scoring, cv=[(train, test)], n_jobs=2, error_score="raise", refit=False
    ).fit(X, y)
    model.set_params(**search.cv_results_["params"][-1]).fit(take(X, train), y[train])
    by_hand = (scoring or Pipeline.score)(model, take(X, test), y[test])
    assert search.cv_results_["mean_test_score"][-1] == pytest.approx(by_hand)


@cases(lambda case: case.form not in ("audio", "scores"))
def test_wrong_form_names_the_missing_step(case, estimator, X, y, forms):
    earlier, step = {
        "features": ("audio", "FrontEnd"),
        "statistics": ("features", "GMMUBM"),
        "vectors": ("statistics", "MAPAdapter"),
    }[case.form]
    with pytest.raises(TypeError, match=step):
        clone(estimator).fit(forms[earlier], y)
    if hasattr(estimator, "transform"):
        with pytest.raises(TypeError, match=step):
            estimator.fit(X, y).transform(forms[earlier])


@every_scorer
@pytest.mark.parametrize("kind", ["pipeline", "frozen", "search"])
def test_enrolled_model_outlives_changes_to_its_source(case, estimator, X, y, kind):
    source = Pipeline([("it", estimator), ("off", "passthrough")][: 1 + (kind == "frozen")])
    if kind == "search":
        source = GridSearchCV(source, {}, scoring=indifferent, cv=[(FIRST[:18], FIRST[18:])])
    source.fit(take(X, FIRST), y[FIRST])
    inner = source.best_estimator_ if kind == "search" else source
    new = sv.enroll(FrozenEstimator(source) if kind == "frozen" else source, take(X, LAST), y[LAST])
    scores, state = new.transform(X), joblib.hash(new)
    assert scores.shape == (36, 4) and list(inner["it"].classes_) == sorted(set(y[FIRST]))
    inner.set_params(**{f"it__{key}": values[0] for key, values in case.grid.items()}).fit(X, y)
    np.testing.assert_array_equal(new.transform(X), scores)
    assert joblib.hash(new) == state
