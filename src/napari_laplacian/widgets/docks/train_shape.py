"""The Train shape model dock: learn a model for CL-Shape from outlined examples."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Shapes

from ...jobs.grid import PixelGrid, transform_points
from ...jobs.methods import shape_training
from ...jobs.methods.shape_model_store import load_shape_model, store_unsaved_model
from ...jobs.methods.shape_training import TrainingResult, TrainingSource
from ...jobs.sources import Raster
from ...shapes.model import ShapeModel
from ..controls.file_dialogs import MODEL_FILTERS, ask_directory, ask_open_path, ask_save_path
from ..controls.layer_selector import LayerComboBox
from ..controls.layout import create_column, create_row
from ..controls.model_selector import get_model_registry
from ..controls.shape_mode_view import ShapeModeView
from ..execution.warm_up import MATPLOTLIB_MODULES, preload_modules
from ..layers.conversion import get_layer_geometry, get_layer_raster
from ..layers.roles import LayerRole, get_role, is_result
from .base import DockWidget

_UNITS = [("Each object", "object"), ("Each slice", "slice"), ("Each layer or file", "layer")]


class TrainShapeWidget(DockWidget):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        runner, self._models = self.runner, get_model_registry(napari_viewer)
        self.outlines = LayerComboBox(
            self.viewer, (Labels, Shapes), label="Outlines", tooltip="The layer with the examples."
        )
        tooltip = "The image of the examples. Its appearance makes the model far more reliable."
        self.image = LayerComboBox(self.viewer, (Image,), label="Image", tooltip=tooltip)
        self.example_unit = ComboBox(
            label="Examples",
            choices=_UNITS,
            tooltip="What counts as one example: each separate object; all that is labeled on one "
            "slice of a stack, which gives a 2-D model; or all that is labeled in a layer or file.",
        )
        runner.run_button.text = "Train"
        runner.run_button.tooltip = "Learn a model from the examples, in the background."
        runner.connect_button(runner.run_button, self._train_from_layers)
        self.add_button = runner.create_button(
            "Add another layer", "Keep these examples, and choose more.", self._add_source
        )
        self.clear_button = runner.create_button(
            "Start over", "Discard the layers that were kept.", self._clear_sources
        )
        tooltip = "Train on files such as a_mask.tif beside a.tif, or masks/a.tif and images/a.tif."
        directory_button = runner.create_button("From folder…", tooltip, self._train_from_files)
        runner.buttons.insert(1, directory_button)
        self.save_button = runner.create_button("Save model…", "Write a file.", self._save_model)
        self.open_button = runner.create_button(
            "Open model…", "Show a model file.", self._open_model
        )
        self.view = ShapeModeView()
        self._added_sources: dict[Any, TrainingSource] = {}
        self._model_name = ""  # of the displayed model, in the registry
        self.save_button.enabled = self.clear_button.enabled = False
        form = create_column(self.outlines, self.image, self.example_unit, labels=True)
        source_buttons = create_row(self.add_button, self.clear_button)
        footer = [runner.buttons, create_row(self.save_button, self.open_button)]
        self.outlines.changed.connect(self._select_image_for_outlines)
        self.set_contents(create_column(form, source_buttons, self.view.widget), footer)
        runner.set_status("Choose a layer with outlines of one kind of object, and press Train.")
        preload_modules(*MATPLOTLIB_MODULES)

    def on_layer_inserted(self, layer: Layer) -> None:
        may_be_outlines = get_role(layer) not in (LayerRole.SEEDS, LayerRole.RESULT)
        if isinstance(layer, Labels | Shapes) and may_be_outlines and self.outlines.layer is None:
            self.outlines.select_layer(layer)
        elif self.image.layer is None and isinstance(layer, Image):
            self._select_image_for_outlines()

    def _select_image_for_outlines(self) -> None:
        """Select the nearest overlapping image in the layer list, searching downward first."""
        if (outlines := self.outlines.layer) is None:
            return
        layers = list(self.viewer.layers)
        index = layers.index(outlines)
        images = filter(partial(_is_image_of, outlines), [*layers[index::-1], *layers[index:]])
        self.image.select_layer(next(images, None))

    def _read_sources(self) -> dict[Any, TrainingSource]:
        """Return the added sources and a snapshot of the selected one, keyed by layer id."""
        if (layer := self.outlines.layer) is None:
            return self._added_sources
        image = self.image.layer and get_layer_raster(self.image.layer)
        is_shapes = isinstance(layer, Shapes)
        labels = _rasterize_shapes(layer, image) if is_shapes else get_layer_raster(layer)
        if isinstance(labels.data, np.ndarray):
            labels = replace(labels, data=labels.data.copy())
        dims = self.viewer.dims
        slice_axis = max(dims.order[-3] - dims.ndim, -3) if dims.ndim > 2 else 0
        source = TrainingSource(layer.name, labels, image, self.example_unit.value, slice_axis)
        return self._added_sources | {layer.unique_id: source}

    def _add_source(self) -> None:
        if self.outlines.layer is None:
            raise ValueError("Choose a Labels or Shapes layer under Outlines first.")
        self._added_sources, self.clear_button.enabled = self._read_sources(), True
        self.outlines.value = self.image.value = None
        names = ", ".join(f"“{source.name}”" for source in self._added_sources.values())
        self.runner.set_status(f"Kept {names}. Choose the next layer, or press Train.")

    def _clear_sources(self) -> None:
        self._added_sources, self.clear_button.enabled = {}, False
        self.runner.set_status("No layers are kept.")

    def _train_from_layers(self) -> None:
        sources = list(self._read_sources().values())
        train = partial(shape_training.train_shape_model, sources)
        self.runner.start_task(train, lambda result: self._on_trained(sources[0].name, result))

    def _train_from_files(self) -> None:
        if directory := ask_directory("Examples"):
            train = partial(shape_training.train_from_directory, directory, self.example_unit.value)
            self.runner.start_task(train, partial(self._on_trained, Path(directory).name))

    def _on_trained(self, title: str, result: TrainingResult) -> list[str]:
        model, count = result
        self._add_model(store_unsaved_model(model), model, f"Unsaved: {title}")
        summary = f"Trained on {count} example{'s' * (count > 1)}: {_describe_model(model)}"
        return [summary, "CL-Shape now uses it. Save it to keep it."]

    def _add_model(self, name: str, model: ShapeModel, title: str = "") -> None:
        self._model_name, self.save_button.enabled = name, True
        self._models.add_model(name, title)
        self.view.show_model(model)

    def _save_model(self) -> None:
        if (path := ask_save_path("shape model", MODEL_FILTERS)) is None:
            return
        try:
            self.view.model.save(path)
        except OSError as error:
            raise ValueError(f"{path} was not saved: {error.strerror}.") from error
        self._models.add_model(str(path), previous_name=self._model_name)
        self._model_name = str(path)
        self.runner.set_status(f"Saved {path.name}.")

    def _open_model(self) -> None:
        if path := ask_open_path("Open model", MODEL_FILTERS):
            self._add_model(path, model := load_shape_model(path))
            self.runner.set_status(f"Opened {Path(path).name}: {_describe_model(model)}")


def _describe_model(model: ShapeModel) -> str:
    contents = "shape alone" if model.appearance is None else "shape and appearance"
    radius = f"{model.distribution.size:.3g} (mm, or pixels for images with no unit)"
    return f"a {model.ndim}-D model of {contents}, radius {radius}."


def _is_image_of(outlines: Layer, layer: Layer) -> bool:
    """Return whether `layer` is an image on which `outlines` may have been drawn."""
    if not isinstance(layer, Image) or is_result(layer) or outlines.ndim > layer.ndim:
        return False
    plane_shape = get_layer_raster(layer).shape[-2:]
    if isinstance(outlines, Labels) and get_layer_raster(outlines).shape[-2:] != plane_shape:
        return False
    # The extent of an empty Shapes layer is NaN, so it matches any image.
    center, (low, high) = outlines.extent.world[:, -2:].mean(axis=0), layer.extent.world[:, -2:]
    return not np.any((center < low) | (center > high))


def _rasterize_shapes(layer: Shapes, image: Raster | None) -> Raster:
    """Fill each shape with its own id on the grid of `image`. Paths are closed, lines skipped."""
    shapes = [pair for pair in zip(layer.data, layer.shape_type, strict=True) if pair[1] != "line"]
    if not shapes:
        raise ValueError(f"“{layer.name}” has no outlines. Draw a polygon around each example.")
    geometry, corners = get_layer_geometry(layer), np.concatenate(layer.data)
    if image is None:
        start = np.floor(corners.min(axis=0)) - 2
        shape = tuple(int(size) + 3 for size in corners.max(axis=0) - start)
        translate = tuple(geometry.translate + start * geometry.scale)
        grid = PixelGrid(shape, replace(geometry, translate=translate))
    else:
        grid = shape_training.make_training_grid(image)
    if geometry.ndim != len(grid.shape):
        raise ValueError(f"“{layer.name}” and the image have different axes. Choose its own image.")
    matrix = grid.get_transform_from(geometry, layer.name)
    shapes_on_grid = Shapes(
        [transform_points(vertices, matrix) for vertices, _ in shapes],
        shape_type=["polygon" if kind == "path" else kind for _, kind in shapes],
    )
    return Raster(shapes_on_grid.to_labels(grid.shape), grid.geometry)
