"""Euclidean distance transforms on a pixel grid."""

from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt

from ..core.array_types import BoolArray, Float32Array


def fill_from_nearest(array: np.ndarray, known: BoolArray, spacing: Any = 1) -> np.ndarray:
    """Replace each pixel of `array` outside `known` by the nearest known pixel."""
    nearest = distance_transform_edt(~known, spacing, return_distances=False, return_indices=True)
    return np.asarray(array[..., *nearest])


def compute_signed_distance(mask: BoolArray, spacing: np.ndarray) -> Float32Array:
    """Return the distance to the boundary of `mask`, which lies between pixels; negative inside."""
    if mask.all() or not mask.any():
        return np.asarray(np.where(mask, -1, 1) * (mask.shape @ spacing), np.float32)
    half_pixel = spacing.min() / 2
    inside, outside = (np.asarray(distance_transform_edt(side, spacing)) for side in (mask, ~mask))
    return np.asarray(np.where(mask, half_pixel - inside, outside - half_pixel), np.float32)
