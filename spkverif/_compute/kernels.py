"""How numba kernels are declared here, and where their machine code is kept."""

import hashlib
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import platformdirs

from .collector import collector_paused

_CONFIG: Any = numba.config  # its attributes are made at run time
_jit: Any = partial(numba.njit, no_cfunc_wrapper=True)  # type: ignore[call-overload]
_PACKAGE = Path(__file__).parents[1]
_OWN_IMPORT = re.compile(rb"^from (\.+)([\w.]*) import", re.MULTILINE)


def _sources(file: Path, found: dict[Path, bytes]) -> dict[Path, bytes]:
    """Add the text of `file` to `found`, and that of the package's modules that it builds on."""
    if file not in found:
        found[file] = file.read_bytes()
        for dots, name in _OWN_IMPORT.findall(found[file]):
            target = file.parents[len(dots) - 1].joinpath(*name.decode().split("."))
            _sources(
                target / "__init__.py" if target.is_dir() else target.with_suffix(".py"), found
            )
    return found


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]


@cache
def _cache_folder(file: Path) -> Path:
    """Make the folder for the machine code of `file` as it is now, and remove its earlier ones.

    numba's own choice fails twice. It watches only the kernel's file, not the helpers compiled
    into it. And it lies inside the package, which then survives an uninstall as an empty shell.
    """
    root = Path(_CONFIG.CACHE_DIR or platformdirs.user_cache_dir()) / "spkverif"
    versions = root / _digest(bytes(_PACKAGE)) / f"{file.parent.name}.{file.stem}"
    folder = versions / _digest(b"".join(_sources(file, {}).values()))
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in set(versions.iterdir()) - {folder}:
        shutil.rmtree(earlier, ignore_errors=True)
    return folder


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like `numba.njit`, whose kernels free the GIL and are cached on disk."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = _jit(nogil=True, **options)(function)
        if _CONFIG.DISABLE_JIT:
            return dispatcher
        dispatcher.compile = collector_paused()(dispatcher.compile)
        usual = _CONFIG.CACHE_DIR
        with suppress(
            OSError, RuntimeError
        ):  # no folder is writable, as in a locked-down container
            _CONFIG.CACHE_DIR = str(_cache_folder(Path(function.__code__.co_filename)))
            dispatcher.enable_caching()
        _CONFIG.CACHE_DIR = usual
        return dispatcher

    return decorate


exact_kernel = compiled(error_model="numpy")

# For kernels that neither make nor return an array. Counting no references, they compile sooner.
filling_kernel = compiled(error_model="numpy", _nrt=False)

# Sums may be reordered into SIMD lanes, but NaN and infinity keep their meaning.
kernel = compiled(error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"})

# For functions that only kernels call. They have no entry from Python, which would crash on them.
helper = _jit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)
