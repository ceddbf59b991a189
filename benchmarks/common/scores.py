"""The scores in which the accuracy figures are stated."""

import numpy as np
from skimage.metrics import contingency_table

PHOTO_UNKNOWN_ID = 0
PHOTO_OBJECT_ID = 1
HEART_STRUCTURE_IDS = (2, 3, 4)


def compute_iou(mask, truth):
    """Return the intersection over union of the non-zero pixels of two arrays."""
    intersection, union = np.logical_and(mask, truth), np.logical_or(mask, truth)
    return np.count_nonzero(intersection) / np.count_nonzero(union)


def compute_shape_error(mask, truth):
    return 1 - compute_iou(mask, truth)


def compute_dice_by_label(labels, truth, label_ids):
    """Return the Dice coefficient of each of `label_ids`."""
    ious = np.array([compute_iou(labels == label, truth == label) for label in label_ids])
    return 2 * ious / (1 + ious)


def compute_photo_iou(labels, truth):
    """Return the IoU of a photo's object, ignoring the pixels whose true label is unknown."""
    is_object = (labels == PHOTO_OBJECT_ID) & (truth != PHOTO_UNKNOWN_ID)
    return compute_iou(is_object, truth == PHOTO_OBJECT_ID)


def compute_heart_dice(labels, truth):
    return compute_dice_by_label(labels, truth, HEART_STRUCTURE_IDS).mean()


def compute_covering(labels, truths):
    """Return the mean segmentation covering of `truths` by `labels` (Arbeláez et al. 2011).

    The covering of one true segmentation is the mean over its pixels of the best IoU between
    the pixel's region and any region of `labels`.
    """
    return np.mean([_tabulate_ious(labels, truth).max(axis=1)[truth].mean() for truth in truths])


def compute_object_f1(labels, truth):
    """Return the F1 score of the objects, which match if their IoU exceeds 0.5.

    At that threshold an object has at most one match, so no assignment problem arises.
    """
    match_count = np.count_nonzero(_tabulate_ious(labels, truth)[1:, 1:] > 0.5)
    object_count = sum(np.count_nonzero(np.unique(array)) for array in (labels, truth))
    return 2 * match_count / object_count


def _tabulate_ious(labels, truth):
    """Return the IoU of each pair of ids, with a row for each id of `truth`."""
    intersections = contingency_table(truth, labels).toarray()
    unions = np.add.outer(intersections.sum(axis=1), intersections.sum(axis=0)) - intersections
    return np.divide(intersections, unions, out=np.zeros(unions.shape), where=unions > 0)
