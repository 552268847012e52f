"""Speaker labels: checking them, grouping by them, and choosing training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ..compose.tables import check_not_lost
from ..containers.data import recording_name, table_of
from ..containers.validation import some

#: The column in which a copy made by `Augmented` names its true speaker; missing for originals.
COPY_OF = "copy_of_speaker"


def as_labels(step: object, X: Any, y: Any) -> np.ndarray:
    """Return `y` as one speaker label per row of `X`, of shape (n_recordings,)."""
    name = step if isinstance(step, str) else type(step).__name__
    if y is None:
        raise ValueError(
            f"{name} requires y to be passed, but the target y is None. "
            "Give the speaker of each recording, such as corpus.speaker."
        )
    if isinstance(y, str):
        raise ValueError(f"{name} needs a list with one speaker per recording, such as [{y!r}].")
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
        labels = np.asarray(y, dtype=object)  # or a NaN among names would turn into "nan"
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X if hasattr(X, "__len__") else labels)
    if len(labels) != n_rows:
        raise ValueError(f"{name} was given {n_rows} recordings but {len(labels)} speaker labels.")
    missing = np.flatnonzero(pd.isna(labels))
    if len(missing):
        raise ValueError(
            f"The speaker of {recording_name(table_of(X), int(missing[0]))} is missing (NaN). "
            "Label it or leave it out."
        )
    kind = pd.api.types.infer_dtype(labels)
    if kind.startswith("mixed"):
        raise ValueError(f"Speaker labels mix types: {some(pd.unique(labels))}. Use strings.")
    if kind in ("floating", "complex") and not (np.isfinite(labels.astype(complex)).all()):
        raise ValueError("Speaker labels contain infinity. Use strings or integers.")
    if kind in ("floating", "complex") and (labels != labels.real.round()).any():
        check_classification_targets(labels)
    return labels


def speakers_of(step: object, X: Any, y: Any) -> np.ndarray:
    """As `as_labels`, but without `y` take the ``speaker`` column of the corpus."""
    table = table_of(X)
    if y is None and (table is None or "speaker" not in table):
        raise ValueError(
            "The recordings have no 'speaker' column. Add one, or pass the labels as y."
        )
    return as_labels(step, X, table["speaker"] if y is None and table is not None else y)


def identities(X: Any, y: np.ndarray) -> np.ndarray:
    """Return the person behind each row, as text: its label, or for a copy its source's."""
    table = table_of(X)
    if table is not None and COPY_OF in table:
        y = np.where(table[COPY_OF].isna(), y.astype(object), table[COPY_OF].to_numpy(object))
    return y.astype(str)


def original_rows(X: Any) -> np.ndarray:
    """Return the rows that are not copies made by `Augmented`."""
    table = table_of(X)
    if table is None or COPY_OF not in table:
        return np.arange(len(X))
    return np.flatnonzero(table[COPY_OF].isna())


def training_rows(
    step: object, X: Any, column: str | None, n_rows: int | None = None
) -> np.ndarray:
    """Return the rows that the boolean `column` picks, or all of them for None.

    A name that ends in ``?`` picks all rows where the corpus has no such column.
    """
    table = table_of(X)
    name = str(column).removesuffix("?")
    present = table is not None and name in table
    if column is not None and not present:
        check_not_lost(step, X, name)
    if column is None or (name != column and not present):
        return np.arange(len(X) if n_rows is None else n_rows)
    who = f"{type(step).__name__}(train_on={column!r})"
    if table is None or not present:
        raise ValueError(
            f"{who} needs the corpus column {name!r}, but the columns are "
            f"{[] if table is None else list(table.columns)}. Steps from other libraries, "
            "such as PCA, pass the corpus on only within a pipeline."
        )
    flags = table[name]
    valid = flags.isin([True, False, 0, 1])
    if not valid.all():
        raise ValueError(
            f"{who} needs True or False in every row of {name!r}, "
            f"but found {some(flags[~valid].unique())}."
        )
    if not flags.any():
        raise ValueError(f"{who} has nothing to train on: {name!r} is False in every row.")
    return np.flatnonzero(flags.to_numpy(bool))


def spread_over_speakers(X: Any, y: np.ndarray, rows: np.ndarray, limit: int | None) -> np.ndarray:
    """Choose up to `limit` of `rows`: everyone's first recording, then their second, and so on.

    Real recordings come before copies. Where a round must be cut short, it is thinned evenly.
    """
    if limit is None or len(rows) <= limit:
        return rows
    is_copy = ~np.isin(rows, original_rows(X))
    rows = rows[np.argsort(is_copy, kind="stable")]
    rounds = pd.Series(rows).groupby(y[rows]).cumcount().to_numpy()
    last_round = np.sort(rounds)[limit - 1]
    whole, partial = rows[rounds < last_round], rows[rounds == last_round]
    n_more = limit - len(whole)
    return np.sort(np.r_[whole, partial[np.arange(n_more) * len(partial) // n_more]])


@dataclass(frozen=True, eq=False)
class Groups:
    """Which recordings make up which speaker.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> groups = sv.Groups(index=np.array([0, 1, 0]), names=np.array(["ann", "bob"]))
    >>> groups.mean(np.array([[1.0], [5.0], [3.0]]))
    array([[2.],
           [5.]])
    """

    index: np.ndarray  # (n_recordings,) the group of each row
    names: np.ndarray  # (n_groups,) who each is, as text; kept out of their impostors and cohort

    @classmethod
    def by_label(cls, labels: np.ndarray, names: np.ndarray | None = None) -> Groups:
        """One group per label, in sorted order. `names` gives the person behind each row."""
        index, unique = pd.factorize(labels, sort=True)
        if names is None:
            return cls(index, np.asarray(unique).astype(str))
        return cls(index, names[np.unique(index, return_index=True)[1]])

    @classmethod
    def one_each(cls, names: np.ndarray) -> Groups:
        """Every recording alone."""
        return cls(np.arange(len(names)), names)

    @classmethod
    def unnamed(cls, n_recordings: int) -> Groups:
        """Every recording alone, and of nobody among the impostors or the cohort."""
        return cls.one_each(np.full(n_recordings, ""))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def sizes(self) -> np.ndarray:
        """Recordings per group."""
        return np.bincount(self.index, minlength=len(self))

    def rows(self) -> list[np.ndarray]:
        """The rows of each group."""
        return np.split(np.argsort(self.index, kind="stable"), np.cumsum(self.sizes)[:-1])

    def subset(self, chosen: np.ndarray) -> tuple[np.ndarray, Groups]:
        """Return the rows of the `chosen` groups (ascending), and their grouping."""
        rows = np.flatnonzero(np.isin(self.index, chosen))
        return rows, Groups(np.searchsorted(chosen, self.index[rows]), self.names[chosen])

    def sum(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Add up `values` of shape (n_recordings, ...) to (n_groups, ...)."""
        n_rows = len(self.index)
        values = values if values.dtype.kind == "f" else values.astype(float)  # as are the weights
        weights = np.ones(n_rows) if weights is None else weights
        membership = scipy.sparse.csr_array(
            (weights.astype(values.dtype), (self.index, np.arange(n_rows))), (len(self), n_rows)
        )
        return (membership @ values.reshape(n_rows, -1)).reshape(len(self), *values.shape[1:])

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average `values` of shape (n_recordings, ...) to (n_groups, ...)."""
        return self.sum(values, 1 / self.sizes[self.index])
