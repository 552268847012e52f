import numpy as np
import pandas as pd
import pytest

import spkverif as sv

pytestmark = pytest.mark.filterwarnings("error")


def draw(n_speakers=15, width=30):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(n_speakers), 4)
    nuisance = rng.normal(size=(len(y), 4)) * [4, 3, 2, 1] @ rng.normal(size=(4, width))
    return rng.normal(size=(n_speakers, width))[y] + nuisance + rng.normal(size=nuisance.shape), y


def exact(X, y):
    centred = np.array([x - X[y == label].mean(axis=0) for x, label in zip(X, y, strict=True)])
    return np.linalg.svd(centred, full_matrices=False)[1:]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [30, 400])
def test_projection_equals_an_exact_svd(dtype, width):
    X, y = draw(width=width)
    axes = exact(X, y)[1][:3]
    projected = sv.NAPTransform(3).fit_transform(X.astype(dtype), y)
    assert projected.dtype == dtype
    np.testing.assert_allclose(projected, X - X @ axes.T @ axes, atol=1e4 * np.finfo(dtype).eps)


def test_soft_nap_levels_the_strong_directions():
    X, y = draw()
    before = exact(X, y)[0]
    after = exact(sv.NAPTransform(5, soft=True).fit_transform(X, y), y)[0]
    np.testing.assert_allclose(after, np.minimum(before, before[4]))


@pytest.mark.parametrize("n_left_out, least", [(3, 2), (11, 2), (2, 3)])
def test_speakers_with_too_few_recordings_add_nothing(n_left_out, least):
    X, y = draw()
    extra = np.repeat(100 + np.arange(n_left_out), least - 1)
    more = np.vstack([X, 20 * np.random.default_rng(1).normal(size=(len(extra), 30))])
    ours = sv.NAPTransform(3, least).fit(more, np.r_[y, extra])
    np.testing.assert_allclose(ours.components_, sv.NAPTransform(3).fit(X, y).components_)


def test_train_on_picks_rows_and_the_table_is_passed_on():
    X, y = draw()
    vectors = sv.Vectors(X, pd.DataFrame({"subspace": y < 8}))
    projected = sv.NAPTransform(3, train_on="subspace").fit_transform(vectors, y)
    np.testing.assert_allclose(projected, sv.NAPTransform(3).fit(X[:32], y[:32]).transform(X))
    assert projected.table.equals(vectors.table)


def test_corank_zero_changes_nothing_and_needs_no_repeats():
    X, _ = draw()
    np.testing.assert_array_equal(sv.NAPTransform(0).fit_transform(X, np.arange(60)), X)


def test_corank_128_from_20_vectors_is_lowered_aloud():
    X, y = draw(5, 896)
    with pytest.warns(UserWarning, match="corank from 128 to 15") as caught:
        model = sv.NAPTransform(128).fit(X.astype(np.float32), y)
    assert len(caught) == 1 and model.corank_ == 15 and np.isfinite(model.transform(X)).all()


def test_constant_and_duplicate_columns_lower_the_rank():
    X, y = draw(width=8)
    X[:, 0], X[:, 1] = 0.1, X[:, 2]
    with pytest.warns(UserWarning, match="corank from 7 to 6"):
        assert np.isfinite(sv.NAPTransform(7).fit_transform(X, y)).all()


def test_copies_of_one_recording_give_no_direction():
    X, y = draw()
    with pytest.warns(UserWarning, match="corank from 3 to 0"):
        np.testing.assert_array_equal(sv.NAPTransform(3).fit(X[4 * y], y).transform(X), X)


def test_no_repeated_speaker_is_an_error():
    with pytest.raises(ValueError, match="repeated sessions.*Augmented"):
        sv.NAPTransform().fit(draw()[0], np.arange(60))
