"""Decisions: accept or reject a claim, name a speaker, compare two recordings."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._compute.parallel import serial_blas, spans
from ..base.label_use import check_enclosed
from ..base.models import adapted, embed, fitted_scorer_of, relearnt, shallow_copy
from ..base.scorer import Question
from ..compose.silence import on_speech, skipping_silence
from ..containers.bundles import Bundle, n_rows, take_rows
from ..containers.data import Features, Statistics, Vectors, take
from ..containers.speech import NoSpeechError
from ..labels.speakers import Groups, speakers_of
from ..metrics.costs import CostLike, as_cost
from ..trials.rule import check_unseen
from .enrollment import as_batch, enrolled_rows, guarded_speakers, hearing_of

_MAX_ADAPTED_ON = 500
# A batch is decided in blocks, so that its features and scores are never all in memory.
_ROWS_AT_ONCE = 256
_PAIRS_AT_ONCE = 128  # each side is scored against all of the other
_SCORES_AT_ONCE = 2**22
_DIVISIBLE = (list, tuple, np.ndarray, pd.DataFrame, pd.Series, Features, Statistics, Vectors)


def _in_blocks(work: Callable[..., np.ndarray], *batches: Any, size: int) -> np.ndarray:
    """Join ``work(rows, *blocks)`` over blocks of the rows of equally long batches."""
    if not all(isinstance(X, _DIVISIBLE) and len(X) > size for X in batches):
        return work(slice(0, None), *batches)
    answers = []
    for rows in spans(len(batches[0]), size):
        try:
            answers.append(work(rows, *(take(X, np.r_[rows]) for X in batches)))
        except Exception as error:
            if isinstance(error, NoSpeechError):
                error.rows = [row + rows.start for row in error.rows]
            if rows.start:
                error.add_note(_counted_from(rows).strip())
            raise
    return np.concatenate(answers)


def _counted_from(rows: slice) -> str:
    return f"Recordings are numbered here from row {rows.start}. " if rows.start else ""


def _thresholds(model: Any, speakers: Bundle, question: Question) -> np.ndarray:
    thresholds = fitted_scorer_of(model)._thresholds(speakers, question)
    check_enclosed(model, question.call)
    return thresholds


def _check_rate(false_alarm: Any) -> float:
    if not isinstance(false_alarm, Real) or not 0 < float(false_alarm) < 1:
        raise ValueError(
            f"false_alarm must be a fraction between 0 and 1, such as 0.01, not {false_alarm!r}."
        )
    return float(false_alarm)


def _claim_question(cost: CostLike | None, false_alarm: float | None) -> Question:
    if cost is not None and false_alarm is not None:
        raise ValueError("Give cost or false_alarm, not both.")
    return Question(
        "verify",
        None if cost is None else as_cost(cost),
        None if false_alarm is None else _check_rate(false_alarm),
    )


def decision_thresholds(
    model: Any, cost: CostLike | None = None, false_alarm: float | None = None
) -> np.ndarray:
    """Return the least score that `verify` accepts, for each enrolled speaker.

    Parameters
    ----------
    model, cost, false_alarm
        As in `verify`.

    Returns
    -------
    ndarray of shape (n_speakers,)
        So ``model.transform(X) >= thresholds`` decides every claim at once.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> speakers, random = np.arange(400) // 4, np.random.default_rng(0)
    >>> X = random.normal(size=(100, 32))[speakers] + random.normal(scale=0.5, size=(400, 32))
    >>> model = sv.Calibrated(estimator=sv.CosineScorer()).fit(X[:200], speakers[:200])
    >>> staff = sv.enroll(model, X=X[200:224:4], y=speakers[200:224:4])  # speakers 50 to 55
    >>> staff.transform(X[[201]]) >= sv.decision_thresholds(staff, false_alarm=0.001)
    array([[ True, False, False, False, False, False]])
    """
    return _thresholds(model, fitted_scorer_of(model).speakers_, _claim_question(cost, false_alarm))


@serial_blas()
def verify(
    model: Any,
    X: Any,
    claims: Any,
    cost: CostLike | None = None,
    false_alarm: float | None = None,
) -> np.ndarray:
    """Decide whether each recording is of the enrolled speaker whom it claims to be.

    Parameters
    ----------
    model : a fitted model that learnt a threshold
    X : n_recordings rows, in the form that `model` takes
    claims : array-like of shape (n_recordings,), or one label for all
    cost : Cost, (c_miss, c_fa, p_target) or name, optional
        Decide for the least expected cost. SRE 2006's by default.
    false_alarm : float, optional
        Instead, accept this share of impostors of the claimed speaker's gender.

    Returns
    -------
    ndarray of bool, of shape (n_recordings,)

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> speakers, random = np.arange(400) // 4, np.random.default_rng(0)
    >>> X = random.normal(size=(100, 32))[speakers] + random.normal(scale=0.5, size=(400, 32))
    >>> model = sv.Calibrated(estimator=sv.CosineScorer()).fit(X[:200], speakers[:200])
    >>> staff = sv.enroll(model, X=X[200:224:4], y=speakers[200:224:4])  # speakers 50 to 55
    >>> sv.verify(staff, X=X[[201, 399]], claims=[50, 50])  # speakers 50 and 99
    array([ True, False])
    """
    question = _claim_question(cost, false_alarm)
    scorer = fitted_scorer_of(model)
    claimed, X = enrolled_rows(scorer.classes_, claims), as_batch(X)
    if np.ndim(claims) and hasattr(X, "__len__") and len(claimed) != len(X):
        raise ValueError(f"verify was given {len(X)} recordings but {len(claimed)} claims.")

    def decide_block(block: slice, recordings: Any) -> np.ndarray:
        met, models = np.unique(claimed[block] if np.ndim(claims) else claimed, return_inverse=True)
        speakers = take_rows(scorer.speakers_, met)
        thresholds = _thresholds(model, speakers, question)

        def decide(heard: Any, rows: Any) -> np.ndarray:
            embedded = embed(model, heard, against=speakers)
            tests = np.arange(n_rows(embedded))
            own = models[rows] if np.ndim(claims) else np.zeros_like(tests)
            return scorer._score_pairs(embedded, speakers, tests, own) >= thresholds[own]

        outcome = _counted_from(block) + "verify rejects"
        return on_speech(decide, recordings, np.array(False), outcome)

    return _in_blocks(decide_block, X, size=_ROWS_AT_ONCE)


@serial_blas()
def identify(model: Any, X: Any, false_alarm: float = 0.01) -> np.ndarray:
    """Name the enrolled speaker of each recording, or nobody.

    Parameters
    ----------
    model : a fitted model that gives likelihood ratios
    X : n_recordings rows, in the form that `model` takes
    false_alarm : float, default=0.01
        The share of strangers' recordings that get a name, however many are enrolled.

    Returns
    -------
    ndarray of objects, of shape (n_recordings,)
        A label, or None for a stranger.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> speakers, random = np.arange(400) // 4, np.random.default_rng(0)
    >>> X = random.normal(size=(100, 32))[speakers] + random.normal(scale=0.5, size=(400, 32))
    >>> model = sv.Calibrated(estimator=sv.CosineScorer()).fit(X[:200], speakers[:200])
    >>> staff = sv.enroll(model, X=X[200:224:4], y=speakers[200:224:4])  # speakers 50 to 55
    >>> sv.identify(staff, X=X[[205, 399]], false_alarm=0.01)  # speakers 51 and 99
    array([51, None], dtype=object)
    """
    scorer = fitted_scorer_of(model)
    per_trial = -np.expm1(np.log1p(-_check_rate(false_alarm)) / max(1, len(scorer.classes_)))
    thresholds = _thresholds(model, scorer.speakers_, Question("identify", None, per_trial))
    if not len(thresholds):
        raise ValueError("Nobody is enrolled. Call enroll first.")

    def closest(heard: Any, rows: Any) -> np.ndarray:
        embedded = embed(model, heard, against=scorer.speakers_)
        scores = scorer.score_speakers(embedded, scorer.speakers_)
        accepted = scores >= thresholds
        return np.where(accepted.any(axis=1), np.where(accepted, scores, -np.inf).argmax(1), -1)

    def name_block(block: slice, recordings: Any) -> np.ndarray:
        outcome = _counted_from(block) + "identify names nobody for"
        return on_speech(closest, recordings, np.array(-1), outcome)

    size = min(_ROWS_AT_ONCE, _SCORES_AT_ONCE // len(thresholds))
    found = _in_blocks(name_block, as_batch(X), size=size)
    return np.where(found < 0, np.array(None), scorer.classes_[found].astype(object))


@serial_blas()
def compare(model: Any, A: Any, B: Any) -> np.ndarray:
    """Return the natural-log likelihood ratio that ``A[i]`` and ``B[i]`` are of one speaker.

    It is the mean of enrolling either and testing the other. Nobody needs to be enrolled.

    Parameters
    ----------
    model : a fitted model that gives likelihood ratios
    A, B : n_pairs rows each, in the form that `model` takes

    Returns
    -------
    ndarray of shape (n_pairs,)

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> speakers, random = np.arange(400) // 4, np.random.default_rng(0)
    >>> X = random.normal(size=(100, 32))[speakers] + random.normal(scale=0.5, size=(400, 32))
    >>> model = sv.Calibrated(estimator=sv.CosineScorer()).fit(X[:200], speakers[:200])
    >>> sv.compare(model, A=X[[200, 200]], B=X[[201, 399]]) > 0  # one speaker, then two
    array([ True, False])
    """
    scorer = fitted_scorer_of(model)
    A, B = as_batch(A), as_batch(B)
    if hasattr(A, "__len__") and hasattr(B, "__len__") and len(A) != len(B):
        raise ValueError(f"compare needs pairs, but A has {len(A)} recordings and B {len(B)}.")

    def compare_block(block: slice, A: Any, B: Any) -> np.ndarray:
        first, second = embed(model, A), embed(model, B)
        rows = np.arange(n_rows(first))
        total, each_alone = np.zeros(len(rows)), Groups.unnamed(len(rows))
        for X, enrolled, tested in ((A, first, second), (B, second, first)):
            speakers = guarded_speakers(model, X, enrolled, each_alone, alone=True)
            _thresholds(model, speakers, Question("compare"))
            total += scorer._score_pairs(tested, speakers, rows, rows) / 2
        return total

    return _in_blocks(compare_block, A, B, size=_PAIRS_AT_ONCE)


@serial_blas()
def adapt(model: Any, X: Any) -> Any:
    """Return a new model that is centred and calibrated for the place where `X` was recorded.

    The enrolled speakers stay, and `model` is left as it is.

    Parameters
    ----------
    model : a fitted model that learnt a threshold
    X : n_recordings rows, in the form that `model` takes
        Unlabelled: at least 20 recordings of 5 people, and better 100 of 20. Anyone may be heard
        many times. Of more than 500, that many are taken at even steps.

    Raises
    ------
    ValueError
        If the recordings are too few, or seem to be of too few people.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> speakers, random = np.arange(400) // 4, np.random.default_rng(0)
    >>> X = random.normal(size=(100, 32))[speakers] + random.normal(scale=0.5, size=(400, 32))
    >>> model = sv.Calibrated(estimator=sv.CosineScorer()).fit(X[:200], speakers[:200])
    >>> there = X[200:] + 2  # a place that moves every vector alike
    >>> adapted = sv.adapt(model, X=there[8:])
    >>> sv.compare(adapted, A=there[[0, 0]], B=there[[1, 4]]) > 0  # one speaker, then two
    array([ True, False])
    """
    fitted_scorer_of(model)
    X = as_batch(X)
    if hasattr(X, "__len__") and len(X) > _MAX_ADAPTED_ON:
        X = take(X, np.linspace(0, len(X) - 1, _MAX_ADAPTED_ON).astype(np.int64))

    def adapt_to(heard: Any, rows: Any) -> Any:
        return shallow_copy(adapted(model, heard, hearing_of(model, heard)))

    return skipping_silence(adapt_to, X, "adapt leaves out")[0]


@serial_blas()
def refit_thresholds(model: Any, X: Any, y: Any = None) -> Any:
    """Return a new model whose thresholds and weights are learnt on the trials of `X`.

    The members and the enrolled speakers stay as they are. Use it to carry a calibration over
    to new conditions, or to set vote thresholds on the test trials as the SMAP paper does;
    `evaluate` warns when it meets the same speakers.

    Parameters
    ----------
    model : a fitted model that learnt a threshold
    X : n_recordings rows of speakers whom `model` was not trained on
    y : array-like of shape (n_recordings,), optional
        Their speakers; by default the corpus's ``speaker`` column.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> speakers, random = np.arange(400) // 4, np.random.default_rng(0)
    >>> X = random.normal(size=(100, 32))[speakers] + random.normal(scale=0.5, size=(400, 32))
    >>> model = sv.Calibrated(estimator=sv.CosineScorer()).fit(X[:200], speakers[:200])
    >>> tuned = sv.refit_thresholds(model, X=X[200:], y=speakers[200:])
    >>> len(tuned.tuned_speakers_)
    50
    """
    fitted_scorer_of(model)
    labels = speakers_of("refit_thresholds", X, y)
    check_unseen(model, labels.astype(str))
    return shallow_copy(relearnt(model, X, labels))
