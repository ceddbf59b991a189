"""The Split objects dock, which splits all objects or a clicked one, or merges two, in place."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import RadioButtons
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from ...core.progress import Progress
from ...jobs import split_edit
from ...jobs.axes import Axes
from ...jobs.job import Job
from ...jobs.measurements import measure_label_sizes
from ...jobs.methods.split_objects import GUIDE_IMAGE, SPLIT_OBJECTS
from ..contributions.writers import save_labels_in_background
from ..controls.image_selector import ImageSelector
from ..controls.layer_selector import LayerComboBox
from ..controls.layout import create_collapse_button, create_column, create_row
from ..controls.parameter_controls import create_control, read_control
from ..execution.warm_up import start_warm_up
from ..layers import label_edits
from ..layers.conversion import get_layer_raster
from ..layers.roles import LayerRole, get_role, is_result, is_stale
from .actions.recipes import export_label_sizes
from .base import DockWidget

IDLE, SPLIT, MERGE = "does nothing", "splits an object", "merges two objects"
_PROMPTS = {
    IDLE: "Press Split all, or choose what a click does.",
    SPLIT: "Click an object to split it.",
    MERGE: "Click the object that keeps its id, then the object to merge into it.",
}


class SplitWidget(DockWidget):
    """Runs the job of the `split` command, and writes its changes as one undo step."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        viewer, runner = self.viewer, self.runner
        self.objects = ImageSelector(viewer, Labels, "The mask or labels to edit in place.")
        self.image = LayerComboBox(viewer, (Image,), label="Image", tooltip=GUIDE_IMAGE.help)
        parameters = SPLIT_OBJECTS.parameters
        self.controls = {name: create_control(parameters[name]) for name in parameters}
        tooltip = "A clicked object is split even if it has no neck. Dragging still pans."
        self.click_mode = RadioButtons(list(_PROMPTS), label="A click", tooltip=tooltip)
        self.click_mode.value = IDLE
        runner.run_button.text = "Split all"
        runner.run_button.tooltip = "Split every object that has a neck, in every frame."
        self.undo_button = runner.create_button("Undo", "Undo the last edit.", self._undo_edit)
        self.save_button = runner.create_button(
            "Save labels…", "Save the labels with their geometry.", self._save_labels
        )
        self.export_button = runner.create_button(
            "Export CSV…", "Save the size of each object, in physical units.", self._export_sizes
        )
        runner.buttons.append(self.undo_button)
        neck, *advanced_controls = self.controls.values()
        neck.native.setSingleStep(0.01)
        advanced = create_column(*advanced_controls, labels=True)
        collapse_button = create_collapse_button(advanced, "Show the advanced settings.")
        rows = self.objects.box, self.image, self.objects.axes_edit, self.objects.voxel_size
        form = create_column(*rows, neck, self.click_mode, labels=True)
        self._merge_target: split_edit.PixelIndex | None = None  # the first click of a merge
        mouse_callback = label_edits.make_click_callback(self._on_click)
        viewer.mouse_drag_callbacks.append(mouse_callback)
        self.cleanups.callback(lambda: viewer.mouse_drag_callbacks.remove(mouse_callback))
        self.objects.box.changed.connect(self._reset_state)
        self.objects.voxel_size.native.editingFinished.connect(self._on_voxel_size_edited)
        self.click_mode.changed.connect(self._on_click_mode_changed)
        runner.connect_button(runner.run_button, self.split_all)
        for layer in [*viewer.layers.selection, *reversed(viewer.layers)]:
            self.on_layer_inserted(layer)  # the selected or topmost layer has priority
        footer = [runner.buttons, create_row(self.save_button, self.export_button)]
        self.set_contents(create_column(form, collapse_button, advanced), footer)
        self._reset_state()
        start_warm_up(SPLIT_OBJECTS.warm_up_kernels)

    def read_job(self) -> Job:
        """Return the job that the controls describe. Each channel of the labels is a frame."""
        self._prepare_layer()
        (labels, axes), image = self.objects.read_image(), self.image.layer
        inputs = {} if image is None else {GUIDE_IMAGE.name: get_layer_raster(image)}
        settings = {name: read_control(control) for name, control in self.controls.items()}
        return Job(SPLIT_OBJECTS, labels, Axes(axes.letters.replace("C", "T")), inputs, settings)

    def split_all(self) -> None:
        self._start_split(partial(split_edit.compute_split_edit, self.read_job()))

    def on_layer_inserted(self, layer: Layer) -> None:
        if isinstance(layer, Labels) and self.objects.box.layer is None:
            if get_role(layer) != LayerRole.SEEDS and not is_stale(layer):
                self.objects.box.select_layer(layer)
        elif isinstance(layer, Image) and self.image.layer is None and not is_result(layer):
            self.image.select_layer(layer)

    def on_layer_removing(self, layer: Layer) -> None:
        for box in (self.objects.box, self.image):
            if layer == box.layer:
                box.value = None
                self.runner.stop_task(f"“{layer.name}” was deleted, and is no longer used.")

    def refresh_layer_choices(self) -> None:
        for box in (self.objects.box, self.image):  # resetting the radio buttons would click them
            box.reset_choices()

    def _prepare_layer(self) -> Labels:
        """Validate the selected Labels layer, apply the typed voxel size, and return the layer."""
        if (layer := self.objects.box.layer) is None:
            raise ValueError(
                "Choose a Labels layer. If the mask opened as an image, right-click it in the "
                "layer list and choose Convert to Labels."
            )
        if layer.multiscale:
            raise ValueError(f"napari cannot edit the multiscale “{layer.name}”. Open one level.")
        self.objects.apply_voxel_size([self.image.layer])
        return layer

    def _undo_edit(self) -> None:
        layer = self._prepare_layer()
        self._reset_state()
        layer.undo()

    def _save_labels(self) -> None:
        save_labels_in_background(self.viewer, self._prepare_layer(), self.saver)

    def _export_sizes(self) -> None:
        name = self._prepare_layer().name
        measure_sizes = partial(measure_label_sizes, *self.objects.read_image())
        export_label_sizes(measure_sizes, name, self.saver)

    def _on_click(self, event: Any) -> None:
        active_layer = self.viewer.layers.selection.active
        is_tool_active = active_layer is not None and active_layer.mode != "pan_zoom"
        if self.click_mode.value == IDLE or is_tool_active or self.runner.is_busy:
            return
        with self.runner.report_errors():
            job, layer = self.read_job(), self.objects.box.layer
            if not layer.visible:
                raise ValueError(f"“{layer.name}” is hidden. Show it, or choose another layer.")
            pixel = label_edits.find_clicked_pixel(layer, event)
            if self.click_mode.value == SPLIT:
                self._start_split(partial(split_edit.split_object_at, job, pixel))
            else:
                self.runner.set_status(self._advance_merge(job, layer, pixel))

    def _start_split(self, compute_edit: Callable[[Progress], split_edit.SplitEdit]) -> None:
        layer = self.objects.box.layer
        data, self._merge_target = layer.data, None

        def write_edit(edit: split_edit.SplitEdit) -> list[str]:
            if layer.data is not data:
                raise ValueError(f"The data of “{layer.name}” was replaced, so nothing was split.")
            self.viewer.layers.selection.active = layer  # Ctrl+Z acts on the active layer
            return label_edits.write_split(layer, edit)

        self.runner.start_task(compute_edit, write_edit)

    def _advance_merge(self, job: Job, layer: Labels, pixel: split_edit.PixelIndex) -> str:
        """Handle the first or second click of a merge, and return the status message."""
        clicked_id = int(layer.data[pixel])
        target_id = 0 if self._merge_target is None else int(layer.data[self._merge_target])
        self._merge_target = pixel if target_id == 0 else None
        if target_id == 0:
            return f"Object {clicked_id} keeps its id. Click the object to merge into it."
        if target_id == clicked_id:
            return f"Both clicks were on id {target_id}. {_PROMPTS[MERGE]}"
        pixels = split_edit.find_object_pixels(job, pixel)
        ids = np.full(pixels.shape[1], target_id, layer.data.dtype)
        messages = label_edits.write_label_ids(layer, pixels, ids)
        self.viewer.layers.selection.active = layer
        return " ".join([f"Merged object {clicked_id} into {target_id}.", *messages])

    def _reset_state(self) -> None:
        self._merge_target = None
        self.runner.stop_task(_PROMPTS[self.click_mode.value])

    def _on_click_mode_changed(self) -> None:
        self._merge_target = None
        self.runner.set_status(_PROMPTS[self.click_mode.value])
        if self.click_mode.value != IDLE and (layer := self.objects.box.layer) is not None:
            self.viewer.layers.selection.active = layer
            layer.mode = "pan_zoom"

    def _on_voxel_size_edited(self) -> None:
        with self.runner.report_errors():
            if self.objects.apply_voxel_size([self.image.layer]):
                self._reset_state()
