"""The kernel cache across processes, tested on a small generated package."""

import os
import subprocess
import sys

import pytest

CALLEE_SOURCE = """
from napari_laplacian.jit.kernel import compile_kernel
from napari_laplacian.jit.simd import load_row, store_row
from .constants import FACTOR

@compile_kernel
def scale_rows(rows):
    for index in range(len(rows)):
        store_row(rows, index, FACTOR * load_row(rows, index))
"""
CALLER_SOURCE = """
from napari_laplacian.jit.kernel import compile_kernel
from . import callee

@compile_kernel
def scale_rows(rows):
    callee.scale_rows(rows)
"""
MAIN_SOURCE = """
import sys
import numpy as np
from napari_laplacian.jit.simd import view_rows
from .caller import scale_rows

for width in sys.argv[1:]:
    block = np.ones((8, int(width)))
    scale_rows(view_rows(block))
    print(int(block.mean()))
symbols = {result.fndesc.mangled_name for result in scale_rows.overloads.values()}
assert len(symbols) == len(sys.argv[1:]), "two block widths share a symbol"
print("compiled" if scale_rows.stats.cache_misses else "loaded")
"""
NUMBA_CLASSES_SOURCE = """
import sys
import numba
import numpy as np

numba.njit(lambda array: array + 1)(np.ones(1))  # triggers numba's lazy imports
classes = {
    value
    for name, module in list(sys.modules.items()) if name.startswith("numba.")
    for value in vars(module).values()
    if isinstance(value, type) and value.__module__.startswith("numba.")
}
assert numba.types.Record in classes

def get_code_attributes(cls):
    attributes = vars(cls).items()
    return {name: value for name, value in attributes if hasattr(type(value), "__get__")}

before = {cls: get_code_attributes(cls) for cls in classes}
import napari_laplacian as nl
nl.dirichlet, nl.ncut, nl.cl_shape, nl.point_graph  # imports the lazily loaded modules
print([cls for cls in classes if get_code_attributes(cls) != before[cls]])
"""


@pytest.fixture
def package(tmp_path):
    sources = {
        "__init__": "",
        "__main__": MAIN_SOURCE,
        "caller": CALLER_SOURCE,
        "callee": CALLEE_SOURCE,
        "constants": "FACTOR = 2.0",
    }
    (directory := tmp_path / "example").mkdir()
    for name, source in sources.items():
        (directory / f"{name}.py").write_text(source)
    return directory


def run_package(package, *widths, **environment):
    return subprocess.check_output(
        [sys.executable, "-B", "-m", package.name, *map(str, widths)],
        cwd=package.parent,
        env=os.environ | {"NUMBA_CACHE_DIR": ""} | environment,
        text=True,
    ).splitlines()


def test_kernels_cached_by_two_processes_have_distinct_symbols(package):
    assert run_package(package, 2) == run_package(package, 4) == ["2", "compiled"]
    assert run_package(package, 4, 2) == ["2", "2", "loaded"]


def test_cache_recompiles_after_corruption_or_transitive_source_change(package):
    run_package(package, 2)
    for path in package.glob("__pycache__/*"):
        path.write_bytes(path.read_bytes()[:-100])
    assert run_package(package, 2) == ["2", "compiled"]
    assert run_package(package, 2) == ["2", "loaded"]
    (package / "constants.py").write_text("FACTOR = 3.0")
    assert run_package(package, 2) == ["3", "compiled"]


def test_kernels_run_without_writable_cache_directory(package):
    blocked_path = package / "__pycache__"
    blocked_path.touch()  # unlike permissions, a file at this path also blocks root
    environment = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked_path))
    assert run_package(package, 2, **environment) == ["2", "compiled"]


def test_import_does_not_patch_numba_classes():
    output = subprocess.check_output([sys.executable, "-c", NUMBA_CLASSES_SOURCE], text=True)
    assert output.strip() == "[]"
