"""Contracted graphs, whose cuts are cuts of the original graph at the same cost."""

from typing import NamedTuple, Self

import numpy as np

from ...core.array_types import BoolArray, FloatArray, Int32Array, LabelArray
from ...graphs.subgraph import find_boundary_nodes
from ...solver.multigrid.aggregation import aggregate_nodes
from ...solver.operators.edge_list import EdgeList, contract_graph

MAX_COARSEST_CELLS = 12


class ContractedGraph(NamedTuple):
    """A connected graph with its nodes merged into cells. `cell` maps each node to its cell."""

    cell: Int32Array
    edges: EdgeList
    mass: FloatArray

    @classmethod
    def from_edges(cls, edges: EdgeList, mass: FloatArray) -> Self:
        """Return the contraction that has one cell per node."""
        return cls(np.arange(edges.n_nodes, dtype=np.int32), edges, mass)

    def merge_cells(self, keys: LabelArray) -> ContractedGraph:
        """Merge the cells that have equal `keys`, which are small nonnegative integers."""
        key_index = np.cumsum(np.bincount(keys) > 0, dtype=np.int32) - np.int32(1)
        group = key_index.take(keys)
        edges = contract_graph(self.edges, group, int(key_index[-1]) + 1)
        mass = np.bincount(group, self.mass).astype(float)
        return ContractedGraph(group.take(self.cell), edges, mass)

    def build_levels(self) -> list[ContractedGraph]:
        """Return this graph and successively coarser ones, aggregated as in the multigrid."""
        levels = [self]
        while (edges := levels[-1].edges).n_nodes > MAX_COARSEST_CELLS:
            zeros = np.zeros(edges.n_nodes)
            aggregate = aggregate_nodes(edges, zeros.astype(np.float32), zeros)[0]
            levels.append(levels[-1].merge_cells(aggregate))
        return [level for level in levels if level.edges.n_nodes > 1]

    def contract_outside_band(self, side: BoolArray, cell: Int32Array) -> ContractedGraph:
        """Keep the cut `side` and each `cell` adjacent to it, and merge the rest of each side."""
        is_in_band = np.zeros(cell.max() + 1, bool)
        is_in_band[cell[find_boundary_nodes(self.edges, side)]] = True
        return self.merge_cells((2 * is_in_band * np.cumsum(is_in_band))[cell] + side)

    def compute_balance(self, side: BoolArray) -> float:
        """Compute the fraction of the mass that is on the lighter side of a cut."""
        volumes = self.mass.sum(where=side), self.mass.sum(where=~side)
        return float(min(volumes) / sum(volumes))
