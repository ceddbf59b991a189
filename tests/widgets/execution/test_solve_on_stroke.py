import numpy as np
import pytest
from scipy import ndimage

import napari_laplacian as nl
from napari_laplacian.api import dirichlet as dirichlet_module
from napari_laplacian.jobs.frames.inputs import MASK
from napari_laplacian.widgets.docks.partitioning import IsoperimetricWidget
from napari_laplacian.widgets.layers.results import ResultLayers


def make_blobs(shape):
    noise = np.random.default_rng(0).normal(size=shape)
    return (ndimage.gaussian_filter(noise, 3) > 0) + 0.05 * noise


def enable_live_mode(harness):
    harness.widget.solver.live.checkbox.value = True
    harness.wait_until_idle()


@pytest.fixture
def seeds(harness):
    harness.viewer.add_image(make_blobs((40, 50)), name="cells")
    seeds = harness.viewer.add_labels(np.zeros((40, 50), np.uint8), name="seeds")
    seeds.brush_size = 3
    seeds.paint((5, 5), 1)
    seeds.paint((30, 40), 2)
    enable_live_mode(harness)
    return seeds


@pytest.fixture
def displayed_labels(monkeypatch):
    """The labels layer's data after each update."""
    updates, show_outputs = [], ResultLayers.show_outputs

    def record_outputs(self, outputs):
        messages = show_outputs(self, outputs)
        if "labels" in outputs:
            updates.append(self.find_layer("labels").data.copy())
        return messages

    monkeypatch.setattr(ResultLayers, "show_outputs", record_outputs)
    return updates


def assert_matches_fresh_solve(harness, seeds, **settings):
    harness.wait_until_idle()
    expected = nl.dirichlet(harness.viewer.layers["cells"].data, seeds, **settings).labels
    np.testing.assert_array_equal(harness.viewer.layers["cells labels"].data, expected)


def test_live_result_follows_each_kind_of_edit(harness, seeds):
    result = harness.viewer.layers["cells labels"]
    for edit in [
        lambda: seeds.paint((30, 10), 3),
        seeds.undo,
        seeds.redo,
        lambda: seeds.fill((30, 10), 4),
        lambda: seeds.paint((30, 10), 0),
        lambda: setattr(seeds, "data", seeds.data[::-1].copy()),
    ]:
        before = result.data.copy()
        edit()
        assert_matches_fresh_solve(harness, seeds.data)
        assert (result.data != before).any()
    assert len(harness.viewer.layers) == 3


def test_live_result_follows_undo_on_hidden_seeds(harness, seeds, qtbot):
    result = harness.viewer.layers["cells labels"]
    seeds.paint((30, 10), 3)
    harness.wait_until_idle()
    seeds.visible = False
    seeds.undo()
    qtbot.waitUntil(lambda: bool(result.data.max() == 2), timeout=60_000)
    assert_matches_fresh_solve(harness, seeds.data)


def test_live_result_follows_in_place_image_arithmetic(harness, seeds):
    harness.viewer.layers["cells"].data *= np.arange(50) < 25
    assert_matches_fresh_solve(harness, seeds.data)


def test_live_result_follows_points_and_settings(harness):
    harness.viewer.add_image(make_blobs((40, 50)), name="cells")
    points = harness.viewer.add_points([[5, 5], [30, 40]], name="seeds")
    enable_live_mode(harness)
    points.add([30, 10])
    seeds = np.zeros((40, 50), int)
    seeds[[5, 30, 30], [5, 40, 10]] = 1, 2, 3
    assert_matches_fresh_solve(harness, seeds)
    harness.widget.form.get_control("beta").value = 0
    assert_matches_fresh_solve(harness, seeds, beta=0)


def test_graph_is_cached_until_image_or_mask_changes(harness, seeds, monkeypatch):
    build_calls, plan_graph = [], dirichlet_module.plan_graph
    monkeypatch.setattr(
        dirichlet_module, "plan_graph", lambda *args: build_calls.append(1) or plan_graph(*args)
    )
    seeds.paint((30, 10), 1)
    assert_matches_fresh_solve(harness, seeds.data)
    assert not build_calls
    harness.viewer.layers["cells"].data = make_blobs((40, 50))[::-1]
    assert_matches_fresh_solve(harness, seeds.data)
    mask = harness.viewer.add_labels(np.ones((40, 50), np.uint8))
    harness.widget.form.inputs[MASK].box.select_layer(mask)
    harness.wait_until_idle()
    mask.paint((20, 25), 0)
    assert_matches_fresh_solve(harness, seeds.data, mask=mask.data)
    assert len(build_calls) == 3


def test_stroke_triggers_one_solve_and_view_changes_none(harness, seeds, displayed_labels):
    seeds.paint((30, 10), 3)
    harness.wait_until_idle()
    seeds.refresh()
    seeds.visible, seeds.visible, seeds.name = False, True, "strokes"
    harness.viewer.dims.transpose()
    harness.widget.form.collapse_button.native.click()
    harness.viewer.add_labels(np.zeros((40, 50), int)).paint((5, 5), 1)
    harness.wait_until_idle()
    preview, final = displayed_labels
    assert np.mean(preview == final) > 0.97


def test_new_stroke_cancels_running_solve(
    harness, seeds, displayed_labels, solver_release_event, qtbot
):
    seeds.paint((30, 10), 3)
    qtbot.waitUntil(lambda: len(displayed_labels) == 1)
    seeds.fill((30, 10), 4)
    qtbot.waitUntil(lambda: len(displayed_labels) == 2)
    solver_release_event.set()
    assert_matches_fresh_solve(harness, seeds.data)
    assert [int(labels.max()) for labels in displayed_labels] == [3, 4, 4]


def test_preview_reads_a_copy_of_the_seeds(harness, seeds, monkeypatch):
    shares_memory, preview = [], dirichlet_module.InteractiveSegmenter.compute_preview

    def record_sharing(self, seed_array, *args):
        shares_memory.append(np.shares_memory(seed_array, seeds.data))
        return preview(self, seed_array, *args)

    monkeypatch.setattr(dirichlet_module.InteractiveSegmenter, "compute_preview", record_sharing)
    seeds.paint((30, 10), 3)
    harness.wait_until_idle()
    assert shares_memory == [False]


def test_undoing_only_object_hides_result(harness, seeds):
    seeds.undo()
    harness.wait_until_idle()
    assert "Only label 1" in harness.status
    assert not harness.viewer.layers["cells labels"].visible
    seeds.redo()
    assert_matches_fresh_solve(harness, seeds.data)
    assert harness.viewer.layers["cells labels"].visible


def test_edited_result_is_kept_and_reported(harness, seeds):
    edited = harness.viewer.layers["cells labels"]
    edited.paint((20, 20), 9)
    edited_data = edited.data.copy()
    harness.wait_until_idle()
    seeds.paint((30, 10), 3)
    harness.wait_until_idle()
    np.testing.assert_array_equal(edited.data, edited_data)
    assert "was kept" in harness.status


@pytest.mark.parametrize("event", ["uncheck", "close_dock", "delete_mask"])
def test_live_mode_ends(harness, seeds, displayed_labels, event):
    harness.widget.form.inputs[MASK].box.select_layer(
        harness.viewer.add_labels(np.ones((40, 50), int), name="m")
    )
    harness.wait_until_idle()
    displayed_labels.clear()
    match event:
        case "uncheck":
            harness.widget.solver.live.checkbox.value = False
        case "close_dock":
            harness.widget.on_closed()
        case "delete_mask":
            harness.viewer.layers.remove("m")
    seeds.paint((30, 10), 3)
    harness.wait_until_idle()
    assert not displayed_labels


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_displayed_slice_is_previewed_first(harness, displayed_labels, axis):
    shape = (56, 60, 64)
    geometry = {"scale": (-1, 1, 1), "translate": (70, 3, 0)}
    distance = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - (20, 30, 35), axis=-1)
    noise = np.random.default_rng(0).normal(0, 0.1, shape)
    image = harness.viewer.add_image((distance < 14) + noise, name="cells", **geometry)
    seeds = np.where(distance < 3, 2, (distance > 25) & (distance < 26)).astype(np.uint8)
    harness.viewer.add_labels(seeds, name="seeds", **geometry)
    harness.viewer.dims.order = np.roll([0, 1, 2], -axis)
    harness.viewer.dims.set_point(range(3), image.data_to_world((22, 31, 33)))
    enable_live_mode(harness)
    assert_matches_fresh_solve(harness, seeds)
    preview, final = (np.moveaxis(labels, axis, 0) for labels in displayed_labels)
    slice_index = (22, 31, 33)[axis]
    assert np.flatnonzero(preview.any(axis=(1, 2))).tolist() == [slice_index]
    assert np.mean(preview[slice_index] == final[slice_index]) > 0.98


def test_preview_is_not_saved_exported_or_committed(
    harness, seeds, displayed_labels, solver_release_event, qtbot
):
    seeds.paint((30, 10), 3)
    qtbot.waitUntil(lambda: len(displayed_labels) == 1)
    harness.widget.runner.cancel_button.native.click()
    widget = harness.widget
    assert (
        "recipe"
        not in widget.solver.get_result_layers(widget.form.image.box.layer)
        .find_layer("labels")
        .metadata
    )
    for button in (widget.save_button, widget.recipes.export_button, widget.commit.button):
        widget.runner.set_status("")
        button.native.click()
        assert "only a preview" in harness.status


def test_least_sure_button_goes_to_ambiguous_object_and_frame(harness):
    time_series = np.zeros((3, 60, 60))
    time_series[..., 30:] = 1
    time_series[2, 40:50, 25:35] = 0.5  # equally similar to both sides
    geometry = {"scale": (1, 2, 2), "translate": (0, 100, 0)}
    harness.viewer.add_image(time_series, axis_labels="tyx", **geometry)
    seeds = np.zeros(time_series.shape, np.uint8)
    seeds[..., 0], seeds[..., -1] = 1, 2
    harness.viewer.add_labels(seeds, name="seeds", **geometry)
    harness.run_and_wait()
    harness.widget.uncertainty_button.native.click()
    assert harness.viewer.dims.point[0] == 2
    np.testing.assert_allclose(harness.viewer.scene.camera.center[-2:], (189, 59), atol=10)


def test_live_mode_works_without_seeds(create_harness):
    harness = create_harness(IsoperimetricWidget)
    image = harness.viewer.add_image(harness.expected_labels)
    harness.widget.form.get_control("n_segments").value = 2
    enable_live_mode(harness)
    image.data = harness.expected_labels[:, ::-1]
    harness.wait_until_idle()
    assert np.flatnonzero(np.diff(harness.viewer.layers[-1].data[0])).tolist() == [11]
