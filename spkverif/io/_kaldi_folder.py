"""Kaldi data folders."""

import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from ..core.conditions import GENDERS
from ..core.validation import some
from ._tables import lines_of, read_text, reading

_SPH2PIPE = re.compile(
    r"(?:-[pua]|-f \w+|-c (?P<channel>[12])|-t (?P<start>[\d.]*):(?P<end>[\d.]*)) "
)
_FLAC_FLAGS = re.compile(r"-[cds]+|--(decode|stdout|silent|totally-silent)")


def read_keyed_lines(path: Path, encoding: str) -> dict[str, str]:
    """Map the first word of each line to the rest of the line."""
    entries: dict[str, str] = {}
    with reading(path):
        for number, line in lines_of(read_text(path, encoding)):
            key, *rest = line.split(None, 1)
            if not rest:
                raise ValueError(f"line {number} has nothing after the id {key[:200]!r}.")
            if key in entries:
                raise ValueError(f"line {number} has the duplicate id {key!r}. Ids must be unique.")
            entries[key] = rest[0]
    return entries


def find_base(listing: Path, files: Collection[str], root: str | os.PathLike | None) -> Path:
    """Find the folder that a Kaldi list's relative paths start from.

    Kaldi takes them from the recipe's folder, which is a few levels above the list.
    """
    if root is not None:
        return Path(root).absolute()
    first = min((file for file in files if not os.path.isabs(file)), default="")
    folders = [*Path(os.path.abspath(listing)).parents[:4], Path.cwd()]
    found = {(f / first).resolve(): f for f in reversed(folders) if os.path.isfile(f / first)}
    if len(found) > 1:
        raise ValueError(
            f"{first!r} exists under each of {some([str(f) for f in found.values()])}. "
            "Choose one with root=."
        )
    return next(iter(found.values()), folders[0])


def read_kaldi_folder(folder: Path, root: str | os.PathLike | None, encoding: str) -> pd.DataFrame:
    """Return one row per utterance, sorted by id as Kaldi sorts them."""
    entries = read_keyed_lines(folder / "wav.scp", encoding)
    with reading(folder / "wav.scp"):
        rows = {key: _recording(key, entry) for key, entry in entries.items()}
        base = find_base(folder / "wav.scp", [row["path"] for row in rows.values()], root)
    for row in rows.values():
        row["path"] = os.path.join(base, row["path"])
    if (folder / "segments").exists():
        entries = read_keyed_lines(folder / "segments", encoding)
        with reading(folder / "segments"):
            rows = {key: _segment(key, entry, rows) for key, entry in entries.items()}
    table = pd.DataFrame([{"id": key, **rows[key]} for key in sorted(rows)])

    if speakers := _speakers(folder, rows, encoding):
        table.insert(2, "speaker", table["id"].map(speakers))
        if (folder / "spk2gender").exists():
            genders = read_keyed_lines(folder / "spk2gender", encoding)
            with reading(folder / "spk2gender"):
                if wrong := [label for label in genders.values() if label.lower() not in GENDERS]:
                    raise ValueError(f"genders must be m or f, not {some(wrong)}.")
            table["gender"] = table["speaker"].map(
                {speaker: GENDERS[label.lower()] for speaker, label in genders.items()}
            )
    return table


def _recording(key: str, entry: str) -> dict[str, Any]:
    if not entry.endswith("|"):
        return {"path": entry}
    program, *words = shlex.split(entry[:-1]) or [""]
    program = os.path.basename(program)
    if words and not re.search(r"[|;&<>`$]", words[-1]):
        options = "".join(f"{word} " for word in words[:-1])
        if program == "flac" and all(map(_FLAC_FLAGS.fullmatch, words[:-1])):
            return {"path": words[-1]}
        if program == "sph2pipe" and not _SPH2PIPE.sub("", options):
            given = {
                name: value
                for match in _SPH2PIPE.finditer(options)
                for name, value in match.groupdict().items()
                if value
            }
            side = {"side": "AB"[int(given.pop("channel")) - 1]} if "channel" in given else {}
            return {"path": words[-1], **side, **{k: float(time) for k, time in given.items()}}
    raise ValueError(
        f"{key!r} is the output of a command, {entry[:200]!r}, and commands are never run. "
        "Only plain sph2pipe and flac lines are understood: list the audio file itself."
    )


def _segment(key: str, entry: str, recordings: dict[str, dict[str, Any]]) -> dict[str, Any]:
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
    end = row.get("end", float("nan")) if end == -1 else offset + end
    if channel == ["1"] and "side" in row:
        raise ValueError(f"{key!r} asks for channel 1, but wav.scp keeps only one channel.")
    side = {"side": "AB"[int(channel[0])]} if channel else {}
    return {**row, **(side | row), "session": recording, "start": offset + start, "end": end}


def _speakers(folder: Path, utterances: Collection[str], encoding: str) -> dict[str, str]:
    if (path := folder / "utt2spk").exists():
        pairs = list(read_keyed_lines(path, encoding).items())
    elif (path := folder / "spk2utt").exists():
        groups = read_keyed_lines(path, encoding).items()
        pairs = [(key, speaker) for speaker, keys in groups for key in keys.split()]
    else:
        return {}
    speakers = dict(pairs)
    with reading(path):
        if wrong := [key for key, name in pairs if speakers[key] != name or len(name.split()) > 1]:
            raise ValueError(f"it gives more than one speaker for {some(wrong)}.")
        if missing := [key for key in utterances if key not in speakers]:
            raise ValueError(f"it gives no speaker for {some(missing)}.")
        if unknown := [key for key in speakers if key not in utterances]:
            raise ValueError(f"it lists {some(unknown)}, which wav.scp or segments does not.")
    return speakers
