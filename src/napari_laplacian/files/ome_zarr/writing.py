"""Write an OME-Zarr 0.5 pyramid.

ngff-zarr creates the metadata and the empty arrays. The pixels are copied here, because ngff-zarr
visits every chunk of a sparse array and cannot be canceled.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import dask.array
import ngff_zarr
import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from ...core.array_types import Float64Array
from ...core.chunks import find_occupied_blocks, is_local_zarr, split_into_blocks
from ...core.geometry import Geometry
from ...core.progress import Progress, scale_progress
from ...core.slices import Shape, Window, get_slice_bounds, make_slices, split_into_tiles
from ...core.units import normalize_unit_name
from ..geometry_note import NOTE_NAME, encode_note
from ..stored import Stored
from .groups import count_stored_chunks

_CHUNK_SIZES = {"t": 1, "c": 1, "z": 32, "y": 256, "x": 256}
_AXIS_TYPES: dict[str, Any] = {"t": "time", "c": "channel"} | dict.fromkeys("zyx", "space")
_MAX_COARSEST_SIZE = 512  # levels are added until the rows and columns fit this


class _OutputLevel(NamedTuple):
    """A pyramid level whose pixel i lies at index `start + step * i` of the finest level."""

    data: Any  # None means every second row and column of the previous level, which keeps the ids
    shape: Shape
    start: Float64Array
    step: Float64Array


def write_ome_zarr(path: Path, stored: Stored, progress: Progress) -> None:
    if stored.rgb:
        raise ValueError("OME-Zarr cannot store RGB pixels. Save as TIFF.")
    levels = _plan_levels(stored)
    _create_empty_pyramid(path, stored, levels)
    group: Any = zarr.open_group(path, mode="r+")
    arrays = [group[str(index)] for index in range(len(levels))]
    pixel_counts = [math.prod(level.shape) for level in levels]
    fractions = np.cumsum([0, *pixel_counts]) / sum(pixel_counts)
    for index, level in enumerate(levels):
        source, stride = (arrays[index - 1], 2) if level.data is None else (level.data, 1)
        level_progress = scale_progress(progress, fractions[index], fractions[index + 1])
        _copy_pixels(source, arrays[index], stride, level_progress)
    ome = group.attrs["ome"] | ({"image-label": {}} if stored.is_labels else {})
    # The counts let the reader tell a lost chunk from an empty one.
    chunk_counts = [[array.chunks, count_stored_chunks(array)] for array in arrays]
    group.update_attributes({"ome": ome, NOTE_NAME: encode_note(stored) | {"chunks": chunk_counts}})


def compute_scale_and_origin(geometry: Geometry) -> tuple[Float64Array, Float64Array]:
    """Return the part of `geometry` that OME-Zarr 0.5 can express."""
    data_to_world = geometry.data_to_world
    return np.linalg.norm(data_to_world[:-1, :-1], axis=0), data_to_world[:-1, -1]


def _create_empty_pyramid(path: Path, stored: Stored, levels: list[_OutputLevel]) -> None:
    axis_names: Any = tuple(_select_axis_names(stored.geometry))
    units: Any = map(normalize_unit_name, stored.geometry.units)
    scale, origin = compute_scale_and_origin(stored.geometry)
    dtype = np.uint8 if stored.data.dtype == bool else stored.data.dtype
    chunks = tuple(_CHUNK_SIZES[name] for name in axis_names)
    images, datasets = [], []
    for index, level in enumerate(levels):
        placeholder = dask.array.empty(level.shape, dtype=dtype, chunks=chunks)
        images.append(ngff_zarr.to_ngff_image(placeholder, axis_names))
        level_scale = ngff_zarr.Scale((scale * level.step).tolist())
        translation = ngff_zarr.Translation((origin + scale * level.start).tolist())
        datasets.append(ngff_zarr.Dataset(str(index), [level_scale, translation]))
    axes = [
        ngff_zarr.Axis(name, _AXIS_TYPES[name], None if unit == "pixel" else unit)
        for name, unit in zip(axis_names, units, strict=True)
    ]
    metadata = ngff_zarr.Metadata(axes, datasets, None, name=path.name.split(".")[0])
    ngff_zarr.NgffMultiscales(images, metadata).to_ome_zarr(
        path,
        version="0.5",
        metadata_only=True,
        consolidate_metadata=False,
        compressors=ZstdCodec(checksum=True),  # without a checksum, a changed byte may go unnoticed
    )


def _select_axis_names(geometry: Geometry) -> str:
    """Return the geometry's axis labels if OME-Zarr allows them, and else default names."""
    labels = "".join(label.lower().replace("time", "t") for label in geometry.axis_labels)
    valid_names = ["yx", "zyx", "tyx", "cyx", "tzyx", "czyx", "tcyx", "tczyx"]
    candidates = [names for names in valid_names if len(names) == geometry.ndim]
    if labels in candidates:
        return labels
    return "tyx" if labels[0] == "t" and "tyx" in candidates else candidates[0]


def _plan_levels(stored: Stored) -> list[_OutputLevel]:
    """List the levels of `stored`, followed by as many halved levels as are needed."""
    shape = stored.data.shape
    inferred_factors = (_infer_factors(shape, level.shape) for level in stored.coarser)
    steps = np.array([np.ones(len(shape)), *(stored.factors or inferred_factors)])
    levels = [
        _OutputLevel(data, data.shape, (step - 1) / 2, step)
        for data, step in zip((stored.data, *stored.coarser), steps, strict=True)
    ]
    strides = np.array([*[1] * (len(shape) - 2), 2, 2])
    while max((last := levels[-1]).shape[-2:]) > _MAX_COARSEST_SIZE:
        halved_shape = tuple((-(-np.array(last.shape) // strides)).tolist())
        levels.append(_OutputLevel(None, halved_shape, last.start, last.step * strides))
    return levels


def _infer_factors(fine_shape: Shape, coarse_shape: Shape) -> Float64Array:
    """Return the ratio per axis, or the power of two that gives the same size after rounding."""
    ratios = np.divide(fine_shape, coarse_shape)
    powers = 2 ** np.round(np.log2(ratios))
    return np.where(abs(fine_shape / powers - coarse_shape) < 1, powers, ratios)


def _copy_pixels(source: Any, target: Any, stride: int, progress: Progress) -> None:
    """Copy every `stride`-th row and column of `source` into `target`."""
    strides = np.array([*[1] * (target.ndim - 2), stride, stride])
    blocks = split_into_blocks(target.shape, target.chunks)
    if is_local_zarr(source):  # it may be sparse
        occupied_bounds = [get_slice_bounds(block) for block in find_occupied_blocks(source)]
        boxes = np.reshape(occupied_bounds, (-1, 2, target.ndim)) / strides
        blocks = [block for block in blocks if _intersects_any_box(block, boxes)]
    for index, block in enumerate(blocks):
        progress("Saving", index / len(blocks))
        bounds = get_slice_bounds(block)
        pixels = np.asarray(source[make_slices(*bounds * strides)])[..., ::stride, ::stride]
        # One chunk at a time, so that no write is still in flight after an error.
        for tile in split_into_tiles(pixels.shape, target.chunks):
            if pixels[tile].any():
                target[make_slices(*get_slice_bounds(tile) + bounds[0])] = pixels[tile]


def _intersects_any_box(block: Window, boxes: np.ndarray) -> bool:
    start, stop = get_slice_bounds(block)
    return bool(((boxes[:, 0] < stop) & (boxes[:, 1] > start)).all(axis=1).any())
