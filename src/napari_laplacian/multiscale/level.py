"""One level of an image pyramid, which is read a window at a time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.array_types import BoolArray, IndexArray
from ..core.lazy_arrays import load_window
from ..core.slices import Shape, Window, make_full_slices
from ..graphs.pixels import Pixels
from .scratch_directory import ScratchDirectory, check_exists

MAX_ABSOLUTE_VALUE = np.float64(1e300)
"""Larger values count as infinite: their sums would overflow, and they often mean "no data"."""
HALO_WIDTH = 4
"""The margin that is read around a window, so that its weights equal those of the whole image."""


def is_usable_value(values: np.ndarray) -> BoolArray:
    """Test which values are neither NaN nor beyond `MAX_ABSOLUTE_VALUE`."""
    return (values >= -MAX_ABSOLUTE_VALUE) & (values <= MAX_ABSOLUTE_VALUE)


@dataclass(frozen=True, eq=False)
class PyramidLevel:
    """The image, downsampled by `factors`. NaN pixels are masked out.

    The reference to `scratch` lets a level or a result outlive its `Volume`.
    """

    data: Any
    factors: Shape
    spacing: tuple[float, ...]
    channel_axis: int | None
    is_rgb: bool
    scratch: ScratchDirectory
    mask: Any = None
    has_masked_pixels: bool | None = None  # None until every pixel has been read

    @cached_property
    def shape(self) -> Shape:
        return tuple(n for axis, n in enumerate(self.data.shape) if axis != self.channel_axis)

    @property
    def window(self) -> Window:
        return make_full_slices(self.shape)

    @property
    def n_pixels(self) -> int:
        return math.prod(self.shape)

    @property
    def n_channels(self) -> int:
        return 3 if self.is_rgb else math.prod(self.data.shape) // self.n_pixels

    @property
    def effective_ndim(self) -> int:
        """The number of axes longer than one pixel, so that one slice of a volume counts as 2-D."""
        return max(sum(n > 1 for n in self.shape), 1)

    @property
    def min_spacing(self) -> float:
        steps = (step for n, step in zip(self.shape, self.spacing, strict=True) if n > 1)
        return min(steps, default=min(self.spacing))

    def read_pixels(self, window: Window) -> Pixels:
        check_exists(self.scratch.path)  # zarr would read a deleted level as zeros
        if (axis := self.channel_axis) is None:
            channels = load_window(self.data, window)[np.newaxis]
        else:
            index = (*window[:axis], slice(0, self.n_channels), *window[axis:])
            channels = np.moveaxis(load_window(self.data, index), axis, 0)
        mask: Any = True if self.mask is None else load_window(self.mask, window) != 0
        if channels.dtype.kind == "f":
            mask &= is_usable_value(channels).all(axis=0)
        return Pixels(channels, self.spacing, None if np.all(mask) else mask, self.is_rgb)

    def read_mask(self, window: Window) -> BoolArray | None:
        """Read which pixels are used, or None for all. The image is read only if it can be NaN."""
        if self.has_masked_pixels is False:
            return None
        if self.data.dtype.kind == "f":
            return self.read_pixels(window).mask
        return None if self.mask is None else load_window(self.mask, window) != 0

    def read_channels(self, window: Window) -> np.ndarray:
        """Read a window with its channels first, and with NaN where it is masked out."""
        pixels = self.read_pixels(window)
        if pixels.mask is None:
            return pixels.channels
        return np.where(pixels.mask, pixels.channels, np.float32(np.nan))

    def array(self) -> np.ndarray:
        """Read the whole level, with any channels last and with NaN where it is masked out."""
        channels = self.read_channels(self.window)
        return channels[0] if self.channel_axis is None else np.moveaxis(channels, 0, -1)

    def locate_indices(self, finer: PyramidLevel, indices: Iterable[Any]) -> list[IndexArray]:
        """Map the pixel `indices` of a `finer` level, one array for each axis, to this level."""
        axes = zip(indices, finer.factors, self.factors, self.shape, strict=True)
        return [np.minimum(index * fine // coarse, n - 1) for index, fine, coarse, n in axes]

    def upsample_window(self, finer: PyramidLevel, window: Window) -> Window:
        """Map a window of this level to the pixels of a `finer` level that it covers."""
        steps = np.floor_divide(self.factors, finer.factors).tolist()
        return tuple(
            slice(span.start * step, length if span.stop == n else span.stop * step)
            for span, step, n, length in zip(window, steps, self.shape, finer.shape, strict=True)
        )
