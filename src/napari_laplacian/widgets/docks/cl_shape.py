"""The CL-Shape dock: find one object by its shape."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer, Points, Shapes

from ...jobs.frames.frame import FrameOutputs
from ...jobs.job import Job
from ...jobs.measurements import summarize_sizes
from ...jobs.methods.cl_shape import FIND_SHAPE, FITTED_SHAPE, HINT, REFINE_MASK
from ...jobs.methods.shape_model_store import load_shape_model
from ...jobs.output import JobOutput
from ...jobs.sources import PointSet, Source
from ...methods.cl_shape.segmentation import MIN_SUPPORT, CLShapeResult
from ..controls.file_dialogs import MODEL_FILTERS, ask_open_path
from ..controls.job_form import JobForm
from ..controls.layer_selector import InputSelector
from ..controls.layout import create_row
from ..controls.model_selector import ModelComboBox
from ..execution.solve_controller import Outputs
from ..execution.warm_up import start_warm_up
from ..execution.worker import post_preview
from ..layers.active_tool import activate_layer
from ..layers.annotation_layer import add_box_layer
from ..layers.conversion import get_layer_geometry, get_layer_source
from ..layers.fitted_shape import show_fitted_shape, warm_up_shapes_layer
from ..layers.results import ResultLayers
from ..layers.roles import LayerRole, get_role
from .actions.commit import CommitAction
from .method_base import MethodWidget


class _HintSelector(InputSelector):
    """Read each shape as corner points that share a value, which is how a recipe stores it."""

    def read_source(self) -> Source:
        layer = self.box.layer
        if isinstance(layer, Points):
            return get_layer_source(layer, "value" if "value" in layer.features else None)
        corners = np.concatenate([np.empty((0, layer.ndim)), *layer.data])
        shape_ids = np.repeat(np.arange(1, layer.nshapes + 1), list(map(len, layer.data)))
        return PointSet(corners, get_layer_geometry(layer), shape_ids)


class CLShapeWidget(MethodWidget):
    initial_status = "Choose an image and a model, and press Run. To say where, press Point at it."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self._frame_supports: list[float] = []
        # A result's job keeps the callback, which therefore must not refer to the widget.
        callback = partial(_record_iteration, self._frame_supports)
        methods = [replace(item, iteration_callback=callback) for item in (FIND_SHAPE, REFINE_MASK)]
        self._hint = _HintSelector(napari_viewer, HINT, (Points, Shapes))
        tooltip = "The shape to find. Make a model with Layers ▸ Segment ▸ Train shape model."
        self._model_box = ModelComboBox(napari_viewer, label="Model", tooltip=tooltip)
        form = JobForm(napari_viewer, methods, {HINT: self._hint}, {"model": self._model_box})
        super().__init__(form, "CL-Shape")
        create_button = self.runner.create_button
        self.open_button = create_button("Open model…", "Choose a model file.", self._open_model)
        text = "Click in the object, then press Run."
        self.point_button = create_button(
            "Point at it", text, partial(self._add_hint, Points, text)
        )
        text = "Drag a box around the object, then press Run."
        self.box_button = create_button("Box it", text, partial(self._add_hint, Shapes, text))
        self.input_tools.append(create_row(self.open_button, self.point_button, self.box_button))
        self.commit = CommitAction(self.solver, lambda _: ["Mark the next object, and press Run."])
        self.result_tools.append(create_row(self.commit.button, self.commit.target))
        self.runner.cancel_button.tooltip = "Stop at the displayed iteration."
        self.solver.started.connect(lambda: self._frame_supports.clear())
        for control in (form.method_box, self._model_box):
            control.changed.connect(self._update_tools)
        self._update_tools()
        self.cleanups.callback(self._model_box.registry.added.disconnect, self._model_box.on_added)
        start_warm_up(warm_up_shapes_layer)

    def show_outputs(self, job: Job, layers: ResultLayers, outputs: Outputs) -> list[str]:
        rasters = dict(outputs)
        shape = rasters.pop(FITTED_SHAPE, None)
        messages = layers.show_outputs(rasters)
        show_fitted_shape(layers, shape.raster if shape else None, job.axes.spatial_axes)
        return messages

    def describe_results(self, job: Job, outputs: Outputs) -> list[str]:
        supports = np.array(self._frame_supports)
        if len(supports) == 1:
            verb = "supports" if supports[0] >= MIN_SUPPORT else "does not support"
            messages = summarize_sizes(outputs["labels"].size_table or {})
            messages.append(f"The image {verb} this outline (support {supports[0]:.2f}).")
        else:
            messages = [
                f"The image supports the outline in {np.sum(supports >= MIN_SUPPORT)} of "
                f"{len(supports)} frames (support {supports.min():.2f} to {supports.max():.2f})."
            ]
        if FITTED_SHAPE in outputs and len(job.layout.frame_axes) > self.viewer.dims.ndisplay:
            messages.append("The fitted shape shows in the 3-D view.")
        return messages

    def _update_tools(self) -> None:
        self.input_tools.visible = uses_model = self.form.method == FIND_SHAPE
        if uses_model:
            self.form.get_control("model_radius").enabled = self._model_box.value is None

    def _open_model(self) -> None:
        if path := ask_open_path("Open model", MODEL_FILTERS):
            model = load_shape_model(path)
            self._model_box.registry.add_model(path)
            self.runner.set_status(f"Opened a {model.ndim}-D model.")

    def _add_hint(self, layer_type: type[Layer], instruction: str) -> None:
        """Activate a hint layer of `layer_type`, and hide the previous one."""

        def is_usable(layer: Any) -> bool:
            # A point added to the corners of a recipe's box would become one more corner.
            return isinstance(layer, layer_type) and "value" not in layer.features

        if not is_usable(current := self._hint.box.layer):
            if current is not None:
                current.visible = False
            hints = (layer for layer in self.viewer.layers if get_role(layer) == LayerRole.HINT)
            layer = next(filter(is_usable, hints), None) or self._add_hint_layer(layer_type)
            self._hint.assign_layer(layer)
        activate_layer(self.viewer, self._hint.box.layer)
        self.runner.set_status(instruction)

    def _add_hint_layer(self, layer_type: type[Layer]) -> Layer:
        if layer_type is Points:
            return self.form.image.add_points_layer("hint point")
        image, axes = self.form.image.read_image()
        return add_box_layer(self.viewer, axes.make_empty_overlay(image), "hint box", "cyan")


def _record_iteration(supports: list[float], result: CLShapeResult, outputs: FrameOutputs) -> None:
    """Keep the latest support of each frame, and preview the iteration. Runs in the worker."""
    if result.iteration > 1:
        del supports[-1:]
    supports.append(result.support)
    post_preview(partial(_make_preview, outputs))


def _make_preview(outputs: FrameOutputs, job: Job) -> Outputs:
    labels: Any = outputs["labels"][1]
    if labels.shape != job.axes.get_grid(job.image)[0]:
        return {}  # only one frame or region of the image
    return {
        name: JobOutput(kind, job.axes.make_overlay(array, job.image))
        for name, (kind, array) in outputs.items()
    }
