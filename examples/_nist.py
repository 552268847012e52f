"""What the two NIST scripts share: reading a task, scoring it, and printing its figures."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn.pipeline import Pipeline

import spkverif as sv
from spkverif.recipes import HKPOLYU_CHANNELS

IDS = ["model", "test"]


def make_parser(description: str | None, scores: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("disc", type=Path, help="the folder that holds train/ and trials/")
    add("background", help="a corpus table of other speakers, to train on")
    add("--key", type=Path, help="the trial key")
    add("--train-audio", type=Path, help="where to look for enrolment audio (default: disc)")
    add("--test-audio", type=Path, help="where to look for test audio (default: disc)")
    add("--scores", type=Path, default=scores, help="the file to write (default: %(default)s)")
    add("--results", type=Path, help="also write a result file in NIST's format")
    add("--components", type=int, default=512, help="Gaussians per UBM (default: %(default)s)")
    add("--cache", help="a folder to keep the features in, instead of memory")
    return parser


@dataclass
class Task:
    """Everything that can be read and checked before the training."""

    background: pd.DataFrame
    corpus: pd.DataFrame  # enrolment and test recordings
    enrollment: dict[str, list[str]]
    trials: pd.DataFrame
    key: pd.DataFrame | None

    @classmethod
    def read(cls, options: argparse.Namespace, training_lists: list[Path], index: Path) -> Task:
        trials = sv.read_trials(index)
        enrollment = {m: ids for p in training_lists for m, ids in sv.read_enrollment(p).items()}
        if unknown := sorted(set(trials.model) - enrollment.keys()):
            raise ValueError(f"{index} has models that no training list has, such as {unknown[0]}.")
        key = None if options.key is None else read_key(options.key, trials)

        parts = [
            sv.read_corpus(p, root=options.train_audio or options.disc) for p in training_lists
        ]
        parts.append(sv.read_corpus(index, root=options.test_audio or options.disc))
        # A .trn's "speaker" is the model, and one person has several: only the key knows targets.
        corpus = pd.concat(parts).drop(columns="speaker").drop_duplicates("id", ignore_index=True)
        background = sv.read_corpus(options.background)
        if "speaker" not in background:
            raise ValueError(f"{options.background} needs a 'speaker' column.")
        outputs = filter(None, (options.scores, options.results))
        for path in (*corpus.path, *background.path, *(file.parent for file in outputs)):
            if not os.path.exists(path):
                raise FileNotFoundError(f"{path} does not exist, so nothing was trained.")
        return cls(background, corpus, enrollment, trials, key)

    def check_conditions(self, columns: list[str]) -> None:
        """Refuse a background that would leave some of the task's models without a system."""
        if columns := [column for column in columns if column in self.background]:
            enrolled = self.corpus.id.isin([i for ids in self.enrollment.values() for i in ids])
            kinds = {name: kind for kind, names in HKPOLYU_CHANNELS.items() for name in names}
            needed, given = (
                set(table[columns].replace({"channel": kinds}).itertuples(index=False, name=None))
                for table in (self.corpus[enrolled], self.background)
            )
            if lacking := needed - given:
                raise ValueError(
                    f"The task has models whose {' and '.join(columns)} is "
                    f"{', '.join(map(str, min(lacking, key=str)))}, but the background has no such "
                    "recordings. Add some, or remove the column from the background."
                )

    def score(self, model: Pipeline, options: argparse.Namespace, **layout) -> pd.DataFrame | None:
        """Train, and write the scores of all trials. Returns those with a key, if there is one.

        `layout` holds the arguments of `write_scores` for NIST's result file.
        """
        print(f"Training on {len(self.background):,} recordings.", flush=True)
        model.set_params(frontend__cache=options.cache)
        model.fit(self.background, self.background.speaker)
        result = sv.evaluate(model, self.corpus, trials=self.trials, enrollment=self.enrollment)
        sv.write_scores(result, options.scores)
        if options.results:
            sv.write_scores(result, options.results, **layout)
        print(f"Wrote {len(self.trials):,} scores to {options.scores}.")
        if self.key is None:
            print("Error rates need the key: pass --key.")
            return None
        keyed = result.trials.merge(self.key, on=IDS)
        if n_left_out := len(self.trials) - len(keyed):
            print(f"The figures leave out {n_left_out:,} trial(s) that the key does not score.")
        return keyed


def read_key(path: Path, trials: pd.DataFrame) -> pd.DataFrame:
    """Return the key's rows for `trials`. A key may cover other tasks too."""
    key = sv.read_trials(path)
    if "target" not in key:
        raise ValueError(f"{path} is no key: it does not say which trials are targets.")
    key = key[key.scored] if "scored" in key else key
    key = key.drop(columns="gender", errors="ignore").merge(trials[IDS], on=IDS)
    key = key.drop_duplicates([*IDS, "target"])
    if len(twice := key[key.duplicated(IDS)]):
        raise ValueError(f"{path} has both answers for the trial {' '.join(twice[IDS].iloc[0])}.")
    if key.target.nunique() < 2:
        raise ValueError(
            f"{path} lacks target or non-target trials of this task. Is it the key of another?"
        )
    return key


def print_figures(
    trials: pd.DataFrame, subsets: dict[str, pd.Series], cost: sv.Cost, threshold: float
) -> None:
    """Print a row for all trials, each gender and each subset. DCF is taken at `threshold`."""
    parts = {"all": trials, "male": trials.query("gender == 'm'")}
    parts["female"] = trials.query("gender == 'f'")
    parts |= {name: trials[chosen] for name, chosen in subsets.items()}
    print(f"{'':12}{'targets':>9}{'others':>9}{'EER %':>8}{'minDCF':>8}{'DCF':>8}")
    for name, part in parts.items():
        target, score = part.target, part.score
        row = f"{name:12}{target.sum():9}{(~target).sum():9}"
        if target.nunique() == 2:
            dcf = cost.dcf((score[target] < threshold).mean(), (score[~target] >= threshold).mean())
            row += f"{100 * sv.eer(target, score):8.2f}{sv.min_dcf(target, score, cost):8.3f}"
            row += f"{dcf:8.3f}"
        print(row)
