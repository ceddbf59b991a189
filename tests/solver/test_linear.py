from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
import scipy.sparse as sp

import napari_laplacian as nl
from napari_laplacian.solver import linear
from napari_laplacian.solver.linear import ConvergenceError, LinearSolver
from napari_laplacian.solver.multigrid.hierarchy import MultigridHierarchy, coarsen_level
from napari_laplacian.solver.multigrid.k_cycle import KCycle
from napari_laplacian.solver.operators import laplacian

GRAPHS = {
    "uniform": lambda: oracles.make_grid((70, 90)),
    "random weights": lambda: oracles.make_grid((70, 90), decades=6),
    "volume": lambda: oracles.make_grid((12, 14, 16), decades=4),
    "patches": lambda: oracles.make_patches((90, 90), 30, 1e-7),
    "26 neighbors": lambda: oracles.make_grid((11, 11, 11), radius=1.8, decades=3),
    "radius 10": lambda: oracles.make_grid((30, 30), radius=10, decades=2),
    "star": lambda: oracles.make_star(3000, hub=17),
    "expander": lambda: oracles.make_expander(1000, 10),
    "shuffled": lambda: oracles.shuffle_nodes(oracles.make_grid((60, 60), decades=4)),
    "ring": lambda: oracles.make_ring(5000),
}


@pytest.fixture(params=[1, 3], ids=["one_partition", "three_partitions"])
def partition_count(request, monkeypatch):
    monkeypatch.setattr(laplacian, "THREAD_COUNT", request.param)
    monkeypatch.setattr(laplacian, "MIN_EDGES_PER_THREAD", 200)


def make_boundary_values(n, column_count=1, count=12, seed=0):
    rng = np.random.default_rng(seed)
    is_fixed = np.zeros(n, bool)
    is_fixed[rng.choice(n, count, replace=False)] = True
    return is_fixed, rng.random((n, column_count)) * is_fixed[:, None]


def make_solver(weights, is_fixed, conductance=0.0, **options):
    return LinearSolver(
        nl.Graph(weights).laplacian, np.where(is_fixed, np.inf, conductance), **options
    )


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("column_count", [1, 3, 8])
def test_solve_block_matches_direct_solve_in_few_iterations(name, column_count, partition_count):
    weights = GRAPHS[name]()
    is_fixed, values = make_boundary_values(weights.shape[0], column_count)
    solver = make_solver(weights, is_fixed)
    actual = solver.solve_block(start=values)
    assert np.abs(actual - oracles.solve_direct(weights, is_fixed, values)).max() < 1e-3
    assert len(solver.error_history) < 25


@pytest.mark.parametrize(
    "shape", [(901,), (1, 901), (901, 1), (2, 450), (450, 2), (2, 3, 150), (150, 1, 7), (3, 40, 9)]
)
def test_solve_block_matches_direct_solve_on_thin_lattices(shape, partition_count):
    graph = nl.image_graph(np.random.default_rng(0).random(shape), rgb=False, beta=0.5)
    is_fixed, values = make_boundary_values(graph.n_nodes)
    expected = oracles.solve_direct(graph.adjacency, is_fixed, values)
    for operator in (graph.laplacian, nl.Graph(graph.adjacency).laplacian):
        actual = LinearSolver(operator, np.where(is_fixed, np.inf, 0)).solve_block(start=values)
        assert np.abs(actual - expected).max() < 1e-3


@pytest.mark.parametrize("name", GRAPHS)
def test_run_iteration_keeps_residual_consistent(name, partition_count):
    """This holds only if the smoothers visit the nodes in the order of their stored rows."""
    weights = GRAPHS[name]()
    n = weights.shape[0]
    rhs, ground = np.random.default_rng(0).random((n, 1)), np.full(n, 1e-3)
    operator = nl.Graph(weights).laplacian
    cycle = KCycle(MultigridHierarchy(operator, ground), 1)
    cycle.residual[:] = rhs
    cycle.run_iteration(is_first=True)
    matrix = oracles.build_laplacian(operator.to_edge_list().to_matrix()) + sp.diags_array(ground)
    assert cycle.residual == pytest.approx(rhs - matrix @ cycle.solution, abs=1e-8)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["random weights", "patches"])
def test_solve_block_is_accurate_for_weights_from_1e_12_to_1(kind, seed, partition_count):
    shape = (36, 36)
    if kind == "random weights":
        weights = oracles.make_grid(shape, decades=12, seed=seed)
    else:
        weights = oracles.make_patches(shape, 12, 1e-12, seed)
    is_fixed, values = make_boundary_values(weights.shape[0], count=3, seed=seed)
    actual = make_solver(weights, is_fixed).solve_block(start=values)
    assert np.abs(actual - oracles.solve_star_mesh(weights, is_fixed, values)).max() < 1e-3


@pytest.mark.parametrize("boundary_weight", [2e-8, 1e-12])
def test_solve_block_removes_initial_noise_in_weakly_attached_regions(boundary_weight):
    weights = oracles.make_patches((40, 40), 12, boundary_weight)
    is_fixed, values = make_boundary_values(1600, count=3)
    start = np.where(is_fixed[:, None], values, np.random.default_rng(0).random((1600, 1)))
    actual = make_solver(weights, is_fixed).solve_block(start=start)
    assert np.abs(actual - oracles.solve_star_mesh(weights, is_fixed, values)).max() < 1e-3


def test_solve_block_gives_ramp_on_million_node_path():
    n = 1_000_000
    is_fixed, start = np.zeros(n, bool), np.zeros((n, 1))
    is_fixed[[0, -1]], start[-1] = True, 1
    solver = make_solver(sp.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(n, n)), is_fixed)
    assert np.abs(solver.solve_block(start=start)[:, 0] - np.linspace(0, 1, n)).max() < 1e-3


@pytest.mark.parametrize("conductance", [1e-6, 1e-2, 3, 100])
def test_solve_block_handles_ground_and_sources(conductance, partition_count):
    weights = oracles.make_grid((60, 60), decades=3)
    is_fixed, values = make_boundary_values(3600, 2)
    rhs = conductance * np.random.default_rng(1).random((3600, 2))
    actual = make_solver(weights, is_fixed, conductance).solve_block(rhs, values)
    expected = oracles.solve_direct(weights, is_fixed, values, conductance, rhs)
    assert np.abs(actual - expected).max() < 1e-3


@pytest.mark.parametrize("ground_ratio", [0.5, 0.9])
def test_coarsen_level_reduces_strongly_grounded_dense_graph(ground_ratio):
    graph = nl.Graph(oracles.make_grid((14, 14, 14), radius=1.8))
    coarse = coarsen_level(graph.laplacian, ground_ratio * graph.degree)[1]
    assert coarse.n_nodes < 0.6 * graph.n_nodes


def test_solve_block_meets_tight_tolerance():
    weights = GRAPHS["random weights"]()
    is_fixed, values = make_boundary_values(weights.shape[0])
    actual = make_solver(weights, is_fixed, tolerance=1e-6).solve_block(start=values)
    assert np.abs(actual - oracles.solve_direct(weights, is_fixed, values)).max() < 1e-6


@pytest.mark.parametrize("scale", [1e-18, 1e-9, 1e9, 1e25])
def test_solve_block_is_invariant_to_weight_scale(scale):
    weights = oracles.make_grid((40, 40), decades=5)
    is_fixed, values = make_boundary_values(1600)
    actual = make_solver(weights * scale, is_fixed).solve_block(start=values)
    assert np.abs(actual - oracles.solve_direct(weights, is_fixed, values)).max() < 1e-3


def test_solve_block_warm_start_saves_iterations():
    weights = GRAPHS["random weights"]()
    is_fixed, values = make_boundary_values(weights.shape[0])
    solver = make_solver(weights, is_fixed)
    actual = solver.solve_block(start=values)
    cold_iterations = len(solver.error_history)
    solver.solve_block(start=actual)
    assert len(solver.error_history) <= 2 < cold_iterations


def test_solve_block_handles_single_and_isolated_nodes():
    assert make_solver([[0]], np.array([False]), 2.0).solve_block(
        np.array([[3.0]])
    ) == pytest.approx(1.5)
    solver = make_solver(sp.csr_array((900, 900)), np.zeros(900, bool), 4.0)
    assert solver.solve_block(np.ones((900, 1))) == pytest.approx(0.25)


def test_solve_block_returns_zero_without_sources():
    is_fixed, values = make_boundary_values(400)
    assert (
        not make_solver(oracles.make_grid((20, 20)), is_fixed).solve_block(start=0 * values).any()
    )


@pytest.mark.parametrize("row_count", [399, 401])
def test_solve_block_rejects_rhs_with_wrong_row_count(row_count):
    is_fixed, _ = make_boundary_values(400)
    with pytest.raises(ValueError, match="one row for each node"):
        make_solver(oracles.make_grid((20, 20)), is_fixed).solve_block(np.ones((row_count, 1)))


def test_solve_block_raises_without_convergence(monkeypatch):
    monkeypatch.setattr(linear, "MAX_ITERATIONS", 2)
    weights = GRAPHS["random weights"]()
    is_fixed, values = make_boundary_values(weights.shape[0])
    with pytest.raises(ConvergenceError, match="did not converge"):
        make_solver(weights, is_fixed).solve_block(start=values)


def test_solve_block_is_deterministic_across_concurrent_calls(partition_count):
    weights = GRAPHS["random weights"]()
    is_fixed, values = make_boundary_values(weights.shape[0])
    with ThreadPoolExecutor(4) as pool:
        actual = list(
            pool.map(lambda _: make_solver(weights, is_fixed).solve_block(start=values), range(4))
        )
    assert all(np.array_equal(actual[0], other) for other in actual)
