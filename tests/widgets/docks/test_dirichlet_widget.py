import os

import npe2
import numpy as np
import pytest
from napari.components import ViewerModel

import napari_laplacian as nl
from napari_laplacian.core.parameters import get_parameters
from napari_laplacian.jobs.methods.interpolation import INTERPOLATE_VALUES, SMOOTH, VALUES
from napari_laplacian.widgets.docks.dirichlet import DirichletWidget

requires_display = pytest.mark.skipif(
    os.environ.get("QT_QPA_PLATFORM") == "offscreen", reason="napari's window requires a display"
)


@pytest.fixture(autouse=True)
def discovered_plugins():
    npe2.PluginManager.instance().discover()


def test_settings_start_at_function_defaults(harness):
    harness.add_example_layers()
    settings = harness.widget.form.read_job().settings
    for name, parameter in get_parameters(nl.dirichlet).items():
        assert settings[name] == parameter.default


def test_settings_reach_the_solver(harness):
    harness.add_example_layers()
    harness.widget.form.get_control("beta").value = 0
    harness.widget.form.get_control("appearance").value = False
    harness.run_and_wait()
    assert harness.viewer.layers["cells labels"].data[0].tolist() == [1] * 8 + [2] * 8
    harness.widget.form.get_control("memory_limit").value = "1kB"
    harness.run_and_wait()
    assert "raise the memory limit" in harness.status


def test_opening_sample_selects_its_image_and_seeds(harness):
    harness.add_example_layers()
    image, seeds = harness.viewer.open_sample("napari-laplacian", "nuclei_2d")
    harness.run_and_wait()
    labels = harness.viewer.layers[f"{image.name} labels"].data
    is_seed = seeds.data > 0
    np.testing.assert_array_equal(
        labels[is_seed], np.where(seeds.data == 1, 0, seeds.data)[is_seed]
    )


def test_existing_layers_are_preselected(qtbot):
    viewer = ViewerModel()
    image, seeds = viewer.open_sample("napari-laplacian", "nuclei_2d")
    job = DirichletWidget(viewer).form.read_job()
    assert job.image.data is image.data
    np.testing.assert_array_equal(job.inputs["seeds"].data, seeds.data)
    assert job.settings["background"] == 1


def test_integer_image_is_accepted_as_seeds(harness):
    harness.viewer.add_image(harness.expected_labels, name="cells")
    harness.seeds_box.select_layer(harness.viewer.add_image(harness.seeds))
    harness.run_and_wait()
    np.testing.assert_array_equal(
        harness.viewer.layers["cells labels"].data, harness.expected_labels
    )


def test_interpolation_reads_current_feature_column(harness):
    harness.viewer.add_image(harness.expected_labels, name="cells")
    points = harness.viewer.add_points([[5, 0], [5, 15]], features={"a": [1, 2], "pH": [0.0, 0.0]})
    harness.widget.form.method_box.value = INTERPOLATE_VALUES
    harness.widget.form.inputs[VALUES].box.select_layer(points)
    harness.widget.form.inputs[VALUES].column.value = "pH"
    points.features["pH"] = [6.5, 7.5]
    harness.run_and_wait()
    interpolated = harness.viewer.layers["cells interpolated"].data
    np.testing.assert_allclose(interpolated, harness.expected_labels + 5.5, atol=0.3)


def test_smoothing_keeps_rgb_and_dtype(harness):
    photo = np.dstack(
        [
            harness.expected_labels * 100,
            harness.expected_labels * 20,
            255 // harness.expected_labels,
        ]
    )
    harness.viewer.add_image(photo, rgb=True, name="photo")
    harness.widget.form.method_box.value = SMOOTH
    harness.run_and_wait()
    smoothed = harness.viewer.layers["photo smoothed"]
    assert smoothed.rgb
    assert smoothed.data.dtype == np.uint8
    np.testing.assert_allclose(smoothed.data.astype(int), photo, atol=3)


@requires_display
@pytest.mark.filterwarnings("error:Private attribute access")
def test_closed_dock_adds_no_layer_and_reopened_dock_works(
    make_napari_viewer, harness, solver_release_event
):
    harness.viewer = make_napari_viewer()
    _, seeds = harness.add_example_layers()
    dock, harness.widget = harness.viewer.window.add_plugin_dock_widget(
        "napari-laplacian", "Dirichlet"
    )
    harness.widget.request_solve()
    harness.close_dock(dock)
    solver_release_event.set()
    harness.wait_until_idle()
    assert len(harness.viewer.layers) == 2
    assert not any(seeds.keymap.values())

    _, harness.widget = harness.viewer.window.add_plugin_dock_widget(
        "napari-laplacian", "Dirichlet"
    )
    harness.widget.brush.object_button.native.click()
    for _ in range(2):
        harness.run_and_wait()
    assert [layer.name for layer in harness.viewer.layers] == ["cells", "cells labels", "seeds"]
    np.testing.assert_array_equal(
        harness.viewer.layers["cells labels"].data, harness.expected_labels
    )


def test_deleting_image_replaces_status(harness):
    image, _ = harness.add_example_layers()
    harness.run_and_wait()
    harness.viewer.layers.remove(image)
    assert harness.status == "“cells” was deleted, and is no longer used."


def test_export_button_is_visible_only_for_label_methods(harness):
    method_names = []
    for method in harness.widget.form.method_box.choices:
        harness.widget.form.method_box.value = method
        method_names += [method.name] * (not harness.widget.recipes.export_button.native.isHidden())
    assert method_names == ["Segment", "Fill between slices"]
