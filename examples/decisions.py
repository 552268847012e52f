"""Errors of the decision calls in places that training never had: a table of docs/accuracy.md.

Usage: python examples/decisions.py FOLDER [--only NAME ...] [--room FILE]

The audio must be mono, at 16 kHz. Each recipe is trained on the folder's *-train.csv and tried on
each *-test.csv. The first of those is also tried with every recording changed, enrolments and
tests alike.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal
from _script import run

import spkverif as sv
from spkverif.base.models import embed, scorer_of
from spkverif.containers.bundles import take_rows

RECIPES = {
    "load_pretrained()": None,
    "default()": sv.recipes.default,
    "ivector_plda()": sv.recipes.ivector_plda,
    **{f"hkpolyu({n})": partial(sv.recipes.hkpolyu, n) for n in (1, 2, 3)},
    **{name: partial(sv.recipes.hkpolyu_member, name) for name in sv.recipes.HKPOLYU_MEMBERS},
}
RATE, FALSE_ALARM = 16000, 0.01
N_LONE, N_GALLERIES, N_TESTS, N_NAMED, N_PAIRS, N_UNLABELLED = 60, 30, 100, 30, 60, 100


def scaled(sound: np.ndarray, speech: np.ndarray, decibels: float) -> np.ndarray:
    return sound * (speech.std() / sound.std() * 10 ** (decibels / 20))


def changes(room: Path | None) -> Iterator[tuple[str, Callable[[np.ndarray], np.ndarray]]]:
    noise = np.random.default_rng(0).standard_normal

    def waiting(waveform: np.ndarray) -> np.ndarray:
        spoken = waveform[: 3 * RATE]
        whole = np.pad(spoken, int(3.5 * RATE))
        return whole + scaled(scipy.signal.lfilter([1], [1, -0.9], noise(len(whole))), spoken, -35)

    yield "3 s of speech in 10 s", waiting
    yield "White noise at 10 dB", lambda w: w + scaled(noise(len(w)), w, -10)
    line = scipy.signal.butter(6, [300, 3400], "bandpass", fs=RATE, output="sos")
    yield "Telephone band", lambda w: scipy.signal.sosfilt(line, w)
    if room:
        echo = sv.read_audio(room)[0]
        yield "A room", lambda w: scaled(scipy.signal.oaconvolve(w, echo)[: len(w)], w, 0)


def holding(table: pd.DataFrame, waveforms) -> pd.DataFrame:
    """The table with this audio, less the recordings in which there is no speech."""
    corpus = table[["speaker", "session", "gender"]].reset_index(drop=True)
    corpus["path"] = [(np.asarray(waveform, np.float32), RATE) for waveform in waveforms]
    try:
        sv.FrontEnd(sv.MFCC(1)).fit_transform(corpus)
    except sv.NoSpeechError as error:
        return corpus.drop(index=error.rows).reset_index(drop=True)
    return corpus


def decoded(path: Path) -> pd.DataFrame:
    """A table's audio in memory, since compressed files would be decoded at every use."""
    table = sv.read_corpus(path)
    return holding(table, (sv.read_audio(file)[0] for file in table.path))


def corpora(tables: list[Path], room: Path | None) -> Iterator[tuple[str, pd.DataFrame]]:
    first = decoded(tables[0])
    yield tables[0].stem, first
    yield from ((path.stem, decoded(path)) for path in tables[1:])
    for name, change in changes(room):
        yield name, holding(first, (change(waveform) for waveform, _ in first.path))
    sessions = first.groupby(["speaker", "session"], sort=False)
    joined = (np.concatenate([waveform for waveform, _ in own]) for _, own in sessions.path)
    yield "Each session joined", holding(sessions.head(1), joined)


def unless_refused(call: Callable, *arguments, **options):
    try:
        return call(*arguments, **options)
    except ValueError as error:
        if "adapt" not in str(error):
            raise
        return None


def errors(model, corpus: pd.DataFrame, n_people: int, n_draws: int) -> dict[str, float]:
    """Enrol people from one recording each, and count the errors at a setting of 1%."""
    random, embedded = np.random.default_rng(n_people), embed(model, corpus)
    counted = {name: [] for name in ("false alarms", "misses", "named", "refused")}
    for _ in range(n_draws):
        mixed = corpus.sample(frac=1, random_state=random)
        people = mixed.groupby("speaker").head(1)[:n_people].sort_values("speaker")
        staff = sv.enroll(model, people, people.speaker)
        thresholds = unless_refused(sv.decision_thresholds, staff, false_alarm=FALSE_ALARM)
        counted["refused"].append(thresholds is None)
        if thresholds is None:
            continue
        is_enrolled = mixed.speaker.isin(people.speaker)
        strangers = mixed[~is_enrolled]
        tests = pd.concat([strangers[:N_TESTS], mixed[is_enrolled].groupby("speaker").head(8)])
        # As `staff.transform(tests)`, without reading the same audio again for each draw.
        scorer, rows = scorer_of(staff), corpus.index.get_indexer(tests.index)
        passes = scorer.score_speakers(take_rows(embedded, rows), scorer.speakers_) >= thresholds
        speaker, session, gender = (
            tests[column].to_numpy()[:, None] == people[column].to_numpy()
            for column in ("speaker", "session", "gender")
        )
        counted["false alarms"].extend(passes[gender & ~speaker.any(axis=1, keepdims=True)])
        counted["misses"].extend(~passes[speaker & ~session])
        if n_people > 1:
            counted["named"].extend(pd.notna(sv.identify(staff, strangers[:N_NAMED], FALSE_ALARM)))
    return {name: 100 * np.mean(own) if own else np.nan for name, own in counted.items()}


def compared(model, corpus: pd.DataFrame) -> float:
    """The Cllr of `compare` on some pairs of either kind, as far as it answers."""
    trials = sv.evaluate(model, corpus.assign(id=corpus.index.astype(str))).trials
    pairs = trials.sample(frac=1, random_state=0).groupby("target").head(N_PAIRS)
    sides = (corpus.loc[pairs[side].astype(int)] for side in ("model", "test"))
    ratios = unless_refused(sv.compare, model, *sides)
    return np.nan if ratios is None else sv.cllr(pairs.target, ratios)


def adapting(model, corpus: pd.DataFrame) -> dict[str, float]:
    """Adapt on either half of the speakers, and try the other half."""
    is_first = corpus.groupby("gender").speaker.transform(lambda s: s.factorize()[0] % 2 == 0)
    halves = []
    for known, new in (
        (corpus[is_first], corpus[~is_first]),
        (corpus[~is_first], corpus[is_first]),
    ):
        unlabelled = known.sample(min(N_UNLABELLED, len(known)), random_state=0)
        adapted = sv.adapt(model, unlabelled[["path", "gender"]])
        costs = [sv.evaluate(either, new).min_dcf for either in (model, adapted)]
        halves.append(errors(adapted, new, 1, N_LONE // 2) | dict(enumerate(costs)))
    return pd.DataFrame(halves).mean().to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--first", default="books-test", help="the table to change")
    parser.add_argument("--room", type=Path, help="an impulse response at 16 kHz")
    options = parser.parse_args()
    if any(RECIPES[name] for name in options.only):
        training = pd.concat(map(decoded, sorted(options.folder.glob("*-train.csv"))))
    tables = sorted(options.folder.glob("*-test.csv"), key=lambda p: (p.stem != options.first, p))
    models = {
        name: RECIPES[name]().fit(training, training.speaker)
        if RECIPES[name]
        else sv.load_pretrained()
        for name in options.only
    }
    warnings.filterwarnings("ignore", "(?s).*no speech")

    print(
        "| Recipe | Audio | Six: false alarms | Named | Misses | One: false alarms | Misses "
        "| Refused | Adapted: false alarms | Misses | minDCF before, after | `compare` Cllr |"
    )
    print("|---" * 12 + "|")
    for place, corpus in corpora(tables, options.room):
        for name, model in models.items():
            six, one = errors(model, corpus, 6, N_GALLERIES), errors(model, corpus, 1, N_LONE)
            adapted = adapting(model, corpus)
            if six["refused"] or adapted["refused"]:
                print(f"Refused: {six['refused']}% of six, {adapted['refused']}% after adapt")
            rates = [six[kind] for kind in ("false alarms", "named", "misses")]
            rates += [one[kind] for kind in ("false alarms", "misses", "refused")]
            rates += [adapted[kind] for kind in ("false alarms", "misses")]
            cells = [f"`{name}`", place, *(f"{rate:.1f}" for rate in rates)]
            cells += [f"{adapted[0]:.2f}, {adapted[1]:.2f}", f"{compared(model, corpus):.2f}"]
            print("| " + " | ".join(cells).replace("nan", "–") + " |", flush=True)


if __name__ == "__main__":
    run(main)
