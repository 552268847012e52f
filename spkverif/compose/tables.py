"""Keeping the corpus rows across steps that return plain arrays or lists."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from ..containers.data import CONTAINERS, RecordingList, VectorFrame, Vectors, table_of
from ..containers.speech import SPEECH_SECONDS
from .callers import pipelines_handing, pipelines_running
from .steps import is_foreign, outputs_of, parts_of, runs_users_code, trial_outputs

FITS = ("fit", "fit_transform", "fit_predict")
USES = ("transform", "predict", "decision_function", "score")
_OF_AUDIO = {"path", "distortion", SPEECH_SECONDS}


def _has_columns(X: Any) -> bool:
    """Whether the table of `X` says more than how to read its audio, and how much is speech."""
    table = table_of(X)
    return table is not None and not _OF_AUDIO.issuperset(table.columns.tolist())


def _is_plain_frame(X: Any) -> bool:
    return type(X) is pd.DataFrame and "path" not in X


def _has_corpus(X: Any) -> bool:
    return _has_columns(X) and not _is_plain_frame(X)


def with_table(X: Any, output: Any) -> Any:
    """Give the corpus rows of `X` to what was made of it, unless that has its own."""
    table = table_of(X)
    if table is None or _has_corpus(output):
        return output
    if _is_plain_frame(output):
        return VectorFrame.of(output, table)
    if isinstance(output, np.ndarray) and output.ndim == 2:
        return Vectors(output, table)
    if not (isinstance(output, (list, CONTAINERS)) and _has_columns(X)) or len(output) != len(X):
        return output
    if isinstance(output, list):
        return RecordingList(output, table)
    if SPEECH_SECONDS in output.table:
        table = table.assign(**{SPEECH_SECONDS: output.table[SPEECH_SECONDS].to_numpy()})
    joined = VectorFrame.of(output, table) if isinstance(output, VectorFrame) else output[:]
    joined.table, joined.origin = table, output.origin
    return joined


def _with_added_columns(steps: list[Any], X: Any) -> Any:
    """Return `X` or, if a user's step added columns that a later one dropped, an output with them.

    A pipeline keeps no output but the latest, so the steps have to run again.
    """
    foreign = [k for k, step in enumerate(steps) if is_foreign(step)]
    n_steps = max((k + 1 for k in foreign[:-1] if runs_users_code(steps[k])), default=0)
    if n_steps and (samples := trial_outputs(steps[:n_steps], X)) is not None:
        known = {"path", SPEECH_SECONDS, *_columns(X)}
        n_steps = max((k for k, Z in enumerate(samples, 1) if _columns(Z) - known), default=0)
    for output in outputs_of(steps[:n_steps], X):
        X = output if _has_corpus(output) else X
    return X


def _columns(X: Any) -> set[Any]:
    table = table_of(X)
    return set() if table is None or _is_plain_frame(X) else set(table.columns)


def recovered(X: Any) -> Any:
    """Return `X` with the corpus rows that it lost in the running pipeline that hands it over."""
    if _has_corpus(X):
        return X
    source, cached = X, []
    for pipeline, given, place in pipelines_handing(X, FITS + USES):
        if place is not None:
            cached += [pipeline] * (pipeline.memory is not None)
            given = _with_added_columns(parts_of(pipeline[:place]), given)
        source = given if _has_columns(given) else source
        if _has_corpus(source):
            break
    if source is X or (hasattr(X, "shape") and X.shape[:1] != (len(source),)):
        return X
    for pipeline in cached:
        _check_cacheable(pipeline, table_of(source))
    return with_table(source, X)


def _check_cacheable(pipeline: Pipeline, table: Any) -> None:
    """Refuse a step whose cached fit would outlast a change in its column."""
    is_lost = False
    for _, step in pipeline.steps[:-1]:
        for part in parts_of(step) if is_lost else ():
            column = getattr(part, "train_on", None)
            if isinstance(column, str) and column.removesuffix("?") in table:
                raise ValueError(
                    f"{type(part).__name__}(train_on={column!r}) follows a step from another "
                    "library, such as PCA, so the pipeline's memory cannot see that column change. "
                    "Set memory=None, or put that step and the later ones in a pipeline of their "
                    "own, as the last step."
                )
        is_lost = is_lost or is_foreign(step)


def check_not_lost(step: object, X: Any, column: str) -> None:
    """Refuse to do without an optional column that the corpus has, but that never reached `X`."""
    calls = [] if _has_corpus(X) else pipelines_running(*FITS)
    tables = (table_of(given) for _, given in calls)
    if any(table is not None and column in table for table in tables):
        raise ValueError(
            f"The corpus has a {column!r} column, but it does not reach {type(step).__name__}: a "
            "step from another library, such as PCA, dropped it, and its output was split up "
            "afterwards, as a search does. Put the search around the whole pipeline."
        )
