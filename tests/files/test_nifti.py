"""NIfTI files, checked against nibabel's own reading of them."""

import gzip
from dataclasses import replace
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import read_image, write_labels


def rotate_affine(affine, degrees):
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()) @ affine


AXIAL = from_matvec(np.diag([0.8, 1.1, 3.0]), [-40, 7, 12])
SAGITTAL = from_matvec(np.array([[0, 0, 3.0], [-0.8, 0, 0], [0, -1.1, 0]]), [5, 60, -9])
AFFINES = {
    "axial": AXIAL,
    "flipped": AXIAL @ np.diag([-1, 1, -1, 1]),
    "sagittal": SAGITTAL,
    "tilted by 1°": rotate_affine(AXIAL, [1, 0, 0]),
    "oblique sagittal": rotate_affine(SAGITTAL, [12, -7, 9]),
    "gantry tilt": AXIAL @ from_matvec(np.array([[1, 0, 0], [0, 1, 0.5], [0, 0, 1]])),
}
parametrize_affines = pytest.mark.parametrize("affine", AFFINES.values(), ids=AFFINES)


def make_unique_voxels(shape=(5, 6, 7)):
    """Give each voxel a unique value, so that it can be traced through any reorientation."""
    return np.arange(1, np.prod(shape) + 1, dtype=np.int16).reshape(shape)


def read_world_positions(path):
    """Map each value in the file to its world position, using only nibabel."""
    image = nib.load(path)
    data = np.asarray(image.dataobj)
    return {data[index]: apply_affine(image.affine, index) for index in np.ndindex(data.shape)}


@pytest.fixture
def round_trip(tmp_path):
    def save_and_read(image, name="scan.nii.gz"):
        nib.save(image, tmp_path / name)
        return read_image(tmp_path / name)

    return save_and_read


def test_read_nifti_gives_one_view_for_all_48_orientations(round_trip):
    image = nib.Nifti1Image(make_unique_voxels(), AXIAL)
    for order, flips in product(permutations(range(3)), product([1, -1], repeat=3)):
        scan = round_trip(image.as_reoriented(np.column_stack([order, flips])), "scan.nii")
        # RAS voxels seen radiologically: superior, anterior and the patient's right come first.
        np.testing.assert_array_equal(scan.data, make_unique_voxels().T[::-1, ::-1, ::-1])
        np.testing.assert_allclose(scan.geometry.scale, (3, 1.1, 0.8), rtol=1e-6)
        np.testing.assert_allclose(scan.geometry.translate, (-30, -12.5, 36.8), rtol=1e-6)
        assert scan.geometry.axis_labels == ("S→I", "A→P", "R→L")


@parametrize_affines
def test_read_nifti_geometry_has_no_rotation_or_flip(round_trip, affine):
    scan = round_trip(nib.Nifti1Image(make_unique_voxels(), affine))
    np.testing.assert_array_equal(scan.geometry.data_to_world[:3, :3], np.diag(scan.geometry.scale))
    assert min(scan.geometry.scale) > 0
    np.testing.assert_allclose(scan.nifti.get_best_affine(), affine, atol=1e-5)


@parametrize_affines
@pytest.mark.parametrize("image_class", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize(
    "shape", [(5, 6), (5, 6, 1), (1, 6, 7), (5, 6, 7), (5, 6, 7, 1), (5, 6, 1, 3), (5, 6, 7, 2)]
)
def test_write_nifti_keeps_grid_axis_order_and_affine(
    round_trip, tmp_path, affine, image_class, shape
):
    scan = round_trip(image_class(make_unique_voxels(shape), affine))
    assert scan.data.ndim == scan.geometry.ndim == sum(length > 1 for length in shape)
    write_labels(tmp_path / "out.nii", scan.data, scan.geometry, scan.nifti)
    source, mask = nib.load(tmp_path / "scan.nii.gz"), nib.load(tmp_path / "out.nii")
    assert type(mask) is image_class
    np.testing.assert_array_equal(mask.dataobj, make_unique_voxels(shape))
    np.testing.assert_array_equal(mask.affine, source.affine)
    reopened = read_image(tmp_path / "out.nii")
    assert reopened.is_labels
    assert reopened.geometry == scan.geometry


@parametrize_affines
def test_write_nifti_keeps_world_positions_of_crop(round_trip, tmp_path, affine):
    scan = round_trip(nib.Nifti1Image(make_unique_voxels(), affine))
    corner = apply_affine(scan.geometry.data_to_world, (1, 2, 1))
    crop = scan.data[1:3, 2:5, 1:5]
    write_labels(tmp_path / "out.nii", crop, replace(scan.geometry, translate=corner), scan.nifti)
    expected = read_world_positions(tmp_path / "scan.nii.gz")
    for value, position in read_world_positions(tmp_path / "out.nii").items():
        np.testing.assert_allclose(position, expected[value], atol=1e-4)
    reopened = read_image(tmp_path / "out.nii")
    np.testing.assert_array_equal(reopened.data, crop)
    np.testing.assert_allclose(reopened.geometry.translate, corner, atol=1e-4)


def test_write_nifti_shifts_qform_and_sform_separately(round_trip, tmp_path):
    image = nib.Nifti1Image(make_unique_voxels(), None)
    image.set_sform(rotate_affine(AXIAL, [5, 0, 0]), "mni")
    image.set_qform(AXIAL, "scanner")
    scan = round_trip(image)
    corner = apply_affine(scan.geometry.data_to_world, (0, 0, 0))
    write_labels(
        tmp_path / "out.nii", scan.data[:-2], replace(scan.geometry, translate=corner), scan.nifti
    )
    header = nib.load(tmp_path / "out.nii").header
    assert (header["sform_code"], header["qform_code"]) == (4, 1)
    two_slices_up = from_matvec(np.eye(3), [0, 0, 2])
    np.testing.assert_allclose(header.get_qform(), AXIAL @ two_slices_up, atol=1e-4)
    np.testing.assert_allclose(header.get_sform(), image.get_sform() @ two_slices_up, atol=1e-4)


def test_read_nifti_uses_qform_without_sform(round_trip):
    image = nib.Nifti1Image(make_unique_voxels(), None)
    image.set_qform(SAGITTAL, "scanner")
    assert round_trip(image).data.shape == (6, 5, 7)


def test_read_nifti_has_no_anatomical_axes_without_affine(round_trip, tmp_path):
    scan = round_trip(nib.Nifti1Image(make_unique_voxels(), None))
    assert scan.geometry.axis_labels == ("z", "y", "x")
    write_labels(tmp_path / "out.nii", scan.data, scan.geometry, scan.nifti)
    mask = nib.load(tmp_path / "out.nii")
    np.testing.assert_array_equal(mask.dataobj, make_unique_voxels())
    assert mask.header["sform_code"] == mask.header["qform_code"] == 0


def test_write_nifti_saves_edited_voxel_size_with_warning(round_trip, tmp_path):
    scan = round_trip(nib.Nifti1Image(make_unique_voxels(), AFFINES["oblique sagittal"]))
    edited = scan.geometry.with_spacing((2, 4, 5))
    with pytest.warns(UserWarning, match="another voxel size"):
        write_labels(tmp_path / "out.nii", scan.data, edited, scan.nifti)
    mask = nib.load(tmp_path / "out.nii")
    np.testing.assert_array_equal(mask.dataobj, make_unique_voxels())
    np.testing.assert_allclose(mask.header.get_zooms(), (4, 2, 5), rtol=1e-6)
    directions = scan.nifti.get_best_affine()[:3, :3] / (0.8, 1.1, 3)
    np.testing.assert_allclose(mask.affine[:3, :3] / (4, 2, 5), directions, atol=1e-6)
    reopened = read_image(tmp_path / "out.nii").geometry
    np.testing.assert_allclose(reopened.data_to_world, edited.data_to_world, atol=1e-4)


def test_nifti_scaling_applies_to_big_endian_scan_only(round_trip, tmp_path):
    image = nib.Nifti1Image(
        make_unique_voxels(), AXIAL, nib.Nifti1Header(endianness=">"), dtype=np.int16
    )
    image.header.set_slope_inter(0.5, -1024)
    scan = round_trip(image)
    assert scan.data.dtype == np.float32
    np.testing.assert_array_equal(np.sort(scan.data, None), make_unique_voxels().ravel() / 2 - 1024)
    write_labels(tmp_path / "out.nii", (scan.data > -1000) * 70_000, scan.geometry, scan.nifti)
    np.testing.assert_array_equal(
        nib.load(tmp_path / "out.nii").dataobj, (make_unique_voxels() > 48) * 70_000
    )


def test_read_nifti_puts_time_first_and_one_frame_saves_as_volume(round_trip, tmp_path):
    image = nib.Nifti1Image(make_unique_voxels((5, 6, 7, 2)), SAGITTAL)
    image.header.set_xyzt_units("micron", "msec")
    image.header["pixdim"][4] = 40
    scan = round_trip(image)
    assert scan.geometry.units == ("millisecond", *["micrometer"] * 3)
    assert (scan.geometry.axis_labels[0], scan.geometry.scale[0]) == ("t", 40)
    write_labels(tmp_path / "out.nii", scan.data[1], scan.geometry.drop_axes(0), scan.nifti)
    np.testing.assert_array_equal(nib.load(tmp_path / "out.nii").dataobj, image.dataobj[..., 1])


def test_read_nifti_opens_rgb(round_trip):
    voxels = np.zeros((5, 6, 7), [("R", "u1"), ("G", "u1"), ("B", "u1")])
    voxels["G"] = 9
    scan = round_trip(nib.Nifti1Image(voxels, AXIAL))
    assert scan.rgb
    np.testing.assert_array_equal(scan.data, np.broadcast_to([0, 9, 0], (7, 6, 5, 3)))


@pytest.mark.parametrize("shape", [(5, 6), (5, 6, 7), (2, 5, 6, 7)])
@pytest.mark.parametrize("unit", ["pixel", "micrometer", "nanometer"])
def test_write_nifti_without_scan_round_trips_geometry(tmp_path, shape, unit):
    steps = np.array([1, 2.0, 0.5, 0.25])[-len(shape) :]
    units = ["pixel", unit, unit, unit][-len(shape) :]
    geometry = Geometry.from_components(
        len(shape), scale=steps, translate=8 * (steps - 1), units=units
    )
    with pytest.warns(UserWarning, match="no anatomical orientation"):
        write_labels(tmp_path / "out.nii.gz", make_unique_voxels(shape), geometry)
    np.testing.assert_array_equal(
        nib.load(tmp_path / "out.nii.gz").dataobj, make_unique_voxels(shape).T
    )
    reopened = read_image(tmp_path / "out.nii.gz")
    np.testing.assert_array_equal(reopened.data, make_unique_voxels(shape))
    assert reopened.geometry.axis_labels[-1] == "x"
    assert (reopened.geometry.units[-1] == "pixel") == (unit == "pixel")
    np.testing.assert_allclose(
        reopened.geometry.get_data_to_world(units), geometry.data_to_world, atol=1e-5
    )


def test_write_nifti_rejects_labels_without_usable_scan(round_trip, tmp_path):
    scan = round_trip(nib.Nifti1Image(make_unique_voxels(), SAGITTAL))
    with pytest.raises(ValueError, match="Open the scan again"):
        write_labels(tmp_path / "out.nii", scan.data, scan.geometry)
    with pytest.raises(ValueError, match="slice index is unknown"):
        write_labels(tmp_path / "out.nii", scan.data[0], scan.geometry.drop_axes(0), scan.nifti)


def test_read_nifti_rejects_oversized_header(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((30_000,) * 3)
    (tmp_path / "scan.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    with pytest.raises(ValueError, match="its header declares"):
        read_image(tmp_path / "scan.nii.gz")


def test_read_nifti_rejects_singular_affine(round_trip):
    image = nib.Nifti1Image(make_unique_voxels(), None)
    image.header.set_sform(np.diag([1, 1, 0, 1]), "scanner")
    with pytest.raises(ValueError, match="singular"):
        round_trip(image)


def test_write_nifti_drops_header_extensions(round_trip, tmp_path):
    image = nib.Nifti1Image(make_unique_voxels(), AXIAL)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a patient's name"))
    scan = round_trip(image)
    write_labels(tmp_path / "out.nii", scan.data, scan.geometry, scan.nifti)
    assert b"patient" not in (tmp_path / "out.nii").read_bytes()
    assert len(scan.nifti.extensions) == 1
    np.testing.assert_array_equal(nib.load(tmp_path / "out.nii").dataobj, make_unique_voxels())


def test_read_nifti_treats_zero_offset_as_end_of_header(round_trip, tmp_path):
    expected = round_trip(nib.Nifti1Image(make_unique_voxels(), AXIAL), "scan.nii").data
    content = bytearray((tmp_path / "scan.nii").read_bytes())
    content[108:112] = bytes(4)
    (tmp_path / "scan.nii").write_bytes(content)
    np.testing.assert_array_equal(read_image(tmp_path / "scan.nii").data, expected)
