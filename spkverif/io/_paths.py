"""Finding the files that a list names."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

# How SpeechBrain leaves the data's folder open: $data_folder/ or {data_root}/.
_PLACEHOLDER = re.compile(r"^(\$[\w.]+|\$?\{\w+\})/+")
_N_PROBES = 100


def locate(files: Iterable[str], folder: str | os.PathLike, may_have_moved: bool) -> dict[str, str]:
    """Map each name to an absolute path, relative ones starting at `folder`.

    If they `may_have_moved` and none exists, `folder` replaces as few of their shared leading
    folders as it takes to find some.
    """
    paths = {file: _absolute(file, os.fspath(folder)) for file in files}
    if not paths or not may_have_moved or any(map(os.path.exists, paths.values())):
        return paths
    parts = {file: Path(path).parts for file, path in paths.items()}
    probes = list(parts.values())[:: -(-len(parts) // _N_PROBES)]
    n_shared = len(os.path.commonprefix([own[:-1] for own in parts.values()]))
    for cut in range(1, n_shared + 1):
        if any(os.path.exists(os.path.join(folder, *own[cut:])) for own in probes):
            return {file: os.path.join(folder, *own[cut:]) for file, own in parts.items()}
    return paths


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
