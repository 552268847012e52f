import numpy as np
import pandas as pd
import pytest
import soundfile

from spkverif import check_corpus, read_corpus


@pytest.fixture
def speech(voices):
    """Six different seconds of speech at 8 kHz."""
    waveforms = [soundfile.read(path)[0] for path in voices.path[:6]]
    return [0.1 * waveform / waveform.std() for waveform in waveforms]


def test_each_problem_is_found(tmp_path, speech):
    files = {
        "good.wav": speech[0],
        "quiet.wav": speech[1] / 50,
        "silent.wav": np.zeros(8000),
        "offset.wav": np.full(8000, 0.2),
        "clipped.wav": np.clip(speech[2], -0.15, 0.15),
        "short.wav": speech[3][3000:6900],
        "none.wav": np.zeros(0),
        "stereo.wav": np.c_[speech[4], speech[5]],
        "cut.wav": speech[5],
        "hiss.wav": np.random.default_rng(0).normal(0, 0.1, 8000),
    }
    for name, samples in files.items():
        soundfile.write(tmp_path / name, samples, 8000)
    soundfile.write(
        tmp_path / "copy.flac", soundfile.read(tmp_path / "good.wav", dtype="int16")[0], 8000
    )
    soundfile.write(tmp_path / "nan.wav", np.full(8000, np.nan), 8000, "FLOAT")
    (tmp_path / "cut.wav").write_bytes((tmp_path / "cut.wav").read_bytes()[:9000])
    (tmp_path / "zero.wav").touch()
    names = [*files, "copy.flac", "nan.wav", "zero.wav", "gone.wav"]
    corpus = pd.DataFrame({"path": [tmp_path / name for name in names]}, index=names)

    problems = check_corpus(corpus)
    assert problems.problem.to_dict() == {
        **dict.fromkeys(["silent.wav", "offset.wav"], "silent"),
        **dict.fromkeys(["none.wav", "zero.wav"], "empty"),
        **dict.fromkeys(["cut.wav", "nan.wav", "gone.wav"], "unreadable"),
        "hiss.wav": "no speech",
        "clipped.wav": "clipped",
        "short.wav": "too short",
        "stereo.wav": "no side",
        "copy.flac": "duplicate",
    }
    assert "good.wav" in problems.detail["copy.flac"]
    assert corpus.drop(problems.index).index.tolist() == ["good.wav", "quiet.wav"]
    assert check_corpus(corpus.path[:2]).empty
    with pytest.raises(ValueError, match="reset_index"):
        check_corpus(pd.concat([corpus, corpus]))


def test_sides_and_spans_are_checked_apart(tmp_path, speech):
    call = np.reshape(speech[:4], (2, 16000)).T
    call[8000:, 1] = 0
    soundfile.write(tmp_path / "a.wav", call, 8000)
    table = tmp_path / "list.csv"
    table.write_text("path,side,start,end\na.wav,A,,\na.wav,B,0,1\na.wav,B,1,\na.wav,A,0,2\n")
    for source in (table, read_corpus(table)):
        assert check_corpus(source).problem.to_dict() == {2: "silent", 3: "duplicate"}
