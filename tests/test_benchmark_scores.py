import numpy as np
import pytest

from benchmarks.common import scores


def test_compute_shape_error_is_one_minus_iou():
    assert scores.compute_shape_error([0, 2, 5, 0], [0, 0, 1, 1]) == pytest.approx(2 / 3)


def test_compute_photo_iou_ignores_unknown_pixels():
    assert scores.compute_photo_iou(np.array([1, 1, 1, 2]), np.array([1, 0, 2, 2])) == 0.5


def test_compute_dice_by_label():
    dice = scores.compute_dice_by_label(np.array([1, 1, 2, 2]), np.array([1, 2, 2, 2]), [1, 2])
    assert dice == pytest.approx([2 / 3, 4 / 5])


def test_compute_covering_weights_true_regions_by_size():
    labels, truths = np.array([1, 1, 2, 2]), np.array([[1, 2, 2, 2], [3, 3, 1, 1]])
    assert scores.compute_covering(labels, truths) == pytest.approx((5 / 8 + 1) / 2)


def test_compute_object_f1_matches_objects_above_half_iou():
    labels, truth = np.array([4, 4, 4, 0, 7, 0]), np.array([1, 1, 2, 0, 3, 3])
    assert scores.compute_object_f1(labels, truth) == pytest.approx(2 / 5)
