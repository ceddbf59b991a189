import tracemalloc

import dask.array
import nibabel
import numpy as np
import pytest
import zarr
from large_volume import compute_min_dice
from scipy.ndimage import gaussian_gradient_magnitude

import napari_laplacian as nl
from napari_laplacian.api.hierarchical_route import gather_seeds
from napari_laplacian.core.slices import make_full_slices
from napari_laplacian.multiscale import calibration


def test_single_slice_volume_matches_2d_image(phantom_2d):
    result_2d = phantom_2d.run_dirichlet(appearance=False)
    result_3d = phantom_2d.run_dirichlet(
        nl.Volume(phantom_2d.image[None]), phantom_2d.seeds[None], appearance=False
    )
    assert np.array_equal(result_3d.confidence[0].compute(), result_2d.confidence.compute())


def test_masked_array_pixels_are_zero(phantom_2d):
    hidden = np.zeros(phantom_2d.image.shape, bool)
    hidden[90:99, :50] = True
    actual = phantom_2d.run_dirichlet(nl.Volume(np.ma.array(phantom_2d.image, mask=hidden))).labels
    assert np.array_equal(actual.compute() == 0, hidden)


def test_largest_float_is_masked_out(phantom_2d):
    image = phantom_2d.image.astype(float)
    image[90:99, :50] = -np.finfo(float).max
    with pytest.warns(UserWarning, match="masked out"):
        actual = phantom_2d.run_dirichlet(nl.Volume(image)).labels
    assert np.array_equal(actual.compute() == 0, image < 0)


def test_downsampling_keeps_contrast_on_large_offset(phantom_2d):
    assert (
        compute_min_dice(
            phantom_2d.run_dirichlet(nl.Volume(phantom_2d.image + 1e10)).labels, phantom_2d.truth
        )
        > 0.97
    )


def test_uint8_probability_image_works_with_mask(phantom_2d):
    edges = gaussian_gradient_magnitude(np.minimum(phantom_2d.truth, 2).astype(float), 1.5)
    edges, mask = (255 * edges / edges.max()).astype(np.uint8), np.ones(edges.shape, bool)
    mask[90:99, :20] = False
    volume = nl.Volume(edges, mask=mask)
    seeded = phantom_2d.run_dirichlet(volume, weights="probability").labels
    assert compute_min_dice(seeded, phantom_2d.truth * mask) > 0.95
    cut = nl.ncut(
        volume, 3, weights="probability", memory_limit=phantom_2d.memory_limit
    ).labels.compute()
    assert compute_min_dice(cut == cut[0, 0], (phantom_2d.truth == 1) & mask) > 0.95


def test_save_nifti_keeps_scan_affine(tmp_path):
    affine = np.array([[0, -1, 0.1, 5], [2, 0, 0, 7], [0, 0.1, 1, 9], [0, 0, 0, 1]])
    scan = np.zeros((8, 9, 10), np.uint8)
    scan[:3, :, 4:] = 200
    nibabel.save(nibabel.Nifti1Image(scan, affine), tmp_path / "scan.nii")
    volume = nl.Volume.open(tmp_path / "scan.nii")
    volume.refine(volume.finest.array(), volume.finest).save(tmp_path / "out.nii")
    saved = nibabel.load(tmp_path / "out.nii")
    assert np.array_equal(saved.dataobj, scan)
    assert saved.affine == pytest.approx(affine, abs=1e-5)
    stretched = nl.Volume.open(tmp_path / "scan.nii", spacing=(4, 1, 1))
    assert stretched.finest.spacing == pytest.approx((4, 1, 1))


def test_refine_rejects_level_of_other_volume(phantom_2d):
    level = phantom_2d.make_volume().reduced(10_000)
    with pytest.raises(ValueError, match="not one of this Volume's"):
        nl.Volume(np.zeros((50, 50))).refine(np.ones(level.shape), level)


def test_gather_seeds_bounds_memory_for_dense_seeds_and_large_shards():
    volume = nl.Volume(np.broadcast_to(np.uint8(0), (256,) * 3))
    sharded = zarr.create_array(
        {}, shape=volume.shape, dtype="u4", chunks=(64,) * 3, shards=volume.shape
    )
    sharded[200, 3, 70] = 9
    tracemalloc.start()
    try:
        actual = gather_seeds("seeds", sharded, volume, "12MB")
        with pytest.raises(ValueError, match="strokes rather than"):
            gather_seeds("seeds", np.broadcast_to(1, volume.shape), volume, "12MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (actual.coordinates.tolist(), actual.ids.tolist()) == ([[200, 3, 70]], [9])
    assert peak < 12e6


def test_patch_sample_of_thin_slab_is_bounded():
    box = make_full_slices((8, 300_000, 300_000))
    stride = calibration.select_patch_stride(box, 10**6)
    assert 10**5 < calibration.count_patch_pixels(box, stride) <= 2 * 10**6


@pytest.mark.parametrize("wrap", [zarr.array, nl.Volume])
def test_seeds_disambiguate_grayscale_volume_from_rgb(wrap):
    truth = np.ones((200, 190, 3), np.uint8)
    truth[50:] = 2
    seeds = np.zeros_like(truth)
    seeds[[0, -1], 9, 1] = 1, 2
    actual = nl.dirichlet(wrap(truth * 100), seeds, memory_limit="6.5MB")
    assert actual.route == "hierarchical"
    assert np.array_equal(actual.labels.compute(), truth)


def test_volume_rejects_unknown_dask_shape():
    image = dask.array.ones(9)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        nl.Volume(image[image > 0])


def test_byte_order_does_not_change_labels(phantom_2d):
    volumes = [nl.Volume(zarr.array(phantom_2d.image.astype(dtype))) for dtype in ("<u2", ">u2")]
    assert np.array_equal(
        *(phantom_2d.run_dirichlet(volume).labels.compute() for volume in volumes)
    )
