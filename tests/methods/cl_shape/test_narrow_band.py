import numpy as np

import napari_laplacian as nl


def test_band_around_one_pixel_wide_guide_covers_wider_object():
    guide = np.zeros((30, 30), bool)
    guide[15, 5:25] = True
    expected = guide | np.roll(guide, 1, axis=0)
    np.testing.assert_array_equal(nl.cl_shape(1.0 * expected, guide).labels, expected)
