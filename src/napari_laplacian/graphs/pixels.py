"""The validated image that the graph builders take, and indexing helpers for pixel grids."""

from dataclasses import dataclass

import numpy as np

from ..core.array_types import BoolArray
from ..core.slices import Shape

type Offset = tuple[int, ...]
type Spacing = tuple[float, ...]
type SlicePair = tuple[tuple[slice, ...], tuple[slice, ...]]


@dataclass(frozen=True)
class Pixels:
    """Validated pixel values of any real dtype, with the channels on the first axis.

    The pixels inside `mask` are finite. `mask` is None if it would include every pixel.
    """

    channels: np.ndarray
    spacing: Spacing
    mask: BoolArray | None = None
    is_color: bool = False

    @property
    def shape(self) -> Shape:
        return self.channels.shape[1:]

    @property
    def relative_spacing(self) -> Spacing:
        return compute_relative_spacing(self.shape, self.spacing)


def compute_relative_spacing(shape: Shape, spacing: Spacing) -> Spacing:
    """Divide `spacing` by its minimum. Axes of length 1 are ignored, and get the value 1."""
    axes = list(zip(shape, spacing, strict=True))
    finest = min((step for length, step in axes if length > 1), default=1.0)
    return tuple(step / finest if length > 1 else 1.0 for length, step in axes)


def as_volume(array: np.ndarray) -> np.ndarray:
    """View (channels, *shape) with three spatial axes, so that one kernel serves 1-D to 3-D."""
    return array.reshape(len(array), *(1,) * (4 - array.ndim), *array.shape[1:])


def make_offset_slices(offset: Offset) -> SlicePair:
    """Return the slices of the first and the second pixel of all pairs that are `offset` apart."""
    first = tuple(slice(None, -step) if step > 0 else slice(-step, None) for step in offset)
    return first, tuple(slice(None, step) if step < 0 else slice(step, None) for step in offset)


def make_axis_offsets(ndim: int) -> list[Offset]:
    """Return the unit offset along each axis."""
    return [tuple(int(other == axis) for other in range(ndim)) for axis in range(ndim)]


def make_axis_slices(ndim: int) -> list[SlicePair]:
    """Return the slices of both endpoints of the lattice edges along each axis."""
    return [make_offset_slices(offset) for offset in make_axis_offsets(ndim)]
