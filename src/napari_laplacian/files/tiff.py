"""TIFF files, with the voxel size in ImageJ or OME metadata.

Neither can store a rotation or mark pixels as labels, so written files also carry a geometry note
in a private tag. Fiji drops that tag when it saves, so the note cannot become stale.
"""

import json
import math
import warnings
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from ..core.geometry import Geometry
from ..core.units import normalize_unit_name
from . import memory_mapping
from .geometry_note import NOTE_NAME, apply_note, encode_note
from .stored import Stored, UnsupportedFileError, make_channel_names

_NOTE_TAG = 65300  # in the range that TIFF 6 reserves for private use
_MAX_OME_PLANES = 2**21  # tifffile lists every declared plane, whether it exists or not
_IMAGEJ_COUNT_KEYS = ("frames", "slices", "channels")
_OME_STEP_KEYS = {"T": "TimeIncrement"} | {axis: f"PhysicalSize{axis}" for axis in "ZYX"}

type AxisSteps = dict[str, tuple[float, str]]
"""The size and unit of one step along each of the axes T, Z, Y and X that has one."""


def read_tiff(path: Path) -> Stored:
    """Read the file's first image, at full resolution."""
    with tifffile.TiffFile(path) as file:
        _check_page_chain(file)
        if file.is_ome:
            steps, names, declared_size = _read_ome_metadata(file)
        else:
            steps, names, declared_size = _read_imagej_steps(file), [], _get_declared_size(file)
        series, page = file.series[0], file.pages.first
        if series.size < declared_size:  # tifffile falls back to the pages that it finds
            raise ValueError(f"some of its {declared_size:,} pixels are missing or damaged")
        data, axes = _read_pixels(series, path), series.axes
        if len(file.series) > 1:
            warnings.warn(
                f"{path.name} holds {len(file.series)} images, and only the first is opened.",
                stacklevel=2,
            )
        note = page.tags.valueof(_NOTE_TAG) if page.software == NOTE_NAME else None
        if stored := apply_note(data, note and json.loads(note)):
            return stored
        is_color = page.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)

    if rgb := is_color and "S" in axes:
        data, axes = np.moveaxis(data, axes.index("S"), -1), axes.replace("S", "")
    channels: tuple[str, ...] = ()
    if channel := next((axis for axis in "CS" if axis in axes), None):
        data, axes = np.moveaxis(data, axes.index(channel), 0), axes.replace(channel, "")
        channels = make_channel_names(names, len(data))
    return Stored(data, _build_geometry(axes, steps, path), rgb=rgb, channels=channels)


def _check_page_chain(file: tifffile.TiffFile) -> None:
    """Raise unless the linked list of pages ends in a null offset. tifffile only logs a break."""
    if not file.pages:
        raise ValueError("it holds no image")
    if file.is_scanimage:  # tifffile derives its pages from the file size instead
        return
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise ValueError(f"the pages after page {len(file.pages)} are missing or damaged")


def _get_declared_size(file: tifffile.TiffFile) -> int:
    """Return the first image's size according to ImageJ's or tifffile's metadata, or else 0."""
    if file.shaped_metadata:
        return int(math.prod(file.shaped_metadata[0]["shape"]))
    if metadata := file.imagej_metadata:
        plane_count: int = math.prod(metadata.get(key, 1) for key in _IMAGEJ_COUNT_KEYS)
        return plane_count * file.pages.first.imagelength * file.pages.first.imagewidth
    return 0


def _read_pixels(series: tifffile.TiffPageSeries, path: Path) -> Any:
    keyframe = series.keyframe
    pages: list[Any] = [keyframe] if series.dataoffset is not None else list(series)
    for page in pages:
        _check_page_data(page, path)
    if series.dataoffset and series.dataoffset + series.nbytes > keyframe.parent.filehandle.size:
        raise ValueError(f"it does not hold the {series.shape} pixels that it declares")
    if series.nbytes > memory_mapping.MAX_EAGER_BYTES and _is_mappable(series, pages):
        leading_shape = series.shape[: series.axes.index("Y")]
        plane_bytes = series.nbytes // math.prod(leading_shape)
        offsets_in_page = np.arange(0, series.nbytes // len(pages), plane_bytes)
        offsets = np.add.outer([page.dataoffsets[0] for page in pages], offsets_in_page)
        dtype = series.dtype.newbyteorder(keyframe.parent.byteorder)
        plane_shape = series.shape[len(leading_shape) :]
        return memory_mapping.map_planes(path, offsets.reshape(leading_shape), plane_shape, dtype)
    memory_mapping.check_fits_in_memory(series.shape, series.dtype)
    for distinct_keyframe in {id(page.keyframe): page.keyframe for page in pages}.values():
        _reject_short_segments(distinct_keyframe)
    return series.asarray()


class _FailingFillValue:
    """A fill value that raises when tifffile tests it in order to pad a segment."""

    def __bool__(self) -> bool:
        raise ValueError("a strip or tile decodes to fewer pixels than it declares")


def _reject_short_segments(keyframe: Any) -> None:
    """Make decoding strict. tifffile has no such mode, and checking sizes would decode twice."""
    decode, fill = keyframe.decode, {"_fillvalue": _FailingFillValue()}
    keyframe.decode = lambda data, index, **options: decode(data, index, **options | fill)


def _is_mappable(series: tifffile.TiffPageSeries, pages: list[Any]) -> bool:
    """Return whether all planes are stored uncompressed in one file."""
    is_raw = all(page.parent is series.parent and page.is_final for page in pages)
    return is_raw and not series.transform and "Y" in series.axes


def _check_page_data(page: Any, path: Path) -> None:
    """Raise if strips are absent or short. tifffile would fill them, or read past their end."""
    if page is None:
        raise ValueError("some of its planes are missing or damaged")
    keyframe, offsets, lengths = page.keyframe, page.dataoffsets, page.databytecounts
    is_uncompressed = keyframe.compression == 1 and not keyframe.is_subsampled and all(lengths)
    has_empty_segments = not (all(offsets) and all(lengths))
    if (
        not offsets
        or (not keyframe.is_contiguous and len(offsets) < math.prod(keyframe.chunked))
        or len(lengths) != len(offsets)
        or np.add(offsets, lengths).max() > page.parent.filehandle.size
        or (is_uncompressed and 8 * sum(lengths) < keyframe.size * np.min(keyframe.bitspersample))
        or (has_empty_segments and not keyframe.is_tiled)
    ):
        raise ValueError(f"a page does not hold the {keyframe.shape} pixels that it declares")
    if has_empty_segments:  # slide scanners omit tiles, but so does a crashed writer
        warnings.warn(f"{path.name} lacks some tiles, which are read as empty.", stacklevel=2)


def _read_ome_metadata(file: tifffile.TiffFile) -> tuple[AxisSteps, list[str | None], int]:
    """Return the first image's axis steps, channel names and declared size."""
    images = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image/{*}Pixels")
    if not images:
        raise UnsupportedFileError("It is one part of an OME-TIFF set. Open the set's first file.")
    if (plane_count := sum(_multiply_sizes(image, "ZCT") for image in images)) > _MAX_OME_PLANES:
        raise ValueError(f"it does not hold the {plane_count:,} planes that it declares")
    image = images[0]
    steps = {
        axis: (float(image.attrib[key]), image.get(f"{key}Unit", "s" if axis == "T" else "µm"))
        for axis, key in _OME_STEP_KEYS.items()
        if key in image.attrib
    }
    names = [channel.get("Name") for channel in image.iterfind("{*}Channel")]
    return steps, names, _multiply_sizes(image, "ZTYX")  # SizeC may or may not count RGB samples


def _multiply_sizes(image: ElementTree.Element, axes: str) -> int:
    return math.prod(int(image.get(f"Size{axis}", 1)) for axis in axes)


def _read_imagej_steps(file: tifffile.TiffFile) -> AxisSteps:
    """Read the steps. Without an ImageJ unit, resolution tags are a print setting and ignored."""
    metadata, steps = file.imagej_metadata or {}, {}
    if (unit := metadata.get("unit")) is not None:
        x_resolution, y_resolution = file.pages.first.resolution
        steps["X"] = (1 / (x_resolution or 1), unit)
        steps["Y"] = (1 / (y_resolution or 1), metadata.get("yunit", unit))
        steps["Z"] = (abs(metadata.get("spacing", 1.0)), metadata.get("zunit", unit))
    if "finterval" in metadata:
        steps["T"] = (metadata["finterval"], metadata.get("tunit", "s"))
    return steps


def _build_geometry(axes: str, steps: AxisSteps, path: Path) -> Geometry:
    steps = {
        # ImageJ accepts any text as a unit, and escapes µ and Å.
        axis: (size, normalize_unit_name(str(unit).replace(r"\u00B5", "µ").replace(r"\u00C5", "Å")))
        for axis, (size, unit) in steps.items()
        if 0 < size < math.inf
    }
    if "Z" in axes and "Z" not in steps and "X" in steps:
        warnings.warn(
            f"{path.name} gives no distance between slices, so isotropic voxels are assumed.",
            stacklevel=2,
        )
        steps["Z"] = steps["X"]
    step_axes = axes.replace("I", "Z")  # "I" is the slice axis of a plain ImageJ stack
    scale, units = zip(*(steps.get(axis, (1.0, "pixel")) for axis in step_axes), strict=True)
    axis_labels = [axis.lower() if axis in "TZYX" else "" for axis in axes]
    return Geometry.from_components(len(axes), scale=scale, units=units, axis_labels=axis_labels)


def write_tiff(path: Path, stored: Stored, ome: bool) -> None:
    """Write an OME-TIFF or an ImageJ TIFF, which Fiji opens with its voxel size."""
    if stored.is_labels and stored.data.itemsize > 4:
        raise ValueError("TIFF labels must have ids below 2³². Renumber them, or save as NIfTI.")
    axes, steps = _compute_axes_and_steps(stored.geometry)
    axes += "S" if stored.rgb else ""
    tifffile.imwrite(
        path,
        stored.data,
        photometric="rgb" if stored.rgb else "minisblack",
        compression="zlib",
        software=NOTE_NAME,
        extratags=[(_NOTE_TAG, "s", 0, json.dumps(encode_note(stored)), True)],
        **(_make_ome_options(axes, steps) if ome else _make_imagej_options(stored, axes, steps)),
    )


def _make_ome_options(axes: str, steps: AxisSteps) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": axes}
    for axis, (size, unit) in steps.items():
        if unit != "pixel" and (key := _OME_STEP_KEYS.get(axis)):
            metadata |= {key: size, f"{key}Unit": unit}
    return {"ome": True, "metadata": metadata}


def _make_imagej_options(stored: Stored, axes: str, steps: AxisSteps) -> dict[str, Any]:
    metadata: dict[str, Any] = {"unit": steps["X"][1].replace("µm", "micron")}
    if "Z" in steps:
        metadata["spacing"] = steps["Z"][0]
    if "T" in steps and steps["T"][1] == "s":
        metadata["finterval"] = steps["T"][0]
    # tifffile's ImageJ mode rejects 32-bit integers, although ImageJ reads them.
    description = tifffile.imagej_description(stored.data.shape, axes, rgb=stored.rgb, **metadata)
    resolution = {"resolution": (1 / steps["X"][0], 1 / steps["Y"][0]), "resolutionunit": "NONE"}
    return {"description": description, "metadata": None, **resolution}


def _compute_axes_and_steps(geometry: Geometry) -> tuple[str, AxisSteps]:
    """Return the TIFF axis codes, and their steps in seconds and in a common length unit."""
    axes = {2: "YX", 3: "ZYX", 4: "TZYX", 5: "TZCYX"}[geometry.ndim]
    if axes == "ZYX" and geometry.axis_labels[0].lower() in ("t", "time"):
        axes = "TYX"
    symbols = {"pixel": "pixel", "nanometer": "nm", "millimeter": "mm", "meter": "m"}
    units = [symbols.get(geometry.units[-1], "µm")] * len(axes)
    if axes[0] == "T":
        units[0] = "pixel" if geometry.units[0] == "pixel" else "s"
    sizes = np.linalg.norm(geometry.get_data_to_world(units)[:-1, :-1], axis=0).tolist()
    return axes, dict(zip(axes, zip(sizes, units, strict=True), strict=True))
