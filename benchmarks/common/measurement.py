"""Time and memory measurements."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

MAX_REPEATS = 3
REPEAT_BUDGET_SECONDS = 20


def time_once(function, *args, **kwargs):
    """Return the wall time of one call, and its result."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def time_best(function, *args, **kwargs):
    """Return the best wall time of repeated calls, of which the first may compile, and a result."""
    times = []
    while len(times) < MAX_REPEATS and sum(times) < REPEAT_BUDGET_SECONDS:
        seconds, result = time_once(function, *args, **kwargs)
        times.append(seconds)
    return min(times), result


def get_peak_resident_bytes():
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return bytes_per_unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def run_in_new_process(function, *args):
    # A forked child would inherit this process's peak resident size.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *args).result()


def measure_peak_bytes(function, *args, **kwargs):
    """Return the bytes by which a call raises the peak resident size of a new process."""
    return run_in_new_process(_measure_peak_increase, function, args, kwargs)


def _measure_peak_increase(function, args, kwargs):
    initial_bytes = get_peak_resident_bytes()
    function(*args, **kwargs)
    return get_peak_resident_bytes() - initial_bytes
