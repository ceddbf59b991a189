"""The lowest eigenpairs of a Laplacian, by LOBPCG (Knyazev 2001) with the multigrid cycle."""

import math
from functools import partial

import numpy as np
import scipy.linalg

from ..core.array_types import Float64Array, FloatArray
from ..core.progress import Progress, ignore_progress
from . import block_algebra
from .block_algebra import combine_columns, compute_column_dots, compute_gram_matrix
from .linear import FLOAT32_TOLERANCE, ConvergenceError, estimate_progress, select_precision
from .multigrid.hierarchy import MultigridHierarchy
from .multigrid.k_cycle import KCycle
from .operators.laplacian import Laplacian

NEAR_ZERO = 5e-7
"""The tolerance is absolute for smaller eigenvalues: 1e-3 times this value is below 1e-9."""
INITIAL_SHIFT = 1e-7
GUARD_VECTORS = 3
"""Additional vectors, which accelerate the last requested pair and reveal a missed one."""
RESIDUAL_SAFETY_FACTOR = 5
"""The factor by which the cycle may underestimate the exact inverse, for the error estimate."""
MAX_DENSE_NODES = 200
MAX_ITERATIONS: dict[type, int] = {np.float32: 50, np.float64: 500}

type Eigenpairs = tuple[Float64Array, FloatArray]

# NumPy's LAPACK driver wakes the BLAS threads, which then spin-wait on our cores for 0.1 s.
_solve_small_eigenproblem = partial(scipy.linalg.eigh, driver="ev")


class Eigenproblem:
    """The problem (L + M·diag(correction))·y = λ·M·y, subject to 1ᵀM·y = 0.

    M is diag(`mass`), which must be positive. `correction` may have any sign. Each λ is computed
    to `tolerance` relative to yᵀL·y, which equals λ if there is no correction. A `hierarchy` for
    a similar matrix is used as the preconditioner, instead of building one.
    """

    def __init__(
        self,
        laplacian: Laplacian,
        mass: FloatArray,
        correction: FloatArray | None = None,
        tolerance: float = 1e-3,
        hierarchy: MultigridHierarchy | None = None,
    ) -> None:
        self.laplacian, self.tolerance, self.hierarchy = laplacian, tolerance, hierarchy
        self.dtype = select_precision(laplacian, mass, tolerance)
        self._with_tolerance = partial(Eigenproblem, laplacian, mass, correction)
        self.mass, self.total_mass = mass.astype(self.dtype), mass.sum()
        self.is_corrected = correction is not None
        # The mean correction only shifts λ. Separating it avoids a loss of precision.
        correction = np.zeros(len(mass)) if correction is None else correction
        self.offset = float((correction * mass).sum() / self.total_mass)
        self.diagonal = (mass * (correction - self.offset)).astype(self.dtype)

    def build_hierarchy(self, shift: float) -> MultigridHierarchy:
        """Build the multigrid for the matrix's positive part, regularized by adding shift·M."""
        ground = np.maximum(self.diagonal, 0) + shift * self.mass
        return self.hierarchy or MultigridHierarchy(self.laplacian, ground)

    def find_lowest_pairs(
        self, k: int, start: FloatArray | None = None, progress: Progress = ignore_progress
    ) -> Eigenpairs:
        """Return the `k` lowest λ in ascending order, and their M-orthonormal y as (n_nodes, k).

        `start` holds initial guesses for the first vectors. The entry of largest magnitude in each
        y is positive.
        """
        max_k = len(self.mass) - 1
        if not 0 < k <= max_k:
            raise ValueError(f"k must be from 1 to {max_k} on this graph, not {k}.")
        is_small = max_k <= max(MAX_DENSE_NODES, 5 * math.prod(_compute_block_shape(k)))
        pairs = self._solve_dense(k) if is_small else _Lobpcg(self, k, start).find_pairs(progress)
        if pairs is None and self.dtype is np.float32:
            # float32 can stall if the eigenvalues in one block differ by a factor of a million.
            return self._with_tolerance(FLOAT32_TOLERANCE / 2).find_lowest_pairs(k, start, progress)
        if pairs is None:
            raise ConvergenceError(
                f"The {k} lowest eigenvectors did not converge. Raise the minimum weight to 1e-12 "
                "times the maximum, or request fewer."
            )
        values, vectors = pairs
        vectors *= np.sign([column[np.abs(column).argmax()] for column in vectors.T])
        return values + self.offset if self.is_corrected else np.maximum(values, 0), vectors

    def _solve_dense(self, k: int) -> Eigenpairs:
        root_mass = np.sqrt(self.mass, dtype=float)[:, None]
        basis = scipy.linalg.null_space(root_mass.T * self.total_mass**-0.5) / root_mass
        weights = self.laplacian.to_edge_list().to_matrix()
        product = (weights.sum(axis=1) + self.diagonal)[:, None] * basis - weights @ basis
        values, vectors = scipy.linalg.eigh(basis.T @ product, subset_by_index=(0, k - 1))
        return values, basis @ vectors


def estimate_eigensolver_bytes(n_nodes: int, k: int) -> int:
    """Estimate the float32 workspace for `k` eigenpairs, excluding the multigrid hierarchy."""
    n_blocks, width = _compute_block_shape(k)
    return n_nodes * (4 * width * (6 * n_blocks + 11) + 40)


def _compute_block_shape(k: int) -> tuple[int, int]:
    """Return the count and width of the blocks that hold `k` vectors and the guard vectors."""
    width = 4 if k + GUARD_VECTORS <= 4 else 8
    return math.ceil((k + GUARD_VECTORS) / width), width


def _estimate_errors(residuals: FloatArray, values: FloatArray, scale: float) -> FloatArray:
    """Estimate the error of each eigenvalue from `residuals`, which holds rᵀ·cycle(r).

    The estimate divides by the gap to the end of the block (Temple's bound), or takes the square
    root where that gap closes (Weinstein's). `scale` is the largest eigenvalue of the cycle's
    matrix on the block.
    """
    residuals = RESIDUAL_SAFETY_FACTOR * residuals
    gap = np.maximum(values.max() - values, np.sqrt(residuals * scale) + np.finfo(float).tiny)
    return np.asarray(residuals * np.maximum(scale / gap, 1))


def _orthonormalize_columns(vectors: FloatArray, gram: FloatArray, cutoff: float) -> FloatArray:
    """Return a `gram`-orthonormal basis, without directions of squared norm below `cutoff`."""
    norms, directions = _solve_small_eigenproblem(vectors.T @ gram @ vectors)
    return np.asarray(vectors @ directions[:, norms > cutoff] / np.sqrt(norms[norms > cutoff]))


class _Lobpcg:
    """The iterates X, preconditioned residuals W and previous steps P, stored as one basis."""

    def __init__(self, problem: Eigenproblem, k: int, start: FloatArray | None) -> None:
        self.problem, self.k, self.mass = problem, k, problem.mass
        (n_blocks, width), n, dtype = _compute_block_shape(k), len(self.mass), problem.dtype
        self.shift = min(INITIAL_SHIFT, 0.01 / n)  # the eigenvalues decrease as the graph grows
        self.cycle = KCycle(problem.build_hierarchy(self.shift), width)
        self.ones, self.null_vector = np.ones(n, dtype), np.zeros((1, n, 4), dtype)
        self.null_vector[..., 0] = problem.total_mass**-0.5  # padded to the minimum block width
        self.basis, self.products = np.empty((2, 3 * n_blocks, n, width), dtype)
        self.x, self.w, self.p = np.split(self.basis, 3)

        # Noise filtered by one cycle contains every low mode, weighted by 1/λ. The coarsest level's
        # eigenvectors save no iteration, and lack the small components that aggregation has merged.
        # The noise remains in W, because a few modes near zero can dominate all of X.
        np.random.default_rng(0).random(dtype=dtype, out=self.w)
        self.w -= 0.5
        self.w /= np.sqrt(self.mass)[:, None]
        self._remove_mean(self.w)
        self.w *= self.mass[:, None]
        self._precondition_blocks(self.w, self.x)
        self.w /= self.mass[:, None]
        for index, column in enumerate([] if start is None else start.T[: n_blocks * width]):
            self.x[index // width, :, index % width] = column
        self._remove_mean(self.x)

    def find_pairs(self, progress: Progress) -> Eigenpairs | None:
        """Iterate until the `k` lowest pairs converge, or return None."""
        problem, k, min_error = self.problem, self.k, math.inf
        ax, residual, _ = np.split(self.products, 3)
        self._multiply_blocks(self.x, ax)
        for iteration in range(MAX_ITERATIONS[problem.dtype]):
            self._apply_rayleigh_ritz(len(self.x) * (3 if iteration else 2))
            self._multiply_blocks(self.x, ax)
            norms = compute_column_dots(self.x, self.mass, self.x)
            energies = values = compute_column_dots(ax, self.ones, self.x) / norms
            residual[:] = ax
            block_algebra.subtract_scaled(residual, self.mass, self.x, values)
            if problem.is_corrected:
                energies = values - compute_column_dots(self.x, problem.diagonal, self.x) / norms
                residual /= self.mass[:, None]
                self._remove_mean(residual)
                residual *= self.mass[:, None]
            self._adapt_shift(float(energies[k]))
            self._precondition_blocks(residual, self.w)

            residuals = np.abs(compute_column_dots(residual, self.ones, self.w))
            errors = _estimate_errors(residuals, values, float(np.abs(energies).max()) + self.shift)
            errors[k:] -= values[k:] - values[k - 1]  # a guard only has to exceed the k-th value
            error = (errors / (np.abs(energies) + NEAR_ZERO))[: k + 1].max()
            if error <= problem.tolerance and iteration > 0:
                self._remove_mean(self.x)
                order = np.argsort(values[:k], kind="stable")
                columns = self.x.transpose(1, 0, 2).reshape(len(self.mass), -1)
                return values[order], columns.take(order, axis=1)
            min_error = min(min_error, error)
            progress("Finding eigenvectors", estimate_progress(min_error, problem.tolerance))
        return None

    def _apply_rayleigh_ritz(self, n_active: int) -> None:
        """Replace X by the lowest Ritz vectors in the span of the first `n_active` blocks."""
        n_blocks, _, width = self.x.shape
        basis, products, size = self.basis[:n_active], self.products[:n_active], n_blocks * width
        removed = self._remove_mean(basis)  # X and P too: the search amplifies their rounding error
        self._multiply_blocks(basis[n_blocks:], products[n_blocks:])
        stiffness = compute_gram_matrix(products, self.ones, basis, symmetric=True)
        gram = compute_gram_matrix(basis, self.mass, basis, symmetric=True)

        # Keep X, and drop directions of W and P that depend on X, each other or the null vector.
        scaled = np.diag((np.diag(gram) + removed + np.finfo(basis.dtype).tiny) ** -0.5)
        cutoff = 1000 * float(np.finfo(basis.dtype).eps)
        x_basis = _orthonormalize_columns(scaled[:, :size], gram, cutoff)
        complement = scaled[:, size:] - x_basis @ (x_basis.T @ gram @ scaled[:, size:])
        subspace = np.hstack([x_basis, _orthonormalize_columns(complement, gram, cutoff)])
        ritz = subspace @ _solve_small_eigenproblem(subspace.T @ stiffness @ subspace)[1][:, :size]
        combine_columns(None, basis[n_blocks:], ritz[size:], self.p)
        combine_columns(self.p, self.x, ritz[:size], self.x)

    def _adapt_shift(self, energy: float) -> None:
        """Rebuild the cycle if its shift is far from 1e-3 times `energy`.

        A shift above λ weakens the preconditioner. With one far below λ, the modes near zero
        dominate all others.
        """
        target = 1e-3 * max(energy, INITIAL_SHIFT)
        if not 1 / 300 < self.shift / target < 500:
            self.shift = target
            del self.cycle  # frees the old hierarchy first
            self.cycle = KCycle(self.problem.build_hierarchy(target), self.x.shape[2])

    def _multiply_blocks(self, blocks: FloatArray, out: FloatArray) -> None:
        for block, product in zip(blocks, out, strict=True):
            self.problem.laplacian.multiply_block(self.problem.diagonal, block, product)

    def _precondition_blocks(self, blocks: FloatArray, out: FloatArray) -> None:
        for block, correction in zip(blocks, out, strict=True):
            correction[:] = self.cycle.precondition_block(block)

    def _remove_mean(self, blocks: FloatArray) -> FloatArray:
        """Project out the constant vector, and return the squared M-norm that each column loses."""
        coefficients = compute_gram_matrix(self.null_vector, self.mass, blocks)
        combine_columns(blocks, self.null_vector, -coefficients, blocks)
        return np.asarray(np.square(coefficients).sum(axis=0))
