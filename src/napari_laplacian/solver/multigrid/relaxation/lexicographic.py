"""Gauss–Seidel on a `Stencil`, in node order. The operations are those of `multicolor`."""

import numpy as np

from ....core.array_types import FloatArray, Int32Array
from ....jit.kernel import compile_kernel
from ....jit.simd import Rows, fill_zeros, load_row, make_zero_row, store_row
from ...operators.stencil import Stencil


@compile_kernel
def presmooth_and_restrict(
    stencil: Stencil, inverse: FloatArray, aggregate: Int32Array, z: Rows, r: Rows, coarse_r: Rows
) -> None:
    """Sweep forward from z = 0, and sum the residual over each aggregate into `coarse_r`."""
    n, y_stride, z_stride, wx, wy, wz = stencil
    value, coupling = make_zero_row(z), np.float32(0)
    for i in range(n):
        total = load_row(r, i)
        if i >= z_stride:
            total = total + load_row(wz, i - z_stride) * load_row(z, i - z_stride)
        if i >= y_stride:
            total = total + load_row(wy, i - y_stride) * load_row(z, i - y_stride)
        value = total + coupling * value  # the only instruction that depends on node i − 1
        store_row(z, i, inverse[i] * value)
        if i + 1 < n:
            coupling = wx[i] * inverse[i]
    fill_zeros(coarse_r)
    for i in range(n - 1):
        total = wx[i] * load_row(z, i + 1)
        if i < len(wy):
            total = total + wy[i] * load_row(z, i + y_stride)
        if i < len(wz):
            total = total + wz[i] * load_row(z, i + z_stride)
        store_row(coarse_r, aggregate[i], load_row(coarse_r, aggregate[i]) + total)


@compile_kernel
def prolong_and_postsmooth(
    stencil: Stencil, inverse: FloatArray, aggregate: Int32Array, z: Rows, coarse_x: Rows
) -> None:
    """Add the coarse correction `coarse_x` to `z`, and sweep backward."""
    n, y_stride, z_stride, wx, wy, wz = stencil
    value, next_weight = make_zero_row(z), np.float32(0)
    for i in range(n - 1, -1, -1):
        total, previous_weight = make_zero_row(z), np.float32(0)
        j, k = i - y_stride, i - z_stride
        if i >= 1:
            previous_weight = load_row(wx, i - 1)
            total = previous_weight * load_row(coarse_x, load_row(aggregate, i - 1))
        if i >= y_stride:
            total = total + load_row(wy, j) * load_row(coarse_x, load_row(aggregate, j))
        if i >= z_stride:
            total = total + load_row(wz, k) * load_row(coarse_x, load_row(aggregate, k))
        if i < len(wy):
            total = total + load_row(wy, i) * load_row(z, i + y_stride)
        if i < len(wz):
            total = total + load_row(wz, i) * load_row(z, i + z_stride)
        scale = load_row(inverse, i)
        value = load_row(z, i) + scale * total + scale * next_weight * value
        store_row(z, i, value)
        next_weight = previous_weight
