"""A fast approximation of the random walk on one slice of a large volume, for painting seeds."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...core.array_types import FloatArray, IndexArray, Int32Array, LabelArray
from ...core.progress import Progress, ignore_progress
from ...graphs.lattice import Lattice
from ...solver.linear import BLOCK_WIDTHS, LinearSolver
from ...solver.multigrid.hierarchy import coarsen_level
from ...solver.operators.laplacian import Laplacian
from ..prior import PriorFeatures, list_seeds
from .potentials import solve_label_blocks
from .segmentation import DirichletResult

PREVIEW_TOLERANCE = 0.9
"""This suffices because the solver's error estimate is conservative, and is for the worst pixel."""
MAX_AGGREGATES = 40_000
PRIOR_CELLS = 4_000
PRIOR_GAIN, SEED_GAIN = 8.0, 3.0
"""Aggregates overestimate conductance by about their width, so γ and, by less, the seeds'
conductance are scaled up to match."""
UNCORRECTED_PRIOR_GAIN = 0.3
"""Replaces PRIOR_GAIN until a reference result cancels the errors of the prior's cells."""
MIN_GROUND = 1e-12
"""Grounds the components of a mask that contain no seed."""


class PreviewSlice(NamedTuple):
    """The slice of a volume at index `position` along `axis`."""

    axis: int
    position: int


class _SeedList(NamedTuple):
    """The seeds' flat pixel indices, sorted ids, label indices, and conductance to aggregates."""

    pixels: IndexArray
    ids: LabelArray
    labels: IndexArray
    conductance: FloatArray


class _Reference(NamedTuple):
    """An exact result, and the aggregates' potentials for the same seeds."""

    result: DirichletResult
    seeds: _SeedList
    potentials: FloatArray


class SlicePreviewer:
    """Previews slices using the aggregates of a coarse multigrid level, which follow boundaries.

    A preview solves on the aggregates, and then on the slice, with the aggregates' potentials as
    boundary values. Their error in the last exact result is assumed to persist, and is corrected.
    """

    def __init__(self, lattice: Lattice) -> None:
        self._lattice, self._features = lattice, PriorFeatures(lattice, PRIOR_CELLS)
        self._laplacian, aggregate = _coarsen_graph(lattice.laplacian)
        mask = np.ones(lattice.shape, bool) if lattice.mask is None else lattice.mask
        pixels, n_aggregates = np.flatnonzero(mask), self._laplacian.n_nodes
        aggregate = aggregate[: len(pixels)]  # a pyramid graph has further nodes
        self._aggregate = np.zeros(mask.size, np.int32)
        self._aggregate[pixels] = aggregate
        # An aggregate takes the prior of one of its voxels, drawn at random.
        self._representative = np.zeros(n_aggregates, np.intp)
        self._representative[aggregate] = pixels
        sample = np.random.default_rng(0).integers(len(pixels), size=len(pixels) // 8)
        self._representative[aggregate[sample]] = pixels[sample]
        self._affinity = np.bincount(aggregate, self._features.affinity.take(pixels), n_aggregates)
        self._reference: _Reference | None = None

    def set_reference(self, result: DirichletResult, seeds: LabelArray, appearance: bool) -> None:
        """Record the exact `result` for `seeds`, to correct later previews."""
        seed_list = self._list_seeds(seeds)
        ground, rhs = self._build_prior(seed_list, appearance, PRIOR_GAIN, np.empty(0, np.intp))
        potentials = self._solve_coarse(seed_list, ground, rhs, None, ignore_progress)
        self._reference = _Reference(result, seed_list, potentials)

    def compute_preview(
        self, seeds: LabelArray, appearance: bool, plane: PreviewSlice, progress: Progress
    ) -> LabelArray:
        """Approximate the labels of the slice `plane`."""
        lattice, seed_list, reference = self._lattice, self._list_seeds(seeds), self._reference
        (axis, position), ids, n = plane, seed_list.ids, self._laplacian.n_nodes
        if reference is not None and not np.isin(reference.seeds.ids, ids).all():
            reference = None
        key: Any = (*[slice(None)] * axis, position)
        coordinates: list[Any] = list(np.ix_(*map(range, lattice.shape)))
        coordinates[axis] = position
        pixels = np.ravel_multi_index(coordinates, lattice.shape).ravel()
        gain = PRIOR_GAIN if reference else UNCORRECTED_PRIOR_GAIN
        ground, rhs = self._build_prior(seed_list, appearance, gain, pixels)
        coarse = self._solve_coarse(seed_list, ground[:n], rhs[:n], reference, progress)

        ground, rhs, initial = ground[n:], rhs[n:], np.zeros_like(rhs[n:])
        for step in (-1, 1):
            if 0 <= position + step < lattice.shape[axis]:
                neighbors = pixels + step * math.prod(lattice.shape[axis + 1 :])
                weight = lattice.weights[axis].take(np.minimum(pixels, neighbors))
                potentials = coarse.take(self._aggregate.take(neighbors), axis=0)
                initial = (potentials + self._estimate_error(reference, neighbors, ids)).clip(0, 1)
                ground += weight
                rhs += weight[:, None] * initial
        slice_seeds = seeds[key].ravel()
        seeded = np.flatnonzero(slice_seeds)
        ground[seeded], initial[seeded] = np.inf, slice_seeds[seeded, None] == ids
        weights = np.delete(lattice.weights[:, *key], axis, axis=0)
        graph = Lattice(weights, lattice.features[:, *key], (1, 1), None)
        potentials = _solve_potentials(graph.laplacian, ground, rhs, initial, progress)
        labels: LabelArray = ids.take(potentials.argmax(axis=1)).reshape(graph.shape)
        return labels if lattice.mask is None else labels * lattice.mask[key]

    def _list_seeds(self, seeds: LabelArray) -> _SeedList:
        """List the seeds, with the conductance to their aggregates through their unseeded faces."""
        pixels, ids, labels = list_seeds(self._lattice, seeds)
        conductance = np.zeros(len(pixels), np.float32)
        for axis, weights in enumerate(self._lattice.weights):
            stride = math.prod(seeds.shape[axis + 1 :])
            for step in (-stride, stride):  # an edge that wraps around has weight 0
                neighbors = (pixels + step) % seeds.size
                is_unseeded = seeds.flat[neighbors] == 0
                conductance += is_unseeded * weights.take(pixels if step > 0 else neighbors)
        return _SeedList(pixels, ids, labels, SEED_GAIN * conductance)

    def _build_prior(
        self, seeds: _SeedList, appearance: bool, gain: float, pixels: IndexArray
    ) -> tuple[FloatArray, FloatArray]:
        """Build γ and γλ for the aggregates, followed by those for `pixels`."""
        affinity = np.r_[gain * self._affinity, self._features.affinity.take(pixels)]
        subset = np.r_[self._representative, pixels], affinity
        ground = np.full(len(affinity), MIN_GROUND, np.float32)
        rhs = np.zeros((len(ground), len(seeds.ids)), np.float32)
        if appearance and (prior := self._features.fit_prior(seeds.pixels, seeds.labels, subset)):
            ground += prior.conductance
            rhs[:] = prior.compute_rhs(range(len(seeds.ids)), len(ground))
        return ground, rhs

    def _solve_coarse(
        self,
        seeds: _SeedList,
        ground: FloatArray,
        rhs: FloatArray,
        reference: _Reference | None,
        progress: Progress,
    ) -> FloatArray:
        """Add the seeds to `ground` and `rhs` in place, and solve on the aggregates."""
        targets = (seeds.labels[:, None] == np.arange(len(seeds.ids))).astype(np.float32)
        initial = np.full_like(rhs, 1 / len(seeds.ids) if reference is None else 0)
        if reference is not None:
            is_new = ~np.isin(seeds.pixels, reference.seeds.pixels, assume_unique=True)
            targets[is_new] -= self._estimate_error(reference, seeds.pixels[is_new], seeds.ids)
            initial[:, np.searchsorted(seeds.ids, reference.seeds.ids)] = reference.potentials
        np.add.at(ground, self._aggregate[seeds.pixels], seeds.conductance)
        np.add.at(rhs, self._aggregate[seeds.pixels], seeds.conductance[:, None] * targets)
        return _solve_potentials(self._laplacian, ground, rhs, initial, progress)

    def _estimate_error(
        self, reference: _Reference | None, pixels: IndexArray, ids: LabelArray
    ) -> FloatArray:
        """Compute the offsets that give the coarse potentials the exact label and confidence."""
        error = np.zeros((len(pixels), len(ids)), np.float32)
        if reference is None:
            return error
        coarse = reference.potentials.take(self._aggregate.take(pixels), axis=0)
        labels = reference.result.labels.take(pixels)
        correct, best_other = np.zeros((2, len(pixels)), np.float32)
        for id_, column in zip(reference.seeds.ids, coarse.T, strict=True):
            correct += column * (labels == id_)
            np.maximum(best_other, column * (labels != id_), out=best_other)
        deficit = reference.result.confidence.take(pixels) - (correct - best_other)
        for id_, column in zip(ids, error.T, strict=True):
            column[:] = deficit * ((labels == id_) - np.float32(0.5)) * (id_ in reference.seeds.ids)
        return error


def _coarsen_graph(laplacian: Laplacian) -> tuple[Laplacian, Int32Array]:
    """Return the finest level of at most MAX_AGGREGATES nodes, and each node's aggregate on it."""
    aggregate = np.arange(laplacian.n_nodes, dtype=np.int32)
    ground = np.zeros(laplacian.n_nodes, "f4")
    while laplacian.n_nodes > MAX_AGGREGATES:
        level, laplacian, ground = coarsen_level(laplacian, ground)
        aggregate = level.aggregate.take(aggregate)
    return laplacian, aggregate


def _solve_potentials(
    laplacian: Laplacian, ground: FloatArray, rhs: FloatArray, x0: FloatArray, progress: Progress
) -> FloatArray:
    """Solve for all columns of `rhs` (n_nodes, labels), starting from `x0`."""

    def slice_system(labels: range) -> tuple[FloatArray, FloatArray]:
        return rhs[:, labels.start : labels.stop], x0[:, labels.start : labels.stop]

    solver, n = LinearSolver(laplacian, ground, PREVIEW_TOLERANCE), rhs.shape[1]
    blocks = solve_label_blocks(solver, slice_system, n, range(n), max(BLOCK_WIDTHS), progress)
    return np.hstack([block for _, block in blocks])
