import re

import numpy as np
import pytest


def type_voxel_size(harness, text):
    harness.widget.form.image.voxel_size.value = text
    harness.widget.form.image.voxel_size.native.editingFinished.emit()


def test_voxel_size_combines_scale_and_affine(harness):
    image = harness.viewer.add_image(harness.expected_labels, affine=np.diag([3, 0.5, 1]))
    assert harness.widget.form.image.voxel_size.value == "3 × 0.5 pixel"
    image.scale = (2, 1)
    assert harness.widget.form.image.voxel_size.value == "6 × 0.5 pixel"


@pytest.mark.parametrize("text", ["2.5 x 0.5 um", "2.5x5e-1um", "2.5 × .5 µm", "2.5, 0.5 um"])
def test_voxel_size_edit_rescales_image_seeds_and_results(harness, text):
    image, seeds = harness.add_example_layers()
    unrelated = harness.viewer.add_image(np.zeros((5, 5)))
    harness.run_and_wait()
    type_voxel_size(harness, text)
    for layer in (image, seeds, harness.viewer.layers["cells labels"]):
        assert layer.scale.tolist() == [2.5, 0.5]
        assert list(map(str, layer.units)) == ["micrometer"] * 2
    assert unrelated.scale.tolist() == [1, 1]


def test_voxel_size_edit_keeps_points_on_their_pixels(harness):
    image = harness.viewer.add_image(harness.expected_labels, translate=(10, 0))
    points = harness.viewer.add_points([[7, 3]], scale=(2, 2), name="seeds")
    type_voxel_size(harness, "3, 5")
    assert image.world_to_data(points.data_to_world((7, 3))) == pytest.approx((4, 6))


@pytest.mark.parametrize(
    "text", ["", "1", "0 x 1", "-1 x 1", "nan x 1", "0,5", "big", "1 x 1 x 1", "1 x 1 ells("]
)
def test_invalid_voxel_size_is_rejected(harness, text):
    image, _ = harness.add_example_layers()
    type_voxel_size(harness, text)
    harness.run_and_wait()
    assert re.match("Voxel size must be|unit must be", harness.status)
    assert image.scale.tolist() == [1, 1]


def test_voxel_size_edit_keeps_displayed_slice(harness):
    harness.viewer.add_image(np.zeros((20, 8, 8)))
    harness.viewer.dims.set_current_step(0, 7)
    type_voxel_size(harness, "0.25 x 1 x 1")
    assert harness.viewer.dims.current_step[0] == 7


def test_voxel_size_edit_rescales_2d_seeds_of_volume(harness):
    harness.viewer.add_image(np.stack([harness.expected_labels] * 3))
    seeds = harness.viewer.add_labels(harness.seeds, name="seeds")
    type_voxel_size(harness, "4 x 2 x 3")
    assert seeds.scale.tolist() == [2, 3]


def test_new_image_is_selected_only_if_its_shape_differs(harness):
    harness.viewer.add_image(np.zeros((5, 5)))
    subject = harness.viewer.add_image(harness.expected_labels)
    harness.viewer.add_image(harness.seeds)
    assert harness.widget.form.image.box.layer is subject


def test_time_axis_makes_frames_independent(harness):
    harness.viewer.add_image(np.stack([harness.expected_labels] * 2), name="series")
    harness.viewer.add_labels(np.stack([harness.seeds, 0 * harness.seeds]), name="seeds")
    harness.widget.form.image.axes_edit.value = "tyx"
    harness.run_and_wait()
    assert "1 of 2 frames" in harness.status
    assert not harness.viewer.layers["series labels"].data[1].any()


@pytest.mark.parametrize(("rotate", "is_reported"), [((0, 5, 0), True), ((0, 0, 0), False)])
@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")  # from napari
def test_oblique_volume_is_reported(harness, rotate, is_reported):
    harness.viewer.add_image(np.zeros((6, 6, 6)), rotate=rotate)
    harness.widget.brush.new_button.native.click()
    assert ("is oblique" in harness.status) == is_reported


def test_layer_combo_box_keeps_order_with_duplicate_names(harness):
    first, _ = harness.add_example_layers()
    harness.viewer.add_image(harness.expected_labels, name="second")
    first.name = "(none)"
    box = harness.widget.form.image.box
    assert [box.native.itemText(index) for index in range(3)] == ["(none)", "(none)", "second"]
    assert box.layer is first
    harness.viewer.layers.remove(first)
    assert box.layer is None
