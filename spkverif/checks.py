"""What every estimator promises, as checks that can be run on any."""

import copy
import inspect
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import estimator_html_repr, get_tags

from .base.models import fitted_parts
from .base.scorer import Scorer
from .containers.data import Features, Statistics, Vectors, take
from .containers.validation import form_of
from .evaluation import evaluate
from .io import load, save
from .labels.speakers import as_labels
from .scoring import enroll, unenroll, verify
from .scoring.guarded import GuardedScorer

_MIN_SPEAKERS = 6


@dataclass(frozen=True)
class Sample:
    """The data of a check, with its rows cut in two."""

    X: Any
    y: np.ndarray
    background: np.ndarray
    others: np.ndarray  # for a scorer, of other speakers
    trusted: list[Any]

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, trusted: Iterable[Any] = ()) -> Self:
        """Put two thirds in the background, and trust the parts of `estimator`."""
        labels = as_labels("check_estimator", X, y)
        units = np.arange(len(labels))
        if isinstance(estimator, Scorer):
            units = np.unique(labels, return_inverse=True)[1]
        if (count := len(set(units))) < _MIN_SPEAKERS:
            raise ValueError(f"check_estimator needs at least {_MIN_SPEAKERS} speakers.")
        is_background = units < 2 * count // 3
        parts = [estimator, *estimator.get_params().values()]
        own = [type(part) for part in parts if hasattr(part, "fit")]
        own += filter(inspect.isfunction, parts)
        rows = np.flatnonzero(is_background), np.flatnonzero(~is_background)
        return cls(X, labels, *rows, [*own, *trusted])

    def rows(self, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return some recordings and their labels."""
        return take(self.X, rows), self.y[rows]


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def _require_error(kind: type[Exception], call: Callable[[], Any], fault: str) -> None:
    try:
        call()
    except kind:
        return
    except AttributeError as error:  # as when a fitted attribute is missing
        raise AssertionError(fault) from error
    raise AssertionError(fault)


def _require_same(first: Any, second: Any, fault: str, tolerance: float = 0) -> None:
    """Compare two sequences of rows, within a share `tolerance` of the largest value."""
    _require(list(map(len, first)) == list(map(len, second)), fault)
    first, second = (np.concatenate(rows).astype(float) for rows in (first, second))
    _require(np.isfinite(first).all() and first.std() > 0, "the output is constant, NaN or inf")
    _require(np.abs(first - second).max() <= tolerance * np.abs(first).max(), fault)


def _output(model: Any, X: Any) -> list[np.ndarray]:
    """What a fitted model makes of `X`, as one flat array per row; or else what it learnt."""
    if not hasattr(model, "transform") and not hasattr(model, "adapted_means"):
        return [np.ravel(value) for name, value in vars(model).items() if name.endswith("_")]
    made = model.transform(X) if hasattr(model, "transform") else model.adapted_means(X)
    if isinstance(made, Statistics):
        made = np.dstack([made.counts, made.sums])
    return [np.ravel(row) for row in (np.asarray(made) if hasattr(made, "iloc") else made)]


def _check_parameters(estimator: Any, data: Sample) -> None:
    parameters, before = estimator.get_params(deep=False), joblib.hash(clone(estimator))
    _require(vars(estimator).keys() == parameters.keys(), "__init__ sets more than its parameters")
    after = joblib.hash(clone(estimator.set_params(**parameters)))
    _require(after == before, "set_params does not restore what get_params gives")


def _check_nothing_changes(estimator: Any, data: Sample) -> None:
    X, y = copy.deepcopy((data.X, data.y))
    given, parameters = joblib.hash((X, y)), joblib.hash(estimator.get_params())
    _require(estimator.fit(X, y) is estimator, "fit does not return self")
    fitted = joblib.hash(estimator)
    _output(estimator, X)
    _require(joblib.hash((X, y)) == given, "fit or transform changes its input")
    _require(joblib.hash(estimator.get_params()) == parameters, "fit changes a parameter")
    _require(joblib.hash(estimator) == fitted, "transform changes the estimator")
    _check_parameters(clone(estimator), data)
    for shown in (clone(estimator), estimator):
        name = type(estimator).__name__
        _require(name in repr(shown) and name in estimator_html_repr(shown), "it prints no name")


def _check_refit_and_pickle(estimator: Any, data: Sample) -> None:
    background, tests = data.rows(data.background), take(data.X, data.others)
    expected = _output(clone(estimator).fit(*background), tests)
    estimator.fit(data.X, data.y).fit(*background)
    _require_same(_output(estimator, tests), expected, "fit is unseeded, or recalls an earlier fit")
    unpickled = pickle.loads(pickle.dumps(estimator))
    _require_same(_output(unpickled, tests), expected, "pickling changes the output")


def _check_save_and_load(estimator: Any, data: Sample) -> None:
    model, fault = estimator.fit(*data.rows(data.background)), "saving changes the output"
    with tempfile.TemporaryDirectory() as folder:
        save(model, Path(folder, "model"), trusted=data.trusted)
        loaded = load(Path(folder, "model"), trusted=data.trusted)
    _require_same(_output(loaded, data.X), _output(model, data.X), fault)
    if isinstance(model, Scorer):
        X, y = data.rows(data.others)
        old, new = (unenroll(enroll(m, X, y, keep=True), m.classes_[0]) for m in (model, loaded))
        _require_same(new.transform(data.X), old.transform(data.X), fault)
        with warnings.catch_warnings(action="ignore"):  # that the EER is optimistic, say
            _require(evaluate(loaded, X, y=y).eer == evaluate(model, X, y=y).eer, fault)


def _check_batches(estimator: Any, data: Sample) -> None:
    model = estimator.fit(*data.rows(data.background))
    rows = np.r_[data.others[-1], data.background[2], data.others[[1, -1]], data.background[-1]]
    alone = [_output(model, take(data.X, row))[0] for row in rows[:, None]]
    _require_same(_output(model, take(data.X, rows)), alone, "a row depends on its batch", 1e-4)


def _check_pipeline_memory(estimator: Any, data: Sample) -> None:
    expected = _output(clone(estimator).fit(data.X, data.y), data.X)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):  # the second fit comes from the cache
            pipeline = make_pipeline(clone(estimator), "passthrough", memory=folder)
            made = pipeline.fit_transform(data.X, data.y)
            _require_same(_output(pipeline[0], data.X), expected, "a cached fit is another model")
    if isinstance(made, Features | Statistics | Vectors):
        for column in {"speaker", "session"} & set(getattr(data.X, "table", data.X)):
            kept = list(made.table.get(column, ()))
            _require(kept == list(getattr(data.X, "table", data.X)[column]), "it loses the corpus")


def _check_use_before_fit(estimator: Any, data: Sample) -> None:
    X, y = data.X, data.y
    uses = [lambda: estimator.transform(X)]
    if isinstance(estimator, Scorer):
        uses += [lambda: estimator.predict(X), lambda: estimator.score(X, y)]
        uses += [lambda: enroll(estimator, X, y), lambda: verify(estimator, X, y)]
        uses += [lambda: evaluate(estimator, X, y=y)]
    fault = "use before fit raises no NotFittedError; call check_is_fitted(self) first"
    for use in uses:
        _require_error(NotFittedError, use, fault)


def _check_labels(estimator: Any, data: Sample) -> None:
    numbers = 100 - 7 * np.unique(data.y, return_inverse=True)[1]  # 93 sorts after 100 as text
    model = clone(estimator).fit(data.X, numbers)
    scores, by_name = model.transform(data.X), estimator.fit(data.X, data.y).transform(data.X)
    by_hooks = model.score_speakers(model.embed(data.X), model.speakers_)
    _require_same(scores, by_hooks, "transform differs from the hooks, which wrappers call", 1e-4)
    _require(list(model.classes_) == sorted(set(numbers)), "classes_ are not the sorted labels")
    _require_same(scores[:, ::-1], by_name, "scores depend on what the speakers are called", 1e-2)
    closest = model.classes_[scores.argmax(axis=1)]
    _require(list(model.predict(data.X)) == list(closest), "predict is not the highest score")
    one, two = (
        enroll(model, *data.rows(np.flatnonzero(np.isin(data.y, estimator.classes_[-count:]))))
        for count in (1, 2)
    )
    _require(one.transform(data.X).shape == (len(scores), 1), "one speaker is not one column")
    leads = two.decision_function(data.X)[:, None]
    _require_same(leads, np.diff(two.transform(data.X)), "decision_function is no lead", 1e-7)


def _check_enrollment(estimator: Any, data: Sample) -> None:
    X, background, others = data.X, data.rows(data.background), data.rows(data.others)
    model, fault = estimator.fit(*background), "a score depends on who else is enrolled"
    before, known = joblib.hash(model), model.transform(X)
    new = enroll(model, *others)
    both = enroll(new, *background, keep=True)
    _require(list(both.classes_) == sorted(set(data.y)), "keep=True loses speakers")
    scores = both.transform(X)
    if not any(isinstance(part, GuardedScorer) for part in fitted_parts(model)):
        _require_same(scores, np.hstack([known, new.transform(X)]), fault, 1e-3)
    _require_same(scores, enroll(model, X, data.y).transform(X), fault, 1e-3)
    fewer = unenroll(both, model.classes_).transform(X)
    _require_same(fewer, scores[:, len(model.classes_) :], fault, 1e-4)
    nobody = unenroll(new, new.classes_)
    _require_error(ValueError, lambda: nobody.predict(X), "it predicts with nobody enrolled")
    _require_same(enroll(nobody, *others, keep=True).transform(X), new.transform(X), fault)
    _require(joblib.hash(model) == before, "enrolment changes the model")


def _check_keeps_no_input(estimator: Any, data: Sample) -> None:
    given, fault = copy.deepcopy(data.X), "the model keeps the caller's arrays, not copies"
    model = enroll(estimator.fit(given, data.y), given, data.y)
    expected = model.transform(data.X)
    if hasattr(given, "iloc"):
        given[given.columns] = "gone.wav" if "path" in given else 1
    elif form_of(given) not in ("recordings", None):
        for array in [given.counts, given.sums] if isinstance(given, Statistics) else given:
            array[:] = 1
    _require_same(model.transform(data.X), expected, fault)
    _require_same(enroll(model, data.X, data.y).transform(data.X), expected, fault)


def checks_for(estimator: Any) -> list[Callable[[Any, Sample], None]]:
    """Return the checks that apply. Each takes an unfitted clone, which it may change."""
    checks = [_check_parameters, _check_nothing_changes, _check_refit_and_pickle]
    if hasattr(estimator, "transform"):
        checks += [_check_batches, _check_pipeline_memory]
        checks += [_check_use_before_fit] * get_tags(estimator).requires_fit
    elif hasattr(estimator, "adapted_means"):
        checks += [_check_batches]
    if isinstance(estimator, Scorer):
        checks += [_check_enrollment, _check_labels, _check_keeps_no_input]
    return [*checks, _check_save_and_load]


def check_estimator(estimator: Any, X: Any, y: Any, *, trusted: Iterable[Any] = ()) -> None:
    """Check that a scorer, an adapter, a transformer or a front-end part keeps spkverif's contract.

    A row's output must not depend on its batch, nor a speaker's scores on who else is enrolled.
    Input and parameters must stay as they are, and refitting, pickling and saving change nothing.

    Parameters
    ----------
    estimator : estimator
        One step, not a pipeline. Only clones of it are fitted.
    X : n_recordings rows, in the form that `estimator` takes
    y : array-like of shape (n_recordings,)
        At least six speakers, with several recordings each.
    trusted : list of classes and functions, optional
        What `save` needs besides the estimator's class and parameters.

    Raises
    ------
    AssertionError
        At the first broken promise. Any error of the estimator's own is passed on.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> rng = np.random.default_rng(seed=0)
    >>> y = np.repeat(np.arange(20), 4)
    >>> X = rng.normal(size=(20, 8))[y] + 0.2 * rng.normal(size=(80, 8))
    >>> sv.check_estimator(sv.CosineScorer(), X, y)
    """
    if isinstance(estimator, Pipeline):
        raise TypeError("check_estimator takes one step. Check each step of a pipeline alone.")
    data = Sample.of(clone(estimator), X, y, trusted)
    for check in checks_for(estimator):
        try:
            check(clone(estimator), data)
        except AssertionError as error:
            raise AssertionError(f"{type(estimator).__name__} fails a check: {error}.") from error
