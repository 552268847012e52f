import os
import subprocess
import sys
import threading
from collections import deque
from functools import partial

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import spkverif as sv
from spkverif.frontend._filter_banks import filter_banks
from spkverif.frontend._function_digest import function_digest

pytestmark = pytest.mark.filterwarnings("ignore:.*too little data")

RATE = 16000
SILENCE = np.zeros(RATE, np.float32), RATE
NOISE = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32), RATE


def spectrum(waveform):
    levels = filter_banks(waveform * 2**15, RATE, 24, "povey").mean(axis=0)
    return levels - levels.mean()


def listening():
    """A function that cannot be pickled, and the list of the waveforms that it is given."""
    heard = []
    return lambda waveform: heard.append(waveform) or spectrum(waveform), heard


@pytest.fixture(scope="module")
def speech(voices):
    return [sv.read_audio(path) for path in voices.path[:6]]


def test_vectors_are_what_the_function_gives(voices, speech):
    vectors = sv.Embedder(spectrum, speech[0][1]).fit_transform(voices[:6])
    np.testing.assert_array_equal(vectors, [spectrum(waveform) for waveform, _ in speech])
    assert vectors.dtype == np.float32 and list(vectors.table["id"]) == list(voices["id"][:6])
    assert vectors.table["speech_seconds"].between(0.3, 1).all()
    assert "speech_seconds" not in voices


def test_sides_spans_resampling_and_distortions(tmp_path):
    time = np.arange(3 * 8000) / 8000
    tones = np.sin(2 * np.pi * np.outer(time, [300, 700])) / 2
    soundfile.write(tmp_path / "call.wav", tones, 8000)
    corpus = pd.DataFrame({"path": str(tmp_path / "call.wav"), "side": ["A", "B"], "end": [1, 2.5]})
    corpus = corpus.assign(start=0.5, distortion=[None, lambda waveform, rate: waveform / 5])

    def measure(waveform):
        peak = np.abs(np.fft.rfft(waveform)).argmax() * RATE / len(waveform)
        return len(waveform), peak, waveform.std() * 2**0.5

    vectors = sv.Embedder(measure, speech_only=False).transform(corpus)
    np.testing.assert_allclose(vectors, [[8000, 300, 0.5], [32000, 700, 0.1]], rtol=0.01)
    assert list(vectors.table["speech_seconds"]) == [0.5, 2]


def test_only_long_pauses_are_cut_out(speech):
    (first, rate), (second, _) = speech[:2]
    apart = np.concatenate([first, np.zeros(3 * rate, np.float32), second, np.zeros(rate // 2)])
    made = [
        sv.Embedder(len, rate, max_pause=pause).transform([(apart, rate)]) for pause in (None, 1, 0)
    ]
    whole, shortened, bare = (vectors[0, 0] / rate for vectors in made)
    assert whole == 5.5 and 2 < shortened < 2.9 and bare < shortened - 0.2
    assert [vectors.table["speech_seconds"][0] for vectors in made] == pytest.approx([bare] * 3)


def test_a_function_may_work_in_place(speech):
    waveform, rate = speech[0]
    before = waveform.copy()
    sv.Embedder(lambda samples: np.negative(samples, out=samples)[:4], rate).transform([speech[0]])
    np.testing.assert_array_equal(waveform, before)


def test_recordings_without_speech_are_refused_together(speech):
    function, heard = listening()
    with pytest.raises(
        sv.NoSpeechError, match="silent.*other sounds.*Embedder speech_only"
    ) as info:
        sv.Embedder(function).transform([SILENCE, speech[0], NOISE])
    assert info.value.rows == [0, 2] and len(heard) == 1
    with pytest.raises(sv.NoSpeechError) as info:
        sv.Embedder(function, speech_only=False).transform([SILENCE, speech[0], NOISE])
    assert info.value.rows == [0]


@pytest.mark.parametrize("is_fitted_in_place", [True, False])
def test_a_pipeline_scores_them_as_nobody(voices, speech, is_fitted_in_place):
    embedder, scorer = sv.Embedder(spectrum), sv.SNorm(sv.CosineScorer(center=False))
    model = make_pipeline(embedder, scorer)
    if is_fitted_in_place:
        model.fit(voices, voices.speaker)
    else:
        scorer.fit(embedder.transform(voices), voices.speaker)
    with pytest.warns(UserWarning, match="-inf for 1 recording"):
        scores, alone = model.transform([NOISE, speech[0]]), model.transform([SILENCE])
    assert np.isneginf([scores[0], alone[0]]).all()
    np.testing.assert_allclose(scores[1:], model.transform(speech[:1]), atol=1e-4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda w: np.ones((5, 3)), r"one vector, but gave shape \(5, 3\) for recording 0"),
        (lambda w: None, "gave None"),
        (lambda w: [1, np.nan], "recording 0 holds NaN"),
        (lambda w: w[::1000], "8 values for recording 1, but 16 for recording 0"),
        (lambda w: int("x"), "Embedder was at recording 0"),
    ],
)
def test_a_wrong_function_is_named_with_its_recording(function, message):
    with pytest.raises(ValueError, match=message):
        sv.Embedder(function, speech_only=False).transform([NOISE, (NOISE[0][:8000], RATE)])


def test_wrong_parameters_and_input(speech):
    with pytest.raises(TypeError, match="function of a waveform"):
        sv.Embedder(3).fit(speech)
    for name, value in {"sample_rate": 16, "max_pause": -1, "inputs": "wespeaker"}.items():
        with pytest.raises(ValueError, match=f"{name} of Embedder"):
            sv.Embedder(spectrum, **{name: value}).fit(speech)
    with pytest.raises(FileNotFoundError, match="gone.wav"):
        sv.Embedder(spectrum).fit(["gone.wav"])
    with pytest.raises(ValueError, match="too short"):
        sv.Embedder(spectrum).transform([(NOISE[0][:100], RATE)])


def test_clones_share_a_function_that_cannot_be_copied():
    function = partial(lambda lock, waveform: waveform[:2], threading.Lock())
    assert clone(make_pipeline(sv.Embedder(function), sv.CosineScorer()))[0].function is function
    with pytest.raises(ValueError, match="cache=None"):
        sv.Embedder(function, cache="unused").fit([NOISE])


def cosine(function):
    return make_pipeline(sv.Embedder(function), sv.CosineScorer())


def fusion(function):
    nap = make_pipeline(sv.Embedder(function), sv.NAPTransform(2), sv.CosineScorer())
    return sv.LinearFusion([("plain", cosine(function)), ("nap", nap)])


@pytest.mark.parametrize(
    "build",
    [
        lambda f: sv.Calibrated(cosine(f)),
        lambda f: sv.Calibrated(sv.SNorm(cosine(f))),
        lambda f: make_pipeline(sv.Embedder(f), sv.Calibrated(sv.CosineScorer())),
        lambda f: sv.ByCondition(sv.Calibrated(cosine(f)), "gender"),
        lambda f: sv.TNorm(sv.ByCondition(cosine(f), "gender")),
        fusion,
    ],
)
def test_each_recording_is_embedded_once(voices, build):
    function, heard = listening()
    model = build(function).fit(voices, voices.speaker)
    assert len(heard) == len(voices)
    model.transform(voices[:5])
    assert len(heard) == len(voices) + 5


def test_a_listed_test_is_embedded_once_for_all_conditions(voices):
    function, heard = listening()
    model = sv.ByCondition(cosine(function), "gender").fit(voices, voices.speaker)
    enrolled = voices.drop_duplicates("gender")
    trials = pd.DataFrame({"model": enrolled.id, "test": voices.id[1]})
    heard.clear()
    with pytest.warns(UserWarning, match="optimistic"):
        sv.evaluate(model, voices, trials=trials)
    assert len(heard) == 3


def test_each_altered_copy_is_embedded_once_and_is_an_excerpt(tmp_path):
    corpus, (function, heard) = sv.make_corpus(8, 2, 1, 3.0, folder=tmp_path), listening()
    sv.Augmented(fusion(function), n_channels=1, speeds=(), excerpt=0.5).fit(corpus, corpus.speaker)
    assert sorted(len(waveform) / RATE for waveform in heard) == [1.5] * 16 + [3] * 16


def test_members_with_other_functions_share_nothing(voices):
    halves = [(str(k), cosine(lambda w, k=k: spectrum(w)[k::2])) for k in (0, 1)]
    first, second = sv.LinearFusion(halves).fit(voices, voices.speaker).estimators_
    assert not np.allclose(first[-1].mean_, second[-1].mean_)


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_lone_speaker_is_guarded_by_doubles(voices, is_inside):
    function, heard = listening()
    outside = make_pipeline(sv.Embedder(function), sv.Calibrated(sv.CosineScorer()))
    model = (sv.Calibrated(cosine(function)) if is_inside else outside).fit(voices, voices.speaker)
    heard.clear()
    staff = sv.enroll(model, voices.path[0], "ann")
    seconds = sorted(len(waveform) / RATE for waveform in heard)
    assert seconds == pytest.approx([0.8, 1, 1.25], abs=0.01)
    assert (staff if is_inside else staff[-1]).speakers_["site"]["doubles"].part_of.all()


class Network:
    calls = deque()  # unlike a number or a list, no part of what identifies it

    def __init__(self, gain):
        self.gain = gain

    def __call__(self, waveform):
        Network.calls.append(None)
        return self.gain * spectrum(waveform)


def test_the_cache_serves_only_equal_functions_and_settings(speech, tmp_path):
    def embed(function, **settings):
        before = len(Network.calls)
        vectors = sv.Embedder(function, cache=tmp_path, **settings).fit_transform(speech)
        return vectors, len(Network.calls) - before

    (first, n_first), (again, n_again) = embed(Network(1)), embed(Network(1))
    assert (n_first, n_again) == (6, 0)
    np.testing.assert_array_equal(again, sv.Embedder(spectrum).transform(speech))
    pd.testing.assert_frame_equal(again.table, first.table)
    np.testing.assert_array_equal(embed(Network(2))[0], 2 * first)
    for settings in ({"sample_rate": 8000}, {"max_pause": 0}, {"speech_only": False}):
        assert embed(Network(1), **settings)[1] == 6


def test_the_digest_follows_code_and_the_values_that_it_names():
    def defined(weight, sign):
        names = {"__name__": "__main__", "np": np, "weights": np.full(3, weight)}
        exec(f"def inner(w): return weights {sign} np.abs(w)\ndef f(w): return inner(w)", names)
        return names["f"]

    def scaling(gain):
        return lambda waveform: gain * waveform

    functions = [defined(1, "+"), defined(2, "+"), defined(1, "-"), scaling(1), scaling(2)]
    functions += [partial(np.quantile, q=0.1), partial(np.quantile, q=0.2), Network(1).__call__]
    digests = list(map(function_digest, functions))
    assert len(set(digests)) == len(functions)
    assert [function_digest(f) for f in (defined(1, "+"), scaling(1))] == [digests[0], digests[3]]


def test_the_digest_is_the_same_in_the_next_run():
    script = """
from spkverif.frontend._function_digest import function_digest
class Net:
    def __call__(self, w): return [sorted(w)[k] for k in rows]
rows, net = [1, 2], Net()
print(function_digest(lambda w: net(w)))"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second and len(first) > 60
