"""The appearance prior, which is fitted once and shared by every brick of every level."""

from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..core.array_types import Float32Array, Float64Array, Int32Array, LabelArray
from ..core.slices import Window
from ..graphs.coarse_grid import CoarseGrid
from ..graphs.lattice import Lattice
from ..methods.prior import (
    CellPrior,
    Prior,
    PriorFeatures,
    choose_cell_count,
    compute_prior_strength,
)
from .level import PyramidLevel
from .seed_points import SeedPoints


class PriorInputs(NamedTuple):
    """The values per node from which the prior is evaluated."""

    cell: Int32Array
    color_bin: NDArray[np.uint16]
    gain: Float32Array


@dataclass(frozen=True)
class SharedPrior:
    """A prior for the labels `ids`, on the `cells` of the `coarsest` level."""

    cell_prior: CellPrior
    cells: CoarseGrid
    ids: LabelArray
    coarsest: PyramidLevel
    finest: PyramidLevel

    @classmethod
    def from_seeds(
        cls,
        levels: list[PyramidLevel],
        lattice: Lattice,
        seeds: SeedPoints,
        features: Float32Array,
        sample: Float64Array,
    ) -> Self | None:
        """Fit with paths on the coarsest level's `lattice`, and `features` of the finest level."""
        finest, coarsest = levels[0], levels[-1]
        scale = coarsest.min_spacing / finest.min_spacing
        fitter = PriorFeatures(lattice, choose_cell_count(finest.n_pixels), scale)
        indices = coarsest.locate_indices(finest, seeds.coordinates.T)
        pixels = np.ravel_multi_index(indices, coarsest.shape)
        ids, labels = np.unique(seeds.ids, return_inverse=True)
        cell_prior = fitter.fit_cell_prior(pixels, labels, features, sample)
        return cls(cell_prior, fitter.cells, ids, coarsest, finest) if cell_prior else None

    def compute_inputs(
        self, level: PyramidLevel, window: Window, graph: Lattice, min_affinity: Float32Array
    ) -> PriorInputs:
        """Compute the inputs at the nodes of `graph`, which covers `window` of `level`."""
        indices = self.coarsest.locate_indices(level, np.ogrid[window])
        cell = np.zeros(graph.shape, np.int32)
        for index, cell_of in zip(indices, self.cells.axis_indices[-len(window) :], strict=True):
            cell *= cell_of[-1] + 1
            cell += cell_of[index]
        color_bin = self.cell_prior.bins(np.stack(list(map(graph.sample, graph.features))))
        scale = level.min_spacing / self.finest.min_spacing
        strength = np.float32(compute_prior_strength(self.finest.shape) * scale**2)
        return PriorInputs(graph.sample(cell), color_bin, strength * graph.sample(min_affinity))

    def build_prior(self, inputs: PriorInputs, ids: LabelArray) -> Prior:
        """Build the prior for the labels `ids` of one graph, without the other labels' terms."""
        cell, color_bin, gain = inputs
        prior = self.cell_prior.expand_to_nodes(itemgetter(cell), color_bin, gain)
        if len(ids) == len(self.ids):
            return prior
        ranks = np.searchsorted(self.ids, ids).tolist()
        total = np.maximum(sum(map(prior.likelihood, ranks)), np.float32(1e-9))
        return Prior(prior.conductance * total, lambda rank: prior.likelihood(ranks[rank]) / total)
