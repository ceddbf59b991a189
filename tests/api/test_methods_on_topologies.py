"""Every method on every topology other than the lattice."""

import re
import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from oracles import build_laplacian, solve_direct

import napari_laplacian as nl
from napari_laplacian.methods.prior import learn_prior

pytestmark = pytest.mark.parametrize("topology", ["full", "radius", "pyramid", "small world"])
parametrize_grid = pytest.mark.parametrize(
    ("shape", "spacing"), [((20, 23), (1, 1)), ((5, 10, 11), (2, 1, 1))], ids=["2d", "3d"]
)
parametrize_cut = pytest.mark.parametrize("cut", [nl.ncut, nl.isoperimetric])


def make_box_case(shape, spacing, topology):
    """Return a noisy image of a box, its truth, and graph options that mask out a corner."""
    truth, mask = np.zeros(shape, bool), np.ones(shape, bool)
    truth[tuple(slice(n // 3, 3 * n // 4 + 1) for n in shape)] = True
    mask[..., -2:, :3] = False
    image = truth + 0.03 * np.random.default_rng(0).normal(size=shape)
    return image, truth, {"mask": mask, "spacing": spacing, "topology": topology, "radius": 4}


def gather_node_values(graph, array, mask):
    """Return the pixels inside the mask, which are the first nodes, padded with zeros."""
    return np.pad(array[mask], (0, graph.n_nodes - mask.sum()))


@parametrize_grid
def test_dirichlet_with_prior_matches_direct_solve(shape, spacing, topology):
    image, truth, options = make_box_case(shape, spacing, topology)
    mask, seeds = options["mask"], np.zeros(shape, np.uint8)
    seeds[0], seeds.flat[np.flatnonzero(truth)[:30]] = 3, 7
    graph = nl.image_graph(image, **options)
    prior, node_seeds = learn_prior(graph, seeds), gather_node_values(graph, seeds, mask)
    assert not prior.conductance[mask.sum() :].any()
    gamma = prior.conductance * graph.stiffness
    fixed_values, rhs = 1.0 * (node_seeds == 7)[:, None], (gamma * prior.likelihood(1))[:, None]
    expected = solve_direct(graph.adjacency, node_seeds > 0, fixed_values, gamma, rhs)
    result = nl.dirichlet(image, seeds, **options)
    np.testing.assert_allclose(result.probability(7)[mask], expected[: mask.sum(), 0], atol=1e-3)
    np.testing.assert_array_equal(result.labels, np.where(truth, 7, 3) * mask)


@parametrize_grid
def test_interpolate_matches_direct_solve(shape, spacing, topology):
    image, _, options = make_box_case(shape, spacing, topology)
    mask, known = options["mask"], nl.draw_samples(shape, 0.1)
    values = 5 + np.random.default_rng(1).random(shape)
    graph = nl.image_graph(image, **options)
    is_fixed, node_values = (gather_node_values(graph, array, mask) for array in (known, values))
    expected = solve_direct(graph.adjacency, is_fixed, node_values[:, None])[: mask.sum(), 0]
    actual = nl.interpolate(image, values, known, **options)
    np.testing.assert_allclose(actual[mask], expected, atol=1e-3)
    assert np.isnan(actual[~mask]).all()


@parametrize_grid
def test_spectrum_matches_dense_eigh(shape, spacing, topology):
    image, _, options = make_box_case(shape, spacing, topology)
    graph = nl.image_graph(image, **options)
    matrices = build_laplacian(graph.adjacency).toarray(), np.diag(graph.degree)
    expected = scipy.linalg.eigh(*matrices, eigvals_only=True, subset_by_index=(1, 4))
    values, vectors = nl.spectrum(image, 4, **options)
    np.testing.assert_allclose(values, expected, rtol=1e-3, atol=1e-9)
    assert vectors.shape == (4, *shape)


@parametrize_grid
@parametrize_cut
def test_two_way_cut_and_edge_map_find_box(cut, shape, spacing, topology):
    image, truth, options = make_box_case(shape, spacing, topology)
    result = cut(image, **options)
    np.testing.assert_array_equal(result.labels, (1 + truth) * options["mask"])
    edge_map = result.graph.edge_map()
    assert edge_map.flat[truth.argmax()] > 2 + edge_map.flat[0]


def test_ncut_ignores_texture_on_long_edges(topology):
    y, x = np.indices((96, 96))
    image = 0.6 * (x >= 40) + (y // 2 % 2)  # the stripes are stronger than the step
    np.testing.assert_array_equal(nl.ncut(image, topology=topology).labels, 1 + (x < 40))


@pytest.mark.parametrize("count", [3, 7, 20, 36])
@parametrize_cut
def test_cut_gives_no_empty_region(cut, count, topology):
    image = np.random.default_rng(0).random((6, 6))
    labels = cut(image, count, topology=topology).labels
    assert np.unique(labels).tolist() == list(range(1, count + 1))


def test_isoperimetric_rejects_more_regions_than_pixels(topology):
    with pytest.raises(ValueError, match="only 36 pixels"):
        nl.isoperimetric(np.zeros((6, 6)), 37, topology=topology)


def test_groups_border_and_ground_apply_to_pixel_nodes(topology):
    image = np.repeat([[0, 1, 2]], 10, axis=1).repeat(12, axis=0)
    groups = np.zeros(image.shape, int)
    groups[5, [2, 27]] = 1
    labels = nl.ncut(image, groups=groups, topology=topology).labels
    np.testing.assert_array_equal(labels, 1 + (image == 1))
    labels = nl.ncut(image, border=1, topology=topology).labels
    assert len(np.unique([*labels[0], *labels[-1], *labels[:, 0], *labels[:, -1]])) == 1
    potential = nl.isoperimetric(image, ground=(7, 13), topology=topology).potential
    assert np.argwhere(potential == 0).tolist() == [[7, 13]]


def test_edges_do_not_bridge_gap_in_mask(topology):
    with pytest.warns(UserWarning, match="cut off"):
        result = nl.dirichlet([0] * 5, [1, 2, 0, 0, 0], mask=[1, 1, 0, 1, 1], topology=topology)
    assert result.labels.tolist() == [1, 2, 0, 0, 0]


def test_unseeded_component_warning_counts_only_pixels(topology):
    mask, seeds = np.ones((8, 24), bool), np.zeros((8, 24), int)
    mask[:, 8:16], seeds[0, 0], seeds[7, 7] = False, 1, 2
    with pytest.warns(UserWarning, match="^64 pixels"):
        nl.dirichlet(np.zeros((8, 24)), seeds, mask=mask, topology=topology)


@pytest.mark.parametrize("shape", [(1,), (1, 1), (2, 2), (1, 7), (1, 3, 5)], ids=str)
@pytest.mark.parametrize("weights", ["step", "contour", "probability"])
def test_dirichlet_on_tiny_images(shape, weights, topology):
    seeds = np.zeros(shape, int)
    seeds.flat[0] = 4
    assert (nl.dirichlet(0.0 * seeds, seeds, topology=topology, weights=weights).labels == 4).all()


def test_topology_is_rejected_with_graph_input(topology):
    with pytest.raises(ValueError, match="topology applies to an image"):
        nl.spectrum(nl.image_graph(np.zeros((4, 4))), 1, topology=topology)


def test_image_graph_rejects_huge_volume_before_reading(topology):
    huge = np.broadcast_to(np.uint8(0), (1000, 1000, 1000))
    with pytest.raises(nl.TooLarge, match="memory_limit"):
        nl.image_graph(huge, topology=topology)
    with pytest.raises(nl.TooLarge, match="holds at most"):
        nl.image_graph(huge, topology=topology, memory_limit="100TB")


@pytest.mark.parametrize("shape", [(300, 300), (36, 36, 36)], ids=["2d", "3d"])
@pytest.mark.parametrize(("function", "min_ratio"), [(nl.image_graph, 0.45), (nl.dirichlet, 0.75)])
def test_memory_estimate_is_close_to_peak(function, min_ratio, shape, topology):
    image, truth, _ = make_box_case(shape, None, topology)
    seeds = (nl.draw_samples(shape, 0.001) * (1 + truth)).astype(np.uint8)
    arguments = (image, seeds) if function is nl.dirichlet else (image,)
    options = {"topology": topology, "radius": 4}
    with pytest.raises(nl.TooLarge, match="memory_limit") as error:
        function(*arguments, **options, memory_limit=1)
    estimated_bytes = 1e9 * float(re.search(r"about (\S+) GB", str(error.value))[1])
    function(*arguments, **options)  # loads the kernels
    tracemalloc.start()
    function(*arguments, **options)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert min_ratio * estimated_bytes < peak_bytes < 1.1 * estimated_bytes
