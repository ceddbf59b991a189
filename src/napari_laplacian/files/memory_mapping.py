"""Lazy access to uncompressed pixels in TIFF and NIfTI files, and the limits on eager loading."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil  # type: ignore[import-untyped]

from ..core.lazy_arrays import LazyArray
from ..core.slices import Shape, Window

MAX_EAGER_BYTES = 2**30
"""Uncompressed images above this size are mapped instead of loaded."""
_CHUNK_SHAPE = (16, 256, 256)


def fits_in_memory(byte_count: int) -> bool:
    """Return whether `byte_count` leaves half of the physical memory for later copies."""
    return bool(byte_count <= psutil.virtual_memory().total / 2)


def check_fits_in_memory(shape: Shape, dtype: np.dtype) -> None:
    if not fits_in_memory(byte_count := math.prod(shape) * dtype.itemsize):
        raise MemoryError(f"shape {shape} needs {byte_count / 1e9:,.1f} GB")


def map_planes(path: Path, offsets: np.ndarray, plane_shape: Shape, dtype: np.dtype) -> Any:
    """Return a dask array of shape (*offsets.shape, *plane_shape), given each plane's offset.

    The file is mapped for each read. Unlike a memmap or tifffile's zarr store, the array pickles as
    a path, so it can be sent to a cluster, and it keeps no file open and no pages resident.
    """
    shape = (*offsets.shape, *plane_shape)
    read = partial(_read_planes, path.absolute(), _get_size_and_mtime(path), offsets, shape, dtype)
    chunks = (*[1] * offsets.ndim, *_CHUNK_SHAPE, *plane_shape[2:])[-len(shape) :]
    return LazyArray(read, shape, dtype.newbyteorder("="), supports_steps=True).to_dask(chunks)


def _read_planes(
    path: Path, size_and_mtime: Any, offsets: np.ndarray, shape: Shape, dtype: Any, window: Window
) -> np.ndarray:
    if _get_size_and_mtime(path) != size_and_mtime:
        raise ValueError(f"{path.name} has changed since it was opened. Open it again.")
    pixels = np.empty(np.broadcast_to(0, shape)[window].shape, dtype.newbyteorder("="))
    with path.open("rb") as file:
        for index, offset in np.ndenumerate(offsets[window[: offsets.ndim]]):
            plane = np.memmap(file, dtype, "r", int(offset), shape[offsets.ndim :])
            pixels[index] = plane[window[offsets.ndim :]]
    return pixels


def _get_size_and_mtime(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
