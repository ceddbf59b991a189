"""Select the image, its channels and the region of interest."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from enum import StrEnum, auto
from itertools import pairwise
from typing import Any, get_args

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, LineEdit, PushButton, SpinBox, Widget
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points, Shapes

from ...core.label_arrays import create_blank_labels
from ...core.routes import ROUTE_HELP, Route
from ...jobs.axes import Axes
from ...jobs.frames.seed_propagation import PROPAGATED_INPUT
from ...jobs.job import Job
from ...jobs.method import Method
from ...jobs.regions import Box, Plane, Region, compute_box_from_shapes
from ...jobs.sources import Raster
from ..layers.annotation_layer import add_box_layer, add_labels_layer
from ..layers.conversion import get_layer_geometry, get_layer_raster, make_layer_keywords
from .channel_selector import ChannelSelector
from .image_selector import ImageSelector
from .layer_selector import LayerComboBox
from .layout import create_row

AROUND_SEEDS = "around the seeds"
_NUMBER_PATTERN = r"(-?(?:\d*\.?\d+(?:e[-+]?\d+)?|inf))?"
_RANGE_PATTERN = re.compile(rf"{_NUMBER_PATTERN}\s*(?:to|(?<=\d)\s*[-–,]|\s)\s*{_NUMBER_PATTERN}")


class Scope(StrEnum):
    """The part of the image to process, relative to the view."""

    ALL = auto()
    FRAME = auto()
    SLICE = auto()


class BoundingBoxSelector:
    """Select a Shapes layer, or `AROUND_SEEDS` if the method has seeds."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        tooltip = "Process only a box, which is faster. Results outside it are kept."
        self.box = LayerComboBox(viewer, (Shapes,), tooltip=tooltip)
        self.draw_button = PushButton(
            text="Draw",
            tooltip="Drag a rectangle on the image. It extends through all slices, unless a "
            "second one in a side view gives it a depth.",
        )
        tooltip = "How far the box extends beyond the seeds, as a percentage of their extent."
        self.margin = SpinBox(value=20, max=1000, label="Margin, %", tooltip=tooltip)
        self.row = create_row(self.box, self.draw_button, label="Box")
        self.row.native.layout().setStretch(0, 1)

    def read_region(self, image: Raster, axes: Axes) -> Region:
        if self.box.value == AROUND_SEEDS:
            return Region(margin=self.margin.value / 100)
        if (layer := self.box.layer) is None:
            return Region()
        geometry = get_layer_geometry(layer)
        return Region(box=compute_box_from_shapes(layer.data, geometry, image, axes))

    def load_region(self, region: Region, image: Raster, axes: Axes) -> None:
        self.box.select_layer(None)
        if region.margin is not None:
            self.box.value, self.margin.value = AROUND_SEEDS, round(100 * region.margin)
        elif region.box is not None:
            self.ensure_layer(image).add_rectangles(_make_rectangles(region.box, image, axes))

    def ensure_layer(self, image: Raster) -> Shapes:
        """Return the selected Shapes layer, after adding one if none is selected."""
        if self.box.layer is None:
            self.box.select_layer(add_box_layer(self._viewer, image, "box", "yellow"))
        return self.box.layer


def _make_rectangles(box: Box, image: Raster, axes: Axes) -> list[Any]:
    """Return a rectangle through the center of `box` for each pair of adjacent spatial axes."""
    limits = np.zeros((2, len(image.shape)))
    limits[:, axes.spatial_axes] = np.transpose(box) - np.array([[0.25], [0.75]])
    rectangles = []
    for row_axis, column_axis in pairwise(axes.spatial_axes):
        corners = np.tile(limits.mean(axis=0).round(), (4, 1))
        corners[:, row_axis] = limits[[0, 0, 1, 1], row_axis]
        corners[:, column_axis] = limits[[0, 1, 1, 0], column_axis]
        rectangles.append(corners)
    return rectangles


class RegionSelector(ImageSelector):
    """Each row is visible only if it applies to the selected image and method."""

    def __init__(self, viewer: ViewerModel, method: Method) -> None:
        super().__init__(viewer, Image, "The image to process.")
        self._method = method
        self.channels, self.bounds = ChannelSelector(viewer, self.box), BoundingBoxSelector(viewer)
        tooltip = "The pyramid level to process. A coarser level is much faster."
        self.level = ComboBox(choices=self._list_levels, label="Resolution", tooltip=tooltip)
        tooltip = "Process the whole image, or only what is in view. Results elsewhere are kept."
        self.scope = ComboBox(choices=self._list_scopes, label="Work on", tooltip=tooltip)
        self.propagate_seeds = CheckBox(
            text="Carry seeds from frame to frame",
            tooltip="Paint seeds on one frame, and its objects are tracked through the others "
            "with the same labels. Paint another frame wherever the tracking fails.",
        )
        self.intensity = LineEdit(
            label="Intensity range",
            tooltip="Process only the pixels of the Image layer in this range: 100 to 4000, or "
            "100 to for all from 100 up.",
        )
        self.intensity.native.setPlaceholderText("all, or as in 100 to 4000")
        self.route = ComboBox(choices=get_args(Route), label="Route", tooltip=ROUTE_HELP)
        self.rows: list[Widget] = [self.box, self.channels.row, self.axes_edit, self.voxel_size]
        self.rows += self.level, self.scope, self.propagate_seeds
        self.advanced_rows = (self.bounds.row, self.bounds.margin, self.intensity, self.route)
        for control in (self.box, self.axes_edit, self.scope, self.bounds.box):
            control.changed.connect(self.update_rows)
        self.box.changed.connect(self.intensity.native.clear, max_args=0)  # specific to a layer

    def add_labels_layer(self, name: str) -> Labels:
        """Add an empty Labels layer that is aligned with the selected level of the image."""
        image, axes = self.read_image()
        overlay = axes.make_empty_overlay(image.get_level(self.level.value))
        blank = replace(overlay, data=create_blank_labels(overlay.shape))
        layer = add_labels_layer(self._viewer, blank, name, self.box.layer)
        layer.brush_size = max(2, max(overlay.shape[-2:]) // 80)
        return layer

    def add_points_layer(self, name: str) -> Points:
        """Add an empty Points layer that is aligned with the image."""
        image, axes = self.read_image()
        overlay = axes.make_empty_overlay(image)
        style = {"size": max(1, max(image.shape[-2:]) // 40), "face_color": "yellow"}
        keywords = make_layer_keywords(overlay, self.box.layer) | style
        return self._viewer.add_layer(Points(ndim=len(overlay.shape), name=name, **keywords))

    def read_job_fields(self) -> dict[str, Any]:
        """Return the fields of `Job` that these controls set."""
        image, axes = self.read_image()
        channels = self.channels.layers if axes.channel_axis is None else ()
        return {
            "image": image,
            "axes": axes,
            "channels": tuple(map(get_layer_raster, channels)),
            "level": self.level.value,
            "region": self._restrict_to_view(self.bounds.read_region(image, axes), axes),
            "intensity": _parse_intensity_range(self.intensity.value),
            "carry": self.propagate_seeds.value and self._can_propagate_seeds(),
            "route": self.route.value if self._method.has_hierarchical_route else "automatic",
        }

    def load_job_fields(self, job: Job, channel_layers: Collection[Layer]) -> None:
        """Set the controls from `job`, and move the viewer to its frame and slice."""
        for layer in self.channels.candidates:
            self.channels.set_checked(layer.unique_id, layer in channel_layers)
        self.level.value, self.route.value = job.level, job.route
        self.propagate_seeds.value = job.carry
        self.intensity.value = " to ".join(map(str, job.intensity or ()))
        self.bounds.load_region(job.region, *self.read_image())
        frame, plane = job.region.frame, job.region.plane
        self.scope.value = Scope.SLICE if plane else Scope.FRAME if frame else Scope.ALL
        layer, dims = self.box.layer, self._viewer.dims
        index = np.array(layer.world_to_data(dims.point), float)
        if frame:
            index[[letter == "T" for letter in job.axes.letters]] = frame
        if plane:
            index[job.axes.spatial_axes[plane.axis]] = plane.index
            displayed = (dims.ndim + np.delete(job.axes.spatial_axes, plane.axis)).tolist()
            dims.ndisplay = 2
            dims.order = (*(axis for axis in range(dims.ndim) if axis not in displayed), *displayed)
        dims.set_point(range(-layer.ndim, 0), layer.data_to_world(index))

    def set_method(self, method: Method, input_layers: Collection[Layer]) -> None:
        """Show the rows that apply to `method`, and exclude `input_layers` from the channels."""
        self._method, self.route.visible = method, method.has_hierarchical_route
        has_seeds = any(spec.required for spec in method.inputs)
        self.bounds.box.extra_options = [AROUND_SEEDS] if has_seeds else []
        self.channels.excluded_ids = [layer.unique_id for layer in input_layers]
        self.update_rows()

    def update_rows(self) -> None:
        for control in (self.level, self.scope):
            control.reset_choices()
            control.visible = len(control.choices) > 1
        self.bounds.box.reset_choices()
        self.bounds.margin.visible = self.bounds.box.value == AROUND_SEEDS
        self.propagate_seeds.visible = self._can_propagate_seeds()
        self.channels.row.visible = bool(self.channels.candidates) and "C" not in self.axis_letters
        self.channels.update_button_text()

    def _can_propagate_seeds(self) -> bool:
        has_many_frames = "T" in self.axis_letters and self.scope.value == Scope.ALL
        return has_many_frames and PROPAGATED_INPUT in (spec.name for spec in self._method.inputs)

    def _list_scopes(self, _: Any) -> list[tuple[str, Scope]]:
        has_frames = "T" in self.axis_letters
        is_volume = sum(letter in "ZYX" for letter in self.axis_letters) == 3
        return [
            ("all frames" if has_frames else "the whole volume", Scope.ALL),
            *[("this frame", Scope.FRAME)] * has_frames,
            *[("this slice", Scope.SLICE)] * is_volume,
        ]

    def _list_levels(self, _: Any) -> list[tuple[str, int]]:
        shapes = [()] if self.box.layer is None else self.box.layer.level_shapes
        return [
            (f"{level or 'full'}: {' × '.join(map(str, shape[-3:]))}", level)
            for level, shape in enumerate(shapes)
        ]

    def _restrict_to_view(self, region: Region, axes: Axes) -> Region:
        """Restrict `region` to the displayed frame or slice, if the scope requires it."""
        if self.scope.value == Scope.ALL:
            return region
        dims, spatial_axes = self._viewer.dims, axes.spatial_axes
        index = self.box.layer.world_to_data(dims.point)  # `current_step` differs on a flipped axis
        region = replace(region, frame=axes.get_frame_index(index) or None)
        if self.scope.value == Scope.FRAME:
            return region
        hidden = [axis for axis in spatial_axes if dims.ndim + axis not in dims.displayed]
        if len(hidden) != 1:
            raise ValueError("No slice is in view. Switch to a 2-D view of two spatial axes.")
        return replace(region, plane=Plane(spatial_axes.index(hidden[0]), round(index[hidden[0]])))


def _parse_intensity_range(text: str) -> tuple[float, float] | None:
    if not text.strip():
        return None
    match = _RANGE_PATTERN.fullmatch(text.strip().lower())
    if match is None or not any(match.groups()):
        raise ValueError(f"Intensity range must be written as in 100 to 4000, not {text!r}.")
    return float(match[1] or -math.inf), float(match[2] or math.inf)
