"""NIfTI scans, reoriented to the radiological view on reading and back on writing.

napari paints and renders incorrectly through a rotated affine, so a scan is never resampled or
given its true affine. Its axes are only permuted and flipped to the nearest anatomical axes, and
its header is kept with it.
"""

import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel import orientations
from nibabel.nifti1 import Nifti1Header, Nifti1Image
from nibabel.nifti2 import Nifti2Header, Nifti2Image
from nibabel.openers import ImageOpener

from ..core.array_types import Float64Array
from ..core.geometry import Geometry
from ..core.slices import Shape
from . import memory_mapping
from .stored import Stored

# Slices run inferior, rows posterior, and columns to the patient's left. The head is then up in
# coronal and sagittal views, and the 3-D view is not mirrored.
_ANATOMICAL_AXES = ("S→I", "A→P", "R→L")
_VIEW_ORIENTATION = orientations.axcodes2ornt(("I", "P", "L"))

_LENGTH_UNITS = {1: "meter", 2: "millimeter", 3: "micrometer"}  # by NIfTI unit code
_TIME_UNITS = {8: "second", 16: "millisecond", 24: "microsecond"}
_LENGTH_UNIT_BITS, _TIME_UNIT_BITS = 0b111, 0b111000
_LABEL_INTENT = 1002
_NO_ANATOMY_DESCRIPTION = b"napari labels, no anatomical orientation"
_MAX_GZIP_RATIO = 1032
_READ_BLOCK_BYTES = 2**24


class RadiologicalView:
    """The mapping between a scan's file axes and the viewer's (volumes…, slices, rows, columns).

    One spatial axis of length 1 is dropped, so that a single slice faces the viewer.
    """

    def __init__(self, header: Nifti1Header) -> None:
        self.header = header
        self.affine: Float64Array = header.get_best_affine()
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise ValueError("its affine is singular or not finite")
        self.file_shape: Shape = (*header.get_data_shape(), 1, 1)[:3]
        self.file_orientation = orientations.io_orientation(self.affine)
        self.transform = orientations.ornt_transform(self.file_orientation, _VIEW_ORIENTATION)
        view_shape = np.take(self.file_shape, np.argsort(self.transform[:, 0])).tolist()
        self.dropped_axes = [view_shape.index(1)] if 1 in view_shape else []
        self.visible_axes = [axis for axis in range(3) if axis not in self.dropped_axes]
        self.volumes_shape = tuple(size for size in header.get_data_shape()[:2:-1] if size > 1)

    def compute_view_to_file(self, file_shape: Shape) -> Float64Array:
        """Return the matrix from (slice, row, column) to the indices of a file of `file_shape`."""
        return np.asarray(orientations.inv_ornt_aff(self.transform, file_shape), float)

    @property
    def spatial_geometry(self) -> Geometry:
        """The geometry of the visible axes. An oblique scan gets a frame that is tilted with it."""
        view_to_ras = self.affine @ self.compute_view_to_file(self.file_shape)
        scale = np.linalg.norm(view_to_ras[:3, :3], axis=0)
        translate = np.linalg.solve(view_to_ras[:3, :3] / scale, view_to_ras[:3, 3])
        is_scan = self.header["descrip"] != _NO_ANATOMY_DESCRIPTION
        is_oriented = is_scan and (self.header["sform_code"] or self.header["qform_code"])
        unit_code = int(self.header["xyzt_units"]) & _LENGTH_UNIT_BITS
        unit = _LENGTH_UNITS.get(unit_code, "millimeter" if is_scan else "pixel")
        return Geometry.from_components(
            3,
            scale=scale,
            translate=translate,
            units=[unit] * 3,
            axis_labels=_ANATOMICAL_AXES if is_oriented else "zyx",
        ).drop_axes(*self.dropped_axes)

    @property
    def geometry(self) -> Geometry:
        """The geometry of the axes that index volumes, followed by `spatial_geometry`."""
        geometry = self.spatial_geometry
        if self.volumes_shape and self.header.get_data_shape()[3] > 1:
            geometry = geometry.insert_axis(0, "t")
            step = float(self.header["pixdim"][4])
            unit = _TIME_UNITS.get(int(self.header["xyzt_units"]) & _TIME_UNIT_BITS)
            if step > 0 and unit:
                scale, units = (step, *geometry.scale[1:]), (unit, *geometry.units[1:])
                geometry = replace(geometry, scale=scale, units=units)
        while geometry.ndim < len(self.volumes_shape) + len(self.visible_axes):
            geometry = geometry.insert_axis(0, "")
        return geometry

    def reorient_to_view(self, data: Any) -> Any:
        """Reorient a NumPy or dask array with axes (volumes…, k, j, i[, colors])."""
        count = len(self.volumes_shape)
        spatial_axes = count + 2 - np.arange(3)
        data = np.flip(data, tuple(spatial_axes[self.transform[:, 1] < 0].tolist()))
        permutation = spatial_axes[np.argsort(self.transform[:, 0])].tolist()
        data = data.transpose(*range(count), *permutation, *range(count + 3, data.ndim))
        return data.squeeze(tuple(count + axis for axis in self.dropped_axes))

    def reorient_to_file(self, data: np.ndarray) -> np.ndarray:
        """Reorient the whole scan or any box in it to the axes (i, j, k, volumes…)."""
        count = data.ndim - len(self.visible_axes)
        data = np.expand_dims(data, tuple(count + axis for axis in self.dropped_axes))
        data = data.transpose(count, count + 1, count + 2, *reversed(range(count)))
        inverse = orientations.ornt_transform(_VIEW_ORIENTATION, self.file_orientation)
        return np.asarray(orientations.apply_orientation(data, inverse))


def read_nifti(path: Path) -> Stored:
    """Read a scan with scl_slope applied, positioned by its sform or else by its qform."""
    image: Any = nib.load(path)
    header, proxy = image.header, image.dataobj
    if not isinstance(image, Nifti1Image):
        raise ValueError(f"it holds a {type(image).__name__}, not a voxel grid")
    if min(image.shape, default=0) < 1:
        raise ValueError(f"its header declares the shape {image.shape}")
    view, dtype = RadiologicalView(header), header.get_data_dtype()
    # nibabel would use an offset of 0 literally, and return the header as voxels.
    offset = max(proxy.offset, header.single_vox_offset)
    shape = (*view.volumes_shape, *view.file_shape[::-1])
    data = view.reorient_to_view(_read_voxels(path, offset, shape, dtype))
    if isinstance(data, np.ndarray):
        data = np.ascontiguousarray(data, data.dtype.newbyteorder("="))
    rgb = bool(dtype.names)
    if not rgb and (proxy.slope, proxy.inter) != (1, 0):
        data = data.astype(np.result_type(data.dtype, np.float32)) * proxy.slope + proxy.inter
    if data.dtype.kind == "c":
        warnings.warn(f"{path.name} is complex, and its magnitude is shown.", stacklevel=2)
        data = np.abs(data)
    is_labels = bool(header["intent_code"] == _LABEL_INTENT)
    return Stored(data, view.geometry, is_labels, rgb, nifti=header)


def _read_voxels(path: Path, offset: int, shape: Shape, dtype: np.dtype) -> Any:
    """Read or map the voxels in file order. Memory is touched only as far as the file fills it."""
    byte_count, is_gzipped = math.prod(shape) * dtype.itemsize, path.suffix.lower() == ".gz"
    truncation_message = f"it does not hold the {shape[::-1]} voxels that its header declares"
    if offset + byte_count > path.stat().st_size * (_MAX_GZIP_RATIO if is_gzipped else 1):
        raise ValueError(truncation_message)
    color_shape, dtype = ((len(dtype.names),), np.dtype(np.uint8)) if dtype.names else ((), dtype)
    if not is_gzipped and byte_count > memory_mapping.MAX_EAGER_BYTES:
        plane_bytes = byte_count // math.prod(shape[:-2])
        offsets = np.arange(offset, offset + byte_count, plane_bytes).reshape(shape[:-2])
        return memory_mapping.map_planes(path, offsets, shape[-2:] + color_shape, dtype)
    memory_mapping.check_fits_in_memory(shape + color_shape, dtype)
    buffer = np.empty(byte_count, np.uint8)
    with ImageOpener(str(path)) as file:
        file.seek(offset)
        for start in range(0, byte_count, _READ_BLOCK_BYTES):
            block = buffer[start : start + _READ_BLOCK_BYTES].data
            if file.readinto(block) != len(block):
                raise ValueError(truncation_message)
        # gzip verifies its checksum only at the end of the stream.
        if len(file.read(_READ_BLOCK_BYTES)) == _READ_BLOCK_BYTES:
            raise ValueError(f"it holds far more than the {shape[::-1]} voxels of its header")
    return buffer.view(dtype).reshape(shape + color_shape)


def write_nifti(path: Path, stored: Stored) -> None:
    """Write in the scan's axis order, and with the scan's affine unless the data was moved."""
    view = RadiologicalView(_create_header(stored) if stored.nifti is None else stored.nifti)
    volume_axis_count = stored.data.ndim - len(view.visible_axes)
    if volume_axis_count < 0:
        raise ValueError(
            "These labels are 2-D and their scan is 3-D, so their slice index is unknown. "
            "Draw on a 3-D layer, or save them as TIFF."
        )
    data = view.reorient_to_file(stored.data)
    spatial_geometry = stored.geometry.drop_axes(*range(volume_axis_count))
    output_to_scan = _compute_output_to_scan(view, spatial_geometry, data.shape[:3])

    header = view.header.copy()
    del header.extensions[:]  # they describe the scan, and may identify the patient
    if not np.allclose(output_to_scan, np.eye(4), rtol=0, atol=1e-6):
        _transform_affines(header, output_to_scan)
    if stored.nifti is not None and not np.allclose(output_to_scan[:3, :3], np.eye(3), atol=1e-4):
        warnings.warn(
            "The labels are saved with another voxel size or rotation than the scan's file has. "
            "Other programs will overlay them only on a scan with the same change.",
            stacklevel=2,
        )
    scan_shape = view.header.get_data_shape()
    if data.shape[:3] == view.file_shape and data.size == math.prod(scan_shape):
        data = data.reshape(scan_shape, order="F")
    header.set_data_dtype(data.dtype)
    header.set_intent("label" if stored.is_labels else "none")
    header["cal_min"] = header["cal_max"] = 0
    if header["descrip"] != _NO_ANATOMY_DESCRIPTION:
        header["descrip"] = b""
    image_class: Any = Nifti2Image if isinstance(header, Nifti2Header) else Nifti1Image
    image_class(data, None, header).to_filename(path)


def _compute_output_to_scan(
    view: RadiologicalView, geometry: Geometry, output_shape: Shape
) -> Float64Array:
    """Return the matrix from the voxel indices of the output file to those of the scan's file."""
    scan_geometry, axes = view.spatial_geometry, [*view.visible_axes, 3]
    output_view_to_scan_view = np.eye(4)
    output_view_to_scan_view[np.ix_(axes, axes)] = np.linalg.solve(
        scan_geometry.data_to_world, geometry.get_data_to_world(scan_geometry.units)
    )
    output_to_view = np.linalg.inv(view.compute_view_to_file(output_shape))
    return view.compute_view_to_file(view.file_shape) @ output_view_to_scan_view @ output_to_view


def _transform_affines(header: Nifti1Header, matrix: Float64Array) -> None:
    """Apply `matrix` to the qform and the sform, each in its own coordinate system."""
    best_affine = header.get_best_affine() @ matrix
    qform, code = header.get_qform(coded=True)
    header.set_qform(qform @ matrix if code else best_affine, code)  # also sets the voxel size
    header.set_sform(best_affine, int(header["sform_code"]) or code or "aligned")


def _create_header(stored: Stored) -> Nifti1Header:
    """Create a header whose i, j and k are columns, rows and slices, for data with no scan."""
    if set(_ANATOMICAL_AXES) & set(stored.geometry.axis_labels):
        raise ValueError(
            "These labels were drawn on a NIfTI scan, and cannot be saved in its orientation "
            "without its header. Open the scan again, or save them as TIFF."
        )
    warnings.warn(
        "These labels are not on a NIfTI scan opened with the Laplacian reader. The file has "
        "their voxel size and position, but no anatomical orientation.",
        stacklevel=2,
    )
    header = Nifti1Header() if max(stored.data.shape) < 2**15 else Nifti2Header()
    # Sizes of at least 2 keep `RadiologicalView` from dropping the axis of a one-slice stack.
    header.set_data_shape([max(size, 2) for size in stored.data.shape[::-1][:3]])
    header.set_sform(np.diag([-1.0, -1.0, -1.0, 1.0]), "aligned")
    header.set_qform(header.get_sform(), "aligned")
    nifti_units = {"pixel": "unknown", "millimeter": "mm", "centimeter": "mm", "meter": "meter"}
    header.set_xyzt_units(nifti_units.get(stored.geometry.units[-1], "micron"))
    header["descrip"] = _NO_ANATOMY_DESCRIPTION
    return header
