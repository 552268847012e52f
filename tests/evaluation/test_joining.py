"""Lists joined to audio that is named a little differently."""

import numpy as np
import pandas as pd
import pytest

import spkverif as sv
from spkverif.evaluation._lists import TrialList, find_rows


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize("column", ["path", "id"])
@pytest.mark.parametrize(
    "name", ["test/é-1.wav", "test\\é-1.wav", "./test/é-1.m4a", "e\u0301-1", "é-1:a", "é-1.sph:A"]
)
def test_another_copy_of_the_audio(column, name):
    table = pd.DataFrame({column: ["/d/enroll/é-2.flac", "/d/test/é-1.flac"]})
    assert find_rows(table, [name], "tests").tolist() == [1]


def test_a_loose_name_must_fit_one_row():
    table = pd.DataFrame({"path": ["/d/a.wav", "/d/a.flac", "/d/b.v1"]})
    assert find_rows(table, ["a.flac", "a.wav"], "tests").tolist() == [1, 0]
    with pytest.raises(ValueError, match="several corpus rows"):
        find_rows(table, ["a.mp3"], "tests")
    with pytest.raises(ValueError, match="not in the corpus"):
        find_rows(table, ["b.v2"], "tests")


def test_cn_celeb(tmp_path):
    touch(tmp_path, "eval/enroll/p1-enroll.flac", "eval/test/p1-a.flac", "eval/test/p2-a.flac")
    (tmp_path / "trials.lst").write_text("p1-enroll test/p2-a.wav 0\np1-enroll test/p1-a.wav 1\n")
    joined = TrialList.join(tmp_path / "trials.lst", None, sv.read_corpus(tmp_path / "eval"))
    assert (joined.first_rows.tolist(), joined.test.tolist()) == ([0], [2, 1])


def test_sre_lists_join_to_their_audio(tmp_path):
    touch(tmp_path, "data/enrollment/e.sph", "data/test/s.sph", "data/test/t.flac", "docs/key.tsv")
    trials, enrollment, key = (tmp_path / f"docs/{n}.tsv" for n in ("trials", "enrollment", "key"))
    enrollment.write_text("modelid\tsegmentid\n1001\te.sph\n")
    key.write_text(
        "segmentid\tsubjectid\tgender\ne.sph\t7\tmale\ns.sph\t7\tmale\nt.flac\t8\tmale\n"
    )
    trials.write_text("modelid\tsegmentid\tside\n1001\tt.flac\ta\n1001\ts.sph\ta\n")
    folder, labelled = sv.read_corpus(tmp_path / "data"), sv.read_corpus(key)
    assert labelled.path.tolist() == folder.path.tolist()
    assert labelled.speaker.tolist() == ["7", "7", "8"]
    for corpus in (folder, labelled):
        assert TrialList.join(trials, enrollment, corpus).test.tolist() == [2, 1]

    trials.write_text("modelid\tsegmentid\tside\n1001\ts.sph\tb\n1001\ts.sph\ta\n")
    with pytest.raises(ValueError, match=r"'s:b'.*read_corpus\(nist_list, root=folder\)"):
        TrialList.join(trials, enrollment, folder)
    corpus = pd.concat([sv.read_corpus(p, root=tmp_path / "data") for p in (enrollment, trials)])
    rows = TrialList.join(trials, enrollment, corpus).test
    assert corpus.side.iloc[rows].tolist() == ["B", "A"]


def test_a_table_and_its_file_say_target_in_the_same_words(embeddings, tmp_path):
    background, vectors = embeddings(), embeddings(seed=1)
    model = sv.CosineScorer().fit(background, background.table.speaker)
    words = ["tgt", "Target", "impostor", "non-target", "imp", "no"]
    trials = pd.DataFrame({"model": "Zoe\u0301", "test": vectors.table.id[1:7], "target": words})
    trials.to_csv(tmp_path / "trials.csv", index=False)
    (tmp_path / "models").write_text(f"Zoe\u0301 {vectors.table.id[0]}\n", "utf-8")
    for given in (trials, tmp_path / "trials.csv"):
        result = sv.evaluate(model, vectors, trials=given, enrollment=tmp_path / "models")
        np.testing.assert_array_equal(result.trials.target, np.arange(6) < 2)
