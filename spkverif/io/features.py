"""Reading features and embeddings that other toolkits computed."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..containers.data import Features, Vectors
from ..containers.validation import some
from ._htk import read_htk
from ._kaldi_archive import read_ark, read_scp
from ._paths import path_tails
from ._sources import as_array
from ._tables import by_id, reading
from .corpus import list_recordings

Sources = str | os.PathLike | Iterable[str | os.PathLike] | Mapping[Any, Any]
type Corpus = pd.DataFrame | str | os.PathLike | None
_ID_NAMES = ("id", "ids", "keys", "utts", "utt_ids", "paths")


def read_features(
    source: Sources, corpus: Corpus = None, *, root: str | os.PathLike | None = None
) -> Features:
    """Read frames from Kaldi archives, NumPy or HTK files, or a dict.

    Parameters
    ----------
    source : path, list of paths, or dict of arrays by id
        Kaldi ``.scp`` or ``.ark`` (or ``.txt``) files, or ``.npz`` files of arrays by id. A
        ``.npy`` file, or an HTK file with any other name, is one entry, whose id is its name
        without the extension.
    corpus : DataFrame, or a source that `read_corpus` takes, optional
        Return the entries for its rows, in its order and with it as the table. Rows are matched
        by ``id``, or else by the end of ``path``, with or without the extension.
    root : path, optional
        The folder that the relative paths of an ``.scp`` start from.

    Returns
    -------
    features : Features
        Its table has the column ``id``.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> np.savez("mfcc.npz", u1=np.ones((200, 13)), u2=np.ones((150, 13)))
    >>> features = sv.read_features(source="mfcc.npz")
    >>> features.table.id.tolist(), features[1].shape
    (['u1', 'u2'], (150, 13))
    """
    arrays, table = _read(source, corpus, root, ndim=2)
    return Features([array.astype(np.float32, copy=False) for array in arrays], table)


def read_vectors(
    source: Sources, corpus: Corpus = None, *, root: str | os.PathLike | None = None
) -> Vectors:
    """Read i-vectors or other embeddings from Kaldi archives, NumPy files or a dict.

    Parameters
    ----------
    source, corpus, root
        As in `read_features`. A ``.npz`` or dict may also hold one matrix and one array of ids.

    Returns
    -------
    vectors : Vectors of shape (n_recordings, n_features)
        Its table has the column ``id``.

    Examples
    --------
    >>> from pathlib import Path
    >>> import spkverif as sv
    >>> _ = Path("xvector.ark").write_text("u1 [ 0.5 1 ]\\nu2 [ 2 0.25 ]\\n")
    >>> _ = Path("labels.csv").write_text("id,speaker\\nu2,ann\\nu1,bob\\n")
    >>> vectors = sv.read_vectors(source="xvector.ark", corpus="labels.csv")
    >>> vectors.table.speaker[0], vectors[0].tolist()
    ('ann', [2.0, 0.25])
    """
    arrays, table = _read(source, corpus, root, ndim=1)
    return Vectors(np.vstack(arrays), table)


def _read(
    source: Sources, corpus: Corpus, root: str | os.PathLike | None, ndim: int
) -> tuple[list[np.ndarray], pd.DataFrame]:
    table = list_recordings(corpus) if isinstance(corpus, str | os.PathLike) else corpus
    if table is not None and not (isinstance(table, pd.DataFrame) and {"id", "path"} & set(table)):
        raise TypeError("corpus must be a DataFrame with an 'id' or a 'path' column.")
    choices = None if table is None else _possible_ids(table)
    if isinstance(source, Mapping):
        with reading(names := "the dict"):
            entries = _entries(source, ndim)
    else:
        paths = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
        names = some([str(path) for path in paths])
        wanted = None if choices is None else {key for keys in choices for key in keys}
        files = [_read_file(path, root, wanted, ndim) for path in paths]
        with reading(names):
            entries = by_id(entry for file in files for entry in file.items())

    if table is None or choices is None:
        table = pd.DataFrame({"id": list(entries)})
    elif "id" not in table:
        table = table.assign(
            id=[next((k for k in keys if k in entries), keys[-1]) for keys in choices]
        )
        if twice := table["id"][table["id"].duplicated()].unique().tolist():
            raise ValueError(
                f"Several rows of the corpus have the file name {some(twice)}. "
                "Add an 'id' column that says which entry each row means."
            )
    ids = table["id"].astype(str).tolist()
    if not ids:
        raise ValueError(f"There is nothing to read: the corpus or the source [{names}] is empty.")
    if missing := [key for key in ids if key not in entries]:
        raise ValueError(f"{names} has no entry for {some(missing)} of the corpus.")
    arrays = [_unbatched(entries[key], ndim) for key in ids]
    for key, array in zip(ids, arrays, strict=True):
        if array.dtype.kind not in "iuf":
            raise ValueError(f"{key!r} of {names} holds {array.dtype}, not numbers.")
        if array.ndim != ndim:
            other = "read_vectors" if ndim == 2 else "read_features, or Vectors(matrix, corpus)"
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
    path: Path, root: str | os.PathLike | None, wanted: set[str] | None, ndim: int
) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}. Name an archive, or list HTK files.")
    if path.suffix.lower() == ".scp":
        return read_scp(path, root, wanted)
    if path.suffix.lower() in (".ark", ".txt"):
        return read_ark(path)
    if path.suffix.lower() not in (".npz", ".npy"):
        return {path.stem: read_htk(path)}
    with reading(path), path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            arrays = {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"it is damaged, or holds pickled objects, which are never loaded ({error!r:.80}). "
                "Save plain arrays, and ids as np.array(ids, str)."
            ) from None
        return _entries(arrays, ndim)


def _entries(given: Mapping[Any, Any], ndim: int) -> dict[str, np.ndarray]:
    """Return the entries of arrays by id, or of a matrix beside the ids of its rows."""
    pairs = [(key, as_array(values)) for key, values in given.items()]
    stacks = [array for _, array in pairs if array.dtype.kind == "f" and array.ndim > ndim]
    texts = {key: array for key, array in pairs if array.dtype.kind in "USO" and array.ndim == 1}
    ids = [array for key, array in pairs if key in _ID_NAMES and array.ndim == 1] or [
        *texts.values()
    ]
    if len(stacks) == len(ids) == 1:
        if len(ids[0]) != len(stacks[0]):
            raise ValueError(f"There are {len(ids[0])} ids for {len(stacks[0])} rows.")
        pairs = list(zip(ids[0].astype(str), stacks[0], strict=True))
    return by_id((str(key), array) for key, array in pairs)


def _unbatched(array: np.ndarray, ndim: int) -> np.ndarray:
    """Drop the leading axes of length one that networks return."""
    while array.ndim > ndim and len(array) == 1:
        array = array[0]
    return array


def _possible_ids(corpus: pd.DataFrame) -> list[list[str]]:
    """Return what each row's entry may be called, the most telling name first."""
    if "id" in corpus:
        return [[key] for key in corpus["id"].astype(str)]
    tails = (path_tails(os.fspath(path)) for path in corpus["path"])
    return [[key for tail in own for key in (tail, os.path.splitext(tail)[0])] for own in tails]
