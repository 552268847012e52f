import numpy as np
import pytest
import scipy.signal
import soxr
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import spkverif as sv
from spkverif.frontend.blur import blurs_of

RATE = 16000
MODEL = make_pipeline(sv.FrontEnd(), sv.CosineScorer())


def blur(wave, rate=RATE):
    return blurs_of(MODEL, [(wave, rate)], np.arange(1)).item()


def noise(wave, decibels):
    return np.random.default_rng(0).normal(size=len(wave)) * wave.std() * 10 ** (decibels / 20)


@pytest.fixture(scope="module")
def voice():
    """Speech with valleys 40 dB deep between its syllables."""
    corpus = sv.make_corpus(1, 1, 1, 6.0, channels="mic", sample_rate=RATE)
    wave = sv.read_audio(corpus.path[0])[0]
    return wave * 10 ** (np.cos(2 * np.pi * 4 * np.arange(len(wave)) / RATE) - 1)


def test_noise_hum_and_echoes_blur_speech(voice):
    hum = voice.std() * np.sin(2 * np.pi * 100 * np.arange(len(voice)) / RATE)
    hall = np.random.default_rng(0).normal(size=2 * RATE) * np.geomspace(1, 1e-3, 2 * RATE)
    echoed = scipy.signal.oaconvolve(voice, hall)[: len(voice)]
    assert blur(voice) == 0
    assert min(map(blur, (voice + noise(voice, -10), voice + hum, echoed))) > 0.6


def test_rate_gain_and_pauses_hardly_change_it(voice):
    noisy = voice + noise(voice, -22)
    assert 0.1 < (expected := blur(noisy)) < 0.9
    assert blur(1e-3 * noisy) == pytest.approx(expected, abs=1e-3)
    assert blur(soxr.resample(noisy, RATE, 44100), 44100) == pytest.approx(expected, abs=0.02)
    waiting = np.pad(voice, 10 * RATE) + noise(np.resize(voice, 26 * RATE), -22)
    assert blur(waiting) == pytest.approx(expected, abs=0.15)


def test_only_the_rows_asked_for_are_read(voice):
    recordings = [(voice + noise(voice, 0), RATE), "missing.wav", (voice, RATE)]
    assert blurs_of(MODEL, recordings, np.array([2, 0])).tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:.*too little data")
@pytest.mark.parametrize("is_inside", [False, True])
def test_the_audio_is_that_which_a_users_step_hands_on(is_inside):
    corpus = sv.make_corpus(12, 2, 1, 1.5)
    audio = {
        name: sv.read_audio(path)[0] for name, path in zip(corpus.id, corpus.path, strict=True)
    }

    def look_up(table):
        waves = [audio[key] + noise(audio[key], -12) for key in table["path"]]
        return table.assign(path=[(wave, 8000) for wave in waves])

    head = FunctionTransformer(look_up), sv.FrontEnd()
    tail = sv.GMMUBM(4), sv.MAPAdapter(), sv.CosineScorer()
    model = make_pipeline(*head, sv.Calibrated(make_pipeline(*tail)))
    if is_inside:
        model = make_pipeline(sv.Calibrated(make_pipeline(*head, *tail)))
    keys = corpus.assign(path=corpus.id)
    staff = sv.enroll(model.fit(keys, keys.speaker), keys[:1], ["ann"])
    assert staff[-1].speakers_["site"]["blur"] > 0.8


def test_audio_that_a_users_step_reads_has_no_known_blur():
    own = make_pipeline(
        FunctionTransformer(lambda table: np.ones((len(table), 2))), sv.CosineScorer()
    )
    assert blurs_of(own, ["a key"], np.arange(1)).tolist() == [0]


@pytest.mark.parametrize("wave", [np.zeros(RATE), np.ones(100)])
def test_what_holds_no_speech_is_all_blur(wave):
    assert blur(wave) == 1
