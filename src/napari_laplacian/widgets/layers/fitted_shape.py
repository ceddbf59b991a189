"""Display the fitted shape as a Shapes layer in 2-D, or as a Surface layer in 3-D."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from napari.layers import Layer, Shapes, Surface
from skimage import measure

from ...core.array_types import Float64Array, IndexArray
from ...core.progress import Progress
from ...core.slices import find_bounding_box, make_slices
from ...jobs.sources import Raster, compute_checksum
from .active_tool import preserve_active_tool
from .conversion import set_layer_geometry
from .results import ResultLayers

_FINGERPRINT_KEY = "laplacian_fitted_shape"
_POLYGON_STYLE = {"edge_color": "yellow", "face_color": "transparent", "edge_width": 0.5}


def show_fitted_shape(results: ResultLayers, coverage: Raster | None, axes: Sequence[int]) -> None:
    """Display the isocontour of `coverage`, whose spatial `axes` are negative indices.

    Without a contour, the previous layer is hidden. A layer that the user edited is not reused.
    """
    layer = next((old for old in results.viewer.layers if _is_unedited(old, results.image)), None)
    contours = [] if coverage is None else list(_iter_isocontours(coverage.data, axes))
    if layer is not None:
        layer.visible = bool(contours)
    if coverage is None or not contours:
        return
    vertices, faces = zip(*contours, strict=True)
    is_planar = faces[0] is None
    data = list(vertices) if is_planar else _concatenate_meshes(vertices, faces)
    if isinstance(layer, Shapes if is_planar else Surface) and layer not in results.inputs:
        layer.data = data
        set_layer_geometry(layer, coverage.geometry)
    else:
        keywords = coverage.geometry.to_layer_kwargs()
        keywords["name"] = f"{results.image.name} fitted shape"
        if is_planar:
            layer = Shapes(data, shape_type="polygon", **_POLYGON_STYLE, **keywords)
        else:
            layer = Surface(data, colormap="yellow", shading="smooth", opacity=0.6, **keywords)
        with preserve_active_tool(results.viewer):
            results.viewer.layers.append(layer)
    layer.metadata[_FINGERPRINT_KEY] = _compute_fingerprint(layer, results.image)


def warm_up_shapes_layer(progress: Progress) -> None:
    """Compile the kernels that napari needs for its first polygon, which would freeze the GUI."""
    Shapes([np.array([[0.0, 0], [0, 4], [1, 1], [4, 0]])], shape_type="polygon")


def _compute_fingerprint(layer: Any, image: Layer) -> tuple[Any, ...]:
    arrays = layer.data if isinstance(layer, Shapes | Surface) else ()
    return str(image.unique_id), layer.name, list(map(compute_checksum, arrays))


def _is_unedited(layer: Layer, image: Layer) -> bool:
    return bool(layer.metadata.get(_FINGERPRINT_KEY) == _compute_fingerprint(layer, image))


def _concatenate_meshes(vertices: Sequence[Any], faces: Sequence[Any]) -> tuple[Any, Any]:
    offsets = np.cumsum([0, *map(len, vertices[:-1])])
    return np.concatenate(vertices), np.concatenate(list(map(np.add, faces, offsets, strict=True)))


def _iter_isocontours(
    coverage: np.ndarray, axes: Sequence[int]
) -> Iterator[tuple[Float64Array, IndexArray | None]]:
    """Yield each frame's 0.5 level set in array coordinates: vertices, and faces if it is 3-D."""
    frame_counts = np.array(coverage.shape)
    frame_counts[list(axes)] = 1
    for start in np.ndindex(*frame_counts):
        stop = np.where(frame_counts == 1, coverage.shape, np.add(start, 1))
        frame = coverage[make_slices(start, stop)]
        if frame.max() <= 0.5:
            continue
        box = find_bounding_box(frame > 0)
        has_extent = np.array(frame[box].shape) > 1
        padded = np.pad(frame[box].squeeze(), 1)
        origin = np.add(start, [span.start for span in box]) - has_extent
        embedding = np.eye(coverage.ndim)[has_extent]
        if padded.ndim == 3:
            vertices, faces, _, _ = measure.marching_cubes(padded, 0.5)
            yield origin + vertices @ embedding, faces
        elif padded.ndim == 2:
            for polygon in measure.find_contours(padded, 0.5):
                yield origin + polygon[:-1] @ embedding, None
