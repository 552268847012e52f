"""A folder imports only from the folders before it, also inside functions."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import spkverif as sv

ROOT = Path(sv.__file__).parent
ORDER = ["_compute", "containers", "metrics", "compose", "labels", "base", "trials", "io"]
ORDER += ["datasets", "frontend", "gmm", "subspace", "scoring", "ensemble"]
# scikit-learn wants `score` on the scorer, and its figure comes from trials of that scorer.
EXCEPTIONS = [("scorer.py", "spkverif.trials.searches.verification_score")]


def imported_by(file):
    package = ".".join(file.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("folder", ORDER)
def test_imports_run_one_way(folder):
    allowed = ORDER[: ORDER.index(folder) + 1]
    files = list((ROOT / folder).rglob("*.py"))
    backwards = [
        (file.name, name)
        for file in files
        for name in imported_by(file)
        if name.startswith("spkverif.") and name.split(".")[1] not in allowed
    ]
    assert files and set(backwards) <= set(EXCEPTIONS)


def test_llvm_code_lies_in_one_file():
    inner = ("llvmlite", "numba.core", "numba.extending")
    files = [f for f in ROOT.rglob("*.py") if any(n.startswith(inner) for n in imported_by(f))]
    assert files == [ROOT / "_compute" / "lanes.py"]


def test_only_kernels_use_the_llvm_code():
    inside, outside = [], []
    for file in ROOT.rglob("*.py"):
        names = {name.split(".")[-1] for name in imported_by(file) if "._compute.lanes" in name}
        for node in ast.parse(file.read_text("utf-8")).body:
            decorators = set(map(ast.unparse, getattr(node, "decorator_list", ())))
            kernels = {"kernel", "exact_kernel", "filling_kernel", "helper"}
            uses = inside if decorators & kernels else outside
            uses += [(file.name, n.id) for n in ast.walk(node) if getattr(n, "id", "") in names]
    assert inside and not outside
