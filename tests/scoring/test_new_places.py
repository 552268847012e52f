"""Decisions on synthetic voices in places, and at lengths, that training never had."""

import numpy as np
import pytest
import scipy.signal
import soxr

import spkverif as sv
from spkverif.scoring import guarded

pytestmark = pytest.mark.filterwarnings("ignore:.*extrapolated")

RATE, ALARM, N_PEOPLE = 16000, 0.02, 24


def hiss(wave, random):
    return wave + random.normal(size=len(wave)) * wave.std() * 0.15


def telephone(wave, random):
    band = scipy.signal.butter(4, [300, 3400], "band", fs=RATE, output="sos")
    return scipy.signal.sosfilt(band, wave)


def tinny(wave, random):
    return scipy.signal.sosfilt(scipy.signal.butter(4, 700, "high", fs=RATE, output="sos"), wave)


def wait(wave, random):
    tone = scipy.signal.lfilter([1], [1, -0.95], random.normal(size=len(wave) + 8 * RATE))
    return np.pad(wave, (5 * RATE, 3 * RATE)) + tone / tone.std() * wave.std() / 100


def voices(n_speakers, n_sessions, seconds, seed, change=lambda wave, random: wave):
    corpus = sv.make_corpus(
        n_speakers, n_sessions, 1, seconds, channels="mic", sample_rate=RATE, random_state=seed
    )
    random = np.random.default_rng(seed)
    waves = [change(sv.read_audio(path)[0], random).astype("f4") for path in corpus.path]
    return corpus.assign(path=[(wave, RATE) for wave in waves])


@pytest.fixture(scope="module")
def model():
    background, model = voices(60, 3, 3.0, 0), sv.recipes.default(32)
    return model.set_params(max_sources=40).fit(background, background.speaker)


def decisions(staff, people, tests):
    """Whether impostors of like gender are accepted, and whether true claims are."""
    accepted = staff.transform(tests) >= sv.decision_thresholds(staff, false_alarm=ALARM)
    people = people.sort_values("speaker")
    is_own = tests.speaker.to_numpy()[:, None] == people.speaker.to_numpy()
    alike = tests.gender.to_numpy()[:, None] == people.gender.to_numpy()
    return accepted[alike & ~is_own.any(axis=1, keepdims=True)], accepted[is_own]


def rates(model, corpus, n_enrolled, n_draws=4):
    """The shares of impostors and of true claims that pass, with one recording each enrolled."""
    firsts, tests, outcomes = corpus[::2], corpus[1::2], []
    for draw in range(n_draws):
        people = firsts[draw * n_enrolled :][:n_enrolled]
        outcomes.append(decisions(sv.enroll(model, people, people.speaker), people, tests))
    return [np.concatenate(kind).mean() for kind in zip(*outcomes, strict=True)]


def unguarded_false_alarms(model, corpus):
    trials = sv.evaluate(model, corpus).trials
    threshold = sv.decision_thresholds(model, false_alarm=ALARM).max()
    return np.mean(trials.score[~trials.target] >= threshold)


@pytest.mark.parametrize("place", [hiss, tinny])
def test_six_people_correct_for_their_place(model, place):
    corpus = voices(N_PEOPLE, 2, 3.0, 1, place)
    assert unguarded_false_alarms(model, corpus) > 0.2
    false_alarms, hits = rates(model, corpus, 6)
    assert false_alarms < 2.5 * ALARM and hits > 5 * ALARM


@pytest.mark.parametrize("place", [hiss, telephone])
def test_one_person_is_held_back_or_refused(model, place):
    corpus, passed = voices(N_PEOPLE, 2, 3.0, 1, place), []
    for row in range(0, 16, 2):
        person = corpus[row : row + 1]
        try:
            passed.extend(
                decisions(sv.enroll(model, person, person.speaker), person, corpus[1::2])[0]
            )
        except ValueError as error:
            assert "adapt" in str(error)
    assert np.sum(passed) <= 4 * ALARM * len(passed)


def test_blur_holds_a_lone_speaker_back_until_adapt(model):
    def without_blur(staff):
        speakers = staff.speakers_["inner"]
        inner = speakers | {"site": speakers["site"] | {"blur": np.zeros(1)}}
        return staff._holding({"inner": inner}, staff.classes_)

    person = voices(1, 2, 8.0, 1, hiss)
    staff = sv.enroll(model, person[:1], ["ann"])
    adapted = sv.adapt(staff, voices(16, 4, 3.0, 2, hiss).path)
    # Among high scores the floor, which blur also raises, plays no part.
    assert staff.transform(person[1:]) < without_blur(staff).transform(person[1:]) - 0.1
    assert adapted.transform(person[1:]) == without_blur(adapted).transform(person[1:])


def test_narrow_band_audio_is_noticed_whatever_rate_it_states(model):
    def by_8_khz(wave, random):
        return soxr.resample(soxr.resample(wave, RATE, 8000), 8000, RATE)

    calls, background = voices(N_PEOPLE, 2, 3.0, 1, by_8_khz), voices(30, 3, 3.0, 0)
    for n_enrolled, n_draws in ((1, 12), (6, 4)):
        false_alarms, hits = rates(model, calls, n_enrolled, n_draws)
        assert false_alarms < 2.5 * ALARM and hits > 5 * ALARM
    # A model with no streams for that band refuses.
    wide = sv.Calibrated(model.estimator.estimators[0][1]).fit(background, background.speaker)
    with pytest.raises(ValueError, match="adapt"):
        sv.compare(wide, calls.path[0], calls.path[2])


def test_familiar_audio_is_not_refused(model):
    false_alarms, hits = rates(model, voices(N_PEOPLE, 2, 8.0, 1), 1, N_PEOPLE)
    assert false_alarms < 2.5 * ALARM and hits >= 0.5


def test_pauses_change_no_score_to_speak_of(model):
    plain, waiting = (sv.evaluate(model, voices(8, 2, 3.0, 1, *c)).trials for c in ([], [wait]))
    assert abs(np.mean(waiting.score - plain.score)) < 0.2 * plain.score.std()
    assert np.corrcoef(waiting.score, plain.score)[0, 1] > 0.9


@pytest.mark.parametrize("seconds", [1.0, 30.0])
def test_the_false_alarm_rate_holds_at_any_length(model, seconds):
    assert unguarded_false_alarms(model, voices(N_PEOPLE, 2, seconds, 1)) < 2.5 * ALARM


def test_ratios_of_short_recordings_are_modest(model):
    assert sv.evaluate(model, voices(N_PEOPLE, 2, 1.0, 1)).cllr < 1


def test_a_ratio_has_a_ceiling(model):
    recording = voices(1, 1, 10.0, 1).path[0]
    n_pairs = 3 * 60 * 57 / 2  # of two speakers, in three folds of 20 speakers
    assert 5 < sv.compare(model, recording, recording)[0] < np.log(n_pairs) + 1


@pytest.mark.parametrize("place, share", [(hiss, 0.9), (tinny, 1)])
def test_adapt_lets_one_person_be_verified(model, place, share, tmp_path):
    corpus, unlabelled = voices(N_PEOPLE, 2, 3.0, 1, place), voices(16, 4, 3.0, 2, place).path
    adapted = sv.adapt(model, unlabelled)
    false_alarms, hits = rates(adapted, corpus, 1, 12)
    assert false_alarms < 2.5 * ALARM and hits > 5 * ALARM
    assert sv.evaluate(adapted, corpus).min_dcf < share * sv.evaluate(model, corpus).min_dcf

    people = corpus[:6:2]
    sv.save(sv.adapt(sv.enroll(model, people, people.speaker), unlabelled), tmp_path / "model")
    before, after = sv.load(tmp_path / "model"), sv.enroll(adapted, people, people.speaker)
    np.testing.assert_allclose(before.transform(corpus[:8]), after.transform(corpus[:8]), atol=0.01)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((10, 1), "10 recordings"), ((3, 10), "voice"), ((1, 30), "voice")],
)
def test_adapt_says_when_it_has_too_little(model, shape, message):
    with pytest.raises(ValueError, match=f"too little to go on.*{message}"):
        sv.adapt(model, voices(*shape, 3.0, 2))


def test_someone_enrolled_in_another_place_than_the_rest_is_still_guarded(model):
    home, away = voices(8, 1, 3.0, 2), voices(N_PEOPLE, 1, 3.0, 1, telephone)
    staff = sv.enroll(sv.enroll(model, home, home.speaker), away[:1], ["away"], keep=True)
    assert sv.verify(staff, away[2::2], "away", false_alarm=ALARM).mean() < 0.1


def test_a_gallery_too_large_to_copy_scores_alike(model, monkeypatch):
    corpus = voices(3, 2, 3.0, 1, hiss)
    staff = sv.enroll(model, corpus[::2], corpus.speaker[::2])
    expected = staff.transform(corpus)
    monkeypatch.setattr(guarded, "_MAX_COPIED", 2)
    np.testing.assert_allclose(staff.transform(corpus), expected, atol=1e-4)
