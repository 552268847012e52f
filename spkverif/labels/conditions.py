"""Conditions: the values of corpus columns, such as gender and channel, that pick a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..compose.tables import check_not_lost
from ..containers.data import recording_name, table_of
from ..containers.validation import some
from .speakers import Groups

Condition = tuple[str, ...]

GENDERS: dict[str, str | None] = {
    **dict.fromkeys(("m", "male", "man", "masculine", "male_masculine"), "m"),
    **dict.fromkeys(("f", "female", "woman", "feminine", "female_feminine"), "f"),
    **dict.fromkeys(("x", "other", "nonbinary", "non-binary", "intersex", "transgender"), "x"),
    "do_not_wish_to_say": None,
    **dict.fromkeys(("", "u", "unknown", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")),
}


def normalize_gender(label: Any) -> Any:
    """Return "m" or "f" for the usual spellings, and None for a missing or unknown gender.

    "other" and "non-binary" give "x". Any other label is returned as it is.
    """
    return None if pd.isna(label) else GENDERS.get(str(label).strip().lower(), label)


def as_text(column: str, value: Any) -> str:
    """Spell a value of `column` in one way; "" if it is missing."""
    if column == "gender":
        value = normalize_gender(value)
    if isinstance(value, float) and value.is_integer():  # pandas' integers, beside a gap
        value = int(value)
    text = "" if value is None else str(value).strip()
    return text.lower() if column == "channel" else text


def column_values(table: pd.DataFrame, column: str) -> np.ndarray:
    """Return a column as text, with None for missing and empty cells."""
    index, values = pd.factorize(table[column])
    return np.array([*(as_text(column, value) or None for value in values), None], object)[index]


def named_columns(by: str | Sequence[str]) -> list[str]:
    """Return the columns that `by` names, without the ``?`` that marks an optional one."""
    return [name.removesuffix("?") for name in ([by] if isinstance(by, str) else by)]


def columns_in_use(step: Any, X: Any) -> list[str]:
    """Return the columns of ``step.by``, less the optional ones that the corpus lacks."""
    table, by = table_of(X), step.by
    given = [by] if isinstance(by, str) else by
    for name in named_columns(by) if X is not None else ():
        if table is None or name not in table:
            check_not_lost(step, X, name)
    return [
        name
        for name, spelt in zip(named_columns(by), given, strict=True)
        if name == spelt or (table is not None and name in table)
    ]


def conditions_of(step: object, X: Any, columns: list[str]) -> list[Condition]:
    """Return the condition of each recording."""
    table = table_of(X)
    if not columns:
        return [()] * len(X)
    lacking = [column for column in columns if table is None or column not in table]
    if table is None or lacking:
        raise ValueError(
            f"{type(step).__name__} needs the condition of each training or enrolment recording, "
            f"but these lack the column {some(lacking)}. Pass a corpus DataFrame that has it. "
            "Steps from other libraries, such as PCA, pass it on only within a pipeline."
        )
    values = [column_values(table, column) for column in columns]
    for column, cells in zip(columns, values, strict=True):
        if pd.isna(cells).any():
            name = recording_name(table, int(pd.isna(cells).argmax()))
            raise ValueError(f"The {column} of {name} is missing. Fill it in.")
    return list(zip(*values, strict=True))


def condition_of_groups(
    conditions: Sequence[Condition], groups: Groups, known: list[Condition], columns: list[str]
) -> np.ndarray:
    """Return the place in `known` of each speaker's one condition, of shape (n_groups,)."""
    unseen = sorted(set(conditions) - set(known))
    if unseen:
        raise ValueError(
            f"The condition {describe(columns, unseen[0])} was not seen in fit, which had "
            f"{'; '.join(describe(columns, condition) for condition in known)}."
        )
    of_row = np.array([known.index(condition) for condition in conditions])
    of_group = np.zeros(len(groups), np.int64)
    of_group[groups.index] = of_row
    mixed = np.flatnonzero(of_group[groups.index] != of_row)
    if len(mixed):
        group = groups.index[mixed[0]]
        both = [describe(columns, c) for c in (conditions[mixed[0]], known[of_group[group]])]
        raise ValueError(
            f"Speaker {some([groups.names[group]])} would be enrolled under two conditions at once "
            f"({'; '.join(both)}). "
            "Enrol the recordings of one condition, or give each condition its own label."
        )
    return of_group


def commonest_condition_rows(conditions: Sequence[Condition], labels: np.ndarray) -> np.ndarray:
    """Return the rows of each speaker that are in that speaker's commonest condition."""
    rows = pd.DataFrame({"speaker": labels, "condition": pd.factorize(pd.Series(conditions))[0]})
    counts = rows.groupby(["speaker", "condition"])["speaker"].transform("size")
    commonest = rows["condition"][counts.groupby(rows["speaker"]).transform("idxmax")]
    return np.flatnonzero(rows["condition"].to_numpy() == commonest.to_numpy())


def key_matches(key: Any, columns: list[str], condition: Condition) -> bool:
    """Whether a user's key, one value or a tuple with one per column, means `condition`."""
    if isinstance(key, tuple):
        return (
            len(key) == len(columns) and tuple(map(as_text, columns, key, strict=True)) == condition
        )
    return any(as_text(c, key) == value for c, value in zip(columns, condition, strict=True))


def describe(columns: list[str], condition: Condition) -> str:
    """Spell a condition for a message."""
    return ", ".join(f"{c}={value!r}" for c, value in zip(columns, condition, strict=True))
