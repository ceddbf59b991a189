import numpy as np
import pytest
from napari.layers import Image
from scipy.spatial.transform import Rotation

from napari_laplacian.core.geometry import Geometry

ROTATION = Rotation.from_euler("xyz", [10, 20, 30], degrees=True).as_matrix()


@pytest.fixture
def general_geometry():
    affine = np.eye(4)
    affine[:3] = np.c_[ROTATION.T * [1, 2, 3], [5, 6, 7]]
    components = {"scale": (2, -3, 4), "translate": (1, 2, 3), "shear": (0.1, 0.2, 0.3)}
    return Geometry.from_components(3, rotate=ROTATION, affine=affine, **components)


@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")
def test_data_to_world_matches_napari(general_geometry):
    layer = Image(np.zeros((4, 5, 6)), **general_geometry.to_layer_kwargs())
    expected = layer.data_to_world((3, 1, 2))
    assert (general_geometry.data_to_world @ [3, 1, 2, 1])[:3] == pytest.approx(expected)


def test_spacing_of_rotated_and_flipped_affine():
    affine = np.eye(4)
    affine[:3, :3] = ROTATION * [5, -1, 2]
    assert Geometry.from_components(3, affine=affine).spacing == pytest.approx((5, 1, 2))


def test_spacing_converts_mixed_units_to_last_unit():
    geometry = Geometry.from_components(4, scale=(7, 1, 200, 200), units=("s", "um", "nm", "nm"))
    assert geometry.spacing == pytest.approx((7, 1000, 200, 200))


def test_with_spacing_preserves_flips():
    geometry = Geometry.from_components(2, scale=(-2, 1), affine=np.diag([3, 3, 1])).with_spacing(
        (3, 6)
    )
    assert geometry.data_to_world == pytest.approx(np.diag([-3, 6, 1]))


def test_drop_axes_preserves_names_and_renumbers_unnamed_axes():
    geometry = Geometry.from_components(
        3, scale=(1, 2, 3), translate=(4, 5, 6), axis_labels=("-3", "c", "x")
    )
    expected = Geometry.from_components(2, scale=(1, 3), translate=(4, 6), axis_labels=("-2", "x"))
    assert geometry.drop_axes(1) == expected


@pytest.mark.parametrize("axis", range(4))
def test_insert_axis_adds_identity_axis(general_geometry, axis):
    geometry = general_geometry.insert_axis(axis, "c")
    assert (geometry.axis_labels[axis], geometry.units[axis]) == ("c", "pixel")
    np.testing.assert_array_equal(geometry.data_to_world[axis], np.eye(5)[axis])
    np.testing.assert_array_equal(geometry.data_to_world[:, axis], np.eye(5)[axis])
    assert geometry.drop_axes(axis) == general_geometry
