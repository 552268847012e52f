"""Scoring the rule's trials, for `evaluate` and for searches."""

from typing import Any

import numpy as np

from ..base.models import embed, fitted_scorer_of, run_steps, split
from ..base.scorer import EACH_OTHER
from ..compose.origin import check_steps
from ..compose.silence import skipping_silence
from ..containers.bundles import Bundle
from ..containers.speech import speech_seconds
from .rule import Pairs


def embed_timed(model: Any, X: Any, against: Bundle | None) -> tuple[Bundle, np.ndarray]:
    """Also return the seconds of speech, (n_recordings,); NaN where the model does not tell."""
    steps, scorer = split(model)
    X = run_steps(steps, X)
    embedded = embed(scorer, X, against=against)
    check_steps(scorer, steps)
    # A calibrated scorer may hold the front end itself.
    is_inside = isinstance(embedded, dict) and "seconds" in embedded
    return embedded, embedded["seconds"] if is_inside else speech_seconds(X)


def score_by_rule(
    model: Any, X: Any, people: np.ndarray, pairs: Pairs
) -> tuple[np.ndarray, np.ndarray]:
    """Enrol each recording alone. Returns the pairs' scores, and each recording's speech."""
    scorer = fitted_scorer_of(model)

    def score(heard: Any, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        places, seconds = np.full(len(X), -1), np.zeros(len(X))
        places[rows] = np.arange(len(heard))
        embedded, seconds[rows] = embed_timed(model, heard, EACH_OTHER)
        tests, models = places[pairs.test], places[pairs.model]
        own = (tests >= 0) & (models >= 0)
        found = scorer._score_among(embedded, people[rows], tests[own], models[own])
        scores = np.full(len(own), found.min())
        scores[own] = found
        return scores, seconds

    return skipping_silence(score, X, "The lowest score goes to the trials of")[0]
