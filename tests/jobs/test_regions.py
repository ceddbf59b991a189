"""Jobs with a region, level, intensity range or channels, against `dirichlet` on a crop."""

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from typer.testing import CliRunner
from zarr.storage import MemoryStore, WrapperStore

import napari_laplacian as nl
from napari_laplacian.cli import app
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.dirichlet import SEGMENT
from napari_laplacian.jobs.frame_reader import read_frame
from napari_laplacian.jobs.job import Job
from napari_laplacian.jobs.methods.cl_shape import FIND_SHAPE
from napari_laplacian.jobs.methods.interpolation import FILL_HOLES
from napari_laplacian.jobs.methods.partitioning import NCUT
from napari_laplacian.jobs.regions import Plane, Region, compute_box_from_shapes
from napari_laplacian.jobs.running import run
from napari_laplacian.jobs.sources import PointSet, Raster

RNG = np.random.default_rng(0)
VOLUME = RNG.random((10, 12, 14))
SEEDS = RNG.integers(1, 3, VOLUME.shape) * (RNG.random(VOLUME.shape) < 0.2)
BOX = ((2, 8), (3, 9), (5, 14))
BOX_SLICES = tuple(slice(*pair) for pair in BOX)


def make_raster(data, *coarser, **geometry):
    return Raster(data, Geometry.from_components(data.ndim, **geometry), coarser=coarser)


def run_segmentation(image, letters, seeds, settings=None, **options):
    job = Job(SEGMENT, image, Axes(letters), {"seeds": seeds}, settings or {}, **options)
    return run(job)["labels"]


class RecordingStore(WrapperStore):
    """A store that records the index of each chunk that is read."""

    def __init__(self, store):
        super().__init__(store)
        self.chunk_reads = []

    async def get(self, key, prototype, byte_range=None):
        if key.startswith("c/"):
            self.chunk_reads.append(tuple(map(int, key.split("/")[1:])))
        return await super().get(key, prototype, byte_range)


def make_recorded_zarr(data, chunks, wrap_array=lambda array: array):
    chunk_data = {}
    zarr.create_array(MemoryStore(chunk_data), data=data, chunks=chunks)
    store = RecordingStore(MemoryStore(chunk_data, read_only=True))
    return wrap_array(zarr.open_array(store, mode="r")), store.chunk_reads


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_plane_region_matches_2d_solve(axis):
    scale = (5, 2, 1)
    region = Region(plane=Plane(axis, 4))
    labels = run_segmentation(
        make_raster(VOLUME, scale=scale), "ZYX", make_raster(SEEDS, scale=scale), region=region
    )
    expected = nl.dirichlet(
        VOLUME.take(4, axis), SEEDS.take(4, axis), spacing=np.delete(scale, axis)
    )
    np.testing.assert_array_equal(labels.raster.data.take(4, axis), expected.labels)
    assert not np.delete(labels.raster.data, 4, axis).any()


def test_box_region_matches_crop_and_composites_over_previous_result():
    labels = run_segmentation(
        make_raster(VOLUME), "ZYX", make_raster(SEEDS), region=Region(box=BOX)
    )
    expected = np.full(VOLUME.shape, 300)
    previous = expected.astype(np.uint16)
    expected[BOX_SLICES] = nl.dirichlet(VOLUME[BOX_SLICES], SEEDS[BOX_SLICES], rgb=False).labels
    np.testing.assert_array_equal(labels.composite_over(previous).raster.data, expected)
    assert (previous == 300).all()


def test_frame_region_with_inner_channel_axis():
    image = make_raster(np.stack([VOLUME, VOLUME**2], axis=1))
    labels = run_segmentation(image, "TCYX", make_raster(SEEDS[:, None]), region=Region(frame=(3,)))
    expected = np.full((10, 1, 12, 14), 9)
    expected[3] = nl.dirichlet(image.data[3], SEEDS[3], channel_axis=0).labels
    np.testing.assert_array_equal(
        labels.composite_over(np.full_like(expected, 9)).raster.data, expected
    )


@pytest.mark.parametrize(
    ("region", "message"),
    [
        (Region(box=((20, 30), (0, 5), (0, 5))), "box lies outside"),
        (Region(box=((0, 5),)), "needs 3"),
        (Region(plane=Plane(0, -1)), "slice lies outside"),
        (Region(plane=Plane(0, 9), box=BOX), "slice within the box"),
        (Region(frame=(0,)), "needs 0"),
    ],
    ids=["box_outside", "box_ndim", "slice_outside", "slice_outside_box", "no_time_axis"],
)
def test_invalid_region_raises(region, message):
    with pytest.raises(ValueError, match=message):
        run_segmentation(make_raster(VOLUME), "ZYX", make_raster(SEEDS), region=region)


@pytest.mark.parametrize("wrap_array", [lambda array: array, da.from_zarr], ids=["zarr", "dask"])
def test_region_reads_each_intersecting_chunk_once(wrap_array):
    time_series = np.stack([VOLUME] * 3)
    image, image_reads = make_recorded_zarr(time_series, (1, 5, 6, 7), wrap_array)
    seeds, seed_reads = make_recorded_zarr(np.stack([SEEDS] * 3), (1, 5, 6, 7), wrap_array)
    channel, channel_reads = make_recorded_zarr(time_series**2, (1, 5, 6, 7), wrap_array)
    region = Region(frame=(1,), box=((0, 5), (6, 12), (2, 14)))
    options = {"region": region, "channels": (make_raster(channel),), "intensity": (0.01, 1)}
    assert run_segmentation(
        make_raster(image), "TZYX", make_raster(seeds), **options
    ).raster.data.any()
    for reads in (image_reads, seed_reads, channel_reads):
        assert sorted(reads) == [(1, 0, 1, 0), (1, 0, 1, 1)]


def test_box_region_reads_only_intersecting_chunks_of_finer_seeds():
    fine_seeds, seed_reads = make_recorded_zarr(np.kron(SEEDS[0], np.ones((2, 2), int)), (12, 14))
    seeds = make_raster(fine_seeds, scale=(0.5, 0.5), translate=(-0.25, -0.25))
    labels = run_segmentation(
        make_raster(VOLUME[0]), "YX", seeds, region=Region(box=((6, 12), (0, 14)))
    )
    expected = nl.dirichlet(VOLUME[0, 6:], SEEDS[0, 6:]).labels
    np.testing.assert_array_equal(labels.raster.data[6:], expected)
    assert sorted(seed_reads) == [(1, 0), (1, 1)]


def test_coarse_level_preserves_extent_without_reading_level_0():
    coarse = np.where(np.arange(8) < 2, 0.0, 1.0) * np.ones((6, 1))
    finest, image_reads = make_recorded_zarr(np.kron(coarse, np.ones((4, 4))), (8, 8))
    transform = {"scale": (2, -1), "translate": (7, 3), "rotate": [[0.8, -0.6], [0.6, 0.8]]}
    seeds = np.zeros((24, 32), int)
    seeds[:, 0], seeds[:, 31] = 1, 2  # thinner than a coarse pixel
    image = make_raster(finest, coarse, **transform)
    labels = run_segmentation(image, "YX", make_raster(seeds, **transform), level=1).raster
    np.testing.assert_array_equal(labels.data, coarse + 1)
    corner = labels.geometry.data_to_world @ [5.5, 7.5, 1]
    assert corner == pytest.approx(image.geometry.data_to_world @ [23.5, 31.5, 1])
    assert not image_reads
    with pytest.raises(ValueError, match="level must be from 0 to 1"):
        run_segmentation(image, "YX", make_raster(seeds), level=2)


def test_region_is_scaled_to_coarse_level():
    image = make_raster(np.broadcast_to(0, (20, 24, 28)), VOLUME)
    region = Region(plane=Plane(0, 9), box=((0, 20), (6, 18), (9, 28)))
    job = Job(NCUT, image, Axes("ZYX"), level=1, region=region)
    assert job.layout.window == np.s_[4:5, 3:9, 4:14]


def test_margin_region_of_huge_image_returns_translated_crop():
    huge = make_raster(zarr.zeros((4000,) * 3, chunks=(64,) * 3, dtype="u1"), scale=(2, 1, -1))
    points = PointSet(np.array([[900.0, 1000, 2000], [900, 1000, 2019]]), huge.geometry)
    with pytest.raises(ValueError, match="memory_limit"):
        run_segmentation(huge, "ZYX", points, route="exact")
    with pytest.warns(UserWarning, match="may be cut off"):
        labels = run_segmentation(huge, "ZYX", points, region=Region(margin=0.25)).raster
    assert np.multiply(labels.shape, (2, 1, 1)) == pytest.approx([30] * 3, abs=5)
    pixel = np.linalg.solve(labels.geometry.data_to_world, [1800, 1000, -2019, 1])[:3]
    assert labels.data[tuple(pixel.round().astype(int))] == 2


def test_memory_limit_counts_only_region():
    arguments = (
        make_raster(np.zeros((300, 40, 40))),
        "ZYX",
        make_raster(SEEDS[0].repeat(4, 0).repeat(3, 1)),
    )
    with pytest.raises(ValueError, match="memory_limit"):
        run_segmentation(*arguments, {"memory_limit": "2MB"}, route="exact")
    labels = run_segmentation(
        *arguments, {"memory_limit": "2MB"}, region=Region(plane=Plane(0, 7))
    ).raster
    assert (labels.shape, labels.geometry.translate) == ((1, 40, 40), (7, 0, 0))


def test_margin_region_uses_only_seeds_of_selected_frame():
    seeds = np.zeros((2, 60, 60), int)
    seeds[0, 0, 0], seeds[1, 20:30, 20], seeds[1, 20:30, 39] = 1, 1, 2
    region = Region(frame=(1,), margin=0.1)
    with pytest.warns(UserWarning, match="may be cut off"):
        labels = run_segmentation(
            make_raster(0 * seeds), "TYX", make_raster(seeds), region=region
        ).raster.data
    labeled_pixels = np.argwhere(labels)
    assert (labeled_pixels.min(0).tolist(), labeled_pixels.max(0).tolist()) == (
        [1, 18, 18],
        [1, 31, 41],
    )


def test_margin_region_gets_depth_from_planar_seeds():
    z, y, x = np.indices((20, 60, 60))
    distance = np.sqrt((3 * (z - 10)) ** 2 + (y - 30) ** 2 + (x - 30) ** 2)
    seeds = (z == 10) * (2 * (distance < 3) + (abs(distance - 12) < 1))
    image, seeds = (make_raster(array, scale=(3, 1, 1)) for array in (1.0 * (distance < 10), seeds))
    labels = run_segmentation(image, "ZYX", seeds, {"background": 1}, region=Region(margin=0.2))
    np.testing.assert_array_equal(labels.raster.data, 2 * image.data)
    assert labels.raster.data[labels.solved_window].size < distance.size / 3


def test_intensity_range_intersects_mask():
    input_mask = np.arange(14) < np.full(VOLUME.shape, 11)
    inputs = {"seeds": make_raster(SEEDS), "mask": make_raster(input_mask)}
    job = Job(SEGMENT, make_raster(VOLUME), Axes("ZYX"), inputs, intensity=(0.02, 0.98))
    mask = input_mask & (VOLUME >= 0.02) & (VOLUME <= 0.98)
    expected = nl.dirichlet(VOLUME, SEEDS * mask, mask=mask).labels
    np.testing.assert_array_equal(run(job)["labels"].raster.data, expected)


def test_channel_rasters_match_channel_axis_and_are_not_rgb():
    channels = RNG.random((3, 12, 14))
    first, *others = map(make_raster, channels)
    labels = run_segmentation(
        first, "YX", make_raster(SEEDS[0]), channels=tuple(others)
    ).raster.data
    expected = nl.dirichlet(channels, SEEDS[0], channel_axis=0).labels
    np.testing.assert_array_equal(labels, expected)
    assert (labels != nl.dirichlet(channels[0], SEEDS[0]).labels).any()


def test_image_output_keeps_input_outside_region():
    ramps = np.indices((12, 14)).astype(float)
    holes = np.zeros((12, 14), int)
    holes[4:6, 4:6] = 1
    first, second = map(make_raster, np.where(holes, 500, ramps))
    region = Region(margin=1)
    job = Job(
        FILL_HOLES,
        first,
        Axes("YX"),
        {"holes": make_raster(holes)},
        channels=(second,),
        region=region,
    )
    np.testing.assert_allclose(
        [output.raster.data for output in run(job).values()], ramps, atol=0.02
    )


@pytest.mark.parametrize("normal_axis", [0, 1, 2])
def test_compute_box_extends_rectangle_through_volume_and_clips(normal_axis):
    image = make_raster(VOLUME, scale=(-4, 1, 2), translate=(50, 0, 0))
    pixels = np.insert([[-5, 3.2], [-5, 7.4], [6, 7.4], [6, 3.2]], normal_axis, 5, axis=1)
    shapes_geometry = Geometry.from_components(3, scale=(2, 2, 2))
    box = compute_box_from_shapes(
        [(pixels * (-4, 1, 2) + (50, 0, 0)) / 2], shapes_geometry, image, Axes("ZYX")
    )
    expected = [(0, 7), (3, 8)]
    expected.insert(normal_axis, (0, VOLUME.shape[normal_axis]))
    assert list(box) == expected


def test_compute_box_takes_depth_from_second_rectangle():
    top, side = np.array([[5.0, 1, 2], [5, 6, 9]]), np.array([[3.0, 4, 2], [7, 4, 9]])
    box = compute_box_from_shapes(
        [top, side], Geometry.from_components(3), make_raster(VOLUME), Axes("ZYX")
    )
    assert box == ((3, 8), (1, 7), (2, 10))


def test_cli_accepts_frame_slice_and_box(tmp_path):
    for name, data in {"a": VOLUME, "seeds": SEEDS.astype(np.uint8)}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", [data] * 2, photometric="minisblack")
    files = [tmp_path / "a.tif", "--seeds", tmp_path / "seeds.tif", "-o", tmp_path / "out"]
    region_options = [
        "--axes",
        "TZYX",
        "--frame",
        "1",
        "--slice",
        "2",
        "6",
        "--box",
        "2:8,3:9,5:14",
    ]
    assert CliRunner().invoke(app, ["dirichlet", *map(str, files), *region_options]).exit_code == 0
    expected = np.zeros((2, *VOLUME.shape))
    expected[1, 2:8, 3:9, 6] = nl.dirichlet(VOLUME[2:8, 3:9, 6], SEEDS[2:8, 3:9, 6]).labels
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/a-labels.tif"), expected)


def test_hint_box_is_clipped_to_region_and_frame():
    hint = PointSet(
        np.array([[1.0, 0, 4], [1, 7, 13]]), Geometry.from_components(3), np.array([1, 1])
    )
    region = Region(box=((2, 10), (2, 10)))
    job = Job(FIND_SHAPE, make_raster(VOLUME), Axes("TYX"), {"hint": hint}, region=region)
    assert np.argwhere(read_frame(job, (1,)).inputs["hint"]).tolist() == [[0, 2], [5, 7]]
    assert not read_frame(job, (0,)).inputs["hint"].any()
