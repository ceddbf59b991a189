"""Recursive bisection in order of ascending cost, and the resulting tree of cuts."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...core.array_types import BoolArray, FloatArray, Int32Array
from ...core.progress import Progress
from ...graphs.subgraph import Subgraph
from ...solver.operators.edge_list import EdgeList, label_components
from .sweep_cut import Bisection

MIN_COMPONENT_FRACTION = 0.01
"""A connected component below this fraction of the largest one's nodes is a fragment."""
MIN_COST_JUMP = 4
"""Bisecting a uniform region raises the cost of the next cut by less than this factor."""
NEGLIGIBLE_COST = 1e-9
"""A cut that costs less is equivalent to one between connected components."""

type BisectFunction = Callable[[Subgraph, Progress], Bisection]
"""Cuts a connected subgraph of two or more nodes into two nonempty sides."""


@dataclass(frozen=True)
class CutTree:
    """A hierarchy of two-way cuts. Its regions are numbered from 0 in order of creation.

    Attributes
    ----------
    leaves : (n_nodes,) ndarray of int32
        Each node's region after the last cut.
    parents : (n_regions,) ndarray of int32
        Region r > 0 was the smaller side of a cut of region ``parents[r]``.
    costs : (n_regions,) ndarray
        The cost of the cut that created each region. Separating connected components costs 0.
    """

    leaves: Int32Array
    parents: Int32Array
    costs: FloatArray

    def __len__(self) -> int:
        return len(self.parents)

    def get_regions(self, n_regions: int) -> Int32Array:
        """Return each node's region at the step that had `n_regions` regions."""
        ancestor = np.arange(len(self), dtype=np.int32)
        for region in range(n_regions, len(self)):
            ancestor[region] = ancestor[self.parents[region]]
        return ancestor[self.leaves]

    def count_regions_within(self, max_cost: float) -> int:
        """Count the regions before the first cut that costs more than `max_cost`."""
        return int(np.append(self.costs > max_cost, True).argmax())

    def count_regions_before_jump(self, max_regions: int) -> int:
        """Count the regions, up to `max_regions`, before the last jump in the cost of a cut.

        Small jumps occur by chance, so a jump's logarithm must exceed a third of the largest.
        """
        costs = np.maximum.accumulate(self.costs[1 : max_regions + 1]).clip(NEGLIGIBLE_COST)
        steps = np.diff(np.log(costs))
        jumps = np.flatnonzero(steps > max(np.log(MIN_COST_JUMP), steps.max(initial=0) / 3))
        return max(int(jumps.max(initial=-2)) + 2, self.count_regions_within(0))


def bisect_recursively(
    edges: EdgeList, bisect: BisectFunction, min_regions: int, max_cost: float, progress: Progress
) -> CutTree:
    """Cut until there are `min_regions` and every further cut costs more than `max_cost`.

    A negative `max_cost` sets no limit. Cuts that were computed but not needed are appended, so the
    tree extends beyond the stopping point.
    """
    leaves = np.zeros(edges.n_nodes, np.int32)
    parents, costs = [0], [0.0]
    cut_queue: list[tuple[float, int, Subgraph, BoolArray]] = []
    pending: dict[int, Subgraph] = {}
    has_cost_limit = max_cost >= 0

    def add_region(parent: int, cost: float, nodes: Int32Array) -> int:
        leaves[nodes] = len(parents)
        parents.append(parent)
        costs.append(cost)
        return len(parents) - 1

    def report_progress(stage: str, fraction: float) -> None:
        expected_count = max(min_regions, len(parents) + 8 * has_cost_limit)
        progress("Cutting regions", len(parents) / expected_count)

    def enqueue_components(region: int, subgraph: Subgraph) -> None:
        for index, component in enumerate(subgraph.split_components()):
            region = add_region(region, 0.0, component.nodes) if index else region
            if len(component.nodes) > 1:
                pending[region] = component

    enqueue_components(0, Subgraph.from_edges(edges))
    while has_cost_limit or len(parents) < min_regions:
        while pending:
            region, subgraph = pending.popitem()
            report_progress("", 0)
            cost, side = bisect(subgraph, report_progress)
            heapq.heappush(cut_queue, (cost, region, subgraph, select_smaller_side(side)))
        if not cut_queue or (len(parents) >= min_regions and cut_queue[0][0] > max_cost):
            break
        cost, region, subgraph, side = heapq.heappop(cut_queue)
        if has_cost_limit or min_regions > 2:
            side = reassign_fragments(subgraph, side)
        new_region = add_region(region, cost, subgraph.nodes[side])
        if has_cost_limit or len(parents) < min_regions:
            enqueue_components(new_region, subgraph.select_nodes(side))
            enqueue_components(region, subgraph.select_nodes(~side))

    for cost, region, subgraph, side in sorted(cut_queue):
        add_region(region, cost, subgraph.nodes[reassign_fragments(subgraph, side)])
    return CutTree(leaves, np.array(parents, np.int32), np.array(costs))


def reassign_fragments(subgraph: Subgraph, side: BoolArray) -> BoolArray:
    """Move each side's fragments to the other side, or they would become regions at zero cost."""
    for _ in range(2):
        component = label_components(subgraph.select_nodes(side).edges)[1]
        sizes = np.bincount(component)
        min_size = np.clip(MIN_COMPONENT_FRACTION * sizes.max(), 2, sizes.max())
        opposite = ~side
        opposite[side] = (sizes < min_size)[component]
        side = opposite
    return side


def select_smaller_side(side: BoolArray) -> BoolArray:
    """Return the side with fewer nodes or, on a tie, the side without the first node."""
    excess = 2 * np.count_nonzero(side) - len(side)
    return ~side if excess > 0 or (excess == 0 and side[0]) else side
