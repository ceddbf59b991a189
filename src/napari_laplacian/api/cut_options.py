"""The settings, edge weights and memory estimate that the unseeded cuts share."""

from typing import Annotated, Any

import numpy as np

from ..core.array_types import Int32Array
from ..core.memory_costs import SWEEP_BYTES_PER_NODE
from ..core.parameters import AdvancedSetting, Setting
from ..core.progress import Progress
from ..graphs.graph import Graph
from ..graphs.lattice import Lattice
from ..graphs.weights.affinities import Affinity, PathMinimumStepAffinity
from ..graphs.weights.scale_space import apply_weight_floor, reweight_across_scales
from ..methods.partitioning.stopping import StoppingCriterion
from ..solver.eigen import estimate_eigensolver_bytes
from ..solver.linear import BYTES_PER_BLOCK_ENTRY
from .image_graph import GraphPlan

Segments = Annotated[
    int | None,
    Setting("Regions", "The number of regions. If empty, it is chosen automatically.", minimum=1),
]
Stop = Annotated[
    float | None,
    AdvancedSetting(
        "Stop at cost",
        "With an automatic number of regions, the highest cost of a cut. Higher values give more "
        "regions. If empty, regions are kept according to their contrast.",
        minimum=0,
    ),
]
MaxSegments = Annotated[
    int,
    AdvancedSetting(
        "Prepare regions",
        "Precompute this many regions, so that their number can be raised without a new solve.",
        minimum=1,
    ),
]
Texture = Annotated[
    float,
    Setting(
        "Ignore texture",
        "A boundary must persist after a blur of this many pixels, or of a 24th of the image if "
        "that is less. Lower it for small objects that touch. At 0 every step counts.",
        minimum=0,
        maximum=100,
    ),
]
DEFAULT_TEXTURE = 12.0
_STEP_WEIGHTS = ("step", "noise")


def make_stopping_criterion(
    plan: GraphPlan, n_segments: int | None, stop: float | None, max_segments: int
) -> StoppingCriterion:
    return StoppingCriterion(n_segments, stop, max_segments, plan.options.weights in _STEP_WEIGHTS)


def build_cut_graph(plan: GraphPlan, texture: float, progress: Progress) -> Graph:
    """Build an image's graph with weights suited to unseeded cuts. An existing graph is kept."""
    if isinstance(plan.image, Graph) and texture != DEFAULT_TEXTURE:
        raise ValueError("texture applies to an image, not to a Graph. Pass the image instead.")

    def reweight_lattice(lattice: Lattice, affinity: Affinity) -> tuple[Lattice, Affinity]:
        if texture and plan.options.weights in _STEP_WEIGHTS:
            lattice = reweight_across_scales(lattice, float(plan.options.beta), float(texture))
            return lattice, PathMinimumStepAffinity(affinity.rate)
        return apply_weight_floor(lattice), affinity

    return plan.build_graph(progress, reweight_lattice)


def render_node_indices(graph: Graph) -> Int32Array:
    """Return an image of each pixel's node, with -1 where it has none."""
    return graph.render(np.arange(graph.n_nodes, dtype=np.int32), fill=-1)


def estimate_cut_bytes(
    plan: GraphPlan, n_segments: int | None, max_segments: int, n_eigenvectors: int = 0, **_: Any
) -> int:
    """Estimate the peak memory of a cut by eigenvectors or, with none, by linear solves."""
    criterion = make_stopping_criterion(plan, n_segments, None, max_segments)
    n_eigenvectors = min(n_eigenvectors, plan.size.n_nodes)
    working_bytes = SWEEP_BYTES_PER_NODE * plan.size.n_nodes
    if n_eigenvectors:  # they replace the linear solver's vectors, and are freed before the sweep
        working_bytes = estimate_eigensolver_bytes(plan.size.n_nodes, n_eigenvectors)
        working_bytes -= BYTES_PER_BLOCK_ENTRY * plan.size.n_nodes
    subgraph_bytes = 0 if criterion.is_single_cut or n_eigenvectors > 1 else plan.solve_bytes // 2
    return plan.solve_bytes + working_bytes + subgraph_bytes
