"""The maximum principle, and probabilities that sum to 1."""

import numpy as np
import pytest
from scipy import ndimage

import napari_laplacian as nl
from napari_laplacian.core.slices import make_slices


def assert_valid_probabilities(result, mask):
    probabilities = result.probabilities
    assert probabilities.min() >= 0
    assert probabilities.max() <= 1
    np.testing.assert_allclose(probabilities.sum(axis=0), mask, atol=1e-5)
    assert (result.label_ids[probabilities.argmax(axis=0)] == result.labels)[mask].all()
    *_, second, first = np.sort(probabilities, axis=0)
    np.testing.assert_allclose(result.confidence, first - second, atol=1e-5)


def assert_no_interior_extremum(field, is_free, mask, tolerance):
    """Assert that the extrema of random boxes lie on their faces or on their fixed pixels.

    A wrong solution would fail this even if it were clipped to the range of the fixed values.
    """
    rng = np.random.default_rng(0)
    for _ in range(50):
        corner = rng.integers(0, np.subtract(field.shape, 4))
        box = make_slices(corner, corner + rng.integers(3, 12, field.ndim))
        is_interior = ndimage.binary_erosion(np.ones_like(mask[box])) & is_free[box] & mask[box]
        interior, boundary = field[box][is_interior], field[box][mask[box] & ~is_interior]
        if interior.size:
            assert boundary.min() - tolerance <= interior.min()
            assert interior.max() <= boundary.max() + tolerance


@pytest.mark.parametrize("topology", ["lattice", "radius", "pyramid", "small world"])
def test_dirichlet_probabilities_sum_to_one_and_are_fixed_on_seeds(scene, topology):
    is_seed = (scene.seeds > 0) & scene.mask
    seeds = is_seed * (1 + is_seed.cumsum().reshape(is_seed.shape) % 11)
    result = nl.dirichlet(scene.image, seeds, topology=topology, radius=3, **scene.options)
    assert len(result.label_ids) > 8  # so that the labels need several block solves
    assert_valid_probabilities(result, scene.mask)
    one_hot_seeds = seeds[is_seed] == result.label_ids[:, None]
    np.testing.assert_allclose(result.probabilities[:, is_seed], one_hot_seeds, atol=1e-6)


def test_fill_slices_probabilities_sum_to_one(scene):
    result = nl.fill_slices(scene.image, scene.slices, **scene.options)
    assert_valid_probabilities(result, scene.mask)


@pytest.mark.parametrize("beta", [1, 100])
def test_harmonic_solutions_have_no_interior_extremum(scene, beta):
    graph, is_free = nl.image_graph(scene.image, beta=beta, **scene.options), scene.seeds == 0
    probabilities = nl.dirichlet(graph, scene.seeds, appearance=False).probabilities
    for field in (*probabilities, nl.interpolate(graph, scene.values, ~is_free)):
        assert_no_interior_extremum(field, is_free, scene.mask, 2e-3)


def test_adding_seeds_never_lowers_their_label_probability(scene):
    graph = nl.image_graph(scene.image, **scene.options)
    extended_seeds = np.where((scene.seeds == 0) & (scene.values > 2), 2, scene.seeds)
    before = nl.dirichlet(graph, scene.seeds, appearance=False).probability(2)
    after = nl.dirichlet(graph, extended_seeds, appearance=False).probability(2)
    assert (after - before).min() > -2e-3
    assert (after - before).max() > 0.5


@pytest.mark.parametrize("kind", ["mean", "diffusion"])
def test_smoothing_filter_narrows_value_range(scene, kind):
    graph = nl.image_graph(scene.image, **scene.options)
    smoothed = [nl.graph_filter(graph, scene.values, kind, steps) for steps in (1, 2, 30)]
    stages = np.array([scene.values, *smoothed])[:, scene.mask]
    assert (np.diff(stages.min(axis=1)) >= 0).all()
    assert (np.diff(stages.max(axis=1)) <= 0).all()
    assert stages[-1].std() < stages[0].std() / 2
