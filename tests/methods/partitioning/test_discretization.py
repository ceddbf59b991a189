import numpy as np
import scipy.linalg
from oracles import make_grid

import napari_laplacian as nl
from napari_laplacian.methods.partitioning.discretization import (
    discretize_eigenvectors,
    embed_on_unit_sphere,
)


def test_embedding_matches_symmetric_eigenproblem():
    """Both eigenproblems give the same points on the sphere (Proposition 1)."""
    graph = nl.Graph(make_grid((16, 15), decades=1))
    sqrt_degree = np.sqrt(graph.degree)
    normalized = np.eye(240) - graph.adjacency.toarray() / sqrt_degree / sqrt_degree[:, None]
    symmetric = scipy.linalg.eigh(normalized, subset_by_index=(0, 3))[1]
    symmetric /= np.linalg.norm(symmetric, axis=1, keepdims=True)

    generalized = embed_on_unit_sphere(nl.spectrum(graph, 3)[1].T, graph.degree)
    np.testing.assert_allclose(generalized @ generalized.T, symmetric @ symmetric.T, atol=0.02)


def test_discretize_recovers_rotated_indicators_of_unsampled_region():
    sizes = [150_000, 49_998, 2]
    truth = np.repeat([0, 1, 2], sizes)
    raw = np.c_[np.ones(len(truth)), np.random.default_rng(0).normal(size=(3, 2))[truth]]
    vectors = np.linalg.qr(raw)[0][:, 1:]
    np.testing.assert_array_equal(discretize_eigenvectors(vectors, np.ones(len(truth))), truth)


def test_discretize_leaves_no_region_empty():
    assert set(discretize_eigenvectors(np.zeros((9, 4)), np.ones(9))) == set(range(5))
