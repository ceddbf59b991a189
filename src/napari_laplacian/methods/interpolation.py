"""Harmonic interpolation: minimize xᵀLx subject to known values at some nodes."""

import numpy as np

from ..core.array_types import BoolArray, FloatArray
from ..core.progress import Progress, scale_progress
from ..graphs.graph import Graph
from ..solver.linear import LinearSolver, select_block_width
from .boundary_conditions import build_ground, check_reachability


def interpolate_harmonic(
    graph: Graph, values: np.ndarray, known: BoolArray, available_bytes: float, progress: Progress
) -> FloatArray:
    """Compute the harmonic function that equals `values` where `known`; NaN where unreachable."""
    is_fixed = graph.sample_labels(known)
    columns = graph.sample_known(values, known).reshape(graph.n_nodes, -1)
    if not is_fixed.any():
        raise ValueError("known marks no pixel inside the mask. Mark at least one.")
    if not np.isfinite(columns[is_fixed]).all():
        raise ValueError("values are NaN or infinite at known pixels. Leave those out of known.")
    is_reachable = check_reachability(graph, is_fixed, "known value", "NaN")
    solver = LinearSolver(graph.laplacian, build_ground(is_fixed | ~is_reachable, 0), 2e-4)
    result = np.empty(columns.shape, np.result_type(values.dtype, np.float32))
    n_columns, width = columns.shape[1], select_block_width(graph.n_nodes, available_bytes)
    for start in range(0, n_columns, width):
        stop = min(start + width, n_columns)
        known_values = columns[is_fixed, start:stop].astype(float)
        low, high = known_values.min(axis=0), known_values.max(axis=0)
        if (high / 2 - low / 2).max() > np.finfo(float).max / 4:
            raise ValueError("values span too wide a range for float64. Divide them by 10.")
        scale = np.where(high > low, high - low, 1)  # makes the tolerance relative to the range
        normalized = (known_values - low) / scale
        initial = np.full((graph.n_nodes, stop - start), normalized.mean(axis=0), solver.dtype)
        initial[is_fixed] = normalized
        block_progress = scale_progress(progress, start / n_columns, stop / n_columns)
        solution = solver.solve_block(None, initial, block_progress)
        result[:, start:stop] = np.clip(low + scale * solution, low, high)
        result[is_fixed, start:stop] = known_values
        del solution  # frees the block before the next solve
    result[~is_reachable] = np.nan
    return graph.render(result.reshape(-1, *values.shape[len(graph.shape) :]), np.nan)
