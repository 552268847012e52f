"""Telling a stranger who says the enrolled words from the speaker, by which members are fooled."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from ..containers.bundles import Bundle
from ..containers.state import State
from ..labels.speakers import Groups
from ..scoring.calibrated import RatioScorer
from ..trials.rule import Pairs
from ._named import NamedMembers

_MAX_LIFT = 5.0  # deviations; about what a stranger gains by repeating a whole sentence
_SPARED_TARGETS = 0.85  # of the held-out trials
_SPARED_STRANGERS = 0.75  # in a place that `adapt` has heard


class WordGuard(NamedMembers, RatioScorer):
    """Holds back what a weighted sum of the members' scores exceeds that of most targets by."""

    _saved = State(shapes={"wording_coef_": "float A M", "wording_intercept_": "float A"})
    wording: Mapping[str, float] | None

    def _check_wording(self) -> None:
        wording, names = self.wording, sorted(self._by_name())
        if wording is None or (
            isinstance(wording, Mapping)
            and all(name in names for name in wording)
            and all(isinstance(own, Real) and math.isfinite(own) for own in wording.values())
        ):
            return
        raise ValueError(
            f"wording of {type(self).__name__} must be None, or a dict from some of its members "
            f"{names} to numbers, not {wording!r}."
        )

    def _unfitted(self) -> list[Any]:
        members = super()._unfitted()
        self._check_wording()
        return members

    def _wording_weights(self) -> np.ndarray:
        """The weights of standardised scores, of shape (n_lines, n_members)."""
        return np.array([[(self.wording or {}).get(name, 0.0) for name in self._in_use()]], float)

    def _without_wording(self) -> None:
        shape = self._wording_weights().shape
        self.wording_coef_, self.wording_intercept_ = np.zeros(shape), np.zeros(shape[0])

    def _do_without_trials(self, problem: str) -> None:
        super()._do_without_trials(problem)
        self._without_wording()

    def _note_members(self, pairs: Pairs, scores: np.ndarray) -> None:
        if not len(targets := scores[pairs.target & pairs.allowed]):
            return self._without_wording()
        deviations = scores[~pairs.target].std(axis=0)
        self.wording_coef_ = self._wording_weights() / np.where(deviations > 0, deviations, np.inf)
        self.wording_intercept_ = -np.quantile(targets @ self.wording_coef_.T, _SPARED_TARGETS, 0)

    def _line_of_trials(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        """The line that each trial is summed by, (n_tests, n_speakers), or one for them all."""
        return np.array(0)

    def _on_lines(
        self,
        scores: list[np.ndarray],
        weights: np.ndarray,
        offsets: np.ndarray,
        embedded: Bundle,
        speakers: Bundle,
    ) -> np.ndarray:
        """Sum the members' scores of each trial by its own row of `weights` and `offsets`."""
        lines, total = self._line_of_trials(embedded, speakers), np.empty(scores[0].shape)
        for place, (line, offset) in enumerate(zip(weights, offsets, strict=True)):
            if (own := lines == place).any():
                where = ... if own.all() else own
                total[where] = sum((line[k] * scores[k][where] for k in line.nonzero()[0]), offset)
        return total

    def _word_lifts(
        self, scores: list[np.ndarray], embedded: Bundle, speakers: Bundle, scale: float
    ) -> np.ndarray:
        lines = self.wording_coef_ / scale, self.wording_intercept_
        return self._on_lines(scores, *lines, embedded, speakers).clip(0, _MAX_LIFT)

    def _note_place(self, embedded: Bundle, voices: np.ndarray) -> None:
        if not self.wording_coef_.any():
            return
        # A place goes on lifting a member that cannot be centred on it, such as an SVM.
        each_alone = self.enroll_speakers(embedded, Groups.unnamed(len(voices)))
        lifts = self._standard(embedded, each_alone)[1]
        by_place = np.quantile(lifts[voices[:, None] != voices], _SPARED_STRANGERS)
        self.wording_intercept_ = self.wording_intercept_ - by_place
