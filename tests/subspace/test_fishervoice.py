import numpy as np
import pytest
from scipy.linalg import eigh, subspace_angles
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import spkverif as sv

pytestmark = pytest.mark.filterwarnings("error")


def draw(sizes, width):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(sizes), width))[y] + rng.normal(size=(len(y), width))
    return X @ rng.normal(size=(width, width)) + 3, y


def by_loops(X, y, n_slices, per_slice, n_kept, n_neighbors, alpha, shrinkage, n_components):
    slices = [PCA(per_slice).fit_transform(piece) for piece in np.hsplit(X, n_slices)]
    reduced = PCA(n_kept).fit_transform(np.hstack(slices))
    centred = reduced - [reduced[y == label].mean(axis=0) for label in y]
    within = centred.T @ centred / (len(y) - len(set(y)))
    within = (1 - shrinkage) * within + shrinkage * np.trace(within) / n_kept * np.eye(n_kept)
    values, vectors = eigh(within)
    white = reduced @ vectors / np.sqrt(values)

    def neighbours(i, speaker):
        others = [k for k in np.flatnonzero(y == speaker) if k != i]
        near = sorted(others, key=lambda k: np.linalg.norm(white[i] - white[k]))[:n_neighbors]
        return near, np.linalg.norm(white[i] - white[near[-1]]) ** alpha

    between = 0
    for i, speaker in enumerate(y):
        own = neighbours(i, speaker)[1]
        for other in set(y) - {speaker}:
            near, reach = neighbours(i, other)
            gap = white[i] - white[near].mean(axis=0)
            between += min(own, reach) / (own + reach) * np.outer(gap, gap)
    return white @ eigh(between)[1][:, ::-1][:, :n_components]


@pytest.mark.parametrize("per_slice, alpha, shrinkage", [(4, 1, 0), (6, 2.5, 0.5)])
def test_projection_equals_plain_loops(per_slice, alpha, shrinkage):
    X, y = draw([2, 3, 90, 80, 100, 5], 24)  # more than one block of rows
    ours = sv.Fishervoice(
        5,
        n_slices=4,
        n_slice_components=per_slice,
        n_pca_components=10,
        n_neighbors=3,
        alpha=alpha,
        shrinkage=shrinkage,
    ).fit_transform(X, y)
    expected = by_loops(X, y, 4, per_slice, 10, 3, alpha, shrinkage, 5)
    np.testing.assert_allclose(ours * np.sign(ours[0] * expected[0]), expected, atol=1e-7)


def test_even_weights_and_whole_classes_give_lda():
    X, y = draw([8] * 6, 10)
    ours = sv.Fishervoice(3, n_neighbors=8, alpha=0, shrinkage=0).fit(X, y).components_
    lda = LinearDiscriminantAnalysis(solver="eigen").fit(X, y).scalings_[:, :3]
    assert subspace_angles(ours.T, lda).max() < 1e-7


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shrinkage", [0, 0.5])
def test_constant_and_duplicate_columns_lower_the_rank(dtype, shrinkage):
    X, y = draw([1, 1, 4, 5, 6, 7], 8)
    X[:, 0], X[:, 1] = 0.1, X[:, 2]
    with pytest.warns(UserWarning, match="n_components from 8 to 6") as caught:
        model = sv.Fishervoice(8, shrinkage=shrinkage).fit(X.astype(dtype), y)
    assert len(caught) == 1 and model.rank_ == 6 and np.isfinite(model.transform(X)).all()


@pytest.mark.parametrize("options", [{}, {"shrinkage": 0}, {"alpha": 1000}])
@pytest.mark.parametrize("copies", [False, True])
def test_few_wide_vectors_give_a_finite_model_that_separates_them(options, copies):
    X, y = draw([1, 2, 2, 3], 200)
    X = X[y] if copies else X
    projected = sv.Fishervoice(3, **options).fit_transform(X, y)
    assert sv.CosineScorer().fit(projected, y).score(projected, y) == 1


@pytest.mark.parametrize(
    "y, message", [(np.arange(8), "repeated sessions"), (np.zeros(8, int), "two speakers")]
)
def test_what_is_lacking_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        sv.Fishervoice().fit(draw([8], 5)[0], y)
