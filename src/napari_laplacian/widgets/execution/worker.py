"""A superqt worker with progress reports, previews and cancellation."""

import atexit
import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from functools import cache
from typing import Any

from numba.core import event
from qtpy.QtCore import QThreadPool, Signal  # type: ignore[attr-defined]
from superqt.utils import WorkerBase
from superqt.utils._qthreading import WorkerBaseSignals

from ...core.progress import Progress

type WorkerCallback = Callable[[TaskWorker[Any]], None]

_STACK_BYTES = 2**24  # Qt's default on macOS is 512 kB, too small for LLVM and OpenBLAS
# superqt captures every warning, including those that Python hides from users by default.
_DEVELOPER_WARNINGS = DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning
active_workers: set[TaskWorker[Any]] = set()
_current_worker: ContextVar[TaskWorker[Any]] = ContextVar("current_worker")


@cache
def get_thread_pool(max_thread_count: int = 64) -> QThreadPool:
    """Return a private pool. In Qt's global one, a task could queue behind canceled tasks."""
    pool = QThreadPool()
    pool.setMaxThreadCount(max_thread_count)
    pool.setStackSize(_STACK_BYTES)
    atexit.register(pool.waitForDone)
    return pool


def post_preview(preview: Any) -> None:
    """Send `preview` from the calling worker to the main thread, replacing an unread one."""
    if (worker := _current_worker.get(None)) is not None:
        worker.previews.append(preview)
        worker.updated.emit()


class _TaskSignals(WorkerBaseSignals):
    updated = Signal()


class TaskWorker[Result](WorkerBase[None]):
    """Start `task(progress)` in a pool thread, and store its result or error in `future`.

    The callbacks run on the main thread and receive the worker: `on_updated` after a change of
    `stage`, `percent` or `previews`, and `on_finished` once, whatever the outcome.
    """

    def __init__(
        self,
        task: Callable[[Progress], Result],
        on_finished: WorkerCallback = lambda _: None,
        on_updated: WorkerCallback = lambda _: None,
        pool: QThreadPool | None = None,
    ) -> None:
        super().__init__(SignalsClass=_TaskSignals)
        self.signals: Any
        self._task, self._on_finished, self._on_updated = task, on_finished, on_updated
        self.future: Future[Result] = Future()
        self.warnings: list[str] = []
        self.stage, self.percent = "Starting", 0
        self.previews: deque[Any] = deque(maxlen=1)
        self.warned.connect(self._record_warning)
        self.signals.updated.connect(self._notify_updated)
        self.signals.finished.connect(self._notify_finished)
        self.setAutoDelete(False)  # PyQt would not call the slots of a deleted runnable
        active_workers.add(self)
        (pool or get_thread_pool()).start(self)

    def work(self) -> None:
        # The outcome is stored, because superqt emits no `returned` signal after `quit`, and a
        # save that completes despite a late cancellation must still be reported.
        with _current_worker.set(self):
            try:
                self.future.set_result(self._task(self._report_progress))
            except Exception as error:
                traceback.clear_frames(error.__traceback__)  # they hold the solver's arrays
                self.future.set_exception(error)

    def _report_progress(self, stage: str, fraction: float) -> None:
        if self.abort_requested or not threading.main_thread().is_alive():
            raise CancelledError
        # Each signal takes the GIL from this thread, so emit only visible changes.
        if (state := (stage, round(100 * fraction))) != (self.stage, self.percent):
            self.stage, self.percent = state
            self.updated.emit()

    def _record_warning(self, showwarning_arguments: tuple[Any, ...]) -> None:
        message, category, *_ = showwarning_arguments
        if not issubclass(category, _DEVELOPER_WARNINGS) and str(message) not in self.warnings:
            self.warnings.append(str(message))

    def _notify_updated(self) -> None:
        if not self.future.done():
            self._on_updated(self)

    def _notify_finished(self) -> None:
        active_workers.discard(self)
        self._on_finished(self)


class _CompileListener(event.Listener):
    """Refresh the status lines while numba compiles, since no task reports progress then."""

    def on_start(self, _: event.Event) -> None:
        for worker in list(active_workers):
            worker.updated.emit()

    on_end = on_start


event.register("numba:compile", _CompileListener())  # type: ignore[no-untyped-call]
