"""The recordings that NIST's lists name, as cells of text."""

import os
from pathlib import Path

import pandas as pd

from ._folders import audio_files
from ._labels import nist_id, parse_recording_ids
from ._paths import locate
from ._sides import SIDES, split_side, with_side
from ._tables import lines_of, numbered


def nist_cells(text: str) -> pd.DataFrame:
    """Read a .trn or .ndx as a model, a gender and a "dir/segment.sph:A" per recording."""
    rows = []
    for number, line in lines_of(text):
        model, *entries = line.replace(",", " ").split() or [""]
        gender = entries.pop(0) if entries and entries[0].lower() in ("m", "f") else ""
        if len(entries) == 2 and entries[1].lower() in SIDES:
            entries = [with_side(entries[0], SIDES[entries[1].lower()])]
        if not entries:
            raise ValueError(f"line {number} names no recording after the model {model[:200]!r}.")
        rows += [(number, model, gender, entry) for entry in entries]
    return numbered(rows, ["model", "gender", "segment"])


def read_nist_corpus(path: Path, text: str, root: str | os.PathLike | None) -> pd.DataFrame:
    """Return a row per recording and model of a .trn, or per test recording of an .ndx."""
    cells = nist_cells(text).rename(columns={"model": "speaker"})
    if path.suffix.lower() == ".ndx":
        cells = cells.drop(columns="speaker").drop_duplicates("segment")
    if not cells["gender"].any() and path.parent.name.lower() in ("male", "female"):
        cells["gender"] = path.parent.name
    cells = _recordings(path, cells, root)
    return cells.assign(session=[split_side(id)[0] for id in cells["id"]])


def read_sre_corpus(
    path: Path, cells: pd.DataFrame, root: str | os.PathLike | None
) -> pd.DataFrame:
    """Return a row per recording of the trials, enrolments or segment key of SRE 2016 and later."""
    if root is None:
        root = data if (data := path.parent.parent / "data").is_dir() else path.parent
    if "model" in cells:  # In a list of trials, the labels describe the model.
        cells = cells.filter(["segment", "side"])
    return _recordings(path, cells[~parse_recording_ids(cells, "segment").duplicated()], root)


def _recordings(path: Path, cells: pd.DataFrame, root: str | os.PathLike | None) -> pd.DataFrame:
    ids = parse_recording_ids(cells, "segment")
    cells = cells.assign(
        id=ids,
        path=_locate(path, cells["segment"], root),
        side=[split_side(id)[1] or "" for id in ids],
    )
    cells = cells.filter(["id", "path", "speaker", "gender", "side"])
    return cells.loc[:, (cells != "").any()]


def _locate(listing: Path, segments: pd.Series, root: str | os.PathLike | None) -> list[str]:
    """Find each file under `root`, or else in the disc's data folder near the list."""
    files = [split_side(segment)[0] for segment in segments]
    files = [file if os.path.splitext(file)[1] else f"{file}.sph" for file in files]
    nearby = [folder / sub for folder in listing.parents[:3] for sub in ("data", "test/data")]
    located = locate(files, root, [listing.parent, *nearby])
    paths = [located[file] for file in files]
    if root is None or all(map(os.path.exists, paths)):
        return paths
    by_segment: dict[str, list[str]] = {}
    for found in audio_files(Path(root)):
        by_segment.setdefault(nist_id(found), []).append(found)
    for row, path in enumerate(paths):
        matches = [path] if os.path.exists(path) else by_segment.get(nist_id(path), [path])
        if len(matches) > 1:
            raise ValueError(
                f"{files[row]!r} could be {matches[0]} or {matches[1]}. Give a narrower root."
            )
        paths[row] = matches[0]
    return paths
