import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QFileDialog

from napari_laplacian.jobs.frames.inputs import MASK

GEOMETRY = {
    "scale": (2, -3),
    "translate": (5, 7),
    "rotate": 30,
    "shear": (0.2,),
    "affine": [[1, 0.1, 4], [0, 2, 1], [0, 0, 1]],
    "units": ("um", "um"),
    "axis_labels": ("row", "column"),
}


def test_new_layers_inherit_geometry_and_nifti_header(harness):
    image, _ = harness.add_example_layers(**GEOMETRY)
    image.metadata.update(nifti="header", other="unrelated")
    for name in ("confidence", "probability", "edge_weights"):
        harness.widget.form.get_control(name).value = True
    harness.run_and_wait()
    harness.widget.brush.new_button.native.click()
    new_layers = [layer for layer in harness.viewer.layers if layer.name not in ("cells", "seeds")]
    assert len(new_layers) == 5
    for layer in new_layers:
        assert layer.data.shape == image.data.shape
        for name in ("scale", "translate", "rotate", "shear"):
            np.testing.assert_array_equal(getattr(layer, name), getattr(image, name))
        np.testing.assert_array_equal(layer.affine.affine_matrix, GEOMETRY["affine"])
        assert (layer.units, layer.axis_labels) == (image.units, image.axis_labels)
        assert layer.metadata["nifti"] == "header"
        assert "other" not in layer.metadata
    np.testing.assert_array_equal(
        harness.viewer.layers["cells probability"].data > 0.5, harness.expected_labels == 2
    )


def test_show_outputs_preserves_layer_order_and_active_tool(harness):
    _, seeds = harness.add_example_layers()
    seeds.mode = "paint"
    harness.widget.form.get_control("confidence").value = True
    harness.run_and_wait()
    names = [layer.name for layer in harness.viewer.layers]
    assert names == ["cells", "cells confidence", "cells labels", "seeds"]
    assert harness.viewer.layers.selection.active is seeds
    assert seeds.mode == "paint"


def test_second_run_updates_layer_and_promotes_dtype(harness):
    _, seeds = harness.add_example_layers()
    harness.run_and_wait()
    result = harness.viewer.layers["cells labels"]
    seeds.data = seeds.data.astype(int) * 300
    harness.run_and_wait()
    assert len(harness.viewer.layers) == 3
    np.testing.assert_array_equal(result.data, harness.expected_labels.astype(int) * 300)


@pytest.mark.parametrize("action", ["paint", "write", "rename", "use_as_mask"])
def test_modified_result_is_not_overwritten(harness, action):
    _, seeds = harness.add_example_layers()
    harness.run_and_wait()
    result = harness.viewer.layers["cells labels"]
    match action:
        case "paint":
            result.paint((5, 5), 9)
        case "write":
            result.data[0, 0] = 9
        case "rename":
            result.name = "first try"
        case "use_as_mask":
            harness.widget.form.inputs[MASK].box.select_layer(result)
    modified_data = result.data.copy()
    seeds.data = seeds.data * 2
    harness.run_and_wait()
    assert "was kept" in harness.status
    harness.run_and_wait()
    np.testing.assert_array_equal(result.data, modified_data)
    assert len(harness.viewer.layers) == 4
    assert (
        sum(
            np.array_equal(layer.data, harness.expected_labels * 2)
            for layer in harness.viewer.layers
        )
        == 1
    )


def test_other_seeds_layer_gets_separate_result(harness):
    harness.add_example_layers()
    harness.run_and_wait()
    harness.seeds_box.select_layer(harness.viewer.add_labels(harness.seeds * 3))
    harness.run_and_wait()
    np.testing.assert_array_equal(
        harness.viewer.layers["cells labels"].data, harness.expected_labels
    )
    np.testing.assert_array_equal(
        harness.viewer.layers["cells labels [1]"].data, harness.expected_labels * 3
    )


def test_save_writes_result_rather_than_active_layer(harness, monkeypatch, tmp_path):
    path = tmp_path / "out.tif"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
    _, seeds = harness.add_example_layers()
    harness.widget.save_button.native.click()
    harness.wait_until_idle()
    assert "Press Run" in harness.status
    harness.widget.form.get_control("background").value = 1
    harness.run_and_wait()
    harness.widget.save_button.native.click()
    harness.wait_until_idle()
    np.testing.assert_array_equal(tifffile.imread(path), 2 * (harness.expected_labels == 2))
    assert harness.viewer.layers.selection.active is seeds


def test_update_clears_undo_history(harness):
    harness.add_example_layers()
    harness.run_and_wait()
    result = harness.viewer.layers["cells labels"]
    result.paint((5, 5), 9)
    result.undo()
    harness.run_and_wait()
    result.redo()
    assert len(harness.viewer.layers) == 3
    np.testing.assert_array_equal(result.data, harness.expected_labels)


def test_result_spans_inner_channel_axis(harness):
    depth = np.arange(1, 7).reshape(6, 1, 1)
    harness.viewer.add_image(
        np.stack([harness.expected_labels + 0 * depth] * 2, axis=1), name="stack"
    )
    harness.widget.brush.new_button.native.click()
    harness.seeds_box.layer.data[:, 0] = harness.seeds * depth
    harness.run_and_wait()
    result = harness.viewer.layers["stack labels"]
    for channel in (0, 1):
        harness.viewer.dims.set_point((0, 1), (4, channel))
        assert result.get_value((4, channel, 3, 15), world=True) == 10


def test_multiscale_image_is_solved_at_level_0(harness):
    harness.viewer.add_image(
        [harness.expected_labels, harness.expected_labels[::2, ::2]], name="cells"
    )
    harness.viewer.add_labels(harness.seeds, name="seeds")
    harness.run_and_wait()
    np.testing.assert_array_equal(
        harness.viewer.layers["cells labels"].data, harness.expected_labels
    )


def test_volume_outputs_have_image_shape_and_smallest_dtype(harness):
    harness.viewer.add_image(np.stack([harness.expected_labels] * 4), name="cells", rgb=False)
    harness.viewer.add_labels(np.stack([harness.seeds] * 4).astype(np.int64), name="seeds")
    harness.widget.form.get_control("probability").value = True
    harness.run_and_wait()
    assert harness.viewer.layers["cells probability"].data.shape == (4, 12, 16)
    assert harness.viewer.dims.ndim == 3
    assert harness.viewer.layers["cells labels"].data.dtype == np.uint8
