"""Reading lists of recordings."""

import os
import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from ..core.validation import some
from . import _tables as tables
from ._folders import read_folder
from ._kaldi_folder import read_kaldi_folder
from ._labels import parse_genders, parse_sides
from ._nist import read_nist_corpus

_ROLES = ("ubm", "subspace", "impostor", "cohort", "calibration")
_ALIASES = {
    "path": (
        "filepath",
        "audiopath",
        "wavpath",
        "audiofilepath",
        "filename",
        "file",
        "wav",
        "audio",
    ),
    "id": ("utteranceid", "uttid"),
    "speaker": ("speakerid", "spkid", "spk"),
    "session": ("sessionid",),
    "gender": ("sex",),
    "start": ("starttime", "starts"),
    "end": ("endtime", "ends"),
    **dict.fromkeys(("channel", "side", *_ROLES), ()),
}


def read_corpus(
    source: str | os.PathLike,
    *,
    root: str | os.PathLike | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a list of recordings, without opening them.

    Parameters
    ----------
    source : str or path-like
        A CSV or TSV table with a ``path`` column, a ``speaker/[session/]file`` folder, a Kaldi
        data folder, or a NIST ``.trn`` or ``.ndx`` list.
    root : str or path-like, optional
        The folder that relative paths start from; by default, that of the table. The files
        of a NIST list may lie anywhere below it.
    encoding : str, default="utf-8"

    Returns
    -------
    corpus : DataFrame
        One row per recording: an absolute ``path``, and whichever of ``id``, ``speaker``,
        ``session``, ``gender``, ``channel``, ``side``, ``start``, ``end`` and your own columns
        the source has. Column names are in lower case, and labels are strings.

    Warns
    -----
    UserWarning
        If listed files do not exist. Their rows are kept.
    """
    corpus = list_recordings(source, root, encoding)
    if missing := [path for path in corpus["path"].unique() if not os.path.exists(path)]:
        warnings.warn(
            f"{os.fspath(source)} lists {len(missing)} file(s) that do not exist: {some(missing)}. "
            "Correct the paths, or pass the folder that they start from as root=.",
            stacklevel=2,
        )
    return corpus


def list_recordings(
    source: str | os.PathLike, root: str | os.PathLike | None = None, encoding: str = "utf-8"
) -> pd.DataFrame:
    """`read_corpus` without the look for missing files."""
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if not path.exists():
        raise FileNotFoundError(f"There is no table or folder at {path}.")
    if root is not None:
        root = os.path.abspath(os.path.expanduser(root))
    if path.name == "wav.scp":
        path = path.parent
    if (path / "wav.scp").exists():
        return read_kaldi_folder(path, root, encoding)
    with tables.reading(path):
        if path.is_dir():
            return read_folder(path)
        text = tables.read_text(path, encoding)
        if path.suffix.lower() in (".trn", ".ndx"):
            return read_nist_corpus(path, text, root)
        return _read_table(text, os.fspath(root or path.parent))


def _read_table(text: str, folder: str) -> pd.DataFrame:
    cells = tables.read_table(text, _ALIASES, lambda names: "path" in names)
    if cells is None:
        first_line = text.lstrip().partition("\n")[0][:200]
        raise ValueError(
            f"it has no column named 'path'; its first line is {first_line!r}. "
            "Start the table with a header such as 'path,speaker,session'."
        )
    tables.refuse(cells["path"], cells["path"] == "", "Fill it in, or remove the row.")
    columns = {name: _parse_column(cells[name], folder) for name in cells}
    if "end" in columns:
        start = columns["start"].fillna(0) if "start" in columns else 0
        tables.refuse(cells["end"], columns["end"] <= start, "It must lie after the start.")
    return tables.finish(columns)


def _parse_column(cells: pd.Series, folder: str) -> pd.Series:
    match cells.name:
        case "path":
            paths = tables.map_cells(cells, lambda cell: _absolute(cell, folder))
            bare = ~cells.str.contains(r"\.\w|/")
            if not bare.all():
                footer = [not os.path.exists(path) for path in paths[bare]]
                tables.refuse(cells[bare], footer, "It is not a file: remove totals and notes.")
            return paths
        case "id":
            tables.refuse(cells, cells == "", "Give every row an id, or remove the column.")
            tables.refuse(cells, cells.duplicated(), "It is a duplicate: ids must be unique.")
            return cells
        case "speaker":
            names = tables.map_cells(cells, _label)
            distinct = names.dropna().drop_duplicates()
            tables.refuse(
                distinct,
                distinct.map(str.lower).duplicated(),
                "An earlier line has it in another letter case. Spell one speaker in one way.",
            )
            return names
        case "session":
            return tables.map_cells(cells, _label)
        case "channel":
            return tables.map_cells(cells, lambda cell: _label(cell.lower()))
        case "gender":
            return parse_genders(cells)
        case "side":
            return parse_sides(cells)
        case "start" | "end":
            times = tables.parse_numbers(cells)
            tables.refuse(cells, (times < 0) | np.isinf(times), "Give seconds, from 0.")
            return times
        case role if role in _ROLES:
            ticks = tables.BOOLEANS | {"x": True, "": False}
            return tables.parse_choice(cells, ticks, "Write true or false.").astype(bool)
    return tables.parse_other(cells)


def _label(cell: str) -> str | None:
    """One spelling for labels that look the same."""
    return " ".join(unicodedata.normalize("NFKC", cell).split()) or None


def _absolute(cell: str, folder: str) -> str:
    if "\\" in cell and not os.path.exists(os.path.join(folder, cell)):
        cell = cell.replace("\\", "/")
    if cell.startswith("~/"):
        return os.path.expanduser(cell)
    # ".." leads out of the folder's real place, which differs if the folder is a link.
    return os.path.normpath(
        os.path.join(os.path.realpath(folder) if ".." in cell else folder, cell)
    )
