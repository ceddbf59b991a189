"""`graph_filter` and `draw_graph`: filter values or coordinates along a graph's edges."""

from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..core import memory_costs
from ..core.array_types import FloatArray
from ..core.parameters import Setting, validate_settings
from ..core.progress import Progress, scale_progress
from ..graphs.graph import Graph
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit
from ..methods.filters import FilterName, apply_filter
from .graph_options import DEFAULT_BETA, DEFAULT_WEIGHTS, Beta, WeightsSetting
from .image_graph import GraphPlan, plan_graph
from .interpolate import interpolate
from .validation import check_finite, validate_mask, validate_numbers

FilterSetting = Annotated[
    FilterName,
    Setting(
        "Filter",
        "Mean and diffusion blur. Low-pass (Taubin) smooths without flattening broad shapes, and "
        "high-pass is its residual. Edges is the magnitude of the differences to the neighbors.",
    ),
]
StepCount = Annotated[
    int, Setting("Steps", "More steps smooth more. Edges ignores this.", minimum=1, maximum=100_000)
]


@validate_settings
def graph_filter(
    image: ArrayLike | Graph,
    values: ArrayLike | None = None,
    kind: FilterSetting = "low-pass",
    steps: StepCount = 20,
    *,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    rgb: bool | None = None,
    mask: ArrayLike | None = None,
    weights: WeightsSetting = DEFAULT_WEIGHTS,
    beta: Beta = 0.0,
    memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
    progress: Progress | None = None,
) -> FloatArray:
    """Filter values along a graph's edges.

    One step of "mean" is (D + I)⁻¹(W + I)x, and one of "diffusion" is x − Lx / 2d_max. One step of
    "low-pass" is (I − μD⁻¹L)(I − λD⁻¹L)x with λ = 0.3 and μ = −0.309 [1]_. "high-pass" is x minus
    its low-pass. "edges" is √(Σ_j (x_i − x_j)² / 2) over the neighbors j of each node i.

    Parameters
    ----------
    image : array_like or Graph
        An image, or a graph.
    values : array_like, optional
        An array of the graph's shape, or one with a row per node such as `graph.coordinates`. An
        extra last axis holds vectors. The default is the image itself, or `graph.values`.
    kind : {"mean", "diffusion", "low-pass", "high-pass", "edges"}, optional
        The filter.
    steps : int, optional
        The number of times that the filter is applied.
    beta : float, optional
        The sensitivity to boundaries. Above 0, the image's boundaries are smoothed less.
    spacing, channel_axis, rgb, mask, weights : optional
        The other options of the graph. See `image_graph`.
    memory_limit, progress : optional
        See `image_graph`.

    Returns
    -------
    ndarray of float
        The filtered values, in the shape of `values`. Masked-out pixels are 0.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid.
    TooLarge
        If the call needs more than `memory_limit`.

    References
    ----------
    .. [1] G. Taubin, T. Zhang and G. Golub, "Optimal surface smoothing as filter design", IBM
           report RC-20404, 1996.

    Examples
    --------
    >>> graph_filter([0, 0, 3, 0, 0], kind="mean", steps=1).round(3).tolist()
    [0.0, 1.0, 1.0, 1.0, 0.0]
    """
    if isinstance(image, Graph) and not beta:
        beta = DEFAULT_BETA  # the value that GraphOptions regards as not set
    plan = plan_graph(image, locals())
    vector_axis = plan.layout.channel_axis if values is None else None
    if values is None:
        values = getattr(image, "values", None) if isinstance(image, Graph) else image
    if values is None:
        raise ValueError("values is missing, and this graph has none. Pass one for each node.")
    check_memory_limit(estimate_peak_bytes(plan, np.size(values), kind), memory_limit)
    values = validate_numbers("values", values)
    if vector_axis is not None:
        values = np.moveaxis(values, vector_axis, -1)

    graph = plan.build_graph(scale_progress(progress, 0, 0.2))
    is_per_pixel = graph.shape in (values.shape, values.shape[:-1])
    if not is_per_pixel and (graph.n_nodes,) not in (values.shape, values.shape[:-1]):
        raise ValueError(
            f"values must have the graph's shape {graph.shape} or a row for each of its "
            f"{graph.n_nodes} nodes, with an extra axis for vectors, but has shape {values.shape}."
        )
    signal = (graph.sample(values) if is_per_pixel else values).astype(float)
    check_finite("values", signal, "Replace them, or mask them out.")
    columns = signal.reshape(len(signal), -1)
    result = apply_filter(graph, columns, kind, steps, scale_progress(progress, 0.2, 1))
    result = result.reshape(signal.shape).astype(np.result_type(values.dtype, np.float32), "C")
    result = graph.render(result) if is_per_pixel else result
    return result if vector_axis is None else np.moveaxis(result, -1, vector_axis)


def estimate_peak_bytes(plan: GraphPlan, n_values: int, kind: FilterName) -> int:
    edge_bytes = memory_costs.FILTER_BYTES_PER_EDGE * plan.size.n_edges if kind == "edges" else 0
    return plan.build_bytes + memory_costs.FILTER_BYTES_PER_VALUE * n_values + edge_bytes


def draw_graph(graph: Graph, pinned: ArrayLike, positions: ArrayLike | None = None) -> FloatArray:
    """Compute a Tutte embedding: each free node lies at the weighted mean of its neighbors.

    Parameters
    ----------
    graph : Graph
        The graph to draw.
    pinned : (n_nodes,) array_like of bool
        Whether each node keeps its position.
    positions : (n_nodes, ndim) array_like, optional
        The positions, of which only the pinned rows are read. The default is `graph.coordinates`.

    Returns
    -------
    (n_nodes, ndim) ndarray of float
        The position of every node.

    Raises
    ------
    ValueError
        If no node is pinned, or if an array has the wrong shape.
    ConvergenceError
        If the solve does not reach its tolerance.

    References
    ----------
    .. [1] W. T. Tutte, "How to draw a graph", 1963.

    Examples
    --------
    >>> path = Graph([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    >>> draw_graph(path, [1, 0, 1], [[0, 0], [9, 9], [2, 4]]).round(2).tolist()
    [[0.0, 0.0], [1.0, 2.0], [2.0, 4.0]]
    """
    pinned = validate_mask("pinned", pinned, (graph.n_nodes,))
    if not pinned.any():
        raise ValueError("pinned marks no node. Pin at least three nodes that are not collinear.")
    positions = graph.coordinates if positions is None else positions
    return interpolate(Graph.from_edges(graph.edges), positions, pinned)
