"""The result of a Split objects job, as an in-place edit of only the pixels that change."""

from dataclasses import dataclass, replace

import numpy as np
from skimage.segmentation import flood

from ..core.array_types import IndexArray, LabelArray
from ..core.progress import Progress, ignore_progress
from ..core.slices import make_slices
from ..methods.object_splitting.neck_detection import rasterize_pixels
from .job import Job
from .methods.split_objects import FORCE_SPLIT
from .running import run
from .sources import Raster

type PixelIndex = tuple[int, ...]


@dataclass(frozen=True)
class SplitEdit:
    """The `pixels`, of shape (ndim, n), that move to new objects, and their `old_ids`.

    `part_numbers` numbers the new objects from 1. Their ids are assigned when the edit is written,
    because the user can paint other ids in the meantime.
    """

    pixels: IndexArray
    old_ids: LabelArray
    part_numbers: IndexArray


def compute_split_edit(job: Job, progress: Progress = ignore_progress) -> SplitEdit:
    """Run a Split objects job, and return its changes. No two frames share a part number."""
    old_ids = np.array(job.image.data)  # a snapshot, because the user can paint during the run
    outputs = run(replace(job, image=Raster(old_ids, job.image.geometry)), progress)
    new_ids = outputs["labels"].raster.data
    pixels = np.array(np.nonzero(new_ids != old_ids))
    ids, id_index = np.unique(new_ids[*pixels], return_inverse=True)
    is_time_axis = [[letter == "T"] for letter in job.axes.letters]
    frame_offset = np.ravel_multi_index(tuple(pixels * is_time_axis), old_ids.shape)
    part_numbers = np.unique(frame_offset * len(ids) + id_index, return_inverse=True)[1] + 1
    return SplitEdit(pixels, old_ids[*pixels], part_numbers)


def split_object_at(job: Job, pixel: PixelIndex, progress: Progress = ignore_progress) -> SplitEdit:
    """Split only the object at `pixel`, even if it has no neck."""
    pixels = find_object_pixels(job, pixel)
    start = pixels.min(axis=1, keepdims=True)
    labels = rasterize_pixels(pixels.T) * np.asarray(job.image.data[pixel])
    image = Raster(labels, job.image.geometry.resample_grid(start.ravel().tolist(), 1))
    edit = compute_split_edit(replace(job, method=FORCE_SPLIT, image=image), progress)
    return replace(edit, pixels=edit.pixels + start)


def find_object_pixels(job: Job, pixel: PixelIndex) -> IndexArray:
    """Return the connected component of the id at `pixel` in its frame, with shape (ndim, n)."""
    is_time_axis = [letter == "T" for letter in job.axes.letters]
    start = np.multiply(pixel, is_time_axis)
    stop = np.where(is_time_axis, start + 1, job.image.shape)
    ids, seed = np.asarray(job.image.data[make_slices(start, stop)]), tuple(pixel - start)
    if ids[seed] == 0:
        raise ValueError(f"There is no object at {pixel}. Click on an object.")
    return np.asarray(np.nonzero(flood((ids == ids[seed]).view(np.uint8), seed)) + start[:, None])
