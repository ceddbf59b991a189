import threading
from pathlib import Path

import numpy as np
import pytest
import zarr
from large_volume import BALL, IMAGE, LOW_MEMORY_LIMIT, SEEDS, compute_dice
from napari.layers import Layer, Surface
from qtpy.QtWidgets import QFileDialog
from typer.testing import CliRunner

from napari_laplacian.cli import app
from napari_laplacian.core import label_arrays
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import Stored, read_image, write_image
from napari_laplacian.jobs.recipes import saving
from napari_laplacian.multiscale.level_labels import LevelLabels
from napari_laplacian.widgets.contributions import reader
from napari_laplacian.widgets.controls import file_dialogs
from napari_laplacian.widgets.controls.region_selector import Scope
from napari_laplacian.widgets.docks.cl_shape import CLShapeWidget
from napari_laplacian.widgets.docks.dirichlet import DirichletWidget
from napari_laplacian.widgets.docks.partitioning import NCutWidget
from napari_laplacian.widgets.layers import annotation_layer
from napari_laplacian.widgets.layers.roles import is_preview


@pytest.fixture(autouse=True)
def large_volume_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module in (label_arrays, saving):
        monkeypatch.setattr(module, "MAX_DENSE_PIXELS", 1000)
    monkeypatch.setattr(file_dialogs, "update_save_history", lambda path: None)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *args: (Path(args[2]).name, ""))
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: ("ball.toml", ""))
    write_image("ball.ome.zarr", Stored(IMAGE, Geometry.from_components(3, scale=(2, 2, 2))))


def open_volume(harness):
    harness.viewer.add_layer(Layer.create(*reader.get_reader("ball.ome.zarr")("ball.ome.zarr")[0]))
    harness.widget.form.get_control("memory_limit").value = LOW_MEMORY_LIMIT


def paint_seeds(harness):
    open_volume(harness)
    harness.widget.brush.new_button.native.click()
    seeds = harness.seeds_box.layer
    seeds.data_setitem(np.nonzero(SEEDS), SEEDS[SEEDS > 0])
    return seeds


def click_and_wait(harness, button):
    button.native.click()
    harness.wait_until_idle()


def test_hierarchical_result_is_lazy_pyramid_that_saves_and_exports(harness):
    assert isinstance(paint_seeds(harness).data, zarr.Array)
    harness.run_and_wait()
    result = harness.viewer.layers["ball labels"]
    assert result.multiscale
    assert "hierarchical route" in harness.status
    assert compute_dice(result.data[0], BALL) > 0.99
    click_and_wait(harness, harness.widget.save_button)
    assert harness.status == "Saved ball labels.ome.zarr."
    np.testing.assert_array_equal(read_image("ball labels.ome.zarr").data, result.data[0])
    click_and_wait(harness, harness.widget.recipes.export_button)
    row = Path("ball labels.csv").read_text().splitlines()[1]
    assert row.startswith(f"2,{np.count_nonzero(np.asarray(result.data[0]))},")
    click_and_wait(harness, harness.widget.uncertainty_button)
    assert "least sure" in harness.status
    click_and_wait(harness, harness.widget.commit.button)
    assert "too large to commit" in harness.status
    harness.widget.form.image.scope.value = Scope.SLICE
    harness.viewer.dims.set_current_step(0, 15)
    harness.run_and_wait()
    assert "“ball labels” was kept" in harness.status


def test_displaying_slice_reads_only_that_slice(harness, monkeypatch):
    paint_seeds(harness)
    harness.run_and_wait()
    depths, read_window = [], LevelLabels.read_window

    def record_read(level_labels, window):
        depths.append(window[0].stop - window[0].start)
        return read_window(level_labels, window)

    monkeypatch.setattr(LevelLabels, "read_window", record_read)
    harness.viewer.dims.set_current_step(0, 3)
    assert set(depths) == {1}


def test_coarse_labels_are_displayed_as_preview(harness, qtbot, monkeypatch):
    paint_seeds(harness)
    release_event, run = threading.Event(), harness.widget.solver.session.run_job

    def run_and_block(job, progress, show):
        return run(job, progress, lambda coarse: (show(coarse), release_event.wait()))

    monkeypatch.setattr(harness.widget.solver.session, "run_job", run_and_block)
    harness.widget.request_solve()
    try:
        qtbot.waitUntil(lambda: "ball labels" in harness.viewer.layers, timeout=100_000)
        result = harness.viewer.layers["ball labels"]
        assert is_preview(result)
        assert 0.8 < compute_dice(result.data[0], BALL) < 0.99
    finally:
        release_event.set()
    harness.wait_until_idle()
    assert not is_preview(result)
    assert compute_dice(result.data[0], BALL) > 0.99


def test_live_mode_updates_one_layer_after_stroke_and_undo(harness):
    seeds = paint_seeds(harness)
    harness.widget.solver.live.checkbox.value = True
    harness.wait_until_idle()
    result = harness.viewer.layers["ball labels"]
    seeds.paint((30, 2, 45), 7)
    harness.wait_until_idle()
    assert result.data[0][30, 2, 45] == 7
    seeds.undo()
    harness.wait_until_idle()
    assert result.data[0][30, 2, 45] == 0
    assert "0 bricks solved" in harness.status
    assert len(harness.viewer.layers) == 3


def test_changing_route_replaces_result_layer(harness):
    paint_seeds(harness)
    for limit, multiscale in [("1GB", False), (LOW_MEMORY_LIMIT, True), ("1GB", False)]:
        harness.widget.form.get_control("memory_limit").value = limit
        harness.run_and_wait()
        results = [layer for layer in harness.viewer.layers if "labels" in layer.name]
        assert [layer.multiscale for layer in results] == [multiscale]
    click_and_wait(harness, harness.widget.commit.button)
    assert compute_dice(harness.viewer.layers["ball objects"].data, BALL) > 0.99
    assert harness.seeds_box.layer.data.nchunks_initialized == 0


def test_recipe_restores_sparse_seeds_and_route(harness, create_harness):
    paint_seeds(harness)
    harness.run_and_wait()
    labels = np.asarray(harness.viewer.layers["ball labels"].data[0])
    click_and_wait(harness, harness.widget.recipes.save_button)
    assert 'route = "hierarchical"' in Path("ball.toml").read_text()
    CliRunner().invoke(app, ["run", "ball.toml", "ball.ome.zarr", "-o", "out"])
    np.testing.assert_array_equal(read_image("out/ball-labels.ome.zarr").data, labels)

    other_harness = create_harness(DirichletWidget)
    open_volume(other_harness)
    click_and_wait(other_harness, other_harness.widget.recipes.load_button)
    assert other_harness.widget.form.image.route.value == "hierarchical"
    np.testing.assert_array_equal(other_harness.viewer.layers["ball labels"].data[0], labels)
    other_harness.seeds_box.layer.paint((1, 1, 1), 300)
    assert other_harness.seeds_box.layer.data[1, 1, 1] == 300


def test_hierarchical_cut_reports_unavailable_sliders(create_harness):
    harness = create_harness(NCutWidget)
    open_volume(harness)
    harness.widget.form.get_control("n_segments").value = 2
    harness.run_and_wait()
    labels = np.asarray(harness.viewer.layers["ball NCut labels"].data[0])
    assert compute_dice(labels == labels[15, 21, 18], BALL) > 0.98
    assert "sliders do not" in harness.status


def test_hierarchical_cl_shape_aligns_fitted_shape(create_harness):
    harness = create_harness(CLShapeWidget)
    open_volume(harness)
    harness.widget.form.get_control("model_radius").value = "20"
    harness.widget.form.get_control("fitted_shape").value = True
    harness.run_and_wait()
    assert "hierarchical route" in harness.status
    assert compute_dice(harness.viewer.layers["ball CL-Shape labels"].data[0], BALL) > 0.98
    (surface,) = [layer for layer in harness.viewer.layers if isinstance(layer, Surface)]
    assert surface.extent.world.mean(axis=0) == pytest.approx([30, 42, 36], abs=2)


def test_large_seeds_layer_is_not_read_in_3d_view(harness, monkeypatch):
    monkeypatch.setattr(annotation_layer, "_MAX_PIXELS_IN_3D", 1000)
    seeds, read_sizes = paint_seeds(harness), []
    get_item = zarr.Array.__getitem__

    def record_read(array, key):
        block = get_item(array, key)
        read_sizes.append(block.size * (array is seeds.data))
        return block

    monkeypatch.setattr(zarr.Array, "__getitem__", record_read)
    harness.viewer.dims.ndisplay = 3
    assert not seeds.visible
    harness.viewer.dims.ndisplay = 2
    assert (seeds.visible, seeds.as_layer_data_tuple()[2]) == (True, "labels")
    assert 0 < max(read_sizes) < SEEDS.size


def test_background_save_survives_run_and_can_be_canceled(harness):
    harness.add_example_layers()
    release_event, saver = threading.Event(), harness.widget.saver
    for is_canceled, expected_status in [(False, "Saved a.tif."), (True, "a.tif was not saved.")]:
        release_event.clear()
        saver.start_save(
            Path("a.tif"), lambda progress: (release_event.wait(), progress("Saving", 1))
        )
        harness.widget.request_solve()
        harness.qtbot.waitUntil(lambda: not harness.widget.runner.is_busy, timeout=100_000)
        if is_canceled:
            saver.cancel_button.native.click()
        release_event.set()
        harness.wait_until_idle()
        assert harness.status == expected_status
