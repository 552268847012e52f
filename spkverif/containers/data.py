"""`Features`, `Statistics` and `Vectors`: one row per recording, with its row of the corpus."""

import copy
import os
import pickle
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._compute.store import StoredArray, opened
from .mixture import Mixture
from .state import State


def _checked_table(table: pd.DataFrame | None, n_rows: int) -> pd.DataFrame:
    if table is None:
        return pd.DataFrame(index=pd.RangeIndex(n_rows))
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"table must be a DataFrame, not {type(table).__name__}.")
    if len(table) != n_rows:
        raise ValueError(f"table has {len(table)} rows for {n_rows} recordings.")
    return table.copy(deep=False)


def _row_key(key: Any) -> Any:
    """Strip the tail of ``X[rows, ...]`` and ``X[rows, :]``."""
    if isinstance(key, tuple) and all(
        rest is Ellipsis or (isinstance(rest, slice) and rest == slice(None)) for rest in key[1:]
    ):
        return key[0]
    return key


def _state(container: Any) -> dict[str, Any]:
    # `joblib.hash` sees which objects the table shares with y, such as a dtype. A container read
    # from a pipeline's cache shares none, so unless a fresh one does too, the next step refits.
    return {**vars(container), "table": pickle.loads(pickle.dumps(container.table))}


def _describe(container: Any, contents: str) -> str:
    table = container.table
    speakers = f" of {table['speaker'].nunique()} speakers" if "speaker" in table else ""
    return f"{type(container).__name__}({len(table)} recordings{speakers}, {contents})"


def recording_name(table: pd.DataFrame | None, row: int) -> str:
    """Name a recording for an error message, by its path, id or position."""
    for column in ("path", "id"):
        if table is not None and column in table:
            name = table[column].iloc[row]
            if isinstance(name, str | os.PathLike):
                return f"recording {os.fspath(name)!r}"
    return f"recording {row}"


class Features:
    """A sequence of float32 arrays of shape (n_frames, D), in memory or on disk.

    Parameters
    ----------
    arrays : sequence of ndarray of shape (n_frames, D), or of paths to ``.npy`` files
        Arrays are not copied. Files are memory-mapped whenever they are read.
    table : DataFrame, optional
        One corpus row per recording.

    Attributes
    ----------
    table : DataFrame
    lengths : ndarray of shape (n_recordings,)
        Frames per recording.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> features = sv.Features(arrays=[np.zeros((100, 13)), np.zeros((50, 13))])
    >>> features
    Features(2 recordings, 150 frames × 13)
    >>> features[1].shape
    (50, 13)
    """

    origin: tuple[str, ...] = ()  # marks of the fitted steps that made it; see `compose.origin`
    _saved = State(derived=["lengths"])

    def __init__(self, arrays: Sequence[Any], table: pd.DataFrame | None = None) -> None:
        self.items = [self._as_item(array) for array in arrays]
        self.table = _checked_table(table, len(self.items))
        for row, item in enumerate(self.items):
            if len(item.shape) != 2 or item.shape[1] != self.items[0].shape[1]:
                raise ValueError(
                    f"Features of {recording_name(self.table, row)} have shape {item.shape}. "
                    "Give one (n_frames, n_features) array per recording, all equally wide."
                )
        self.lengths = np.array([item.shape[0] for item in self.items], dtype=np.int64)

    @staticmethod
    def _as_item(array: Any) -> np.ndarray | StoredArray:
        if isinstance(array, str | os.PathLike):
            return StoredArray.at(array)
        return array if isinstance(array, StoredArray) else np.asarray(array)

    @property
    def shape(self) -> tuple[int]:
        """(n_recordings,)"""
        return (len(self),)

    @property
    def n_features(self) -> int:
        """D, the values per frame."""
        return self.items[0].shape[1] if self.items else 0

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        key = _row_key(key)
        if isinstance(key, int | np.integer):
            return opened(self.items[key]).astype(np.float32, copy=False)
        rows = np.arange(len(self))[key]
        subset = Features([self.items[row] for row in rows], self.table.iloc[rows])
        subset.origin = self.origin
        return subset

    def __getstate__(self) -> dict[str, Any]:
        return _state(self)

    def _on_load(self) -> None:
        Features.__init__(self, self.items, self.table)

    def __repr__(self) -> str:
        on_disk = any(isinstance(item, StoredArray) for item in self.items)
        return _describe(
            self, f"{self.lengths.sum():,} frames × {self.n_features}{', on disk' * on_disk}"
        )


class Statistics:
    """Baum-Welch statistics of recordings under one UBM, in memory or on disk.

    Parameters
    ----------
    counts : ndarray of shape (n_recordings, C)
        ``N_c = sum_t gamma_ct``.
    sums : ndarray of shape (n_recordings, C, D)
        Centred and whitened: ``sum_t gamma_ct * (x_t - mean_c) / sigma_c``.
    ubm : Mixture
        The UBM's ``weights``, ``means`` and ``variances``.
    table : DataFrame, optional
        One corpus row per recording.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> ubm = sv.GMMUBM.from_mixture(sv.Mixture(weights=[1], means=[[1]], variances=[[4]]))
    >>> statistics = ubm.transform([np.array([[3.0], [5.0]])])  # one recording of two frames
    >>> statistics.counts.round(3).tolist(), statistics.sums.round(3).tolist()
    ([[2.0]], [[[3.0]]])
    """

    origin: tuple[str, ...] = ()
    _saved = State({"_sums": "sums", "_rows": "rows"})

    def __init__(
        self,
        counts: np.ndarray,
        sums: np.ndarray | StoredArray,
        ubm: Mixture,
        table: pd.DataFrame | None = None,
    ) -> None:
        self.counts = np.asarray(counts, np.float32)
        self._sums = sums if isinstance(sums, StoredArray) else np.asarray(sums, np.float32)
        self._rows: np.ndarray | None = None  # folds share the sums, and list their rows of it
        self.ubm = ubm
        self.table = _checked_table(table, len(self.counts))
        if self._sums.shape != self.shape or self.counts.shape != self.shape[:2]:
            raise ValueError(
                f"Counts {self.counts.shape} and sums {self._sums.shape} do not fit a UBM "
                f"with means {ubm.means.shape}."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """(n_recordings, C, D)"""
        return (len(self), *self.ubm.means.shape)

    @property
    def sums(self) -> np.ndarray:
        """The sums, of shape (n_recordings, C, D)."""
        return self.sums_of(slice(None))

    def sums_of(self, rows: slice) -> np.ndarray:
        """The sums of some recordings, without reading the others."""
        return opened(self._sums)[rows if self._rows is None else self._rows[rows]]

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, key: Any) -> Self:
        rows = np.atleast_1d(np.arange(len(self))[_row_key(key)])
        subset = object.__new__(type(self))
        vars(subset).update(
            vars(self),
            counts=self.counts[rows],
            _rows=rows if self._rows is None else self._rows[rows],
            table=self.table.iloc[rows],
        )
        return subset

    def __getstate__(self) -> dict[str, Any]:
        # joblib sends an array to its workers once, but would take each view for a new one.
        if self._rows is None or isinstance(self._sums, StoredArray):
            return _state(self)
        return {**_state(self), "_sums": self.sums, "_rows": None}

    def _on_load(self) -> None:
        Statistics.__init__(self, self.counts, self.sums, self.ubm, self.table)

    def __repr__(self) -> str:
        on_disk = ", on disk" * isinstance(self._sums, StoredArray)
        return _describe(self, f"{self.shape[1]} Gaussians × {self.shape[2]}{on_disk}")


class Vectors(NDArrayOperatorsMixin):
    """A 2-D array with a corpus row for each of its rows.

    NumPy and scikit-learn take it as it is. Choosing rows keeps the table; any other
    operation gives a plain array.

    Parameters
    ----------
    array : array-like of shape (n_recordings, n_features)
        Not copied, so it may be memory-mapped.
    table : DataFrame, optional
        One corpus row per recording.

    Examples
    --------
    >>> import pandas as pd
    >>> import spkverif as sv
    >>> table = pd.DataFrame({"speaker": ["ann", "ann", "bob"]})
    >>> vectors = sv.Vectors(array=[[1.0, 0.0], [0.9, 0.1], [0.0, 1.0]], table=table)
    >>> list(vectors[1:].table.speaker)
    ['ann', 'bob']
    """

    # Not an ndarray subclass: `joblib.hash` would overlook the table, and serve stale results.

    origin: tuple[str, ...] = ()

    def __init__(self, array: Any, table: pd.DataFrame | None = None) -> None:
        self.array = np.asarray(array)
        if self.array.ndim != 2:
            raise ValueError(
                f"Vectors need shape (n_recordings, n_features), not {self.array.shape}."
            )
        self.table = _checked_table(table, len(self.array))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        def plain(values: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(v.array if isinstance(v, Vectors) else v for v in values)

        if "out" in options:
            options["out"] = plain(options["out"])
        return getattr(ufunc, method)(*plain(inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "array":
            raise AttributeError(name)
        return getattr(self.array, name)

    def copy(self) -> Self:
        """Return an independent copy."""
        return copy.deepcopy(self)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.array)

    def __getitem__(self, key: Any) -> Any:
        rows = _row_key(key)
        picked = self.array[rows]
        if isinstance(rows, tuple) or picked.ndim != 2:
            return picked
        subset = Vectors(picked, self.table.iloc[np.arange(len(self))[rows]])
        subset.origin = self.origin
        return subset

    def __setitem__(self, key: Any, value: Any) -> None:
        self.array[key] = value

    def __getstate__(self) -> dict[str, Any]:
        return _state(self)

    def __repr__(self) -> str:
        return _describe(self, f"{self.array.shape[1]:,} {self.array.dtype} values each")


class VectorFrame(pd.DataFrame):
    """`Vectors` as a DataFrame, as `set_output` asks for. pandas' operations give plain ones."""

    _metadata = ["table", "origin"]
    table: pd.DataFrame
    origin: tuple[str, ...] = ()

    @classmethod
    def of(cls, values: pd.DataFrame, table: pd.DataFrame) -> Self:
        """Join `values` to their corpus rows, whose index they take."""
        frame = cls(values)
        frame.index, frame.table = table.index, table
        return frame


class RecordingList(list):
    """The list that a foreign step returned, with a corpus row for each item."""

    def __init__(self, items: Sequence[Any], table: pd.DataFrame) -> None:
        super().__init__(items)
        self.table = table


#: What carries both corpus rows and an ``origin``.
CONTAINERS = (Features, Statistics, Vectors, VectorFrame)


def table_of(X: Any) -> pd.DataFrame | None:
    """Return the corpus rows of `X`, or None if it is a plain array or list."""
    if isinstance(X, (CONTAINERS, RecordingList)):
        return X.table
    return X if isinstance(X, pd.DataFrame) else None


def n_recordings(X: Any) -> int:
    """Count the rows, also of a sparse matrix."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def are_all(rows: np.ndarray, count: int) -> bool:
    """Whether `rows` are all of `count` rows, in order."""
    return len(rows) == count and bool((rows == np.arange(count)).all())


def take(X: Any, rows: np.ndarray) -> Any:
    """Return some rows of a corpus, container, array or list, in the same form."""
    if are_all(rows, len(X)):
        return X
    if isinstance(X, VectorFrame):
        return VectorFrame.of(X.iloc[rows], X.table.iloc[rows])
    if isinstance(X, RecordingList):
        return RecordingList([X[row] for row in rows], X.table.iloc[rows])
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[rows]
    return [X[row] for row in rows] if isinstance(X, list | tuple) else X[rows]


def like(X: Any, array: np.ndarray) -> Any:
    """Wrap `array` as `Vectors` with the table of `X`, if `X` is a container."""
    return Vectors(array, X.table) if isinstance(X, CONTAINERS) else array
