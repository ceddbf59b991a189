"""The thread pool that runs kernels in parallel.

Kernels release the GIL, so a plain pool suffices. numba's `parallel=True` is not an option:
napari uses it to color labels, and two threads inside its workqueue layer abort the process.
"""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from typing import Any

import numpy as np
from numba.core.config import NUMBA_NUM_THREADS  # type: ignore[attr-defined]

THREAD_COUNT: int = min(NUMBA_NUM_THREADS, 8)
"""The smoothers are limited by memory bandwidth, so more than eight threads gain nothing."""
MIN_WORK_PER_THREAD = 50_000
"""A simple pass over fewer array elements finishes before another thread wakes up."""


@functools.cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool per process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(THREAD_COUNT, thread_name_prefix="laplacian")


def run_parallel[T](function: Callable[..., T], arguments: Sequence[Sequence[Any]]) -> list[T]:
    """Call `function(*row)` concurrently for each row of `arguments`, the first in this thread."""
    futures = [_get_pool(os.getpid()).submit(function, *row) for row in arguments[1:]]
    return [function(*arguments[0]), *(future.result() for future in futures)]


def map_parallel[T](function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """Apply `function` to any number of `items` on the pool. `function` must not use the pool."""
    futures = [_get_pool(os.getpid()).submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:  # after a failure, no task may still be running while the caller cleans up
        wait([future for future in futures if not future.cancel()])


def split_evenly(row_count: int, work_per_row: int = 1) -> list[slice]:
    """Split `row_count` rows into one slice for each thread that the work justifies."""
    count = max(1, min(THREAD_COUNT, row_count, row_count * work_per_row // MIN_WORK_PER_THREAD))
    return [slice(*bounds) for bounds in pairwise(k * row_count // count for k in range(count + 1))]


def apply_to_row_chunks[T](function: Callable[..., T], *arrays: np.ndarray) -> list[T]:
    """Call `function` in each thread with the same range of rows from each of `arrays`."""
    spans = split_evenly(len(arrays[0]), arrays[0][:1].size)
    return run_parallel(function, [[array[span] for array in arrays] for span in spans])
