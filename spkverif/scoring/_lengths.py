"""How the amount of speech moves non-target scores, learnt from cut and joined recordings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..containers.data import Features, Statistics
from ..containers.speech import SPEECH_SECONDS, speech_seconds
from ..labels.speakers import Groups
from ..trials.rule import codes

CUT_SECONDS = (1.0, 3.0)
_MAX_JOINED_SECONDS = 60.0
_MAX_SPEAKERS = 40  # per fold
_HALF_SECONDS = 8.0  # of speech, at which a voice is taken to be half known
_USUAL_STEP = 0.01
_RIDGE = 1e-3
_MIN_TRIALS = 200
# Frames come to a Gaussian in runs. With these, statistics are cut much as the frames would be.
_FRAMES_PER_VISIT, _VARIANCE_PER_FRAME = 2, 1.2


def seconds_in_frames(X: Any) -> np.ndarray:
    """The speech in frames or statistics without a table, at the usual step; otherwise NaN."""
    if isinstance(X, Statistics):
        return X.counts.sum(axis=1, dtype=float) * _USUAL_STEP
    if isinstance(X, Features | list) and all(getattr(frames, "ndim", 0) == 2 for frames in X):
        return np.array([len(frames) for frames in X]) * _USUAL_STEP
    return np.full(len(X), np.nan)


@dataclass(frozen=True, eq=False)
class Resizing:
    """A plan for recordings of other lengths: each joins some rows, and keeps a share of them."""

    sources: list[np.ndarray]
    shares: np.ndarray  # (n_pieces,)

    @staticmethod
    def applies_to(X: Any) -> bool:
        """Whether `X` has frames or sums of frames, of known length."""
        return isinstance(X, Features | Statistics) and bool((speech_seconds(X) > 0).all())

    @classmethod
    def plan(cls, X: Features | Statistics, names: np.ndarray, rows: np.ndarray) -> Resizing:
        """Of some speakers among `rows`: two sessions, whole and cut, and all recordings joined."""
        seconds, sessions = speech_seconds(X), codes(X, "session")
        speakers = [rows[own] for own in Groups.by_label(names[rows]).rows()] if len(rows) else []
        # Only speakers with several sessions give target trials, so half are of those.
        speakers.sort(key=lambda own: len(set(sessions[own])) == 1)
        half = _MAX_SPEAKERS // 2
        rest = np.unique(np.linspace(half, max(half, len(speakers) - 1), half).astype(int))
        pieces = []
        for own in speakers[:half] + [speakers[k] for k in rest if k < len(speakers)]:
            second = own[np.argmax(sessions[own] != sessions[own[0]]) or -1]
            for row in {own[0]: None, second: None}:
                cuts = [s / seconds[row] for s in CUT_SECONDS if s < 0.8 * seconds[row]]
                pieces += [(np.array([row]), share) for share in (*cuts, 1.0)]
            joined = own[np.cumsum(seconds[own]) - seconds[own] < _MAX_JOINED_SECONDS]
            if len(joined) > 1:
                pieces.append((joined, 1.0))
        return cls([sources for sources, _ in pieces], np.array([share for _, share in pieces]))

    @property
    def firsts(self) -> np.ndarray:
        """The row that describes each piece."""
        return np.array([sources[0] for sources in self.sources])

    def apply(self, X: Features | Statistics) -> Features | Statistics:
        """Make the pieces."""
        seconds = speech_seconds(X)
        totals = np.array([seconds[sources].sum() for sources in self.sources]) * self.shares
        table = X.table.iloc[self.firsts].assign(**{SPEECH_SECONDS: totals})
        if isinstance(X, Statistics):
            counts = [X.counts[sources].sum(axis=0) for sources in self.sources]
            sums = [X[sources].sums.sum(axis=0) for sources in self.sources]
            return Statistics(
                *_thinned(np.array(counts), np.array(sums), self.shares), X.ubm, table
            )
        frames = [[X[row] for row in sources.tolist()] for sources in self.sources]
        joined = [own[0] if len(own) == 1 else np.concatenate(own) for own in frames]
        return Features(list(map(_middle, joined, self.shares, strict=True)), table)


def _thinned(
    counts: np.ndarray, sums: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the statistics of `shares` (n,) of the frames behind `counts` (n, C) and `sums`.

    Each visit to a Gaussian is kept or dropped. The frames that are kept scatter about the mean
    of them all as a sample without replacement does.
    """
    random = np.random.default_rng(0)
    visits = np.maximum(1, np.rint(counts / _FRAMES_PER_VISIT)).astype(np.int64)
    kept = (random.binomial(visits, shares[:, None]) / visits).astype(np.float32)
    spreads = np.sqrt(_VARIANCE_PER_FRAME * kept * (1 - kept) * counts)[..., None]
    noise = spreads * random.standard_normal(sums.shape, np.float32)
    return kept * counts, kept[..., None] * sums + noise


def _middle(frames: np.ndarray, share: float) -> np.ndarray:
    if share == 1:
        return frames
    length = max(1, round(share * len(frames)))
    piece = frames[(len(frames) - length) // 2 :][:length]
    # A front end that subtracts the mean would have had only this piece to take it from.
    is_centred = np.abs(frames.mean(axis=0)).mean() < 0.05 * frames.std(axis=0).mean()
    return piece - piece.mean(axis=0) if is_centred else piece


def _known(seconds: np.ndarray) -> np.ndarray:
    """A scale of the amount of speech from 0 to 1, on which its effects are nearly linear."""
    return seconds / (seconds + _HALF_SECONDS)


def _terms(enrolled: np.ndarray, tested: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(tested)), enrolled, tested, enrolled * tested])


def _fit_terms(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    ridge = np.diag([0, *[_RIDGE] * 3]) * terms[:, 1].var()
    moments = terms.T @ terms / len(terms) + ridge
    return np.linalg.lstsq(moments, terms.T @ values / len(terms))[0]


@dataclass(frozen=True, eq=False)
class LengthCorrection:
    """Gives non-target scores one mean and one spread, whatever the length of either side.

    It is learnt on the members' average, and moves them all alike: members agree more as speech
    grows, so their sum spreads by more than any one of them does.
    """

    means: np.ndarray  # (n_members,) of non-target scores
    deviations: np.ndarray  # (n_members,)
    shift: np.ndarray  # (4,) coefficients of `_terms`, in deviations
    scale: np.ndarray  # (4,)
    learnt_on: tuple[float, float]  # the range of `_known`

    @classmethod
    def learn(cls, scores: np.ndarray, seconds: np.ndarray) -> LengthCorrection | None:
        """Learn from non-target scores (n_trials, n_members) and their seconds (n_trials, 2)."""
        if len(scores) < _MIN_TRIALS or not (deviations := scores.std(axis=0)).all():
            return None
        means, known = scores.mean(axis=0), _known(seconds)
        average, terms = ((scores - means) / deviations).mean(axis=1), _terms(*known.T)
        shift = _fit_terms(terms, average)
        spreads = np.abs(average - terms @ shift)
        scale = _fit_terms(terms, spreads / spreads.mean())
        return cls(means, deviations, shift, scale, tuple(np.quantile(known, [0.02, 0.98])))

    def apply(
        self, scores: list[np.ndarray], enrolled: np.ndarray, tested: np.ndarray
    ) -> list[np.ndarray]:
        """Correct each member's scores; the seconds of both sides broadcast against those."""
        sides = _known(enrolled), _known(tested)
        inside = [np.clip(known, *self.learnt_on) for known in sides]
        # Beyond the lengths that were seen, the correction may grow stricter but never laxer.
        shift, scale = (
            np.maximum(*(c[0] + c[1] * e + (c[2] + c[3] * e) * t for e, t in (sides, inside)))
            for c in (self.shift, self.scale)
        )
        shift, scale = np.nan_to_num(shift), np.maximum(np.nan_to_num(scale, nan=1), 0.25)
        return [
            mean + (member - mean - deviation * shift) / scale
            for member, mean, deviation in zip(scores, self.means, self.deviations, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class SeparateCorrections:
    """A `LengthCorrection` for each member, where only a few of them will count.

    Their average would mislead: an SVM spreads more on short speech, and a cosine less.
    """

    corrections: list[LengthCorrection | None]

    @classmethod
    def learn(cls, scores: np.ndarray, seconds: np.ndarray) -> SeparateCorrections:
        """As `LengthCorrection.learn`."""
        return cls([LengthCorrection.learn(own[:, None], seconds) for own in scores.T])

    def apply(
        self, scores: list[np.ndarray], enrolled: np.ndarray, tested: np.ndarray
    ) -> list[np.ndarray]:
        """As `LengthCorrection.apply`."""
        return [
            own if correction is None else correction.apply([own], enrolled, tested)[0]
            for own, correction in zip(scores, self.corrections, strict=True)
        ]
