"""Peer methods that no library offers as one function."""

import numpy as np
import scipy.sparse as sp
from scipy import ndimage
from scipy.sparse.linalg import cg
from skimage import feature, segmentation


def interpolate_signed_distance(labels, slice_indices):
    """Fill between evenly spaced slices along axis 0, without reading the image.

    Distances are clipped to one gap, so that a label tapers toward a slice that lacks it.
    """
    gap = slice_indices[1] - slice_indices[0]
    weights = np.transpose(
        [np.interp(range(len(labels)), slice_indices, row) for row in np.eye(len(slice_indices))]
    )
    filled, max_distance = np.zeros_like(labels), np.zeros(labels.shape)
    for label in np.setdiff1d(labels, 0):
        distances = [
            _compute_signed_distance(mask) if mask.any() else np.full(mask.shape, -gap)
            for mask in labels[slice_indices] == label
        ]
        distance = np.tensordot(weights, np.clip(distances, -gap, gap), 1)
        filled[distance > max_distance] = label
        max_distance = np.maximum(max_distance, distance)
    return filled


def _compute_signed_distance(mask):
    inside, outside = ndimage.distance_transform_edt(mask), ndimage.distance_transform_edt(~mask)
    return np.where(mask, inside - 0.5, 0.5 - outside)


def split_by_watershed(mask):
    distance = ndimage.distance_transform_edt(mask)
    peaks = feature.peak_local_max(distance, min_distance=7, exclude_border=False)
    markers = np.zeros(mask.shape, np.int32)
    markers[*peaks.T] = 1 + np.arange(len(peaks))
    return segmentation.watershed(-distance, markers, mask=mask)


def solve_by_jacobi_cg(matrix, rhs_columns):
    preconditioner = sp.diags_array(1 / matrix.diagonal())
    return [cg(matrix, rhs, M=preconditioner) for rhs in rhs_columns.T]
