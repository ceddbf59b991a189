"""Startup time: import, plugin discovery, and the first result with and without compilation."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from .common.runner import print_table, run_benchmarks

SCRIPTS_DIRECTORY = Path(__file__).parents[1] / "scripts"
TIMING_TEMPLATE = """
import os, time
{setup}
wall_start, cpu_start = time.perf_counter(), time.process_time()
{statement}
print(time.perf_counter() - wall_start, time.process_time() - cpu_start, flush=True)
os._exit(0)  # a widget continues to compile in the background
"""


class Snippet(NamedTuple):
    """Untimed setup code, and the statement to time."""

    setup: str
    statement: str


LOADING_SNIPPETS = {
    "import": Snippet("", "import napari_laplacian"),
    "discovery": Snippet(
        "from npe2 import PluginManifest", "PluginManifest.from_distribution('napari-laplacian')"
    ),
}
FIRST_RESULT_SNIPPETS = {
    "function": Snippet(
        "",
        "import napari_laplacian as nl; from napari_laplacian.samples import nuclei_2d\n"
        "sample = nuclei_2d(); nl.dirichlet(sample.image, sample.seeds)",
    ),
    "widget": Snippet(
        "import napari, first_run; viewer = napari.Viewer()", "first_run.segment_sample(viewer)"
    ),
}


def benchmark_loading(data_directory):
    rows = []
    for name, snippet in LOADING_SNIPPETS.items():
        with tempfile.TemporaryDirectory() as cache_directory:
            runs = [_time_in_new_process(snippet, cache_directory) for _ in range(5)]
        rows.append([name, *map(statistics.median, zip(*runs, strict=True))])
    print_table("Median of five processes", ["step", "seconds", "CPU seconds"], rows)


def benchmark_first_result(data_directory):
    """Time the widget from opening the sample in a napari window until the labels appear."""
    rows = []
    for name, snippet in FIRST_RESULT_SNIPPETS.items():
        with tempfile.TemporaryDirectory() as cache_directory:
            for cache_state in ("empty", "filled"):
                rows.append([name, cache_state, *_time_in_new_process(snippet, cache_directory)])
    header = ["interface", "cache", "seconds", "CPU seconds"]
    print_table("The first result on the 2-D nuclei sample, including imports", header, rows)


def _time_in_new_process(snippet, cache_directory):
    """Return the wall time and the CPU time, with numba's cache in `cache_directory`."""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": cache_directory,
        "NAPARI_CONFIG": f"{cache_directory}/settings.yaml",
        "QT_QPA_PLATFORM": "",  # a real window, since napari cannot draw offscreen
    }
    code = TIMING_TEMPLATE.format(**snippet._asdict())
    command = ["sh", "with-display.sh", sys.executable, "-c", code]
    output = subprocess.check_output(command, cwd=SCRIPTS_DIRECTORY, env=environment)
    return [float(number) for number in output.split()[-2:]]


if __name__ == "__main__":
    run_benchmarks(__doc__, benchmark_loading, benchmark_first_result)
