"""Random graphs whose weights span twelve orders of magnitude, compared with exact solutions."""

import numpy as np
import oracles
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.spatial import KDTree

import napari_laplacian as nl

DECADES = 12


def sample_log_uniform(count, rng, decades=DECADES):
    return 10 ** -rng.uniform(0, decades, count)


def make_volume_edges(n_nodes, rng):
    i, j = oracles.find_grid_pairs((n_nodes // 25, 5, 5), radius=1.5)
    return i, j, sample_log_uniform(len(i), rng)


def make_ladder_edges(n_nodes, rng):
    i, j = oracles.find_grid_pairs((n_nodes // 2, 2))
    return i, j, sample_log_uniform(len(i), rng)


def make_patch_edges(n_nodes, rng):
    """Make uniform cells that only the weakest edges connect."""
    shape = (n_nodes // 25, 25)
    i, j = oracles.find_grid_pairs(shape)
    cells = KDTree(rng.random((60, 2)) * shape).query(np.indices(shape).reshape(2, -1).T)[1]
    return i, j, np.where(cells[i] == cells[j], 1, 1e-10 * sample_log_uniform(len(i), rng, 2))


def make_uneven_degree_edges(n_nodes, rng):
    """Make a lattice whose degrees also span the whole range."""
    i, j = oracles.find_grid_pairs((n_nodes // 25, 25))
    node_scales = sample_log_uniform(n_nodes, rng, DECADES / 2)
    return i, j, node_scales[i] * node_scales[j]


def make_point_cloud_edges(n_nodes, rng):
    points = np.c_[np.sort(rng.uniform(0, n_nodes / 500, n_nodes)), rng.random(n_nodes)]
    i, j = KDTree(points).query_pairs(0.06, output_type="ndarray").T
    i, j = np.r_[i, : n_nodes - 1], np.r_[j, 1:n_nodes]
    return i, j, sample_log_uniform(len(i), rng)


def make_hub_edges(n_nodes, rng):
    """Connect each node to two later nodes, which are mostly among the last few."""
    i = np.arange(n_nodes - 1).repeat(2)
    j = n_nodes - 1 - (rng.random(len(i)) ** 6 * (n_nodes - 1 - i)).astype(int)
    return i, j, sample_log_uniform(len(i), rng)


parametrize_graph = pytest.mark.parametrize(
    "make_edges",
    [
        make_volume_edges,
        make_ladder_edges,
        make_patch_edges,
        make_uneven_degree_edges,
        make_point_cloud_edges,
        make_hub_edges,
    ],
)


def make_scaled_adjacency(make_edges, n_nodes, rng):
    """Make a connected graph at a random scale, in a node order that suits the oracle."""
    i, j, weights = make_edges(n_nodes, rng)
    return oracles.make_adjacency(n_nodes, i, j, weights * 10 ** rng.uniform(-6, 6))


@parametrize_graph
@pytest.mark.parametrize("n_labels", [2, 9])
def test_dirichlet_and_interpolate_match_elimination(make_edges, n_labels):
    n_nodes, rng = 3000, np.random.default_rng(n_labels)
    adjacency, seeds = make_scaled_adjacency(make_edges, n_nodes, rng), np.zeros(n_nodes, int)
    seeds[rng.choice(n_nodes, 2 * n_labels, replace=False)] = np.arange(2 * n_labels) // 2 + 1
    one_hot_seeds = seeds[:, None] == np.arange(n_labels) + 1
    expected = oracles.solve_star_mesh(adjacency, seeds > 0, one_hot_seeds)

    order = rng.permutation(n_nodes)
    graph, seeds, expected = nl.Graph(adjacency[order][:, order]), seeds[order], expected[order]
    np.testing.assert_allclose(nl.dirichlet(graph, seeds).probabilities.T, expected, atol=1e-3)
    values = expected @ rng.permutation(np.linspace(1e6, 1e6 + 1, n_labels))
    actual = nl.interpolate(graph, np.where(seeds > 0, values, np.nan), seeds > 0)
    np.testing.assert_allclose(actual, values, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "offsets", [[1], [1, 2], [1, 399], [1, 200, 201], [2, 3], [1, 2, 3, 4]], ids=str
)
def test_banded_matrix_is_not_mistaken_for_lattice(offsets):
    n_nodes, rng = 400, np.random.default_rng(0)
    diagonals = [sample_log_uniform(n_nodes - offset, rng) for offset in offsets]
    upper = sp.diags_array(diagonals, offsets=offsets)
    adjacency, known = sp.csr_array(upper + upper.T), np.arange(n_nodes) % 150 == 7
    values = rng.random((n_nodes, 2))
    actual = nl.interpolate(nl.Graph(adjacency), values, known)
    np.testing.assert_allclose(actual, oracles.solve_star_mesh(adjacency, known, values), atol=1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_dirichlet_matches_closed_form_on_proportional_rows(seed):
    """Rows of proportional resistors have the same potential, whatever connects them.

    The graph has many multigrid levels and uses threads, and is too large for elimination.
    """
    rng, side = np.random.default_rng(seed), 250
    column_weights = sample_log_uniform(side - 1, rng, DECADES - 3)
    row_scales = sample_log_uniform(side, rng, 3)
    i, j = oracles.find_grid_pairs((side, side))
    row, column = np.divmod(i, side)
    weights = np.where(j == i + 1, row_scales[row] * column_weights.take(column, mode="clip"), 0)
    weights += (j > i + 1) * sample_log_uniform(len(i), rng)
    seeds = np.zeros((side, side), int)
    seeds[:, 0], seeds[:, -1] = 1, 2
    result = nl.dirichlet(nl.Graph(oracles.make_adjacency(side**2, i, j, weights)), seeds.ravel())
    resistance = np.r_[0, np.cumsum(1 / column_weights)]
    expected = np.tile(resistance / resistance[-1], side)
    np.testing.assert_allclose(result.probability(2), expected, atol=1e-3)


@parametrize_graph
def test_spectrum_matches_dense_solve(make_edges):
    adjacency = make_scaled_adjacency(make_edges, 800, np.random.default_rng(0))
    adjacency = oracles.shuffle_nodes(adjacency)
    degrees = adjacency.sum(axis=1)
    normalized = oracles.build_laplacian(adjacency).toarray() / np.sqrt(np.outer(degrees, degrees))
    expected = scipy.linalg.eigvalsh(normalized, subset_by_index=(1, 4))
    values, vectors = nl.spectrum(nl.Graph(adjacency), 4)
    np.testing.assert_allclose(values, expected, rtol=1e-3, atol=1e-9)
    np.testing.assert_allclose(vectors * degrees @ vectors.T, np.eye(4), atol=1e-3)
    np.testing.assert_allclose(vectors @ degrees / np.sqrt(degrees.sum()), 0, atol=1e-3)


@pytest.mark.parametrize("seed", [44, 171])
def test_spectrum_survives_float32_underflow(seed):
    rng = np.random.default_rng(seed)
    image, mask = rng.random((5, 9, 9)) < 0.5, rng.random((5, 9, 9)) < 0.6
    graph = nl.image_graph(image, mask=mask, beta=100)
    with pytest.warns(UserWarning, match="connected components"):
        values, _ = nl.spectrum(graph, 2)
    mass = np.diag(np.where(graph.degree > 0, graph.degree, graph.degree.mean()))
    expected = scipy.linalg.eigvalsh(oracles.build_laplacian(graph.adjacency).toarray(), mass)
    np.testing.assert_allclose(values, expected[1:3], rtol=1e-3, atol=1e-9)


@parametrize_graph
def test_reported_cut_cost_matches_labels(make_edges):
    adjacency = make_scaled_adjacency(make_edges, 1500, np.random.default_rng(1))
    graph, degrees = nl.Graph(adjacency), adjacency.sum(axis=1)

    def compute_cut_ratios(labels):
        side = labels == 1
        volumes = np.array([degrees[side].sum(), degrees[~side].sum()])
        return adjacency[side][:, ~side].sum() / volumes

    result = nl.isoperimetric(graph)
    np.testing.assert_allclose(result.ratio, compute_cut_ratios(result.labels).max(), rtol=1e-5)
    result = nl.ncut(graph)
    np.testing.assert_allclose(
        result.cut_value, compute_cut_ratios(result.labels).mean(), rtol=1e-5
    )
