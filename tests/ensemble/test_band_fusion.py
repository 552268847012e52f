import numpy as np
import pandas as pd
import pytest
import scipy.signal
import soxr
from sklearn.pipeline import make_pipeline

import spkverif as sv
from spkverif.frontend import blur
from spkverif.frontend.bandwidth import BANDS, BandMeter
from spkverif.frontend.doubles import Double
from spkverif.labels.speakers import Groups

pytestmark = pytest.mark.filterwarnings("ignore:.*too little data")

RATE = 16000
LINE = scipy.signal.butter(6, [300, 3400], "bandpass", fs=RATE, output="sos")
CHOICES = ["middle"]


def members():
    def stream(**band):
        front_end = sv.FrontEnd(sv.PLP(14, energy=False, **band), deltas=0, normalize=None)
        back_end = sv.NAPTransform(6), sv.SNorm(sv.CosineScorer())
        return make_pipeline(front_end, sv.GMMUBM(8), sv.MAPAdapter(2), *back_end)

    return [("whole", stream()), ("middle", stream(low_freq=400, high_freq=3200))]


def wide_band(n_speakers, seed):
    settings = dict(channels="mic", sample_rate=RATE, random_state=seed)
    corpus = sv.make_corpus(n_speakers, 3, 1, 2.0, **settings)
    return corpus.assign(path=[sv.read_audio(path) for path in corpus.path])


def on_the_line(corpus):
    return corpus.assign(path=[(scipy.signal.sosfilt(LINE, w), r) for w, r in corpus.path])


@pytest.fixture(scope="module")
def background():
    return wide_band(36, 0)


@pytest.fixture(scope="module")
def people():
    return wide_band(20, 1)


@pytest.fixture(scope="module")
def model(background):
    return sv.BandFusion(members(), CHOICES).fit(background, background.speaker)


@pytest.mark.parametrize("gain", [1e-3, 1])
@pytest.mark.parametrize("hiss", [0, 0.02])
def test_the_band_is_heard_whatever_the_rate_gain_hiss_and_pauses(people, gain, hiss):
    voice = people[people.gender == "m"].path.iloc[0][0]
    low_passed = soxr.resample(soxr.resample(voice, RATE, 8000), 8000, RATE)
    waves = [voice, low_passed, scipy.signal.sosfilt(LINE, voice)]
    noise = np.random.default_rng(0).normal(size=len(voice) + 20 * RATE) * hiss * voice.std()
    waves = [gain * (np.pad(wave, 10 * RATE)[: len(noise)] + noise) for wave in waves]
    for rate, expected in ((RATE, BANDS), (44100, BANDS), (8000, ("narrow", *BANDS[1:]))):
        found = BandMeter().transform([(soxr.resample(wave, RATE, rate), rate) for wave in waves])
        assert tuple(BANDS[k] for k in found) == expected


@pytest.mark.parametrize("rate, band", [(11025, "narrow"), (12000, "narrow"), (14000, "wide")])
def test_audio_that_is_cut_off_in_the_treble_is_all_of_one_band(people, rate, band):
    low = [soxr.resample(wave, RATE, rate) for wave, _ in people[people.gender == "m"].path]
    for stated in (rate, 48000):
        found = BandMeter().transform([(soxr.resample(w, rate, stated), stated) for w in low])
        assert {BANDS[k] for k in found} == {band}


def test_doubles_are_scored_by_the_members_of_their_source(model, people, monkeypatch):
    def low_passed(double, wave, rate):
        return soxr.resample(soxr.resample(wave, rate, 8000), 8000, rate)

    monkeypatch.setattr(Double, "__call__", low_passed)
    staff = sv.enroll(model, people[:1], ["ann"])
    assert staff.speakers_["band"] == 0
    assert [own["band"] for own in staff.speakers_["site"]["doubles"].parts[1]] == [0, 0]


def test_a_speaker_on_the_line_counts_as_blurred(model, people, monkeypatch):
    monkeypatch.setattr(blur, "_blur", lambda recording: 0.0)
    both = pd.concat([people[:1], on_the_line(people[:1])])
    wide, line = sv.enroll(model, both.path, ["a", "b"]).speakers_["site"]["blur"]
    assert wide == 0 and line > 0.5


def test_each_trial_is_scored_by_the_members_of_its_narrower_side(model, people):
    few = people[::3][:6]
    calls, whole, middle = on_the_line(few), *model.estimators_

    def scores(scorer, enrolled, tested):
        both = enrolled.assign(id=enrolled.id + "e"), tested
        trials = [(a, b) for a in both[0].id for b in tested.id]
        trials = pd.DataFrame(trials, columns=["model", "test"])
        return sv.evaluate(scorer, pd.concat(both), trials=trials).trials.score

    for sides, member, other in [
        ((few, few), whole, middle),
        ((few, calls), middle, whole),
        ((calls, few), middle, whole),
        ((calls, calls), middle, whole),
    ]:
        fused = scores(model, *sides)
        agreement = [fused.corr(scores(m, *sides), method="spearman") for m in (member, other)]
        assert agreement[0] > max(0.9, agreement[1])  # lengths are corrected too


def test_one_threshold_serves_calls_and_a_wide_band_gallery(model, background, people):
    firsts, tests = people[::3], on_the_line(people.drop(people.index[::3]))
    is_own = tests.speaker.to_numpy()[:, None] == firsts.speaker.to_numpy()

    def rates(fitted):
        staff = sv.enroll(fitted, firsts, firsts.speaker)
        passes = staff.transform(tests) >= sv.decision_thresholds(staff, false_alarm=0.05)
        return passes[~is_own].mean(), passes[is_own].mean()

    false_alarms, accepted = rates(model)
    plain = sv.LinearFusion(members()[:1]).fit(background, background.speaker)
    assert false_alarms <= 0.07 and accepted > rates(plain)[1] + 0.15


def test_a_speaker_has_the_band_of_their_narrowest_recording(model, people):
    mixed = [people.path[0], on_the_line(people[1:2]).path[1], people.path[3]]
    staff = sv.enroll(model, mixed, ["ann", "ann", "bob"])
    assert [BANDS[k] for k in staff.speakers_["band"]] == ["telephone", "wide"]


@pytest.mark.parametrize("names", [None, [], "middle", ["other"], ["whole", "middle"]])
def test_the_lists_must_name_members(background, names):
    with pytest.raises(ValueError, match="must list some, but not all"):
        sv.BandFusion(members(), names).fit(background, background.speaker)


@pytest.mark.parametrize("wording", [["whole"], {"other": 1}, {"whole": "1"}, {"whole": np.nan}])
def test_wording_must_give_members_numbers(background, wording):
    with pytest.raises(ValueError, match="wording of BandFusion"):
        sv.BandFusion(members(), CHOICES, wording=wording).fit(background, background.speaker)


def test_wording_holds_back_only_the_enrolled_trials_that_stand_out(model, background, people):
    wary = sv.BandFusion(members(), CHOICES, wording={"whole": 1}).fit(
        background, background.speaker
    )
    np.testing.assert_array_equal(wary.transform(people), model.transform(people))
    firsts, tests = people[::3], people.drop(people.index[::3])
    scores, lowered = (
        np.hstack([sv.enroll(m, recording, "ann").transform(tests) for recording in firsts.path])
        for m in (model, wary)
    )
    is_own = tests.speaker.to_numpy()[:, None] == firsts.speaker.to_numpy()
    is_lowered = lowered < scores - 1e-6
    assert is_lowered[~is_own].mean() < 0.02 and 0 < is_lowered[is_own].mean() < 0.6
    # With one member in the sum, those are the highest trials before any correction.
    speakers = model.enroll_speakers(model.embed(firsts), Groups.unnamed(len(firsts)))
    plain = model.score_speakers(model.embed(tests), speakers)
    assert plain[is_lowered].min() > np.median(plain[is_own])


def test_on_narrow_band_training_audio_it_is_a_plain_fusion(background, people):
    X, tests = on_the_line(background), on_the_line(people[:4])
    found = sv.BandFusion(members()[::-1], CHOICES).fit(X, X.speaker)
    expected = sv.LinearFusion(members()[:1]).fit(X, X.speaker)
    assert not found.by_band_ and list(found.named_estimators_) == ["whole"]
    np.testing.assert_allclose(found.transform(tests), expected.transform(tests))


def test_it_takes_only_audio(embeddings):
    with pytest.raises(TypeError, match="listens to audio"):
        sv.BandFusion(members(), CHOICES).fit(X := embeddings(), X.table.speaker)


def test_each_parameter_changes_the_scores(background, people):
    X = background[:45].assign(chosen=np.arange(45) < 36)
    man = people[people.gender == "m"].path.iloc[0]
    tests = [man, (soxr.resample(*man, 8000), 8000), *on_the_line(people[:1]).path]
    three = [*members(), ("copy", members()[0][1].set_params(naptransform__corank=1))]

    def scores(**changes):
        fusion = sv.BandFusion(three, CHOICES).set_params(**changes)
        return fusion.fit(X, X.speaker).transform(tests)

    before = scores()
    changes = dict(estimators=members(), telephone=["copy"], narrow=["copy"], cv=2, prior=0.9)
    for name, value in (changes | dict(pooling=10, train_on="chosen")).items():
        assert np.abs(scores(**{name: value}) - before).max() > 1e-3, name


def test_it_keeps_the_contract(background):
    sv.check_estimator(
        sv.BandFusion(members(), CHOICES, cv=2), background[:36], background.speaker[:36]
    )


def test_a_recording_is_read_once_for_its_band_and_its_features(model, people):
    reads = []
    model.transform(people[:1].assign(distortion=lambda _: [lambda w, r: reads.append(r) or w]))
    assert reads == [RATE]


def test_with_too_few_speakers_it_refuses_or_only_ranks(background):
    X = background[:9]
    with pytest.raises(ValueError, match="load_pretrained"):
        sv.BandFusion(members(), CHOICES).fit(X, X.speaker)
    ranking = sv.BandFusion(members(), CHOICES, strict=False).fit(X, X.speaker)
    assert ranking.score(on_the_line(X), X.speaker) > 0.7


@pytest.fixture
def analysed(monkeypatch):
    """The upper frequency of each analysis that is run."""
    found, compute = [], sv.PLP._compute

    def counting(cepstra, *arguments):
        found.append(cepstra.high_freq)
        return compute(cepstra, *arguments)

    monkeypatch.setattr(sv.PLP, "_compute", counting)
    return found


@pytest.mark.parametrize("n_calls", [0, 2])
@pytest.mark.parametrize("n_enrolled", [None, 3, 6])
def test_evaluate_runs_only_the_members_that_its_trials_need(
    model, people, analysed, monkeypatch, n_calls, n_enrolled
):
    men = people[people.gender == "m"][:6]
    corpus = pd.concat([men[n_calls:], on_the_line(men[:n_calls])])
    pairs = [(a, b) for a in corpus.id[:n_enrolled] for b in corpus.id]
    trials = n_enrolled and pd.DataFrame(pairs, columns=["model", "test"])
    scores = sv.evaluate(model, corpus, trials=trials).trials.score
    assert analysed.count(3200) == (3 + n_calls if n_enrolled == 3 else 6 * bool(n_calls))
    monkeypatch.setattr(sv.BandFusion, "_embed_against", lambda self, X, _: self.embed(X))
    by_all_members = sv.evaluate(model, corpus, trials=trials).trials.score
    np.testing.assert_allclose(scores, by_all_members, atol=1e-3)


def test_a_test_goes_only_to_the_members_that_score_it(model, people, analysed):
    men = people[people.gender == "m"][::3]
    wide, calls = men[:3], on_the_line(men[3:5])
    mixed = pd.concat([wide[:1], calls, wide[1:]])
    staff = sv.enroll(model, wide, wide.speaker)
    callers = sv.enroll(model, calls, calls.speaker)
    for gallery, tests, n_on_the_line in [(staff, wide, 0), (staff, mixed, 2), (callers, mixed, 5)]:
        analysed.clear()
        scores = gallery.transform(tests)
        assert (analysed.count(None), analysed.count(3200)) == (len(tests), n_on_the_line)
        by_all_members = gallery.score_speakers(gallery.embed(tests), gallery.speakers_)
        one_by_one = [gallery.transform([recording])[0] for recording in tests.path]
        np.testing.assert_allclose(scores, by_all_members, atol=1e-3)
        np.testing.assert_allclose(scores, one_by_one, atol=1e-3)


def test_silence_in_a_batch_of_several_bands_keeps_its_row(model, people):
    staff = sv.enroll(model, people[:1], ["ann"])
    tests = [people.path[1], (np.zeros(RATE), RATE), on_the_line(people[2:3]).path[2]]
    with pytest.warns(UserWarning, match="recording 1"):
        scores = staff.transform(tests)
    assert scores[1, 0] == -np.inf
    np.testing.assert_allclose(scores[::2], staff.transform(tests[::2]), atol=1e-3)


def test_files_of_a_low_rate_are_not_read_for_their_band(background, monkeypatch):
    X = background.assign(path=[(soxr.resample(*pair, 8000), 8000) for pair in background.path])
    monkeypatch.delattr(BandMeter, "transform")
    assert not sv.BandFusion(members(), CHOICES).fit(X, X.speaker).by_band_


def test_a_stricter_member_refuses_a_recording_whoever_is_claimed(background, people):
    class OnlyLoud(sv.VAD):
        def detect(self, waveform, sample_rate, length, step):
            return np.full(1 + (len(waveform) - length) // step, np.abs(waveform).max() > 0.1)

    model = sv.BandFusion(members(), CHOICES).set_params(middle__frontend__vad=OnlyLoud())
    staff = sv.enroll(model.fit(background, background.speaker), people[:1], ["ann"])
    waveform, rate = people.path[1]
    faint = 0.1 * waveform, rate
    with pytest.raises(sv.NoSpeechError, match="OnlyLoud"):
        sv.enroll(staff, faint, "bob")
    with pytest.warns(UserWarning, match="OnlyLoud"):
        assert np.isneginf(staff.transform([faint])).all()
