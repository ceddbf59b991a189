"""`point_graph`: the graph of a point set."""

from typing import Annotated

from numpy.typing import ArrayLike

from ..core import memory_costs
from ..core.array_types import Float64Array
from ..core.parameters import AdvancedSetting, validate_settings
from ..core.progress import Progress, ignore_progress
from ..graphs.point_cloud import NeighborRule, build_point_edges, deduplicate_points
from ..graphs.region_adjacency import RegionGraph, apply_step_affinity, compute_region_means
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit
from .graph_options import DEFAULT_BETA, DEFAULT_NEIGHBOR_COUNT, Beta
from .validation import check_finite, validate_numbers

NeighborRuleSetting = Annotated[
    NeighborRule,
    AdvancedSetting(
        "Join points",
        "Connect points to their nearest neighbors, or by a Delaunay triangulation, which is "
        "always connected.",
    ),
]
NeighborCount = Annotated[
    int,
    AdvancedSetting(
        "Neighbours",
        "The number of nearest points that are connected, and that estimate the local density.",
        minimum=1,
        maximum=1000,
    ),
]


@validate_settings
def point_graph(
    points: ArrayLike,
    values: ArrayLike | None = None,
    *,
    neighbours: NeighborRuleSetting = "nearest",
    k: NeighborCount = DEFAULT_NEIGHBOR_COUNT,
    beta: Beta = DEFAULT_BETA,
    memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
    progress: Progress | None = None,
) -> RegionGraph:
    """Build the graph of a point set, with weak edges across gaps and steps in density or value.

    The graph does not depend on the points' unit, origin or rotation. Coincident points share
    one node.

    Parameters
    ----------
    points : (n, ndim) array_like
        The coordinates. A Delaunay triangulation needs an ndim of at most 3.
    values : (n, ...) array_like, optional
        A number or a vector for each point. They are stored as `graph.values`.
    neighbours : {"nearest", "delaunay"}, optional
        Connect each point to its `k` nearest neighbors, or by a Delaunay triangulation.
    k : int, optional
        The number of nearest neighbors, which also estimate the local density.
    beta : float, optional
        A factor on the sensitivity to gaps and steps. At 0 every weight is 1.
    memory_limit, progress : optional
        See `image_graph`.

    Returns
    -------
    RegionGraph
        A `Graph` of shape (n,), so that seeds and results have one entry per point.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid.
    TooLarge
        If the call needs more than `memory_limit`.

    Examples
    --------
    >>> point_graph([[0, 0], [1, 1], [2, 2]], neighbours="delaunay", beta=0).degree.tolist()
    [1.0, 2.0, 1.0]
    """
    points = _validate_rows("points", points)
    if points.ndim != 2:
        raise ValueError(f"points must have the shape (n, ndim), not {points.shape}.")
    n_points, ndim = points.shape
    if neighbours == "delaunay" and ndim > 3:
        raise ValueError(f"neighbours must be 'nearest' for {ndim}-D points, not 'delaunay'.")
    n_edges = n_points * (k + (neighbours == "delaunay") * (50 if ndim == 3 else 15))
    check_memory_limit(memory_costs.POINT_GRAPH_BYTES_PER_EDGE * n_edges, memory_limit)
    coordinates, node_map = deduplicate_points(points)
    if values is not None:
        values = _validate_rows("values", values)
        if len(values) != n_points:
            raise ValueError(f"values must have a row per point ({n_points}), not {len(values)}.")
        values = compute_region_means(node_map, len(coordinates), values)
    edges = build_point_edges(coordinates, neighbours, k, float(beta), progress or ignore_progress)
    if values is not None:
        edges = apply_step_affinity(edges, values.reshape(len(values), -1), float(beta))
    return RegionGraph(edges, coordinates, node_map, values)


def _validate_rows(name: str, rows: ArrayLike) -> Float64Array:
    array = validate_numbers(name, rows).astype(float)
    if array.size == 0 or array.ndim == 0:
        raise ValueError(f"{name} is empty. Pass a row for each point, and at least one.")
    check_finite(name, array, "Remove those points.")
    return array
