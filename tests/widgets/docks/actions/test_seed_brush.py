import numpy as np
from napari.utils.key_bindings import KeymapHandler


def press_key(layer, key):
    handler = KeymapHandler()
    handler.keymap_providers = [layer]
    handler.press_key(key)


def test_new_layer_button_and_shortcuts_produce_segmentation(harness):
    harness.viewer.add_image(harness.expected_labels, name="cells")
    harness.widget.brush.new_button.native.click()
    seeds = harness.viewer.layers.selection.active
    assert seeds.mode == "paint"
    seeds.paint((5, 15), seeds.selected_label)
    press_key(seeds, "Q")
    seeds.paint((5, 0), seeds.selected_label)
    press_key(seeds, "R")
    harness.wait_until_idle()
    np.testing.assert_array_equal(
        harness.viewer.layers["cells labels"].data, 2 * (harness.expected_labels == 2)
    )
    selected_labels = []
    for key in "NNQW":
        press_key(seeds, key)
        selected_labels.append(seeds.selected_label)
    assert selected_labels == [3, 3, 1, 3]


def test_user_seeds_have_no_default_background_label(harness):
    _, seeds = harness.add_example_layers()
    harness.run_and_wait()
    np.testing.assert_array_equal(
        harness.viewer.layers["cells labels"].data, harness.expected_labels
    )
    press_key(seeds, "Q")
    assert seeds.selected_label == harness.widget.form.get_control("background").value == 3


def test_background_label_is_stored_per_seeds_layer(harness):
    _, user_seeds = harness.add_example_layers()
    harness.widget.form.get_control("background").value = 2
    harness.widget.brush.new_button.native.click()
    assert harness.widget.form.get_control("background").value == 1
    harness.seeds_box.select_layer(user_seeds)
    assert harness.widget.form.get_control("background").value == 2


def test_label_exceeding_dtype_is_rejected(harness):
    _, seeds = harness.add_example_layers()
    seeds.data[5, 5] = 255
    press_key(seeds, "N")
    assert "cannot hold label 256" in harness.status


def test_selecting_label_keeps_labels_of_existing_points(harness):
    harness.viewer.add_image(harness.expected_labels, name="cells")
    points = harness.viewer.add_points(name="seeds", ndim=2)
    for key, position in [("Q", (5, 0)), ("W", (2, 15)), ("W", (9, 15))]:
        press_key(points, key)
        points.add(position)
    press_key(points, "N")
    assert points.features["label"].tolist() == [1, 2, 2]
    harness.run_and_wait()
    np.testing.assert_array_equal(
        harness.viewer.layers["cells labels"].data, 2 * (harness.expected_labels == 2)
    )
