"""Normalized cuts (Shi and Malik 2000), either k-way or by recursive bisection."""

from dataclasses import dataclass

import numpy as np

from ...core.array_types import Float64Array, FloatArray, Int32Array, LabelArray
from ...core.progress import Progress, scale_progress
from ...graphs.subgraph import Subgraph
from ...solver.operators.edge_list import EdgeList
from ..spectrum import compute_eigenpairs
from .discretization import discretize_eigenvectors
from .domain import PartitionDomain
from .result import CutResult
from .stopping import StoppingCriterion
from .sweep_cut import Bisection, Sweep, compute_cut_value, compute_two_way_ncut, sweep_thresholds
from .weak_components import find_weak_components, find_weak_cut, select_k_way_regions

EXTRA_EIGENVECTORS = 2
"""A k-way cut computes this many more than it needs, so that `labels_for` can raise the count."""


@dataclass(frozen=True, eq=False, repr=False)
class NCutResult(CutResult):
    """The result of `ncut`. It also has the attributes of `CutResult`.

    Attributes
    ----------
    cut_value : float
        The mean of cut / volume over the regions.
    eigenvalues : (k,) ndarray of float64
        The lowest nontrivial eigenvalues of L y = λ D y, in ascending order.
    """

    cut_value: float
    eigenvalues: Float64Array
    _vectors: FloatArray
    _weak_components: Int32Array | None

    @property
    def eigenvectors(self) -> FloatArray:
        """The eigenvectors of `eigenvalues`, of shape ``(k, *shape)``. The first one is swept."""
        return np.moveaxis(self._domain.render_values(self._vectors.copy()), -1, 0)

    @property
    def max_segments(self) -> int:
        """The maximum `n_segments` that `labels_for` accepts."""
        return len(self.eigenvalues) + 1 if self.tree is None else len(self.tree)

    def _compute_regions(self, n_regions: int) -> LabelArray:
        if self.tree is not None:
            return self.tree.get_regions(n_regions)
        mass = self._domain.compute_degrees(self._domain.full_subgraph)
        regions = discretize_eigenvectors(self._vectors[:, : n_regions - 1], mass)
        return select_k_way_regions(self._domain.edges, mass, regions, self._weak_components)


def count_required_eigenvectors(n_segments: int | None, max_segments: int, is_k_way: bool) -> int:
    return max((n_segments or 1) + EXTRA_EIGENVECTORS, max_segments) - 1 if is_k_way else 1


def partition_ncut(
    domain: PartitionDomain, stopping: StoppingCriterion, is_k_way: bool, progress: Progress
) -> NCutResult:
    """Partition `domain` by normalized cuts. A k-way cut requires ``stopping.n_segments``."""

    def select_cut(edges: EdgeList, mass: FloatArray, sweep: Sweep) -> Bisection:
        if stopping.may_miss_weak_component(domain, sweep.cost):
            return find_weak_cut(edges, mass, compute_two_way_ncut, sweep.cost) or sweep.best_cut
        return sweep.best_cut

    def bisect_subgraph(subgraph: Subgraph, progress: Progress) -> Bisection:
        edges, mass = subgraph.edges, domain.compute_degrees(subgraph)
        fiedler = compute_eigenpairs(edges, mass, 1, progress)[1][:, 0]
        return select_cut(edges, mass, sweep_thresholds(edges, fiedler, mass, compute_two_way_ncut))

    n_segments = stopping.n_segments or 1
    is_k_way = is_k_way and n_segments > domain.n_components
    fraction = 0.9 if is_k_way or stopping.is_single_cut else 0.2
    edges, mass = domain.edges, domain.compute_degrees(domain.full_subgraph)
    k = count_required_eigenvectors(n_segments, stopping.min_tree_size, is_k_way)
    values, vectors = compute_eigenpairs(edges, mass, k, scale_progress(progress, 0, fraction))
    fiedler = vectors[:, :1].sum(axis=1)  # zero for a single node, which has no eigenvector
    sweep = sweep_thresholds(edges, fiedler, mass, compute_two_way_ncut)
    tree = weak_components = None
    if is_k_way:
        regions = discretize_eigenvectors(vectors[:, : n_segments - 1], mass)
        if stopping.may_miss_weak_component(domain, compute_cut_value(edges, regions, mass)):
            weak_components = find_weak_components(edges, mass)
            regions = select_k_way_regions(edges, mass, regions, weak_components)
    else:
        root, tree_progress = select_cut(edges, mass, sweep), scale_progress(progress, fraction, 1)
        tree, regions = stopping.build_tree(domain, bisect_subgraph, root, tree_progress)
    cost = compute_cut_value(edges, regions, mass)
    progress("Cutting regions", 1.0)
    labels, count = domain.render_labels(regions), int(regions.max()) + 1
    return NCutResult(labels, count, sweep, tree, domain, cost, values, vectors, weak_components)
