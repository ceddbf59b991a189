"""Conversion of a user's adjacency matrix to an `EdgeList`.

Kernels do not check bounds, so every malformed matrix must be rejected here.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ...core.array_types import Float64Array
from ...jit.kernel import compile_kernel
from .edge_list import EdgeList

UNDERFLOW_WEIGHT = 1e-35
"""Smaller weights are dropped, because they are close to the float32 underflow limit."""
MAX_WEIGHT_BOUNDS = (1e-20, 1e30)


def validate_adjacency(adjacency: Any) -> sp.csr_array:
    """Return `adjacency` in canonical CSR format, sharing its memory where possible."""
    adjacency = adjacency if sp.issparse(adjacency) else np.asarray(adjacency)
    if adjacency.dtype.kind not in "biuf":
        raise TypeError(f"adjacency must be a matrix of real numbers, not of {adjacency.dtype}.")
    if adjacency.ndim != 2 or not 0 < adjacency.shape[0] == adjacency.shape[1]:
        raise ValueError(
            f"adjacency must be square and not empty, but its shape is {adjacency.shape}. "
            "For an image, use image_graph."
        )
    if not sp.issparse(adjacency):
        return sp.csr_array(adjacency, dtype=float)
    try:
        matrix = _rebuild_sparse_matrix(adjacency).tocsr()
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"adjacency is not a valid sparse matrix: {error}") from error
    if (size := max(matrix.nnz, matrix.shape[0])) >= 2**31:
        raise ValueError(f"adjacency must have fewer than 2³¹ rows and entries, not {size}.")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return sp.csr_array(matrix, dtype=float)


def _rebuild_sparse_matrix(matrix: Any) -> Any:
    """Construct a validated matrix on the same arrays.

    The arrays may have been modified since SciPy validated them, and its format conversions do
    not check bounds.
    """
    if matrix.format == "dok":
        return matrix.tocoo()
    if matrix.format == "lil":
        lengths = list(map(len, matrix.rows))
        if len(lengths) != matrix.shape[0] or lengths != list(map(len, matrix.data)):
            raise ValueError("the lists in rows and data differ in length")
        matrix = matrix.tocsr()
    data = matrix.data.astype(matrix.dtype.newbyteorder("="), copy=False)
    if matrix.format == "coo":
        return sp.coo_array((data, _require_integers(*matrix.coords)), matrix.shape)
    if matrix.format == "dia":
        return sp.dia_array((data, *_require_integers(matrix.offsets)), matrix.shape)
    matrix = type(matrix)((data, *_require_integers(matrix.indices, matrix.indptr)), matrix.shape)
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # check_format misses some cases
        raise ValueError("indptr must be non-decreasing")
    matrix.check_format(full_check=True)
    return matrix


def _require_integers(*index_arrays: Any) -> tuple[Any, ...]:
    """Reject non-integer index arrays, which SciPy would silently truncate."""
    if any(np.asarray(indices).dtype.kind not in "iu" for indices in index_arrays):
        raise ValueError("the index arrays must have an integer dtype")
    return index_arrays


def extract_edges(matrix: sp.csr_array) -> EdgeList:
    """List the edges of a matrix from `validate_adjacency`. The diagonal does not affect L."""
    edges, indptr = EdgeList.with_capacity(matrix.shape[0], matrix.nnz // 2), matrix.indptr
    csr_arrays = indptr, matrix.indices, matrix.data
    count, max_weight, invalid_row = _read_upper_triangle(*csr_arrays, indptr[:-1].copy(), edges)
    if invalid_row >= 0:
        entries = matrix.tocoo()
        weights = entries.data[entries.row != entries.col]
        if not (weights.min() >= 0 and weights.max() < np.inf):
            raise ValueError(
                "adjacency must hold finite weights that are not negative, but they range from "
                f"{weights.min():g} to {weights.max():g}."
            )
        raise ValueError(
            f"adjacency must be symmetric, but row {invalid_row} differs from column "
            f"{invalid_row}. Pass (W + W.T) / 2."
        )
    low, high = MAX_WEIGHT_BOUNDS
    if max_weight and not low <= max_weight <= high:
        raise ValueError(
            f"adjacency must have a maximum weight from {low:g} to {high:g}, not {max_weight:g}. "
            "Divide the matrix by its maximum."
        )
    return edges.slice_edges(slice(count))


@compile_kernel
def _read_upper_triangle(
    indptr: Any, indices: Any, values: Float64Array, cursor: Any, out: EdgeList
) -> tuple[int, float, int]:
    """Fill `out`, and return the edge count, the maximum weight and an invalid row or −1.

    A row is invalid if one of its weights is negative, not finite, or different from the
    transposed entry. `cursor` tracks each row's first entry that no earlier row has matched.
    """
    n, tail, head, weight = out
    count, max_weight = 0, 0.0
    for i in range(n):
        for entry in range(np.uint64(cursor[i]), np.uint64(indptr[i + 1])):
            j, value = np.uint32(indices[entry]), values[entry]
            if j == i:
                continue
            max_weight = max(max_weight, value)
            if 0 <= value < UNDERFLOW_WEIGHT:
                continue
            transposed, stop = np.uint32(cursor[j]), indptr[j + 1]
            while transposed < stop and 0 <= values[transposed] < UNDERFLOW_WEIGHT:
                transposed = np.uint32(transposed + 1)
            is_matched = j > i and transposed < stop and indices[transposed] == i
            if not (is_matched and abs(values[transposed] - value) <= 1e-5 * value < np.inf):
                return count, max_weight, i
            cursor[j] = transposed + 1
            tail[count], head[count], weight[count] = i, j, value
            count += 1
    return count, max_weight, -1
