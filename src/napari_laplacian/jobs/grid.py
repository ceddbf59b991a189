"""Resample rasters and points to the image's pixels, through world coordinates."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..core.array_types import BoolArray, Float64Array, IndexArray
from ..core.chunks import find_occupied_blocks
from ..core.geometry import Geometry
from ..core.lazy_arrays import load_window
from ..core.slices import Window, find_bounding_box, get_slice_bounds, get_slices_shape, make_slices
from .sources import PointSet, Raster, Source

_HALF_PIXEL = 0.5 - 1e-6  # excludes the boundary with the neighboring pixel
_PIXELS_PER_TILE = 2**18


@dataclass(frozen=True)
class PixelGrid:
    """The pixels of an image, optionally restricted to a `window`.

    Results cover only the window, and only the source data under it is read. A source with fewer
    axes is broadcast along the leading axes, as napari displays it. The `name` argument of each
    method identifies the source in messages.
    """

    shape: tuple[int, ...]
    geometry: Geometry
    window: Window | None = None

    @property
    def slices(self) -> Window:
        return self.window or tuple(slice(0, size) for size in self.shape)

    def resample_raster(self, raster: Raster, name: str, keep_thin: bool = False) -> np.ndarray:
        """Return the nearest value of `raster` at each pixel, and 0 outside `raster`.

        With `keep_thin`, a stroke on a finer grid sets every pixel that it passes through.
        """
        if raster.rgb:
            raise ValueError(f"{name} cannot be an RGB image. Choose a layer with one channel.")
        to_grid = self.get_transform_from(raster.geometry, name)
        window = self.slices[-raster.geometry.ndim :]
        if raster.shape == self.shape[-len(window) :]:
            # File formats round the geometry, so two copies of one grid are seldom exactly equal.
            max_displacement = np.abs(to_grid - np.eye(len(to_grid))) @ [*raster.shape, 1]
            if max_displacement.max() < 0.5:
                return self._broadcast_to_window(load_window(raster.data, window))
            warnings.warn(
                f"{name} has the image's shape but a different transform, and was resampled. "
                "To match pixels by index, give both layers the same scale and position.",
                stacklevel=2,
            )
        start, stop = self._find_source_bounds(raster, to_grid)
        data, shape = load_window(raster.data, make_slices(start, stop)), get_slices_shape(window)
        if data.dtype == np.float16:  # scipy.ndimage does not support it
            data = data.astype(np.float32)
        matrix = to_grid.copy()  # from the indices of `data` to those of the window
        matrix[:-1, -1] = transform_points(start, to_grid) - get_slice_bounds(window)[0]
        result = np.zeros(shape, data.dtype)
        if data.size:
            inverse = np.linalg.inv(matrix)
            ndimage.affine_transform(data, inverse, output=result, order=0, mode="grid-constant")
        if keep_thin:
            pixels, is_inside = find_pixels(transform_points(np.argwhere(data), matrix), shape)
            nearest = result[*pixels.T]
            result[*pixels.T] = np.where(nearest == 0, data[data != 0][is_inside], nearest)
        return self._broadcast_to_window(result)

    def overlaps_raster(self, raster: Raster, name: str) -> bool:
        """Return whether any part of `raster` lies under the window."""
        to_grid = self.get_transform_from(raster.geometry, name)
        return bool(np.less(*self._find_source_bounds(raster, to_grid)).all())

    def scatter_points(
        self, points: PointSet, values: np.ndarray, name: str, fill_value: float = 0
    ) -> np.ndarray:
        """Return `values` at the pixels nearest to `points`, and `fill_value` elsewhere."""
        to_grid, ndim = self.get_transform_from(points.geometry, name), points.geometry.ndim
        coordinates = transform_points(points.coordinates, to_grid)
        _, is_inside = find_pixels(coordinates, self.shape[-ndim:])
        if not is_inside.all():
            count = f"{np.sum(~is_inside)} of {len(is_inside)} points"
            warnings.warn(f"{name}: {count} lie outside the image and were ignored.", stacklevel=2)
        start, stop = get_slice_bounds(self.slices[-ndim:])
        pixels, is_inside = find_pixels(coordinates - start, stop - start)
        result = np.full(stop - start, fill_value, values.dtype)
        result[*pixels.T] = values[is_inside]
        if np.any(result[*pixels.T] != values[is_inside]):
            message = f"{name}: some points share a pixel but differ in value. The last is used."
            warnings.warn(message, stacklevel=2)
        return self._broadcast_to_window(result)

    def find_bounding_corners(self, source: Source) -> IndexArray:
        """Return the first and last pixel of the bounding box of `source` within the window.

        The result has shape (2, ndim), or (0, ndim) if `source` is empty there.
        """
        to_grid, ndim = self.get_transform_from(source.geometry, "An input"), source.geometry.ndim
        start, stop = get_slice_bounds(self.slices)
        if isinstance(source, PointSet):
            pixels = _round_to_pixels(source.coordinates, to_grid)
            pixels = pixels[np.all((pixels >= start[-ndim:]) & (pixels < stop[-ndim:]), axis=1)]
        else:
            blocks = self._iter_nonzero_blocks(source, to_grid)
            boxes = [_get_vertices(find_bounding_box(mask)) + offset for offset, mask in blocks]
            pixels = _round_to_pixels(np.reshape(boxes, (-1, ndim)), to_grid)
        corners = np.array([start, stop - 1])
        if not len(pixels):
            return corners[:0]
        corners[:, -ndim:] = pixels.min(axis=0), pixels.max(axis=0)
        return np.asarray(np.clip(corners, start, stop - 1))

    def find_occupied_tiles(self, source: Source, name: str) -> list[Window]:
        """Return small, disjoint windows that together cover all nonzero pixels of `source`."""
        to_grid, ndim = self.get_transform_from(source.geometry, name), source.geometry.ndim
        start, stop = get_slice_bounds(self.slices)
        max_side = round(_PIXELS_PER_TILE ** (1 / max(int(np.sum(stop - start > 1)), 1)))
        tile_shape = np.full(len(start), max_side)
        if isinstance(source, PointSet):
            low = high = _round_to_pixels(source.coordinates, to_grid)
        else:
            # A tile of a coarse grid must not cover too many pixels of a fine source.
            scale = np.abs(to_grid[:-1, :-1])
            tile_shape[-ndim:] = np.clip(2 * max_side * scale.sum(axis=1), 1, max_side)
            cell_shape = np.clip(max_side / 2 / scale.sum(axis=0), 1, max_side).astype(int)
            cells = [np.empty((0, ndim))]
            for offset, mask in self._iter_nonzero_blocks(source, to_grid):
                cells.append(offset + _find_nonzero_cells(mask, cell_shape) * cell_shape)
            centers = transform_points(np.concatenate(cells) + (cell_shape - 1) / 2, to_grid)
            radius = scale @ (cell_shape / 2)
            low, high = np.floor(centers - radius + 0.5), np.floor(centers + radius + 0.5)
        boxes = np.tile([start, stop - 1], (len(low), 1, 1))
        boxes[:, 0, -ndim:] = np.maximum(low, start[-ndim:])
        boxes[:, 1, -ndim:] = np.minimum(high, stop[-ndim:] - 1)
        boxes = np.unique(boxes[(boxes[:, 0] <= boxes[:, 1]).all(axis=1)] // tile_shape, axis=0)
        tile_ranges = (map(range, first, last + 1, strict=True) for first, last in boxes)
        tiles = {tile for ranges in tile_ranges for tile in itertools.product(*ranges)}
        origins = (tile_shape * tile for tile in sorted(tiles))
        return [make_slices(*np.clip([low, low + tile_shape], start, stop)) for low in origins]

    def get_transform_from(self, source: Geometry, name: str) -> Float64Array:
        """Return the affine matrix from the indices of `source` to those of the trailing axes."""
        if source.ndim > len(self.shape):
            raise ValueError(
                f"{name} has {source.ndim} axes and the image only {len(self.shape)}. "
                "Choose a layer that was made for this image."
            )
        target = self.geometry.drop_axes(*range(len(self.shape) - source.ndim))
        return np.linalg.inv(target.data_to_world) @ source.get_data_to_world(target.units)

    def _broadcast_to_window(self, array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, get_slices_shape(self.slices))

    def _find_source_bounds(self, raster: Raster, to_grid: Float64Array) -> IndexArray:
        """Return the start and stop indices of the part of `raster` under the window."""
        vertices = _get_vertices(self.slices[-raster.geometry.ndim :])
        pixels = _round_to_pixels(vertices, np.linalg.inv(to_grid))
        return np.clip([pixels.min(axis=0), pixels.max(axis=0) + 1], 0, raster.shape).astype(int)

    def _iter_nonzero_blocks(
        self, raster: Raster, to_grid: Float64Array
    ) -> Iterator[tuple[IndexArray, BoolArray]]:
        """Yield the offset and nonzero mask of each nonempty block of `raster` under the window."""
        bounds = self._find_source_bounds(raster, to_grid)
        for block in find_occupied_blocks(raster.data):
            start, stop = np.clip(get_slice_bounds(block), *bounds)
            if (start < stop).all():
                mask = np.asarray(raster.data[make_slices(start, stop)]) != 0
                if mask.any():
                    yield start, mask


def transform_points(points: np.ndarray, matrix: np.ndarray) -> Float64Array:
    """Apply a homogeneous affine matrix to points of shape (n, ndim)."""
    return np.asarray(points @ matrix[:-1, :-1].T + matrix[:-1, -1])


def find_pixels(coordinates: Float64Array, shape: ArrayLike) -> tuple[IndexArray, BoolArray]:
    """Return the nearest pixels of the points inside `shape`, and a mask of those points."""
    pixels = np.floor(coordinates + 0.5)
    is_inside = np.all((pixels >= 0) & np.less(pixels, shape), axis=1)
    return pixels[is_inside].astype(np.intp), is_inside


def _round_to_pixels(coordinates: np.ndarray, matrix: np.ndarray) -> Float64Array:
    return np.floor(transform_points(coordinates, matrix) + 0.5)


def _find_nonzero_cells(mask: BoolArray, cell_shape: IndexArray) -> IndexArray:
    for axis in reversed(range(mask.ndim)):
        mask = np.logical_or.reduceat(mask, range(0, mask.shape[axis], cell_shape[axis]), axis)
    return np.argwhere(mask)


def _get_vertices(window: Window) -> Float64Array:
    extents = ((span.start - _HALF_PIXEL, span.stop - 1 + _HALF_PIXEL) for span in window)
    return np.array(list(itertools.product(*extents)))
