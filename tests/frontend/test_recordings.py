import io
import os
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline

import spkverif as sv
from spkverif.frontend.recordings import is_one_recording

PAIR = (np.zeros(800), 8000)


@pytest.mark.parametrize(
    "one", ["a.wav", Path("a.wav"), b"RIFF", bytearray(4), io.BytesIO(), PAIR, [[0.0, 0.1], 8000]]
)
def test_one_recording_is_told_from_a_batch(one):
    assert is_one_recording(one)
    assert not any(map(is_one_recording, ([one], [one, one], (one, one), pd.Series([one]))))


def test_tables_and_vectors_are_batches():
    table = pd.DataFrame({"path": ["a.wav"], "read": [True]})
    batches = [table, np.zeros((2, 2)), [[0.0, 1.0], [2.0, 3.0]], sv.Vectors(np.zeros((2, 2)))]
    assert not any(map(is_one_recording, batches))


@pytest.fixture(scope="module")
def talkers(voices):
    """The waveforms of two people, equally long, and their rate."""
    (ann, rate), (bob, _) = (sv.read_audio(voices.path[row]) for row in (0, 3))
    return ann[: len(bob)], bob[: len(ann)], rate


def cepstra(*recordings):
    return list(sv.MFCC().transform(list(recordings)))


class Tensor:
    """Like PyTorch's, it converts only once it is detached."""

    def __init__(self, array, detached=False):
        self.array, self.ndim, self.detached = array, array.ndim, detached

    def detach(self):
        return Tensor(self.array, True)

    def cpu(self):
        return self

    def __array__(self, dtype=None, copy=None):
        assert self.detached
        return self.array


@pytest.mark.parametrize("cache", [False, True])
def test_audio_in_memory_equals_its_file(voices, tmp_path, cache):
    path = Path(voices.path[0])
    content, (waveform, rate) = path.read_bytes(), sv.read_audio(path)
    written = io.BytesIO()
    written.write(content)
    reader, writer = os.pipe()
    os.write(writer, content)
    os.close(writer)
    with path.open("rb") as file, open(reader, "rb") as pipe, tempfile.TemporaryFile() as upload:
        upload.write(content)
        forms = [content, bytearray(content), memoryview(content), written, file, pipe, upload]
        forms += [(waveform[None], rate), (waveform[None, None], np.array(rate))]
        forms += [(Tensor(np.stack([waveform, waveform])), rate)]
        front_end = sv.FrontEnd(cache=tmp_path if cache else None)
        expected, other, *found = front_end.fit_transform(
            [path, Path(voices.path[1]).read_bytes(), *forms]
        )
        for form, features in zip(forms, found, strict=True):
            np.testing.assert_array_equal(features, expected)
            np.testing.assert_array_equal(sv.read_audio(form, side="A")[0], waveform)
        assert not np.array_equal(other, expected)
        assert (file.tell(), written.tell()) == (0, len(content))
        assert sv.check_corpus(forms).problem.tolist() == ["duplicate"] * (len(forms) - 1)


def test_a_corpus_of_bytes_is_evaluated_like_its_files(voices):
    in_memory = voices.drop(columns="id", errors="ignore")
    in_memory = in_memory.assign(path=[Path(path).read_bytes() for path in voices.path])
    model = make_pipeline(sv.FrontEnd(), sv.GMMUBM(4), sv.MAPAdapter(), sv.CosineScorer())
    model.fit(in_memory[:18], voices.speaker[:18])
    ours, expected = (sv.evaluate(model, corpus[18:]).trials for corpus in (in_memory, voices))
    np.testing.assert_array_equal(ours.score, expected.score)
    assert set(ours.test) == set(range(18, 36))


def test_unusable_contents_are_named(voices):
    with open(voices.path[0]) as text, pytest.raises(ValueError, match="recording 0.*'rb'"):
        cepstra(text)
    with pytest.raises(ValueError, match="recording 0 is closed"):
        cepstra(text)
    with pytest.raises(ValueError, match="recording 1.*truncated"):
        cepstra(voices.path[0], Path(voices.path[0]).read_bytes()[:5000])


def hiss(like, level, seed=0):
    return np.random.default_rng(seed).normal(0, level * like.std(), len(like)).astype("f4")


SECOND_CHANNELS = {
    "equal": lambda x: x,
    "nearly equal": lambda x: 0.999 * x + hiss(x, 0.003),
    "inverted": lambda x: -0.5 * x,
    "silent": lambda x: 0 * x,
    "offset": lambda x: 0 * x + 0.5,
    "hiss": lambda x: hiss(x, 0.05),
    "spaced": lambda x: 0.5 * np.roll(x, 5) + 0.2 * np.roll(x, 90) + hiss(x, 0.02),
}


@pytest.mark.parametrize("second", SECOND_CHANNELS)
@pytest.mark.parametrize("order", [1, -1])
def test_one_talker_in_stereo_is_read_as_mono(talkers, tmp_path, second, order):
    ann, _, rate = talkers
    stereo = np.c_[ann, SECOND_CHANNELS[second](ann)][:, ::order]
    soundfile.write(path := tmp_path / "a.wav", stereo, rate, "FLOAT")
    for front_end in (sv.FrontEnd(), sv.FrontEnd(vad="spectral")):
        expected, *found = front_end.fit_transform([(ann, rate), path, (stereo.T, rate)])
        for features in found:
            np.testing.assert_array_equal(features, expected)
    assert sv.check_corpus([path]).empty


@given(st.floats(0, 0.7), st.sampled_from([0.01, 0.1, 1]), st.integers(1, 8))
def test_two_talkers_are_never_taken_for_one(talkers, crosstalk, gain, n_turns):
    ann, bob, rate = talkers
    first, second = np.r_[np.tile(ann, n_turns), 0 * bob], np.r_[np.tile(0 * ann, n_turns), bob]
    call = np.c_[first + crosstalk * second, gain * (second + crosstalk * first)]
    with pytest.raises(ValueError, match=r"different sounds.*read_audio\(recording, side='A'\)"):
        cepstra((call, rate))
    assert len(cepstra(sv.read_audio((call, rate), side="A"))) == 1


def test_a_path_can_name_its_side(talkers, tmp_path):
    ann, bob, rate = talkers
    soundfile.write(path := tmp_path / "call.wav", np.c_[ann, bob], rate, "FLOAT")
    with pytest.raises(ValueError, match="never mixed") as caught:
        cepstra(path)
    advised = re.search("pass '(.*?)'", str(caught.value))[1]
    np.testing.assert_array_equal(cepstra(advised, f"{path}:b"), cepstra((ann, rate), (bob, rate)))
    np.testing.assert_array_equal(sv.read_audio(f"{path}:B")[0], bob)
    assert sv.check_corpus([path, advised]).problem.to_dict() == {0: "no side"}
    with pytest.raises(ValueError, match="ends in :A, but its side is 'B'"):
        sv.MFCC().transform(pd.DataFrame({"path": [advised], "side": "B"}))


@pytest.mark.parametrize("side", [0, 1.0, "b ", "Left", "", None, pd.NA, "1", -1, 0.5, 2])
def test_the_front_end_and_the_check_agree_on_sides(talkers, voices, side):
    ann, _, rate = talkers
    paths = pd.Series([(np.c_[ann, -ann], rate), voices.path[3]])
    corpus = pd.DataFrame({"path": paths, "side": [side, None], "start": ["", "0.1"]})
    if str(side) in ("1", "-1", "0.5", "2"):
        with pytest.raises(ValueError, match="side"):
            sv.MFCC().transform(corpus)
        assert sv.check_corpus(corpus).problem.to_dict() == {0: "unreadable"}
    else:
        assert len(sv.MFCC().transform(corpus)) == 2 and sv.check_corpus(corpus).empty
