"""Speed-up, agreement and traffic on a Dask cluster of local single-thread workers."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import _generated
import joblib
import numpy as np
import pandas as pd
import psutil
from _harness import Options, print_table, run
from _timing import best_of, relative_difference, timed
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

import spkverif as sv

EM_STEPS = 8
EM_FRAMES = 1_000_000
Job = tuple[str, Callable[[], np.ndarray]]


@contextmanager
def local_cluster(options: Options, n_workers: int) -> Iterator[Client]:
    """Start workers on loopback, and make them joblib's backend."""
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health page: any free port
            local_directory=str(options.folder()),
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        yield client


class Work:
    """The jobs, on files that the workers share."""

    def __init__(self, options: Options) -> None:
        self.options, self.n_gaussians = options, options.scaled(512, 16)
        table = _generated.corpus_table(options.scaled(4806, 24))
        n_frames = options.scaled(1250, 500)
        self.features = _generated.features_on_disk(table, n_frames, options.folder())
        self.ubm = sv.GMMUBM(self.n_gaussians, max_iter=2).fit(self.features)

    def train(self, n_steps: int = EM_STEPS) -> np.ndarray:
        ubm = sv.GMMUBM(
            self.n_gaussians, n_steps, tol=0, max_frames=EM_FRAMES, init=self.ubm.mixture_
        )
        return ubm.fit(self.features).means_

    def front_end(self) -> Job:
        corpus = pd.concat([*self.options.corpora()] * self.options.scaled(3), ignore_index=True)
        transform = sv.FrontEnd(speech_only=False).fit(corpus).transform
        # A few frames of each are compared, since joining all would take time of its own.
        return (
            f"Front end, {len(corpus):,} recordings",
            lambda: np.concatenate([frames[::50] for frames in transform(corpus)]),
        )

    def em(self) -> Job:
        n_frames = min(EM_FRAMES, self.features.lengths.sum())
        return f"{EM_STEPS} EM steps, {n_frames:,} frames, {self.n_gaussians} Gaussians", self.train

    def statistics(self) -> Job:
        title = f"Statistics, {self.features.lengths.sum():,} frames"
        return title, lambda: self.ubm.transform(self.features).sums

    def ivectors(self) -> Job:
        stats, rank = self.ubm.transform(self.features), self.options.scaled(100, 10)
        title = f"i-vector training, {len(stats):,} recordings, rank {rank}"
        return title, lambda: sv.IVector(rank, n_iter=5).fit(stats).loadings_


JOBS = ("front_end", "em", "statistics", "ivectors")


def speed_up(options: Options, jobs: Sequence[Job]) -> None:
    rows: list[dict[str, Any]] = []
    expected = []
    for title, call in jobs:
        with threadpool_limits(1):
            seconds, result = best_of(call, n_runs=2)
        rows.append({"Job": title, "No cluster, one thread (s)": seconds})
        expected.append(result)
    columns, differences = {1: "One worker (s)", 2: "Two workers (s)"}, np.zeros(len(jobs))
    for n_workers, column in columns.items():
        with local_cluster(options, n_workers):
            for i, (_, call) in enumerate(jobs):
                rows[i][column], result = best_of(call)
                differences[i] = max(differences[i], relative_difference(result, expected[i]))
    for row, difference in zip(rows, differences, strict=True):
        row["Speed-up"] = row[columns[1]] / row[columns[2]]
        row["Relative difference from local"] = f"{difference:.1e}"
    print_table("One worker and two", rows, "Best of 3 on the cluster. Target: a speed-up of 1.6.")


def killed(options: Options, work: Work) -> None:
    rows = []
    for title, call in (work.em(), work.ivectors()):
        expected = call()
        with local_cluster(options, 2) as client:
            undisturbed, _ = best_of(call, n_runs=2)
            worker = psutil.Process(min(client.run(os.getpid).values()))
            killer = threading.Timer(undisturbed / 2, worker.kill)
            killer.start()
            seconds, result = timed(call)
            in_time = killer.finished.is_set()
            killer.cancel()
        rows.append(
            {
                "Job": title,
                "Undisturbed (s)": undisturbed,
                "With a kill (s)": seconds,
                "Killed during the job": "yes" if in_time else "no",
                "Relative difference from local": f"{relative_difference(result, expected):.1e}",
            }
        )
    print_table("One of two workers killed halfway", rows, "Dask starts a new worker in its place.")


def _loopback_bytes(call: Callable[[], Any]) -> int:
    def sent() -> int:
        counters = psutil.net_io_counters(pernic=True)
        return sum(counters[name].bytes_sent for name in ("lo", "lo0") if name in counters)

    before = sent()
    call()
    return sent() - before


def traffic(options: Options, work: Work) -> None:
    rows = []
    for n_workers in (1, 2):
        with local_cluster(options, n_workers):
            work.train(1)
            short, long = (_loopback_bytes(partial(work.train, n)) for n in (1, 1 + EM_STEPS))
        rows.append(
            {
                "Workers": n_workers,
                "Per EM step (kB)": (long - short) / EM_STEPS / 1000,
                "Set-up and first step (kB)": short / 1000,
                "Features (kB)": int(work.features.lengths.sum()) * 32 * 4 / 1000,
            }
        )
    note = (
        f"All bytes on the loopback interface, for {1 + EM_STEPS} steps less those for one. They "
        "include Dask's own messages, both hops through the scheduler, and any other program's."
    )
    print_table(f"Bytes moved, {work.n_gaussians} Gaussians × 32", rows, note)


def report(options: Options) -> None:
    work = Work(options)
    if jobs := [getattr(work, name)() for name in options.only if name in JOBS]:
        speed_up(options, jobs)
    for part in (killed, traffic):
        if part.__name__ in options.only:
            part(options, work)


def main(argv: Sequence[str] | None = None) -> None:
    run(__doc__, (*JOBS, "killed", "traffic"), report, argv, folders=["speech"])


if __name__ == "__main__":
    main()
