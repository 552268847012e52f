"""Doing what an error or a warning says to do works."""

import numpy as np
import pandas as pd
import pytest
import soundfile

import spkverif as sv


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def put(folder, name, text=None):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    if text is None:
        soundfile.write(name, np.random.default_rng(0).normal(0, 0.1, 8000), 8000, format="WAV")
    else:
        (folder / name).write_text(text)
    return str(folder / name)


def test_root_chooses_between_two_copies(folder):
    paths = [put(folder, name) for name in ("a.wav", "data/a.wav")]
    put(folder, "data/wav.scp", "u1 a.wav\n")
    with pytest.raises(ValueError, match="Choose one with root="):
        sv.read_corpus("data")
    assert [sv.read_corpus("data", root=root).path[0] for root in (".", "data")] == paths


def test_a_narrower_root(folder):
    paths = [put(folder, f"{disc}/data/taaa.sph") for disc in ("one", "two")]
    put(folder, "core.ndx", "1 m taaa A\n")
    with pytest.raises(ValueError, match="narrower root"):
        sv.read_corpus("core.ndx", root=".")
    assert sv.read_corpus("core.ndx", root="two").path.tolist() == paths[1:]


def test_a_table_lists_what_a_folder_leaves_out(folder):
    put(folder, "ann/a.wav")
    put(folder, "bob/a.rec")
    with pytest.warns(UserWarning, match="list them in a table"):
        sv.read_corpus(".")
    corpus = sv.read_corpus(put(folder, "list.csv", "path,speaker\nbob/a.rec,bob\n"))
    assert len(sv.MFCC().transform(corpus)) == 1


def test_one_part_at_a_time(folder):
    for name in ("train/ann/a.wav", "noise/cars/a.wav"):
        put(folder, name)
    with pytest.raises(ValueError, match="one part at a time"):
        sv.read_corpus(".")
    assert sv.read_corpus("train").speaker.tolist() == ["ann"]


def test_root_finds_the_files_whose_samples_are_counted(folder):
    put(folder, "audio/a.wav")
    put(folder, "list.csv", "ID,duration,wav,start,stop\nu1,1,$root/a.wav,0,4000\n")
    with pytest.raises(ValueError, match="root="):
        sv.read_corpus("list.csv")
    assert sv.read_corpus("list.csv", root="audio").end.tolist() == [0.5]


def test_an_id_column_tells_equal_file_names_apart():
    corpus, embeddings = pd.DataFrame({"path": ["a/1.wav", "b/1.wav"]}), {"1": [1.0], "b1": [2.0]}
    with pytest.raises(ValueError, match="Add an 'id' column"):
        sv.read_vectors(embeddings, corpus)
    assert sv.read_vectors(embeddings, corpus.assign(id=["1", "b1"])).tolist() == [[1], [2]]


def test_csv_holds_ids_with_spaces():
    trials = pd.DataFrame({"model": ["ann lee"], "test": ["u1"], "score": [0.5]})
    with pytest.raises(ValueError, match="format='csv'"):
        sv.write_scores(trials, "scores")
    sv.write_scores(trials, "scores", format="csv")
    pd.testing.assert_frame_equal(sv.read_scores("scores"), trials)


def test_a_path_with_its_side_in_a_table(folder, recwarn):
    put(folder, "call.wav")
    corpus = sv.read_corpus(put(folder, "list.csv", "path\ncall.wav:A\n"))
    assert len(sv.MFCC().transform(corpus)) == 1 and not recwarn
