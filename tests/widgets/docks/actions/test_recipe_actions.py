"""A recipe that a widget saves reproduces its labels, in the command and in a new widget."""

import csv
import pkgutil
import re
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile
from napari.layers import Layer
from npe2 import PluginManifest
from scipy import ndimage
from typer.testing import CliRunner

from napari_laplacian.cli import app
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import Stored, read_image, write_image, write_labels
from napari_laplacian.jobs.dirichlet import SEEDS
from napari_laplacian.jobs.frames.inputs import MASK
from napari_laplacian.jobs.methods.partitioning import GROUPS
from napari_laplacian.jobs.methods.shape_model_store import store_unsaved_model
from napari_laplacian.jobs.recipes.document import RecipeDocument
from napari_laplacian.jobs.registry import METHODS, load_method
from napari_laplacian.shapes.model import ShapeModel
from napari_laplacian.widgets.contributions import reader, writers
from napari_laplacian.widgets.controls import file_dialogs as dialogs
from napari_laplacian.widgets.controls.region_selector import Scope
from napari_laplacian.widgets.docks.cl_shape import CLShapeWidget
from napari_laplacian.widgets.docks.dirichlet import DirichletWidget
from napari_laplacian.widgets.docks.partitioning import NCutWidget

# Blurred noise has no clear boundary, so any error in spacing, axes or seeds shows in the labels.
SMOOTH_NOISE = ndimage.gaussian_filter(np.random.default_rng(0).random((7, 12, 15)), 1).astype("f4")
SAGITTAL = np.array([[0, 0.1, 3, 5], [-0.8, 0, 0, 60], [0, -1.1, 0.2, -9], [0, 0, 0, 1]])


@pytest.fixture(autouse=True)
def mock_file_dialogs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dialogs, "update_save_history", lambda path: None)
    dialog = dialogs.QFileDialog
    monkeypatch.setattr(dialog, "getSaveFileName", lambda *args: ("r" + Path(args[2]).suffix, ""))
    monkeypatch.setattr(dialog, "getOpenFileName", lambda *args: ("r.toml", ""))


def open_file(harness, path):
    layers = reader.get_reader(path)(path)
    return [harness.viewer.add_layer(Layer.create(*layer)) for layer in layers]


def paint_seeds(harness):
    seeds = harness.widget.form.image.add_labels_layer("seeds")
    seeds.data[..., 1, 2], seeds.data[..., -2, -3] = 1, 2
    seeds.data[..., 1:, :, :] *= np.arange(seeds.data.shape[-1]) < 5
    seeds.data[..., -1, 0, -1] = 300
    return seeds


def get_labels_layer(harness):
    (layer,) = [layer for layer in harness.viewer.layers if layer.name.endswith("labels")]
    assert len(np.unique(layer.data)) > 1
    return layer


def replay_recipe(*files):
    result = CliRunner().invoke(app, ["run", "r.toml", *files, "-o", "out", "--overwrite"])
    return result.output


def assert_recipe_reproduces_labels(harness, path, widget_class=DirichletWidget):
    """Save the recipe, replay it on `path`, and load it in a new viewer."""
    labels = get_labels_layer(harness).data
    harness.widget.recipes.save_button.native.click()
    harness.wait_until_idle()
    assert harness.status.startswith("Saved r.toml")
    assert "1 done" in (output := replay_recipe(path)), output
    (saved,) = [file for file in Path("out").glob("*-labels.*") if file.suffix != ".csv"]
    np.testing.assert_array_equal(read_image(saved).data, labels.squeeze())

    other = type(harness)(harness.qtbot, widget_class)
    open_file(other, path)
    other.widget.recipes.load_button.native.click()
    other.wait_until_idle()
    assert other.status.startswith("Done"), other.status
    np.testing.assert_array_equal(get_labels_layer(other).data, labels)
    return other


def test_recipe_of_oblique_scan_replays_in_scan_orientation(harness):
    nib.save(nib.Nifti1Image(SMOOTH_NOISE, SAGITTAL), "t1.nii.gz")
    open_file(harness, "t1.nii.gz")
    paint_seeds(harness)
    harness.widget.form.get_control("beta").value = 0.3
    harness.run_and_wait()
    assert_recipe_reproduces_labels(harness, "t1.nii.gz")
    writers.write_nifti("widget.nii.gz", *get_labels_layer(harness).as_layer_data_tuple()[:2])
    command_scan, widget_scan = nib.load("out/t1-labels.nii.gz"), nib.load("widget.nii.gz")
    np.testing.assert_array_equal(command_scan.dataobj, widget_scan.dataobj)
    np.testing.assert_allclose(command_scan.affine, SAGITTAL, atol=1e-5)


def test_recipe_keeps_voxel_size_and_coarser_mask(harness):
    tifffile.imwrite("a.tif", SMOOTH_NOISE)
    open_file(harness, "a.tif")
    paint_seeds(harness)
    mask = np.ones((7, 6, 5), np.uint8)
    mask[3:, 2:4, 2] = 0
    layer = harness.viewer.add_labels(mask, scale=(1, 2, 3), translate=(0, 0.5, 1))
    harness.widget.form.inputs[MASK].box.select_layer(layer)
    harness.run_and_wait()
    isotropic_labels = get_labels_layer(harness).data.copy()
    harness.widget.form.image.voxel_size.value = "2.9 x 0.26 x 0.26 um"
    harness.run_and_wait()
    assert (get_labels_layer(harness).data != isotropic_labels).any()
    assert_recipe_reproduces_labels(harness, "a.tif")


@pytest.mark.parametrize("values", [None, [7, 3, 7], ["2", "1", "=x"]])
@pytest.mark.filterwarnings("ignore:Seeds were numbered")
def test_recipe_keeps_points_and_their_labels(harness, values):
    tifffile.imwrite("a.tif", SMOOTH_NOISE)
    open_file(harness, "a.tif")
    points = np.array([[0, 0.7, 1.1], [3, 5.2, 6], [1.4, 1, 6.3]])
    features = None if values is None else {"class": values}
    harness.viewer.add_points(points, name="seeds", scale=(2, 2, 2), features=features)
    harness.run_and_wait()
    assert_recipe_reproduces_labels(harness, "a.tif")


@pytest.mark.parametrize("slider", ["count", "threshold"])
def test_recipe_keeps_slider_selection(harness, slider):
    harness = type(harness)(harness.qtbot, NCutWidget)
    tifffile.imwrite("a.tif", SMOOTH_NOISE[0])
    open_file(harness, "a.tif")
    harness.run_and_wait()
    before = get_labels_layer(harness).data.copy()
    getattr(harness.widget.sliders, slider).value = 4 if slider == "count" else 20
    harness.wait_until_idle()
    assert (get_labels_layer(harness).data != before).any()
    assert_recipe_reproduces_labels(harness, "a.tif", NCutWidget)


def test_recipe_stores_unsaved_shape_model(harness):
    harness = type(harness)(harness.qtbot, CLShapeWidget)
    y, x = np.indices((40, 40))
    tifffile.imwrite("a.tif", np.uint8(np.hypot(y - 15, x - 22) < 8))
    open_file(harness, "a.tif")
    harness.widget.form.get_control("model").value = store_unsaved_model(ShapeModel.ellipse(8))
    harness.run_and_wait()
    assert_recipe_reproduces_labels(harness, "a.tif", CLShapeWidget)
    assert 'model = "r.model.npz"' in Path("r.toml").read_text()


def save_channels():
    data = np.stack([SMOOTH_NOISE, SMOOTH_NOISE[::-1]], axis=1)
    tifffile.imwrite("a.tif", data, imagej=True, metadata={"axes": "ZCYX", "unit": "um"})
    return data


@pytest.mark.parametrize("use_both", [False, True])
def test_recipe_keeps_selected_channels(harness, use_both):
    save_channels()
    first, second = open_file(harness, "a.tif")
    harness.widget.form.image.box.select_layer(second)
    harness.widget.form.image.channels.set_checked(first.unique_id, use_both)
    paint_seeds(harness)
    harness.run_and_wait()
    assert_recipe_reproduces_labels(harness, "a.tif")


def test_recipe_keeps_channel_from_other_file_and_rejects_other_images(harness):
    for name, data in [("a", SMOOTH_NOISE), ("b", SMOOTH_NOISE[::-1])]:
        tifffile.imwrite(f"{name}.tif", data)
        (layer,) = open_file(harness, f"{name}.tif")
    harness.widget.form.image.channels.set_checked(layer.unique_id, True)
    paint_seeds(harness)
    harness.run_and_wait()
    assert_recipe_reproduces_labels(harness, "a.tif")
    assert "channels are another image's" in replay_recipe("b.tif")


@pytest.mark.parametrize("option", ["slice", "box", "intensity", "carry"])
def test_recipe_keeps_region_options(harness, option):
    tifffile.imwrite("a.tif", SMOOTH_NOISE)
    open_file(harness, "a.tif")
    seeds, selector = paint_seeds(harness), harness.widget.form.image
    if option == "slice":
        harness.viewer.dims.set_current_step(0, 6)
        selector.scope.value = Scope.SLICE
    elif option == "box":
        corners = [[3, 0, 1], [3, 0, 13], [3, 10, 13], [3, 10, 1]]
        selector.bounds.box.value = harness.viewer.add_shapes([corners]).unique_id
    elif option == "intensity":
        selector.intensity.value = "0.43 to"
    else:
        selector.axes_edit.value = "TYX"
        seeds.data[:-1], selector.propagate_seeds.value = 0, True
    harness.run_and_wait()
    assert_recipe_reproduces_labels(harness, "a.tif")


def test_recipe_of_array_from_other_reader_replays_on_its_file(harness):
    harness.viewer.add_image(save_channels())
    paint_seeds(harness)
    harness.run_and_wait()
    harness.widget.recipes.save_button.native.click()
    harness.wait_until_idle()
    assert "voxel_size=1 × 1 × 1 pixel overrides" in replay_recipe("a.tif")
    np.testing.assert_array_equal(
        read_image("out/a-labels.tif").data, get_labels_layer(harness).data[:, 0]
    )


def test_replay_keeps_voxel_size_of_other_files_and_checks_seed_shape(harness):
    for name, data, step in [
        ("a", SMOOTH_NOISE, 2),
        ("b", -SMOOTH_NOISE, 5),
        ("c", SMOOTH_NOISE[1:], 2),
    ]:
        metadata = {"axes": "ZYX", "unit": "um", "spacing": step}
        tifffile.imwrite(f"{name}.tif", data, imagej=True, metadata=metadata)
    open_file(harness, "a.tif")
    paint_seeds(harness)
    harness.widget.recipes.save_button.native.click()
    harness.wait_until_idle()
    output = replay_recipe("b.tif", "c.tif")
    assert "seeds from another image" in output
    assert "by a pattern" in output
    assert read_image("out/b-labels.tif").geometry.scale == (5, 1, 1)


def test_recipe_overwrites_no_seeds_file_and_mismatch_changes_nothing(harness):
    harness.add_example_layers()
    Path("r.seeds.tif").write_text("mine")
    harness.widget.recipes.save_button.native.click()
    harness.wait_until_idle()
    assert "r.seeds.tif exists" in harness.status
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]

    Path("r.seeds.tif").unlink()
    harness.widget.recipes.save_button.native.click()
    harness.wait_until_idle()
    harness.widget.form.image.box.select_layer(harness.viewer.add_image(SMOOTH_NOISE[0]))
    harness.widget.recipes.load_button.native.click()
    harness.wait_until_idle()
    assert "shape" in harness.status
    assert (len(harness.viewer.layers), harness.widget.form.inputs[SEEDS].box.layer.name) == (
        3,
        "seeds",
    )


def test_sizes_are_in_features_and_csv_includes_corrections(harness):
    harness.widget.recipes.export_button.native.click()
    harness.wait_until_idle()
    assert "Press Run first" in harness.status
    harness.add_example_layers(scale=(2, 0.25), units="mm")
    harness.run_and_wait()
    layer = get_labels_layer(harness)
    assert layer.features.to_numpy().tolist() == [[1, 48, 24], [2, 144, 72]]
    layer.data[0] = 5
    harness.widget.recipes.export_button.native.click()
    harness.wait_until_idle()
    with Path("r.csv").open(encoding="utf-8-sig") as file:
        areas = {row["label"]: row["area_mm2"] for row in csv.DictReader(file)}
    assert areas == {"1": "22", "2": "66", "5": "8"}


def test_recipe_of_ome_zarr_pyramid_level_replays(harness):
    wide, geometry = (
        np.tile(SMOOTH_NOISE, 40),
        Geometry.from_components(3, scale=(2, 1, 1), units=["micrometer"] * 3),
    )
    write_image("a.ome.zarr", Stored(wide, geometry))
    write_labels("cells.zarr", wide > 0.5, geometry)
    Path("a.ome.zarr/labels").mkdir()
    shutil.move("cells.zarr", "a.ome.zarr/labels/cells")
    image, cells = open_file(harness, "a.ome.zarr")
    assert (image.multiscale, isinstance(image.data[0], np.ndarray)) == (True, False)
    assert (cells.name, cells.editable, tuple(cells.scale)) == ("cells", True, (2, 1, 1))
    assert reader.get_reader(".") is None
    harness.widget.form.image.level.value = 1
    paint_seeds(harness)
    harness.run_and_wait()
    assert_recipe_reproduces_labels(harness, "a.ome.zarr")


def test_reopened_dock_selects_groups_of_loaded_recipe(create_harness):
    harness = create_harness(NCutWidget)
    harness.viewer.add_image(SMOOTH_NOISE[0])
    harness.widget.groups_button.native.click()
    harness.viewer.layers["groups"].data[0, :3] = 1
    harness.widget.recipes.save_button.native.click()
    harness.wait_until_idle()
    harness.viewer.layers.remove("groups")
    harness.widget.recipes.load_button.native.click()
    harness.wait_until_idle()
    groups = harness.viewer.layers["groups"]
    groups.name = "renamed"
    assert harness.add_widget(NCutWidget).form.inputs[GROUPS].box.layer is groups


@pytest.mark.parametrize("key", [key for key in METHODS if key != "split"])
def test_recipe_of_other_method_names_dock_that_loads_it(create_harness, key):
    harness = create_harness(DirichletWidget if "ncut" in key else NCutWidget)
    with pytest.raises(ValueError, match=r"Load it in the .* dock") as error:
        harness.widget.recipes.load_recipe(RecipeDocument.model_construct(method=key))
    (dock_name,) = re.findall(r"in the (.*) dock", str(error.value))
    manifest = PluginManifest.from_distribution("napari-laplacian").contributions
    (command_id,) = (dock.command for dock in manifest.widgets if dock.display_name == dock_name)
    (class_name,) = (item.python_name for item in manifest.commands if item.id == command_id)
    dock = harness.add_widget(pkgutil.resolve_name(class_name))
    assert load_method(key) in dock.form.method_box.choices


def test_split_recipe_refers_to_command(harness):
    with pytest.raises(ValueError, match="Use `napari-laplacian run`"):
        harness.widget.recipes.load_recipe(RecipeDocument.model_construct(method="split"))
