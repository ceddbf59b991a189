"""The geometry note is a stored format: every fixture in tests/data must keep opening."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import Stored, read_image
from napari_laplacian.files.geometry_note import NOTE_NAME, apply_note, encode_note

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data" / "geometry-note-unversioned"
LABELS = np.arange(12).reshape(3, 4) * 100
GEOMETRY = Geometry.from_components(
    2,
    scale=(2, -0.5),
    translate=(3, 4),
    rotate=[[0.6, -0.8], [0.8, 0.6]],
    shear=[0.25],
    affine=np.diag([2, 2, 1]),
    units=["nanometer"] * 2,
    axis_labels=["row", "column"],
)


@pytest.mark.parametrize("extension", ["tif", "ome.tif", "png", "ome.zarr"])
def test_read_image_opens_label_fixture(extension):
    stored = read_image(FIXTURE_DIRECTORY / f"labels.{extension}")
    np.testing.assert_array_equal(stored.data, LABELS)
    assert (stored.geometry, stored.is_labels, stored.rgb) == (GEOMETRY, True, False)


def test_read_image_opens_rgb_fixture():
    stored = read_image(FIXTURE_DIRECTORY / "rgb.tif")
    np.testing.assert_array_equal(stored.data, np.arange(36).reshape(3, 4, 3))
    assert (stored.geometry, stored.is_labels, stored.rgb) == (GEOMETRY, False, True)


def test_encode_note_writes_keys_of_version_1():
    with Image.open(FIXTURE_DIRECTORY / "labels.png") as image:
        expected = json.loads(image.info[NOTE_NAME]) | {"version": 1}
    assert json.loads(json.dumps(encode_note(Stored(LABELS, GEOMETRY, is_labels=True)))) == expected


def test_apply_note_ignores_note_of_cropped_data():
    assert apply_note(LABELS[:2], encode_note(Stored(LABELS, GEOMETRY))) is None


def test_apply_note_warns_and_ignores_newer_version():
    with pytest.warns(UserWarning, match="has version 2"):
        assert apply_note(LABELS, {"version": 2}) is None
