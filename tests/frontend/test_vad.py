import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

from spkverif.frontend import MFCC, EnergyVAD, FrontEnd, SpectralSubtractionVAD, TranscriptVAD

RATE = 8000
TIME = np.arange(10 * RATE) / RATE
OWN, OTHER = [(1, 2.5), (4, 5), (8, 9)], [(2.8, 3.7), (5.5, 7.5)]


def talk(intervals, pitch=130):
    active = sum((start <= TIME) & (end > TIME) for start, end in intervals)
    voice = sum(np.sin(2 * np.pi * pitch * k * TIME + k * k) / k for k in range(1, 20))
    return 0.1 * active * voice / voice.std()


def hiss(snr, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1 * 10 ** (-snr / 20), len(TIME))


def truth(intervals, n_frames=998):
    centres = 0.0125 + 0.01 * np.arange(n_frames)
    return sum((start <= centres) & (centres < end) for start, end in intervals) > 0


def side(name, *channels):
    return pd.DataFrame({"path": [(np.stack(channels, axis=1), RATE)], "side": name})


@pytest.mark.parametrize("vad", [EnergyVAD(), SpectralSubtractionVAD()])
@pytest.mark.parametrize("snr", [200, 20, 5])
def test_bursts_are_found_in_noise_despite_a_click(vad, snr):
    waveform = talk(OWN) + hiss(snr) + 0.01
    waveform[int(6.5 * RATE)] = 1
    (mask,) = vad.fit_transform([(waveform, RATE)])
    assert mask.dtype == bool
    assert (mask == truth(OWN)).mean() > 0.96


@pytest.mark.parametrize("vad", [EnergyVAD(), SpectralSubtractionVAD()])
@pytest.mark.parametrize("rate", [16000, 44100])
def test_low_voices_are_found_at_higher_rates(vad, rate):
    voice = soxr.resample(talk(OWN, pitch=90), RATE, rate)
    waveform = voice + np.random.default_rng(0).normal(0, 0.01, len(voice))
    (mask,) = vad.transform([(waveform, rate)])
    assert (mask == truth(OWN)).mean() > 0.96


def test_steady_noise_is_not_speech_to_the_spectral_vad():
    X = [(hiss(10), RATE)]
    assert not SpectralSubtractionVAD().transform(X)[0].any()
    assert EnergyVAD().transform(X)[0].all()


def test_energy_vad_ignores_gain_clicks_and_padding():
    waveform = talk(OWN) + hiss(15)
    waveform[3 * RATE] = 30
    padded = np.r_[waveform, np.zeros(5 * RATE)]
    X = [(gain * padded, RATE) for gain in (1, 1e-5, 3e4)]
    mask, *others = EnergyVAD().transform(X)
    assert (mask == truth(OWN, len(mask))).mean() > 0.98
    assert not mask[290:310].any()
    np.testing.assert_array_equal(others, [mask, mask])


@pytest.mark.parametrize("vad", [EnergyVAD(), SpectralSubtractionVAD()])
@pytest.mark.parametrize("level", [0.0, 0.3])
def test_silence_has_no_speech(vad, level):
    assert not vad.transform([(np.full(8000, level), RATE)])[0].any()


def spectral_vad_by_loops(x, centres, weight, denoise):
    x, window = 32768 * (x - x.mean()), np.hamming(512)
    if denoise:
        blocks = x[: len(x) // 512 * 512].reshape(-1, 512)
        quiet = blocks[np.argsort(np.abs(blocks).mean(axis=1))[: len(blocks) // 20]]
        B = np.abs(np.fft.fft(quiet * window)).mean(axis=0)
        padded, pieces = np.pad(x, (192, 512)), []
        for start in range(0, len(x), 128):
            Y = np.fft.fft(padded[start : start + 512] * window)
            gamma = np.abs(Y).sum() / B.sum()
            alpha, beta = np.clip(4.5 - gamma / 2, 0.5, 4), 0.01 if gamma < 1 else 0.05
            X = np.where(np.abs(Y) > (alpha + beta) * B, np.abs(Y) - alpha * B, beta * B)
            pieces.append((np.fft.ifft(X * np.exp(1j * np.angle(Y))).real / window)[192:320])
        cleaned = np.concatenate(pieces)[: len(x)]
        x = cleaned * np.abs(x).max() / np.abs(cleaned).max()
    frames = np.lib.stride_tricks.sliding_window_view(x, 80)[::8]
    a, z = np.abs(frames).mean(axis=1), np.diff(frames < 0).sum(axis=1) / 80
    order = np.argsort(a)
    low, peaks = order[: len(a) // 10], a[order[-(len(a) // 20) :]]
    theta = weight * np.maximum(a[low], 5).mean() + (1 - weight) * peaks.min()
    theta = min(theta, 0.2 * peaks.mean())
    hum = min(0.1 * np.where(a[low] < 5, 0.3, z[low]).mean(), 130 / RATE)
    spans = [slice(max(0, c - 24), c + 16) for c in centres // 8]
    return np.array([a[s].mean() > theta and z[s].mean() >= hum for s in spans])


@pytest.mark.parametrize(("weight", "denoise", "snr"), [(0.95, True, 8), (0.99, False, 30)])
def test_spectral_vad_equals_the_method_in_plain_loops(weight, denoise, snr):
    # Slow fades put many frames near the threshold, and a rumble trips the zero-crossing rule.
    fading = np.tile(talk([(0, 9)]) * np.sin(1.3 * TIME) ** 4, 4)
    fading[:RATE] += 0.3 * np.sin(2 * np.pi * 20 * TIME[:RATE])
    waveform = fading + np.concatenate([hiss(snr, seed) for seed in range(4)])
    (mask,) = SpectralSubtractionVAD(weight, denoise=denoise).transform([(waveform, RATE)])
    expected = spectral_vad_by_loops(waveform, 100 + 80 * np.arange(len(mask)), weight, denoise)
    assert 0.2 < expected.mean() < 0.9
    assert (mask != expected).sum() <= 2


@pytest.mark.parametrize("rule", ["active", "louder"])
def test_crosstalk_is_removed(rule):
    near = talk(OWN) + 0.4 * talk(OTHER, 210) + hiss(15)
    far = talk(OTHER, 210) + hiss(15, seed=1)
    for X in (side("A", near, far), side("B", far, near)):
        (mask,) = SpectralSubtractionVAD(crosstalk=rule).transform(X)
        assert (mask == truth(OWN)).mean() > 0.96
        (mask,) = SpectralSubtractionVAD(crosstalk=None).transform(X)
        assert (mask == truth(OWN + OTHER)).mean() > 0.93


def test_the_default_rule_survives_leakage_in_both_directions():
    own, other = talk(OWN), talk(OTHER, 210)
    X = side("A", own + 0.3 * other + hiss(25), other + 0.3 * own + hiss(25, seed=1))
    (mask,) = SpectralSubtractionVAD().transform(X)
    assert (mask == truth(OWN)).mean() > 0.96


def test_the_active_rule_says_when_it_drops_the_sides_own_speech():
    X = side("A", talk(OWN) + hiss(25), 0.5 * talk(OWN[::2]) + hiss(25, seed=1))
    with pytest.warns(UserWarning, match=r"drops 7\d% .* recording 0"):
        SpectralSubtractionVAD(crosstalk="active").transform(X)


def test_skipped_channels_keep_their_crosstalk_also_in_a_cache(tmp_path):
    X = side("A", talk(OWN) + 0.4 * talk(OTHER, 210) + hiss(15), talk(OTHER, 210) + hiss(15, 1))
    vad = SpectralSubtractionVAD(skip_channels=["tel"])
    front_end = FrontEnd(vad=vad, cache=tmp_path, speech_only=False).fit(X)
    removed, kept = (
        SpectralSubtractionVAD(crosstalk=rule).transform(X)[0].sum() for rule in ("louder", None)
    )
    assert removed < 0.6 * kept
    for channel, expected in (("mic", removed), (" TEL", kept), (None, removed)):
        assert list(front_end.transform(X.assign(channel=channel)).lengths) == [expected]
    with pytest.raises(TypeError, match="list"):
        SpectralSubtractionVAD(skip_channels="tel").transform(X)


@pytest.mark.parametrize("other", [0 * TIME, hiss(10, seed=1), hiss(15, seed=1) + talk([(3, 3.2)])])
def test_a_side_with_little_or_no_speech_removes_nothing(other):
    (mask,) = SpectralSubtractionVAD().transform(side("A", talk(OWN) + hiss(20), other))
    assert (mask == truth(OWN)).mean() > 0.96


@pytest.mark.parametrize("rule", ["active", "louder"])
def test_a_side_that_only_echoes_the_other_is_refused(rule):
    X = side("A", talk(OWN) + hiss(15), talk(OWN) + hiss(30, seed=1))
    with pytest.raises(ValueError, match="recording 0.*crosstalk=None"):
        SpectralSubtractionVAD(crosstalk=rule).transform(X)


@pytest.mark.parametrize("n_samples", [1103, 1200, 44100])
def test_spectral_vad_masks_fit_the_cepstra(n_samples):
    X = [(hiss(0)[:n_samples], 44100), (hiss(0)[: n_samples // 5], 8000)]
    assert list(map(len, SpectralSubtractionVAD().transform(X))) == list(
        MFCC().transform(X).lengths
    )


@pytest.fixture
def call(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.c_[hiss(0), hiss(0, seed=1)], RATE)
    lines = [
        ";; a comment",
        "call A 4.0 1.0 later -0.5",
        "",
        "call A 1.0 1.0 hello",
        "call A * * <ALT_BEGIN>",
        "call a 1.5 1.0 overlapping",
        "call A 7.0 1.0 [NOISE]",
        "call 2 6.0 0.5 yes",
    ]
    (tmp_path / "words.ctm").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    return pd.DataFrame({"path": tmp_path / "call.wav", "side": ["A", "B"]})


def test_transcript_gives_the_union_of_words_per_side(call, tmp_path):
    a, b = TranscriptVAD(tmp_path / "words.ctm").fit_transform(call)
    np.testing.assert_array_equal(a, truth([(1, 2.5), (4, 5), (7, 8)]))
    np.testing.assert_array_equal(b, truth([(6, 6.5)]))
    a, _ = TranscriptVAD(tmp_path, padding=0.1, ignore=["[noise]"]).transform(call)
    np.testing.assert_array_equal(a, truth([(0.9, 2.6), (3.9, 5.1)]))


def test_transcript_times_count_from_the_start_of_the_file(call, tmp_path):
    segment = call[:1].assign(start=2, end=6)
    (mask,) = TranscriptVAD(tmp_path).transform(segment)
    np.testing.assert_array_equal(mask, truth([(0, 0.5), (2, 3)], 398))
    front_end = FrontEnd(vad=TranscriptVAD(tmp_path), speech_only=False)
    assert len(front_end.fit_transform(segment)[0]) == mask.sum()


def test_a_changed_transcript_is_not_served_from_the_cache(call, tmp_path):
    vad = TranscriptVAD(tmp_path / "words.ctm")
    front_end = FrontEnd(vad=vad, cache=tmp_path / "cache", speech_only=False)
    assert list(front_end.fit_transform(call).lengths) == [350, 50]
    (tmp_path / "words.ctm").write_text("call A 1 1 a\ncall B 1 2 b\n")
    assert list(front_end.transform(call).lengths) == [100, 200]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("other A 1 1 a", "lacks recording.*call.wav.*'other'"),
        ("call A 1 1 a", "lacks recording.*call.wav.*side B"),
        ("call A 1 1 a\ncall B 1,5 1 b", "Line 2 of"),
        ("call A 1 -1 a", "Line 1 of"),
        ("call A 1 1 a\ncall B 50 1 b", "no speech in recording.*side B"),
    ],
)
def test_a_bad_transcript_is_explained(call, tmp_path, text, message):
    (tmp_path / "words.ctm").write_text(text)
    with pytest.raises(ValueError, match=message):
        FrontEnd(vad=TranscriptVAD(tmp_path / "words.ctm")).fit_transform(call)


def test_two_files_of_one_name_are_refused(call, tmp_path):
    corpus = pd.DataFrame({"path": [call.path[0], tmp_path / "b" / "call.wav"], "side": "A"})
    with pytest.raises(ValueError, match="both 'call' in the transcript"):
        TranscriptVAD(tmp_path).transform(corpus)
