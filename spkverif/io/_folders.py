"""Folders of recordings, and the labels in their paths."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ..compose.callers import warn_caller
from ..containers.validation import some
from .audio import AUDIO_SUFFIXES, without_suffix

_PART = re.compile(
    r"(?i)(?:vox\d_)?(train|test|dev|eval|val|enrol|probe|background)"
    r"(?:ing|elopment|uation|id|idation|l|l?ment|s)?(?:[-_ ]?(?:set|data)|[-_ ][a-z].*)?"
)
_NOTES = {".txt", ".csv", ".tsv", ".json", ".md", ".lst", ".lab", ".pdf", ".xlsx", ".ini", ".db"}
_WRAPPER = re.compile(
    r"(?i)wavs?(\d+\w*)?|flac|aac|mp3|audios?|clips|recordings|data(set)?|corpus|voices|speakers"
    r"|dr[1-8]"  # TIMIT's dialect regions
)
# A numbered speaker above, or dated or numbered sessions below.
_ONE_SPEAKER = re.compile(
    r"(?i)(?:id|spk|speaker|[ps])?[-_ ]?\d+/.*"
    r"|.*/(?:(?:sess|session|day|take|chapter)[-_ ]?\d+|\d{4}-\d\d-\d\d.*|[a-z]+day)"
)


def _entries(folder: str | Path) -> list[os.DirEntry]:
    entries = sorted(os.scandir(os.fspath(folder)), key=lambda entry: entry.name)
    return [entry for entry in entries if entry.name[0] != "." and entry.name != "__MACOSX"]


def audio_files(folder: str | Path, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the audio files below a folder in sorted order, following links but not loops."""
    real = os.path.realpath(folder)
    if real in above:
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from audio_files(entry.path, (*above, real))
        elif os.path.splitext(entry.name)[1].lower() in AUDIO_SUFFIXES:
            yield entry.path


def read_folder(folder: Path, pattern: str | re.Pattern | None) -> pd.DataFrame:
    """Return the paths and labels of the audio in a folder, as text."""
    paths = list(audio_files(folder))
    if not paths:
        raise ValueError(
            "it holds no audio files. Lay them out as speaker/file.wav or speaker/session/file.wav."
        )
    labels, depth = _folder_labels(paths, folder, pattern)
    # Beside the speakers who were found lie any who were not. A pattern may find them anywhere.
    below = [Path(own).relative_to(folder) for own in set(map(os.path.dirname, paths))]
    used = {folder / level for own in below for level in (own, *own.parents)}
    stems = set(map(without_suffix, paths))

    def is_lost(entry: os.DirEntry) -> bool:
        stem, suffix = os.path.splitext(entry.path)
        if entry.is_file():
            return pattern is not None and stem not in stems and suffix.lower() not in _NOTES
        return Path(entry) not in used and suffix.lower() not in AUDIO_SUFFIXES

    parents = (f for f in sorted(used) if pattern or len(f.parts) <= len(folder.parts) + depth)
    lost = [entry.path for parent in parents for entry in _entries(parent) if is_lost(entry)]
    if lost:
        warn_caller(
            f"Left out {some(lost)}, where no file is named as audio. If these hold recordings, "
            "list them in a table, or give them an extension such as .wav."
        )
    return labels


def listed_labels(paths: list[str], base: Path, pattern: str | re.Pattern | None) -> pd.DataFrame:
    """Name the folders below the one that the `paths` of a list in `base` share."""
    shared = Path(os.path.commonpath([os.path.dirname(path) for path in paths]))
    labels, depth = _folder_labels(paths, shared, pattern)
    if pattern or depth or list(labels) != ["path", "speaker"] or base.is_relative_to(shared):
        return labels
    # The paths of one speaker's sessions look like those of a corpus's speakers.
    names = labels["speaker"].unique()
    if all(_ONE_SPEAKER.fullmatch(f"{shared.name}/{name}") for name in names) or _has_peers(shared):
        raise ValueError(
            f"{some(names)} may be speakers, or sessions of the speaker {shared.name!r}. Name the "
            "levels with pattern='{speaker}/*' or pattern='{speaker}/{session}/*'."
        )
    return labels


def _has_peers(folder: Path) -> bool:
    """Whether at least half of the folders beside one hold session/file too, as speakers' do."""
    others = [
        own for own in glob.glob("*/", root_dir=folder.parent) if Path(own).name != folder.name
    ]
    files = (glob.iglob("*/*", root_dir=folder.parent / own) for own in others)
    n_alike = sum(any(without_suffix(file) != file for file in own) for own in files)
    return 2 * n_alike >= len(others) > 0


def _folder_labels(
    paths: list[str], folder: Path, pattern: str | re.Pattern | None
) -> tuple[pd.DataFrame, int]:
    """Name the folders of `paths` below `folder`. Also returns how deep the speakers' lie."""
    levels = [Path(path).parts[len(folder.parts) : -1] for path in paths]
    table, depth = pd.DataFrame({"path": paths}, pd.Index(paths, name="file"), dtype=object), 0

    def names_at(depth: int) -> list[str]:
        return [level[depth] if len(level) > depth else "" for level in levels]

    while names := set(names_at(depth)) - {""}:
        has_folders = any(names_at(depth + 1))
        parts = {} if "part" in table else _parts(names)
        # Folders of files named Val, Dev, M or F are more likely people.
        kinds = set(parts.values()) - (set() if has_folders else {"val", "dev"})
        genders = {"male", "female", *"mf" * has_folders}
        if kinds and len(parts) == len(names):
            table["part"] = names_at(depth)
        elif pattern is None and (kinds & {"train", "enrol"} or ({"test"} < kinds and has_folders)):
            raise ValueError(
                f"{some(sorted(parts))} look like parts of a corpus, but "
                f"{some(sorted(names - parts.keys()))} beside them do not. Read one part at a "
                "time, or name the levels, as in pattern='{part}/{speaker}/*'."
            )
        elif set(map(str.lower, names)) <= genders and "gender" not in table:
            table["gender"] = names_at(depth)
        elif not all(map(_WRAPPER.fullmatch, names)):
            break
        depth += 1
    if pattern is not None and "speaker" in _compiled(pattern, "").groupindex:
        return table, depth
    if any(too_deep := names_at(depth + 2)):
        raise ValueError(
            f"{paths[too_deep.index(max(too_deep))]} lies deeper than speaker/session/file, so its "
            "speaker is unclear. Pass the folder that holds the speakers' folders, or name the "
            "levels, as in pattern='{speaker}/{session}/*/*'."
        )
    for column, names_below in (("speaker", names_at(depth)), ("session", names_at(depth + 1))):
        if any(names_below):
            table[column] = names_below
    return table, depth


def _parts(names: set[str]) -> dict[str, str]:
    """Map the names of parts to their kind, also after a shared word, as in data_train."""
    n_shared = len(re.sub(r"[^-_ ]*$", "", os.path.commonprefix(list(names)))) * (len(names) > 1)
    matches = {name: _PART.fullmatch(name) or _PART.fullmatch(name, n_shared) for name in names}
    return {name: match[1].lower() for name, match in matches.items() if match}


def _compiled(pattern: str | re.Pattern, laziness: str) -> re.Pattern:
    if isinstance(pattern, re.Pattern):
        return pattern
    pieces = re.split(r"(\{\w+\}|\*)", without_suffix(pattern))
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = [
        f"[^/]*{laziness}" if field == "*" else f"(?P<{field[1:-1].lower()}>[^/]+{laziness})"
        for field in pieces[1::2]
    ]
    try:
        return re.compile(f"(?:^|/){''.join(pieces)}$")
    except re.error:
        raise ValueError(f"pattern={pattern!r} must give each field a name of its own.") from None


def pattern_labels(names: pd.Series, pattern: str | re.Pattern) -> pd.DataFrame:
    """Return the fields of a `pattern` such as "{speaker}_*" at the end of each name, as text."""
    readings = [_compiled(pattern, laziness) for laziness in ("", "?")]
    if not readings[0].groupindex:
        raise ValueError(f"pattern={pattern!r} names no column. Write it like '{{speaker}}_*'.")
    rows = []
    for name in names:
        stem = without_suffix(name.replace(os.sep, "/"))
        longest, shortest = (
            match and match.groupdict("") for match in (r.search(stem) for r in readings)
        )
        if not longest:
            raise ValueError(f"{name} does not fit pattern={pattern!r}.")
        if longest != shortest:
            raise ValueError(
                f"{name} fits pattern={pattern!r} both as {shortest} and as {longest}. Add a * "
                "for each further piece, or pass re.compile(...) with named groups."
            )
        rows.append(longest)
    return pd.DataFrame(rows, names.index, dtype=object)
