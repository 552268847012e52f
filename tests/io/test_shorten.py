"""The shorten decoder, on streams of every command, against FFmpeg's decoder and G.711."""

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkverif.io import read_audio


def unsigned(value, width):
    return "0" * (value >> width) + "1" + format(value % 2**width + 2**width, "b")[1:]


def signed(value, width):
    return unsigned(2 * value if value >= 0 else -2 * value - 1, width + 1)


def long(value):
    return unsigned(value.bit_length(), 2) + unsigned(value, value.bit_length())


def block(command, residuals, weights=()):
    bits = unsigned(command, 2) + unsigned(3, 3)
    if command == 7:
        bits += unsigned(len(weights), 2) + "".join(signed(int(w), 5) for w in weights)
    return bits + "".join(signed(int(residual), 3) for residual in residuals)


def sphere(path, commands, n_frames, *, kind=5, n_channels=1, size=8, n_means=4):
    bits = "".join(map(long, [kind, n_channels, size, 3, n_means, 0])) + commands + unsigned(4, 2)
    bits += "0" * (-len(bits) % 32)
    coding, width = ("pcm", 2) if kind == 5 else ("ulaw", 1)
    header = (
        f"NIST_1A\n   1024\nchannel_count -i {n_channels}\nsample_count -i {n_frames}\n"
        f"sample_rate -i 8000\nsample_n_bytes -i {width}\nsample_byte_format -s2 01\n"
        f"sample_coding -s{len(coding) + 23} {coding},embedded-shorten-v2.00\nend_head\n"
    )
    path.write_bytes(
        header.encode().ljust(1024) + b"ajkg\2" + int(bits, 2).to_bytes(len(bits) // 8)
    )
    return path


def random_stream(path, seed):
    rng = np.random.default_rng(seed)
    n_channels, n_means = int(rng.integers(1, 3)), int(rng.choice([0, 4]))
    bits, size, n_frames = "", 8, 0
    for turn in range(12):
        if turn == 10:
            size = 5
            bits += unsigned(5, 2) + long(size)
        for _ in range(n_channels):
            if rng.random() < 0.3:
                bits += unsigned(6, 2) + unsigned(int(rng.integers(3)), 2)
            # The higher predictors run away unless a plain block comes between them.
            command = int(rng.choice([1, 2, 3, 7] if turn % 2 else [0, 0, 8]))
            weights = rng.integers(-12, 13, rng.integers(1, 4))
            residuals = rng.integers(-6, 7, size)
            bits += unsigned(8, 2) if command == 8 else block(command, residuals, weights)
        n_frames += size
    return sphere(path, bits, n_frames, n_channels=n_channels, n_means=n_means)


@given(st.integers(0, 2**32))
def test_pcm_equals_ffmpeg(tmp_path_factory, seed):
    path = random_stream(tmp_path_factory.mktemp("pcm") / "a.sph", seed)
    with av.open(str(path)) as container:
        expected = np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)]).T
    np.testing.assert_array_equal(read_audio(path)[0] * 32768, expected.squeeze())


def test_version_1(tmp_path):
    samples = (1000 * np.sin(np.arange(1024) / 9)).astype(int)
    blocks = "".join(block(1, steps) for steps in np.diff(samples, prepend=0).reshape(4, -1))
    content = sphere(tmp_path / "a.wv1", blocks, 1024, size=256, n_means=0).read_bytes()
    content = content.replace(b"ajkg\2", b"ajkg\1").replace(b"v2.00", b"v1.09")
    np.testing.assert_array_equal(read_audio(content)[0] * 32768, samples)
    with pytest.raises(ValueError, match="truncated"):
        read_audio(content.replace(b"count -i 1024", b"count -i 1280"))


@pytest.mark.parametrize("kind", [0, 8])
def test_every_mu_law_code(tmp_path, kind):
    levels = [((8 * (rank % 16) + 132) << rank // 16) - 132 for rank in range(128)]
    negative = [-level for level in levels[::-1]]
    expected = (negative if kind == 8 else [0, *negative[:-1]]) + levels
    path = sphere(tmp_path / "a.sph", block(0, range(-128, 128)), 256, kind=kind, size=256)
    np.testing.assert_array_equal(read_audio(path)[0] * 32768, expected)


def test_mu_law_with_a_bit_shift_skips_the_finest_levels(tmp_path):
    bits = unsigned(6, 2) + unsigned(1, 2) + block(0, [0, 1, 2, 7, 8, 9, -1, -2])
    bits += unsigned(6, 2) + unsigned(12, 2) + unsigned(8, 2)
    waveform, _ = read_audio(sphere(tmp_path / "a.sph", bits, 16, kind=8))
    np.testing.assert_array_equal(waveform * 32768, [0, 16, 32, 112, 132, 148, 0, -16] + [0] * 8)


@pytest.mark.parametrize("n_frames", [9, 10**6, 10**15])
def test_fewer_samples_than_claimed(tmp_path, n_frames):
    with pytest.raises(ValueError, match="a.sph.*(claims|truncated)"):
        read_audio(sphere(tmp_path / "a.sph", block(0, range(8)), n_frames))


@given(
    st.integers(0, 100), st.integers(1024, 1100), st.binary(min_size=1, max_size=6), st.booleans()
)
def test_damage_gives_the_stated_length_or_a_named_error(tmp_path_factory, seed, at, junk, cut):
    path = random_stream(tmp_path_factory.mktemp("damage") / "a.sph", seed)
    content = path.read_bytes()
    path.write_bytes(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))
    try:
        assert len(read_audio(path)[0]) == 90
    except ValueError as error:
        assert str(path) in str(error)
