"""Diagonal corrections that align a graph's Fiedler vector with a guiding vector.

This follows Tolliver, Miller and Collins (2005), §3.2. With the mass matrix M, the Fiedler vector
of a correction u is the lowest y of (L + M·diag u)·y = λ·M·y with 1ᵀM·y = 0 and yᵀM·y = 1. Its
misalignment with a guide s, which is normalized in the same way, is 1 − (yᵀM·s)².
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ...core.array_types import FloatArray
from ...solver.eigen import Eigenproblem
from ...solver.linear import ConvergenceError, LinearSolver
from ...solver.multigrid.k_cycle import KCycle
from ...solver.operators.laplacian import Laplacian

SHIFT_FRACTION = 0.25  # γ of the shifted system L + γM, as a fraction of the bound
MAX_LINE_SEARCH_STEPS = 3
MAX_CG_ITERATIONS = 300


class CorrectedEigenpair(NamedTuple):
    """A correction, with its Fiedler value and vector."""

    correction: FloatArray
    value: float
    vector: FloatArray


class FiedlerAligner:
    """Aligns the Fiedler vector of one graph, by corrections of magnitude at most `bound`."""

    def __init__(
        self, laplacian: Laplacian, mass: FloatArray, bound: float, tolerance: float = 1e-3
    ) -> None:
        self.laplacian, self.mass, self.bound, self.tolerance = laplacian, mass, bound, tolerance
        # The multigrid of L + γM preconditions every corrected matrix well.
        self.shifted_solver = LinearSolver(laplacian, SHIFT_FRACTION * bound * mass, tolerance / 10)

    def normalize_vector(self, values: FloatArray) -> FloatArray:
        """Center `values`, and scale them to unit M-norm."""
        centered = values.astype(float) - np.average(values, weights=self.mass)
        return np.asarray(centered / np.sqrt(centered**2 @ self.mass))

    def solve_eigenpair(self, correction: FloatArray, guess: FloatArray) -> CorrectedEigenpair:
        """Solve for the Fiedler pair of `correction`, starting from `guess` and with its sign."""
        hierarchy = self.shifted_solver.hierarchy
        problem = Eigenproblem(self.laplacian, self.mass, correction, self.tolerance, hierarchy)
        values, vectors = problem.find_lowest_pairs(1, self.normalize_vector(guess)[:, None])
        vector = self.normalize_vector(vectors[:, 0])
        vector *= np.copysign(1, vector @ (self.mass * guess))
        return CorrectedEigenpair(correction, float(values[0]), vector)

    def compute_misalignment(self, pair: CorrectedEigenpair, guide: FloatArray) -> float:
        return float(1 - (pair.vector @ (self.mass * self.normalize_vector(guide))) ** 2)

    def initialize_correction(self, guide: FloatArray) -> CorrectedEigenpair:
        """Find the correction whose Fiedler vector is `guide` (0 to 1), diffused along the graph.

        The gradient at u = 0 is useless, since the uncorrected vector is often nearly orthogonal to
        the guide. But if (L + γM)·t = γM·guide, then t > 0 is the lowest eigenvector for
        u = γ·(1 − guide / t), and the Fiedler vector if the guide covers little of the mass.
        """
        shift = SHIFT_FRACTION * self.bound
        rhs = (shift * self.mass * guide)[:, None]
        diffused = self.shifted_solver.solve_block(rhs)[:, 0].astype(float)
        correction = shift * (1 - guide / np.maximum(diffused, 1e-6))
        return self.solve_eigenpair(correction.clip(-self.bound, self.bound), diffused)

    def compute_gradient(self, pair: CorrectedEigenpair, guide: FloatArray) -> FloatArray:
        """Differentiate the misalignment with respect to each node's correction.

        The gradient is 2·(yᵀM·s)·M·z∘y, where (L + M·diag(u − λ))·z = M·s on the complement of
        the constant vector and y.
        """
        root = np.sqrt(self.mass)
        rhs = root * self.normalize_vector(guide)
        null_space = np.c_[root / np.linalg.norm(root), root * pair.vector]
        diagonal = self.mass * (pair.correction - pair.value)
        cycle = KCycle(self.shifted_solver.hierarchy, 1)

        def deflate_vector(x: FloatArray) -> FloatArray:
            return np.asarray(x - null_space @ (x @ null_space))

        def apply_matrix(x: FloatArray) -> FloatArray:
            product = self.laplacian.multiply_block(diagonal, (x / root)[:, None])
            return deflate_vector(product[:, 0] / root)

        def apply_preconditioner(residual: FloatArray) -> FloatArray:
            return deflate_vector(root * cycle.precondition_block((root * residual)[:, None])[:, 0])

        make_operator = partial(LinearOperator, (len(root), len(root)), dtype=float)
        matrix, inverse = make_operator(apply_matrix), make_operator(apply_preconditioner)
        rtol = self.tolerance**0.5
        z, info = cg(matrix, deflate_vector(rhs), rtol=rtol, maxiter=MAX_CG_ITERATIONS, M=inverse)
        if info:
            raise ConvergenceError(f"The alignment's gradient did not converge in {info} steps.")
        return np.asarray(2 * (null_space[:, 1] @ rhs) * z * null_space[:, 1])

    def improve_correction(self, pair: CorrectedEigenpair, guide: FloatArray) -> CorrectedEigenpair:
        """Take one projected gradient step, with a backtracking line search."""
        gradient = self.compute_gradient(pair, guide)
        direction = -gradient / self.mass
        direction[(np.abs(pair.correction) >= self.bound) & (direction * pair.correction > 0)] = 0
        before, slope = self.compute_misalignment(pair, guide), float(gradient @ direction)
        if slope >= 0:
            return pair
        step = min(before / -slope, self.bound / np.abs(direction).max())
        for _ in range(MAX_LINE_SEARCH_STEPS):
            correction = (pair.correction + step * direction).clip(-self.bound, self.bound)
            trial = self.solve_eigenpair(correction, pair.vector)
            if (after := self.compute_misalignment(trial, guide)) < before:
                return trial
            # Move to the minimum of the parabola through both values with the initial slope.
            step *= max(-slope * step / (2 * (after - before - slope * step)), 0.05)
        return pair
