"""Induced subgraphs, and the nodes on the boundary of a cut."""

from typing import NamedTuple, Self

import numpy as np

from ..core.array_types import BoolArray, IndexArray, Int32Array
from ..jit.kernel import compile_kernel
from ..solver.operators.edge_list import EdgeList, label_components


class Subgraph(NamedTuple):
    """A subset of a graph's nodes in ascending order, and their edges, renumbered from 0."""

    nodes: Int32Array
    edges: EdgeList

    @classmethod
    def from_edges(cls, edges: EdgeList) -> Self:
        """Return the subgraph that contains every node."""
        return cls(np.arange(edges.n_nodes, dtype=np.int32), edges)

    def select_nodes(self, is_selected: BoolArray) -> Subgraph:
        """Return the subgraph induced by the nodes where `is_selected` is True."""
        rank = np.cumsum(is_selected, dtype=np.int32)
        edges = EdgeList.with_capacity(int(rank[-1]), _count_edges(self.edges, is_selected))
        _copy_edges(self.edges, is_selected, rank, edges)
        return Subgraph(self.nodes[is_selected], edges)

    def split_components(self) -> list[Subgraph]:
        """Return the connected components, largest first."""
        count, component = label_components(self.edges)
        if count == 1:
            return [self]
        _, tail, head, weight = self.edges
        new_index, subgraphs = np.empty_like(component), []
        groups = _group_indices(component, count), _group_indices(component[tail], count)
        for nodes, rows in zip(*groups, strict=True):
            new_index[nodes] = np.arange(len(nodes))
            edges = EdgeList(len(nodes), new_index[tail[rows]], new_index[head[rows]], weight[rows])
            subgraphs.append(Subgraph(self.nodes[nodes], edges))
        return sorted(subgraphs, key=lambda subgraph: -len(subgraph.nodes))


@compile_kernel
def find_boundary_nodes(edges: EdgeList, side: BoolArray) -> BoolArray:
    """Mark both endpoints of every edge that crosses the cut `side`."""
    is_boundary = np.zeros(len(side), np.bool_)
    for edge in range(len(edges.weight)):
        i, j = np.uint32(edges.tail[edge]), np.uint32(edges.head[edge])
        if side[i] != side[j]:
            is_boundary[i] = is_boundary[j] = True
    return is_boundary


def _group_indices(group: Int32Array, n_groups: int) -> list[IndexArray]:
    stops = np.cumsum(np.bincount(group, minlength=n_groups))
    return np.split(np.argsort(group, kind="stable"), stops[:-1])


@compile_kernel
def _count_edges(edges: EdgeList, is_selected: BoolArray) -> int:
    count = 0
    for edge in range(len(edges.weight)):
        count += is_selected[np.uint32(edges.tail[edge])] & is_selected[np.uint32(edges.head[edge])]
    return count


@compile_kernel
def _copy_edges(edges: EdgeList, is_selected: BoolArray, rank: Int32Array, out: EdgeList) -> None:
    """Copy the edges between selected nodes to `out`. `rank` numbers those nodes from 1."""
    count = 0
    for edge in range(len(edges.weight)):
        i, j = np.uint32(edges.tail[edge]), np.uint32(edges.head[edge])
        if is_selected[i] & is_selected[j]:
            out.tail[count], out.head[count] = rank[i] - 1, rank[j] - 1
            out.weight[count] = edges.weight[edge]
            count += 1
