import json

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from spkverif.io import read_corpus

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Read a list that lies beside a.wav (8 kHz), b.wav (16 kHz) and clips/c.mp3."""
    folder = tmp_path_factory.mktemp("manifests")
    (folder / "clips").mkdir()
    for name, rate in [("a.wav", 8000), ("b.wav", 16000), ("clips/c.mp3", 8000)]:
        soundfile.write(folder / name, np.zeros(rate), rate)

    def read(text, name="list"):
        (folder / name).write_text(text, "utf-8")
        corpus = read_corpus(folder / name)
        return corpus.assign(path=corpus.path.str.removeprefix(f"{folder}/"))

    return read


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


NEMO = [
    {"audio_filepath": "a.wav", "offset": 0.25, "duration": 0.5, "label": "007"},
    {"audio_filepath": "b.wav", "offset": 0.5, "duration": None, "label": 12},
]
SPEECHBRAIN = {
    "u1": {"wav": {"file": "{data_root}/a.wav", "start": 2000, "stop": 6000}, "spk_id": "007"},
    "u2": {"wav": {"file": "{data_root}/b.wav", "start": 8000}, "spk_id": "12"},
}


@pytest.mark.parametrize(
    "text",
    [
        json_lines(*NEMO),
        json.dumps(NEMO, indent=2),
        json.dumps(SPEECHBRAIN, indent=2),
        "ID,duration,wav,start,stop,spk_id\n"
        "u1,1.0,$data_root/a.wav,2000,6000,007\nu2,1.0,$data_root/b.wav,8000,8000,12\n",
        "path,speaker,start_sample,stop_sample\na.wav,007,2000,6000\nb.wav,12,8000,\n",
        "path,speaker,Start (ms),End (ms)\na.wav,007,250,750\nb.wav,12,500,\n",
        "path,speaker,begin,stop\na.wav,007,0.25,0.75\nb.wav,12,0.5,\n",
        "path,speaker,start,duration\na.wav,007,0.25,0.5\nb.wav,12,0.5,\n",
        "path,speaker,start,dur\na.wav,007,0.25,0.5\nb.wav,12,0.5,\n",
        "path,speaker,onset,offset\na.wav,007,0.25,0.75\nb.wav,12,0.5,\n",
        "path,speaker,segment_start,segment_end\na.wav,007,0.25,0.75\nb.wav,12,0.5,\n",
        "path,speaker,offset_ms,duration_ms\na.wav,007,250,500\nb.wav,12,500,\n",
        "path,speaker,start_msec,end_msec\na.wav,007,250,750\nb.wav,12,500,\n",
        "path,speaker,time_start,time_end\na.wav,007,0.25,0.75\nb.wav,12,0.5,\n",
        "path,speaker,sample_start,sample_end\na.wav,007,2000,6000\nb.wav,12,8000,\n",
        "audio_filename,speaker,start,duration_ms\na.wav,007,0.25,500\nb.wav,12,0.5,\n",
        "ID,wav,wav_opts,spk_id\nu1,a.wav,start:2000 stop:6000,007\nu2,b.wav,start:8000,12\n",
    ],
)
def test_spans_in_every_unit(read, text):
    corpus = read(text)[["path", "speaker", "start", "end"]].fillna({"end": -1})
    assert corpus.to_numpy().tolist() == [["a.wav", "007", 0.25, 0.75], ["b.wav", "12", 0.5, -1]]


@given(st.lists(st.tuples(st.integers(0, 10**7), st.integers(1, 10**6)), min_size=1, max_size=5))
def test_samples_come_back_exactly(read, spans):
    rows = (f"u{n},1,b.wav,{first},{first + size},ann\n" for n, (first, size) in enumerate(spans))
    corpus = read("ID,duration,wav,start,stop,spk_id\n" + "".join(rows))
    found = (corpus[["start", "end"]] * 16000).round().to_numpy().tolist()
    assert found == [[first, first + size] for first, size in spans]


@given(st.lists(st.text('ab"\\é{},').map(str.strip), min_size=1, max_size=5), st.booleans())
def test_any_json_manifest_reads_back(read, notes, as_lines):
    records = [{"audio_filepath": "a.wav", "text": note, "label": "ann"} for note in notes]
    corpus = read(json_lines(*records) if as_lines else json.dumps(records))
    assert corpus.text.fillna("").tolist() == notes and list(corpus) == ["path", "text", "speaker"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json_lines(*NEMO)[:-9], "line 2"),
        (json_lines(NEMO[0], {"label": "ann"}), "entry 2 has no path"),
        (json_lines(NEMO[0], 3), "entry 2 is not an object"),
        (json_lines({"audio": "a.wav", "offset": -1, "duration": 1}), "entry 1 has offset '-1'"),
        (json_lines({"label": "ann"}), "no column named 'path'"),
        ('{"u1": {"wav": "a.wav"}, "u1": {"wav": "b.wav"}}', "duplicate id 'u1'"),
        ("ID;duration;wav;start;stop\nu1;1;a.wav;0;4.500\n", "stop '4.500'.*thousands"),
        ("path,start_frame,end_frame\na.wav,25,75\n", "start_frame.*frames"),
        ("id,speaker\nu1,ann\nTotal,\n", "line 3 has no speaker"),
        ("ID,duration,wav,start,stop\nu1,1,gone.wav,0,80\n", "samples.*gone.wav.*root="),
    ],
)
def test_bad_manifests(read, text, message):
    with pytest.raises(ValueError, match=f"list.*{message}"):
        read(text)


def test_nemo_without_a_label_or_a_duration(read):
    corpus = read(json_lines({"audio_filepath": "a.wav", "offset": 0.5, "label": "infer"}))
    assert corpus.start.tolist() == [0.5] and corpus.speaker.isna().all()


def test_common_voice(read):
    genders = ["female_feminine", "do_not_wish_to_say", "intersex", ""]
    rows = "".join(f"p{n}\tc.mp3\t{gender}\n" for n, gender in enumerate(genders))
    assert read("client_id\tpath\tgender\n" + rows).fillna("").to_dict("list") == {
        "speaker": ["p0", "p1", "p2", "p3"],
        "path": ["clips/c.mp3"] * 4,
        "gender": ["f", "", "x", ""],
    }


@given(st.lists(st.text('ab", ', min_size=1).filter(str.strip), min_size=1, max_size=6))
def test_quotation_marks_in_sentences_lose_no_row(read, sentences):
    sentences = [*map(str.strip, sentences), '"Wait here', "It rains.", 'until noon."']
    corpus = read("path\tsentence\n" + "".join(f"a.wav\t{text}\n" for text in sentences))
    assert corpus.sentence.tolist() == sentences


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_quoted_cell_may_hold_several_lines(read, delimiter):
    text = 'path|note\na.wav|"Wait, please.\nIt rains, ""a lot""."\nb.wav|\n'
    corpus = read(text.replace("|", delimiter))
    assert corpus.note.fillna("").tolist() == ['Wait, please.\nIt rains, "a lot".', ""]
