"""The lowest eigenpairs of a graph's Laplacian."""

import numpy as np

from ..core.array_types import Float64Array, FloatArray
from ..core.progress import Progress, ignore_progress
from ..solver.eigen import Eigenproblem
from ..solver.operators.edge_list import EdgeList
from ..solver.operators.laplacian import Laplacian


def compute_eigenpairs(
    edges: EdgeList,
    mass: FloatArray,
    k: int,
    progress: Progress = ignore_progress,
    tolerance: float = 1e-3,
    start: FloatArray | None = None,
) -> tuple[Float64Array, FloatArray]:
    """Compute the lowest min(k, n_nodes − 1) nontrivial pairs of L·y = λ·diag(mass)·y."""
    k = min(k, edges.n_nodes - 1)
    if k == 0:
        return np.empty(0), np.empty((edges.n_nodes, 0))
    problem = Eigenproblem(Laplacian.from_edges(edges), mass, tolerance=tolerance)
    return problem.find_lowest_pairs(k, start, progress)
