from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import napari_laplacian as nl
from napari_laplacian.methods.random_walker.label_coloring import solve_with_label_coloring
from napari_laplacian.solver.linear import LinearSolver


def make_stripes(count):
    """Make seeds and two candidates for 12-pixel stripes, with 4 unseeded pixels at each border."""
    x = np.broadcast_to(np.arange(12 * count), (5, 12 * count))
    left, right = (np.clip((x + shift) // 12, 0, count - 1) + 1 for shift in (-2, 2))
    likelihood = np.random.default_rng(0).random(x.shape, np.float32)
    label_stack = np.uint8([left * (left == right), left, right])
    return label_stack, np.array([likelihood, 1 - likelihood])


@pytest.mark.parametrize("topology", ["lattice", "small world"])
@pytest.mark.parametrize("conductance", [1.0, 0.05])
def test_solve_with_label_coloring_matches_direct_solve(topology, conductance):
    label_stack, likelihoods = make_stripes(20)
    graph = nl.image_graph(np.zeros(label_stack.shape[1:]), topology=topology)
    seeds = label_stack[0].ravel()
    is_free, ids = seeds == 0, np.arange(1, 21)
    expected = (seeds[:, None] == ids).astype(float)
    dense_likelihoods = ((label_stack[1:, ..., None] == ids) * likelihoods[..., None]).sum(axis=0)
    matrix = (graph.laplacian_matrix + conductance * sp.eye_array(len(seeds))).tocsr()[is_free]
    rhs = conductance * dense_likelihoods.reshape(-1, 20)[is_free] - matrix @ expected
    expected[is_free] = spsolve(matrix[:, is_free], rhs)

    result = solve_with_label_coloring(graph, label_stack.copy(), likelihoods, conductance)
    np.testing.assert_allclose(result.probabilities.reshape(20, -1).T, expected, atol=2e-3)
    np.testing.assert_array_equal(result.probabilities.argmax(axis=0) + 1, result.labels)
    np.testing.assert_array_equal(result.probability(17), result.probabilities[16])
    second, best = np.sort(expected)[:, -2:].T
    np.testing.assert_allclose(result.confidence.ravel(), best - second, atol=2e-3)


def test_solve_with_label_coloring_is_zero_at_masked_seeds():
    label_stack, likelihoods = make_stripes(20)
    mask = np.ones(label_stack.shape[1:], bool)
    mask[2, 5:7] = False
    graph = nl.image_graph(np.zeros(mask.shape), mask=mask)
    result = solve_with_label_coloring(graph, label_stack, likelihoods, 1.0)
    np.testing.assert_array_equal(result.labels > 0, mask)
    np.testing.assert_allclose(result.probabilities.sum(axis=0), mask, atol=2e-3)
    assert not result.confidence[~mask].any()


def test_solve_with_label_coloring_needs_one_solve_for_200_stripes():
    label_stack, likelihoods = make_stripes(200)
    graph = nl.image_graph(np.zeros(label_stack.shape[1:]))
    with mock.patch.object(
        LinearSolver, "solve_block", autospec=True, side_effect=LinearSolver.solve_block
    ) as solve_block:
        result = solve_with_label_coloring(graph, label_stack, likelihoods, 1.0)
    assert result.labels[2, 6::12].tolist() == list(range(1, 201))
    assert solve_block.call_count == 1
