import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from qtpy.QtCore import Qt

from napari_laplacian.jobs.frames.inputs import MASK
from napari_laplacian.widgets.execution import background_saver


def test_run_reports_missing_inputs(harness):
    harness.run_and_wait()
    assert "Open an image" in harness.status
    harness.viewer.add_image(harness.expected_labels)
    harness.run_and_wait()
    assert "Choose a layer for Seeds" in harness.status
    harness.widget.brush.new_button.native.click()
    harness.run_and_wait()
    assert "no seeds" in harness.status
    harness.seeds_box.layer.paint((5, 5), 1)
    harness.run_and_wait()
    assert "Mark an object too" in harness.status
    assert len(harness.viewer.layers) == 2


def test_solver_error_is_reported_and_ends_busy_state(harness, set_pre_solve_hook):
    def raise_error():
        raise RuntimeError("did not converge")

    harness.add_example_layers()
    set_pre_solve_hook(raise_error)
    harness.run_and_wait()
    assert "did not converge" in harness.status
    assert harness.widget.runner.run_button.enabled
    assert len(harness.viewer.layers) == 2


def test_numpy_warning_in_worker_is_reported_on_every_run(harness, set_pre_solve_hook):
    harness.add_example_layers()
    set_pre_solve_hook(lambda: np.log(np.zeros(1)))
    for _ in range(2):
        harness.run_and_wait()
        assert "divide by zero" in harness.status


def test_cancel_adds_no_layer(harness, solver_release_event):
    harness.add_example_layers()
    harness.widget.request_solve()
    harness.widget.runner.cancel_button.native.click()
    solver_release_event.set()
    harness.wait_until_idle()
    assert harness.status == "Canceled."
    assert len(harness.viewer.layers) == 2


@pytest.mark.parametrize("name", ["cells", "seeds", "<b>mask</b>"])
def test_deleting_input_stops_run_and_clears_selection(harness, solver_release_event, name):
    harness.add_example_layers()
    mask_box = harness.widget.form.inputs[MASK].box
    mask_box.select_layer(
        harness.viewer.add_labels(np.ones_like(harness.expected_labels), name="<b>mask</b>")
    )
    box = {"cells": harness.widget.form.image.box, "seeds": harness.seeds_box}.get(name, mask_box)
    harness.widget.request_solve()
    harness.viewer.layers.remove(name)
    solver_release_event.set()
    harness.wait_until_idle()
    assert f"“{name}” was deleted" in harness.status
    assert harness.widget.runner.status_label.native.textFormat() == Qt.TextFormat.PlainText
    assert box.layer is None
    assert len(harness.viewer.layers) == 2


def test_renaming_and_painting_during_run_do_not_affect_result(harness, solver_release_event):
    image, seeds = harness.add_example_layers()
    harness.widget.request_solve()
    image.name, seeds.name = "tissue", "strokes"
    seeds.paint((5, 8), 7)
    solver_release_event.set()
    harness.wait_until_idle()
    np.testing.assert_array_equal(
        harness.viewer.layers["tissue labels"].data, harness.expected_labels
    )
    assert harness.seeds_box.native.currentText() == "strokes"


def test_status_shows_compilation_until_it_ends(harness, qtbot):
    compiled, solved = threading.Event(), threading.Event()

    def compile_slowly(): ...

    @numba.extending.overload(compile_slowly)
    def block_compilation():
        compiled.wait()
        return lambda: None

    def compile_and_solve(progress):
        progress("Solving", 0)
        numba.njit(lambda: compile_slowly())()
        solved.wait()

    harness.widget.runner.start_task(compile_and_solve, lambda _: [])
    try:
        qtbot.waitUntil(lambda: harness.status.startswith("Compiling, first run"), timeout=60_000)
        compiled.set()
        qtbot.waitUntil(lambda: harness.status == "Solving…", timeout=60_000)
    finally:
        compiled.set()
        solved.set()
    harness.wait_until_idle()


def test_save_error_after_dock_closes_becomes_notification(harness, qtbot, monkeypatch):
    notifications, closed = [], threading.Event()
    monkeypatch.setattr(background_saver, "show_error", notifications.append)

    def write_file(progress):
        closed.wait()
        raise OSError("The disk is full.")

    harness.widget.saver.start_save(Path("a.tif"), write_file)
    harness.widget.on_closed()
    closed.set()
    qtbot.waitUntil(
        lambda: notifications == ["a.tif was not saved. The disk is full."], timeout=60_000
    )
