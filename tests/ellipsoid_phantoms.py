"""Label images of touching ellipsoids, and a score against them."""

import numpy as np


def make_ellipsoid_labels(shape, *objects, spacing=1.0):
    """Label each (center, radii) from 1. A shared pixel goes to the ellipsoid it is deepest in."""
    points = np.moveaxis(np.indices(shape), 0, -1) * spacing
    distances = np.array(
        [np.linalg.norm((points - center) / radii, axis=-1) for center, radii in objects]
    )
    return ((distances.argmin(axis=0) + 1) * (distances.min(axis=0) < 1)).astype(np.uint8)


def make_touching_ellipses(scale=1.0):
    """Make a touching pair with the ids 1 and 2, and a separate, elongated ellipse with id 3."""
    shape = (round(60 * scale), round(70 * scale))
    objects = ((16, 18), (13, 15)), ((18, 42), (11, 12)), ((47, 35), (7, 30))
    return make_ellipsoid_labels(shape, *objects, spacing=1 / scale)


def compute_min_iou(actual, expected):
    """Compute the lowest IoU of an expected object and its best match; 0 if the counts differ."""
    actual_masks, expected_masks = (
        [labels == id_ for id_ in np.unique(labels[labels > 0])] for labels in (actual, expected)
    )
    if len(actual_masks) != len(expected_masks):
        return 0
    return min(max(np.sum(a & e) / np.sum(a | e) for a in actual_masks) for e in expected_masks)
