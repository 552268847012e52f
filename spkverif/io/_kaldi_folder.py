"""Kaldi data folders, as cells of text."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from ..containers.validation import some
from ._folders import audio_files
from ._kaldi_commands import read_command
from ._labels import label
from ._paths import locate
from ._tables import by_id, lines_of, read_text, reading, record_cells

#: The cells of each recording or utterance, by its id.
Rows = dict[str, dict[str, Any]]


def read_keyed_lines(path: Path, encoding: str) -> dict[str, str]:
    """Map the first word of each line to the rest of the line."""
    lines = {number: line.split(None, 1) for number, line in lines_of(read_text(path, encoding))}
    for number, (key, *rest) in lines.items():
        if not rest:
            raise ValueError(f"line {number} has nothing after the id {key[:200]!r}.")
    return by_id((key, rest) for key, rest in lines.values())


def recipe_folders(listing: Path) -> list[Path]:
    """Return where a list's paths may start: Kaldi runs in a folder a few levels above it."""
    return [*Path(os.path.abspath(listing)).parents[:4], Path.cwd()]


def read_kaldi(path: Path, root: str | os.PathLike | None, encoding: str) -> pd.DataFrame | None:
    """Return a row per utterance, sorted by id, or None if `path` is nothing of Kaldi's."""
    folder = path.parent if path.name == "wav.scp" else path
    labels = next(filter(Path.exists, (folder / "utt2spk", folder / "spk2utt")), None)
    audio: Rows = {}
    if (folder / "wav.scp").exists():
        audio = _read_recordings(folder / "wav.scp", root, encoding)
    elif re.search(r"(utt2spk|spk2utt)(?!.*\.[ct]sv$)", path.name) and path.is_file():
        labels = path
    elif labels is None or any(audio_files(folder)):  # Labels alone would hide the audio.
        return None
    people = _read_people(labels, encoding) if labels else {}
    if audio and labels:
        with reading(labels):
            if missing := sorted(audio.keys() - people.keys()):
                raise ValueError(f"it gives no speaker for {some(missing)}.")
            if unknown := sorted(people.keys() - audio.keys()):
                raise ValueError(f"it lists {some(unknown)}, which wav.scp or segments does not.")
    ids = sorted(audio or people)
    rows = ({"id": key} | audio.get(key, {}) | people.get(key, {}) for key in ids)
    cells = record_cells(rows, pd.Index(ids, name="utterance"))
    return cells[sorted(cells, key=lambda name: name not in ("id", "path", "speaker"))]


def _read_recordings(scp: Path, root: str | os.PathLike | None, encoding: str) -> Rows:
    with reading(scp):
        rows = {key: _recording(key, line) for key, line in read_keyed_lines(scp, encoding).items()}
        paths = locate([row["path"] for row in rows.values()], root, recipe_folders(scp))
    rows = {key: row | {"path": paths[row["path"]]} for key, row in rows.items()}
    if not (segments := scp.with_name("segments")).exists():
        return rows
    with reading(segments):
        lines = read_keyed_lines(segments, encoding)
        return {key: _segment(key, line, rows) for key, line in lines.items()}


def _read_people(path: Path, encoding: str) -> Rows:
    with reading(path):
        lines = read_keyed_lines(path, encoding).items()
        pairs = [(key, word) for key, line in lines for word in line.split()]
        speakers = by_id([(key, name) for name, key in pairs] if "spk2utt" in path.name else pairs)
    if not (path := path.with_name("spk2gender")).exists():
        return {key: {"speaker": name} for key, name in speakers.items()}
    with reading(path):
        genders = {label(name): cell for name, cell in read_keyed_lines(path, encoding).items()}
    return {
        key: {"speaker": own, "gender": genders.get(label(own))} for key, own in speakers.items()
    }


def _recording(key: str, entry: str) -> dict[str, Any]:
    if row := read_command(entry[:-1]) if entry.endswith("|") else {"path": entry}:
        return row
    raise ValueError(
        f"{key!r} is the output of a command, {entry[:200]!r}, and commands are never run. Only "
        "sph2pipe, flac, sox and ffmpeg lines that convert, cut or pick a channel are understood: "
        "list the audio file itself."
    )


def _segment(key: str, entry: str, recordings: Rows) -> dict[str, Any]:
    try:
        recording, first, last, *channel = entry.split()
        start, end = float(first), float(last)
    except ValueError:
        raise ValueError(f"the line of {key!r} is not 'id recording start end'.") from None
    if recording not in recordings:
        raise ValueError(f"{key!r} is part of {recording!r}, which wav.scp does not list.")
    if not (start >= 0 and (end > start or end == -1)) or channel not in ([], ["0"], ["1"]):
        raise ValueError(f"{key!r} needs 0 <= start < end and a channel of 0 or 1: {entry!r}.")
    row = recordings[recording]
    offset = row.get("start", 0.0)
    stop = row.get("end") if end == -1 else offset + end
    if channel == ["1"] and "side" in row:
        raise ValueError(f"{key!r} asks for channel 1, but wav.scp keeps only one channel.")
    side = {"side": "AB"[int(channel[0])]} if channel else {}
    return {**row, **(side | row), "session": recording, "start": offset + start, "end": stop}
