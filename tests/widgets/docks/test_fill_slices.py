import numpy as np
import tifffile
from typer.testing import CliRunner

from napari_laplacian.cli import app
from napari_laplacian.files import read_image
from napari_laplacian.jobs.methods.slice_interpolation import FILL_SLICES

Z, Y, X = np.indices((14, 13, 16))
ROD = 7 * (np.hypot(Z - 6, X - 7 - (Y % 4 == 2)) < 4).astype(np.uint8)
SLICE_LABELS = ROD * (Y % 4 == 0)


def test_widget_fills_slices_along_inferred_axis(harness):
    harness.viewer.add_image(ROD * 10, name="rod", scale=(1, 2, 1))
    harness.widget.form.method_box.value = FILL_SLICES
    harness.widget.slices_button.native.click()
    harness.run_and_wait()
    assert "No slice is labeled" in harness.status
    harness.viewer.layers["slices"].data[:] = SLICE_LABELS
    harness.run_and_wait()
    np.testing.assert_array_equal(harness.viewer.layers["rod labels"].data, ROD)
    np.testing.assert_array_equal(harness.viewer.layers["slices"].data, SLICE_LABELS)


def test_widget_rejects_2d_image(harness):
    harness.viewer.add_image(ROD[6], name="rod")
    harness.widget.form.method_box.value = FILL_SLICES
    harness.widget.slices_button.native.click()
    harness.run_and_wait()
    assert "needs a volume" in harness.status


def test_command_fills_slices_along_inferred_axis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("rod.tif", ROD * 10, metadata={"axes": "ZYX"})
    tifffile.imwrite("rod-slices.tif", SLICE_LABELS, metadata={"axes": "ZYX"})
    arguments = ["fill-slices", "rod.tif", "--slices", "{name}-slices.tif", "-o", "out"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    (result,) = (tmp_path / "out").glob("*.tif")
    np.testing.assert_array_equal(read_image(result).data, ROD)
