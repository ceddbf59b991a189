"""The semidefinite relaxation that gives the optimal diagonal correction, and its lower bound.

A cut is a vector s of ±1. With a fraction p of the mass M on one side, its variance is 4p(1 − p)
and its `cut_value` is sᵀL·s / (2·ΣM·variance). Since s² = 1, adding M·diag(u) to L changes every
cut by the same amount, but can raise the cost of the smooth vectors that are cheaper than any cut
(Tolliver, Miller and Collins 2005, §3.1). The optimal u solves a semidefinite program whose primal
replaces each ±1 with a unit vector. That primal is solved here at low rank (Burer and Monteiro
2003), and u is its vector of Lagrange multipliers.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.array_types import FloatArray
from ...core.progress import Progress
from ...solver.eigen import NEAR_ZERO, Eigenproblem
from ...solver.multigrid.hierarchy import MultigridHierarchy
from ...solver.multigrid.k_cycle import KCycle
from ...solver.operators.laplacian import Laplacian
from . import sphere_manifold as manifold
from .contraction import ContractedGraph
from .sphere_manifold import RANK, compute_dot

VARIANCE_PENALTY = 2.0
"""The weight of the variance constraint. A higher one slows convergence for little gain."""
MAX_ITERATIONS = 60
MIN_DIAGONAL_SHIFT = 1e-10
UNDERFLOW_LIMIT = 1e-300
EIGENVALUE_MARGIN = 1e-3
"""An iteration approaches an eigenvalue from above, so a bound subtracts this fraction."""
EIGENVALUE_TOLERANCE = 5e-5
"""Strict enough to select float64, because the bound divides rounding errors by the variance."""
AUXILIARY_MASS = 0.1
"""The a of `compute_corrected_bound`. Any value is valid, but near 1 the eigensolver is slow."""


class Relaxation(NamedTuple):
    """Unit vectors V, one row per node, with (L + M·diag(correction))·V ≈ value·M·(V − mean V)."""

    vectors: FloatArray
    correction: FloatArray
    value: float


def solve_relaxation(
    graph: ContractedGraph, balance: float, shift: float, tolerance: float, progress: Progress
) -> Relaxation:
    """Relax the cuts of a connected graph that have about `balance` of the mass on one side.

    Riemannian conjugate gradients run until two consecutive relative improvements are below
    `tolerance`. `shift` is added to the preconditioner, and should be near the resulting value.
    """
    objective = _Objective(graph, _compute_variance(balance), shift)
    point = objective.create_initial_point()
    direction, descent, previous_descent = np.zeros((3, *point.vectors.shape))
    previous_rate = previous_gain = math.inf
    step_size = 1.0
    for iteration in range(MAX_ITERATIONS):
        progress("Correcting the Laplacian", iteration / MAX_ITERATIONS)
        descent, previous_descent = previous_descent, descent
        preconditioned = objective.cycle.precondition_block(point.residual)
        manifold.project_to_tangent(preconditioned, point.vectors, descent)
        rate = compute_dot(point.residual, descent)
        if rate <= UNDERFLOW_LIMIT:
            break
        momentum = max(rate - compute_dot(point.residual, previous_descent), 0) / previous_rate
        manifold.project_to_tangent(descent + momentum * direction, point.vectors, direction)
        if (slope := compute_dot(point.residual, direction)) <= 0:
            direction[:], slope = descent, rate
        loss = point.loss
        point, step_size = objective.search_line(point, direction, slope, step_size)
        if max(loss - point.loss, previous_gain) < tolerance:
            break
        previous_rate, previous_gain = rate, loss - point.loss
    return Relaxation(point.vectors, point.multipliers / graph.mass, point.value)


def compute_plain_bound(eigenvalue: float) -> float:
    """Bound every two-way `cut_value` from below, given the lowest nontrivial eigenvalue."""
    return max(eigenvalue - EIGENVALUE_MARGIN * (eigenvalue + NEAR_ZERO), 0.0) / 2


def compute_corrected_bound(
    graph: ContractedGraph, relaxation: Relaxation, balance: float, progress: Progress
) -> float:
    """Bound from below the `cut_value` of cuts with at least `balance` of the mass on each side.

    The bound holds for any correction u and value ν, however far they are from optimal. With means
    weighted by M, let σ be the maximum such that, for every vector y,

        yᵀL·y / ΣM + mean(u·y²) − ν·variance(y) ≥ σ·(mean(y²) + mean(y)² / a).

    A cut of variance v then has 2·cut_value ≥ ν + (σ·(1 + (1 − v) / a) − mean(u)) / v, which
    increases with v. σ is an ordinary lowest eigenvalue once the graph has an isolated auxiliary
    node of mass a·ΣM, which cancels mean(y).
    """
    value = relaxation.value * (1 - EIGENVALUE_MARGIN)  # loses less than a negative σ would
    correction = np.append(relaxation.correction - value, AUXILIARY_MASS * value)
    mass = np.append(graph.mass, AUXILIARY_MASS * graph.mass.sum())
    laplacian = Laplacian.from_edges(graph.edges._replace(n_nodes=len(mass)))
    problem = Eigenproblem(laplacian, mass, correction, tolerance=EIGENVALUE_TOLERANCE)
    (eigenvalue,), vector = problem.find_lowest_pairs(1, progress=progress)
    energy = eigenvalue - (mass * correction * vector[:, 0] ** 2).sum()
    sigma = eigenvalue - 4 * EIGENVALUE_TOLERANCE * (abs(energy) + NEAR_ZERO)
    variance = _compute_variance(balance)
    mean = np.average(relaxation.correction, weights=graph.mass)
    return float(value + (sigma * (1 + (1 - variance) / AUXILIARY_MASS) - mean) / variance) / 2


class _Iterate(NamedTuple):
    """A point on the manifold. `residual` is the negative tangent gradient times energy / 2."""

    vectors: FloatArray
    loss: float
    energy: float
    value: float
    residual: FloatArray
    multipliers: FloatArray


class _Objective:
    """The loss log(energy / variance) of unit vectors, plus a penalty that fixes the variance."""

    def __init__(self, graph: ContractedGraph, variance: float, shift: float) -> None:
        self.mass, self.volume, self.variance = graph.mass, float(graph.mass.sum()), variance
        self.laplacian, self.zeros = Laplacian.from_edges(graph.edges), np.zeros(len(graph.mass))
        diagonal = (shift + MIN_DIAGONAL_SHIFT) * graph.mass
        self.cycle = KCycle(MultigridHierarchy(self.laplacian, diagonal), RANK)

    def create_initial_point(self) -> _Iterate:
        """Return smoothed noise around one pole, scaled to approximately the target variance."""
        mass = self.mass[:, None]
        noise: FloatArray = np.random.default_rng(0).standard_normal((len(mass), RANK))
        noise = self._subtract_mean(noise / np.sqrt(mass))
        for _ in range(2):
            noise = self._subtract_mean(self.cycle.precondition_block(mass * noise))
            noise *= math.sqrt(self.variance * self.volume / compute_dot(mass * noise, noise))
        noise[:, 0] += math.sqrt(1 - self.variance)
        return self.evaluate_step(noise, noise, 0.0)

    def evaluate_step(self, start: FloatArray, direction: FloatArray, step_size: float) -> _Iterate:
        """Evaluate the point of the manifold that is nearest to start + step_size·direction."""
        vectors = np.empty_like(start)
        mean = manifold.retract_step(start, direction, step_size, self.mass, vectors) / self.volume
        residual = self.laplacian.multiply_block(self.zeros, vectors)
        moments = manifold.compute_moments(vectors, mean, self.mass, residual)
        energy, scatter = (max(moment, UNDERFLOW_LIMIT) for moment in moments)
        violation = math.log(scatter) - math.log(self.volume * self.variance)
        loss = math.log(energy) - math.log(scatter) + VARIANCE_PENALTY * violation**2 / 2
        value = energy / scatter * (1 - VARIANCE_PENALTY * violation)
        multipliers = manifold.decompose_residual(vectors, mean, self.mass, value, residual)
        return _Iterate(vectors, loss, energy, value, residual, multipliers)

    def search_line(
        self, point: _Iterate, direction: FloatArray, slope: float, step_size: float
    ) -> tuple[_Iterate, float]:
        """Return a lower point along `direction`, by parabolic steps, and the next step size.

        `slope` is the product of ``point.residual`` and `direction`.
        """
        loss_slope, best = 2 * slope / point.energy, point
        for _ in range(10):
            trial = self.evaluate_step(point.vectors, direction, step_size)
            if best is not point:
                return (trial if trial.loss < best.loss else best), step_size
            curvature = 1 + (trial.loss - point.loss) / (loss_slope * step_size)
            factor = 0.5 / min(max(curvature, 0.125), 5)
            step_size *= factor
            if trial.loss < point.loss:
                best = trial
                if 0.7 < factor < 1.4:
                    break
        return best, step_size

    def _subtract_mean(self, vectors: FloatArray) -> FloatArray:
        return np.asarray(vectors - np.einsum("i,ij->j", self.mass, vectors) / self.volume)


def _compute_variance(balance: float) -> float:
    return 4 * balance * (1 - balance)
