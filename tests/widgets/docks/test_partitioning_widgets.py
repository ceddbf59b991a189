import gc
import os
import subprocess
import sys
import weakref

import npe2
import numpy as np
import pytest
import tifffile
from matplotlib.backend_bases import MouseEvent
from matplotlib.colors import to_hex
from napari.utils.theme import get_theme
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication, QFileDialog, QScrollArea

from napari_laplacian.core.parameters import get_parameters
from napari_laplacian.jobs.methods.partitioning import GROUND, GROUPS
from napari_laplacian.solver.eigen import Eigenproblem
from napari_laplacian.solver.linear import LinearSolver
from napari_laplacian.widgets.docks.partitioning import IsoperimetricWidget, NCutWidget

# Two squares on a background, numbered by decreasing size.
EXPECTED_LABELS = np.ones((30, 40), np.uint8)
EXPECTED_LABELS[4:18, 4:18], EXPECTED_LABELS[16:26, 25:35] = 2, 3
IMAGE = np.float32([0, 0, 100, -100])[EXPECTED_LABELS]


@pytest.fixture(params=[NCutWidget, IsoperimetricWidget])
def harness(request, create_harness):
    return create_harness(request.param)


def get_result_layer(harness):
    return harness.widget.solver.get_result_layers(harness.widget.form.image.box.layer).find_layer(
        "labels"
    )


def partition_image(harness, image, region_count=3, letters=None, **layer_keywords):
    harness.viewer.add_image(image, name="cells", **layer_keywords)
    harness.widget.form.image.axes_edit.value = letters or harness.widget.form.image.axes_edit.value
    harness.widget.form.get_control("n_segments").value = region_count
    harness.run_and_wait()
    return get_result_layer(harness)


def move_slider(harness, slider, *values):
    for value in values:
        getattr(harness.widget.sliders, slider).value = value
    harness.wait_until_idle()


def count_labels_per_frame(frames):
    return [len(np.unique(frame)) for frame in frames]


def assert_same_regions(labels, expected):
    pairs = np.unique(np.stack([labels.ravel(), expected.ravel()]), axis=1)
    assert pairs.shape[1] == len(np.unique(labels)) == len(np.unique(expected))


def test_settings_start_at_function_defaults(harness):
    harness.viewer.add_image(IMAGE)
    settings = harness.widget.form.read_job().settings
    for name, parameter in get_parameters(harness.widget.form.method.api_function).items():
        if name != "max_segments":
            assert settings[name] == parameter.default


def test_automatic_count_matches_function_and_is_reported(harness):
    labels = partition_image(harness, IMAGE, region_count=0).data
    assert harness.widget.form.get_control("n_segments").native.text() == "automatic"
    np.testing.assert_array_equal(
        labels, harness.widget.form.method.api_function(IMAGE, None).labels
    )
    assert f"{labels.max()} regions" in harness.status
    assert harness.widget.sliders.count.value == labels.max()


def test_count_slider_relabels_without_solving(harness, monkeypatch):
    layer = partition_image(harness, IMAGE)
    assert_same_regions(layer.data, EXPECTED_LABELS)
    for solver in (LinearSolver, Eigenproblem):
        monkeypatch.setattr(solver, "__init__", None)
    move_slider(harness, "count", 1, 2, 5)
    assert np.unique(layer.data).tolist() == [1, 2, 3, 4, 5]
    move_slider(harness, "count", 3)
    assert_same_regions(layer.data, EXPECTED_LABELS)
    assert len(harness.viewer.layers) == 2


def test_threshold_slider_cuts_field_at_plot_marker(harness):
    is_ncut = isinstance(harness.widget, NCutWidget)
    harness.widget.form.get_control("eigenvectors" if is_ncut else "potential").value = True
    layer = partition_image(harness, np.random.default_rng(0).random((20, 30)))
    field = harness.viewer.layers[-2].data
    for position in (40, 90):
        move_slider(harness, "threshold", position)
        threshold = harness.widget.sliders.plot.marker.get_xdata()[0]
        assert_same_regions(layer.data, field > np.float32(threshold))
        assert harness.widget.sliders.count.value == 2
    move_slider(harness, "count", 3)
    plot = harness.widget.sliders.plot
    assert plot.marker.get_ydata()[0] == plot.curve.get_ydata().min()


def test_plot_click_selects_threshold(harness):
    layer = partition_image(harness, np.zeros((1, 20)))
    plot = harness.widget.sliders.plot
    plot.canvas.draw()
    thresholds, costs = plot.curve.get_data()
    position = plot.axes.transData.transform((thresholds[4:6].mean(), costs[4]))
    plot.canvas.callbacks.process(
        "button_press_event", MouseEvent("", plot.canvas, *position, button=1)
    )
    harness.wait_until_idle()
    assert plot.marker.get_xdata()[0] == thresholds[4]
    assert layer.data.max() == 2


def test_plot_follows_theme(harness):
    partition_image(harness, IMAGE)
    for theme in ("dark", "light"):
        harness.viewer.theme = theme
        displayed = to_hex(harness.widget.sliders.plot.axes.get_facecolor())
        assert displayed == to_hex(get_theme(theme).background.as_hex())


def test_sliders_keep_a_selection_per_frame(harness):
    layer = partition_image(
        harness, np.array([[IMAGE] * 2] * 3), letters="TCYX", scale=(-2, 1, 1, 1)
    )
    harness.viewer.dims.set_point(0, -4)
    move_slider(harness, "count", 4)
    harness.viewer.dims.set_point(0, 0)
    assert harness.widget.sliders.count.value == 3
    move_slider(harness, "count", 2)
    assert count_labels_per_frame(layer.data) == [2, 3, 4]
    assert layer.data.shape == (3, 1, *IMAGE.shape)
    harness.viewer.dims.set_point(0, -4)
    assert harness.widget.sliders.count.value == 4


def test_slider_keeps_edited_layer_and_does_not_copy_edit(harness):
    edited = partition_image(harness, np.array([IMAGE] * 2), letters="TYX")
    harness.viewer.dims.set_point(0, 0)
    edited.data[1, 0, 0] = 9
    edited_data = edited.data.copy()
    move_slider(harness, "count", 2)
    move_slider(harness, "count", 4)
    assert "was kept" in harness.status
    np.testing.assert_array_equal(edited.data, edited_data)
    assert count_labels_per_frame(get_result_layer(harness).data) == [4, 3]
    assert len(harness.viewer.layers) == 3


def test_slider_keeps_voxel_size_edited_after_run(harness):
    layer = partition_image(harness, IMAGE)
    harness.widget.form.image.voxel_size.value = "2 x 3 um"
    harness.widget.form.image.voxel_size.native.editingFinished.emit()
    move_slider(harness, "count", 2)
    assert (layer.data.max(), *layer.scale) == (2, 2, 3)


def test_deleting_image_during_relabeling_adds_no_layer(harness):
    partition_image(harness, IMAGE)
    harness.widget.sliders.count.value = 2
    harness.viewer.layers.clear()
    harness.wait_until_idle()
    assert not harness.viewer.layers
    assert not harness.widget.sliders.widget.enabled


def test_single_pixel_and_disconnected_image_are_plotted(harness):
    assert partition_image(harness, np.zeros((1, 1)), region_count=1).data.tolist() == [[1]]
    harness.viewer.layers.clear()
    layer = partition_image(harness, np.array([[0, 0, np.nan, 0, 0]]), region_count=2)
    harness.widget.sliders.plot.canvas.draw()
    assert_same_regions(layer.data, np.array([1, 1, 0, 2, 2]))


def test_save_writes_slider_selection(harness, monkeypatch, tmp_path):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "a.tif"), ""))
    partition_image(harness, IMAGE)
    move_slider(harness, "count", 4)
    harness.widget.save_button.native.click()
    harness.wait_until_idle()
    assert np.unique(tifffile.imread(tmp_path / "a.tif")).tolist() == [1, 2, 3, 4]


def test_eigenvector_layers_keep_ndim_and_stale_ones_are_hidden(create_harness):
    harness = create_harness(NCutWidget)
    harness.widget.form.get_control("eigenvectors").value = harness.widget.form.get_control(
        "edge_weights"
    ).value = True
    partition_image(harness, np.array([IMAGE] * 3), scale=(4, 1, 1))
    assert harness.viewer.dims.ndim == 3
    assert {tuple(layer.scale) for layer in harness.viewer.layers} == {(4, 1, 1)}
    harness.widget.form.get_control("n_segments").value = 2
    harness.run_and_wait()
    assert not harness.viewer.layers["cells NCut eigenvector 2"].visible
    displayed = {
        layer.name.removeprefix("cells NCut ") for layer in harness.viewer.layers if layer.visible
    }
    assert displayed == {"cells", "labels", "eigenvector 1", "edge weights"}


def test_docks_keep_separate_result_layers(create_harness):
    harness = create_harness(NCutWidget)
    first = partition_image(harness, IMAGE)
    harness.widget = harness.add_widget(IsoperimetricWidget)
    harness.widget.form.get_control("n_segments").value = 2
    harness.run_and_wait()
    assert count_labels_per_frame([first.data, get_result_layer(harness).data]) == [3, 2]


def test_garbage_collection_does_not_delete_plot_with_pending_draw(create_harness):
    harness = create_harness(NCutWidget)
    partition_image(harness, IMAGE)
    harness.widget.sliders.apply_theme()  # schedules a draw
    canvas_reference = weakref.ref(harness.widget.sliders.plot.canvas)
    harness.widget = None
    del harness
    gc.collect()
    canvas_reference().draw()


def test_painted_groups_update_result_and_keep_brush_active(create_harness):
    harness = create_harness(NCutWidget)
    layer = partition_image(harness, IMAGE, region_count=2)
    harness.widget.groups_button.native.click()
    groups = harness.viewer.layers["groups"]
    groups.data[8:12, 8:12] = groups.data[0] = 1
    harness.run_and_wait()
    assert_same_regions(layer.data, EXPECTED_LABELS == 3)
    assert (harness.viewer.layers.selection.active, groups.mode) == (groups, "paint")
    assert harness.add_widget(NCutWidget).form.inputs[GROUPS].box.layer is groups


def test_ground_point_maps_to_clicked_pixel(create_harness):
    harness = create_harness(IsoperimetricWidget)
    image = harness.viewer.add_image(IMAGE, name="cells", scale=(2, 3), translate=(5, 7), rotate=20)
    harness.widget.ground_button.native.click()
    ground = harness.widget.form.inputs[GROUND].box.layer
    ground.add(ground.world_to_data(image.data_to_world((20, 30))))
    harness.widget.form.get_control("potential").value = True
    harness.run_and_wait()
    potential = harness.viewer.layers["cells isoperimetric potential"].data
    assert np.argwhere(potential == 0).tolist() == [[20, 30]]
    assert ground.mode == "add"


def test_wheel_scrolls_settings_without_changing_values(create_harness):
    widget = create_harness(NCutWidget).widget
    widget.show()
    widget.native.setFixedHeight(250)
    QApplication.processEvents()
    no_buttons = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    wheel_step = QPointF(), QPointF(), QPoint(), QPoint(0, -120)
    beta = widget.form.get_control("beta")
    before = beta.value
    event = QWheelEvent(*wheel_step, *no_buttons, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(beta.native, event)
    assert beta.value == before
    assert widget.native.findChild(QScrollArea).verticalScrollBar().value() > 0


@pytest.mark.skipif(os.environ.get("QT_QPA_PLATFORM") == "offscreen", reason="requires a display")
@pytest.mark.filterwarnings("error:Private attribute access")
def test_docks_fit_small_screen_and_closed_dock_changes_nothing(make_napari_viewer, create_harness):
    npe2.PluginManager.instance().discover()
    harness = create_harness(NCutWidget)
    harness.viewer = make_napari_viewer()
    harness.viewer.add_image(IMAGE)
    for name in ("NCut", "Isoperimetric"):
        dock, harness.widget = harness.viewer.window.add_plugin_dock_widget(
            "napari-laplacian", name
        )
        harness.widget.form.collapse_button.native.click()
        harness.widget.form.get_control("n_segments").value = 3
        harness.run_and_wait()
        assert dock.minimumSizeHint().height() < 450
        harness.widget.sliders.count.value = 2
        harness.close_dock(dock)
        harness.wait_until_idle()
        assert_same_regions(harness.viewer.layers[-1].data, EXPECTED_LABELS)


def test_importing_dock_does_not_import_matplotlib():
    script = "import sys, napari_laplacian.widgets.docks.partitioning\n"
    script += "sys.exit('matplotlib.figure' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
