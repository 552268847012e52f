import struct
import sys
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from spkverif.io import read_audio, read_corpus

RATE = 8000
TIME = np.arange(2 * RATE) / RATE
STEREO = np.stack(
    [0.5 * np.sin(2 * np.pi * 440 * TIME), 0.3 * np.sin(2 * np.pi * 170 * TIME**2)], 1
)
FORMATS = [
    ("WAV", "PCM_16", 1e-4),
    ("WAV", "PCM_24", 1e-6),
    ("WAV", "FLOAT", 1e-7),
    ("WAV", "ULAW", 0.02),
    ("RF64", "PCM_16", 1e-4),
    ("AIFF", "PCM_16", 1e-4),
    ("FLAC", "PCM_16", 1e-4),
    ("OGG", "VORBIS", 0.1),
    ("OGG", "OPUS", 0.2),
    ("MP3", "MPEG_LAYER_III", 0.2),
    ("NIST", "PCM_16", 1e-4),
    ("NIST", "ULAW", 0.02),
    ("NIST", "ALAW", 0.02),
]


def write(folder, format="WAV", subtype="PCM_16", samples=STEREO):
    path = folder / "take.wav"  # The name is wrong for most formats, as it is in TIMIT.
    soundfile.write(path, samples, RATE, subtype, format=format)
    return path


def write_with_av(path, codec, samples=STEREO, rate=RATE, options=None, **settings):
    with av.open(str(path), "w", options=options) as container:
        layout = {1: "mono", 2: "stereo", 8: "7.1"}[samples.shape[1]]
        stream = container.add_stream(codec, rate=rate, layout=layout, options=settings)
        frame = av.AudioFrame.from_ndarray(samples.astype("f4").reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize(("format", "subtype", "tolerance"), FORMATS)
def test_formats_sides_and_spans(tmp_path, format, subtype, tolerance):
    path = write(tmp_path, format, subtype)
    both, rate = read_audio(path)
    np.testing.assert_array_equal(read_audio(path.read_bytes())[0], both)
    assert (rate, both.dtype) == (RATE, np.float32)
    np.testing.assert_allclose(both[200:-200], STEREO[200:-200], atol=tolerance)
    for side, column in [("A", 0), ("b", 1), (np.int64(1), 1)]:
        np.testing.assert_array_equal(read_audio(path, side=side)[0], both[:, column])
    part, _ = read_audio(path, side="B", start=1.25, end=1.5)
    np.testing.assert_allclose(part, both[10000:12000, 1], atol=1e-6)


@pytest.mark.parametrize(("format", "subtype", "_"), FORMATS)
@pytest.mark.parametrize("share", [0.001, 0.6, 0.97])
def test_truncated_files_are_refused(tmp_path, format, subtype, _, share):
    path = write(tmp_path, format, subtype)
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match="take.wav.*truncated"):
        read_audio(path)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_streamed_wav(tmp_path, size):
    path = write(tmp_path)
    expected, content = read_audio(path)[0], bytearray(path.read_bytes())
    content[4:8] = struct.pack("<I", min(size + 36, 0xFFFFFFFF))
    content[40:44] = struct.pack("<I", size)
    path.write_bytes(content)
    np.testing.assert_array_equal(read_audio(path)[0], expected)


def test_streamed_flac(tmp_path):
    path = write(tmp_path, "FLAC")
    expected, content = read_audio(path)[0], bytearray(path.read_bytes())
    content[22:26] = bytes(4)
    path.write_bytes(content)
    np.testing.assert_array_equal(read_audio(path)[0], expected)


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_mp3_that_states_no_length_is_read_to_its_end(tmp_path, monkeypatch, rate):
    bare = {"write_xing": "0", "id3v2_version": "0"}
    path = tmp_path / "a.mp3"
    parts = [
        write_with_av(path, "mp3", STEREO, rate, bare, b=b).read_bytes() for b in ("64k", "32k")
    ]
    path.write_bytes(b"".join(parts))
    with av.open(str(path)) as container:
        expected = np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)]).T
    monkeypatch.setitem(sys.modules, "av", None)
    np.testing.assert_allclose(read_audio(path)[0], expected, atol=1e-4)


@pytest.mark.parametrize("format", ["MP3", "OGG"])
def test_late_span_of_a_lossy_file(tmp_path, format):
    path = write(tmp_path, format, None, np.tile(STEREO, (4, 1)))
    expected = read_audio(path)[0][56000:60000]
    np.testing.assert_allclose(read_audio(path, start=7, end=7.5)[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("format", "old", "new"),
    [
        ("WAV", struct.pack("<I", 64000), struct.pack("<I", 1_500_000_000)),
        ("WAV", struct.pack("<I", RATE), struct.pack("<I", 2_000_000_000)),
        ("WAV", struct.pack("<I", RATE), struct.pack("<I", 1)),
        ("FLAC", struct.pack(">I", 16000), struct.pack(">I", 1_000_000_000)),
        ("FLAC", struct.pack(">I", 16000), struct.pack(">I", 4_000_000_000)),
        ("NIST", b"-i 16000", b"-i 99999999999999"),
        ("NIST", b"   1024", b"9999999"),
        ("NIST", b"channel_count -i 2", b"channel_count -i 0"),
    ],
)
def test_absurd_headers_are_refused_in_bounded_memory(tmp_path, format, old, new):
    path = write(tmp_path, format)
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="take.wav"):
            read_audio(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@given(st.sampled_from(["WAV", "NIST", "FLAC"]), st.integers(0, 200), st.binary(max_size=4))
def test_damaged_headers_give_audio_or_a_named_error(tmp_path_factory, format, position, junk):
    path = write(tmp_path_factory.mktemp("damage"), format, samples=STEREO[:500])
    content = bytearray(path.read_bytes())
    content[position : position + len(junk)] = junk
    path.write_bytes(content)
    try:
        assert read_audio(path)[0].size <= len(content) * 8
    except ValueError as error:
        assert str(path) in str(error)


def test_m4a(tmp_path, monkeypatch):
    path = write_with_av(tmp_path / "memo.m4a", "aac")
    both, rate = read_audio(path)
    assert rate == RATE and np.std(both[: len(STEREO)] - STEREO) < 0.05
    np.testing.assert_array_equal(
        read_audio(path, side="B", start=1, end=1.5)[0], both[8000:12000, 1]
    )
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match="memo.m4a.*pip install"):
        read_audio(path)


@pytest.mark.parametrize("options", [None, {"movflags": "faststart"}])
def test_truncated_m4a(tmp_path, options):
    path = write_with_av(tmp_path / "memo.m4a", "aac", options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match="memo.m4a.*truncated"):
        read_audio(path)


PLAYED = [
    ("a.wav", "mp3", {}),
    ("a.wav", "g726", {"b": "32000"}),
    ("a.wma", "wmav2", {"b": "32000"}),
    ("a.3gp", "aac", {}),
    ("a.mka", "flac", {}),
    ("a.caf", "alac", {}),
    ("a.avi", "pcm_s16le", {}),
    ("a.oga", "flac", {}),
    ("a.wv", "wavpack", {}),
    ("a.w64", "g726", {"b": "32000"}),
    ("a.voc", "pcm_s16le", {}),
    ("a.mmf", "adpcm_yamaha", {}),
]


def write_mono(path, codec, settings):
    return write_with_av(path, codec, STEREO[:, :1], **settings)


@pytest.mark.parametrize(("name", "codec", "settings"), PLAYED)
def test_what_a_player_plays(tmp_path, name, codec, settings):
    path = write_mono(tmp_path / name, codec, settings)
    waveform, rate = read_audio(path)
    assert rate == RATE and abs(len(waveform) - len(STEREO)) < 2048
    assert abs(np.abs(np.fft.rfft(waveform[4000:12000])).argmax() - 440) <= 1
    np.testing.assert_array_equal(read_audio(path.read_bytes())[0], waveform)
    np.testing.assert_array_equal(read_audio(path, start=1, end=1.5)[0], waveform[8000:12000])
    assert read_corpus(tmp_path).path.tolist() == [str(path)]


@pytest.mark.parametrize(("name", "codec", "settings"), PLAYED)
def test_truncated_files_of_other_formats(tmp_path, name, codec, settings):
    path = write_mono(tmp_path / name, codec, settings)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(ValueError, match=f"{name}.*truncated"):
        read_audio(path)


@pytest.mark.parametrize("format", ["AU", "W64", "CAF", "VOC"])
def test_truncated_files_of_rarer_formats(tmp_path, format):
    path = write(tmp_path, format)
    assert read_audio(path)[0].shape == STEREO.shape
    for size in (40000, 8 * 4096, -9):
        with pytest.raises(ValueError, match="truncated"):
            read_audio(path.read_bytes()[:size])


def test_the_blocks_of_a_voc_file_leave_no_clicks(tmp_path):
    with av.open(str(path := tmp_path / "a.voc"), "w") as container:
        stream = container.add_stream("pcm_s16le", rate=RATE, layout="mono")
        for block in np.split(STEREO[:, 0].astype("f4"), 8):
            frame = av.AudioFrame.from_ndarray(block[None], "flt", "mono")
            frame.sample_rate = RATE
            container.mux(stream.encode(frame))
    np.testing.assert_allclose(read_audio(path)[0], STEREO[:, 0], atol=1e-4)


def test_an_mp2_whose_frames_differ_in_size_is_not_truncated(tmp_path):
    path = write_with_av(tmp_path / "a.mp2", "mp2", np.tile(STEREO, (20, 1)), 44100, b="64k")
    assert len(read_audio(path)[0]) == pytest.approx(20 * len(STEREO), abs=1152)


def test_wave64_written_to_a_pipe(tmp_path):
    content = bytearray(write(tmp_path, "W64").read_bytes())
    content[16:24] = b"\xff" * 8
    assert read_audio(content)[0].shape == STEREO.shape


@pytest.mark.parametrize("error", [ImportError, ValueError])
def test_the_missing_extra_is_named(tmp_path, monkeypatch, error):
    path = write_mono(tmp_path / "a.wav", "g726", {"b": "32000"})
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(error, match=r"a.wav.*spkverif\[av\]"):
        read_audio(path)


def test_eight_channels(tmp_path):
    samples = np.tile(STEREO, 4) / np.arange(1, 9)
    path = write_with_av(tmp_path / "a.mka", "pcm_s16le", samples)
    np.testing.assert_allclose(read_audio(path)[0], samples, atol=1e-4)


def test_amr():
    frame = b"\x3c" + np.random.default_rng(0).bytes(31)  # 20 ms at 12.2 kbit/s
    waveform, rate = read_audio(b"#!AMR\n" + frame * 100)
    assert (len(waveform), rate) == (16000, 8000) and waveform.any()


def test_playlists_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path).parent)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile take.wav\n")
    with pytest.raises(ValueError, match="list.wav.*not audio"):
        read_audio("list.wav")


@pytest.mark.parametrize(("riff", "data"), [(0, 44), (44, 44), (36, 36), (0, 2), (44, 0)])
def test_sizes_that_count_the_header(tmp_path, monkeypatch, riff, data):
    content = bytearray(write(tmp_path).read_bytes())
    expected = read_audio(content)[0]
    content[4:8] = struct.pack("<I", len(content) - 8 + riff)
    content[40:44] = struct.pack("<I", len(content) - 44 + data)
    monkeypatch.setitem(sys.modules, "av", None)
    np.testing.assert_array_equal(read_audio(content)[0], expected)
    with pytest.raises(ValueError, match="truncated"):
        read_audio(content[:-4] if data < 36 else content[:-100])


def test_a_span_of_a_codec_that_cannot_seek(tmp_path):
    path = write(tmp_path, "WAV", "GSM610", STEREO[:, 0])
    part = read_audio(path, start=0.2, end=0.8)[0]
    np.testing.assert_array_equal(part, read_audio(path)[0][1600:6400])


def test_bad_requests(tmp_path):
    path = write(tmp_path, samples=STEREO[:, 0])
    assert read_audio(path, side="A", start=np.nan, end=2.3)[0].shape == (16000,)
    for options, message in [
        ({"side": "B"}, "no side 'B'"),
        ({"side": "C"}, "side must be"),
        ({"start": 2.0}, "not a span"),
        ({"start": -1}, "not a span"),
        ({"start": 1, "end": 1}, "not a span"),
        ({"end": 1500}, "not a span"),
    ]:
        with pytest.raises(ValueError, match=f"take.wav.*{message}"):
            read_audio(path, **options)
    with pytest.raises(FileNotFoundError, match="gone.wav"):
        read_audio(tmp_path / "gone.wav")
    with pytest.raises(ValueError, match="read_corpus"):
        read_audio(tmp_path)


def test_sphere_samples_need_no_other_program(shared, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "av", None)
    paths = sorted((shared / "sphere").glob("*.sph"))
    assert len(paths) == 7
    for path in paths:
        expected, rate = soundfile.read(path.with_name(path.stem.removesuffix("_shn") + ".wav"))
        assert read_audio(path)[1] == rate
        np.testing.assert_array_equal(read_audio(path)[0], expected)
        np.testing.assert_array_equal(read_audio(path, start=1, end=1.5)[0], expected[20000:30000])


def write_video(path, codec, seconds, options=None):
    """Two seconds of sound beside `seconds` of pictures."""
    with av.open(str(path), "w", options=options) as container:
        sound = container.add_stream(codec, rate=44100, layout="mono")
        video = container.add_stream(
            "flv" if path.suffix == ".flv" else "mpeg4", rate=5, width=32, height=32
        )
        frame = av.AudioFrame.from_ndarray(
            np.sin(np.arange(88200, dtype="f4"))[None], "flt", "mono"
        )
        frame.sample_rate, frame.pts = 44100, 0
        packets = [*sound.encode(frame), *sound.encode(None)]
        for number in range(5 * seconds):
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1"), "rgb24")
            picture.pts = number
            packets += video.encode(picture)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


@pytest.mark.parametrize("name", ["a.mkv", "a.flv", "a.wmv"])
@pytest.mark.parametrize("seconds", [1, 2, 4])
def test_a_cut_video_is_refused(tmp_path, name, seconds):
    content = write_video(tmp_path / name, "mp3", seconds).read_bytes()
    assert len(read_audio(content)[0]) == pytest.approx(88200, abs=3000)
    for share in (0.4, 0.5, 0.6, 0.7):
        with pytest.raises(ValueError, match="truncated"):
            read_audio(content[: int(share * len(content))])


def test_a_length_that_ffmpeg_guesses_is_no_claim(tmp_path):
    path = write_video(tmp_path / "a.mkv", "mp3", 20, {"live": "1"})
    assert len(read_audio(path)[0]) == pytest.approx(88200, abs=3000)
