"""Add the layers on which the user marks a method's inputs, aligned with the image."""

import math
from typing import Any

import napari.layers
from napari.components import Dims, ViewerModel
from napari.layers import Shapes

from ...jobs.sources import Raster
from .conversion import make_layer_keywords

_MAX_PIXELS_IN_3D = 2**28


def add_labels_layer(viewer: ViewerModel, raster: Raster, name: str, image: Any) -> Any:
    """Add an opaque Labels layer over `image`. A very large one is hidden in the 3-D view."""
    keywords = make_layer_keywords(raster, image) | {"name": name, "opacity": 1}
    if len(raster.shape) > 2 and math.prod(raster.shape[-3:]) > _MAX_PIXELS_IN_3D:
        return viewer.add_layer(Labels(viewer.dims, raster.data, **keywords))
    return viewer.add_layer(napari.layers.Labels(raster.data, **keywords))


def add_box_layer(viewer: ViewerModel, raster: Raster, name: str, color: str) -> Shapes:
    """Add an empty Shapes layer for unfilled rectangles, aligned with `raster`."""
    layer = Shapes(ndim=raster.geometry.ndim, name=name, **raster.geometry.to_layer_kwargs())
    layer.current_edge_color, layer.current_face_color = color, "transparent"
    layer.current_edge_width = max(1, max(raster.shape[-2:]) // 200)
    return viewer.add_layer(layer)


class Labels(napari.layers.Labels):  # type: ignore[misc]
    """A layer that is hidden in the 3-D view, where napari would read it all and run out of memory.

    An event handler would be too late, because napari slices before it notifies plugins. The class
    must be named `Labels`, because napari derives a layer's type from the class name.
    """

    def __init__(self, dims: Dims, data: Any, **keywords: Any) -> None:
        self._viewer_dims = dims
        super().__init__(data, **keywords)
        dims.events.ndisplay.connect(self._emit_visible)

    @property
    def visible(self) -> bool:
        return bool(super().visible and self._viewer_dims.ndisplay == 2)

    @visible.setter
    def visible(self, visible: bool) -> None:
        napari.layers.Labels.visible.fset(self, visible)

    def _emit_visible(self) -> None:
        self.events.visible()
