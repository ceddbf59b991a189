import functools
import threading
from types import SimpleNamespace
from unittest import mock

import dask.array
import numpy as np
import pytest
from ellipsoid_phantoms import compute_min_iou, make_ellipsoid_labels, make_touching_ellipses
from qtpy.QtWidgets import QFileDialog

from napari_laplacian import split_objects
from napari_laplacian.jobs.methods import split_objects as job_module
from napari_laplacian.widgets.docks.split_objects import IDLE, MERGE, SPLIT, SplitWidget

LEFT, RIGHT, ISOLATED = (16, 18), (18, 42), (47, 35)


class SplitHarness:
    """The dock on a viewer with a merged pair of objects, id 5, and an isolated object, id 9."""

    def __init__(self, harness):
        self.viewer, self.widget = harness.viewer, harness.widget
        self.wait_until_idle = harness.wait_until_idle
        self.initial_labels = np.array([0, 5, 5, 9], np.uint8)[make_touching_ellipses()]
        self.viewer.add_image(make_touching_ellipses())
        self.layer = self.viewer.add_labels(self.initial_labels.copy(), name="cells")

    @property
    def status(self):
        return self.widget.runner.status_label.value

    def get_ids(self):
        return [int(self.layer.data[pixel]) for pixel in (LEFT, RIGHT, ISOLATED)]

    def split_all(self):
        self.widget.runner.run_button.native.click()
        self.wait_until_idle()

    def click_pixel(self, mode, pixel, drag_distance=0, **view):
        self.widget.click_mode.value = mode
        event = SimpleNamespace(type="mouse_press", button=1, modifiers=(), pos=np.zeros(2))
        vars(event).update({"dims_displayed": [0, 1], **view})
        event.position = self.layer.data_to_world(pixel)
        for callback in self.viewer.mouse_drag_callbacks:
            if callback.__module__.startswith("napari_laplacian"):
                steps = callback(self.viewer, event)
                next(steps)
                event.type, event.pos = "mouse_move", np.full(2, drag_distance)
                next(steps)
                event.type = "mouse_release"
                next(steps, None)
        self.wait_until_idle()


@pytest.fixture
def dock(create_harness):
    return SplitHarness(create_harness(SplitWidget))


def run_during_split(dock, action):
    """Split all objects, calling `action` after the labels are read and before the result."""
    started, released = threading.Event(), threading.Event()

    def split_when_released(*args, **kwargs):
        started.set()
        released.wait(30)
        return split_objects(*args, **kwargs)

    functools.update_wrapper(split_when_released, split_objects)  # its signature declares settings
    with mock.patch.object(job_module, "split_objects", split_when_released):
        dock.widget.split_all()
        assert started.wait(30)
        action()
        released.set()
        dock.wait_until_idle()


def test_split_all_writes_only_changed_pixels_as_one_undo_step(dock, monkeypatch):
    written, write = [], type(dock.layer).data_setitem
    monkeypatch.setattr(
        type(dock.layer), "data_setitem", lambda *args: (written.append(args[2]), write(*args))
    )
    dock.split_all()
    assert dock.get_ids() == [5, 10, 9]
    assert compute_min_iou(dock.layer.data, make_touching_ellipses()) > 0.95
    assert [len(ids) for ids in written] == [np.sum(dock.layer.data != dock.initial_labels)]
    dock.widget.undo_button.native.click()
    assert np.array_equal(dock.layer.data, dock.initial_labels)


def test_click_splits_convex_object_on_transformed_layer(dock):
    for layer in dock.viewer.layers:
        layer.scale, layer.translate, layer.rotate = (-2, 2), (100, 7), 30
    dock.click_pixel(SPLIT, ISOLATED)
    assert set(dock.layer.data[make_touching_ellipses() == 3]) == {9, 10}
    assert np.array_equal(
        dock.layer.data[make_touching_ellipses() != 3],
        dock.initial_labels[make_touching_ellipses() != 3],
    )


def test_drag_idle_click_background_click_and_paint_mode_do_not_edit(dock):
    dock.click_pixel(IDLE, LEFT)
    dock.click_pixel(SPLIT, LEFT, drag_distance=20)
    for outside in [(0, 0), (-44, -52), (500, 0)]:
        dock.click_pixel(SPLIT, outside)
        assert "no object" in dock.status
    dock.layer.mode = "paint"
    dock.click_pixel(SPLIT, LEFT)
    assert np.array_equal(dock.layer.data, dock.initial_labels)


def test_merge_is_one_undo_step(dock):
    dock.split_all()
    dock.click_pixel(MERGE, RIGHT)
    assert dock.get_ids() == [5, 10, 9]
    dock.click_pixel(MERGE, LEFT)
    assert np.array_equal(
        dock.layer.data, np.where(dock.initial_labels == 5, 10, dock.initial_labels)
    )
    dock.layer.undo()
    assert dock.get_ids() == [5, 10, 9]


def test_click_in_3d_view_selects_nearest_object(dock):
    dock.viewer.layers.clear()
    balls = make_ellipsoid_labels((40, 20, 20), ((9, 10, 10), 7), ((29, 10, 10), 7))
    dock.layer = dock.viewer.add_labels(balls.copy())
    dock.viewer.dims.ndisplay = 3
    dock.click_pixel(
        SPLIT, (20, 10, 10), dims_displayed=[0, 1, 2], view_direction=np.array([-1, 0, 0])
    )
    assert set(balls[dock.layer.data == 3]) == {2}


def test_split_promotes_uint8_layer_and_keeps_undo_history(dock):
    dock.layer.fill(ISOLATED, 255)
    dock.split_all()
    assert dock.get_ids() == [5, 256, 255]
    assert "uint16" in dock.status
    dock.layer.undo()
    assert dock.get_ids() == [5, 5, 255]
    dock.layer.undo()
    assert dock.get_ids() == [5, 5, 9]


def test_split_loads_lazy_labels(dock):
    dock.layer.data = dask.array.from_array(dock.initial_labels)
    dock.split_all()
    assert dock.get_ids() == [5, 10, 9]
    assert "copy in memory" in dock.status


def test_split_preserves_concurrent_painting_and_skips_its_id(dock):
    run_during_split(dock, lambda: dock.layer.data_setitem((np.array([18]), np.array([50])), 10))
    assert dock.layer.data[18, 50] == 10
    assert dock.get_ids() == [5, 11, 9]


def test_split_is_discarded_if_data_is_replaced(dock):
    run_during_split(dock, lambda: setattr(dock.layer, "data", dock.initial_labels.copy()))
    assert dock.get_ids() == [5, 5, 9]
    assert "replaced" in dock.status


def test_deleting_layer_cancels_split_and_clears_selection(dock):
    other = dock.viewer.add_labels(dock.initial_labels.copy())
    run_during_split(dock, lambda: dock.viewer.layers.remove(dock.layer))
    assert "deleted" in dock.status
    dock.split_all()
    assert "Choose a Labels layer" in dock.status
    assert dock.get_ids() == [5, 5, 9]
    assert np.array_equal(other.data, dock.initial_labels)


def test_closed_dock_ignores_clicks(dock):
    dock.widget.on_closed()
    dock.click_pixel(SPLIT, LEFT)
    assert dock.get_ids() == [5, 5, 9]


def test_export_writes_sizes_and_does_not_overwrite(dock, monkeypatch, tmp_path):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "sizes"), ""))
    dock.split_all()
    dock.widget.export_button.native.click()
    dock.wait_until_idle()
    table = np.loadtxt(tmp_path / "sizes.csv", delimiter=",", skiprows=1, encoding="utf-8")
    assert table[:, :2].tolist() == [
        [label_id, np.sum(dock.layer.data == label_id)] for label_id in sorted(dock.get_ids())
    ]
    dock.widget.export_button.native.click()
    dock.wait_until_idle()
    assert dock.status.startswith(f"{tmp_path / 'sizes.csv'} exists")


def test_split_all_treats_label_channels_as_frames(dock):
    dock.viewer.layers.clear()
    labels = np.stack([dock.initial_labels] * 2)
    layer = dock.viewer.add_labels(labels, axis_labels=("c", "y", "x"))
    dock.split_all()
    assert layer.data[:, *RIGHT].tolist() == [10, 11]
