"""The K-cycle: conjugate gradients on every level, preconditioned by the next coarser level.

A cycle is built once, as a flat list of kernels with bound arguments, because the coarse levels
are visited thousands of times. Vectors are named as in `conjugate_gradient`.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...core.array_types import FloatArray
from ...jit.simd import Rows, view_rows
from ...jit.thread_pool import apply_to_row_chunks, run_parallel, split_evenly
from .. import conjugate_gradient as cg
from ..operators.laplacian import add_edge_flows
from ..operators.stencil import Stencil, multiply_stencil
from .coarse_solver import solve_factorized
from .hierarchy import MultigridHierarchy
from .relaxation import lexicographic, multicolor
from .relaxation.crossing_edges import prolong_correction, restrict_residual

TWO_ITERATION_REDUCTION = 2.1
"""A second coarse iteration is worth its cost only if the edge count decreases by this factor."""

type Calls = list[Callable[[], object]]


class KCycle:
    """The iteration on level `depth` for a block of `width` vectors, and its workspace.

    Set `residual` and, optionally, an initial `solution`; then call `run_iteration` repeatedly.
    """

    def __init__(self, hierarchy: MultigridHierarchy, width: int, depth: int = 0) -> None:
        self._level = level = hierarchy.levels[depth]
        blocks = [np.zeros((len(level.diagonal_shift), width), hierarchy.dtype) for _ in range(6)]
        self.correction, _, *directions, self.solution, self.residual = blocks
        # Write before the first read, to fault each page only once.
        apply_to_row_chunks(lambda *chunks: [chunk.fill(0) for chunk in chunks], *directions)
        self._vectors = z, az, *_ = [view_rows(block) for block in blocks]
        self._sums = np.zeros((len(level.partitions), 4, width))
        self._step_sizes = np.zeros((2, width), hierarchy.dtype)

        coarse_x, coarse_r, solve_coarse = _build_coarse_solve(hierarchy, width, depth)
        smoothers = [self._bind_smoothers(k, coarse_x, coarse_r) for k in range(len(self._sums))]
        down, up, up_with_products = map(_fuse_parallel, zip(*smoothers, strict=True))
        add_crossing_products: Calls = []
        if len(level.partitions) > 1:
            edges, coarse_edges = level.crossing_edges, level.coarse_crossing_edges
            inverse, flows = level.inverse_diagonal, np.empty(len(edges.weight), z.dtype)
            restrict = partial(restrict_residual, edges, coarse_edges, z, coarse_r)
            prolong = partial(prolong_correction, edges, coarse_edges, inverse, coarse_x, z, flows)
            solve_coarse = [restrict, *solve_coarse, prolong]
            add_energy = partial(cg.add_crossing_energy, edges, z, view_rows(self._sums[0]))
            add_crossing_products = [partial(add_edge_flows, edges, z, az), add_energy]
        self._cycle = down + solve_coarse + up
        self._cycle_with_products = down + solve_coarse + up_with_products + add_crossing_products

    def precondition_block(self, block: FloatArray) -> FloatArray:
        """Apply the approximate inverse of A to `block`. The next call overwrites the result."""
        self.residual[:] = block
        _run_calls(self._cycle)
        return self.correction

    def run_iteration(self, is_first: bool) -> None:
        """Precondition, then update `solution` and `residual` along the new search direction."""
        _run_calls(self.build_iteration(is_first))

    def build_iteration(self, is_first: bool, reset: bool = False, is_last: bool = False) -> Calls:
        """Return the calls of one iteration. `update_iterate` explains `reset` and `is_last`."""
        update = partial(cg.update_iterate, view_rows(self._step_sizes))
        updates: list[Calls] = [
            [partial(update, *(vector[span] for vector in self._vectors), reset, is_last)]
            for span in split_evenly(*self.solution.shape)
        ]
        compute_steps = partial(cg.compute_step_sizes, self._sums, is_first, self._step_sizes)
        return [*self._cycle_with_products, compute_steps, *_fuse_parallel(updates)]

    def _bind_smoothers(self, index: int, coarse_x: Rows, coarse_r: Rows) -> tuple[Calls, ...]:
        """Return a partition's presmoother, postsmoother, and postsmoother with all products."""
        edges, span, coarse_span, aggregate = self._level.partitions[index]
        z, az, _, ap, _, r = (vector[span] for vector in self._vectors)
        inverse, shift = self._level.inverse_diagonal[span], self._level.diagonal_shift[span]
        smoother = lexicographic if isinstance(edges, Stencil) else multicolor
        operands = edges, inverse, aggregate, z
        down = partial(smoother.presmooth_and_restrict, *operands, r, coarse_r[coarse_span])
        up = partial(smoother.prolong_and_postsmooth, *operands, coarse_x[coarse_span])
        dots = partial(cg.add_dot_products, z, r, az, ap, view_rows(self._sums[index]))
        if isinstance(edges, Stencil):
            return [down], [up], [up, partial(multiply_stencil, edges, shift, z, az), dots]
        return [down], [partial(up, shift, az, False)], [partial(up, shift, az, True), dots]


def _build_coarse_solve(
    hierarchy: MultigridHierarchy, width: int, depth: int
) -> tuple[Rows, Rows, Calls]:
    """Return the solution and residual of level `depth` + 1, and the calls that solve it."""
    if depth + 1 == len(hierarchy.levels):
        factors = hierarchy.coarse_factors
        x, r = map(view_rows, np.zeros((2, len(factors.upper), width), hierarchy.dtype))
        return x, r, [partial(solve_factorized, factors, r, x)]
    cycle, (fine, coarse) = KCycle(hierarchy, width, depth + 1), hierarchy.levels[depth : depth + 2]
    is_single = fine.n_edges < TWO_ITERATION_REDUCTION * coarse.n_edges
    calls = cycle.build_iteration(is_first=True, reset=True, is_last=is_single)
    if not is_single:
        calls += cycle.build_iteration(is_first=False, is_last=True)
    return view_rows(cycle.solution), view_rows(cycle.residual), calls


def _fuse_parallel(calls_by_thread: Sequence[Calls]) -> Calls:
    """Combine the calls of all threads into one submission to the pool."""
    if len(calls_by_thread) == 1:
        return calls_by_thread[0]
    return [partial(run_parallel, _run_calls, [(calls,) for calls in calls_by_thread])]


def _run_calls(calls: Calls) -> None:
    for call in calls:
        call()
