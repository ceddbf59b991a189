"""The Laplacian as a matrix-free operator, partitioned for the threads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from ...core.array_types import Float32Array, FloatArray, Int32Array
from ...jit.kernel import compile_kernel
from ...jit.simd import Rows, load_row, store_row, view_rows
from ...jit.thread_pool import THREAD_COUNT, run_parallel
from . import edge_list
from .edge_list import EdgeList, canonicalize_edges, concatenate_edges, contract_graph
from .stencil import Stencil, multiply_stencil

MIN_EDGES_PER_THREAD = 25_000
MAX_CROSSING_FRACTION = 0.25

type Partition = EdgeList | Stencil


@dataclass(frozen=True)
class Laplacian:
    """Ranges of consecutive nodes, each indexed from 0, and the edges that cross between them."""

    partitions: Sequence[Partition]
    crossing_edges: EdgeList

    @classmethod
    def from_edges(cls, graph: Partition) -> Self:
        """Partition `graph` for all threads. Edges that form a lattice become a `Stencil`."""
        stencil = graph if isinstance(graph, Stencil) else Stencil.from_edges(graph)
        return cls.partition_graph(stencil or graph, THREAD_COUNT)

    @classmethod
    def partition_graph(cls, graph: Partition, max_count: int) -> Self:
        """Split `graph` into as many partitions as are efficient, up to `max_count`."""
        count = min(max_count, _count_entries(graph) // MIN_EDGES_PER_THREAD)
        while count > 1:
            partitions, outgoing_edges = _split_graph(graph, count)
            laplacian = cls(partitions, concatenate_edges(graph.n_nodes, outgoing_edges))
            if laplacian.is_partition_efficient():
                return laplacian
            count //= 2
        return cls([graph], EdgeList.with_capacity(graph.n_nodes, 0))

    @property
    def n_nodes(self) -> int:
        return self.crossing_edges.n_nodes

    @property
    def n_edges(self) -> int:
        """The number of edges that a smoother visits, including the zeros of a stencil."""
        return sum(map(_count_entries, [*self.partitions, self.crossing_edges]))

    @cached_property
    def spans(self) -> list[slice]:
        """The node range of each partition."""
        return compute_node_spans(self.partitions)

    @cached_property
    def weight_range(self) -> tuple[float, float]:
        """The minimum and maximum positive weight, or (1, 1) if there are no edges."""
        # Non-negative floats are ordered like their bits. Subtracting 1 wraps zero to the top.
        graphs, no_edge = [*self.partitions, self.crossing_edges], np.iinfo(np.uint32).max
        arrays = [weights.view(np.uint32) for graph in graphs for weights in _get_weights(graph)]
        minimum = min(int((bits - 1).min(initial=no_edge)) for bits in arrays) + 1
        maximum = max(int(bits.max(initial=0)) for bits in arrays)
        return tuple(np.array([minimum, maximum], "u4").view("f4").tolist()) if maximum else (1, 1)

    def is_partition_efficient(self) -> bool:
        """Return whether each partition justifies a thread, with few edges left to run serially."""
        is_large = self.n_edges >= MIN_EDGES_PER_THREAD * len(self.partitions)
        return is_large and len(self.crossing_edges.weight) <= MAX_CROSSING_FRACTION * self.n_edges

    def label_components(self) -> tuple[int, Int32Array]:
        """Return the component count and each node's component, ordered by lowest node."""
        results = run_parallel(_label_partition, [[partition] for partition in self.partitions])
        if len(results) == 1:
            return results[0]
        counts, labels = zip(*results, strict=True)
        *offsets, total = accumulate(counts, initial=0)
        local = np.concatenate(list(map(np.add, labels, offsets, strict=True)))
        component_graph = contract_graph(self.crossing_edges, local, total)
        count, merged = edge_list.label_components(component_graph)
        return count, merged.take(local) if count > 1 else np.zeros(self.n_nodes, np.int32)

    def to_edge_list(self) -> EdgeList:
        shifted = [
            edges._replace(tail=edges.tail + span.start, head=edges.head + span.start)
            for edges, span in zip(map(as_edge_list, self.partitions), self.spans, strict=True)
        ]
        return canonicalize_edges(concatenate_edges(self.n_nodes, [*shifted, self.crossing_edges]))

    def multiply_block(
        self, diagonal: FloatArray, block: FloatArray, out: FloatArray | None = None
    ) -> FloatArray:
        """Return (L + diag(diagonal))·block. `diagonal` may have any sign."""
        out = np.empty_like(block) if out is None else out
        x, product = view_rows(block), view_rows(out)
        tasks = zip(self.partitions, self.spans, strict=True)
        run_parallel(_multiply_partition, [(p, diagonal[s], x[s], product[s]) for p, s in tasks])
        add_edge_flows(self.crossing_edges, x, product)
        return out


def as_edge_list(graph: Partition) -> EdgeList:
    return graph.to_edge_list() if isinstance(graph, Stencil) else graph


def compute_node_spans(partitions: Sequence[Partition]) -> list[slice]:
    """Return the node range of each partition when they are numbered consecutively."""
    offsets = accumulate((partition.n_nodes for partition in partitions), initial=0)
    return [slice(*bounds) for bounds in pairwise(offsets)]


def _get_weights(graph: Partition) -> list[Float32Array]:
    return [weight for _, weight in graph.axes] if isinstance(graph, Stencil) else [graph.weight]


def _count_entries(graph: Partition) -> int:
    return sum(map(len, _get_weights(graph)))


def _label_partition(graph: Partition) -> tuple[int, Int32Array]:
    if isinstance(graph, Stencil):  # fast path: connected if each node has an earlier neighbor
        has_predecessor = np.zeros(graph.n_nodes, bool)
        for stride, weight in graph.axes:
            has_predecessor[stride:] |= weight > 0
        if has_predecessor[1:].all():
            return 1, np.zeros(graph.n_nodes, np.int32)
    return edge_list.label_components(as_edge_list(graph))


def _split_graph(graph: Partition, count: int) -> tuple[Sequence[Partition], Sequence[EdgeList]]:
    """Return `count` partitions with similar edge counts, and the edges between them."""
    if isinstance(graph, Stencil):
        slab_size = max(stride for stride, weight in graph.axes if len(weight))
        step = slab_size if graph.n_nodes >= 8 * count * slab_size else 1  # planar cuts are minimal
        starts = [k * graph.n_nodes // (count * step) * step for k in range(count)]
        ranges = list(pairwise([*starts, graph.n_nodes]))
        outgoing = [edges for bounds in ranges for edges in graph.list_outgoing_edges(*bounds)]
        return [graph.slice_nodes(*bounds) for bounds in ranges], outgoing
    split_nodes = graph.tail[np.arange(1, count) * len(graph.tail) // count]
    ranges = list(pairwise(np.unique([0, *split_nodes, graph.n_nodes]).tolist()))
    results = run_parallel(_extract_partition, [(graph, *bounds) for bounds in ranges])
    return [internal for internal, _ in results], [outgoing for _, outgoing in results]


def _extract_partition(edges: EdgeList, start: int, stop: int) -> tuple[EdgeList, EdgeList]:
    """Return the edges within nodes `start` to `stop`, indexed from 0, and those to later nodes."""
    edges = edges.slice_edges(slice(*edges.tail.searchsorted(np.array([start, stop], np.int32))))
    is_internal = edges.head < stop
    _, tail, head, weight = edges.slice_edges(is_internal)
    internal = EdgeList(stop - start, tail - start, head - start, weight)
    return internal, edges.slice_edges(np.flatnonzero(~is_internal)[::-1])


def _multiply_partition(graph: Partition, diagonal: FloatArray, x: Rows, out: Rows) -> None:
    if isinstance(graph, Stencil):
        multiply_stencil(graph, diagonal, x, out)
    else:
        _multiply_diagonal(diagonal, x, out)
        add_edge_flows(graph, x, out)


@compile_kernel
def _multiply_diagonal(diagonal: FloatArray, x: Rows, out: Rows) -> None:
    for i in range(len(x)):
        store_row(out, i, diagonal[i] * load_row(x, i))


@compile_kernel
def add_edge_flows(edges: EdgeList, x: Rows, out: Rows) -> None:
    """Add L·x to `out`, computed from differences so that a constant x gives exactly zero."""
    for e in range(len(edges.weight)):
        i, j = edges.tail[e], edges.head[e]
        flow = edges.weight[e] * (load_row(x, i) - load_row(x, j))
        store_row(out, i, load_row(out, i) + flow)
        store_row(out, j, load_row(out, j) - flow)
