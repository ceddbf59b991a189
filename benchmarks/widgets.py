"""Every widget from Run to its layer, compared with the bare function on the same input.

With a display, or under scripts/with-display.sh, the times include napari's window. Under Mesa's
software renderer napari can crash after layers are deleted. QT_QPA_PLATFORM=offscreen avoids that.
"""

import os
import warnings
from functools import partial

import napari
import numpy as np
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication

import napari_laplacian as nl
from napari_laplacian.jobs.methods.slice_interpolation import FILL_SLICES, SLICES
from napari_laplacian.widgets.docks.cl_shape import CLShapeWidget
from napari_laplacian.widgets.docks.dirichlet import DirichletWidget
from napari_laplacian.widgets.docks.graph_filter import GraphFilterWidget
from napari_laplacian.widgets.docks.partitioning import IsoperimetricWidget, NCutWidget
from napari_laplacian.widgets.docks.space_variant import SpaceVariantWidget
from napari_laplacian.widgets.docks.split_objects import SplitWidget
from napari_laplacian.widgets.docks.train_shape import TrainShapeWidget
from napari_laplacian.widgets.execution.worker import active_workers

from .common.event_loop import time_until_idle
from .common.measurement import time_once
from .common.runner import format_shape, print_table, run_benchmarks
from .common.workloads import WorkloadFactory

# A case is a widget's name, the image shape, and a label count if the widget takes one.
LABEL_COUNTS = (2, 8, 100)
SMALL_CASES = [
    *[(name, (64, 64), n) for name in ("dirichlet", "ncut", "isoperimetric") for n in LABEL_COUNTS],
    *[("fill_slices", (16, 64, 64), n) for n in LABEL_COUNTS],
    *[(name, (64, 64)) for name in ("cl_shape", "train", "split", "graph_filter", "retina")],
]
LARGE_CASES = [
    ("dirichlet", (4096, 4096), 2),
    ("dirichlet", (256, 256, 256), 2),
    *[("dirichlet", (1024, 1024), n) for n in LABEL_COUNTS],
    *[(name, (512, 512), n) for name in ("ncut", "isoperimetric") for n in LABEL_COUNTS],
    *[("fill_slices", (96, 96, 96), n) for n in LABEL_COUNTS],
    *[(name, (256, 256)) for name in ("cl_shape", "train")],
    *[(name, (1024, 1024)) for name in ("split", "graph_filter", "retina")],
]


class ViewerHarness:
    """A viewer with one widget. Each `open_*` method returns the equivalent function call."""

    def __init__(self):
        self.application = QApplication.instance() or QApplication([])
        self.has_window = os.environ.get("QT_QPA_PLATFORM") != "offscreen"
        self.viewer = napari.Viewer() if self.has_window else ViewerModel()
        self.viewer.add_points()  # never removed, so that no welcome screen is drawn between cases
        self.widget = self.dock = None

    def close(self):
        if self.has_window:
            self.viewer.close()

    def wait_for_workers(self):
        time_until_idle(self._is_busy)

    def time_action(self, action):
        """Return the seconds until the widget is idle, and the longest pause of the event loop."""
        return time_until_idle(self._is_busy, action)

    def time_run(self):
        times = self.time_action(self.widget.runner.run_button.native.click)
        if not (status := self.widget.runner.status_label.value).startswith("Done"):
            raise RuntimeError(f"The run failed with the status {status!r}.")
        return times

    def open_dirichlet(self, factory, count):
        call = factory.prepare_dirichlet(count).call
        self._open_widget(DirichletWidget, factory.image, seeds=call.args[1])
        return call

    def open_fill_slices(self, factory, count):
        image, labels, _ = factory.prepare_fill_slices(count).call.args
        self._open_widget(DirichletWidget, image, slices=labels)
        self.widget.form.method_box.value = FILL_SLICES
        self.widget.form.inputs[SLICES].box.select_layer(self.viewer.layers["slices"])
        return partial(nl.fill_slices, image, labels, axis=None)

    def open_ncut(self, factory, count):
        return self._open_cut_widget(NCutWidget, nl.ncut, factory.image, count)

    def open_isoperimetric(self, factory, count):
        return self._open_cut_widget(IsoperimetricWidget, nl.isoperimetric, factory.image, count)

    def open_cl_shape(self, factory):
        radius = min(40, factory.shape[0] / 4)
        self._open_widget(CLShapeWidget, factory.image)
        self.widget.form.get_control("model_radius").value = str(radius)
        return partial(nl.cl_shape, factory.image, nl.ShapeModel.ellipse(radius))

    def open_train(self, factory):
        call = factory.prepare_train().call
        outlines = sum(np.uint8(label) * mask for label, mask in enumerate(call.args[0], start=1))
        self._open_widget(TrainShapeWidget, factory.image, outlines=outlines)
        return call

    def open_split(self, factory):
        call = factory.prepare_split_objects().call
        mask, image = call.args
        self._open_widget(SplitWidget, image, mask=mask.astype(np.uint16))
        return call

    def open_graph_filter(self, factory):
        self._open_widget(GraphFilterWidget, factory.image)
        return factory.prepare_graph_filter().call

    def open_retina(self, factory):
        """Build the retina outside the timed call, since the widget caches it."""
        image, n_nodes = factory.image, min(6400, factory.image.size // 8)
        self._open_widget(SpaceVariantWidget, image)
        self.widget.form.get_control("n_nodes").value = n_nodes
        retina = nl.retina(image.shape, n_nodes)
        return lambda: (retina.draw(retina.look(image), image.shape), retina.cells(image.shape))

    def _open_cut_widget(self, widget_class, function, image, count):
        """The widget prepares extra regions for its slider, so the function call does too."""
        self._open_widget(widget_class, image)
        self.widget.form.get_control("n_segments").value = count
        max_segments = self.widget.form.get_control("max_segments").value
        return partial(function, image, count, max_segments=max_segments)

    def _open_widget(self, widget_class, image, **label_layers):
        if self.dock is not None:
            self.viewer.window.remove_dock_widget(self.dock)
        elif self.widget is not None:
            self.widget.on_closed()
        del self.viewer.layers[1:]
        self.viewer.add_image(image, name="image", rgb=False)
        for name, labels in label_layers.items():
            self.viewer.add_labels(labels.copy(), name=name)
        self.viewer.reset_view()
        self.widget = widget_class(self.viewer)
        if self.has_window:
            self.dock = self.viewer.window.add_dock_widget(self.widget)
        self.wait_for_workers()

    def _is_busy(self):
        return self.widget.runner.is_busy or bool(active_workers)


def benchmark_small(data_directory):
    _compare_widgets(data_directory, SMALL_CASES)


def benchmark_large(data_directory):
    _compare_widgets(data_directory, LARGE_CASES)


def benchmark_actions(data_directory):
    harness, times = ViewerHarness(), {}
    harness.open_dirichlet(WorkloadFactory(data_directory, (128, 128, 128)), 2)
    harness.time_run()
    times["Least sure, 128³"] = harness.time_action(harness.widget.uncertainty_button.native.click)
    times["Commit, 128³"] = harness.time_action(harness.widget.commit.button.native.click)

    harness.open_ncut(WorkloadFactory(data_directory, (512, 512)), 2)
    harness.time_run()
    move_slider = partial(setattr, harness.widget.sliders.count, "value", 4)
    times["Count slider, 512²"] = harness.time_action(move_slider)

    harness.open_cl_shape(WorkloadFactory(data_directory, (64, 64)))
    harness.time_run()
    harness.widget.form.get_control("fitted_shape").value = True
    times["CL-Shape with its first fitted shape, 64²"] = harness.time_run()
    rows = [[action, *figures] for action, figures in times.items()]
    print_table("Seconds for the actions after a run", ["action", "time", "max pause"], rows)
    harness.close()


def _compare_widgets(data_directory, cases):
    harness, rows = ViewerHarness(), []
    for name, shape, *arguments in cases:
        call = getattr(harness, f"open_{name}")(WorkloadFactory(data_directory, shape), *arguments)
        harness.wait_for_workers()  # the widget's warm-up compiles most of the kernels
        function_times = []
        while len(function_times) < 2 and sum(function_times) < 2:
            with warnings.catch_warnings(action="ignore"):
                function_times.append(time_once(call)[0])
        first_seconds, pause = harness.time_run()
        if name == "split":
            harness.widget.undo_button.native.click()
        second_seconds = harness.time_run()[0] if first_seconds < 3 else ""
        times = min(function_times), first_seconds, second_seconds, pause
        rows.append([name, format_shape(shape), *(arguments or [""]), *times])
    header = ["widget", "shape", "labels", "function", "first run", "second run", "max pause"]
    print_table("Seconds from Run to the layer, which the first run adds", header, rows)
    harness.close()


if __name__ == "__main__":
    run_benchmarks(__doc__, benchmark_small, benchmark_large, benchmark_actions)
