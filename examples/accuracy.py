"""Accuracy and calibration of every recipe: the tables of docs/accuracy.md.

Usage: python examples/accuracy.py SPEECH_FOLDER [--only NAME ...]

The folder holds background.csv, on which everything is trained, and eval.csv.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _script import run

import spkverif as sv
from spkverif import recipes

SYSTEMS = {
    "default()": recipes.default,
    "gmm_svm()": recipes.gmm_svm,
    "smap_voting()": recipes.smap_voting,
    "ivector_plda()": recipes.ivector_plda,
    **{f"hkpolyu({n})": partial(recipes.hkpolyu, n) for n in (1, 2, 3)},
    **{name: partial(recipes.hkpolyu_member, name) for name in recipes.HKPOLYU_MEMBERS},
    "JSF, channel factors": partial(recipes.hkpolyu_member, "JSF", jsf_factors="channel"),
}
UNCALIBRATED = ("gmm_svm()", "smap_voting()")
N_DRAWS = 8


def false_alarms(model, corpus: pd.DataFrame, n_recordings: int) -> tuple[float, float]:
    """The rates of `verify` and `identify` at a 1% setting, with half of the speakers enrolled."""
    random = np.random.default_rng(0)
    verified, identified = [], []
    for _ in range(N_DRAWS):
        known = corpus.speaker.isin(random.permutation(corpus.speaker.unique())[::2])
        shuffled, strangers = corpus[known].sample(frac=1, random_state=random), corpus[~known]
        enrolment = shuffled.groupby("speaker").head(n_recordings)
        staff = sv.enroll(model, enrolment, enrolment.speaker)
        accepted = staff.transform(strangers) >= sv.decision_thresholds(staff, false_alarm=0.01)
        genders = enrolment.groupby("speaker").gender.first()[staff.classes_].to_numpy()
        verified.append(accepted[strangers.gender.to_numpy()[:, None] == genders].mean())
        identified.append(pd.notna(sv.identify(staff, strangers, false_alarm=0.01)).mean())
    return np.mean(verified), np.mean(identified)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech", type=Path)
    parser.add_argument("--only", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    options = parser.parse_args()
    background = sv.read_corpus(options.speech / "background.csv")
    held_out = sv.read_corpus(options.speech / "eval.csv")

    decisions = [
        "\n| System | verify, 1 | verify, 5 | identify, 1 | identify, 5 |",
        "|---" * 5 + "|",
    ]
    print("| System | EER % | minDCF | Cllr | minCllr | Seconds |\n" + "|---" * 6 + "|")
    for name in options.only:
        start = time.perf_counter()
        model = SYSTEMS[name]().fit(background, background.speaker)
        result = sv.evaluate(model, held_out)
        seconds = time.perf_counter() - start
        eer = 100 * np.r_[result.eer, result.eer_interval]
        cllr = "" if name in UNCALIBRATED else f"{result.cllr:.3f}"
        print(
            f"| {name} | {eer[0]:.1f} ({eer[1]:.1f}–{eer[2]:.1f}) | {result.min_dcf:.3f} "
            f"({result.min_dcf_interval[0]:.2f}–{result.min_dcf_interval[1]:.2f}) | {cllr} | "
            f"{result.min_cllr:.3f} | {seconds:.0f} |",
            flush=True,
        )
        if name.endswith(")") and name not in UNCALIBRATED:
            rates = np.transpose([false_alarms(model, held_out, n) for n in (1, 5)]).ravel()
            decisions.append(f"| {name} | " + " | ".join(f"{rate:.2%}" for rate in rates) + " |")
    print("\n".join(decisions))


if __name__ == "__main__":
    run(main)
