"""Time a grid search over SMAP trees beside one in plain NumPy, and SMAP beside MAP."""

from collections.abc import Sequence

import numpy as np
from _harness import Options, print_table, run
from _timing import best_of, relative_difference, timed
from joblib import Parallel, delayed
from joblib.externals.loky import get_reusable_executor
from sklearn.metrics import roc_curve
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import spkverif as sv

TREES = [(3, 3), (5, 5), (7, 7), (2, 2, 2), (3, 3, 3)]
GRID = {"smapadapter__tree": TREES, "smapadapter__relevance_factor": [0.5, 1, 2, 4, 8, 16]}
N_FOLDS = 3
N_JOBS = 2


def numpy_smap(stats: sv.Statistics, tree: Sequence[int], relevance: float) -> np.ndarray:
    """Return SMAP supervectors. Only the clustering of the Gaussians is spkverif's."""
    built = sv.GaussianTree(tree).fit(stats)
    counts, sums, parents = stats.counts, stats.sums, built.node_parents_
    members = (np.arange(len(parents))[:, None] == built.leaf_parents_).astype(np.float32)
    for node in range(len(parents) - 1, 0, -1):
        members[parents[node]] += members[node]
    node_counts, shifts = counts @ members.T, members @ sums
    for node, parent in enumerate(parents):
        if node:
            shifts[:, node] += relevance * shifts[:, parent]
        shifts[:, node] /= node_counts[:, node, None] + relevance
    leaves = (sums + relevance * shifts[:, built.leaf_parents_]) / (counts[..., None] + relevance)
    return (leaves * np.sqrt(stats.ubm.weights)[:, None]).reshape(len(stats), -1)


def svc_scores(impostors: np.ndarray, enrolled: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """Return scores (n_tests, n_enrolled) from one linear SVC per enrolled recording."""
    labels, planes = np.r_[np.zeros(len(impostors), int), 1], []
    for vector in enrolled:
        svm = SVC(kernel="linear", class_weight={1: 100})
        svm.fit(np.vstack([impostors, vector]), labels)
        planes.append(np.append(svm.coef_, svm.intercept_))
    return tests @ np.array(planes)[:, :-1].T + np.array(planes)[:, -1]


def numpy_eer(stats: sv.Statistics, scores: np.ndarray) -> float:
    """Return the EER of scores against the first recordings, under the trial rule."""

    def same(column: str) -> np.ndarray:
        values = stats.table[column].to_numpy()
        return values[:, None] == values[: scores.shape[1]]

    allowed = same("gender") & ~(same("speaker") & same("session"))
    false_alarm, hit, _ = roc_curve(same("speaker")[allowed], scores[allowed])
    return float(np.maximum(false_alarm, 1 - hit).min())


def plain_search(stats: sv.Statistics, n_enrolled: int) -> tuple[float, float, float]:
    """Time one candidate per fold, with `n_enrolled` SVMs each, on one thread.

    Returns the seconds scaled to the whole search, the share of SVMs that was trained, and the
    largest relative difference from spkverif's scores.
    """
    seconds, n_trained, differences = 0.0, 0, []
    for tree, (train, test) in zip(TREES, sv.SpeakerKFold(N_FOLDS).split(stats), strict=False):
        background, held_out = stats[train], stats[test]
        with threadpool_limits(1):
            adapting, vectors = timed(numpy_smap, stats, tree, 4)
            enrolled = vectors[test][:n_enrolled]
            training, scores = timed(svc_scores, vectors[train], enrolled, vectors[test])
            measuring = timed(numpy_eer, held_out, scores)[0]
        seconds += adapting + measuring + training * len(test) / len(enrolled)
        n_trained += len(enrolled)

        model = make_pipeline(sv.SMAPAdapter(tree, 4), sv.SupervectorSVM(100, 1, None))
        model.fit(background, background.table["speaker"])
        names = [f"enrolled{row:04}" for row in range(len(enrolled))]
        ours = sv.enroll(model, held_out[: len(names)], names).transform(held_out)
        differences.append(relative_difference(ours, scores))
    n_candidates = len(ParameterGrid(GRID))
    return seconds * n_candidates, n_trained / (len(stats) * n_candidates), max(differences)


def floors(stats: sv.Statistics) -> dict[str, float]:
    """Time what the search cannot do without, in workers that never import spkverif."""
    sizes = [len(train) for train, _ in sv.SpeakerKFold(N_FOLDS).split(stats)]
    shape = len(stats), stats.ubm.means.size

    def multiply(n_candidates: int) -> None:
        vectors = np.ones(shape, np.float32)
        for n_train in sizes * n_candidates:
            train, test = vectors[:n_train], vectors[n_train:]
            _ = train @ train.T, test @ train.T, test @ test.T

    workers, share = Parallel(N_JOBS), len(ParameterGrid(GRID)) // N_JOBS
    starting = timed(workers, [delayed(ParameterGrid)({})] * N_JOBS)[0]
    multiplying = timed(workers, [delayed(multiply)(share)] * N_JOBS)[0]
    get_reusable_executor(reuse=True).shutdown()
    return {
        "Floor: starting workers that import scikit-learn": starting,
        "Floor: the SVMs' products in BLAS": multiplying,
    }


def grid(options: Options, stats: sv.Statistics) -> None:
    times = {}
    for sharing in ("learn", None):
        model = make_pipeline(sv.SMAPAdapter(sharing=sharing), sv.SupervectorSVM(100, 1, None))
        model.fit(stats, stats.table["speaker"])  # fills numba's cache
        search = GridSearchCV(
            model,
            GRID,
            scoring=sv.neg_eer,
            cv=sv.SpeakerKFold(N_FOLDS),
            n_jobs=N_JOBS,
            error_score="raise",
        )
        for turn in ("starting its workers", "again"):
            seconds = timed(search.fit, stats, stats.table["speaker"])[0]
            times[f"GridSearchCV with `{sharing=}`, {turn}"] = seconds
        get_reusable_executor(reuse=True).shutdown()
    times |= floors(stats)
    serial, share, difference = plain_search(stats, options.scaled(40, 8))
    plain = serial / N_JOBS
    times['NumPy and `SVC(kernel="linear")`, extrapolated'] = plain
    print_table(
        f"{len(ParameterGrid(GRID))} candidates × {N_FOLDS} folds, n_jobs={N_JOBS}, on {stats!r}",
        [{"Search": name, "Seconds": s, "Ratio": plain / s} for name, s in times.items()],
        f"Targets: 6 s, and a ratio of 10. The plain search trained {share:.2%} of its SVMs on "
        f"one thread; its time is scaled up and divided by {N_JOBS}. Its scores differ from ours "
        f"by at most {difference:.1e}, relative. Best EER: {-search.best_score_:.1%}.",
    )


def adapters(options: Options, stats: sv.Statistics) -> None:
    trees = [*TREES, (2,) * (stats.shape[1].bit_length() - 2)]
    rows = []
    for adapter in [sv.MAPAdapter(), *map(sv.SMAPAdapter, trees)]:
        seconds, _ = best_of(adapter.fit(stats).transform, stats, n_runs=9)
        ratio = seconds / (rows[0]["ms"] / 1000) if rows else 1.0
        name = f"SMAP {adapter.tree}" if rows else "MAP"
        rows.append({"Adapter": name, "ms": 1000 * seconds, "Times MAP": ratio})
    print_table(f"`transform` of {stats!r}", rows, "Best of 9. Target: at most 2 times MAP.")


PARTS = {"grid": grid, "adapters": adapters}


def report(options: Options) -> None:
    background, held_out = options.corpora()
    model = make_pipeline(sv.FrontEnd(), sv.GMMUBM(options.scaled(512, 64)))
    stats = model.fit(background).transform(held_out)
    for name in options.only:
        PARTS[name](options, stats)


def main(argv: Sequence[str] | None = None) -> None:
    run(__doc__, PARTS, report, argv, folders=["speech"])


if __name__ == "__main__":
    main()
