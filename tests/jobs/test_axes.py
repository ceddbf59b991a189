import numpy as np
import pytest

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.sources import Raster


def infer_letters(shape, **geometry):
    image = Raster(np.broadcast_to(0, shape), Geometry.from_components(len(shape), **geometry))
    return Axes.from_image(image).letters


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((40, 40), "YX"),
        ((2, 30, 40, 40), "CZYX"),
        ((30, 2, 40, 40), "ZCYX"),
        ((20, 30, 40, 40), "TZYX"),
        ((20, 2, 30, 40, 40), "TCZYX"),
    ],
    ids=str,
)
def test_from_image_infers_unlabeled_axes_from_shape(shape, expected):
    assert infer_letters(shape) == expected


@pytest.mark.parametrize(
    ("shape", "axis_labels", "expected"),
    [
        pytest.param((3, 40, 40), ("-3", "-2", "-1"), "ZYX", id="napari_defaults"),
        pytest.param((9, 40, 40), ("Time", "y", "x"), "TYX", id="time"),
        pytest.param((9, 8, 8), ("Time (min)", "y", "x"), "TYX", id="time_with_unit"),
        pytest.param((40, 40, 9), ("y", "x", "channel"), "YXC", id="channel"),
        pytest.param((9, 3, 8, 8), ("", "z", "y", "x"), "TZYX", id="short_z_second"),
        pytest.param((3, 9, 8, 8), ("z", "", "y", "x"), "ZTYX", id="short_z_first"),
        pytest.param((8, 8), ("time", "channel"), "YX", id="inconsistent_labels"),
    ],
)
def test_from_image_uses_axis_labels(shape, axis_labels, expected):
    assert infer_letters(shape, axis_labels=axis_labels) == expected


def test_from_image_uses_time_units():
    assert infer_letters((9, 8, 8), units=["second", "micrometer", "micrometer"]) == "TYX"


@pytest.mark.parametrize("letters", ["", "TC", "CCYX", "ZZYX", "QYX"])
def test_axes_rejects_invalid_letters(letters):
    with pytest.raises(ValueError, match="Axes must be"):
        Axes(letters)
