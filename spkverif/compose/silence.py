"""Letting a batch go on without its recordings that hold no speech."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..containers.data import take
from ..containers.speech import NoSpeechError
from .callers import warn_caller
from .reading import reading_once

SCORED_AS_NOBODY = "Scores are -inf for"


def warn_of_silence(error: NoSpeechError, outcome: str) -> None:
    """Say what becomes of the recordings that `error` names."""
    warn_caller(f"{outcome} {len(error.rows)} recording(s). {error}")


@reading_once()
def skipping_silence[Result](
    work: Callable[[Any, Any], Result], X: Any, outcome: str
) -> tuple[Result, np.ndarray | slice]:
    """Call ``work(recordings, their rows in X)`` on those with speech, and warn of the others.

    Returns its result and those rows. If no recording is left, the `NoSpeechError` is raised.
    """
    heard, rows = X, slice(None)  # type: Any, Any
    while True:  # front ends at different rates may each refuse other recordings
        try:
            return work(heard, rows), rows
        except NoSpeechError as error:
            warn_of_silence(error, outcome)
            rows = np.delete(np.arange(len(X))[rows], error.rows)
            if not error.rows or not len(rows):
                raise
            heard = take(X, rows)


def on_speech(
    work: Callable[[Any, Any], np.ndarray], X: Any, silent: np.ndarray, outcome: str
) -> np.ndarray:
    """As `skipping_silence`, but return a row for each recording: `silent` for those without."""
    try:
        answers, rows = skipping_silence(work, X, outcome)
    except NoSpeechError:
        return np.repeat(silent[None], len(X), axis=0)
    if isinstance(rows, slice):
        return answers
    everyone = np.repeat(silent[None], len(X), axis=0)
    everyone[rows] = answers
    return everyone
