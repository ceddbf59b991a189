"""The linear solver for (L + diag(ground))·x = b, to a tolerance on the maximum error."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.array_types import FloatArray
from ..core.progress import Progress, ignore_progress
from ..jit.kernel import compile_kernel
from ..jit.thread_pool import apply_to_row_chunks, run_parallel, split_evenly
from .multigrid.hierarchy import MultigridHierarchy
from .multigrid.k_cycle import KCycle
from .operators.laplacian import Laplacian

BLOCK_WIDTHS = (1, 4, 8)
"""The block widths that are compiled. A narrower block is padded."""
BYTES_PER_BLOCK_ENTRY = 40
"""The workspace per node and column of a block, in float32."""
MAX_ITERATIONS = 200
FLOAT32_TOLERANCE = 1e-4
"""A smaller tolerance requires float64."""
ERROR_PER_CORRECTION = 10
"""The cycle's correction estimates the error, and has been too low by up to half this factor."""


class ConvergenceError(RuntimeError):
    """A linear solve or an eigensolve did not reach its tolerance.

    The usual cause is edge weights that span more than twelve orders of magnitude. The message
    gives the remedy.

    Examples
    --------
    >>> issubclass(ConvergenceError, RuntimeError)
    True
    """


class LinearSolver:
    """One system, set up once and then solved for any number of right-hand sides.

    `ground` is each node's conductance to ground; infinity fixes the node at its initial value.
    Every connected component needs some ground. Iteration stops when the estimated maximum error,
    relative to the solution's maximum magnitude, is at most `tolerance`. `error_history` holds that
    estimate after each iteration of the last solve.
    """

    def __init__(self, laplacian: Laplacian, ground: FloatArray, tolerance: float = 1e-3) -> None:
        self.laplacian, self.tolerance = laplacian, tolerance
        self.dtype = select_precision(laplacian, ground, tolerance)
        self.hierarchy = MultigridHierarchy(laplacian, ground.astype(self.dtype, copy=False))
        self.error_history: list[float] = []
        self._cycle: KCycle | None = None

    def solve_block(
        self,
        rhs: FloatArray | None = None,
        start: FloatArray | None = None,
        progress: Progress = ignore_progress,
    ) -> FloatArray:
        """Solve for up to eight columns of similar magnitude. `rhs` or `start` defaults to zero."""
        n_columns = next(block.shape[1] for block in (rhs, start) if block is not None)
        shape = (self.laplacian.n_nodes, n_columns)
        if rhs is not None and rhs.shape != shape:
            raise ValueError(f"rhs must have one row for each node, {shape}, not {rhs.shape}.")
        width = min(width for width in BLOCK_WIDTHS if width >= n_columns)
        if self._cycle is None or self._cycle.solution.shape[1] != width:
            self._cycle = None  # frees the old workspace first
            self._cycle = KCycle(self.hierarchy, width)
        cycle = self._cycle
        if start is None or n_columns < width:
            cycle.solution.fill(0)
        if start is not None:
            apply_to_row_chunks(np.copyto, cycle.solution[:, :n_columns], start)
        del start
        self._run_iterations(cycle, None if rhs is None else np.ascontiguousarray(rhs.T), progress)
        solution = np.empty(shape, self.dtype)
        apply_to_row_chunks(np.copyto, solution, cycle.solution[:, :n_columns])
        return solution

    def _run_iterations(self, cycle: KCycle, rhs: FloatArray | None, progress: Progress) -> None:
        self._compute_residual(cycle, rhs)
        self.error_history, is_recomputed = [], False
        for iteration in range(MAX_ITERATIONS):
            cycle.run_iteration(is_first=iteration == 0)
            magnitude, correction = _compute_max_norms(cycle.solution, cycle.correction)
            error = ERROR_PER_CORRECTION * correction / magnitude if magnitude else 0.0
            self.error_history.append(error)
            if not math.isfinite(error):
                break
            if error <= self.tolerance and (is_recomputed or iteration == 0):
                return
            if error <= 30 * self.tolerance and not is_recomputed:
                # The recursively updated residual retains the rounding errors of the large early
                # steps, which would act as a current source in a weakly attached region.
                self._compute_residual(cycle, rhs)
                is_recomputed = True
            progress("Solving", estimate_progress(min(self.error_history), self.tolerance))
        minimum, maximum = self.laplacian.weight_range
        raise ConvergenceError(
            f"The solve did not converge (estimated error {error:.1g}). The weights range from "
            f"{minimum:.1g} to {maximum:.1g}; raise the minimum to 1e-12 times the maximum."
        )

    def _compute_residual(self, cycle: KCycle, rhs: FloatArray | None) -> None:
        residual, shift = cycle.residual, self.hierarchy.levels[0].diagonal_shift
        self.laplacian.multiply_block(shift, cycle.solution, out=residual)
        if rhs is None:
            np.negative(residual, out=residual)
        else:
            spans = split_evenly(*residual.shape)
            run_parallel(_subtract_from_rhs, [(rhs, span.start, residual[span]) for span in spans])


def select_block_width(n_nodes: int, available_bytes: float) -> int:
    """Return the largest block width whose columns after the first fit in `available_bytes`."""
    column_bytes = BYTES_PER_BLOCK_ENTRY * n_nodes
    return max(width for width in BLOCK_WIDTHS if (width - 1) * column_bytes <= available_bytes)


def select_precision(laplacian: Laplacian, ground: FloatArray, tolerance: float) -> type[Any]:
    """Return float32 if the current through the weakest edge exceeds its rounding error."""
    minimum, maximum = laplacian.weight_range
    minimum = min(minimum, float(ground.max()))  # the ground may be weaker than any edge
    fits_float32 = maximum <= 1e8 * minimum and minimum > 1e-15 and maximum < 1e15
    return np.float32 if fits_float32 and tolerance >= FLOAT32_TOLERANCE else np.float64


def estimate_progress(error: float, tolerance: float) -> float:
    """Return the completed fraction for an error that decays geometrically from 1."""
    return math.log(min(max(error, tolerance), 1)) / math.log(tolerance)


@compile_kernel
def _subtract_from_rhs(rhs: FloatArray, first_node: int, block: FloatArray) -> None:
    """Set block = rhsᵀ[first_node:] − block, in the columns that the transposed `rhs` has."""
    for node in range(len(block)):
        for column in range(len(rhs)):
            block[node, column] = rhs[column, np.uint64(first_node + node)] - block[node, column]


def _compute_max_norms(*blocks: FloatArray) -> list[float]:
    """Return the maximum magnitude in each block, or NaN if it contains one."""
    bit_dtype = np.dtype(f"i{blocks[0].itemsize}")
    mask = bit_dtype.type(np.iinfo(bit_dtype).max)  # clears the sign bit
    maxima = apply_to_row_chunks(
        lambda *chunks: [_find_max_bits(c.ravel().view(bit_dtype), mask) for c in chunks], *blocks
    )
    return list(np.array(maxima, bit_dtype).max(axis=0).view(blocks[0].dtype).tolist())


@compile_kernel
def _find_max_bits(bits: NDArray[np.signedinteger[Any]], mask: int) -> int:
    """Return the maximum of `bits & mask`. Non-negative floats sort like their bits, NaN last."""
    integer = bits.dtype.type  # prevents promotion to int64
    maximum = integer(0)
    for i in range(len(bits)):
        maximum = max(maximum, integer(bits[i] & mask))
    return int(maximum)
