"""Pairwise aggregation (Notay 2010), which maps the nodes of a level to those of the next.

Two groups may merge if their quality w·(1/m₁ + 1/m₂) is high enough, where w is the weight between
them and m their masses, essentially summed degrees. This bounds the error that neither the
smoother nor the coarse level corrects, independently of the contrast in the weights.
"""

import numpy as np
from numpy.typing import NDArray

from ...core.array_types import BoolArray, FloatArray, Int32Array
from ...jit.branchless import select_branchless
from ...jit.kernel import compile_kernel
from ..operators.edge_list import EdgeList, allocate_zeros, contract_graph
from ..operators.laplacian import Partition, as_edge_list

MAX_MASS_RATIO = 4
"""The cap on a node's degree relative to its strongest edge, so that dense graphs coarsen too."""
JOIN_QUALITY = 0.24
"""Just below 1 / MAX_MASS_RATIO, so that a node's strongest edge passes and every level shrinks."""
PAIR_QUALITIES = (0.4, 0.35, 0.35)
"""The minimum quality in each pass. Later passes compound a poor pair into an elongated aggregate.

If these passes do not halve the node count, a final pass at `JOIN_QUALITY` follows.
"""
EDGE_REDUCTION = 3
"""Pairing stops once the edge count has decreased by this factor."""
GROUND = 0
"""The coarse node, fixed at zero, that receives all nodes dominated by their ground conductance."""

type PackedEdges = NDArray[np.uint64]
"""One edge per node: the bits of its float32 weight in the high half, its other end in the low."""


def aggregate_nodes(
    graph: Partition, ground: FloatArray, external_degree: FloatArray
) -> tuple[Int32Array, EdgeList, FloatArray]:
    """Return each node's aggregate, the graph of the aggregates and their ground conductances.

    `external_degree` is the weight from each node to other partitions.
    """
    edges, mass = as_edge_list(graph), external_degree.astype(np.float32)
    fine_edge_count = len(edges.weight)
    _compute_masses(edges, ground, ground.astype(np.float32), mass.copy(), mass)
    aggregate, mass = _pair_nodes(edges, mass, PAIR_QUALITIES[0])
    edges = contract_graph(edges, aggregate, len(mass))
    for min_quality in (*PAIR_QUALITIES[1:], JOIN_QUALITY):
        skip_final_pass = min_quality == JOIN_QUALITY and 2 * len(mass) <= graph.n_nodes
        if skip_final_pass or len(edges.weight) * EDGE_REDUCTION <= fine_edge_count:
            break
        pair, mass = _pair_nodes(edges, mass, min_quality)
        aggregate, edges = pair[aggregate], contract_graph(edges, pair, len(mass))
    coarse_ground = allocate_zeros(len(mass), ground.dtype)
    np.add.at(coarse_ground, aggregate, ground)
    coarse_ground[GROUND] = np.inf
    return aggregate, edges, coarse_ground


def _pair_nodes(edges: EdgeList, mass: FloatArray, quality: float) -> tuple[Int32Array, FloatArray]:
    """Match nodes in pairs of at least `quality`, then attach unmatched nodes to a pair.

    Returns each node's group and the masses of the groups. Nodes of infinite mass go to `GROUND`.
    """
    n = edges.n_nodes
    root, root_mass, inverse_mass = np.arange(n, dtype=np.int32), mass.copy(), np.empty_like(mass)
    _match_greedily(edges, np.float32(quality), root, root_mass, inverse_mass)
    strongest_edge = allocate_zeros(n, np.uint64)
    _find_strongest_edges(edges, (inverse_mass < 0) & (mass < np.inf), strongest_edge)
    _attach_unmatched(strongest_edge, inverse_mass, root, root_mass)
    group, group_mass = np.empty(n, np.int32), np.empty(n + 2, np.float32)
    return group, group_mass[: _number_groups(root, root_mass, group, group_mass)]


@compile_kernel
def _compute_masses(
    edges: EdgeList, ground: FloatArray, to_ground: FloatArray, degree: FloatArray, out: FloatArray
) -> None:
    """Set `out` to each node's capped diagonal, or to infinity if ground is at least half of it.

    The edges are first accumulated into `to_ground` and `degree`, and their maximum into `out`.
    """
    for e in range(len(edges.weight)):
        i, j, w = np.uint32(edges.tail[e]), np.uint32(edges.head[e]), edges.weight[e]
        if ground[i] == np.inf or ground[j] == np.inf:
            to_ground[i] += w
            to_ground[j] += w
        else:
            degree[i] += w
            degree[j] += w
            out[i] = select_branchless(w > out[i], w, out[i])
            out[j] = select_branchless(w > out[j], w, out[j])
    for k in range(edges.n_nodes):
        fraction = min(np.float32(1), np.float32(MAX_MASS_RATIO) * out[k] / degree[k])
        out[k] = fraction * (degree[k] + to_ground[k]) if degree[k] > to_ground[k] else np.inf


@compile_kernel
def _match_greedily(
    edges: EdgeList, limit: np.float32, root: Int32Array, mass: FloatArray, inverse_mass: FloatArray
) -> None:
    """Pair each node with its best unmatched neighbor, if the quality exceeds `limit`.

    The `root` of a pair receives its total `mass`. `inverse_mass` is positive for unmatched nodes.
    """
    n, tail, head, weight = edges
    for k in range(n):
        inverse_mass[k] = 1 / mass[k] if mass[k] < np.inf else -np.inf
    e = 0
    while e < len(weight):
        i = np.uint32(tail[e])
        best_quality, partner = limit, i
        while e < len(weight) and tail[e] == i:
            j = np.uint32(head[e])
            quality = weight[e] * (inverse_mass[i] + inverse_mass[j])
            partner = select_branchless(quality > best_quality, j, partner)
            best_quality = max(best_quality, quality)
            e += 1
        if partner != i:
            root[partner] = i
            mass[i] += mass[partner]
            inverse_mass[i] = inverse_mass[partner] = -np.inf


@compile_kernel
def _find_strongest_edges(edges: EdgeList, is_paired: BoolArray, out: PackedEdges) -> None:
    """Find each node's strongest edge to a paired node. Positive floats sort like their bits."""
    for e in range(len(edges.weight)):
        i, j = np.uint32(edges.tail[e]), np.uint32(edges.head[e])
        bits = np.uint64(np.float32(edges.weight[e]).view(np.uint32)) << np.uint64(32)
        to_j, to_i = (bits | j) * np.uint64(is_paired[j]), (bits | i) * np.uint64(is_paired[i])
        out[i] = select_branchless(to_j > out[i], to_j, out[i])
        out[j] = select_branchless(to_i > out[j], to_i, out[j])


@compile_kernel
def _attach_unmatched(
    strongest_edge: PackedEdges, inverse_mass: FloatArray, root: Int32Array, mass: FloatArray
) -> None:
    for i in range(len(root)):
        if inverse_mass[i] > 0:
            target = root[np.uint32(strongest_edge[i])]
            weight = np.uint32(strongest_edge[i] >> np.uint64(32)).view(np.float32)
            if weight * (inverse_mass[i] + 1 / mass[target]) >= JOIN_QUALITY:
                root[i] = target
                mass[target] += mass[i]


@compile_kernel
def _number_groups(root: Int32Array, mass: FloatArray, group: Int32Array, out: FloatArray) -> int:
    """Set each node's `group`, write the group masses to `out`, and return the group count."""
    count = GROUND + 1
    for i in range(len(root)):
        group[i] = select_branchless(mass[i] < np.inf, count, GROUND)
        out[count] = mass[i]
        count += (root[i] == i) & (mass[i] < np.inf)
    for i in range(len(root)):
        group[i] = group[np.uint32(root[i])]
    out[GROUND] = np.inf
    return count
