import numpy as np
import pytest
import skimage
from scipy import ndimage

import napari_laplacian as nl
from napari_laplacian import samples


def compute_iou(first, second):
    return np.sum(first & second) / np.sum(first | second)


@pytest.mark.parametrize("make_sample", [samples.nuclei_2d, samples.nuclei_3d])
def test_dirichlet_defaults_segment_every_nucleus(make_sample):
    sample = make_sample()
    is_seed = sample.seeds > 0
    np.testing.assert_array_equal(sample.seeds[is_seed], sample.truth[is_seed])
    labels = nl.dirichlet(sample.image, sample.seeds, spacing=sample.geometry.spacing).labels
    assert min(compute_iou(labels == label, sample.truth == label) for label in range(1, 9)) > 0.8
    # The blur makes only the voxels on either side of a boundary ambiguous.
    is_boundary = skimage.segmentation.find_boundaries(sample.truth, connectivity=labels.ndim)
    assert np.sum((labels != sample.truth) & ~is_boundary) < 0.005 * np.sum(sample.truth > 1)


def test_dirichlet_defaults_segment_every_coin():
    sample = samples.coins()
    # A watershed from intensity markers gives a reference that is independent of the seeds.
    markers = 1 * (sample.image < 30) + 2 * (sample.image > 150)
    is_coin = skimage.segmentation.watershed(skimage.filters.sobel(sample.image), markers) == 2
    expected, _ = ndimage.label(ndimage.binary_fill_holes(is_coin))
    assert not is_coin[sample.seeds == 1].any()
    labels = nl.dirichlet(sample.image, sample.seeds).labels
    for label in range(2, 26):
        (coin_id,) = np.unique(expected[sample.seeds == label])
        assert compute_iou(labels == label, expected == coin_id) > 0.85
