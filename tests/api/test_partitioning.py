"""Tests of `ncut` and `isoperimetric`. The `cut` fixture runs a test on both."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from oracles import make_adjacency, make_grid
from scipy import ndimage
from skimage import data

import napari_laplacian as nl


@pytest.fixture(params=[nl.ncut, nl.isoperimetric], ids=["ncut", "isoperimetric"])
def cut(request):
    return request.param


def draw_disk(shape, center, radius):
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - center, axis=-1) < radius


def make_noise(shape, sigma):
    return np.random.default_rng(0).normal(0, sigma, shape)


def compute_iou(actual, expected):
    return (actual & expected).sum() / (actual | expected).sum()


def make_three_disks():
    disks = [draw_disk((96, 96), c, r) for c, r in [((28, 28), 18), ((66, 62), 15), ((22, 74), 12)]]
    return disks, sum(disks) + make_noise((96, 96), 0.1)


def make_cluster_graph(sizes, inter_cluster_weight, seed=0):
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    weights = np.triu(np.random.default_rng(seed).uniform(0.5, 1, (len(cluster),) * 2), 1)
    weights *= np.where(cluster[:, None] == cluster, 1, inter_cluster_weight)
    return nl.Graph(weights + weights.T), cluster


def compute_cost(cut, graph, side):
    weight = graph.adjacency.toarray()[side][:, ~side].sum()
    ratios = weight / graph.degree[side].sum(), weight / graph.degree[~side].sum()
    return np.mean(ratios) if cut is nl.ncut else max(ratios)


def find_min_cost(cut, graph):
    sides = itertools.product([False, True], repeat=graph.n_nodes - 1)
    return min(compute_cost(cut, graph, np.array([False, *side])) for side in sides if any(side))


@pytest.mark.parametrize("seed", range(3))
def test_cut_is_optimal_for_two_clusters(cut, seed):
    graph, _ = make_cluster_graph([6, 3], 0.1, seed)
    result = cut(graph)
    actual = result.cut_value if cut is nl.ncut else result.ratio
    assert actual == pytest.approx(compute_cost(cut, graph, result.labels == 1))
    assert actual == pytest.approx(find_min_cost(cut, graph))


@pytest.mark.parametrize("seed", range(3))
def test_cut_is_near_optimal_for_random_graph(cut, seed):
    graph = nl.Graph(make_grid((3, 3), decades=2, seed=seed))
    assert compute_cost(cut, graph, cut(graph).labels == 1) <= 1.5 * find_min_cost(cut, graph)


def test_automatic_count_equals_cluster_count(cut):
    graph, cluster = make_cluster_graph([40, 30, 20], 0.001)
    labels = cut(graph, None).labels
    np.testing.assert_array_equal(labels[:, None] == labels, cluster[:, None] == cluster)
    assert cut(nl.Graph(make_grid((30, 30))), None).n_segments == 1


@pytest.mark.parametrize("is_multiplied", [False, True], ids=["additive", "multiplicative"])
def test_cut_finds_noisy_disk(cut, is_multiplied):
    truth = draw_disk((100, 100), (45, 55), 22)
    speckle = make_noise(truth.shape, 0.25) * (1 + truth if is_multiplied else 2)
    assert compute_iou(cut(1 + truth + speckle).labels == 2, truth) > 0.9


def test_cut_finds_ball_with_anisotropic_spacing(cut):
    truth = draw_disk((48, 40, 40), (24, 18, 22), 12)[::3]
    labels = cut(truth + make_noise(truth.shape, 0.2), spacing=(3, 1, 1)).labels
    assert compute_iou(labels == 2, truth) > 0.9


def test_cut_ignores_hot_pixels(cut):
    photo = data.camera()[::3, ::3].astype(float)
    photo[20:22, 20:22] = 1e5
    assert np.bincount(cut(photo).labels.ravel())[1:].min() > 0.1 * photo.size


@pytest.mark.parametrize("n_segments", [4, None])
def test_cut_separates_three_disks_from_background(cut, n_segments):
    disks, image = make_three_disks()
    labels = cut(image, n_segments).labels
    assert labels.max() == 4
    assert all(compute_iou(labels == np.median(labels[disk]), disk) > 0.9 for disk in disks)


@pytest.mark.parametrize(("radius", "sigma"), [(5, 0), (8, 0.05)])
def test_cut_finds_small_disks_given_count(cut, radius, sigma):
    disks = [draw_disk((128, 128), center, radius) for center in [(28, 28), (96, 96), (28, 97)]]
    result = cut(sum(disks) + make_noise((128, 128), sigma), 4)
    assert all(
        compute_iou(result.labels == np.median(result.labels[disk]), disk) > 0.98 for disk in disks
    )
    assert set(result.labels_for(3)[sum(disks) == 0]) == {1}


def test_cut_finds_small_disk_in_uniform_background(cut):
    truth = draw_disk((200, 200), (80, 110), 5)
    np.testing.assert_array_equal(cut(truth).labels, 1 + truth)


def test_isoperimetric_grounds_weak_component():
    truth = draw_disk((96, 96), (40, 50), 5)
    result = nl.isoperimetric(truth)
    assert truth[result.potential == 0].tolist() == [True]
    np.testing.assert_array_equal(result.labels_at(result.sweep.threshold), 1 + truth)


def test_automatic_count_finds_cells_between_membranes(cut):
    membranes = np.zeros((90, 90))
    for start in (29, 59):
        membranes[start : start + 3] = membranes[:, start : start + 3] = 1
    labels = cut(make_noise((90, 90), 0.2) - membranes, None, weights="dark ridge").labels
    # A segment of a membrane may also be a region.
    assert len(np.unique(labels[membranes == 0])) == len(np.unique(labels[15::30, 15::30])) == 9


def test_automatic_count_exceeds_oversegmentation_count_for_sharp_boundaries():
    membranes = (np.indices((160, 160)) % 16 < 2).any(axis=0)
    image = make_noise(membranes.shape, 0.05) - membranes
    labels = nl.isoperimetric(image, None, weights="dark ridge").labels
    assert len(np.unique(labels[9::16, 9::16])) >= 95


def test_cut_of_constant_image(cut):
    assert cut(np.ones((40, 40)), None).n_segments == 1
    assert np.bincount(cut(np.ones((20, 60))).labels.ravel()).tolist() == [0, 600, 600]


def test_stop_bounds_cut_costs(cut):
    result = cut(make_three_disks()[1], None, stop=1e-4)
    costs, n = result.tree.costs, result.n_segments
    assert n >= 4
    assert costs[:n].max() <= 1e-4 < costs[n]


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (1, 7), (1, 3, 2), (5,)])
def test_cut_of_tiny_image_supports_every_count(cut, shape):
    image = make_noise(shape, 1)
    for n in range(1, image.size + 1):
        assert np.unique(cut(image, n).labels).tolist() == list(range(1, n + 1))
    assert cut(image, None).labels.min() == 1
    with pytest.raises(ValueError, match=r"n_segments .* Reduce n_segments"):
        cut(image, image.size + 1)


def test_n_segments_accepts_uint8(cut):
    image = make_three_disks()[1]
    np.testing.assert_array_equal(cut(image, np.uint8(4)).labels, cut(image, 4).labels)
    assert len(nl.spectrum(image, np.uint8(3))[0]) == 3


def test_cut_rejects_sparse_matrix(cut):
    with pytest.raises(TypeError, match=r"Graph\(matrix\)"):
        cut(nl.Graph(make_grid((3, 3))).adjacency)


def test_result_arrays_are_copies(cut):
    result = cut(make_three_disks()[1])
    expected = result.labels_at(result.sweep.threshold)
    (result.eigenvectors if cut is nl.ncut else result.potential).fill(0)
    np.testing.assert_array_equal(result.labels_at(result.sweep.threshold), expected)


def test_labels_do_not_overflow_uint8(cut):
    assert np.unique(cut(make_noise((20, 20), 1), 300).labels).tolist() == list(range(1, 301))


@pytest.mark.parametrize("n_segments", [2, 4, None])
def test_labels_for_needs_no_solve(cut, n_segments, monkeypatch):
    result = cut(make_three_disks()[1], n_segments, max_segments=9)
    monkeypatch.delattr("napari_laplacian.solver.operators.laplacian.Laplacian.from_edges")
    for n in range(1, 10):
        assert np.unique(result.labels_for(n)).tolist() == list(range(1, n + 1))
    with pytest.raises(ValueError, match="max_segments"):
        result.labels_for(result.max_segments + 1)


@pytest.mark.parametrize("texture", [0, 12])
def test_max_segments_does_not_change_two_way_labels(cut, texture):
    """The docks prepare more regions than the commands, and must give the same labels."""
    image = data.coins()[::4, ::4]
    expected = cut(image, texture=texture).labels
    np.testing.assert_array_equal(cut(image, texture=texture, max_segments=5).labels, expected)


def test_labels_at_matches_sweep_costs(cut):
    graph = nl.Graph(make_grid((9, 8), decades=2))
    result = cut(graph)
    np.testing.assert_array_equal(result.labels_at(result.sweep.threshold), result.labels)
    for threshold, expected in zip(*result.sweep.curve(6), strict=True):
        assert compute_cost(cut, graph, result.labels_at(threshold) == 1) == pytest.approx(expected)


def test_cut_preserves_connected_components_and_warns(cut):
    mask = np.array([1, 1, 0, 1, 1, 1, 1, 0, 1, 1, 1], bool)
    with pytest.warns(UserWarning, match="3 connected components"):
        labels = cut(np.zeros(11), 2, mask=mask).labels
    assert labels.tolist() == [2, 2, 0, 1, 1, 1, 1, 0, 2, 2, 2]
    assert cut(np.zeros(11), 3, mask=mask).labels.tolist() == [3, 3, 0, 1, 1, 1, 1, 0, 2, 2, 2]
    assert cut(np.zeros(11), None, mask=mask).n_segments == 3
    assert len(np.unique(cut(np.zeros(11), 5, mask=mask).labels[mask])) == 5


def test_cut_assigns_fragment_to_nearest_region(cut):
    image, mask = np.zeros((20, 40)), np.ones((20, 40), bool)
    image[:, 25:] = 1
    mask[0, -2] = mask[1, -1] = False
    with pytest.warns(UserWarning, match="1 disconnected fragments"):
        labels = cut(image, mask=mask).labels
    np.testing.assert_array_equal(labels, (1 + image) * mask)


def test_cut_of_edgeless_graph(cut):
    assert cut(nl.Graph(np.zeros((3, 3))), 3).labels.tolist() == [1, 2, 3]


@pytest.mark.parametrize("n_segments", [2, 4])
def test_cut_of_symmetric_image_is_deterministic(cut, n_segments):
    first, *others = (cut(np.ones((24, 24)), n_segments).labels for _ in range(10))
    assert all(np.array_equal(first, other) for other in others)


def test_cut_is_invariant_to_gain_and_offset(cut):
    image = make_three_disks()[1]
    np.testing.assert_array_equal(cut(image, None).labels, cut(image * 1e3 + 1e3, None).labels)


def test_cut_enforces_memory_limit(cut):
    with pytest.raises(ValueError, match="memory_limit"):
        cut(np.broadcast_to(0, (600, 600, 600)))


@pytest.mark.parametrize("n_segments", [4, None])
def test_progress_is_monotonic_and_can_cancel(cut, n_segments):
    fractions = []
    cut(
        sum(make_three_disks()[0]),
        n_segments,
        progress=lambda stage, fraction: fractions.append(fraction),
    )
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)

    def cancel_when_cutting(stage, fraction):
        if stage == "Cutting regions":
            raise InterruptedError

    with pytest.raises(InterruptedError):
        cut(make_three_disks()[1], None, progress=cancel_when_cutting)


@pytest.mark.parametrize("volume", ["degree", "nodes"])
def test_isoperimetric_potential_solves_grounded_system(volume):
    graph = nl.Graph(make_grid((20, 20), decades=3))
    free = np.arange(400) != graph.degree.argmax()
    matrix = (np.diag(graph.degree) - graph.adjacency.toarray())[free][:, free]
    exact = np.zeros(400)
    exact[free] = scipy.linalg.solve(
        matrix, graph.degree[free] if volume == "degree" else free[free] * 1.0
    )
    actual = nl.isoperimetric(graph, volume=volume).potential
    np.testing.assert_allclose(actual, exact, atol=1e-3 * exact.max())


@pytest.mark.parametrize("ground", [(5, 5), (60, 40), (110, 100)])
def test_isoperimetric_ground_side_is_connected(ground):
    result = nl.isoperimetric(data.camera()[::4, ::4], ground=ground)
    assert result.potential[ground] == 0
    assert ndimage.label(result.labels == result.labels[ground])[1] == 1


def test_isoperimetric_ground_selects_object():
    disks, image = make_three_disks()
    potential = nl.isoperimetric(image, ground=(66, 62)).potential
    assert compute_iou(potential < np.median(potential) / 2, disks[1]) > 0.9


@pytest.mark.parametrize(
    "ground",
    [(9, 0), (-1, 0), (np.nan, 0), (0, 0), (1, 1, 1)],
    ids=["too_large", "negative", "nan", "masked", "wrong_ndim"],
)
def test_isoperimetric_rejects_invalid_ground(ground):
    with pytest.raises(ValueError, match="ground"):
        nl.isoperimetric(np.zeros((5, 5)), ground=ground, mask=np.arange(25).reshape(5, 5))


def test_isoperimetric_outperforms_spectral_bisection_on_roach_graph():
    length = 40  # two paths, with rungs between their second halves
    path_nodes = np.delete(np.arange(2 * length - 1), length - 1)
    rungs = np.arange(length // 2, length)
    i, j = np.r_[path_nodes, rungs], np.r_[path_nodes + 1, rungs + length]
    graph = nl.Graph(make_adjacency(2 * length, i, j, np.ones(len(i))))
    fiedler = scipy.linalg.eigh(np.diag(graph.degree) - graph.adjacency.toarray())[1][:, 1]

    def count_cut_edges(side):
        return np.count_nonzero(side[i] != side[j])

    assert count_cut_edges(fiedler > np.median(fiedler)) == len(rungs)
    result = nl.isoperimetric(graph, volume="nodes")
    assert count_cut_edges(result.potential > np.median(result.potential)) <= 4
    assert count_cut_edges(result.labels) <= 4


def test_isoperimetric_completes_kanizsa_square():
    square = np.zeros((120, 120), bool)
    square[35:85, 35:85] = True
    inducers = sum(
        draw_disk(square.shape, c, 18) for c in itertools.product([34.5, 84.5], repeat=2)
    )
    figure = (inducers > 0) & ~square
    # Four of the six regions are the inducers.
    labels = nl.isoperimetric(~figure, 6, ground=(60, 60), texture=0).labels
    assert compute_iou(labels == labels[60, 60], square) > 0.9


def test_ncut_groups_solve_constrained_eigenproblem():
    graph = nl.Graph(make_grid((6, 6), decades=1))
    groups = np.zeros(36, int)
    groups[[0, 1, 35]], groups[[5, 30]] = 7, 2
    differences = np.eye(36)[[0, 0, 5]] - np.eye(36)[[1, 35, 30]]
    basis = scipy.linalg.null_space(differences)
    degree = np.diag(graph.degree)
    exact = scipy.linalg.eigvalsh(
        basis.T @ (degree - graph.adjacency.toarray()) @ basis, basis.T @ degree @ basis
    )
    result = nl.ncut(graph, 3, groups=groups)
    np.testing.assert_allclose(result.eigenvalues[:2], exact[1:3], rtol=1e-3)
    assert not (differences @ result.labels).any()


def test_ncut_border_selects_central_object():
    truth = draw_disk((64, 64), (32, 32), 14)
    image = truth + 0.0
    image[:, :10] = 1
    assert compute_iou(nl.ncut(image).labels == 2, truth) < 0.9
    assert compute_iou(nl.ncut(image, border=3).labels == 2, truth) > 0.95


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"n_segments": None, "strategy": "k-way"}, "n_segments"),
        ({"groups": np.full((6, 6), 0.5)}, "groups"),
        ({"groups": np.ones((6, 6))}, "each group as one"),
        ({"border": 3}, "border"),
    ],
    ids=["k_way_without_count", "fractional_groups", "single_group", "border_too_wide"],
)
def test_ncut_rejects_invalid_arguments(keywords, message):
    with pytest.raises(ValueError, match=message):
        nl.ncut(np.zeros((6, 6)), **keywords)
