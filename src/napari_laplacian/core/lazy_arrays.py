"""Arrays that are read only where they are sliced."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .chunks import BLOCK_PIXELS, split_into_blocks
from .slices import Shape, Window, get_slice_bounds, make_full_slices, make_slices


@dataclass(frozen=True, eq=False)
class LazyArray:
    """A read-only array that is backed by a function, and indexed with integers and slices.

    `read_window` gets one non-empty slice for each axis, with its start and stop, and returns that
    block. The slices have positive steps if `supports_steps`, and otherwise none.
    """

    read_window: Callable[[Window], np.ndarray]
    shape: Shape
    dtype: np.dtype[Any]
    supports_steps: bool = False

    chunks = None  # the attribute by which lazy arrays are recognized

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[...], dtype, copy=copy)

    def __getitem__(self, key: Any) -> np.ndarray:
        if key is ...:  # needs no dask, which is slow to import
            return self.read_window(make_full_slices(self.shape))
        from dask.array.slicing import normalize_index

        indices: Any = normalize_index(key, self.shape)
        selected = [range(length)[index] for length, index in zip(self.shape, indices, strict=True)]
        result_shape = [len(span) for span in selected if isinstance(span, range)]
        if 0 in result_shape:
            return np.empty(result_shape, self.dtype)
        spans = [span if isinstance(span, range) else range(span, span + 1) for span in selected]
        block = self._read_ranges([span if span.step > 0 else span[::-1] for span in spans])
        reversed_axes = tuple(axis for axis, span in enumerate(spans) if span.step < 0)
        return np.flip(block, reversed_axes).reshape(result_shape)

    def to_dask(self, chunks: int | Shape) -> Any:
        import dask.array  # slow to import

        meta = np.empty((0,) * self.ndim, self.dtype)
        return dask.array.from_array(self, chunks, name=False, meta=meta)

    def _read_ranges(self, spans: list[range]) -> np.ndarray:
        if self.supports_steps:
            return self.read_window(tuple(slice(s.start, s[-1] + 1, s.step) for s in spans))
        origin, steps, shape = np.transpose([(span.start, span.step, len(span)) for span in spans])
        if (steps == 1).all():
            return self.read_window(make_slices(origin, origin + shape))
        # The pixels between the selected ones are read too, so only a block at a time.
        result, max_pixels = np.empty(shape, self.dtype), BLOCK_PIXELS / math.prod(steps)
        for block in split_into_blocks(shape.tolist(), [1] * self.ndim, max_pixels):
            start, stop = origin + get_slice_bounds(block) * steps
            dense = self.read_window(make_slices(start, stop - steps + 1))
            result[block] = dense[tuple(np.s_[::step] for step in steps)]
        return result


def load_window(array: Any, window: Window) -> np.ndarray:
    """Read a window of a NumPy, zarr or dask array in this thread, which may be one of dask's."""
    block = array[window]
    return np.asarray(block.compute(scheduler="synchronous") if hasattr(block, "dask") else block)
