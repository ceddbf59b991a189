"""At their defaults, the widget and the command of each method give the same output."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from napari.layers import Layer
from scipy import ndimage
from typer.testing import CliRunner

from napari_laplacian.cli import app
from napari_laplacian.files import read_image
from napari_laplacian.jobs.registry import METHODS, load_method
from napari_laplacian.widgets.contributions.reader import get_reader
from napari_laplacian.widgets.docks.cl_shape import CLShapeWidget
from napari_laplacian.widgets.docks.dirichlet import DirichletWidget
from napari_laplacian.widgets.docks.graph_filter import GraphFilterWidget
from napari_laplacian.widgets.docks.partitioning import IsoperimetricWidget, NCutWidget
from napari_laplacian.widgets.docks.space_variant import SpaceVariantWidget
from napari_laplacian.widgets.docks.split_objects import SplitWidget
from napari_laplacian.widgets.layers.roles import is_result

ROWS, COLUMNS = np.indices((48, 56))
DISK = np.hypot(ROWS - 20, COLUMNS - 20) < 11
TOUCHING_DISKS = np.uint8(DISK | (np.hypot(ROWS - 26, COLUMNS - 38) < 9))
# Strong, correlated noise makes the result sensitive to any difference in the settings.
NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(5, 48, 56)), 1)
VOLUME = np.float32(TOUCHING_DISKS + 2 * NOISE)
SEEDS = np.zeros(DISK.shape, np.uint8)
SEEDS[2, 2:50], SEEDS[18:22, 20], SEEDS[26, 38] = 1, 2, 3
SLICES = np.uint8([1, 0, 0, 0, 1])[:, None, None] * TOUCHING_DISKS

# For each command: its widget, the image, and the array for its required input.
CASES = {
    "dirichlet": (DirichletWidget, VOLUME[2], SEEDS),
    "fill-slices": (DirichletWidget, VOLUME, SLICES),
    "interpolate": (DirichletWidget, VOLUME[2], SEEDS),
    "fill-holes": (DirichletWidget, VOLUME[2], np.uint8(DISK)),
    "smooth": (DirichletWidget, VOLUME[2], None),
    "ncut": (NCutWidget, VOLUME[2], None),
    "corrected-ncut": (NCutWidget, VOLUME[2], None),
    "isoperimetric": (IsoperimetricWidget, VOLUME[2], None),
    "cl-shape": (CLShapeWidget, VOLUME[2], None),
    "refine": (CLShapeWidget, VOLUME[2], np.uint8(DISK)),
    "filter": (GraphFilterWidget, VOLUME[2], None),
    "retina": (SpaceVariantWidget, np.tile(VOLUME[2], (3, 2)), None),
    "superpixels": (SpaceVariantWidget, VOLUME[2], None),
}


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(*arguments):
    """Run a command on a.tif, and return the arrays that it writes."""
    result = CliRunner().invoke(app, [*arguments, "a.tif", "-o", "out"])
    assert result.exit_code == 0, result.output
    return [read_image(path).data for path in Path("out").glob("*.tif")]


@pytest.mark.parametrize("command", [name for name in METHODS if name != "split"])
def test_widget_matches_command_at_defaults(create_harness, command):
    widget_class, image, input_array = CASES[command]
    harness, method, options = create_harness(widget_class), load_method(command), []
    tifffile.imwrite("a.tif", image, photometric="minisblack")
    harness.viewer.add_layer(Layer.create(*get_reader("a.tif")("a.tif")[0]))
    harness.widget.form.method_box.value = method
    for spec in (spec for spec in method.inputs if spec.required):
        tifffile.imwrite("input.tif", input_array, photometric="minisblack")
        options = [f"--{spec.name}", "input.tif"]
        harness.widget.form.inputs[spec].box.select_layer(harness.viewer.add_labels(input_array))
    harness.run_and_wait()
    assert harness.status.startswith("Done"), harness.status

    widget_outputs = [layer.data for layer in harness.viewer.layers if is_result(layer)]
    command_outputs = run_command(command, *options)
    assert len(command_outputs) == len(widget_outputs) > 0
    for output in widget_outputs:
        assert len(np.unique(output)) > 1
        assert any(np.array_equal(output, other, equal_nan=True) for other in command_outputs)


def test_split_widget_matches_command_at_defaults(create_harness):
    harness = create_harness(SplitWidget)
    tifffile.imwrite("a.tif", TOUCHING_DISKS)
    layer = harness.viewer.add_labels(TOUCHING_DISKS.copy())
    harness.run_and_wait()
    (command_labels,) = run_command("split")
    assert layer.data.max() == 2
    np.testing.assert_array_equal(layer.data, command_labels)
