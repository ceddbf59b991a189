"""Edges and weights for a point cloud: nearest neighbors or a Delaunay triangulation."""

import itertools
import math
from typing import Literal

import numpy as np
from scipy.spatial import Delaunay, KDTree

from ..core.array_types import Float32Array, Float64Array, Int32Array
from ..core.progress import Progress, ignore_progress
from ..jit.kernel import compile_kernel
from ..solver.operators.edge_list import EdgeList, canonicalize_edges, label_components
from .region_adjacency import replace_weights
from .small_clusters import attach_small_clusters

type Points = Float64Array
"""Coordinates of shape (n_points, ndim)."""
NeighborRule = Literal["nearest", "delaunay"]

DISTANCE_RATE = 1.5
"""The barrier of an edge whose length equals its endpoints' distance to their k-th neighbors."""
GAP_RATE, GAP_THRESHOLD = 10.0, 1.7
"""The barrier per local spacing by which an edge exceeds the threshold, itself in local spacings.

The local spacing is the largest distance to a second neighbor among the nearby points, so evenly
sampled curves can be separated even if they are close to each other.
"""
MAX_GAP_BARRIER = {"nearest": 7.0, "delaunay": 3.5}
"""With a higher barrier, a random gap would break a curve. Fewer Delaunay edges cross a gap."""
DENSITY_RATE = 11.0
"""The barrier between two points whose neighbor distances differ by a factor of e."""
DENSITY_REGULARIZATION = 0.6
"""The total variation weight per point in denoising the density, divided among its edges."""
RANK_TOLERANCE = 1e-7
"""A principal axis that is shorter than this fraction of the longest is ignored."""
QUERY_BATCH_SIZE = 100_000
"""The number of neighbor queries between two progress reports."""


def deduplicate_points(points: Points) -> tuple[Points, Int32Array]:
    """Return the distinct points in their original order, and each input's index among them."""
    if len(np.unique(points[:, 0])) == len(points):  # much faster than comparing rows
        return points, np.arange(len(points), dtype=np.int32)
    _, first, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
    return points[np.sort(first)], np.argsort(np.argsort(first)).astype(np.int32)[inverse]


def build_point_edges(
    points: Points, rule: NeighborRule, k: int, beta: float, progress: Progress = ignore_progress
) -> EdgeList:
    """Connect distinct `points`, with low weights across a gap and across a step in density.

    Lengths are relative to the local scale of the points (Zelnik-Manor and Perona 2004).
    """
    count, k = len(points), min(k, len(points) - 1)
    if k == 0:
        return EdgeList.with_capacity(count, 0)
    points = np.ascontiguousarray(points - points.mean(axis=0))
    points /= np.abs(points).max() or 1
    tree = KDTree(points, balanced_tree=False)
    neighbors, radius, spacing = _query_neighbors(tree, k, progress)
    if rule == "delaunay":
        edges = build_delaunay_edges(points)
    else:
        edges = _build_unit_edges(count, np.repeat(np.arange(count, dtype=np.int32), k), neighbors)
        edges = _bridge_components(edges, tree, k, radius)
    spacing = np.maximum(spacing, spacing[neighbors].max(axis=1))
    _, _, log_radius = scales = (radius, spacing, np.log(radius))
    _denoise_values(edges, log_radius, DENSITY_REGULARIZATION * count / len(edges.weight))
    barriers = _compute_barriers(edges, points, scales, MAX_GAP_BARRIER[rule])
    edges = replace_weights(edges, np.exp(-np.minimum(beta * barriers, 40)))
    return attach_small_clusters(edges, math.sqrt(count) / 2)


@compile_kernel
def _compute_barriers(
    edges: EdgeList, points: Points, scales: tuple[Float64Array, ...], max_gap: float
) -> Float32Array:
    """Return −log of each edge's weight at beta = 1."""
    (radius, spacing, log_radius), barriers = scales, np.empty(len(edges.weight), np.float32)
    for e in range(len(barriers)):
        i, j, squared_length = edges.tail[e], edges.head[e], 0.0
        for axis in range(points.shape[1]):
            squared_length += (points[i, axis] - points[j, axis]) ** 2
        is_non_mutual = squared_length > 1.0001 * min(radius[i], radius[j]) ** 2
        distance = DISTANCE_RATE * squared_length / (radius[i] * radius[j]) + is_non_mutual
        gap = GAP_RATE * max(np.sqrt(squared_length / (spacing[i] * spacing[j])) - GAP_THRESHOLD, 0)
        density_step = DENSITY_RATE * abs(log_radius[i] - log_radius[j])
        barriers[e] = distance + min(gap, max_gap) + density_step
    return barriers


@compile_kernel
def _denoise_values(edges: EdgeList, values: Float64Array, weight: float) -> None:
    """Denoise `values` in place by total variation, with coordinate ascent on the dual flow."""
    flow = np.zeros(len(edges.weight), np.float32)
    for _ in range(10):
        for e in range(len(flow)):
            i, j = np.uint32(edges.tail[e]), np.uint32(edges.head[e])
            change = min(max(flow[e] + (values[i] - values[j]) / 2, -weight), weight) - flow[e]
            flow[e] += change
            values[i] -= change
            values[j] += change


def build_delaunay_edges(points: Points) -> EdgeList:
    """Triangulate `points` within their affine span, with weights of 1."""
    centered = points - points.mean(axis=0)
    components, extents, _ = np.linalg.svd(centered, full_matrices=False)
    rank = np.count_nonzero(extents > RANK_TOLERANCE * extents[0])
    if rank < 2:
        order = np.argsort(components[:, 0])
        return _build_unit_edges(len(points), order[:-1], order[1:])
    mesh = Delaunay((components * extents / np.abs(centered).max())[:, :rank])
    sides = [mesh.simplices[:, pair] for pair in itertools.combinations(range(rank + 1), 2)]
    # Qhull omits a point that nearly coincides with another, and lists the pair in `coplanar`.
    pairs = np.concatenate([*sides, mesh.coplanar[:, ::2]])
    return _build_unit_edges(len(points), *pairs[(pairs < len(points)).all(axis=1)].T)


def _query_neighbors(tree: KDTree, k: int, progress: Progress) -> tuple[np.ndarray, ...]:
    """Return each point's `k` nearest neighbors, and its distances to the k-th and the second."""
    neighbors, scales = np.empty((tree.n, k), np.int32), np.empty((2, tree.n))
    for start in range(0, tree.n, QUERY_BATCH_SIZE):
        progress("Finding neighbors", start / tree.n)
        batch = np.asarray(tree.indices[start : start + QUERY_BATCH_SIZE], np.intp)  # cache order
        distances, indices = map(np.asarray, tree.query(tree.data[batch], k + 1, workers=-1))
        neighbors[batch], scales[:, batch] = indices[:, 1:], distances[:, [k, min(2, k)]].T
    return neighbors, *np.maximum(scales, 1e-15)


def _bridge_components(edges: EdgeList, tree: KDTree, k: int, radius: Float64Array) -> EdgeList:
    """Connect components that are within twice `radius`, as at a random gap in a curve."""
    n_components, component = label_components(edges)
    if n_components == 1:
        return edges
    sample = np.asarray(tree.indices[:: math.ceil(k / 2)], np.intp)
    neighbors = tree.query(tree.data[sample], min(3 * k, tree.n), workers=-1)
    distances, indices = np.asarray(neighbors[0]), np.asarray(neighbors[1], np.intp)
    is_bridge = component[indices] != component[sample][:, None]
    is_bridge &= distances < 2 * radius[sample, None]
    rows = is_bridge.any(axis=1)
    heads = indices[rows, is_bridge[rows].argmax(axis=1)]
    return _build_unit_edges(tree.n, np.r_[edges.tail, sample[rows]], np.r_[edges.head, heads])


def _build_unit_edges(n_nodes: int, tail: np.ndarray, head: np.ndarray) -> EdgeList:
    """Return the distinct edges among the pairs of `tail` and `head`, with weights of 1."""
    tail, head = (np.ascontiguousarray(nodes.ravel(), np.int32) for nodes in (tail, head))
    edges = canonicalize_edges(EdgeList(n_nodes, tail, head, np.ones(len(tail), np.float32)))
    return edges._replace(weight=np.ones_like(edges.weight))
