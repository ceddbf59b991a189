"""Weak components: sets of nodes that are enclosed by weak edges, found from the weights alone.

A potential or an eigenvector also varies across a uniform background, and can miss a small object
whose cut is far cheaper than that of any threshold.
"""

import numpy as np

from ...core.array_types import FloatArray, Int32Array, LabelArray
from ...solver.operators.edge_list import EdgeList, compute_degrees, label_components
from .discretization import renumber_by_size
from .sweep_cut import Bisection, CutCostFunction, compute_cut_value, sweep_thresholds

LEVEL_RATIO = 3
"""Each level merges nodes along the edges within this factor of the strongest remaining edge."""
MIN_COST_GAP = 4
"""Components count only if the next costs this many times more. A photo has some at every cost."""
MIN_COST_RATIO = 2
"""Weak components replace a method's cut only if that cut costs this many times more."""


def find_weak_cut(
    edges: EdgeList, mass: FloatArray, compute_cost: CutCostFunction, current_cost: float
) -> Bisection | None:
    """Return the cut around the cheapest weak component, if it is much below `current_cost`."""
    side = find_weak_components(edges, mass) == 1
    cost = sweep_thresholds(edges, side.astype(np.float32), mass, compute_cost).cost
    return Bisection(cost, side) if MIN_COST_RATIO * cost < current_cost else None


def select_k_way_regions(
    edges: EdgeList, mass: FloatArray, regions: LabelArray, weak_components: Int32Array | None
) -> LabelArray:
    """Return `regions`, or as many regions from the cheapest weak components if much cheaper."""
    if weak_components is None or weak_components.max() < regions.max():
        return regions
    candidate = renumber_by_size(np.where(weak_components <= regions.max(), weak_components, 0))
    cost, new_cost = (compute_cut_value(edges, labels, mass) for labels in (regions, candidate))
    is_better = candidate.max() == regions.max() and MIN_COST_RATIO * new_cost < cost
    return candidate if is_better else regions


def find_weak_components(edges: EdgeList, mass: FloatArray) -> Int32Array:
    """Number each node's weak component from 1, in order of rising cut / volume; 0 for none.

    A weak component is connected by edges stronger than any that leaves it, holds at most half
    the volume, and is cheaper than every such set inside it.
    """
    levels, level_costs, n_candidates = [], [np.array([np.inf])], 0
    min_cost, max_volume = np.full(edges.n_nodes, np.inf), mass.sum() / 2
    while len(edges.weight):
        is_strong = edges.weight >= edges.weight.max() / LEVEL_RATIO
        count, group = label_components(edges.slice_edges(is_strong))
        # Parallel edges are not merged, or a long boundary would count as one strong edge.
        edges = EdgeList(count, group.take(edges.tail), group.take(edges.head), edges.weight)
        edges = edges.slice_edges(np.flatnonzero(edges.tail != edges.head))
        inner_cost = np.full(count, np.inf)
        np.minimum.at(inner_cost, group, min_cost)
        mass = np.bincount(group, mass).astype(float)
        cost = np.where(mass <= max_volume, compute_degrees(edges) / mass, np.inf)
        is_cheaper, min_cost = cost < inner_cost, np.minimum(cost, inner_cost)
        levels.append((group, is_cheaper * (np.cumsum(is_cheaper, dtype=np.int32) + n_candidates)))
        level_costs.append(cost[is_cheaper])
        n_candidates += len(level_costs[-1])

    component = np.zeros(edges.n_nodes, np.int32)
    for group, candidate in reversed(levels):  # a node belongs to the largest set that contains it
        component = np.maximum(component, candidate)[group]
    ids, cost = np.flatnonzero(np.bincount(component)[1:]) + 1, np.concatenate(level_costs)
    ids = ids[np.argsort(cost[ids], kind="stable")]
    sorted_costs = np.append(cost[ids], 1)  # a single pixel costs about 1
    last = np.flatnonzero(sorted_costs[1:] > MIN_COST_GAP * sorted_costs[:-1]).max(initial=-1)
    rank = np.zeros(len(cost), np.int32)
    rank[ids[: last + 1]] = np.arange(last + 1) + 1
    return rank[component]
