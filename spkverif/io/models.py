"""Saving and loading models."""

import json
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ._graph import flatten, rebuild
from ._migration import MIGRATIONS
from ._trust import name_of
from ._writing import replacing

FORMAT_VERSION = 2
_MANIFEST = "spkverif.json"
_DATA_TYPES = [np.dtype, sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix, sparse.csc_array]


def save(model: Any, path: str | os.PathLike, *, trusted: Iterable[Any] = ()) -> None:
    """Write a model to one file, which replaces `path` only once it has been read back.

    Parameters
    ----------
    model : estimator
        Any estimator, pipeline or search made of spkverif and scikit-learn parts.
    path : str or path-like
    trusted : list of classes and functions, optional
        Other parts, such as your own, that the model may hold. `load` needs them too.

    Raises
    ------
    TypeError
        If the model holds something that `load` would refuse.
    """
    import skops.io

    if isinstance(model, str | os.PathLike):
        raise TypeError("save takes the model first and the path second.")
    extras = _by_name(trusted)
    with replacing(path) as partial:
        try:
            graph, leaves = flatten(model, extras)
            skops.io.dump(leaves, partial)
            del leaves
            with zipfile.ZipFile(partial, "a") as archive:
                archive.writestr(_MANIFEST, json.dumps({"version": FORMAT_VERSION, "graph": graph}))
            _restore(partial, _read_manifest(partial), extras)
        except TypeError as error:
            raise TypeError(f"Cannot save this model: {str(error).rstrip('.')}.") from error
        except RecursionError:
            raise TypeError("Cannot save this model: a list or dict holds itself.") from None


def load(path: str | os.PathLike, *, trusted: Iterable[Any] = ()) -> Any:
    """Read a model that `save` wrote, without running code from the file.

    Parameters
    ----------
    path : str or path-like
    trusted : list of classes and functions, optional
        Parts from outside spkverif and scikit-learn that the file may name.

    Returns
    -------
    model : estimator

    Raises
    ------
    ValueError
        If the file is damaged, comes from a newer spkverif, or names something untrusted.
    """
    file, extras = Path(path).expanduser(), _by_name(trusted)
    if not file.is_file():
        raise FileNotFoundError(f"There is no model file at {file}.")
    try:
        manifest = _read_manifest(file)
        if manifest["version"] <= FORMAT_VERSION:
            return _restore(file, manifest, extras)
        cause = (
            f"it has format version {manifest['version']}, which is newer than this spkverif "
            f"reads ({FORMAT_VERSION}). Upgrade spkverif"
        )
    except PermissionError:
        raise
    except TypeError as error:
        cause = str(error).rstrip(".")
    except Exception as error:  # Damage shows as almost any error of zipfile, json or NumPy.
        cause = f"it is damaged, or was not written by spkverif.save ({error!r:.200})"
    raise ValueError(f"Cannot load {file}: {cause}.")


def _by_name(trusted: Iterable[Any]) -> dict[str, Any]:
    things = list(trusted)
    if not all(map(callable, things)):
        raise TypeError("trusted takes the classes and functions themselves, not their names.")
    return {name_of(thing): thing for thing in things}


def _read_manifest(file: Path) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        # Nothing is stored compressed, so memory is bounded by the size of the file.
        members = archive.infolist()
        packed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
        if packed or sum(member.file_size for member in members) > file.stat().st_size:
            raise ValueError("its contents are compressed, or larger than the file")
        return json.loads(archive.read(_MANIFEST))


def _restore(file: Path, manifest: dict[str, Any], extras: dict[str, Any]) -> Any:
    import skops.io

    classes = [thing for thing in extras.values() if isinstance(thing, type)]
    graph, leaves = manifest["graph"], skops.io.load(file, trusted=[*_DATA_TYPES, *classes])
    migrations = [MIGRATIONS[version] for version in range(manifest["version"], FORMAT_VERSION)]
    for migration in migrations:
        migration.edit_records(graph["records"])
    model, objects = rebuild(graph, leaves, extras)
    for migration in migrations:
        migration.edit_objects(objects)
    return model
