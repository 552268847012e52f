import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import spkverif as sv

pytestmark = pytest.mark.filterwarnings("ignore:.*too little data", "ignore:.*no session label")

NOISE = (np.random.default_rng(0).normal(size=16000).astype("f4") / 10, 8000)


def steps():
    return sv.FrontEnd(), sv.GMMUBM(8), sv.MAPAdapter()


MODELS = {
    "front end outside": make_pipeline(*steps(), sv.Calibrated(sv.SNorm(sv.CosineScorer()))),
    "front end inside": sv.Calibrated(make_pipeline(*steps(), sv.CosineScorer())),
    "read when scoring": sv.ByCondition(
        make_pipeline(*steps(), sv.Calibrated(sv.CosineScorer())), "site?"
    ),
}


@pytest.fixture(scope="module")
def people():
    return sv.make_corpus(6, 1, 1, 2.0, random_state=1)


@pytest.fixture(scope="module", params=MODELS)
def staff(request, voices, people):
    return sv.enroll(MODELS[request.param].fit(voices, voices.speaker), people, people.speaker)


def test_a_recording_without_speech_is_rejected_and_the_batch_goes_on(staff, people):
    batch, names = [people.path[0], NOISE, people.path[1]], list(people.speaker[[0, 0, 1]])
    with pytest.warns(UserWarning, match="no speech in recording 1 "):
        assert list(sv.verify(staff, batch, names, false_alarm=0.1)) == [True, False, True]
    with pytest.warns(UserWarning, match="no speech in recording 1 "):
        assert list(sv.identify(staff, batch, 0.3)) == [names[0], None, names[2]]
    with pytest.warns(UserWarning, match="no speech in recording 1 "):
        scores = staff.transform(batch)
    assert np.isneginf(scores[1]).all()
    np.testing.assert_allclose(scores[::2], staff.transform(batch[::2]), atol=1e-4)


def test_a_batch_of_nothing_but_noise_is_rejected(staff, people):
    with pytest.warns(UserWarning, match="no speech"):
        assert list(sv.verify(staff, NOISE, people.speaker[0])) == [False]
        assert list(sv.identify(staff, [NOISE] * 2)) == [None] * 2
        assert np.isneginf(staff.transform([NOISE])).all()


def test_calls_that_have_no_safe_answer_refuse(staff, people):
    for call in (
        lambda: sv.enroll(staff, NOISE, "noise"),
        lambda: sv.compare(staff, people.path[0], NOISE),
        lambda: staff.predict([people.path[0], NOISE]),
    ):
        with pytest.raises(sv.NoSpeechError):
            call()


def test_a_pipeline_that_would_lose_track_of_the_noise_refuses_it(voices):
    model = make_pipeline(*steps(), Normalizer(), sv.CosineScorer()).fit(voices, voices.speaker)
    for pipeline in (model, model[:3]):
        with pytest.raises(sv.NoSpeechError):
            pipeline.transform([voices.path[0], NOISE])


def test_noise_late_in_a_large_batch_is_found_at_its_own_row(staff, people, monkeypatch):
    monkeypatch.setattr("spkverif.scoring.decisions._ROWS_AT_ONCE", 2)
    voices, names = people["path"].tolist()[:4], people["speaker"].tolist()[:4]
    batch = [*voices[:3], NOISE]
    with pytest.warns(UserWarning, match="from row 2. verify rejects 1 "):
        accepted = sv.verify(staff, batch, names)
    assert accepted.tolist() == [*sv.verify(staff, voices, names)[:3], False]
    with pytest.raises(sv.NoSpeechError) as refusal:
        sv.compare(staff, voices, batch)
    assert refusal.value.rows == [3]


def test_evaluate_rejects_the_trials_of_a_recording_without_speech(staff):
    corpus = sv.make_corpus(3, 2, 1, 2.0, random_state=2).drop(columns="gender")
    spoilt = corpus.assign(path=[corpus.path[0], NOISE, *corpus.path[2:]])
    with pytest.warns(UserWarning, match="lowest score .* no speech in"):
        found = sv.evaluate(staff, spoilt).trials
    is_spoilt = (found.model == corpus.id[1]) | (found.test == corpus.id[1])
    expected = sv.evaluate(staff, corpus).trials.score[~is_spoilt]
    np.testing.assert_allclose(found.score[~is_spoilt], expected, atol=1e-4)
    assert is_spoilt.sum() == 10 and (found.score[is_spoilt] == found.score.min()).all()
    with pytest.warns(UserWarning, match="lowest score .* no speech in"):
        assert sv.neg_eer(staff, spoilt) == -sv.eer(found.target, found.score)
