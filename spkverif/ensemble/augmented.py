"""Training on simulated sessions and speakers."""

import copy
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from ..base.models import adapted, embed, fit_background, relearnt
from ..base.scorer import EACH_OTHER, Hearing, Question
from ..base.wrapper import Wrapper
from ..containers.bundles import Bundle, take_rows
from ..containers.data import Features, Statistics, Vectors
from ..containers.validation import check_number
from ..frontend._distortion_probe import step_without_distortions
from ..frontend.recordings import as_corpus
from ..labels.speakers import COPY_OF, Groups, spread_over_speakers
from ._channels import Distortion, Sounds


class Augmented(Wrapper):
    """Fit a model on a corpus and on altered copies of its recordings.

    A copy through a simulated channel is a new session of its speaker, and a copy at another
    speed is a new speaker. Copies are made when the model reads them, and are never stored. They
    stay in their source's fold, and are never enrolled, tested, or used as its impostors.
    `GMMUBM` does not train on them, since Gaussians spent on simulated sound cost accuracy.

    Parameters
    ----------
    estimator : a model that begins with `FrontEnd` or `Embedder`, and ends in a scorer
        A step of your own that reads the audio must apply the corpus's ``distortion`` column.
    n_channels : int, default=2
        Copies of each recording through a random filter, room, noise and codec, at each speed.
    speeds : sequence of float, default=(0.9, 1.1)
        The speeds besides the original one.
    excerpt : float, default=0.4
        The share of its speech that a channel copy keeps, but at least a second. Sessions then
        differ in their words too, as real ones do.
    noises, rooms : folder, corpus table or list of recordings, optional
        Real noises, and impulse responses of real rooms. Of the channel copies, 55 % get noise and
        40 % a room, and half of each then take one of these in place of a simulated one. Noises
        are looped, and mixed in at an SNR of 5 to 30 dB. Only `fit` reads them, and a saved model
        holds them as they were given, so files by their names.
    max_sources : int or None, default=500
        The most recordings to copy, spread evenly over the speakers.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    estimator_ : the fitted estimator

    Examples
    --------
    >>> import spkverif as sv
    >>> from sklearn.pipeline import make_pipeline
    >>> steps = sv.FrontEnd(), sv.GMMUBM(n_components=4), sv.MAPAdapter(), sv.CosineScorer()
    >>> model = sv.Augmented(estimator=make_pipeline(*steps), n_channels=1, speeds=[1.1])
    >>> corpus = sv.make_corpus(n_speakers=2, n_sessions=1, n_recordings=1, duration=1)
    >>> rows, labels = model.expand(corpus, corpus.speaker)  # what `fit` trains on
    >>> len(rows), len(set(labels))
    (8, 4)
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_channels: int = 2,
        speeds: Sequence[float] = (0.9, 1.1),
        excerpt: float = 0.4,
        noises: Any = None,
        rooms: Any = None,
        max_sources: int | None = 500,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.n_channels = n_channels
        self.speeds = speeds
        self.excerpt = excerpt
        self.noises = noises
        self.rooms = rooms
        self.max_sources = max_sources
        self.random_state = random_state

    def expand(self, X: Any, y: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the corpus with a row for each copy after the originals, and their labels."""
        check_number(self, "n_channels", integer=True)
        check_number(self, "excerpt", 0, 1, above=True)
        check_number(self, "max_sources", 1, integer=True, optional=True)
        if not np.iterable(self.speeds) or not all(
            isinstance(speed, Real) and 0.5 <= speed <= 2 and speed != 1 for speed in self.speeds
        ):
            raise ValueError(
                f"speeds must list numbers from 0.5 to 2 other than 1, not {self.speeds!r}."
            )
        if isinstance(X, Features | Statistics | Vectors):
            raise TypeError(
                f"Augmented alters audio, but was given {type(X).__name__}. Put it around the "
                "whole model: Augmented(make_pipeline(FrontEnd(), ...))."
            )
        corpus, names = as_corpus(X), np.asarray(y).astype(str).astype(object)
        rows = spread_over_speakers(corpus, names, np.arange(len(corpus)), self.max_sources)
        sources, random = corpus.iloc[rows], check_random_state(self.random_state)
        noises, rooms = (
            None if (given := getattr(self, name)) is None else Sounds(given, name)
            for name in ("noises", "rooms")
        )
        tables, labels = [corpus], [names]
        for speed in (1.0, *map(float, self.speeds)):
            for channel in range(speed == 1, self.n_channels + 1):
                seeds = random.randint(2**31 - 1, size=len(rows)).tolist()
                distortions = [
                    Distortion(speed, s if channel else None, self.excerpt, noises, rooms)
                    for s in seeds
                ]
                labels.append(names[rows] + ("" if speed == 1 else f" at speed {speed:g}"))
                copies = sources.assign(distortion=distortions, **{COPY_OF: names[rows]})
                if channel and "session" in copies:
                    copies["session"] = [f"simulated {seed}" for seed in seeds]
                tables.append(copies)
        return pd.concat(tables, ignore_index=True), np.concatenate(labels)

    def learn_background(self, X: Any, y: np.ndarray) -> Bundle:
        corpus, labels = self.expand(X, y)
        self.estimator_, embedded = fit_background(self.estimator, corpus, labels)
        step = step_without_distortions(self.estimator_, X) if len(corpus) > len(y) else None
        if step is not None:
            raise ValueError(
                f"Augmented cannot alter the audio that {type(step).__name__} reads, so the copies "
                "would be exact duplicates. Begin the model with FrontEnd(), or with "
                "Embedder(function) for a function of your own, or apply the corpus's "
                "'distortion' column in that step."
            )
        return take_rows(embedded, np.arange(len(y)))

    def _embed_against(self, X: Any, speakers: Bundle) -> Bundle:
        inner = speakers if speakers is EACH_OTHER else speakers["inner"]
        return embed(self.estimator_, X, against=inner)

    def enroll_speakers(self, embedded: Bundle, groups: Groups) -> Bundle:
        return {"inner": self._inner.enroll_speakers(embedded, groups)}

    def _enroll_guarded(
        self, embedded: Bundle, groups: Groups, hearing: Hearing | None, alone: bool
    ) -> Bundle:
        return {"inner": self._inner._enroll_guarded(embedded, groups, hearing, alone)}

    def _peers(self, speakers: Bundle) -> list[Any]:
        return self._inner._peers(speakers["inner"])

    def _settled(self, speakers: Bundle, beside: Sequence[Any] = ()) -> Bundle:
        return {"inner": self._inner._settled(speakers["inner"], beside)}

    def score_speakers(self, embedded: Bundle, speakers: Bundle) -> np.ndarray:
        return self._inner.score_speakers(embedded, speakers["inner"])

    def _thresholds(self, speakers: Bundle, question: Question) -> np.ndarray:
        return self._inner._thresholds(speakers["inner"], question)

    def _relearnt(self, X: Any, y: np.ndarray) -> Self:
        return self._around(relearnt(self.estimator_, X, y))

    def _adapted(self, X: Any, hearing: Hearing | None) -> Self:
        return self._around(adapted(self.estimator_, X, hearing))

    def _around(self, estimator: Any) -> Self:
        """A copy around a revised estimator, and with its revised speakers."""
        scorer = copy.copy(self)
        scorer.estimator_ = estimator
        if hasattr(self, "speakers_"):
            scorer.speakers_ = {"inner": scorer._inner.speakers_}
        return scorer
