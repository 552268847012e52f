"""Reading trial lists and keys."""

import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from ..compose.callers import warn_caller
from ..labels.targets import VERDICTS
from . import _tables as tables
from ._labels import nist_id, parse_genders, parse_recording_ids, parse_targets

MODEL_NAMES = "modelid enroll enrol enrollment enrolment enrollid enrolid"
_SIDES = ("a", "b")
# A "segment" is a NIST name, which loses its folder and extension. A "test" stays as written.
_ALIASES = {
    "model": f"{MODEL_NAMES} enrollwav enrollfile enrollpath",
    "test": "testid testwav testfile testpath evaluationfileid",
    "target": "targettype trialtype istarget label",
    "score": "llr",
    "gender": "sex",
    **dict.fromkeys(("segmentid", "segment", "side"), ""),
}
_COLUMN_NAMES = {"model", "modelid", "speaker", "segmentid", "path", "target", "score", "label"}
_BOB = ("test", "model", "claimed_speaker", "true_speaker")
_SRE06_KEY = (
    "segment condition column3 column4 speaker gender side language column9 model column11 "
    "column12 column13 column14 column15 target"
)
_NIST_RESULTS = "test_condition gender model segment side decision score"
#: Lists without a header, by the `_kind` of each column. The first that fits names the columns.
_LAYOUTS = {
    ".{15}v.*": _SRE06_KEY,
    "..sv.{10,}": "model segment side target scored",
    "..sv.*": "model segment side target",
    "..g..s..": f"train_condition {_NIST_RESULTS}",
    "...g..s..": f"train_condition adaptation {_NIST_RESULTS}",
    ".g[^v].?": "model gender segment side",
    ".fs.?": "model segment side score",
    "..v[bin]|[^b].bn": "model test target score",
    "..v.*": "model test target",
    "..([bin]v|nb)": "model test score target",
    "b..[bin]": "target model test score",
    "[bn].[^bin]": "score model test",
    "[^b].[bi]|..n": "model test score",
    "[bin]v|nb": "score target",
    "v[bin]|bn": "target score",
    "..": "model test",
}


def read_trials(
    path: str | os.PathLike, *, columns: Sequence[str] | None = None, encoding: str = "utf-8"
) -> pd.DataFrame:
    """Read a trial list or key: NIST, SRE .tsv, Kaldi, VoxCeleb, Bob, or a table with a header.

    Parameters
    ----------
    path : str or path-like
    columns : sequence of str, optional
        The columns of a list without a header, such as ``["target", "model", "test"]``.
        By default, the layout is told from the content.
    encoding : str, default="utf-8"

    Returns
    -------
    trials : DataFrame
        In the order of the file: strings ``model`` and ``test``, boolean ``target`` and float
        ``score`` if the list has them, then its other columns. A NIST recording is named
        "segment:a". A list of only scores and targets gives only those two.

    Examples
    --------
    >>> from pathlib import Path
    >>> import spkverif as sv
    >>> _ = Path("trials").write_text("ann u1 target\\nann u2 nontarget\\n")
    >>> sv.read_trials(path="trials")
      model test  target
    0   ann   u1    True
    1   ann   u2   False
    """
    with tables.reading(path):
        return parse_trials(path, columns, encoding, expect_scores=False)


def parse_trials(
    path: str | os.PathLike, columns: Sequence[str] | None, encoding: str, expect_scores: bool
) -> pd.DataFrame:
    """Read a list. `expect_scores` decides what a lone column of 0 and 1 is."""
    text = tables.read_text(path, encoding)
    cells = None if columns else tables.read_table(text, _ALIASES, _is_trial_header)
    has_header = cells is not None
    if cells is None:
        columns = columns or (_BOB if Path(path).stem == "for_scores" else None)
        cells = _read_without_header(text, columns)
    del text
    if not _is_trial_header(list(cells)):
        raise ValueError(f"columns must name 'model' and 'test', but is {list(cells)}.")
    if "side" not in cells and "channel" in cells and tables.holds_only(cells["channel"], _SIDES):
        cells = cells.rename(columns={"channel": "side"})
    if "target" in cells:
        cells = _without(cells, cells["target"].isin(["bad"]), "that the key marks 'bad'")

    parsed, used = {}, ["side"]
    if test := _test_column(list(cells)):
        parsed = {"model": tables.filled(cells["model"]), "test": parse_recording_ids(cells, test)}
        # NIST compares a submission with its list, so what the ids cannot give back is kept.
        is_implied = test == "segmentid" and all(nist_id(n) == n for n in cells[test].unique())
        used += [test] * (is_implied or not has_header)
    if "target" in cells:
        parsed["target"] = parse_targets(cells["target"])
    elif "claimed_speaker" in cells and "true_speaker" in cells:
        parsed["target"] = cells["claimed_speaker"] == cells["true_speaker"]
    if "score" in cells:
        parsed["score"] = tables.parse_numbers(cells["score"])
        tables.refuse(cells["score"], parsed["score"].isna(), "Every trial needs a number.")
        is_guess = not (has_header or columns or expect_scores) and cells.shape[1] == 3
        # Labels, as 1 and 0 or as 1 and -1.
        if is_guess and any(parsed["score"].isin([1, other]).all() for other in (0, -1)):
            parsed["target"] = parsed.pop("score") > 0
            used.append("score")
    for name in cells.columns.drop([*parsed, *used], errors="ignore"):
        parsed[name] = cells[name] if name == test else _parse_condition(cells[name])
    return tables.finish(parsed)


def _test_column(names: list[str]) -> str | None:
    tests = (name for name in ("test", "segmentid", "segment") if name in names)
    return next(tests, None) if "model" in names else None


def _is_trial_header(names: list[str]) -> bool:
    return bool(_test_column(names)) or set(names) - {""} == {"score", "target"}


def _parse_condition(cells: pd.Series) -> pd.Series:
    if cells.name == "gender":
        return parse_genders(cells)
    if tables.holds_only(cells, ("y", "n")):
        return tables.parse_choice(cells, tables.BOOLEANS, "").astype(bool)
    return tables.parse_other(cells)


def _read_without_header(text: str, columns: Sequence[str] | None) -> pd.DataFrame:
    head = [line for _, line in islice(tables.lines_of(text), 2)]
    # The key of SRE 2008 starts with a header whose names are not fixed.
    has_header = (
        len(head) == 2
        and re.match(r"(?i)(?!.*,(non)?target\b)([^,]*,){3}", head[0])
        and re.match(r"(?i)([^,]*,){2}[ab],(non)?target\b", head[1])
    )
    cells = tables.read_rows(text, len(columns) if columns else None, int(bool(has_header)))
    first = cells.iloc[0, :2].str.lower()
    if not columns and _COLUMN_NAMES.intersection(first) and not any(map(_is_number, first)):
        raise ValueError(
            f"its header, {head[0][:200]!r}, must name the columns 'model' and 'test'."
        )
    cells.columns = list(columns or _layout(cells))
    if not columns and "condition" in cells:
        is_summed = ~cells["side"].str.lower().isin(_SIDES)
        cells = _without(cells, is_summed, "on summed channels, whose side is neither a nor b")
    return cells


def _without(cells: pd.DataFrame, unwanted: pd.Series, reason: str) -> pd.DataFrame:
    if unwanted.all():
        raise ValueError(f"it has only trials {reason}.")
    if not unwanted.any():
        return cells
    warn_caller(f"Left out {unwanted.sum():,} trial(s) {reason}.")
    return cells[~unwanted]


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"(?i)[-+\u2212]?(\d*[.,]?\d+\.?(e[-+]?\d+)?|inf|nan)", cell[:99]))


def _kind(cells: pd.Series) -> str:
    """Return the initial of verdicts, sides, genders, bits, integers, numbers, files or text."""
    first = cells.iloc[0].lower()
    if first in (*VERDICTS, "bad"):
        return "v"
    for kind, words in {"s": _SIDES, "g": ("m", "f"), "b": ("0", "1", "0.0", "1.0")}.items():
        if tables.holds_only(cells, words):
            return kind
    if _is_number(first):
        return "i" if all(map(str.isdecimal, cells.to_numpy())) else "n"
    return "f" if first.endswith(".sph") else "t"


def _layout(cells: pd.DataFrame) -> list[str]:
    """Name the columns of a list without a header. Those after a known layout's are flags."""
    kinds = "".join(_kind(cells[position]) for position in cells)
    for pattern, layout in _LAYOUTS.items():
        if re.fullmatch(pattern, kinds):
            names = layout.split() + [f"c{n}" for n in range(1, len(kinds))]
            return names[: len(kinds)]
    raise ValueError(
        f"the layout of line {cells.index[0]}, {' '.join(cells.iloc[0])[:200]!r}, is unknown or "
        "ambiguous. Start the list with a header such as 'model,test,target', or pass columns=."
    )
