"""Compile kernels and import libraries in the background, before a solve needs them."""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from ...core.progress import Progress
from .worker import TaskWorker, get_thread_pool

MATPLOTLIB_MODULES = "matplotlib.figure", "matplotlib.backends.backend_qtagg"


@cache
def start_warm_up(warm_up: Callable[[Progress], None]) -> None:
    """Queue `warm_up`, once per process.

    It pauses for other tasks, because numba compiles one kernel at a time.
    """
    task_pool = get_thread_pool()

    def run_with_low_priority(progress: Progress) -> None:
        def wait_for_tasks(stage: str, fraction: float) -> None:
            task_pool.waitForDone()
            progress(stage, fraction)

        wait_for_tasks("Starting", 0)
        warm_up(wait_for_tasks)

    TaskWorker(run_with_low_priority, pool=get_thread_pool(max_thread_count=1))


@cache
def preload_modules(*module_names: str) -> None:
    TaskWorker(lambda _: [import_module(name) for name in module_names])
