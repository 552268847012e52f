"""Centring a calibrated scorer on a new place, from unlabelled recordings."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from ..base.models import scorer_of, with_scorer
from ..base.scorer import Hearing, Recentring, Voices
from ..containers.bundles import Bundle, held_rows, n_rows, sparse_rows, take_rows
from ..labels.speakers import Groups
from ._site import Place, standard_error
from ._voices import guess_voices, levelled_voices

if TYPE_CHECKING:
    from .guarded import GuardedScorer


MIN_RECORDINGS = 20
MIN_VOICES = 5
_N_FOLDS, _N_REPEATS = 3, 3
_N_CHECKED = 10
_ONE_PERSON, _ONE_PERSONS_SHARE = 2.5, 0.5  # deviations, but at most this much of the targets' lead
_CAUTION, _LEAST_SCALE = 1.15, 0.4  # for a place whose strangers spread less than training's
_ALONE_IF_CENTRED, _ALONE_OTHERWISE = 0.1, 0.25


def _among(scorer: GuardedScorer, embedded: Bundle) -> np.ndarray:
    """The standard scores (n, n) of recordings against each other."""
    speakers = scorer.enroll_speakers(embedded, Groups.unnamed(n_rows(embedded)))
    return scorer._standard(embedded, speakers)[0]


def _recentred(scorer: GuardedScorer, embedded: Bundle, voices: Voices) -> Recentring:
    """Centre each member on these recordings."""
    members = zip(scorer.estimators_, embedded["members"], strict=True)
    moves = [scorer_of(model)._recentred(z, voices) for model, z in members]
    moved = copy.copy(scorer)
    moved.estimators_ = list(
        map(with_scorer, scorer.estimators_, (m.scorer for m in moves), strict=True)
    )

    def move_embedded(rows: Bundle) -> Bundle:
        members = tuple(m.embedded(z) for m, z in zip(moves, rows["members"], strict=True))
        return rows | {"members": members}

    def move_bare(speakers: Bundle) -> Bundle:
        members = tuple(m.speakers(z) for m, z in zip(moves, speakers["members"], strict=True))
        return speakers | {"members": members}

    def move_speakers(speakers: Bundle) -> Bundle:
        site = dict(speakers["site"])
        for name, move in (("probe", move_embedded), ("doubles", lambda d: (*map(move_bare, d),))):
            rows, held = held_rows(site[name])
            if len(rows):
                site[name] = sparse_rows(n_rows(speakers), rows, move(held))
        return move_bare(speakers) | {"site": site}

    return Recentring(moved, move_embedded, move_speakers)


def _held_out_scores(scorer: GuardedScorer, embedded: Bundle, voices: Voices) -> np.ndarray:
    """Scores and weights (2, n_pairs) of two voices each, from scorers centred on other voices."""
    random, scores = np.random.default_rng(0), []
    for _ in range(_N_REPEATS):
        folds = (random.permutation(voices.numbers.max() + 1) % _N_FOLDS)[voices.numbers]
        for fold in range(_N_FOLDS):
            known, tried = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            move = _recentred(scorer, *take_rows((embedded, voices), known))
            among = _among(move.scorer, move.embedded(take_rows(embedded, tried)))  # type: ignore[arg-type]
            own = take_rows(voices, tried)
            differ = own.differ()
            scores.append(np.c_[among[differ], np.outer(own.weights, own.weights)[differ]])
    return np.vstack(scores).T


def _measured(scorer: GuardedScorer, embedded: Bundle, voices: Voices, alone: float) -> Place:
    """Where strangers will score once `scorer` is centred on these recordings."""
    scores, weights = _held_out_scores(scorer, embedded, voices)
    shift, n_voices = np.average(scores, weights=weights), voices.numbers.max() + 1
    spread = np.sqrt(np.average((scores - shift) ** 2, weights=weights))
    scale = max(spread, np.clip(_CAUTION * spread, _LEAST_SCALE, 1))
    error = scale * standard_error(n_voices * (n_voices - 1) / 2, n_voices)
    return Place(float(shift + error / 2), float(scale), alone)


def _is_one_person(
    scorer: GuardedScorer, embedded: Bundle, voices: np.ndarray, hearing: Hearing | None
) -> bool:
    """Whether the supposed voices match by far more than their place explains."""
    rows = np.sort(np.unique(voices, return_index=True)[1])[:_N_CHECKED]
    sample = take_rows(embedded, rows)
    onward = hearing and hearing.of(rows).through(scorer.embed)
    speakers = scorer._enroll_guarded(sample, Groups.unnamed(len(rows)), onward, alone=True)
    scores = scorer._guarded(sample, speakers)
    assert scorer._strangers is not None
    limit = min(_ONE_PERSON, _ONE_PERSONS_SHARE * scorer._strangers.lead)
    return bool(np.median(scores[~np.eye(len(rows), dtype=bool)]) > limit)


def _too_little(what: str) -> ValueError:
    return ValueError(
        f"adapt has too little to go on: {what}. It needs {MIN_RECORDINGS} recordings of "
        f"{MIN_VOICES} people at the least, and does better with 100 of 20 or more."
    )


def adapted_to[Guarded: GuardedScorer](scorer: Guarded, X: Any, hearing: Hearing | None) -> Guarded:
    """Return a copy of `scorer` that is centred and calibrated on `X`.

    Its speakers are carried over, but have yet to be settled again.
    """
    scorer = copy.copy(scorer)
    scorer._place = None
    embedded = scorer.embed(X)
    if len(X) < MIN_RECORDINGS:
        raise _too_little(f"{len(X)} recordings")
    voices = guess_voices(scores := _among(scorer, embedded))
    n_voices = voices.numbers.max() + 1
    if n_voices < MIN_VOICES:
        raise _too_little(f"these {len(X)} recordings seem to be of only {n_voices} voice(s)")
    if _is_one_person(scorer, embedded, voices.numbers, hearing):
        raise _too_little(f"these {len(X)} recordings seem to be mostly of one voice")

    move = _recentred(scorer, embedded, voices)
    moved: Guarded = move.scorer  # type: ignore[assignment]
    members = zip(moved.estimators_, scorer.estimators_, strict=True)
    if all(scorer_of(new) is not scorer_of(old) for new, old in members):
        moved._place = _measured(scorer, embedded, voices, _ALONE_IF_CENTRED)
    else:  # an SVM, say, for which the place goes on lifting some recordings far more than others
        strangers = levelled_voices(scores, voices)
        moved._place = _measured(scorer, embedded, strangers, _ALONE_OTHERWISE)
    moved._note_place(move.embedded(embedded), voices.numbers)
    if hasattr(scorer, "speakers_"):
        moved.speakers_ = move.speakers(scorer.speakers_)
    return moved
