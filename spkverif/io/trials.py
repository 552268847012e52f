"""Reading trial lists, keys and enrolment lists."""

import os
import re
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from . import _tables as tables
from ._labels import nist_id, parse_genders, parse_sides
from ._nist import nist_entries

_VERDICTS = {"target": True, "tgt": True} | dict.fromkeys(
    ("nontarget", "non-target", "impostor", "imposter", "imp"), False
)
_SIDES, _GENDERS, _BITS = ("a", "b"), ("m", "f"), ("0", "1")
# A "segment" is a NIST name, which loses its folder and extension. A "test" stays as written.
_ALIASES = {
    "model": ("modelid", "enroll", "enrol", "enrollment", "enrolment", "enrollid", "enrolid"),
    "test": ("testid",),
    "segment": ("segmentid",),
    "target": ("targettype", "trialtype", "istarget", "label"),
    "score": ("llr",),
    "side": (),
    "gender": ("sex",),
}
_ENROLLMENT_ALIASES = {
    "model": (*_ALIASES["model"], "speaker", "speakerid"),
    "recording": ("id", "recordingid", "utterance", "path", "file"),
    "segment": _ALIASES["segment"],
    "side": (),
}
_COLUMN_NAMES = {"model", "modelid", "speaker", "segmentid", "path", "target", "score", "label"}
_SRE06_KEY = {0: "segment", 1: "condition", 4: "speaker", 5: "gender", 6: "side", 7: "language"}
_SRE06_KEY |= {9: "model", 15: "target"}
_NIST_RESULTS = ["test_condition", "gender", "model", "segment", "side", "decision", "score"]


def read_trials(
    path: str | os.PathLike, *, columns: Sequence[str] | None = None, encoding: str = "utf-8"
) -> pd.DataFrame:
    """Read a trial list or key: NIST, SRE .tsv, Kaldi, VoxCeleb, or a table with a header.

    Parameters
    ----------
    path : str or path-like
    columns : sequence of str, optional
        The columns of a list without a header, such as ``["target", "model", "test"]``.
        By default, the layout is told from the content.
    encoding : str, default="utf-8"

    Returns
    -------
    trials : DataFrame
        In the order of the file: strings ``model`` and ``test``, boolean ``target`` and float
        ``score`` if the list has them, then its other columns. A NIST recording is named
        "segment:a".
    """
    with tables.reading(path):
        return parse_trials(tables.read_text(path, encoding), columns, expect_scores=False)


def parse_trials(text: str, columns: Sequence[str] | None, expect_scores: bool) -> pd.DataFrame:
    """Parse a list. `expect_scores` decides what a lone column of 0 and 1 is."""
    cells = None if columns else tables.read_table(text, _ALIASES, _is_trial_header)
    if cells is None:
        cells = _read_without_header(text, columns, expect_scores)
    if not _is_trial_header(list(cells)):
        raise ValueError(f"columns must name 'model' and 'test', but is {list(cells)}.")
    if "side" not in cells and "channel" in cells and tables.holds_only(cells["channel"], _SIDES):
        cells = cells.rename(columns={"channel": "side"})
    if "target" in cells and (void := cells["target"] == "bad").any():
        warnings.warn(f"Left out {void.sum()} trial(s) that the key marks 'bad'.", stacklevel=3)
        cells = cells[~void]
    if cells.empty:
        raise ValueError("the list is empty.")

    tables.refuse(cells["model"], cells["model"] == "", "Fill it in, or remove the row.")
    test = "test" if "test" in cells else "segment"
    parsed = {"model": cells["model"], "test": _recording_ids(cells, test)}
    if "target" in cells:
        parsed["target"] = tables.parse_choice(
            cells["target"], _VERDICTS | tables.BOOLEANS, "Write target or nontarget."
        ).astype(bool)
    if "score" in cells:
        parsed["score"] = tables.parse_numbers(cells["score"])
        tables.refuse(cells["score"], parsed["score"].isna(), "Every trial needs a number.")
    for name in cells.columns.drop([*parsed, test, "side"], errors="ignore"):
        parsed[name] = _parse_condition(cells[name])
    return tables.finish(parsed)


def _is_trial_header(names: list[str]) -> bool:
    return "model" in names and ("test" in names or "segment" in names)


def _parse_condition(cells: pd.Series) -> pd.Series:
    if cells.name == "gender":
        return parse_genders(cells)
    if tables.holds_only(cells, ("y", "n")):
        return tables.parse_choice(cells, tables.BOOLEANS, "").astype(bool)
    return tables.parse_other(cells)


def _recording_ids(cells: pd.DataFrame, column: str) -> pd.Series:
    ids = cells[column]
    tables.refuse(ids, ids == "", "Fill it in, or remove the row.")
    if column == "segment":
        ids = tables.map_cells(ids, nist_id)
    if "side" not in cells:
        return ids
    suffixes = tables.map_cells(parse_sides(cells["side"]), {"A": ":a", "B": ":b"}.get)
    has_side = tables.map_cells(ids, lambda name: name.endswith((":a", ":b"))).astype(bool)
    return ids + suffixes.mask(has_side | suffixes.isna(), "")


def _read_without_header(
    text: str, columns: Sequence[str] | None, expect_scores: bool
) -> pd.DataFrame:
    head = list(islice(tables.lines_of(text), 2))
    if not head:
        raise ValueError("the list is empty.")
    number, line = head[0]
    n_gaps = max(len(line.split()) - 1, 1)
    delimiter = next((mark for mark in ";," if line.count(mark) >= n_gaps), " ")
    if len(head) == 2 and re.match(r"(?i)([^,]*,){3}(?!(non)?target\b)", line):
        # The key of SRE 2008 starts with a header whose names are not fixed.
        number += bool(re.match(r"(?i)([^,]*,){2}[ab],(non)?target\b", head[1][1]))
    fields = line.split() if delimiter == " " else line.rstrip(delimiter).split(delimiter)
    cells = tables.read_cells(text, delimiter, number, len(columns or fields))
    if cells.empty:
        raise ValueError("the list is empty.")
    if (short := cells.iloc[:, -1] == "").any():
        raise ValueError(f"line {short.idxmax()} has fewer than {cells.shape[1]} columns.")
    if not columns and _COLUMN_NAMES.intersection(cells.iloc[0, :2].str.lower()):
        raise ValueError(f"its header, {line[:200]!r}, must name the columns 'model' and 'test'.")
    names = list(columns or _layout(cells, expect_scores))
    n_named = len(names)
    cells.columns = names + [f"c{n}" for n in range(1, cells.shape[1] - n_named + 1)]
    return cells


def _layout(cells: pd.DataFrame, expect_scores: bool) -> list[str]:
    """Name the leading columns of a list without a header."""
    width, first = cells.shape[1], [cell.lower() for cell in cells.iloc[0]]

    def holds(position: int, words: Sequence[str]) -> bool:
        return tables.holds_only(cells[position], words)

    def is_number(cell: str) -> bool:
        return bool(re.fullmatch(r"(?i)[-+\u2212]?(\d*[.,]?\d+\.?(e[-+]?\d+)?|inf|nan)", cell[:99]))

    if width >= 16 and first[15] in (*_VERDICTS, "bad"):
        return [_SRE06_KEY.get(n, f"column{n + 1}") for n in range(width)]
    if width >= 4 and first[2] in _SIDES and first[3] in _VERDICTS:
        return ["model", "segment", "side", "target", *["scored"] * (width >= 14)]
    if width in (8, 9) and first[-6] in _GENDERS and first[-3] in _SIDES:
        return ["train_condition", *["adaptation"] * (width == 9), *_NIST_RESULTS]
    if width in (3, 4) and holds(1, _GENDERS) and first[2] not in _VERDICTS:
        return ["model", "gender", "segment", "side"][:width]
    if width >= 3 and first[2] in _VERDICTS:
        return ["model", "test", "target", *["score"] * (width == 4 and is_number(first[3]))]
    if width == 4 and is_number(first[2]) and (first[3] in _VERDICTS or holds(3, _BITS)):
        return ["model", "test", "score", "target"]
    if width == 4 and holds(0, _BITS) and is_number(first[3]):
        return ["target", "model", "test", "score"]
    if width == 3:
        leading, trailing = (is_number(first[n]) for n in (0, 2))
        if leading and not trailing and holds(0, _BITS):
            return ["score" if expect_scores else "target", "model", "test"]
        if leading and not trailing and not all(map(str.isdecimal, cells[0].unique())):
            return ["score", "model", "test"]
        if trailing and not (holds(0, _BITS) and all(map(str.isdecimal, cells[2].unique()))):
            return ["model", "test", "target" if holds(2, _BITS) and not expect_scores else "score"]
    if width == 2:
        return ["model", "test"]
    raise ValueError(
        f"the layout of line {cells.index[0]}, {' '.join(cells.iloc[0])[:200]!r}, is unknown or "
        "ambiguous. Start the list with a header such as 'model,test,target', or pass columns=."
    )


def read_enrollment(path: str | os.PathLike, *, encoding: str = "utf-8") -> dict[str, list[str]]:
    """Read the recordings of each model from a NIST .trn, a table or Kaldi's spk2utt.

    Parameters
    ----------
    path : str or path-like
        A table, such as an SRE enrollment .tsv, has one row per recording, with the columns
        ``model`` (or ``modelid``) and ``segment`` (or ``segmentid``, ``id``, ``path``).
    encoding : str, default="utf-8"

    Returns
    -------
    enrollment : dict of str to list of str
        The recording ids of each model, as `evaluate` takes them.
    """
    with tables.reading(path):
        pairs = _enrollment_pairs(Path(path), tables.read_text(path, encoding))
        if not pairs:
            raise ValueError("the list is empty.")
        twice = np.flatnonzero(pd.DataFrame(pairs).duplicated())
        if len(twice):
            model, recording = pairs[twice[0]]
            raise ValueError(f"it lists {recording!r} twice for the model {model!r}. Remove one.")
    enrollment: dict[str, list[str]] = {}
    for model, recording in pairs:
        enrollment.setdefault(model, []).append(recording)
    return enrollment


def _enrollment_pairs(path: Path, text: str) -> list[tuple[str, str]]:
    cells = tables.read_table(
        text,
        _ENROLLMENT_ALIASES,
        lambda names: "model" in names and ("recording" in names or "segment" in names),
    )
    if cells is not None:
        tables.refuse(cells["model"], cells["model"] == "", "Fill it in, or remove the row.")
        ids = _recording_ids(cells, "recording" if "recording" in cells else "segment")
        return list(zip(cells["model"], ids, strict=True))
    if path.suffix.lower() == ".trn" or re.search(r"(?i)\.sph:[ab]\b", text[:1000]):
        return [(model, nist_id(entry)) for model, _, entry in nist_entries(text)]
    pairs = []
    for number, line in tables.lines_of(text):
        model, *recordings = line.split()
        if not recordings or path.suffix.lower() in (".csv", ".tsv"):
            raise ValueError(
                f"line {number}, {line[:200]!r}, is neither a header such as 'model,id' "
                "nor, as in spk2utt, a model followed by its recordings."
            )
        pairs += [(model, recording) for recording in recordings]
    return pairs
