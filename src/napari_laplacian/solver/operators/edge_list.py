"""The solver's general graph format, a list of weighted edges, and graph algorithms on it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray

from ...core.array_types import Float32Array, Float64Array, Int32Array
from ...jit.branchless import select_branchless
from ...jit.kernel import compile_kernel


class EdgeList(NamedTuple):
    """Each undirected edge once, with tail < head and a positive weight, sorted by tail."""

    n_nodes: int
    tail: Int32Array
    head: Int32Array
    weight: Float32Array

    @staticmethod
    def with_capacity(n_nodes: int, n_edges: int) -> EdgeList:
        """Allocate a list for a kernel to fill. NumPy requests huge pages, and numba does not."""
        tail, head = np.empty(n_edges, np.int32), np.empty(n_edges, np.int32)
        return EdgeList(n_nodes, tail, head, np.empty(n_edges, np.float32))

    def slice_edges(self, key: Any) -> EdgeList:
        """Select edges by a slice, a boolean mask or an index array."""
        return EdgeList(self.n_nodes, self.tail[key], self.head[key], self.weight[key])

    def to_matrix(self) -> sp.csr_array:
        """Return the symmetric adjacency matrix, in float64."""
        shape = (self.n_nodes, self.n_nodes)
        upper = sp.csr_array((self.weight.astype(float), (self.tail, self.head)), shape=shape)
        return sp.csr_array(upper + upper.T)


def allocate_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros to accumulate into. A page from `np.zeros` faults on read and again on write."""
    return np.full(shape, 0, dtype)


def concatenate_edges(n_nodes: int, edge_lists: Sequence[EdgeList]) -> EdgeList:
    """Concatenate `edge_lists`, without sorting the result."""
    _, *columns = zip(*edge_lists, strict=True)
    return EdgeList(n_nodes, *map(np.concatenate, columns))


def compute_degrees(edges: EdgeList) -> Float64Array:
    """Sum the edge weights at each node."""
    degree = allocate_zeros(edges.n_nodes, np.float64)
    _add_degrees(edges, degree)
    return degree


@compile_kernel
def _add_degrees(edges: EdgeList, degree: Float64Array) -> None:
    for e in range(len(edges.weight)):
        degree[np.uint32(edges.tail[e])] += edges.weight[e]
        degree[np.uint32(edges.head[e])] += edges.weight[e]


def label_components(edges: EdgeList) -> tuple[int, Int32Array]:
    """Return the connected component count and each node's component, ordered by lowest node."""
    component = np.arange(edges.n_nodes, dtype=np.int32)
    return _run_union_find(edges, component), component


@compile_kernel
def _run_union_find(edges: EdgeList, parent: Int32Array) -> int:
    for e in range(len(edges.weight)):
        i, j = edges.tail[e], edges.head[e]
        while parent[i] != parent[j]:  # Rem's algorithm, which maintains parent[i] <= i
            if parent[i] < parent[j]:
                i, j = j, i
            parent[i], i = parent[j], parent[i]
    count = 0
    for node in range(edges.n_nodes):
        if parent[node] == node:
            parent[node] = count
            count += 1
        else:
            parent[node] = parent[parent[node]]
    return count


def canonicalize_edges(edges: EdgeList) -> EdgeList:
    """Sort and orient unordered `edges`, sum parallel edges and drop self-loops."""
    return contract_graph(edges, np.arange(edges.n_nodes, dtype=np.int32), edges.n_nodes)


def contract_graph(edges: EdgeList, group: Int32Array, n_groups: int) -> EdgeList:
    """Merge the nodes of each `group` and sum parallel edges. `edges` may be unordered."""
    start = allocate_zeros(n_groups + 1, np.uint32)
    size = _count_by_group(edges, group, start)
    out = EdgeList.with_capacity(n_groups, size + 1)
    _sort_by_group(edges, group, start, out)
    return out.slice_edges(slice(_sum_duplicates(out, size, np.full(n_groups, -1, np.int32))))


@compile_kernel
def _count_by_group(edges: EdgeList, group: Int32Array, start: NDArray[np.uint32]) -> int:
    """Set the `start` offset of each group's edges to later groups, and return their total."""
    for e in range(len(edges.weight)):
        i, j = group[np.uint32(edges.tail[e])], group[np.uint32(edges.head[e])]
        start[np.uint32(select_branchless(i < j, i, j) + 1)] += i != j
    for k in range(1, len(start)):
        start[k] += start[k - 1]
    return int(start[-1])


@compile_kernel
def _sort_by_group(edges: EdgeList, group: Int32Array, cursor: np.ndarray, out: EdgeList) -> None:
    (_, tails, heads, weights), (_, tail, head, weight) = edges, out
    discard_slot = cursor[-1]  # receives the edges inside a group, and is never read
    for e in range(len(weights)):
        i, j = group[np.uint32(tails[e])], group[np.uint32(heads[e])]
        low = np.uint32(select_branchless(i < j, i, j))
        slot = select_branchless(i != j, cursor[low], discard_slot)
        tail[slot], head[slot], weight[slot] = low, i + j - low, weights[e]
        cursor[low] += i != j


@compile_kernel
def _sum_duplicates(edges: EdgeList, size: int, last_slot: Int32Array) -> int:
    """Merge duplicates among the first `size` edges in place, and return the new count.

    `last_slot` is workspace, initialized to −1.
    """
    _, tail, head, weight = edges
    count, row_start, last_tail = 0, 0, -1
    for e in range(size):
        i, j, w = tail[e], np.uint32(head[e]), weight[e]
        row_start, last_tail = select_branchless(i != last_tail, count, row_start), i
        is_new = last_slot[j] < row_start
        slot = np.uint32(select_branchless(is_new, count, last_slot[j]))
        weight[np.uint32(count)] = 0
        tail[slot], head[slot], last_slot[j] = i, j, slot
        weight[slot] += w
        count += is_new
    return count
