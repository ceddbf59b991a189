"""Traverse an array that need not fit in memory, one block at a time."""

import asyncio
import math
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .array_types import IndexArray
from .slices import Window, get_slice_bounds, make_slices, split_into_tiles

BLOCK_PIXELS = 2**24


def split_into_blocks(
    shape: Sequence[int], chunk_shape: Sequence[int], max_pixels: float = BLOCK_PIXELS
) -> list[Window]:
    """Cover `shape` with nearly cubic blocks of whole chunks, of up to `max_pixels` each."""
    size = np.minimum(chunk_shape, shape).tolist()
    while 2 * math.prod(size) <= max_pixels and size != list(shape):
        axis = min((axis for axis, n in enumerate(size) if n < shape[axis]), key=size.__getitem__)
        size[axis] = min(2 * size[axis], shape[axis])
    return split_into_tiles(shape, size)


def find_occupied_blocks(array: Any) -> list[Window]:
    """Return windows outside which `array` is 0: for a sparse zarr array, its stored chunks."""
    if is_local_zarr(array) and not array.fill_value:
        size, keys = array.shards or array.chunks, read_stored_chunks(array, None)
        starts = (np.array(re.findall(r"\d+", key), int) * size for key in keys)
        return [make_slices(start, np.minimum(start + size, array.shape)) for start in starts]
    chunk_shape = getattr(array, "chunksize", None) or getattr(array, "chunks", None)
    whole_rows = [*[1] * len(array.shape), 1024, array.shape[-1]][-len(array.shape) :]
    return split_into_blocks(array.shape, chunk_shape or whole_rows)


def find_nonzero_pixels(array: Any) -> tuple[IndexArray, np.ndarray]:
    """Return the indices of the nonzero pixels, as (n, ndim), and their values."""
    pixels, values = [np.empty((0, len(array.shape)), np.intp)], [np.empty(0, array.dtype)]
    for window in find_occupied_blocks(array):
        block = np.asarray(array[window])
        index = np.unravel_index(np.flatnonzero(block != 0), block.shape)
        pixels.append(np.transpose(index) + get_slice_bounds(window)[0])
        values.append(block[index])
    return np.concatenate(pixels), np.concatenate(values)


def is_local_zarr(array: Any) -> bool:
    """Test for a zarr array in a local store, without importing zarr, which takes a second.

    A remote (fsspec) store is bound to zarr's private event loop, so it cannot be listed here.
    """
    return hasattr(array, "store_path") and not hasattr(array.store, "fs")


def read_stored_chunks(array: Any, convert: Callable[[Any], Any] | None) -> dict[str, Any]:
    """Map the sorted keys of a zarr array's stored chunks to `convert(buffer)`, if it is given."""

    async def read_chunks() -> dict[str, Any]:
        prefix = f"{array.path}/".lstrip("/")
        keys = [key.removeprefix(prefix) async for key in array.store.list_prefix(prefix)]
        keys = sorted(key for key in keys if re.fullmatch(r"c?[\d./]+", key))
        return {key: convert and convert(await (array.store_path / key).get()) for key in keys}

    with ThreadPoolExecutor(1) as pool:  # this thread may have a running event loop, as in Jupyter
        return pool.submit(asyncio.run, read_chunks()).result()


def hash_chunks(array: Any) -> dict[str, int]:
    return read_stored_chunks(array, lambda buffer: hash(buffer.to_bytes()))
