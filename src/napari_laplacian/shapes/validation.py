"""Validation of the examples that a shape model is trained from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..core.array_types import BoolArray, FloatArray, check_real_dtype

MIN_OBJECT_PIXELS = 5


def validate_masks(masks: Sequence[ArrayLike] | np.ndarray) -> list[BoolArray]:
    """Convert `masks` to Boolean arrays, all 2-D or all 3-D."""
    validated = [_validate_mask(mask, f"masks[{index}]") for index, mask in enumerate(masks)]
    if not validated:
        raise ValueError("masks is empty. Pass at least one example.")
    if len({mask.ndim for mask in validated}) > 1:
        raise ValueError("masks mixes 2-D and 3-D examples. Train one model for each.")
    return validated


def validate_spacings(spacing: ArrayLike | None, n_masks: int, ndim: int) -> FloatArray:
    """Broadcast `spacing` to one row per mask."""
    spacings = np.asarray(1 if spacing is None else spacing, float)
    is_positive = ((spacings > 0) & (spacings < np.inf)).all()
    if spacings.shape not in ((), (ndim,), (n_masks, ndim)) or not is_positive:
        raise ValueError(
            f"spacing must be {ndim} positive numbers, or one such row per mask, not {spacing!r}."
        )
    return np.broadcast_to(spacings, (n_masks, ndim))


def validate_images(
    images: Sequence[ArrayLike] | np.ndarray, masks: list[BoolArray]
) -> list[np.ndarray]:
    """Convert `images` to grayscale arrays of the shapes of `masks`."""
    if len(images) != len(masks):
        raise ValueError(f"There are {len(images)} images for {len(masks)} masks. Pass one each.")
    return [_validate_image(images[i], masks[i].shape, f"images[{i}]") for i in range(len(masks))]


def _validate_mask(mask: ArrayLike, name: str) -> BoolArray:
    values = np.asarray(mask)
    check_real_dtype(name, values.dtype)
    if values.ndim not in (2, 3) or 1 in values.shape:
        raise ValueError(
            f"{name} has shape {values.shape}, but must be 2-D or 3-D with no axis of length 1. "
            "Pass a list of masks, also for one example: [mask]."
        )
    nonzero = values[values != 0]
    if not MIN_OBJECT_PIXELS <= nonzero.size < values.size:
        raise ValueError(
            f"{name} marks {nonzero.size} of its {values.size} pixels; an object needs at least "
            f"{MIN_OBJECT_PIXELS}, and some background. Remove this example."
        )
    if nonzero.min() != nonzero.max():
        raise ValueError(
            f"{name} has several values besides 0. Pass one mask per object, such as labels == 1."
        )
    return np.asarray(values != 0)


def _validate_image(image: ArrayLike, mask_shape: tuple[int, ...], name: str) -> np.ndarray:
    values = np.asarray(image)
    check_real_dtype(name, values.dtype)
    if mask_shape not in (values.shape, values.shape[:-1]):
        raise ValueError(
            f"{name} has shape {values.shape} and its mask {mask_shape}. They must be equal, "
            "except for channels on the image's last axis."
        )
    gray = values if values.shape == mask_shape else values.mean(axis=-1)
    finite = gray[np.isfinite(gray)]
    if finite.size == 0 or finite.min() == finite.max():
        raise ValueError(f"{name} is blank. Remove this example, or train with images=None.")
    return gray
