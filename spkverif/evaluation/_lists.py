"""Joining a given trial list to a corpus, by id."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse.csgraph

from ..core.speakers import Groups
from ..core.validation import some
from ..io import read_enrollment, read_trials

_AMBIGUOUS = -2
_TARGET_WORDS = {
    **dict.fromkeys(("true", "1", "1.0", "target"), True),
    **dict.fromkeys(("false", "0", "0.0", "nontarget"), False),
}


def _index(names: Any) -> dict[str, int]:
    """Map each name in an iterable of (name, row) to its one row."""
    rows: dict[str, int] = {}
    for name, row in names:
        rows[name] = row if rows.get(name, row) == row else _AMBIGUOUS
    return rows


def _path_names(table: pd.DataFrame) -> Any:
    """Yield what a list may call each file: any tail of its path, with or without extension."""
    sides = table["side"] if "side" in table else [None] * len(table)
    for row, (path, side) in enumerate(zip(table.get("path", ()), sides, strict=False)):
        if isinstance(path, str | os.PathLike):
            parts = PurePath(path).parts
            for tail in (PurePath(*parts[first:]).as_posix() for first in range(len(parts))):
                for name in (tail, os.path.splitext(tail)[0], os.fspath(path)):
                    yield name, row
                    if isinstance(side, str):
                        yield f"{name}:{side.lower()}", row


def find_rows(table: pd.DataFrame, wanted: Any, role: str) -> np.ndarray:
    """Return the corpus row of each name, by the ``id`` column or else by path."""
    names = [str(name) for name in wanted]
    ids = table["id"].astype(str) if "id" in table else ()
    known = _index(zip(ids, range(len(table)), strict=False))
    if not known.keys() >= set(names):
        known = _index(_path_names(table)) | known
    rows = np.array([known.get(name, -1) for name in names], np.int64)
    for code, fault in ((-1, "are not in the corpus"), (_AMBIGUOUS, "fit several corpus rows")):
        if (rows == code).any():
            raise ValueError(
                f"{np.sum(rows == code):,} of the {len(rows):,} {role} {fault}: "
                f"{some(np.array(names)[rows == code])}. They are matched to its 'id' column, or "
                f"to the end of its paths; it has {some(list(known)[:3]) or 'neither'}."
            )
    return rows


def _recordings_by_model(enrollment: Any) -> dict[str, list[Any]]:
    if isinstance(enrollment, str | os.PathLike):
        enrollment = read_enrollment(enrollment)
    if isinstance(enrollment, pd.DataFrame) and "model" in enrollment and enrollment.shape[1] > 1:
        column = "id" if "id" in enrollment else enrollment.columns.drop("model")[0]
        enrollment = enrollment.groupby("model")[column].agg(list).to_dict()
    if not isinstance(enrollment, Mapping):
        raise TypeError("enrollment must map each model id to a list of its recordings' ids.")
    return {
        str(model): [ids] if isinstance(ids, str | os.PathLike) else list(ids)
        for model, ids in enrollment.items()
    }


def _targets(column: pd.Series) -> np.ndarray:
    index, values = pd.factorize(column, use_na_sentinel=False)
    flags = [_TARGET_WORDS.get(str(value).strip().lower()) for value in values]
    if None in flags:
        raise ValueError(
            f"The trials' 'target' column must hold True and False, "
            f"not {values[flags.index(None)]!r}."
        )
    return np.array(flags)[index]


@dataclass(frozen=True, eq=False)
class TrialList:
    """A trial list with its ids turned into corpus rows."""

    table: pd.DataFrame
    model: np.ndarray  # (n_trials,) the place of each trial's model in `enrolled`
    test: np.ndarray  # (n_trials,) corpus rows
    enrolled: list[np.ndarray]  # the corpus rows of each model
    model_ids: np.ndarray

    @classmethod
    def join(cls, trials: Any, enrollment: Any, corpus: pd.DataFrame) -> "TrialList":
        """Check every id before any work is done."""
        table = read_trials(trials) if isinstance(trials, str | os.PathLike) else trials
        if not isinstance(table, pd.DataFrame) or not {"model", "test"} <= set(table):
            raise TypeError(
                "trials must be a file, or a DataFrame with columns 'model' and 'test'."
            )
        if table.empty:
            raise ValueError("The trial list is empty.")
        if "target" in table:
            table = table.assign(target=_targets(table["target"]))
        (model, model_ids), (test, test_ids) = (
            pd.factorize(table[column], use_na_sentinel=False) for column in ("model", "test")
        )
        model_ids = np.asarray(model_ids).astype(str)
        recordings = {name: [name] for name in model_ids.tolist()}
        if enrollment is not None:
            given = _recordings_by_model(enrollment)
            if missing := [name for name in recordings if not given.get(name)]:
                raise ValueError(f"enrollment has no recordings for the models {some(missing)}.")
            recordings = {name: given[name] for name in recordings}
        flat = [name for names in recordings.values() for name in names]
        ends = np.cumsum([len(names) for names in recordings.values()])
        enrolled = np.split(find_rows(corpus, flat, "enrolment recordings"), ends[:-1])
        return cls(table, model, find_rows(corpus, test_ids, "tests")[test], enrolled, model_ids)

    @property
    def first_rows(self) -> np.ndarray:
        """One corpus row for each model."""
        return np.array([rows[0] for rows in self.enrolled])

    def groups(self, names: np.ndarray | None) -> Groups:
        """Group the concatenated `enrolled` rows; `names` are the corpus's speakers, if known."""
        index = np.repeat(np.arange(len(self.enrolled)), [len(rows) for rows in self.enrolled])
        return Groups(index, self.model_ids if names is None else names[self.first_rows])

    def inferred_speakers(self, n_rows: int) -> np.ndarray:
        """Number the corpus rows so that those linked by target trials share a number."""
        target = self.table["target"].to_numpy() if "target" in self.table else slice(0)
        links = self.first_rows[self.model[target]], self.test[target]
        graph = scipy.sparse.coo_array((np.ones(len(links[0])), links), (n_rows, n_rows))
        return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
