"""An isotropic grid around an object, and resampling between it and the image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_laplacian.core.array_types import BoolArray, Float32Array, Float64Array, IndexArray
from napari_laplacian.core.slices import (
    Shape,
    Window,
    get_slice_bounds,
    make_full_slices,
    make_slices,
)
from napari_laplacian.graphs.pixels import Pixels

from .inputs import ImageSource

MIN_SAMPLES_PER_VOXEL = 2
"""Along each axis. Further pixels are skipped, so that the cost is independent of the zoom."""


@dataclass(frozen=True, eq=False)
class Region:
    """A grid of `shape` voxels of size `step`. Positions are in units of `source.spacing`."""

    source: ImageSource
    center: Float64Array
    step: float
    shape: Shape

    @cached_property
    def origin(self) -> Float64Array:
        """The position of the first voxel."""
        return self.center - (np.array(self.shape) - 1) / 2 * self.step

    @cached_property
    def pixel_coordinates(self) -> list[Float64Array]:
        """The fractional pixel index of each voxel, along each axis."""
        axes = zip(self.origin, self.shape, self.source.spacing, strict=True)
        return [(start + self.step * np.arange(size)) / pitch for start, size, pitch in axes]

    def to_voxels(self, pixels: IndexArray) -> Float64Array:
        return (pixels * self.source.spacing - self.origin) / self.step

    def to_window(self, voxels: Window) -> Window:
        """Return the window of the pixels that lie in a window of voxels, or are nearest to it."""
        bounds = get_slice_bounds(voxels) - 0.5
        first, last = (self.origin + self.step * bounds) / self.source.spacing
        shape = np.array(self.source.shape)
        return make_slices(np.floor(first).clip(0, shape - 1), np.ceil(last + 1).clip(1, shape))

    def sample_image(self) -> tuple[Float32Array, BoolArray]:
        """Return the image (channels, *shape) at an arbitrary gain and offset, and its mask."""
        window = self.to_window(make_full_slices(self.shape))
        pixels_per_voxel = self.step / self.source.spacing
        strides = np.maximum(pixels_per_voxel // MIN_SAMPLES_PER_VOXEL, 1).astype(int).tolist()
        spans = [slice(s.start, s.stop, stride) for s, stride in zip(window, strides, strict=True)]
        pixels = self.source.read_pixels(tuple(spans))
        matrices, valid = [], np.ones((), bool)
        for axis, (span, position) in enumerate(zip(spans, self.pixel_coordinates, strict=True)):
            width = max(1, pixels_per_voxel[axis] / span.step)
            matrices.append(
                _build_weights((position - span.start) / span.step, pixels.shape[axis], width)
            )
            is_inside = (position >= -0.5) & (position <= self.source.shape[axis] - 0.5)
            is_inside[np.abs(position - position.clip(0, self.source.shape[axis] - 1)).argmin()] = (
                True
            )
            valid = np.logical_and.outer(valid, is_inside)
        image = _multiply_axes(center_channels(pixels), matrices)
        if pixels.mask is not None:
            coverage = _multiply_axes(pixels.mask[None].astype(np.float32), matrices)[0]
            image /= np.maximum(coverage, 1e-6)
            valid &= coverage > 0.25
        return image, valid

    def rasterize_points(self, pixels: IndexArray) -> BoolArray:
        """Return the mask of the voxels that lie in one of `pixels`, or are nearest to one."""
        # Each axis is marked on the coarser of the two grids, and then repeated.
        is_upsampled = self.step < self.source.spacing
        indices = np.where(is_upsampled, pixels, np.rint(self.to_voxels(pixels))).astype(np.intp)
        lookups = [
            np.rint(position).astype(np.intp) if upsampled else np.arange(len(position))
            for position, upsampled in zip(self.pixel_coordinates, is_upsampled, strict=True)
        ]
        indices -= [lookup[0] for lookup in lookups]
        mask = np.zeros([lookup[-1] - lookup[0] + 1 for lookup in lookups], bool)
        mask[*indices[((indices >= 0) & (indices < mask.shape)).all(axis=1)].T] = True
        for axis in np.flatnonzero(is_upsampled):
            mask = mask.take(lookups[axis] - lookups[axis][0], axis)
        return mask

    def interpolate_values(
        self, values: Float32Array, positions: Sequence[Float64Array]
    ) -> Float32Array:
        """Interpolate `values` on the grid of the fractional pixel indices `positions`."""
        axes = zip(positions, self.source.spacing, self.origin, self.shape, strict=True)
        matrices = [
            _build_weights((position * pitch - start) / self.step, size, 1)
            for position, pitch, start, size in axes
        ]
        return _multiply_axes(values[None], matrices)[0]


def center_channels(pixels: Pixels) -> Float32Array:
    """Return the channels as float32 of magnitude at most 1, and 0 outside the mask.

    The offset and gain are removed first, in a precision that holds the values.
    """
    channels = pixels.channels
    axes, inside = tuple(range(1, channels.ndim)), True if pixels.mask is None else pixels.mask
    first = channels.reshape(len(channels), -1)[:, np.argmax(inside)]
    centered = np.zeros(channels.shape, np.result_type(channels.dtype, np.float32))
    np.subtract(
        channels, np.expand_dims(first, axes), out=centered, where=inside, dtype=centered.dtype
    )
    centered /= max(centered.max(), -centered.min()) or 1
    return centered.astype(np.float32, copy=False)


def _build_weights(positions: Float64Array, size: int, width: float) -> Float32Array:
    """Return the matrix of a triangle filter of half-width `width`, centered at `positions`."""
    distances = np.abs(positions.clip(0, size - 1)[:, None] - np.arange(size))
    weights = np.maximum(1 - distances / width, 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _multiply_axes(channels: Float32Array, matrices: Sequence[Float32Array]) -> Float32Array:
    """Multiply each spatial axis of `channels` by its matrix."""
    shape = [len(matrix) for matrix in matrices]
    for matrix in reversed(matrices):  # each product moves the last axis to the front
        channels = matrix @ channels.reshape(len(channels), -1, matrix.shape[1]).mT
    return channels.reshape(-1, *shape)
