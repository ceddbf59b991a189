"""Rebuild a Job from a recipe and an image."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...files import Stored, read_image
from ..axes import Axes
from ..cut_selection import CutSelection
from ..job import Job
from ..regions import Plane, Region
from ..registry import load_method
from ..sources import FileOrigin, PointSet, Raster, compute_checksum
from .document import InputEntry, RecipeDocument
from .input_geometry import align_paired_file, build_input_geometry, rescale_image
from .points_table import read_points


def build_image_raster(document: RecipeDocument, stored: Stored, path: Path) -> tuple[Raster, Axes]:
    """Arrange the channels and colors of `stored` as in the recipe's original image."""
    entry = document.image
    image = _select_channel(stored, path, entry.channel)
    if entry.rgb and not image.rgb:
        if image.geometry.ndim < 3 or image.shape[-1] not in (3, 4):
            raise ValueError(
                f"The recipe has image.rgb=true, but {path.name} has shape {image.shape}; "
                "expected a last axis of length 3 or 4."
            )
        image = replace(image, geometry=image.geometry.drop_axes(-1), rgb=True)
    elif entry.rgb is False and image.rgb:
        image = _move_channel_axis(image, -1, document)
    elif stored.channels and entry.channel is None:
        image = _move_channel_axis(image, 0, document)
    return image, document.resolve_axes(image)


def build_job_from_recipe(
    document: RecipeDocument, image: Raster, axes: Axes, read: Callable[..., Stored] | None = None
) -> Job:
    """Build the recipe's job for `image`, whose origin locates the files paired with it.

    `read` is a cached `read_image`. Pass the one that read `image`, to reuse its other channels.
    """
    method, rescaled = load_method(document.method), image
    if document.image.voxel_size is not None:
        rescaled = rescale_image(image, axes, document.image.voxel_size, document.image.unit)
    loader = _InputLoader(document, image, rescaled, axes, read or cache(read_image))
    inputs = {
        spec.name: loader.load_input(document.inputs[spec.name], spec.name, spec.is_labels)
        for spec in method.inputs
        if spec.name in document.inputs
    }
    if document.choices and loader.is_different_image():
        warnings.warn("The recipe's sliders were set on another image.", stacklevel=2)
    choices = {
        tuple(map(int, key.split("-")[1:])): CutSelection(entry.count, entry.threshold)
        for key, entry in document.choices.items()
    }
    channels = tuple(loader.load_input(entry, "channels", False) for entry in document.channels)
    region = document.region
    plane = None if region.plane is None else Plane(region.plane.axis, region.plane.index)
    options = document.model_dump(include={"level", "intensity", "carry", "route"})
    options["region"] = Region(region.frame, plane, region.box, region.margin)
    settings = document.decode_settings()
    return Job(method, rescaled, axes, inputs, settings, choices, channels, **options)


def _select_channel(stored: Stored, path: Path, channel: int | None) -> Raster:
    """Select one channel, counted from 1. None keeps all, on a first axis with no geometry."""
    levels = [stored.data, *stored.coarser]
    if channel is not None:
        if not 1 <= channel <= len(stored.channels):
            count = len(stored.channels) or "no"
            raise ValueError(f"channel is {channel}, but {path.name} has {count} channels.")
        levels = [level[channel - 1] for level in levels]
    origin = FileOrigin(path, stored.geometry, channel)
    return Raster(levels[0], stored.geometry, stored.rgb, origin, tuple(levels[1:]))


def _move_channel_axis(image: Raster, source: int, document: RecipeDocument) -> Raster:
    """Move the channel or color axis from `source` to its position in the recipe's image."""
    ndim, letters = image.geometry.ndim + 1, document.axes
    if letters is None:
        target = source % ndim
    elif "C" in letters and len(letters) == ndim:
        target = letters.index("C")
    else:  # a stack of three or four slices is often saved as if it were color
        shapes = [np.moveaxis(image.data, source, axis).shape for axis in range(ndim)]
        if document.image.shape not in shapes:
            raise ValueError(
                f"The image has {image.data.shape[source]} channels, but axes is {letters}. "
                "Add a C to axes, or choose one channel."
            )
        target = shapes.index(document.image.shape)
    data, *coarser = (np.moveaxis(level, source, target) for level in (image.data, *image.coarser))
    return Raster(data, image.geometry.insert_axis(target, "c"), False, image.origin, (*coarser,))


@dataclass(frozen=True)
class _InputLoader:
    """Loads inputs and aligns them with `image`, which has the recipe's voxel size applied."""

    document: RecipeDocument
    unscaled_image: Raster
    image: Raster
    axes: Axes
    read_file: Callable[..., Stored]

    def load_input(self, entry: InputEntry, name: str, as_labels: bool) -> Any:
        """Return a PointSet for a CSV file, and a Raster for any other."""
        origin, directory = self.image.origin, self.document.directory
        if origin is None and (entry.pattern or not entry.file):
            raise ValueError(f"To locate its {name}, open the image with the Laplacian reader.")
        path = entry.resolve_path(origin.path if origin else directory, directory)
        if not path.exists():
            raise FileNotFoundError(f"The {name} file {path} does not exist.")
        if is_sidecar := bool(entry.file and not entry.pattern and self.document.image.shape):
            self._check_sidecar_applies(name)
        if path.suffix.lower() == ".csv":
            coordinates, values = read_points(path, entry)
            geometry = build_input_geometry(np.eye(coordinates.shape[1] + 1), self.image, self.axes)
            return PointSet(coordinates, geometry, values)
        stored = self.read_file(path, as_labels=as_labels and entry.channel is None)
        if stored.channels and entry.channel is None:
            raise ValueError(f"{path.name} has several channels. Choose one for {name}.")
        raster = _select_channel(stored, path, entry.channel)
        matrix: Any = entry.to_image or np.eye(raster.geometry.ndim + 1)
        if not is_sidecar:
            matrix = align_paired_file(raster, path, self.image, self.unscaled_image, self.axes)
        return replace(raster, geometry=build_input_geometry(matrix, self.image, self.axes))

    def is_different_image(self) -> bool:
        """Return whether the image differs from the one that the recipe was saved with."""
        original, origin = self.document.image, self.image.origin
        if original.checksum is not None and isinstance(self.image.data, np.ndarray):
            return compute_checksum(self.image.data) != original.checksum
        return bool(original.file and origin and original.file != origin.path.name)

    def _check_sidecar_applies(self, name: str) -> None:
        if self.document.image.shape != self.image.shape:
            raise ValueError(
                f"The image has shape {self.image.shape}, but the recipe has its {name} from an "
                f"image of shape {self.document.image.shape}. Pair files with images by a pattern."
            )
        if not self.is_different_image():
            return
        if name == "channels":
            raise ValueError(
                "The recipe's channels are another image's. Pair files with images by a pattern."
            )
        warnings.warn(f"The recipe has its {name} from another image.", stacklevel=2)
