"""Dense algebra on tall, thin matrices, stored as (blocks, nodes, width) for the SIMD kernels.

BLAS is several times slower on such shapes, and its spin-waiting threads stall the thread pool.
"""

from typing import Any

import numpy as np

from ..core.array_types import Float64Array, FloatArray
from ..jit.kernel import compile_kernel
from ..jit.simd import Rows, load_row, make_zero_row, store_row, to_float64, view_rows
from ..jit.thread_pool import run_parallel, split_evenly

CHUNK_SIZE = 128
"""Nodes per chunk: they fit in the CPU cache, and a float32 sum over them stays accurate."""
WORK_PER_NODE = 5

type Blocks = FloatArray


def compute_gram_matrix(
    left: Blocks, weight: FloatArray, right: Blocks, symmetric: bool = False
) -> Float64Array:
    """Return leftᵀ·diag(weight)·right. If `symmetric`, compute only the upper triangle."""
    shape = len(left) * left.shape[2], len(right) * right.shape[2]
    gram = _reduce_nodes(_add_gram, shape, right, left, weight, symmetric)
    return np.where(np.tri(len(gram), dtype=bool).T, gram, gram.T) if symmetric else gram


def compute_column_dots(left: Blocks, weight: FloatArray, right: Blocks) -> Float64Array:
    """Return the diagonal of leftᵀ·diag(weight)·right."""
    shape = (len(right) * right.shape[2],)
    return _reduce_nodes(_add_dots, shape, right, _flatten_blocks(left), weight)


def combine_columns(base: Blocks | None, vectors: Blocks, factors: FloatArray, out: Blocks) -> None:
    """Set out = base + vectors·factors. `out` may overlap `base` or `vectors`."""
    factors = np.ascontiguousarray(factors, out.dtype).reshape(-1, out.shape[2])
    arguments = map(_flatten_blocks, (out[:0] if base is None else base, factors, out))
    _map_nodes(_combine_columns, out.shape[1], vectors, *arguments)


def subtract_scaled(out: Blocks, weight: FloatArray, vectors: Blocks, factors: FloatArray) -> None:
    """Set out −= diag(weight)·vectors·diag(factors)."""
    factors = factors.astype(out.dtype).reshape(-1, out.shape[2])
    arguments = map(_flatten_blocks, (vectors, factors, out))
    _map_nodes(_subtract_scaled, len(weight), weight, *arguments)


def _flatten_blocks(blocks: Blocks) -> Rows:
    return view_rows(blocks.reshape(-1, blocks.shape[-1]))


def _map_nodes(kernel: Any, n_nodes: int, *arguments: Any) -> None:
    """Run `kernel` on a range of nodes in each thread."""
    run_parallel(kernel, [(*arguments, span) for span in split_evenly(n_nodes, WORK_PER_NODE)])


def _reduce_nodes(kernel: Any, shape: tuple[int, ...], right: Blocks, *args: Any) -> Float64Array:
    """Run `kernel` on a range of nodes in each thread, and add the partial sums of `shape`."""
    spans, rows = split_evenly(right.shape[1], WORK_PER_NODE), _flatten_blocks(right)
    sums = np.zeros((len(spans), *shape))
    sum_rows = (view_rows(partial_sum.reshape(-1, right.shape[2])) for partial_sum in sums)
    run_parallel(kernel, [(*args, rows, *task) for task in zip(sum_rows, spans, strict=True)])
    return np.asarray(sums.sum(axis=0))


@compile_kernel
def _add_gram(
    left: Blocks, weight: FloatArray, upper_only: bool, right: Rows, sums: Rows, span: slice
) -> None:
    n_left, n, width = left.shape
    n_right = len(right) // n
    scalars, chunk, zero = left.ravel(), np.empty(CHUNK_SIZE, right.dtype), make_zero_row(right)

    def add_products(totals: Any, row: Any, index: int) -> Any:
        return (
            totals[0] + load_row(scalars, index) * row,
            totals[1] + load_row(scalars, index + 1) * row,
            totals[2] + load_row(scalars, index + 2) * row,
            totals[3] + load_row(scalars, index + 3) * row,
        )

    for first in range(span.start, span.stop, CHUNK_SIZE):
        size = min(CHUNK_SIZE, span.stop - first)
        for q in range(n_right):
            for i in range(size):
                row = load_row(right, q * n + first + i)
                store_row(chunk, i, load_row(weight, first + i) * row)
            for p in range(q + 1 if upper_only else n_left):
                for c in range(0, width, 4):
                    base = (p * n + first) * width + c
                    even = odd = (zero, zero, zero, zero)  # eight independent sums hide FMA latency
                    for i in range(1, size, 2):
                        even = add_products(even, load_row(chunk, i - 1), base + (i - 1) * width)
                        odd = add_products(odd, load_row(chunk, i), base + i * width)
                    if size % 2:
                        last = size - 1
                        even = add_products(even, load_row(chunk, last), base + last * width)
                    for k in range(4):
                        index = (p * width + c + k) * n_right + q
                        store_row(sums, index, load_row(sums, index) + to_float64(even[k] + odd[k]))


@compile_kernel
def _add_dots(left: Rows, weight: FloatArray, right: Rows, sums: Rows, span: slice) -> None:
    for q in range(len(sums)):
        total, offset = load_row(sums, q), q * len(weight)
        for i in range(span.start, span.stop):
            weighted = to_float64(load_row(weight, i) * load_row(left, offset + i))
            total = total + weighted * to_float64(load_row(right, offset + i))
        store_row(sums, q, total)


@compile_kernel
def _combine_columns(vectors: Blocks, base: Rows, factors: Rows, out: Rows, span: slice) -> None:
    n_in, n, width = vectors.shape
    n_out = len(out) // n
    sums = np.empty(n_out * CHUNK_SIZE, out.dtype)
    for first in range(span.start, span.stop, CHUNK_SIZE):
        size = min(CHUNK_SIZE, span.stop - first)
        for q in range(n_out):
            for i in range(size):
                row = load_row(base, q * n + first + i) if len(base) else make_zero_row(out)
                store_row(sums, q * CHUNK_SIZE + i, row)
            for p in range(n_in):
                for c in range(0, width, 4):
                    k = (p * width + c) * n_out + q
                    f0, f1 = load_row(factors, k), load_row(factors, k + n_out)
                    f2, f3 = load_row(factors, k + 2 * n_out), load_row(factors, k + 3 * n_out)
                    for i in range(size):
                        index = (p * n + first + i) * width + c
                        row = load_row(sums, q * CHUNK_SIZE + i) + vectors.flat[index] * f0
                        row = row + vectors.flat[index + 1] * f1 + vectors.flat[index + 2] * f2
                        store_row(sums, q * CHUNK_SIZE + i, row + vectors.flat[index + 3] * f3)
        for q in range(n_out):
            for i in range(size):
                store_row(out, q * n + first + i, load_row(sums, q * CHUNK_SIZE + i))


@compile_kernel
def _subtract_scaled(weight: FloatArray, x: Rows, factors: Rows, out: Rows, span: slice) -> None:
    for q in range(len(factors)):
        offset = q * len(weight)
        for i in range(span.start, span.stop):
            scaled = load_row(weight, i) * load_row(x, offset + i) * load_row(factors, q)
            store_row(out, offset + i, load_row(out, offset + i) - scaled)
