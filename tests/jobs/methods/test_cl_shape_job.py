from dataclasses import replace

import numpy as np
import pytest
from phantoms import add_blur_and_noise, compute_jaccard_distance, draw_ellipsoid

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.job import Job
from napari_laplacian.jobs.methods.cl_shape import (
    FIND_SHAPE,
    FITTED_SHAPE,
    REFINE_MASK,
)
from napari_laplacian.jobs.methods.shape_model_store import store_unsaved_model
from napari_laplacian.jobs.methods.shape_training import TrainingSource, train_shape_model
from napari_laplacian.jobs.running import run
from napari_laplacian.jobs.sources import PointSet, Raster
from napari_laplacian.shapes.model import ShapeModel

HIGH_CONTRAST, LOW_CONTRAST = (draw_ellipsoid((40, 80), (20, x), (12, 10)) for x in (20, 66))
IMAGE = add_blur_and_noise(HIGH_CONTRAST + 0.4 * LOW_CONTRAST)


def make_raster(data):
    return Raster(data, Geometry.from_components(data.ndim))


def run_cl_shape(method=FIND_SHAPE, image=IMAGE, axes="YX", inputs=(), **settings):
    job = Job(method, make_raster(image), Axes(axes), dict(inputs), settings)
    return {name: output.raster.data for name, output in run(job).items()}


def test_model_setting_accepts_path_or_unsaved_name(tmp_path):
    small_object = draw_ellipsoid((40, 80), (20, 62), 5)
    image, model = add_blur_and_noise(HIGH_CONTRAST | small_object), ShapeModel.ellipse(5)
    model.save(path := str(tmp_path / "small.npz"))
    for name in (path, store_unsaved_model(model)):
        labels = run_cl_shape(image=image, model=name)["labels"]
        assert compute_jaccard_distance(labels, small_object) < 0.2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no such.npz", "cannot be read"),
        ("unsaved model 1", "no longer exists"),
        (None, "is 3-D and"),
    ],
    ids=["missing_file", "unsaved_in_another_process", "wrong_ndim"],
)
def test_model_setting_rejects_unusable_model(name, message):
    with pytest.raises(ValueError, match=message):
        run_cl_shape(model=name or store_unsaved_model(ShapeModel.ellipsoid(5)))


@pytest.mark.parametrize(
    ("points", "ids"),
    [([(20, 20), (20, 66)], None), ([(5, 5), (35, 35), (5, 52), (35, 90)], np.array([1, 1, 2, 2]))],
    ids=["points", "boxes"],
)
def test_last_hint_selects_object(points, ids):
    hint = PointSet(np.array(points, float), Geometry.from_components(2), ids)
    labels = run_cl_shape(inputs={"hint": hint}, model_radius=11.0)["labels"]
    assert compute_jaccard_distance(labels, LOW_CONTRAST) < 0.1


def test_planar_box_hint_selects_object_in_volume():
    high_contrast, low_contrast = (draw_ellipsoid((20, 24, 48), (10, 12, x), 7) for x in (12, 36))
    hint = PointSet(
        np.array([(10.0, 3, 27), (10, 21, 45)]), Geometry.from_components(3), np.array([1, 1])
    )
    outputs = run_cl_shape(
        FIND_SHAPE,
        add_blur_and_noise(high_contrast + 0.5 * low_contrast),
        "ZYX",
        {"hint": hint},
        model_radius=7,
    )
    assert compute_jaccard_distance(outputs["labels"], low_contrast) < 0.15


def test_iteration_callback_receives_each_result():
    results = []
    method = replace(FIND_SHAPE, iteration_callback=lambda result, outputs: results.append(result))
    outputs = run_cl_shape(
        method, model_radius=11, burn_maps=True, fitted_shape=True, correction=True
    )
    assert method == FIND_SHAPE
    assert len(results) >= 2
    for result in results:
        np.testing.assert_array_equal(outputs[f"burn map {result.iteration}"], result.burn_map)
    np.testing.assert_array_equal(outputs["correction"], results[-1].correction)
    assert outputs[FITTED_SHAPE].sum() == pytest.approx(np.pi * 120, rel=0.1)


def test_refine_mask_treats_all_ids_as_foreground():
    rough_mask = np.roll(HIGH_CONTRAST, 2, 0) * np.where(np.arange(80) < 20, 1, 9)
    labels = run_cl_shape(REFINE_MASK, inputs={"guide": make_raster(rough_mask)})["labels"]
    assert compute_jaccard_distance(labels, HIGH_CONTRAST) < 0.05


def test_box_hint_outside_image_is_ignored_with_warning():
    hint = PointSet(np.array([(5.0, 90), (35, 120)]), Geometry.from_components(2), np.array([1, 1]))
    with pytest.warns(UserWarning, match="outside the image"):
        labels = run_cl_shape(inputs={"hint": hint}, model_radius=11)["labels"]
    assert compute_jaccard_distance(labels, HIGH_CONTRAST) < 0.05


@pytest.mark.parametrize("with_image", [False, True], ids=["masks_only", "with_images"])
def test_trained_model_converts_units(with_image):
    def make_scaled_raster(data, step, unit):
        return Raster(data, Geometry.from_components(2, scale=(step, step), units=[unit] * 2))

    image = make_scaled_raster(IMAGE, 0.004, "micrometer") if with_image else None
    model = store_unsaved_model(
        train_shape_model(
            [TrainingSource("a", make_scaled_raster(HIGH_CONTRAST, 0.004, "micrometer"), image)]
        ).model
    )
    shifted_image = np.roll(add_blur_and_noise(HIGH_CONTRAST), 30, axis=1)
    for size in [(4e-6, "millimeter"), (4, "nanometer")]:
        outputs = run(
            Job(
                FIND_SHAPE,
                make_scaled_raster(shifted_image, *size),
                Axes("YX"),
                settings={"model": model},
            )
        )
        expected = np.roll(HIGH_CONTRAST, 30, axis=1)
        assert compute_jaccard_distance(outputs["labels"].raster.data, expected) < 0.1


def test_model_radius_uses_image_unit():
    image = Raster(IMAGE, Geometry.from_components(2, scale=(2, 2), units=["micrometer"] * 2))
    outputs = run(Job(FIND_SHAPE, image, Axes("YX"), settings={"model_radius": 22.0}))
    assert compute_jaccard_distance(outputs["labels"].raster.data, HIGH_CONTRAST) < 0.1
