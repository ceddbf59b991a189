"""A coarse grid of cells over an image, and a geodesic search for each cell's nearest labels."""

import heapq
import itertools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.array_types import Float32Array, Float64Array, IndexArray, Int32Array
from ..core.slices import Shape
from ..jit.kernel import compile_kernel
from .pixels import Spacing, as_volume


@dataclass(frozen=True)
class CoarseGrid:
    """Blocks of pixels that are nearly cubic in world units, and symmetric under axis flips.

    `axis_indices[axis][i]` is the cell index of pixel i along that axis. There are always three
    axes.
    """

    axis_indices: tuple[IndexArray, ...]
    cell_size: Spacing

    @classmethod
    def from_shape(cls, shape: Shape, spacing: Spacing, max_cells: float) -> Self:
        """Cover `shape` with about `max_cells` cells, and with at most one per pixel."""
        padding = (1,) * (3 - len(shape))
        lengths, steps, side = np.array(padding + shape), np.array(padding + spacing, float), 1.0
        while np.prod(counts := np.clip(lengths * steps // side, 1, lengths)) > max_cells:
            side *= 1.05
        # With an odd count, no pixel center lies on a cell border, which would break the symmetry.
        counts = np.where(counts < lengths, counts // 2 * 2 + 1, lengths).astype(np.intp)
        indices = ((2 * np.arange(n) + 1) * k // (2 * n) for n, k in np.c_[lengths, counts])
        return cls(tuple(indices), tuple((lengths * steps / counts).tolist()))

    @property
    def shape(self) -> Shape:
        return tuple(int(indices[-1]) + 1 for indices in self.axis_indices)

    def locate_pixels(self, pixels: IndexArray) -> IndexArray:
        """Convert flat pixel indices to flat cell indices."""
        position = np.unravel_index(pixels, [len(indices) for indices in self.axis_indices])
        cell = [indices[i] for indices, i in zip(self.axis_indices, position, strict=True)]
        return np.asarray(np.ravel_multi_index(cell, self.shape))

    def compute_means(self, images: Float32Array) -> Float32Array:
        """Average `images`, (channels, *shape), over each cell. Returns (channels, cells)."""
        depth, height, width = map(np.bincount, self.axis_indices)
        sums = np.zeros((len(images), *self.shape))
        _sum_cells(as_volume(images), self.axis_indices, sums)
        sums /= depth[:, None, None] * height[:, None] * width
        return sums.reshape(len(images), -1).astype(np.float32)

    def expand_to_pixels(self, values: np.ndarray) -> np.ndarray:
        """Repeat each cell's value over its pixels, as a flat array."""
        values = values.reshape(self.shape)
        for axis in (2, 1, 0):
            values = values.take(self.axis_indices[axis], axis)
        return values.ravel()

    def find_two_nearest_labels(
        self,
        sources: IndexArray,
        labels: IndexArray,
        step_cost: Float32Array,
        cell_class: IndexArray,
        class_cost: Float32Array,
        runner_up_cost: float,
    ) -> tuple[Int32Array, Float32Array]:
        """Return the two nearest labels of each cell and their distances, each as (2, cells).

        Label `labels[i]` starts in cell `sources[i]`. Its cost per unit length in a cell is
        `step_cost[cell] + class_cost[label, cell_class[cell]]`. Where it ranks second,
        `runner_up_cost` replaces `class_cost`; if that is at least as large, the label never ranks
        first again. An infinite `step_cost` blocks a cell. A rank that no label reaches holds −1.
        The running time does not depend on the number of labels.
        """
        # A blocked border makes bounds checks unnecessary.
        border = [(int(n > 1),) * 2 for n in self.shape]
        cell = np.pad(np.arange(step_cost.size).reshape(self.shape), border, constant_values=-1)
        interior = np.flatnonzero(cell >= 0)
        offsets = np.array(list(itertools.product(*(range(-b, b + 1) for b, _ in border))))
        strides = offsets @ (np.array(cell.strides) // cell.itemsize)
        lengths = np.linalg.norm(offsets * self.cell_size, axis=1)
        step_cost = np.append(step_cost, np.float32(np.inf))[cell.ravel()]
        costs = (step_cost, cell_class[cell.ravel()], class_cost, runner_up_cost)
        nearest, distance = np.full((cell.size, 2), -1, np.int32), np.full((cell.size, 2), np.inf)
        _run_dijkstra((interior[sources], labels), costs, (strides, lengths), nearest, distance)
        return nearest[interior].T, distance[interior].T.astype(np.float32)


@compile_kernel
def _sum_cells(volume: Float32Array, indices: tuple[IndexArray, ...], sums: Float64Array) -> None:
    z_index, y_index, x_index = indices
    for channel in range(len(volume)):
        for z in range(z_index.size):
            for y in range(y_index.size):
                row, row_sums = volume[channel, z, y], sums[channel, z_index[z], y_index[y]]
                for x in range(x_index.size):
                    row_sums[x_index[x]] += row[x]


@compile_kernel
def _run_dijkstra(seeds: Any, costs: Any, moves: Any, nearest: Any, distance: Float64Array) -> None:
    """Run Dijkstra's algorithm, keeping the two shortest paths from distinct labels per cell.

    The first three arguments are tuples, prepared by `find_two_nearest_labels`.
    """
    (sources, labels), (strides, lengths) = seeds, moves
    step_cost, cell_class, class_cost, runner_up_cost = costs
    queue = [(0.0, np.int32(0), np.int32(0)) for _ in range(0)]  # a typed, empty list

    def relax_cell(length: float, cell: int, label: np.int32) -> None:
        if length < distance[cell, 0]:
            if nearest[cell, 0] != label:
                nearest[cell, 1], distance[cell, 1] = nearest[cell, 0], distance[cell, 0]
            nearest[cell, 0], distance[cell, 0] = label, length
        elif length < distance[cell, 1] and nearest[cell, 0] != label:
            nearest[cell, 1], distance[cell, 1] = label, length
        else:
            return
        heapq.heappush(queue, (length, np.int32(cell), label))

    for seed in range(sources.size):
        source, label = sources[seed], np.int32(labels[seed])
        relax_cell(0.5 * (step_cost[source] + class_cost[label, cell_class[source]]), source, label)
    while queue:
        length, cell, label = heapq.heappop(queue)
        rank = int(nearest[cell, 0] != label)
        if nearest[cell, rank] != label or distance[cell, rank] < length:
            continue
        cost = step_cost[cell] + (runner_up_cost if rank else class_cost[label, cell_class[cell]])
        for move in range(strides.size):
            neighbor = cell + strides[move]
            if length < distance[neighbor, 1]:
                penalty = runner_up_cost if rank else class_cost[label, cell_class[neighbor]]
                mean_cost = 0.5 * (cost + (step_cost[neighbor] + penalty))
                relax_cell(length + lengths[move] * mean_cost, neighbor, label)
