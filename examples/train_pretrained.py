"""Build the model that `spkverif.load_pretrained` returns. See docs/ready-model.md."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from _script import run

import spkverif as sv


def round_large_arrays(model: sv.Augmented) -> None:
    """Round to float16, which a model file then stores in half the space."""
    for stream in model.estimator_.estimators_:
        for axes in (stream["occupancynap"].components_, stream["snorm"]._cohort_tests):
            axes[...] = axes.astype(np.float16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path, help="tables or folders, wide-band")
    parser.add_argument("--noises", nargs="+", type=Path, help="recordings without speech")
    parser.add_argument("--rooms", nargs="+", type=Path, help="impulse responses")
    parser.add_argument("--gaussians", type=int, default=128, help="per stream")
    parser.add_argument("--out", type=Path, default=Path("model.skops"))
    options = parser.parse_args()

    corpus = pd.concat(map(sv.read_corpus, options.corpora), ignore_index=True)
    model = sv.recipes.default(options.gaussians)
    model.set_params(noises=options.noises, rooms=options.rooms).fit(corpus, corpus.speaker)
    model.set_params(noises=None, rooms=None)  # the file would otherwise hold their paths
    round_large_arrays(model)
    sv.save(sv.unenroll(model, model.classes_), options.out)
    print(f"Wrote {options.out}: {options.out.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    run(main)
