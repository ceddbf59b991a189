"""Arrays that are sampled in physical coordinates."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy import ndimage

from ..core.array_types import BoolArray, Float32Array, FloatArray, IndexArray
from ..core.slices import Window, get_slice_bounds, make_slices
from ..graphs.distance_transform import fill_from_nearest
from . import mesh

MIN_CONTRAST = 1e-5
"""An image from `normalize_intensity` counts as flat where its contrast is below this."""


@dataclass(frozen=True)
class SpatialArray:
    """Values on a regular grid, on which pixel i lies at `origin + i · spacing`."""

    values: np.ndarray
    spacing: FloatArray
    origin: FloatArray | float = 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def pixel_size(self) -> float:
        """The finest spacing."""
        return float(self.spacing.min())

    @property
    def image_slices(self) -> Window:
        """The position of a cropped array in the full image."""
        start = np.rint(self.origin / self.spacing)
        return make_slices(start, start + self.shape)

    def with_values(self, values: np.ndarray) -> Self:
        return replace(self, values=values)

    def to_pixels(self, points: FloatArray) -> FloatArray:
        """Convert physical `points` to this grid's pixel coordinates."""
        return np.asarray((points - self.origin) / self.spacing)

    def contains_points(self, points: FloatArray) -> BoolArray:
        pixels = self.to_pixels(points)
        return np.asarray(((pixels > -1) & (pixels < self.shape)).all(axis=-1))

    def sample_points(self, points: FloatArray, order: Literal[0, 1] = 1) -> FloatArray:
        """Interpolate the values at physical `points` (..., ndim)."""
        pixels = np.moveaxis(self.to_pixels(points), -1, 0)
        return np.asarray(ndimage.map_coordinates(self.values, pixels, order=order, mode="nearest"))

    def rasterize_mesh(self, vertices: FloatArray, faces: IndexArray) -> BoolArray:
        """Mark the pixels inside a closed mesh with physical `vertices`."""
        return mesh.rasterize_mesh(self.to_pixels(vertices), faces, self.shape)

    def find_slices(self, points: FloatArray, margin: float) -> Window:
        """Find the slices, never empty, that cover physical `points` and a `margin` around them."""
        last = np.array(self.shape) - 1
        low = np.floor(self.to_pixels(points.min(axis=0) - margin)).clip(0, last)
        high = np.ceil(self.to_pixels(points.max(axis=0) + margin)).clip(0, last)
        return make_slices(low, high + 1)

    def crop_to_slices(self, slices: Window) -> SpatialArray:
        origin = self.origin + get_slice_bounds(slices)[0] * self.spacing
        return SpatialArray(self.values[slices], self.spacing, origin)

    def crop_to_points(self, points: FloatArray, margin: float) -> SpatialArray:
        return self.crop_to_slices(self.find_slices(points, margin))

    def downsample_to_step(self, step: float) -> SpatialArray:
        """Smooth and decimate the array for sampling at intervals of `step`."""
        factors = np.maximum(step / self.spacing, 1)
        strides = np.minimum(factors + 0.2, self.shape).astype(int)
        values = self.values
        for axis, stride in enumerate(strides):
            sigma = np.sqrt(factors[axis] ** 2 - 1) / 2
            values = ndimage.gaussian_filter(values, sigma, mode="nearest", axes=(axis,))
            values = values.take(np.arange(0, values.shape[axis], stride), axis)
        return SpatialArray(values, strides * self.spacing, self.origin)


def normalize_intensity(image: np.ndarray) -> Float32Array:
    """Scale `image` to about [0, 1], clipping isolated outliers and filling non-finite pixels."""
    values = image.astype(np.float64)
    if not (is_finite := np.isfinite(values)).all():
        values = np.nan_to_num(fill_from_nearest(values, is_finite), posinf=0, neginf=0)
    low, high = ndimage.maximum_filter(values, 3).min(), ndimage.minimum_filter(values, 3).max()
    if low >= high:
        low, high = values.min(), values.max()
    clipped = values.clip(low - (high - low) / 2, high + (high - low) / 2)
    return np.asarray((clipped - low) / (high - low or 1), np.float32)
