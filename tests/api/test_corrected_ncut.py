import inspect

import numpy as np
import pytest
import scipy.sparse as sp
from cut_enumeration import enumerate_cuts, make_random_graph
from oracles import (
    build_laplacian,
    find_grid_pairs,
    make_adjacency,
    make_expander,
    make_grid,
    make_patches,
    make_ring,
    make_star,
)
from skimage import data

import napari_laplacian as nl


def make_weak_ellipse(shape, axes, center, weight_ratio):
    """Return a lattice with weak edges along an ellipse or ellipsoid, and its interior."""
    points = np.indices(shape).reshape(len(shape), -1).T
    is_inside = (((points - center) / axes) ** 2).sum(axis=1) <= 1
    i, j = find_grid_pairs(shape)
    weights = np.where(is_inside[i] == is_inside[j], 1, 1 / weight_ratio)
    return make_adjacency(len(points), i, j, weights), is_inside


def compute_cut_value(weights, side):
    side, degree = side.ravel(), weights.sum(axis=1)
    cut = side @ weights @ ~side
    return (cut / degree[side].sum() + cut / degree[~side].sum()) / 2


@pytest.mark.parametrize(
    "case",
    [
        ((24, 24), (7, 5), (11.5, 11.5), 15),
        ((40, 80), (9, 24), (19.5, 39.5), 30),
        ((100, 100), (30, 17), (49.5, 49.5), 10),
        ((120, 70), (20, 22), (45, 38), 25),
        ((100, 150), (5, 8), (70, 67), 50),
        ((20, 24, 36), (6, 7, 10), (9.5, 11.5, 17.5), 25),
    ],
    ids=str,
)
def test_corrected_ncut_finds_weak_ellipse_that_ncut_misses(case):
    weights, is_inside = make_weak_ellipse(*case)
    graph = nl.Graph(weights)
    plain, result = nl.ncut(graph), nl.corrected_ncut(graph)
    ellipse_cost = compute_cut_value(weights, is_inside)
    assert plain.cut_value > 1.5 * ellipse_cost
    side = result.fiedler > result.sweep.threshold
    assert compute_cut_value(weights, side) == pytest.approx(ellipse_cost, rel=1e-4)
    np.testing.assert_array_equal(result.labels, 1 + is_inside)
    assert plain.eigenvalues[0] / 2 < result.bound < result.cut_value
    assert result.plain_cut_value == plain.cut_value


@pytest.mark.parametrize("decades", [0, 2, 6, 15])
def test_bounds_hold_for_all_cuts_of_small_graphs(decades):
    for seed in range(30):
        graph = nl.Graph(make_random_graph(seed, decades))
        costs, balances = enumerate_cuts(graph)
        result = nl.corrected_ncut(graph)
        assert result.plain_bound <= costs.min()
        assert result.bound <= costs[balances >= result.balance * (1 - 1e-9)].min()
        assert result.cut_value == pytest.approx(costs.min(), rel=0.01)


def test_bound_holds_for_unbalanced_cut():
    i, j, weights = [0, 1, 2, 3, 4, 1], [1, 2, 3, 4, 5, 4], [1e-5] * 5 + [1]
    result = nl.corrected_ncut(nl.Graph(make_adjacency(6, i, j, weights)))
    assert 0.2497 < result.bound <= result.cut_value < 0.2501


def test_bound_is_tight_where_plain_bound_is_not():
    weights, _ = make_weak_ellipse((12, 12), (3.5, 3.5), (5.5, 5.5), 50)
    result = nl.corrected_ncut(nl.Graph(weights))
    assert result.plain_bound < 0.97 * result.cut_value
    assert 0.995 * result.cut_value < result.bound <= result.cut_value


@pytest.mark.parametrize(
    "weights",
    [
        make_grid((40, 50), decades=6),
        make_grid((25, 25), radius=3, decades=2),
        make_grid((30, 30)) * 1e25,
        make_patches((40, 40), 12, 1e-9),
        make_ring(1500),
        make_star(1500),
        make_expander(1200, 3),
    ],
    ids=["rough", "radius", "heavy", "patches", "ring", "star", "expander"],
)
def test_cut_value_never_exceeds_ncut(weights):
    graph = nl.Graph(weights)
    result = nl.corrected_ncut(graph)
    assert result.cut_value == pytest.approx(
        compute_cut_value(weights, result.labels == 2), rel=1e-5
    )
    assert 0 <= result.plain_bound <= result.bound <= result.cut_value <= nl.ncut(graph).cut_value


def test_fiedler_solves_corrected_equation_on_cells():
    weights, _ = make_weak_ellipse((50, 70), (12, 20), (24.5, 34.5), 12)
    result = nl.corrected_ncut(nl.Graph(weights))
    y, u, degree = result.fiedler, result.correction, weights.sum(axis=1)
    members = sp.csr_array((np.ones(len(y)), (result.cells - 1, np.arange(len(y)))))
    scale = 1 / np.sqrt(members @ degree)
    basis = scale[:, None] * (members @ np.stack([degree * y, degree], axis=1))

    def compute_residual_norm(correction):
        image = scale * (members @ (build_laplacian(weights) @ y + degree * correction * y))
        return np.linalg.norm(image - basis @ np.linalg.lstsq(basis, image)[0])

    assert compute_residual_norm(u) < 0.1 * compute_residual_norm(0)
    assert abs(degree @ u) < 1e-6 * degree @ abs(u)


def test_signature_matches_two_way_ncut():
    plain = dict(inspect.signature(nl.ncut).parameters)
    for name in ["n_segments", "strategy", "stop", "max_segments"]:
        del plain[name]
    assert dict(inspect.signature(nl.corrected_ncut).parameters) == plain


@pytest.mark.parametrize(
    "keywords",
    [{}, {"beta": 0.3, "texture": 0}, {"spacing": (3, 1)}, {"topology": "pyramid"}, {"border": 2}],
    ids=str,
)
def test_corrected_ncut_uses_ncut_graph_and_is_deterministic(keywords):
    image = data.astronaut()[::8, ::8]
    result = nl.corrected_ncut(image, **keywords)
    assert result.cut_value <= result.plain_cut_value == nl.ncut(image, **keywords).cut_value
    assert result.labels.shape == result.fiedler.shape == result.correction.shape == (64, 64)
    np.testing.assert_array_equal(result.labels_at(result.sweep.threshold), result.labels)
    np.testing.assert_array_equal(nl.corrected_ncut(image, **keywords).fiedler, result.fiedler)


def test_corrected_ncut_respects_groups_and_mask():
    image, groups = np.zeros((3, 20, 30)), np.zeros((3, 20, 30), int)
    image[..., 15:] = 1
    groups[1, 10, [2, 27]] = 1
    mask = np.indices(image.shape)[1] > 2
    result = nl.corrected_ncut(image, groups=groups, mask=mask)
    assert result.labels[1, 10, 2] == result.labels[1, 10, 27]
    np.testing.assert_array_equal(result.labels > 0, mask)
    assert not result.correction[~mask].any()


def test_connected_components_are_separated_at_zero_cost():
    mask = np.array([1, 1, 1, 1, 0, 1, 1, 0, 1], bool)
    with pytest.warns(UserWarning, match="3 connected components"):
        result = nl.corrected_ncut(np.zeros(9), mask=mask)
    assert result.labels.tolist() == [1, 1, 1, 1, 0, 2, 2, 0, 2]
    assert result.cut_value == result.bound == 0
    assert not result.correction.any()


@pytest.mark.parametrize("shape", [(2,), (2, 2), (1, 9), (1, 8, 8), (33, 33)])
def test_corrected_ncut_bisects_constant_image(shape):
    result = nl.corrected_ncut(np.ones(shape))
    assert np.unique(result.labels).tolist() == [1, 2]
    assert 0 < result.bound <= result.cut_value


def test_memory_limit_is_checked_before_any_work():
    calls = []
    with pytest.raises(ValueError, match="memory_limit"):
        nl.corrected_ncut(
            np.broadcast_to(0.0, (400,) * 3), progress=lambda *args: calls.append(args)
        )
    assert not calls


def test_progress_reaches_one_and_can_cancel():
    image, fractions = data.coins()[::4, ::4], []
    nl.corrected_ncut(image, progress=lambda _, fraction: fractions.append(fraction))
    assert min(fractions) >= 0
    assert fractions[-1] == max(fractions) == pytest.approx(1)

    def cancel_halfway(stage, fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nl.corrected_ncut(image, progress=cancel_halfway)
