import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkverif.io import normalize_gender, read_corpus

pytestmark = pytest.mark.filterwarnings("ignore:.*do not exist")

CLEAN = """path,speaker,gender,side,start,ubm,room
a/1.wav,007,m,A,0.5,true,hall
a/2.wav,NA,f,B,12.25,false,
"""


def put(folder, name, text=""):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def test_table(tmp_path):
    corpus = read_corpus(put(tmp_path, "list.csv", CLEAN))
    assert corpus.drop(columns="room").to_dict("list") == {
        "path": [str(tmp_path / "a/1.wav"), str(tmp_path / "a/2.wav")],
        "speaker": ["007", "NA"],
        "gender": ["m", "f"],
        "side": ["A", "B"],
        "start": [0.5, 12.25],
        "ubm": [True, False],
    }
    assert corpus.ubm.dtype == bool and corpus.room.isna().tolist() == [False, True]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("0.5", "0,5").replace("12.25", "12,25"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " ,\xa0"),
        CLEAN.replace("path,speaker,gender", "File Name,Speaker_ID,SEX"),
        CLEAN.replace(",m,A", ",Male,a").replace(",f,", ",F,").replace("true", "TRUE"),
        CLEAN.replace("true", "x").replace("false", ""),
        'File,staff.xlsx\n"Recordings, by path",,\n\n' + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("hall", "hall,"),
        CLEAN.replace("a/", "a\\").replace("007", '="007"'),
        "# " + CLEAN + "# checked, twice\n",
        CLEAN.replace("hall\n", "hall\n" + CLEAN.splitlines()[0] + "\n"),
        "," + CLEAN.replace("a/1", "0,a/1").replace("a/2", "1,a/2"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    expected = read_corpus(put(tmp_path, "clean.csv", CLEAN))
    pd.testing.assert_frame_equal(read_corpus(put(tmp_path, "list.csv", text)), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("path,speaker\n\n", "empty"),
        ("a.wav,ann\n", "no column named 'path'"),
        ("path,speaker\na.wav,ann\n\n,bob\n", "line 4 has no path"),
        ("path,speaker\na.wav,Lee, Ann\n", "line 2 has more"),
        ("title\npath,speaker\na.wav,a\nb.wav,a,b,c\n", "line 4 has more"),
        ('path,speaker\na.wav,"ann\nb.wav,bob\n', "never closed"),
        ("path,speaker,Speaker\na.wav,a,b\n", "two columns"),
        ("path,id\na.wav,1\nb.wav,1\n", "line 3.*duplicate"),
        ("path,speaker\na.wav,ann\nb.wav,Ann\n", "line 3.*letter case"),
        ("path,gender\na.wav,femal\n", "line 2 has gender 'femal'"),
        ("path,side\na.wav,1\n", "line 2 has side '1'"),
        ("path,speaker\na.wav,ann\nTotal,1\n", "line 3 has path 'Total'"),
        ("path,ubm\na.wav,maybe\n", "true or false"),
        ("path,start\na.wav,1:30\n", "plain number"),
        ('path,start\na.wav,"1,234"\n', "thousands"),
        ("path,start,end\na.wav,3,2\n", "after the start"),
    ],
)
def test_ambiguous_tables(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"list.csv.*{message}"):
        read_corpus(put(tmp_path, "list.csv", text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(tmp_path, encoding):
    path = tmp_path / "list.csv"
    path.write_text("path,speaker\na.wav,Zoë\n", encoding)
    with pytest.raises(ValueError, match="encoding="):
        read_corpus(path)
    assert read_corpus(path, encoding=encoding).speaker[0] == "Zoë"


def test_own_columns(tmp_path):
    text = "path,speaker,keep,maybe,take\na.wav,true,True,,1\nb.wav,false,FALSE,true,0\n"
    corpus = read_corpus(put(tmp_path, "list.csv", text))
    assert corpus.iloc[1, 1:].tolist() == ["false", False, True, "0"]
    assert corpus.keep.dtype == bool and corpus.maybe.isna()[0]


def test_missing_files_are_named_with_their_list(tmp_path):
    with pytest.warns(UserWarning, match="list.csv lists 3 .*a.wav.*b.wav.*c.wav"):
        assert len(read_corpus(put(tmp_path, "list.csv", "path\na.wav\nb.wav\nc.wav\n"))) == 3
    with pytest.raises(FileNotFoundError, match="other.csv"):
        read_corpus(tmp_path / "other.csv")


@given(
    st.lists(st.text('ab01,;"\t|#é.- ', min_size=1).map(lambda text: f"x{text}x"), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_written_table_reads_back(tmp_path_factory, notes, delimiter, quoting):
    folder = tmp_path_factory.mktemp("table")
    table = pd.DataFrame({"note": notes, "path": [f"{folder}/{n}.wav" for n in range(len(notes))]})
    table.to_csv(folder / "list.csv", sep=delimiter, quoting=quoting, index=False)
    pd.testing.assert_frame_equal(read_corpus(folder / "list.csv"), table)


def test_normalize_gender():
    labels = ["Male", " F", "unknown", float("nan"), "child"]
    assert list(map(normalize_gender, labels)) == ["m", "f", None, None, "child"]


def test_speaker_folders(tmp_path):
    for name in ["007/b.WAV", "007/a.flac", "ann/a.wav", "ann/._a.wav", "ann/a.txt", ".git/a.wav"]:
        put(tmp_path, name)
    (tmp_path / "ann/loop").symlink_to(tmp_path)
    assert read_corpus(tmp_path).to_dict("list") == {
        "path": [str(tmp_path / name) for name in ["007/a.flac", "007/b.WAV", "ann/a.wav"]],
        "speaker": ["007", "007", "ann"],
    }
    put(tmp_path, "bob/monday/a.wav")
    assert read_corpus(tmp_path).session.fillna("").tolist() == ["", "", "", "monday"]
    assert list(read_corpus(tmp_path / "007")) == ["path"]
    put(tmp_path, "all/bob/monday/a.wav")
    with pytest.raises(ValueError, match="deeper than"):
        read_corpus(tmp_path)


def test_empty_folder(tmp_path):
    with pytest.raises(ValueError, match="no audio files.*speaker/file.wav"):
        read_corpus(tmp_path)


KALDI = {
    "wav.scp": [
        "r1 /tools/sph2pipe -f wav -p -c 2 audio/call.sph |",
        "r2 audio/my talk.wav",
        "r3 flac -c -d -s 'audio/a book.flac' |",
    ],
    "segments": ["u1 r1 0.5 2", "u2 r1 3 -1", "u3 r2 0 1 0", "u4 r3 0 1"],
    "utt2spk": ["u1 007", "u2 007", "u3 NA", "u4 NA"],
    "spk2gender": ["007 m", "NA f"],
}


def kaldi_folder(root, files, newline="\n"):
    put(root, "audio/a book.flac")
    for name, lines in files.items():
        put(root, f"data/train/{name}", newline.join(lines) + newline)
    return root / "data/train"


@given(st.fixed_dictionaries({name: st.permutations(lines) for name, lines in KALDI.items()}))
def test_kaldi_folder_in_any_order(tmp_path_factory, files):
    root = tmp_path_factory.mktemp("recipe")
    corpus = read_corpus(kaldi_folder(root, files, "\r\n"))
    names = ["call.sph", "call.sph", "my talk.wav", "a book.flac"]
    assert corpus.fillna({"side": "", "end": -1}).to_dict("list") == {
        "id": ["u1", "u2", "u3", "u4"],
        "path": [str(root / "audio" / name) for name in names],
        "speaker": ["007", "007", "NA", "NA"],
        "gender": ["m", "m", "f", "f"],
        "session": ["r1", "r1", "r2", "r3"],
        "side": ["B", "B", "A", ""],
        "start": [0.5, 3, 0, 0],
        "end": [2, -1, 1, 1],
    }


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("wav.scp", "r1 other.wav", "duplicate id 'r1'"),
        ("wav.scp", "r4 touch ran |", "'r4'.*never run"),
        ("wav.scp", "r4 sph2pipe -f wav a.sph | sox - -t wav - speed 0.9 |", "never run"),
        ("utt2spk", "u1 007", "duplicate id 'u1'"),
        ("utt2spk", "u9 007", "'u9'"),
        ("segments", "u5 r9 0 1", "'r9'"),
        ("segments", "u5 r1 2 1", "start < end"),
        ("segments", "u5 r1 0 1", "no speaker for 'u5'"),
    ],
)
def test_bad_kaldi_folders(tmp_path, monkeypatch, name, line, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        read_corpus(kaldi_folder(tmp_path, KALDI | {name: [*KALDI[name], line]}))
    assert not (tmp_path / "ran").exists()


def test_nist_lists(tmp_path):
    first = put(tmp_path, "train/data/jaaa.sph")
    trn = put(tmp_path, "train/female/3conv4w.trn", "0012 jaaa.sph:A,jbbb.sph:B\n")
    assert read_corpus(trn).to_dict("list") == {
        "id": ["jaaa:a", "jbbb:b"],
        "path": [str(first), str(first.with_name("jbbb.sph"))],
        "speaker": ["0012", "0012"],
        "gender": ["f", "f"],
        "session": ["jaaa", "jbbb"],
        "side": ["A", "B"],
    }
    ndx = put(tmp_path, "trials/core.ndx", "1 m jaaa B\n2 m jaaa B\n")
    corpus = read_corpus(ndx, root=tmp_path)
    assert corpus[["id", "path"]].to_numpy().tolist() == [["jaaa:b", str(first)]]
    put(tmp_path, "copy/jaaa.sph")
    with pytest.raises(ValueError, match="narrower root"):
        read_corpus(ndx, root=tmp_path)
