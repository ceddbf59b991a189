"""The data that a job reads: arrays and points, each with a transform to world coordinates."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..core.array_types import Float64Array
from ..core.chunks import hash_chunks, is_local_zarr
from ..core.geometry import Geometry


@dataclass(frozen=True)
class FileOrigin:
    """The file that an array was read from, its stored geometry, and its 1-based channel."""

    path: Path
    geometry: Geometry
    channel: int | None = None


@dataclass(frozen=True)
class Raster:
    """An array with a transform to world coordinates.

    Parameters
    ----------
    data : numpy.ndarray, dask.array.Array or zarr.Array
        The pixels, with one axis for each axis of `geometry`, and a trailing color axis if `rgb`
        is true. A job reads only the chunks of a lazy array that it needs.
    geometry : Geometry
        The transform from array indices to world coordinates, with units and axis labels.
    rgb : bool, optional
        Whether the last axis of `data`, of length 3 or 4, holds colors.
    origin : FileOrigin, optional
        The file that `data` was read from, which a recipe then refers to.
    coarser : tuple of arrays, optional
        The other levels of a pyramid, in order of decreasing resolution.

    Attributes
    ----------
    shape : tuple of int
        The shape of `data` without the color axis.

    Examples
    --------
    >>> raster = Raster(np.zeros((4, 6)), Geometry.from_components(2), coarser=(np.zeros((2, 3)),))
    >>> raster.get_level(1).shape, raster.get_level(1).geometry.scale
    ((2, 3), (2.0, 2.0))
    """

    data: Any
    geometry: Geometry
    rgb: bool = False
    origin: FileOrigin | None = None
    coarser: tuple[Any, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape[: self.geometry.ndim])

    def get_level(self, level: int) -> Self:
        """Return one level of the pyramid, with the same world extent as level 0.

        Parameters
        ----------
        level : int
            0 for `data`, or k for ``coarser[k - 1]``.

        Returns
        -------
        Raster

        Raises
        ------
        ValueError
            If the pyramid has no such level.
        """
        if not 0 <= level <= len(self.coarser):
            raise ValueError(f"level must be from 0 to {len(self.coarser)} here, not {level}.")
        if level == 0:
            return self
        data = self.coarser[level - 1]
        step = np.divide(self.shape, data.shape[: self.geometry.ndim])
        return type(self)(data, self.geometry.resample_grid((step - 1) / 2, step), self.rgb)

    def collapse_axis(self, axis: int) -> Self:
        """Return the maximum projection along `axis`. Lazy data stays lazy."""
        data = self.data if isinstance(self.data, np.ndarray) else as_dask_array(self.data)
        projection = data.squeeze(axis) if data.shape[axis] == 1 else data.max(axis)
        return type(self)(projection, self.geometry.drop_axes(axis), self.rgb)


@dataclass(frozen=True)
class PointSet:
    """Points with a transform to world coordinates.

    Parameters
    ----------
    coordinates : (n, ndim) ndarray of float
        The points, in the data coordinates of `geometry`.
    geometry : Geometry
        The transform from data coordinates to world coordinates.
    values : (n,) ndarray, optional
        The label or value of each point.
    """

    coordinates: Float64Array
    geometry: Geometry
    values: np.ndarray | None = None

    def collapse_axis(self, axis: int) -> Self:
        """Return all the points, projected along `axis`."""
        coordinates = np.delete(self.coordinates, axis, axis=1)
        return type(self)(coordinates, self.geometry.drop_axes(axis), self.values)


Source = Raster | PointSet


def as_dask_array(array: Any) -> Any:
    """Wrap `array` in a dask array, whose slices are lazy too."""
    import dask.array  # deferred: slow to import, and jobs on NumPy arrays do not need it

    if isinstance(array, dask.array.Array):
        return array
    return dask.array.from_array(array, getattr(array, "chunks", "auto"), name=False)


def compute_checksum(array: Any) -> int:
    """Return a hash that changes with the contents. No chunk of a lazy array is decoded."""
    if is_local_zarr(array):
        return hash(tuple(hash_chunks(array).items()))
    if not isinstance(array, np.ndarray):
        return hash(getattr(array, "name", id(array)))
    checksum = 0
    for slab in [array] if array.flags.c_contiguous else array:  # copies one slab at a time
        checksum = zlib.crc32(np.ascontiguousarray(slab).data, checksum)
    return checksum
