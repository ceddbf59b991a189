"""Write a file in a worker of its own, so that a new stroke does not cancel the save."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import ProgressBar, PushButton
from napari.utils.notifications import show_error
from qtpy.QtCore import QCoreApplication

from ...core.progress import Progress
from ..controls.layout import create_row
from .task_runner import TaskRunner
from .worker import TaskWorker


class BackgroundSaver:
    """Show `widget` while a file is written, and then the outcome on the runner's status line."""

    def __init__(self, runner: TaskRunner) -> None:
        self._runner = runner
        self._worker: TaskWorker[object] | None = None
        self._file_name = self._note = ""
        self._is_dock_closed = False
        self._progress_bar = ProgressBar(min=0, max=100)
        self.cancel_button = PushButton(text="Stop saving", tooltip="Leave every file unchanged.")
        self.cancel_button.clicked.connect(self._cancel_save)
        self.widget = create_row(self._progress_bar, self.cancel_button)
        self.widget.visible = False
        self.widget.native.destroyed.connect(self.on_dock_closed)

    def start_save(self, path: Path, write: Callable[[Progress], object], note: str = "") -> None:
        if self._worker is not None:
            raise ValueError(f"{self._file_name} is still being saved. Try again when it is done.")
        self._file_name, self._note = path.name, note
        self._worker = TaskWorker(write, self._on_finished, self._on_updated)
        if app := QCoreApplication.instance():  # quitting napari must not lose the file
            app.aboutToQuit.connect(self._worker.future.exception)  # blocks until it is done
        self._progress_bar.value, self.widget.visible = 0, True
        self._runner.set_status(f"Saving {path.name}…")

    def on_dock_closed(self) -> None:
        """Let the save continue, and report a failure through napari's notifications."""
        self._is_dock_closed = True

    def _cancel_save(self) -> None:
        if self._worker is not None:
            self._worker.quit()

    def _on_updated(self, worker: TaskWorker[object]) -> None:
        if not self._is_dock_closed:
            self._progress_bar.value = worker.percent

    def _on_finished(self, worker: TaskWorker[object]) -> None:
        self._worker, error = None, worker.future.exception()
        failure = f"{self._file_name} was not saved."
        if app := QCoreApplication.instance():
            app.aboutToQuit.disconnect(worker.future.exception)
        if self._is_dock_closed:
            if error is not None and not worker.abort_requested:
                show_error(f"{failure} {error}")
            return
        self.widget.visible = False
        with self._runner.report_errors():
            if error is not None:
                raise OSError(failure) if worker.abort_requested else error
            messages = filter(None, [f"Saved {self._file_name}.", self._note, *worker.warnings])
            self._runner.set_status(" ".join(messages), is_warning=bool(worker.warnings))
