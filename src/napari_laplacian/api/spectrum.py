"""The lowest eigenpairs of the Laplacian of an image or a graph."""

import warnings
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..core.array_types import Float64Array, FloatArray
from ..core.parameters import Setting, validate_settings
from ..core.progress import Progress, scale_progress
from ..graphs.graph import Graph
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit
from ..methods.partitioning.domain import make_degrees_positive
from ..methods.spectrum import compute_eigenpairs
from ..solver.eigen import estimate_eigensolver_bytes
from ..solver.operators.edge_list import compute_degrees, label_components
from . import graph_options
from .image_graph import GraphPlan, plan_graph


@validate_settings
def spectrum(
    graph: ArrayLike | Graph,
    k: Annotated[int, Setting("Eigenvectors", "The number of eigenpairs.", minimum=1)] = 8,
    *,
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
) -> tuple[Float64Array, FloatArray]:
    """Compute the k lowest eigenpairs of L y = λ D y, excluding the constant vector.

    Each connected component after the first adds an eigenvalue of 0, and a warning is issued. An
    isolated node is such a component, and is assigned the mean degree.

    Parameters
    ----------
    graph : Graph or array_like
        A graph, or an image with 1 to 3 spatial axes.
    k : int, optional
        The number of eigenpairs, less than the number of nodes.
    spacing, channel_axis, rgb, mask, weights, beta, topology, radius, shortcuts : optional
        The options of the graph. See `image_graph`.
    memory_limit, progress : optional
        See `image_graph`.

    Returns
    -------
    values : (k,) ndarray of float64
        The eigenvalues in ascending order, to a relative error of 1e-3 or an absolute one of 1e-9.
    vectors : (k, *shape) ndarray of float
        The D-orthonormal eigenvectors, each with its largest entry positive, and 0 at masked
        pixels.

    Raises
    ------
    ValueError
        If `k` is not less than the number of nodes, or another argument is invalid.
    TooLarge
        If the estimated peak memory exceeds `memory_limit`.
    ConvergenceError
        If the eigensolver does not reach its tolerance.

    Examples
    --------
    >>> spectrum(Graph([[0, 1, 0], [1, 0, 1], [0, 1, 0]]), 2)[0].round(6).tolist()
    [1.0, 2.0]
    """
    plan = plan_graph(graph, locals())
    check_memory_limit(estimate_peak_bytes(plan, k), memory_limit)
    graph = plan.build_graph(scale_progress(progress, 0, 0.1))
    edges, progress = graph.edges, scale_progress(progress, 0.1, 1)
    if k >= edges.n_nodes:
        raise ValueError(f"k must be less than the {edges.n_nodes} nodes, not {k}. Reduce k.")
    if (n_components := label_components(edges)[0]) > 1:
        warnings.warn(
            f"The graph has {n_components:,} connected components, so the first "
            f"{n_components - 1:,} eigenvectors are constant on each. Mask all but one component.",
            stacklevel=3,
        )
    mass = make_degrees_positive(compute_degrees(edges))
    values, vectors = compute_eigenpairs(edges, mass, k, progress)
    progress("Finding eigenvectors", 1.0)
    return values, np.moveaxis(graph.render(vectors), -1, 0)


def estimate_peak_bytes(plan: GraphPlan, k: int) -> int:
    n_nodes = plan.size.n_nodes
    return plan.solve_bytes + estimate_eigensolver_bytes(n_nodes, min(k, n_nodes))
