"""Greedy merging of an oversegmentation, from which the automatic region count is selected.

A cut through a uniform area is cheap if both sides are large, but unlike a real boundary it has
the same histogram on both sides. This is Shi and Malik's greedy pruning with that term added.
"""

import heapq
from collections import defaultdict

import numpy as np

from ...core.array_types import FloatArray, IndexArray, Int32Array
from ...graphs.lattice import Lattice
from ...graphs.weights.scale_space import compute_extent
from ...solver.operators.edge_list import contract_graph
from .domain import PartitionDomain
from .recursive_bisection import CutTree

MAX_BINS = 256
MIN_HISTOGRAM_DISTANCE = 0.03
"""The distance between the histograms of two regions of equal appearance."""


def merge_regions(
    domain: PartitionDomain, lattice: Lattice, regions: Int32Array, use_histograms: bool
) -> CutTree:
    """Merge `regions` pairwise, and return the merges in reverse order as a tree of cuts.

    The pair of maximum cost is merged first. The cost is cut · ((1/a + 1/b) / h)², where a and b
    are the regions' fractions of the image and h is the squared Hellinger distance between their
    histograms. Without `use_histograms`, 1 is added to h, so that appearance has little effect.
    """
    distance_offset = MIN_HISTOGRAM_DISTANCE if use_histograms else 1.0
    ndim, side_length = compute_extent(lattice)
    weight_scale = side_length ** (ndim - 2)  # makes 3-D cut weights comparable with 2-D ones
    is_pixel = lattice.sample(np.ones(lattice.shape, bool))  # a pyramid also has auxiliary nodes
    bins = _compute_feature_bins(lattice.sample(np.moveaxis(lattice.features, 0, -1))[is_pixel])
    count = int(regions.max()) + 1
    keys = regions[domain.node_index][is_pixel].astype(np.intp) * MAX_BINS + bins
    histograms = np.bincount(keys, minlength=count * MAX_BINS).reshape(count, -1) / len(bins)
    sizes = histograms.sum(axis=1)
    adjacency: list[defaultdict[int, float]] = [defaultdict(float) for _ in range(count)]
    _, tails, heads, weights = contract_graph(domain.edges, regions, count)
    for i, j, weight in zip(tails.tolist(), heads.tolist(), weights.tolist(), strict=True):
        adjacency[i][j] = adjacency[j][i] = weight / weight_scale

    def make_queue_entry(i: int, j: int) -> tuple[float, int, int, float]:
        overlap = np.sqrt(histograms[i] * histograms[j] / (sizes[i] * sizes[j])).sum()
        distance = 1 - overlap + distance_offset
        cost = adjacency[i][j] * ((1 / sizes[i] + 1 / sizes[j]) / distance) ** 2
        return -cost, i, j, sizes[i] + sizes[j]

    queue = sorted(make_queue_entry(i, j) for i in range(count) for j in adjacency[i] if i < j)
    merges: list[tuple[int, int, float]] = []
    while queue:
        negative_cost, parent, child, merged_size = heapq.heappop(queue)
        if child not in adjacency[parent] or merged_size != sizes[parent] + sizes[child]:
            continue  # the entry is stale
        if sizes[child] > sizes[parent]:
            parent, child = child, parent
        merges.append((parent, child, -negative_cost))
        histograms[parent] += histograms[child]
        sizes[parent], sizes[child] = merged_size, 0
        del adjacency[parent][child], adjacency[child][parent]
        for neighbor in adjacency[child]:
            adjacency[parent][neighbor] += adjacency[neighbor].pop(child)
            adjacency[neighbor][parent] = adjacency[parent][neighbor]
        adjacency[child].clear()
        for neighbor in adjacency[parent]:
            heapq.heappush(queue, make_queue_entry(parent, neighbor))

    # One region remains per connected component. Each is cut from the next larger at zero cost.
    roots = np.argsort(-sizes, kind="stable")[: count - len(merges)].tolist()
    root_cuts = [(roots[max(index - 1, 0)], root, 0.0) for index, root in enumerate(roots)]
    parents, children, costs = map(np.array, zip(*root_cuts, *reversed(merges), strict=True))
    new_index = np.argsort(children).astype(np.int32)
    return CutTree(new_index[regions], new_index[parents], costs)


def _compute_feature_bins(features: FloatArray) -> IndexArray:
    """Compute each node's bin in a joint histogram of `features`, of shape (n_nodes, channels)."""
    if features.shape[1] > 3:
        centered = features - features.mean(axis=0)
        features = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -3:]
    n_levels = min(16, round(MAX_BINS ** (1 / features.shape[1])))
    bins = np.zeros(len(features), np.intp)
    for channel in features.T:
        low, high = np.quantile(channel, [0.01, 0.99])
        bin_edges = np.linspace(low, max(high, low + 0.02), n_levels + 1)[1:-1]
        bins = bins * n_levels + np.digitize(channel, bin_edges)
    return bins
