from contextlib import nullcontext

import dask.array
import numpy as np
import pytest
import zarr
from large_volume import compute_min_dice

import napari_laplacian as nl
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import read_image, write_labels


def test_hierarchical_route_matches_exact_labels_and_confidence(
    phantom, reference_result, reference_labels
):
    exact = nl.dirichlet(phantom.image, phantom.seeds)
    assert (exact.route, reference_result.route) == ("exact", "hierarchical")
    assert reference_result.volume.n_solved > 3
    assert compute_min_dice(reference_labels, exact.labels) > 0.995
    assert np.quantile(abs(np.asarray(reference_result.confidence) - exact.confidence), 0.95) < 0.05
    with pytest.raises(ValueError, match="two labels"):
        reference_result.probability(2)


@pytest.mark.parametrize(
    ("shape", "spacing"), [((21, 97, 90), (4, 1, 1)), ((411, 530), None)], ids=["anisotropic", "2d"]
)
def test_anisotropic_and_2d_images_match_exact_route(phantom_factory, shape, spacing):
    phantom = phantom_factory(shape, spacing)
    seeds = np.minimum(phantom.seeds, 2)
    exact, actual = (
        nl.dirichlet(phantom.image, seeds, spacing=spacing),
        phantom.run_dirichlet(seeds=seeds),
    )
    assert compute_min_dice(actual.labels, exact.labels) > 0.99
    assert np.quantile(abs(np.asarray(actual.probabilities) - exact.probabilities), 0.5) < 0.01


@pytest.mark.parametrize("axis", [0, -1])
def test_multichannel_image_matches_exact_route(phantom_factory, axis):
    phantom = phantom_factory((300, 310))
    image = np.stack([phantom.image, 200 - phantom.image // 2, phantom.image[::-1] // 9], axis)
    exact = nl.dirichlet(image, phantom.seeds, channel_axis=axis)
    actual = phantom.run_dirichlet(nl.Volume(image, channel_axis=axis))
    assert compute_min_dice(actual.labels, exact.labels) > 0.99


def test_boundary_in_flat_image_is_smooth_across_bricks():
    seeds = np.zeros((700, 700), np.uint8)
    seeds[np.arange(600), np.arange(100, 700)[::-1] - 100] = 1
    seeds[np.arange(100, 700), np.arange(100, 700)[::-1]] = 2
    result = nl.dirichlet(nl.Volume(np.zeros(seeds.shape)), seeds, memory_limit="5MB")
    assert result.volume.n_solved > 8
    boundary = (np.asarray(result.labels) == 1).sum(axis=1)[100:600]
    assert set(np.diff(boundary)) <= {0, -1, -2}
    assert abs(boundary - (700 - np.arange(100, 600))).max() <= 3


def test_thin_tube_is_followed_in_3d():
    image = np.random.default_rng(0).normal(0, 1, (96, 64, 64))
    image[:, 21:24, 37:40] += 60
    image[:, 40:, :] += np.arange(24)[:, None] % 2 * 3
    seeds = np.zeros(image.shape, np.uint8)
    seeds[2, 22, 38], seeds[:, 5, 5] = 2, 1
    exact = nl.dirichlet(image, seeds).labels
    actual = nl.dirichlet(nl.Volume(image), seeds, memory_limit="12MB").labels
    assert exact[-1, 22, 38] == 2
    assert np.mean((np.asarray(actual) == 2)[exact == 2]) > 0.98
    assert np.sum(np.asarray(actual) == 2) < 1.02 * np.sum(exact == 2)


def test_thin_line_is_followed_in_2d():
    image = np.random.default_rng(0).normal(0, 1, (256, 640))
    image[63:65] += 60
    seeds = np.zeros(image.shape, np.uint8)
    seeds[[55, 71]], seeds[200, :2], seeds[63, 2] = 1, (2, 3), 2
    actual = nl.dirichlet(nl.Volume(image), seeds, memory_limit="4.1MB").labels
    assert (actual[63:65].compute() == 2).all()


def test_seeds_in_one_coarse_pixel_keep_their_ids(phantom):
    points = nl.SeedPoints([[0, 0, 0], [0, 0, 1], [1, 1, 1], [40, 40, 40]], [7, 300, 70000, 7])
    labels = np.asarray(phantom.run_dirichlet(seeds=points).labels)
    assert labels[*np.transpose(points.coordinates)].tolist() == points.ids


def test_seed_points_and_lazy_arrays_give_same_labels(phantom_2d):
    labels = phantom_2d.run_dirichlet().labels.compute()
    points = nl.SeedPoints(np.argwhere(phantom_2d.seeds), phantom_2d.seeds[phantom_2d.seeds > 0])
    lazy = dask.array.from_array(phantom_2d.image, 77)
    assert np.array_equal(phantom_2d.run_dirichlet(lazy, points).labels.compute(), labels)
    stored, seeds = (
        zarr.array(array, chunks=(96, 96)) for array in (phantom_2d.image, phantom_2d.seeds)
    )
    assert np.array_equal(phantom_2d.run_dirichlet(stored, seeds).labels.compute(), labels)
    exact = nl.dirichlet(lazy, points)
    assert np.array_equal(exact.labels, nl.dirichlet(phantom_2d.image, phantom_2d.seeds).labels)


def test_memory_limit_selects_route(phantom):
    lazy = dask.array.from_array(phantom.image)
    assert phantom.run_dirichlet(lazy, memory_limit="1GB").route == "exact"
    for image, limit in [(phantom.image, phantom.memory_limit), (lazy, "1MB")]:
        with pytest.raises(ValueError, match="memory_limit"):
            phantom.run_dirichlet(image, memory_limit=limit)


def test_existing_pyramid_is_not_recomputed(phantom, reference_labels):
    stages = set()
    levels = [phantom.image, phantom.image[::2, ::2, ::2], phantom.image[:-1:4, ::4, :-3:4]]
    result = phantom.run_dirichlet(levels, progress=lambda stage, _: stages.add(stage))
    assert result.volume.factors == ((1, 1, 1), (2, 2, 2), (4, 4, 4))
    assert "Downsampling" not in stages
    assert compute_min_dice(result.labels, reference_labels) > 0.99


@pytest.mark.parametrize("as_nan", [False, True], ids=["mask", "nan"])
def test_masked_pixels_are_zero_and_others_match_exact_route(phantom, as_nan):
    mask = np.indices(phantom.image.shape).sum(axis=0) % 150 > 30
    mask[45:] = True
    volume = (
        nl.Volume(np.where(mask, phantom.image, np.nan))
        if as_nan
        else phantom.make_volume(mask=mask)
    )
    with pytest.warns(UserWarning, match="NaN") if as_nan else nullcontext():
        actual = np.asarray(phantom.run_dirichlet(volume).labels)
    assert np.array_equal(actual == 0, ~mask)
    assert (
        compute_min_dice(actual, nl.dirichlet(phantom.image, phantom.seeds, mask=mask).labels)
        > 0.99
    )


def test_callback_gets_coarse_labels_and_progress_is_monotonic(phantom, reference_labels):
    previews, fractions = [], []
    phantom.run_dirichlet(
        callback=previews.append, progress=lambda _, fraction: fractions.append(fraction)
    )
    first, second = (compute_min_dice(preview.levels[0], reference_labels) for preview in previews)
    assert 0.6 < first < second < 1
    assert np.diff(fractions).min() > -1e-9
    assert fractions[-1] == 1


@pytest.mark.parametrize(
    "key",
    [30, np.s_[:, 17, ::-3], np.s_[5:50:7, 3:, -1], np.s_[4:4], np.s_[None, ..., 3], [1, 40, 3]],
    ids=["integer", "reversed", "strided", "empty", "new_axis", "list"],
)
def test_lazy_labels_support_indexing(reference_result, reference_labels, key):
    assert np.array_equal(reference_result.labels[key].compute(), reference_labels[key])


def test_save_writes_pyramid_with_image_geometry(phantom, reference_labels, tmp_path):
    geometry = Geometry.from_components(
        3, scale=[2, 2, 2], translate=[5, 0, -3], units=["micrometer"] * 3
    )
    write_labels(tmp_path / "image.ome.zarr", phantom.image, geometry)
    phantom.run_dirichlet(nl.Volume.open(tmp_path / "image.ome.zarr")).volume.save(
        tmp_path / "l.ome.zarr"
    )
    saved = read_image(tmp_path / "l.ome.zarr")
    assert saved.geometry.data_to_world == pytest.approx(geometry.data_to_world)
    assert compute_min_dice(saved.data, reference_labels) > 0.999
    group = zarr.open_group(tmp_path / "l.ome.zarr", mode="r")
    assert np.array_equal(group["2"], group["0"][::4, ::4, ::4])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": np.zeros((3, 3, 3))}, "image's shape"),
        ({"seeds": np.zeros((61, 64, 67))}, "all 0"),
        ({"seeds": np.ones((61, 64, 67))}, "strokes rather than"),
        ({"seeds": np.pad([[[-1]]], [(0, 60), (0, 63), (0, 66)])}, "negative"),
        ({"seeds": nl.SeedPoints([[0, 0, 99]], [1])}, "inside the image"),
        ({"seeds": nl.SeedPoints([[0, 0]], [1])}, "3 coordinates"),
        ({"spacing": (1, 1, 2)}, "Pass it to Volume"),
        ({"topology": "full"}, "lattice"),
    ],
    ids=[
        "seeds_shape",
        "no_seeds",
        "dense_seeds",
        "negative_id",
        "point_outside",
        "point_ndim",
        "spacing",
        "topology",
    ],
)
def test_dirichlet_rejects_invalid_arguments_for_volume(phantom, arguments, message):
    with pytest.raises(ValueError, match=message):
        phantom.run_dirichlet(**arguments)
