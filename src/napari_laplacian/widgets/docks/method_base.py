"""The base class of the docks that run a `Job`: a form, a solve controller and their buttons."""

from napari.layers import Image, Labels, Layer

from ...jobs.job import Job
from ..contributions.writers import save_labels_in_background
from ..controls.image_selector import OBLIQUE_WARNING
from ..controls.job_form import JobForm
from ..controls.layout import create_column
from ..execution.solve_controller import Outputs, SolveController
from ..execution.warm_up import preload_modules, start_warm_up
from ..layers.active_tool import activate_layer
from ..layers.conversion import get_layer_raster
from ..layers.results import ResultLayers
from .actions.commit import CommitAction
from .actions.recipes import RecipeActions
from .base import DockWidget


class MethodWidget(DockWidget):
    """Lay out `form`, `input_tools`, the Run button and `result_tools` from top to bottom.

    `name_prefix` separates the result layers from those of other docks.
    """

    initial_status = "Choose an image, and press Run."
    commit: CommitAction | None = None

    def __init__(self, form: JobForm, name_prefix: str = "") -> None:
        super().__init__(form.viewer)
        self.form, runner = form, self.runner
        self.solver = SolveController(
            form, runner, name_prefix, self.show_outputs, self.show_results
        )
        self.recipes = RecipeActions(self.solver, self.saver, self.get_labels_to_save)
        self.input_tools, self.result_tools = create_column(), create_column()
        tooltip = "Save the result, or the committed objects, with their geometry."
        self.save_button = self.solver.create_result_button(
            "Save labels…", tooltip, self._save_labels
        )
        runner.buttons.insert(0, self.solver.live.checkbox)
        runner.buttons.append(self.save_button)
        footer = [self.input_tools, runner.buttons, self.result_tools]
        self.set_contents(create_column(form.widget, self.recipes.widget), footer)
        runner.run_button.clicked.connect(self.solver.session.clear_frame_cache)
        runner.run_button.clicked.connect(self.request_solve)
        self.solver.live.solve_requested.connect(self.request_solve)
        self.cleanups.callback(self.solver.live.disconnect_events)
        form.method_box.changed.connect(self._warm_up_method)
        runner.connect_button(form.image.bounds.draw_button, self._draw_box)
        form.image.voxel_size.native.editingFinished.connect(self._on_voxel_size_edited)
        preload_modules("pandas")  # napari imports it for its first Labels layer
        self._warm_up_method()
        runner.set_status(self.initial_status)

    def request_solve(self) -> None:
        """Handle the Run button and, in live mode, each stroke."""
        with self.runner.report_errors():
            self.solver.start_solve()

    def show_outputs(self, job: Job, layers: ResultLayers, outputs: Outputs) -> list[str]:
        """Write a preview or the final outputs to `layers`, and return status messages."""
        return layers.show_outputs(outputs)

    def show_results(self, job: Job, layers: ResultLayers, outputs: Outputs) -> list[str]:
        """Replace the results of the previous job with `outputs`, and return status messages."""
        layers.mark_others_stale(outputs)
        messages = [f"Processed only a region: {job.region}."] if str(job.region) else []
        messages += filter(None, {output.route_summary for output in outputs.values()})
        messages += self.describe_results(job, outputs)
        return [*messages, *self.show_outputs(job, layers, outputs)]

    def describe_results(self, job: Job, outputs: Outputs) -> list[str]:
        """Return the method's own status messages for a finished job."""
        return []

    def get_labels_to_save(self) -> Labels:
        """Return the result or, once it is committed, the layer of committed objects.

        napari's own Save would write the active layer, which is the seeds.
        """
        if self.commit and self.commit.target.layer and self.solver.find_labels() is None:
            return self.commit.target.layer
        return self.solver.get_final_labels()

    def start_annotation(self, layer: Layer, instruction: str) -> None:
        """Activate the drawing tool of `layer`, and show `instruction`."""
        activate_layer(self.viewer, layer)
        is_oblique = self.form.image.is_oblique()
        status = OBLIQUE_WARNING if is_oblique else instruction
        self.runner.set_status(status, is_warning=is_oblique)

    def on_layer_inserted(self, layer: Layer) -> None:
        self.form.preselect_layer(layer)

    def on_layer_removing(self, layer: Layer) -> None:
        if is_selected := layer in self.form.layers:
            self.solver.live.checkbox.value = False
        if layer in self.runner.input_layers:
            self.runner.stop_task(f"Stopped, because “{layer.name}” was deleted.")
        elif is_selected and not self.runner.is_busy:
            self.runner.set_status(f"“{layer.name}” was deleted, and is no longer used.")
        if isinstance(layer, Image | Labels):
            self.solver.session.release_raster(get_layer_raster(layer))

    def refresh_layer_choices(self) -> None:
        super().refresh_layer_choices()
        self.result_tools.reset_choices()
        self.form.image.update_rows()

    def _save_labels(self) -> None:
        save_labels_in_background(self.viewer, self.get_labels_to_save(), self.saver)

    def _warm_up_method(self) -> None:
        start_warm_up(self.form.method.warm_up_kernels)

    def _draw_box(self) -> None:
        image, _ = self.form.image.read_image()
        activate_layer(self.viewer, self.form.image.bounds.ensure_layer(image))
        self.runner.set_status("Drag a rectangle around the region of interest.")

    def _on_voxel_size_edited(self) -> None:
        with self.runner.report_errors():
            if self.form.image.apply_voxel_size(self.form.input_layers):
                self.runner.stop_task("The voxel size has changed. Press Run to use it.")
