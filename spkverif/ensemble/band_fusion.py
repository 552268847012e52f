"""Fusion that leaves out the members whose part of the spectrum a trial lacks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from ..base.scorer import EACH_OTHER, Hearing
from ..base.tags import tags_of
from ..compose.reading import reading_once, reading_rows
from ..compose.steps import parts_of
from ..containers.bundles import Bundle, take_rows
from ..containers.data import Features, Statistics, Vectors, take
from ..containers.state import State
from ..frontend.bandwidth import BANDS, BandMeter, can_be_wide
from ..frontend.vad import EnergyVAD
from ..labels.speakers import Groups, original_rows
from ..scoring._calibration import Calibration
from ..scoring._fold_trials import embed_each
from ..trials.rule import Pairs
from .fusion import LinearFusion

_LEAST_WIDE = 0.9  # of the training recordings
_MATCHED_QUANTILES = (0.5, 0.99)
_NARROW_BLUR = 0.7  # a lost band leaves less to tell voices by, much as noise does


def _embed_rows(
    models: list[Any], X: Any, rows: np.ndarray, n_all: int
) -> tuple[list[Bundle], np.ndarray]:
    """As `embed_each` of `rows` of a batch, with stand-ins for the others, which don't count."""
    if not len(rows):
        return [np.empty((n_all, 0))] * len(models), np.empty(0)
    embedded, seconds = embed_each(models, [X] * len(models))
    nearest = np.searchsorted(rows[:-1], np.arange(n_all))
    return [take_rows(z, nearest) for z in embedded], seconds


def _refuses_only_without_speech(reader: Any) -> bool:
    """Whether the speech detector alone decides which recordings `reader` refuses."""
    vad = getattr(reader, "vad", "energy")
    return getattr(reader, "speech_only", False) and (vad == "energy" or type(vad) is EnergyVAD)


class BandFusion(LinearFusion):
    """A `LinearFusion` of recordings that serves wide-band and telephone audio, and both at once.

    Each recording's band is measured from its sound, whatever rate its file states: *wide* with
    sound above 6 kHz, *narrow* without, and *telephone* without sound below 200 Hz as well. A
    trial is scored by the members of its narrower side's band, and a speaker's band is that of
    their narrowest recording. Every band's non-target scores are brought onto those of the wide
    band, so one threshold gives one false-alarm rate.

    If over a tenth of the training recordings are not wide-band, the members learn narrow-band
    audio as it is. The `telephone` members are then left out, and the others score every trial.

    Parameters
    ----------
    estimators : list of (name, pipeline)
        Each takes recordings.
    telephone : list of str
        The members that hear only the telephone band. They score telephone and narrow-band
        trials, and all the others score wide-band trials.
    narrow : list of str, default=()
        Those of the others that hear nothing above 4 kHz, and so score narrow-band trials too.
    wording : dict of str to float, optional
        As in `LinearFusion`, but summed apart for the `telephone` members and for the others.
    cv, prior, pooling, strict, train_on
        As in `LinearFusion`.

    Attributes
    ----------
    classes_, estimators_, named_estimators_, coef_, intercept_, doubt_, ceiling_
        As in `LinearFusion`, for wide-band trials.
    by_band_ : bool
        Whether the training audio was wide-band.
    narrow_coef_ : ndarray of shape (2, n_members), or (0, n_members) if not `by_band_`
    narrow_intercept_ : ndarray of shape (2,) or (0,)
        The lines for narrow-band and for telephone trials.
    wording_coef_ : ndarray of shape (3, n_members), or (1, n_members) if not `by_band_`
    wording_intercept_ : ndarray of shape (3,) or (1,)
        As in `LinearFusion`, for each band.

    Examples
    --------
    >>> import spkverif as sv
    >>> from sklearn.pipeline import make_pipeline
    >>> def system(**band):
    ...     front_end = sv.FrontEnd(cepstra=sv.PLP(**band), normalize="cmn")
    ...     return make_pipeline(front_end, sv.GMMUBM(4), sv.MAPAdapter(), sv.CosineScorer())
    >>> members = [("whole", system()), ("line", system(low_freq=300, high_freq=3400))]
    >>> corpus = sv.make_corpus(n_speakers=18, duration=1, channels="mic", sample_rate=16000)
    >>> fusion = sv.BandFusion(members, telephone=["line"]).fit(corpus, corpus.speaker)
    >>> fusion.coef_ > 0, fusion.narrow_coef_[1] > 0
    (array([ True, False]), array([False,  True]))
    """

    _saved = State(shapes={"narrow_coef_": "float B M", "narrow_intercept_": "float B"})

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        telephone: Sequence[str],
        narrow: Sequence[str] = (),
        cv: Any = 3,
        *,
        wording: Mapping[str, float] | None = None,
        prior: float = 0.1,
        pooling: float = 0.01,
        strict: bool = True,
        train_on: str | None = None,
    ) -> None:
        settings: dict[str, Any] = {"strict": strict, "train_on": train_on, "wording": wording}
        super().__init__(estimators, cv, prior=prior, pooling=pooling, **settings)
        self.telephone = telephone
        self.narrow = narrow

    def _in_use(self) -> dict[str, Any]:
        members = self._by_name().items()
        return {name: m for name, m in members if self.by_band_ or name not in self.telephone}

    def _members_by_band(self) -> list[np.ndarray]:
        """The places of the members for each band that is told apart."""
        names = list(self._in_use())
        is_line, is_low = (
            np.array([name in own for name in names])
            for own in (set(self.telephone), set(self.narrow))
        )
        by_band = (~is_line, is_line | is_low, is_line) if self.by_band_ else (~is_line,)
        return [np.flatnonzero(own) for own in by_band]

    @reading_once()
    def learn_background(self, X: Any, y: np.ndarray) -> Bundle:
        names, lists = set(self._by_name()), (self.telephone, self.narrow)
        are_members = all(is_list_like(own) and set(own) < names for own in lists)
        if names and not (are_members and len(self.telephone)):
            raise ValueError(
                f"telephone and narrow of BandFusion must list some, but not all, of its members "
                f"{sorted(names)}, not {self.telephone!r} and {self.narrow!r}."
            )
        if isinstance(X, Features | Statistics | Vectors):
            raise TypeError(
                f"BandFusion listens to audio, but was given {type(X).__name__}. Begin each "
                "member with its own FrontEnd or Embedder."
            )
        bands, originals = np.zeros(len(y), np.int64), original_rows(X)
        sources = take(X, originals)
        # The headers alone can rule it out, and save a pass over the audio.
        self.by_band_ = bool(np.mean(can_be_wide(sources)) >= _LEAST_WIDE)
        if self.by_band_:
            bands[originals] = BandMeter().transform(sources)
            self.by_band_ = bool(np.mean(bands[originals] == 0) >= _LEAST_WIDE)
        return super().learn_background(X, y) | {"band": bands * self.by_band_}

    def _do_without_trials(self, problem: str) -> None:
        super()._do_without_trials(problem)
        members = np.arange(len(self._in_use()))
        weights = np.array([np.isin(members, own) / len(own) for own in self._members_by_band()])
        self._calibrations = [Calibration.none(weights[0])]
        self.narrow_coef_, self.narrow_intercept_ = weights[1:], np.zeros(len(weights) - 1)

    def _learn_lines(
        self, X: Any, names: np.ndarray, pairs: Pairs, scores: np.ndarray
    ) -> np.ndarray:
        lines = [
            Calibration.learn(self._fusion(), names, pairs, scores, members)
            for members in self._members_by_band()
        ]
        self._calibrations = lines[:1]
        weights = np.array([line.weights for line in lines])
        nontargets = scores[~pairs.target & pairs.allowed] @ weights.T
        middles, tails = np.quantile(nontargets, _MATCHED_QUANTILES, axis=0)
        scales = (tails[0] - middles[0]) / np.maximum(tails - middles, 1e-12)[1:]
        self.narrow_coef_ = scales[:, None] * weights[1:]
        self.narrow_intercept_ = self.intercept_ + middles[0] - scales * middles[1:]
        return scores @ self.coef_ + self.intercept_

    def _wording_weights(self) -> np.ndarray:
        weights = super()._wording_weights()
        is_line = np.isin(list(self._in_use()), list(self.telephone))
        return weights * np.array([~is_line, is_line, is_line] if self.by_band_ else [~is_line])

    def _needs(self, bands: np.ndarray) -> np.ndarray:
        """Whether each member scores a test of each band against these bands, (n_members, 3)."""
        members = self._members_by_band()
        needs = np.zeros((len(self.estimators_), len(BANDS)), bool)
        for theirs in set(bands.tolist()):
            for band in range(len(members)):
                needs[members[max(band, theirs)], band] = True
        return needs

    def _members_that_count(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        return np.asarray(self._needs(speakers["band"])[:, embedded["band"]].any(axis=1))

    def embed(self, X: Any) -> Bundle:
        return self._embed(X, np.ones((len(self.estimators_), len(BANDS)), bool))

    def _embed_against(self, X: Any, speakers: Bundle) -> Bundle:
        if not self.by_band_:
            return self.embed(X)
        if speakers is EACH_OTHER:
            own = [self._needs(np.array([band]))[:, band] for band in range(len(BANDS))]
            return self._embed(X, np.column_stack(own), among_themselves=True)
        return self._embed(X, self._needs(speakers["band"]))

    def _embed(self, X: Any, needs: np.ndarray, among_themselves: bool = False) -> Bundle:
        """Give each member the recordings of the bands that it `needs`, (n_members, 3)."""
        if not self.by_band_:
            return super().embed(X) | {"band": np.zeros(len(X), np.int64)}
        firsts = [parts_of(model)[0] for model in self.estimators_]
        # One member measures the speech of all recordings, so that lengths are on one scale.
        timer = int(np.argmax([tags_of(step).reads_audio for step in firsts]))
        needs[timer] = True
        if not all(map(_refuses_only_without_speech, firsts)):
            needs[:] = True  # or a refusal would depend on the batch, and on who is enrolled
        wanted = {step: needs[[step is other for other in firsts]].any(axis=0) for step in firsts}
        members: list[Bundle] = [None] * len(firsts)
        with reading_once([meter := BandMeter(wanted), *firsts], X):
            bands = meter.transform(X)
            if among_themselves:  # rows of several bands are read again, for the narrower ones
                needs |= self._needs(bands)
            # The members of a team take the same rows. The timer's takes all, and goes first.
            teams: dict[bytes, list[int]] = {needs[timer, bands].tobytes(): []}
            for k, own in enumerate(needs):
                teams.setdefault(own[bands].tobytes(), []).append(k)
            for team in teams.values():
                rows = np.flatnonzero(needs[team[0], bands])
                with reading_rows([firsts[k] for k in team], rows) as some:
                    embedded, own = _embed_rows(
                        [self.estimators_[k] for k in team], some, rows, len(X)
                    )
                if timer in team:
                    seconds = own
                for k, z in zip(team, embedded, strict=True):
                    members[k] = z
        novelty = self._novelty_of(X)
        return {"members": tuple(members), "seconds": seconds, "novelty": novelty, "band": bands}

    def enroll_speakers(self, embedded: Bundle, groups: Groups) -> Bundle:
        narrowest = np.zeros(len(groups), np.int64)
        np.maximum.at(narrowest, groups.index, embedded["band"])
        return super().enroll_speakers(embedded, groups) | {"band": narrowest}

    def _as_doubles(self, doubles: Bundle, embedded: Bundle, rows: np.ndarray) -> Bundle:
        # Near a band's edge, another speed can cross it. Other members would show another lift.
        return doubles | {"band": embedded["band"][rows]}

    def _blurs(self, embedded: Bundle, rows: np.ndarray, hearing: Hearing) -> np.ndarray:
        return np.maximum(hearing.blurs(rows), _NARROW_BLUR * (embedded["band"][rows] > 0))

    def _combine(self, scores: list[np.ndarray], embedded: Bundle, speakers: Bundle) -> np.ndarray:
        weights = np.vstack([self.coef_, self.narrow_coef_])
        offsets = np.append(self.intercept_, self.narrow_intercept_)
        return self._on_lines(scores, weights, offsets, embedded, speakers)

    def _line_of_trials(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        """The band of each trial's narrower side."""
        return np.maximum(embedded["band"][:, None], speakers["band"])
