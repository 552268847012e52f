import os
import shutil
import subprocess
import sys
from pathlib import Path

import spkverif

KERNEL = """
from ._compute.kernels import kernel
from .helper import step

@kernel
def twice(x):
    return step(step(x))
"""
HELPER = """
from ._compute.kernels import kernel

@kernel
def step(x):
    return x + {}
"""
CALL = "from package.job import twice; print(twice(0), sum(twice.stats.cache_hits.values()))"


def run(code, folder, **settings):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | settings
    command = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


def test_machine_code_is_reused_until_a_helper_changes_and_stays_out_of_the_package(tmp_path):
    package = tmp_path / "package"
    (package / "_compute").mkdir(parents=True)
    for name in ("kernels.py", "collector.py"):
        shutil.copy(Path(spkverif.__file__).parent / "_compute" / name, package / "_compute")
    (package / "job.py").write_text(KERNEL)
    (package / "helper.py").write_text(HELPER.format(1))
    assert run(CALL, tmp_path) == ["2", "0"]
    assert run(CALL, tmp_path) == ["2", "1"]
    (package / "helper.py").write_text(HELPER.format(5))
    assert run(CALL, tmp_path) == ["10", "0"]
    assert len(list(tmp_path.glob("cache/**/job.*.nbi"))) == 1
    assert {file.suffix for file in package.rglob("*.*")} == {".py"}


def test_the_package_imports_without_the_compiler(tmp_path):
    code = "import spkverif; print(spkverif.SRE2006.p_target)"
    assert run(code, tmp_path, NUMBA_DISABLE_JIT="1") == ["0.01"]


def test_compiling_leaves_the_garbage_collector_as_it_was(tmp_path):
    code = """
import gc, numpy as np, spkverif as sv
sv.MFCC().transform([(np.ones(800), 8000)])
print(gc.isenabled())
gc.disable()
sv.FeatureWarper().transform([np.ones((9, 2))])
print(gc.isenabled())
"""
    assert run(code, tmp_path, NUMBA_CACHE_DIR="") == ["True", "False"]


def test_importing_thaws_nothing_and_old_cycles_are_still_collected(tmp_path):
    code = """
import gc, weakref
class Cycle:
    def __init__(self):
        self.me = self
cycle = Cycle()
reference = weakref.ref(cycle)
{}
import spkverif
del cycle
gc.collect()
print(reference() is None)
"""
    assert run(code.format(""), tmp_path) == ["True"]
    assert run(code.format("gc.freeze()"), tmp_path) == ["False"]
