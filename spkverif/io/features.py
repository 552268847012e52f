"""Reading features and embeddings that other toolkits computed."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ..core.containers import Features, Vectors
from ..core.validation import some
from ._htk import read_htk
from ._kaldi_archive import read_ark, read_scp

Sources = str | os.PathLike | Iterable[str | os.PathLike]


def read_features(
    source: Sources, corpus: pd.DataFrame | None = None, *, root: str | os.PathLike | None = None
) -> Features:
    """Read frames from Kaldi archives or HTK files.

    Parameters
    ----------
    source : path or list of paths
        Kaldi ``.scp`` or ``.ark`` (or ``.txt``) files. A file with any other name is read as HTK,
        and its name without the extension is its id.
    corpus : DataFrame, optional
        Return the entries for its rows, in its order and with it as the table. Rows are matched
        by ``id``, or else by the file name in ``path`` without the extension.
    root : path, optional
        The folder that the relative paths of an ``.scp`` start from.

    Returns
    -------
    features : Features
        Its table has the column ``id``.
    """
    arrays, table = _read(source, corpus, root, ndim=2)
    return Features([array.astype(np.float32, copy=False) for array in arrays], table)


def read_vectors(
    source: Sources, corpus: pd.DataFrame | None = None, *, root: str | os.PathLike | None = None
) -> Vectors:
    """Read i-vectors or other embeddings from Kaldi archives.

    Parameters
    ----------
    source, corpus, root
        As in `read_features`.

    Returns
    -------
    vectors : Vectors of shape (n_recordings, n_features)
        Its table has the column ``id``.
    """
    arrays, table = _read(source, corpus, root, ndim=1)
    return Vectors(np.vstack(arrays), table)


def _read(
    source: Sources, corpus: pd.DataFrame | None, root: str | os.PathLike | None, ndim: int
) -> tuple[list[np.ndarray], pd.DataFrame]:
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
    table = None if corpus is None else _with_ids(corpus)
    wanted = None if table is None else set(table["id"].astype(str))
    entries: dict[str, np.ndarray] = {}
    for path in paths:
        found = _read_file(path, root, wanted)
        if twice := [key for key in found if key in entries]:
            raise ValueError(f"{path} repeats the id {some(twice)} of an earlier file.")
        entries |= found

    names = some([str(path) for path in paths])
    if table is None:
        table = pd.DataFrame({"id": list(entries)})
    ids = table["id"].astype(str).tolist()
    if not ids:
        raise ValueError(f"There is nothing to read: the corpus or the source [{names}] is empty.")
    if missing := [key for key in ids if key not in entries]:
        raise ValueError(f"{names} has no entry for {some(missing)} of the corpus.")
    arrays = [entries[key] for key in ids]
    for key, array in zip(ids, arrays, strict=True):
        if array.ndim != ndim and not (array.ndim == 2 and len(array) == 1):
            other = "read_vectors" if ndim == 2 else "read_features"
            raise ValueError(f"{key!r} of {names} has shape {array.shape}. Use {other}.")
        if array.shape[-1] != arrays[0].shape[-1]:
            raise ValueError(
                f"{key!r} of {names} has shape {array.shape}, but {ids[0]!r} has "
                f"{arrays[0].shape}. All entries must be equally wide."
            )
        if not np.isfinite(array).all():
            raise ValueError(f"{key!r} of {names} holds NaN or inf. Remove or recompute it.")
    return arrays, table


def _read_file(
    path: Path, root: str | os.PathLike | None, wanted: set[str] | None
) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}. Name an archive, or list HTK files.")
    if path.suffix.lower() == ".scp":
        return read_scp(path, root, wanted)
    if path.suffix.lower() in (".ark", ".txt"):
        return read_ark(path)
    return {path.stem: read_htk(path)}


def _with_ids(corpus: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(corpus, pd.DataFrame) or not {"id", "path"} & set(corpus):
        raise TypeError("corpus must be a DataFrame with an 'id' or a 'path' column.")
    if "id" in corpus:
        return corpus
    table = corpus.assign(id=[Path(path).stem for path in corpus["path"]])
    if (twice := table["id"].duplicated()).any():
        raise ValueError(
            f"Several rows of the corpus have the file name {some(table['id'][twice].unique())}. "
            "Add an 'id' column that says which entry each row means."
        )
    return table
