from unittest.mock import Mock

import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QFileDialog

from napari_laplacian.widgets.docks.dirichlet import DirichletWidget
from napari_laplacian.widgets.docks.split_objects import SplitWidget


@pytest.fixture
def seeds(harness):
    _, seeds = harness.add_example_layers(scale=(2, 3))
    harness.widget.form.get_control("background").value = 1
    return seeds


def commit_and_wait(harness):
    harness.widget.commit.button.native.click()
    harness.wait_until_idle()


def test_commit_accumulates_objects(harness, seeds):
    harness.widget.solver.live.checkbox.value = True
    commit_and_wait(harness)  # waits for the result
    objects = harness.viewer.layers["cells objects"]
    assert not seeds.data.any()
    assert "Added 1 object to" in harness.status
    assert harness.viewer.layers.selection.active is seeds
    seeds.data = harness.seeds[:, ::-1].copy()
    commit_and_wait(harness)
    np.testing.assert_array_equal(objects.data, np.where(harness.expected_labels == 2, 2, 3))
    np.testing.assert_array_equal(objects.scale, (2, 3))


def test_commit_skips_labeled_pixels_and_is_one_undo_step(harness, seeds):
    before = np.zeros_like(harness.expected_labels)
    before[:3] = 2
    target = harness.viewer.add_labels(before.copy(), scale=(2, 3))
    harness.widget.commit.target.select_layer(target)
    harness.run_and_wait()
    commit_and_wait(harness)
    np.testing.assert_array_equal(
        target.data, np.where(before, 2, 3 * (harness.expected_labels == 2))
    )
    assert "36 pixels stay" in harness.status
    target.undo()
    seeds.undo()
    np.testing.assert_array_equal(target.data, before)
    np.testing.assert_array_equal(seeds.data, harness.seeds)


def test_commit_promotes_dtype_and_resamples_to_target(harness, seeds):
    seeds.data = np.where(harness.seeds == 2, 300, harness.seeds.astype(int))
    target = harness.viewer.add_labels(
        np.zeros((24, 16), np.uint8), scale=(1, 3), translate=(-0.5, 0)
    )
    harness.widget.commit.target.select_layer(target)
    harness.widget.clear_strokes_checkbox.value = False
    harness.run_and_wait()
    commit_and_wait(harness)
    np.testing.assert_array_equal(
        target.data, 300 * (harness.expected_labels == 2).repeat(2, axis=0)
    )
    assert seeds.data.any()
    harness.run_and_wait()
    commit_and_wait(harness)
    assert "nothing that" in harness.status


def test_commit_rejects_missing_result_and_invalid_target(harness, seeds):
    commit_and_wait(harness)
    assert "Press Run" in harness.status
    harness.run_and_wait()
    for layer in (seeds, harness.viewer.layers["cells labels"]):
        harness.widget.commit.target.select_layer(layer)
        commit_and_wait(harness)
        assert f"“{layer.name}” is a result or an input" in harness.status
    np.testing.assert_array_equal(seeds.data, harness.seeds)


def test_commit_selects_next_label_and_save_writes_target(harness, seeds, monkeypatch, tmp_path):
    target = harness.viewer.add_labels(7 * (harness.seeds == 1).astype(np.uint8), scale=(2, 3))
    harness.widget.commit.target.select_layer(target)
    harness.run_and_wait()
    assert "Label 2: 864 px²" in harness.status
    harness.widget.brush.background_button.native.click()
    commit_and_wait(harness)
    assert (seeds.selected_label, seeds.mode) == (3, "paint")
    for button, name in [
        (harness.widget.save_button, "out.tif"),
        (harness.widget.recipes.export_button, "out.csv"),
    ]:
        monkeypatch.setattr(
            QFileDialog, "getSaveFileName", Mock(return_value=(str(tmp_path / name), ""))
        )
        button.native.click()
        harness.wait_until_idle()
    assert np.unique(tifffile.imread(tmp_path / "out.tif")).tolist() == [0, 2, 7]
    assert (tmp_path / "out.csv").read_text().splitlines()[-1].startswith("7,12,")
    commit_and_wait(harness)
    assert "no labels yet" in harness.status


def test_commit_target_is_restored_per_image_in_new_widgets(harness, seeds):
    harness.run_and_wait()
    commit_and_wait(harness)
    objects, split = harness.viewer.layers["cells objects"], harness.add_widget(SplitWidget)
    reopened = harness.add_widget(DirichletWidget)
    assert reopened.commit.target.layer is split.objects.box.layer is objects
    reopened.form.image.box.select_layer(harness.viewer.add_image(harness.expected_labels))
    assert reopened.commit.target.layer is None
    reopened.form.image.box.select_layer(harness.viewer.layers["cells"])
    assert reopened.commit.target.layer is objects


def test_commit_promotes_dtype_of_hidden_layer_after_axis_roll(harness):
    image = np.repeat(harness.expected_labels[None], 3, axis=0)
    harness.viewer.add_image(image, name="cells")
    seeds = harness.viewer.add_labels(harness.seeds * np.ones_like(image), name="seeds")
    target = harness.viewer.add_labels(np.zeros_like(image))
    target.data[0, 0, 0] = 255
    target.data[0, 0, 1] = 2
    harness.widget.form.get_control("background").value = 1
    harness.widget.commit.target.select_layer(target)
    target.visible = seeds.visible = False
    harness.viewer.dims.roll()
    harness.run_and_wait()
    harness.widget.commit.button.native.click()
    harness.wait_until_idle()
    assert harness.status.startswith("Done. Added 1 object")
    assert (target.data[image == 2] == 256).all()
    assert not seeds.data.any()
