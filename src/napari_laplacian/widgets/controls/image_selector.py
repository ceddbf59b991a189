"""Select the image, and show or correct its axes and voxel size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from magicgui.widgets import LineEdit
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from ...core.geometry import Geometry
from ...core.units import apply_voxel_size, parse_voxel_size
from ...jobs.axes import Axes
from ...jobs.sources import Raster
from ..layers.conversion import get_layer_geometry, get_layer_raster, set_layer_geometry
from .layer_selector import LayerComboBox

OBLIQUE_WARNING = (
    "This volume is oblique, so napari may paint on another slice than it shows. "
    "Open the file with the Laplacian reader, which aligns it with the viewer's axes."
)


class ImageSelector:
    """The displayed voxel size is that of the layer, so editing it also changes the view."""

    def __init__(self, viewer: ViewerModel, layer_type: type[Layer], tooltip: str) -> None:
        self._viewer = viewer
        self.box = LayerComboBox(viewer, (layer_type,), label=layer_type.__name__, tooltip=tooltip)
        self.axes_edit = LineEdit(
            label="Axes",
            tooltip="A letter for each axis: Z, Y and X for space, C for channels, and T for "
            "frames, which are solved one by one. A time series is TYX, and a volume ZYX.",
        )
        self.voxel_size = LineEdit(
            label="Voxel size",
            tooltip="The size of a voxel along each spatial axis, as in 2 x 0.5 x 0.5 um. "
            "Correct it if the file has none: it sets the distance between slices.",
        )
        self._applied_voxel_size = ""
        self.box.changed.connect(self._on_layer_changed)
        self.axes_edit.changed.connect(self._show_voxel_size)

    @property
    def axis_letters(self) -> str:
        return str(self.axes_edit.value).strip().upper()

    def read_image(self) -> tuple[Raster, Axes]:
        if self.box.layer is None:
            raise ValueError("Open an image, and choose it under Image.")
        image, axes = get_layer_raster(self.box.layer), Axes(self.axis_letters)
        axes.validate_image(image)
        return image, axes

    def is_oblique(self) -> bool:
        """Return whether the slices of the volume are rotated relative to the viewer's."""
        image, axes = self.read_image()
        matrix = axes.get_spatial_geometry(image.geometry).data_to_world[:-1, :-1]
        out_of_plane = np.concatenate([matrix[0, 1:], matrix[1:, 0]]) / np.abs(matrix).max()
        return len(matrix) == 3 and not np.allclose(out_of_plane, 0, atol=1e-4)

    def apply_voxel_size(self, inputs: Sequence[Layer | None]) -> bool:
        """Rescale the image, `inputs` and every layer on the same grid to the typed voxel size.

        Return whether the size was edited.
        """
        if self.voxel_size.value == self._applied_voxel_size:
            return False
        (image, axes), dims = self.read_image(), self._viewer.dims
        old = axes.get_spatial_geometry(image.geometry)
        new = apply_voxel_size(old, *parse_voxel_size(self.voxel_size.value))
        displayed_index = self.box.layer.world_to_data(dims.point)
        for layer in self._viewer.layers:
            if layer in inputs or _shares_grid(layer, image, axes):
                _rescale_layer(layer, axes, old, new)
        # The viewer keeps its world position, which is now another slice or none.
        dims.set_point(range(-len(image.shape), 0), self.box.layer.data_to_world(displayed_index))
        self._viewer.fit_to_view()
        self._show_voxel_size()
        return True

    def _on_layer_changed(self) -> None:
        if (layer := self.box.layer) is not None:
            for event in (layer.events.scale, layer.events.affine, layer.events.units):
                event.connect(self._show_voxel_size)
            layer.events.axis_labels.connect(self._on_axis_labels_changed)
        self.axes_edit.value = Axes.from_image(get_layer_raster(layer)).letters if layer else ""
        self._show_voxel_size()

    def _on_axis_labels_changed(self, event: Any) -> None:
        if event.source is self.box.layer:
            self._on_layer_changed()

    def _show_voxel_size(self) -> None:
        try:
            image, axes = self.read_image()
        except ValueError:  # no image is selected, or the axes are incomplete
            text = ""
        else:
            spacing = axes.get_spatial_geometry(image.geometry).spacing
            unit = self.box.layer.units[axes.spatial_axes[-1]]
            text = f"{' × '.join(f'{size:.6g}' for size in spacing)} {unit:~}"
        self.voxel_size.value = self._applied_voxel_size = text
        self.voxel_size.native.home(False)  # otherwise a long text shows only its end


def _shares_grid(layer: Layer, image: Raster, axes: Axes) -> bool:
    """Return whether `layer` matches a level of `image`, as channels and results do."""
    if not isinstance(layer, Image | Labels) or layer.ndim < -axes.spatial_axes[0]:
        return False
    raster = get_layer_raster(layer)
    geometry = axes.get_spatial_geometry(raster.geometry)
    return any(
        all(raster.shape[axis] == level.shape[axis] for axis in axes.spatial_axes)
        and _is_same_transform(geometry, axes.get_spatial_geometry(level.geometry))
        for level in map(image.get_level, range(len(image.coarser) + 1))
    )


def _is_same_transform(first: Geometry, second: Geometry) -> bool:
    return np.allclose(first.get_data_to_world(second.units), second.data_to_world, atol=0)


def _rescale_layer(layer: Layer, axes: Axes, old: Geometry, new: Geometry) -> None:
    """Keep a layer on the same pixels of an image whose geometry changes from `old` to `new`."""
    geometry = get_layer_geometry(layer)
    if geometry.ndim < len(axes.letters):
        axes = Axes(axes.letters.replace("C", "")[-geometry.ndim :])
        missing_axes = range(old.ndim - len(axes.spatial_axes))
        old, new = old.drop_axes(*missing_axes), new.drop_axes(*missing_axes)
    spatial_axes, spatial = list(axes.spatial_axes), axes.get_spatial_geometry(geometry)
    scale, affine = np.array(geometry.scale), np.array(geometry.affine)
    if spatial.units == old.units and _is_same_transform(spatial, old):
        scale[spatial_axes] *= np.divide(new.scale, old.scale)
    else:
        correction, rows = np.eye(len(affine)), [*(axis - 1 for axis in spatial_axes), -1]
        world_to_data = np.linalg.inv(old.get_data_to_world(spatial.units))
        correction[np.ix_(rows, rows)] = new.data_to_world @ world_to_data
        affine = correction @ affine
    units = np.array(geometry.units, object)
    units[spatial_axes] = new.units
    keywords = geometry.to_layer_kwargs() | {"scale": scale, "affine": affine, "units": units}
    set_layer_geometry(layer, Geometry.from_components(geometry.ndim, **keywords))
