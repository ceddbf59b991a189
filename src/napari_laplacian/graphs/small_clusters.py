"""Attachment of small point clusters, so that a few outliers are not the cheapest cut."""

import numpy as np

from ..solver.operators.edge_list import EdgeList, compute_degrees, label_components

STRONG_WEIGHT = 0.25
"""Edges of at least this weight define the initial clusters."""
MIN_CUT_RATIO = 0.03
"""The minimum cost of cutting off a small cluster over its volume: about that of bisecting one."""


def attach_small_clusters(edges: EdgeList, min_size: float) -> EdgeList:
    """Strengthen the strongest outgoing edge of each cluster with fewer than `min_size` points.

    Clusters merge as in Borůvka's algorithm. Each selects one edge, so it cannot connect two large
    clusters to each other.
    """
    _, tail, head, weight = edges = edges._replace(weight=edges.weight.copy())
    count, cluster = label_components(edges.slice_edges(weight >= STRONG_WEIGHT))
    sizes = np.bincount(cluster).astype(float)
    volumes = np.bincount(cluster, compute_degrees(edges))
    is_small = (sizes < min_size)[cluster]
    edge_ids = np.flatnonzero(is_small[tail] | is_small[head])
    edge_ids = edge_ids[np.argsort(-weight[edge_ids], kind="stable")]
    pairs = cluster[np.c_[tail[edge_ids], head[edge_ids]]]
    while (is_outgoing := (pairs[:, 0] != pairs[:, 1]) & (sizes < min_size)[pairs].any(1)).any():
        edge_ids, pairs = edge_ids[is_outgoing], pairs[is_outgoing]
        ids, first = np.unique(pairs, return_index=True)
        ids, best = ids[sizes[ids] < min_size], first[sizes[ids] < min_size] // 2
        np.maximum.at(weight, edge_ids[best], np.minimum(MIN_CUT_RATIO * volumes[ids], 1))
        tail, head = np.ascontiguousarray(pairs[best].T)
        count, merged = label_components(EdgeList(count, tail, head, weight[edge_ids[best]]))
        pairs = merged[pairs]
        sizes, volumes = np.bincount(merged, sizes), np.bincount(merged, volumes)
    return edges
