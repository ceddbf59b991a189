"""Open and save layers through napari's plugin manager."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers import Image, Labels
from nibabel.affines import apply_affine, from_matvec
from npe2 import PluginManifest
from scipy.spatial.transform import Rotation

from napari_laplacian.widgets.contributions import reader, writers
from napari_laplacian.widgets.controls import file_dialogs

PLUGIN = "napari-laplacian"
VOXELS = np.arange(210, dtype=np.int16).reshape(5, 6, 7)
SAGITTAL = from_matvec(np.array([[0, 0, 3.0], [-0.8, 0, 0], [0, -1.1, 0]]), [5, 60, -9])
OBLIQUE = from_matvec(Rotation.from_euler("z", 12, degrees=True).as_matrix()) @ SAGITTAL


@pytest.fixture
def viewer(npe2pm, monkeypatch):
    npe2pm.register(PluginManifest.from_distribution(PLUGIN))
    viewer = ViewerModel()
    monkeypatch.setattr(writers.napari, "current_viewer", lambda: viewer)
    return viewer


@pytest.fixture
def shown_warnings(monkeypatch):
    messages = []
    monkeypatch.setattr(writers, "show_warning", messages.append)
    return messages


@pytest.fixture
def open_scan(viewer, tmp_path):
    def save_and_open(name="scan", affine=OBLIQUE):
        nib.save(nib.Nifti1Image(VOXELS, affine), tmp_path / f"{name}.nii.gz")
        return viewer.open(tmp_path / f"{name}.nii.gz", plugin=PLUGIN)[0]

    return save_and_open


def click_new_labels(viewer, scan):
    viewer.layers.selection.active = scan
    viewer._new_labels()  # the button has no public counterpart
    viewer.layers[-1].data[scan.data > 100] = 1
    return viewer.layers[-1]


def assert_aligned_with_scan(path, affine=OBLIQUE):
    mask = nib.load(path)
    np.testing.assert_array_equal(mask.dataobj, VOXELS > 100)
    np.testing.assert_allclose(mask.affine, affine, atol=1e-5)


def test_reader_aligns_oblique_scan_with_viewer_slices(viewer, open_scan):
    scan = open_scan()
    assert scan.name == "scan"
    for step in range(len(scan.data)):
        viewer.dims.set_current_step(0, step)
        np.testing.assert_allclose(scan.world_to_data(viewer.dims.point)[0], step, atol=1e-6)


def test_writer_uses_header_in_layer_metadata(viewer, open_scan, tmp_path, shown_warnings):
    scan = open_scan()
    labels = click_new_labels(viewer, scan)
    labels.metadata = scan.metadata
    viewer.layers.remove(scan)
    labels.save(str(tmp_path / "out.nii.gz"), plugin=PLUGIN)
    assert_aligned_with_scan(tmp_path / "out.nii.gz")
    (reopened,) = viewer.open(tmp_path / "out.nii.gz", plugin=PLUGIN)
    assert isinstance(reopened, Labels)
    np.testing.assert_array_equal(reopened.data, labels.data)
    np.testing.assert_array_equal(reopened.extent.world, labels.extent.world)
    assert not shown_warnings


def test_writer_finds_source_scan_of_new_labels_layer(viewer, open_scan, tmp_path):
    open_scan("untilted", SAGITTAL)  # the same grid in the viewer, and another in the world
    scan = open_scan()
    labels = click_new_labels(viewer, scan)
    labels.save(str(tmp_path / "out.nii"), plugin=PLUGIN)
    assert_aligned_with_scan(tmp_path / "out.nii")

    labels.name = "ventricle"
    with pytest.raises(OSError, match="several of the open scans"):
        labels.save(str(tmp_path / "out.nii"), plugin=PLUGIN)


def test_writer_rejects_new_labels_layer_after_scan_is_closed(viewer, open_scan, tmp_path):
    scan = open_scan()
    labels = click_new_labels(viewer, scan)
    viewer.layers.remove(scan)
    with pytest.raises(OSError, match="Open the scan again"):
        labels.save(str(tmp_path / "out.nii"), plugin=PLUGIN)
    assert not (tmp_path / "out.nii").exists()


def test_writer_matches_unscaled_labels_to_scan_by_shape(viewer, open_scan, tmp_path):
    labels = viewer.add_labels(open_scan().data > 100)
    labels.save(str(tmp_path / "out.nii"), plugin=PLUGIN)
    assert_aligned_with_scan(tmp_path / "out.nii")


def test_writer_does_not_match_unrelated_labels_to_scan(
    viewer, open_scan, tmp_path, shown_warnings
):
    open_scan()
    labels = viewer.add_labels(np.ones((3, 8, 9), int), scale=(2, 1, 1))
    labels.save(str(tmp_path / "out.nii"), plugin=PLUGIN)
    assert nib.load(tmp_path / "out.nii").header.get_zooms() == (1, 1, 2)
    assert "no anatomical orientation" in shown_warnings[0]


def test_tiff_round_trips_labels_layer_with_geometry(viewer, tmp_path):
    labels = viewer.add_labels(
        VOXELS.astype(int) * 1000,
        scale=(2, 0.5, 0.25),
        translate=(1, 2, 3),
        rotate=30,
        shear=(0.1, 0.2, 0.3),
        affine=np.diag([1, -2, 1, 1]),
        units="um",
        axis_labels=("depth", "row", "column"),
    )
    labels.save(str(tmp_path / "out.tif"), plugin=PLUGIN)
    (reopened,) = viewer.open(tmp_path / "out.tif", plugin=PLUGIN)
    assert isinstance(reopened, Labels)
    assert (reopened.units, reopened.axis_labels) == (labels.units, labels.axis_labels)
    np.testing.assert_array_equal(reopened.data, labels.data)
    np.testing.assert_allclose(reopened.data_to_world((1, 2, 3)), labels.data_to_world((1, 2, 3)))


def test_reader_opens_one_layer_per_channel(viewer, tmp_path):
    data = np.stack([VOXELS, -VOXELS], axis=1)
    metadata = {"axes": "ZCYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.TIF", data, imagej=True, metadata=metadata)
    first, second = viewer.open(tmp_path / "a.TIF", plugin=PLUGIN)
    assert isinstance(first, Image)
    assert (second.name, tuple(second.scale)) == ("a channel 2", (2, 1, 1))
    np.testing.assert_array_equal(second.data, -VOXELS)


def test_writer_does_not_overwrite_after_adding_extension(viewer, tmp_path):
    data, state, _ = viewer.add_labels(VOXELS).as_layer_data_tuple()
    assert writers.write_tiff(str(tmp_path / "out"), data, state) == [str(tmp_path / "out.tif")]
    with pytest.raises(FileExistsError):
        writers.write_tiff(str(tmp_path / "out"), data, state)


def test_save_labels_command_defaults_to_nifti_for_scan(
    viewer, open_scan, tmp_path, monkeypatch, shown_warnings
):
    scan = open_scan()
    writers.save_labels(viewer)
    assert "Select the Labels layer" in shown_warnings[0]

    click_new_labels(viewer, scan).name = "left/right"
    monkeypatch.setattr(file_dialogs, "get_save_history", lambda: [tmp_path])
    monkeypatch.setattr(
        file_dialogs.QFileDialog,
        "getSaveFileName",
        lambda _, title, path, filters, selected: (path, selected),
    )
    writers.save_labels(viewer)
    assert_aligned_with_scan(tmp_path / "left_right.nii.gz")


def test_open_labels_command_opens_undeclared_file_as_labels(viewer, tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "mask.tif", VOXELS)
    assert isinstance(viewer.open(tmp_path / "mask.tif", plugin=PLUGIN)[0], Image)
    monkeypatch.setattr(reader, "ask_open_path", lambda *_: str(tmp_path / "mask.tif"))
    reader.open_labels(viewer)
    assert isinstance(viewer.layers[-1], Labels)
    np.testing.assert_array_equal(viewer.layers[-1].data, VOXELS)


@pytest.mark.parametrize("key", ["nuclei_2d", "nuclei_3d", "coins"])
def test_sample_has_seeds_on_displayed_slice(viewer, key):
    image, seeds = viewer.open_sample(PLUGIN, key)
    assert isinstance(seeds, Labels)
    assert (seeds.name, seeds.metadata["background_label"]) == ("seeds", 1)
    np.testing.assert_array_equal(seeds.extent.world, image.extent.world)
    assert set(seeds.data[viewer.dims.current_step[:-2]].flat) == set(range(seeds.data.max() + 1))


def test_cropped_oblique_scan_is_solved_and_saved_in_position(harness, open_scan, tmp_path):
    scan, box = open_scan(), np.s_[1:, 1:, 2:]
    bright = scan.data[box] >= VOXELS[2].min()
    transform = {
        "scale": scan.scale,
        "translate": scan.data_to_world((1, 1, 2)),
        "units": scan.units,
    }
    harness.viewer.add_image(bright * 100, metadata=scan.metadata, **transform)
    seeds = np.zeros(bright.shape, np.uint8)
    seeds[2, 0, 2], seeds[2, -1, 2] = 1, 2  # the rows run along the file's first axis
    harness.viewer.add_labels(seeds, name="seeds", **transform)
    harness.run_and_wait()
    harness.viewer.layers[1].save(str(tmp_path / "out.nii"), plugin=PLUGIN)

    mask = nib.load(tmp_path / "out.nii")
    indices = np.argwhere(np.ones(mask.shape))
    scan_indices = apply_affine(np.linalg.solve(OBLIQUE, mask.affine), indices)
    np.testing.assert_allclose(scan_indices, np.rint(scan_indices), atol=1e-4)
    expected = 1 + (VOXELS[tuple(np.rint(scan_indices).astype(int).T)] >= VOXELS[2].min())
    np.testing.assert_array_equal(np.asarray(mask.dataobj).ravel(), expected)
