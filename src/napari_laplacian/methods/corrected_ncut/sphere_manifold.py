"""Single-pass kernels on a product of spheres: (n_nodes, RANK) blocks with unit-length rows."""

import numpy as np

from ...core.array_types import FloatArray
from ...jit.kernel import compile_kernel

RANK = 4


@compile_kernel
def _compute_row_dot(first: FloatArray, second: FloatArray, node: int) -> float:
    total = 0.0
    for k in range(RANK):
        total += first[node, k] * second[node, k]
    return total


@compile_kernel
def compute_dot(first: FloatArray, second: FloatArray) -> float:
    """Compute the Frobenius product without BLAS, whose spinning threads stall the thread pool."""
    total = 0.0
    for node in range(len(first)):
        total += _compute_row_dot(first, second, node)
    return total


@compile_kernel
def project_to_tangent(block: FloatArray, vectors: FloatArray, out: FloatArray) -> None:
    """Subtract from each row of `block` its component along that row of `vectors`."""
    for node in range(len(block)):
        normal = _compute_row_dot(block, vectors, node)
        for k in range(RANK):
            out[node, k] = block[node, k] - normal * vectors[node, k]


@compile_kernel
def retract_step(
    origin: FloatArray, direction: FloatArray, step_size: float, mass: FloatArray, out: FloatArray
) -> FloatArray:
    """Write origin + step_size·direction with normalized rows, and return their weighted sum."""
    total = np.zeros(RANK)
    for node in range(len(out)):
        for k in range(RANK):
            out[node, k] = origin[node, k] + step_size * direction[node, k]
        scale = 1 / np.sqrt(_compute_row_dot(out, out, node))
        for k in range(RANK):
            out[node, k] *= scale
            total[k] += mass[node] * out[node, k]
    return total


@compile_kernel
def compute_moments(
    vectors: FloatArray, mean: FloatArray, mass: FloatArray, product: FloatArray
) -> tuple[float, float]:
    """Sum product·c and mass·c² over the nodes, for c = vectors − mean and product = L·vectors."""
    energy = scatter = 0.0
    for node in range(len(vectors)):
        node_energy = squared_norm = 0.0
        for k in range(RANK):
            centered = vectors[node, k] - mean[k]
            node_energy += product[node, k] * centered
            squared_norm += centered * centered
        energy += node_energy
        scatter += mass[node] * squared_norm
    return energy, scatter


@compile_kernel
def decompose_residual(
    vectors: FloatArray, mean: FloatArray, mass: FloatArray, value: float, block: FloatArray
) -> FloatArray:
    """Decompose the residual value·mass·(vectors − mean) − block, where block = L·vectors.

    Its tangent component overwrites `block`, and its normal component is returned.
    """
    normals = np.empty_like(mass)
    for node in range(len(vectors)):
        for k in range(RANK):
            block[node, k] = value * mass[node] * (vectors[node, k] - mean[k]) - block[node, k]
        normal = normals[node] = _compute_row_dot(block, vectors, node)
        for k in range(RANK):
            block[node, k] -= normal * vectors[node, k]
    return normals
