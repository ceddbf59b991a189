"""The solver's format for lattices: weight arrays at fixed strides, with no index arrays."""

from typing import Any, NamedTuple

import numpy as np

from ...core.array_types import Float32Array, Float64Array, FloatArray, Int32Array
from ...jit.kernel import compile_kernel
from ...jit.simd import Rows, load_row, store_row
from ...jit.thread_pool import run_parallel, split_evenly
from .edge_list import EdgeList, allocate_zeros


class Stencil(NamedTuple):
    """The weights from each node i to i + 1, i + `y_stride` and i + `z_stride`; 0 is no edge.

    Each weight array ends where its edges would point past the last node.
    """

    n_nodes: int
    y_stride: int
    z_stride: int
    x_weight: Float32Array
    y_weight: Float32Array
    z_weight: Float32Array

    @staticmethod
    def from_axes(n_nodes: int, axes: list[tuple[int, Float32Array]]) -> Stencil:
        """Build from up to three (stride, weight per node) pairs, strides ascending from 1."""
        missing_axes = [(n_nodes, np.empty(0, np.float32))] * (3 - len(axes))
        (_, wx), (y_stride, wy), (z_stride, wz) = axes + missing_axes
        return Stencil(n_nodes, y_stride, z_stride, wx, wy, wz).slice_nodes(0, n_nodes)

    @staticmethod
    def from_edges(edges: EdgeList) -> Stencil | None:
        """Convert `edges`, or return None if they have more than two strides above 1."""
        n, strides = edges.n_nodes, (1, *_find_stride_range(edges))
        stencil = Stencil.from_axes(n, [(s, np.zeros(n, np.float32)) for s in strides if s < n])
        tasks = [(edges.slice_edges(span), stencil) for span in split_evenly(len(edges.weight))]
        return stencil if all(run_parallel(_scatter_weights, tasks)) else None

    @property
    def axes(self) -> list[tuple[int, Float32Array]]:
        """The (stride, weights) pair of each axis."""
        return [(1, self.x_weight), (self.y_stride, self.y_weight), (self.z_stride, self.z_weight)]

    def slice_nodes(self, start: int, stop: int) -> Stencil:
        """Return the subgraph of nodes `start` to `stop`, as a view."""
        views = (weight[start : max(start, stop - stride)] for stride, weight in self.axes)
        return Stencil(stop - start, self.y_stride, self.z_stride, *views)

    def list_outgoing_edges(self, start: int, stop: int) -> list[EdgeList]:
        """List the edges from nodes `start` to `stop` to later nodes, for each axis."""
        edge_lists = []
        for stride, weight in self.axes:
            first = max(start, stop - stride)
            tail = (first + np.flatnonzero(weight[first:stop])).astype(np.int32)
            edge_lists.append(EdgeList(self.n_nodes, tail, tail + stride, weight[tail]))
        return edge_lists

    def to_edge_list(self) -> EdgeList:
        strides, weights = zip(*reversed(self.axes), strict=True)
        out = EdgeList.with_capacity(self.n_nodes, sum(map(len, weights)))
        return out.slice_edges(slice(list_strided_edges(strides, weights, None, out)))

    def compute_degrees(self) -> Float64Array:
        degree = allocate_zeros(self.n_nodes, np.float64)
        for stride, weight in self.axes:
            degree[: len(weight)] += weight
            degree[stride:] += weight
        return degree


@compile_kernel
def list_strided_edges(strides: Any, weights: Any, node: Int32Array | None, out: EdgeList) -> int:
    """Write an edge from i to i + `strides[k]` for each positive `weights[k][i]` to `out`.

    `strides` and `weights` are arrays or tuples. `node`, if given, maps each i to its node index.
    Returns the edge count.
    """
    _, tail, head, weight = out
    count = 0
    for i in range(out.n_nodes if node is None else len(node)):
        for k in range(len(strides) - 1, -1, -1):
            if i < len(weights[k]) and weights[k][i] > 0:
                store_row(tail, count, i if node is None else node[i])
                store_row(head, count, i + strides[k] if node is None else node[i + strides[k]])
                store_row(weight, count, weights[k][i])
                count += 1
    return count


@compile_kernel
def _find_stride_range(edges: EdgeList) -> tuple[int, int]:
    """Return the minimum and maximum stride above 1, with `n_nodes` for a missing one."""
    n, tail, head, _ = edges
    minimum, maximum = n, 0
    for e in range(len(tail)):
        stride = head[e] - tail[e]
        minimum, maximum = min(minimum, stride if stride > 1 else n), max(maximum, stride)
    return minimum, maximum if maximum > minimum else n


@compile_kernel
def _scatter_weights(edges: EdgeList, stencil: Stencil) -> bool:
    """Copy the weights into `stencil`, and return whether every edge has one of its strides."""
    _, y_stride, z_stride, wx, wy, wz = stencil
    for e in range(len(edges.weight)):
        i, stride = np.uint32(edges.tail[e]), edges.head[e] - edges.tail[e]
        if stride == 1:
            wx[i] = edges.weight[e]
        elif stride == y_stride:
            wy[i] = edges.weight[e]
        elif stride == z_stride:
            wz[i] = edges.weight[e]
        else:
            return False
    return True


@compile_kernel
def multiply_stencil(stencil: Stencil, diagonal: FloatArray, x: Rows, out: Rows) -> None:
    """Set out = (L + diag(diagonal))·x, computed from differences along the edges."""
    n, y_stride, z_stride, wx, wy, wz = stencil
    has_y, has_z = len(wy) > 0, len(wz) > 0
    y_stride, z_stride = y_stride * has_y, z_stride * has_z

    def compute_row(i: int, is_interior: bool) -> None:
        center = load_row(x, i)
        total = load_row(diagonal, i) * center
        if is_interior or i >= 1:
            total = total + load_row(wx, i - 1) * (center - load_row(x, i - 1))
        if is_interior or i + 1 < n:
            total = total + load_row(wx, i) * (center - load_row(x, i + 1))
        if has_y and (is_interior or i >= y_stride):
            total = total + load_row(wy, i - y_stride) * (center - load_row(x, i - y_stride))
        if has_y and (is_interior or i + y_stride < n):
            total = total + load_row(wy, i) * (center - load_row(x, i + y_stride))
        if has_z and (is_interior or i >= z_stride):
            total = total + load_row(wz, i - z_stride) * (center - load_row(x, i - z_stride))
        if has_z and (is_interior or i + z_stride < n):
            total = total + load_row(wz, i) * (center - load_row(x, i + z_stride))
        store_row(out, i, total)

    margin = min(z_stride if has_z else y_stride if has_y else 1, (n + 1) // 2)
    for i in range(margin, n - margin):  # without bounds tests, so that the compiler vectorizes it
        compute_row(i, True)
    for i in range(2 * margin):
        compute_row(i if i < margin else n - 2 * margin + i, False)
