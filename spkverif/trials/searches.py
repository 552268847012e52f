"""Scores for model selection: those of verification trials on held-out speakers, or an error."""

import os
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import numpy as np

from ..base.label_use import check_speakers_known, speakers_seen
from ..base.models import fitted_parts, fitted_scorer_of
from ..base.scorer import Scorer
from ..compose.callers import Refusal, in_search, pipelines_running
from ..compose.tables import with_table
from ..containers.data import table_of, take
from ..containers.validation import some
from ..labels.speakers import as_labels, identities, original_rows
from ..metrics.detection import eer
from .rule import SHARED_IDS, check_unseen, trials_by_rule, warn_if_met
from .scores import score_by_rule

Figure = Callable[[np.ndarray, np.ndarray], float]

# A search scores a fit on its test fold first, and only then on its training fold. Nothing else
# tells the training fold from a test fold that holds other recordings of the same speakers.
_TESTED: WeakSet[Scorer] = WeakSet()


def _is_training_fold(scorer: Scorer, X: Any, labels: np.ndarray) -> bool:
    return scorer in _TESTED and set(identities(X, labels)) == set(scorer.training_speakers_)


def _check_fold(model: Any, names: np.ndarray) -> None:
    check_speakers_known(model)
    if seen := sorted(speakers_seen(model) & set(names.tolist())):
        raise ValueError(
            f"The model was trained on {len(seen)} of the speakers of a test fold ({some(seen)}), "
            "so the fold cannot measure verification. Pass cv=spkverif.SpeakerKFold() and "
            "scoring=spkverif.neg_eer, and fit any frozen step on other speakers. For closed-set "
            f'identification, pass scoring="accuracy". {SHARED_IDS}'
        )


def negated_figure(
    figure: Figure, model: Any, X: Any, labels: np.ndarray, whole: Any = None
) -> Any:
    """Return minus the `figure` of the trials of `X`, or a `Refusal` for a search's unfit fold.

    `whole` is the pipeline that `model` ends, if `X` has been through its other steps already.
    """
    scorer, whole = fitted_scorer_of(model), model if whole is None else whole
    searching, names = in_search(), labels.astype(str)
    if searching and _is_training_fold(scorer, X, labels):
        rows = original_rows(X)
        X, names = take(X, rows), names[rows]
        pairs = trials_by_rule(X, names)
    elif searching:
        try:
            _check_fold(whole, names)
            pairs = trials_by_rule(X, names)
        except ValueError as error:
            return Refusal(error)
        _TESTED.add(scorer)
    else:
        check_unseen(whole, names)
        pairs = trials_by_rule(X, names)
    warn_if_met(model, names, trained=False)
    return -figure(pairs.target, score_by_rule(model, X, names, pairs)[0])


def _are_recordings(X: Any) -> bool:
    """Whether `X` is audio files or comes with their corpus, unlike a plain array."""
    table = table_of(X)
    if table is not None:
        return any(column in table for column in ("path", "speaker", "session"))
    return isinstance(next(iter(X), None), str | os.PathLike)


def verification_score(scorer: Scorer, X: Any, y: Any, enrolled: np.ndarray) -> Any:
    """Return minus the EER as the default score, or None where closed-set accuracy is meant.

    `enrolled`, of shape (n_recordings,), says whose speaker the scorer holds.
    """
    searching = in_search()
    if enrolled.any() and not searching:
        return None
    callers = (call for call in pipelines_running("score") if scorer in fitted_parts(call[0]))
    whole, given = next(callers, (scorer, X))
    is_plain = not (_are_recordings(given) or _are_recordings(X))
    if is_plain and enrolled.mean() > 0.5 and scorer not in _TESTED:
        return None
    if not _are_recordings(X):
        X = with_table(given, X)  # a foreign step, such as PCA, dropped the corpus
    return negated_figure(eer, scorer, X, as_labels(scorer, X, y), whole)
