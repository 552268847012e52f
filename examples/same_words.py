"""How often a stranger passes by saying the enrolled words: figures of docs/accuracy.md.

Usage: python examples/same_words.py TABLE

The table has the columns path, speaker, gender and text. Each recording is enrolled alone with the
ready model, and all the others are tried against it.
"""

import argparse
from pathlib import Path

import numpy as np
from _script import run

import spkverif as sv


def acceptances(model, corpus) -> np.ndarray:
    """Whether each recording passes for each, of shape (n_tests, n_enrolled)."""
    embedded, columns = model.embed(corpus), []
    for path in corpus.path:
        alone = sv.enroll(model, path, "enrolled")
        scores = alone.score_speakers(embedded, alone.speakers_)  # `transform` would read them anew
        columns.append(scores >= sv.decision_thresholds(alone, false_alarm=0.01))
    return np.hstack(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path)
    corpus = sv.read_corpus(parser.parse_args().table)
    speaker, gender, text = (
        corpus[column].to_numpy()[:, None] == corpus[column].to_numpy()
        for column in ("speaker", "gender", "text")
    )
    unwary = sv.load_pretrained()
    unwary.estimator_.wording_coef_ = 0 * unwary.estimator_.wording_coef_
    print("| Model | False alarms, same words | Other words | Misses, other words |")
    print("|---" * 4 + "|")
    for name, model in {"Ready": sv.load_pretrained(), "Without `wording`": unwary}.items():
        passes, impostor = acceptances(model, corpus), gender & ~speaker
        errors = passes[impostor & text], passes[impostor & ~text], ~passes[speaker & ~text]
        print(f"| {name} |", *(f"{100 * own.mean():.1f} |" for own in errors))


if __name__ == "__main__":
    run(main)
