import threading

import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Shapes, Surface
from napari.utils._proxies import PublicOnlyProxy
from phantoms import add_blur_and_noise, compute_jaccard_distance, draw_crescent, draw_ellipsoid
from qtpy.QtWidgets import QFileDialog

from napari_laplacian.jobs.methods.cl_shape import HINT
from napari_laplacian.jobs.methods.partitioning import CORRECTED_NCUT
from napari_laplacian.jobs.methods.shape_model_store import load_shape_model
from napari_laplacian.shapes import mesh
from napari_laplacian.shapes.model import ShapeModel
from napari_laplacian.widgets.controls.model_selector import get_model_registry
from napari_laplacian.widgets.docks import cl_shape as cl_shape_dock
from napari_laplacian.widgets.docks.cl_shape import CLShapeWidget
from napari_laplacian.widgets.docks.partitioning import NCutWidget
from napari_laplacian.widgets.docks.train_shape import TrainShapeWidget

BRIGHT_OBJECT, FAINT_OBJECT = (draw_ellipsoid((40, 80), (20, x), (12, 10)) for x in (20, 60))
IMAGE = add_blur_and_noise(BRIGHT_OBJECT + 0.4 * FAINT_OBJECT)


@pytest.fixture
def cl_shape_harness(create_harness):
    harness = create_harness(CLShapeWidget)
    harness.viewer.add_image(IMAGE, name="a", scale=(2, 2), translate=(100, 0))
    harness.widget.form.get_control("model_radius").value = "22"
    return harness


def get_labels(harness):
    return harness.viewer.layers["a CL-Shape labels"].data


def test_cl_shape_writes_requested_layers_and_reports_support(cl_shape_harness):
    for name in ("fitted_shape", "vectors", "correction"):
        cl_shape_harness.widget.form.get_control(name).value = True
    cl_shape_harness.run_and_wait()
    cl_shape_harness.run_and_wait()
    assert compute_jaccard_distance(get_labels(cl_shape_harness), BRIGHT_OBJECT) < 0.05
    assert "The image supports this outline" in cl_shape_harness.status
    assert f"{4 * get_labels(cl_shape_harness).sum():,} px²" in cl_shape_harness.status
    assert len(cl_shape_harness.viewer.layers) == 6
    shape = cl_shape_harness.viewer.layers["a fitted shape"]
    assert shape.extent.world == pytest.approx(np.array([[116, 20], [164, 60]]), abs=2)


def test_cl_shape_reports_noise_as_unsupported(cl_shape_harness):
    cl_shape_harness.viewer.layers["a"].data = np.random.default_rng(0).normal(size=IMAGE.shape)
    cl_shape_harness.run_and_wait()
    assert "does not support" in cl_shape_harness.status


def test_edited_fitted_shape_is_kept(cl_shape_harness):
    cl_shape_harness.widget.form.get_control("fitted_shape").value = True
    cl_shape_harness.run_and_wait()
    shape = cl_shape_harness.viewer.layers["a fitted shape"]
    shape.data = edited = [shape.data[0] + 5]
    cl_shape_harness.run_and_wait()
    np.testing.assert_allclose(shape.data, edited, atol=1e-4)
    assert sum(isinstance(layer, Shapes) for layer in cl_shape_harness.viewer.layers) == 2


def test_hint_buttons_select_the_object(cl_shape_harness):
    cl_shape_harness.widget.box_button.native.click()
    cl_shape_harness.viewer.layers.selection.active.add_rectangles([[6, 48], [34, 72]])
    cl_shape_harness.run_and_wait()
    assert compute_jaccard_distance(get_labels(cl_shape_harness), FAINT_OBJECT) < 0.1
    cl_shape_harness.widget.point_button.native.click()
    cl_shape_harness.viewer.layers.selection.active.add([20, 20])
    cl_shape_harness.run_and_wait()
    assert compute_jaccard_distance(get_labels(cl_shape_harness), BRIGHT_OBJECT) < 0.1


def test_commit_gives_each_object_its_own_id(cl_shape_harness):
    cl_shape_harness.widget.point_button.native.click()
    for point in ([20, 20], [20, 60]):
        cl_shape_harness.widget.form.inputs[HINT].box.layer.add(point)
        cl_shape_harness.run_and_wait()
        cl_shape_harness.widget.commit.button.native.click()
        cl_shape_harness.wait_until_idle()
    objects = cl_shape_harness.widget.get_labels_to_save()
    assert objects.name == "a objects"
    assert compute_jaccard_distance(objects.data == 1, BRIGHT_OBJECT) < 0.1
    assert compute_jaccard_distance(objects.data == 2, FAINT_OBJECT) < 0.1


def test_model_registry_outlives_viewer_proxy():
    viewer = ViewerModel()
    get_model_registry(PublicOnlyProxy(viewer)).add_model("bean.npz")
    assert list(get_model_registry(PublicOnlyProxy(viewer)).titles) == ["bean.npz"]


def test_reopened_dock_selects_visible_hint(cl_shape_harness):
    cl_shape_harness.widget.point_button.native.click()
    cl_shape_harness.widget.box_button.native.click()
    assert cl_shape_harness.add_widget(CLShapeWidget).form.input_layers == [
        cl_shape_harness.viewer.layers["hint box"]
    ]


def test_point_hint_replaces_box_of_loaded_recipe(cl_shape_harness):
    corners = {"data": [[6, 48], [34, 72]], "features": {"value": [1, 1]}}
    layer = cl_shape_harness.viewer.add_points(
        **corners, name="hint", scale=(2, 2), translate=(100, 0)
    )
    cl_shape_harness.widget.form.inputs[HINT].assign_layer(layer)
    cl_shape_harness.widget.point_button.native.click()
    cl_shape_harness.viewer.layers.selection.active.add([20, 20])
    cl_shape_harness.run_and_wait()
    assert compute_jaccard_distance(get_labels(cl_shape_harness), BRIGHT_OBJECT) < 0.1


def test_first_iteration_is_previewed_during_second(cl_shape_harness, monkeypatch):
    solver_release_event, post_preview = threading.Event(), cl_shape_dock.post_preview

    def post_and_block(preview):
        post_preview(preview)
        assert solver_release_event.wait(60)

    monkeypatch.setattr(cl_shape_dock, "post_preview", post_and_block)
    cl_shape_harness.widget.request_solve()
    cl_shape_harness.qtbot.waitUntil(
        lambda: len(cl_shape_harness.viewer.layers) == 2, timeout=60_000
    )
    assert cl_shape_harness.widget.runner.is_busy
    assert compute_jaccard_distance(get_labels(cl_shape_harness), BRIGHT_OBJECT) < 0.1
    solver_release_event.set()
    cl_shape_harness.wait_until_idle()
    assert len(cl_shape_harness.viewer.layers) == 2


def test_time_series_gets_outline_per_frame(create_harness):
    harness = create_harness(CLShapeWidget)
    harness.viewer.add_image(np.stack([IMAGE, IMAGE[:, ::-1]]), name="a")
    harness.widget.form.image.axes_edit.value = "TYX"
    harness.widget.form.get_control("model_radius").value = "11"
    harness.widget.form.get_control("fitted_shape").value = True
    harness.run_and_wait()
    centers = [polygon.mean(axis=0) for polygon in harness.viewer.layers["a fitted shape"].data]
    np.testing.assert_allclose(centers, [(0, 20, 20), (1, 20, 59)], atol=1)
    assert "2 of 2 frames" in harness.status


def test_volume_gets_surface_layer(create_harness):
    harness = create_harness(CLShapeWidget)
    expected = draw_ellipsoid((14, 28, 28), (14, 12, 15), 8, spacing=(2, 1, 1))
    harness.viewer.add_image(add_blur_and_noise(expected), name="a", scale=(2, 1, 1))
    harness.widget.form.get_control("model_radius").value = "8"
    harness.widget.form.get_control("fitted_shape").value = True
    harness.run_and_wait()
    surface = harness.viewer.layers["a fitted shape"]
    assert isinstance(surface, Surface)
    assert surface.extent.world.mean(axis=0) == pytest.approx([14, 12, 15], abs=1)


def test_trained_model_is_usable_before_and_after_saving(create_harness, monkeypatch, tmp_path):
    harness = create_harness(TrainShapeWidget)
    harness.viewer.add_labels(
        np.hstack([draw_crescent((50, 30), (25, 12), bend=bend) for bend in (5, 7, 9)])
    )
    harness.run_and_wait()
    assert "3 examples" in harness.status
    view = harness.widget.view
    before = view.axes.patches[-1].xy
    view.sliders[0].value = 2
    assert np.abs(view.axes.patches[-1].xy - before).max() > 0.5

    cl_shape_widget, expected = (
        harness.add_widget(CLShapeWidget),
        draw_crescent((50, 80), (25, 55)),
    )
    harness.viewer.add_image(
        add_blur_and_noise(expected | draw_ellipsoid((50, 80), (25, 20), 12)), name="a"
    )
    cl_shape_widget.request_solve()
    harness.qtbot.waitUntil(lambda: not cl_shape_widget.runner.is_busy, timeout=60_000)
    assert compute_jaccard_distance(get_labels(harness), expected) < 0.15

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "m"), ""))
    harness.widget.save_button.native.click()
    path = str(tmp_path / "m.npz")
    assert cl_shape_widget.form.read_job().settings["model"] == path
    assert cl_shape_widget.form.get_control("model").choices == (None, path)

    other = create_harness(TrainShapeWidget)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (path, ""))
    other.widget.open_button.native.click()
    np.testing.assert_allclose(other.widget.view.axes.patches[-1].xy, before)


@pytest.mark.parametrize("with_image", [False, True])
def test_shapes_from_several_layers_train_one_model_in_world_units(create_harness, with_image):
    harness = create_harness(TrainShapeWidget)
    if with_image:
        harness.viewer.add_image(IMAGE, scale=(2, 2))
    for x in (40, 120):
        if harness.widget.outlines.layer is not None:
            harness.widget.add_button.native.click()
        harness.viewer.add_shapes([[(40, x), (24, 20)]], shape_type="ellipse")
    harness.run_and_wait()
    model = load_shape_model(harness.add_widget(CLShapeWidget).form.get_control("model").value)
    assert "2 examples" in harness.status
    assert (model.appearance is not None) == with_image
    assert mesh.compute_volume(*model.outline()) == pytest.approx(np.pi * 24 * 20, rel=0.12)


def test_polygons_are_paired_with_their_image_slices(create_harness, monkeypatch):
    harness, arguments = create_harness(TrainShapeWidget), []
    model = ShapeModel.ellipse(5)
    monkeypatch.setattr(ShapeModel, "train", lambda *args, **_: arguments.extend(args) or model)
    scan = np.arange(8.0)[:, None, None] * np.ones((20, 20))
    harness.viewer.add_image(scan, scale=(0.7, 0.1, 0.1))
    squares = [[(z, 0.5, 0.5), (z, 0.5, 1.5), (z, 1.5, 1.5), (z, 1.5, 0.5)] for z in (2.1, 2.8)]
    harness.viewer.add_shapes(np.array(squares), shape_type="polygon")
    harness.run_and_wait()
    masks, images, spacing = arguments
    assert [np.unique(image).tolist() for image in images] == [[3], [4]]
    assert [mask.sum() for mask in masks] == pytest.approx([110, 110], abs=12)
    np.testing.assert_allclose(spacing, np.full((2, 2), 0.1))


def test_ncut_dock_runs_corrected_cut(create_harness):
    harness = create_harness(NCutWidget)
    harness.viewer.add_image(add_blur_and_noise(BRIGHT_OBJECT[:, :40]), name="a")
    harness.widget.form.method_box.value = CORRECTED_NCUT
    harness.widget.form.get_control("correction").value = True
    harness.run_and_wait()
    assert (
        compute_jaccard_distance(
            harness.viewer.layers["a NCut labels"].data == 2, BRIGHT_OBJECT[:, :40]
        )
        < 0.05
    )
    assert np.ptp(harness.viewer.layers["a NCut correction"].data) > 0
    assert "with no correction" in harness.status
