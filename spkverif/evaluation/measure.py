"""Measuring a fitted model on the trials of a corpus."""

import os
from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._compute.parallel import serial_blas
from ..base.models import fitted_scorer_of
from ..base.scorer import EACH_OTHER
from ..containers.bundles import Bundle, take_rows
from ..containers.data import table_of, take
from ..labels.speakers import speakers_of
from ..metrics.costs import SRE2006, CostLike, as_costs
from ..metrics.detection import eer, min_dcf
from ..trials.rule import MAX_TRIALS, check_unseen, trials_by_rule, warn_if_met
from ..trials.scores import embed_timed, score_by_rule
from ..trials.searches import negated_figure
from ._lists import TrialList, recording_ids
from .result import Result


def _score_list(
    model: Any, X: Any, trials: TrialList, names: np.ndarray | None
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Return the scores, and the seconds of speech in each trial's enrolment and test."""
    scorer, groups, seconds = fitted_scorer_of(model), trials.groups(names), np.zeros(len(X))
    enrolled, places = np.unique(np.concatenate(trials.enrolled), return_inverse=True)
    are_all = np.isin(np.flatnonzero(np.bincount(trials.test)), enrolled).all()
    embedded, seconds[enrolled] = embed_timed(
        model, take(X, enrolled), EACH_OTHER if are_all else None
    )
    speakers = scorer.enroll_speakers(take_rows(embedded, places), groups)

    def embedded_tests(rows: np.ndarray) -> Bundle:
        if np.isin(rows, enrolled).all():
            return take_rows(embedded, np.searchsorted(enrolled, rows))
        tests, seconds[rows] = embed_timed(model, take(X, rows), speakers)
        return tests

    scores = scorer._score_pairs(embedded_tests, speakers, trials.test, trials.model)
    return scores, (groups.sum(seconds[enrolled[places]])[trials.model], seconds[trials.test])


@serial_blas()
def evaluate(
    model: Any,
    corpus: Any,
    y: Any = None,
    *,
    trials: Any = None,
    enrollment: Any = None,
    cost: CostLike | Sequence[CostLike] = SRE2006,
    max_trials: int = MAX_TRIALS,
) -> Result:
    """Score trials with a fitted model. The speakers enrolled in it play no part.

    Without `trials`, each recording is enrolled alone and tested against all others, except
    target pairs of one ``session`` and pairs of unlike ``gender``. A recording without speech
    then has all its trials rejected, with a warning.

    Parameters
    ----------
    model : fitted scorer, or a pipeline, `FrozenEstimator` or search that ends in one
    corpus : n_recordings rows, in the form that `model` takes
    y : array-like of shape (n_recordings,), optional
        The speakers; by default the corpus's ``speaker`` column.
    trials : DataFrame or path, optional
        A list with columns ``model``, ``test`` and, unless the speakers are known, ``target``.
        Ids are matched to the corpus's ``id`` column, or to the end of its paths.
    enrollment : dict or path, optional
        The recordings of each model id. Without it, a model id is a recording's.
    cost : Cost, (c_miss, c_fa, p_target) or name, or a list of these, default=SRE2006
    max_trials : int, default=2_000_000
        If there are more pairs, recordings are paired within smaller pools, the same each time.

    Returns
    -------
    Result

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import spkverif as sv
    >>> rng = np.random.default_rng(seed=0)
    >>> y = np.repeat(np.arange(40), 4)
    >>> X = rng.normal(size=(40, 16))[y] + 0.8 * rng.normal(size=(160, 16))
    >>> X = sv.Vectors(X, table=pd.DataFrame({"session": range(len(X))}))
    >>> model = sv.CosineScorer().fit(X[:80], y[:80])
    >>> result = sv.evaluate(model, corpus=X[80:], y=y[80:], cost="voxceleb")
    >>> len(result.trials), round(result.eer, 2)
    (6320, 0.09)
    """
    if isinstance(corpus, str | os.PathLike):
        raise TypeError(f"evaluate takes recordings: pass read_corpus({os.fspath(corpus)!r}).")
    if not isinstance(max_trials, Real) or not 1 <= float(max_trials) < np.inf:
        raise ValueError(f"max_trials must be a positive number, not {max_trials!r}.")
    fitted_scorer_of(model)  # so that a wrong model is refused before its corpus is
    costs, table = list(as_costs(cost).values()), table_of(corpus)
    table = pd.DataFrame(index=range(len(corpus))) if table is None else table.copy(deep=False)
    if trials is None:
        if enrollment is not None:
            raise ValueError("enrollment belongs to a trial list: pass trials too.")
        labels, ids = speakers_of("evaluate", corpus, y), recording_ids(table)
        check_unseen(model, people := labels.astype(str))
        pairs = trials_by_rule(corpus, people, int(max_trials))
        warn_if_met(model, people, trained=False)
        scores, own = score_by_rule(model, corpus, people, pairs)
        scored = pd.DataFrame(
            {
                "model": ids[pairs.model],
                "test": ids[pairs.test],
                "target": pairs.target,
                "score": scores,
            }
        )
        rows = pairs.model, pairs.test
        return Result(scored, costs, table, labels, rows, (own[pairs.model], own[pairs.test]))

    given = TrialList.join(trials, enrollment, table)
    scored, rows = given.table, (given.first_rows[given.model], given.test)
    names, in_use = None, given.model_ids
    if y is not None or ("speaker" in table and table["speaker"].notna().all()):
        names = speakers_of("evaluate", corpus, y).astype(str)
        in_use = names[np.union1d(given.first_rows, np.flatnonzero(np.bincount(given.test)))]
        if "target" not in scored:
            numbers = pd.factorize(names)[0]
            given.check_one_speaker_each(names)
            scored = scored.assign(target=numbers[rows[0]] == numbers[rows[1]])
    if "target" in scored and scored["target"].nunique() < 2:
        raise ValueError(
            "The trial list needs both target and non-target trials, but has one kind."
        )
    warn_if_met(model, in_use)
    scores, seconds = _score_list(model, corpus, given, names)
    speakers = given.inferred_speakers(len(table)) if names is None else names
    return Result(scored.assign(score=scores), costs, table, speakers, rows, seconds)


@serial_blas()
def neg_eer(estimator: Any, X: Any, y: Any = None) -> float:
    """Minus the equal error rate under the trial rule: a ``scoring=`` for `SpeakerKFold` folds.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> import numpy as np
    >>> import pandas as pd
    >>> import spkverif as sv
    >>> rng = np.random.default_rng(seed=0)
    >>> y = np.repeat(np.arange(40), 4)
    >>> X = rng.normal(size=(40, 16))[y] + 0.8 * rng.normal(size=(160, 16))
    >>> X = sv.Vectors(X, table=pd.DataFrame({"session": range(len(X))}))
    >>> folds = sv.SpeakerKFold(n_splits=2)
    >>> cross_val_score(sv.CosineScorer(), X, y, scoring=sv.neg_eer, cv=folds).round(2)
    array([-0.07, -0.06])
    """
    return negated_figure(eer, estimator, X, speakers_of("neg_eer", X, y))


@serial_blas()
def neg_min_dcf(estimator: Any, X: Any, y: Any = None, *, cost: CostLike = SRE2006) -> float:
    """Minus the normalised minDCF under the trial rule: a ``scoring=`` like `neg_eer`.

    Examples
    --------
    >>> from functools import partial
    >>> from sklearn.model_selection import cross_val_score
    >>> import numpy as np
    >>> import pandas as pd
    >>> import spkverif as sv
    >>> rng = np.random.default_rng(seed=0)
    >>> y = np.repeat(np.arange(40), 4)
    >>> X = rng.normal(size=(40, 16))[y] + 0.8 * rng.normal(size=(160, 16))
    >>> X = sv.Vectors(X, table=pd.DataFrame({"session": range(len(X))}))
    >>> scoring, folds = partial(sv.neg_min_dcf, cost="voxsrc"), sv.SpeakerKFold(n_splits=2)
    >>> cross_val_score(sv.CosineScorer(), X, y, scoring=scoring, cv=folds).round(1)
    array([-0.5, -0.5])
    """
    figure = partial(min_dcf, cost=cost)
    return negated_figure(figure, estimator, X, speakers_of("neg_min_dcf", X, y))
