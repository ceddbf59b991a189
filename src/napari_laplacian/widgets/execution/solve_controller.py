"""Solve the job of a form in the background: previews first, then the final outputs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from magicgui.widgets import PushButton
from napari.layers import Image, Labels
from psygnal import Signal

from ...core.label_arrays import take_snapshot
from ...core.progress import Progress
from ...jobs.axes import FrameIndex
from ...jobs.cut_selection import CutSelection
from ...jobs.frames.frame import EmptyInputError
from ...jobs.job import Job
from ...jobs.output import JobOutput
from ...jobs.session import InteractiveSession, ViewState
from ...jobs.sources import Raster
from ..controls.job_form import JobForm
from ..layers.results import ResultLayers
from ..layers.roles import is_preview, is_stale
from .solve_on_stroke import LiveSolveTrigger
from .task_runner import Action, TaskRunner
from .worker import post_preview

type Outputs = dict[str, JobOutput]
type OutputHandler = Callable[[Job, ResultLayers, Outputs], list[str]]
"""Writes outputs to layers, and returns messages for the status line."""


class SolveController:
    """Run the job of `form` on `runner`, and pass its outputs to `on_preview` and `on_result`.

    `name_prefix` separates the result layers from those of other docks. A running method may
    call `post_preview` with a function that takes the job and returns outputs.
    """

    started = Signal()

    def __init__(
        self,
        form: JobForm,
        runner: TaskRunner,
        name_prefix: str,
        on_preview: OutputHandler,
        on_result: OutputHandler,
    ) -> None:
        self.form, self.runner, self._name_prefix = form, runner, name_prefix
        self._on_preview, self._on_result = on_preview, on_result
        self.session = InteractiveSession()
        self.live = LiveSolveTrigger(form, self.session)

    def start_solve(self, cut_selections: Mapping[FrameIndex, CutSelection] | None = None) -> None:
        """Start a solve, or raise if the form is invalid. A recipe may give `cut_selections`."""
        try:
            self.form.select_image_for_points()
            job = self.form.read_job()
            if not (is_live := self.live.is_enabled and not cut_selections):
                job = snapshot_inputs(replace(job, choices=cut_selections or {}))
            self._start_stages(job, is_live=is_live)
        except Exception:
            self.runner.stop_task("")  # a running solve no longer matches the form
            raise
        finally:
            self.live.mark_up_to_date()

    def create_result_button(self, text: str, tooltip: str, action: Action) -> PushButton:
        """Create a button whose `action` waits until the result of the latest stroke is shown."""

        def call_when_solved() -> None:
            self.live.solve_if_outdated()
            self.runner.call_when_done(action)

        return self.runner.create_button(text, tooltip, call_when_solved)

    def get_result_layers(self, image: Image | None = None) -> ResultLayers:
        """Return the result layers of the selected inputs on `image` or the selected image."""
        form, image, prefix = self.form, image or self.form.image.box.layer, self._name_prefix
        required = (form.inputs[spec].box.layer for spec in form.method.inputs if spec.required)
        group_id = prefix, *(str(layer.unique_id) for layer in [image, *filter(None, required)])
        return ResultLayers(form.viewer, image, form.input_layers, prefix, group_id)

    def find_labels(self) -> Labels | None:
        """Return the current labels result, which may be a preview."""
        layer = self.form.image.box.layer and self.get_result_layers().find_layer("labels")
        return layer if isinstance(layer, Labels) and not is_stale(layer) else None

    def get_final_labels(self) -> Labels:
        if (layer := self.find_labels()) is None:
            raise ValueError("There are no labels yet. Press Run first.")
        if is_preview(layer):
            raise ValueError(f"“{layer.name}” is only a preview. Press Run to finish it.")
        return layer

    def _start_stages(self, job: Job, *, is_live: bool) -> None:
        """In live mode, preview the displayed slice first, and copy the inputs in the worker."""
        result_layers, input_layers = self.get_result_layers(), self.form.layers
        session = self.session
        preview_messages: list[str] = []

        def show_preview(make_outputs: Callable[[Job], Outputs]) -> None:
            if outputs := make_outputs(job):
                preview_messages.extend(self._on_preview(job, result_layers, outputs))

        def solve_job(progress: Progress) -> tuple[Job, Outputs | EmptyInputError]:
            snapshot = snapshot_inputs(job) if is_live else job
            try:
                outputs = session.run_job(snapshot, progress, _post_coarse_outputs)
            except EmptyInputError as error:
                return snapshot, error
            for output in outputs.values():  # fill these caches off the main thread
                _ = output.size_table, output.checksum
            return snapshot, outputs

        def show_result(result: tuple[Job, Outputs | EmptyInputError]) -> list[str]:
            snapshot, outputs = result
            if not isinstance(outputs, EmptyInputError):
                return [*self._on_result(snapshot, result_layers, outputs), *preview_messages]
            if is_live and snapshot.layout.covers_image:  # the seeds of the result were erased
                result_layers.mark_others_stale([])
            raise outputs

        def start_full_solve(preview: Outputs) -> list[str]:
            show_preview(lambda _: preview)
            self.runner.start_task(solve_job, show_result, show_preview, input_layers)
            return []

        self.started.emit()
        if is_live:
            dims = self.form.viewer.dims
            view = ViewState(dims.point, tuple(axis - dims.ndim for axis in dims.displayed))
            compute_preview = partial(session.compute_preview, job, view)
            self.runner.start_task(compute_preview, start_full_solve, input_layers=input_layers)
        else:
            start_full_solve({})


def _post_coarse_outputs(outputs: Outputs) -> None:
    post_preview(lambda _: outputs)


def snapshot_inputs(job: Job) -> Job:
    """Return `job` with copies of its raster inputs, which later strokes cannot change."""
    copies = {
        name: replace(source, data=take_snapshot(source.data))
        for name, source in job.inputs.items()
        if isinstance(source, Raster)
    }
    return replace(job, inputs={**job.inputs, **copies})
