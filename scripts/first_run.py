"""Check an installation in napari: open a sample, press Run, and open every other widget."""

import gc
import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import napari
import numpy as np
import qtpy
from npe2 import PluginManifest
from qtpy.QtCore import QEventLoop, QTimer

PLUGIN = "napari-laplacian"


def run_event_loop(seconds):
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def segment_sample(viewer):
    viewer.open_sample(PLUGIN, "nuclei_2d")
    _, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "Dirichlet")
    widget.runner.run_button.native.click()
    while widget.runner.is_busy:
        run_event_loop(0.02)
    assert widget.runner.status_label.value.startswith("Done."), widget.runner.status_label.value
    return viewer.layers["nuclei labels"].data


def main():
    uncaught_errors = []  # Qt would only print the exceptions that its callbacks raise

    def record_error(error_type, error, traceback):
        uncaught_errors.append(error)
        sys.__excepthook__(error_type, error, traceback)

    sys.excepthook = record_error
    viewer = napari.Viewer()
    start = time.perf_counter()
    labels = segment_sample(viewer)
    seconds = time.perf_counter() - start

    from napari_laplacian.samples import nuclei_2d  # only now, so that its import is timed

    truth = nuclei_2d().truth
    accuracy = np.mean(labels == np.where(truth == 1, 0, truth))
    assert accuracy > 0.98, f"the pixel accuracy is {accuracy:.1%}, expected over 98%"
    widgets = PluginManifest.from_distribution(PLUGIN).contributions.widgets
    for widget in widgets:
        dock, _ = viewer.window.add_plugin_dock_widget(PLUGIN, widget.display_name)
        run_event_loop(0.1)
        viewer.window.remove_dock_widget(dock)
    with ThreadPoolExecutor(1) as pool:  # the garbage collector can run in any thread
        pool.submit(gc.collect).result()
    run_event_loop(0.1)
    viewer.close()
    assert not uncaught_errors
    print(
        f"Python {platform.python_version()}, napari {version('napari')}, numba {version('numba')},"
        f" {qtpy.API_NAME} on Qt {qtpy.QT_VERSION}: accuracy {accuracy:.1%} after {seconds:.1f} s,"
        f" and {len(widgets)} widgets open"
    )


if __name__ == "__main__":
    main()
