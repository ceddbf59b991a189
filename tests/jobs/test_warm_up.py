"""After a method's warm-up, its first job must find every kernel compiled."""

import subprocess
import sys

import numpy as np
import pytest
from numba.extending import is_jitted

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.core.progress import ignore_progress
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.job import Job
from napari_laplacian.jobs.registry import METHODS, load_method
from napari_laplacian.jobs.running import run
from napari_laplacian.jobs.sources import Raster

Y, X = np.indices((72, 96))
DISTANCE = np.hypot(Y - 36, abs(X - 48) - 15)
MASK = (DISTANCE < 18).astype(np.uint8)
IMAGE = (MASK + np.random.default_rng(0).normal(0, 0.1, MASK.shape)).astype(np.float32)
SEEDS = np.uint16(2) * (DISTANCE < 3) + (DISTANCE > 40)
SLICES = np.stack([MASK, 0 * MASK, 0 * MASK, MASK])

IMAGES = {"fill-slices": np.stack([IMAGE] * 4), "split": MASK}
INPUTS = {"seeds": SEEDS, "slices": SLICES, "guide": MASK, "values": SEEDS, "holes": SEEDS == 2}


def make_raster(array):
    return Raster(array, Geometry.from_components(array.ndim))


def list_compiled_kernels():
    modules = [sys.modules[name] for name in sys.modules if name.startswith("napari_laplacian")]
    kernels = [value for module in modules for value in vars(module).values() if is_jitted(value)]
    return {f"{kernel.__name__}{types}" for kernel in kernels for types in kernel.signatures}


def print_kernels_missed_by_warm_up(key):
    method, image = load_method(key), IMAGES.get(key, IMAGE)
    inputs = {spec.name: make_raster(INPUTS[spec.name]) for spec in method.inputs if spec.required}
    method.warm_up_kernels(ignore_progress)
    warmed_up = list_compiled_kernels()
    settings = {"n_nodes": 500} if key == "retina" else {}
    run(Job(method, make_raster(image), Axes("ZYX"[-image.ndim :]), inputs, settings))
    assert warmed_up, "The warm-up compiled no kernel."
    print(*sorted(list_compiled_kernels() - warmed_up), sep="\n", end="")


@pytest.mark.parametrize("key", METHODS)
def test_warm_up_compiles_all_kernels_of_a_default_job(key):
    # Only a new process has no kernels from other tests.
    process = subprocess.run([sys.executable, __file__, key], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.splitlines() == []


if __name__ == "__main__":
    print_kernels_missed_by_warm_up(sys.argv[1])
