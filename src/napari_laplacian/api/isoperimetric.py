"""Unseeded segmentation by isoperimetric partitioning."""

from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..core.array_types import FloatArray, IndexArray
from ..core.parameters import AdvancedSetting, validate_settings
from ..core.progress import Progress, scale_progress
from ..graphs.graph import Graph
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit
from ..methods.partitioning.domain import PartitionDomain
from ..methods.partitioning.isoperimetric import (
    IsoperimetricResult,
    VolumeMeasure,
    partition_isoperimetric,
)
from . import cut_options, graph_options
from .hierarchical_route import cut_volume
from .route_selection import prepare_route
from .validation import validate_numbers
from .volume import Volume

VolumeSetting = Annotated[
    VolumeMeasure,
    AdvancedSetting(
        "Region size",
        "How a region's size is measured: by degree, which weights flat pixels more than textured "
        "ones, or by its number of pixels.",
    ),
]


@validate_settings
def isoperimetric(
    image: ArrayLike | Graph | Volume,
    n_segments: cut_options.Segments = 2,
    *,
    ground: ArrayLike | None = None,
    volume: VolumeSetting = "degree",
    stop: cut_options.Stop = None,
    max_segments: cut_options.MaxSegments = 1,
    texture: cut_options.Texture = cut_options.DEFAULT_TEXTURE,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    rgb: bool | None = None,
    mask: ArrayLike | None = None,
    weights: graph_options.WeightsSetting = graph_options.DEFAULT_WEIGHTS,
    beta: graph_options.Beta = graph_options.DEFAULT_BETA,
    topology: graph_options.TopologySetting = graph_options.DEFAULT_TOPOLOGY,
    radius: graph_options.Radius = graph_options.DEFAULT_RADIUS,
    shortcuts: graph_options.Shortcuts = graph_options.DEFAULT_SHORTCUTS,
    memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
    progress: Progress | None = None,
) -> IsoperimetricResult:
    """Cut off the regions that have the smallest boundary for their size.

    With a ground node fixed at 0, solve L x = d, and cut at the threshold on x that minimizes
    cut / min(volume, total − volume). Then repeat inside the regions, lowest ratio first [1]_.

    Parameters
    ----------
    image : array_like, Graph or Volume
        The image. A `Volume`, or a lazy array that does not fit in `memory_limit`, is cut on a
        coarse level and then refined.
    n_segments : int or None, optional
        The exact number of regions, or None to choose it automatically.
    ground : (ndim,) or (n, ndim) array_like, optional
        The index of one or more pixels to fix at 0. The regions around them come first in the
        sweep. The default is the node of highest degree, or a node in an object that weak edges
        enclose if that gives a much cheaper cut.
    volume : {"degree", "nodes"}, optional
        "degree" takes the node degrees as d, and "nodes" takes d = 1.
    stop : float, optional
        The highest cost of a cut when `n_segments` is None. If both are None, the graph is
        oversegmented, and the regions with the most contrast are kept.
    max_segments : int, optional
        The number of regions that `labels_for` must be able to return, if there are enough pixels.
    texture : float, optional
        An intensity step counts only as far as it persists after a blur of this many pixels.
    spacing, channel_axis, rgb, mask, weights, beta, topology, radius, shortcuts : optional
        The options of the graph. See `image_graph`.
    memory_limit, progress : optional
        See `image_graph`.

    Returns
    -------
    IsoperimetricResult
        `labels` from 1, `potential`, `ratio`, `sweep` and `tree`. `labels_for(n_segments)` and
        `labels_at(threshold)` give other cuts without a new solve.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid.
    TooLarge
        If no route fits in `memory_limit`.
    ConvergenceError
        If the solver does not reach its tolerance.

    References
    ----------
    .. [1] L. Grady and E. L. Schwartz, "Isoperimetric Graph Partitioning for Image Segmentation",
           2006.

    Examples
    --------
    >>> isoperimetric([0, 0, 0, 0, 9, 9, 9]).labels.tolist()
    [1, 1, 1, 1, 2, 2, 2]
    """
    arguments = locals()
    points = None if ground is None else np.atleast_2d(validate_numbers("ground", ground))
    ndim = None if points is None else points.shape[-1]
    plan = prepare_route(estimate_peak_bytes, arguments, ndim)
    if isinstance(plan, Volume):
        return cut_volume(plan, isoperimetric, estimate_peak_bytes, arguments)

    criterion = cut_options.make_stopping_criterion(plan, n_segments, stop, max_segments)
    graph = cut_options.build_cut_graph(plan, texture, scale_progress(progress, 0, 0.1))
    nodes = None if points is None else _find_ground_nodes(points, graph)
    domain = PartitionDomain.from_graph(graph, n_segments, graph.tie_auxiliary_nodes(None))
    progress = scale_progress(progress, 0.1, 1)
    return partition_isoperimetric(domain, criterion, volume, nodes, progress)


estimate_peak_bytes = cut_options.estimate_cut_bytes


def _find_ground_nodes(points: FloatArray, graph: Graph) -> IndexArray:
    shape = graph.shape
    if points.ndim != 2 or points.shape[1] != len(shape) or not points.size:
        raise ValueError(
            f"ground must be a pixel's index on {len(shape)} axes, or a row for each of several "
            f"pixels, but has shape {points.shape}."
        )
    pixels = np.rint(points.astype(float))
    if not ((pixels >= 0) & (pixels < shape)).all():
        raise ValueError(f"ground must lie inside the image, of shape {shape}. Move it there.")
    nodes = cut_options.render_node_indices(graph)[*pixels.astype(np.intp).T]
    if (nodes < 0).any():
        raise ValueError("ground lies on a masked-out pixel. Move it inside the mask.")
    return np.asarray(nodes, np.intp)
