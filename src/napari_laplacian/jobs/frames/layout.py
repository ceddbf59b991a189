"""Index arithmetic between the image, the frames that a job solves, and its result arrays."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...core.memory_costs import RESULT_BYTES_PER_PIXEL
from ...core.slices import Window, get_slice_bounds, get_slices_shape, make_relative, make_slices
from ..axes import Axes, FrameIndex
from ..grid import PixelGrid
from ..regions import Region
from ..sources import Raster, Source

_MAX_PADDED_PIXELS = 2**28


@dataclass(frozen=True)
class FrameLayout:
    """The part of an image that a job solves, and the extent of its results.

    `image` is the pyramid level in use. Its *grid* is its pixels without the channel axis, and
    `window` is the part of the grid that is solved. `slice_axis` is the spatial axis normal to the
    slice, if only one slice is solved. *Result arrays* cover the whole grid, or only `window` if
    that would exceed `max_result_bytes`.
    """

    image: Raster
    axes: Axes
    window: Window
    slice_axis: int | None
    max_result_bytes: float

    @classmethod
    def from_region(
        cls, image: Raster, axes: Axes, region: Region, level: int, max_result_bytes: float
    ) -> Self:
        """Scale `region` to a pyramid level. Its `margin` is left to `crop_to_sources`."""
        level_image = image.get_level(level)
        scale = np.divide(axes.get_grid(level_image)[0], axes.get_grid(image)[0])
        start, stop = region.compute_bounds(image, axes).T
        is_single = stop - start == 1
        start = np.floor((start + 0.5 * is_single) * scale)
        stop = np.where(is_single, start + 1, np.ceil(stop * scale - 1e-9))
        slice_axis = region.plane.axis if region.plane else None
        return cls(level_image, axes, make_slices(start, stop), slice_axis, max_result_bytes)

    def crop_to_sources(self, sources: Sequence[Source], margin: float) -> Self:
        """Restrict the window to the padded bounding box of the sources' nonzero pixels.

        If these lie on one slice, the depth of the box is its longest side.
        """
        corners = np.concatenate([self.grid.find_bounding_corners(source) for source in sources])
        if not len(corners):
            raise ValueError("margin needs seeds, and the region has no seeds. Mark some first.")
        axes = self.frame_axes
        low, high = corners.min(axis=0)[axes], corners.max(axis=0)[axes]
        lengths = (high - low + 1) * self.spacing
        longest = lengths.max()
        padding = (margin * longest + (high == low) * (longest - lengths) / 2) / self.spacing
        start, stop = get_slice_bounds(self.window)
        start[axes] = np.maximum(start[axes], np.floor(low - padding))
        stop[axes] = np.minimum(stop[axes], np.ceil(high + padding) + 1)
        return replace(self, window=make_slices(start, stop))

    @property
    def grid(self) -> PixelGrid:
        return PixelGrid(*self.axes.get_grid(self.image), self.window)

    @property
    def frame_indices(self) -> list[FrameIndex]:
        spans = (self.window[axis] for axis in self.axes.get_grid_axes("T"))
        return list(itertools.product(*(range(span.start, span.stop) for span in spans)))

    @property
    def frame_axes(self) -> list[int]:
        """The axes of the grid that a frame has."""
        return self._drop_slice_axis(self.axes.get_grid_axes("ZYX"))

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return tuple(get_slices_shape(self.window)[axis] for axis in self.frame_axes)

    @property
    def spacing(self) -> tuple[float, ...]:
        geometry = self.axes.get_spatial_geometry(self.image.geometry)
        return tuple(self._drop_slice_axis(geometry.spacing))

    @property
    def squeeze_key(self) -> tuple[Any, ...]:
        """The key that drops all but `frame_axes` from an array on one frame's window."""
        axes = self.frame_axes
        return tuple(slice(None) if axis in axes else 0 for axis in range(len(self.window)))

    @property
    def result_window(self) -> Window:
        """The part of the grid that result arrays cover."""
        shape = self.grid.shape
        max_pixels = min(_MAX_PADDED_PIXELS, self.max_result_bytes / RESULT_BYTES_PER_PIXEL)
        return self.window if math.prod(shape) > max_pixels else tuple(slice(0, n) for n in shape)

    @property
    def covers_image(self) -> bool:
        return get_slices_shape(self.window) == self.grid.shape

    @property
    def window_in_result(self) -> Window:
        return make_relative(self.window, self.result_window)

    def get_frame_grid(self, frame_index: FrameIndex) -> PixelGrid:
        """Return the grid with its window restricted to one frame."""
        window = list(self.window)
        for axis, index in zip(self.axes.get_grid_axes("T"), frame_index, strict=True):
            window[axis] = slice(index, index + 1)
        return replace(self.grid, window=tuple(window))

    def make_result_key(self, frame_index: FrameIndex) -> tuple[Any, ...]:
        """Return the key that selects one frame of a result array."""
        window = make_relative(self.get_frame_grid(frame_index).slices, self.result_window)
        axes = self.frame_axes
        return tuple(span if axis in axes else span.start for axis, span in enumerate(window))

    def get_border_values(self, result: np.ndarray) -> np.ndarray:
        """Return the distinct values of a result array on the window's faces inside the image."""
        solved, faces = result[self.window_in_result], [np.empty(0)]
        for axis in self.frame_axes:
            if self.window[axis].start > 0:
                faces.append(np.moveaxis(solved, axis, 0)[0])
            if self.window[axis].stop < self.grid.shape[axis]:
                faces.append(np.moveaxis(solved, axis, 0)[-1])
        return np.unique(np.concatenate([np.asarray(face) for face in faces], axis=None))

    def insert_channel_slice(self, window: Window) -> Window:
        """Convert a window on the grid to a window on the image, with all its channels."""
        if (axis := self.axes.channel_axis) is None:
            return window
        return (*window[:axis], slice(0, self.image.shape[axis]), *window[axis:])

    def make_raster(self, result: np.ndarray) -> Raster:
        """Wrap a result array as an overlay, or in the image's axis order if it has channels."""
        window = self.insert_channel_slice(self.result_window)
        geometry = self.image.geometry.resample_grid([span.start for span in window], 1)
        if result.ndim == len(self.window):
            cropped_image = Raster(np.broadcast_to(0, get_slices_shape(window)), geometry)
            return self.axes.make_overlay(result, cropped_image)
        if self.axes.channel_axis is not None:
            result = np.moveaxis(result, -1, self.axes.channel_axis)
        return Raster(result, geometry, self.image.rgb)

    def _drop_slice_axis[T](self, values: Sequence[T]) -> list[T]:
        return [value for axis, value in enumerate(values) if axis != self.slice_axis]
