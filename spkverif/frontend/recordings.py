"""The forms in which users give recordings, reduced to one."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..containers.data import Features, Statistics, Vectors
from ..containers.validation import is_one_recording, some
from ..io._sides import channel_of
from ..io._sources import Source, as_source
from ..io.audio import seconds

_FORMS = "a corpus table, or a list of paths, bytes, files or (waveform, sample_rate) pairs"
_PATH = pd.Index(["path"])


@dataclass(frozen=True, eq=False)
class Recording:
    """One corpus row: where the audio is, and which part of it is meant."""

    source: Source
    row: int
    id: Any = None
    side: Any = None
    start: float | None = None
    end: float | None = None
    distortion: Callable[[np.ndarray, int], np.ndarray] | None = None
    medium: Any = None  # the corpus's ``channel``, such as "tel"

    @property
    def name(self) -> str:
        """The recording as error messages call it."""
        known_as = self.source if isinstance(self.source, str) else self.id
        details = [
            f"{field} {getattr(self, field)}"
            for field in ("side", "start", "end")
            if getattr(self, field) is not None
        ]
        name = f"recording {self.row}" if known_as is None else f"recording '{known_as}'"
        return f"{name} ({', '.join(details)})" if details else name

    @property
    def channel(self) -> int | None:
        """The side as a column number."""
        return channel_of(self.side)


def as_corpus(X: Any) -> pd.DataFrame:
    """Give recordings as a corpus table.

    Parameters
    ----------
    X : DataFrame, or sequence of paths, bytes, file objects or (waveform, sample_rate)

    Returns
    -------
    DataFrame
        `X` itself if it is a table. Each cell of ``path`` is one recording.
    """
    if isinstance(X, str | os.PathLike):
        raise TypeError(
            f"Expected {_FORMS}, not one path. Pass [{os.fspath(X)!r}] for one recording, or "
            "read_corpus(path) for a folder or a table."
        )
    if is_one_recording(X):
        raise TypeError(f"Expected {_FORMS}, not one recording. Put it in a list.")
    if isinstance(X, Features | Statistics | Vectors | Mapping | Set) or not (
        isinstance(X, Iterable) and hasattr(X, "__len__")
    ):
        raise TypeError(f"Expected {_FORMS}, not {type(X).__name__}.")
    if not len(X):  # type: ignore[arg-type]
        raise ValueError("There are no recordings: the list is empty. Check the folder or pattern.")
    if isinstance(X, pd.DataFrame):
        if "path" not in X:
            raise ValueError(f"The corpus needs a 'path' column, but has {some(X.columns, 10)}.")
        return X
    cells = np.fromiter(X.tolist() if isinstance(X, np.ndarray) and X.dtype.kind == "U" else X, "O")
    return pd.DataFrame(cells[:, None], X.index if isinstance(X, pd.Series) else None, _PATH.view())


def _cells(corpus: pd.DataFrame, column: str) -> list[Any]:
    if column not in corpus.columns:
        return [None] * len(corpus)
    cells = [None if pd.isna(cell) or cell == "" else cell for cell in corpus[column].tolist()]
    if column == "distortion" and not all(cell is None or callable(cell) for cell in cells):
        raise TypeError(
            "The corpus column 'distortion' is reserved for functions of (waveform, rate). "
            "Rename it if it holds labels."
        )
    if column not in ("start", "end"):
        return cells
    try:
        return list(map(seconds, cells))
    except (TypeError, ValueError) as error:
        raise ValueError(f"The corpus column '{column}' must hold seconds: {error}.") from None


def _recording(row: int, cell: Any, id: Any, side: Any, *rest: Any) -> Recording:
    source, in_path = as_source(cell, f"recording {row}")
    try:
        channel_of(side, in_path)
    except ValueError as error:
        raise ValueError(f"Cannot read {Recording(source, row, id).name}: {error}.") from None
    return Recording(source, row, id, in_path or side, *rest)


def split_corpus(X: Any) -> tuple[list[Recording], pd.DataFrame]:
    """Give the recordings of `X`, and its table without waveforms and distortions."""
    table = as_corpus(X)
    columns = [
        _cells(table, name) for name in ("id", "side", "start", "end", "distortion", "channel")
    ]
    cells = zip(table["path"].tolist(), *columns, strict=True)
    recordings = [_recording(row, *own) for row, own in enumerate(cells)]
    paths = [r.source if isinstance(r.source, str) else None for r in recordings]
    unwanted = ["distortion"] if "distortion" in table.columns else []
    if not any(paths):
        unwanted.append("path")
    elif None in paths:
        table = table.assign(path=table["path"].where(pd.notna(paths), None))
    if len(unwanted) == table.shape[1]:
        return recordings, pd.DataFrame(index=table.index)
    return recordings, table.drop(columns=unwanted) if unwanted else table


def existing_paths(recordings: Sequence[Recording]) -> list[str]:
    """Give each file once, or name those that are missing."""
    paths = list(dict.fromkeys(r.source for r in recordings if isinstance(r.source, str)))
    if missing := [path for path in paths if not os.path.exists(path)]:
        raise FileNotFoundError(
            f"{len(missing):,} of the {len(paths):,} audio files in the list do not exist: "
            f"{some(missing)}. Correct the paths (relative ones start at {os.getcwd()}) or "
            "remove the rows."
        )
    return paths
