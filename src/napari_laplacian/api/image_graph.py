"""`image_graph`, and the plan from which every other public function builds its graph."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from ..core import memory_costs
from ..core.parameters import validate_settings
from ..core.progress import Progress, ignore_progress
from ..graphs.graph import Graph
from ..graphs.lattice import Lattice
from ..graphs.pixels import compute_relative_spacing
from ..graphs.topologies.topology import GraphSize, Topology
from ..graphs.weights.affinities import Affinity
from ..graphs.weights.edge_weights import EdgeWeightModel, build_weighted_lattice
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, TooLarge, check_memory_limit
from . import graph_options, validation
from .graph_options import GraphOptions

type Reweighter = Callable[[Lattice, Affinity], tuple[Lattice, Affinity]]
"""Changes the lattice, and the affinity for further edges, before a topology adds those edges."""


@validate_settings
def image_graph(
    image: ArrayLike,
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
) -> Lattice:
    """Build the graph of an image, whose edges are weak where they cross a boundary.

    The graph does not depend on the image's gain, offset or dtype. The methods accept it in
    place of the image, so it can be built once and reused.

    Parameters
    ----------
    image : array_like
        Real values on 1 to 3 spatial axes, with an optional channel axis. NaN and infinite
        pixels are masked out, with a warning.
    spacing : float or (ndim,) array_like, optional
        The pixel size along each spatial axis. Only the ratios matter.
    channel_axis : int, optional
        The axis of `image` that holds channels.
    rgb : bool, optional
        Whether the channels are red, green, blue and optionally alpha, which is ignored. By
        default, 3 or 4 channels on the last axis are. Without `channel_axis`, such an axis counts
        as color if the other arguments have one axis fewer than `image` or, if they do not imply
        a number of axes, if the two axes before it are longer than 30.
    mask : array_like, optional
        An array of the image's spatial shape, non-zero at the pixels that become nodes.
    weights : {"step", "bright ridge", "dark ridge", "noise", "contour", "probability"}, optional
        The kind of boundary. "noise" is for steps in a noisy image, and "contour" takes the
        strongest step on the path between two pixels. With "probability", the image is a
        boundary probability map.
    beta : float, optional
        A factor on the sensitivity to boundaries, from 0 to 100. At 0 only distance counts.
    topology : {"lattice", "full", "radius", "pyramid", "small world"}, optional
        Which pixels are connected. "lattice": neighbors along the axes. "full": also diagonal
        neighbors. "radius": pixels on rays along the axes and diagonals. "pyramid": the lattice,
        and successively coarser lattices above it. "small world": the lattice, and random pairs.
    radius : int, optional
        The length of the rays of the "radius" topology, in pixels of the finest axis.
    shortcuts : int, optional
        The number of random pairs in the "small world" topology.
    memory_limit : int, float or str, optional
        A number of bytes, or a size such as "4GB". It is checked before any work starts.
    progress : callable, optional
        Called as ``progress(stage, fraction)``. An exception that it raises cancels the call.

    Returns
    -------
    Lattice
        A `Graph` of the image's spatial shape. Its `edge_map()` shows the weights as an image.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid.
    TooLarge
        If the graph needs more than `memory_limit`, or has too many edges for 32-bit indices.

    Examples
    --------
    >>> graph = image_graph([[0, 0, 9], [0, 0, 9]])
    >>> graph.shape, graph.n_nodes, graph.n_edges
    ((2, 3), 6, 7)
    """
    plan = plan_graph(image, locals())
    check_memory_limit(plan.build_bytes, memory_limit)
    return cast(Lattice, plan.build_graph(progress or ignore_progress))


@dataclass(frozen=True)
class GraphPlan:
    """A graph that is not built yet, so that a call's memory can be checked before any work.

    `build_bytes` is the peak memory of building it, and `solve_bytes` that of building it and
    solving one linear system on it.
    """

    image: ArrayLike | Graph
    options: GraphOptions
    layout: validation.ImageLayout
    size: GraphSize
    build_bytes: int
    solve_bytes: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    def build_graph(self, progress: Progress, reweight: Reweighter | None = None) -> Graph:
        """Build the graph of an image, or return an existing graph without reweighting it."""
        if isinstance(self.image, Graph):
            return self.image
        options = self.options
        if self.size.n_edges > validation.MAX_EDGES:
            raise TooLarge(
                f"image needs {self.size.n_edges:,} edges with topology={options.topology!r}, but "
                f"a graph holds at most {validation.MAX_EDGES:,}. Crop or downsample the image, "
                "or use a sparser topology."
            )
        progress("Computing edge weights", 0.0)
        pixels = validation.read_pixels(self.image, self.layout, options.spacing, options.mask)
        model, features = EdgeWeightModel.fit_pixels(pixels, options.weights, float(options.beta))
        lattice, affinity = build_weighted_lattice(features, model.affinity, pixels), model.affinity
        if reweight:
            lattice, affinity = reweight(lattice, affinity)
        topology = Topology(options.topology, options.radius, options.shortcuts)
        graph = topology.build_graph(lattice, affinity)
        progress("Computing edge weights", 1.0)
        return graph


def plan_graph(
    image: ArrayLike | Graph, arguments: Mapping[str, Any], ndim: int | None = None
) -> GraphPlan:
    """Estimate a graph's size and memory, without reading the image.

    `arguments` are a call's `locals()`, and absent graph options keep their defaults. `ndim` is the
    number of spatial axes that the call's other arguments imply.
    """
    options = GraphOptions(*(arguments.get(f.name, f.default) for f in fields(GraphOptions)))
    if isinstance(image, Graph):
        options.check_all_default()
        size = GraphSize(image.n_nodes, image.n_edges)
        solver_bytes = _estimate_solver_bytes(size, is_lattice=type(image) is Lattice)
        return GraphPlan(image, options, validation.ImageLayout(image.shape), size, 0, solver_bytes)
    if issparse(image):
        raise TypeError("image is a sparse matrix. For an adjacency matrix, pass Graph(matrix).")

    ndim = validation.infer_spatial_ndim(options.mask, options.spacing) if ndim is None else ndim
    layout = validation.infer_layout(np.shape(image), options.channel_axis, options.rgb, ndim)
    shape, n_inside, mask = layout.shape, layout.n_pixels, options.mask
    if mask is not None and not validation.is_lazy(mask) and np.shape(mask) == shape:
        n_inside = int(np.count_nonzero(mask))
    spacing = validation.validate_spacing(options.spacing, len(shape))
    topology = Topology(options.topology, options.radius, options.shortcuts)
    size = topology.estimate_size(shape, compute_relative_spacing(shape, spacing), n_inside)

    # The graph retains float32 weights and features, its mask, and the data of a prior.
    retained = layout.n_pixels * (4 * len(shape) + 4 * layout.n_channels + 11) + size.retained_bytes
    temporary = layout.n_pixels * (16 * layout.n_channels + 8) + size.temporary_bytes
    solver_bytes = _estimate_solver_bytes(size, is_lattice=options.topology == "lattice")
    solve_bytes = retained + max(temporary, solver_bytes)
    return GraphPlan(image, options, layout, size, retained + temporary, solve_bytes)


def _estimate_solver_bytes(size: GraphSize, is_lattice: bool) -> int:
    bytes_per_node = memory_costs.SOLVE_BYTES_PER_NODE
    if not is_lattice:
        bytes_per_node += memory_costs.IRREGULAR_GRAPH_BYTES_PER_NODE
    return bytes_per_node * size.n_nodes + memory_costs.SOLVE_BYTES_PER_EDGE * size.n_edges
