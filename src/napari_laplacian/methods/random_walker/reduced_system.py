"""Elimination of the seeds that touch no unseeded node, and so do not affect the solution."""

import numpy as np
from numpy.typing import ArrayLike

from ...core.array_types import LabelArray
from ...graphs.graph import Graph
from ...graphs.subgraph import Subgraph, find_boundary_nodes

MAX_UNSEEDED_FRACTION = 0.4
"""With a greater fraction of unseeded nodes, the full lattice is solved as quickly."""


class ReducedGraph(Graph):
    """The unseeded nodes of `graph`, their neighbors, and one seed of each of the ids 1 to n."""

    def __init__(self, graph: Graph, seeds: LabelArray) -> None:
        seeds, edges = graph.sample_labels(seeds), graph.edges
        is_active = find_boundary_nodes(edges, seeds == 0) | (seeds == 0)
        is_active[[(seeds == id_).argmax() for id_ in range(1, int(seeds.max()) + 1)]] = True
        self._edges = Subgraph.from_edges(edges).select_nodes(is_active).edges
        self._graph, self._is_active = graph, is_active

    @property
    def shape(self) -> tuple[int, ...]:
        return self._graph.shape

    def sample(self, array: ArrayLike) -> np.ndarray:
        return np.asarray(self._graph.sample(array)[self._is_active])

    def render(self, values: ArrayLike, fill: float = 0) -> np.ndarray:
        expanded = np.full(len(self._is_active), fill, np.asarray(values).dtype)
        expanded[self._is_active] = values
        return self._graph.render(expanded, fill)


def drop_interior_seeds(graph: Graph, seeds: LabelArray) -> Graph:
    """Return the `ReducedGraph` if most nodes are seeds, and otherwise `graph`."""
    is_dense = np.count_nonzero(seeds == 0) <= MAX_UNSEEDED_FRACTION * graph.n_nodes
    return ReducedGraph(graph, seeds) if is_dense else graph
