import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import spkverif as sv
from spkverif.scoring._lengths import LengthCorrection, Resizing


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


@pytest.mark.filterwarnings("ignore:.*too little data")
def test_a_plain_list_of_frames_is_corrected_like_features():
    corpus = sv.make_corpus(12, 3, 1, 3.0)
    features = sv.FrontEnd().fit_transform(corpus)
    model = sv.Calibrated(make_pipeline(sv.GMMUBM(4), sv.MAPAdapter(), sv.CosineScorer()))
    scores = model.fit(features, corpus.speaker).transform(features)
    np.testing.assert_allclose(model.transform(list(features)), scores, atol=1e-4)
    longer = sv.Features(list(features), features.table.assign(speech_seconds=60.0))
    assert np.abs(model.transform(longer) - scores).max() > 0.1
