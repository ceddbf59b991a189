"""Invariance to gain, offset, storage, flips, axis order, units and label ids."""

from dataclasses import replace

import numpy as np
import pytest

import napari_laplacian as nl

SPARSE_IDS = np.array([0, 2**63 + 1, 7, 2**40, 256], np.uint64)


def assert_same_values(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-3)


def assert_same_confident_labels(actual, expected):
    """Allow for ties of two signed distances, where the likelihoods depend on the label order."""
    *_, second, first = np.sort(expected, axis=0)
    assert (actual.argmax(axis=0) == expected.argmax(axis=0))[first - second > 0.1].all()
    assert np.abs(actual - expected).mean() < 1e-3


def assert_same_regions(actual, expected):
    """Allow for a permutation of the ids, and for the few pixels that lie on a threshold."""
    overlaps = np.zeros((actual.max() + 1, expected.max() + 1))
    np.add.at(overlaps, (actual, expected), 1)
    assert actual.max() == expected.max() > 1
    assert min(overlaps.max(axis=0).sum(), overlaps.max(axis=1).sum()) >= 0.995 * actual.size


def run_fill_slices(scene):
    return nl.fill_slices(scene.image, scene.slices, axis=scene.axis, **scene.options)


def run_split_objects(scene):
    result = nl.split_objects(scene.objects, scene.image, spacing=scene.spacing)
    assert result.parents
    return result


# For each method, a function from a scene to a stack of images, and the comparison of two stacks.
METHODS = {
    "dirichlet": (
        lambda scene: nl.dirichlet(scene.image, scene.seeds, **scene.options).probabilities,
        assert_same_values,
    ),
    "interpolate": (
        lambda scene: nl.interpolate(scene.image, scene.values, scene.seeds, **scene.options)[None],
        assert_same_values,
    ),
    "graph_filter": (
        lambda scene: nl.graph_filter(scene.image, scene.values, beta=1, **scene.options)[None],
        assert_same_values,
    ),
    "fill_slices": (
        lambda scene: run_fill_slices(scene).probabilities,
        assert_same_confident_labels,
    ),
    "isoperimetric": (
        lambda scene: nl.isoperimetric(scene.image, 3, **scene.options).labels[None],
        assert_same_regions,
    ),
    "ncut": (
        lambda scene: nl.ncut(scene.image, 4, **scene.options).labels[None],
        assert_same_regions,
    ),
    "corrected_ncut": (
        lambda scene: nl.corrected_ncut(scene.image, **scene.options).labels[None],
        assert_same_regions,
    ),
    "split_objects": (lambda scene: run_split_objects(scene).labels[None], assert_same_regions),
}


def view_read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def generate_variants(scene):
    """Yield equivalent scenes, each with the inverse transform for a stack of its images."""
    rescaled = scene.transform_arrays(lambda image: (100 * image - 20_000).astype(">i2"), ["image"])
    yield rescaled.transform_arrays(view_read_only), lambda stack: stack

    faint = scene.transform_arrays(lambda image: 1e-30 * (image + 1000), ["image"])
    flipped = faint.transform_arrays(lambda array: array[::-1, ::-1])
    yield flipped, lambda stack: stack[:, ::-1, ::-1]

    transposed = scene.transform_arrays(lambda array: np.moveaxis(array, 0, -1))
    transposed = replace(transposed, spacing=1e-6 * np.roll(scene.spacing, -1), axis=-1)
    yield transposed, lambda stack: np.moveaxis(stack, -1, 1)


def reorder_probabilities(result):
    """Return the probabilities in the order of `SPARSE_IDS`."""
    original_ids = [SPARSE_IDS.tolist().index(label) for label in result.label_ids]
    return result.probabilities[np.argsort(original_ids)]


@pytest.mark.parametrize("method", METHODS)
def test_result_is_invariant_to_representation(scene, method):
    run_method, assert_same = METHODS[method]
    expected = run_method(scene)
    for variant, invert_transform in generate_variants(scene):
        assert_same(invert_transform(run_method(variant)), expected)


def test_eigenvalues_are_invariant_to_representation(scene):
    expected, _ = nl.spectrum(scene.image, 4, **scene.options)
    for variant, _ in generate_variants(scene):
        actual, _ = nl.spectrum(variant.image, 4, **variant.options)
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-9)


def test_dirichlet_is_invariant_to_seed_ids(scene):
    expected = nl.dirichlet(scene.image, scene.seeds, **scene.options)
    actual = nl.dirichlet(scene.image, SPARSE_IDS[scene.seeds], **scene.options)
    assert_same_values(reorder_probabilities(actual), expected.probabilities)
    assert (actual.labels == SPARSE_IDS[expected.labels])[expected.confidence > 2e-3].all()


def test_fill_slices_is_invariant_to_label_ids(scene):
    expected = run_fill_slices(scene)
    actual = run_fill_slices(replace(scene, slices=SPARSE_IDS[scene.slices]))
    assert_same_confident_labels(reorder_probabilities(actual), expected.probabilities)


def test_ncut_is_invariant_to_group_ids(scene):
    expected = nl.ncut(scene.image, groups=scene.seeds, **scene.options)
    actual = nl.ncut(scene.image, groups=SPARSE_IDS[scene.seeds], **scene.options)
    np.testing.assert_array_equal(actual.labels, expected.labels)


def test_split_objects_is_invariant_to_object_ids(scene):
    expected = run_split_objects(scene)
    actual = run_split_objects(replace(scene, objects=SPARSE_IDS[scene.objects]))
    assert_same_regions(np.searchsorted(np.unique(actual.labels), actual.labels), expected.labels)
    assert list(actual.parents.values()) == SPARSE_IDS[list(expected.parents.values())].tolist()
