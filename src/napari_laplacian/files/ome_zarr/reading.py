"""Open an OME-Zarr of any version lazily, with its pyramid."""

import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import dask.array
import ngff_zarr
import numpy as np
import zarr

from ...core.geometry import Geometry
from ...core.units import normalize_unit_name
from ..geometry_note import NOTE_NAME, apply_note
from ..stored import Stored, UnsupportedFileError, make_channel_names
from .groups import count_stored_chunks, is_zarr_group, iter_image_groups, open_group
from .writing import compute_scale_and_origin

_MAX_CHUNK_COUNT = 2**25  # dask cannot enumerate more
_MAX_CHUNK_BYTES = 2**31


class _ValidatingArray(zarr.Array):  # type: ignore[type-arg]
    """A zarr array that raises a ValueError with its path if a chunk is damaged."""

    def __getitem__(self, key: Any) -> Any:
        try:
            return super().__getitem__(key)
        except IndexError, MemoryError:
            raise
        except Exception as error:  # each codec raises its own type
            path = Path(cast(Any, self.store).root, self.path)
            raise ValueError(f"{path} has a damaged chunk ({error}). Copy it again.") from error


def read_ome_zarr(path: Path, as_labels: bool) -> Stored:
    """Open the image, dropping any time, channel or z axis of length 1."""
    path = _find_single_image(path.absolute())
    group, ome = open_group(path)
    multiscale, note = ome["multiscales"][0], group.attrs.get(NOTE_NAME)
    level_paths = [dataset["path"] for dataset in multiscale["datasets"]]
    if not level_paths or not all(level_path in group for level_path in level_paths):
        raise ValueError(f"it lacks some of its levels, {level_paths}")
    # The pixels come from zarr, because ngff-zarr's arrays cannot be sent to a cluster.
    arrays = _validate_levels([group[level_path] for level_path in level_paths])
    parsed: Any = ngff_zarr.from_ome_zarr(path)
    axes, shape = parsed.metadata.coordinateSystems[0].axes, arrays[0].shape
    if len(axes) != len(shape):
        raise ValueError(f"it names {len(axes)} axes for a shape of {shape}")
    geometry = _build_geometry(parsed.images[0], axes, multiscale)
    levels = [_wrap_in_dask(array) for array in arrays]

    if (stored := apply_note(levels[0], note)) and stored.data.shape == shape:
        _check_chunk_counts(arrays, note)
        data, *coarser = arrays if stored.is_labels else levels  # zarr can skip its empty chunks
        geometry = stored.geometry if _is_note_current(stored.geometry, geometry) else geometry
        return replace(stored, data=data, geometry=geometry, coarser=tuple(coarser))

    is_in_labels_group = path.parent.name == "labels" and is_zarr_group(path.parent)
    is_labels = is_in_labels_group or "image-label" in ome
    # Writers omit chunks that hold only the fill value, so a lost chunk looks like an empty one.
    if not (is_labels or as_labels) and (count := sum(map(_count_absent_chunks, arrays))) > 0:
        warnings.warn(
            f"{path.name} lacks {count:,} of its chunks, which are read as empty. If the image has "
            "no empty regions, copy it again.",
            stacklevel=2,
        )
    unit_axes = tuple(axis for axis, size in enumerate(shape[:-2]) if size == 1)
    axis_types = [axis.type for index, axis in enumerate(axes) if index not in unit_axes]
    levels = [level.squeeze(unit_axes) for level in levels]
    geometry = geometry.drop_axes(*unit_axes)
    channels: tuple[str, ...] = ()
    if "channel" in axis_types:
        channel_axis = axis_types.index("channel")
        levels = [np.moveaxis(level, channel_axis, 0) for level in levels]
        geometry = geometry.drop_axes(channel_axis)
        # ngff-zarr skips a channel that has no window, which would shift the later names.
        names = [channel.get("label") for channel in (ome.get("omero") or {}).get("channels", ())]
        channels = make_channel_names(names, len(levels[0]))
    return Stored(levels[0], geometry, is_labels, channels=channels, coarser=tuple(levels[1:]))


def _find_single_image(path: Path) -> Path:
    """Descend into a converter's container group, and raise if it holds several images."""
    images = iter_image_groups(path)
    if (first := next(images, None)) is None:
        raise ValueError("it has no group with OME multiscales metadata")
    if next(images, None):
        example = first.relative_to(path.parent).as_posix()
        raise UnsupportedFileError(f"It holds several images. Open one of them, such as {example}.")
    return first


def _validate_levels(levels: list[Any]) -> list[_ValidatingArray]:
    """Check the declared shapes of a pyramid, and wrap its levels so that reads are checked."""
    for level in levels:
        chunk_bytes = math.prod(level.chunks) * level.dtype.itemsize
        if not 0 < level.nchunks <= _MAX_CHUNK_COUNT or chunk_bytes > _MAX_CHUNK_BYTES:
            raise ValueError(f"it declares a shape of {level.shape}, in chunks of {level.chunks}")
        if level.ndim != levels[0].ndim or np.greater(level.shape, levels[0].shape).any():
            raise ValueError(f"a level has shape {level.shape}, and the finest {levels[0].shape}")
    return [_ValidatingArray(level.async_array) for level in levels]


def _count_absent_chunks(array: Any) -> int:
    grid_shape = np.ceil(np.divide(array.shape, array.shards or array.chunks))
    return int(grid_shape.prod()) - count_stored_chunks(array)


def _wrap_in_dask(array: Any) -> Any:
    meta = np.empty((0,) * array.ndim, array.dtype)
    lazy_array = dask.array.from_array(array, array.chunks, name=False, fancy=False, meta=meta)
    return lazy_array.astype(array.dtype.newbyteorder("="))


def _build_geometry(finest: Any, axes: list[Any], multiscale: dict[str, Any]) -> Geometry:
    """Compose the finest level's transform with those shared by all levels, which ngff-zarr drops.

    From version 0.6 on, `multiscale` has no "axes", and its shared transforms lead to other
    coordinate systems, so they are not applied.
    """
    scale = np.array([finest.scale.get(axis.name, 1.0) for axis in axes], float)
    translate = np.array([finest.translation.get(axis.name, 0.0) for axis in axes], float)
    if "axes" in multiscale:
        level_transforms = multiscale["datasets"][0].get("coordinateTransformations") or []
        shared_transforms = multiscale.get("coordinateTransformations") or []
        for transform in level_transforms + shared_transforms:
            kind = transform["type"]
            if kind != "identity" and len(transform.get(kind, ())) != len(axes):
                raise ValueError(f"its {kind} does not have a number for each axis")
        for transform in shared_transforms:
            factor = transform.get("scale", 1.0)
            scale, translate = scale * factor, translate * factor + transform.get("translation", 0)
    if not np.all(np.isfinite([scale, translate]) & (scale != 0)):
        raise ValueError(f"its voxel size is {scale.tolist()}, and its origin {translate.tolist()}")
    return Geometry.from_components(
        len(axes),
        scale=scale,
        translate=translate,
        units=[normalize_unit_name(axis.unit or "") for axis in axes],
        axis_labels=["t" if axis.type == "time" else axis.name for axis in axes],
    )


def _is_note_current(note_geometry: Geometry, ome_geometry: Geometry) -> bool:
    """Return False if another program has edited the OME metadata and kept the note."""
    noted, declared = map(compute_scale_and_origin, (note_geometry, ome_geometry))
    has_same_units = tuple(map(normalize_unit_name, note_geometry.units)) == ome_geometry.units
    return has_same_units and np.allclose(noted, declared, atol=0)


def _check_chunk_counts(arrays: list[Any], note: dict[str, Any]) -> None:
    """Raise if a level has fewer chunks than the note records, unless it has been rechunked."""
    for array, (chunk_shape, expected) in zip(arrays, note.get("chunks", ()), strict=False):
        is_comparable = tuple(chunk_shape) == (array.shards or array.chunks)
        if is_comparable and (actual := count_stored_chunks(array)) < expected:
            raise ValueError(f"level {array.basename} has {actual} of the {expected} chunks saved")
