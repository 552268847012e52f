"""Folders of recordings."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from .audio import AUDIO_SUFFIXES


def audio_files(folder: str | Path, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the audio files below a folder in sorted order, following links but not loops."""
    real = os.path.realpath(folder)
    if real in above:
        return
    for entry in sorted(os.scandir(os.fspath(folder)), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from audio_files(entry.path, (*above, real))
        elif os.path.splitext(entry.name)[1].lower() in AUDIO_SUFFIXES:
            yield entry.path


def read_folder(folder: Path) -> pd.DataFrame:
    """Return the recordings of a ``speaker/[session/]file`` folder."""
    paths = list(audio_files(folder))
    if not paths:
        raise ValueError(
            "it holds no audio files. Lay them out as speaker/file.wav or speaker/session/file.wav."
        )
    levels = [Path(path).parts[len(folder.parts) : -1] for path in paths]
    if max(map(len, levels)) > 2:
        deepest = max(paths, key=lambda path: path.count(os.sep))
        raise ValueError(
            f"{deepest} lies deeper than speaker/session/file, so its speaker is unclear. "
            "Pass the folder that holds the speakers' folders, or list the files in a table."
        )
    table = pd.DataFrame({"path": paths})
    for depth, column in enumerate(("speaker", "session")):
        if any(len(level) > depth for level in levels):
            table[column] = [level[depth] if len(level) > depth else None for level in levels]
    return table
