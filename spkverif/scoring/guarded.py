"""Keeping a model's error rates on recordings that are unlike its training data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._compute.parallel import spans
from ..base.scorer import Hearing, Question
from ..containers.bundles import (
    Bundle,
    detached,
    held_rows,
    join_rows,
    n_rows,
    sparse_rows,
    take_rows,
)
from ..containers.state import State
from ..frontend.doubles import SPEEDS
from ..labels.speakers import Groups
from ..trials.rule import Pairs
from ._novelty import Novelty
from ._place import adapted_to
from ._site import Peers, Place, alone_weights, corrected, settled, unguarded
from .held_out import HeldOutScorer

MIN_SPEAKERS = 10  # in the held-out trials
_USUAL_LEAD = 7.0  # for a model that had no target trials
_MAX_PEERS = 64
_MAX_COPIED = 512  # speakers, about as many as a cohort has
_MAX_DOUBLED = 3  # recordings per speaker
_DOUBLED_AT_ONCE = 16  # speakers, whose audio is held meanwhile
#: The lift from which a speaker is not decided on alone. Novelty shows less of it than doubles do.
_REFUSED_FROM = {"doubles": 5.5, "novelty": 3.0}
_REFUSED_SHARE = 0.5  # of the own score, as PLDA has little range above the strangers


@dataclass(frozen=True)
class Strangers:
    """The scores of non-target trials: what the thresholds rest on."""

    mean: float
    deviation: float
    n_speakers: int
    lead: float  # of the median target, in deviations


class _Trials(NamedTuple):
    """Each is of shape (n_tests, n_speakers), in deviations of the strangers' scores."""

    scores: np.ndarray
    by_place: np.ndarray  # what each test would score against a stranger of the speaker's place
    by_words: np.ndarray  # what it gains by saying the words of the speaker's recording


class GuardedScorer(HeldOutScorer):
    """Takes out of each score what a shared room, line or noise has put in.

    A place that the model does not know lifts the scores of everyone who is recorded there. The
    lift is measured by `adapt`, by the enrolled people's scores against each other, and for each
    trial by the speaker's doubles or, without audio, by the novelty of both vectors. What is
    found is kept under ``"site"`` with each speaker; see `spkverif.scoring._site`.
    """

    _saved = State({"_strangers": "nontargets", "_place": "place", "_novelty": "novelty"})
    _strangers: Strangers | None  # None if nothing was learnt
    _place: Place | None
    _novelty: Novelty | None

    def learn_background(self, X: Any, y: np.ndarray) -> Bundle:
        self._strangers = self._place = None
        embedded = super().learn_background(X, y)
        self._novelty = Novelty.learn(X, y)
        return embedded | {"novelty": self._novelty_of(X)}

    def _note_trials(self, names: np.ndarray, pairs: Pairs, combined: np.ndarray) -> None:
        scores, n_speakers = combined[~pairs.target], len(set(names[pairs.model]))
        mean, deviation = float(scores.mean()), float(scores.std()) or 1.0
        targets = combined[pairs.target & pairs.allowed]
        lead = float(np.median(targets) - mean) / deviation if len(targets) else _USUAL_LEAD
        self._strangers = Strangers(mean, deviation, n_speakers, lead)
        self._place = None

    def _relearnt(self, X: Any, y: np.ndarray) -> Self:
        scorer = super()._relearnt(X, y)
        scorer._widen_novelty(X)
        return scorer._resettled()

    def _adapted(self, X: Any, hearing: Hearing | None) -> Self:
        if self._strangers is None:
            raise ValueError(
                "adapt needs the scores of strangers that a model notes when it is calibrated, but "
                "this one has none. Fit it again on enough speakers, or call refit_thresholds."
            )
        scorer = adapted_to(self, X, hearing)
        scorer._widen_novelty(X)
        return scorer._resettled()

    def _widen_novelty(self, X: Any) -> None:
        self._novelty = self._novelty and self._novelty.with_place(X)

    def _resettled(self) -> Self:
        if not hasattr(self, "speakers_"):
            return self
        return self._holding(self._settled(self.speakers_), self.classes_)

    def _novelty_of(self, X: Any) -> np.ndarray:
        """How far each row lies from the training vectors, of shape (n_recordings, 2)."""
        return np.zeros((len(X), 2)) if self._novelty is None else self._novelty.distances(X)

    def embed(self, X: Any) -> Bundle:
        return super().embed(X) | {"novelty": self._novelty_of(X)}

    def enroll_speakers(self, embedded: Bundle, groups: Groups) -> Bundle:
        return super().enroll_speakers(embedded, groups) | {"site": unguarded(len(groups))}

    def _word_lifts(
        self, scores: list[np.ndarray], embedded: Bundle, speakers: Bundle, scale: float
    ) -> np.ndarray:
        """The lift by shared words (n_tests, n_speakers) in the members' `scores` over `scale`."""
        return np.zeros(scores[0].shape)

    def _note_place(self, embedded: Bundle, voices: np.ndarray) -> None:
        """Called on an adapted copy, with the recordings of its place and who is who in them."""

    def _standard(self, embedded: Bundle, speakers: Bundle) -> tuple[np.ndarray, np.ndarray]:
        """Scores on which strangers have mean 0 and deviation 1, and their lifts by words."""
        assert self._strangers is not None
        shift, scale = (self._place.shift, self._place.scale) if self._place else (0.0, 1.0)
        scores = self._member_scores(embedded, speakers)
        centred = self._combine(scores, embedded, speakers) - self._strangers.mean
        by_words = self._word_lifts(scores, embedded, speakers, scale)
        return (centred / self._strangers.deviation - shift) / scale, by_words

    def _novel_shares(self, embedded: Bundle) -> np.ndarray:
        if self._novelty is None:
            return np.zeros(n_rows(embedded))
        return self._novelty.shares(embedded["novelty"])

    def _novel_lifts(self, embedded: Bundle, reach: np.ndarray) -> np.ndarray:
        return np.sqrt(self._novel_shares(embedded))[:, None] * reach

    def _with_lifts(self, embedded: Bundle, speakers: Bundle) -> _Trials:
        site, n_speakers = speakers["site"], n_rows(speakers)
        lifts = self._novel_lifts(embedded, site["reach"])
        rows, doubles = held_rows(site["doubles"])
        if doubles is None:
            scores, by_words = self._standard(embedded, speakers)
            return _Trials(scores, lifts, by_words)
        # One call scores a test's cohort once, but copies the gallery to put the doubles behind it.
        if n_speakers <= _MAX_COPIED:
            both, by_words = self._standard(embedded, join_rows(_bare(speakers), *doubles))
            scores, of_doubles = np.hsplit(both, [n_speakers])
        else:
            scores, by_words = self._standard(embedded, speakers)
            of_doubles = self._standard(embedded, join_rows(*doubles))[0]
        lifts[:, rows] = of_doubles.reshape(len(scores), -1, len(rows)).mean(axis=1)
        return _Trials(scores, lifts, by_words[:, :n_speakers])

    def _site_of(self, speakers: Bundle) -> Bundle:
        """The speakers' sites. Blur only hints at a lift, so it gives way to what `adapt` found."""
        site = speakers["site"]
        return site | {"blur": np.zeros(n_rows(site))} if self._place else site

    def _guarded(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        """The standard scores, with each speaker's correction."""
        assert self._strangers is not None
        scores, by_place, by_words = self._with_lifts(embedded, speakers)
        site = self._site_of(speakers)
        return corrected(
            scores, by_place, by_words * site["is_guarded"], site, self._strangers.lead
        )

    def score_speakers(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        if self._strangers is None or not (self._place or speakers["site"]["is_guarded"].any()):
            return super().score_speakers(embedded, speakers)
        return self._strangers.mean + self._strangers.deviation * self._guarded(embedded, speakers)

    def _as_doubles(self, doubles: Bundle, embedded: Bundle, rows: np.ndarray) -> Bundle:
        """Give embedded `doubles` what they must share with their sources, `rows` of `embedded`."""
        return doubles

    def _doubles(
        self, embedded: Bundle, recordings: list[np.ndarray], names: np.ndarray, hearing: Hearing
    ) -> Bundle:
        """Enrol the doubles of speakers who have these rows: one bundle for each speed."""
        rows, sizes, n_speeds = np.concatenate(recordings), list(map(len, recordings)), len(SPEEDS)
        # In one batch, which decodes each recording once.
        sources = np.tile(rows, n_speeds)
        made = hearing.doubles(sources, np.repeat(SPEEDS, len(rows)))
        places = np.arange(n_speeds * len(recordings))
        groups = Groups(np.repeat(places, sizes * n_speeds), np.tile(names, n_speeds))
        speakers = _bare(self.enroll_speakers(self._as_doubles(made, embedded, sources), groups))
        return tuple(take_rows(speakers, own) for own in np.split(places, n_speeds))

    def _blurs(self, embedded: Bundle, rows: np.ndarray, hearing: Hearing) -> np.ndarray:
        """How far their place hides the voices of these `rows`, from 0 to 1."""
        return hearing.blurs(rows)

    def _note_own_lifts(
        self, probes: Bundle, site: Bundle, rows: np.ndarray, trials: _Trials
    ) -> None:
        """Note in `site` what `_with_lifts` gave for the speakers at `rows` and their probes."""
        has_doubles, shares = site["doubles"].part_of[rows] > 0, self._novel_shares(probes)
        site["own"][rows] = own = trials.scores.diagonal()
        site["reach"][rows] = np.where(has_doubles, 0, np.sqrt(shares) * own)
        site["lift"][rows] = np.where(has_doubles, trials.by_place.diagonal(), shares * own)

    def _enroll_guarded(
        self, embedded: Bundle, groups: Groups, hearing: Hearing | None, alone: bool
    ) -> Bundle:
        speakers = self.enroll_speakers(embedded, groups)
        if self._strangers is None:
            return speakers
        site, recordings = speakers["site"], groups.rows()
        chosen = np.arange(len(groups)) if alone else _evenly(len(groups), _MAX_PEERS)
        probes = take_rows(embedded, np.array([recordings[k][0] for k in chosen]))
        if hearing is not None:
            heard, names = [recordings[k][:_MAX_DOUBLED] for k in chosen], groups.names[chosen]
            blocks = [
                self._doubles(embedded, heard[span], names[span], hearing)
                for span in spans(len(chosen), _DOUBLED_AT_ONCE)
            ]
            site["doubles"] = sparse_rows(len(groups), chosen, join_rows(*blocks))
            owners = Groups(np.repeat(np.arange(len(heard)), list(map(len, heard))), names)
            site["blur"][chosen] = owners.mean(
                self._blurs(embedded, np.concatenate(heard), hearing)
            )
        site["is_guarded"][:] = True
        if alone or (kept := _detached_or_none(probes)) is None:
            for span in spans(len(chosen), _MAX_PEERS):
                own, some = take_rows(probes, np.arange(span.start, span.stop)), chosen[span]
                found = self._with_lifts(own, take_rows(speakers, some))
                self._note_own_lifts(own, site, some, found)
            site["alone"][chosen] = alone_weights(site["lift"][chosen], 0, self._place)
        else:
            site["probe"] = sparse_rows(len(groups), chosen, kept)
        return speakers

    def _among_peers(self, speakers: Bundle) -> tuple[Bundle, Peers] | None:
        """A copy of the sites with the probes' own lifts, and what the probes show together."""
        rows, probes = held_rows(speakers["site"]["probe"])
        if self._strangers is None or not len(rows):
            return None
        old = speakers["site"]
        site = old | {name: old[name].copy() for name in ("own", "lift", "reach")}
        trials = self._with_lifts(probes, take_rows(speakers, rows))
        self._note_own_lifts(probes, site, rows, trials)
        # Without doubles, a lift rests on the reach that has only now been found.
        by_novelty = self._novel_lifts(probes, site["reach"][rows])
        lifts = np.where(site["doubles"].part_of[rows], trials.by_place, by_novelty)
        return site, Peers.of(trials.scores, lifts, trials.by_words)

    def _peers(self, speakers: Bundle) -> list[Peers]:
        return [found[1]] if (found := self._among_peers(speakers)) else []

    def _settled(self, speakers: Bundle, beside: Sequence[Peers] = ()) -> Bundle:
        if (found := self._among_peers(speakers)) is None:
            return speakers
        site, peers = found
        rows = np.flatnonzero(site["probe"].part_of)
        site = settled(site, rows, peers, beside, self._place)
        if len(rows) > _MAX_PEERS:  # so that a gallery which grows by ones stays light
            is_kept = site["alone"] > 0
            is_kept[rows[_evenly(len(rows), _MAX_PEERS)]] = True
            site |= {name: _thinned(site[name], is_kept) for name in ("probe", "doubles")}
        return speakers | {"site": site}

    def _lifts(self, speakers: Bundle) -> np.ndarray:
        """How far each speaker's place lifts scores, as far as that is known."""
        site = speakers["site"]
        adapted_by = self._place.shift if self._place else 0.0
        return adapted_by + site["shift"] + site["alone"] * (site["lift"] - site["shift"])

    def _check_can_decide(self, speakers: Bundle, question: Question) -> None:
        if self._strangers is not None and self._strangers.n_speakers < MIN_SPEAKERS:
            raise ValueError(
                f"{question.call} needs a threshold, but this model had too few speakers to "
                f"calibrate: {self._strangers.n_speakers}, where {MIN_SPEAKERS} are the least and "
                "dozens are better. Enroll these people with load_pretrained(), or with a model "
                "that was fitted on background speakers."
            )
        site = speakers["site"]
        limits = np.where(site["doubles"].part_of, *_REFUSED_FROM.values())
        limits = np.minimum(limits, _REFUSED_SHARE * np.maximum(site["own"], 1))
        is_refused = (site["lift"] > limits) & ~site["has_peers"]
        if self._place is None and is_refused.any() and is_refused.mean() >= 0.5:
            raise ValueError(
                f"{question.call} cannot vouch for its answer: the recordings are unlike those "
                "that the model was trained on (another room, noise or bandwidth, say), so "
                "strangers would pass for each other. Call adapt(model, recordings) with "
                "unlabelled recordings from there"
                + ("." if question.call == "compare" else ", or enroll five people or more.")
            )


def _bare(speakers: Bundle) -> Bundle:
    return {name: part for name, part in speakers.items() if name != "site"}


def _evenly(n_items: int, limit: int) -> np.ndarray:
    return np.unique(np.linspace(0, n_items - 1, limit).round().astype(np.int64))


def _thinned(sparse: Bundle, is_kept: np.ndarray) -> Bundle:
    rows, held = held_rows(sparse)
    if held is None:
        return sparse
    places = np.flatnonzero(is_kept[rows])
    return sparse_rows(len(is_kept), rows[places], take_rows(held, places))


def _detached_or_none(probes: Bundle) -> Bundle | None:
    try:
        return detached(probes)
    except TypeError:  # still audio, which a model never keeps
        return None
