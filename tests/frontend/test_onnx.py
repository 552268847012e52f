"""Small networks, built here, in the forms in which the toolkits export theirs."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import spkverif as sv
from spkverif.frontend import _network_files, _onnx
from spkverif.frontend._filter_banks import filter_banks

onnx = pytest.importorskip("onnx")
kaldi = pytest.importorskip("kaldi_native_fbank")
hub = pytest.importorskip("huggingface_hub")
pytest.importorskip("onnxruntime")

WEIGHTS = np.random.default_rng(0).normal(size=(80, 12)).astype(np.float32)
FRAMES = ("B", "T", 80)


def write(path, names=("feats", "embs"), shape=FRAMES, metadata=None, gain=1, **options):
    """Write a network that gives the mean absolute value over time, times `WEIGHTS`."""
    make, floats = onnx.helper, onnx.TensorProto.FLOAT
    is_frames, (source, *outputs) = shape[-1] == 80, names
    axis = 1 if is_frames else -1
    nodes = [
        make.make_node("Abs", [source], ["sizes"]),
        make.make_node("ReduceMean", ["sizes"], ["pooled"], axes=[axis], keepdims=not is_frames),
        make.make_node("MatMul", ["pooled", "weights"], outputs[-1:]),
        *(make.make_node("Neg", ["pooled"], [name]) for name in outputs[:-1]),
    ]
    entries = [source, *options.pop("more_inputs", ())]
    graph = make.make_graph(
        nodes,
        "network",
        [make.make_tensor_value_info(name, floats, shape) for name in entries],
        [make.make_tensor_value_info(name, floats, None) for name in outputs],
        [onnx.numpy_helper.from_array(gain * WEIGHTS[: 80 if is_frames else 1], "weights")],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 14)], ir_version=8)
    make.set_model_props(model, metadata or {})
    onnx.save(model, path, **options)
    return path


def kaldis(waveform, rate, n_bands, window):
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, rate
    options.frame_opts.window_type, options.mel_opts.num_bins = window, n_bands
    banks = kaldi.OnlineFbank(options)
    banks.accept_waveform(rate, waveform.tolist())
    banks.input_finished()
    return np.array([banks.get_frame(k) for k in range(banks.num_frames_ready)])


@pytest.fixture(scope="module")
def waveform():
    """Noise that swells, with an offset, and with digital silence that meets the energy floor."""
    noise = np.random.default_rng(0).normal(0.01, 0.1, 16123) * np.linspace(0.01, 1, 16123)
    return np.r_[np.zeros(900), noise].astype(np.float32)


def embed(network, waveform, **settings):
    return sv.Embedder(network, speech_only=False, **settings).transform([(waveform, 16000)])[0]


@pytest.mark.parametrize(("rate", "n_bands"), [(16000, 80), (8000, 40), (22050, 64)])
@pytest.mark.parametrize(("window", "scale"), [("hamming", 2**15), ("povey", 1)])
def test_filter_banks_are_kaldis(waveform, rate, n_bands, window, scale):
    arguments = scale * waveform, rate, n_bands, window
    np.testing.assert_allclose(filter_banks(*arguments), kaldis(*arguments), rtol=0, atol=2e-3)


@pytest.mark.parametrize(
    ("names", "metadata", "inputs", "window", "scale"),
    [
        (("feats", "embs"), None, "auto", "hamming", 2**15),
        (("feature", "embedding"), None, "auto", "povey", 1),
        (
            ("x", "embedding"),
            {"framework": "3d-speaker", "sample_rate": "16000"},
            "auto",
            "povey",
            1,
        ),
        (("x", "logits", "embeddings"), None, "wespeaker", "hamming", 2**15),
        (("feats", "embs"), None, "3d-speaker", "povey", 1),
    ],
)
def test_each_toolkit_gets_its_own_frames(
    tmp_path, waveform, names, metadata, inputs, window, scale
):
    path = write(tmp_path / "net.onnx", names, metadata=metadata)
    frames = kaldis(scale * waveform, 16000, 80, window)
    expected = np.abs(frames - frames.mean(axis=0)).mean(axis=0) @ WEIGHTS
    np.testing.assert_allclose(embed(path, waveform, inputs=inputs), expected, atol=2e-3)


@pytest.mark.parametrize("shape", [("T",), ("B", "T"), (1, 1, "T")])
def test_a_waveform_network_gets_the_samples(tmp_path, waveform, shape):
    path = write(tmp_path / "net.onnx", ("audio", "out"), shape)
    expected = np.abs(waveform).mean() * WEIGHTS[0]
    np.testing.assert_allclose(embed(str(path), waveform), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("network", "settings", "message"),
    [
        ({"names": ("x", "y")}, {}, "Pass inputs='wespeaker'"),
        ({"names": ("feats", "a", "b")}, {}, "which of its outputs"),
        ({"more_inputs": ["lengths"]}, {}, "lengths.*not one float32 input"),
        ({"shape": (1, 200, 80)}, {}, "dynamic time axis"),
        ({"metadata": {"sample_rate": "8000"}}, {}, "Pass sample_rate=8000"),
        ({}, {"inputs": "waveform"}, "does not suit"),
        ({"save_as_external_data": True, "location": "weights"}, {}, "weights in one file"),
    ],
)
def test_unsuitable_networks_are_refused(
    tmp_path, monkeypatch, waveform, network, settings, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        embed(write(tmp_path / "net.onnx", **network), waveform, **settings)


def test_a_file_that_is_no_network(tmp_path, waveform):
    (tmp_path / "net.onnx").write_text("version https://git-lfs")
    with pytest.raises(ValueError, match="Cannot open .*net.onnx"):
        embed(tmp_path / "net.onnx", waveform)


@pytest.mark.filterwarnings("ignore:.*(too little data|no higher)")
def test_a_saved_model_holds_its_network(tmp_path, voices):
    path = write(tmp_path / "net.onnx")
    model = sv.Calibrated(make_pipeline(sv.Embedder(path), sv.CosineScorer()))
    staff = sv.enroll(model.fit(voices, voices.speaker), voices[:3], ["ann"] * 3)
    expected = staff.transform(voices)
    path.unlink()
    sv.save(staff, tmp_path / "model")
    _onnx._session.cache_clear()
    loaded = sv.load(tmp_path / "model")
    assert not _onnx._session.cache_info().currsize
    np.testing.assert_array_equal(loaded.transform(voices), expected)


def test_the_cache_follows_the_file(tmp_path, waveform):
    first, second = (
        embed(write(tmp_path / "net.onnx", gain=gain), waveform, cache=tmp_path / "cache")
        for gain in (1, 2)
    )
    np.testing.assert_allclose(second, 2 * first)


def test_names_on_the_hub(tmp_path, monkeypatch, waveform):
    asked = []

    def download(repository, *, revision, allow_patterns):
        asked.append((repository, revision, allow_patterns))
        return str(tmp_path)

    monkeypatch.setattr(hub, "snapshot_download", download)
    monkeypatch.setattr(_network_files, "_downloaded", _network_files._downloaded.__wrapped__)
    with pytest.raises(FileNotFoundError, match="no ONNX file at .*typo.onnx"):
        embed("networks/typo.onnx", waveform)
    assert not asked
    with pytest.raises(FileNotFoundError, match=r"no \*.onnx in owner/net"):
        embed("owner/net", waveform)
    expected = embed(write(tmp_path / "a.onnx"), waveform)
    np.testing.assert_array_equal(embed("owner/net", waveform), expected)
    write(tmp_path / "b.onnx", gain=2)
    np.testing.assert_allclose(embed("hf://owner/net@v1/b.onnx", waveform), 2 * expected)
    assert asked[1:] == [("owner/net", None, "*.onnx"), ("owner/net", "v1", "b.onnx")]
    with pytest.raises(ValueError, match="several networks.*hf://owner/net/a.onnx"):
        embed("owner/net", waveform)
