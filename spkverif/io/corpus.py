"""Reading lists of recordings."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ..compose.callers import warn_caller
from ..containers.validation import some
from . import _tables as tables
from ._folders import listed_labels, pattern_labels, read_folder
from ._kaldi_folder import read_kaldi
from ._labels import label, parse_genders, parse_sides, parse_speakers
from ._manifests import is_json, read_json, read_spans
from ._nist import read_nist_corpus, read_sre_corpus
from ._paths import locate
from ._sides import split_side
from .audio import without_suffix

_ROLES = ("ubm", "subspace", "impostor", "cohort", "calibration")
_ALIASES = {
    "path": "filepath audiopath wavpath audiofilepath filename file wav audio "
    "audiofilename audiofile wavfilename",
    "id": "utteranceid uttid",
    "speaker": "speakerid spkid spk clientid",
    "session": "sessionid",
    "gender": "sex",
    **dict.fromkeys(("start", "end", "channel", "side", *_ROLES), ""),
}
# Names that would mean something else beside a column of paths, or outside a manifest.
_JSON_ALIASES = _ALIASES | {"speaker": f"{_ALIASES['speaker']} label"}
_PATHLESS_ALIASES = _ALIASES | {
    "id": f"{_ALIASES['id']} utt utterance recording recordingid key",
    "speaker": f"{_ALIASES['speaker']} subjectid label",
    "segment": "segmentid",
    "model": "modelid",
}


def read_corpus(
    source: str | os.PathLike,
    *,
    root: str | os.PathLike | None = None,
    pattern: str | re.Pattern | None = None,
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a list of recordings, without decoding them.

    Parameters
    ----------
    source : str or path-like
        A table with a ``path`` column, a list of paths, a ``[part/]speaker/[session/]file`` folder,
        a Kaldi data folder, a manifest of NeMo, SpeechBrain or Common Voice, or a list of NIST's.
        For labels without audio, a table of ``id`` and ``speaker``, or an ``utt2spk``.
    root : str or path-like, optional
        The folder that relative paths start from; by default, that of the table. Files that have
        all been moved are found in it too, and those of a NIST list anywhere below it.
    pattern : str or compiled regular expression, optional
        Takes labels from the end of each path, without its extension: ``"{speaker}_*"`` reads
        ``ann_0.wav``, and ``"{speaker}/*/{session}-*"`` reads ``ann/wav/monday-1.wav``.
    columns : sequence of str, optional
        The columns of a list without a header, such as ``["speaker", "path"]``.
    encoding : str, default="utf-8"

    Returns
    -------
    corpus : DataFrame
        One row per recording: an absolute ``path``, and whichever of ``id``, ``part``,
        ``speaker``, ``session``, ``gender``, ``channel``, ``side``, ``start``, ``end`` and your own
        columns the source has. Column names are in lower case, and labels are strings.

    Warns
    -----
    UserWarning
        If listed files do not exist (whose rows are kept), or a speaker's folder holds no audio.

    Examples
    --------
    >>> import spkverif as sv
    >>> _ = sv.make_corpus(n_speakers=2, n_sessions=2, n_recordings=1, duration=1, folder="voices")
    >>> sv.read_corpus(source="voices").session.tolist()
    ['s0', 's1', 's0', 's1']
    """
    corpus = list_recordings(source, root, pattern, columns, encoding)
    paths = corpus["path"].unique() if "path" in corpus else []
    if missing := [path for path in paths if not os.path.exists(split_side(path)[0])]:
        warn_caller(
            f"{os.fspath(source)} lists {len(missing)} file(s) that do not exist: {some(missing)}. "
            "Correct the paths, or pass the folder that holds the files as root=."
        )
    return corpus


def list_recordings(
    source: str | os.PathLike,
    root: str | os.PathLike | None = None,
    pattern: str | re.Pattern | None = None,
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """`read_corpus` without the look for missing files."""
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if not path.exists():
        raise FileNotFoundError(f"There is no table or folder at {path}.")
    if root is not None:
        root = os.path.abspath(os.path.expanduser(root))
    cells = read_kaldi(path, root, encoding)
    with tables.reading(path):
        if cells is None and path.is_dir():
            cells = read_folder(path, pattern)
        elif cells is None:
            cells = _read_list(path, tables.read_text(path, encoding), root, pattern, columns)
        if pattern is not None:
            cells = cells.assign(**pattern_labels(cells.get("path", cells.get("id")), pattern))
        parsed = {name: _PARSERS.get(name, tables.parse_other)(cells[name]) for name in cells}
        # Spans take the place of the columns that they came from.
        return tables.finish({own.name: own for own in (parsed | read_spans(cells)).values()})


def _read_list(
    path: Path,
    text: str,
    root: str | os.PathLike | None,
    pattern: str | re.Pattern | None,
    columns: Sequence[str] | None,
) -> pd.DataFrame:
    if columns:
        cells = tables.named(tables.read_rows(text, len(columns)), columns, _ALIASES)
    elif path.suffix.lower() in (".trn", ".ndx"):
        return read_nist_corpus(path, text, root)
    elif is_json(text):
        cells = read_json(text, _JSON_ALIASES)
    elif (cells := tables.read_table(text, _ALIASES, lambda names: "path" in names)) is None:
        cells = tables.read_table(text, _PATHLESS_ALIASES, _names_recordings)
    if cells is None:
        return listed_labels(_read_paths(path, text, root), Path(root or path.parent), pattern)
    if "id" in cells:
        is_repeat = tables.filled(cells["id"]).duplicated()
        tables.refuse(cells["id"], is_repeat, "It is a duplicate: ids must be unique.")
    if "path" in cells:
        return cells.assign(path=_paths(cells["path"], path, root))
    if "id" not in cells and "segment" in cells:
        return read_sre_corpus(path, cells, root)
    if "id" not in cells:
        raise ValueError(f"it has no column named 'path' or 'id', only {some(cells.columns, 10)}.")
    if "speaker" in cells:
        tables.filled(cells["speaker"])
    return cells


def _read_paths(path: Path, text: str, root: str | os.PathLike | None) -> list[str]:
    """Read a list that has a path, and nothing else, on each line."""
    line = next(tables.lines_of(text))[1]
    file = split_side(line.strip('"'))[0]
    is_alone = not re.search(r"[\s,;|]", file) or os.path.exists(
        locate([file], root, [path.parent])[file]
    )
    if without_suffix(file) == file or not is_alone:
        raise ValueError(
            f"it has no column named 'path'; its first line is {line[:200]!r}. Start the table "
            "with a header such as 'path,speaker,session', or pass its columns=."
        )
    return _paths(tables.read_rows(text, 1)[0].rename("path"), path, root).tolist()


def _names_recordings(names: list[str]) -> bool:
    return {"id", "speaker"} <= set(names) or (
        "segment" in names and bool({"model", "speaker", "side"} & set(names))
    )


def _paths(cells: pd.Series, listing: Path, root: str | os.PathLike | None) -> pd.Series:
    paths = cells.map(locate(tables.filled(cells).unique(), root, [listing.parent]))
    bare = ~cells.str.contains(r"\.\w|/")
    if not bare.all():
        footer = [not os.path.exists(path) for path in paths[bare]]
        tables.refuse(cells[bare], footer, "It is not a file: remove totals and notes.")
    return paths


def _ticks(cells: pd.Series) -> pd.Series:
    ticks = tables.BOOLEANS | {"x": True, "": False}
    return tables.parse_choice(cells, ticks, "Write true or false.").astype(bool)


_PARSERS = {
    "path": tables.filled,
    "id": tables.filled,
    "speaker": parse_speakers,
    "session": lambda cells: tables.map_cells(cells, label),
    "channel": lambda cells: tables.map_cells(cells.str.lower(), label),
    "gender": parse_genders,
    "side": parse_sides,
    **dict.fromkeys(_ROLES, _ticks),
}
