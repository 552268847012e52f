"""Repeat the experiments of Biswas, Ferras, Shinoda and Furui (2011). See docs/smap-paper.md."""

import argparse
import math
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _script import run
from _smap_bench import Bench, Report, paper_front_end, read
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline

import spkverif as sv
from spkverif.recipes import TREE_GROUPS

Tree = tuple[int, ...]

PROBED_TREE = (3, 3)  # the default of SMAPAdapter
INNER_FACTORS = (1, 16, 256, 1024, 4096, 16384, 65536)
N_SHUFFLES = 9999


def system(tree: Tree | None, *steps: Any, relevance: float = 1, inner: Any = None) -> Pipeline:
    """SMAP with `tree`, or MAP with None; then any `steps` and the SVMs."""
    adapter: Any = sv.MAPAdapter(relevance)
    if tree is not None:
        adapter = sv.SMAPAdapter(tree, relevance, inner_relevance_factor=inner)
    return make_pipeline(adapter, *steps, sv.SupervectorSVM(train_on="impostor?"))


def label(tree: Tree | None) -> str:
    if not tree:
        return "MAP" if tree is None else "root only"
    return f"{tree[0]}^{len(tree)}" if len(tree) > 2 else "×".join(map(str, tree))


def baseline(report: Report, corpora: list[pd.DataFrame], sizes: list[int]) -> Bench:
    """Follow the paper from its first MAP system to its last, and return the last one's bench."""

    def features(cepstra: type, deltas: int) -> list[sv.Features]:
        front_end = paper_front_end(cepstra, deltas=deltas, normalize="cmn")
        return list(map(front_end.fit(corpora[0]).transform, corpora))

    def alternatives(
        name: str, own: sv.Result, plp: Any, deltas: int, size: int, map_: Any
    ) -> None:
        report.add(name, "PLP, a UBM per gender", own)
        report.add(name, "MFCC", Bench.train(features(sv.MFCC, deltas), size).run(map_), own)
        report.add(name, "one UBM", Bench.train(plp, size, pooled=True).run(map_), own)

    plp, first_map, results = features(sv.PLP, 2), system(None, relevance=10), {}
    for size in sizes:
        bench = Bench.train(plp, size)
        results[size] = bench.run(first_map)
        report.add("Gaussians", size, results[size], results[sizes[0]])
    by_factor = {r: bench.run(system(None, relevance=r)) for r in (32, 10, 4, 1, 0.25)}
    for factor, result in by_factor.items():
        report.add("Relevance factor", factor, result, by_factor[10])
    alternatives("First settings", results[sizes[0]], plp, 2, sizes[0], first_map)

    plp = features(sv.PLP, 1)
    bench = Bench.train(plp, sizes[-1])
    final = bench.run(system(None))
    alternatives("Final settings", final, plp, 1, sizes[-1], system(None))
    report.add("Final settings", "with delta-deltas", by_factor[1], final)
    return bench


def vote(bench: Bench, trees: list[Any]) -> dict[str, sv.Result]:
    """The vote of `trees`, with thresholds from held-out speakers and from the test trials."""
    members = [(label(tree), system(tree)) for tree in trees]
    models = bench.fit(sv.VotingEnsemble(members, train_on="calibration?"))
    tuned = [sv.refit_thresholds(m, X) for m, (_, X) in zip(models, bench.parts, strict=True)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The thresholds were set")  # as the paper has it
        return {"held-out": bench.evaluate(models), "test": bench.evaluate(tuned)}


def voting(report: Report, bench: Bench, groups: dict[int, list[Tree]], single: dict) -> None:
    # A vote also aligns the two genders' scores. MAP voting alone shows what that part is worth.
    votes = {"MAP alone": vote(bench, [None])}
    votes |= {f"group {number}": vote(bench, trees) for number, trees in groups.items()}
    for name, results in votes.items():
        for source, result in results.items():
            report.add("Votes", f"{name}, {source}", result, single[None])
    for number, trees in groups.items():
        best = min(trees, key=lambda tree: single[tree].eer)
        for source, result in votes[f"group {number}"].items():
            name = f"group {number}, {source} - {label(best)}"
            report.add("Votes against their best tree", name, result, single[best])


def best_tree_by_speaker(bench: Bench, results: dict[Tree, sv.Result]) -> None:
    """Choose each speaker's tree on half of the recordings, and try it on the other half."""

    def figures(trials: pd.DataFrame) -> pd.Series:
        own, others = trials.score[trials.target], trials.score[~trials.target]
        if len(own) < 2:
            return pd.Series({"EER %": np.nan, "d'": np.nan})
        # Many speakers have no errors with any tree; the separation d' still tells trees apart.
        separation = (own.mean() - others.mean()) / math.sqrt((own.var() + others.var()) / 2)
        return pd.Series({"EER %": 100 * sv.eer(trials.target, trials.score), "d'": separation})

    corpus = bench.corpus
    is_odd = corpus.groupby(["speaker", "session"]).cumcount() % 2 == 1
    tables = {}
    for half in (False, True):
        for tree, result in results.items():
            trials = bench.among(result, is_odd == half).trials
            tables[half, label(tree)] = trials.groupby(trials.model.map(corpus.speaker)).apply(
                figures
            )
    table = pd.concat(tables, axis=1).dropna()
    n_speakers, random = len(table), np.random.default_rng(0)
    print(f"\nThe best tree by speaker ({n_speakers} speakers, {len(results)} trees)")
    if n_speakers < 2:
        print("Too few speakers have two recordings in each of two sessions.")
        return

    for measure, sign in (("EER %", -1), ("d'", 1)):
        # (half, speaker, tree); each half chooses once and tests once.
        merit = sign * np.array([table[h].xs(measure, axis=1, level=1) for h in (False, True)])
        choice = np.isclose(merit, merit.max(axis=2, keepdims=True))
        choice = choice / choice.sum(axis=2, keepdims=True)  # ties share
        common = merit.mean(axis=1).argmax(axis=1)
        seen, unseen = (m - m[[0, 1], :, common][..., None] for m in (merit, merit[::-1]))
        gains = np.einsum("hit,hjt->ij", unseen, choice) / 2  # speaker i with the choice of j
        own, everyone = gains.diagonal(), np.arange(n_speakers)
        shuffled = [gains[everyone, random.permutation(everyone)].mean() for _ in range(N_SHUFFLES)]
        p_value = (1 + np.sum(shuffled >= own.mean() - 1e-12)) / (1 + N_SHUFFLES)
        draws = random.choice(sign * own, (N_SHUFFLES, n_speakers)).mean(axis=1)
        low, high = np.quantile(draws, [0.025, 0.975])
        print(
            f"{measure}: own tree minus the best common tree {sign * seen.max(axis=2).mean():+.3f} "
            f"where chosen, {sign * own.mean():+.3f} [{low:+.3f}, {high:+.3f}] on the other half; "
            f"another speaker's tree {sign * gains.mean():+.3f}, p = {p_value:.4f}"
        )


def with_long_impostors(statistics: sv.Statistics, n_joined: int, most: int) -> sv.Statistics:
    """Add the impostors: `n_joined` recordings in one, for each speaker who has `most`."""
    table = statistics.table.reset_index(drop=True)
    rows = np.array(
        [r[:n_joined] for r in table.groupby("speaker").indices.values() if len(r) >= most]
    )
    is_joined = np.arange(len(table) + len(rows)) >= len(table)
    table = pd.concat([table, table.iloc[rows[:, 0]]], ignore_index=True)
    counts, sums = (np.r_[x, x[rows].sum(axis=1)] for x in (statistics.counts, statistics.sums))
    table = table.assign(impostor=is_joined, calibration=~is_joined)
    return sv.Statistics(counts, sums, statistics.ubm, table)


def background_length(report: Report, bench: Bench, trees: list[Tree], lengths: list[int]) -> None:
    counts = [(own.table.speaker.value_counts() >= max(lengths)).sum() for own, _ in bench.parts]
    print(
        f"\nBackground speakers with {max(lengths)} recordings, by gender: {list(map(int, counts))}"
    )
    if min(counts) < 4:
        raise ValueError("That is too few to compare background lengths. Lower --lengths.")
    largest, maps, others = max(trees, key=math.prod), {}, {}
    for length in lengths:
        joined = bench.changed(partial(with_long_impostors, n_joined=length, most=max(lengths)))
        maps[length] = joined.run(system(None))
        others[length] = {label(tree): joined.run(system(tree)) for tree in (PROBED_TREE, largest)}
        others[length]["vote, test"] = vote(joined, trees)["test"]
    for length in lengths:
        report.add("Length with MAP", length, maps[length], maps[lengths[0]])
    for name in others[lengths[0]]:
        for length in lengths:
            report.add(f"Length: {name}", length, others[length][name], maps[length])


class NodeGain(TransformerMixin, BaseEstimator):
    """Scales the directions in which all Gaussians of a lowest tree node move as one.

    Parameters
    ----------
    axes : ndarray of shape (n_nodes, C)
        Orthonormal rows.
    share : float
        The share of the background supervectors' variance that those directions are to hold.
    """

    def __init__(self, axes: np.ndarray, share: float) -> None:
        self.axes = axes
        self.share = share

    def fit(self, X: Any, y: Any = None) -> NodeGain:
        inside = self._along(X).var(axis=0).sum()
        self.found_share_ = found = float(inside / X.var(axis=0).sum())
        self.gain_ = math.sqrt(self.share / (1 - self.share) * (1 - found) / found)
        return self

    def _along(self, X: Any) -> np.ndarray:
        return self.axes @ X.reshape(len(X), self.axes.shape[1], -1)

    def transform(self, X: Any) -> sv.Vectors:
        inside = (self.axes.T @ self._along(X)).reshape(X.shape)
        return sv.Vectors(X + (self.gain_ - 1) * inside, X.table)


def node_axes(statistics: sv.Statistics) -> np.ndarray:
    parents = sv.GaussianTree(PROBED_TREE).fit(statistics).leaf_parents_
    axes = (np.unique(parents)[:, None] == parents) * np.sqrt(statistics.ubm.weights)
    return (axes / np.linalg.norm(axes, axis=1, keepdims=True)).astype(np.float32)


def why(report: Report, bench: Bench, single: dict) -> None:
    """Test whether SMAP loses by giving a few directions too much weight."""
    backgrounds = [own for own, _ in bench.parts]
    axes = [node_axes(own) for own in backgrounds]
    random = np.random.default_rng(0)
    scrambled = [a * random.choice(np.array([-1, 1], np.float32), a.shape[1]) for a in axes]

    def fit(tree: Tree | None, directions: list[np.ndarray], shares: Any) -> list[Pipeline]:
        parts = zip(backgrounds, directions, shares, strict=True)
        return [system(tree, NodeGain(a, share)).fit(X, X.table.speaker) for X, a, share in parts]

    without = {tree: fit(tree, axes, [0] * len(axes)) for tree in (None, PROBED_TREE)}
    shares = {tree: [model[1].found_share_ for model in without[tree]] for tree in without}
    print(f"\nThe node directions are {np.mean([len(a) / a.shape[1] for a in axes]):.1%} of all.")
    for tree, found in shares.items():
        print(f"With {label(tree)} they hold {np.mean(found):.1%} of the variance.")

    add, plain = partial(report.add, "Why"), single[None]
    add("SMAP - MAP", single[PROBED_TREE], plain)
    add("MAP, boosted - MAP", bench.evaluate(fit(None, axes, shares[PROBED_TREE])), plain)
    add(
        "MAP, others boosted - MAP",
        bench.evaluate(fit(None, scrambled, shares[PROBED_TREE])),
        plain,
    )
    add("SMAP, damped - MAP", bench.evaluate(fit(PROBED_TREE, axes, shares[None])), plain)
    add(
        "directions removed: SMAP - MAP", *(bench.evaluate(without[t]) for t in (PROBED_TREE, None))
    )
    add(
        "NAP 16: SMAP - MAP",
        *(bench.run(system(t, sv.NAPTransform(16))) for t in (PROBED_TREE, None)),
    )

    def sessions_apart(X: sv.Statistics) -> sv.Statistics:
        return sv.Statistics(X.counts, X.sums, X.ubm, X.table.assign(session=X.table.id))

    def within_sessions(tree: Tree | None) -> sv.Result:
        trials, session = (
            bench.changed(test=sessions_apart).run(system(tree)).trials,
            bench.corpus.session,
        )
        return bench.result(
            trials[~trials.target | (trials.model.map(session) == trials.test.map(session))]
        )

    add("same session: SMAP - MAP", within_sessions(PROBED_TREE), within_sessions(None))


def inner_factor(report: Report, bench: Bench, trees: list[Tree], plain: sv.Result) -> None:
    """Choose the inner nodes' factor on half of the speakers, and report on the other half."""
    corpus = bench.corpus
    first, _ = next(sv.SpeakerKFold(2).split(corpus))
    is_first = corpus.id.isin(corpus.id.iloc[first])
    for tree in trees:
        results = {factor: bench.run(system(tree, inner=factor)) for factor in INNER_FACTORS}
        for factor, result in results.items():
            report.add(f"Inner factor: {label(tree)}", factor, result, plain)
        for number, half in enumerate((is_first, ~is_first), 1):
            best = min((bench.among(r, half).eer, factor) for factor, r in results.items())[1]
            report.add(
                f"Inner factor of {label(tree)}, on the other half",
                f"{best}, chosen on half {number}",
                *(bench.among(result, ~half) for result in (results[best], plain)),
            )


def draw(report: Report, folder: Path) -> None:
    def figure(file: str, ylabel: str, panels: dict[str, str], **options: Any) -> None:
        canvas, axes = plt.subplots(
            1, len(panels), figsize=(9, 3.6), layout="constrained", **options
        )
        for ax, (prefix, xlabel) in zip(axes, panels.items(), strict=True):
            experiments = dict.fromkeys(row["experiment"] for row in report.rows)
            names = [name for name in experiments if name.partition(": ")[0] == prefix]
            line = "" if prefix in ("Trees", "Votes") else "-"
            for place, name in enumerate(names):
                offset = 0.08 * (place - (len(names) - 1) / 2)
                report.draw(ax, name, offset, label=name.partition(": ")[2], linestyle=line)
            if len(names) > 1:
                ax.legend(fontsize="small")
            ax.set_xlabel(xlabel)
            ax.tick_params("x", labelrotation=90 * (len(panels) > 2), labelsize="small")
        axes[0].set_ylabel(ylabel)
        canvas.savefig(folder / file, dpi=80)
        plt.close(canvas)

    figure(
        "smap-baseline.png",
        "Change in EER (points)",
        {
            "Gaussians": "Gaussians, against the fewest",
            "Relevance factor": "Relevance factor, against 10",
        },
    )
    figure(
        "smap-trees.png",
        "EER minus MAP's (points)",
        {
            "Trees": "Children per level",
            "Votes": "Voters, thresholds",
            "Inner factor": "Inner relevance factor",
        },
        sharey=True,
        width_ratios=[5, 1.5, 3.5],
    )
    figure(
        "smap-length.png",
        "Change in EER (points)",
        {
            "Length with MAP": "Recordings per impostor: MAP, against the fewest",
            "Length": "Recordings per impostor: against MAP",
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("speech", type=Path, help="a folder with background.csv and eval.csv")
    add("--output", type=Path, default="smap-paper", help="a folder (default: %(default)s)")
    add("--gaussians", type=int, nargs="+", default=[32, 64, 128, 256, 512], help="UBM sizes")
    add("--lengths", type=int, nargs="+", default=[1, 2, 4, 6], help="recordings per impostor")
    options = parser.parse_args()
    sizes, lengths = sorted(set(options.gaussians)), sorted(set(options.lengths))
    if sizes[-1] < math.prod(PROBED_TREE) or lengths[0] < 1:
        parser.error("the trees need a UBM of 9 Gaussians or more, and lengths start at 1")
    corpora = [read(options.speech / name) for name in ("background.csv", "eval.csv")]
    options.output.mkdir(parents=True, exist_ok=True)
    print("Figures, then changes from each experiment's baseline, with 95% intervals.")

    report = Report()
    bench = baseline(report, corpora, sizes)
    groups = {
        number: sorted((tree for tree in trees if math.prod(tree) <= sizes[-1]), key=math.prod)
        for number, trees in TREE_GROUPS.items()
    }
    trees = groups[1] + groups[2]
    single: dict[Tree | None, sv.Result] = {None: bench.run(system(None))}
    for tree in [(), *trees]:
        single[tree] = report.add("Trees", label(tree), bench.run(system(tree)), single[None])
    best_tree_by_speaker(bench, {tree: single[tree] for tree in trees})
    voting(report, bench, groups, single)
    why(report, bench, single)
    inner_factor(report, bench, sorted({PROBED_TREE, groups[2][-1]}), single[None])
    background_length(report, bench, groups[2], lengths)

    pd.DataFrame(report.rows).to_csv(options.output / "figures.csv", index=False)
    draw(report, options.output)
    print(f"\nThe table and the plots are in {options.output}.")


if __name__ == "__main__":
    run(main)
