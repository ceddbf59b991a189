import numpy as np
import oracles
import pytest
import scipy.linalg
import scipy.sparse as sp

import napari_laplacian as nl
from napari_laplacian.solver.eigen import Eigenproblem

GRAPHS = {
    "square, with repeated eigenvalues": lambda: oracles.make_grid((26, 26)),
    "cube": lambda: oracles.make_grid((9, 9, 9)),
    "6 decades": lambda: oracles.make_grid((25, 30), decades=6),
    "12 decades": lambda: oracles.make_grid((25, 30), decades=12),
    "patches": lambda: oracles.make_patches((25, 30), 5, 1e-7),
    "patches near zero": lambda: oracles.make_patches((25, 30), 5, 1e-12),
    "patches at the float32 limit": lambda: oracles.make_patches((25, 30), 9, 1.1e-8, seed=1),
    "components": lambda: sp.block_diag([oracles.make_grid((14, n)) for n in (12, 15, 20)], "csr"),
    "radius": lambda: oracles.make_grid((24, 26), radius=6, decades=1),
    "expander": lambda: oracles.make_expander(600, 4),
    "star": lambda: oracles.make_star(600),
    "complete": lambda: sp.csr_array(1 - np.eye(400)),
    "separate stars": lambda: sp.block_diag([oracles.make_star(100)] * 4, "csr"),
    "small": lambda: oracles.make_grid((6, 7), decades=2),
}


def compute_dense_eigenvalues(weights, k, correction=0):
    degree = weights.sum(axis=1)
    basis = scipy.linalg.null_space(np.sqrt(degree)[None]) / np.sqrt(degree)[:, None]
    matrix = oracles.build_laplacian(weights) + sp.diags_array(degree * correction)
    return np.linalg.eigvalsh(basis.T @ (matrix @ basis))[:k]


def make_problem(weights, **options):
    return Eigenproblem(nl.Graph(weights).laplacian, weights.sum(axis=1), **options)


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("k", [1, 8])
def test_find_lowest_pairs_matches_dense_eigh(name, k):
    weights = GRAPHS[name]()
    values, vectors = make_problem(weights).find_lowest_pairs(k)
    assert values == pytest.approx(compute_dense_eigenvalues(weights, k), rel=1e-3, abs=1e-9)
    degree = weights.sum(axis=1)
    assert vectors.T @ (degree[:, None] * vectors) == pytest.approx(np.eye(k), abs=1e-3)
    assert degree @ vectors / np.sqrt(degree.sum()) == pytest.approx(0, abs=1e-4)
    energies = np.einsum("ik,ik->k", vectors, oracles.build_laplacian(weights) @ vectors)
    assert energies == pytest.approx(values, rel=1e-3, abs=1e-9)


@pytest.mark.parametrize("k", [1, 5])
def test_find_lowest_pairs_resolves_clustered_eigenvalues(k):
    weights = oracles.make_expander(1000, 60)
    values, _ = make_problem(weights).find_lowest_pairs(k)
    assert values == pytest.approx(compute_dense_eigenvalues(weights, k), rel=1e-3)


def test_find_lowest_pairs_matches_closed_form_on_long_ring():
    n = 30_000
    values, _ = make_problem(oracles.make_ring(n), tolerance=1e-5).find_lowest_pairs(4)
    assert values == pytest.approx(1 - np.cos(2 * np.pi * np.array([1, 1, 2, 2]) / n), rel=1e-3)


def test_find_lowest_pairs_finds_weakly_attached_pixel_pair():
    i, j = oracles.find_grid_pairs((30, 30))
    is_isolated = np.isin(np.arange(900), [400, 401])
    weights = oracles.make_adjacency(900, i, j, np.where(is_isolated[i] == is_isolated[j], 1, 1e-3))
    values, _ = make_problem(weights).find_lowest_pairs(4)
    assert values == pytest.approx(compute_dense_eigenvalues(weights, 4), rel=1e-3)


@pytest.mark.parametrize("side", [10, 28])
@pytest.mark.parametrize("kind", ["noise", "well", "constant"])
def test_find_lowest_pairs_accepts_correction_of_either_sign(kind, side):
    weights = oracles.make_grid((side, side), decades=1)
    inside = np.hypot(*(np.indices((side, side)) - side / 3)).ravel() < side / 4
    correction = {
        "noise": np.random.default_rng(0).normal(0, 0.05, side**2),
        "well": np.where(inside, -0.1, 0.02),
        "constant": np.full(side**2, -3.0),
    }[kind]
    values, _ = make_problem(weights, correction=correction).find_lowest_pairs(3)
    assert values == pytest.approx(compute_dense_eigenvalues(weights, 3, correction), abs=2e-5)


def test_find_lowest_pairs_warm_start_saves_iterations():
    problem = make_problem(oracles.make_grid((60, 50), decades=2))
    cold_reports, warm_reports = [], []
    values, vectors = problem.find_lowest_pairs(
        13, progress=lambda *report: cold_reports.append(report)
    )
    warm_values, _ = problem.find_lowest_pairs(
        8, vectors, progress=lambda *report: warm_reports.append(report)
    )
    assert warm_values == pytest.approx(values[:8], rel=1e-3)
    assert len(warm_reports) < len(cold_reports) / 2


def test_find_lowest_pairs_rejects_k_above_node_count():
    with pytest.raises(ValueError, match="k must be from 1 to 8"):
        make_problem(oracles.make_grid((3, 3))).find_lowest_pairs(9)
