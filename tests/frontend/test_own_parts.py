"""Cepstra, VADs and normalisers that users write on the public bases."""

import doctest

import numpy as np
import pytest
import python_speech_features as psf
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import spkverif as sv
from spkverif.frontend import VAD, Cepstra, FeatureNormalizer, _audio


def example_of(base):
    """The class that the docstring of `base` defines."""
    names = {"__name__": __name__}
    for example in doctest.DocTestParser().get_examples(base.__doc__):
        exec(example.source, names)
    (own,) = [kind for kind in names.values() if isinstance(kind, type) and base in kind.__bases__]
    return own


Bands, Loudest, Median = map(example_of, (Cepstra, VAD, FeatureNormalizer))


@pytest.fixture(scope="module")
def clip(voices):
    return sv.read_audio(voices["path"].iloc[0])


def frames_of(waveform, length=200, step=80):
    return np.array([waveform[t : t + length] for t in range(0, len(waveform) - length + 1, step)])


@pytest.mark.parametrize("block", [2**18, 1000])
def test_own_parts_give_what_their_hooks_do(clip, block, monkeypatch):
    monkeypatch.setattr(_audio, "BLOCK_SAMPLES", block)
    frames = frames_of(clip[0])
    bands, energies = Bands(5).extract(frames, 8000), (frames**2).sum(axis=1)
    mask = energies >= np.quantile(energies, 0.7)
    kept = np.hstack([bands, psf.delta(bands, 2)])[mask]
    front_end = sv.FrontEnd(Bands(), Loudest(), normalize=[Median()], speech_only=False)
    front_end = clone(front_end).set_params(cepstra__n_bands=5, vad__share=0.3)
    found = front_end.fit_transform([clip])[0]
    np.testing.assert_allclose(found, kept - np.median(kept, axis=0), atol=1e-4)
    np.testing.assert_allclose(Bands(5).transform([clip])[0], bands, atol=1e-5)
    np.testing.assert_array_equal(Loudest(0.3).transform([clip])[0], mask)
    np.testing.assert_allclose(Median().transform([kept])[0], found, atol=1e-4)


def test_an_own_vad_chooses_among_the_speech(clip):
    padded = np.r_[clip[0], np.random.default_rng(0).normal(0, 0.01, 40000)], 8000
    lengths = [
        sv.FrontEnd(vad=Loudest(1), speech_only=only).fit_transform([padded]).lengths[0]
        for only in (True, False)
    ]
    assert 0 < lengths[0] < lengths[1] - 400


def test_our_parts_can_be_refined_through_their_hooks(clip):
    class Halved(sv.PLP):
        def __init__(self, columns):
            super().__init__()
            self.columns = columns

        def extract(self, frames, sample_rate):
            return super().extract(frames, sample_rate)[:, self.columns] / 2

    class Inverse(sv.EnergyVAD):
        def detect(self, *arguments):
            return ~super().detect(*arguments)

    expected = sv.PLP().transform([clip])[0][:, [1, 3]] / 2
    np.testing.assert_allclose(Halved([1, 3]).transform([clip])[0], expected, atol=1e-5)
    assert (Inverse().transform([clip])[0] != sv.EnergyVAD().transform([clip])[0]).all()


def test_the_cache_follows_code_constants_and_large_parameters(clip, tmp_path):
    def features(gains=(1,) * 2000, shift=0, negated=False):
        class Scaled(FeatureNormalizer):
            offset = shift

            def __init__(self, gains):
                self.gains = gains

            def normalize(self, frames, frame_step):
                return frames * self.gains[1000] + self.offset

        if negated:
            Scaled.normalize = lambda self, frames, frame_step: -frames
        front_end = sv.FrontEnd(normalize=Scaled(np.array(gains)), cache=tmp_path)
        return front_end.fit_transform([clip])[0]

    plain = features()
    np.testing.assert_array_equal(features(), plain)
    assert len(list(tmp_path.iterdir())) == 1
    np.testing.assert_array_equal(features(1 + (np.arange(2000) == 1000)), 2 * plain)
    np.testing.assert_array_equal(features(shift=1), plain + 1)
    np.testing.assert_array_equal(features(negated=True), -plain)


@pytest.mark.parametrize(
    ("role", "base", "hook", "function", "message"),
    [
        ("cepstra", Cepstra, "extract", lambda _, x, r: x.T, r"shape \(3, n_features\)"),
        ("cepstra", Cepstra, "extract", lambda _, x, r: np.fft.fft(x), "real numbers"),
        ("cepstra", Cepstra, "extract", lambda _, x, r: x * np.nan, "NaN"),
        ("vad", VAD, "detect", lambda _, x, *r: x > 0, "one row per frame.*recording 0"),
        ("normalize", FeatureNormalizer, "normalize", lambda _, x, s: None, "gave object"),
        ("normalize", FeatureNormalizer, "normalize", lambda _, x, s: x + np.inf, "recording 0"),
    ],
)
def test_bad_output_is_refused_by_name(clip, role, base, hook, function, message):
    part = type("Mine", (base,), {hook: function})()
    with pytest.raises(ValueError, match=f"Mine.{hook} .*{message}"):
        sv.FrontEnd(**{role: part}).fit_transform([clip])


def test_a_hook_has_its_own_copy_and_the_threads_of_blas():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    class InPlace(FeatureNormalizer):
        def normalize(self, frames, frame_step):
            frames[:] = min(blas_threads())
            return frames

    given = np.zeros((4, 2), np.float32)
    with threadpool_limits(2, "blas"):
        assert (InPlace().transform([given])[0] == min(blas_threads())).all()
    assert not given.any()


def test_a_part_that_learns_is_refused_instead_of_left_unfitted(clip):
    class CorpusMean(FeatureNormalizer):
        mean_ = 0

        def fit(self, X, y=None):
            self.mean_ = np.vstack(list(X)).mean(axis=0)
            return self

        def normalize(self, frames, frame_step):
            return frames - self.mean_

    with pytest.raises(TypeError, match="CorpusMean has a fit of its own"):
        sv.FrontEnd(normalize=["cmn", CorpusMean()]).fit([clip])
    features = sv.FrontEnd(normalize=None).fit_transform([clip])
    np.testing.assert_allclose(CorpusMean().fit_transform(features)[0].mean(axis=0), 0, atol=1e-3)


def test_a_transform_that_would_be_passed_over_is_refused(clip):
    class Fewer(sv.MFCC):
        def transform(self, X):
            return [frames[:, :3] for frames in super().transform(X)]

    with pytest.raises(TypeError, match="Fewer has a transform of its own"):
        sv.FrontEnd(Fewer()).fit([clip])
