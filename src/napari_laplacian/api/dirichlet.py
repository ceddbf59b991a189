"""Seeded segmentation by the random walker."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..core.array_types import LabelArray
from ..core.parameters import Setting, validate_settings
from ..core.progress import Progress, ignore_progress, scale_progress
from ..graphs.graph import Graph
from ..graphs.lattice import Lattice
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit, parse_memory_limit
from ..methods.prior import learn_prior
from ..methods.random_walker import preview
from ..methods.random_walker.preview import PREVIEW_TOLERANCE, PreviewSlice
from ..methods.random_walker.segmentation import DirichletResult, solve_random_walker
from ..multiscale.label_volume import LabelVolume
from ..multiscale.seed_points import SeedPoints
from . import graph_options
from .hierarchical_route import segment_volume
from .image_graph import GraphPlan, plan_graph
from .route_selection import prepare_route
from .validation import validate_points, validate_seeds
from .volume import Volume

Appearance = Annotated[
    bool,
    Setting(
        "Learn appearance",
        "Also use the intensity or color under the seeds, as far as it separates the labels.",
    ),
]


@validate_settings
def dirichlet(
    image: ArrayLike | Graph | Volume,
    seeds: ArrayLike | SeedPoints,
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
    appearance: Appearance = True,
    memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
    callback: Callable[[LabelVolume], Any] | None = None,
    progress: Progress | None = None,
) -> DirichletResult:
    """Give each pixel the label whose seeds a random walk from it most likely reaches first.

    For each label, the probability x is 1 on that label's seeds and 0 on the other seeds, and
    elsewhere solves (L + γ) x = γλ [1]_ [2]_. L is the graph's Laplacian, λ the likelihood of the
    label given the pixel's appearance, and the diagonal matrix γ the weight of that prior.

    Parameters
    ----------
    image : array_like, Graph or Volume
        The image. A dask or zarr array, or a list of pyramid levels, takes the hierarchical route
        if it does not fit in `memory_limit`. A `Volume` always does.
    seeds : array_like of int or SeedPoints
        An array of the image's spatial shape, with a label id at each seed and 0 elsewhere.
    spacing, channel_axis, rgb, mask, weights, beta, topology, radius, shortcuts : optional
        The options of the graph. See `image_graph`.
    appearance : bool, optional
        Whether to learn λ and γ from the seeds. If false, and on a plain `Graph(adjacency)`,
        γ = 0, which gives the original random walker.
    memory_limit, progress : optional
        See `image_graph`.
    callback : callable, optional
        On the hierarchical route, called with the `LabelVolume` so far after each coarse level.

    Returns
    -------
    DirichletResult
        `labels` (0 where masked out or not connected to any seed), `label_ids`, `confidence`, and
        `probabilities` of shape (n_labels, *shape), which are computed on first access. `route` is
        "exact" or "hierarchical"; on the latter the arrays are lazy, and `volume` can save them.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid.
    TooLarge
        If the exact route exceeds `memory_limit` and `image` is a NumPy array or a `Graph`, or
        `topology` is not "lattice"; or if neither route fits.
    ConvergenceError
        If the solver does not reach its tolerance.

    References
    ----------
    .. [1] L. Grady, "Random Walks for Image Segmentation", IEEE TPAMI 28(11), 2006.
    .. [2] L. Grady, "Multilabel Random Walker Image Segmentation Using Prior Models", CVPR, 2005.

    Examples
    --------
    >>> dirichlet([0, 0, 0, 0, 9, 9], [3, 0, 0, 0, 0, 7]).labels.tolist()
    [3, 3, 3, 3, 7, 7]
    """
    arguments = locals()
    ndim = np.shape(seeds.coordinates)[-1] if isinstance(seeds, SeedPoints) else np.ndim(seeds)
    plan = prepare_route(estimate_peak_bytes, arguments, ndim)
    if isinstance(plan, Volume):
        return segment_volume(plan, arguments)

    if isinstance(seeds, SeedPoints):
        pixels, ids = validate_points("seeds", seeds.coordinates, seeds.ids, plan.shape)
        seeds = np.zeros(plan.shape, ids.dtype)
        seeds[*pixels.T] = ids
    seeds = validate_seeds(seeds, plan.shape)
    graph = plan.build_graph(scale_progress(progress, 0, 0.1))
    available_bytes = parse_memory_limit(memory_limit) - estimate_peak_bytes(plan)
    progress = scale_progress(progress, 0.1, 1)
    return _segment_graph(graph, seeds, appearance, progress, available_bytes=available_bytes)


def estimate_peak_bytes(plan: GraphPlan, **_: Any) -> int:
    """Estimate the memory for one label at a time. More are solved at once if the limit allows."""
    return plan.solve_bytes


def _segment_graph(
    graph: Graph, seeds: LabelArray, appearance: bool, progress: Progress, **options: Any
) -> DirichletResult:
    """Run `dirichlet` on a built graph and validated seeds. `options` go to the solve."""
    if not graph.sample(seeds).any():
        raise ValueError("seeds all lie on masked-out pixels. Paint some inside the mask.")
    progress("Learning from the seeds", 0)
    prior = None
    if appearance and isinstance(graph, Lattice) and (prior := learn_prior(graph, seeds)):
        prior = prior._replace(conductance=prior.conductance * graph.stiffness)
    return solve_random_walker(graph, seeds, prior, progress=progress, **options)


class InteractiveSegmenter:
    """Cache an image's graph and the latest result, to make the next solve fast.

    Construction cannot be canceled, or a series of strokes could keep it from ever finishing.
    """

    def __init__(self, image: ArrayLike, ndim: int, options: Mapping[str, Any]) -> None:
        memory_limit = options.get("memory_limit", DEFAULT_MEMORY_LIMIT)
        plan = plan_graph(image, options, ndim)
        available_bytes = check_memory_limit(plan.solve_bytes, memory_limit)
        self._shape, graph = plan.shape, cast(Lattice, plan.build_graph(ignore_progress))
        self._segment = partial(_segment_graph, graph, available_bytes=available_bytes)
        self._latest: DirichletResult | None = None
        is_large_volume = ndim == 3 and graph.n_nodes > 4 * preview.MAX_AGGREGATES
        self._previewer = preview.SlicePreviewer(graph) if is_large_volume else None

    def compute_segmentation(
        self, seeds: ArrayLike, appearance: bool, progress: Progress
    ) -> DirichletResult:
        """Compute exactly the result of `dirichlet`. A warm start would flip pixels near a tie."""
        seeds = validate_seeds(seeds, self._shape)
        self._latest = self._segment(seeds, appearance, progress)
        if self._previewer is not None:
            self._previewer.set_reference(self._latest, seeds, appearance)
        return self._latest

    def compute_preview(
        self, seeds: ArrayLike, appearance: bool, plane: PreviewSlice | None, progress: Progress
    ) -> tuple[PreviewSlice | None, LabelArray] | None:
        """Approximate those labels quickly: only on `plane` in a large volume, else everywhere."""
        seeds, previewer = validate_seeds(seeds, self._shape), self._previewer
        if previewer is not None:
            return plane and (plane, previewer.compute_preview(seeds, appearance, plane, progress))
        self._latest = self._segment(
            seeds, appearance, progress, warm_start=self._latest, tolerance=PREVIEW_TOLERANCE
        )
        return None, self._latest.labels
