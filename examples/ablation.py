"""What each part of `recipes.default()` contributes.

Usage: python examples/ablation.py SPEECH_FOLDER

The folder holds background.csv, on which everything is trained, and eval.csv.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from _script import run

import spkverif as sv


def in_every_stream(**settings) -> sv.Augmented:
    model = sv.recipes.default()
    for _, stream in model.estimator.estimators:
        stream.set_params(**settings)
    return model


def variants() -> Iterator[tuple[str, object]]:
    yield "No copies at all", sv.recipes.default().estimator
    yield "No speed copies", sv.recipes.default().set_params(speeds=())
    yield "No channel copies", sv.recipes.default().set_params(n_channels=0)
    yield "NAP without the occupancies", in_every_stream(occupancynap__weight=0)
    yield "Full mean subtraction", in_every_stream(frontend__normalize=sv.CMN())
    yield "No S-norm", in_every_stream(snorm=sv.CosineScorer())


def print_row(name: str, result: sv.Result, reference: sv.Result) -> None:
    low, high = (result.resampled - reference.resampled).quantile([0.025, 0.975]).to_numpy()
    print(
        f"| {name} | {100 * (result.eer - reference.eer):+.1f} "
        f"({100 * low[0]:+.1f}, {100 * high[0]:+.1f}) | "
        f"{result.min_dcf - reference.min_dcf:+.3f} ({low[1]:+.3f}, {high[1]:+.3f}) |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech", type=Path)
    folder = parser.parse_args().speech
    background, held_out = (sv.read_corpus(folder / f"{n}.csv") for n in ("background", "eval"))
    default = sv.recipes.default().fit(background, background.speaker)
    full = sv.evaluate(default, held_out)

    print("| Change | EER points | minDCF |\n|---|---|---|")
    fusion = default.estimator_
    streams = {name: sv.evaluate(m, held_out) for name, m in fusion.named_estimators_.items()}
    terms = np.array([r.trials.score for r in streams.values()]) * fusion.coef_[:, None]
    for (name, alone), term in zip(streams.items(), terms, strict=True):
        print_row(f"Only the stream `{name}`", alone, full)
        print_row(f"Without the stream `{name}`", full.rescored(terms.sum(axis=0) - term), full)
    for name, model in variants():
        print_row(name, sv.evaluate(model.fit(background, background.speaker), held_out), full)


if __name__ == "__main__":
    run(main)
