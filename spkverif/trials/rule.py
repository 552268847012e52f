"""The trial rule: which pairs of a corpus's recordings are compared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._compute.parallel import spans
from ..base.label_use import check_speakers_known, speakers_seen
from ..base.models import fitted_parts
from ..base.tags import tags_of
from ..compose.callers import warn_caller
from ..containers.data import table_of
from ..containers.validation import some
from ..labels.conditions import column_values

MAX_TRIALS = 2_000_000
_MIN_SPEAKERS_PER_POOL = 8

SHARED_IDS = (
    "If two corpora only happen to share ids, give the speakers of one a prefix: "
    'corpus.assign(speaker="new-" + corpus.speaker.astype(str)).'
)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Ordered pairs of rows, with what the rule needs to know of each. All are (n_pairs,)."""

    model: np.ndarray
    test: np.ndarray
    target: np.ndarray
    same_session: np.ndarray  # true only for targets
    like_gender: np.ndarray

    @property
    def allowed(self) -> np.ndarray:
        """Which pairs the trial rule keeps."""
        return self.like_gender & ~self.same_session

    def __getitem__(self, chosen: np.ndarray) -> Pairs:
        return Pairs(*(values[chosen] for values in vars(self).values()))


def codes(X: Any, column: str) -> np.ndarray:
    """Number the values of a corpus column; -1 where a value, or the column, is missing."""
    table = table_of(X)
    if table is None or column not in table:
        return np.full(len(X), -1)
    return pd.factorize(column_values(table, column))[0]


def _pools(speakers: np.ndarray, genders: np.ndarray, max_trials: int) -> list[np.ndarray]:
    """Cut the rows into pools whose inner pairs number about `max_trials` in all."""
    n_rows = len(speakers)
    size = max(2 * _MIN_SPEAKERS_PER_POOL, max_trials // n_rows + 1)
    if size >= n_rows:
        return [np.arange(n_rows)]
    # A speaker's recordings stay together, which keeps the scarce target trials.
    random = np.random.default_rng(0)
    shuffled = random.permutation(n_rows)
    rank = pd.Series(shuffled).groupby(speakers[shuffled]).cumcount().to_numpy()
    bunch = speakers[shuffled] * n_rows + rank // (size // _MIN_SPEAKERS_PER_POOL)
    bunch = pd.factorize(bunch)[0]
    order = shuffled[np.lexsort((random.permutation(n_rows)[bunch], genders[shuffled]))]
    return [np.sort(order[span]) for span in spans(n_rows, size)]


def all_pairs(X: Any, y: np.ndarray, max_trials: int = MAX_TRIALS) -> Pairs:
    """Pair each recording with every other or, if those are too many, with those of its pool."""
    speakers, sessions, genders = pd.factorize(y)[0], codes(X, "session"), codes(X, "gender")
    pools = _pools(speakers, genders, max_trials)
    model = np.concatenate([np.repeat(pool, len(pool)) for pool in pools])
    test = np.concatenate([np.tile(pool, len(pool)) for pool in pools])
    model, test = model[model != test], test[model != test]
    target = speakers[model] == speakers[test]
    same_session = target & (sessions[model] == sessions[test]) & (sessions[model] >= 0)
    like_gender = (genders[model] == genders[test]) | (genders[model] < 0) | (genders[test] < 0)
    return Pairs(model, test, target, same_session, like_gender)


def warn_without_sessions(X: Any) -> None:
    """Warn if same-session pairs cannot be told from others."""
    unlabelled = codes(X, "session") < 0
    if unlabelled.any():
        warn_caller(
            f"{unlabelled.sum()} of {len(unlabelled)} recordings have no session label, so target "
            "trials may pair recordings of one session, and the result is optimistic. "
            "Add a 'session' column to the corpus. Steps from other libraries, such as PCA, pass "
            "it on only within a pipeline."
        )


def check_both_kinds(target: np.ndarray) -> None:
    """Refuse trials that are all of one kind."""
    if not target.any():
        raise ValueError(
            "No target trial is left: no speaker here has two recordings from different sessions. "
            "Add some; in a search, use cv=SpeakerKFold(n) with fewer folds than such speakers, "
            "and in a halving search raise min_resources."
        )
    if target.all():
        raise ValueError(
            "No non-target trial is left: there are no two speakers of one gender here. Add "
            "speakers; in a search, use cv=SpeakerKFold(n) with fewer folds."
        )


def check_unseen(model: Any, names: np.ndarray) -> None:
    """Refuse to make trials of speakers whom `model` was trained on."""
    check_speakers_known(model)
    seen = sorted(speakers_seen(model) & set(names.tolist()))
    if seen:
        raise ValueError(
            f"The model was trained on {len(seen)} of the test speakers ({some(seen)}), which "
            "would flatter it. Use other speakers; in a search, cv=SpeakerKFold() with "
            f"scoring=neg_eer. {SHARED_IDS}"
        )


def warn_if_met(model: Any, names: np.ndarray, *, trained: bool = True) -> None:
    """Warn of speakers on whom the thresholds of `model` were set, or on whom it was `trained`."""
    parts = [part for part in fitted_parts(model) if tags_of(part).holds_out]
    tuned = {name for part in parts for name in part.tuned_speakers_}
    learnt = speakers_seen(model) if trained else set()
    for what, seen in (("model was trained", learnt), ("thresholds were set", tuned)):
        if met := sorted(seen & set(names.tolist())):
            warn_caller(
                f"The {what} on {len(met)} of these speakers ({some(met)}), so the result is "
                f"optimistic. {SHARED_IDS}"
            )


def trials_by_rule(X: Any, names: np.ndarray, max_trials: int = MAX_TRIALS) -> Pairs:
    """Return the pairs of `X` that the rule keeps; there must be some of both kinds."""
    pairs = all_pairs(X, names, max_trials)
    pairs = pairs[pairs.allowed]
    check_both_kinds(pairs.target)
    warn_without_sessions(X)
    return pairs
