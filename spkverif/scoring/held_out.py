"""The base class of scorers that learn from the trials of held-out speakers."""

import copy
import warnings
from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from pandas.api.types import is_list_like
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._compute.progress import progress
from ..base.models import (
    fit_background,
    map_sharing,
    scorer_of,
    with_speakers,
)
from ..base.tags import StepTags
from ..base.wrapper import Composite
from ..compose.callers import warn_caller
from ..compose.reading import reading_once
from ..containers.bundles import Bundle
from ..containers.data import take
from ..containers.speech import speech_seconds
from ..containers.state import State
from ..labels.speakers import Groups, identities, original_rows, training_rows
from ..trials.folds import SpeakerKFold
from ..trials.rule import Pairs, check_unseen, warn_without_sessions
from ._fold_trials import FoldTrials, SizeCorrection, embed_each, joined, score_fold, score_resized
from ._heads import fit_heads
from ._lengths import LengthCorrection, SeparateCorrections

_ENOUGH_SPEAKERS = 10
_ENOUGH_TARGETS = 100


def _take_each(inputs: list[Any], rows: np.ndarray) -> list[Any]:
    """Choose rows, once for members that share an input."""
    taken = {id(X): take(X, rows) for X in inputs}
    return [taken[id(X)] for X in inputs]


def _fit_each(
    models: list[Any], inputs: list[Any], y: np.ndarray, keep: int | slice = slice(None)
) -> list[Any]:
    """Give the part `keep` of what `fit_background` does, and let the rest go at once."""
    return map_sharing(
        lambda m, X, memo: fit_background(m, X, y, memo)[keep], models, inputs, fitted=False
    )


def _fit_and_release(models: list[Any], inputs: list[Any], y: np.ndarray) -> list[Any]:
    """As `_fit_each`, but take each input out of `inputs` once its members are fitted."""
    keys, fitted = list(map(id, inputs)), [None] * len(models)
    for key in dict.fromkeys(keys):
        own = [k for k, other in enumerate(keys) if other == key]
        results = _fit_each([models[k] for k in own], [inputs[k] for k in own], y)
        for k, result in zip(own, results, strict=True):
            fitted[k], inputs[k] = result, None
    return fitted


class HeldOutScorer(Composite):
    """Combines its members' scores by a rule learnt on speakers whom they had not seen.

    The members are fitted once per fold and once on everything. Equal leading steps are fitted
    and run once for all members, and once for all folds too if they are tagged
    ``reads_audio`` or ``shared_by_folds``, as `FrontEnd` and `GMMUBM` are.
    A subclass writes `_unfitted`, `_learn` and `_combine`.
    """

    step_tags = StepTags(holds_out=True)
    _saved = State(
        {"_size_correction": "size_correction", "_length_correction": "length_correction"}
    )
    cv: Any
    train_on: str | None
    refit_ubm = False
    estimators_: list[Any]
    _length_correction: LengthCorrection | SeparateCorrections | None
    _length_method: type[LengthCorrection | SeparateCorrections] = LengthCorrection

    def _unfitted(self) -> list[Any]:
        raise NotImplementedError

    def _learn(self, X: Any, names: np.ndarray, pairs: Pairs, scores: np.ndarray) -> np.ndarray:
        """Learn from `pairs` of rows of `X` and their scores (n_pairs, n_members); combine them."""
        raise NotImplementedError

    def _note_trials(self, names: np.ndarray, pairs: Pairs, combined: np.ndarray) -> None:
        """Called after `_learn`, with what it returned."""

    def _note_resized(self, target: np.ndarray, scores: np.ndarray, seconds: np.ndarray) -> None:
        """Called after `_learn`, with the trials of cut and joined recordings."""

    def _combine(self, scores: list[np.ndarray], embedded: Bundle, speakers: Bundle) -> np.ndarray:
        """Turn each member's (n_tests, n_speakers) into one such matrix."""
        raise NotImplementedError

    def _do_without_trials(self, problem: str) -> None:
        """Called in place of `_learn` when there are too few speakers to hold any out."""
        raise ValueError(problem)

    def _splits(self, X: Any, y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        names = identities(X, y)
        usable = np.intersect1d(training_rows(self, X, self.train_on), original_rows(X))
        if all(isinstance(model, FrozenEstimator) for model in self._unfitted()):
            yield np.arange(len(y)), usable
            return
        if isinstance(self.cv, Integral) and len(set(names)) <= int(self.cv):
            return  # no fold would hold two speakers
        cv = SpeakerKFold(int(self.cv)) if isinstance(self.cv, Integral) else self.cv
        if not is_list_like(cv) and not hasattr(cv, "get_n_splits"):
            raise ValueError(
                f"cv of {type(self).__name__} must be an integer or a splitter, not {cv!r}. To "
                "keep a fitted model as it is, wrap it in FrozenEstimator."
            )
        for train, test in cv.split(X, y, names) if hasattr(cv, "split") else cv:
            if np.isin(names[test], names[train]).any():
                raise ValueError(
                    f"The cv of {type(self).__name__} puts a speaker on both sides of a fold, "
                    "which would flatter the trials. Use an integer or SpeakerKFold."
                )
            yield np.asarray(train), np.intersect1d(test, usable)

    @reading_once()
    def learn_background(self, X: Any, y: np.ndarray) -> Bundle:
        names, splits = identities(X, y), list(self._splits(X, y))
        members = self._unfitted()
        if not splits:
            self._do_without_trials(
                f"{type(self).__name__} has too little data to calibrate: {len(set(names))} "
                f"speakers are too few for cv={self.cv!r}, as a fold must hold out two. Add "
                "speakers, or enroll these with load_pretrained(), which needs no training."
            )
        tests = [test for _, test in splits]
        heads, inputs, tails, resized, plans = fit_heads(members, X, names, tests, self.refit_ubm)
        folds, resized_folds = [], []

        def add_trials(fold: int, train: np.ndarray, test: np.ndarray) -> None:
            try:
                models = _fit_each(tails, _take_each(inputs, train), y[train], keep=0)
                for model in models:
                    check_unseen(model, names[test])
                folds.append(score_fold(models, _take_each(inputs, test), X, names, test))
                if all(resized) and len(set(names[test])) > 1:
                    pieces = [own[fold] for own in resized]
                    resized_folds.append(score_resized(models, pieces, X, names, plans[fold]))
            except ValueError as error:
                n_trained, n_speakers = len(set(names[train])), len(set(names))
                if n_trained == n_speakers or n_trained >= _ENOUGH_SPEAKERS:
                    raise
                raise ValueError(
                    f"In a fold of {type(self).__name__}, which trains on only {n_trained} of the "
                    f"{n_speakers} speakers: {error}"
                ) from error

        with progress("Held-out folds", len(splits)) as advance, warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the final fit says it once
            for fold, (train, test) in enumerate(splits):
                if len(test) > 1:
                    add_trials(fold, train, test)
                advance()
        self._length_correction = None
        if splits:
            self._learn_from(X, names, folds, resized_folds)
        self.tuned_speakers_ = names[:0]  # those given to `refit_thresholds`
        seconds, fitted = speech_seconds(*inputs), _fit_and_release(tails, inputs, y)
        self.estimators_ = [
            Pipeline(head + model.steps, memory=model.memory) if head else model
            for head, (model, _) in zip(heads, fitted, strict=True)
        ]
        return {"members": tuple(z for _, z in fitted), "seconds": seconds}

    def _learn_from(
        self, X: Any, names: np.ndarray, folds: list[FoldTrials], resized: list[FoldTrials]
    ) -> None:
        if not folds:
            raise ValueError(
                f"{type(self).__name__} has too few recordings to make trials. Add speakers, or "
                "use load_pretrained()."
            )
        self._size_correction = SizeCorrection.learn(folds)
        if resized:
            cut, cut_scores, cut_seconds = joined(resized)
            self._length_correction = self._length_method.learn(
                cut_scores[~cut.target], cut_seconds[~cut.target]
            )
        pairs, scores, seconds = joined(folds)
        combined = self._learn(X, names, pairs, self._for_lengths(scores, seconds))
        self._note_trials(names, pairs, combined)
        if resized:
            scores, seconds = cut_scores[cut.allowed], cut_seconds[cut.allowed]
            self._note_resized(cut.target[cut.allowed], self._for_lengths(scores, seconds), seconds)

    def _for_lengths(self, scores: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Correct the scores of trials, (n_trials, n_members), for their seconds (n_trials, 2)."""
        if self._length_correction is None:
            return scores
        return np.column_stack(self._length_correction.apply(list(scores.T), *seconds.T))

    def _warn_of_weak_trials(self, X: Any, names: np.ndarray, trials: Pairs) -> None:
        warn_without_sessions(take(X, np.unique(trials.model)))
        n_targets, n_speakers = trials.target.sum(), len(set(names[trials.model[trials.target]]))
        if n_targets < _ENOUGH_TARGETS or n_speakers < _ENOUGH_SPEAKERS:
            warn_caller(
                f"{type(self).__name__} has too little data to calibrate well: {n_targets} target "
                f"trials of {n_speakers} speakers. Its thresholds are rough; add speakers with "
                "several sessions, or use load_pretrained()."
            )

    def _relearnt(self, X: Any, y: np.ndarray) -> Self:
        scorer, names, models = copy.copy(self), identities(X, y), self.estimators_
        fold = score_fold(models, [X] * len(models), X, names, np.arange(len(y)))
        scorer._learn_from(X, names, [fold], [])
        scorer.tuned_speakers_ = np.unique(names)
        return scorer

    def _members(self) -> list[Any]:
        return self.estimators_

    def embed(self, X: Any) -> Bundle:
        members, seconds = embed_each(self.estimators_, [X] * len(self.estimators_))
        return {"members": members, "seconds": seconds}

    def _members_that_count(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        """Whether `_combine` gives each member any weight in these trials, (n_members,)."""
        return np.ones(len(self.estimators_), bool)

    def enroll_speakers(self, embedded: Bundle, groups: Groups) -> Bundle:
        def enroll(model: Any, z: Bundle) -> Bundle:
            is_left_out = isinstance(z, np.ndarray) and not z.size  # by `_embed_against`
            return z[: len(groups)] if is_left_out else scorer_of(model).enroll_speakers(z, groups)

        return {
            "members": tuple(map(enroll, self.estimators_, embedded["members"], strict=True)),
            "size": groups.sizes,
            "seconds": groups.mean(embedded["seconds"]),
        }

    def _member_scores(self, embedded: Bundle, speakers: Bundle) -> list[np.ndarray]:
        """Each member's scores (n_tests, n_speakers), corrected for size and length."""
        members = zip(self.estimators_, embedded["members"], speakers["members"], strict=True)
        counts, sizes = self._members_that_count(embedded, speakers), speakers["size"]
        scores = [
            self._size_correction.apply(k, scorer_of(model).score_speakers(z, own), sizes)
            if counts[k]
            else np.zeros((len(embedded["seconds"]), len(sizes)))
            for k, (model, z, own) in enumerate(members)
        ]
        if self._length_correction is not None:
            sides = speakers["seconds"], embedded["seconds"][:, None]
            scores = self._length_correction.apply(scores, *sides)
        return scores

    def score_speakers(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        return self._combine(self._member_scores(embedded, speakers), embedded, speakers)

    def _hold(self, speakers: Bundle, classes: np.ndarray) -> None:
        super()._hold(speakers, classes)
        members = zip(self.estimators_, speakers["members"], strict=True)
        self.estimators_ = [with_speakers(model, own, classes) for model, own in members]
