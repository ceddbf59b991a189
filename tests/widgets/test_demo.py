import os
import runpy
import sys
from pathlib import Path

import napari
import numpy as np
import pytest
import skimage
from npe2 import PluginManifest

from napari_laplacian import samples

DEMO_SCRIPT = str(Path(__file__).parents[2] / "scripts" / "demo.py")


def test_headless_demo_writes_segmentation_overlay(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(DEMO_SCRIPT, run_name="__main__")
    _, label_overlay = np.hsplit(skimage.io.imread(tmp_path / "demo.png"), 2)
    is_colored = np.ptp(label_overlay, axis=-1) > 0
    assert np.mean(is_colored == (samples.nuclei_2d().truth > 1)) > 0.98


@pytest.mark.skipif(os.environ.get("QT_QPA_PLATFORM") == "offscreen", reason="needs a display")
def test_demo_opens_dock_with_seeds_selected(make_napari_viewer, npe2pm, monkeypatch):
    npe2pm.register(PluginManifest.from_distribution("napari-laplacian"))
    viewer = make_napari_viewer()
    monkeypatch.setattr(napari, "Viewer", lambda show: viewer)
    monkeypatch.setattr(napari, "run", lambda: None)
    runpy.run_path(DEMO_SCRIPT)["open_viewer"]()
    (widget,) = viewer.window.dock_widgets.values()
    job = widget.form.read_job()
    np.testing.assert_array_equal(job.inputs["seeds"].data, samples.nuclei_2d().seeds)
    assert job.settings["background"] == 1
