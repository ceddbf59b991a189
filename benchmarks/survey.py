"""Every public function on images that tuned no default, at all sizes, against its fastest peer.

Each call runs in a forked process, so that its memory can be measured and a peer can be stopped.
This needs Linux.
"""

import contextlib
import ctypes
import functools
import math
import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from unittest.mock import patch

import dask
import numpy as np
import pyamg  # noqa: F401  (the peers import it lazily, which should not count in their time)

import napari_laplacian as nl
from napari_laplacian.core.progress import ignore_progress
from napari_laplacian.solver.eigen import Eigenproblem
from napari_laplacian.solver.linear import LinearSolver

from .common.measurement import get_peak_resident_bytes, time_once
from .common.runner import print_table, run_benchmarks
from .common.workloads import DeferredCall, WorkloadFactory

# For each workload, the numbers of labels, regions or eigenpairs to try.
LABEL_COUNTS = (2, 8, 100)
METHOD_WORKLOADS = {
    "dirichlet": LABEL_COUNTS,
    "interpolate": (),
    "fill_slices": LABEL_COUNTS,
    "isoperimetric": LABEL_COUNTS,
    "ncut": LABEL_COUNTS,
    "corrected_ncut": (),
    "spectrum": (8,),
    "split_objects": (),
    "cl_shape": (),
    "graph_filter": (),
}
ALL_WORKLOADS = METHOD_WORKLOADS | {
    "image_graph": (),
    "volume": (2,),
    "graph": (),
    "draw_graph": (),
    "region_graph": (100,),
    "point_graph": (),
    "draw_samples": (),
    "train": (),
    "retina": (),
    "contour_density": (),
}
ONLY_2D = ("retina", "contour_density")
WITH_CHEAP_PEERS = ("fill_slices", "split_objects", "image_graph", "region_graph", "point_graph")
"""The peers of the other workloads need minutes or tens of GB at the largest sizes."""
TITLES = {"volume": "dirichlet on a Volume", "graph": "Graph", "train": "ShapeModel.train"}
TINY_SHAPES = {2: (64, 64), 3: (16, 16, 16)}
THREADED_SHAPES = {2: (256, 256), 3: (40, 40, 40)}
SIDES = {2: (410, 1295, 4096), 3: (55, 119, 256)}
"""By the number of axes. Each size has ten times the pixels of the previous one."""


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: float = math.nan
    max_iterations: int = 0
    is_refused: bool = False


def benchmark_small(data_directory):
    _print_comparison(data_directory, [TINY_SHAPES[2]], ALL_WORKLOADS, max_timeout=60)


def benchmark_medium(data_directory):
    """Use sizes at which the algorithms dominate the time, and most peers still finish."""
    shapes = [(sides[0],) * ndim for ndim, sides in SIDES.items()]
    _print_comparison(data_directory, shapes, ALL_WORKLOADS, max_timeout=5)


def benchmark_large(data_directory):
    """Use the largest sizes, with only the smallest label count."""
    shapes = [(sides[-1],) * ndim for ndim, sides in SIDES.items()]
    workloads = {name: counts[:1] for name, counts in ALL_WORKLOADS.items() if name != "train"}
    _print_comparison(data_directory, shapes, workloads, max_timeout=60)


def benchmark_growth(data_directory):
    """Compare the sizes. In the same run as the part `large`, this reuses its measurements."""
    for ndim, sides in SIDES.items():
        shapes, rows = [(side,) * ndim for side in sides], []
        for name, counts in METHOD_WORKLOADS.items():
            baseline, *measurements = (
                _measure_workload(data_directory, shape, name, counts[:1])
                for shape in (TINY_SHAPES[ndim], *shapes)
            )
            completed = [measurement for measurement in measurements if not measurement.is_refused]
            seconds, peak_bytes, iterations, _ = np.transpose(completed)
            megabytes = (peak_bytes - baseline.peak_bytes) / 1e6  # excludes the loaded code
            columns = seconds, _compute_ratios(seconds), megabytes, _compute_ratios(megabytes)
            cells = [_format_numbers(column) for column in (*columns, iterations)]
            rows.append([name, cells[0] + ", refused" * measurements[-1].is_refused, *cells[1:]])
        header = ["method", "seconds", "growth", "peak MB", "growth", "max iterations of a solve"]
        print_table(f"At {', '.join(map(_format_size, shapes))}", header, rows)


def _print_comparison(data_directory, shapes, workloads, max_timeout):
    rows = [
        _compare_with_peers(data_directory, shape, name, arguments, max_timeout)
        for name, counts in workloads.items()
        for arguments in [(count,) for count in counts] or [()]
        for shape in shapes
        if len(shape) == 2 or name not in ONLY_2D
    ]
    title = f"Seconds. A pass reads the image in float32, at {_measure_bandwidth() / 1e9:.3g} GB/s"
    print_table(title, ["call", "size", "ours", "fastest peer", "its time", "ratio"], rows)


def _compare_with_peers(data_directory, shape, name, arguments, max_timeout):
    """Stop a peer at ten times our time, at `max_timeout`, or at the time of a faster peer."""
    seconds, _, _, is_refused = _measure_workload(data_directory, shape, name, arguments)
    row = [", ".join([TITLES.get(name, name), *map(str, arguments)]), _format_size(shape), seconds]
    if is_refused:
        return [*row, "refused at the default memory_limit", "", ""]
    peers = {}
    if shape[0] < SIDES[len(shape)][-1] or name in WITH_CHEAP_PEERS:
        peers = _prepare_workload(data_directory, shape, name, arguments).peers
    if not peers:
        passes = seconds * _measure_bandwidth() / (4 * math.prod(shape))
        return [*row, f"{float(f'{passes:.2g}'):,.0f} passes", "", ""]

    timeout, peer_seconds = min(10 * seconds, max_timeout), {}
    for peer, call in peers.items():
        limit = 1 + min([timeout, *peer_seconds.values()])  # one more second to load its code
        peer_seconds[peer] = _measure_in_fork(call, limit).seconds
    fastest = min(peer_seconds, key=peer_seconds.get)
    if math.isinf(peer_seconds[fastest]):
        return [*row, fastest.split(",")[0], "stopped", f"over {timeout / seconds:.2g}"]
    return [*row, fastest, peer_seconds[fastest], peer_seconds[fastest] / seconds]


def _prepare_workload(data_directory, shape, name, arguments):
    return getattr(WorkloadFactory(data_directory, shape), f"prepare_{name}")(*arguments)


@functools.cache
def _load_kernels(data_directory, ndim, name, arguments):
    """Load the serial and the threaded kernels in this process, for its children to inherit."""
    for shape in (TINY_SHAPES[ndim], THREADED_SHAPES[ndim]):
        _prepare_workload(data_directory, shape, name, arguments).call()


@functools.cache
def _measure_workload(data_directory, shape, name, arguments):
    _load_kernels(data_directory, len(shape), name, tuple(min(count, 9) for count in arguments))
    return _measure_in_fork(_prepare_workload(data_directory, shape, name, arguments).call)


@functools.cache
def _measure_bandwidth():
    """Return the bytes per second that one thread reads from memory."""
    array = np.ones(2**26, np.float32)
    return array.nbytes / _measure_in_fork(array.max).seconds


def _measure_in_fork(call, timeout=None):
    """Measure `call`. Its time is infinite if it does not finish within `timeout` seconds."""
    receiver, sender = multiprocessing.Pipe()
    ctypes.CDLL(None).malloc_trim(0)  # or the child would reuse freed pages, which are not counted
    child = multiprocessing.get_context("fork").Process(target=_run_child, args=(call, sender))
    child.start()
    sender.close()
    measurement = Measurement(math.inf)
    try:
        receiver.recv()  # the input is prepared
        if receiver.poll(timeout):
            measurement = receiver.recv()  # of the first call, in case the child then dies
            measurement = receiver.recv()
    except EOFError:
        if timeout is None:
            raise
    child.kill()
    child.join()
    return measurement


def _run_child(call, sender):
    """Send None when ready, the first call's measurement, and then that with the best time."""
    dask.config.set(pool=ThreadPoolExecutor())  # the inherited pool has lost its threads
    call = call.prepare() if isinstance(call, DeferredCall) else call
    sender.send(None)
    initial_bytes = get_peak_resident_bytes()
    with _record_iterations() as iterations:
        seconds, is_refused = time_once(_check_if_refused, call)
    peak_bytes = get_peak_resident_bytes() - initial_bytes
    measurement = Measurement(seconds, peak_bytes, max(iterations, default=0), is_refused)
    sender.send(measurement)
    times = [seconds]
    while len(times) < 20 and sum(times) < (0.5 if len(times) > 1 else 1.5):
        times.append(time_once(_check_if_refused, call)[0])
    sender.send(measurement._replace(seconds=min(times)))


def _check_if_refused(call):
    try:
        call()
    except nl.TooLarge:
        return True
    return False


@contextlib.contextmanager
def _record_iterations():
    """Yield a list that receives the iteration count of each linear solve and eigenproblem."""
    counts, solve_block, find_pairs = [], LinearSolver.solve_block, Eigenproblem.find_lowest_pairs

    def record_solve(solver, *args, **kwargs):
        solution = solve_block(solver, *args, **kwargs)
        counts.append(len(solver.error_history))
        return solution

    def record_eigensolve(problem, k, start=None, progress=ignore_progress):
        reports = []
        pairs = find_pairs(problem, k, start, lambda *report: reports.append(progress(*report)))
        counts.append(len(reports) + 1)
        return pairs

    with (
        patch.object(LinearSolver, "solve_block", record_solve),
        patch.object(Eigenproblem, "find_lowest_pairs", record_eigensolve),
    ):
        yield counts


def _compute_ratios(values):
    return np.round(values[1:] / values[:-1], 1)


def _format_numbers(values):
    return ", ".join(f"{float(f'{value:.3g}'):g}" for value in values)


def _format_size(shape):
    return f"{shape[0]}{'²³'[len(shape) - 2]}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_benchmarks(__doc__, benchmark_small, benchmark_medium, benchmark_large, benchmark_growth)
