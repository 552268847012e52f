"""Adding speakers to a fitted model, and removing them."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from .._compute.parallel import serial_blas
from ..base.models import embed, fitted_parts, fitted_scorer_of, shallow_copy, with_speakers
from ..base.scorer import Hearing
from ..base.tags import tags_of
from ..containers.bundles import Bundle, join_rows, map_parts, take_rows
from ..containers.data import Features, Statistics, Vectors
from ..containers.validation import is_one_recording, some
from ..frontend._distortion_probe import step_without_distortions
from ..frontend.blur import blurs_of
from ..frontend.doubles import doubles_of
from ..labels.speakers import Groups, as_labels


def as_batch(X: Any) -> Any:
    """Put a single recording in a list."""
    return [X] if is_one_recording(X) else X


def hearing_of(model: Any, X: Any) -> Hearing | None:
    """Give None unless `X` is audio that `model` reads with a step that can make its doubles."""
    is_heard = (
        not isinstance(X, Features | Statistics | Vectors)
        and any(tags_of(part).reads_audio for part in fitted_parts(model))
        and step_without_distortions(model, X) is None
    )
    return Hearing(partial(doubles_of, X), partial(blurs_of, model, X)) if is_heard else None


def guarded_speakers(model: Any, X: Any, embedded: Bundle, groups: Groups, alone: bool) -> Bundle:
    """Make speakers of recordings, with the evidence of where they were recorded."""
    hearing = hearing_of(model, X)
    onward = hearing and hearing.through(partial(embed, model))
    return fitted_scorer_of(model)._enroll_guarded(embedded, groups, onward, alone)


def enrolled_rows(classes: np.ndarray, labels: Any) -> np.ndarray:
    """Return the place of each label in the sorted `classes`; all must be there."""
    wanted = np.fromiter(labels if is_list_like(labels) else [labels], object)
    with suppress(TypeError, IndexError):  # labels of another type, or nobody enrolled
        rows = np.searchsorted(classes, wanted.tolist())
        if (classes[rows] == wanted).all():
            return rows
    unknown = pd.Index(wanted).difference(classes.tolist(), sort=False)
    raise ValueError(f"Not enrolled: {some(unknown)}. Enrolled: {some(classes) or 'nobody'}.")


def _merged(first: Bundle, second: Bundle, order: np.ndarray) -> Bundle:
    """Return ``take_rows(join_rows(first, second), order)``, but copy an array only once."""
    if not isinstance(first, np.ndarray):
        return take_rows(join_rows(first, second), order)
    merged = np.empty((len(order), *first.shape[1:]), np.result_type(first, second))
    old, new = np.split(np.argsort(order), [len(first)])
    merged[old], merged[new] = first, second
    return merged


@serial_blas()
def enroll(model: Any, X: Any, y: Any, keep: bool = False) -> Any:
    """Return a new model that has the speakers of `y` enrolled.

    Parameters
    ----------
    model : fitted scorer, or a pipeline, `FrozenEstimator` or search that ends in one
        It is left as it is, and shares its background with the result.
    X : n_recordings rows, in the form that `model` takes
    y : array-like of shape (n_recordings,)
        Rows with one label make one speaker. A single recording and its label need no lists.
    keep : bool, default=False
        Enrol them beside the model's speakers, instead of in their place.

    Examples
    --------
    >>> import spkverif as sv
    >>> staff = sv.enroll(sv.CosineScorer(center=False), X=[[1, 0], [2, 1]], y=["ann", "ann"])
    >>> sv.enroll(staff, X=[[0, 1]], y=["bob"], keep=True).classes_.tolist()
    ['ann', 'bob']
    """
    scorer = fitted_scorer_of(model)
    if is_one_recording(X):
        X, y = [X], y if is_list_like(y) else [y]
    embedded = embed(model, X)
    labels = as_labels("enroll", X, y)
    speakers = guarded_speakers(model, X, embedded, Groups.by_label(labels), alone=False)
    classes = np.unique(labels)
    if keep and len(scorer.classes_):
        if isinstance(classes[0], str) != isinstance(scorer.classes_[0], str):
            raise ValueError(
                f"Labels such as {some(classes[:1])} cannot stand beside the enrolled "
                f"{some(scorer.classes_[:1])}. Use strings for all, or integers for all."
            )
        classes = np.concatenate([scorer.classes_, classes])
        twice = classes[pd.Index(classes).duplicated()]
        if len(twice):
            raise ValueError(
                f"Already enrolled: {some(twice)}. To replace a speaker, unenroll them first, "
                "then enroll all of their recordings."
            )
        order = np.argsort(classes)
        speakers = map_parts(partial(_merged, order=order), scorer.speakers_, speakers)
        classes = classes[order]
    return shallow_copy(with_speakers(model, scorer._settled(speakers), classes))


def unenroll(model: Any, labels: Any) -> Any:
    """Return a new model without these enrolled speakers. `model` is left as it is.

    What the background learnt in `fit` stays, also if it was learnt from them.

    Examples
    --------
    >>> import spkverif as sv
    >>> staff = sv.enroll(sv.CosineScorer(center=False), X=[[1, 0], [0, 1]], y=["ann", "bob"])
    >>> sv.unenroll(staff, labels=["ann"]).classes_.tolist()
    ['bob']
    """
    scorer = fitted_scorer_of(model)
    gone = enrolled_rows(scorer.classes_, labels)
    rows = np.setdiff1d(np.arange(len(scorer.classes_)), gone)
    return shallow_copy(
        with_speakers(model, take_rows(scorer.speakers_, rows), scorer.classes_[rows])
    )
