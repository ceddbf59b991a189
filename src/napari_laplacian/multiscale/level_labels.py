"""A level's labels: upsampled from the coarser level, except in the blocks that were solved."""

import functools
import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from ..core.array_types import Float32Array, IndexArray
from ..core.slices import Shape, Window, get_slices_shape, pad_slices
from .level import PyramidLevel
from .memory_budget import BlockIndex, MemoryBudget
from .scratch_directory import check_exists

MAX_CONFIDENCE = 255
INPUT_SUFFIX = ".before"
"""Marks the file that holds a block as it was before its solve."""


class LabelEstimate(NamedTuple):
    """Each pixel's label, and its margin over the runner-up, from 0 to `MAX_CONFIDENCE`."""

    labels: np.ndarray
    confidence: NDArray[np.uint8]

    @classmethod
    def from_confidence(cls, labels: np.ndarray, confidence: Float32Array) -> Self:
        return cls(labels, np.rint(confidence * MAX_CONFIDENCE).astype(np.uint8))

    def select_pixels(self, index: Any) -> Self:
        return type(self)(self.labels[index], self.confidence[index])

    def assign_pixels(self, index: Any, values: tuple[Any, Any]) -> None:
        self.labels[index], self.confidence[index] = values

    def select_grid(self, indices: Sequence[IndexArray]) -> Self:
        """Index with the outer product of `indices`, and return a view if they are contiguous.

        Along each axis, the indices must either ascend strictly or skip no value.
        """
        labels, confidence = self
        for axis, index in reversed(list(enumerate(indices))):
            if index[-1] - index[0] == len(index) - 1:
                key = (*[slice(None)] * axis, slice(index[0], index[-1] + 1))
                labels, confidence = labels[key], confidence[key]
            else:
                labels, confidence = labels.take(index, axis), confidence.take(index, axis)
        return type(self)(labels, confidence)


@dataclass(frozen=True)
class LevelLabels:
    """`base` holds the coarser level's labels or, on the coarsest level, the labels themselves."""

    level: PyramidLevel
    budget: MemoryBudget
    base: LevelLabels | LabelEstimate
    block_paths: Mapping[BlockIndex, Path] = field(default_factory=dict)

    def get_block_window(self, block: BlockIndex, margin: int = 1) -> Window:
        """Return a block's window. By default it has the margin with which the block is stored."""
        side = self.budget.block_side
        window = tuple(slice(index * side, (index + 1) * side) for index in block)
        return pad_slices(window, margin, self.level.shape)

    def load_block(self, block: BlockIndex, suffix: str = "") -> LabelEstimate:
        path, shape = self.block_paths[block], get_slices_shape(self.get_block_window(block))
        return load_estimate(path.with_suffix(suffix), shape)

    def read_window(self, window: Window) -> LabelEstimate:
        """Return a copy of the labels in `window`, whose slices may have steps."""
        return self._read_grid([np.arange(span.start, span.stop, span.step) for span in window])

    def _read_grid(self, indices: Sequence[IndexArray]) -> LabelEstimate:
        if isinstance(self.base, LabelEstimate):
            return LabelEstimate(*map(np.copy, self.base.select_grid(indices)))
        parents = self.base.level.locate_indices(self.level, indices)
        unique, inverse = zip(*(np.unique(p, return_inverse=True) for p in parents), strict=True)
        estimate = self.base._read_grid(unique).select_grid(inverse)
        groups = (_group_by_block(index, self.budget.block_side) for index in indices)
        for group in itertools.product(*groups):
            block, target, source = zip(*group, strict=True)
            if block in self.block_paths:
                estimate.assign_pixels(target, self.load_block(block).select_grid(source))
        return estimate


def _group_by_block(indices: IndexArray, side: int) -> list[tuple[int, slice, IndexArray]]:
    """Split ascending `indices` into (block, slice of `indices`, indices in the stored block)."""
    blocks = range(indices[0] // side, indices[-1] // side + 1)
    bounds = np.searchsorted(indices, np.arange(blocks.start, blocks.stop + 1) * side).tolist()
    return [
        (block, slice(start, stop), indices[start:stop] - max(block * side - 1, 0))
        for block, (start, stop) in zip(blocks, itertools.pairwise(bounds), strict=True)
        if start < stop
    ]


def save_estimate(path: Path, estimate: LabelEstimate) -> None:
    with path.open("wb") as file:
        file.write(imagecodecs.zstd_encode(b"".join(map(np.ndarray.tobytes, estimate)), level=1))
        file.flush()
        os.fsync(file.fileno())


@functools.lru_cache(100)  # a block's file never changes
def load_estimate(path: Path, shape: Shape) -> LabelEstimate:
    """Load a stored block. The dtype of its labels follows from its length."""
    check_exists(path)
    raw = np.frombuffer(imagecodecs.zstd_decode(path.read_bytes()), np.uint8)
    size = math.prod(shape)
    labels = raw[:-size].view(f"u{len(raw) // size - 1}")
    return LabelEstimate(labels.reshape(shape), raw[-size:].reshape(shape))
