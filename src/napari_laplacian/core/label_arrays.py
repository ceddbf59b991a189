"""Label arrays: their dtype, and sparse storage for an image too large for a dense one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .chunks import find_occupied_blocks, hash_chunks, is_local_zarr, read_stored_chunks

MAX_DENSE_PIXELS = 2**25  # dense seeds are copied and compared after every stroke
_CHUNK_SHAPE_3D, _CHUNK_SHAPE_2D = (16, 128, 128), (1024, 1024)
_max_label_by_hash: dict[int, int] = {}


def create_blank_labels(shape: Sequence[int], dtype: DTypeLike = np.uint16) -> Any:
    """Create zeros to paint in. In a large array, only the painted chunks use memory."""
    if np.prod(shape) <= MAX_DENSE_PIXELS:
        return np.zeros(shape, dtype)
    import zarr  # slow to import

    chunks = _CHUNK_SHAPE_3D if len(shape) > 2 and shape[-3] > 1 else _CHUNK_SHAPE_2D
    return zarr.zeros(tuple(shape), chunks=(1,) * (len(shape) - len(chunks)) + chunks, dtype=dtype)


def make_paintable_copy(labels: Any) -> Any:
    """Copy `labels` into an array from `create_blank_labels`, whose dtype allows further ids."""
    copy = create_blank_labels(labels.shape, np.promote_types(labels.dtype, np.uint16))
    for window in find_occupied_blocks(labels):
        if (block := np.asarray(labels[window])).any():
            copy[window] = block
    return copy


def find_max_label(labels: Any) -> int:
    """Return the largest id. A chunk of a sparse array is decoded only once after each change."""
    windows = find_occupied_blocks(labels)
    if not is_sparse(labels):
        return max((int(np.max(labels[window])) for window in windows), default=0)
    hashes = hash_chunks(labels).values()
    for window, chunk_hash in zip(windows, hashes, strict=True):
        if chunk_hash not in _max_label_by_hash:
            _max_label_by_hash[chunk_hash] = int(labels[window].max())
    return max(map(_max_label_by_hash.__getitem__, hashes), default=0)


def is_sparse(array: Any) -> bool:
    """Test for a zarr array in memory."""
    return is_local_zarr(array) and type(array.store).__name__ == "MemoryStore"


def take_snapshot(array: Any) -> Any:
    """Copy an array that is in memory, so that later strokes do not change it."""
    if not is_sparse(array):
        return array.copy() if isinstance(array, np.ndarray) else array
    from zarr import Array
    from zarr.storage import MemoryStore, StorePath

    # The buffers can be shared, since a stroke replaces a chunk's buffer and never modifies it.
    store = MemoryStore(read_stored_chunks(array, lambda buffer: buffer))
    return Array.from_dict(StorePath(store), array.metadata.to_dict())


def promote_label_dtype(dtype: np.dtype[Any], max_id: int) -> np.dtype[Any]:
    """Return `dtype` if it can represent `max_id`, or else the smallest integer dtype that can."""
    if max_id >= 2**64:
        raise ValueError(f"Label id {max_id} exceeds the uint64 range. Renumber the labels.")
    if max_id <= np.iinfo(dtype).max:
        return dtype
    return np.min_scalar_type(max_id if dtype.kind == "u" or max_id >= 2**63 else -max_id - 1)
