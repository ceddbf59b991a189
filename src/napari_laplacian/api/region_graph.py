"""`region_graph`: the graph of the regions in a label image."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core import memory_costs
from ..core.parameters import Setting, validate_settings
from ..core.progress import Progress, ignore_progress
from ..graphs import region_adjacency
from ..graphs.pixels import compute_relative_spacing
from ..graphs.point_cloud import build_point_edges
from ..graphs.region_adjacency import RegionGraph, compute_region_means
from ..graphs.weights.normalization import IntensityNormalizer
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit
from .graph_options import DEFAULT_BETA, DEFAULT_NEIGHBOR_COUNT, Beta
from .validation import infer_layout, read_pixels, validate_label_ids

RegionNeighborRule = Annotated[
    Literal["auto", "touching", "nearest", "delaunay"],
    Setting("Join regions", "Connect regions that touch, or connect their centers as points."),
]


@validate_settings
def region_graph(
    labels: ArrayLike,
    image: ArrayLike | None = None,
    *,
    neighbours: RegionNeighborRule = "auto",
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    rgb: bool | None = None,
    mask: ArrayLike | None = None,
    beta: Beta = DEFAULT_BETA,
    memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
    progress: Progress | None = None,
) -> RegionGraph:
    """Build a graph with one node per labeled region, such as a superpixel or a retina's cell.

    Parameters
    ----------
    labels : array_like of int
        Region ids on 1 to 3 axes, with 0 for no region.
    image : array_like, optional
        An image of the same spatial shape. Edges are weak between regions that differ in it, and
        its mean in each region is stored as `graph.values`.
    neighbours : {"auto", "touching", "nearest", "delaunay"}, optional
        Connect the regions that touch, or connect their centers as `point_graph` does. "auto" is
        "touching" if n regions have at least n − 1 touching pairs, and otherwise "delaunay".
    spacing, channel_axis, rgb, mask, beta, memory_limit, progress : optional
        See `image_graph`.

    Returns
    -------
    RegionGraph
        A `Graph` of the shape of `labels`, so that seeds and results are images. Its nodes are in
        ascending order of id.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid, or if no region lies inside the mask.
    TooLarge
        If the call needs more than `memory_limit`.

    Examples
    --------
    >>> region_graph([1, 1, 2, 2, 7], [0, 2, 4, 6, 9]).values.tolist()
    [1.0, 5.0, 9.0]
    """
    shape = np.shape(labels if image is None else image)
    layout = infer_layout(shape, channel_axis, rgb, np.ndim(labels))
    bytes_per_pixel = memory_costs.REGION_GRAPH_BYTES_PER_PIXEL
    bytes_per_pixel += memory_costs.REGION_GRAPH_BYTES_PER_CHANNEL * layout.n_channels
    check_memory_limit(layout.n_pixels * bytes_per_pixel, memory_limit)
    (progress or ignore_progress)("Connecting regions", 0.0)
    labels = validate_label_ids("labels", labels, layout.shape)
    pixels = read_pixels(labels if image is None else image, layout, spacing, mask)
    is_region = (labels > 0) & (True if pixels.mask is None else pixels.mask)
    if not is_region.any():
        raise ValueError("labels marks no region inside the mask. Number the regions from 1.")
    node_map = np.full(layout.shape, -1, np.int32)
    node_map[is_region] = np.unique(labels[is_region], return_inverse=True)[1]
    n_nodes = int(node_map.max()) + 1

    grids = np.broadcast_arrays(*np.indices(layout.shape, sparse=True))
    centers = np.transpose([compute_region_means(node_map, n_nodes, grid) for grid in grids])
    steps = compute_relative_spacing(layout.shape, pixels.spacing)
    edges = region_adjacency.build_contact_edges(node_map, centers * steps, steps)
    if neighbours == "auto":
        neighbours = "delaunay" if len(edges.weight) < n_nodes - 1 else "touching"
    if neighbours != "touching":
        edges = build_point_edges(centers * steps, neighbours, DEFAULT_NEIGHBOR_COUNT, float(beta))

    values = None
    if image is not None:
        normalized = IntensityNormalizer.from_pixels(pixels, linear=False)(pixels)
        features = compute_region_means(node_map, n_nodes, np.moveaxis(normalized, 0, -1))
        edges = region_adjacency.apply_step_affinity(edges, features, float(beta))
        values = compute_region_means(node_map, n_nodes, np.moveaxis(pixels.channels, 0, -1))
        values = values[:, 0] if layout.channel_axis is None else values
    return RegionGraph(edges, centers * pixels.spacing, node_map, values)
