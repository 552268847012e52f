"""Finding the files that a list names."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ..containers.validation import some

# How SpeechBrain leaves the data's folder open: $data_folder/ or {data_root}/.
_PLACEHOLDER = re.compile(r"^(\$[\w.]+|\$?\{\w+\})/+")
_N_PROBES = 100


def locate(
    files: Collection[str], root: str | os.PathLike | None, nearby: Sequence[Path]
) -> dict[str, str]:
    """Map each name to an absolute path, from `root` or else the `nearby` folder that holds some.

    If none exists, `root` replaces as few of their shared leading folders as it takes to find some.
    """
    probes = list(files)[:: len(files) // _N_PROBES + 1]
    folders = nearby if root is None else [Path(root).expanduser().absolute()]
    folder = _holding([file for file in probes if not os.path.isabs(file)], folders)
    paths = {file: _absolute(file, folder) for file in files}
    if root is None or any(map(os.path.exists, paths.values())):
        return paths
    parts = {file: Path(path).parts for file, path in paths.items()}
    n_shared = len(os.path.commonprefix([own[:-1] for own in parts.values()]))
    for cut in range(1, n_shared + 1):
        if any(os.path.exists(os.path.join(folder, *parts[file][cut:])) for file in probes):
            return {file: os.path.join(folder, *own[cut:]) for file, own in parts.items()}
    return paths


def _holding(files: list[str], folders: Sequence[Path]) -> str:
    """Return the folder that holds most of the files, itself or as Common Voice does in clips/."""
    found: dict[frozenset[str], str] = {}
    for folder in folders:
        for place in (str(folder), str(folder / "clips")):
            if held := list(filter(os.path.exists, (_absolute(file, place) for file in files))):
                found.setdefault(frozenset(map(os.path.realpath, held)), place)
                break
    best = [place for held, place in found.items() if len(held) == max(map(len, found))]
    if len(best) > 1:
        raise ValueError(f"its files exist under each of {some(best)}. Choose one with root=.")
    return best[0] if best else str(folders[0])


def path_tails(path: str) -> list[str]:
    """Return "a/b/c", "b/c" and "c": what a list may call a file."""
    parts = path.replace(os.sep, "/").split("/")
    return ["/".join(parts[first:]) for first in range(len(parts))]


def _absolute(file: str, folder: str) -> str:
    if ("\\" in file or file.startswith(("$", "{"))) and not os.path.exists(
        os.path.join(folder, file)
    ):
        file = _PLACEHOLDER.sub("", file.replace("\\", "/"))
    if file.startswith("~/"):
        return os.path.expanduser(file)
    # ".." leads out of the folder's real place, which differs if the folder is a link.
    return os.path.normpath(
        os.path.join(os.path.realpath(folder) if ".." in file else folder, file)
    )
