"""The multilevel search for a corrected two-way cut (Tolliver, Miller and Collins 2005, §3.1).

On a fine lattice a smooth vector is so much cheaper than any cut that it stays smooth even under
the optimal correction. On a few hundred cells it does not. The correction is therefore optimized
on coarse cells to find a cut, on finer cells along that cut to refine it, and on the full graph to
compute the bound.
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...core.array_types import BoolArray, FloatArray, Int32Array, LabelArray
from ...core.progress import Progress, ignore_progress, scale_progress
from ...solver.operators.edge_list import compute_degrees
from ..partitioning import sweep_cut
from ..partitioning.ncut import NCutResult
from ..partitioning.recursive_bisection import CutTree, select_smaller_side
from ..partitioning.result import CutResult
from .contraction import ContractedGraph
from .relaxation import Relaxation, compute_corrected_bound, compute_plain_bound, solve_relaxation

SCAN_BALANCES = (0.05, 0.2, 0.45)
"""The fractions of the volume that are scanned. Each finds cuts over a wide range around it."""
MAX_SCAN_CELLS = 1000
MAX_REFINEMENTS = 3
"""The number of refinements per level, which stop once the cost falls by less than 0.5%."""
SEARCH_TOLERANCE = 1e-3
BOUND_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class CorrectedResult(CutResult):
    """The result of `corrected_ncut`. It also has the attributes of `CutResult`.

    Attributes
    ----------
    cut_value, plain_cut_value : float
        The mean of cut / volume over the two regions, for this cut and for that of `ncut`.
    bound : float
        A lower bound on the `cut_value` of cuts with at least `balance` of the volume on each side.
    plain_bound : float
        A lower bound on the `cut_value` of all two-way cuts.
    balance : float
        The fraction of the volume on the lighter side of this cut.
    """

    cut_value: float
    plain_cut_value: float
    bound: float
    plain_bound: float
    balance: float
    _correction: FloatArray
    _cell: Int32Array

    @property
    def fiedler(self) -> FloatArray:
        """The swept vector y, which solves (L + D·diag(correction))·y = D·(λ·y + c) on `cells`."""
        return self._domain.render_values(self.sweep.vector.copy())

    @property
    def correction(self) -> FloatArray:
        """The diagonal added to the normalized Laplacian. Its degree-weighted mean is 0."""
        return self._domain.render_values(self._correction)

    @property
    def cells(self) -> LabelArray:
        """Labels of the groups of pixels on which `fiedler` and `correction` are constant."""
        return self._domain.render_labels(self._cell)


class _Candidate(NamedTuple):
    """The sweep of a vector, and its correction, each with one value per cell of `graph`."""

    cost: float
    graph: ContractedGraph
    sweep: sweep_cut.Sweep
    correction: FloatArray

    @property
    def side(self) -> BoolArray:
        """One side of the cut, on the nodes of the full graph."""
        return self.sweep.best_cut.side.take(self.graph.cell)


def improve_two_way_cut(plain: NCutResult, progress: Progress) -> CorrectedResult:
    """Search for a cut that is cheaper than the two-way cut `plain`, and bound its cost."""
    domain, labels, tree = plain._domain, plain.labels, plain.tree
    graph = ContractedGraph.from_edges(domain.edges, domain.compute_degrees(domain.full_subgraph))
    best = _Candidate(plain.cut_value, graph, plain.sweep, np.zeros_like(graph.mass))
    cell, bound, plain_bound = graph.cell, 0.0, 0.0
    if domain.n_components == 1:
        eigenvalue = float(plain.eigenvalues[0])
        initial = _sweep_vector(graph, plain.sweep.vector, best.correction)
        best, cell, bound = _search_levels(initial, eigenvalue, progress)
        regions = select_smaller_side(best.side).astype(np.int32)
        tree = CutTree(regions, np.zeros(2, np.int32), np.array([0, best.cost]))
        labels, plain_bound = domain.render_labels(regions), compute_plain_bound(eigenvalue)
    assert tree is not None
    balance = graph.compute_balance(tree.get_regions(2) > 0)
    progress("Cutting regions", 1.0)
    metrics = best.cost, plain.cut_value, max(bound, plain_bound), plain_bound, balance
    return CorrectedResult(labels, 2, best.sweep, tree, domain, *metrics, best.correction, cell)


def _search_levels(
    plain: _Candidate, eigenvalue: float, progress: Progress
) -> tuple[_Candidate, Int32Array, float]:
    """Return the cheapest candidate on the full graph, the cells it came from, and the bound."""
    graph, best = plain.graph, plain
    levels = graph.build_levels()
    scanned = _scan_coarse_levels(levels, plain.cost, scale_progress(progress, 0, 0.1))
    for index, start in enumerate([plain, *scanned, _cut_weakest_cell(levels)], start=1):
        start_progress = scale_progress(progress, index / 10, (index + 1) / 10)
        best = _select_cheaper(best, _refine_cut(start, levels, start_progress))

    balance, solve_progress = graph.compute_balance(best.side), scale_progress(progress, 0.4, 0.8)
    relaxation = solve_relaxation(graph, balance, eigenvalue, BOUND_TOLERANCE, solve_progress)
    cell = best.graph.cell
    best, cell = min(
        (_round_relaxation(graph, relaxation), graph.cell),  # first, so it wins a tie
        (plain, graph.cell),
        # A sweep of the full graph avoids the rounding errors in the cells' summed weights.
        (_sweep_vector(graph, best.sweep.vector[cell], best.correction[cell]), cell),
        key=lambda pair: pair[0].cost,
    )
    balance, bound_progress = graph.compute_balance(best.side), scale_progress(progress, 0.8, 1)
    return best, cell, compute_corrected_bound(graph, relaxation, balance, bound_progress)


def _scan_coarse_levels(
    levels: list[ContractedGraph], expected_cost: float, progress: Progress
) -> list[_Candidate]:
    """Return the cheapest cut of the coarse levels, if any: a star has no coarse level."""
    candidates = []
    for index, level in enumerate(levels):
        progress("Searching for cuts", index / len(levels))
        if level.edges.n_nodes <= MAX_SCAN_CELLS:
            candidates += [_find_cut(level, balance, expected_cost) for balance in SCAN_BALANCES]
    return [reduce(_select_cheaper, candidates)] if candidates else []


def _cut_weakest_cell(levels: list[ContractedGraph]) -> _Candidate:
    """Cut around the cell of minimum cut / volume, which may be too small for the scan."""
    costs = [compute_degrees(level.edges) / level.mass for level in levels]
    level, cost = min(zip(levels, costs, strict=True), key=lambda pair: pair[1].min())
    return _solve_band(levels[0], level.cell == cost.argmin(), level, float(cost.min()))


def _refine_cut(best: _Candidate, levels: list[ContractedGraph], progress: Progress) -> _Candidate:
    """Refine a cut on successively finer levels."""
    for index, level in enumerate(reversed(levels)):
        for _ in range(MAX_REFINEMENTS):
            progress("Refining the cut", index / len(levels))
            cost = best.cost
            best = _select_cheaper(best, _solve_band(levels[0], best.side, level, cost))
            if best.cost > 0.995 * cost:
                break
    return best


def _solve_band(
    graph: ContractedGraph, side: BoolArray, level: ContractedGraph, expected_cost: float
) -> _Candidate:
    """Find the corrected cut when only the cells of `level` along the cut `side` are free."""
    band = graph.contract_outside_band(side, level.cell)
    return _find_cut(band, graph.compute_balance(side), expected_cost)


def _find_cut(graph: ContractedGraph, balance: float, expected_cost: float) -> _Candidate:
    relaxation = solve_relaxation(graph, balance, expected_cost, SEARCH_TOLERANCE, ignore_progress)
    return _round_relaxation(graph, relaxation)


def _round_relaxation(graph: ContractedGraph, relaxation: Relaxation) -> _Candidate:
    """Sweep the principal component. Every component solves the same corrected equation."""
    vectors, correction, _ = relaxation
    axis = np.linalg.eigh(np.cov(vectors.T, aweights=graph.mass, ddof=0))[1][:, -1]
    correction = correction - np.average(correction, weights=graph.mass)
    return _sweep_vector(graph, vectors @ axis, correction)


def _sweep_vector(graph: ContractedGraph, vector: FloatArray, correction: FloatArray) -> _Candidate:
    _, edges, mass = graph
    sweep = sweep_cut.sweep_thresholds(edges, vector, mass, sweep_cut.compute_two_way_ncut)
    cost, side = sweep.best_cut
    if side.any():  # the sweep's cumulative sums are less accurate than a direct sum
        cost = sweep_cut.compute_cut_value(edges, side.view(np.uint8), mass)
    return _Candidate(cost, graph, sweep, correction)


def _select_cheaper(first: _Candidate, second: _Candidate) -> _Candidate:
    """Return `first`, unless `second` is cheaper by more than the rounding error."""
    return second if second.cost < (1 - 1e-5) * first.cost else first
