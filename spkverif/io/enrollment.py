"""Reading enrolment lists."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from . import _tables as tables
from ._labels import parse_recording_ids, parse_speakers
from ._nist import nist_cells
from .audio import without_suffix
from .trials import MODEL_NAMES

_ALIASES = {
    "model": f"{MODEL_NAMES} speaker speakerid",
    "recording": "id recordingid utterance path file",
    "segment": "segmentid",
    "side": "",
}
# Kaldi's and Bob's lists put the recording first, which only their names tell.
_COLUMNS_BY_NAME = {
    "utt2spk": ("id", "model"),
    "for_(models|tnorm)": ("id", "model", "person"),
}


def read_enrollment(
    path: str | os.PathLike, *, columns: Sequence[str] | None = None, encoding: str = "utf-8"
) -> dict[str, list[str]]:
    """Read the recordings of each model from a table, or a list of NIST, Kaldi or Bob.

    Parameters
    ----------
    path : str or path-like
        A table, such as an SRE enrollment .tsv, has one row per recording, with the columns
        ``model`` (or ``modelid``) and ``segment`` (or ``segmentid``, ``id``, ``path``).
    columns : sequence of str, optional
        The columns of a list without a header, such as ``["path", "model"]``.
    encoding : str, default="utf-8"

    Returns
    -------
    enrollment : dict of str to list of str
        The recording ids of each model, as `evaluate` takes them.

    Examples
    --------
    >>> from pathlib import Path
    >>> import spkverif as sv
    >>> _ = Path("core.trn").write_text("1001 f phone/taaa.sph:A phone/tbbb.sph:B")
    >>> sv.read_enrollment(path="core.trn")
    {'1001': ['taaa:a', 'tbbb:b']}
    """
    with tables.reading(path):
        cells = _read_cells(Path(path), tables.read_text(path, encoding), columns)
        ids = parse_recording_ids(cells, "recording" if "recording" in cells else "segment")
        enrollment: dict[str, dict[str, None]] = {}
        for model, recording in zip(
            parse_speakers(tables.filled(cells["model"])), ids, strict=True
        ):
            if recording in enrollment.setdefault(model, {}):
                raise ValueError(f"it lists {recording!r} twice for {model!r}. Remove one.")
            enrollment[model][recording] = None
    return {model: list(recordings) for model, recordings in enrollment.items()}


def _is_header(names: list[str]) -> bool:
    return "model" in names and ("recording" in names or "segment" in names)


def _read_cells(path: Path, text: str, columns: Sequence[str] | None) -> pd.DataFrame:
    if not columns and (cells := tables.read_table(text, _ALIASES, _is_header)) is not None:
        return cells
    by_name = (own for name, own in _COLUMNS_BY_NAME.items() if re.search(name, path.name))
    if columns := columns or next(by_name, None):
        cells = tables.named(tables.read_rows(text, len(columns)), columns, _ALIASES)
        if not _is_header(list(cells)):
            raise ValueError(f"columns must name 'model' and 'id', but is {list(columns)}.")
        return cells
    if ".trn" in map(str.lower, path.suffixes) or re.search(r"(?i)\.sph:[ab]\b", text[:1000]):
        return nist_cells(text)
    rows = []
    for number, line in tables.lines_of(text):
        model, *recordings = line.split()
        is_file = "/" in model or without_suffix(model) != model
        is_title = re.fullmatch(r"(?i)(model|speaker)([-_]?id)?", model)
        if is_file or is_title or not recordings or path.suffix.lower() in (".csv", ".tsv"):
            raise ValueError(
                f"line {number}, {line[:200]!r}, is neither a header such as 'model,id' nor, as in "
                "spk2utt, a model followed by its recordings. Add a header, or pass columns=."
            )
        rows += [(number, model, recording) for recording in recordings]
    return tables.numbered(rows, ["model", "recording"])
