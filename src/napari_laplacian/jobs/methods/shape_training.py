"""Train a shape model from label layers, or from a directory of masks and images."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage
from skimage import measure

from ...core.array_types import Float64Array, LabelArray
from ...core.geometry import Geometry
from ...core.progress import Progress, scale_progress
from ...core.slices import Window, get_slice_bounds, get_slices_shape, make_slices
from ...files import read_image, split_extension
from ...shapes.model import ShapeModel
from ..axes import Axes
from ..grid import PixelGrid
from ..sources import Raster
from .shape_model_store import MODEL_UNIT

ExampleUnit = Literal["object", "slice", "layer"]
"""One example is a connected component of a label, all labels of a slice, or all labels."""

MAX_EXAMPLES = 100
_MIN_EXAMPLE_PIXELS = 10
_MARGIN_BY_NDIM = {2: 6, 3: 2}  # the image context on each side, relative to the example's length
_MASK_WORD = re.compile(r"[-_. ]*(?<![a-z])(labels?|masks?|seg|segmentation)(?![a-z])[-_. ]*", re.I)
_MASK_DIRECTORIES = ("masks", "labels")


@dataclass(frozen=True)
class TrainingSource:
    """Labels, and the image that they were drawn on. Slices are normal to `slice_axis`."""

    name: str
    labels: Raster
    image: Raster | None = None
    example_unit: ExampleUnit = "object"
    slice_axis: int = 0


class TrainingResult(NamedTuple):
    model: ShapeModel
    example_count: int


class _TrainingExample(NamedTuple):
    """The pixels of `labels` that equal `label`."""

    labels: LabelArray
    label: int
    image: np.ndarray | None
    spacing: Float64Array


def train_shape_model(
    sources: Sequence[TrainingSource], progress: Progress | None = None
) -> TrainingResult:
    """Train one model on all the examples, with physical lengths converted to `MODEL_UNIT`."""
    if not sources:
        raise ValueError("There are no outlines. Choose a Labels or Shapes layer.")
    imageless = [source.name for source in sources if source.image is None]
    if 0 < len(imageless) < len(sources):
        raise ValueError(f"“{imageless[0]}” has no image. Give all outlines an image, or none.")
    examples: list[_TrainingExample] = []
    for step, source in enumerate(sources):
        scale_progress(progress, 0, 0.05)("Reading the examples", step / len(sources))
        if not (source_examples := list(_iter_examples(source))):
            warnings.warn(f"“{source.name}” contains no outline, and was skipped.", stacklevel=2)
        examples += source_examples
    if not examples:
        raise ValueError("There are no examples. Outline an object first.")
    if len(examples) > MAX_EXAMPLES:
        warnings.warn(f"{MAX_EXAMPLES} of the {len(examples)} examples were used.", stacklevel=2)
        indices = np.linspace(0, len(examples) - 1, MAX_EXAMPLES).astype(int)
        examples = [examples[index] for index in indices]
    if len({example.labels.ndim for example in examples}) > 1:
        raise ValueError("Some examples are 2-D and others 3-D. Train on one kind.")
    labels, label_ids, images, spacings = zip(*examples, strict=True)
    masks = list(map(np.equal, labels, label_ids, strict=True))
    report = scale_progress(progress, 0.05, 1)
    model = ShapeModel.train(masks, None if imageless else images, spacings, progress=report)
    return TrainingResult(model, len(examples))


def train_from_directory(
    directory: str | Path, example_unit: ExampleUnit = "layer", progress: Progress | None = None
) -> TrainingResult:
    """Train on pairs such as `a_mask.tif` and `a.tif`, or `masks/a.tif` and `images/a.tif`.

    "label", "labels" and "seg" are synonyms of "mask". Masks without images train only the shape.
    """
    sources = []
    for mask_path, image_path in _pair_files(Path(directory)):
        scale_progress(progress, 0, 0)(f"Reading {mask_path.name}", 0)
        labels, image = _read_raster(mask_path, as_labels=True), None
        if image_path is not None:
            image = _read_raster(image_path, as_labels=False)
            if image.shape != labels.shape:
                shapes = f"shape {labels.shape} and its image {image.shape}"
                raise ValueError(f"{mask_path.name} has {shapes}. They must be equal.")
            labels = Raster(labels.data, image.geometry)  # masks are often saved without geometry
        sources.append(TrainingSource(mask_path.name, labels, image, example_unit))
    return train_shape_model(sources, progress)


def make_training_grid(image: Raster) -> PixelGrid:
    """Return the grid to which outlines on `image` are resampled."""
    return PixelGrid(*Axes.from_image(image).get_grid(image))


def _pair_files(directory: Path) -> list[tuple[Path, Path | None]]:
    """Return each mask file with its image file, if the directory has any images."""
    if not directory.is_dir():
        raise ValueError(f"{directory} is not a directory. Choose the one that holds the masks.")
    masks = [path for name in _MASK_DIRECTORIES for path in _list_image_files(directory / name)]
    masks = masks or [path for path in _list_image_files(directory) if _MASK_WORD.search(path.name)]
    if not masks:
        raise ValueError(
            f"{directory} holds no masks. Name them as in a_mask.tif beside a.tif, or put them in "
            "a directory “masks” beside a directory “images”."
        )
    paths = _list_image_files(directory) + _list_image_files(directory / "images")
    images = {_get_case_name(path): path for path in paths if path not in masks}
    for path in masks:
        if images and _get_case_name(path) not in images:
            raise ValueError(f"{path.name} has no image of the same name. Add it, or rename it.")
    return [(path, images.get(_get_case_name(path))) for path in masks]


def _list_image_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("[!.]*") if split_extension(path)[1])


def _get_case_name(path: Path) -> str:
    """Return the part of a file name that a mask and its image have in common."""
    name = re.sub(r"(?<![a-z])(image|img)(?![a-z])", "mask", split_extension(path)[0].lower())
    return _MASK_WORD.sub(" ", name).strip()


def _read_raster(path: Path, as_labels: bool) -> Raster:
    stored = read_image(path, as_labels=as_labels)
    data = np.mean(stored.data, axis=0) if stored.channels else stored.data
    return Raster(data, stored.geometry, stored.rgb)


def _iter_examples(source: TrainingSource) -> Iterator[_TrainingExample]:
    labels, gray, geometry = _resample_to_image(source)
    matrix = geometry.get_data_to_world([MODEL_UNIT] * geometry.ndim)[:-1, :-1]
    letters = Axes.from_image(Raster(labels, geometry)).letters
    spatial_axes = [axis for axis, letter in enumerate(letters) if letter in "ZYX"]
    if source.example_unit == "slice" and len(spatial_axes) == 3:
        del spatial_axes[source.slice_axis]
    spacing = np.linalg.norm(matrix, axis=0)[spatial_axes]
    trailing_axes = range(-len(spatial_axes), 0)
    labels = np.moveaxis(labels, spatial_axes, trailing_axes)
    gray = None if gray is None else np.moveaxis(gray, spatial_axes, trailing_axes)
    for index in np.ndindex(labels.shape[: -len(spatial_axes)]):
        frame, image = labels[index], None if gray is None else gray[index]
        ids = measure.label(frame) if source.example_unit == "object" else (frame != 0).view("u1")
        for label, box in enumerate(ndimage.find_objects(ids), start=1):
            if np.count_nonzero(ids[box] == label) >= _MIN_EXAMPLE_PIXELS:
                yield _crop_example(_TrainingExample(ids, label, image, spacing), box)


def _resample_to_image(source: TrainingSource) -> tuple[LabelArray, np.ndarray | None, Geometry]:
    """Return the labels and the grayscale image on one grid, and its geometry."""
    labels, image = source.labels, source.image
    if image is None:
        return np.asarray(labels.data), None, labels.geometry
    grid, channel_axis = make_training_grid(image), Axes.from_image(image).channel_axis
    gray = np.asarray(image.data)
    if image.rgb:
        gray = gray[..., :3].mean(axis=-1)
    elif channel_axis is not None:
        gray = gray.mean(axis=channel_axis)
        labels = labels.collapse_axis(channel_axis) if labels.geometry.ndim > gray.ndim else labels
    if labels.geometry.ndim < gray.ndim:
        raise ValueError(f"“{source.name}” has fewer axes than the image. Choose its own image.")
    return grid.resample_raster(labels, f"“{source.name}”"), gray, grid.geometry


def _crop_example(example: _TrainingExample, box: Window) -> _TrainingExample:
    """Crop to `box` and a margin. An example on one slice of a volume becomes 2-D."""
    labels, label, image, spacing = example
    shape, axes = get_slices_shape(box), list(range(labels.ndim))
    if labels.ndim == 3 and 1 in shape:
        axes.remove(shape.index(1))
    length = np.max((shape * spacing)[axes])
    margin = np.ceil(_MARGIN_BY_NDIM.get(len(axes), 0) * length / spacing)
    start, stop = get_slice_bounds(box)
    window = make_slices(np.maximum(start - margin, 0), stop + margin)
    key = tuple(span if axis in axes else box[axis].start for axis, span in enumerate(window))
    image = None if image is None else image[key]
    return _TrainingExample(labels[key], label, image, spacing[axes])
