import numpy as np
import pytest
import scipy.sparse as sp
from ellipsoid_phantoms import compute_min_iou
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

import napari_laplacian as nl
from benchmarks.common.point_sets import POINT_SET_NAMES, generate_point_set


def score_clustering(*clusters):
    """Cut the union of `clusters`, and return the IoU of the worst one."""
    truth = np.repeat(np.arange(len(clusters)) + 1, [len(cluster) for cluster in clusters])
    graph = nl.point_graph(np.concatenate(clusters))
    return compute_min_iou(nl.isoperimetric(graph, len(clusters)).labels, truth)


@pytest.mark.parametrize("name", POINT_SET_NAMES)
def test_point_graph_separates_zahn_clusters(name):
    points, truth = generate_point_set(name)
    labels = nl.isoperimetric(nl.point_graph(points), truth.max()).labels
    assert compute_min_iou(labels, truth) > 0.85


@pytest.mark.parametrize("seed", range(5))
def test_point_graph_separates_density_step_and_unequal_disks(seed):
    rng = np.random.default_rng(seed)
    assert score_clustering(rng.random((3200, 2)), rng.uniform((1, 0), (2, 1), (400, 2))) > 0.85
    square = rng.uniform(-1, 1, (2500, 2))
    disk = square[np.hypot(*square.T) < 1]
    assert score_clustering(disk[400:], disk[:400] / 2 + (1.5, 0)) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_point_graph_separates_density_step_in_large_set(seed):
    rng = np.random.default_rng(seed)
    dense, sparse = rng.random((40_000, 2)), rng.uniform((1, 0), (2, 1), (10_000, 2))
    assert score_clustering(dense, sparse) > 0.95


def test_point_graph_separates_hundreds_of_small_clusters():
    centers = np.repeat(15 * np.argwhere(np.ones((20, 20))), 20, axis=0)
    points = np.random.default_rng(0).normal(centers)
    assert nl.isoperimetric(nl.point_graph(points), None).n_segments == pytest.approx(400, abs=4)


def test_point_graph_separates_close_evenly_sampled_rings():
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    assert score_clustering(3 * ring, 4 * ring, 5 * ring) == 1


def test_point_graph_bridges_gaps_in_randomly_sampled_rings():
    for angles in np.random.default_rng(0).uniform(0, 2 * np.pi, (5, 3000)):
        ring = np.c_[np.cos(angles), np.sin(angles)]
        assert score_clustering(ring[:1500], 2 * ring[1500:]) == 1


@pytest.mark.parametrize("name", ["rings", "spirals"])
def test_automatic_count_finds_separate_clusters(name):
    points, truth = generate_point_set(name)
    assert nl.isoperimetric(nl.point_graph(points), None).n_segments == truth.max()


@pytest.mark.parametrize("ndim", [2, 3])
def test_delaunay_edges_match_scipy(ndim):
    points = np.random.default_rng(0).random((80, ndim))
    indptr, indices = Delaunay(points).vertex_neighbor_vertices
    expected = sp.csr_array((np.ones(len(indices)), indices, indptr))
    graph = nl.point_graph(points, neighbours="delaunay", beta=0)
    np.testing.assert_array_equal(graph.adjacency.toarray(), expected.toarray())


@pytest.mark.parametrize("ndim", [2, 3])
def test_nearest_edges_match_brute_force(ndim):
    points = np.random.default_rng(0).random((80, ndim))
    is_near = cdist(points, points).argsort(axis=1).argsort(axis=1) <= 10
    graph = nl.point_graph(points, neighbours="nearest", beta=0)
    np.testing.assert_array_equal(graph.adjacency.toarray(), (is_near | is_near.T) - np.eye(80))


def test_coplanar_points_are_triangulated_in_their_plane():
    points = np.random.default_rng(0).random((80, 2))
    expected = nl.point_graph(points, neighbours="delaunay", beta=0)
    actual = nl.point_graph(points @ [[0.6, 0, 0.8], [0, 1, 0]], neighbours="delaunay", beta=0)
    np.testing.assert_array_equal(actual.adjacency.toarray(), expected.adjacency.toarray())


def test_point_graph_rejects_nan():
    with pytest.raises(ValueError, match="points holds NaN"):
        nl.point_graph([[0, 0], [1, np.nan]])


def test_point_values_determine_cut():
    points = np.random.default_rng(0).random((600, 2))
    side = points[:, 0] > 0.25
    assert compute_min_iou(nl.isoperimetric(nl.point_graph(points, side)).labels, side + 1) == 1


@pytest.mark.parametrize("neighbours", ["nearest", "delaunay"])
@pytest.mark.parametrize("ndim", [2, 3])
def test_point_graph_on_duplicate_collinear_and_few_points(neighbours, ndim):
    def cluster_diagonal(positions, count=2):
        graph = nl.point_graph(np.outer(positions, np.ones(ndim)), neighbours=neighbours, k=3)
        return nl.isoperimetric(graph, count).labels.tolist()

    assert cluster_diagonal([0, 1, 2, 3, 4, 20, 21, 22, 22, 22, 23]) == [1] * 5 + [2] * 6
    assert cluster_diagonal([0, 1]) == [1, 2]
    assert cluster_diagonal([5, 5, 5], 1) == [1, 1, 1]
    with pytest.raises(ValueError, match="points is empty"):
        cluster_diagonal([])


def test_laplacian_matrix_is_weighted_square_of_incidence():
    graph = nl.point_graph(np.random.default_rng(0).random((50, 3)), neighbours="delaunay")
    product = graph.incidence.T @ sp.diags_array(graph.edges.weight.astype(float)) @ graph.incidence
    np.testing.assert_allclose(product.toarray(), graph.laplacian_matrix.toarray(), atol=1e-12)
