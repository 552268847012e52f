from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkverif import ScoreFusion
from spkverif.io import _tables, read_enrollment, read_scores, read_trials, write_scores


@pytest.fixture
def put(tmp_path):
    def put(text, name="list.txt"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return put


NIST = {"model": ["007", "12"], "test": ["taa:a", "tbb:b"]}
PLAIN = {"model": ["007", "NA"], "test": ["a/-x/1.wav", "-b"]}
TARGET, SCORE, GENDER = {"target": [True, False]}, {"score": [1.5, -2.0]}, {"gender": ["m", "f"]}
LISTS = [
    ("007 m taa A\n12 f tbb B\n", NIST | GENDER),
    ("007 m phone/taa.sph:A\n12 f tbb.sph:B\n", NIST | GENDER),
    ("007,taa,a,target,Y\n12,tbb,B,nontarget,N\n", NIST | TARGET | {"c1": [True, False]}),
    (
        "mdl,seg,chan,key,one\n007,taa,a,target,N\n12,tbb,b,nontarget,N\n",
        NIST | TARGET | {"c1": [False, False]},
    ),
    (
        "model_id,segment_id,channel,trial_type,tel\n007,taa,a,target,Y\n12,tbb,b,nontarget,N\n",
        NIST | TARGET | {"tel": [True, False]},
    ),
    (
        "007,taa,A,target,Y" + ",N" * 9 + "\n12,tbb,B,nontarget,Y" + ",Y" * 9,
        NIST | TARGET | {"scored": [True, True]} | {f"c{n}": [False, True] for n in range(1, 10)},
    ),
    (
        "modelid\tsegmentid\tside\ttargettype\tgender\n"
        "007\ttaa.sph\ta\ttarget\tmale\n12\ttbb.flac\tb\tnontarget\tfemale\n",
        NIST | TARGET | GENDER | {"segmentid": ["taa.sph", "tbb.flac"]},
    ),
    ("007 a/-x/1.wav target\nNA  -b\tnontarget\n", PLAIN | TARGET),
    ("# a comment\n\n1 007 a/-x/1.wav\n0 NA -b\n", PLAIN | TARGET),
    ("007 a/-x/1.wav 1\nNA -b 0\n", PLAIN | TARGET),
    ("1.00e+00 007 a/-x/1.wav\n0.00e+00 NA -b\n", PLAIN | TARGET),
    ("1.0 007 a/-x/1.wav\n0.0 NA -b\n", PLAIN | TARGET),
    ("007 a/-x/1.wav\nNA -b\n", PLAIN),
    ("model-id evaluation-file-id\n007 a/-x/1.wav\nNA -b\n", PLAIN),
    ("007 a/-x/1.wav 1\nNA -b -1\n", PLAIN | TARGET),
    ("007 a/-x/1.wav same\nNA -b different\n", PLAIN | TARGET),
    ("007 a/-x/1.wav 1 1.5\nNA -b 0 -2\n", PLAIN | TARGET | SCORE),
    ("007,tel/taa.sph,A\n12,tel/tbb.sph,B\n", NIST),
    ("007,taa.sph,A,1.5\n12,tbb.sph,B,-2\n", NIST | SCORE),
    ("1.5 target\n-2 nontarget\n", TARGET | SCORE),
    ("1,5 target\n-2 nontarget\n", TARGET | SCORE),
    ("1 1.5\n0 -2\n", TARGET | SCORE),
    ("score,label\n1.5,1\n-2,0\n", TARGET | SCORE),
    ("007, a/-x/1.wav, target\nNA, -b, nontarget\n", PLAIN | TARGET),
    ("007 a/-x/1.wav 1.5\nNA -b -2\n", PLAIN | SCORE),
    ("1.5 007 a/-x/1.wav\n-2 NA -b\n", PLAIN | SCORE),
    ("007 a/-x/1.wav 1.5 target\nNA -b -2 nontarget\n", PLAIN | TARGET | SCORE),
    (
        "Results\nScore;Enroll;Test;Label\n1,5;007;a/-x/1.wav;1\n;;;\n\u22122;NA;-b;0\n",
        PLAIN | TARGET | SCORE,
    ),
    (
        "core core m 007 taa a t 1.5\ncore core f 12 tbb b f -2\n",
        NIST
        | SCORE
        | GENDER
        | dict.fromkeys(["train_condition", "test_condition"], ["core"] * 2)
        | {"decision": ["t", "f"]},
    ),
]


@pytest.mark.parametrize(("text", "expected"), LISTS)
@pytest.mark.parametrize("windows", [False, True])
def test_layouts(put, text, expected, windows):
    trials = read_trials(put("\ufeff" + text.replace("\n", "\r\n") if windows else text))
    assert trials.to_dict("list") == expected
    assert "target" not in trials or trials.target.dtype == bool


def test_key_of_2006(put):
    line = "taa 1conv4w - - 9001 m {} ENG - {} - - - - - {}\n"
    rows = [("a", "007", "target"), ("a", "8", "bad"), ("b", "12", "nontarget")]
    rows.append(("x", "12", "target"))
    with pytest.warns(match="1 trial.*'bad'"), pytest.warns(match="1 trial.*summed"):
        trials = read_trials(put("".join(line.format(*row) for row in rows)))
    assert trials.iloc[:, :3].to_numpy().tolist() == [
        ["007", "taa:a", True],
        ["12", "taa:b", False],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "empty"),
        ("model,test\n", "empty"),
        ("test,target,score\nu1,1,1.5\n", "must name the columns"),
        ("a b target\na c\n", "line 2 has fewer"),
        ("a b target\na c target x y\n", "line 2 has more"),
        ("a b target\na c traget\n", "line 2 has target 'traget'"),
        ("a b 1.5\na c nan\n", "line 2 has score 'nan'"),
        ("model,test\na,\n", "line 2 has no test"),
        ("speaker,path\nann,a.wav\n", "must name the columns"),
        ('1,"t,a",a,target\n2,tb,b,nontarget\n', "line 1 has fewer"),
        ("1 5 0\n0 7 1\n", "ambiguous"),
        ("d/u1 1 1 1\nd/u1 2 2 1\n", "ambiguous"),
        ("My trials\na b\nc d target\n", "line 3 has more"),
    ],
)
def test_bad_lists(put, text, message):
    with pytest.raises(ValueError, match=f"list.txt.*{message}"):
        read_trials(put(text))


@pytest.mark.parametrize("line", range(2, 10))
@pytest.mark.parametrize("delimiter", " ,")
def test_bad_lines_are_found_at_the_seams_of_blocks(put, monkeypatch, line, delimiter):
    monkeypatch.setattr(_tables, "_BLOCK_CHARACTERS", 30)

    def read(row):
        rows = [row if number == line else "a b target" for number in range(1, 12)]
        return read_trials(put("\n".join(rows).replace(" ", delimiter)))

    assert len(read("")) == 10
    for row in ("a b target x", "a b target x y", "a b"):
        with pytest.raises(ValueError, match=f"line {line} has (more|fewer)"):
            read(row)


def test_columns_settle_an_ambiguous_list(put):
    trials = read_trials(put("1 5 0\n0 7 1\n"), columns=["target", "model", "test"])
    assert trials.to_numpy().tolist() == [["5", "0", True], ["7", "1", False]]


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("a.trn", "007 taa.sph:A,tbb.sph:B\n12 tcc.sph\n", ["taa:a", "tbb:b", "tcc"]),
        ("a.trn", "007 m x/taa.sph:A x/tbb.sph:B\n12 f tcc.sph:A\n", ["taa:a", "tbb:b", "tcc:a"]),
        ("a.tsv", "modelid\tsegmentid\n007\ta.sph\n12\tc.sph\n007\tb.sph\n", ["a", "b", "c"]),
        ("a.csv", "Model;Path\n007;x/a.wav\n007;b.wav\n12;c.wav\n", ["x/a.wav", "b.wav", "c.wav"]),
        ("spk2utt", "007 m b\n12 c\n", ["m", "b", "c"]),
        ("utt2spk", "m 007\nc 12\nb 007\n", ["m", "b", "c"]),
        ("enroll_utt2spk", "m 007\nc 12\nb 007\n", ["m", "b", "c"]),
        ("asv.trn.txt", "007 LA_1,LA_2\n12 LA_3\n", ["LA_1", "LA_2", "LA_3"]),
        ("for_models.lst", "d/a 007 1\nd/b 007 1\nd/c 12 2\n", ["d/a", "d/b", "d/c"]),
    ],
)
def test_enrollment(put, name, text, ids):
    assert read_enrollment(put(text, name)) == {"007": ids[:2], "12": ids[2:]}


def test_bad_enrollment(put):
    with pytest.raises(ValueError, match="'a' twice"):
        read_enrollment(put("ann a b a\n"))
    with pytest.raises(ValueError, match="line 2"):
        read_enrollment(put("ann a\nbob\n"))
    with pytest.raises(ValueError, match="line 1.*neither"):
        read_enrollment(put("model-id phrase-id enroll-file-id1\nann 07 a\n"))
    reversed_list = put("d/a.wav ann\nd/b.wav ann\n")
    with pytest.raises(ValueError, match="line 1.*columns="):
        read_enrollment(reversed_list)
    assert read_enrollment(reversed_list, columns=["path", "model"]) == {
        "ann": ["d/a.wav", "d/b.wav"]
    }


@pytest.mark.parametrize("layout", ["model,id\n{},a\n{},b\n", "\n{} a\n{} b\n"])
def test_one_person_is_one_model(put, layout):
    assert read_enrollment(put(layout.format("Zo\xe9", "Zoe\u0301"))) == {"Zo\xe9": ["a", "b"]}
    with pytest.raises(ValueError, match="line 3 has model 'ANN'.*letter case"):
        read_enrollment(put(layout.format("ann", "ANN")))


def test_bob_list(put):
    text = "d/ann/u1 1 1 1\nd/ann/u1 2 2 1\n"
    trials = read_trials(put(text, "for_scores.lst"))
    assert trials.iloc[:, :3].to_numpy().tolist() == [
        ["1", "d/ann/u1", True],
        ["2", "d/ann/u1", False],
    ]
    pd.testing.assert_frame_equal(
        read_trials(put(text), columns=["test", "model", "claimed_speaker", "true_speaker"]), trials
    )


def test_scores_without_ids_take_no_key(put):
    path = put("1.5 target\n-2 nontarget\n")
    with pytest.raises(ValueError, match="Pass no key"):
        read_scores(path, KEY)
    assert read_scores(path).to_dict("list") == TARGET | SCORE


KEY = pd.DataFrame({"model": list("aaabbb"), "test": list("xyzxyz"), "target": [True, False] * 3})


def test_scores_are_joined_by_id(put):
    four = "b x 4\na y 2\nb z 6\na x 1\n"
    with pytest.raises(ValueError, match=r"2 of the key's 6 trials: \('a', 'z'\), \('b', 'y'\)"):
        read_scores(put(four), KEY)
    six = four + "b y 5\na z 3\n"
    key = put(KEY.to_csv(index=False), "key.csv")
    pd.testing.assert_frame_equal(read_scores(put(six), key), KEY.assign(score=np.arange(1.0, 7)))
    with pytest.warns(UserWarning, match=r"\('c', 'x'\)"):
        assert len(read_scores(put(six + "c x 0\n"), KEY)) == 6
    with pytest.raises(ValueError, match=r"two different scores for \('a', 'x'\)"):
        read_scores(put(six + "a x 0\n"), KEY)
    with pytest.raises(ValueError, match="both target and non-target"):
        read_scores(put(six), KEY.assign(target=True))
    with pytest.raises(ValueError, match="no column of scores"):
        read_scores(key)


def test_a_list_whose_trials_share_no_recording(put):
    key = pd.DataFrame(
        {"model": [f"m{n}" for n in range(50)], "test": [f"t{n}" for n in range(50)]}
    )
    text = "".join(f"m{n} t{n} {n}.5\n" for n in reversed(range(50)))
    assert read_scores(put(text), key).score.tolist() == [n + 0.5 for n in range(50)]


def test_a_key_may_number_its_ids_and_repeat_a_trial(put):
    key = pd.DataFrame({"model": [7, 12, 7], "test": pd.Categorical(["x", "y", "x"])})
    assert read_scores(put("12 y 0.5\n7 x 1.5\n"), key).score.tolist() == [1.5, 0.5, 1.5]


def test_a_submission_keeps_the_image_of_a_trial(put):
    trials = read_trials(path := put("modelid\timageid\tsegmentid\n1\ti.jpg\ta.mp4\n"))
    write_scores(trials.assign(score=0.5), path, format="sre")
    assert path.read_text() == "modelid\timageid\tsegmentid\tLLR\n1\ti.jpg\ta.mp4\t0.5\n"


IDS = st.text("ab01=+-@',;\"é#.", min_size=1, max_size=6)


@given(
    st.lists(st.tuples(IDS, IDS, st.floats(allow_nan=False)), min_size=1, max_size=8),
    st.sampled_from(["csv", "tsv", "kaldi"]),
)
def test_scores_round_trip(tmp_path_factory, rows, format):
    path = tmp_path_factory.mktemp("scores") / "scores"
    trials = pd.DataFrame(rows, columns=["model", "test", "score"])
    if format == "kaldi":
        trials = trials.replace("[,;#]", "_", regex=True)
    write_scores(trials, path, format=format)
    columns = list(trials) if format == "kaldi" else None
    pd.testing.assert_frame_equal(read_scores(path, columns=columns), trials, check_exact=True)


def test_formulas_stay_text(tmp_path):
    trials = pd.DataFrame({"model": ["=1+1"], "test": ["-x"], "score": [-1.5], "@by": ["+2"]})
    write_scores(SimpleNamespace(trials=trials), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "model,test,score,'@by\n'=1+1,'-x,-1.5,'+2\n"
    pd.testing.assert_frame_equal(read_scores(tmp_path / "a.csv"), trials)


def test_sre_output(tmp_path):
    write_scores(pd.DataFrame(NIST | SCORE), tmp_path / "out.tsv", format="sre")
    lines = (tmp_path / "out.tsv").read_text().splitlines()
    assert lines[:2] == ["modelid\tsegmentid\tside\tLLR", "007\ttaa\ta\t1.5"]
    assert read_scores(tmp_path / "out.tsv").to_dict("list") == NIST | SCORE


@given(
    st.sampled_from(["segmentid\tside", "segment\tside", "segmentid"]),
    st.lists(st.sampled_from(["a_sre18.sph", "b_sre18.flac", "c_sre16", "d.e.mp4"]), min_size=1),
)
def test_a_submission_repeats_its_list(tmp_path_factory, header, segments):
    folder = tmp_path_factory.mktemp("sre")
    side = "\ta" * header.endswith("side")
    lines = [f"modelid\t{header}", *(f"{n:03}_sre\t{s}{side}" for n, s in enumerate(segments))]
    (folder / "trials.tsv").write_text("\n".join(lines) + "\n")
    trials = read_trials(folder / "trials.tsv").assign(score=0.5)
    write_scores(trials, folder / "kept.csv")
    for scored in (trials, read_scores(folder / "kept.csv")):
        write_scores(scored, folder / "out.tsv", format="sre")
        expected = [f"{lines[0]}\tLLR", *(f"{line}\t0.5" for line in lines[1:])]
        assert (folder / "out.tsv").read_text().splitlines() == expected


@pytest.mark.parametrize(
    ("format", "task", "start"),
    [("sre06", "1conv4w-10sec4w", "1conv4w n 10sec4w"), ("sre10", "8conv-core", "8conv core")],
)
def test_result_files_of_2006_and_2010(tmp_path, format, task, start):
    trials, path = pd.DataFrame(NIST | SCORE | {"gender": ["Male", "f"]}), tmp_path / "results"
    write_scores(trials, path, format=format, task=task, threshold=1.5)
    assert path.read_text() == f"{start} m 007 taa a t 1.5\n{start} f 12 tbb b f -2.0\n"
    assert read_scores(path)[list(trials)].to_dict("list") == NIST | SCORE | GENDER
    with pytest.raises(ValueError, match="task='core-core', threshold="):
        write_scores(trials, path, format=format, task=task)
    with pytest.raises(ValueError, match="m and f, not 'x'"):
        write_scores(trials.assign(gender="x"), path, format=format, task=task, threshold=0)
    with pytest.raises(ValueError, match="belong to"):
        write_scores(trials, path, threshold=0)


def test_a_refused_write_keeps_the_old_file(put):
    path = put("old")
    with pytest.raises(ValueError, match="'ann lee'"):
        write_scores(KEY.assign(model="ann lee", score=0.0), path)
    with pytest.raises(ValueError, match="'score' column"):
        write_scores(KEY, path)
    assert path.read_text() == "old"


@pytest.mark.parametrize(("target", "other"), [("genuine", "impostor"), ("TRUE", "false")])
def test_lists_and_fusion_know_the_same_words_for_a_target(put, target, other):
    assert read_trials(put(f"a b {target}\na c {other}\n")).target.tolist() == [True, False]
    assert ScoreFusion().fit([[1], [0]], [target, other]).classes_.tolist() == [other, target]
