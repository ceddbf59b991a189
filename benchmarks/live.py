"""Live mode, timed through the widget from the end of a stroke to the updated layer."""

import time
import warnings
from statistics import median

import numpy as np
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication
from skimage.segmentation import random_walker

from napari_laplacian.widgets.docks.dirichlet import DirichletWidget

from .common.event_loop import time_until_idle
from .common.measurement import time_best
from .common.runner import print_table, run_benchmarks
from .common.speed_inputs import draw_strokes, load_brain_cube, load_speed_images


class LiveModeHarness:
    """The Dirichlet widget in live mode, on a viewer that renders nothing."""

    def __init__(self, image, seeds):
        self.application = QApplication.instance() or QApplication([])
        self.viewer = ViewerModel()
        self.viewer.add_image(image, name="image", rgb=False)
        self.seeds_layer = self.viewer.add_labels(seeds.astype(np.uint16), name="seeds")
        self.seeds_layer.brush_size = 7
        self.widget = DirichletWidget(self.viewer)
        self.longest_pause = 0.0
        self.widget.solver.live.checkbox.value = True
        self.wait_until_idle()
        self.result_layer = self.viewer.layers["image labels"]

    def wait_until_idle(self):
        runner, live = self.widget.runner, self.widget.solver.live
        _, pause = time_until_idle(lambda: runner.is_busy or live.check_timer.isActive())
        self.longest_pause = max(self.longest_pause, pause)

    def time_stroke(self, position, label):
        """Return the seconds to the preview and to the result, and their agreement in the view."""
        dims, updates = self.viewer.dims, []
        dims.set_point(range(len(position)), position)
        view = [slice(None) if axis in dims.displayed else i for axis, i in enumerate(position)]

        def record_update():
            updates.append((time.perf_counter(), self.result_layer.data[*view].copy()))

        self.result_layer.events.data.connect(record_update)
        self.seeds_layer.paint(position, label)
        start = time.perf_counter()
        self.wait_until_idle()
        self.result_layer.events.data.disconnect(record_update)
        (preview_time, preview), (final_time, final) = updates
        return preview_time - start, final_time - start, np.mean(preview == final)


def benchmark_image(data_directory):
    image = load_speed_images(data_directory)["512²"]
    positions = np.random.default_rng(1).integers(20, 490, (7, 2))
    rows = []
    for label_count in (2, 3, 8):
        harness = LiveModeHarness(image, draw_strokes(image.shape, label_count))
        records = [
            harness.time_stroke(position, 1 + index % label_count)
            for index, position in enumerate(positions)
        ]
        preview_times, final_times, agreements = np.transpose(records)
        seeds = harness.seeds_layer.data.astype(int)
        with warnings.catch_warnings(action="ignore"):
            modes = ("bf", "cg_mg")  # the others are slower at this size
            peer_seconds = min(
                time_best(random_walker, image, seeds, mode=mode)[0] for mode in modes
            )
        times = [median(preview_times), median(final_times), peer_seconds]
        ratio = peer_seconds / median(preview_times)
        rows.append([label_count, *times, ratio, min(agreements), harness.longest_pause])
    header = ["labels", "preview", "final", "random_walker", "ratio", "min agreement", "max pause"]
    print_table("Median seconds after a stroke on 512²", header, rows)


def benchmark_volume(data_directory):
    brain = np.ascontiguousarray(load_brain_cube(data_directory))
    harness = LiveModeHarness(brain, draw_strokes(brain.shape))
    rows = []
    for axis, position in enumerate(np.random.default_rng(1).integers(50, 150, (3, 3))):
        harness.viewer.dims.order = np.roll(range(3), -axis)
        rows.append([axis, *harness.time_stroke(position, 1 + axis % 2), harness.longest_pause])
    header = ["slice axis", "slice", "volume", "agreement", "max pause so far"]
    print_table("Seconds after a stroke on 256³", header, rows)


if __name__ == "__main__":
    run_benchmarks(__doc__, benchmark_image, benchmark_volume)
