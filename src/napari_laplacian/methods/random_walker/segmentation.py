"""The random walker's entry points and its result."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...core.array_types import BoolArray, Float32Array, FloatArray, LabelArray
from ...core.progress import Progress, ignore_progress
from ...graphs.graph import Graph
from ...solver.linear import BLOCK_WIDTHS, select_block_width
from ..base_result import BaseResult
from ..boundary_conditions import check_reachability, find_reachable_nodes
from ..prior import Prior
from .potentials import InitialGuess, RandomWalk
from .ranking import TopTwoAccumulator


@dataclass(frozen=True)
class DirichletResult(BaseResult):
    """A seeded segmentation. All arrays are 0 where masked out or unreachable from the seeds.

    Attributes
    ----------
    labels : ndarray of int, the image's spatial shape
        The likeliest id at each pixel.
    label_ids : ndarray of int, shape (n_labels,)
        The seeds' ids, in ascending order.
    confidence : ndarray of float32, the image's spatial shape
        The highest probability minus the second highest.

    Examples
    --------
    >>> import napari_laplacian as nl
    >>> result = nl.dirichlet([0, 0, 0, 9, 9], [3, 0, 0, 0, 7])
    >>> result.label_ids.tolist(), result.probability(7).round().tolist()
    ([3, 7], [0.0, 0.0, 0.0, 1.0, 1.0])
    """

    labels: LabelArray
    label_ids: LabelArray
    confidence: Float32Array
    _iter_probabilities: Callable[[range], Iterator[Float32Array]] = field(repr=False)

    @cached_property
    def probabilities(self) -> Float32Array:
        """All probabilities, (n_labels, *shape). With more than eight labels this solves again."""
        stack = np.empty((len(self.label_ids), *self.labels.shape), np.float32)
        for index, probability in enumerate(self._iter_probabilities(range(len(stack)))):
            stack[index] = probability
        return stack

    def probability(self, label_id: int) -> Float32Array:
        """Compute one label's probability, without allocating the others'.

        Parameters
        ----------
        label_id : int
            One of `label_ids`.

        Returns
        -------
        ndarray of float32, the image's spatial shape

        Raises
        ------
        ValueError
            If `label_id` is not among `label_ids`.
        """
        ids = self.label_ids.tolist()
        if label_id not in ids:
            raise ValueError(f"label_id must be one of the seeds' ids {ids}, not {label_id}.")
        index = ids.index(label_id)
        return next(self._iter_probabilities(range(index, index + 1)))


def solve_random_walker(
    graph: Graph,
    seeds: LabelArray,
    prior: Prior | None = None,
    *,
    warm_start: DirichletResult | None = None,
    tolerance: float = 1e-3,
    available_bytes: float = math.inf,
    progress: Progress = ignore_progress,
) -> DirichletResult:
    """Solve (L + γ)·x = γλ for each label, with x fixed at 1 on its seeds and 0 on the others.

    `warm_start`, a result on the same graph for similar seeds, provides the initial values.
    """
    seeds = graph.sample_labels(seeds)
    is_seed = seeds > 0
    guess = InitialGuess(np.flatnonzero(is_seed), seeds[is_seed], np.float32(1))
    ids, is_reachable = np.unique(guess.labels), check_reachability(graph, is_seed, "seed", "0")
    if warm_start is not None:
        labels = np.where(is_seed, seeds, graph.sample_labels(warm_start.labels))
        confidence = np.where(is_seed, 1, graph.sample(warm_start.confidence))
        guess = InitialGuess(slice(None), labels, confidence)
    width = select_block_width(graph.n_nodes, available_bytes)
    walk = RandomWalk(graph, ids, guess, is_seed, is_reachable, prior, width, tolerance)
    return _compute_result(walk, progress)


def refine_labels(
    graph: Graph,
    ids: LabelArray,
    labels: LabelArray,
    confidence: FloatArray,
    is_fixed: BoolArray,
    prior: Prior | None,
    tolerance: float,
) -> DirichletResult:
    """Solve for `ids`, starting from each node's label and confidence, which fixed nodes keep."""
    guess = InitialGuess(slice(None), labels, confidence)
    is_reachable, _ = find_reachable_nodes(graph, is_fixed)
    walk = RandomWalk(graph, ids, guess, is_fixed, is_reachable, prior, BLOCK_WIDTHS[-1], tolerance)
    return _compute_result(walk, ignore_progress)


def _compute_result(walk: RandomWalk, progress: Progress) -> DirichletResult:
    graph, ids = walk.graph, walk.ids.astype(np.min_scalar_type(walk.ids[-1]))
    walk.cache_single_solve(progress)  # first, so that the accumulator reuses the solver's memory
    accumulator = TopTwoAccumulator(graph.n_nodes, ids)
    for start, block in walk.iter_blocks(range(len(ids)), progress):
        accumulator.add_block(start, block)
    labels = accumulator.labels * walk.is_reachable
    confidence = accumulator.finalize_confidence(walk.is_reachable)
    progress("Solving", 1.0)

    def iter_probabilities(indices: range) -> Iterator[Float32Array]:
        for start, block in walk.iter_blocks(indices, ignore_progress):
            for index, potential in enumerate(block.T, start):
                if index in indices:
                    yield graph.render(accumulator.compute_probability(index, potential))

    return DirichletResult(graph.render(labels), ids, graph.render(confidence), iter_probabilities)
