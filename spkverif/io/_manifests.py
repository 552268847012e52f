"""What the manifests of other toolkits add to a table: JSON, and their own units of time."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from . import _tables as tables
from .audio import rate_of

_TIME = re.compile(
    r"(?:seg|segment|utt)?(?:time|(?P<before>sample|frame))?"
    r"(?P<role>start|begin|onset|offset|end|stop|dur|duration|length)(?:time)?(?:in)?"
    r"(?:(?P<unit>ms|sample|frame)(?:ec)?s?|s|secs?|seconds)?"
)
_ROLES = dict(begin="start", onset="start", stop="end", dur="duration", length="duration")
_THOUSANDS = r"[1-9]\d{0,2}[.,]\d{3}"
_SPACE = re.compile(r"\s*")


def is_json(text: str) -> bool:
    """Whether the text starts as a JSON object, or a list of them."""
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', text))


def read_json(text: str, aliases: tables.Aliases) -> pd.DataFrame:
    """Read NeMo's line per recording, SpeechBrain's object of them by id, or a list, as cells."""
    decoder = json.JSONDecoder(object_pairs_hook=tables.by_id, parse_float=str, parse_int=str)
    records: list[Any] = []
    position = len(text) - len(text.lstrip())
    while position < len(text):
        value, position = decoder.raw_decode(text, position)
        position = _SPACE.match(text, position).end()  # type: ignore[union-attr]
        if isinstance(value, dict) and all(isinstance(own, dict) for own in value.values()):
            value = [own | {"id": key} for key, own in value.items()]
        records += value if isinstance(value, list) else [value]
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise ValueError(f'entry {number} is not an object such as {{"path": "a.wav"}}.')
        if isinstance(part := record.get("wav"), dict):
            times = {f"{name}_sample": part.get(name) for name in ("start", "stop")}
            record |= {"wav": part.get("file"), **times}
        if "offset" in record:  # NeMo's, which runs to the end without a duration
            record.setdefault("duration", None)
        if record.get("label") == "infer":  # NeMo's word for an unknown speaker
            record["label"] = None
    cells = tables.record_cells(records, pd.RangeIndex(1, len(records) + 1, name="entry"))
    return tables.named(cells, list(cells), aliases)


def _time_columns(cells: pd.DataFrame) -> dict[str, tuple[str, str | None]]:
    """Return the name and unit of the "start" column, and of the "end" or else the "duration"."""
    found: dict[str, tuple[str, str | None]] = {}
    for name in sorted(cells, key=lambda name: name not in ("start", "end", "duration")):
        if match := _TIME.fullmatch(re.sub(r"[\W_]+", "", name).replace("milliseconds", "ms")):
            role = _ROLES.get(match["role"], match["role"])
            found.setdefault(role, (name, match["unit"] or match["before"]))
    offset, duration = found.pop("offset", None), found.pop("duration", None)
    if offset and "start" in found and found["start"][0].startswith("onset"):
        found.setdefault("end", offset)
    elif offset and duration and not found:
        found["start"] = offset
    if duration and list(found) == ["start"]:
        found["duration"] = duration
    if frames := [name for name, unit in found.values() if unit == "frame"]:
        raise ValueError(
            f"its column {frames[0]!r} counts frames of an unknown length. Add the columns 'start' "
            "and 'end' in seconds."
        )
    return found


def read_spans(cells: pd.DataFrame) -> dict[str, pd.Series]:
    """Return ``start`` and ``end`` in seconds, as far as given, by the names of their columns."""
    if "wav_opts" in cells:  # as older SpeechBrain has them: "start:0 stop:8000"
        for name in ("start", "stop"):
            if (given := cells["wav_opts"].str.extract(rf"{name}:(\d+)")[0]).notna().any():
                cells = cells.assign(**{f"{name}_sample": given.fillna("")})
    columns = _time_columns(cells)
    times = {role: _time(cells[name]) for role, (name, _) in columns.items()}

    if columns.get("end") == ("stop", None):
        header = set(cells.attrs.get("header", ()))
        is_speechbrain = {"id", "wav"} <= header and header & {"duration", "length"}
        are_whole = not (pd.concat(times) % 1 > 0).any()
        if is_speechbrain and (are_whole or cells["stop"].str.fullmatch(_THOUSANDS).any()):
            columns = {role: (name, unit or "sample") for role, (name, unit) in columns.items()}
        elif are_whole:
            raise ValueError(
                "its column 'stop' may count seconds or, as SpeechBrain's does, samples. Name the "
                "columns 'start' and 'end', or 'start_sample' and 'stop_sample'."
            )
    for column in (cells[name] for name, unit in columns.values() if unit):
        tables.refuse(column, column.str.fullmatch(_THOUSANDS), "Write no thousands separator.")
    units = {unit for _, unit in columns.values()}
    per_second: dict[str | None, Any] = {None: 1, "ms": 1000}
    if "sample" in units:
        if "path" not in cells:
            return {}
        per_second["sample"] = tables.map_cells(cells["path"], _rate).astype(float)
    times = {role: times[role] / per_second[unit] for role, (_, unit) in columns.items()}

    start = times["start"].fillna(0) if "start" in times else 0
    if "end" in times:
        if "sample" in units:  # SpeechBrain's way to say "to the end"
            times["end"] = times["end"].mask(times["end"] == start)
        tables.refuse(
            cells[columns["end"][0]], times["end"] <= start, "It must lie after the start."
        )
    elif "duration" in times:
        columns["end"] = ("end", None)
        times["end"] = start + times.pop("duration").replace(0, np.nan)
    return {columns[role][0]: seconds.rename(role) for role, seconds in times.items()}


def _time(cells: pd.Series) -> pd.Series:
    times = tables.parse_numbers(cells)
    tables.refuse(cells, (times < 0) | np.isinf(times), "Give a time from 0 on.")
    return times


def _rate(path: str) -> int:
    try:
        return rate_of(path, path)
    except FileNotFoundError:
        raise ValueError(
            f"its times count samples, but {path} does not exist to tell their rate. Correct the "
            "paths, or pass the folder that holds the files as root=."
        ) from None
