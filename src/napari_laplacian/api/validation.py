"""Validation of the arrays that the public functions take. No function modifies its input."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.array_types import BoolArray, IndexArray, LabelArray, check_real_dtype
from ..core.slices import Shape
from ..graphs.pixels import Pixels
from ..memory import TooLarge
from ..multiscale.level import is_usable_value

MAX_EDGES = (2**31 - 1) // 2  # both directions of every edge are counted in 32 bits
MAX_PIXELS = MAX_EDGES // 3
MAX_SPACING_RATIO = 1e12  # its square must fit in float32


@dataclass(frozen=True)
class ImageLayout:
    """The spatial shape and the channels of an image, inferred before any pixel is read."""

    shape: Shape
    n_channels: int = 1
    channel_axis: int | None = None
    is_rgb: bool = False

    @property
    def n_pixels(self) -> int:
        return math.prod(self.shape)


def infer_layout(
    shape: Shape, channel_axis: int | None, rgb: bool | None, ndim: int | None
) -> ImageLayout:
    """Separate an array's channel axis from its spatial axes.

    `ndim` is the number of spatial axes that the call's other arguments imply, if any.
    """
    if rgb is not None and not isinstance(rgb, bool | np.bool_):
        raise TypeError(f"rgb must be True, False or None, not {rgb!r}.")
    if not shape or 0 in shape:
        raise ValueError(f"image must be an array with pixels in it, but has shape {shape}.")
    if channel_axis is None and (_has_rgb_shape(shape, ndim) if rgb is None else rgb):
        channel_axis = -1

    layout = ImageLayout(tuple(shape))
    if channel_axis is not None:
        axis = validate_axis("channel_axis", channel_axis, len(shape))
        count = shape[axis]
        if rgb and count not in (3, 4):
            raise ValueError(f"rgb=True needs 3 or 4 channels, not {count}. Pass rgb=False.")
        is_rgb = count in (3, 4) and axis == len(shape) - 1 if rgb is None else bool(rgb)
        layout = ImageLayout(shape[:axis] + shape[axis + 1 :], 3 if is_rgb else count, axis, is_rgb)
    if not 1 <= len(layout.shape) <= 3:
        raise ValueError(
            f"image must have 1 to 3 spatial axes, but has {len(layout.shape)} (shape {shape}). "
            "Pass channel_axis if it has channels, and pass one frame at a time."
        )
    return layout


def infer_spatial_ndim(mask: ArrayLike | None, spacing: ArrayLike | None) -> int | None:
    if mask is not None:
        return np.ndim(mask)
    return np.size(spacing) if spacing is not None and np.ndim(spacing) == 1 else None


def _has_rgb_shape(shape: Shape, ndim: int | None) -> bool:
    if ndim is None:  # the heuristic that napari uses
        return shape[-1] in (3, 4) and len(shape) > 2 and min(shape[-3:-1]) > 30
    return shape[-1] in (3, 4) and ndim == len(shape) - 1


def read_pixels(
    image: ArrayLike, layout: ImageLayout, spacing: ArrayLike | None, mask: ArrayLike | None
) -> Pixels:
    """Read an image with its channels first, without alpha, and mask out non-finite pixels."""
    if layout.n_pixels > MAX_PIXELS:
        raise TooLarge(
            f"image has {layout.n_pixels:,} pixels, but a graph holds at most {MAX_PIXELS:,}. "
            "Crop or downsample it."
        )
    spacing = validate_spacing(spacing, len(layout.shape))
    mask = None if mask is None else validate_mask("mask", mask, layout.shape)
    if mask is not None and not mask.any():
        raise ValueError("mask is empty. Make it non-zero at the pixels to use, or pass None.")

    array, axis = validate_numbers("image", image), layout.channel_axis
    channels = array[None] if axis is None else np.moveaxis(array, axis, 0)[: layout.n_channels]
    if array.dtype.kind == "f" and not is_usable_value(np.r_[channels.min(), channels.max()]).all():
        mask = _mask_non_finite(channels, mask)
    return Pixels(channels, spacing, None if mask is None or mask.all() else mask, layout.is_rgb)


def _mask_non_finite(channels: np.ndarray, mask: BoolArray | None) -> BoolArray:
    is_usable: BoolArray = np.ascontiguousarray(is_usable_value(channels).all(axis=0))
    if mask is not None:
        is_usable &= mask
    if not is_usable.any():
        raise ValueError("image has only NaN or infinite pixels inside the mask. Replace them.")
    pixel_count = is_usable.size if mask is None else np.count_nonzero(mask)
    if count := pixel_count - np.count_nonzero(is_usable):
        message = f"NaN or infinite pixels are treated as masked out: {count:,} in this image."
        warnings.warn(message, stacklevel=2)
    return is_usable


def validate_axis(name: str, axis: int, ndim: int) -> int:
    """Return `axis` as a non-negative index among `ndim` axes."""
    if not isinstance(axis, Integral):
        raise TypeError(f"{name} must be an integer or None, not {axis!r}.")
    if not -ndim <= axis < ndim:
        raise ValueError(f"{name} {axis} is out of range for {ndim} axes.")
    return int(axis) % ndim


def validate_spacing(spacing: ArrayLike | None, ndim: int) -> tuple[float, ...]:
    """Return a positive pixel size for each of `ndim` axes."""
    sizes = validate_numbers("spacing", 1 if spacing is None else spacing).astype(float)
    if sizes.shape not in ((), (ndim,)) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(
            f"spacing must be a positive number for each of the {ndim} spatial axes, "
            f"not {sizes.tolist()}."
        )
    if sizes.max() / MAX_SPACING_RATIO > sizes.min():
        raise ValueError(
            f"spacing {sizes.tolist()} differs between axes by a factor of more than "
            f"{MAX_SPACING_RATIO:g}. Give all sizes in one unit."
        )
    return tuple(np.broadcast_to(sizes, ndim).tolist())


def validate_numbers(name: str, values: ArrayLike) -> np.ndarray:
    """Return `values` as a boolean, integer or float array. Masked elements become NaN."""
    array = np.asarray(values)
    check_real_dtype(name, array.dtype)
    return np.where(np.ma.getmask(values), np.nan, array) if np.ma.is_masked(values) else array


def check_shape(name: str, array: ArrayLike, shape: Shape) -> None:
    """Check that `array` has the image's spatial `shape`, without reading a lazy array."""
    if np.shape(array) != shape:
        raise ValueError(
            f"{name} must have the image's shape {shape}, without any channel axis, "
            f"but has shape {np.shape(array)}."
        )


def check_finite(name: str, array: np.ndarray, remedy: str) -> None:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinite values. {remedy}")


def validate_finite_array(name: str, values: ArrayLike, shape: Shape) -> np.ndarray:
    """Return `values` as a finite array of `shape`. Masked elements become 0."""
    check_shape(name, values, shape)
    array = validate_numbers(name, values.filled(0) if np.ma.isMaskedArray(values) else values)
    check_finite(name, array, "Replace them with 0.")
    return array


def validate_mask(name: str, mask: ArrayLike, shape: Shape) -> BoolArray:
    """Return a new boolean array that is true where `mask` is non-zero."""
    return validate_finite_array(name, mask, shape).astype(np.bool_, order="C")


def validate_label_ids(name: str, ids: ArrayLike, shape: Shape) -> LabelArray:
    """Return `ids` as non-negative integers in native byte order."""
    array = validate_finite_array(name, ids, shape)
    if (min_id := array.min()) < 0:
        raise ValueError(f"{name} must not be negative, but holds {min_id}. Use 0 for no label.")
    if array.dtype.kind in "ui" and array.dtype.isnative:
        return array
    max_id = int(array.max())
    if array.dtype.kind == "f" and (max_id >= 2**64 or (array != np.floor(array)).any()):
        raise ValueError(f"{name} must hold integer label ids below 2⁶⁴. Round or renumber them.")
    return array.astype(np.min_scalar_type(max_id))


def validate_seeds(seeds: ArrayLike, shape: Shape) -> LabelArray:
    """Return `seeds` as label ids, of which at least one is non-zero."""
    array = validate_label_ids("seeds", seeds, shape)
    if not array.any():
        raise ValueError("seeds are all 0. Paint at least one seed for each label.")
    return array


def validate_points(
    name: str, coordinates: ArrayLike, ids: ArrayLike, shape: Shape
) -> tuple[IndexArray, LabelArray]:
    """Return the nearest pixel and the id of each point whose id is non-zero."""
    coordinates, ids = validate_numbers(name, coordinates), validate_numbers(name, ids)
    if coordinates.shape != (ids.size, len(shape)) or ids.ndim != 1 or not ids.size:
        raise ValueError(
            f"{name} must have a row of {len(shape)} coordinates for each id, and at least one, "
            f"but coordinates have shape {coordinates.shape} and ids {ids.shape}."
        )
    pixels, ids = np.floor(coordinates + 0.5), validate_label_ids(name, ids, ids.shape)
    if not ((pixels >= 0) & (pixels < shape)).all():
        raise ValueError(f"{name} must lie inside the image of shape {shape}, in pixel units.")
    return pixels[ids != 0].astype(np.intp), ids[ids != 0]


def is_lazy(array: Any) -> bool:
    """Return whether `array` is a chunked array, such as one of dask or zarr."""
    return hasattr(array, "chunks") and hasattr(array, "dtype")


def is_pyramid(image: Any) -> bool:
    """Return whether `image` lists the levels of a pyramid, rather than the rows of one array."""
    if not (isinstance(image, Sequence) and image and hasattr(image[0], "dtype")):
        return False
    return is_lazy(image[0]) if len(image) == 1 else image[0].shape != image[-1].shape
