"""Pixel samples for statistics, invariant to flips and transpositions of the image."""

import math

import numpy as np
from numpy.typing import NDArray

from ...core.array_types import BoolArray, Float32Array, Float64Array, IndexArray
from ...core.slices import Shape
from ..pixels import Spacing, make_axis_slices

SAMPLE_SIZE = 30_000
MIN_MASK_FRACTION = 0.05
"""A sparser mask is not subsampled, because a grid could miss parts of it."""
GOLDEN_FRACTION = (math.sqrt(5) - 1) / 2
"""The fractional part of the golden ratio, whose multiples form a low-discrepancy sequence."""


def sample_pixels(array: NDArray[np.generic], mask: BoolArray | None) -> Float64Array:
    """Sample about `SAMPLE_SIZE` pixels of (channels, *shape) inside `mask`, as (channels, n)."""
    n_inside = math.prod(array.shape[1:]) if mask is None else int(np.count_nonzero(mask))
    stride = compute_sample_stride(n_inside, array.shape[1:])
    if stride >= 1.5 and n_inside > MIN_MASK_FRACTION * array[0].size:
        grid = np.ix_(*(make_jittered_indices(n, stride) for n in array.shape[1:]))
        if mask is None or mask[grid].any():
            array = np.stack([channel[grid] for channel in array])
            mask = None if mask is None else mask[grid]
    return (array.reshape(len(array), -1) if mask is None else array[:, mask]).astype(np.float64)


def compute_sample_stride(n_inside: int, shape: Shape) -> float:
    """Return the stride per axis that reduces `n_inside` pixels to `SAMPLE_SIZE`."""
    return float((n_inside / SAMPLE_SIZE) ** (1 / max(1, sum(n > 1 for n in shape))))


def sample_neighbor_pairs(
    features: Float32Array, spacing: Spacing, mask: BoolArray | None
) -> tuple[Float32Array, Float32Array]:
    """Sample edges along the fine axes, and return both endpoints, each as (channels, n)."""
    firsts, seconds = [np.empty((len(features), 0))], [np.empty((len(features), 0))]
    for axis in find_fine_axes(features.shape[1:], spacing):
        first, second = make_axis_slices(len(spacing))[axis]
        edge_mask = None if mask is None else mask[first] & mask[second]
        firsts.append(sample_pixels(features[:, *first], edge_mask))
        seconds.append(sample_pixels(features[:, *second], edge_mask))
    return np.hstack(firsts, dtype=np.float32), np.hstack(seconds, dtype=np.float32)


def find_fine_axes(shape: Shape, relative_spacing: Spacing) -> list[int]:
    """List the finely sampled axes. Differences between thick slices would bias the statistics."""
    return [axis for axis, n in enumerate(shape) if n > 1 and relative_spacing[axis] < 2.5]


def make_jittered_indices(length: int, stride: float) -> IndexArray:
    """Return indices about `stride` apart, mirror-symmetric and jittered against aliasing."""
    bins = np.arange(math.ceil(length / stride / 2))
    half = ((bins + (bins + 1) * GOLDEN_FRACTION % 1) * length / 2 / len(bins)).astype(np.intp)
    return np.union1d(half, length - 1 - half)
