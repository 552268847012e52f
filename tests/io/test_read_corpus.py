import csv
import re
import shlex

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
        ("path,start,stop\na.wav,0,4000\n", "seconds or.*samples"),
        ('path,note\na.wav,"Wait\nb.wav,here\nc.wav,now"\n', "line 2 is never closed"),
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


def test_every_cell_can_be_changed(tmp_path):
    corpus = read_corpus(put(tmp_path, "list.csv", CLEAN))
    for name in corpus:
        corpus.loc[1, name] = corpus.loc[0, name]
    assert len(corpus.drop_duplicates()) == 1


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


def labels_of(folder, names, **options):
    for name in names.split():
        put(folder, name)
    return read_corpus(folder, **options).drop(columns="path").fillna("").to_dict("list")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("test/ann/a.wav train/bob/a.wav", {"part": "test train", "speaker": "ann bob"}),
        ("Train/ann/a.wav Train/bob/a.wav", {"part": "Train Train", "speaker": "ann bob"}),
        ("enroll/a.flac test/b.flac", {"part": "enroll test"}),
        ("dev/a.wav val/a.wav", {"speaker": "dev val"}),
        ("ann/a.wav test/a.wav", {"speaker": "ann test"}),
        ("test_1/a/a.wav test_2/a/a.wav", {"speaker": "test_1 test_2", "session": "a a"}),
        ("wav/ann/a.wav wav/bob/a.3gp", {"speaker": "ann bob"}),
        ("female/ann/a.wav male/bob/a.amr", {"gender": "f m", "speaker": "ann bob"}),
        ("F/ann/a.wav M/bob/a.wav", {"gender": "f m", "speaker": "ann bob"}),
        ("f/a.wav m/a.wav", {"speaker": "f m"}),
        ("ann/1/a.wav dev/1/a.wav val/1/a.wav", {"speaker": "ann dev val", "session": "1 1 1"}),
        ("TEST/DR1/FA0/SA1.WAV TEST/DR2/MB0/SA1.WAV", {"part": "TEST TEST", "speaker": "FA0 MB0"}),
        ("wav48_silence_trimmed/p1/a.flac", {"speaker": "p1"}),
        (
            "my_test/ann/a.wav my_train/bob/a.wav",
            {"part": "my_test my_train", "speaker": "ann bob"},
        ),
        ("ann_test/a.wav bob_test/a.wav", {"speaker": "ann_test bob_test"}),
        ("Zoe\u0301/a.wav", {"speaker": "Zo\xe9"}),
        (
            "dev-clean/1/7/a.flac dev-other/2/8/a.flac",
            {"part": "dev-clean dev-other", "speaker": "1 2", "session": "7 8"},
        ),
        (
            "dev/aac/id1/x/1.m4a test/aac/id2/y/1.m4a",
            {"part": "dev test", "speaker": "id1 id2", "session": "x y"},
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_levels_above_the_speakers(tmp_path, names, expected):
    assert labels_of(tmp_path, names) == {name: cells.split() for name, cells in expected.items()}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("ann/monday/mic/a.wav", {"speaker": ["ann"], "session": ["monday"]}),
        (
            "extra/ann/a.wav train/bob/a.wav",
            {"part": ["extra", "train"], "speaker": ["ann", "bob"]},
        ),
        (
            "dev/ann/a.wav other/bob/a.wav test/cy/a.wav",
            {"part": ["dev", "other", "test"], "speaker": ["ann", "bob", "cy"]},
        ),
    ],
)
def test_an_unclear_folder_is_read_with_the_advised_pattern(tmp_path, names, expected):
    with pytest.raises(ValueError, match="name the levels") as caught:
        labels_of(tmp_path, names)
    pattern = re.search("pattern='(.*)'", str(caught.value))[1]
    assert labels_of(tmp_path, names, pattern=pattern) == expected


@pytest.mark.parametrize(
    ("names", "lost", "pattern"),
    [
        ("ann/a.wav bob/a.xyz notes.docx", "bob", None),
        ("train/ann/a.wav train/bob/day/take", "train/bob", None),
        ("train/ann/a.wav test/bob/a.xyz", "test", None),
        ("dr1/ann/a.wav dr1/ann/a.phn dr1/bob/a.xyz", "dr1/bob", "{speaker}/*"),
        ("ann_0.wav bob_0.xyz read_me.txt", "bob_0.xyz", "{speaker}_*"),
    ],
)
def test_no_speaker_is_lost_without_a_word(tmp_path, names, lost, pattern):
    with pytest.warns(UserWarning, match=re.escape(f"Left out {str(tmp_path / lost)!r}, where")):
        assert labels_of(tmp_path, names, pattern=pattern)["speaker"] == ["ann"]


@given(st.lists(st.text("ab07.é ", min_size=1).map(lambda name: f"x{name}x"), min_size=1))
def test_labels_in_file_names(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("flat")
    names = [" ".join(name.split()) for name in names]
    for take, name in enumerate(names):
        put(folder, f"train/{take:03}_{name}-F.wav")
    corpus = read_corpus(folder, pattern="*_{speaker}-{gender}.wav")
    assert corpus.speaker.tolist() == names
    assert set(corpus.gender) == {"f"} and set(corpus.part) == {"train"}


def test_a_pattern_must_fit_in_one_way(tmp_path):
    for pattern, message in [
        ("{speaker}_*", r"ann_lee_0.wav fits.*'ann'.*'ann_lee'.*Add a \*.*re.compile"),
        ("{speaker}-*", "ann_lee_0.wav does not fit"),
        ("*", "names no column"),
        ("{a}_{a}", "name of its own"),
    ]:
        with pytest.raises(ValueError, match=message):
            labels_of(tmp_path, "ann_lee_0.wav", pattern=pattern)
    assert labels_of(tmp_path, "", pattern="{speaker}_*_*") == {"speaker": ["ann"]}
    whole = re.compile(r"(?P<speaker>[^/]+)_\d+$")
    assert labels_of(tmp_path, "", pattern=whole) == {"speaker": ["ann_lee"]}


@pytest.mark.parametrize("line", ["my data/{}/a.wav", '"my data\\{}\\a.wav"'])
def test_a_list_of_paths(tmp_path, line):
    paths = [str(put(tmp_path, f"my data/{name}/a.wav")) for name in ("bob", "ann")]
    listing = put(tmp_path, "list.txt", "\n".join(map(line.format, ("bob", "ann"))))
    assert read_corpus(listing).to_dict("list") == {"path": paths, "speaker": ["bob", "ann"]}


@pytest.mark.parametrize(
    ("speaker", "sessions", "others"),
    [
        ("ann", ["hall", "car"], ["all/bob/home/a.wav", "all/notes/a.txt", "all/beep.wav"]),
        ("id10001", ["1zcIwhmdeo4", "7gWzIy6yIIk"], []),
        ("ann", ["monday", "session_2"], []),
    ],
)
def test_the_sessions_in_a_list_of_one_speaker_are_no_speakers(tmp_path, speaker, sessions, others):
    names = [f"all/{speaker}/{session}/a.wav" for session in sessions]
    for name in names + others:
        put(tmp_path, name)
    listing = put(tmp_path, "list.txt", "\n".join(names))
    with pytest.raises(ValueError, match=f"or sessions of the speaker '{speaker}'") as caught:
        read_corpus(listing)
    as_speakers, as_sessions = re.findall("pattern='(.*?)'", str(caught.value))
    assert read_corpus(listing, pattern=as_speakers).speaker.tolist() == sessions
    corpus = read_corpus(listing, pattern=as_sessions)
    assert (corpus.speaker.tolist(), corpus.session.tolist()) == ([speaker] * 2, sessions)


def test_a_list_of_paths_beside_other_corpora(tmp_path):
    for name in ("one/ann/a.wav", "one/bob/a.wav", "two/cy/a.wav", "noise/a.wav", "docs/a.md"):
        put(tmp_path, name)
    listing = put(tmp_path, "list.txt", "one/ann/a.wav:A\none/bob/a.wav:A\n")
    assert read_corpus(listing).speaker.tolist() == ["ann", "bob"]


@pytest.mark.parametrize("line", ["ann a.wav", "ann,a.wav", "ann;a.wav", "ann\tan a.wav"])
def test_a_list_without_a_header_needs_its_columns(tmp_path, line):
    with pytest.raises(ValueError, match="columns="):
        read_corpus(listing := put(tmp_path, "list.txt", line))
    corpus = read_corpus(listing, columns=["speaker", "path"])
    assert corpus.to_numpy().tolist() == [["ann", str(tmp_path / line[4:])]]


@pytest.mark.parametrize("old", ["/old/place/", "C:\\old\\", "place/", "$data_folder/", "{root}/"])
def test_root_finds_files_that_have_moved(tmp_path, old):
    paths = [str(put(tmp_path, f"new/{name}/1.wav")) for name in ("ann", "bob")]
    put(tmp_path, "new/1.wav")
    put(tmp_path, "data/wav.scp", f"u1 {old}ann/1.wav\nu2 {old}bob/1.wav\n")
    put(tmp_path, "list.csv", f"path\n{old}ann/1.wav\n{old}bob/1.wav\n")
    for source in (tmp_path / "data", tmp_path / "list.csv"):
        with pytest.warns(UserWarning, match="root="):
            read_corpus(source)
        assert read_corpus(source, root=tmp_path / "new").path.tolist() == paths


def test_root_gives_no_missing_file_the_audio_of_another(tmp_path):
    put(tmp_path, "1.wav")
    listing = put(tmp_path, "list.csv", "path\n/old/ann/1.wav\n/old/bob/1.wav\n")
    with pytest.warns(UserWarning, match="2 file"):
        read_corpus(listing, root=tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "id,speaker\nu1,007\nu2,NA\n"),
        ("labels.csv", "Utterance;Label\nu1;007\nu2;NA\n"),
        ("utt2spk", "u2 NA\nu1 007\n"),
        ("utt2spk.txt", "u2 NA\nu1 007\n"),
        ("dev.utt2spk", "u2 NA\nu1 007\n"),
        ("utt2spk.csv", "id,speaker\nu1,007\nu2,NA\n"),
        ("spk2utt", "NA u2\n007 u1\n"),
    ],
)
def test_labels_without_audio(tmp_path, name, text):
    path = put(tmp_path, name, text)
    for source in (path, path if path.suffix else tmp_path):
        assert read_corpus(source).to_dict("list") == {"id": ["u1", "u2"], "speaker": ["007", "NA"]}


def test_one_speaker_in_two_spellings_in_a_kaldi_list(tmp_path):
    with pytest.raises(ValueError, match="utterance u2 has speaker 'Ann'.*letter case"):
        read_corpus(put(tmp_path, "utt2spk", "u1 ann\nu2 Ann\n"))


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
        ("wav.scp", "r4 sox -r 16000 a.wav -t wav - |", "never run"),
        ("wav.scp", "r4 sox -m a.wav b.wav -t wav - |", "never run"),
        ("wav.scp", "r4 sox a.wav b.wav -t wav - |", "never run"),
        ("wav.scp", "r4 sox a.wav -t wav - vol 0.5 |", "never run"),
        ("wav.scp", "r4 sox a.wav -t wav - trim 1 | sox - -t wav - trim 1 |", "never run"),
        ("wav.scp", "r4 sox a.wav -t wav -; touch ran |", "never run"),
        ("wav.scp", "r4 ffmpeg -i a.wav -af atempo=2 -f wav - |", "never run"),
        ("wav.scp", "r4 ffmpeg -ss 1 -i a.wav -to 2 -f wav - |", "never run"),
        ("wav.scp", "r4 ffmpeg -i a.wav -i b.wav -f wav - |", "never run"),
        ("wav.scp", "r4 ffmpeg -t 1 -i a.wav -ss 0.5 -f wav - |", "never run"),
        ("wav.scp", "r4 sph2pipe -t :2 a.sph | ffmpeg -i - -t 5 -f wav - |", "never run"),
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


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("ffmpeg -v 8 -i {} -f wav -acodec pcm_s16le -|", {}),
        ("ffmpeg -nostdin -i {} -ar 16000 -ac 1 -f wav pipe:1 2>/dev/null |", {}),
        ("ffmpeg -ss 1.5 -i {} -t 2 -f wav - |", {"start": 1.5, "end": 3.5}),
        (
            "ffmpeg -i {} -ss 1 -to 2 -map_channel 0.0.1 -f wav - |",
            {"side": "B", "start": 1, "end": 2},
        ),
        (
            "ffmpeg -ss 00:01:01.5 -i {} -af 'pan=mono|c0=c1' -f wav - |",
            {"side": "B", "start": 61.5},
        ),
        ("sox {} -r16000 -c1 -b16 -t wav - trim 1:00 |", {"start": 60}),
        ("/usr/bin/sox {} -r 8000 -t wav - |", {}),
        ("sox -t flac {} -c 1 -b 16 -t wav - remix 2 rate 16k |", {"side": "B"}),
        ("sox {} -t wav - trim 1 2 |", {"start": 1, "end": 3}),
        ("sox {} -t wav - trim 1 =2 |", {"start": 1, "end": 2}),
        ("cat {} | sox -t wav - -c 1 -b 16 -t wav - rate 8000 |", {}),
        (
            "sph2pipe -f wav -p -c 1 {} | sox -R -t wav - -t wav - rate 16000 dither |",
            {"side": "A"},
        ),
        ("sph2pipe -t 1.5:2 {} |", {"start": 1.5, "end": 2}),
    ],
)
@pytest.mark.parametrize("name", ["a-1.flac", "my talks/a b.m4a"])
def test_kaldi_commands_are_read(tmp_path, command, expected, name):
    path = put(tmp_path, name)
    put(tmp_path, "data/wav.scp", f"u1 {command.format(shlex.quote(name))}\n")
    assert read_corpus(tmp_path / "data").to_dict("records") == [
        {"id": "u1", "path": str(path), **expected}
    ]


def test_a_call_that_is_on_both_halves_of_a_disc(tmp_path):
    paths = [str(put(tmp_path, f"train/data/{name}.sph")) for name in ("jaaa", "jbbb")]
    put(tmp_path, "test/data/jaaa.sph")
    trn = put(tmp_path, "train/male/1conv4w.trn", "1 jaaa.sph:A\n2 jaaa.sph:A\n3 jbbb.sph:A\n")
    assert read_corpus(trn).path.tolist() == [paths[0], *paths]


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
