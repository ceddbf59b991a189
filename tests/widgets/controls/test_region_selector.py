import nibabel
import numpy as np
import pytest
import tifffile
import zarr

from napari_laplacian.files import read_image, write_labels
from napari_laplacian.jobs.frames.inputs import MASK
from napari_laplacian.jobs.recipes.document import read_document
from napari_laplacian.jobs.recipes.replay import build_image_raster, build_job_from_recipe
from napari_laplacian.jobs.recipes.saving import save_recipe
from napari_laplacian.jobs.running import run
from napari_laplacian.widgets.contributions.reader import get_reader
from napari_laplacian.widgets.controls.region_selector import AROUND_SEEDS, Scope
from napari_laplacian.widgets.docks.partitioning import NCutWidget
from napari_laplacian.widgets.layers.conversion import get_layer_geometry


def add_stack(harness, **geometry):
    image = harness.viewer.add_image(
        np.stack([harness.expected_labels * 100] * 6), name="cells", **geometry
    )
    harness.viewer.add_labels(np.stack([harness.seeds] * 6), name="seeds", **geometry)
    return image


def open_file(harness, path):
    return [
        getattr(harness.viewer, f"add_{kind}")(data, **keywords)
        for data, keywords, kind in get_reader(str(path))(str(path))
    ]


def write_channels(path, data, axes):
    metadata = {"axes": axes, "Channel": {"Name": ["x", "y & z"]}}
    tifffile.imwrite(path, data, photometric="minisblack", metadata=metadata)


def get_labels(harness):
    return harness.viewer.layers["cells labels"].data


def get_visible_rows(harness):
    selector = harness.widget.form.image
    rows = vars(selector) | {"channels": selector.channels.row}
    return {
        name
        for name in ("channels", "level", "scope", "propagate_seeds")
        if not rows[name].native.isHidden()
    }


def test_only_applicable_rows_are_visible(harness):
    harness.viewer.add_image(harness.expected_labels)
    assert get_visible_rows(harness) == set()
    harness.viewer.add_image([np.zeros((2, 8, 8)), np.zeros((2, 4, 4))], axis_labels=tuple("tyx"))
    assert get_visible_rows(harness) == {"level", "scope", "propagate_seeds"}


@pytest.mark.parametrize(("order", "axis"), [((0, 1, 2), 0), ((1, 0, 2), 1), ((2, 0, 1), 2)])
def test_slice_scope_uses_displayed_slice_on_flipped_axes(harness, order, axis):
    geometry = {"scale": (-3, -1, -2), "translate": (5, 6, 7)}
    harness.viewer.add_image(np.zeros((6, 7, 8)), name="cells", **geometry)
    seeds = harness.viewer.add_labels(np.indices((6, 7, 8)).sum(0) % 3, name="seeds", **geometry)
    harness.widget.form.image.scope.value = Scope.SLICE
    harness.viewer.dims.order = order
    harness.viewer.dims.set_point(axis, seeds.data_to_world((1, 1, 1))[axis])
    assert harness.viewer.dims.current_step[axis] != 1
    harness.run_and_wait()
    assert get_labels(harness).take(1, axis).all()
    assert not np.delete(get_labels(harness), 1, axis).any()


def test_slice_scope_requires_2d_view(harness):
    add_stack(harness)
    harness.widget.form.image.scope.value = Scope.SLICE
    harness.viewer.dims.ndisplay = 3
    harness.run_and_wait()
    assert "No slice is in view" in harness.status


def test_frame_results_accumulate_in_one_layer_and_keep_edits(harness):
    add_stack(harness, axis_labels=tuple("tyx"))
    harness.widget.form.image.scope.value = Scope.FRAME
    for frame in (1, 4):
        harness.viewer.dims.set_current_step(0, frame)
        harness.run_and_wait()
    expected = np.zeros((6, 12, 16), int)
    expected[[1, 4]] = harness.expected_labels
    np.testing.assert_array_equal(get_labels(harness), expected)

    get_labels(harness)[1, 0, 0] = expected[1, 0, 0] = 9
    harness.viewer.dims.set_current_step(0, 5)
    harness.run_and_wait()
    expected[5] = harness.expected_labels
    np.testing.assert_array_equal(harness.viewer.layers["cells labels [1]"].data, expected)


def test_cropped_slice_results_get_separate_layers(harness):
    harness.viewer.add_image(np.broadcast_to(harness.expected_labels, (3000, 12, 16)), name="cells")
    harness.viewer.add_labels(harness.seeds, name="seeds")
    harness.widget.form.image.scope.value = Scope.SLICE
    harness.widget.form.get_control("memory_limit").value = "2MB"
    for index in (5, 9):
        harness.viewer.dims.set_current_step(0, index)
        harness.run_and_wait()
    assert [layer.translate[0] for layer in harness.viewer.layers if "labels" in layer.name] == [
        5,
        9,
    ]


def test_drawn_box_limits_run_and_deleting_it_stops_run(harness, solver_release_event):
    add_stack(harness, scale=(3, 2, 2))
    harness.widget.form.image.bounds.draw_button.native.click()
    box = harness.viewer.layers.selection.active
    assert box.mode == "add_rectangle"
    harness.run_and_wait()
    assert "Draw a rectangle" in harness.status
    box.add_rectangles([[2, 3, -4], [2, 3, 30], [2, 8, 30], [2, 8, -4]])
    solver_release_event.set()
    harness.run_and_wait()
    np.testing.assert_array_equal(get_labels(harness)[:, 3:9], [harness.expected_labels[3:9]] * 6)
    assert not np.delete(get_labels(harness), range(3, 9), 1).any()
    assert "inside the box" in harness.status
    assert harness.viewer.layers.selection.active is box
    solver_release_event.clear()
    harness.widget.request_solve()
    harness.viewer.layers.remove(box)
    assert "“box” was deleted" in harness.status


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("5 to 9.5", (5, 9.5)),
        ("5-9", (5, 9)),
        ("-9 to -5", (-9, -5)),
        ("1e3 to", (1000, np.inf)),
        ("to 7", (-np.inf, 7)),
    ],
)
def test_intensity_range_is_parsed(harness, text, limits):
    harness.add_example_layers()
    harness.widget.form.image.intensity.value = text
    assert harness.widget.form.read_job().intensity == limits


@pytest.mark.parametrize("text", ["100", "-100", "to", "dark", "9 to 5"])
def test_invalid_intensity_range_is_rejected(harness, text):
    harness.add_example_layers()
    harness.widget.form.image.intensity.value = text
    harness.run_and_wait()
    assert "ntensity range must" in harness.status


def test_channels_of_same_file_are_checked_by_default(harness, tmp_path):
    channels = np.stack([0 * harness.expected_labels, harness.expected_labels])
    write_channels(tmp_path / "a.ome.tif", channels, "CYX")
    open_file(harness, tmp_path / "a.ome.tif")
    open_file(harness, tmp_path / "a.ome.tif")
    harness.viewer.add_image(harness.seeds, name="unrelated")
    harness.viewer.add_labels(harness.seeds, name="seeds")
    assert len(harness.widget.form.read_job().channels) == 1
    harness.run_and_wait()
    np.testing.assert_array_equal(harness.viewer.layers["a x labels"].data, harness.expected_labels)

    menu = harness.widget.form.image.channels.menu
    menu.aboutToShow.emit()
    assert menu.actions()[0].text() == "a y && z"
    menu.actions()[0].trigger()
    assert harness.widget.form.read_job().channels == ()


def test_mask_layer_is_excluded_from_channels(harness):
    harness.add_example_layers()
    other = harness.viewer.add_image(harness.expected_labels)
    harness.widget.form.image.channels.set_checked(other.unique_id, True)
    assert len(harness.widget.form.read_job().channels) == 1
    harness.widget.form.inputs[MASK].box.select_layer(other)
    assert harness.widget.form.read_job().channels == ()


def test_seeds_of_large_image_are_sparse_and_at_selected_level(harness):
    levels = [zarr.zeros((size,) * 3, chunks=(64,) * 3, dtype="u1") for size in (1024, 64)]
    harness.viewer.add_image(levels, contrast_limits=(0, 1))
    harness.widget.brush.new_button.native.click()
    seeds = harness.seeds_box.layer
    seeds.paint((511, 700, 700), 5)
    harness.widget.brush.next_button.native.click()
    assert (seeds.data.shape, seeds.data.nchunks_initialized) == ((1024,) * 3, 1)
    assert seeds.selected_label == 6
    harness.widget.form.image.level.value = 1
    assert harness.widget.form.image.add_labels_layer("coarse").scale.tolist() == [16] * 3


def test_cut_sliders_change_only_last_solved_slice(create_harness):
    harness = create_harness(NCutWidget)
    stripes = np.broadcast_to(np.arange(24) // 8, (4, 12, 24))
    harness.viewer.add_image(stripes, name="cells")
    harness.widget.form.image.scope.value = Scope.SLICE
    harness.widget.form.get_control("n_segments").value = 3
    for index in (0, 2):
        harness.viewer.dims.set_current_step(0, index)
        harness.run_and_wait()
    harness.widget.sliders.count.value = 2
    harness.wait_until_idle()
    assert harness.viewer.layers[-1].data.max(axis=(1, 2)).tolist() == [3, 0, 2, 0]


def test_crop_of_flipped_scan_is_saved_at_its_world_position(harness, tmp_path):
    affine = np.array([[0, -2, 0, 40], [1, 0, 0, -7], [0, 0, -3, 11], [0, 0, 0, 1.0]])
    scan = np.zeros((60, 70, 80), np.uint8)
    scan[20:24, 30:34, 50:54] = 100
    nibabel.save(nibabel.Nifti1Image(scan, affine), tmp_path / "scan.nii")
    (image,) = open_file(harness, tmp_path / "scan.nii")
    bright = np.argwhere(image.data)
    points = [bright[0], bright.min(0) - 2, bright.max(0) + 2]
    geometry = get_layer_geometry(image).to_layer_kwargs()
    harness.viewer.add_points(points, name="seeds", features={"label": [2, 1, 1]}, **geometry)
    harness.widget.form.get_control("background").value = 1
    harness.widget.form.get_control("memory_limit").value = "2MB"
    harness.widget.form.image.bounds.box.value = AROUND_SEEDS
    harness.run_and_wait()
    labels = harness.viewer.layers["scan labels"]
    assert labels.data.size < scan.size / 10
    write_labels(
        tmp_path / "out.nii", labels.data, get_layer_geometry(labels), labels.metadata["nifti"]
    )
    saved = nibabel.load(tmp_path / "out.nii")
    actual = nibabel.affines.apply_affine(saved.affine, np.argwhere(saved.get_fdata()))
    expected = nibabel.affines.apply_affine(affine, np.argwhere(scan))
    assert sorted(map(tuple, actual.round(3))) == sorted(map(tuple, expected))


def test_recipe_keeps_region_for_widget_and_replay(create_harness, harness, tmp_path):
    time_series = np.random.default_rng(0).random((2, 3, 6, 12, 16)).astype(np.float32)
    write_channels(path := tmp_path / "a.ome.tif", time_series, "CTZYX")
    open_file(harness, path)
    harness.viewer.add_labels(np.indices(time_series.shape[1:]).sum(0) % 7 % 3, name="seeds")
    selector = harness.widget.form.image
    selector.bounds.draw_button.native.click()
    selector.bounds.box.layer.add_rectangles(
        [[0, 0, 2, 3], [0, 0, 2, 12], [0, 0, 9, 12], [0, 0, 9, 3]]
    )
    selector.scope.value, selector.intensity.value = Scope.SLICE, "0.02 to"
    harness.viewer.dims.order, harness.viewer.dims.current_step = (0, 2, 1, 3), (2, 0, 4, 0)
    harness.run_and_wait()
    labels = harness.viewer.layers["a x labels"].data
    assert labels[2, :, 4].any()
    save_recipe(harness.widget.form.read_job(), tmp_path / "a.toml")
    document = read_document(tmp_path / "a.toml")

    job = build_job_from_recipe(
        document, *build_image_raster(document, read_image(path), path), read_image
    )
    np.testing.assert_array_equal(run(job)["labels"].raster.data, labels)
    other = create_harness(type(harness.widget))
    open_file(other, path)
    other.widget.recipes.load_recipe(document)
    other.wait_until_idle()
    np.testing.assert_array_equal(other.viewer.layers["a x labels"].data, labels)
