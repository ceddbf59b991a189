"""Compute how the objects of a result are added to an existing label array."""

from typing import NamedTuple

import numpy as np

from ..core.array_types import IndexArray, LabelArray
from ..core.label_arrays import promote_label_dtype
from .grid import PixelGrid
from .sources import Raster


class LabelAdditions(NamedTuple):
    """The unlabeled `pixels` of the target that objects cover, (ndim, n), and the id for each."""

    pixels: IndexArray
    ids: LabelArray
    object_count: int
    occupied_pixel_count: int
    """The number of covered pixels that are skipped because the target has a label there."""


def compute_label_additions(result: Raster, target: Raster) -> LabelAdditions:
    """Find the pixels to write to `target`. An object whose id is in use gets a new id."""
    existing = np.asarray(target.data)
    objects = PixelGrid(target.shape, target.geometry).resample_raster(result, "The result")
    is_object = objects != 0
    indices = np.flatnonzero(is_object & (existing == 0))
    ids, inverse = np.unique(objects.flat[indices], return_inverse=True)
    used_ids = np.unique(existing[existing != 0])
    is_used = np.isin(ids, used_ids)
    max_id = max(int(ids.max(initial=0)), int(used_ids.max(initial=0)))
    new_max_id = max_id + int(is_used.sum())
    ids = ids.astype(promote_label_dtype(existing.dtype, new_max_id))
    ids[is_used] = range(max_id + 1, new_max_id + 1)
    pixels = np.array(np.unravel_index(indices, existing.shape))
    return LabelAdditions(pixels, ids[inverse], len(ids), int(is_object.sum()) - len(indices))
