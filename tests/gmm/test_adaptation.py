import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import norm

import spkverif as sv
from spkverif.containers.mixture import Mixture


def mixture(n_gaussians=40, width=5, seed=0):
    rng, shape = np.random.default_rng(seed), (n_gaussians, width)
    weights = rng.dirichlet(np.full(n_gaussians, 5))
    return Mixture(weights, rng.normal(size=shape), rng.uniform(0.5, 2, shape))


def posteriors(ubm, frames):
    densities = norm.logpdf(frames[:, None], ubm.means, np.sqrt(ubm.variances)).sum(axis=2)
    return softmax(densities + np.log(ubm.weights), axis=1)


def statistics_of(ubm, recordings):
    shares = [posteriors(ubm, frames) for frames in recordings]
    sums = [
        np.einsum("tc,tcd->cd", share, (frames[:, None] - ubm.means) / np.sqrt(ubm.variances))
        for share, frames in zip(shares, recordings, strict=True)
    ]
    return sv.Statistics([share.sum(axis=0) for share in shares], sums, ubm)


def some_statistics(ubm):
    return statistics_of(ubm, np.random.default_rng(1).normal(size=(3, 30, ubm.means.shape[1])))


def members_of_nodes(tree):
    members = [[] for _ in tree.node_parents_]
    for gaussian, node in enumerate(tree.leaf_parents_):
        while node >= 0:
            members[node].append(gaussian)
            node = tree.node_parents_[node]
    return members


def smap_by_loops(ubm, tree, frames, inner_relevance, relevance):
    shares, sigmas = posteriors(ubm, frames), np.sqrt(ubm.variances)

    def shift(members, prior, weight):
        count, total = 0.0, 0.0
        for t, frame in enumerate(frames):
            for m in members:
                count += shares[t, m]
                total += shares[t, m] * (frame - ubm.means[m]) / sigmas[m]
        return (total + weight * prior) / (count + weight)

    shifts = {-1: 0.0}
    for node, members in enumerate(members_of_nodes(tree)):
        shifts[node] = shift(members, shifts[tree.node_parents_[node]], inner_relevance)
    leaves = [shift([m], shifts[node], relevance) for m, node in enumerate(tree.leaf_parents_)]
    return ubm.means + sigmas * leaves


def tree_by_loops(ubm, members, levels, weights):
    """The member sets of all inner nodes."""

    def distance(a, b):
        gap = (a[0] - b[0]) ** 2
        return np.sum((a[1] + gap) / b[1] + (b[1] + gap) / a[1] - 2) / 2

    def merged(some):
        mean = np.average(ubm.means[some], axis=0, weights=weights[some])
        squares = ubm.variances[some] + ubm.means[some] ** 2
        return mean, np.average(squares, axis=0, weights=weights[some]) - mean**2

    if len(members) == 1:
        return []
    if not levels or len(members) <= levels[0]:
        return [list(members)]
    gaussians = [(ubm.means[m], ubm.variances[m]) for m in members]
    parent, seeds = merged(members), []
    for _ in range(levels[0]):
        seeds.append(max(gaussians, key=lambda g: min(distance(g, s) for s in seeds or [parent])))
    centres = [((mean + parent[0]) / 2, (variance + parent[1]) / 2) for mean, variance in seeds]
    for _ in range(20):
        labels = np.array([np.argmin([distance(g, c) for c in centres]) for g in gaussians])
        children = [members[labels == child] for child in range(levels[0])]
        centres = [merged(child) for child in children]
    below = [tree_by_loops(ubm, child, levels[1:], weights) for child in children]
    return sum(below, [list(members)])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(), (5,), (3, 3), (2, 2, 2, 2, 2)])
def test_tree_equals_plain_loops(shape, weighted):
    ubm = mixture()
    tree = sv.GaussianTree(shape, weighted=weighted).fit(ubm)
    expected = tree_by_loops(ubm, np.arange(40), shape, ubm.weights if weighted else np.ones(40))
    assert sorted(members_of_nodes(tree)) == sorted(expected)
    assert (tree.node_parents_ < np.arange(len(expected))).all()


def test_equal_gaussians_leave_no_node_empty_or_with_one_child():
    tree = sv.GaussianTree((3, 2)).fit(Mixture(np.full(9, 1 / 9), *np.ones((2, 9, 2))))
    n_children = np.bincount(np.r_[tree.node_parents_[1:], tree.leaf_parents_])
    assert n_children[0] == 3 and n_children.min() >= 2


@pytest.mark.parametrize(
    "shape, message",
    [((7, 7), "49 nodes.*40 Gaussians"), (3, "children per level"), ((2, 0), "positive")],
)
def test_an_impossible_tree_is_named(shape, message):
    with pytest.raises(ValueError, match=message):
        sv.SMAPAdapter(shape).fit(some_statistics(mixture()))


def test_plot_has_a_dot_per_gaussian_and_an_edge_to_every_child():
    from matplotlib.figure import Figure

    tree = sv.GaussianTree((3, 2)).fit(mixture())
    edges, nodes, leaves = tree.plot(Figure().subplots()).collections
    assert sorted(leaves.get_offsets()[:, 0]) == list(range(40))
    assert len(edges.get_segments()) == 40 + len(nodes.get_offsets()) - 1


# Widths on both sides of the kernel's vector of 16 values.
@pytest.mark.parametrize("width", [1, 5, 16, 26, 33])
@pytest.mark.parametrize("shape, inner", [((), None), ((3, 3), None), ((2, 2, 2, 2), 30.0)])
def test_smap_equals_the_equations_over_frames(width, shape, inner):
    ubm = mixture(20, width)
    recordings = np.random.default_rng(1).normal(0.5, 1.2, size=(3, 15, width))
    statistics = statistics_of(ubm, recordings)
    adapter = sv.SMAPAdapter(shape, 2.0, inner_relevance_factor=inner).fit(statistics)
    means = np.array([smap_by_loops(ubm, adapter.tree_, x, inner or 2, 2) for x in recordings])
    np.testing.assert_allclose(adapter.adapted_means(statistics), means, atol=1e-5)
    blocks = (means - ubm.means) * np.sqrt(ubm.weights[:, None] / ubm.variances)
    np.testing.assert_allclose(adapter.transform(statistics), blocks.reshape(3, -1), atol=1e-5)


@pytest.mark.parametrize("width", [1, 16, 26])
def test_map_equals_its_formula(width):
    ubm = mixture(20, width)
    frames = np.random.default_rng(1).normal(size=(30, width))
    shares, statistics = posteriors(ubm, frames), statistics_of(ubm, [frames])
    expected = (shares.T @ frames + 16 * ubm.means) / (shares.sum(axis=0)[:, None] + 16)
    adapted = sv.MAPAdapter(16).fit(statistics).adapted_means(statistics)
    np.testing.assert_allclose(adapted[0], expected, atol=1e-5)


def test_one_leaf_or_stiff_inner_nodes_are_map_but_a_flat_tree_is_not():
    def gap(statistics, *shape, **options):
        smap = sv.SMAPAdapter(shape, 4, **options).fit_transform(statistics)
        return np.abs(smap - sv.MAPAdapter(4).fit_transform(statistics)).max()

    assert gap(some_statistics(mixture(1))) == 0
    assert gap(some_statistics(mixture()), 3, 3, inner_relevance_factor=1e9) < 1e-6
    assert gap(some_statistics(mixture())) > 1e-2


def test_a_leaf_without_frames_takes_its_parents_shift():
    ubm = mixture()
    counts, sums = np.zeros((1, 40)), np.zeros((1, 40, 5))
    counts[0, 7], sums[0, 7] = 6, 3
    statistics = sv.Statistics(counts, sums, ubm)
    shifts = sv.SMAPAdapter((), 4).fit(statistics).shifts(statistics)[0]
    np.testing.assert_allclose(np.delete(shifts, 7, axis=0), 3 / (6 + 4), rtol=1e-6)


def test_a_huge_relevance_factor_gives_the_ubm():
    statistics = some_statistics(mixture())
    adapted = sv.SMAPAdapter((3, 3), 1e9).fit(statistics).adapted_means(statistics)
    np.testing.assert_allclose(adapted - statistics.ubm.means, 0, atol=1e-6)


def test_a_common_shift_reaches_even_unseen_gaussians():
    counts = np.tile([1e5, 0], 20)[None]
    statistics = sv.Statistics(counts, 0.7 * np.repeat(counts[..., None], 5, axis=2), mixture())
    np.testing.assert_allclose(sv.SMAPAdapter().fit(statistics).shifts(statistics), 0.7, rtol=1e-4)


def test_one_child_levels_do_not_count_the_frames_twice():
    statistics = some_statistics(mixture())
    chained, plain = (sv.SMAPAdapter(t).fit_transform(statistics) for t in [(1, 3, 1), (3,)])
    np.testing.assert_array_equal(chained, plain)


@pytest.mark.parametrize(
    "adapter", [sv.MAPAdapter(), sv.SMAPAdapter(), sv.SMAPAdapter(sharing=0.3)]
)
def test_neither_memory_layout_nor_neighbouring_rows_matter(adapter):
    statistics = some_statistics(mixture())
    expected = adapter.fit_transform(statistics)
    sums = np.asfortranarray(statistics.sums)
    sums[1] = np.nan
    strided = sv.Statistics(np.asfortranarray(statistics.counts), sums, statistics.ubm)
    np.testing.assert_allclose(adapter.transform(strided)[::2], expected[::2], atol=1e-6)


def test_statistics_of_another_ubm_are_refused():
    ubm = mixture()
    adapter = sv.MAPAdapter().fit(some_statistics(ubm))
    for other in (mixture(seed=1), mixture(8), Mixture(ubm.weights, ubm.means, 2 * ubm.variances)):
        with pytest.raises(ValueError, match="another UBM"):
            adapter.transform(some_statistics(other))


def prior_covariance(tree, shares):
    """The (C, C) correlation of the shifts: two Gaussians share their common ancestors' parts."""
    n_gaussians = len(tree.leaf_parents_)
    covariance, depths = np.zeros((n_gaussians, n_gaussians)), {-1: -1}
    for node, members in enumerate(members_of_nodes(tree)):
        depths[node] = depths[tree.node_parents_[node]] + 1
        covariance[np.ix_(members, members)] += shares[depths[node]]
    np.fill_diagonal(covariance, 1)
    return covariance


def dense_posterior(covariance, statistics):
    precision = np.linalg.inv(covariance)
    pairs = zip(statistics.counts, statistics.sums, strict=True)
    return np.array([np.linalg.solve(precision + np.diag(n), f) for n, f in pairs])


SHARES = [((), [0.4]), ((3, 3), [0.1, 0.2, 0.3]), ((2,) * 4, [0.05, 0, 0.1, 0.3, 0.2])]


@pytest.mark.parametrize("width", [1, 5, 16, 33])
@pytest.mark.parametrize("shape, shares", SHARES)
def test_sharing_equals_the_dense_posterior_whitened_by_the_prior(width, shape, shares):
    ubm = mixture(20, width)
    ubm = Mixture(np.full(20, 1 / 20), ubm.means, ubm.variances)
    statistics = some_statistics(ubm)
    adapter = sv.SMAPAdapter(shape, 2.0, sharing=shares).fit(statistics)
    covariance = prior_covariance(adapter.tree_, shares)
    shifts = dense_posterior(covariance / 2, statistics)
    means = ubm.means + np.sqrt(ubm.variances) * shifts
    np.testing.assert_allclose(adapter.adapted_means(statistics), means, atol=1e-5)
    products = np.einsum("icd,ce,jed->ij", shifts, np.linalg.inv(covariance), shifts) / 20
    vectors = adapter.transform(statistics).array
    np.testing.assert_allclose(vectors @ vectors.T, products, rtol=1e-4, atol=1e-6)
    assert vectors.shape[1] == len(adapter.get_feature_names_out())


def test_a_nodes_block_is_weighted_by_its_members_and_by_shared_weight():
    statistics = some_statistics(ubm := mixture())
    adapter = sv.SMAPAdapter((3,), 2.0, sharing=[0.1, 0.3], shared_weight=5).fit(statistics)
    covariance = prior_covariance(adapter.tree_, [0.1, 0.3])
    residuals = np.linalg.inv(covariance) @ dense_posterior(covariance / 2, statistics)
    blocks = [np.sqrt(0.6 * ubm.weights[c]) * residuals[:, c] for c in range(40)]
    for share, members in zip([0.1, 0.3, 0.3, 0.3], members_of_nodes(adapter.tree_), strict=True):
        blocks.append(
            np.sqrt(5 * share * ubm.weights[members].mean()) * residuals[:, members].sum(1)
        )
    np.testing.assert_allclose(adapter.transform(statistics), np.hstack(blocks), atol=1e-5)


def test_sharing_nothing_is_map_and_one_share_is_the_lowest_levels():
    statistics = some_statistics(mixture())
    plain, none = (
        a.fit_transform(statistics) for a in (sv.MAPAdapter(), sv.SMAPAdapter(sharing=0))
    )
    np.testing.assert_allclose(none, np.c_[plain, 0 * none[:, 200:]], atol=1e-6)
    assert list(sv.SMAPAdapter(sharing=0.3).fit(statistics).sharing_) == [0, 0, 0.3]
    alone = some_statistics(mixture(1))
    for method in ("transform", "shifts"):
        adapters = sv.MAPAdapter().fit(alone), sv.SMAPAdapter((), sharing="learn").fit(alone)
        np.testing.assert_allclose(*(getattr(a, method)(alone) for a in adapters), atol=1e-6)


def test_learnt_shares_are_the_likeliest_and_near_the_planted_ones():
    ubm, random, planted = mixture(30, 16), np.random.default_rng(2), [0.1, 0.2, 0.4]
    tree = sv.GaussianTree((3, 4)).fit(ubm)
    root = np.linalg.cholesky(prior_covariance(tree, planted) / 5)
    counts = random.exponential(8, (32, 30, 1)) * (random.random((32, 30, 1)) < 0.8)
    noise, whitened = random.normal(size=(2, 32, 30, 16))
    sums = counts * (root @ whitened) + np.sqrt(counts) * noise

    def loss(logs):
        levels = np.exp(logs)
        covariance = prior_covariance(tree, levels / levels.sum()) * levels.sum()
        total = 0.0
        for n, f in zip(counts[..., 0], sums, strict=True):
            seen = covariance[n > 0][:, n > 0] + np.diag(1 / n[n > 0])
            means = f[n > 0] / n[n > 0, None]
            total += 16 * np.linalg.slogdet(seen)[1] + np.sum(means * np.linalg.solve(seen, means))
        return total

    likeliest = softmax(minimize(loss, np.full(4, -3.0)).x)[:-1]
    assert likeliest == pytest.approx(planted, abs=0.04)
    statistics = sv.Statistics(counts[..., 0], sums, ubm)
    for relevance, fraction in ((1, 1 / 4), (100, 1 / 2)):
        adapter = sv.SMAPAdapter((3, 4), relevance, sharing="learn").fit(statistics)
        assert adapter.sharing_ / fraction == pytest.approx(likeliest, abs=0.005)
    given = sv.SMAPAdapter((3, 4), 100, sharing=adapter.sharing_, shared_weight=3)
    np.testing.assert_array_equal(given.fit_transform(statistics), adapter.transform(statistics))


@pytest.mark.parametrize(
    "settings, message",
    [
        *(
            ({"sharing": s}, "at most 3")
            for s in ("all", True, 1, -0.1, np.nan, [0.1] * 4, [[0.1]])
        ),
        ({"sharing": 0.3, "inner_relevance_factor": 2}, "inner_relevance_factor .* no meaning"),
        ({"shared_weight": 2}, "shared_weight .* no meaning"),
        ({"sharing": "learn"}, "all zero"),
    ],
)
def test_bad_sharing_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        sv.SMAPAdapter(**settings).fit(
            sv.Statistics(np.zeros((2, 40)), np.zeros((2, 40, 5)), mixture())
        )


def test_a_tree_that_was_built_before_is_never_taken_for_another():
    ubm = mixture()
    first = sv.GaussianTree().fit(ubm)
    expected = first.leaf_parents_.copy()
    first.leaf_parents_[:] = 0
    np.testing.assert_array_equal(sv.GaussianTree().fit(ubm).leaf_parents_, expected)
    ubm.means[:], ubm.variances[:] = ubm.means[::-1], ubm.variances[::-1]
    np.testing.assert_array_equal(sv.GaussianTree().fit(ubm).leaf_parents_, expected[::-1])
