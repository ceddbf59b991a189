"""Select a file's format by its extension, and apply the checks that all formats share.

Each format's module is imported on first use, because its libraries are slow to import.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from json import JSONDecodeError
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.atomic_write import write_atomically
from ..core.chunks import find_occupied_blocks
from ..core.geometry import Geometry
from ..core.progress import Progress, ignore_progress
from .memory_mapping import fits_in_memory
from .ome_zarr.groups import is_label_group, is_zarr_group
from .stored import Stored, UnsupportedFileError

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Header

_MAX_EAGER_ZARR_LABEL_BYTES = 2**29
_MAX_IN_MEMORY_WRITE_BYTES = 2**30  # for a lazy array, in a format that is not written by blocks


class FileFormat(StrEnum):
    NIFTI = "NIfTI"
    TIFF = "TIFF"
    OME_ZARR = "OME-Zarr"
    PNG = "PNG"
    JPEG = "JPEG"


# The first match counts, so compound extensions come first.
_FORMATS_BY_EXTENSION = {
    **dict.fromkeys([".nii.gz", ".nii"], FileFormat.NIFTI),
    **dict.fromkeys([".ome.tiff", ".ome.tif", ".tiff", ".tif"], FileFormat.TIFF),
    **dict.fromkeys([".ome.zarr", ".zarr"], FileFormat.OME_ZARR),
    ".png": FileFormat.PNG,
    **dict.fromkeys([".jpeg", ".jpg"], FileFormat.JPEG),
}


def split_extension(path: str | Path) -> tuple[str, str]:
    """Return the stem and the lowercase image extension, which is "" if it is not supported."""
    name = Path(path).name
    extension = next(filter(name.lower().endswith, _FORMATS_BY_EXTENSION), "")
    return name[: len(name) - len(extension)], extension


def read_image(path: str | Path, *, as_labels: bool = False) -> Stored:
    """Read an image or labels, with their geometry.

    Parameters
    ----------
    path : str or Path
        A NIfTI, TIFF, PNG or JPEG file, or an OME-Zarr directory.
    as_labels : bool
        Read the file as labels even if it does not declare itself so. A palette PNG then gives its
        indices. This has no effect on fractional values, RGB images or multichannel images.

    Returns
    -------
    Stored
        The data is lazy for OME-Zarr images and for uncompressed images over 1 GiB.

    Raises
    ------
    OSError
        If the file does not exist or is not readable.
    ValueError
        If the file is damaged, has an unsupported format or does not fit in memory.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "ramp.tif"
    >>> geometry = Geometry.from_components(2, scale=(4, 1))
    >>> write_image(path, Stored(np.arange(6.0).reshape(2, 3), geometry))
    >>> stored = read_image(path)
    >>> stored.data.shape, stored.geometry.spacing, stored.is_labels
    ((2, 3), (4.0, 1.0), False)
    """
    path = Path(path)
    if not path.is_dir():
        path.open("rb").close()  # raises OSError here, before it could be reported as damage
    file_format = FileFormat.OME_ZARR if is_zarr_group(path) else _get_format(path)
    try:
        if path.is_file() and not path.stat().st_size:
            raise ValueError("it is empty")
        stored = _read_format(path, file_format, as_labels)
        if stored.data.dtype.kind not in "buif" or not stored.data.size:
            raise ValueError(
                f"it holds no real numbers (dtype {stored.data.dtype}, shape {stored.data.shape})"
            )
        return _resolve_labels(stored, file_format, stored.is_labels or as_labels)
    except MemoryError as error:
        raise ValueError(
            f"{path.name} is too large for the memory ({error}). If its size is correct, save it "
            "as OME-Zarr, or as one uncompressed TIFF or NIfTI file, which are read lazily."
        ) from error
    except UnsupportedFileError as error:
        raise ValueError(f"{path.name} cannot be opened. {error}") from error
    except Exception as error:  # decoders raise many exception types on damaged bytes
        raise ValueError(
            f"{path.name} cannot be read as {file_format}: {_describe_cause(error)}. "
            "If it is incomplete or of another format, copy or export it again."
        ) from error


def _read_format(path: Path, file_format: FileFormat, as_labels: bool) -> Stored:
    match file_format:
        case FileFormat.NIFTI:
            from .nifti import read_nifti

            return read_nifti(path)
        case FileFormat.TIFF:
            from .tiff import read_tiff

            return read_tiff(path)
        case FileFormat.OME_ZARR:
            from .ome_zarr.reading import read_ome_zarr

            return read_ome_zarr(path, as_labels)
        case FileFormat.PNG | FileFormat.JPEG:
            from .png_jpeg import read_png_or_jpeg

            return read_png_or_jpeg(path, as_labels)


def _describe_cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"its metadata lacks {error}"
    if isinstance(error, JSONDecodeError):
        return f"its metadata is damaged ({error})"
    return str(error).rstrip(".") or repr(error)


def _resolve_labels(stored: Stored, file_format: FileFormat, is_declared: bool) -> Stored:
    """Set `is_labels`, and load labels that fit in memory, because napari cannot paint lazy ones.

    Undeclared labels are recognized only as napari's own writer saves them, in integers of 32 bits
    or more, and only if they are piecewise constant.
    """
    data = stored.data
    has_label_dtype = data.dtype.kind in "ui" and data.dtype.itemsize >= 4
    if stored.rgb or stored.channels or not (is_declared or has_label_dtype):
        return replace(stored, is_labels=False)
    if file_format is FileFormat.OME_ZARR:
        should_load = is_declared and data.nbytes <= _MAX_EAGER_ZARR_LABEL_BYTES
    else:
        should_load = isinstance(data, np.ndarray) or fits_in_memory(data.nbytes)
    if not should_load:
        return replace(stored, is_labels=is_declared and data.dtype.kind != "f")
    data = _load_blocks(data)
    is_labels = _is_integer_valued(data) if is_declared else _is_piecewise_constant(data)
    data = _downcast_labels(data) if is_labels else data
    return replace(stored, data=data, is_labels=is_labels, coarser=())


def _is_integer_valued(data: np.ndarray) -> bool:
    return data.dtype.kind != "f" or bool((np.isfinite(data) & (data == np.rint(data))).all())


def _is_piecewise_constant(data: np.ndarray) -> bool:
    """Return whether no value is negative and most nonzero values equal their predecessor."""
    flat = data.ravel()
    repeat_count = np.count_nonzero((flat[1:] == flat[:-1]) & (flat[1:] != 0))
    return bool(flat.min() >= 0 and 2 * repeat_count >= np.count_nonzero(flat))


def write_labels(
    path: str | Path,
    labels: Any,
    geometry: Geometry,
    nifti: Nifti1Header | None = None,
    *,
    coarser: Sequence[Any] = (),
    factors: Sequence[Sequence[int]] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Save labels atomically, in the format of the extension of `path`.

    Parameters
    ----------
    path : str or Path
        A NIfTI, TIFF, PNG or OME-Zarr path.
    labels : array of int or bool, with 2 to 5 axes
        OME-Zarr accepts dask and zarr arrays of any size; the other formats up to 1 GiB.
    geometry : Geometry
        The world coordinates of `labels`.
    nifti : nibabel.Nifti1Header, optional
        The header of the scan that the labels are aligned with, as returned by `read_image`.
    coarser : sequence of arrays
        The remaining levels of a pyramid. Only OME-Zarr stores them.
    factors : sequence of sequence of int, shape (len(coarser), labels.ndim)
        The downsampling factors of each coarser level. By default they are derived from the shapes.
    overwrite : bool
        Whether to replace an existing file, or an existing OME-Zarr of labels.
    progress : callable, optional
        Called as ``progress(stage, fraction)``. It may raise to cancel.

    Raises
    ------
    TypeError
        If `labels` is not an integer or boolean array.
    ValueError
        If the shapes are inconsistent, or the format cannot store `labels`.
    FileExistsError
        If `path` exists and cannot be replaced.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "labels.png"
    >>> write_labels(path, [[0, 1], [2, 2]], Geometry.from_components(2))
    >>> read_image(path).is_labels
    True
    """
    labels = labels if hasattr(labels, "chunks") else np.asarray(labels)
    if labels.dtype.kind not in "bui":
        raise TypeError(f"labels must be integers, not {labels.dtype}. Convert them first.")
    if labels.ndim != geometry.ndim or not 2 <= labels.ndim <= 5 or not labels.size:
        raise ValueError(
            "labels must have 2 to 5 axes, none empty, and as many as geometry "
            f"({geometry.ndim}), but their shape is {labels.shape}."
        )
    if factors and np.shape(factors) != (expected := (len(coarser), labels.ndim)):
        raise ValueError(f"factors must have shape {expected}, not {np.shape(factors)}.")
    stored = Stored(labels, geometry, is_labels=True, nifti=nifti, coarser=coarser, factors=factors)
    write_image(path, stored, overwrite=overwrite, progress=progress)


def write_image(
    path: str | Path, stored: Stored, *, overwrite: bool = False, progress: Progress | None = None
) -> None:
    """Save a single-channel or RGB image atomically, in the format of the extension of `path`.

    Parameters
    ----------
    path : str or Path
        A NIfTI, TIFF, PNG or OME-Zarr path.
    stored : Stored
        The pixels and their geometry.
    overwrite : bool
        Whether to replace an existing file, or an existing OME-Zarr of labels.
    progress : callable, optional
        Called as ``progress(stage, fraction)``. It may raise to cancel.

    Raises
    ------
    ValueError
        If the format cannot store the data.
    FileExistsError
        If `path` exists and cannot be replaced.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "ones.tif"
    >>> write_image(path, Stored(np.ones((2, 3), np.float32), Geometry.from_components(2)))
    >>> read_image(path).data.dtype
    dtype('float32')
    """
    path, progress = Path(path), progress or ignore_progress
    file_format = _get_format(path)
    if overwrite and path.is_dir() and not is_label_group(path):
        # A typo in a name must not delete an acquisition or an unrelated directory.
        raise FileExistsError(f"{path} is not an OME-Zarr label group. Choose another path.")
    with write_atomically(path, overwrite) as staged_path:
        data = stored.data
        if file_format is not FileFormat.OME_ZARR and not isinstance(data, np.ndarray):
            if data.nbytes > _MAX_IN_MEMORY_WRITE_BYTES:
                raise ValueError(
                    f"{file_format} is written from memory, which needs {data.nbytes / 1e9:.3g} "
                    "GB for this array. Save it as OME-Zarr (.ome.zarr), which has no size limit."
                )
            data = _load_blocks(data, progress)
        if stored.is_labels and isinstance(data, np.ndarray):  # lazy labels would have to be read
            data = _downcast_labels(data)
        _write_format(staged_path, file_format, replace(stored, data=data), progress)
        progress("Saving", 1)  # the last chance to cancel


def _write_format(path: Path, file_format: FileFormat, stored: Stored, progress: Progress) -> None:
    match file_format:
        case FileFormat.NIFTI:
            from .nifti import write_nifti

            write_nifti(path, stored)
        case FileFormat.TIFF:
            from .tiff import write_tiff

            write_tiff(path, stored, ome=split_extension(path)[1].startswith(".ome"))
        case FileFormat.OME_ZARR:
            from .ome_zarr.writing import write_ome_zarr

            write_ome_zarr(path, stored, progress)
        case FileFormat.PNG:
            from .png_jpeg import write_png

            write_png(path, stored)
        case FileFormat.JPEG:
            raise ValueError("JPEG is lossy and would change the values. Save as PNG or TIFF.")


def _get_format(path: Path) -> FileFormat:
    if extension := split_extension(path)[1]:
        return _FORMATS_BY_EXTENSION[extension]
    raise ValueError(f"path must end in {', '.join(_FORMATS_BY_EXTENSION)}, but is {path.name}.")


def _load_blocks(data: Any, progress: Progress = ignore_progress) -> np.ndarray:
    """Load a lazy array into memory, skipping the chunks that are not stored."""
    if isinstance(data, np.ndarray):
        return data
    array, blocks = np.zeros(data.shape, data.dtype), find_occupied_blocks(data)
    for index, block in enumerate(blocks):
        progress("Saving", index / len(blocks) / 2)
        array[block] = data[block]
    return array


def _downcast_labels(labels: np.ndarray) -> np.ndarray:
    """Cast to the smallest integer dtype that holds every id."""
    low, high = int(labels.min()), int(labels.max())
    return labels.astype(np.min_scalar_type(min(low, -high - 1) if low < 0 else high), copy=False)
