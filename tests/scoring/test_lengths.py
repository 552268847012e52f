import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import spkverif as sv
from spkverif.scoring._lengths import LengthCorrection, Resizing, SeparateCorrections


def test_non_target_scores_get_one_mean_and_spread_at_every_length():
    random = np.random.default_rng(0)
    seconds = random.choice([1.0, 3.0, 10.0, 40.0], (100_000, 2))
    known = (seconds / (seconds + 8)).prod(axis=1, keepdims=True)
    shared = known + 2 * known * random.normal(size=known.shape)
    scores = [1, 5] * (shared + random.normal(size=(len(known), 2)))
    corrected = np.column_stack(
        LengthCorrection.learn(scores, seconds).apply(list(scores.T), *seconds.T)
    )

    def tails(members):
        fused = members @ [1, 0.2]
        return [np.quantile(fused[(seconds == s).all(axis=1)], 0.99) for s in (1, 3, 10, 40)]

    assert max(tails(scores)) > 2 * min(tails(scores))
    assert max(tails(corrected)) < 1.2 * min(tails(corrected))


def test_past_the_lengths_that_were_seen_the_correction_is_no_laxer():
    random = np.random.default_rng(0)
    seconds = random.choice([2.0, 6.0], (20_000, 2))
    scores = random.normal(size=(20_000, 1)) / seconds.prod(axis=1, keepdims=True) ** 0.2
    correction, lengths = LengthCorrection.learn(scores, seconds), np.array([6.0, 600.0, np.nan])
    seen, beyond, unknown = correction.apply([np.full(3, 2.0)], lengths, lengths)[0]
    assert seen > 2 and beyond <= seen and unknown == pytest.approx(2)


def test_joined_statistics_are_those_of_the_joined_frames(voices):
    features = sv.FrontEnd().fit_transform(voices)
    ubm, resizing = (
        sv.GMMUBM(4).fit(features),
        Resizing([np.array([0, 2]), np.array([4])], np.ones(2)),
    )
    summed, joined = (
        resizing.apply(ubm.transform(features)),
        ubm.transform(resizing.apply(features)),
    )
    np.testing.assert_allclose(summed.sums, joined.sums, atol=1e-2)
    np.testing.assert_allclose(
        summed.table["speech_seconds"], joined.counts.sum(axis=1) / 100, 1e-4
    )


def test_cut_statistics_are_like_those_of_cut_frames():
    features = sv.FrontEnd().fit_transform(sv.make_corpus(10, 2, 1, 8.0))
    ubm = sv.GMMUBM(32).fit(features)
    cuts = Resizing(list(np.arange(20)[:, None]), np.full(20, 0.25))
    whole = ubm.transform(features)
    drawn, real = cuts.apply(whole), ubm.transform(cuts.apply(features))
    assert drawn.counts.sum() == pytest.approx(real.counts.sum(), rel=0.05)
    np.testing.assert_allclose(drawn.table["speech_seconds"], real.table["speech_seconds"])
    adapter = sv.MAPAdapter(16).fit(whole)
    lengths = [np.linalg.norm(adapter.transform(X)) for X in (drawn, real, whole)]
    assert lengths[0] == pytest.approx(lengths[1], rel=0.15) and lengths[2] > 1.5 * lengths[1]


def test_members_that_spread_in_opposite_ways_are_corrected_separately():
    random = np.random.default_rng(0)
    seconds = random.choice([2.0, 20.0], (20_000, 1)).repeat(2, axis=1)
    scores = random.normal(size=(20_000, 3)) * seconds[:, :1] ** [-0.3, 0.3, 0] * [1, 1, 0]
    corrected = SeparateCorrections.learn(scores, seconds).apply(list(scores.T), *seconds.T)
    for member in corrected[:2]:
        short, long = (member[seconds[:, 0] == length].std() for length in (2, 20))
        assert short == pytest.approx(long, rel=0.05)
    assert not corrected[2].any()


@pytest.mark.filterwarnings("ignore:.*too little data")
@pytest.mark.parametrize("chooses", [False, True])
def test_an_svm_behind_a_ubm_keeps_its_rate_on_short_recordings(chooses):
    background = sv.make_corpus(45, 2, 1, 8.0, channels="mic")
    svm = make_pipeline(sv.MAPAdapter(16), sv.TNorm(sv.SupervectorSVM()))
    members = [("svm", svm), ("cosine", make_pipeline(sv.MAPAdapter(), sv.CosineScorer()))]
    selector = sv.SystemSelector(members, "channel", choices={"mic": "svm"})
    model = make_pipeline(sv.FrontEnd(), sv.GMMUBM(64), selector if chooses else sv.Calibrated(svm))
    threshold = sv.decision_thresholds(model.fit(background, background.speaker), false_alarm=0.02)
    trials = sv.evaluate(
        model, sv.make_corpus(30, 2, 1, 1.5, channels="mic", random_state=1)
    ).trials
    assert np.mean(trials.score[~trials.target] >= threshold.max()) < 0.03


@pytest.mark.filterwarnings("ignore:.*too little data")
def test_a_plain_list_of_frames_is_corrected_like_features():
    corpus = sv.make_corpus(12, 3, 1, 3.0)
    features = sv.FrontEnd().fit_transform(corpus)
    model = sv.Calibrated(make_pipeline(sv.GMMUBM(4), sv.MAPAdapter(), sv.CosineScorer()))
    scores = model.fit(features, corpus.speaker).transform(features)
    np.testing.assert_allclose(model.transform(list(features)), scores, atol=1e-4)
    longer = sv.Features(list(features), features.table.assign(speech_seconds=60.0))
    assert np.abs(model.transform(longer) - scores).max() > 0.1
