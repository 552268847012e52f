import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

import spkverif as sv


@pytest.mark.parametrize("center", [False, True])
def test_scores_are_cosines_to_the_mean_direction(center):
    X, tests = np.random.default_rng(0).normal(2, 1, size=(2, 7, 5))
    y, mean, before = np.array(list("cabbccc")), X.mean(axis=0) * center, X.copy()
    models = [normalize(X[y == name] - mean).mean(axis=0) for name in "abc"]
    scores = sv.CosineScorer(center=center).fit(X, y).transform(tests)
    np.testing.assert_allclose(scores, cosine_similarity(tests - mean, models))
    np.testing.assert_array_equal(X, before)


def test_a_vector_without_direction_scores_zero():
    model = sv.CosineScorer().fit([[1.0, 0], [3, 2]], ["ann", "bob"])
    np.testing.assert_array_equal(model.transform([[2, 1]]), [[0, 0]])
