import numpy as np
import pytest
from skimage.color import rgb2lab

import napari_laplacian as nl
from napari_laplacian.graphs.weights.affinities import StepAffinity
from napari_laplacian.graphs.weights.normalization import _convert_to_cielab

KINDS = ["step", "bright ridge", "dark ridge", "noise"]


def test_image_graph_conductances_follow_spacing_inside_mask():
    mask = np.random.default_rng(0).random((3, 4, 5)) < 0.7
    spacing = np.array([4.0, 2.0, 1.0])
    graph = nl.image_graph(np.ones(mask.shape), mask=mask, spacing=spacing)
    pixels = np.argwhere(mask)
    offsets = np.abs(pixels[:, None] - pixels)
    expected = np.where(offsets.sum(axis=-1) == 1, offsets @ spacing**-2, 0)
    np.testing.assert_allclose(graph.adjacency.toarray(), expected, rtol=1e-6)
    np.testing.assert_allclose(graph.coordinates, pixels * spacing)
    assert (graph.render(graph.sample(np.full(mask.shape, 3)), fill=1) == 1 + 2 * mask).all()


@pytest.mark.parametrize("weights", KINDS)
def test_image_graph_weights_stay_in_float32_range(weights):
    image = np.random.default_rng(0).standard_cauchy((6, 20, 20))
    weight = nl.image_graph(image, spacing=(1000, 1, 1), weights=weights, beta=50).edges.weight
    assert len(weight) == 5 * 400 + 2 * 6 * 19 * 20
    assert np.float32(1e-7) <= weight.min() < weight.max() <= 1


@pytest.mark.parametrize("weights", KINDS)
def test_image_graph_is_invariant_to_flips_and_transposition(weights):
    image = np.random.default_rng(0).gamma(2, size=(300, 341))
    expected = nl.image_graph(image, weights=weights).edge_map()
    actual = nl.image_graph(image[::-1].T, weights=weights).edge_map()
    np.testing.assert_allclose(actual.T[::-1], expected, atol=1e-3)


def test_edge_map_shows_clean_step_as_one_sharp_edge():
    edges = nl.image_graph(np.tile(np.arange(40) >= 15, (30, 1))).edge_map()
    assert edges.dtype == np.float32
    assert edges[:, 14:16].min() > 5.9
    assert np.delete(edges, [14, 15], axis=1).max() < 1


def test_image_graph_ignores_pixels_outside_mask():
    image = np.random.default_rng(0).random((20, 20))
    mask = np.indices(image.shape)[1] < 12
    actual = nl.image_graph(np.where(mask, image, 1e6), mask=mask)
    np.testing.assert_allclose(
        actual.edges.weight, nl.image_graph(image[:, :12]).edges.weight, 1e-3
    )


@pytest.mark.parametrize(("weights", "sign"), [("bright ridge", 1), ("dark ridge", -1)])
def test_ridge_weights_block_only_ridges_of_their_sign(weights, sign):
    image = np.random.default_rng(0).normal(0, 0.03, (30, 60))
    image[:, 10:12] += sign
    image[:, 40:42] -= sign
    seeds = np.zeros(image.shape, int)
    seeds[15, 3], seeds[15, 55] = 1, 2
    labels = nl.dirichlet(image, seeds, weights=weights).labels
    assert (labels[:, :10] == 1).all()
    assert (labels[:, 12:] == 2).all()


@pytest.mark.parametrize("is_poisson", [True, False])
def test_noise_weights_segment_disk_in_strong_noise(is_poisson):
    rng = np.random.default_rng(0)
    disk = np.hypot(*(np.indices((96, 96)) - 48)) < 28
    image = rng.poisson(2 + 3 * disk) if is_poisson else rng.normal(disk, 0.7)
    seeds = np.zeros(disk.shape, int)
    seeds[46:50, 46:50], seeds[4, 4:90] = 2, 1
    actual = nl.dirichlet(image, seeds, weights="noise", appearance=False).labels == 2
    assert (actual & disk).sum() / (actual | disk).sum() > 0.9


def test_noise_weights_equalize_poisson_noise_across_brightness():
    image = np.random.default_rng(0).poisson(np.repeat([20, 200], 100), (100, 200))
    edges = nl.image_graph(image, weights="noise").edge_map()
    assert edges[:, 120:].mean() / edges[:, :80].mean() == pytest.approx(1, abs=0.35)


def test_convert_to_cielab_matches_scikit_image():
    rgb = np.random.default_rng(0).random((3, 500), np.float32)
    np.testing.assert_allclose(
        100 * _convert_to_cielab(rgb), rgb2lab(rgb, channel_axis=0), atol=0.1
    )


@pytest.mark.parametrize(
    ("shape", "keywords", "expected"),
    [
        ((64, 64, 3), {}, (64, 64)),
        ((64, 64, 3), {"rgb": False}, (64, 64, 3)),
        ((64, 64, 3), {"spacing": (1, 1, 2)}, (64, 64, 3)),
        ((8, 8, 3), {}, (8, 8, 3)),
        ((8, 8, 4), {"rgb": True}, (8, 8)),
        ((8, 8, 3), {"mask": np.ones((8, 8))}, (8, 8)),
        ((5, 2, 6, 7), {"channel_axis": 1}, (5, 6, 7)),
    ],
)
def test_image_graph_separates_channel_and_spatial_axes(shape, keywords, expected):
    assert nl.image_graph(np.zeros(shape), **keywords).shape == expected


def test_image_graph_ignores_alpha():
    rgba = np.random.default_rng(0).random((9, 9, 4))
    rgba[0, 0, 3] = np.nan
    with_alpha, without = (nl.image_graph(image, rgb=True) for image in (rgba, rgba[..., :3]))
    assert (with_alpha.weights == without.weights).all()


def test_image_graph_normalizes_each_channel_separately():
    image = np.random.default_rng(0).random((2, 9, 9))
    original, amplified = (
        nl.image_graph(i, channel_axis=0) for i in (image, image * [[[1]], [[500]]])
    )
    np.testing.assert_allclose(original.weights, amplified.weights, rtol=1e-3)


@pytest.mark.parametrize("axis", [0, 1])
def test_step_affinity_suppresses_non_maximum_steps(axis):
    def compute_affinities(steps, edge_mask=None):
        values = np.expand_dims(np.float32(steps), (0, 2 - axis))
        edge_mask = edge_mask and np.expand_dims(edge_mask, 1 - axis)
        return StepAffinity(1.0).evaluate_along_axis(axis, values, 0 * values, edge_mask).ravel()

    def compute_isolated_affinities(steps):
        return np.exp(-np.divide(steps, 1 + np.divide(steps, 20))) + 1e-6

    assert np.allclose(
        compute_affinities([2, 4, 1, 0, 2]), compute_isolated_affinities([1, 4, 0.25, 0, 2])
    )
    masked = compute_affinities([2, 4, 1], [True, False, True])
    assert np.allclose(masked[::2], compute_isolated_affinities([2, 1]))
