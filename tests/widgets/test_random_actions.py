"""Random user actions in a real window, most of them without waiting for the result."""

import gc
import os
import re
import threading
import weakref

import numpy as np
import pytest
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication
from scipy import ndimage

import napari_laplacian as nl
from napari_laplacian.widgets.docks.dirichlet import DirichletWidget
from napari_laplacian.widgets.execution.task_runner import TaskRunner

SHAPE = (40, 48)
EXPECTED_ERRORS = re.compile("no seeds on the image|Only label|Press Run")
ACTION_WEIGHTS = {
    "paint_stroke": 30,
    "undo_stroke": 14,
    "redo_stroke": 7,
    "click_cancel": 8,
    "click_run": 4,
    "toggle_live": 4,
    "toggle_setting": 3,
    "toggle_seeds_visibility": 3,
    "rename_random_layer": 3,
    "click_least_sure": 2,
    "remove_random_layer": 2,
    "close_dock": 1,
    "check_result": 10,
}


class SimulatedUser:
    """Performs the actions in `ACTION_WEIGHTS`.

    `expects_live_result` is False from Cancel until the next stroke.
    """

    def __init__(self, harness, seed):
        self.harness, self.viewer, self.rng = harness, harness.viewer, np.random.default_rng(seed)
        self.dock = self.image = self.seeds = None
        self.expects_live_result, self.live_check_count, self.removed_references = False, 0, []
        self.viewer.add_points(ndim=len(SHAPE), name="notes")
        self.restore_dock_and_inputs()

    @property
    def widget(self):
        return self.harness.widget

    @property
    def result(self):
        return self.widget.solver.get_result_layers(self.image).find_layer("labels")

    def perform_actions(self, count):
        probabilities = np.array([*ACTION_WEIGHTS.values()]) / sum(ACTION_WEIGHTS.values())
        for action in self.rng.choice([*ACTION_WEIGHTS], count, p=probabilities):
            getattr(self, action)()
            self.wait_random_delay()
            self.restore_dock_and_inputs()

    def wait_random_delay(self):
        self.harness.qtbot.wait(int(self.rng.choice([0, 0, 5, 15])))

    def restore_dock_and_inputs(self):
        if None not in (self.dock, self.image, self.seeds):
            return
        if self.image is None:
            noise = self.rng.normal(size=SHAPE)
            pixels = (ndimage.gaussian_filter(noise, 3) > 0) + 0.05 * noise
            self.image = self.viewer.add_image(pixels)
        if self.seeds is None:
            self.seeds = self.viewer.add_labels(np.zeros(SHAPE, np.uint8))
            self.seeds.brush_size = 3
        if self.dock is None:
            self.harness.widget = DirichletWidget(self.harness.viewer_proxy)
            self.dock = self.viewer.window.add_dock_widget(self.widget, name="Dirichlet")
        self.widget.form.image.box.select_layer(self.image)
        self.harness.seeds_box.select_layer(self.seeds)
        self.widget.solver.live.checkbox.value = self.expects_live_result = True

    def paint_stroke(self):
        previous, label = self.seeds.data.copy(), int(self.rng.integers(4))
        self.viewer.layers.selection.active = self.seeds
        with self.seeds.block_history():
            for position in self.rng.integers(SHAPE, size=(2, len(SHAPE))):
                self.seeds.paint(position, label)
                self.wait_random_delay()
        self.expects_live_result |= (self.seeds.data != previous).any()

    def undo_stroke(self):
        self.viewer.layers.selection.active = self.seeds
        self.seeds.undo()

    def redo_stroke(self):
        self.viewer.layers.selection.active = self.seeds
        self.seeds.redo()

    def click_cancel(self):
        self.widget.runner.cancel_button.native.click()
        self.expects_live_result = False

    def click_run(self):
        self.widget.runner.run_button.native.click()

    def click_least_sure(self):
        self.widget.uncertainty_button.native.click()

    def toggle_live(self):
        self.widget.solver.live.checkbox.native.click()
        self.expects_live_result = True

    def toggle_setting(self):
        self.widget.form.get_control("appearance").native.click()

    def toggle_seeds_visibility(self):
        self.seeds.visible = not self.seeds.visible

    def choose_random_layer(self):
        return self.viewer.layers[int(self.rng.integers(1, len(self.viewer.layers)))]

    def rename_random_layer(self):
        self.choose_random_layer().name = f"layer {self.rng.integers(3)}"

    def remove_random_layer(self):
        layer = self.choose_random_layer()
        self.expects_live_result &= layer is not self.result
        self.remove_layer(layer)

    def remove_layer(self, layer):
        self.removed_references.append(weakref.ref(layer.data))
        self.viewer.layers.remove(layer)
        self.image = None if layer is self.image else self.image
        self.seeds = None if layer is self.seeds else self.seeds

    def close_dock(self):
        self.removed_references.append(weakref.ref(self.widget))
        self.harness.close_dock(self.dock)
        self.dock = None

    def check_result(self):
        self.harness.wait_until_idle()
        is_live = self.expects_live_result and self.widget.solver.live.checkbox.value
        if not is_live:
            self.harness.run_and_wait()
        self.live_check_count += is_live
        self.expects_live_result = True
        self.harness.qtbot.waitUntil(lambda: self.assert_result_is_current(is_live), timeout=60_000)

    def assert_result_is_current(self, is_live):
        if len(np.unique(self.seeds.data[self.seeds.data != 0])) < 2:
            assert not (is_live and self.result and self.result.visible)
            return
        appearance = self.widget.form.get_control("appearance").value
        expected = nl.dirichlet(self.image.data, self.seeds.data, appearance=appearance)
        assert self.result is not None
        assert self.result.visible
        np.testing.assert_array_equal(self.result.data, expected.labels)

    def clear_layers(self):
        while len(self.viewer.layers) > 1:
            self.remove_layer(self.viewer.layers[-1])
        self.harness.wait_until_idle()

    def list_leaked_types(self):
        for _ in range(3):  # each pass may free Qt objects that refer to others
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            gc.collect()
        return [type(ref()).__name__ for ref in self.removed_references if ref() is not None]

    def close_and_count_resources(self):
        self.clear_layers()
        assert not self.list_leaked_types()
        self.close_dock()
        assert not self.list_leaked_types()
        groups = (self.viewer.events, self.viewer.dims.events, self.viewer.layers.events)
        emitters = [emitter for group in groups for emitter in (group, *group.emitters.values())]
        thread_names = [thread.name for thread in threading.enumerate()]
        return {
            "threads": sum(not name.startswith("laplacian_") for name in thread_names),
            "Qt widgets": len(QApplication.allWidgets()),
            "listeners": sum(len(emitter.callbacks) for emitter in emitters),
        }


@pytest.fixture
def reported_errors(monkeypatch):
    errors, set_status = set(), TaskRunner.set_status

    def record_status(self, text, *, is_warning=False):
        if is_warning:
            errors.add(text)
        set_status(self, text, is_warning=is_warning)

    monkeypatch.setattr(TaskRunner, "set_status", record_status)
    return errors


@pytest.mark.skipif(os.environ.get("QT_QPA_PLATFORM") == "offscreen", reason="needs a display")
def test_random_actions_give_correct_results_without_leaks(
    make_napari_viewer, harness, reported_errors
):
    harness.viewer = make_napari_viewer()
    user = SimulatedUser(harness, seed=0)
    user.perform_actions(20)
    before = user.close_and_count_resources()
    user.restore_dock_and_inputs()
    user.perform_actions(500)
    user.check_result()
    after = user.close_and_count_resources()
    assert user.live_check_count > 10
    assert not [error for error in reported_errors if not EXPECTED_ERRORS.search(error)]
    assert all(after[name] <= before[name] for name in before), (before, after)
