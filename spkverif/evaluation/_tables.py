"""Lining up two tables of trials, and binning a column of one."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd


def matching_trials(ours: pd.DataFrame, theirs: pd.DataFrame) -> np.ndarray:
    """Return the place in `theirs` of each row of `ours`; both must hold the same trials."""
    columns = list(ours.columns.intersection(theirs.columns))
    both = pd.concat([ours[columns], theirs[columns]], ignore_index=True)
    kinds = both.groupby(columns, sort=False, dropna=False, observed=True).ngroup().to_numpy()
    own, other = np.split(kinds, [len(ours)])
    surplus = np.bincount(kinds, np.where(both.index < len(ours), 1, -1))
    if surplus.any():
        example = both.iloc[np.flatnonzero(surplus[kinds])[0]]
        raise ValueError(
            f"These results are on different trials ({len(ours):,} and {len(theirs):,}, of which "
            f"{len(ours) - int(surplus.clip(0).sum()):,} agree), so they cannot be paired. Only "
            f"one has {example.to_dict()}. Evaluate both systems on one corpus and trial list."
        )
    places = np.empty(len(ours), np.int64)
    places[np.argsort(own, kind="stable")] = np.argsort(other, kind="stable")
    return places


def binned(values: pd.Series, bins: Any) -> pd.Series:
    """Replace numbers by their bins, given as edges or as a count; with None, leave them."""
    if bins is None:
        return values
    try:
        numbers = pd.to_numeric(values)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{values.name!r} cannot be binned, as it holds more than numbers ({error}). To bin "
            "only some columns, pass bins={column: edges}."
        ) from None
    if isinstance(bins, Integral) and int(bins) >= 1:
        edges = np.unique(numbers.quantile(np.linspace(0, 1, int(bins) + 1)))
        if len(edges) < 2:
            return numbers
    else:
        edges = np.asarray(bins)
        if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
            raise ValueError(f"bins must be a count, or rising edges, not {bins!r}.")
    return pd.cut(numbers, edges, include_lowest=True)
