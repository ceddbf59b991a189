"""Isoperimetric partitioning (Grady and Schwartz 2006), with one linear solve per cut."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...core.array_types import BoolArray, FloatArray, IndexArray
from ...core.progress import Progress, scale_progress
from ...graphs.region_adjacency import RegionGraph
from ...graphs.subgraph import Subgraph
from ...solver.linear import LinearSolver
from ...solver.operators.edge_list import EdgeList, compute_degrees, label_components
from ...solver.operators.laplacian import Laplacian
from .domain import PartitionDomain
from .result import CutResult
from .stopping import StoppingCriterion
from .sweep_cut import Bisection, Sweep, compute_cuts_and_volumes, sweep_thresholds
from .weak_components import find_weak_cut

VolumeMeasure = Literal["degree", "nodes"]


@dataclass(frozen=True, eq=False, repr=False)
class IsoperimetricResult(CutResult):
    """The result of `isoperimetric`. It also has the attributes of `CutResult`.

    Attributes
    ----------
    ratio : float
        The maximum isoperimetric ratio of the regions, or 0 if there is one region.
    """

    ratio: float

    @property
    def potential(self) -> FloatArray:
        """The potential of the first cut, with the image's spatial shape. It is 0 at the ground."""
        return self._domain.render_values(self.sweep.vector.copy())


def partition_isoperimetric(
    domain: PartitionDomain,
    stopping: StoppingCriterion,
    volume: VolumeMeasure,
    ground: IndexArray | None,
    progress: Progress,
) -> IsoperimetricResult:
    """Partition `domain` recursively. Each `ground` node grounds the subgraphs that contain it."""
    is_user_ground = np.zeros(domain.edges.n_nodes, bool)
    if ground is not None:
        is_user_ground[domain.full_subgraph.nodes[domain.node_index][ground]] = True

    def compute_mass(subgraph: Subgraph) -> FloatArray:
        n_nodes = len(subgraph.nodes)
        return domain.compute_degrees(subgraph) if volume == "degree" else np.ones(n_nodes)

    def sweep_subgraph(subgraph: Subgraph, progress: Progress) -> Sweep:
        edges, mass = subgraph.edges, compute_mass(subgraph)
        is_ground = is_user_ground[subgraph.nodes]
        sweep = _sweep_potential(edges, mass, is_ground, scale_progress(progress, 0, 0.8))
        if is_ground.any():
            return sweep
        progress = scale_progress(progress, 0.8, 1)
        if isinstance(domain.graph, RegionGraph):
            # Here the node of maximum degree is arbitrary, and a ground near a cut conceals it.
            is_ground[sweep.vector.argmax()] = True
            second_sweep = _sweep_potential(edges, mass, is_ground, progress)
            return second_sweep if second_sweep.cost < sweep.cost else sweep
        if stopping.may_miss_weak_component(domain, sweep.cost) and (
            weak_cut := find_weak_cut(edges, mass, compute_isoperimetric_ratio, sweep.cost)
        ):
            is_ground[np.where(weak_cut.side, compute_degrees(edges), -1).argmax()] = True
            return _sweep_potential(edges, mass, is_ground, progress)
        return sweep

    def bisect_subgraph(subgraph: Subgraph, progress: Progress) -> Bisection:
        return sweep_subgraph(subgraph, progress).best_cut

    fraction = 0.9 if stopping.is_single_cut else 0.2
    sweep = sweep_subgraph(domain.full_subgraph, scale_progress(progress, 0, fraction))
    tree_progress = scale_progress(progress, fraction, 1)
    tree, regions = stopping.build_tree(domain, bisect_subgraph, sweep.best_cut, tree_progress)
    labels, count = domain.render_labels(regions), int(regions.max()) + 1
    progress("Cutting regions", 1.0)
    mass, ratio = compute_mass(domain.full_subgraph), 0.0
    if count > 1:
        cuts, volumes = compute_cuts_and_volumes(domain.edges, regions, mass)
        ratio = float(compute_isoperimetric_ratio(cuts, volumes, volumes.sum() - volumes).max())
    return IsoperimetricResult(labels, count, sweep, tree, domain, ratio)


def compute_isoperimetric_ratio(
    cut: FloatArray, volume: FloatArray, rest: FloatArray
) -> FloatArray:
    """Divide the weight `cut` by the smaller of the two sides' volumes, `volume` and `rest`."""
    return np.asarray(cut / np.minimum(volume, rest))


def _sweep_potential(
    edges: EdgeList, mass: FloatArray, is_ground: BoolArray, progress: Progress
) -> Sweep:
    """Solve L·x = mass with x = 0 at the ground, and sweep the potential x."""
    solver = LinearSolver(Laplacian.from_edges(edges), _build_ground_diagonal(edges, is_ground))
    potential = solver.solve_block(mass[:, None], progress=progress)[:, 0]
    del solver  # the sweep reuses the multigrid's memory
    return sweep_thresholds(edges, potential, mass, compute_isoperimetric_ratio)


def _build_ground_diagonal(edges: EdgeList, is_ground: BoolArray) -> FloatArray:
    """Return infinity at the ground and 0 elsewhere. A ground of all nodes is ignored.

    A connected component without a ground is grounded at its first node of maximum degree.
    """
    is_ground = is_ground & ~is_ground.all()
    (count, component), degree = label_components(edges), compute_degrees(edges)
    max_degree = np.zeros(count, degree.dtype)
    np.maximum.at(max_degree, component, degree)
    max_degree[component[is_ground]] = np.inf  # excludes the components that have a ground
    candidates = np.flatnonzero(degree == max_degree[component])
    is_ground[candidates[np.unique(component[candidates], return_index=True)[1]]] = True
    return np.where(is_ground, np.inf, 0)
