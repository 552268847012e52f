"""Text tables as people and spreadsheets save them.

A table is read as a DataFrame of stripped strings, "" where a cell is empty. Its index holds
the line numbers, for error messages.
"""

import csv
import io
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

MAX_LIST_BYTES = 2**31
MAX_COLUMNS = 4096
_MAX_TITLE_LINES = 50
_MAX_HEADER_CHARACTERS = 100_000
_BLOCK_CHARACTERS = 2**20
_PADDING = " \t\n\xa0\u202f\u3000\u200b\ufeff"
_TRUE, _FALSE = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
BOOLEANS = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
_FORMULA = re.compile(r"'*\s*[=+\-@]")
#: The other names of each column, best first, without punctuation and with spaces between them.
Aliases = Mapping[str, str]


@contextmanager
def reading(path: str | os.PathLike) -> Iterator[None]:
    """Put the name of the file before the cause of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot read {os.fspath(path)}: {error}") from None


def read_text(path: str | os.PathLike, encoding: str) -> str:
    """Return the text of a list, with any kind of line end as a newline."""
    if os.path.getsize(path) > MAX_LIST_BYTES:
        raise ValueError(f"it is over the limit of {MAX_LIST_BYTES >> 30} GiB. Split it.")
    remedy = (
        f"it is not {encoding} text. Save it as 'CSV UTF-8', or pass its encoding, "
        "such as encoding='cp1252' or encoding='utf-16'."
    )
    try:
        text = Path(path).read_text(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise ValueError(remedy) from None
    if "\0" in text:
        raise ValueError(remedy)
    if not any(lines_of(text)):
        raise ValueError("the list is empty.")
    return text


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """Yield the number and stripped text of each line that is neither blank nor a comment."""
    for number, match in enumerate(re.finditer(r"[^\n]*\n|[^\n]+", text), 1):
        line = match[0].strip(_PADDING)
        if line and not line.startswith("# "):
            yield number, line


def by_id[Value](pairs: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    """Make a dict, in which no entry may hide another."""
    entries: dict[str, Value] = {}
    for key, value in pairs:
        if key in entries:
            raise ValueError(f"it has the duplicate id {key!r}. Ids must be unique.")
        entries[key] = value
    return entries


def map_cells(cells: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """Apply `function` once per distinct cell: long lists repeat a few ids."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    values = np.empty(len(distinct), object)
    values[:] = [function(cell) for cell in distinct.tolist()]
    return pd.Series(values[codes], index=cells.index, name=cells.name, dtype=object)


def as_text(cell: Any) -> Any:
    """Put an apostrophe before what a spreadsheet would take as a formula."""
    is_text = isinstance(cell, str | os.PathLike)
    return f"'{cell}" if is_text and _FORMULA.match(str(cell)) else cell


def _clean(cell: str) -> str:
    cell = cell.strip(_PADDING)
    if cell.startswith('="') and cell.endswith('"') and cell[2:-1].isalnum():
        return cell[2:-1]  # How exports keep the zeros of 007.
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _is_row(line: str, delimiter: str, width: int) -> bool:
    """Whether what might be prose has the shape of a row."""
    return line.count(delimiter) >= width - 1 and bool(re.search(r"\.\w|[,;\t|]\S", line))


def _quoting(body: str, delimiter: str, first_line: int, width: int) -> int:
    """Whether quotation marks enclose cells. Between tabs, as in Common Voice, they may be text."""
    if delimiter == " " or '"' not in body:
        return csv.QUOTE_NONE
    mark = re.escape(delimiter)
    for cell in re.finditer(rf'(?m)(?:^|{mark}) *+"((?:[^"]++|"")*+)("(?= *(?:{mark}|$)))?', body):
        swallows = "\n" in cell[1] and _is_row(cell[1], delimiter, max(width, 2))
        if delimiter == "\t" and (swallows or not cell[2]):
            return csv.QUOTE_NONE
        if swallows:
            line = first_line + body.count("\n", 0, cell.start())
            raise ValueError(
                f"the quotation mark in line {line} is never closed in that line, and would "
                "swallow the next rows. Remove it."
            )
    return csv.QUOTE_MINIMAL


def _split(
    lines: str, delimiter: str, quoting: int, first_line: int, width: int
) -> list[np.ndarray]:
    """Return the clean cells of whole lines, by column."""
    # A first row with one spare cell fixes the width, and lets rows end in a delimiter.
    ruler = delimiter.join("-" * (width + 1)) + "\n"
    try:
        table = pd.read_csv(
            io.BytesIO((ruler + lines).encode()),
            sep=r"\s+" if delimiter == " " else delimiter,
            quoting=quoting,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise ValueError(_too_wide(int(found[1]) + first_line - 2, width)) from None
        raise ValueError(f"a quotation mark is never closed ({error}).") from None
    columns = [table[position].to_numpy()[1:] for position in table]
    marks = "" if delimiter == " " else " \t'\"".replace(delimiter, "")
    if not lines.isascii() or any(mark in lines for mark in marks):
        clean = _clean if marks else lambda cell: cell.strip(_PADDING)
        columns = list(map(np.frompyfunc(clean, 1, 1), columns))
    if (extra := np.flatnonzero(columns.pop())).size:
        raise ValueError(_too_wide(first_line + extra[0], width))
    return columns


def read_cells(text: str, delimiter: str, first_line: int, width: int) -> pd.DataFrame:
    """Split the lines from `first_line` on into `width` columns; " " is any white space."""
    if width > MAX_COLUMNS:
        raise ValueError(f"it has {width} columns, over the limit of {MAX_COLUMNS}.")
    body = text.split("\n", first_line - 1)[-1]

    def unless_comment(line: re.Match) -> str:
        return line[0] if delimiter != " " and _is_row(line[0], delimiter, width) else ""

    if "# " in body:
        body = re.sub(r"(?m)^# .*", unless_comment, body)
    quoting = _quoting(body, delimiter, first_line, width)
    # Filled in place, since fresh memory for copies of a long list costs as much as parsing it.
    n_lines = body.count("\n") + 1
    columns = [np.empty(n_lines, object) for _ in range(width)]
    position = n_rows = 0
    while position < len(body):
        # pandas hashes the cells, which is quick while they fit in the cache. Quotes span lines.
        size = _BLOCK_CHARACTERS if quoting == csv.QUOTE_NONE else len(body)
        end = body.find("\n", position + size) + 1 or len(body)
        block = _split(body[position:end], delimiter, quoting, first_line + n_rows, width)
        for column, part in zip(columns, block, strict=True):
            column[n_rows : n_rows + len(part)] = part
        position, n_rows = end, n_rows + len(part)
    lines = pd.RangeIndex(first_line, first_line + n_rows)
    cells = pd.DataFrame(
        {n: pd.Series(own[:n_rows], lines, object, copy=False) for n, own in enumerate(columns)},
        copy=False,
    )
    if (unstarted := cells[cells[0].to_numpy() == ""]).size:
        cells = cells.drop(unstarted.index[(unstarted == "").all(axis=1)])
    cells.attrs["delimiter"] = delimiter
    return cells


def read_rows(text: str, width: int | None, n_skipped: int = 0) -> pd.DataFrame:
    """Read a list without a header, whose first line tells the delimiter and any unknown width."""
    number, line = next(islice(lines_of(text), n_skipped, None))
    n_gaps = width - 1 if width else max(len(line.split()) - 1, 1)
    # The comma of "1,5 target" is a decimal one.
    plain = (
        re.sub(r"(?<=\d),(?=\d+(\s|$))", "", line) if re.search(r"[^,;]\s+[^,;]", line) else line
    )
    delimiter = next((mark for mark in ";," if plain.count(mark) >= n_gaps), " ")
    if width and (width == 1 or line.count("\t") == width - 1 < len(line.split()) - 1):
        delimiter = "\t"  # The cells themselves hold spaces.
    fields = line.split() if delimiter == " " else line.rstrip(delimiter).split(delimiter)
    if (cells := read_cells(text, delimiter, number, width or len(fields))).empty:
        raise ValueError("the list is empty.")
    if (short := cells.iloc[:, -1].to_numpy() == "").any():
        raise ValueError(
            f"line {cells.index[short.argmax()]} has fewer than {cells.shape[1]} columns."
        )
    return cells


def numbered(rows: list[Any], names: list[str]) -> pd.DataFrame:
    """Make cells of rows that start with their line number."""
    return pd.DataFrame(rows, columns=["line", *names], dtype=object).set_index("line")


def record_cells(records: Iterable[Mapping[str, Any]], index: pd.Index) -> pd.DataFrame:
    """Make cells of a dict per row."""
    cells = pd.DataFrame(list(records), index, dtype=object)
    return cells.map(lambda cell: str(cell).strip()).astype(object).mask(cells.isna(), "")


def _too_wide(line: int, width: int) -> str:
    return (
        f"line {line} has more than the {width} columns of the first row. "
        "Remove the extra cells, or quote a cell that holds the delimiter."
    )


def _column_names(header: Iterable[str], aliases: Aliases) -> list[str]:
    """Lower-case the names, and rename the best alias of each column that is absent."""
    names = [" ".join(_clean(name).lower().split()) for name in header]
    bare = [re.sub(r"[\W_]+", "", name) for name in names]
    for column, others in aliases.items():
        for alias in (column, *others.split()):
            if column not in names and alias in bare:
                names[bare.index(alias)] = column
    return names


def read_table(
    text: str, aliases: Aliases, is_header: Callable[[list[str]], bool]
) -> pd.DataFrame | None:
    """Read the table below the line that `is_header` accepts, or return None if none is."""
    found = []
    lines = text[: _MAX_TITLE_LINES * _MAX_HEADER_CHARACTERS].split("\n", _MAX_TITLE_LINES)
    for number, line in islice(enumerate(lines, 1), _MAX_TITLE_LINES):
        for delimiter in ",\t;| ":
            is_other = delimiter == " " and re.search("[,\t;|]", line)
            if is_other or len(line) > _MAX_HEADER_CHARACTERS:
                continue
            header = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
            names = _column_names(header, aliases)
            if is_header(names):
                # A title may hold a column's name too, but the header holds more of them.
                rank = -len(aliases.keys() & names), delimiter == " "
                found.append((rank, number, delimiter, len(names), line.strip(" ")))
    if not found:
        return None
    _, number, delimiter, width, line = min(found)
    if line.startswith("# "):  # numpy.savetxt writes the header as a comment.
        return read_table(text.replace(line, line[2:], 1), aliases, is_header)
    cells = read_cells(text, delimiter, number, width)
    header_row = cells.iloc[0]
    # Joined files repeat the header.
    alike = cells[cells[0].to_numpy() == header_row[0]]
    cells = cells.drop(alike.index[(alike == header_row).all(axis=1)])
    return named(cells, header_row.tolist(), aliases)


def named(cells: pd.DataFrame, header: Iterable[str], aliases: Aliases) -> pd.DataFrame:
    """Name the columns, and drop empty ones without a name."""
    cells.columns = _column_names(header, aliases)
    cells.attrs["header"] = _column_names(header, {})
    if cells.empty:
        raise ValueError("the list is empty: it has a header but no rows.")
    has_name = cells.columns != ""
    for position in np.flatnonzero(~has_name):
        column = cells.iloc[:, position]
        is_saved_index = position == 0 and column.str.isdecimal().all()
        if not is_saved_index and (column != "").any():
            line = (column != "").idxmax()
            raise ValueError(
                f"line {line} has {column[line]!r} in column {position + 1}, which has no name. "
                "Name the column or remove it."
            )
    cells = cells.loc[:, has_name]
    if cells.columns.has_duplicates:
        twice = cells.columns[cells.columns.duplicated()][0]
        raise ValueError(f"two columns are named {twice!r}. Rename one.")
    return cells


def refuse(cells: pd.Series, wrong: Any, remedy: str) -> None:
    """Raise for the first cell that is marked `wrong`."""
    if np.any(wrong):
        row = int(np.argmax(np.asarray(wrong)))
        cell = cells.iloc[row]
        what = f"{cells.name} {cell[:200]!r}" if cell else f"no {cells.name}"
        raise ValueError(f"{cells.index.name or 'line'} {cells.index[row]} has {what}. {remedy}")


def filled(cells: pd.Series) -> pd.Series:
    """Return the cells, none of which may be empty."""
    refuse(cells, cells.to_numpy() == "", "Fill it in, or remove the row.")
    return cells


def parse_choice(cells: pd.Series, choices: Mapping[str, Any], remedy: str) -> pd.Series:
    """Look up each cell, in any letter case."""
    values = map_cells(cells, lambda cell: choices.get(cell.lower(), Ellipsis))
    refuse(cells, values.to_numpy() == Ellipsis, remedy)
    return values


def holds_only(cells: pd.Series, words: Collection[str]) -> bool:
    """Whether every cell is one of `words`, in any letter case."""
    return cells.iloc[0].lower() in words and all(cell.lower() in words for cell in cells.unique())


def parse_numbers(cells: pd.Series) -> pd.Series:
    """Convert to floats, NaN where empty. A decimal comma is read where it cannot mislead."""
    try:
        return cells.astype(float)
    except ValueError:
        text = cells.str.replace("\u2212", "-")
    has_comma = text.str.contains(",", regex=False)
    could_be_thousands = text[has_comma].str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}").all()
    if text.str.contains(".", regex=False).any() or (
        could_be_thousands and cells.attrs.get("delimiter") != ";"
    ):
        refuse(cells, has_comma, "Write decimals with a point, and no thousands separator.")
    text = text.str.replace(",", ".")
    wrong = pd.to_numeric(text, errors="coerce").isna() & ~text.str.lower().isin(["", "nan"])
    refuse(cells, wrong, "Write a plain number, such as 12.5.")
    return text.where(text != "", "nan").astype(float)


def parse_other(cells: pd.Series) -> pd.Series:
    """A user's own column: booleans if it holds only true and false, else labels."""
    if holds_only(cells, ("true", "false", "")) and (cells != "").any():
        flags = map_cells(cells, lambda cell: BOOLEANS.get(cell.lower()))
        return flags.astype("boolean" if flags.isna().any() else bool)
    return map_cells(cells, lambda cell: cell or None)


def finish(columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Assemble the result, with pandas' own type for text and rows numbered from 0."""
    # Copied here, since pandas would keep its read-only view of a column of text.
    arrays = {name: own.values.copy() for name, own in columns.items()}
    return pd.DataFrame(arrays, copy=False)
