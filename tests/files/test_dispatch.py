from functools import partial

import nibabel as nib
import numpy as np
import pytest
import tifffile

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import read_image, write_labels

NOISE = np.random.default_rng(0).integers(0, 4000, (8, 32, 32), np.uint16)
BLOCKS = np.kron(np.arange(8).reshape(2, 2, 2), np.ones((4, 16, 16))).astype(np.uint16)


def save_nifti(path, data):
    nib.save(nib.Nifti1Image(data, np.eye(4)), path)


WRITERS = {
    "a.nii": save_nifti,
    "a.nii.gz": save_nifti,
    "a.tif": tifffile.imwrite,
    "a.ome.tif": tifffile.imwrite,
    "imagej.tif": partial(tifffile.imwrite, imagej=True),
    "pages.tif": partial(tifffile.imwrite, metadata=None, compression="zlib"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fraction", [0, 0.01, 0.3, 0.5, 0.9])
def test_read_image_rejects_truncated_file(tmp_path, name, fraction):
    path = tmp_path / name
    WRITERS[name](path, NOISE)
    assert read_image(path).data.size == NOISE.size
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"{name} cannot be read as"):
        read_image(path)


def test_read_image_verifies_gzip_checksum(tmp_path):
    path = tmp_path / "a.nii.gz"
    save_nifti(path, NOISE)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="cannot be read as NIfTI"):
        read_image(path)


@pytest.mark.parametrize(("name", "new_name"), [("a.nii", "b.tif"), ("a.tif", "b.nii.gz")])
def test_read_image_rejects_wrong_extension(tmp_path, name, new_name):
    WRITERS[name](tmp_path / name, NOISE)
    with pytest.raises(ValueError, match="of another format"):
        read_image((tmp_path / name).rename(tmp_path / new_name))


def test_read_image_raises_file_not_found(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_image(tmp_path / "a.nii")


@pytest.mark.parametrize(
    ("name", "data", "as_labels", "expected"),
    [
        pytest.param("a.nii.gz", BLOCKS, True, True, id="requested"),
        pytest.param("a.nii", BLOCKS.astype(np.float32), True, True, id="requested_float"),
        pytest.param("a.nii", BLOCKS / 7, True, False, id="requested_fractional"),
        pytest.param("a.tif", BLOCKS.astype(np.uint32), False, True, id="saved_by_napari"),
        pytest.param("a.nii", NOISE.astype(np.int32), False, False, id="int32_image"),
        pytest.param("double-label.tif", NOISE, False, False, id="name_of_image_is_ignored"),
        pytest.param("mask.tif", BLOCKS, False, False, id="name_of_mask_is_ignored"),
    ],
)
def test_read_image_identifies_third_party_labels(tmp_path, name, data, as_labels, expected):
    (save_nifti if ".nii" in name else tifffile.imwrite)(tmp_path / name, data)
    stored = read_image(tmp_path / name, as_labels=as_labels)
    assert stored.is_labels == expected
    assert stored.data.dtype == (np.uint8 if expected else data.dtype)


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.ome.zarr", "a.png"])
def test_write_labels_keeps_geometry_and_requires_overwrite(tmp_path, name):
    transform = {"scale": (2, -0.5), "translate": (3, 4), "rotate": [[0.6, -0.8], [0.8, 0.6]]}
    geometry = Geometry.from_components(2, units=["nanometer"] * 2, **transform)
    write_labels(tmp_path / name, BLOCKS[0], geometry)
    with pytest.raises(FileExistsError):
        write_labels(tmp_path / name, BLOCKS[-1], geometry)
    np.testing.assert_array_equal(read_image(tmp_path / name).data, BLOCKS[0])

    write_labels(tmp_path / name, BLOCKS[-1] * 1000, geometry, overwrite=True)
    stored = read_image(tmp_path / name)
    np.testing.assert_array_equal(stored.data, BLOCKS[-1] * 1000)
    assert (stored.geometry, stored.is_labels) == (geometry, True)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_write_labels_leaves_only_old_file_on_failure(tmp_path, monkeypatch):
    path = tmp_path / "out.tif"
    write_labels(path, BLOCKS, Geometry.from_components(3))

    def fail_after_partial_write(staged_path, *args, **kwargs):
        staged_path.write_bytes(b"II*")
        raise OSError("No space left on device")

    monkeypatch.setattr(tifffile, "imwrite", fail_after_partial_write)
    with pytest.raises(OSError, match="No space"):
        write_labels(path, BLOCKS + 1, Geometry.from_components(3), overwrite=True)
    assert list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(read_image(path).data, BLOCKS)


@pytest.mark.parametrize(
    ("name", "labels", "error", "message"),
    [
        pytest.param("out.bmp", BLOCKS, ValueError, "path must end in", id="unknown_extension"),
        pytest.param("out.png", BLOCKS, ValueError, "only 2-D", id="volume_as_png"),
        pytest.param("out.jpg", BLOCKS, ValueError, "would change the values", id="jpeg"),
        pytest.param("out.tif", BLOCKS / 2, TypeError, "must be integers", id="float"),
        pytest.param("out.tif", BLOCKS[0], ValueError, "as many as geometry", id="wrong_ndim"),
        pytest.param("out.tif", np.full((2, 2, 2), 2**32), ValueError, "ids below", id="uint64"),
    ],
)
def test_write_labels_rejects_unsupported_data(tmp_path, name, labels, error, message):
    with pytest.raises(error, match=message):
        write_labels(tmp_path / name, labels, Geometry.from_components(3))
    assert not list(tmp_path.iterdir())
