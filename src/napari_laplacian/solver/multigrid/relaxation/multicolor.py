"""Multicolor Gauss–Seidel on any graph, in an order that suits branch prediction.

Nodes are ordered by window, by color within a window, and by degree within a color. Consecutive
rows are then independent and have equal lengths. The matrix is D − L − U, where U holds the edges
to later nodes and L is its transpose. `inverse` is D⁻¹.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....core.array_types import FloatArray, Int32Array
from ....jit.branchless import count_trailing_zeros, select_branchless
from ....jit.kernel import compile_kernel
from ....jit.simd import Rows, fill_zeros, load_row, make_zero_row, store_row
from ...operators.edge_list import EdgeList, allocate_zeros

type UIntArray = NDArray[np.uint32]

WINDOW_SIZE = 2048
"""Small enough that the vectors of one window fit in the CPU cache."""
COLOR_COUNT = 16
"""The last color takes all remaining nodes, in index order."""
DEGREE_BINS = 16
ONE = np.uint64(1)
"""Keeps an index unsigned, which avoids numba's check for a negative index."""


class MulticolorRows(NamedTuple):
    """U in CSR format. Row k, `start[k]` to `start[k + 1]`, holds the edges from `node[k]`."""

    node: UIntArray
    start: UIntArray
    head: UIntArray
    weight: FloatArray


def build_multicolor_rows(edges: EdgeList) -> MulticolorRows:
    """Color and sort the nodes, and store each edge in the row of its earlier endpoint."""
    n, n_edges = edges.n_nodes, len(edges.weight)
    stage, degree = allocate_zeros((2, n), np.uint32)
    _color_nodes(edges, stage, degree)
    node, start, head = (np.zeros(length, np.uint32) for length in (n, n + 1, n_edges))
    _sort_nodes(stage, degree, np.empty(COLOR_COUNT * DEGREE_BINS + 1, np.uint32), node)
    rows = MulticolorRows(node, start, head, np.empty(n_edges, np.float32))
    _fill_rows(edges, stage, degree, rows)
    return rows


@compile_kernel
def _color_nodes(edges: EdgeList, stage: UIntArray, degree: UIntArray) -> None:
    """Set each node's `stage`, which encodes window and color, and its `degree` in U."""
    n, tail, head, _ = edges
    for e in range(len(tail)):  # here `stage` is the bit set of the colors of earlier neighbors
        used_colors = np.int64(stage[np.uint32(tail[e])])
        stage[np.uint32(head[e])] |= (used_colors + 1) & ~used_colors & (2 ** (COLOR_COUNT - 1) - 1)
    for k in range(n):
        stage[k] = k // WINDOW_SIZE * COLOR_COUNT + count_trailing_zeros(~np.int64(stage[k]))
    for e in range(len(tail)):
        i, j = np.uint32(tail[e]), np.uint32(head[e])
        degree[select_branchless(stage[i] <= stage[j], i, j)] += 1


@compile_kernel
def _sort_nodes(stage: UIntArray, degree: UIntArray, cursor: UIntArray, out: UIntArray) -> None:
    """Sort the nodes by stage and then by degree, with a counting sort in each window."""

    def compute_key(i: int) -> np.uint32:
        color, length = load_row(stage, i) % COLOR_COUNT, load_row(degree, i)
        length = select_branchless(length < DEGREE_BINS, length, DEGREE_BINS - 1)
        return np.uint32(color * DEGREE_BINS + length * (color < COLOR_COUNT - 1))

    for first in range(0, len(out), WINDOW_SIZE):
        window = range(first, min(first + WINDOW_SIZE, len(out)))
        fill_zeros(cursor)
        cursor[0] = first
        for i in window:
            cursor[compute_key(i) + ONE] += 1
        for k in range(1, len(cursor)):
            cursor[k] += cursor[k - 1]
        for i in window:
            key = compute_key(i)
            out[cursor[key]] = i
            cursor[key] += 1


@compile_kernel
def _fill_rows(edges: EdgeList, stage: UIntArray, degree: UIntArray, out: MulticolorRows) -> None:
    node, start, head, weight = out
    for k in range(len(node)):
        start[k + 1] = start[k] + degree[node[k]]
        degree[node[k]] = start[k]  # reused as the row's write cursor
    for e in range(len(weight)):
        i, j = np.uint32(edges.tail[e]), np.uint32(edges.head[e])
        earlier = select_branchless(stage[i] <= stage[j], i, j)
        slot = degree[earlier]
        head[slot], weight[slot], degree[earlier] = i + j - earlier, edges.weight[e], slot + 1


@compile_kernel
def presmooth_and_restrict(
    u: MulticolorRows, inverse: FloatArray, aggregate: Int32Array, z: Rows, r: Rows, coarse_r: Rows
) -> None:
    """Set z = (D − L)⁻¹·r, and sum the residual U·z over each aggregate into `coarse_r`."""
    node, start, head, weight = u
    for i in range(len(z)):
        store_row(z, i, load_row(r, i))
    for k in range(len(node)):
        value = inverse[node[k]] * load_row(z, node[k])
        store_row(z, node[k], value)
        e, stop = np.uint64(start[k]), np.uint64(start[k + 1])
        while e < stop:
            store_row(z, head[e], load_row(z, head[e]) + weight[e] * value)
            e += ONE
    fill_zeros(coarse_r)
    for k in range(len(node)):
        coarse_node, total = aggregate[node[k]], make_zero_row(z)
        e, stop = np.uint64(start[k]), np.uint64(start[k + 1])
        while e < stop:
            total = total + weight[e] * load_row(z, head[e])
            e += ONE
        store_row(coarse_r, coarse_node, load_row(coarse_r, coarse_node) + total)


@compile_kernel
def prolong_and_postsmooth(
    u: MulticolorRows,
    inverse: FloatArray,
    aggregate: Int32Array,
    z: Rows,
    coarse_x: Rows,
    diagonal_shift: FloatArray,
    az: Rows,
    compute_product: bool,
) -> None:
    """Add the coarse correction c and sweep backward: z ← (D − U)⁻¹·(D·z + L·c).

    `az` is workspace. With `compute_product`, it is set to A·z.
    """
    node, start, head, weight = u
    fill_zeros(az)
    for k in range(len(node)):
        value = load_row(coarse_x, aggregate[node[k]])
        e, stop = np.uint64(start[k]), np.uint64(start[k + 1])
        while e < stop:
            store_row(az, head[e], load_row(az, head[e]) + weight[e] * value)
            e += ONE
    for k in range(len(node) - 1, -1, -1):
        first, stop = np.uint64(load_row(start, k)), np.uint64(load_row(start, k + 1))
        i = load_row(node, k)
        total, e = load_row(az, i), first
        while e < stop:
            total = total + weight[e] * load_row(z, head[e])
            e += ONE
        value = load_row(z, i) + inverse[i] * total
        store_row(z, i, value)
        if compute_product:
            product, e = diagonal_shift[i] * value, first
            while e < stop:
                j = head[e]
                flow = weight[e] * (value - load_row(z, j))
                product = product + flow
                store_row(az, j, load_row(az, j) - flow)
                e += ONE
            store_row(az, i, product)
