"""Run one background task at a time, with Run and Cancel buttons, progress bar and status line."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from magicgui.widgets import Label, ProgressBar, PushButton
from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSizePolicy

from ...core.progress import Progress
from ...jit.compile_status import get_displayed_stage
from ..controls.layout import create_row
from .worker import TaskWorker

type Action = Callable[[], None]
type ResultHandler = Callable[[Any], Sequence[str]]
"""Takes a result or a preview on the main thread, and returns messages for the status line."""

_WARNING_STYLE = "color: #e07b1a"  # legible on napari's dark and light themes


class TaskRunner:
    """Show the progress of a task, and pass its result to a handler on the main thread."""

    def __init__(self) -> None:
        self.run_button = PushButton(text="Run", tooltip="Compute the result in the background.")
        self.run_button.native.setStyleSheet("font-weight: bold")
        self.cancel_button = PushButton(text="Cancel", tooltip="Stop. Any preview stays visible.")
        self.cancel_button.clicked.connect(lambda: self.stop_task("Canceled."))
        self.buttons = create_row(self.run_button, self.cancel_button)
        self.buttons.native.destroyed.connect(self._cancel_task)
        self.progress_bar = ProgressBar(min=0, max=100)
        self.status_label = Label()
        label = self.status_label.native
        label.setTextFormat(Qt.TextFormat.PlainText)
        label.setWordWrap(True)
        label.setAlignment(Qt.AlignmentFlag.AlignTop)
        label.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._worker: TaskWorker[Any] | None = None
        self._pending_action: Action | None = None
        self.stop_task("")

    @property
    def is_busy(self) -> bool:
        return self._worker is not None

    def create_button(self, text: str, tooltip: str, action: Action) -> PushButton:
        """Create a button that reports the errors of `action` on the status line."""
        button = PushButton(text=text, tooltip=tooltip)
        self.connect_button(button, action)
        return button

    def connect_button(self, button: PushButton, action: Action) -> None:
        """Call `action` on each click, and report its errors on the status line."""
        button.clicked.connect(self.report_errors()(action))

    def start_task(
        self,
        task: Callable[[Progress], Any],
        on_result: ResultHandler,
        on_preview: Callable[[Any], object] = lambda _: None,
        input_layers: Collection[Layer] = (),
    ) -> TaskWorker[Any]:
        """Start `task` in place of any running one. `on_result` may start a follow-up task."""
        self._cancel_task()
        callbacks = partial(self._on_finished, on_result), partial(self._on_updated, on_preview)
        self._worker, self.input_layers = TaskWorker(task, *callbacks), input_layers
        self._update_controls()
        self.set_status("Starting…")
        return self._worker

    def call_when_done(self, action: Action) -> None:
        """Call `action` now, or after the running task and its follow-up tasks have succeeded."""
        if self.is_busy:
            self._pending_action = action
        else:
            self.report_errors()(action)()

    def stop_task(self, reason: str) -> None:
        """Cancel any running task, discard its result and show `reason`."""
        self._cancel_task()
        self._update_controls()
        self.set_status(reason)

    def set_status(self, text: str, *, is_warning: bool = False) -> None:
        self.status_label.value = text
        if (style := _WARNING_STYLE * is_warning) != self.status_label.native.styleSheet():
            self.status_label.native.setStyleSheet(style)

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Catch any exception in the block, and show it on the status line."""
        try:
            yield
        except (ValueError, TypeError, OSError) as error:
            self.set_status(str(error), is_warning=True)
        except Exception as error:
            logging.getLogger(__name__).exception("The task failed")
            self.set_status(f"{type(error).__name__}: {error}", is_warning=True)

    def _cancel_task(self) -> None:
        if self._worker is not None:
            self._worker.quit()
        self._worker, self._pending_action, self.input_layers = None, None, ()

    def _update_controls(self) -> None:
        self.run_button.enabled = not self.is_busy
        self.cancel_button.enabled = self.progress_bar.visible = self.is_busy
        self.progress_bar.value = 0

    def _on_updated(self, on_preview: Callable[[Any], object], worker: TaskWorker[Any]) -> None:
        if worker is not self._worker:
            return
        self.progress_bar.value = worker.percent
        self.set_status(f"{get_displayed_stage(worker.stage)}…")
        if worker.previews:
            with self.report_errors():
                on_preview(worker.previews.pop())

    def _on_finished(self, on_result: ResultHandler, worker: TaskWorker[Any]) -> None:
        if worker is not self._worker:
            return
        pending_action = self._pending_action
        self._cancel_task()
        with self.report_errors():
            if (error := worker.future.exception()) is not None:
                error.args = (" ".join([str(error), *worker.warnings]),)
            messages = ["Done.", *on_result(worker.future.result()), *worker.warnings]
            if not self.is_busy:
                self.set_status(" ".join(messages), is_warning=bool(worker.warnings))
            if pending_action is not None:
                self._update_controls()  # the action may block in a file dialog
                self.call_when_done(pending_action)
        self._update_controls()
