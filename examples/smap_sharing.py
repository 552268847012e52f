"""Compare SMAP with learnt sharing to the best MAP, at three durations. See docs/smap-paper.md."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _script import run
from _smap_bench import Bench, paper_front_end, read
from sklearn.pipeline import make_pipeline

import spkverif as sv

FRAMES = {"1.5 s": 150, "3 s": 300, "whole": None}
MAP_FACTORS = (0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 1, 4, 16)
SCORERS = {"svm": sv.SupervectorSVM(), "cosine": sv.SNorm(sv.CosineScorer())}


def adapters(tree: list[int]) -> dict[str, Any]:
    smap = partial(sv.SMAPAdapter, tuple(tree))
    return {
        "learnt": smap(0.5, sharing="learn"),
        "learnt, weight 1": smap(1, sharing="learn", shared_weight=1),
        "learnt, relevance 4": smap(4, sharing="learn"),
        "30% in the lowest nodes": smap(1, sharing=0.3),
        "the paper's SMAP": smap(1),
        "MAP, relevance 1": sv.MAPAdapter(1),
        "MAP, relevance 4": sv.MAPAdapter(4),
    }


def excerpts(features: sv.Features, n_frames: int | None) -> sv.Features:
    """The middle frames of each recording's speech, less their own mean."""
    cut = (x[max(0, len(x) - (n_frames or len(x))) // 2 :][:n_frames] for x in features)
    return sv.Features([x - x.mean(axis=0) for x in cut], features.table)


def benches(train: list[Path], tests: list[Path], size: int) -> Iterator[tuple[str, str, Bench]]:
    """Yield a bench for each test table and duration. The UBMs train on whole recordings."""
    corpus = pd.concat(map(read, train), ignore_index=True)
    front_end = paper_front_end(normalize=None).fit(corpus)
    background = front_end.transform(corpus)

    def of(gender: str, X: sv.Features, n_frames: int | None) -> sv.Features:
        return excerpts(X[(X.table.gender == gender).to_numpy()], n_frames)

    ubms = {g: sv.GMMUBM(size).fit(of(g, background, None)) for g in sorted(set(corpus.gender))}
    for table in tests:
        held_out = front_end.transform(read(table))
        if unknown := set(held_out.table.gender) - ubms.keys():
            raise ValueError(
                f"{table} has the gender {min(unknown)}, but the training tables don't."
            )
        for duration, n_frames in FRAMES.items():
            parts = [
                (
                    ubms[g].transform(of(g, background, n_frames)),
                    ubms[g].transform(of(g, held_out, n_frames)),
                )
                for g in sorted(set(held_out.table.gender))
            ]
            yield table.stem, duration, Bench(parts)


def ratios(result: sv.Result, baseline: sv.Result) -> pd.DataFrame:
    """Each figure over the baseline's: first on the trials themselves, then in each resampling."""
    ours, theirs = (
        pd.concat([r.summary()[["value"]].T, r.resampled], ignore_index=True)
        for r in (result, baseline)
    )
    return ours / theirs


def in_percent(ratio: pd.Series) -> str:
    change = 100 * (ratio - 1)
    return "{:+.1f}% [{:+.1f}, {:+.1f}]".format(change[0], *change[1:].quantile([0.025, 0.975]))


def milliseconds(call: Any) -> float:
    """The least CPU time of several calls."""
    times = []
    for _ in range(10):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def print_times(bench: Bench, adapter: sv.SMAPAdapter, scorer: Any) -> None:
    X = bench.parts[0][0]
    print(f"\nCPU time in ms: fit and transform on {len(X)} recordings, and a whole evaluation")
    for step in (sv.MAPAdapter(adapter.relevance_factor), adapter):
        calls = partial(step.fit, X), partial(step.transform, X)
        calls += (partial(bench.run, make_pipeline(step, scorer)),)
        print(f"{type(step).__name__:12}", *(f"{milliseconds(call):8.1f}" for call in calls))
    print(f"Shares from the root down: {adapter.sharing_.round(3)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    tables = {"type": Path, "nargs": "+", "action": "append", "required": True}
    add("--train", **tables, help="corpus tables to train on; repeat with --test for another task")
    add("--test", **tables, help="corpus tables of other speakers")
    add("--gaussians", type=int, default=512, help="per gender (default: %(default)s)")
    add("--tree", type=int, nargs="+", default=[13, 13], help="(default: %(default)s)")
    add("--scorer", choices=SCORERS, default="svm", help="(default: %(default)s)")
    options = parser.parse_args()
    if len(options.train) != len(options.test):
        parser.error("give one --test for each --train")

    systems, scorer = adapters(options.tree), SCORERS[options.scorer]
    found: dict[str, list[pd.DataFrame]] = {name: [] for name in systems}
    print("Learnt sharing against the MAP of least EER on these very trials, with 95% intervals.")
    print("table, duration, MAP's factor, its EER %, ours, and the changes in EER and in minDCF")
    for train, tests in zip(options.train, options.test, strict=True):
        for table, duration, bench in benches(train, tests, options.gaussians):
            maps = {r: bench.run(make_pipeline(sv.MAPAdapter(r), scorer)) for r in MAP_FACTORS}
            factor = min(maps, key=lambda r: maps[r].eer)
            results = {name: bench.run(make_pipeline(a, scorer)) for name, a in systems.items()}
            for name, result in results.items():
                found[name].append(ratios(result, maps[factor]))
            eer, dcf = results["learnt"].compare(maps[factor]).itertuples()
            print(
                f"{table:16}{duration:7}{factor:5g}{100 * eer.baseline:7.2f}{100 * eer.value:7.2f} "
                f"{100 * eer.change:+.2f} [{100 * eer.low:+.2f}, {100 * eer.high:+.2f}] "
                f"{dcf.change:+.3f} [{dcf.low:+.3f}, {dcf.high:+.3f}]",
                flush=True,
            )
    print("\nThe mean relative change from that MAP, in EER and in minDCF")
    for name, each in found.items():
        mean = pd.DataFrame(np.mean(each, axis=0))
        print(f"{name:26}", *(in_percent(mean[figure]) for figure in mean))
    print_times(bench, systems["learnt"], scorer)


if __name__ == "__main__":
    run(main)
