"""What is known of the place where each speaker was enrolled, and the correction that follows.

Scores here are in deviations of the held-out strangers' scores, from their mean. A *lift* is what
a test would score against a stranger who was recorded like the speaker. A speaker's site holds:

- ``is_guarded``: False for those whom `fit` or `evaluate` enrolled, whose scores stay as they are;
- ``shift``, ``scale`` and ``peer_lift``: what the enrolled people show against each other;
- ``has_peers``: whether those are enough to count at all;
- ``alone``: the weight, from 0 to 1, of the correction that needs no other speaker;
- ``own`` and ``lift``: the score and the lift of the speaker's own recording;
- ``blur``: how much noise and echo their recordings hold, from 0 to 1;
- ``probe``, that recording embedded, and ``doubles``: both only for some speakers;
- ``reach``: in place of doubles, the lift of a wholly novel test vector.

The constants were chosen on held-out training speakers and a sample of TIMIT, under simulated
rooms, lines and noises.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..containers.bundles import Bundle, sparse_rows

# Doubles show more of a place in a model with little range up to a recording's own score, such as
# PLDA or a neural network. The pairs here are for such a model, and for one with a wide range.
_RANGES = (7.0, 10.0)
_DOUBLES_GAIN, _NOVELTY_GAIN = 1.3, 1.6  # either shows only part of a room or a noise
# Doubles show less of it in a model of wide range whose targets have a short lead, such as an SVM.
_SHORT_LEADS, _GAIN_AT_SHORT_LEAD = (4.5, 6.0), 1.75
_DOUBLES_LEEWAYS = (0.0, 0.5)  # a true speaker scores a little against their doubles anywhere
# No single recording shows the rest of a place: its accent, say, or the words said there. The
# margin for that keeps a model of one corpus at its false-alarm rate on another. It sets in
# gradually, so that low scores stay as they are.
_DOUBLES_MARGINS = (0.25, 2.15)
_WEAK_LEADS, _LEAST_MARGINS = (2.0, 3.0), (0.65, 0.25)  # a weak model's doubles show least
# In a range of very many leads, a few shared words lift a stranger as far as a true speaker.
_RANGES_IN_LEADS, _FURTHER_MARGINS = (11.0, 15.0), (0.0, 0.85)
_LEADS, _NOVELTY_MARGINS = (0.0, 3.0, 6.5), (0.0, 0.8, 1.75)  # by the targets' lead
# Doubles show only a third of a mild room or noise, which their scatter can hide. So a blurred
# recording adds this share of the margin, less this share of what they do show.
_BLUR_MARGIN, _BLUR_SEEN = 0.8, 0.6
_UNSEEN_FROM, _UNSEEN_SLOPE = 1.0, 0.7
_PEERS_GAIN, _PEERS_LEEWAYS = 0.75, (1.5, 1.0)  # among peers, only a lift that stands out counts
_PEERS = (2, 5)  # from no evidence, as two labels may be one person, to enough
_LEAST_PAIRS = 3  # those of three people
_USUAL_THRESHOLD = 2.5  # at about 1 % of false alarms
_ERROR_MARGIN, _MAX_MARGIN = 0.8, 0.25  # in standard errors of a shift, and as a share of it
_APART = (3.5, 5.0)  # the own lift, after the peers' correction, of someone from another place
_LEAST_ROOM = 0.4
# Under a shift this large, the place's own noise hides the long tail of look-alike voices. The
# thresholds allow for that tail, so they need no margin then, and a little less spread.
_SWAMPED, _LOST_TAIL = (2.0, 4.5), 0.1
_DISTRUST, _MAX_DISTRUSTED_SHIFT = 0.7, 2.0
_PRIOR_PAIRS = 6.0  # the weight of the expected spread against the measured one
# A room or a line, which doubles show, lifts all scores alike. What they miss, such as an accent,
# lifts some more than others.
_SPREAD_PER_UNSEEN, _MAX_UNSEEN_SHIFT = 0.7, 1.0
_SPEAKER_SHARE = 0.4  # of a score's variance that is due to who was enrolled, and not to the pair
# Deviations above the median from which two labels are taken for one person: if their score has
# this lead over their other scores, and in any case.
_LEAD, _ONE_PERSON = 2.0, (3.5, 6.0)
_MAX_REPEATED = 0.2  # of the pairs; more such matches are the place's doing


@dataclass(frozen=True)
class Place:
    """What `adapt` found: the strangers' shift and scale, and ``alone`` for want of peers."""

    shift: float
    scale: float
    alone: float


def unguarded(n_speakers: int) -> Bundle:
    """The sites of speakers whose scores are left as they are."""
    nobody = np.empty(0, np.int64)
    return (
        {name: np.zeros(n_speakers) for name in ("shift", "alone", "lift", "peer_lift")}
        | {name: np.zeros(n_speakers) for name in ("reach", "blur")}
        | {name: np.zeros(n_speakers, bool) for name in ("is_guarded", "has_peers")}
        | {name: sparse_rows(n_speakers, nobody, None) for name in ("probe", "doubles")}
        | {name: np.ones(n_speakers) for name in ("scale", "own")}
    )


def _room(lift: Any, own: Any) -> Any:
    """The share of the range up to a recording's `own` score that a lift leaves to the voice."""
    return np.clip(1 - lift / np.maximum(own, 1), _LEAST_ROOM, 1)


def _margins(own: np.ndarray, has_doubles: np.ndarray, lead: float) -> np.ndarray:
    """The most that a score is held back for what no single recording shows, (n_speakers,)."""
    least = np.interp(lead, _WEAK_LEADS, _LEAST_MARGINS)
    further = np.interp(own / max(lead, 1), _RANGES_IN_LEADS, _FURTHER_MARGINS)
    with_doubles = np.maximum(np.interp(own, _RANGES, _DOUBLES_MARGINS) + further, least)
    return np.where(has_doubles, with_doubles, np.interp(lead, _LEADS, _NOVELTY_MARGINS))


def corrected(
    scores: np.ndarray, lifts: np.ndarray, by_words: np.ndarray, site: Bundle, lead: float
) -> np.ndarray:
    """Correct scores by their lifts, all (n_tests, n_speakers), and by the speakers' sites.

    `lead` is the typical score of a held-out target trial.
    """
    has_doubles = site["doubles"].part_of
    by_range = partial(np.interp, np.where(has_doubles, site["own"], np.inf), _RANGES)
    leeways = by_range(_PEERS_LEEWAYS) * site["scale"]
    stands_out = np.maximum(np.maximum(lifts, by_words) - (site["peer_lift"] + leeways), 0)
    among_peers = (scores - _PEERS_GAIN * stands_out - site["shift"]) / site["scale"]
    if not site["alone"].any():
        return among_peers
    margins = _margins(site["own"], has_doubles, lead)
    by_lead = np.interp(lead, _SHORT_LEADS, (_GAIN_AT_SHORT_LEAD, _DOUBLES_GAIN))
    gains = np.where(has_doubles, by_range((_DOUBLES_GAIN, by_lead)), _NOVELTY_GAIN)
    seen = np.maximum(lifts - np.where(has_doubles, by_range(_DOUBLES_LEEWAYS), 0), 0)
    for_blur = np.maximum(_BLUR_MARGIN * margins * site["blur"] - _BLUR_SEEN * seen, 0)
    unseen = np.clip(_UNSEEN_SLOPE * (scores - _UNSEEN_FROM), 0, margins + for_blur)
    held_back = unseen + gains * (seen + by_words)
    alone = (scores - held_back) / _room(held_back, site["own"])
    # A few peers cannot vouch for a place, but they can show that it lifts scores.
    alone = np.where(site["has_peers"], np.minimum(alone, among_peers), alone)
    return among_peers + site["alone"] * (alone - among_peers)


def alone_weights(own_lifts: np.ndarray, trust: float, place: Place | None) -> np.ndarray:
    """How far speakers must stand alone, given the lift that is left and the `trust` in peers."""
    for_want_of_peers = (1 - trust) * (place.alone if place else 1)
    return np.maximum(for_want_of_peers, np.interp(own_lifts, _APART, [0, 1]))


def _mean_lift(lifts: np.ndarray) -> float:
    return max(0.0, lifts.sum() / max(1, len(lifts)))


class Peers(NamedTuple):
    """What enrolled people show against each other."""

    n_speakers: int
    own: np.ndarray  # (n_speakers,) the score of each one's own recording
    pairs: np.ndarray  # (n_pairs,) scores
    by_place: np.ndarray  # (2 * n_pairs,) lifts
    by_either: np.ndarray  # (2 * n_pairs,) lifts by the place or by the words

    @classmethod
    def of(cls, scores: np.ndarray, lifts: np.ndarray, by_words: np.ndarray) -> Peers:
        """Each (n_speakers, n_speakers) is of a recording of each speaker against each speaker."""
        own, others = scores.diagonal(), ~np.eye(len(scores), dtype=bool)
        pairs = _pairs_of_two_people(scores, np.median(own)) if others.any() else np.empty(0)
        return cls(len(own), own, pairs, lifts[others], np.maximum(lifts, by_words)[others])

    def joined(self, others: Sequence[Peers]) -> Peers:
        """These and the people of other models, with whom they make no pairs."""
        sizes, *arrays = zip(self, *others, strict=True)
        return Peers(sum(sizes), *map(np.concatenate, arrays))


def _usual_threshold(correction: tuple[float, float]) -> float:
    shift, scale = correction
    return shift + _USUAL_THRESHOLD * scale


def settled(
    site: Bundle, rows: np.ndarray, peers: Peers, beside: Sequence[Peers], place: Place | None
) -> Bundle:
    """Revise a gallery's sites by the `peers` at `rows`, and by those of other models `beside`."""
    trust = float(np.interp(len(rows), _PEERS, [0, 1]))
    # A place lifts another model's scores by about as much, so its people can only add caution.
    everyone = peers.joined(beside if trust < 1 else ())
    shift, scale = max(map(gallery_correction, (peers, everyone)), key=_usual_threshold)
    peer_lift = _mean_lift(everyone.by_either)
    if place:  # the weight of `alone` is then too small to keep a few peers out
        shift, scale, peer_lift = trust * shift, 1 + trust * (scale - 1), trust * peer_lift
    alone, is_guarded = site["alone"].copy(), site["is_guarded"]
    alone[rows] = alone_weights((site["lift"][rows] - shift) / scale, trust, place)
    return site | {
        "shift": shift * is_guarded,
        "scale": np.where(is_guarded, scale, 1.0),
        "peer_lift": peer_lift * is_guarded,
        "has_peers": is_guarded & (len(everyone.pairs) >= _LEAST_PAIRS),
        "alone": alone,
    }


def standard_error(n_pairs: float, n_speakers: int) -> float:
    """The error of the mean score among some speakers, in deviations of a single score."""
    return float(np.sqrt(1 / n_pairs + _SPEAKER_SHARE / n_speakers))


def _expected_spread(shift: float, lift: float, own: float) -> float:
    unseen = np.clip(shift - lift, 0, _MAX_UNSEEN_SHIFT)
    return float((1 + _SPREAD_PER_UNSEEN * unseen) * np.sqrt(_room(shift, own)))


def _pairs_of_two_people(scores: np.ndarray, own: float) -> np.ndarray:
    """The score of each pair of labels, cut down where both seem to name one person."""
    both_ways = (scores + scores.T) / 2
    np.fill_diagonal(both_ways, -np.inf)
    first, second = np.triu_indices(len(scores), 1)
    pairs, runner_up = both_ways[first, second], np.sort(both_ways, axis=1)[:, -2]
    middle = np.quantile(pairs, 0.5, method="lower")
    below = middle - np.quantile(pairs, 0.16, method="higher")
    spread = max(_expected_spread(middle, 0, own), below)
    # A place may lift the men alone, say. But then each of them has several such matches.
    is_unrivalled = pairs > np.maximum(runner_up[first], runner_up[second]) + _LEAD * spread
    is_one_person = pairs > middle + np.where(is_unrivalled, *_ONE_PERSON) * spread
    if is_one_person.mean() > _MAX_REPEATED:
        is_one_person &= is_unrivalled
    return np.where(is_one_person, middle + _LEAD * spread, pairs)


def gallery_correction(peers: Peers) -> tuple[float, float]:
    """Return the shift and scale that bring strangers back to where they were in training.

    The correction is never in a stranger's favour, and errs on the strict side where it is unsure.
    """
    if not len(pairs := peers.pairs):
        return 0.0, 1.0
    own, lift = np.median(peers.own), _mean_lift(peers.by_place)
    shift, n_pairs = max(0.0, pairs.mean()), len(pairs)
    expected, weight = _expected_spread(shift, lift, own) ** 2, _PRIOR_PAIRS
    squares = n_pairs * pairs.var()
    if squares > (n_pairs - 1) * expected:  # which is the more credible, the stranger the place
        weight /= 1 + _DISTRUST * min(shift, _MAX_DISTRUSTED_SHIFT) ** 2
    scale = np.sqrt((weight * expected + squares) / (weight + n_pairs - 1))
    error = scale * standard_error(n_pairs, peers.n_speakers)
    margin = min(_ERROR_MARGIN * error, _MAX_MARGIN * shift)
    swamped = np.interp(shift, _SWAMPED, [0, 1])
    scale = max(_room(shift, own), scale * (1 - _LOST_TAIL * swamped))
    return float(shift + margin * (1 - swamped)), float(scale)
