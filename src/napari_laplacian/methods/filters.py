"""Filters of signals on a graph's nodes: polynomials in its Laplacian, and an edge detector."""

import itertools
from typing import Literal

import numpy as np

from ..core.array_types import Float64Array, FloatArray
from ..core.progress import Progress
from ..graphs.graph import Graph
from ..solver.operators.edge_list import EdgeList

FilterName = Literal["mean", "low-pass", "high-pass", "diffusion", "edges"]

PASS_BAND = 0.1
"""The eigenvalue of D⁻¹L that Taubin's filter leaves unchanged: 1/λ + 1/μ."""
TAUBIN_LAMBDA = 0.3
TAUBIN_MU = 1 / (PASS_BAND - 1 / TAUBIN_LAMBDA)


def sum_squared_differences(edges: EdgeList, values: FloatArray) -> Float64Array:
    """Compute Σ (xᵢ − xⱼ)² over the neighbors j of each node i."""
    n, tail, head, _ = edges
    squares = (values[tail] - values[head]) ** 2
    return np.asarray(np.bincount(tail, squares, n) + np.bincount(head, squares, n), float)


def apply_filter(
    graph: Graph, signal: Float64Array, kind: FilterName, steps: int, progress: Progress
) -> Float64Array:
    """Filter `signal` (n_nodes, channels) by `steps` iterations of x ← x − rate·Lx."""
    if kind == "edges":
        edges = graph.edges
        return np.sqrt(np.transpose([sum_squared_differences(edges, x) for x in signal.T]) / 2)
    degree = graph.degree[:, None]
    if kind == "mean":
        rates = [1 / (degree + 1)]
    elif kind == "diffusion":  # half the stable step, so that no frequency changes sign
        rates = [np.array(0.5 / (degree.max() or 1))]
    else:
        rates = [factor / np.where(degree > 0, degree, 1) for factor in (TAUBIN_LAMBDA, TAUBIN_MU)]
    result, zero_diagonal = signal.copy(order="F"), np.zeros(len(signal))
    update = np.empty((len(signal), 1))
    for step in range(steps):
        progress("Filtering", step / steps)
        for rate, channel in itertools.product(rates, result.T[..., None]):
            graph.laplacian.multiply_block(zero_diagonal, channel, update)
            update *= rate
            channel -= update
    return signal - result if kind == "high-pass" else result
