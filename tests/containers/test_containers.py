import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import train_test_split

import spkverif as sv
from spkverif.containers.bundles import Partition, join_rows, take_rows

TABLE = pd.DataFrame({"speaker": list("aabbcc"), "row": range(6)}, index=[9, 9, 7, 3, 1, 0])
ROWS = np.arange(6, dtype=np.float32)[:, None, None] + np.zeros((1, 2, 3), np.float32)
UBM = sv.Mixture(np.full(2, 0.5), np.zeros((2, 3)), np.ones((2, 3)))
CONTAINERS = [
    sv.Features(list(ROWS), TABLE),
    sv.Statistics(ROWS[:, :, 0], ROWS, UBM, TABLE),
    sv.Vectors(ROWS[:, 0], TABLE),
]
each_container = pytest.mark.parametrize("X", CONTAINERS, ids=lambda X: type(X).__name__)


def row_numbers(X):
    return [row.flat[0] for row in (X.sums if isinstance(X, sv.Statistics) else X)]


@each_container
@pytest.mark.parametrize(
    ("key", "rows"),
    [
        (slice(1, None, 2), [1, 3, 5]),
        ([4, -1, 4], [4, 5, 4]),
        ((np.array([3, 0]), ...), [3, 0]),
        (TABLE["speaker"] == "b", [2, 3]),
        (TABLE["row"].astype("Int64") > 3, [4, 5]),
        ([], []),
    ],
)
def test_rows_are_chosen_by_position_with_their_table(X, key, rows):
    chosen = pickle.loads(pickle.dumps(X[key]))
    assert type(chosen) is type(X) and chosen.shape[0] == len(rows)
    assert row_numbers(chosen) == list(chosen.table["row"]) == rows
    assert row_numbers(X[key][::-1]) == rows[::-1]


@each_container
def test_scikit_learn_splits_them_without_making_lists(X):
    for part in train_test_split(X, random_state=0):
        assert type(part) is type(X) and row_numbers(part) == list(part.table["row"])
    assert "6 recordings of 3 speakers" in repr(X)


@each_container
def test_the_table_is_part_of_the_hash(X):
    other = X[:]
    other.table = other.table.assign(speaker="z")
    assert joblib.hash(other) != joblib.hash(X[:])


def test_vectors_are_an_array_to_numpy_and_scikit_learn(embeddings):
    X = embeddings()
    assert np.shares_memory(np.asarray(X), X.array) and X.dtype == np.float64
    np.testing.assert_array_equal((2 * X - X.mean(0)) @ X.T, (2 * X.array - X.mean(0)) @ X.array.T)
    assert X[:, 0].shape == (90,) and X[0].shape == (24,)
    for step in (PCA(3), LinearDiscriminantAnalysis(n_components=3)):
        made = [step.fit_transform(given, X.table["speaker"]) for given in (X, X.array)]
        np.testing.assert_array_equal(*made)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sv.Vectors(np.ones(3)), "n_recordings, n_features"),
        (lambda: sv.Vectors(np.ones((3, 2)), TABLE), "6 rows for 3"),
        (lambda: sv.Features([np.ones((3, 2)), np.ones((3, 4))]), "recording 1"),
        (lambda: sv.Statistics(np.ones((6, 3)), ROWS, UBM), "do not fit"),
    ],
)
def test_malformed_containers(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_partitioned_rows_keep_their_order():
    first = Partition(np.array([0, 1, 0]), {0: np.array([0, 2]), 1: (np.array([1]),)})
    second = Partition(np.array([2, 0]), {0: np.array([4]), 2: {"a": np.array([3])}})
    chosen = take_rows(join_rows(first, second), np.array([4, 3, 0, 4]))
    assert list(chosen.part_of) == [0, 2, 0, 0] and chosen.parts.keys() == {0, 2}
    assert list(chosen.parts[0]) == [4, 0, 4] and list(chosen.parts[2]["a"]) == [3]


def test_a_search_writes_the_sums_for_its_workers_only_once():
    statistics = CONTAINERS[1]  # joblib knows an array again by its identity
    assert statistics.__getstate__()["_sums"] is statistics.__getstate__()["_sums"]
