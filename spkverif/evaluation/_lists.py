"""Joining a given trial list to a corpus, by id."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse.csgraph
from pandas.api.types import is_list_like

from ..containers.validation import is_one_recording, some
from ..io import read_enrollment, read_trials
from ..io._labels import label, parse_targets
from ..io._paths import path_tails
from ..io._sides import channel_of, split_side, with_side
from ..io._tables import map_cells
from ..io.audio import without_suffix
from ..labels.speakers import Groups

_AMBIGUOUS = -2
_SIDE_ADVICE = " For a row per side, make the corpus with read_corpus(nist_list, root=folder)."


def _is_name(cell: Any) -> bool:
    """Whether a cell names a recording, as opposed to holding its audio."""
    return isinstance(cell, str | os.PathLike) or not (is_list_like(cell) or is_one_recording(cell))


def recording_ids(table: pd.DataFrame) -> Any:
    """Return a distinct name for each row: its id, else its path, index label or position."""
    for column in ("id", "path"):
        names = table.get(column)
        is_named = names is not None and names.map(_is_name).astype(bool).all()
        if is_named and names.notna().all() and names.is_unique:
            return names.array
    is_flat = table.index.is_unique and table.index.nlevels == 1
    return table.index.array if is_flat else np.arange(len(table))


def _file_names(table: pd.DataFrame, column: str, loose: bool) -> Iterator[tuple[str, int]]:
    """Yield what a list may call each file: any tail of its path, with or without extension.

    `loose` names are for lists made for another copy of the audio, and compare with `_loosened`.
    """
    sides = table["side"] if "side" in table else [None] * len(table)
    for row, (path, side) in enumerate(zip(table.get(column, ()), sides, strict=False)):
        if isinstance(path, str | os.PathLike):
            whole = os.fspath(path)
            names = [_loosened(whole)] if loose else [whole, os.path.splitext(whole)[0]]
            # NIST calls the only channel of a mono file "a".
            if suffix := {0: ":a", 1: ":b", None: ":a" * loose}.get(channel_of(side)):
                names += [name + suffix for name in names]
            yield whole, row
            yield from ((tail, row) for name in names for tail in path_tails(name))


def _loosened(name: str) -> str:
    file, side = split_side(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return with_side(without_suffix(file).removeprefix("./"), side)


def _index(table: pd.DataFrame, named: Iterable[tuple[str, int]], wanted: set[str]) -> dict:
    """Map the wanted names to rows. Rows that list the same audio twice count as one."""
    audio = table.filter(["path", "side", "start", "end"])
    rows: dict[str, int] = {}
    cells = None
    for name, row in named:
        if name in wanted and (first := rows.setdefault(name, row)) not in (row, _AMBIGUOUS):
            cells = audio.to_numpy(object, na_value=None).tolist() if cells is None else cells
            is_file = "path" in audio and isinstance(cells[row][0], str | os.PathLike)
            if not (is_file and cells[row] == cells[first]):
                rows[name] = _AMBIGUOUS
    return rows


def find_rows(table: pd.DataFrame, wanted: Any, role: str) -> np.ndarray:
    """Return the corpus row of each name, by the ``id`` column or else by path."""
    names = [str(name) for name in wanted]
    # Row numbers name recordings only where nothing else does.
    column = table["id"] if "id" in table else table.get("path", recording_ids(table))
    ids = [str(name) if _is_name(name) else "" for name in column]
    known = _index(table, zip(ids, range(len(ids)), strict=True), set(names))
    if others := set(names) - known.keys():
        known |= _index(table, _file_names(table, "path", loose=False), others)
    for source in ("path", "id"):
        if loose := {name: _loosened(name) for name in others - known.keys()}:
            found = _index(table, _file_names(table, source, loose=True), set(loose.values()))
            known |= {name: found[alias] for name, alias in loose.items() if alias in found}
    rows = np.array([known.get(name, -1) for name in names], np.int64)
    for code, fault in ((-1, "are not in the corpus"), (_AMBIGUOUS, "fit several corpus rows")):
        if (rows == code).any():
            lacks_sides = any(name.endswith(":b") for name in names if name not in known)
            raise ValueError(
                f"{np.sum(rows == code):,} of the {len(rows):,} {role} {fault}: "
                f"{some(np.array(names)[rows == code])}. They are matched to its 'id' column, or "
                f"to the end of its paths; it has {some(ids, 3)}.{_SIDE_ADVICE * lacks_sides}"
            )
    return rows


def _recordings_by_model(enrollment: Any) -> dict[str, list[Any]]:
    if isinstance(enrollment, str | os.PathLike):
        enrollment = read_enrollment(enrollment)
    if isinstance(enrollment, pd.DataFrame) and "model" in enrollment:
        others = enrollment.columns.drop("model")
        columns = [c for c in ("id", "path") if c in others] or (others if len(others) == 1 else [])
        if len(columns):
            enrollment = enrollment.groupby("model", observed=True)[columns[0]].apply(list)
            enrollment = enrollment.to_dict()
    if not isinstance(enrollment, Mapping):
        raise TypeError(
            "enrollment must map each model id to a list of its recordings' ids, or be a table "
            "with the columns 'model' and 'id'."
        )
    return {
        str(model): list(ids) if is_list_like(ids) else [ids] for model, ids in enrollment.items()
    }


@dataclass(frozen=True, eq=False)
class TrialList:
    """A trial list with its ids turned into corpus rows."""

    table: pd.DataFrame
    model: np.ndarray  # (n_trials,) the place of each trial's model in `enrolled`
    test: np.ndarray  # (n_trials,) corpus rows
    enrolled: list[np.ndarray]  # the corpus rows of each model
    model_ids: np.ndarray

    @classmethod
    def join(cls, trials: Any, enrollment: Any, corpus: pd.DataFrame) -> TrialList:
        """Check every id before any work is done."""
        table = read_trials(trials) if isinstance(trials, str | os.PathLike) else trials
        if not isinstance(table, pd.DataFrame) or not {"model", "test"} <= set(table):
            raise TypeError(
                "trials must be a file, or a DataFrame with columns 'model' and 'test'."
            )
        if table.empty:
            raise ValueError("The trial list is empty.")
        if "target" in table:
            words = map_cells(table["target"], lambda cell: str(cell).strip())
            targets = parse_targets(words.reset_index(drop=True).rename_axis("Trial"))
            table = table.assign(target=targets.to_numpy())
        (model, model_ids), (test, test_ids) = (
            pd.factorize(table[column], use_na_sentinel=False) for column in ("model", "test")
        )
        model_ids = np.asarray(model_ids).astype(str)
        recordings = [[name] for name in model_ids.tolist()]
        if enrollment is not None:
            given = _recordings_by_model(enrollment)
            # `read_enrollment` spells in one way what looks the same.
            recordings = [
                given.get(name, given.get(label(name) or "", [])) for name in model_ids.tolist()
            ]
            if missing := [model_ids[k] for k, own in enumerate(recordings) if not own]:
                raise ValueError(f"enrollment has no recordings for the models {some(missing)}.")
        flat = [name for names in recordings for name in names]
        ends = np.cumsum([len(names) for names in recordings])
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

    def check_one_speaker_each(self, names: np.ndarray) -> None:
        """Refuse a model whose recordings are of several of the corpus's speakers."""
        for model, rows in zip(self.model_ids.tolist(), self.enrolled, strict=True):
            if len(speakers := set(names[rows].tolist())) > 1:
                raise ValueError(
                    f"Model {model!r} has recordings of the speakers {some(sorted(speakers))}, so "
                    "its targets are unclear. Correct enrollment, or add a 'target' column."
                )

    def inferred_speakers(self, n_rows: int) -> np.ndarray:
        """Number the corpus rows so that those linked by target trials share a number."""
        target = self.table["target"].to_numpy() if "target" in self.table else slice(0)
        links = self.first_rows[self.model[target]], self.test[target]
        graph = scipy.sparse.coo_array((np.ones(len(links[0])), links), (n_rows, n_rows))
        return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
