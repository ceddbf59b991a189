"""Operations on windows: axis-aligned boxes of pixels, as tuples of slices."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .array_types import BoolArray, IndexArray

type Shape = tuple[int, ...]
type Window = tuple[slice, ...]
"""One slice per axis, each with an explicit start and stop, and no step."""


def make_slices(start: ArrayLike, stop: ArrayLike) -> Window:
    starts, stops = np.asarray(start, int).tolist(), np.asarray(stop, int).tolist()
    return tuple(map(slice, starts, stops, strict=True))


def make_full_slices(shape: Shape) -> Window:
    return tuple(slice(0, length) for length in shape)


def get_slice_bounds(window: Window) -> NDArray[np.int64]:
    """Return the starts and the stops as two rows."""
    return np.array([(span.start, span.stop) for span in window], np.int64).T


def get_slices_shape(window: Window) -> Shape:
    return tuple(span.stop - span.start for span in window)


def pad_slices(window: Window, margin: int, shape: Shape) -> Window:
    """Extend `window` by `margin` on every side, clipped to an array of `shape`."""
    padded = tuple(slice(span.start - margin, span.stop + margin) for span in window)
    return intersect_slices(padded, make_full_slices(shape))


def intersect_slices(first: Window, second: Window) -> Window:
    pairs = zip(first, second, strict=True)
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)


def make_relative(inner: Window, outer: Window) -> Window:
    """Express `inner` as an index into the array that `outer` selects."""
    pairs = zip(inner, outer, strict=True)
    return tuple(slice(span.start - base.start, span.stop - base.start) for span, base in pairs)


def make_absolute(inner: Window, outer: Window) -> Window:
    """Express an index into the array that `outer` selects as an index into the full array."""
    pairs = zip(inner, outer, strict=True)
    return tuple(slice(span.start + base.start, span.stop + base.start) for span, base in pairs)


def find_bounding_box(mask: BoolArray) -> Window:
    """Return the smallest window that contains every true pixel of a non-empty mask."""
    axes = range(mask.ndim)
    projections = (mask.any(axis=(*axes[:axis], *axes[axis + 1 :])) for axis in axes)
    occupied = (np.flatnonzero(projection).tolist() for projection in projections)
    return tuple(slice(indices[0], indices[-1] + 1) for indices in occupied)


def compute_flat_indices(window: Window, shape: Shape) -> IndexArray:
    """Return the flat index, in an array of `shape`, of each pixel in `window`."""
    indices = np.zeros((), np.intp)
    for span, length in zip(window, shape, strict=True):
        indices = np.add.outer(indices * length, np.arange(span.start, span.stop))
    return indices


def split_into_tiles(shape: Sequence[int], size: Sequence[int]) -> list[Window]:
    """Cover an array of `shape` with windows of `size`, clipped at the far ends."""
    spans = (
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(shape, size, strict=True)
    )
    return list(itertools.product(*spans))
