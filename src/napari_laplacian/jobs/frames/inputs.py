"""Input declarations, and the readers that convert a source to an array on the image's pixels."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.array_types import BoolArray
from ..grid import PixelGrid
from ..sources import PointSet, Raster, Source


@dataclass(frozen=True)
class InputSpec:
    """The declaration of one input of a method.

    `name` is its key in jobs and recipes; `label` and `help` are displayed. A reader takes the
    grid, the source and the label for its messages. The input accepts points only if it has a
    `points_reader`, and these have values only if `column_help` describes them. `is_labels` is
    whether a file for this input is read as labels rather than as intensities.
    """

    name: str
    label: str
    help: str
    raster_reader: Callable[[PixelGrid, Raster, str], np.ndarray]
    points_reader: Callable[[PixelGrid, PointSet, str], np.ndarray] | None = None
    required: bool = True
    column_help: str = ""
    is_labels: bool = True

    def read_source(self, source: Source, grid: PixelGrid) -> np.ndarray:
        """Convert `source` to an array on the window of `grid`."""
        if isinstance(source, Raster):
            return self.raster_reader(grid, source, self.label)
        if self.points_reader is None:
            raise TypeError(f"{self.label} must be an array, not points.")
        return self.points_reader(grid, source, self.label)


def guess_value_column(columns: Collection[Any]) -> Any:
    """Return the column named label, class or value, or else the first column, or else None."""
    matches = [column for column in columns if str(column).lower() in ("label", "class", "value")]
    return next(iter(matches or columns), None)


def read_raster_mask(grid: PixelGrid, raster: Raster, name: str) -> BoolArray:
    """Return True where the raster is neither 0 nor NaN."""
    return np.asarray(np.nan_to_num(grid.resample_raster(raster, name)) != 0)


def read_point_mask(grid: PixelGrid, points: PointSet, name: str) -> BoolArray:
    """Return True at the pixels that contain a point."""
    return grid.scatter_points(points, np.ones(len(points.coordinates), bool), name)


def read_raster_labels(grid: PixelGrid, raster: Raster, name: str) -> np.ndarray:
    """Resample label ids, preserving strokes that are thinner than a pixel of `grid`."""
    return grid.resample_raster(raster, name, keep_thin=True)


def read_point_labels(grid: PixelGrid, points: PointSet, name: str) -> np.ndarray:
    """Rasterize points as label ids.

    Numeric values are the ids, and text values are numbered in order of appearance. Without
    values, each point has a distinct id.
    """
    values = np.arange(1, len(points.coordinates) + 1) if points.values is None else points.values
    if values.dtype.kind not in "iuf":
        ids = {text: id_ for id_, text in enumerate(dict.fromkeys(map(str, values)), start=1)}
        legend = ", ".join(f"{id_} is {text}" for text, id_ in ids.items())
        warnings.warn(f"{name} were numbered by name: {legend}.", stacklevel=2)
        values = np.array([ids[str(value)] for value in values])
    is_valid = np.isfinite(values) & (values >= 1) & (values == np.round(values))
    if not is_valid.all():
        raise ValueError(
            f"{name}: each point's label must be a whole number from 1 up, not "
            f"{values[~is_valid][0]}. Correct the feature column, or choose another."
        )
    dtype = np.min_scalar_type(int(values.max(initial=0)))
    return grid.scatter_points(points, values.astype(dtype), name)


def read_raster_values(grid: PixelGrid, raster: Raster, name: str) -> np.ndarray:
    """Resample known values. Pixels that are 0 are unknown, and become NaN."""
    values = read_raster_labels(grid, raster, name)
    return np.where(values == 0, np.float32(np.nan), values)


def read_point_values(grid: PixelGrid, points: PointSet, name: str) -> np.ndarray:
    """Rasterize the points' values. Pixels without a point are NaN."""
    values = points.values
    if values is None or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise ValueError(f"{name}: choose a feature column that holds a number for every point.")
    return grid.scatter_points(points, values.astype(float), name, fill_value=np.nan)


MASK = InputSpec(
    "mask",
    "Mask",
    "Optional. Solve only where this layer is nonzero, which is also faster.",
    read_raster_mask,
    required=False,
)
