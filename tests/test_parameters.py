"""Every parameter of every estimator changes what it does."""

import inspect
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import spkverif as sv

pytestmark = pytest.mark.filterwarnings("ignore")

COSINE, PLAIN_COSINE = sv.CosineScorer(), sv.CosineScorer(center=False)
MEMBERS = [("nap", make_pipeline(sv.NAPTransform(2), COSINE)), ("svm", sv.SupervectorSVM())]
OTHER_MEMBERS = [("plda", sv.PLDA()), ("cosine", COSINE)]
RIVALS = [(f"nap{k}", make_pipeline(sv.NAPTransform(k), COSINE)) for k in (3, 4, 5)]
FROM_FRAMES = make_pipeline(sv.GMMUBM(2), sv.MAPAdapter(), COSINE)
FROM_AUDIO = make_pipeline(sv.FrontEnd(sv.MFCC(4), normalize=None), *FROM_FRAMES)
START = sv.Mixture(np.full(4, 0.25), np.eye(4, 10), np.ones((4, 10)))
COSTLY_MISSES = (100, 1, 0.5)

ROWS = {"train_on": "chosen"}
FRAMES = {"frame_length": 0.04, "frame_step": 0.02}
CEPSTRA = FRAMES | dict(n_cepstra=5, energy=False, window="hann", preemphasis=0.5, n_filters=18)
CEPSTRA |= dict(low_freq=300, high_freq=3000, lifter=0, n_fft=1024)
FACTORS = ROWS | dict(n_iter=1, random_state=1)
JOINT = FACTORS | dict(n_speaker_factors=1, n_channel_factors=1, relevance_factor=40)
COHORT = ROWS | dict(estimator=sv.PLDA(), max_cohort=20, n_top=5, n_axes=3)
HELD_OUT = ROWS | {"cv": 2}
FUSING = HELD_OUT | dict(estimators=OTHER_MEMBERS, prior=0.9, pooling=10)

#: An estimator, the data that it gets, and other values for its parameters.
CHANGES = [
    (sv.MFCC(), "audio", CEPSTRA),
    (sv.PLP(), "audio", CEPSTRA | {"lpc_order": 16}),
    (sv.EnergyVAD(), "audio", FRAMES | dict(dynamic_range=5, noise_margin=0, min_speech=0.3)),
    (sv.SpectralSubtractionVAD(), "audio", FRAMES | dict(noise_weight=0.3, denoise=False)),
    (sv.SpectralSubtractionVAD(), "two sides", dict(crosstalk=None, skip_channels=["tel"])),
    (sv.TranscriptVAD("a.ctm"), "audio", FRAMES | dict(ctm="b.ctm", padding=0.1, ignore=["um"])),
    (sv.CMN(), "features", dict(variance=True, keep=0.5)),
    (sv.FeatureWarper(0.3), "features", dict(window=0.5, frame_step=0.02)),
    (sv.FrontEnd(), "audio", dict(cepstra="plp", vad=None, deltas=2, normalize="cmn")),
    (sv.FrontEnd(), "audio", dict(sample_rate=6000, max_sample_rate=6000, cache="cache")),
    (sv.FrontEnd(), "speech and noise", {"speech_only": False}),
    (
        sv.Embedder(partial(np.quantile, q=[0.1, 0.9])),
        "speech and noise",
        dict(function=np.std, sample_rate=6000, speech_only=False, max_pause=None, cache="cache"),
    ),
    (sv.GMMUBM(4), "features", ROWS | dict(n_components=2, max_iter=1, tol=10, random_state=1)),
    (sv.GMMUBM(4), "features", dict(variance_floor=1, max_frames=500, init=START, cache="cache")),
    (sv.GaussianTree((2, 2)), "statistics", dict(tree=(3,), weighted=True)),
    (sv.MAPAdapter(), "statistics", {"relevance_factor": 40}),
    (
        sv.SMAPAdapter((2,)),
        "statistics",
        dict(tree=(3,), relevance_factor=40, inner_relevance_factor=40, sharing=0.3),
    ),
    (sv.SMAPAdapter((2,), sharing=0.3), "statistics", {"shared_weight": 5}),
    (sv.IVector(3), "statistics", FACTORS | {"n_factors": 2}),
    (sv.JFA(3, 2), "statistics", JOINT | {"output": "speaker"}),
    (sv.JFAScorer(3, 2), "statistics", JOINT),
    (sv.NAPTransform(3), "vectors", ROWS | dict(corank=1, min_recordings=4, soft=True)),
    (
        sv.OccupancyNAP(sv.MAPAdapter(), 3),
        "statistics",
        ROWS | dict(adapter=sv.SMAPAdapter((2,)), corank=2, weight=0),
    ),
    (
        sv.Fishervoice(3, n_slices=2, n_slice_components=6),
        "vectors",
        ROWS
        | dict(n_components=2, n_slices=3, n_slice_components=4, n_pca_components=5)
        | dict(n_neighbors=1, alpha=0, shrinkage=0.1),
    ),
    (COSINE, "vectors", ROWS | {"center": False}),
    (
        sv.PLDA(),
        "vectors",
        ROWS | dict(n_factors=2, length_norm=False, smoothing=1, max_iter=1, tol=10),
    ),
    (
        sv.SupervectorSVM(),
        "vectors",
        ROWS | dict(C_target=0.001, C_impostor=0.001, max_impostors=20, tol=0.5),
    ),
    (
        sv.GMMScorer(sv.GMMUBM(4)),
        "features",
        dict(ubm=sv.GMMUBM(2), adapter=sv.MAPAdapter(1), method="linear", n_top=1),
    ),
    (sv.TNorm(COSINE), "vectors", COHORT),
    (sv.ZNorm(COSINE), "vectors", COHORT),
    (sv.SNorm(COSINE), "vectors", COHORT),
    (sv.ScoreFusion(), "scores", dict(prior=0.05, alpha=1, pooling=1, positive=True)),
    (sv.ScoreFusion(pooling=1), "scores", {"quality": [0]}),
    (sv.Calibrated(COSINE), "vectors", HELD_OUT | dict(estimator=sv.PLDA(), prior=0.9)),
    (sv.Calibrated(FROM_FRAMES), "features", {"refit_ubm": True}),
    (sv.Calibrated(COSINE), "one session", {"strict": False}),
    (sv.LinearFusion(MEMBERS), "vectors", FUSING),
    (sv.LinearFusion(MEMBERS), "one session", {"strict": False}),
    (
        sv.VotingEnsemble(MEMBERS),
        "vectors",
        HELD_OUT | dict(estimators=OTHER_MEMBERS, cost=COSTLY_MISSES),
    ),
    (sv.SystemSelector(MEMBERS, "gender", 2), "vectors", FUSING | dict(by="channel", n_best=1)),
    (sv.SystemSelector(MEMBERS, "gender", 2), "vectors", {"choices": {"f": "svm"}}),
    (sv.SystemSelector(RIVALS, "gender"), "vectors", {"cost": COSTLY_MISSES}),
    (sv.SystemSelector(MEMBERS, "gender"), "one session", {"strict": False}),
    (
        sv.ByCondition(COSINE, "gender"),
        "vectors",
        dict(estimator=PLAIN_COSINE, by="channel", params={"f": {"center": False}}),
    ),
    (
        sv.Augmented(FROM_AUDIO, n_channels=1, speeds=(0.9,)),
        "audio",
        dict(estimator=make_pipeline(*FROM_AUDIO[:-1], PLAIN_COSINE), n_channels=2)
        | dict(speeds=(1.2,), excerpt=1, max_sources=1, random_state=1),
    ),
    (
        sv.Augmented(FROM_AUDIO, n_channels=8, speeds=(0.9,)),
        "audio",
        dict(noises=[(np.sin(np.arange(8000)), 8000)], rooms=[(0.99 ** np.arange(400), 8000)]),
    ),
    (sv.SpeakerKFold(shuffle=True, random_state=0), "vectors", dict(n_splits=2, shuffle=False)),
    (sv.SpeakerKFold(shuffle=True, random_state=0), "vectors", {"random_state": 1}),
]
#: These need a network, or wide-band audio: see test_onnx.py and test_band_fusion.py.
TESTED_ELSEWHERE = {(sv.Embedder, "inputs")}
TESTED_ELSEWHERE |= {(sv.BandFusion, name) for name in [*FUSING, "telephone", "narrow", "strict"]}
TESTED_ELSEWHERE |= {
    (kind, "wording") for kind in (sv.BandFusion, sv.LinearFusion, sv.SystemSelector)
}


@pytest.fixture(scope="module")
def data(voices, embeddings, tmp_path_factory):
    """Each form of data, with its labels."""
    random = np.random.default_rng(0)
    audio = sv.make_corpus(2, 1, 1, 3.0, folder=tmp_path_factory.mktemp("audio"))
    (ann, rate), (bob, _) = map(sv.read_audio, audio.path)
    noise = random.normal(0, ann.std(), 3 * rate)
    sides = np.column_stack([np.r_[ann, 0.3 * bob], np.r_[0.01 * ann, bob]])
    features = sv.FrontEnd(sv.MFCC(4), normalize=None).fit_transform(
        voices.assign(chosen=np.arange(36) < 24)
    )
    vectors = embeddings(30, 4, noise=1.2)[np.arange(120) % 7 > 0]
    vectors.table["chosen"] = np.arange(len(vectors)) < 70
    scores = random.normal(size=(200, 3)) + np.outer(np.arange(200) % 2, [2, 1, -1])
    forms = {
        "audio": audio,
        "speech and noise": pd.DataFrame({"path": [(np.r_[ann, noise], rate)], "speaker": "ann"}),
        "two sides": pd.DataFrame(
            {"path": [(sides, rate)], "side": "A", "channel": "tel", "speaker": "ann"}
        ),
        "features": features,
        "statistics": sv.GMMUBM(12).fit_transform(features),
        "vectors": vectors,
        "one session": embeddings(12, 1, 2),
    }
    labelled = {name: (X, getattr(X, "table", X)["speaker"]) for name, X in forms.items()}
    return labelled | {"scores": (scores, np.arange(200) % 2)}


@pytest.fixture(scope="module")
def outcome(data, tmp_path_factory):
    """What a case makes of its data with one parameter changed, or none, as a flat array."""

    def results(model, X, y):
        if isinstance(model, sv.SpeakerKFold):
            return [test for _, test in model.split(X, y)]
        model.fit(X, y)
        return [model.leaf_parents_] if isinstance(model, sv.GaussianTree) else model.transform(X)

    def run(case, name):
        estimator, form, others = CHANGES[case]
        model, folder = clone(estimator, safe=False), tmp_path_factory.mktemp("run")
        if name is not None:
            setattr(model, name, clone(others[name], safe=False))
        for file, start in (("a.ctm", 0.5), ("b.ctm", 1.0)):
            words = [f"{id} A {start} 0.5 yes\n{id} A 2 0.5 um\n" for id in data["audio"][0].id]
            (folder / file).write_text("".join(words))
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            try:
                output = results(model, *data[form])
            except ValueError:
                if form != "one session" or name is not None:
                    raise
                return np.empty(0)
            rows = output.sums if isinstance(output, sv.Statistics) else output
            n_cached = len(list(folder.rglob("*.npy")))
            return np.concatenate([*map(np.ravel, rows), [n_cached]], dtype=float)

    return run


@pytest.fixture(scope="module")
def baseline(outcome):
    @cache
    def unchanged(case):
        result = outcome(case, None)
        np.testing.assert_array_equal(outcome(case, None), result)  # or any change would pass
        return result

    return unchanged


@pytest.mark.parametrize(
    "case, name",
    [
        pytest.param(case, name, id=f"{type(estimator).__name__}-{name}")
        for case, (estimator, _, others) in enumerate(CHANGES)
        for name in others
    ],
)
def test_another_value_gives_another_result(outcome, baseline, case, name):
    before, after = baseline(case), outcome(case, name)
    assert np.isfinite(after).all()
    assert before.shape != after.shape or np.abs(after - before).max() > 1e-4 * before.std()


def test_no_parameter_is_left_out():
    classes = [kind for kind in vars(sv).values() if inspect.isclass(kind)]
    estimators = [kind for kind in classes if issubclass(kind, BaseEstimator | sv.SpeakerKFold)]
    wanted = {(kind, name) for kind in estimators for name in inspect.signature(kind).parameters}
    changed = {(type(estimator), name) for estimator, _, others in CHANGES for name in others}
    assert wanted - changed == TESTED_ELSEWHERE


def test_calibration_takes_its_trials_from_the_chosen_rows(data):
    (X, y), frozen = data["vectors"], FrozenEstimator(clone(COSINE).fit(data["vectors"][0]))
    found = sv.Calibrated(frozen, train_on="chosen").fit(X, y)
    expected = sv.Calibrated(frozen).fit(X[:70], y[:70])
    assert found.coef_ == pytest.approx(expected.coef_)
    assert found.intercept_ == pytest.approx(expected.intercept_)


@pytest.mark.parametrize("refit_ubm, sizes", [(False, [36]), (True, [24, 24, 24, 36])])
def test_the_ubm_is_trained_once_or_also_in_each_fold(data, calls, refit_ubm, sizes):
    fits = calls(sv.GMMUBM, "fit")
    sv.Calibrated(FROM_FRAMES, refit_ubm=refit_ubm).fit(*data["features"])
    assert list(map(len, fits)) == sizes


def test_copies_have_the_length_that_their_speed_and_excerpt_give(data):
    X, y = data["audio"]
    model = sv.Augmented(FROM_AUDIO, n_channels=1, speeds=(0.8,), excerpt=0.5, max_sources=1)
    lengths = sv.FrontEnd(vad=None).fit_transform(model.expand(X[:1], y[:1])[0]).lengths
    np.testing.assert_allclose(lengths / lengths[0], [1, 0.5, 1 / 0.8, 0.5 / 0.8], atol=0.01)


def test_smoothing_adds_between_to_within_and_so_tempers_the_scores(data):
    X, y = data["vectors"]
    plain, smooth = (sv.PLDA(smoothing=share).fit(X, y) for share in (0, 0.5))
    np.testing.assert_allclose(smooth.within_, plain.within_ + 0.5 * plain.between_)
    assert smooth.transform(X).std() < 0.9 * plain.transform(X).std()
