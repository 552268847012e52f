"""Which steps of a model learn from speaker labels, and whose: what the leak guards go by."""

import dis
import inspect
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from ..compose.steps import is_foreign, parts_of, runs_users_code
from .models import fitted_parts, scorer_of
from .scorer import Scorer
from .tags import tags_of

#: Where a pipeline, a union, and a fitted or unfitted `ColumnTransformer` keep their steps.
_BRANCHES = ("steps", "transformer_list", "transformers_", "transformers")


def needs_labels(model: Any) -> bool:
    """Whether some step of `model` cannot be fitted without speaker labels."""
    if isinstance(model, FrozenEstimator):
        return False
    if branches := _branches(model):
        return any(map(needs_labels, branches))
    return hasattr(model, "refit") or _uses_labels(model)


def speakers_seen(model: Any) -> set[str]:
    """Return everyone whose labels some part of `model` is known to have learnt from."""
    steps = (step for part in fitted_parts(model) for step, _ in _steps(part))
    return {str(name) for step in steps for name in _listed(step, ())}


def check_speakers_known(model: Any) -> None:
    """Refuse a frozen step that learnt from labels but does not tell whose."""
    for step, is_apart in _steps(model):
        if is_apart and _listed(step, None) is None and _uses_labels(step):
            raise ValueError(
                f"The frozen {type(step).__name__} learnt from speaker labels but does not tell "
                "whose, and trials of those speakers would flatter the model. List them in its "
                "attribute training_speakers_, as in step.training_speakers_ = set(y), or give it "
                "an empty list if none of them can be met here."
            )
        for member in step._members() if isinstance(step, Scorer) else ():
            check_speakers_known(member)


def check_enclosed(model: Any, call: str) -> None:
    """Refuse a step that saw the held-out speakers' labels before their trials were made."""
    scorer = scorer_of(model)
    for step, is_apart in _steps(model):
        if step is scorer or not _uses_labels(step):
            continue
        if not (is_apart and speakers_seen(step).isdisjoint(scorer.training_speakers_)):
            raise ValueError(
                f"{call} refuses this pipeline: {type(step).__name__} learns from speaker "
                f"labels but stands outside {type(scorer).__name__}, so the thresholds are too "
                "lax. Move it inside: Calibrated(make_pipeline(NAPTransform(), ...)). A step "
                "of your own counts as such if its fit reads y, even only to pass it on."
            )
        check_speakers_known(FrozenEstimator(step))
    if not tags_of(scorer).holds_out:
        for member in scorer._members():
            check_enclosed(member, call)


def _listed(step: Any, default: Any) -> Any:
    return getattr(step, "training_speakers_", getattr(step, "classes_", default))


def _branches(model: Any) -> list[Any]:
    if runs_users_code(model) and not isinstance(model, Pipeline):
        return []
    lists = (vars(model)[name] for name in _BRANCHES if name in vars(model))
    return [branch[1] for branch in next(lists, ())]


def _steps(model: Any, is_apart: bool = False) -> Iterator[tuple[Any, bool]]:
    """Yield each fitted step, also in unions, and whether it was fitted apart from the scorer."""
    if isinstance(model, FrozenEstimator):
        yield from _steps(model.estimator, not isinstance(parts_of(model)[-1], Scorer))
    elif hasattr(model, "best_estimator_"):
        yield from _steps(model.best_estimator_, is_apart)
    elif branches := _branches(model):
        for branch in branches:
            yield from _steps(branch, is_apart)
    elif parts_of(model):
        yield model, is_apart


def _uses_labels(step: Any) -> bool:
    """Whether `step` learns from labels or, if it is foreign, one of its parameters does."""
    inner = step.get_params().values() if is_foreign(step) and hasattr(step, "get_params") else ()
    return any(map(_fit_reads_labels, (step, *inner)))


def _fit_reads_labels(step: Any) -> bool:
    """Whether `step` says in its tags that it needs `y`, or its own code for fitting reads labels.

    Few home-made steps set tags. Those of spkverif and scikit-learn are taken at their word.
    """
    if isinstance(step, type):
        return False
    if hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required:
        return True
    if hasattr(step, "score_func"):  # SelectKBest, whose tags allow for one that ignores y
        return True
    names = [name for name in ("fit", "fit_transform") if hasattr(type(step), name)]
    methods = [inspect.unwrap(getattr(type(step), name)) for name in names]
    return any(
        _reads_second_argument(method.__code__) or _names_speaker_column(method.__code__)
        for method in filter(inspect.isfunction, methods)
        if not f"{method.__module__}.".startswith(("sklearn.", "spkverif."))
    )


def _names_speaker_column(code: CodeType) -> bool:
    return "speaker" in (*code.co_names, *code.co_consts)


@cache
def _reads_second_argument(code: CodeType) -> bool:
    if code.co_argcount > 2:
        name = code.co_varnames[2]  # after self and X
    elif code.co_flags & inspect.CO_VARARGS:
        name = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
    else:
        return False
    # One instruction may load two names.
    return name in code.co_cellvars or any(
        name in (op.argval if isinstance(op.argval, tuple) else [op.argval])
        for op in dis.get_instructions(code)
        if "LOAD_FAST" in op.opname
    )
