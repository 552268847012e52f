"""The base class of scorers that learn from the trials of held-out speakers."""

import copy
import warnings
from collections.abc import Iterator
from itertools import takewhile
from numbers import Integral
from typing import Any, Self

import numpy as np
from pandas.api.types import is_list_like
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ..core.containers import take
from ..core.folds import SpeakerKFold
from ..core.models import (
    Memo,
    embed,
    fit_background,
    fit_steps,
    map_sharing,
    scorer_of,
    with_speakers,
)
from ..core.progress import progress
from ..core.rows import Bundle
from ..core.speakers import Groups, identities, original_rows, training_rows
from ..core.trials import Pairs, check_unseen, warn_without_sessions
from ..core.wrapper import Composite
from ..frontend import FrontEnd
from ..gmm import GMMUBM
from ._fold_trials import FoldTrials, SizeCorrection, joined, score_fold

_ENOUGH_SPEAKERS = 10
_ENOUGH_TARGETS = 100


def _take_each(inputs: list[Any], rows: np.ndarray) -> list[Any]:
    """Choose rows, once for members that share an input."""
    taken = {id(X): take(X, rows) for X in inputs}
    return [taken[id(X)] for X in inputs]


def _fit_each(models: list[Any], inputs: list[Any], y: np.ndarray) -> list[tuple[Any, Bundle]]:
    return map_sharing(
        lambda m, X, memo: fit_background(m, X, y, memo), models, inputs, fitted=False
    )


class HeldOutScorer(Composite):
    """Combines its members' scores by a rule learnt on speakers whom they had not seen.

    The members are fitted once per fold and once on everything. Equal leading steps are fitted
    and run once for all members, and a leading `FrontEnd` or `GMMUBM` once for all folds too.
    A subclass writes `_unfitted`, `_learn` and `_combine`.
    """

    cv: Any
    train_on: str | None
    refit_ubm = False
    estimators_: list[Any]

    def _unfitted(self) -> list[Any]:
        raise NotImplementedError

    def _learn(self, X: Any, names: np.ndarray, pairs: Pairs, scores: np.ndarray) -> None:
        """Learn from all `pairs` of rows of `X`, and their scores (n_pairs, n_members)."""
        raise NotImplementedError

    def _combine(self, scores: list[np.ndarray], speakers: Bundle) -> np.ndarray:
        """Turn each member's (n_tests, n_speakers) into one such matrix."""
        raise NotImplementedError

    def _fit_head(self, model: Any, X: Any, y: np.ndarray, memo: Memo) -> tuple[list, Any, Any]:
        """Fit the leading steps that all folds share. Returns them, their output and the rest."""
        if not isinstance(model, Pipeline):
            return [], X, model
        shared = FrontEnd if self.refit_ubm else (FrontEnd, GMMUBM)
        head = list(takewhile(lambda step: isinstance(step[1], shared), model.steps[:-1]))
        return *fit_steps(head, X, y, model.memory, memo), model[len(head) :]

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

    def _fit(self, X: Any, y: np.ndarray) -> Bundle:
        names, splits = identities(X, y), list(self._splits(X, y))
        members = self._unfitted()
        if not splits:
            self._do_without_trials(
                f"{type(self).__name__} has too little data to calibrate: {len(set(names))} "
                f"speakers are too few for cv={self.cv!r}, as a fold must hold out two. Add "
                "speakers, or fit on background speakers and then call enroll."
            )
        parts = map_sharing(
            lambda m, X, memo: self._fit_head(m, X, y, memo),
            members,
            [X] * len(members),
            fitted=False,
        )
        heads, inputs, tails = map(list, zip(*parts, strict=True))

        def trials_of(train: np.ndarray, test: np.ndarray) -> FoldTrials:
            try:
                models = [m for m, _ in _fit_each(tails, _take_each(inputs, train), y[train])]
                for model in models:
                    check_unseen(model, names[test])
                return score_fold(models, _take_each(inputs, test), X, names, test)
            except ValueError as error:
                n_trained, n_speakers = len(set(names[train])), len(set(names))
                if n_trained == n_speakers or n_trained >= _ENOUGH_SPEAKERS:
                    raise
                raise ValueError(
                    f"In a fold of {type(self).__name__}, which trains on only {n_trained} of the "
                    f"{n_speakers} speakers: {error}"
                ) from error

        folds = []
        with progress("Held-out folds", len(splits)) as advance, warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the final fit says it once
            for train, test in splits:
                if len(test) > 1:
                    folds.append(trials_of(train, test))
                advance()
        if splits:
            self._learn_from(X, names, folds)
        self.tuned_speakers_ = names[:0]  # those given to `refit_thresholds`
        fitted = _fit_each(tails, inputs, y)
        self.estimators_ = [
            Pipeline(head + model.steps, memory=model.memory) if head else model
            for head, (model, _) in zip(heads, fitted, strict=True)
        ]
        return {"members": tuple(embedded for _, embedded in fitted)}

    def _learn_from(self, X: Any, names: np.ndarray, folds: list[FoldTrials]) -> None:
        if not folds:
            raise ValueError(
                f"{type(self).__name__} has too few recordings to make trials. Add speakers."
            )
        self._size_correction = SizeCorrection.learn(folds)
        self._learn(X, names, *joined(folds))

    def _warn_of_weak_trials(self, X: Any, names: np.ndarray, trials: Pairs) -> None:
        warn_without_sessions(take(X, np.unique(trials.model)))
        n_targets, n_speakers = trials.target.sum(), len(set(names[trials.model[trials.target]]))
        if n_targets < _ENOUGH_TARGETS or n_speakers < _ENOUGH_SPEAKERS:
            warnings.warn(
                f"{type(self).__name__} has too little data to calibrate well: {n_targets} target "
                f"trials of {n_speakers} speakers. Its thresholds are rough; add speakers with "
                "several sessions.",
                stacklevel=6,
            )

    def _relearnt(self, X: Any, y: np.ndarray) -> Self:
        scorer, names, models = copy.copy(self), identities(X, y), self.estimators_
        fold = score_fold(models, [X] * len(models), X, names, np.arange(len(y)))
        scorer._learn_from(X, names, [fold])
        scorer.tuned_speakers_ = np.unique(names)
        return scorer

    def _members(self) -> list[Any]:
        return self.estimators_

    def _embed(self, X: Any) -> Bundle:
        inputs = [X] * len(self.estimators_)
        return {"members": tuple(map_sharing(embed, self.estimators_, inputs, fitted=True))}

    def _enroll(self, embedded: Bundle, groups: Groups) -> Bundle:
        members = zip(self.estimators_, embedded["members"], strict=True)
        return {
            "members": tuple(scorer_of(model)._enroll(z, groups) for model, z in members),
            "size": groups.sizes,
        }

    def _score(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        members = zip(self.estimators_, embedded["members"], speakers["members"], strict=True)
        scores = [
            self._size_correction.apply(k, scorer_of(model)._score(z, own), speakers["size"])
            for k, (model, z, own) in enumerate(members)
        ]
        return self._combine(scores, speakers)

    def _hold(self, speakers: Bundle, classes: np.ndarray) -> None:
        super()._hold(speakers, classes)
        members = zip(self.estimators_, speakers["members"], strict=True)
        self.estimators_ = [with_speakers(model, own, classes) for model, own in members]
