"""Telling a stranger who says the enrolled words from the speaker, by which members are fooled."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np

MAX_WORD_LIFT = 5.0  # deviations; about what a stranger gains by repeating a whole sentence
_SPARED = 0.85  # of the held-out target trials


def check_wording(wording: Any, names: Collection[str]) -> None:
    """Check the parameter of that name, given the members' `names`."""
    if wording is None or (
        isinstance(wording, Mapping)
        and all(name in names for name in wording)
        and all(isinstance(weight, Real) and math.isfinite(weight) for weight in wording.values())
    ):
        return
    raise ValueError(
        f"wording of BandFusion must be a dict from some of its members {sorted(names)} to "
        f"numbers, not {wording!r}."
    )


def wording_lines(
    weights: np.ndarray, nontargets: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and intercepts of lines that are above zero for few target trials.

    `weights` (n_lines, n_members) are of standardised scores; the scores are (n_trials, n_members).
    """
    if not len(targets):
        return np.zeros(weights.shape), np.zeros(len(weights))
    deviations = nontargets.std(axis=0)
    coefficients = weights / np.where(deviations > 0, deviations, np.inf)
    return coefficients, -np.quantile(targets @ coefficients.T, _SPARED, axis=0)
