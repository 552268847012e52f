from pathlib import Path

import numpy as np
import pytest
import python_speech_features as psf

from spkverif.frontend import MFCC, PLP, EnergyVAD, FrontEnd


def noise(n_samples, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, n_samples).astype("f4")


@pytest.mark.parametrize(
    ("rate", "n_fft"), [(8000, 256), (16000, 512), (22050, 1024), (44100, 2048), (48000, 2048)]
)
def test_mfcc_equals_python_speech_features(rate, n_fft):
    waveform = noise(rate) * np.sin(np.arange(rate) / 700) ** 2
    waveform[rate // 2 : rate // 2 + rate // 10] = 0
    (ours,) = MFCC().fit_transform([(waveform, rate)])
    theirs = psf.mfcc(waveform, rate, nfft=n_fft, winfunc=np.hamming)
    assert ours.dtype == np.float32 and len(theirs) - len(ours) in (0, 1)
    np.testing.assert_allclose(ours, theirs[: len(ours)], atol=3e-3)


def test_mfcc_settings_map_to_python_speech_features():
    waveform = noise(300_000)  # more than one block
    mfcc = MFCC(
        19,
        energy=False,
        frame_length=0.03,
        frame_step=0.015,
        window="rectangular",
        preemphasis=0.9,
        n_filters=30,
        low_freq=200,
        high_freq=3400,
        lifter=0,
        n_fft=512,
    )
    (ours,) = mfcc.transform([(waveform, 8000)])
    theirs = psf.mfcc(waveform, 8000, 0.03, 0.015, 20, 30, 512, 200, 3400, 0.9, 0, False)
    np.testing.assert_allclose(ours, theirs[: len(ours), 1:], atol=1e-4)


@pytest.mark.parametrize("n_samples", [200, 280, 440, 4000])
def test_deltas_equal_python_speech_features(n_samples):
    (features,) = FrontEnd(vad=None, deltas=2, normalize=None).fit_transform(
        [(noise(n_samples), 8000)]
    )
    static, delta, second = np.split(features, 3, axis=1)
    np.testing.assert_allclose(delta, psf.delta(static, 2), atol=1e-5)
    np.testing.assert_allclose(second, psf.delta(delta, 2), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "rate", "plp"),
    [
        ("default", 8000, PLP()),
        ("paper", 8000, PLP(15, frame_length=0.03)),
        ("wideband", 16000, PLP(window="povey")),
    ],
)
def test_plp_equals_kaldi(name, rate, plp):
    reference = np.load(Path(__file__).parent / "data" / "plp_reference.npz")
    (ours,) = plp.transform([(reference["waveform"], rate)])
    np.testing.assert_allclose(ours, reference[name], atol=1e-4)


@pytest.mark.parametrize("cepstra", [MFCC(), PLP(), PLP(22)])
def test_degenerate_signals_give_finite_cepstra(cepstra):
    tone = np.sin(2 * np.pi * 1000 * np.arange(8000) / 8000)
    signals = [0 * tone, 0 * tone + 0.5, tone, np.clip(50 * tone, -1, 1), 1e-20 * tone, 1e11 * tone]
    for features in cepstra.transform([(signal, 8000) for signal in signals]):
        assert np.abs(features).max() < 1000


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 48000])
@pytest.mark.parametrize("kind", [MFCC, PLP])
def test_the_last_sample_of_a_frame_reaches_the_spectrum(kind, rate):
    quiet = 1e-4 * noise(int(0.025 * rate + 0.5))
    clicked = quiet.copy()
    clicked[-1] = 1
    before, after = kind(energy=False).transform([(quiet, rate), (clicked, rate)])
    assert before.shape == (1, 12)
    assert np.abs(after - before).max() > 0.5


@pytest.mark.parametrize(("n_samples", "n_frames"), [(10160, 62), (400, 1), (559, 1), (560, 2)])
def test_only_whole_frames_count(n_samples, n_frames):
    for part in (MFCC(), PLP(), EnergyVAD(), FrontEnd(speech_only=False)):
        assert len(part.fit_transform([(noise(n_samples), 16000)])[0]) == n_frames
        with pytest.raises(ValueError, match="recording 0.*too short"):
            part.transform([(noise(399), 16000)])


@pytest.mark.parametrize(
    ("cepstra", "message"),
    [
        (MFCC(n_fft=256), "n_fft=256.*400 samples.*Use 512"),
        (MFCC(n_fft=600), "power of two"),
        (MFCC(n_cepstra=26), "n_filters"),
        (MFCC(n_filters=200), "Lower n_filters"),
        (MFCC(high_freq=9000), "high_freq"),
        (MFCC(frame_length=25), "frame_length"),
        (MFCC(window="square"), "window"),
        (PLP(15, lpc_order=12), "lpc_order"),
    ],
)
def test_bad_settings_are_named(cepstra, message):
    with pytest.raises(ValueError, match=message):
        cepstra.fit_transform([(noise(8000), 16000)])
