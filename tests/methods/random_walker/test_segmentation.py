import numpy as np
import oracles
import pytest
import scipy.sparse as sp

import napari_laplacian as nl
from napari_laplacian.methods.prior import Prior
from napari_laplacian.methods.random_walker.segmentation import solve_random_walker

ADJACENCY = oracles.make_grid((40, 50), decades=5)


def make_scattered_seeds(n_labels, n_nodes=2000):
    seeds = np.zeros(n_nodes, int)
    indices = np.random.default_rng(0).choice(n_nodes, 2 * n_labels, replace=False)
    seeds[indices] = 3 * (1 + np.arange(2 * n_labels) % n_labels)
    return seeds


@pytest.mark.parametrize("n_labels", [1, 2, 3, 8, 9, 130])
@pytest.mark.parametrize("conductance", [0, 1e-4], ids=["no_prior", "prior"])
def test_solve_random_walker_matches_direct_solve(n_labels, conductance):
    seeds = make_scattered_seeds(n_labels)
    likelihood = np.random.default_rng(1).dirichlet(np.ones(n_labels), 2000)
    prior = Prior(conductance, lambda index: likelihood[:, index]) if conductance else None
    result = solve_random_walker(nl.Graph(ADJACENCY), seeds, prior)
    indicators = seeds[:, None] == result.label_ids
    expected = oracles.solve_direct(
        ADJACENCY, seeds > 0, indicators, conductance, conductance * likelihood
    ).T
    assert np.abs(result.probabilities - expected).max() < 1e-3
    assert result.probabilities.sum(axis=0) == pytest.approx(1, abs=1e-5)
    assert np.array_equal(result.label_ids[result.probabilities.argmax(axis=0)], result.labels)
    assert np.array_equal(result.probability(3 * n_labels), result.probabilities[-1])
    second, best = np.sort(np.r_[expected, np.zeros((1, 2000))], axis=0)[-2:]
    assert result.confidence == pytest.approx(best - second, abs=2e-3)


def test_solve_random_walker_is_independent_of_block_width():
    graph, seeds = nl.Graph(ADJACENCY), make_scattered_seeds(5)
    narrow = solve_random_walker(graph, seeds, available_bytes=0)
    wide = solve_random_walker(graph, seeds)
    assert narrow.probabilities == pytest.approx(wide.probabilities, abs=1e-3)


@pytest.mark.parametrize(
    "prior", [None, Prior(0.1, lambda index: np.full(21, 0.5))], ids=["no_prior", "prior"]
)
def test_solve_random_walker_warns_and_leaves_unseeded_components_zero(prior):
    ring = oracles.make_ring(10)
    graph = nl.Graph(sp.block_diag([ring, ring, sp.csr_array((1, 1))]))
    seeds = np.zeros(21, int)
    seeds[[0, 5]] = 1, 2
    with pytest.warns(UserWarning, match="11 pixels, in 2 separate"):
        result = solve_random_walker(graph, seeds, prior)
    assert result.labels.tolist() == [1, 1, 1, 2, 2, 2, 2, 2, 1, 1] + [0] * 11
    assert not result.probabilities[:, 10:].any()
    assert not result.confidence[10:].any()


def test_solve_random_walker_reports_monotonic_progress():
    graph, seeds, fractions = nl.Graph(ADJACENCY), make_scattered_seeds(20), []
    solve_random_walker(graph, seeds, progress=lambda stage, fraction: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert 0.9 < fractions[-1] <= 1


def test_solve_random_walker_is_canceled_by_raising_from_progress():
    def cancel_solve(stage, fraction):
        if stage == "Solving":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        solve_random_walker(nl.Graph(ADJACENCY), make_scattered_seeds(20), progress=cancel_solve)


@pytest.mark.parametrize("seed", [2, 5, 8])
def test_solve_random_walker_does_not_accumulate_errors_over_400_labels(seed):
    adjacency, seeds = oracles.make_grid((40, 50), decades=7, seed=seed), np.zeros(2000, int)
    seeds[np.random.default_rng(seed).choice(2000, 400, replace=False)] = 1 + np.arange(400)
    result = solve_random_walker(nl.Graph(adjacency), seeds)
    expected = oracles.solve_direct(adjacency, seeds > 0, seeds[:, None] == result.label_ids).T
    assert np.abs(result.probabilities - expected).max() < 1e-3
    assert result.probabilities.sum(axis=0) == pytest.approx(1, abs=1e-5)
