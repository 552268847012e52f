import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import spkverif as sv


@pytest.mark.parametrize("n_speakers", [2, 3])
def test_default_ranks_two_or_three_speakers_but_does_not_decide(n_speakers, tmp_path):
    corpus = sv.make_corpus(n_speakers, 1, 4, 2.0)
    train, test = corpus[corpus.index % 4 > 0], corpus[::4]
    with pytest.warns(UserWarning, match=f"too little data to calibrate: {n_speakers} speakers"):
        model = sv.recipes.default(8).fit(train, train.speaker)
    sv.save(model, tmp_path / "model")
    model = sv.load(tmp_path / "model")
    assert list(model.predict(test)) == list(test.speaker)
    for decide in (
        lambda: sv.verify(model, test, test.speaker),
        lambda: sv.verify(model, test, test.speaker, false_alarm=0.1),
        lambda: sv.identify(model, test),
        lambda: sv.compare(model, test, test),
    ):
        with pytest.raises(ValueError, match="too few speakers to calibrate"):
            decide()


@pytest.mark.parametrize(
    "model",
    [
        sv.Calibrated(sv.CosineScorer()),
        sv.VotingEnsemble([("cosine", sv.CosineScorer())]),
        sv.SystemSelector([("cosine", sv.CosineScorer())], "gender?", strict=False),
    ],
)
def test_too_few_speakers_for_the_folds_are_counted(model):
    vectors = np.random.default_rng(0).normal(size=(12, 5))
    with pytest.raises(ValueError, match="3 speakers are too few for cv=3"):
        model.fit(vectors, np.arange(12) // 4)


def test_an_error_in_a_small_fold_says_how_small_it_was():
    vectors = np.random.default_rng(0).normal(size=(12, 5))
    with pytest.raises(ValueError, match=r"trains on only 1 of the 3 speakers: .* two speakers"):
        sv.Calibrated(sv.CosineScorer(), cv=2).fit(vectors, np.arange(12) // 4)


def test_augmented_after_the_front_end_says_where_it_belongs():
    corpus = sv.make_corpus(2, 1, 1, 1.0)
    back_end = make_pipeline(sv.GMMUBM(2), sv.MAPAdapter(), sv.CosineScorer())
    with pytest.raises(TypeError, match="around the whole model"):
        make_pipeline(sv.FrontEnd(), sv.Augmented(back_end)).fit(corpus, corpus.speaker)


def test_six_training_speakers_rank_but_do_not_decide():
    corpus = sv.make_corpus(6, 3, 1, 2.0)
    with pytest.warns(UserWarning, match="too little data to calibrate"):
        model = sv.recipes.default(8).fit(corpus, corpus.speaker)
    assert model.score(corpus, corpus.speaker) > 0.9
    assert model.transform(corpus).max() < 8
    for decide in (sv.identify, lambda *both: sv.verify(*both, corpus.speaker)):
        with pytest.raises(ValueError, match="calibrate: 6, where 10 are the least.*background"):
            decide(model, corpus)


@pytest.mark.filterwarnings("ignore:.*too little data")
def test_ten_training_speakers_halve_the_slope(embeddings):
    X, trials = embeddings(10, 6), []
    for train, test in sv.SpeakerKFold(3).split(X, X.table["speaker"]):
        fold = sv.CosineScorer().fit(X[train], X.table["speaker"].iloc[train])
        trials.append(sv.evaluate(fold, sv.Vectors(X[test], X[test].table[["speaker"]])).trials)
    trials = pd.concat(trials)
    line = sv.ScoreFusion(0.1).fit(trials[["score"]], trials["target"])
    folds = list(sv.SpeakerKFold(3).split(X, X.table["speaker"]))
    model = sv.Calibrated(sv.CosineScorer(), folds).fit(X.array, X.table["speaker"])
    assert line.coef_[0] / model.coef_[0] == pytest.approx(2, abs=0.2)
