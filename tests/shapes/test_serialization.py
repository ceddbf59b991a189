from pathlib import Path

import numpy as np
import pytest
from phantoms import (
    compute_jaccard_distance,
    make_crescent_case,
    segment_reference_crescent,
    train_crescent_model,
)

import napari_laplacian as nl

# `train_crescent_model()`, as saved in format 1. Never regenerate it: users have such files.
FORMAT_1_PATH = Path(__file__).with_name("crescent-format-1.npz")


@pytest.fixture
def model_path(tmp_path):
    path = tmp_path / "my model"
    train_crescent_model().save(path)
    return path


def test_loaded_model_gives_identical_result(model_path):
    image, _ = make_crescent_case(9)
    result = nl.cl_shape(image, nl.ShapeModel.load(model_path))
    assert np.array_equal(result.fiedler, segment_reference_crescent().fiedler)


def test_load_reads_format_1():
    image, truth = make_crescent_case(9)
    result = nl.cl_shape(image, nl.ShapeModel.load(FORMAT_1_PATH))
    assert compute_jaccard_distance(result.labels, truth) < 0.03
    assert result.support > 0.9


def test_save_writes_the_keys_and_arrays_of_format_1(tmp_path):
    nl.ShapeModel.load(FORMAT_1_PATH).save(tmp_path / "copy.npz")
    with np.load(tmp_path / "copy.npz") as actual, np.load(FORMAT_1_PATH) as expected:
        assert sorted(actual) == sorted(expected)
        for key in expected:
            np.testing.assert_array_equal(actual[key], expected[key], key, strict=True)


def test_save_preserves_any_size(tmp_path):
    nl.ShapeModel.ellipse().save(tmp_path / "ellipse.npz")
    assert "any size" in repr(nl.ShapeModel.load(tmp_path / "ellipse.npz"))


def test_failed_save_preserves_existing_file_and_leaves_no_other(model_path, monkeypatch):
    def write_partially(file, **arrays):
        file.write(b"PK")
        raise OSError("No space left on device")

    expected = model_path.read_bytes()
    monkeypatch.setattr(np, "savez", write_partially)
    with pytest.raises(OSError, match="No space"):
        nl.ShapeModel.ellipse().save(model_path)
    assert model_path.read_bytes() == expected
    assert list(model_path.parent.iterdir()) == [model_path]


@pytest.mark.parametrize(
    "corrupt_bytes",
    [
        pytest.param(lambda data: b"", id="empty"),
        pytest.param(lambda data: b"text", id="text"),
        pytest.param(lambda data: data[:-99], id="truncated"),
        pytest.param(lambda data: data[:999] + b"????" + data[1003:], id="array_data"),
        pytest.param(lambda data: data.replace(b"(49, 24)", b"(49, 24("), id="array_header"),
    ],
)
def test_load_rejects_corrupt_file(model_path, corrupt_bytes):
    model_path.write_bytes(corrupt_bytes(model_path.read_bytes()))
    with pytest.raises(ValueError, match="not a shape model, or is damaged"):
        nl.ShapeModel.load(model_path)


def test_load_rejects_zip_index_that_ends_before_appearance(model_path):
    data = bytearray(model_path.read_bytes())
    data[data.rindex(b"bend.npy") - 13] = 255  # this entry's comment now covers all later entries
    model_path.write_bytes(data)
    with pytest.raises(ValueError, match="not a shape model, or is damaged"):
        nl.ShapeModel.load(model_path)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        pytest.param({"version": 2}, "format 2", id="newer_version"),
        pytest.param({"format": "other"}, "not a shape model", id="other_format"),
        pytest.param({"mean": np.array([{}], object)}, "not a shape model", id="pickled_object"),
        pytest.param({"faces": np.array([[0, 999]])}, "not a shape model", id="face_index"),
        pytest.param({"size": np.nan}, "not a shape model", id="nan"),
        pytest.param({"pixels1": np.zeros((3, 3))}, "not a shape model", id="layer_shape"),
    ],
)
def test_load_rejects_invalid_contents(model_path, overrides, message):
    invalid_path = model_path.with_name("invalid.npz")
    with np.load(model_path) as arrays:
        np.savez(invalid_path, **{**arrays, **overrides})
    with pytest.raises(ValueError, match=message):
        nl.ShapeModel.load(invalid_path)
