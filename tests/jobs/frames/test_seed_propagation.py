import numpy as np
import pytest

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.dirichlet import SEGMENT
from napari_laplacian.jobs.job import Job
from napari_laplacian.jobs.running import run
from napari_laplacian.jobs.sources import Raster


def draw_discs(time):
    """Draw two discs that move 6 pixels per unit of time, in opposite directions."""
    y, x = np.indices((48, 80))
    upper = np.hypot(y - 13, x - 12 - 6 * time) < 8
    lower = np.hypot(y - 35, x - 68 + 6 * time) < 7
    return 7 * upper + 300 * lower


TRUE_LABELS = np.stack([draw_discs(time) for time in range(10)])


def make_seeds(time):
    seeds = np.zeros_like(TRUE_LABELS)
    seeds[time, 13, 12 + 6 * time], seeds[time, 35, 68 - 6 * time] = 7, 300
    seeds[time, [0, 24, -1]] = 1
    return seeds


def segment_time_series(true_labels, seeds, **settings):
    bleaching = np.linspace(1, 0.5, len(true_labels))[:, None, None]
    noise = np.random.default_rng(0).normal(0, 0.04, true_labels.shape)
    image = Raster((true_labels > 0) * bleaching + noise, Geometry.from_components(3))
    inputs = {"seeds": Raster(seeds, image.geometry)}
    job = Job(SEGMENT, image, Axes("TYX"), inputs, settings, carry=True)
    return run(job)["labels"].raster.data


def compute_min_iou(labels, true_labels, label):
    actual, expected = labels == label, true_labels == label
    return np.min((actual & expected).sum((1, 2)) / (actual | expected).sum((1, 2)))


@pytest.mark.parametrize(
    ("seeded_frame", "background"), [(0, 1), (4, 0), (9, 1)], ids=["forward", "both", "backward"]
)
def test_propagation_preserves_ids_of_moving_objects(seeded_frame, background):
    labels = segment_time_series(TRUE_LABELS, make_seeds(seeded_frame), background=background)
    assert compute_min_iou(labels, TRUE_LABELS, 7) > 0.9
    assert compute_min_iou(labels, TRUE_LABELS, 300) > 0.9


def test_propagation_tracks_displacement_of_one_radius():
    true_labels = np.stack([draw_discs(1.5 * time) for time in range(6)])
    labels = segment_time_series(true_labels, make_seeds(0)[:6], background=1)
    assert compute_min_iou(labels, true_labels, 7) > 0.9


def test_propagation_warns_and_drops_label_of_vanished_object():
    true_labels = TRUE_LABELS.copy()
    true_labels[5:][true_labels[5:] == 7] = 0
    with pytest.warns(UserWarning, match="Label 7 was lost in frame 5"):
        labels = segment_time_series(true_labels, make_seeds(0), background=1)
    assert not (labels[5:] == 7).any()
    assert compute_min_iou(labels, true_labels, 300) > 0.9


def test_propagation_adds_label_seeded_in_later_frame():
    true_labels, seeds = TRUE_LABELS.copy(), make_seeds(0)
    true_labels[:, 24:] = TRUE_LABELS[3, 24:]  # stationary, and seeded as background in frame 0
    seeds[0, 35], seeds[3, 33:38, 48:53] = 1, 300
    labels = segment_time_series(true_labels, seeds, background=1)
    assert compute_min_iou(labels, true_labels, 7) > 0.9
    assert compute_min_iou(labels[3:], true_labels[3:], 300) > 0.9
