import errno
import pickle
import re
import shutil

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import spkverif as sv

SPEAKERS = np.repeat(list("abcdef"), 4)


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    voices = np.repeat(rng.normal(size=(6, 5)), 4, axis=0)
    return [(voice + rng.normal(size=(80, 5))).astype(np.float32) for voice in voices]


@pytest.fixture
def stored(arrays, tmp_path):
    paths = [tmp_path / f"{row}.npy" for row in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return sv.Features(paths)


@pytest.mark.parametrize(
    "steps",
    [
        [sv.MAPAdapter(), sv.NAPTransform(2), sv.SupervectorSVM()],
        [sv.SMAPAdapter((2, 2)), sv.Fishervoice(), sv.CosineScorer()],
        [sv.IVector(4), sv.PLDA()],
        [sv.JFA(3, 2), sv.CosineScorer()],
        [sv.TNorm(sv.ZNorm(sv.JFAScorer(3, 2)))],
    ],
    ids=["svm", "smap", "ivector", "jfa", "jfa_scorer"],
)
def test_every_consumer_takes_statistics_on_disk(arrays, stored, tmp_path, steps):
    rows, scores = np.arange(23, 1, -1), []
    for X, cache in [(arrays, None), (stored, tmp_path / "cache")]:
        statistics = sv.GMMUBM(8, cache=cache).fit_transform(X)
        assert ("on disk" in repr(statistics)) == (cache is not None)
        model = clone(make_pipeline(*steps)).fit(statistics[rows], SPEAKERS[rows])
        scores.append(model.transform(statistics))
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("method", ["frames", "linear"])
def test_gmm_scorer_takes_both_on_disk(arrays, stored, tmp_path, method):
    memory, disk = (
        sv.GMMScorer(sv.GMMUBM(8, cache=cache), method=method).fit_transform(X, SPEAKERS)
        for X, cache in [(arrays, None), (stored, tmp_path / "cache")]
    )
    np.testing.assert_array_equal(memory, disk)


def test_the_cache_is_reused_and_travels_by_name(stored, tmp_path):
    model = sv.GMMUBM(8, cache=tmp_path / "cache").fit(stored)
    first = model.transform(stored)
    written = {path: path.stat().st_ino for path in model.cache.iterdir()}
    np.testing.assert_array_equal(clone(model).fit_transform(stored).sums, first.sums)
    assert {path: path.stat().st_ino for path in model.cache.iterdir()} == written
    assert len(written) == 2
    assert first.sums.tobytes()[:64] not in pickle.dumps(first)


def test_the_cache_follows_the_files_the_arrays_and_the_ubm(arrays, stored, tmp_path):
    model = sv.GMMUBM(8, cache=tmp_path / "cache").fit(arrays)

    def check(X):
        fresh = clone(model).set_params(cache=None).fit(arrays).transform(list(X))
        np.testing.assert_array_equal(model.transform(X).sums, fresh.sums)

    check(stored)
    np.save(tmp_path / "3.npy", arrays[3] + 1)
    check(stored)
    check(stored[::-1])
    changed = [array.copy() for array in arrays]
    check(changed)
    changed[5][7, 1] += 1
    check(changed)
    model.set_params(random_state=1).fit(arrays)
    check(stored)


@pytest.mark.parametrize("part", ["sums", "counts"])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:200], lambda b: b[:300] + bytes(8) + b[308:]]
)
def test_a_damaged_cache_is_made_again(arrays, tmp_path, part, damage):
    model = sv.GMMUBM(8, cache=tmp_path).fit(arrays)
    model.transform(arrays)
    (path,) = tmp_path.glob(f"*{part}.npy")
    path.write_bytes(damage(path.read_bytes()))
    found, expected = model.transform(arrays), model.set_params(cache=None).transform(arrays)
    np.testing.assert_array_equal(found.sums, expected.sums)
    np.testing.assert_array_equal(found.counts, expected.counts)


@pytest.fixture(params=["statistics", "features"])
def caching(request, arrays, voices, tmp_path):
    """A fitted step with a cache, and its input."""
    step, X = (sv.GMMUBM(8), arrays) if request.param == "statistics" else (sv.FrontEnd(), voices)
    step.fit(X).transform(X[:1])
    return step.set_params(cache=tmp_path / "cache"), X[:6]


@pytest.mark.parametrize("room", [50, 700])
def test_a_cache_without_room_is_named(caching, room):
    resource = pytest.importorskip("resource")
    (step, X), limits = caching, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match=f"cache folder {re.escape(str(step.cache))}") as caught:
            step.transform(X)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG and not list(step.cache.iterdir())
    assert len(step.transform(X)) == len(X)


def test_a_deleted_cache_is_named(caching):
    step, X = caching
    reader = sv.MAPAdapter() if isinstance(step, sv.GMMUBM) else sv.GMMUBM(2)
    output = step.transform(X)
    shutil.rmtree(step.cache)
    with pytest.raises(OSError, match=f"folder {re.escape(str(step.cache))}.*deleted"):
        reader.fit_transform(output)
    assert len(reader.fit_transform(step.transform(X))) == len(X)


def test_a_failure_leaves_nothing_in_the_cache(arrays, tmp_path):
    with pytest.raises(ValueError, match="recording 1"):
        sv.GMMUBM(8, cache=tmp_path).fit(arrays).transform([arrays[0], arrays[1] * np.nan])
    assert not list(tmp_path.iterdir())


def test_a_tilde_in_the_cache_is_the_home_folder(arrays, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    sv.GMMUBM(8, cache="~/statistics").fit_transform(arrays)
    assert len(list((tmp_path / "home" / "statistics").iterdir())) == 2
