"""Unseeded segmentation by normalized cuts."""

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core.parameters import AdvancedSetting, Setting, validate_settings
from ..core.progress import Progress, scale_progress
from ..graphs.graph import Graph
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit
from ..methods.partitioning.domain import PartitionDomain
from ..methods.partitioning.ncut import NCutResult, count_required_eigenvectors, partition_ncut
from . import cut_options, graph_options
from .hierarchical_route import cut_volume
from .image_graph import GraphPlan
from .route_selection import prepare_route
from .validation import validate_label_ids
from .volume import Volume

MAX_K_WAY_SEGMENTS = 32
"""The time of a k-way cut grows with k², so recursion is the default for more segments."""

Strategy = Annotated[
    Literal["auto", "k-way", "recursive"],
    AdvancedSetting(
        "Strategy",
        "Find all regions at once (k-way), or by repeated two-way cuts (recursive). The automatic "
        f"choice is k-way for 3 to {MAX_K_WAY_SEGMENTS} regions.",
    ),
]
Border = Annotated[
    int,
    Setting(
        "Background border",
        "A band of this many pixels along the edge of the image is kept in one region.",
        minimum=0,
    ),
]


@validate_settings
def ncut(
    image: ArrayLike | Graph | Volume,
    n_segments: cut_options.Segments = 2,
    *,
    groups: ArrayLike | None = None,
    border: Border = 0,
    strategy: Strategy = "auto",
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
) -> NCutResult:
    """Find regions with a low normalized cut, the mean over the regions of cut / volume.

    A two-way cut takes the cheapest threshold on the lowest nontrivial eigenvector of
    L y = λ D y, and may be repeated inside the regions [1]_. A k-way cut rotates k − 1
    eigenvectors onto the nearest partition [2]_.

    Parameters
    ----------
    image : array_like, Graph or Volume
        The image. A `Volume`, or a lazy array that does not fit in `memory_limit`, is cut on a
        coarse level and then refined.
    n_segments : int or None, optional
        The exact number of regions, or None to choose it automatically.
    groups : array_like of int, optional
        An array of the image's spatial shape. Pixels with the same nonzero id stay in one region
        (Yu and Shi 2002). Different groups may still share a region.
    border : int, optional
        The width in pixels of a band along the image's edge that forms one more group. Axes of at
        most twice this length have no band.
    strategy : {"auto", "k-way", "recursive"}, optional
        "auto" is k-way for 3 to 32 regions, and recursive otherwise.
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
    NCutResult
        `labels` from 1, `eigenvalues`, `eigenvectors`, `cut_value`, `sweep`, and `tree` if
        recursive. `labels_for(n_segments)` and `labels_at(threshold)` give other cuts without a
        new solve.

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
    .. [1] J. Shi and J. Malik, "Normalized Cuts and Image Segmentation", IEEE TPAMI 22(8), 2000.
    .. [2] S. X. Yu and J. Shi, "Multiclass Spectral Clustering", ICCV, 2003.

    Examples
    --------
    >>> ncut([0, 0, 0, 0, 9, 9, 9]).labels.tolist()
    [1, 1, 1, 1, 2, 2, 2]
    """
    arguments = locals()
    ndim = None if groups is None else np.ndim(groups)
    plan = prepare_route(estimate_peak_bytes, arguments, ndim)
    if isinstance(plan, Volume):
        return cut_volume(plan, ncut, estimate_peak_bytes, arguments)

    criterion = cut_options.make_stopping_criterion(plan, n_segments, stop, max_segments)
    graph = cut_options.build_cut_graph(plan, texture, scale_progress(progress, 0, 0.1))
    tied = _assign_node_groups(groups, border, graph) if groups is not None or border else None
    domain = PartitionDomain.from_graph(graph, n_segments, graph.tie_auxiliary_nodes(tied))
    is_k_way = _is_k_way(strategy, n_segments)
    return partition_ncut(domain, criterion, is_k_way, scale_progress(progress, 0.1, 1))


def estimate_peak_bytes(
    plan: GraphPlan, *, n_segments: int | None, strategy: str, max_segments: int, **_: Any
) -> int:
    count = count_required_eigenvectors(n_segments, max_segments, _is_k_way(strategy, n_segments))
    return cut_options.estimate_cut_bytes(plan, n_segments, max_segments, count)


def _is_k_way(strategy: str, n_segments: int | None) -> bool:
    if strategy == "k-way" and n_segments is None:
        raise ValueError("strategy='k-way' needs n_segments. Pass a number, or another strategy.")
    is_automatic = strategy == "auto" and 2 < (n_segments or 0) <= MAX_K_WAY_SEGMENTS
    return strategy == "k-way" or is_automatic


def _assign_node_groups(groups: ArrayLike | None, border: int, graph: Graph) -> np.ndarray:
    """Return each node's group, or 0. A group that touches the border band is merged with it."""
    node = cut_options.render_node_indices(graph)
    ids = np.zeros(graph.shape, np.int64)
    if groups is not None:
        ids = validate_label_ids("groups", groups, graph.shape).astype(np.int64) * (node >= 0)
    if border:
        band = node >= 0
        band[*(np.s_[border:-border] if n > 2 * border else np.s_[:] for n in band.shape)] = False
        if not band.any():
            raise ValueError(
                f"border={border} marks no pixel: the image is too small for it, or its edge is "
                "masked out. Change the width, or paint the background as a group."
            )
        ids[band | ((ids != 0) & np.isin(ids, np.unique(ids[band])))] = -1
    node_groups = np.zeros(graph.n_nodes, np.int64)
    node_groups[node[ids != 0]] = ids[ids != 0]
    return node_groups
