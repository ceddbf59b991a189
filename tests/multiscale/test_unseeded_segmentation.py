import dask.array
import numpy as np
import pytest
from large_volume import compute_min_dice

import napari_laplacian as nl


@pytest.fixture(scope="module")
def large_phantom_2d(phantom_factory):
    return phantom_factory((420, 440))


def relabel_by_majority(actual, truth):
    """Give each region the true label that covers most of it."""
    actual = np.asarray(actual)
    majority = [np.bincount(truth[actual == label], minlength=1).argmax() for label in range(9)]
    return np.take(majority, actual)


@pytest.mark.parametrize("method", [nl.ncut, nl.isoperimetric])
def test_coarse_cut_is_refined_to_true_boundary(large_phantom_2d, method):
    result = method(dask.array.from_array(large_phantom_2d.image), 3, memory_limit="8MB")
    assert result.route == "hierarchical"
    assert result.graph.n_nodes < large_phantom_2d.image.size / 10
    assert (
        compute_min_dice(
            relabel_by_majority(result.labels, large_phantom_2d.truth), large_phantom_2d.truth
        )
        > 0.995
    )


def test_groups_and_hints_are_in_full_resolution_pixels(large_phantom_2d):
    groups = np.zeros(large_phantom_2d.image.shape, np.uint8)
    groups[125, 131] = groups[301, 317] = 1
    tied = nl.corrected_ncut(
        large_phantom_2d.make_volume(), groups=groups, border=3, memory_limit="12MB"
    ).labels
    assert compute_min_dice(np.asarray(tied) == 2, large_phantom_2d.truth > 1) > 0.995
    for label, hint in [(2, (125, 131)), (3, (301, 317))]:
        actual = nl.cl_shape(
            large_phantom_2d.make_volume(), nl.ShapeModel.ellipse(), hint=hint, memory_limit="12MB"
        )
        assert actual.route == "hierarchical"
        assert compute_min_dice(actual.labels, large_phantom_2d.truth == label) > 0.995


def test_refine_keeps_line_of_one_coarse_pixel():
    image = np.zeros((400, 400))
    image[201:207] = 1
    volume = nl.Volume(image)
    level = volume.reduced(10_000)
    coarse = np.zeros(level.shape, np.uint8)
    coarse[51] = 5
    assert np.array_equal(volume.refine(coarse, level).levels[0].compute(), 5 * image)
