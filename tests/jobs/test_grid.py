import numpy as np
import pytest

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.dirichlet import SEEDS
from napari_laplacian.jobs.frames.inputs import MASK
from napari_laplacian.jobs.grid import PixelGrid
from napari_laplacian.jobs.sources import PointSet, Raster

IDENTITY = Geometry.from_components(2)
GRID = PixelGrid((6, 6), IDENTITY)


def test_resample_coarse_translated_mask():
    mask = Raster(np.eye(2), Geometry.from_components(2, scale=(2, 2), translate=(2.5, 0.5)))
    expected = np.zeros((6, 6), bool)
    expected[2:4, 0:2] = expected[4:6, 2:4] = True
    np.testing.assert_array_equal(MASK.read_source(mask, GRID), expected)


def test_resample_preserves_thin_stroke_from_finer_grid():
    fine_seeds = np.zeros((24, 24), np.uint16)
    fine_seeds[9, :20] = 300
    seeds = SEEDS.read_source(
        Raster(fine_seeds, Geometry.from_components(2, scale=(0.25, 0.25))), GRID
    )
    assert seeds[2].tolist() == [300] * 6
    assert np.count_nonzero(seeds) == 6


def test_resample_warns_for_equal_shape_and_different_transform():
    data = np.arange(36).reshape(6, 6)
    flipped = Raster(data, Geometry.from_components(2, scale=(-1, 1), translate=(5, 0)))
    with pytest.warns(UserWarning, match="different transform"):
        np.testing.assert_array_equal(SEEDS.read_source(flipped, GRID), data[::-1])


def test_scatter_points_converts_units():
    grid = PixelGrid((6, 6), Geometry.from_components(2, scale=(2, 1), units=("um", "um")))
    points = PointSet(np.array([[4000.0, 5000.0]]), Geometry.from_components(2, units=("nm", "nm")))
    assert np.argwhere(SEEDS.read_source(points, grid)).tolist() == [[2, 5]]


def test_scatter_points_ignores_points_outside_grid():
    points = PointSet(np.array([[-1.0, 0], [1, 1], [6, 0]]), IDENTITY)
    with pytest.warns(UserWarning, match="2 of 3 points lie outside"):
        assert np.argwhere(SEEDS.read_source(points, GRID)).tolist() == [[1, 1]]


def test_read_point_labels_numbers_text_values():
    points = PointSet(
        np.array([[0.0, 0], [1, 1], [2, 2]]), IDENTITY, np.array(["sky", "cat", "sky"])
    )
    with pytest.warns(UserWarning, match="1 is sky, 2 is cat"):
        assert SEEDS.read_source(points, GRID).diagonal()[:3].tolist() == [1, 2, 1]


@pytest.mark.parametrize("label", [0, -1, 1.5, np.nan])
def test_read_point_labels_rejects_invalid_id(label):
    with pytest.raises(ValueError, match="whole number from 1"):
        SEEDS.read_source(PointSet(np.zeros((1, 2)), IDENTITY, np.array([label])), GRID)


def test_resample_broadcasts_2d_mask_along_slices():
    mask = MASK.read_source(
        Raster(np.eye(6), IDENTITY), PixelGrid((3, 6, 6), Geometry.from_components(3))
    )
    np.testing.assert_array_equal(mask, [np.eye(6)] * 3)


def test_resample_rejects_source_with_more_axes():
    with pytest.raises(ValueError, match="Seeds has 3 axes"):
        SEEDS.read_source(Raster(np.ones((3, 6, 6)), Geometry.from_components(3)), GRID)
