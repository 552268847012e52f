"""Reading and writing score files."""

import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..compose.callers import warn_caller
from ..containers.validation import some
from ..labels.conditions import normalize_gender
from . import _tables as tables
from ._sides import split_side
from ._writing import replacing
from .trials import parse_trials, read_trials

_IDS = ["model", "test"]
_FORMATS = ("csv", "tsv", "kaldi", "sre", "sre06", "sre10")


def read_scores(
    path: str | os.PathLike,
    key: pd.DataFrame | str | os.PathLike | None = None,
    *,
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a score file, and join it to a key by the ids of model and test.

    Parameters
    ----------
    path : str or path-like
        A Kaldi score file, SRE output, NIST results, or a table with a ``score`` column.
    key : DataFrame or path, optional
        Trials as `read_trials` gives them. Each must have a score.
    columns, encoding
        As in `read_trials`.

    Returns
    -------
    trials : DataFrame
        The rows of `key` in its order, with ``score``; without a key, the rows of the file.

    Examples
    --------
    >>> from pathlib import Path
    >>> import spkverif as sv
    >>> _ = Path("key").write_text("ann u1 target\\nann u2 nontarget\\n")
    >>> _ = Path("scores").write_text("ann u2 -0.5\\nann u1 1.5\\n")
    >>> sv.read_scores(path="scores", key="key")
      model test  target  score
    0   ann   u1    True    1.5
    1   ann   u2   False   -0.5
    """
    if key is not None and not isinstance(key, pd.DataFrame):
        key = read_trials(key, encoding=encoding)
    with tables.reading(path):
        scores = parse_trials(path, columns, encoding, expect_scores=True)
        if "score" not in scores:
            raise ValueError(f"it has no column of scores, only {list(scores)}.")
    return scores if key is None else _join(scores, key, os.fspath(path))


def _pairs(trials: pd.DataFrame) -> str:
    return some(list(zip(trials["model"], trials["test"], strict=True)))


def _require_columns(trials: pd.DataFrame, names: list[str], what: str) -> None:
    for name in names:
        if name not in trials:
            raise ValueError(f"{what} must have a {name!r} column, but has {list(trials)}.")
        if trials[name].isna().any():
            raise ValueError(f"Row {trials[name].isna().idxmax()} of {what} has no {name}.")


def _join(scores: pd.DataFrame, key: pd.DataFrame, path: str) -> pd.DataFrame:
    if "model" not in scores or "test" not in scores:
        raise ValueError(f"{path} has no ids to join a key by, and holds its own. Pass no key.")
    _require_columns(key, _IDS, "key")
    if "target" in key and key["target"].nunique() < 2:
        raise ValueError("The key needs both target and non-target trials, but has one kind.")
    trial = np.zeros(len(scores) + len(key), np.int64)  # Equal pairs of ids get equal numbers.
    scored, wanted = np.split(trial, [len(scores)])
    for column in _IDS:
        (first, ids), (second, others) = (
            pd.factorize(np.asarray(t[column])) for t in (scores, key)
        )
        place, distinct = pd.factorize(np.array([*ids, *map(str, others)], object))
        trial *= len(distinct)
        scored += first
        wanted += place[len(ids) :][second]
    # A cell for every pair of ids is quicker than hashing or sorting, unless few pairs are trials.
    if trial.max() > 4 * len(trial):
        trial[:] = pd.factorize(trial)[0]

    score_of = np.full(trial.max() + 1, np.nan)
    score_of[scored] = scores["score"]
    if (differs := score_of[scored] != scores["score"]).any():
        raise ValueError(f"{path} gives two different scores for {_pairs(scores[differs])}.")
    if (missing := np.isnan(score_of[wanted])).any():
        raise ValueError(
            f"{path} has no score for {missing.sum():,} of the key's {len(key):,} trials: "
            f"{_pairs(key[missing])}. Its own first trial is {_pairs(scores[:1])}."
        )
    if (extra := ~np.isin(scored, wanted, kind="table")).any():
        warn_caller(
            f"Left out {extra.sum():,} score(s) of {path} whose trials are not in the key: "
            f"{_pairs(scores[extra])}."
        )
    return key.assign(score=score_of[wanted])


def write_scores(
    trials: Any,
    path: str | os.PathLike,
    *,
    format: str | None = None,
    task: str | None = None,
    threshold: float | None = None,
) -> None:
    """Write scored trials, with all their digits, replacing `path` only when complete.

    Parameters
    ----------
    trials : DataFrame, or a result of `evaluate`
        With the columns ``model``, ``test`` and ``score``.
    path : str or path-like
    format : {"csv", "tsv", "kaldi", "sre", "sre06", "sre10"}, optional
        "csv" and "tsv" keep every column, "kaldi" writes ``model test score`` lines, and "sre"
        the ``modelid segmentid side LLR`` table of NIST. "sre06" and "sre10" are the result files
        of those years, which need the column ``gender`` too. By default, files named .csv and .tsv
        get those formats, and all others "kaldi".
    task : str, optional
        For "sre06" and "sre10": the training and test conditions, such as "core-core".
    threshold : float, optional
        For "sre06" and "sre10": the least score whose decision is "t".

    Examples
    --------
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> import spkverif as sv
    >>> trials = pd.DataFrame({"model": "ann", "test": ["u1", "u2"], "score": [1.5, -0.5]})
    >>> sv.write_scores(trials, path="scores.txt", format="kaldi")
    >>> Path("scores.txt").read_text().splitlines()
    ['ann u1 1.5', 'ann u2 -0.5']
    """
    table = trials if isinstance(trials, pd.DataFrame) else getattr(trials, "trials", None)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            f"trials must be a DataFrame or a result of evaluate, not {type(trials).__name__}."
        )
    _require_columns(table, [*_IDS, "score"], "trials")
    format = format or {".csv": "csv", ".tsv": "tsv"}.get(Path(path).suffix.lower(), "kaldi")
    if format not in _FORMATS:
        raise ValueError(f"format must be one of {list(_FORMATS)}, not {format!r}.")

    # A float32 prints with fewer digits than it takes to read the same float64 back.
    table = table.assign(score=table["score"].astype(float))
    if format not in ("sre06", "sre10") and (task, threshold) != (None, None):
        raise ValueError("task and threshold belong to the formats 'sre06' and 'sre10'.")
    if format in ("kaldi", "sre06", "sre10"):
        for name in (*table["model"].unique(), *table["test"].unique()):
            if str(name).split() != [str(name)] or name == "#":
                raise ValueError(
                    f"The format {format!r} cannot hold the id {name!r}, as it splits at white "
                    "space. Use format='csv'."
                )
        is_kaldi = format == "kaldi"
        table = (
            table[[*_IDS, "score"]] if is_kaldi else _sre_results(table, format, task, threshold)
        )
        options = {"sep": " ", "header": False, "quoting": csv.QUOTE_NONE}
    else:
        table = _sre_output(table) if format == "sre" else table
        # A spreadsheet set to split at ";" would otherwise find a formula inside a cell.
        text = table.select_dtypes(exclude=["number", "bool"])
        splits = any(";" in str(c) or "\r" in str(c) for n in text for c in [n, *text[n].unique()])
        for name in text:
            table[name] = tables.map_cells(table[name], tables.as_text)
        table = table.rename(columns=tables.as_text)
        options = {
            "sep": "," if format == "csv" else "\t",
            "quoting": csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL,
        }
    with replacing(path) as partial:
        table.to_csv(partial, index=False, lineterminator="\n", **options)


def _sre_output(trials: pd.DataFrame) -> pd.DataFrame:
    """The columns of NIST's trial list, as `read_trials` found them, and then the scores."""
    tests = trials["test"].astype(str)
    name = "segment" if "segment" in trials and "segmentid" not in trials else "segmentid"
    segments = tables.map_cells(tests, lambda test: split_side(test)[0])
    output = pd.DataFrame(
        {
            "modelid": trials["model"],
            **trials.filter(["imageid"]),
            name: trials[name].fillna(segments) if name in trials else segments,
            "side": tables.map_cells(tests, lambda test: (split_side(test)[1] or "").lower()),
            "LLR": trials["score"],
        }
    )
    return output if (output["side"] != "").any() else output.drop(columns="side")


def _sre_results(
    trials: pd.DataFrame, format: str, task: str | None, threshold: float | None
) -> pd.DataFrame:
    conditions = re.fullmatch(r"(\w+)-(\w+)", task or "")
    if not conditions or threshold is None or np.isnan(threshold):
        raise ValueError(
            f"The format {format!r} records the task and a decision for each trial. Pass them as "
            "in task='core-core', threshold=SRE2010.threshold."
        )
    _require_columns(trials, ["gender"], "trials")
    genders = tables.map_cells(trials["gender"], normalize_gender)
    if len(wrong := trials["gender"][~genders.isin(["m", "f"])]):
        raise ValueError(f"NIST's genders are m and f, not {some(wrong.unique())}.")
    output = _sre_output(trials[[*_IDS, "score"]])
    fields = [
        conditions[1],
        *["n"] * (format == "sre06"),  # no adaptation to the tests
        conditions[2],
        genders,
        output["modelid"],
        output["segmentid"],
        output["side"].replace("", "a") if "side" in output else "a",
        np.where(trials["score"] >= threshold, "t", "f"),
        trials["score"],
    ]
    return pd.DataFrame(dict(enumerate(fields)))
