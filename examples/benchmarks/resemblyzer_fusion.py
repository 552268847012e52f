"""Resemblyzer beside the ready model and `default()`, and fused: tables of docs/ready-model.md.

Usage: python examples/benchmarks/resemblyzer_fusion.py FOLDER

The folder is as for examples/decisions.py. It needs `pip install resemblyzer`, which brings
PyTorch and the network's weights.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal
import soxr
from _timing import timed
from resemblyzer import VoiceEncoder, preprocess_wav
from sklearn.pipeline import make_pipeline

import spkverif as sv

sys.path.insert(0, str(Path(__file__).parents[1]))
from decisions import N_GALLERIES, RATE, decoded, errors  # noqa: E402

ENCODER = VoiceEncoder("cpu", verbose=False)
LINE = scipy.signal.butter(6, [300, 3400], "bandpass", fs=RATE, output="sos")


def resemblyzer(waveform: np.ndarray) -> np.ndarray:
    trimmed = preprocess_wav(waveform)
    return ENCODER.embed_utterance(trimmed if len(trimmed) else waveform)


def on_the_telephone(corpus: pd.DataFrame) -> pd.DataFrame:
    """The telephone band at 8 kHz, with the noise of 8-bit mu-law."""

    def call(waveform: np.ndarray) -> tuple[np.ndarray, int]:
        narrow = soxr.resample(scipy.signal.sosfilt(LINE, waveform), RATE, 8000)
        levels = np.round(127 * np.log1p(255 * np.abs(narrow / np.abs(narrow).max())) / np.log(256))
        return (np.sign(narrow) * np.expm1(levels / 127 * np.log(256)) / 512).astype("f4"), 8000

    return corpus.assign(path=[call(waveform) for waveform, _ in corpus.path])


def in_three_bands(model, corpus: pd.DataFrame) -> list[sv.Result]:
    """Wide-band trials, the same on the telephone, and with only their tests on the telephone."""
    wide = corpus.assign(id=corpus.index.astype(str))
    calls = on_the_telephone(wide).assign(id="call " + wide.id)
    first = sv.evaluate(model, wide)
    trials = first.trials[["model", "test", "target"]].astype({"model": str, "test": str})
    trials["test"] = "call " + trials.test
    both = pd.concat([wide, calls], ignore_index=True)
    return [first, sv.evaluate(model, calls), sv.evaluate(model, both, trials=trials)]


def cell(result: sv.Result) -> str:
    return f"{100 * result.eer:.1f} / {result.min_dcf:.3f}"


def recordings_per_second(call, waveforms: list[np.ndarray]) -> float:
    call(waveforms[0])
    start = time.perf_counter()
    for waveform in waveforms[1:]:
        call(waveform)
    return (len(waveforms) - 1) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder for the embeddings")
    parser.add_argument("--only", choices=["speed", "ready", "fusion"])
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "(?s).*no speech")
    tests = {path.stem: decoded(path) for path in sorted(options.folder.glob("*-test.csv"))}
    embedder = sv.Embedder(resemblyzer, sample_rate=RATE, cache=options.cache)
    network, ready = make_pipeline(embedder, sv.CosineScorer(center=False)), sv.load_pretrained()

    if options.only in (None, "speed"):
        long = [w[: 10 * RATE] for t in tests.values() for w, _ in t.path if len(w) >= 10 * RATE]
        staff = sv.enroll(ready, [(waveform, RATE) for waveform in long[-6:]], range(6))
        ours = recordings_per_second(lambda w: sv.verify(staff, (w, RATE), 0), long[:100])
        theirs = recordings_per_second(resemblyzer, long[:100])
        batch = [(waveform, RATE) for waveform in long[:100]]
        at_once = len(batch) / timed(sv.verify, staff, batch, 0)[0]
        print(
            f"Recordings of 10 s per second: verify {ours:.1f} one by one and {at_once:.1f} in a "
            f"batch, Resemblyzer {theirs:.1f}"
        )

    if options.only in (None, "ready"):
        print("| Corpus | Model | Wide-band | Women | Men | Telephone | One of each |")
        for name, corpus in tests.items():
            for label, model in (("Ready", ready), ("Resemblyzer", network)):
                wide, *others = in_three_bands(model, corpus)
                genders = [sv.evaluate(model, own) for _, own in corpus.groupby("gender")]
                cells = map(cell, [wide, *genders, *others])
                print(f"| {name} | {label} | {' | '.join(cells)} |", flush=True)

    if options.only in (None, "fusion"):
        training = pd.concat(map(decoded, sorted(options.folder.glob("*-train.csv"))))
        fusion = sv.LinearFusion([("default", sv.recipes.default()), ("network", network)])
        fusion.fit(training, training.speaker)
        print("| Corpus | default() | Resemblyzer | Fused | Six: false alarms | Named | Misses |")
        for name, corpus in tests.items():
            cells = [cell(sv.evaluate(model, corpus)) for model in (*fusion.estimators_, fusion)]
            six = errors(fusion, corpus, 6, N_GALLERIES)
            cells += [f"{six[kind]:.1f}" for kind in ("false alarms", "named", "misses")]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
