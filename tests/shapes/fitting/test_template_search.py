import numpy as np
import pytest
from scipy import ndimage

from napari_laplacian.shapes.fitting.template_search import TiledCorrelator
from napari_laplacian.shapes.spatial_array import SpatialArray


@pytest.mark.parametrize(
    "shape", [(2, 30), (201, 133), (130, 9, 101)], ids=["thinner_than_template", "2d", "3d"]
)
def test_tiled_correlator_matches_zero_padded_correlation(shape):
    rng, ndim = np.random.default_rng(0), len(shape)
    images = rng.normal(size=(2 + ndim, *shape))
    points = rng.uniform(-2.9, 2.9, (1, 40, ndim))
    normals, template = rng.normal(size=points.shape), rng.normal(size=(1, 40, 3))
    kernels = np.zeros((*(7,) * ndim, len(images)))
    weights = np.c_[template[0, :, :2], template[0, :, 2:] * normals[0]]
    np.add.at(kernels, tuple(np.rint(points[0]).astype(int).T + 3), weights)
    pairs = zip(images, np.moveaxis(kernels, -1, 0), strict=True)
    expected = sum(ndimage.correlate(*pair, mode="constant") for pair in pairs)

    maps = [SpatialArray(image, np.ones(ndim)) for image in images]
    actual = TiledCorrelator(maps, np.full(ndim, 2.9))(points, normals, template)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
