import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import napari_laplacian as nl
from napari_laplacian.methods.prior import learn_prior


def add_noise(image):
    return image + np.random.default_rng(0).normal(0, 0.12, image.shape)


@pytest.fixture
def long_bar():
    """The image, seeds and truth of a bar whose far end is nearer to the background's seeds."""
    truth, seeds = np.ones((260, 400), int), np.zeros((260, 400), int)
    truth[110:150, 20:380] = 2
    seeds[120:140, 25:30], seeds[5:8, 100:390], seeds[252:255, 100:390] = 2, 1, 1
    return add_noise(0.6 * truth), seeds, truth


def test_prior_recovers_bar_that_plain_random_walk_misses(long_bar):
    image, seeds, truth = long_bar
    without_prior = nl.dirichlet(image, seeds, beta=0.2, appearance=False)
    with_prior = nl.dirichlet(image, seeds, beta=0.2, appearance=True)
    assert (without_prior.labels[truth == 2] == 2).mean() < 0.6
    assert (with_prior.labels == truth).mean() > 0.99


@pytest.mark.parametrize("use_mask", [False, True], ids=["unmasked", "masked"])
def test_learn_prior_gives_the_system_that_dirichlet_solves(long_bar, use_mask):
    image, seeds, _ = long_bar
    seeds[5:8, 5:20] = 7
    mask = np.indices(image.shape).sum(axis=0) < 560 if use_mask else None
    graph = nl.image_graph(image, mask=mask)
    prior = learn_prior(graph, seeds)
    likelihood = np.stack([prior.likelihood(index) for index in range(3)], axis=1)
    np.testing.assert_allclose(likelihood.sum(axis=1), 1, atol=1e-6)
    assert prior.conductance.max() > 0

    adjacency, labels = graph.adjacency.astype(float), graph.sample(seeds)
    is_free, expected = labels == 0, (labels[:, None] == [1, 2, 7]).astype(float)
    matrix = sp.diags_array(adjacency.sum(axis=1) + prior.conductance) - adjacency
    rhs = adjacency @ expected + prior.conductance[:, None] * likelihood
    expected[is_free] = spsolve(matrix.tocsr()[is_free][:, is_free], rhs[is_free])
    actual = np.moveaxis(nl.dirichlet(image, seeds, mask=mask).probabilities, 0, -1)
    np.testing.assert_allclose(graph.sample(actual), expected, atol=1e-3)


def test_prior_does_not_select_distant_similar_object():
    y, x = np.indices((100, 300))
    near, far = (np.hypot(y - 50, x - center) < 20 for center in (40, 240))
    seeds = np.zeros(y.shape, int)
    seeds[48:52, 30:50], seeds[5:8, 10:100] = 2, 1
    assert ((nl.dirichlet(add_noise(near | far), seeds).labels == 2) != near).sum() < 10


def test_learn_prior_returns_none_for_inseparable_labels(long_bar):
    _, seeds, truth = long_bar
    assert learn_prior(nl.image_graph(add_noise(0.0 * truth)), seeds) is None


def test_prior_is_invariant_to_flips_axis_order_and_ids(long_bar):
    image, seeds, _ = long_bar
    expected = nl.dirichlet(image, seeds, beta=0.2).probability(2)
    relabeled = np.array([0, 9, 4])[seeds]
    actual = nl.dirichlet(image[:, ::-1].T, relabeled[:, ::-1].T, beta=0.2).probability(4)
    np.testing.assert_allclose(actual.T[:, ::-1], expected, atol=2e-3)


def test_learn_prior_finds_the_one_informative_channel(long_bar):
    image, seeds, _ = long_bar
    flat = np.zeros_like(image)
    graph = nl.image_graph(np.stack([flat, flat, flat, flat, image]), channel_axis=0)
    assert learn_prior(graph, seeds).likelihood(1).reshape(image.shape)[130, 200] > 0.9
