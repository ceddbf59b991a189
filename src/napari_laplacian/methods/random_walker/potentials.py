"""The labels' potentials, solved in blocks so that memory does not grow with the label count."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...core.array_types import BoolArray, FloatArray, IndexArray, LabelArray
from ...core.progress import Progress, scale_progress
from ...graphs.graph import Graph
from ...solver.linear import LinearSolver
from ..boundary_conditions import build_ground
from ..prior import Prior

type PotentialBlock = tuple[int, FloatArray]
"""The index of a block's first label, and the potentials (n_nodes, labels) from that label on."""


class InitialGuess(NamedTuple):
    """The likeliest label of some `nodes` and its confidence, which determine two potentials."""

    nodes: IndexArray | slice
    labels: LabelArray
    confidence: FloatArray | np.float32


def solve_label_blocks(
    solver: LinearSolver,
    build_system: Callable[[range], tuple[FloatArray | None, FloatArray]],
    n_labels: int,
    indices: range,
    width: int,
    progress: Progress,
) -> Iterator[PotentialBlock]:
    """Solve for the blocks of `width` labels that contain the labels `indices`.

    `build_system` returns the right-hand side and the initial values of a range of labels.
    """
    if n_labels == 2:  # the two potentials sum to 1
        potential = solver.solve_block(*build_system(range(1)), progress)
        del solver
        yield 0, potential
        yield 1, 1 - potential
        return
    for start in range(indices.start - indices.start % width, indices.stop, width):
        stop = min(start + width, n_labels)
        block_progress = scale_progress(progress, start / n_labels, stop / n_labels)
        yield start, solver.solve_block(*build_system(range(start, stop)), block_progress)


@dataclass
class RandomWalk:
    """The Dirichlet problems of the labels `ids`. Fixed nodes keep their values from `guess`."""

    graph: Graph
    ids: LabelArray
    guess: InitialGuess
    is_fixed: BoolArray
    is_reachable: BoolArray
    prior: Prior | None
    block_width: int
    tolerance: float
    _cached_blocks: list[PotentialBlock] = field(default_factory=list)

    def cache_single_solve(self, progress: Progress) -> None:
        """Solve now and cache the potentials, if one solve covers all labels."""
        if len(self.ids) == 1:
            self._cached_blocks = [(0, np.ones((self.graph.n_nodes, 1), np.float32))]
        elif len(self.ids) <= max(2, self.block_width):
            self._cached_blocks = list(self.iter_blocks(range(len(self.ids)), progress))

    def iter_blocks(self, indices: range, progress: Progress) -> Iterator[PotentialBlock]:
        """Yield at least the blocks that contain the labels `indices`."""
        n_labels, width = len(self.ids), self.block_width
        blocks = self._cached_blocks or solve_label_blocks(
            self._build_solver(progress), self._build_system, n_labels, indices, width, progress
        )
        for start, block in blocks:
            yield start, block.astype(np.float32, copy=False)

    def _build_solver(self, progress: Progress) -> LinearSolver:
        progress("Coarsening the graph", 0)
        conductance = self.prior.conductance if self.prior else 0
        ground = build_ground(self.is_fixed | ~self.is_reachable, conductance)
        return LinearSolver(self.graph.laplacian, ground, self.tolerance)

    def _build_system(self, indices: range) -> tuple[FloatArray | None, FloatArray]:
        initial = np.full((self.graph.n_nodes, len(indices)), 1 / len(self.ids), np.float32)
        nodes, labels, confidence = self.guess
        remainder = (1 - confidence) / len(self.ids)
        for column, index in enumerate(indices):  # NumPy is slow along a short last axis
            initial[nodes, column] = confidence * (labels == self.ids[index]) + remainder
        return self.prior.compute_rhs(indices, len(initial)) if self.prior else None, initial
