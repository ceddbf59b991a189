"""Grid transfers for the edges between partitions, which the per-thread smoothers omit.

The smoothers add twice the weight of these edges to the diagonal instead. `coarse` lists the same
edges as `edges`, with the endpoints mapped to the next level.
"""

from ....core.array_types import FloatArray
from ....jit.kernel import compile_kernel
from ....jit.simd import Rows, load_row, store_row
from ...operators.edge_list import EdgeList


@compile_kernel
def restrict_residual(edges: EdgeList, coarse: EdgeList, z: Rows, coarse_r: Rows) -> None:
    """Add the residual due to `edges` to `coarse_r`, after presmoothing."""
    for e in range(len(edges.weight)):
        flow = edges.weight[e] * (load_row(z, edges.tail[e]) + load_row(z, edges.head[e]))
        for node in (coarse.tail[e], coarse.head[e]):
            store_row(coarse_r, node, load_row(coarse_r, node) + flow)


@compile_kernel
def prolong_correction(
    edges: EdgeList, coarse: EdgeList, inverse: FloatArray, coarse_x: Rows, z: Rows, flows: Rows
) -> None:
    """Apply the transpose of `restrict_residual`, before postsmoothing. `flows` is workspace."""
    for e in range(len(edges.weight)):
        total = load_row(z, edges.tail[e]) + load_row(z, edges.head[e])
        total = total + load_row(coarse_x, coarse.tail[e]) + load_row(coarse_x, coarse.head[e])
        store_row(flows, e, edges.weight[e] * total)
    for e in range(len(edges.weight)):
        for node in (edges.tail[e], edges.head[e]):
            store_row(z, node, load_row(z, node) + load_row(inverse, node) * load_row(flows, e))
