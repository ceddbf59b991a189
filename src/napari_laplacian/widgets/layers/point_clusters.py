"""Layers for clustering points: a blank image under them, and a copy colored by cluster."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Points

from ...jobs.grid import PixelGrid, find_pixels, transform_points
from ...jobs.sources import PointSet
from .conversion import get_layer_geometry
from .roles import OVERLAY_KEY, replace_overlay

_MIN_CANVAS_PIXELS, _MAX_CANVAS_PIXELS = 2**19, 2**22
_PIXELS_PER_POINT = 500
_CANVAS_KEY = "laplacian_canvas"  # the id of the Points layer that a blank image was created for


def ensure_image_for_points(viewer: ViewerModel, points: Points, selected: Image | None) -> Image:
    """Return the user's image, or else a blank one that covers `points`, for seeds and results."""
    if selected is not None and _CANVAS_KEY not in selected.metadata:
        return selected
    world = transform_points(points.data, get_layer_geometry(points).data_to_world)
    low, high = np.nanmin(world, axis=0), np.nanmax(world, axis=0)
    if selected is not None and selected.metadata[_CANVAS_KEY] == points.unique_id:
        canvas_low, canvas_high = selected.extent.world
        if ((canvas_low <= low) & (high <= canvas_high)).all():
            return selected
    lengths = np.maximum(high - low, np.max(high - low) / 20 or 1)
    size = np.clip(_PIXELS_PER_POINT * len(world), _MIN_CANVAS_PIXELS, _MAX_CANVAS_PIXELS)
    step = (np.prod(lengths) / size) ** (1 / len(low))
    data = np.zeros(np.ceil(lengths / step).astype(int) + 5, np.uint8)
    geometry = {"scale": [step] * len(low), "translate": low - 2 * step, "units": points.units}
    canvas = Image(data, rgb=False, name=f"{points.name} canvas", **geometry)
    canvas.metadata[_CANVAS_KEY] = points.unique_id
    viewer.layers.insert(0, canvas)
    return canvas


def show_clusters(viewer: ViewerModel, points: PointSet, labels: Labels) -> None:
    """Add a copy of `points` with the label under each as its color and "cluster" feature."""
    if points.geometry.ndim != labels.ndim:
        return
    grid = PixelGrid(labels.data.shape, get_layer_geometry(labels))
    to_grid = grid.get_transform_from(points.geometry, "Nodes")
    pixels, is_inside = find_pixels(transform_points(points.coordinates, to_grid), grid.shape)
    cluster_ids = np.zeros(len(is_inside), labels.data.dtype)
    cluster_ids[is_inside] = labels.data[*pixels.T]
    colors = labels.colormap.map(cluster_ids)
    colors[cluster_ids == 0] = 0.5, 0.5, 0.5, 1
    overlay = Points(
        points.coordinates.copy(),
        name=f"{labels.name} as points",
        features={"cluster": cluster_ids},
        face_color=colors,
        size=_choose_point_size(viewer, points),
        border_width=0,
        **points.geometry.to_layer_kwargs(),
    )
    replace_overlay(viewer, overlay, str(labels.unique_id))
    if labels.ndim > 2:  # in the 3-D view, the Voronoi cells form one opaque block
        labels.visible = False


def _choose_point_size(viewer: ViewerModel, points: PointSet) -> Any:
    """Return sizes that cover the points in the layer that they came from."""
    for layer in viewer.layers:
        is_original = isinstance(layer, Points) and OVERLAY_KEY not in layer.metadata
        if is_original and np.array_equal(layer.data, points.coordinates, equal_nan=True):
            return 1.2 * layer.size
    return 1
