"""Follow the tutorials in napari, and save screenshots: `screenshots.py OUTPUT_DIRECTORY`.

With no display, run it through scripts/with-display.sh.
"""

import contextlib
import re
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton

DOCS = Path(__file__).resolve().parents[1] / "docs"
PLUGIN = "napari-laplacian"


def execute_code_blocks(page, block_count):
    """Run the first Python blocks of a page, and return their namespace."""
    namespace, text = {}, (DOCS / page).read_text(encoding="utf-8")
    for code in re.findall(r"```python\n(.*?)```", text, re.S)[:block_count]:
        exec(code, namespace)
    return namespace


def open_widget(viewer, name):
    _, widget = viewer.window.add_plugin_dock_widget(PLUGIN, name)
    viewer.window.resize(1366, 768)
    QTest.qWait(500)
    return widget


def click_button(widget, text):
    buttons = filter(QAbstractButton.isVisible, widget.native.findChildren(QAbstractButton))
    next(button for button in buttons if button.text().startswith(text)).click()
    QTest.qWait(300)
    while widget.runner.is_busy:
        QTest.qWait(100)
    print(f"{text}: {widget.runner.status_label.value}")


def paint_stroke(layer, *vertices):
    for start, stop in pairwise(vertices):
        for point in np.linspace(start, stop, 60):
            layer.paint(point, layer.selected_label, refresh=False)
    layer.refresh()


def segment_nuclei(viewer):
    viewer.open_sample(PLUGIN, "nuclei_2d")
    click_button(open_widget(viewer, "Dirichlet"), "Run")


def segment_mri(viewer):
    execute_code_blocks("tutorial-mri.md", 1)
    viewer.open("scan.nii.gz", plugin=PLUGIN)
    widget = open_widget(viewer, "Dirichlet")
    click_button(widget, "New seeds layer")
    seeds = viewer.layers["seeds"]
    seeds.brush_size = 1
    for z in (7, 10, 13):
        paint_stroke(seeds, (z, 25, 22), (z, 24, 30), (z, 27, 38))
    click_button(widget, "Background")
    for z in (7, 10, 13):
        paint_stroke(seeds, (z, 12, 8), (z, 12, 48), (z, 42, 48), (z, 38, 8), (z, 12, 8))
    for z in (3, 17):
        paint_stroke(seeds, (z, 25, 8), (z, 25, 48))
    viewer.dims.set_current_step(0, 10)
    click_button(widget, "Live")


def split_nuclei(viewer):
    namespace = execute_code_blocks("tutorial-microscopy.md", 2)
    viewer.open_sample(PLUGIN, "nuclei_3d")
    viewer.layers.remove("seeds")
    mask = namespace["mask"].astype("uint16")
    viewer.add_labels(mask, name="mask", scale=namespace["spacing"], units="um")
    click_button(open_widget(viewer, "Split objects"), "Split all")


SCENARIOS = {"dirichlet.png": segment_nuclei, "mri.png": segment_mri, "split.png": split_nuclei}

if __name__ == "__main__":
    output_directory = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as working_directory, contextlib.chdir(working_directory):
        for file_name, run_scenario in SCENARIOS.items():
            viewer = napari.Viewer()
            run_scenario(viewer)
            viewer.reset_view()
            QTest.qWait(1000)
            screenshot = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
            screenshot.convert("RGB").save(output_directory / file_name, optimize=True)
            viewer.close()
