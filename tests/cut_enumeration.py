"""Exhaustive enumeration of the two-way cuts of a small graph, as a reference for bounds."""

import numpy as np
from oracles import make_adjacency


def make_random_graph(seed, decades):
    """Return a path of 3 to 13 nodes with random chords, and weights that span `decades`."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(3, 14))
    i, j = np.triu_indices(n, 1)
    has_edge = (j == i + 1) | (rng.random(len(i)) < rng.uniform(0, 0.7))
    return make_adjacency(
        n, i[has_edge], j[has_edge], 10 ** -rng.uniform(0, decades, has_edge.sum())
    )


def enumerate_cuts(graph):
    """Return each cut's `cut_value`, and the volume fraction of its smaller side."""
    weights, n = graph.adjacency.toarray(), graph.n_nodes
    side = np.arange(1, 2 ** (n - 1))[:, None] >> np.arange(n) & 1
    volumes = np.array([side, 1 - side]) @ weights.sum(axis=1)
    cut = (side @ weights * (1 - side)).sum(axis=1)
    return (cut / volumes).mean(axis=0), volumes.min(axis=0) / weights.sum()
