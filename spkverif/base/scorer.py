"""The base class of everything that enrols speakers and scores recordings against them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._compute.parallel import serial_blas, spans
from ..compose.callers import warn_caller
from ..compose.origin import (
    all_or_nothing,
    check_origin,
    check_steps,
    marks_of,
    origin_of,
    steps_handing,
)
from ..compose.reading import reading_once
from ..compose.silence import SCORED_AS_NOBODY, on_speech
from ..compose.tables import recovered
from ..containers.bundles import Bundle, Rows, has_rows, map_parts, n_rows, take_rows
from ..containers.data import n_recordings, table_of
from ..containers.speech import NoSpeechError, speech_seconds
from ..containers.validation import as_vectors, some
from ..labels.speakers import Groups, as_labels, identities
from ..metrics.costs import Cost
from ._hooks import check_hooks

_TESTS_PER_BLOCK = 512
#: In place of speakers: the rows will be enrolled, but scored only against each other.
EACH_OTHER: Bundle = object()


@dataclass(frozen=True)
class Question:
    """The decision for which a threshold is wanted."""

    call: str  # "verify", "identify" or "compare"
    cost: Cost | None = None
    false_alarm: float | None = None  # per trial


@dataclass(frozen=True)
class Hearing:
    """What the audio behind some rows can show of the place where it was recorded."""

    #: ``doubles(rows, speeds)`` gives those recordings as strangers would sound there.
    doubles: Callable[[np.ndarray, np.ndarray], Any]
    #: ``blurs(rows)`` tells how much noise and echo each one holds, from 0 to 1.
    blurs: Callable[[np.ndarray], np.ndarray]

    def through(self, step: Callable[[Any], Any]) -> Hearing:
        """The same, with the doubles put through `step`."""
        return Hearing(lambda rows, speeds: step(self.doubles(rows, speeds)), self.blurs)

    def of(self, rows: np.ndarray) -> Hearing:
        """The same, for a batch of only these rows."""
        return Hearing(
            lambda some, speeds: self.doubles(rows[some], speeds),
            lambda some: self.blurs(rows[some]),
        )


class Voices(NamedTuple):
    """A guess at who speaks in unlabelled recordings."""

    numbers: np.ndarray  # (n_recordings,) from 0
    weights: np.ndarray  # (n_recordings,) by which no voice counts for many

    def differ(self) -> np.ndarray:
        """Whether two recordings are of two voices, of shape (n_recordings, n_recordings)."""
        return np.asarray(self.numbers[:, None] != self.numbers)


@dataclass(frozen=True)
class Recentring:
    """A scorer that is centred on a new place, and how to carry its old bundles over."""

    scorer: Scorer
    embedded: Callable[[Bundle], Bundle] = lambda embedded: embedded
    speakers: Callable[[Bundle], Bundle] = lambda speakers: speakers


class Scorer[Embedded: Rows, Speakers: Rows](ClassifierMixin, TransformerMixin, BaseEstimator):
    """Base class of the scorers, and of your own.

    A subclass writes `score_speakers`, and any of `learn_background`, `embed` and
    `enroll_speakers`. Enrolment, evaluation, normalisation, calibration and fusion all build on
    these four. They pass *bundles*: an array with one row per recording or speaker, or several
    in a tuple or dict. Only `learn_background` may change the scorer, and none may change its
    arguments. For type checkers, ``Scorer[E, S]`` names the bundles of recordings and speakers.

    `adapt` corrects the level and spread of any calibrated scorer's scores, but moves only the
    vectors of `CosineScorer` and `PLDA`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
        The enrolled speakers, sorted.
    speakers_ : bundle of n_speakers rows
        What `enroll_speakers` made of them.
    training_speakers_ : ndarray of str

    Examples
    --------
    >>> import spkverif as sv
    >>> from scipy.spatial.distance import cdist
    >>> class Nearest(sv.Scorer):
    ...     def score_speakers(self, embedded, speakers):
    ...         return -cdist(embedded, speakers)
    >>> Nearest().fit([[0, 0], [3, 4]], ["ann", "bob"]).transform([[3, 0]])
    array([[-3., -4.]])
    """

    classes_: np.ndarray
    speakers_: Speakers
    origin_: tuple[str, ...] = ()
    steps_before_: tuple[str, ...] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        check_hooks(cls)

    def learn_background(self, X: Any, y: np.ndarray) -> Embedded:
        """Learn from background recordings, and return ``self.embed(X)`` or its equal.

        Parameters
        ----------
        X : n_recordings rows, as the step before made them
            Vectors may come as `Vectors` or a DataFrame; ``super().embed(X)`` gives an array.
        y : ndarray of shape (n_recordings,)
            Their speakers.
        """
        return self.embed(X)

    def embed(self, X: Any) -> Embedded:
        """Do the work that depends on no speaker, and return a bundle of n_recordings rows.

        By default, `X` must be vectors, and is returned as a float array (n_recordings, D).
        """
        is_learning = not hasattr(self, "training_speakers_")  # then the width is recorded
        return cast(Embedded, as_vectors(self, X, reset=is_learning))

    def enroll_speakers(self, embedded: Embedded, groups: Groups) -> Speakers:
        """Return a bundle of n_speakers rows: by default, the mean of each one's recordings.

        Parameters
        ----------
        embedded : bundle of n_recordings rows
        groups : Groups
            Which of them make up which speaker.
        """
        return map_parts(lambda part: groups.mean(np.asarray(part)), embedded)

    def score_speakers(self, embedded: Embedded, speakers: Speakers) -> np.ndarray:
        """Return finite scores of shape (n_tests, n_speakers), higher meaning more alike.

        Each must depend only on its own row of `embedded` and of `speakers`.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method score_speakers.")

    def _members(self) -> list[Any]:
        """The fitted models inside this one."""
        return []

    def _embed_against(self, X: Any, speakers: Bundle) -> Bundle:
        """As `embed`, for rows that are only to be scored against these, or `EACH_OTHER`."""
        return self.embed(X)

    def _rows_to_enroll(self, X: Any, y: np.ndarray) -> np.ndarray:
        """The rows from which `fit` enrols its speakers."""
        return np.arange(len(y))

    def _enroll_background(self, embedded: Bundle, groups: Groups) -> Bundle:
        """As `enroll_speakers`, for the speakers of `fit`, whom most users never score."""
        return self.enroll_speakers(embedded, groups)

    def _enroll_guarded(
        self, embedded: Bundle, groups: Groups, hearing: Hearing | None, alone: bool
    ) -> Bundle:
        """As `enroll_speakers`, for those who will be decided on: each `alone`, or in a gallery."""
        return self.enroll_speakers(embedded, groups)

    def _peers(self, speakers: Bundle) -> list[Any]:
        """What a gallery shows of its place, for the `beside` of a model like this one."""
        return []

    def _settled(self, speakers: Bundle, beside: Sequence[Any] = ()) -> Bundle:
        """Let a whole gallery correct for what its speakers' recordings have in common."""
        return speakers

    def _recentred(self, embedded: Bundle, voices: Voices) -> Recentring:
        """Discount what these recordings of a new place share."""
        return Recentring(self)

    def _adapted(self, X: Any, hearing: Hearing | None) -> Self:
        """A copy that is calibrated for the place of `X`, whose doubles come in its form."""
        raise self._without_threshold("adapt")

    def _hold(self, speakers: Bundle, classes: np.ndarray) -> None:
        """Make these the enrolled speakers. A wrapper hands them down to copies of its members."""
        self.speakers_, self.classes_ = speakers, classes

    def _thresholds(self, speakers: Bundle, question: Question) -> np.ndarray:
        """The least score that accepts, for each speaker."""
        raise self._without_threshold(question.call)

    def _without_threshold(self, call: str) -> TypeError:
        return TypeError(
            f"{call} needs a model that learnt a threshold, but this one ends in "
            f"{type(self).__name__}. Wrap it in Calibrated(...), or use recipes.default()."
        )

    def _relearnt(self, X: Any, y: np.ndarray) -> Self:
        """A copy whose thresholds and weights come from the trials of these recordings."""
        raise TypeError(f"{type(self).__name__} has no thresholds or weights to learn again.")

    def _holding(self, speakers: Bundle, classes: np.ndarray) -> Self:
        scorer = copy.copy(self)
        scorer._hold(speakers, classes)
        return scorer

    def _fit_background(self, X: Any, y: np.ndarray) -> Bundle:
        """Fit, but enrol nobody. Returns `X` embedded."""
        if len(y) and (y == y[0]).all():
            raise ValueError(
                f"{type(self).__name__} needs recordings of at least two speakers, but y holds one "
                f"class, {some(y[:1])}. Fit on background speakers, then call enroll; or enroll "
                "with load_pretrained(), which needs no training."
            )
        self.__dict__.pop("training_speakers_", None)
        if type(self).embed is Scorer.embed:
            self.embed(X)
        embedded = self.learn_background(X, y)
        self.training_speakers_ = np.unique(identities(X, y))
        self.origin_ = origin_of(X)
        return embedded

    def _fit_unlabelled(self, X: Any) -> Self:
        """Fit as if each recording were of another stranger, and enrol nobody."""
        if (count := n_recordings(X)) < 2:
            raise ValueError(
                f"Without labels, {type(self).__name__} needs at least two recordings to learn "
                f"from, but has {count}."
            )
        names = np.char.add("unlabelled ", np.arange(count).astype(str))
        first = take_rows(self._fit_background(X, names), np.arange(1))
        nobody = take_rows(self.enroll_speakers(first, Groups.unnamed(1)), np.arange(0))
        self.training_speakers_ = names[:0]
        self._hold(nobody, names[:0])
        return self

    def _ready(self) -> Self:
        """This scorer in a state in which it can enrol, which for most means fitted."""
        check_is_fitted(self)
        return self

    def _score_pairs(
        self, embedded: Bundle, speakers: Bundle, tests: np.ndarray, models: np.ndarray
    ) -> np.ndarray:
        """Score test ``tests[i]`` against speaker ``models[i]``."""
        return score_pairs(self.score_speakers, embedded, speakers, tests, models)

    def _score_among(
        self, embedded: Bundle, names: np.ndarray, tests: np.ndarray, models: np.ndarray
    ) -> np.ndarray:
        """Enrol each row alone, and score row ``tests[i]`` against row ``models[i]``."""
        speakers = self.enroll_speakers(embedded, Groups.one_each(names))
        return self._score_pairs(embedded, speakers, tests, models)

    @serial_blas()
    @reading_once()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from background recordings, and leave the speakers of `y` enrolled.

        Parameters
        ----------
        X : n_recordings rows, in the form that this scorer takes
        y : array-like of shape (n_recordings,)
            The speaker of each recording. `CosineScorer`, and score normalisation around it, can
            do without; nobody is then enrolled.
        """
        if not hasattr(X, "__len__") and hasattr(X, "__array__"):
            X = np.asarray(X)
        with all_or_nothing(self, X):
            self.steps_before_ = marks_of(*steps_handing(self, X))
            X = recovered(X)
            if y is None and not get_tags(self).target_tags.required:
                return self._fit_unlabelled(X)
            labels = as_labels(self, X, y)
            embedded = self._fit_background(X, labels)
            rows = self._rows_to_enroll(X, labels)
            groups = Groups.by_label(labels[rows], identities(X, labels)[rows])
            speakers = self._enroll_background(take_rows(embedded, rows), groups)
            self._hold(speakers, np.unique(labels))
        return self

    @serial_blas()
    def transform(self, X: Any) -> np.ndarray:
        """Return scores of shape (n_tests, n_speakers), one column per `classes_`.

        A recording without speech scores minus infinity, with a warning.
        """
        check_is_fitted(self)
        nobody = np.full(len(self.classes_), -np.inf)
        scores = on_speech(lambda heard, _: self._scores(heard), X, nobody, SCORED_AS_NOBODY)
        if table_of(X) is not None:
            scores[speech_seconds(X) == 0] = nobody
        return scores

    @serial_blas()
    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        embedded = self._embed_against(recovered(X), self.speakers_)
        check_origin(self, X)
        if self.steps_before_:
            check_steps(self, steps_handing(self, X)[0])
        if not len(self.classes_):
            raise ValueError("Nobody is enrolled. Call enroll first.")
        return np.asarray(self.score_speakers(embedded, self.speakers_), np.float64)

    def decision_function(self, X: Any) -> np.ndarray:
        """As `transform`, but with two speakers the second's lead, of shape (n_tests,)."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the closest enrolled speaker, of shape (n_tests,). See also `identify`."""
        closest = self._scores(X).argmax(axis=1)
        return self.classes_[closest]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the enrolled speakers as text: the names of the columns of `transform`."""
        check_is_fitted(self)
        return self.classes_.astype(str).astype(object)

    @serial_blas()
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict` or, if none of the speakers is enrolled, `neg_eer`.

        A search over a corpus never gets the accuracy, unless it says ``scoring="accuracy"``.
        """
        from ..trials.searches import verification_score  # which builds on this module

        check_is_fitted(self)
        enrolled = np.isin(np.asarray(y).astype(str), self.classes_.astype(str))
        if sample_weight is not None and not enrolled.any():
            raise ValueError("None of these speakers is enrolled, and the EER takes no weights.")
        if (figure := verification_score(self, X, y, enrolled)) is not None:
            return figure
        if not enrolled.all():
            warn_caller(
                f"{np.sum(~enrolled)} of {enrolled.size} recordings are of speakers who are not "
                "enrolled, and count as errors. To compare models on new speakers, use "
                "scoring=spkverif.neg_eer with cv=spkverif.SpeakerKFold()."
            )
        return float(super().score(X, y, sample_weight))

    def _on_load(self) -> None:
        if "speakers_" in vars(self) and not has_rows(self.speakers_, len(self.classes_)):
            raise TypeError(f"speakers_ of {type(self).__name__} do not match its classes_")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")


def score_pairs(
    score: Callable[[Bundle, Bundle], np.ndarray],
    embedded: Bundle,
    speakers: Bundle,
    tests: np.ndarray,
    models: np.ndarray,
) -> np.ndarray:
    """Pick each trial from the matrices that `score` gives, a block of tests at a time."""
    scores, n_speakers = np.empty(len(tests)), n_rows(speakers)
    for trials, rows, row_of_trial in trial_blocks(tests, models):
        needed = np.bincount(models[trials], minlength=n_speakers) > 0
        column_of_trial = (np.cumsum(needed) - 1)[models[trials]]
        chosen = take_rows(speakers, np.flatnonzero(needed))
        block = embedded(rows) if callable(embedded) else take_rows(embedded, rows)
        try:
            scores[trials] = score(block, chosen)[row_of_trial, column_of_trial]
        except NoSpeechError as error:  # from a scorer that reads its audio only now
            raise NoSpeechError(str(error), rows[error.rows]) from None
    return scores


def trial_blocks(
    tests: np.ndarray, models: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Cut a trial list by test: (a block's trials, its tests, each trial's place among those)."""
    # Tests that meet the same models go together, which keeps each block's matrix well used.
    last_model = np.full(tests.max() + 1, -1)
    np.maximum.at(last_model, tests, models)
    used = np.flatnonzero(last_model >= 0)
    used = used[np.argsort(last_model[used], kind="stable")]
    blocks = [np.sort(used[span]) for span in spans(len(used), _TESTS_PER_BLOCK)]
    block_of = np.zeros(len(last_model), np.min_scalar_type(len(blocks)))
    place = np.zeros(len(last_model), np.int32)
    for number, rows in enumerate(blocks):
        block_of[rows], place[rows] = number, np.arange(len(rows))
    order = np.argsort(block_of[tests], kind="stable")
    trials = np.split(order, np.cumsum(np.bincount(block_of[tests]))[:-1])
    return [(own, rows, place[tests[own]]) for own, rows in zip(trials, blocks, strict=True)]
