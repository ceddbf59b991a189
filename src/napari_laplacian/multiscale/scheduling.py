"""Parallel map on dask's current scheduler."""

import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..core.progress import Progress

BATCH_SIZE = 512
"""Tasks per dask graph. A cluster reports progress, and can be canceled, between batches."""


def map_tasks[T, R](
    function: Callable[[T], R], items: Sequence[T], n_threads: int, stage: str, progress: Progress
) -> Iterator[R]:
    """Yield `function(item)` in order. It must be idempotent, since a cluster may repeat a task."""
    from dask.base import compute  # slow to import
    from dask.delayed import delayed

    finished_count = itertools.count(1)

    def report_task(*_: Any) -> None:
        progress(stage, min(next(finished_count) / len(items), 1))

    # As a single node of the graph, the function and its arrays are sent to each worker once.
    shared = delayed(_Opaque(function), name=f"shared-{uuid.uuid4()}", traverse=False)
    make_task = delayed(_call_function, pure=False)
    for start in range(0, len(items), BATCH_SIZE):
        progress(stage, start / len(items))
        tasks = [make_task(shared, _Opaque(item)) for item in items[start : start + BATCH_SIZE]]
        # dask's own pool would keep running tasks after an error or a cancellation.
        with ThreadPoolExecutor(n_threads) as pool:
            results = compute(*tasks, pool=pool, callbacks=[(None, None, None, report_task, None)])
        yield from results


class _Opaque:
    """Hide lazy arrays from dask, which would compute them whole; a task reads only a window."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call_function(function: _Opaque, item: _Opaque) -> Any:
    return function.value(item.value)
