"""The Dirichlet dock: segment from seeds or slices, interpolate, fill holes and smooth."""

from magicgui.widgets import CheckBox
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from ...core.chunks import find_nonzero_pixels
from ...jobs.dirichlet import SEEDS, SEGMENT
from ...jobs.job import Job
from ...jobs.measurements import summarize_sizes
from ...jobs.methods.interpolation import FILL_HOLES, INTERPOLATE_VALUES, SMOOTH
from ...jobs.methods.slice_interpolation import FILL_SLICES, SLICES
from ..controls.job_form import JobForm
from ..controls.layout import create_row
from ..execution.solve_controller import Outputs
from ..layers.label_edits import set_pixels
from .actions.commit import CommitAction
from .actions.seed_brush import SeedBrush, get_background_label
from .method_base import MethodWidget

_METHODS = SEGMENT, FILL_SLICES, INTERPOLATE_VALUES, FILL_HOLES, SMOOTH
_MIN_RELATIVE_ZOOM = 2.5  # relative to the zoom that fits the image; it singles out one position


class DirichletWidget(MethodWidget):
    initial_status = "Mark the background and each object on a seeds layer, and press Run."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(JobForm(napari_viewer, _METHODS))
        self.uncertainty_button = self.solver.create_result_button(
            "Least sure (U)",
            "Go to the most uncertain point of the result. One more stroke helps most there.",
            self._show_most_uncertain_point,
        )
        self.commit = CommitAction(self.solver, self._clear_strokes)
        self.commit.button.text = "Commit (C) to"
        buttons = {"U": self.uncertainty_button, "C": self.commit.button}
        self.brush = SeedBrush(self.solver, self.request_solve, buttons)
        self.cleanups.callback(self.brush.unbind_shortcuts)
        tooltip = "Add a layer over the image, and activate the brush."
        self.slices_button = self.runner.create_button(
            "New layer for slices", tooltip, self._add_slices_layer
        )
        self.clear_strokes_checkbox = CheckBox(
            value=True,
            text="Commit clears the strokes",
            tooltip="Start each object with no seeds. Undo on the seeds layer restores them.",
        )
        self.input_tools.extend([self.brush.widget, self.slices_button])
        self.result_tools.append(
            create_row(self.uncertainty_button, self.commit.button, self.commit.target)
        )
        self.form.advanced.append(self.clear_strokes_checkbox)
        self.form.method_box.changed.connect(self._update_tools)
        self._update_tools()

    def request_solve(self) -> None:
        super().request_solve()
        form = self.form
        if form.method is SEGMENT and form.image.box.layer and not form.inputs[SEEDS].box.layer:
            text = "Choose a layer for Seeds, or press New seeds layer."
            self.runner.set_status(text, is_warning=True)

    def describe_results(self, job: Job, outputs: Outputs) -> list[str]:
        if "labels" not in outputs:
            return []
        sizes = summarize_sizes(outputs["labels"].size_table or {})
        if job.method is FILL_SLICES:
            return [*sizes, "Where it is wrong, label one more slice completely, and run again."]
        if label := job.settings["background"]:
            return [*sizes, f"Label {label} is the background, and is left empty."]
        return [*sizes, "To leave one label empty, set Background label under More settings."]

    def on_layer_inserted(self, layer: Layer) -> None:
        super().on_layer_inserted(layer)
        if layer.source.sample and isinstance(layer, Labels) and get_background_label(layer):
            # The image and seeds of a sample replace any earlier selection.
            for other in self.viewer.layers:
                if isinstance(other, Image) and other.source.sample == layer.source.sample:
                    self.form.image.box.select_layer(other)
            self.form.inputs[SEEDS].box.select_layer(layer)

    def _add_slices_layer(self) -> None:
        layer = self.form.image.add_labels_layer("slices")
        layer.opacity = 0.5
        self.form.inputs[SLICES].assign_layer(layer)
        text = "Paint every object completely on a few slices, including its first and last."
        self.start_annotation(layer, f"{text} Then press Run.")

    def _clear_strokes(self, next_label: int) -> list[str]:
        seeds = self.form.inputs[SEEDS].box.layer
        should_clear = self.form.method is SEGMENT and self.clear_strokes_checkbox.value
        if not (should_clear and isinstance(seeds, Labels) and seeds.editable):
            return []
        set_pixels(seeds, find_nonzero_pixels(seeds.data)[0].T, 0)
        self.solver.live.mark_up_to_date()
        self.brush.start_object(next_label)
        return ["Mark the next object. Undo restores the cleared strokes."]

    def _show_most_uncertain_point(self) -> None:
        self.solver.get_final_labels()  # raises if there is no final result
        if (point := self.solver.session.most_uncertain_point) is None:
            raise ValueError("Press Run first.")
        dims, camera = self.viewer.dims, self.viewer.scene.camera
        dims.set_point(range(-len(point), 0), point.tolist())
        previous_zoom = camera.zoom
        self.viewer.fit_to_view()
        camera.zoom = max(previous_zoom, _MIN_RELATIVE_ZOOM * camera.zoom)
        camera.center = tuple(dims.point[axis] for axis in dims.displayed)
        self.runner.set_status("The result is least sure at the view's center. Add a stroke there.")

    def _update_tools(self) -> None:
        method = self.form.method
        self.slices_button.visible = method is FILL_SLICES
        if method is not SEGMENT and self.runner.status_label.value == self.initial_status:
            self.runner.set_status("")
        for widget in (self.brush.widget, self.uncertainty_button, self.clear_strokes_checkbox):
            widget.visible = method is SEGMENT
        has_labels = method in (SEGMENT, FILL_SLICES)
        self.input_tools.visible = self.result_tools.visible = has_labels
        self.save_button.visible = self.recipes.export_button.visible = has_labels
