import dask.array
import numpy as np
import pytest
import zarr
from large_volume import BALL, IMAGE, LOW_MEMORY_LIMIT, SEEDS, SHAPE, compute_dice
from scipy import ndimage

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.core.label_arrays import create_blank_labels, take_snapshot
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.dirichlet import SEGMENT
from napari_laplacian.jobs.grid import PixelGrid
from napari_laplacian.jobs.hierarchical_route import VolumeCache
from napari_laplacian.jobs.job import Job
from napari_laplacian.jobs.measurements import measure_job_labels
from napari_laplacian.jobs.methods.cl_shape import FIND_SHAPE, REFINE_MASK
from napari_laplacian.jobs.methods.interpolation import SMOOTH
from napari_laplacian.jobs.methods.partitioning import CORRECTED_NCUT, ISOPERIMETRIC, NCUT
from napari_laplacian.jobs.regions import Plane, Region
from napari_laplacian.jobs.running import run
from napari_laplacian.jobs.sources import PointSet, Raster, compute_checksum


class PartialReadArray:
    """An array that fails the test if it is read whole."""

    def __init__(self, data):
        self._data, self.shape, self.dtype, self.ndim = data, data.shape, data.dtype, data.ndim

    def __getitem__(self, key):
        block = self._data[key]
        assert block.size < self._data.size
        return block


def make_raster(data, *coarser, **placement):
    return Raster(data, Geometry.from_components(data.ndim, **placement), coarser=coarser)


def make_job(image=None, seeds=None, axis_letters="ZYX", settings=(), inputs=(), **options):
    inputs = {"seeds": seeds or make_raster(SEEDS), **dict(inputs)}
    settings = {"memory_limit": LOW_MEMORY_LIMIT, "background": 1, **dict(settings)}
    return Job(
        SEGMENT, image or make_raster(IMAGE), Axes(axis_letters), inputs, settings, **options
    )


def make_zarr(data):
    return zarr.array(data, chunks=(16, 32, 32))


@pytest.mark.parametrize(
    "convert", [np.asarray, PartialReadArray, make_zarr, dask.array.from_array]
)
def test_run_selects_route_by_memory_limit_and_reports_it(convert):
    exact = run(make_job(make_raster(IMAGE), settings={"memory_limit": "1GB"}))["labels"]
    large = run(make_job(make_raster(convert(IMAGE)), make_raster(make_zarr(SEEDS))))["labels"]
    assert (exact.job.route, large.job.route) == ("exact", "hierarchical")
    assert "hierarchical route" in large.route_summary
    assert compute_dice(large.raster.data, exact.raster.data) > 0.99
    assert np.unique(np.asarray(large.raster.coarser[-1])).tolist() == [0, 2]
    assert measure_job_labels(large.raster, large.job)["voxels"] == np.count_nonzero(
        large.raster.data
    )


@pytest.mark.parametrize("convert", [np.asarray, dask.array.from_array])
def test_route_follows_method_estimate_above_lower_bound(convert):
    image, settings = make_raster(convert(IMAGE)), {"memory_limit": 130 * IMAGE.size}
    assert make_job(image, settings=settings).estimate_min_bytes() < settings["memory_limit"]
    assert run(make_job(image, settings=settings))["labels"].job.route == "hierarchical"
    with pytest.raises(ValueError, match="change the route from exact to automatic"):
        run(make_job(image, settings=settings, route="exact"))


def test_small_mask_keeps_large_image_on_exact_route():
    mask = np.zeros(SHAPE, bool)
    mask[14:17] = True
    assert run(make_job(inputs={"mask": make_raster(mask)}))["labels"].job.route == "exact"


@pytest.mark.parametrize(
    "seeds",
    [
        PointSet(np.argwhere(SEEDS) * 1.0, Geometry.from_components(3), SEEDS[SEEDS > 0]),
        make_raster(
            SEEDS.reshape(16, 2, 20, 2, 24, 2).max((1, 3, 5)), scale=[2] * 3, translate=[0.5] * 3
        ),
        make_raster(dask.array.from_array(SEEDS[10:, 20:], 16), translate=(10, 20, 0)),
    ],
    ids=["points", "coarser_raster", "translated_dask"],
)
def test_seeds_are_read_in_world_coordinates(seeds):
    assert compute_dice(run(make_job(seeds=seeds))["labels"].raster.data, BALL) > 0.98


@pytest.mark.parametrize("step", [0.4, 1, 3])
def test_find_occupied_tiles_covers_each_seed_once(step):
    seeds = np.random.default_rng(0).random((700, 500)) > 0.99998
    rotation = [[0.8, -0.6], [0.6, 0.8]]
    source = make_raster(seeds * 3, scale=(step, step), rotate=rotation, translate=(400, -90))
    grid = PixelGrid((2, 1500, 1600), Geometry.from_components(3), np.s_[0:2, 7:1500, 0:1400])
    expected, count = grid.resample_raster(source, "Seeds", keep_thin=True), 0
    for tile in grid.find_occupied_tiles(source, "Seeds"):
        count += (
            PixelGrid(grid.shape, grid.geometry, tile)
            .resample_raster(source, "Seeds", keep_thin=True)
            .sum()
        )
    assert count == expected.sum() > 0


def test_mask_and_intensity_range_exclude_pixels():
    image, mask = IMAGE.copy(), np.ones(SHAPE, np.uint8)
    image[:, :5], mask[..., 25:] = 255, 0
    options = {"inputs": {"mask": make_raster(make_zarr(mask))}, "intensity": (0, 200)}
    labels = run(
        make_job(
            make_raster(image), None, "ZYX", {"background": 0}, route="hierarchical", **options
        )
    )
    labels = np.asarray(labels["labels"].raster.data)
    np.testing.assert_array_equal(labels > 0, (mask > 0) & (image < 255))
    assert compute_dice(labels == 2, BALL & (mask > 0)) > 0.99


def test_channels_and_existing_pyramid_are_used():
    flat = np.full(SHAPE, 9, np.uint8)
    image, other = (
        make_raster(PartialReadArray(data), data[::2, ::2, ::2]) for data in (flat, IMAGE)
    )
    assert compute_dice(run(make_job(image, channels=(other,)))["labels"].raster.data, BALL) > 0.99
    stacked = make_raster(np.stack([flat, IMAGE], 1))
    labels = run(make_job(stacked, make_raster(SEEDS[:, None]), "ZCYX"))["labels"].raster
    assert labels.shape == (32, 1, 40, 48)
    assert compute_dice(labels.data[:, 0], BALL) > 0.99


def test_frames_are_solved_separately_and_unseeded_frame_is_empty():
    time_series = make_raster(np.stack([IMAGE, IMAGE, IMAGE[..., ::-1]]))
    seeds = make_raster(np.stack([SEEDS, 0 * SEEDS, SEEDS[..., ::-1]]))
    with pytest.warns(UserWarning, match="1 of 3 frames"):
        outputs = run(make_job(time_series, seeds, "TZYX", {"confidence": True}))
    labels = outputs["labels"].raster
    assert compute_dice(labels.data, [BALL, 0 * BALL, BALL[..., ::-1]]) > 0.99
    assert [level.shape for level in outputs["confidence"].raster.coarser] == [
        level.shape for level in labels.coarser
    ]
    assert 0.9 < outputs["confidence"].raster.data[0].mean() <= 1


@pytest.mark.parametrize(
    ("region", "window"),
    [
        (Region(box=((3, 30), (5, 40), (1, 48))), np.s_[3:30, 5:, 1:]),
        (Region(plane=Plane(0, 15)), np.s_[15:16, 0:, 0:]),
    ],
    ids=["box", "plane"],
)
def test_region_result_has_region_geometry(region, window):
    placement = {"scale": (2, 2, 2), "translate": (5, 0, -7)}
    options = {"region": region, "route": "hierarchical"}
    labels = run(
        make_job(make_raster(IMAGE, **placement), make_raster(SEEDS, **placement), **options)
    )["labels"].raster
    assert labels.geometry.translate == tuple(
        np.add((5, 0, -7), [2 * span.start for span in window])
    )
    assert compute_dice(labels.data, BALL[window]) > 0.98


def test_box_around_sparse_seeds_in_huge_image_warns_of_cutoff():
    huge, seeds = (
        zarr.zeros((4000,) * 3, chunks=(64,) * 3, dtype="u1"),
        create_blank_labels((4000,) * 3),
    )
    seeds[900, 1000, 2000], seeds[900, 1000, 2024] = 2, 1
    with pytest.warns(UserWarning, match="may be cut off"):
        output = run(
            make_job(
                make_raster(huge),
                make_raster(seeds),
                region=Region(margin=0.4),
                route="hierarchical",
            )
        )["labels"]
    assert output.raster.geometry.translate[2] == 1990


def test_new_stroke_reuses_bricks_and_keeps_earlier_result():
    image, seeds = make_raster(np.tile(IMAGE[15], (5, 12))), np.tile(SEEDS[15], (5, 12))
    cache, settings = VolumeCache(), {"memory_limit": "5MB"}
    first = run(make_job(image, make_raster(seeds), "YX", settings), volume_cache=cache)["labels"]
    seeds[21, 14:22] = 3
    second = run(make_job(image, make_raster(seeds), "YX", settings), volume_cache=cache)["labels"]
    assert "reused" in second.route_summary
    assert compute_dice(second.raster.data[:40, :48] == 3, BALL[15]) > 0.95
    assert first.raster.data.max() == 2


def test_volume_cache_detects_changed_pixels_and_mask():
    cache, image = VolumeCache(), IMAGE.copy()
    run(make_job(make_raster(image)), volume_cache=cache)
    image[:10] = 50
    labels = run(make_job(make_raster(image)), volume_cache=cache)["labels"].raster.data
    assert not labels[:9].any()
    for stop in (45, 25):
        mask = make_raster(np.broadcast_to(np.arange(48) < stop, SHAPE))
        masked = make_job(make_raster(image), inputs={"mask": mask}, route="hierarchical")
        labels = run(masked, volume_cache=cache)["labels"].raster.data
        assert labels[..., 25:].any() == (stop > 25)


@pytest.mark.parametrize(
    ("method", "inputs", "settings"),
    [
        (NCUT, {}, {"eigenvectors": True}),
        (CORRECTED_NCUT, {"groups": make_raster(make_zarr(SEEDS))}, {}),
        (
            ISOPERIMETRIC,
            {"ground": PointSet(np.array([[15.0, 21, 18]]), Geometry.from_components(3))},
            {},
        ),
        (REFINE_MASK, {"guide": make_raster(make_zarr(np.roll(BALL, 1, 1)))}, {}),
        (FIND_SHAPE, {}, {"model_radius": 10}),
    ],
    ids=["ncut", "corrected_ncut", "isoperimetric", "refine_mask", "find_shape"],
)
def test_unseeded_methods_cut_coarse_level_and_refine(method, inputs, settings):
    settings = {"memory_limit": LOW_MEMORY_LIMIT, **settings}
    outputs = run(Job(method, make_raster(PartialReadArray(IMAGE)), Axes("ZYX"), inputs, settings))
    labels = np.asarray(outputs.pop("labels").raster.data)
    assert compute_dice(labels == labels[15, 21, 18], BALL) > 0.98
    assert np.unique(labels).tolist() == ([0, 1] if method in (FIND_SHAPE, REFINE_MASK) else [1, 2])
    for other in outputs.values():  # coarse, but with the same extent
        assert np.multiply(other.raster.shape, other.raster.geometry.scale).tolist() == [*SHAPE]


def test_integer_probability_image_keeps_range_on_coarse_level():
    outline = make_raster(
        np.uint8(255) * (ndimage.morphological_gradient(BALL.view(np.uint8), 3) > 0)
    )
    settings = {"memory_limit": LOW_MEMORY_LIMIT, "weights": "probability"}
    labels = np.asarray(run(Job(NCUT, outline, Axes("ZYX"), {}, settings))["labels"].raster.data)
    assert compute_dice(labels == labels[15, 21, 18], BALL) > 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"topology": "full"}}, "cannot apply “Connections”. Set it back to lattice"),
        ({"settings": {"islands": 9}}, "cannot apply “Drop islands under”"),
        ({"settings": {"probability": True}}, "Set it back to off"),
        ({"carry": True}, "cannot carry seeds"),
        ({"settings": {"memory_limit": "1kB"}}, "raise the memory limit"),
        ({"seeds": make_raster(SEEDS // 2)}, "Only label 1 has seeds"),
        ({"route": "quick"}, "route must be one of"),
    ],
    ids=["topology", "islands", "probability", "carry", "tiny_limit", "one_label", "unknown_route"],
)
def test_run_rejects_unsupported_options(options, message):
    with pytest.raises(ValueError, match=message):
        run(make_job(**options))


def test_method_without_hierarchical_route_is_rejected():
    with pytest.raises(ValueError, match="Crop or downsample"):
        Job(SMOOTH, make_raster(IMAGE), Axes("ZYX"), {}, {"memory_limit": "1MB"})
    with pytest.raises(ValueError, match="cannot do"):
        Job(SMOOTH, make_raster(IMAGE), Axes("ZYX"), route="hierarchical")


def test_take_snapshot_is_isolated_from_later_strokes():
    seeds = create_blank_labels((900,) * 3)
    seeds[1, 2, 3] = 4
    copy = take_snapshot(seeds)
    assert compute_checksum(copy) == compute_checksum(seeds)
    seeds[1, 2, 3] = 5
    assert compute_checksum(copy) != compute_checksum(seeds)
    assert copy[1, 2, 3] == 4
