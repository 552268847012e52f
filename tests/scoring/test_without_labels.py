import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline

import spkverif as sv


@pytest.mark.parametrize(
    "model",
    [
        sv.CosineScorer(),
        sv.TNorm(sv.ZNorm(sv.CosineScorer())),
        sv.SNorm(sv.CosineScorer(), n_top=20),
        sv.SNorm(make_pipeline(PCA(8), "passthrough", sv.CosineScorer())),
        make_pipeline(PCA(8), sv.SNorm(sv.CosineScorer())),
    ],
)
def test_strangers_score_as_after_a_fit_with_labels(embeddings, model, tmp_path):
    cohort, new = embeddings(30, 1), embeddings(4, seed=1)
    labelled = clone(model).fit(cohort, cohort.table.speaker)
    sv.save(clone(model).fit(cohort.array), tmp_path / "model")
    unlabelled = sv.load(tmp_path / "model")
    with pytest.raises(ValueError, match="Nobody is enrolled"):
        unlabelled.transform(new)
    ours = sv.enroll(unlabelled, new, new.table.speaker, keep=True)
    theirs = sv.enroll(labelled, new, new.table.speaker)
    np.testing.assert_allclose(ours.transform(new), theirs.transform(new))
    assert sv.evaluate(unlabelled, new).eer == sv.evaluate(labelled, new).eer


def test_what_learns_from_labels_still_asks_for_them(embeddings):
    cohort, nap = embeddings(), make_pipeline(sv.NAPTransform(2), sv.CosineScorer())
    for model in (sv.SNorm(sv.PLDA()), sv.TNorm(nap), sv.Calibrated(sv.CosineScorer())):
        with pytest.raises(ValueError, match="requires y"):
            model.fit(cohort)
    with pytest.raises(ValueError, match="at least two recordings"):
        sv.CosineScorer().fit(cohort[:1])


def test_a_frozen_scorer_takes_an_unlabelled_cohort(embeddings):
    background, cohort, new = embeddings(), embeddings(seed=1), embeddings(3, 1, seed=2)
    plda = sv.PLDA().fit(background, background.table.speaker)
    staff = sv.enroll(sv.ZNorm(FrozenEstimator(plda)).fit(cohort), new, new.table.speaker)
    scores = staff.transform(cohort)
    np.testing.assert_allclose([scores.mean(axis=0), scores.std(axis=0) - 1], 0, atol=1e-6)


def test_a_plain_cosine_needs_no_fit(embeddings):
    X, model = embeddings(5), sv.CosineScorer(center=False)
    staff = sv.enroll(model, X[:3], ["a", "b", "c"], keep=True)
    np.testing.assert_allclose(staff.transform(X), cosine_similarity(X, X[:3]))
    assert sv.evaluate(model, X).eer == sv.evaluate(clone(model).fit(embeddings(seed=1)), X).eer
    assert vars(model) == model.get_params()
    with pytest.raises(ValueError, match="24 features"):
        staff.transform(X.array[:, :5])
    with pytest.raises(NotFittedError, match="center=False"):
        sv.enroll(sv.CosineScorer(), X, X.table.speaker)


def test_from_audio_with_no_training_data(voices):
    embedder = sv.Embedder(lambda waveform: np.quantile(waveform, [0.1, 0.3, 0.8]))
    model = make_pipeline(embedder, sv.CosineScorer(center=False))
    vectors, staff = embedder.transform(voices[:4]), sv.enroll(model, voices.path[0], "ann")
    expected = cosine_similarity(vectors, vectors[:1])
    np.testing.assert_allclose(staff.transform(voices[:4]), expected, rtol=1e-5)
