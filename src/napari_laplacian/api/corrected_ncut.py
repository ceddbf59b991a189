"""The two-way normalized cut by a corrected Laplacian, with a lower bound on its cost."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.memory_costs import CORRECTED_NCUT_BYTES_PER_NODE
from ..core.parameters import validate_settings
from ..core.progress import Progress, scale_progress
from ..graphs.graph import Graph
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit
from ..methods.corrected_ncut.multilevel_search import CorrectedResult, improve_two_way_cut
from . import graph_options
from .cut_options import DEFAULT_TEXTURE, Texture
from .hierarchical_route import cut_volume
from .image_graph import GraphPlan
from .ncut import Border, ncut
from .route_selection import prepare_route
from .volume import Volume


@validate_settings
def corrected_ncut(
    image: ArrayLike | Graph | Volume,
    *,
    groups: ArrayLike | None = None,
    border: Border = 0,
    texture: Texture = DEFAULT_TEXTURE,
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
) -> CorrectedResult:
    """Cut an image in two, at a cost that is never above that of `ncut` and often below it.

    The plain Fiedler vector depends on the image's outline as much as on its content. A correction
    of the Laplacian's diagonal changes the cost of no cut, and is optimized to raise the cost of
    such smooth vectors ([1]_, §3.1) by a low-rank semidefinite relaxation [2]_. The corrected
    vector is then swept for the cheapest threshold.

    Parameters
    ----------
    image : array_like, Graph or Volume
        An image with 1 to 3 spatial axes, a graph, or a `Volume`, which is cut at a reduced
        resolution and then refined.
    groups : array_like of int, optional
        Ids with the image's spatial shape. Pixels with the same nonzero id stay in one region.
        The bounds then apply to the cuts that satisfy this constraint.
    border : int, optional
        The width in pixels of a band along the image's edge that forms another group.
    texture : float, optional
        The scale in pixels below which texture is ignored. See `ncut`.
    spacing, channel_axis, rgb, mask, weights, beta, topology, radius, shortcuts : optional
        The options of the graph. See `image_graph`.
    memory_limit, progress : optional
        See `image_graph`.

    Returns
    -------
    CorrectedResult
        `labels`, with 2 for the smaller side, and their `cut_value`. `fiedler` is the swept vector
        and `correction` its diagonal; both are constant on each of `cells`. No cut that is at least
        as balanced in volume as this one costs less than `bound`. `plain_cut_value` and
        `plain_bound` are the uncorrected values. `sweep` and `labels_at` are as for `ncut`.

    Raises
    ------
    ValueError
        If an argument is invalid, or the graph has fewer than two nodes.
    TooLarge
        If the estimated peak memory exceeds `memory_limit`, and `image` is neither lazy nor a
        `Volume`.
    ConvergenceError
        If the eigensolver does not reach its tolerance.

    References
    ----------
    .. [1] D. Tolliver, G. L. Miller and R. T. Collins, "Corrected Laplacians: Closer Cuts and
       Segmentation with Shape Priors", 2005.
    .. [2] S. Burer and R. D. C. Monteiro, "A nonlinear programming algorithm for solving
       semidefinite programs via low-rank factorization", Mathematical Programming 95(2), 329-357,
       2003. :doi:`10.1007/s10107-002-0352-8`

    Examples
    --------
    >>> result = corrected_ncut([0, 0, 0, 0, 9, 9, 9])
    >>> result.labels.tolist()
    [1, 1, 1, 1, 2, 2, 2]
    >>> result.plain_bound <= result.bound <= result.cut_value
    True
    """
    arguments = locals()
    ndim = None if groups is None else np.ndim(groups)
    plan = prepare_route(estimate_peak_bytes, arguments, ndim)
    if isinstance(plan, Volume):
        return cut_volume(plan, corrected_ncut, estimate_peak_bytes, arguments)
    arguments.update(image=plan.image, progress=scale_progress(progress, 0, 0.2))
    return improve_two_way_cut(ncut(**arguments), scale_progress(progress, 0.2, 1))


def estimate_peak_bytes(plan: GraphPlan, **_: Any) -> int:
    return 2 * plan.solve_bytes + CORRECTED_NCUT_BYTES_PER_NODE * plan.size.n_nodes
