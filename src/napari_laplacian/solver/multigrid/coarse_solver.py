"""The direct solver for the coarsest level, by subtraction-free Gaussian elimination.

Each pivot is the sum of the remaining weights (Grassmann, Taksar and Heyman 1985), so it keeps
full relative accuracy where a Cholesky pivot would be lost to cancellation.
"""

from typing import NamedTuple

import numpy as np

from ...core.array_types import FloatArray, IndexArray
from ...jit.kernel import compile_kernel
from ...jit.simd import Rows, add_reorderable, load_row, make_zero_row, store_row
from ..operators.edge_list import EdgeList


class EliminationFactors(NamedTuple):
    """Row i of `upper` holds the weights from node i to later nodes, up to column `row_stop[i]`.

    A node with infinite ground, and the last node of an ungrounded component, have an
    `inverse_pivot` of zero, so their solution is zero.
    """

    upper: FloatArray
    row_stop: IndexArray
    inverse_pivot: FloatArray


def factorize_laplacian(edges: EdgeList, ground: FloatArray) -> EliminationFactors:
    """Factorize L + diag(ground) in float64, and store the factors in the dtype of `ground`."""
    n, tail, head, weight = edges
    upper, is_fixed = np.zeros((n, n)), ground == np.inf
    upper[tail, head] = weight
    to_ground = ground + upper[is_fixed].sum(axis=0) + upper[:, is_fixed].sum(axis=1)
    upper[is_fixed] = upper[:, is_fixed] = 0
    row_stop, inverse = np.empty(n, np.intp), np.empty(n)
    _eliminate_nodes(EliminationFactors(upper, row_stop, inverse), to_ground)
    return EliminationFactors(upper.astype(ground.dtype), row_stop, inverse.astype(ground.dtype))


@compile_kernel
def _eliminate_nodes(factors: EliminationFactors, to_ground: FloatArray) -> None:
    upper, row_stop, inverse_pivot = factors
    for i in range(len(upper)):
        pivot, row_stop[i] = to_ground[i], i + 1
        for j in range(i + 1, len(upper)):
            if upper[i, j] > 0:
                pivot, row_stop[i] = pivot + upper[i, j], j + 1
        inverse_pivot[i] = 1 / pivot if pivot > 0 else 0
        for j in range(i + 1, row_stop[i]):
            if upper[i, j] > 0:
                multiplier = upper[i, j] / pivot
                to_ground[j] += multiplier * to_ground[i]
                for k in range(np.uint64(j + 1), np.uint64(row_stop[i])):
                    upper[j, k] += multiplier * upper[i, k]


@compile_kernel
def solve_factorized(factors: EliminationFactors, rhs: Rows, x: Rows) -> None:
    """Solve for `x` by forward and back substitution."""
    upper, row_stop, inverse_pivot = factors
    for i in range(len(x)):
        store_row(x, i, load_row(rhs, i))
    for i in range(len(x)):
        value = inverse_pivot[i] * load_row(x, i)
        store_row(x, i, value)
        for j in range(np.uint64(i + 1), np.uint64(row_stop[i])):
            store_row(x, j, load_row(x, j) + upper[i, j] * value)
    for i in range(len(x) - 1, -1, -1):
        total = make_zero_row(x)
        for j in range(np.uint64(i + 1), np.uint64(row_stop[i])):
            total = add_reorderable(total, upper[i, j] * load_row(x, j))
        store_row(x, i, load_row(x, i) + inverse_pivot[i] * total)
