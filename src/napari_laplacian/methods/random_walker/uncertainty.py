"""The location where an additional seed would help most."""

from typing import NamedTuple

import numpy as np

from ...graphs.coarse_grid import CoarseGrid
from ...graphs.pixels import compute_relative_spacing
from .segmentation import DirichletResult

CELLS_PER_AXIS = 24


class UncertainLocation(NamedTuple):
    """A pixel's index, and the mean of 1 − confidence over its neighborhood."""

    uncertainty: float
    pixel: tuple[int, ...]


def find_most_uncertain_location(
    result: DirichletResult, spacing: tuple[float, ...]
) -> UncertainLocation:
    """Find the least confident pixel in the least confident cell of a coarse grid.

    Single pixels are not informative: the confidence falls to 0 on every boundary, however sharp.
    """
    shape, uncertainty = result.labels.shape, 1 - result.confidence
    uncertainty *= result.labels != 0
    n_cells = min(CELLS_PER_AXIS ** len(shape), max(uncertainty.size / 3 ** len(shape), 1))
    cells = CoarseGrid.from_shape(shape, compute_relative_spacing(shape, spacing), n_cells)
    means = cells.compute_means(uncertainty[None])[0]
    cell = zip(cells.axis_indices, np.unravel_index(means.argmax(), cells.shape), strict=True)
    ranges = [np.flatnonzero(indices == index) for indices, index in cell][-len(shape) :]
    block = uncertainty[np.ix_(*ranges)]
    offsets = np.unravel_index(block.argmax(), block.shape)
    pixel = tuple(int(indices[offset]) for indices, offset in zip(ranges, offsets, strict=True))
    return UncertainLocation(float(means.max()), pixel)
