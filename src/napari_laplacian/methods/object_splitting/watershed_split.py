"""Watershed splitting of objects that enclose each other, where no single cut follows the necks."""

import math

import numpy as np
from scipy import ndimage
from skimage import morphology, segmentation

from ...core.array_types import BoolArray, FloatArray, LabelArray
from . import neck_detection as necks

CONVEXITY_TOLERANCE = 0.1
"""The maximum depth of a concavity in an object, as a fraction of its width."""
MIN_VALID_FRACTION = 0.8
"""The fraction of the area that must be in convex basins, and of the holes between three basins."""


def split_by_watershed(clump: BoolArray, spacing: FloatArray, neck: float) -> LabelArray | None:
    """Return the watershed basins of the depth map, treating each hole as a gap between objects.

    The result is None if the basins are ragged or tiny, as they are around holes in one object.
    """
    holes, n_holes = ndimage.label(necks.fill_holes(clump) & ~clump)
    if n_holes < 2 or neck <= necks.ROUGHNESS_MARGIN:
        return None
    depth = necks.compute_depth_map(clump, spacing)
    # On a logarithmic scale, a peak's prominence is its ratio to the saddle, at any object size.
    prominence = -math.log(min(neck - necks.ROUGHNESS_MARGIN, 0.9))
    peaks = morphology.h_maxima(np.log(depth + necks.PIXELATION_MARGIN), prominence)
    markers = ndimage.label(peaks, np.ones((3,) * clump.ndim))[0]
    basins: LabelArray = segmentation.watershed(-depth, markers, mask=clump)

    dilated_holes = ndimage.maximum_filter(holes, 5)
    is_contact = (dilated_holes > 0) & (basins > 0)
    contacts = np.unique([dilated_holes[is_contact], basins[is_contact]], axis=1)
    basins_per_hole = np.bincount(contacts[0], minlength=n_holes + 1)
    if np.mean(basins_per_hole[holes[holes > 0]] >= 3) < MIN_VALID_FRACTION:
        return None
    boxes = enumerate(ndimage.find_objects(basins), start=1)
    masks = [basins[box] == label for label, box in boxes if box is not None]
    masks = [mask for mask in masks if mask.sum() > 5 * necks.MIN_OBJECT_PIXELS]
    convex_area = sum(mask.sum() for mask in masks if necks.is_convex(mask, CONVEXITY_TOLERANCE))
    return basins if convex_area >= MIN_VALID_FRACTION * clump.sum() else None
