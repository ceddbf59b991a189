"""The edges of each topology, compared with brute-force loops over small images."""

import itertools

import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse.csgraph import connected_components, shortest_path

import napari_laplacian as nl

TOPOLOGIES = ["full", "radius", "pyramid", "small world"]
GRIDS = [((9,), (1,)), ((7, 8), (1, 1)), ((6, 9), (2.5, 1)), ((4, 5, 6), (2, 1, 1))]


def make_noise(shape):
    return np.random.default_rng(0).random(shape)


def compute_uniform_weight(shape, radius):
    graph = nl.image_graph(np.zeros(shape), rgb=False, topology="radius", radius=radius)
    return graph.edges.weight.max()


def iter_ray_pairs(mask, spacing, radius):
    """Yield each node pair on a ray inside `mask`, with the pixels on its path."""
    pixels = np.argwhere(mask)
    for (i, p), (j, q) in itertools.combinations(enumerate(pixels), 2):
        steps = np.abs(q - p).max()
        if not set(np.abs(q - p)) <= {0, steps}:
            continue
        path = [tuple(p + k * (q - p) // steps) for k in range(steps + 1)]
        is_in_range = steps == 1 if radius is None else np.linalg.norm((q - p) * spacing) <= radius
        if (is_in_range or np.abs(q - p).sum() == 1) and all(mask[pixel] for pixel in path):
            yield i, j, path


@pytest.mark.parametrize(("shape", "spacing"), GRIDS)
@pytest.mark.parametrize(("topology", "radius"), [("full", None), ("radius", 1), ("radius", 4)])
def test_neighborhood_connects_pixels_on_rays_inside_mask(shape, spacing, topology, radius):
    mask = make_noise(shape) < 0.85
    keywords = {"spacing": spacing, "mask": mask, "topology": topology, "radius": radius or 10}
    graph = nl.image_graph(make_noise(shape), **keywords)
    expected = sorted((i, j) for i, j, _ in iter_ray_pairs(mask, spacing, radius))
    _, tail, head, _ = graph.edges
    assert sorted(zip(tail, head, strict=True)) == expected
    assert (np.diff(tail) >= 0).all()
    assert graph.n_edges == len(expected)


def test_radius_ten_connects_fifth_of_disk_with_equal_weights():
    row = nl.image_graph(np.zeros((21, 21)), topology="radius").adjacency.toarray()[220]
    disk = np.hypot(*np.indices((21, 21)) - 10) <= 10
    assert np.count_nonzero(row) / disk.sum() == pytest.approx(0.2, abs=0.02)
    np.testing.assert_allclose(row[row > 0], row.max(), 1e-6)


@pytest.mark.parametrize("topology", ["full", "radius"])
@pytest.mark.parametrize("spacing", [(1, 1), (1, 1.7), (10, 1), (3, 1, 1), (8, 1, 1.3)])
def test_neighborhood_conductivity_is_isotropic(topology, spacing):
    flat = np.zeros((9,) * len(spacing))
    graph = nl.image_graph(flat, spacing=spacing, topology=topology, radius=4)
    center = graph.n_nodes // 2
    offsets = graph.coordinates - graph.coordinates[center]
    tensor = (offsets.T * graph.adjacency[[center]].toarray()[0]) @ offsets / 2
    np.testing.assert_allclose(tensor / graph.stiffness, np.eye(len(spacing)), atol=1e-5)


@pytest.mark.parametrize("topology", ["full", "radius"])
def test_neighborhood_straight_cut_costs_same_as_lattice(topology):
    graph = nl.image_graph(np.zeros((21, 21)), topology=topology, radius=5)
    y, x = np.indices(graph.shape).reshape(2, -1)
    assert graph.adjacency[(y == 10) & (x <= 10)][:, x > 10].sum() == pytest.approx(1)


def test_long_step_edge_compares_its_endpoints():
    image = np.zeros((5, 12))
    image[:, 5:7] = 1
    weights = nl.image_graph(image, topology="radius").adjacency
    assert weights[1, 10] > 0.5 * weights.max()
    assert weights[1, 5] < 1e-4 * weights.max()


@pytest.mark.parametrize("shape", [(7, 8), (4, 5, 4)])
@pytest.mark.parametrize("weights", ["contour", "probability", "bright ridge"])
def test_long_edge_takes_path_minimum(shape, weights):
    keywords = {"weights": weights, "beta": 0.3, "rgb": False}
    lattice = nl.image_graph(make_noise(shape), **keywords).adjacency.toarray()

    def compute_bottleneck(p, q):
        path_minima = []
        for axes in itertools.permutations(np.flatnonzero(np.subtract(q, p))):
            corners = [
                np.where(np.isin(range(len(p)), axes[:n]), q, p) for n in range(len(axes) + 1)
            ]
            nodes = np.ravel_multi_index(np.transpose(corners), shape)
            path_minima.append(lattice[nodes[:-1], nodes[1:]].min())
        return max(path_minima)

    actual = nl.image_graph(make_noise(shape), topology="radius", radius=3, **keywords).adjacency
    actual /= compute_uniform_weight(shape, 3)
    for i, j, path in iter_ray_pairs(np.ones(shape, bool), 1, 3):
        expected = min(compute_bottleneck(*step) for step in itertools.pairwise(path))
        assert actual[i, j] == pytest.approx(expected, 1e-5)


def test_contour_sigma_is_tenth_of_maximum_step():
    image = np.tile(np.repeat([0, 0.2, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0], 10), (4, 1))
    graph = nl.image_graph(image, weights="contour", topology="radius")
    energy = np.abs(np.diff(graph.features[0, 0]))
    for start in range(25):
        max_energy = energy[start : start + 8].max()
        expected = np.exp(-(max_energy**2) / (2 * (0.1 * energy.max()) ** 2)) + 1e-6
        actual = graph.adjacency[start, start + 8] / compute_uniform_weight(image.shape, 10)
        assert actual == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("weights", ["probability", "bright ridge"])
def test_thin_diagonal_line_blocks_every_topology(topology, weights):
    y, x = np.indices((30, 30))
    graph = nl.image_graph(y == x + 3, weights=weights, topology=topology)
    weights = graph.adjacency
    component = graph.render(connected_components(weights > 1e-3 * weights.max())[1])
    assert component[0, -1] != component[-1, 0]
    assert component[0, -1] == component[0, 10]


@pytest.mark.parametrize("topology", ["pyramid", "small world"])
@pytest.mark.parametrize("shape", [(40,), (21, 30), (7, 9, 10)])
def test_extended_lattice_keeps_lattice_edges_and_mask_components(topology, shape):
    mask = make_noise(shape) < 0.6
    lattice = nl.image_graph(make_noise(shape), mask=mask)
    graph = nl.image_graph(make_noise(shape), mask=mask, topology=topology)
    assert connected_components(graph.adjacency)[0] == ndimage.label(mask)[1]
    _, tail, head, weight = lattice.edges
    np.testing.assert_allclose(graph.adjacency[tail, head], weight, 1e-6)
    assert graph.n_edges == len(graph.edges.weight) > len(weight)


def test_shortcuts_are_reproducible_and_shorten_paths():
    flat = np.zeros((40, 40))
    graph, repeated = (nl.image_graph(flat, topology="small world", shortcuts=50) for _ in range(2))
    assert (graph.adjacency != repeated.adjacency).nnz == 0
    assert 48 <= graph.n_edges - 2 * 40 * 39 <= 50
    assert shortest_path(graph.adjacency, unweighted=True, indices=0).max() < 78 / 2


def test_shortcuts_use_step_affinity():
    right = np.indices((20, 20))[1] >= 10
    _, tail, head, weight = nl.image_graph(right, topology="small world").edges
    crossing = right.flat[tail] != right.flat[head]
    assert crossing.sum() > 60
    assert weight[crossing].max() < 1e-4 < 0.1 < weight[~crossing].min()


@pytest.mark.parametrize("shape", [(8,), (8, 8), (5, 7), (3, 4, 6)])
def test_pyramid_connects_block_lattices_to_children(shape):
    nodes, sides = [], shape
    for level in range(int(np.ceil(np.log2(max(shape)))) + 1):
        nodes += [(level, np.array(cell)) for cell in np.ndindex(*sides)]
        sides = [(n + 1) // 2 for n in sides]
    expected = np.zeros((len(nodes), len(nodes)))
    for (i, (low, p)), (j, (high, q)) in itertools.combinations(enumerate(nodes), 2):
        is_adjacent = high == low and np.abs(p - q).sum() == 1
        expected[i, j] = expected[j, i] = is_adjacent or (high == low + 1 and (p // 2 == q).all())
    graph = nl.image_graph(np.zeros(shape), topology="pyramid")
    np.testing.assert_allclose(graph.adjacency.toarray(), expected, 1e-6)
    np.testing.assert_allclose(graph.coordinates[-1], (np.array(shape) - 1) / 2, 1e-6)


def test_pyramid_parent_has_mean_feature_of_block():
    graph = nl.image_graph(make_noise((4, 4)), topology="pyramid", beta=0.1)
    block = graph.features[0, :2, :2].ravel()
    barrier = -np.log(graph.adjacency.toarray()[0, [1, 16]])
    unsaturated = barrier / (1 - barrier / 20)  # before saturation
    step, next_step = abs(np.diff(graph.features[0, 0, :3]))
    expected = abs(block[0] - block.mean()) / (step * min(step / next_step, 1))
    assert unsaturated[1] / unsaturated[0] == pytest.approx(expected, 1e-2)


def test_pyramid_halves_thick_axis_only_once_blocks_are_cubic():
    graph = nl.image_graph(np.zeros((2, 8, 8)), spacing=(4, 1, 1), topology="pyramid")
    assert graph.n_nodes == 2 * (64 + 16 + 4) + 1
    first = 2 * 64
    assert graph.adjacency[first, first + 16] == pytest.approx(1 / 4)


def test_pyramid_upper_nodes_alone_are_not_cheap_to_cut():
    graph = nl.image_graph(np.indices((64, 64))[1] >= 31, topology="pyramid")
    component = connected_components(graph.adjacency > 1e-3)[1]
    is_pixel_free = ~np.isin(component, graph.render(component))
    assert is_pixel_free.any()
    assert (
        graph.adjacency[is_pixel_free][:, ~is_pixel_free].sum()
        > 0.05 * graph.degree[is_pixel_free].sum()
    )


def test_probability_weights_are_independent_of_dtype():
    probability = np.round(make_noise((5, 6)) * 200).astype(np.uint8)
    for image in (probability, probability.astype(np.uint16) * 257, probability / 255):
        _, tail, head, weight = nl.image_graph(image, weights="probability").edges
        maximum = np.maximum(probability.flat[tail], probability.flat[head]) / 255
        np.testing.assert_allclose(weight, np.exp(-14 * maximum) + 1e-6, 1e-4)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (make_noise((5, 5)) * 3, "from 0 to 1"),
        (make_noise((5, 5)) - 1, "from 0 to 1"),
        (make_noise((40, 40, 3)), "one channel"),
    ],
)
def test_probability_weights_reject_invalid_image(image, message):
    with pytest.raises(ValueError, match=message):
        nl.image_graph(image, weights="probability")
