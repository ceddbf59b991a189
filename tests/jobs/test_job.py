import dask.array as da
import numpy as np
import pytest

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.dirichlet import SEGMENT
from napari_laplacian.jobs.job import Job
from napari_laplacian.jobs.methods.interpolation import FILL_HOLES, INTERPOLATE_VALUES, SMOOTH
from napari_laplacian.jobs.running import run
from napari_laplacian.jobs.sources import PointSet, Raster

# The step lies far from halfway between the seeds, so distance alone gives other labels.
TRUTH = np.where(np.arange(16) < 4, 1, 2) * np.ones((12, 1), int)
SEEDS = np.zeros_like(TRUTH)
SEEDS[:, 0], SEEDS[:, -1] = 1, 2


def make_raster(data, rgb=False, **geometry):
    return Raster(data, Geometry.from_components(data.ndim - rgb, **geometry), rgb)


def run_segmentation(image, axis_letters, seeds, **settings):
    job = Job(SEGMENT, image, Axes(axis_letters), {"seeds": seeds}, settings)
    return run(job)["labels"].raster


@pytest.mark.parametrize(
    "geometry_options",
    [{"scale": (10, 1)}, {"affine": np.diag([10, 1, 1])}],
    ids=["scale", "affine"],
)
def test_run_uses_spacing_from_scale_or_affine(geometry_options):
    seeds = np.zeros((9, 9), int)
    seeds[1, 4], seeds[4, 0] = 1, 2
    labels = run_segmentation(
        make_raster(np.zeros((9, 9)), **geometry_options),
        "YX",
        make_raster(seeds, **geometry_options),
    )
    assert labels.data[4, 4] == 2
    assert run_segmentation(make_raster(np.zeros((9, 9))), "YX", make_raster(seeds)).data[4, 4] == 1


def test_run_distinguishes_rgb_from_three_slices():
    image = np.stack([TRUTH * 100.0] * 3, axis=-1)
    rgb_labels = run_segmentation(make_raster(image, rgb=True), "YX", make_raster(SEEDS))
    volume = run_segmentation(make_raster(image), "ZYX", make_raster(np.dstack([SEEDS] * 3)))
    np.testing.assert_array_equal(rgb_labels.data, TRUTH)
    np.testing.assert_array_equal(volume.data, np.dstack([TRUTH] * 3))


def test_run_ignores_alpha():
    alpha = np.broadcast_to(255 * (np.arange(16) > 12), TRUTH.shape)
    image = np.dstack([TRUTH * 10] * 3 + [alpha]).astype(np.uint8)
    np.testing.assert_array_equal(
        run_segmentation(make_raster(image, True), "YX", make_raster(SEEDS)).data, TRUTH
    )


def test_run_drops_channel_axis_from_labels():
    image = np.stack([np.zeros((3, 12, 16)), np.stack([TRUTH] * 3)])
    seeds = make_raster(np.stack([SEEDS] * 3), scale=(3, 2, 2), axis_labels="zyx")
    labels = run_segmentation(
        make_raster(image, scale=(1, 3, 2, 2), axis_labels="czyx"), "CZYX", seeds
    )
    np.testing.assert_array_equal(labels.data, [TRUTH] * 3)
    assert labels.geometry == seeds.geometry


def test_run_merges_seeds_across_channels():
    seeds = np.stack([SEEDS * (SEEDS == 1), SEEDS * (SEEDS == 2)])
    labels = run_segmentation(make_raster(np.stack([TRUTH, TRUTH])), "CYX", make_raster(seeds))
    np.testing.assert_array_equal(labels.data, TRUTH)


def test_seeds_propagate_across_slices_but_not_frames():
    image, seeds = (
        make_raster(np.stack([TRUTH] * 3)),
        make_raster(np.stack([0 * SEEDS, SEEDS, 0 * SEEDS])),
    )
    np.testing.assert_array_equal(run_segmentation(image, "ZYX", seeds).data, [TRUTH] * 3)
    with pytest.warns(UserWarning, match="2 of 3 frames were left empty"):
        frames = run_segmentation(image, "TYX", seeds).data
    np.testing.assert_array_equal(frames, [0 * TRUTH, TRUTH, 0 * TRUTH])


def test_run_widens_dtype_for_large_id_in_later_frame():
    labels = run_segmentation(
        make_raster(np.stack([TRUTH] * 2)), "TYX", make_raster(np.stack([SEEDS, SEEDS * 300]))
    )
    np.testing.assert_array_equal(labels.data, [TRUTH, TRUTH * 300])
    assert labels.data.dtype == np.uint16


def test_run_reads_only_seeded_frame_of_lazy_image():
    read_frames = set()

    def generate_frame(block_id=None):
        read_frames.add(block_id[0])
        return TRUTH[None]

    image = da.map_blocks(generate_frame, chunks=((1, 1), 12, 16), meta=np.empty((0, 0, 0), int))
    with pytest.warns(UserWarning, match="left empty"):
        labels = run_segmentation(
            make_raster(image), "TYX", make_raster(np.stack([0 * SEEDS, SEEDS]))
        )
    np.testing.assert_array_equal(labels.data[1], TRUTH)
    assert read_frames == {1}


def test_job_rejects_huge_image_without_reading():
    huge = make_raster(da.zeros((4000, 4000, 4000), chunks=1000))
    with pytest.raises(ValueError, match="Crop or downsample"):
        Job(SEGMENT, huge, Axes("ZYX"), {"seeds": huge}, route="exact")


def test_background_label_becomes_zero_in_smallest_dtype():
    labels = run_segmentation(make_raster(TRUTH), "YX", make_raster(SEEDS), background=1).data
    np.testing.assert_array_equal(labels, np.where(TRUTH == 2, 2, 0))
    assert labels.dtype == np.uint8


def test_job_rejects_unknown_setting():
    with pytest.raises(ValueError, match="takes no betta"):
        run_segmentation(make_raster(TRUTH), "YX", make_raster(SEEDS), betta=1)


def test_interpolate_values_is_linear_on_flat_strip():
    points = PointSet(
        np.array([[0.0, 0], [0, 8]]), Geometry.from_components(2), np.array([0.0, -4.0])
    )
    outputs = run(
        Job(INTERPOLATE_VALUES, make_raster(np.zeros((1, 9))), Axes("YX"), {"values": points})
    )
    assert outputs["interpolated"].raster.data[0] == pytest.approx(np.linspace(0, -4, 9), abs=0.01)


def test_fill_holes_restores_ramp_in_each_channel():
    ramp = np.stack([np.indices((12, 16))[axis] for axis in (0, 1)]).astype(float)
    holes = np.zeros((12, 16), int)
    holes[3:8, 4:9] = 1
    damaged = make_raster(np.where(holes, 500, ramp))
    filled = run(Job(FILL_HOLES, damaged, Axes("CYX"), {"holes": make_raster(holes)}))[
        "filled"
    ].raster
    np.testing.assert_allclose(filled.data, ramp, atol=0.02)


def test_smooth_keeps_step_and_follows_density():
    clean = np.kron(TRUTH, np.ones((4, 4))) * 100
    noisy = clean + np.random.default_rng(0).normal(0, 3, clean.shape)
    smoothed = run(Job(SMOOTH, make_raster(noisy), Axes("YX")))["smoothed"].raster.data
    assert np.std(smoothed - clean) < 0.75 * np.std(noisy - clean)

    job = Job(SMOOTH, make_raster(noisy), Axes("YX"), {"density": make_raster(clean == 100)})
    assert run(job)["smoothed"].raster.data.max() < 120
