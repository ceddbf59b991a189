"""Kernels for one iteration of flexible conjugate gradients (Notay 2000), for each column.

x is the solution, r the residual, z the preconditioned residual and p the search direction;
az and ap are the products A·z and A·p.
"""

from ..core.array_types import Float64Array, FloatArray
from ..jit.kernel import compile_kernel
from ..jit.simd import Rows, add_reorderable, load_row, store_row, to_float64
from .operators.edge_list import EdgeList

# The row of each dot product in `sums`.
Z_R, Z_AZ, Z_AP, P_AP = range(4)


@compile_kernel
def add_dot_products(z: Rows, r: Rows, az: Rows, ap: Rows, sums: Rows) -> None:
    """Add z·r, z·Az and z·Ap to `sums`."""
    z_r, z_az, z_ap = load_row(sums, Z_R), load_row(sums, Z_AZ), load_row(sums, Z_AP)
    for i in range(len(z)):
        row = to_float64(load_row(z, i))
        z_r = add_reorderable(z_r, row * to_float64(load_row(r, i)))
        z_az = add_reorderable(z_az, row * to_float64(load_row(az, i)))
        z_ap = add_reorderable(z_ap, row * to_float64(load_row(ap, i)))
    store_row(sums, Z_R, z_r)
    store_row(sums, Z_AZ, z_az)
    store_row(sums, Z_AP, z_ap)


@compile_kernel
def add_crossing_energy(edges: EdgeList, z: Rows, sums: Rows) -> None:
    """Add the contribution of the edges between partitions to z·Az."""
    energy = load_row(sums, Z_AZ)
    for e in range(len(edges.weight)):
        difference = to_float64(load_row(z, edges.tail[e]) - load_row(z, edges.head[e]))
        energy = energy + edges.weight[e] * difference * difference
    store_row(sums, Z_AZ, energy)


@compile_kernel
def compute_step_sizes(sums: Float64Array, is_first: bool, step_sizes: FloatArray) -> None:
    """Set `step_sizes` to α and β from the per-partition `sums`, and reset those to zero."""
    for column in range(sums.shape[2]):
        z_r = z_az = z_ap = 0.0
        for k in range(len(sums)):
            z_r += sums[k, Z_R, column]
            z_az += sums[k, Z_AZ, column]
            z_ap += sums[k, Z_AP, column]
            sums[k, Z_R, column] = sums[k, Z_AZ, column] = sums[k, Z_AP, column] = 0
        p_ap = sums[0, P_AP, column]
        beta = 0.0 if is_first or p_ap <= 0 else z_ap / p_ap
        p_ap = z_az - beta * z_ap
        if p_ap <= 1e-5 * z_az:  # z is parallel to p up to rounding error, so restart
            beta, p_ap = 0.0, z_az
        sums[0, P_AP, column] = p_ap
        step_sizes[0, column], step_sizes[1, column] = z_r / p_ap if p_ap > 0 else 0, beta


@compile_kernel
def update_iterate(
    steps: Rows, z: Rows, az: Rows, p: Rows, ap: Rows, x: Rows, r: Rows, reset: bool, is_last: bool
) -> None:
    """Set p = z − β·p, x += α·p and r −= α·Ap, where `steps` holds α and β.

    With `reset`, the previous x and p are taken as zero. With `is_last`, only x is updated.
    """
    alpha, beta = load_row(steps, 0), load_row(steps, 1)
    for i in range(len(z)):
        direction = load_row(z, i) if reset else load_row(z, i) - beta * load_row(p, i)
        store_row(x, i, alpha * direction if reset else load_row(x, i) + alpha * direction)
        if not is_last:
            store_row(p, i, direction)
    for i in range(0 if is_last else len(z)):
        product = load_row(az, i) if reset else load_row(az, i) - beta * load_row(ap, i)
        store_row(ap, i, product)
        store_row(r, i, load_row(r, i) - alpha * product)
