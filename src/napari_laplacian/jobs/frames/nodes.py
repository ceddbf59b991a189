"""The Nodes input: a graph of superpixels, retina cells or points instead of pixels."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...api.image_graph import image_graph
from ...api.point_graph import point_graph
from ...api.region_graph import region_graph
from ...core.array_types import Float64Array, IndexArray, Int32Array
from ...core.parameters import get_parameters
from ...core.slices import get_slice_bounds
from ...graphs.region_adjacency import RegionGraph, label_voronoi_cells
from ..grid import PixelGrid, find_pixels, transform_points
from ..sources import PointSet
from .frame import EmptyInputError, Frame
from .inputs import InputSpec, read_point_mask

_MAX_POINTS_PER_PIXEL = 10

NODES = InputSpec(
    "nodes",
    "Nodes",
    "Optional. Graph nodes instead of pixels: a Labels layer of superpixels or retina cells "
    "(Space-variant view creates both), or a Points layer, which is clustered by position.",
    PixelGrid.resample_raster,
    read_point_mask,
    required=False,
)


def prepare_image_or_graph(
    frame: Frame, function: Callable[..., Any]
) -> tuple[Any, dict[str, Any]]:
    """Return the first argument and the keywords for calling `function` on `frame`.

    The first argument is the graph of the Nodes input if there is one, and otherwise the image.
    """
    keywords = frame.make_keywords(function)
    if (nodes := frame.inputs.get(NODES.name)) is None:
        return frame.image, keywords
    parameters = get_parameters(function)
    for name in ("weights", "topology"):
        if name in keywords and keywords[name] != parameters[name].default:
            raise ValueError(
                f"{parameters[name].setting.label} applies to pixels, not to Nodes. "
                f"Set it back to {parameters[name].default}."
            )
    if not frame.apply_mask(nodes).any():
        raise EmptyInputError("Nodes has no region or point here. Choose another layer, or none.")
    beta = keywords.get("beta", parameters["beta"].default)
    graph_keywords = frame.make_keywords(region_graph) | {"beta": beta}
    if frame.node_points is None:
        regions = nodes.view(np.uint8) if nodes.dtype == bool else nodes
        graph = region_graph(regions, frame.image, **graph_keywords)
    else:
        graph = _build_point_graph(frame, frame.node_points, nodes.shape, beta)
    consumed = {*graph_keywords, *get_parameters(image_graph), "texture"}
    consumed -= {"memory_limit", "progress"}
    return graph, {name: value for name, value in keywords.items() if name not in consumed}


def read_node_points(grid: PixelGrid, points: PointSet, frame_axes: Sequence[int]) -> Float64Array:
    """Return the points inside the grid's window, in unrounded pixel coordinates of the frame."""
    matrix, ndim = grid.get_transform_from(points.geometry, NODES.label), points.geometry.ndim
    if min(frame_axes) < len(grid.shape) - ndim:
        raise ValueError(f"Nodes has {ndim} axes, too few for this image. Work on one slice.")
    start, stop = get_slice_bounds(grid.slices[-ndim:])
    coordinates = transform_points(points.coordinates, matrix) - start
    _, is_inside = find_pixels(coordinates, stop - start)
    return np.take(coordinates[is_inside], np.subtract(frame_axes, len(grid.shape)), axis=1)


class _VoronoiPointGraph(RegionGraph):
    """A point graph that is rendered as Voronoi cells, so that a stroke near a point seeds it.

    Points in the same pixel share one cell, and all sample that cell.
    """

    def __init__(self, graph: RegionGraph, pixels: IndexArray, cells: Int32Array) -> None:
        super().__init__(graph.edges, graph.coordinates, cells, None)
        self._cell_of_node = np.empty(graph.n_nodes, np.int32)
        self._cell_of_node[graph.node_map] = cells[*pixels.T]

    def sample(self, array: ArrayLike) -> np.ndarray:
        return super().sample(array)[self._cell_of_node]

    def sample_labels(self, labels: np.ndarray) -> np.ndarray:
        return super().sample_labels(labels)[self._cell_of_node]


def _build_point_graph(
    frame: Frame, coordinates: Float64Array, shape: tuple[int, ...], beta: float
) -> RegionGraph:
    mask = frame.apply_mask(np.ones(shape, bool))
    pixels, _ = find_pixels(coordinates, shape)
    is_inside = mask[*pixels.T]
    coordinates, pixels = coordinates[is_inside], pixels[is_inside]
    settings: dict[str, Any] = frame.select_settings(region_graph) | {"beta": beta}
    graph = point_graph(coordinates * frame.spacing, progress=frame.progress, **settings)
    cells = graph.node_map[label_voronoi_cells(pixels, shape, frame.spacing)]
    if graph.n_nodes > _MAX_POINTS_PER_PIXEL * len(np.unique(cells[*pixels.T])):
        warnings.warn(
            "Many points share each pixel, and points in one pixel get the same label. Choose a "
            "finer image, or delete outlying points.",
            stacklevel=2,
        )
    return _VoronoiPointGraph(graph, pixels, np.where(mask, cells, np.int32(-1)))
