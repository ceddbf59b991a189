import numpy as np
import pytest
import scipy.linalg
from cut_enumeration import enumerate_cuts, make_random_graph
from oracles import build_laplacian, make_grid, make_ring

import napari_laplacian as nl
from napari_laplacian.core.progress import ignore_progress
from napari_laplacian.methods.corrected_ncut.contraction import ContractedGraph
from napari_laplacian.methods.corrected_ncut.relaxation import (
    Relaxation,
    compute_corrected_bound,
    solve_relaxation,
)


def compute_bound(graph, relaxation, balance):
    contracted = ContractedGraph.from_edges(graph.edges, graph.degree)
    return compute_corrected_bound(contracted, relaxation, balance, ignore_progress)


def solve_and_bound(graph, balance):
    contracted = ContractedGraph.from_edges(graph.edges, graph.degree)
    relaxation = solve_relaxation(contracted, balance, 0.01, 1e-8, ignore_progress)
    return relaxation, compute_bound(graph, relaxation, balance)


@pytest.mark.parametrize("balance", [0.02, 0.2, 0.4])
def test_corrected_bound_holds_for_optimal_and_perturbed_corrections(balance):
    rng = np.random.default_rng(0)
    for seed in range(30):
        graph = nl.Graph(make_random_graph(seed, decades=2))
        costs, balances = enumerate_cuts(graph)
        min_cost = costs[balances >= balance].min(initial=np.inf)
        (vectors, correction, value), bound = solve_and_bound(graph, balance)
        assert bound <= min_cost
        perturbed = Relaxation(vectors, correction * rng.uniform(0, 2, len(correction)), 3 * value)
        assert compute_bound(graph, perturbed, balance) <= min_cost


@pytest.mark.parametrize("shape", [(30, 45), (9, 10, 14)])
def test_corrected_bound_has_no_duality_gap(shape):
    weights = make_grid(shape, decades=2)
    graph = nl.Graph(weights)
    mass = graph.degree
    vectors = solve_and_bound(graph, 0.25)[0].vectors
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)
    mean = np.linalg.norm(mass @ vectors) / mass.sum()
    cost = (vectors * (build_laplacian(weights) @ vectors)).sum() / (2 * mass.sum() * (1 - mean**2))
    relaxation = solve_and_bound(graph, 0.25)[0]
    bound = compute_bound(graph, relaxation, balance=(1 - mean) / 2)
    assert 0.99 * cost < bound <= cost


def test_corrected_bound_equals_plain_bound_on_ring():
    _, bound = solve_and_bound(nl.Graph(make_ring(40)), 0.5)
    assert bound == pytest.approx((1 - np.cos(2 * np.pi / 40)) / 2, rel=5e-3)


def test_corrected_bound_is_slightly_below_dense_solution():
    weights, balance = make_grid((20, 31), decades=3), 0.1
    graph = nl.Graph(weights)
    mass = graph.degree
    relaxation, bound = solve_and_bound(graph, balance)
    corrected = build_laplacian(weights).toarray() + np.diag(mass * relaxation.correction)
    covariance = np.diag(mass) - np.outer(mass, mass) / mass.sum()
    value = 1 / scipy.linalg.eigvalsh(covariance, corrected).max()
    expected = (
        value - mass @ relaxation.correction / mass.sum() / (4 * balance * (1 - balance))
    ) / 2
    assert 0.99 * expected < bound <= expected
