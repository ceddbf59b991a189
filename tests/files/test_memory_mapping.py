"""A mapped file must give the same result as loading it eagerly."""

import pickle
from functools import partial

import dask.array
import nibabel as nib
import numpy as np
import pytest
import tifffile

from napari_laplacian.files import memory_mapping, read_image

TIME_SERIES = np.random.default_rng(0).integers(0, 4000, (2, 18, 3, 7, 260), np.uint16)
COLORS = TIME_SERIES[0, :, :, :, :5].swapaxes(1, 3).astype(np.uint8, order="C")
SAGITTAL = np.array([[0, 0, 3.0, 5], [-0.8, 0, 0, 6], [0, 1.1, 0, 7], [0, 0, 0, 1]])


def save_nifti(path, data, endianness="<", slope=None):
    image = nib.Nifti1Image(
        data, SAGITTAL, nib.Nifti1Header(endianness=endianness), dtype=data.dtype
    )
    image.header.set_slope_inter(slope, slope)
    nib.save(image, path)


def save_separate_pages(path):
    with tifffile.TiffWriter(path) as file:
        for plane in TIME_SERIES[0, :, 0]:
            file.write(plane, metadata=None, contiguous=False)


WRITERS = {
    "series.nii": partial(save_nifti, data=TIME_SERIES[:, :, 0].T, endianness=">", slope=0.5),
    "slice.nii": partial(save_nifti, data=TIME_SERIES[0, 0, 0]),
    "color.nii": partial(save_nifti, data=COLORS.view([(color, "u1") for color in "RGB"])[..., 0]),
    "hyperstack.tif": partial(tifffile.imwrite, data=TIME_SERIES, imagej=True, byteorder=">"),
    "one-page.tif": partial(tifffile.imwrite, data=TIME_SERIES, imagej=True, truncate=True),
    "plane.tif": partial(tifffile.imwrite, data=TIME_SERIES[0, 0, 0]),
    "color.tif": partial(tifffile.imwrite, data=COLORS, photometric="rgb"),
    "planar.ome.tif": partial(
        tifffile.imwrite, data=TIME_SERIES[0], photometric="rgb", planarconfig=2
    ),
    "pages.tif": save_separate_pages,
}


@pytest.mark.parametrize("name", WRITERS)
def test_read_image_maps_large_uncompressed_file(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name)
    eager = read_image(tmp_path / name)
    monkeypatch.setattr(memory_mapping, "MAX_EAGER_BYTES", 0)
    lazy = read_image(tmp_path / name)
    assert isinstance(lazy.data, dask.array.Array)
    assert (lazy.geometry, lazy.rgb, lazy.channels) == (eager.geometry, eager.rgb, eager.channels)
    unpickled = pickle.loads(pickle.dumps(lazy.data))
    np.testing.assert_array_equal(
        unpickled.compute(scheduler="synchronous"), eager.data, strict=True
    )


def test_read_image_loads_large_labels_for_painting(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_mapping, "MAX_EAGER_BYTES", 0)
    labels = np.sort(TIME_SERIES[0, :, 0] // 1000)
    tifffile.imwrite(tmp_path / "a.tif", labels)
    stored = read_image(tmp_path / "a.tif", as_labels=True)
    assert stored.is_labels
    np.testing.assert_array_equal(stored.data, labels.astype(np.uint8), strict=True)


def test_mapped_array_detects_replaced_file(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_mapping, "MAX_EAGER_BYTES", 0)
    tifffile.imwrite(tmp_path / "a.tif", TIME_SERIES[0, 0, 0])
    data = read_image(tmp_path / "a.tif").data
    tifffile.imwrite(tmp_path / "a.tif", TIME_SERIES[0, 0, 0, :3])
    with pytest.raises(ValueError, match=r"a\.tif has changed"):
        data.compute(scheduler="synchronous")


def test_check_fits_in_memory_rejects_oversized_shape():
    with pytest.raises(MemoryError, match=r"2,000,000\.0 GB"):
        memory_mapping.check_fits_in_memory((10**5,) * 3, np.dtype("u2"))
