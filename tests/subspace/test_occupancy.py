import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import spkverif as sv

pytestmark = pytest.mark.filterwarnings("error")
N_GAUSSIANS, WIDTH = 6, 3
SPEAKERS = np.repeat(np.arange(30), 4)


@pytest.fixture(scope="module")
def statistics():
    """Recordings with a nuisance that moves both the means and the counts."""
    random = np.random.default_rng(0)
    means = random.normal(size=(N_GAUSSIANS, WIDTH))
    ubm = sv.Mixture(np.arange(1, 7) / 21, means, np.ones(means.shape))
    nuisance = random.normal(size=(len(SPEAKERS), 3))
    shifts = random.normal(size=(30, means.size))[SPEAKERS]
    shifts[:, :9] += nuisance @ random.normal(size=(3, 9))
    counts = 300 * ubm.weights * np.exp(nuisance @ random.normal(size=(3, N_GAUSSIANS)))
    sums = shifts.reshape(-1, *means.shape) * counts[..., None]
    table = pd.DataFrame({"subspace": SPEAKERS < 20})
    return sv.Statistics(counts.astype("f4"), sums.astype("f4"), ubm, table)


def by_loops(supervectors, statistics, corank, weight):
    joined = []
    for vector, counts in zip(np.asarray(supervectors, float), statistics.counts, strict=True):
        vector = np.sign(vector) * np.abs(vector) ** 0.75
        joined.append([*vector / np.linalg.norm(vector), *weight * np.sqrt(counts / counts.sum())])
    joined = np.array(joined)
    joined[:, -N_GAUSSIANS:] -= weight * np.sqrt(statistics.ubm.weights)
    within = [row - joined[s == SPEAKERS].mean(0) for row, s in zip(joined, SPEAKERS, strict=True)]
    _, spreads, axes = np.linalg.svd(within, full_matrices=False)
    for spread, axis in zip(spreads[:corank], axes[:corank], strict=True):
        joined -= np.outer(joined @ axis, axis) * (1 - spreads[corank - 1] / spread)
    return joined[:, :-N_GAUSSIANS]


@pytest.mark.parametrize("weight", [0, 2])
@pytest.mark.parametrize(
    "adapter", [sv.MAPAdapter(0.3), sv.SMAPAdapter((2,)), sv.SMAPAdapter((2,), sharing=0.3)]
)
def test_it_equals_its_equations(statistics, adapter, weight):
    ours = sv.OccupancyNAP(adapter, 5, weight=weight).fit_transform(statistics, SPEAKERS)
    assert not hasattr(adapter, "ubm_")
    expected = by_loops(clone(adapter).fit_transform(statistics), statistics, 5, weight)
    np.testing.assert_allclose(ours, expected, atol=1e-4)
    assert ours.table.equals(statistics.table)


def test_train_on_picks_the_rows(statistics):
    picked = sv.OccupancyNAP(sv.MAPAdapter(), 4, train_on="subspace").fit(statistics, SPEAKERS)
    alone = sv.OccupancyNAP(sv.MAPAdapter(), 4).fit(statistics[:80], SPEAKERS[:80])
    np.testing.assert_allclose(picked.transform(statistics), alone.transform(statistics), atol=1e-5)
    assert len(picked.training_speakers_) == 20


def test_there_are_no_more_directions_than_speakers(statistics):
    assert sv.OccupancyNAP(sv.MAPAdapter()).fit(statistics[:28], SPEAKERS[:28]).corank_ == 7


def test_a_recording_without_frames_gives_finite_values(statistics):
    nap = sv.OccupancyNAP(sv.MAPAdapter(), 4).fit(statistics, SPEAKERS)
    empty = sv.Statistics(0 * statistics.counts[:1], 0 * statistics.sums[:1], statistics.ubm)
    assert np.isfinite(nap.transform(empty)).all()


def test_errors_name_their_cause(statistics):
    with pytest.raises(TypeError, match="adapter of OccupancyNAP.*use NAPTransform"):
        sv.OccupancyNAP(sv.IVector()).fit(statistics, SPEAKERS)
    with pytest.raises(TypeError, match="OccupancyNAP.*Statistics"):
        sv.OccupancyNAP(sv.MAPAdapter()).fit(np.ones((120, 4)), SPEAKERS)
    with pytest.raises(ValueError, match="OccupancyNAP learns from repeated sessions"):
        sv.OccupancyNAP(sv.MAPAdapter()).fit(statistics, np.arange(120))
