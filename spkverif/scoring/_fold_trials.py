"""The trials of held-out speakers, scored by each member of an ensemble."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..base.models import Memo, embed, map_sharing, run_steps, scorer_of, split
from ..base.scorer import Scorer
from ..base.wrapper import condition_columns
from ..compose.reading import reading_once
from ..compose.steps import parts_of
from ..containers.bundles import Bundle, take_rows
from ..containers.data import take
from ..containers.speech import speech_seconds
from ..labels.conditions import conditions_of
from ..labels.speakers import Groups
from ..trials.rule import Pairs, all_pairs, codes
from ._lengths import Resizing, seconds_in_frames

ENROLLMENT_SIZES = (2, 3, 5, 10, 20)
_MAX_TRIALS_PER_FOLD = 300_000
_MAX_SIDE = 400  # recordings on either side of the trials that compare enrolment sizes
_MIN_SPEAKERS_PER_SIZE = 5


@dataclass(frozen=True, eq=False)
class FoldTrials:
    """One fold's trials. Its `pairs` name rows of the whole training set."""

    pairs: Pairs
    scores: np.ndarray  # (n_pairs, n_members)
    seconds: np.ndarray  # (n_pairs, 2) of speech in the enrolment and in the test
    #: By size: how many speakers have that many recordings, and the non-target scores of those
    #: recordings enrolled together and one by one, each (n_trials, n_members).
    by_size: dict[int, tuple[int, np.ndarray, np.ndarray]]


def _enrollment_sets(keys: np.ndarray, sessions: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each size, and sets of that many rows with one key, of shape (n_sets, size)."""
    order = np.lexsort((sessions, keys))
    ranks = pd.Series(order).groupby(keys[order]).cumcount().to_numpy()
    for size in ENROLLMENT_SIZES:
        ends = np.flatnonzero(ranks % size == size - 1)
        ends = ends[np.argsort(ranks[ends], kind="stable")][: _MAX_SIDE // size]
        if len(ends):
            yield size, order[ends[:, None] - np.arange(size)]


def embed_each(models: list[Any], inputs: list[Any]) -> tuple[tuple[Bundle, ...], np.ndarray]:
    """Embed each model's input. Also returns the seconds of speech, of shape (n_recordings,)."""
    seconds: list[np.ndarray] = []  # by the first model that knows them

    def embed_one(model: Any, X: Any, memo: Memo) -> Bundle:
        embedded = embed(model, X, memo)
        if not seconds:
            own = speech_seconds(run_steps(split(model)[0], X, memo))
            own = seconds_in_frames(X) if np.isnan(own).all() else own
            seconds.extend([] if np.isnan(own).all() else [own])
        return embedded

    firsts = [parts_of(m)[0] for m, X in zip(models, inputs, strict=True) if X is inputs[0]]
    with reading_once(firsts, inputs[0]):
        embedded = tuple(map_sharing(embed_one, models, inputs, fitted=True))
    return embedded, seconds[0] if seconds else np.full(len(inputs[0]), np.nan)


def _score_alone(
    models: list[Any], inputs: list[Any], names: np.ndarray, pairs: Pairs
) -> tuple[list[tuple[Scorer, Bundle, Bundle]], np.ndarray, np.ndarray]:
    """Enrol each row alone. Returns (scorer, rows, speakers) by member, scores and seconds."""
    embedded, seconds = embed_each(models, inputs)
    members = [
        (scorer, z, scorer.enroll_speakers(z, Groups.one_each(names)))
        for scorer, z in zip(map(scorer_of, models), embedded, strict=True)
    ]
    scores = [scorer._score_pairs(z, each, pairs.test, pairs.model) for scorer, z, each in members]
    return members, np.column_stack(scores), seconds[np.c_[pairs.model, pairs.test]]


def score_resized(
    models: list[Any], inputs: list[Any], X: Any, names: np.ndarray, resizing: Resizing
) -> FoldTrials:
    """Score the trials among the pieces of `resizing`, which `inputs` hold for each model."""
    firsts = resizing.firsts
    is_joined = np.array([len(sources) > 1 for sources in resizing.sources])
    pairs = all_pairs(take(X, firsts), names[firsts])
    overlap = (firsts[pairs.model] == firsts[pairs.test]) | is_joined[pairs.model]
    pairs = pairs[~(pairs.target & (overlap | is_joined[pairs.test]))]
    return FoldTrials(pairs, *_score_alone(models, inputs, names[firsts], pairs)[1:], {})


def score_fold(
    models: list[Any], inputs: list[Any], X: Any, names: np.ndarray, rows: np.ndarray
) -> FoldTrials:
    """Score the trials among `rows` of `X`. `inputs` are those rows as each model takes them."""
    X, names = take(X, rows), names[rows]
    pairs = all_pairs(X, names, _MAX_TRIALS_PER_FOLD)
    members, scores, seconds = _score_alone(models, inputs, names, pairs)

    columns = sorted({column for model in models for column in condition_columns(model)})
    keys = pd.Series(list(zip(names, conditions_of(models[0], X, columns), strict=True)))
    tests = np.unique(np.linspace(0, len(rows) - 1, _MAX_SIDE).astype(int))
    genders, by_size = codes(X, "gender"), {}
    for size, sets in _enrollment_sets(keys.factorize()[0], codes(X, "session")):
        firsts = sets[:, 0]
        groups = Groups(np.repeat(np.arange(len(sets)), size), names[firsts])
        wanted = (names[tests, None] != names[firsts]) & (genders[tests, None] == genders[firsts])
        together, alone = [], []
        for scorer, z, each in members:
            tested = take_rows(z, tests)
            pooled = scorer.enroll_speakers(take_rows(z, sets.ravel()), groups)
            together.append(scorer.score_speakers(tested, pooled)[wanted])
            singly = scorer.score_speakers(tested, take_rows(each, sets.ravel()))
            alone.append(singly[wanted.repeat(size, axis=1)])
        by_size[size] = (len(set(groups.names)), np.column_stack(together), np.column_stack(alone))
    placed = replace(pairs, model=rows[pairs.model], test=rows[pairs.test])
    return FoldTrials(placed, scores, seconds, by_size)


def joined(folds: list[FoldTrials]) -> tuple[Pairs, np.ndarray, np.ndarray]:
    """Return the pairs, scores and seconds of all folds."""
    fields = zip(*(vars(fold.pairs).values() for fold in folds), strict=True)
    scores, seconds = [fold.scores for fold in folds], [fold.seconds for fold in folds]
    return Pairs(*map(np.concatenate, fields)), np.vstack(scores), np.vstack(seconds)


@dataclass(frozen=True, eq=False)
class SizeCorrection:
    """Maps scores of speakers with several recordings onto the scale of those with one.

    It lines up the middle and the upper tail of the non-target scores, so that one threshold
    gives one false-alarm rate. Sizes in between are interpolated, and larger ones extrapolated.
    """

    sizes: np.ndarray  # (n_sizes,), from 1
    scales: np.ndarray  # (n_sizes, n_members)
    shifts: np.ndarray  # (n_sizes, n_members)

    @classmethod
    def none(cls, n_members: int) -> SizeCorrection:
        """Leave all scores as they are."""
        return cls(np.array([1]), np.ones((1, n_members)), np.zeros((1, n_members)))

    @classmethod
    def learn(cls, folds: list[FoldTrials]) -> SizeCorrection:
        """Compare the same recordings enrolled together and alone."""
        n_members = folds[0].scores.shape[1]
        sizes, scales, shifts = [1], [np.ones(n_members)], [np.zeros(n_members)]
        for size in ENROLLMENT_SIZES:
            parts = [fold.by_size[size] for fold in folds if size in fold.by_size]
            if sum(part[0] for part in parts) < _MIN_SPEAKERS_PER_SIZE:
                break
            together, alone = (np.vstack([part[k] for part in parts]) for k in (1, 2))
            if len(together) < 20:
                break
            levels = [0.5, np.clip(1 - 30 / len(together), 0.85, 0.99)]
            (middle, tail), (aim_middle, aim_tail) = (
                np.quantile(scores, levels, axis=0) for scores in (together, alone)
            )
            vary = (tail > middle) & (aim_tail > aim_middle)
            scale = np.divide(aim_tail - aim_middle, tail - middle, np.ones(n_members), where=vary)
            sizes.append(size)
            scales.append(scale)
            shifts.append(aim_middle - scale * middle)
        return cls(np.array(sizes), np.array(scales), np.array(shifts))

    def apply(self, member: int, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Correct one member's scores (n_tests, n_speakers) for the speakers' sizes."""
        if sizes.max(initial=1) == 1:
            return scores.astype(float, copy=False)
        # Lines in 1 / size; the one from the first size through the last goes on to 1 / size = 0.
        nodes, onward = np.append(-1 / self.sizes, 0), 1 + 1 / max(1, self.sizes[-1] - 1)
        log_scale, shift = (
            np.interp(-1 / sizes, nodes, np.append(known, onward * known[-1]))
            for known in (np.log(self.scales[:, member]), self.shifts[:, member])
        )
        return scores * np.exp(log_scale) + shift
