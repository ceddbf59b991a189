import errno
import tracemalloc

import dask.array
import ngff_zarr
import numpy as np
import pytest
import zarr
from zarr.storage import LocalStore

from napari_laplacian.core.chunks import find_nonzero_pixels, find_occupied_blocks
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import read_image, write_labels

GEOMETRY = Geometry.from_components(
    3, scale=(2, 0.5, 0.5), translate=(10, 0, 1), units=["micrometer"] * 3
)
LABELS = np.zeros((70, 301, 270), np.uint8)
LABELS[:20, :100, :50], LABELS[66:, 280:, 260:] = 3, 7
LAZY_LABELS = dask.array.from_array(LABELS, 48)


def test_write_labels_centers_each_level_on_its_source_pixels(tmp_path):
    coarser = [LAZY_LABELS[:, ::2, ::2], LAZY_LABELS[::3, ::8, ::8]]
    path = tmp_path / "a.ome.zarr"
    write_labels(path, LAZY_LABELS, GEOMETRY, coarser=coarser, factors=[(1, 2, 2), (3, 8, 8)])
    multiscales = ngff_zarr.from_ome_zarr(path)
    ngff_zarr.validate_structural(multiscales.metadata)
    for image, level in zip(multiscales.images, [LAZY_LABELS, *coarser], strict=True):
        np.testing.assert_array_equal(image.data, level)
    coarsest = multiscales.images[-1]
    assert coarsest.scale == {"z": 6, "y": 4, "x": 4}
    assert coarsest.translation == {"z": 12, "y": 1.75, "x": 2.75}
    assert zarr.open_array(path / "0").nchunks_initialized == 2


def test_write_labels_infers_power_of_two_factors(tmp_path):
    write_labels(tmp_path / "a.zarr", LAZY_LABELS, GEOMETRY, coarser=[LAZY_LABELS[::2, ::4, ::4]])
    assert ngff_zarr.from_ome_zarr(tmp_path / "a.zarr").images[1].scale == {"z": 4, "y": 2, "x": 2}


def test_write_labels_streams_large_volume_in_bounded_memory(tmp_path):
    labels = dask.array.zeros((520, 1024, 1024), chunks=256, dtype="u1")
    labels[:64, :256, :256] = LABELS[:64, :256, :256]
    tracemalloc.start()
    write_labels(tmp_path / "a.zarr", labels, GEOMETRY)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < labels.nbytes / 5
    stored = read_image(tmp_path / "a.zarr")
    assert stored.is_labels
    assert isinstance(stored.data, zarr.Array)
    np.testing.assert_array_equal(stored.coarser[0][9, :128, :128], LABELS[9, :256:2, :256:2])


def test_write_labels_visits_only_stored_chunks_of_sparse_array(tmp_path):
    sparse = zarr.zeros((3000,) * 3, chunks=(16, 128, 128), dtype="u2")
    sparse[2999, 130, 4], sparse[5, 6, 2998] = 9, 300
    assert len(find_occupied_blocks(sparse)) == 2
    write_labels(tmp_path / "a.zarr", sparse, GEOMETRY)
    pixels, values = find_nonzero_pixels(zarr.open_group(tmp_path / "a.zarr")["0"])
    assert (pixels.tolist(), values.tolist()) == ([[5, 6, 2998], [2999, 130, 4]], [300, 9])


@pytest.mark.parametrize("name", ["a.tif", "a.nii.gz"])
@pytest.mark.filterwarnings("ignore:These labels are not on a NIfTI")
def test_write_labels_limits_lazy_size_for_in_memory_formats(tmp_path, name):
    with pytest.raises(ValueError, match="Save it as OME-Zarr"):
        write_labels(tmp_path / name, dask.array.zeros((2000,) * 3, dtype="u1"), GEOMETRY)
    write_labels(tmp_path / name, LAZY_LABELS, GEOMETRY)
    np.testing.assert_array_equal(read_image(tmp_path / name).data, LABELS)


def test_write_labels_keeps_old_zarr_on_cancel_and_full_disk(tmp_path, monkeypatch):
    path, original_set = tmp_path / "a.zarr", LocalStore.set
    write_labels(path, LABELS, GEOMETRY)

    def cancel_halfway(stage, fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    async def fail_with_enospc(self, key, value):
        if key.startswith("0/c/1"):
            raise OSError(errno.ENOSPC, "No space left on device")
        await original_set(self, key, value)

    with pytest.raises(KeyboardInterrupt):
        write_labels(path, LAZY_LABELS + 1, GEOMETRY, overwrite=True, progress=cancel_halfway)
    monkeypatch.setattr(LocalStore, "set", fail_with_enospc)
    with pytest.raises(OSError, match=r"disk is full\. a\.zarr was not saved"):
        write_labels(path, LAZY_LABELS + 1, GEOMETRY, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(read_image(path).data, LABELS)
