"""Tests of the job that the `split` command and the Split objects dock both run."""

import dask.array
import numpy as np
import pytest
from ellipsoid_phantoms import compute_min_iou, make_ellipsoid_labels, make_touching_ellipses

import napari_laplacian as nl
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.job import Job
from napari_laplacian.jobs.methods.split_objects import SPLIT_OBJECTS
from napari_laplacian.jobs.running import run
from napari_laplacian.jobs.sources import Raster
from napari_laplacian.jobs.split_edit import compute_split_edit, split_object_at

ELLIPSE = make_ellipsoid_labels((30, 70), ((15, 38), (12, 28)))
SIDES = ELLIPSE * np.where(np.arange(70) < 28, 1, 2)
CENTER = (15, 38)
ROTATED = {"rotate": [[0.6, -0.8], [0.8, 0.6]], "translate": (5, -9), "shear": [0.2]}


def make_raster(data, **geometry):
    return Raster(data, Geometry.from_components(data.ndim, **geometry))


def make_job(labels, letters="YX", image=None, **geometry):
    inputs = {} if image is None else {"image": image}
    return Job(SPLIT_OBJECTS, make_raster(labels, **geometry), Axes(letters), inputs)


def apply_edit(labels, edit):
    edited = labels.astype(int)
    edited[*edit.pixels] = labels.max() + edit.part_numbers
    return edited


def test_compute_split_edit_numbers_parts_across_frames():
    merged = np.array([0, 1, 1, 2])[make_touching_ellipses()]
    series = np.stack([merged, merged * 0, merged])
    edited = apply_edit(series, compute_split_edit(make_job(series, "TYX")))
    assert [np.unique(frame).tolist() for frame in edited] == [[0, 1, 2, 3], [0], [0, 1, 2, 4]]
    assert compute_min_iou(edited[2], make_touching_ellipses()) > 0.95


@pytest.mark.parametrize("rgb", [False, True], ids=["gray", "rgb"])
def test_edit_job_and_function_give_same_labels(rgb):
    truth = make_touching_ellipses()
    mask, image = (truth > 0).view(np.uint8), np.eye(4, 3)[truth] if rgb else truth * 50
    job = make_job(mask, image=Raster(image, Geometry.from_components(2), rgb=rgb))
    expected = nl.split_objects(mask, image).labels
    np.testing.assert_array_equal(run(job)["labels"].raster.data, expected)
    np.testing.assert_array_equal(apply_edit(mask, compute_split_edit(job)), expected)


def test_compute_split_edit_is_empty_without_neck():
    assert compute_split_edit(make_job(ELLIPSE)).pixels.shape == (2, 0)


def test_split_object_at_splits_only_clicked_component():
    truth = make_touching_ellipses()
    edit = split_object_at(make_job((truth > 0).view(np.uint8)), (47, 35))
    assert set(truth[*edit.pixels]) == {3}
    assert len(edit.part_numbers) == pytest.approx(np.sum(truth == 3) / 2, rel=0.1)


def test_split_object_at_uses_clicked_frame():
    series, image = np.stack([ELLIPSE, ELLIPSE]), make_raster(np.stack([ELLIPSE, SIDES]))
    edited = apply_edit(series, split_object_at(make_job(series, "TYX", image), (1, *CENTER)))
    np.testing.assert_array_equal(edited[0], ELLIPSE)
    assert compute_min_iou(edited[1], SIDES) > 0.97


@pytest.mark.parametrize(
    ("image", "geometry"),
    [
        (make_raster(SIDES, **ROTATED), ROTATED),
        (make_raster(np.pad(SIDES, (7, 0)), translate=(-7, -7)), {}),
        (make_raster(SIDES.repeat(3, 1), scale=(1, 1 / 3), translate=(0, -1 / 3)), {}),
        (make_raster(dask.array.from_array(np.stack([ELLIPSE, SIDES]))), {}),
        (
            Raster(
                np.stack([ELLIPSE, SIDES, ELLIPSE, ELLIPSE], -1),
                Geometry.from_components(2),
                rgb=True,
            ),
            {},
        ),
        (make_raster(SIDES.astype(np.float16)), {}),
    ],
    ids=["rotated", "translated", "finer", "lazy_channels", "rgba", "float16"],
)
def test_guide_image_is_read_in_world_coordinates(image, geometry):
    edit = split_object_at(make_job(ELLIPSE, image=image, **geometry), CENTER)
    assert compute_min_iou(apply_edit(ELLIPSE, edit), SIDES) > 0.97


def test_guide_image_must_overlap_labels():
    job = make_job(ELLIPSE, image=make_raster(SIDES, translate=(500, 0)))
    with pytest.raises(ValueError, match="does not overlap the labels"):
        compute_split_edit(job)


def test_split_object_at_uses_physical_spacing():
    edit = split_object_at(make_job(ELLIPSE, affine=np.diag([6, 1, 1])), CENTER)
    halves = ELLIPSE * np.where(np.arange(30) < 15, 1, 2)[:, None]
    assert compute_min_iou(apply_edit(ELLIPSE, edit), halves) > 0.85


def test_split_job_enforces_memory_limit_before_reading():
    with pytest.raises(ValueError, match="memory_limit"):
        make_job(dask.array.zeros((4000,) * 3, dtype=np.uint8), "ZYX")
