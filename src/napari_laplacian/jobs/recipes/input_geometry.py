"""Express an input's position in the image's pixel indices, so that it follows any voxel size."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...core.array_types import Float64Array
from ...core.geometry import Geometry
from ...core.slices import Shape
from ...core.units import apply_voxel_size
from ..axes import Axes
from ..sources import Raster


def compute_input_to_image(geometry: Geometry, image: Raster, axes: Axes) -> Float64Array:
    """Return the matrix from the indices of an input with `geometry` to those of `image`."""
    _, grid = _get_aligned_grid(geometry.ndim, image, axes)
    return np.asarray(np.linalg.solve(grid.data_to_world, geometry.get_data_to_world(grid.units)))


def build_input_geometry(input_to_image: ArrayLike, image: Raster, axes: Axes) -> Geometry:
    """Invert `compute_input_to_image`."""
    matrix = np.asarray(input_to_image, float)
    _, grid = _get_aligned_grid(len(matrix) - 1, image, axes)
    if is_identity(matrix):
        return grid
    affine = grid.data_to_world @ matrix
    return Geometry.from_components(
        grid.ndim, affine=affine, units=grid.units, axis_labels=grid.axis_labels
    )


def is_identity(matrix: Float64Array) -> bool:
    return bool(np.allclose(matrix, np.eye(len(matrix)), rtol=0, atol=1e-9))


def align_paired_file(
    raster: Raster, path: Path, image: Raster, unscaled_image: Raster, axes: Axes
) -> Float64Array:
    """Return the matrix from `raster` to `image` if both are calibrated, or else the identity.

    `unscaled_image` is `image` before a recipe overrode its voxel size.
    """
    geometry = raster.geometry
    shape = list(_get_aligned_grid(geometry.ndim, image, axes)[0])
    if axes.channel_axis is not None and len(shape) == len(axes.letters):
        shape[axes.channel_axis] = raster.shape[axes.channel_axis]  # any channel count matches
    # Most TIFF writers keep the voxel size and lose the position.
    if _is_calibrated(geometry) and (any(geometry.translate) or raster.shape != tuple(shape)):
        # An input that was saved after the voxel size was overridden has the new size.
        spacing = axes.get_spatial_geometry(image.geometry).spacing
        is_rescaled = np.allclose(geometry.spacing[-2:], spacing[-2:], atol=0)
        reference = image if is_rescaled else unscaled_image
        if _is_calibrated(reference.geometry):
            return compute_input_to_image(geometry, reference, axes)
    if raster.shape != tuple(shape):
        raise ValueError(
            f"The image has shape {image.shape} and {path.name} has shape {raster.shape}. "
            "To align different shapes, both files need a voxel size."
        )
    return np.eye(geometry.ndim + 1)


def _is_calibrated(geometry: Geometry) -> bool:
    """Return whether `geometry` has a unit, a voxel size or a position."""
    return set(geometry.units) != {"pixel"} or not is_identity(geometry.data_to_world)


def has_same_voxel_size(first: Geometry, second: Geometry, rtol: float) -> bool:
    return first.units == second.units and np.allclose(first.spacing, second.spacing, rtol, atol=0)


def rescale_image(image: Raster, axes: Axes, sizes: Sequence[float], unit: str | None) -> Raster:
    """Return `image` with another voxel size on its spatial axes, and warn if it had one."""
    old = axes.get_spatial_geometry(image.geometry)
    new = apply_voxel_size(old, sizes, unit)
    if _is_calibrated(old) and not has_same_voxel_size(old, new, rtol=1e-5):
        old_text, new_text = (
            f"{' × '.join(f'{step:.4g}' for step in geometry.spacing)} {geometry.units[-1]}"
            for geometry in (old, new)
        )
        warnings.warn(f"voxel_size={new_text} overrides the image's {old_text}.", stacklevel=2)
    scale, units = list(image.geometry.scale), list(image.geometry.units)
    for axis, step in zip(axes.spatial_axes, new.scale, strict=True):
        scale[axis], units[axis] = step, new.units[-1]
    return replace(image, geometry=replace(image.geometry, scale=tuple(scale), units=tuple(units)))


def _get_aligned_grid(ndim: int, image: Raster, axes: Axes) -> tuple[Shape, Geometry]:
    """Return the shape and geometry of the image axes that an `ndim`-axis input aligns with."""
    if ndim > image.geometry.ndim:
        raise ValueError(f"An input has {ndim} axes, and the image only {image.geometry.ndim}.")
    if ndim == image.geometry.ndim:
        return image.shape, image.geometry
    shape, geometry = axes.get_grid(image)
    return shape[-ndim:], geometry.drop_axes(*range(len(shape) - ndim))
