"""Kaldi's command-line programs as peers, in the form that `_peer_calls` describes.

Their times include starting the programs and their files, as they do for Kaldi's users.
"""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from _peer_calls import RATE, kaldi_mixture_text, kaldi_text, split_ubm

N_JOBS = joblib.cpu_count()
_THREADS = f"--num-threads={N_JOBS}"
_POSTERIORS = "gmm-global-get-post --n=20 --min-post=0.025"


class Kaldi:
    """Runs Kaldi's programs in a working folder."""

    def __init__(self, installation: Path, folder: Path) -> None:
        self.folder = folder
        search_path = f"{installation / 'bin'}{os.pathsep}{os.environ['PATH']}"
        # The cores are filled by jobs and by Kaldi's own threads.
        self.environment = {**os.environ, "PATH": search_path, "OPENBLAS_NUM_THREADS": "1"}

    def run(self, *commands: str) -> None:
        """Run shell commands in turn."""
        subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", "\n".join(commands)],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            check=True,
        )

    def run_jobs(self, *commands: str) -> None:
        """Run the commands once per core, with JOB replaced by its number."""
        script = "\n".join(commands)
        jobs = [f"({script.replace('JOB', str(job))}) & job{job}=$!" for job in range(N_JOBS)]
        self.run(*jobs, *(f"wait $job{job}" for job in range(N_JOBS)))

    def write(self, name: str, lines: Iterable[str]) -> None:
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))

    def write_archive(self, name: str, arrays: Iterable[np.ndarray]) -> None:
        import kaldiio

        kaldiio.save_ark(str(self.folder / name), {_key(i): a for i, a in enumerate(arrays)})

    def write_speakers(self, speakers: Any) -> None:
        rows = pd.Series(range(len(speakers))).groupby(pd.factorize(speakers)[0])
        self.write("spk2utt", (f"s{code} {' '.join(map(_key, own))}" for code, own in rows))

    def write_mixture(self, ubm: np.ndarray) -> None:
        self.write("ubm.txt", [kaldi_mixture_text(ubm)])
        self.run("gmm-global-copy ubm.txt ubm")

    def read_numbers(self, name: str, after: str, until: str = "]") -> np.ndarray:
        """Return the numbers between two marks of a text file."""
        text = (self.folder / name).read_text().rpartition(after)[2].partition(until)[0]
        return np.array(text.replace("[", " ").split(), float)


def _key(row: int) -> str:
    return f"r{row:07}"


def _start_extractor(rank: int) -> str:
    return (
        "gmm-global-to-fgmm ubm - | "
        f"ivector-extractor-init --ivector-dim={rank} --use-weights=false - extractor"
    )


def _extractor_step(output: str) -> str:
    return (
        f"ivector-extractor-acc-stats {_THREADS} --update-variances=false --compute-auxf=false "
        "extractor ark:frames ark,s,cs:posteriors sums\n"
        f"ivector-extractor-est {_THREADS} extractor sums {output}"
    )


def _extract(extractor: str, suffix: str = "") -> str:
    return (
        f"ivector-extract {_THREADS} --compute-objf-change=false {extractor} ark:frames{suffix} "
        f"ark,s,cs:posteriors{suffix} ark:ivectors{suffix}"
    )


def em(kaldi: Kaldi, ubm: np.ndarray, frames: np.ndarray) -> Any:
    kaldi.write_mixture(ubm)
    for job, share in enumerate(np.array_split(frames, N_JOBS)):
        kaldi.write_archive(f"frames.{job}", share)

    def call() -> None:
        kaldi.run_jobs("gmm-global-acc-stats ubm ark:frames.JOB sums.JOB")
        kaldi.run(
            "gmm-global-sum-accs - sums.* | "
            "gmm-global-est --remove-low-count-gaussians=false --min-gaussian-occupancy=2 "
            "ubm - updated"
        )

    def read_means(_: None) -> np.ndarray:
        kaldi.run("gmm-global-copy --binary=false updated updated.txt")
        scaled = kaldi.read_numbers("updated.txt", "<MEANS_INVVARS>")
        return scaled / kaldi.read_numbers("updated.txt", "<INV_VARS>")

    return call, read_means


def _align(kaldi: Kaldi, ubm: np.ndarray, frames: np.ndarray, rank: int) -> None:
    kaldi.write_mixture(ubm)
    kaldi.write_archive("frames", frames)
    kaldi.run(f"{_POSTERIORS} ubm ark:frames ark:posteriors", _start_extractor(rank))


def tv(kaldi: Kaldi, ubm: np.ndarray, frames: np.ndarray, loadings: np.ndarray, **_: Any) -> Any:
    _align(kaldi, ubm, frames, loadings.shape[2])
    return lambda: kaldi.run(_extractor_step("updated")), lambda _: []


def extract(
    kaldi: Kaldi, ubm: np.ndarray, frames: np.ndarray, loadings: np.ndarray, **_: Any
) -> Any:
    import kaldiio

    _align(kaldi, ubm, frames, loadings.shape[2])

    def with_our_loadings(_: None) -> np.ndarray:
        # Kaldi keeps the means in a first factor, so this model has one more, and is not timed.
        (weights, means, variances), offset = split_ubm(ubm), 1e4
        blocks = np.dstack([means / offset, loadings * np.sqrt(variances)[..., None]])
        triangles = [[row[: i + 1] for i, row in enumerate(np.diag(1 / v))] for v in variances]
        model = [
            f"<IvectorExtractor> <w> [ ]\n<w_vec> {kaldi_text([weights])} <M> {len(blocks)}",
            *map(kaldi_text, blocks),
            "<SigmaInv>",
            *map(kaldi_text, triangles),
            f"<IvectorOffset> {offset} </IvectorExtractor>",
        ]
        kaldi.write("ours.txt", model)
        kaldi.run(_extract("ours.txt"))
        return np.array([w[1:] for _, w in kaldiio.load_ark(str(kaldi.folder / "ivectors"))])

    return lambda: kaldi.run(_extract("extractor")), with_our_loadings


def plda(kaldi: Kaldi, vectors: np.ndarray, speakers: np.ndarray) -> Any:
    kaldi.write_archive("vectors", vectors)
    kaldi.write_speakers(speakers)

    def read_variance_ratios(_: None) -> np.ndarray:
        kaldi.run("ivector-copy-plda --binary=false plda plda.txt")
        return kaldi.read_numbers("plda.txt", "[")

    command = "ivector-compute-plda --num-em-iters=10 ark:spk2utt ark:vectors plda"
    return lambda: kaldi.run(command), read_variance_ratios


def recipe(
    kaldi: Kaldi,
    background: pd.DataFrame,
    held_out: pd.DataFrame,
    trials: pd.DataFrame,
    n_gaussians: int,
    rank: int,
) -> Any:
    """From 16-bit WAV files to the scores of `trials`, with a diagonal UBM throughout."""
    corpora = {"": background, "_eval": held_out}
    for suffix, corpus in corpora.items():
        lines = [f"{_key(row)} {path}" for row, path in enumerate(corpus["path"])]
        for job, share in enumerate(np.array_split(lines, N_JOBS)):
            kaldi.write(f"audio{suffix}.{job}", share)
    kaldi.write_speakers(background["speaker"])
    keys = pd.Series(map(_key, range(len(held_out))), held_out["id"])
    kaldi.write("trials", trials["model"].map(keys) + " " + trials["test"].map(keys))

    def join(name: str) -> str:
        return f"cat {' '.join(f'{name}.{job}' for job in range(N_JOBS))} > {name}"

    def call() -> None:
        for suffix in corpora:
            kaldi.run_jobs(
                f"compute-mfcc-feats --sample-frequency={RATE} --num-ceps=20 --num-mel-bins=26 "
                f"--dither=0 --window-type=hamming scp:audio{suffix}.JOB ark:cepstra.JOB",
                "compute-vad --vad-energy-threshold=5.5 ark:cepstra.JOB ark:speech.JOB",
                "add-deltas --delta-window=2 ark:cepstra.JOB ark:- | "
                "select-voiced-frames ark:- ark,s,cs:speech.JOB ark:- | "
                "apply-cmvn-sliding --center=true --cmn-window=1000000 "
                f"ark:- ark:frames{suffix}.JOB",
            )
            kaldi.run(join(f"frames{suffix}"))
        kaldi.run(
            f"gmm-global-init-from-feats {_THREADS} --num-gauss={n_gaussians} "
            f"--num-gauss-init={n_gaussians} --num-iters=20 --num-frames=2000000 ark:frames ubm",
            _start_extractor(rank),
        )
        for suffix in corpora:
            kaldi.run_jobs(f"{_POSTERIORS} ubm ark:frames{suffix}.JOB ark:posteriors{suffix}.JOB")
            kaldi.run(join(f"posteriors{suffix}"))
        kaldi.run(
            *[_extractor_step("extractor")] * 5,
            *(_extract("extractor", suffix) for suffix in corpora),
            "ivector-mean ark:ivectors mean",
            *(
                f"ivector-subtract-global-mean mean ark:ivectors{suffix} ark:- | "
                f"ivector-normalize-length ark:- ark:unit{suffix}"
                for suffix in corpora
            ),
            "ivector-compute-plda ark:spk2utt ark:unit plda",
            "ivector-plda-scoring plda ark:unit_eval ark:unit_eval trials scores",
        )

    return call, lambda _: np.loadtxt(kaldi.folder / "scores", usecols=2)
