"""The region of interest of a job: a frame, a slice or a box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.array_types import Float64Array, IndexArray
from ..core.geometry import Geometry
from .axes import Axes, FrameIndex
from .grid import PixelGrid, transform_points
from .sources import Raster

Box = tuple[tuple[int, int], ...]
"""The start and exclusive stop index on each spatial axis."""


@dataclass(frozen=True)
class Plane:
    """One slice of a volume.

    Parameters
    ----------
    axis : {0, 1, 2}
        The axis normal to the slice, counting only the spatial axes.
    index : int
        The position of the slice on `axis`, at the finest pyramid level.
    """

    axis: int
    index: int


@dataclass(frozen=True)
class Region:
    """The part of an image that a job solves: the intersection of the fields that are set.

    The region is solved as a separate image, so seeds outside it are ignored. Indices refer to
    the finest pyramid level. `Job` raises `ValueError` if the region does not intersect the image.

    Parameters
    ----------
    frame : tuple of int, optional
        One frame, by its index on each T axis.
    plane : Plane, optional
        One slice of a volume.
    box : tuple of (int, int), optional
        The start and exclusive stop index on each spatial axis. It is clipped to the image.
    margin : float, optional
        Restrict the region to the bounding box of the seeds, padded on each side by this fraction
        of its longest side.

    Examples
    --------
    >>> region = Region(frame=(3,), box=((0, 4), (2, 99)))
    >>> print(region)
    frame 3, inside the box
    >>> image = Raster(np.zeros((5, 8, 8)), Geometry.from_components(3))
    >>> region.compute_bounds(image, Axes("TYX")).tolist()
    [[3, 4], [0, 4], [2, 8]]
    """

    frame: FrameIndex | None = None
    plane: Plane | None = None
    box: Box | None = None
    margin: float | None = None

    def __str__(self) -> str:
        """Describe the region. The description of the whole image is empty."""
        phrases = {
            f"frame {', '.join(map(str, self.frame or ()))}": self.frame,
            f"slice {self.plane and self.plane.index}": self.plane,
            "inside the box": self.box,
            "around the seeds": self.margin is not None,
        }
        return ", ".join(phrase for phrase, is_set in phrases.items() if is_set)

    def compute_bounds(self, image: Raster, axes: Axes) -> IndexArray:
        """Compute the index range of the region on each axis, before `margin` is applied.

        Parameters
        ----------
        image : Raster
            The image. Its pixels are not read.
        axes : Axes
            The axes of `image`.

        Returns
        -------
        (ndim, 2) ndarray of int
            The start and exclusive stop on each axis other than the channel axis.

        Raises
        ------
        ValueError
            If a field does not match `axes`, the region is empty, or `margin` is negative.
        """
        bounds = np.array([(0, size) for size in axes.get_grid(image)[0]])
        time_axes, spatial_axes = axes.get_grid_axes("T"), axes.get_grid_axes("ZYX")
        if self.margin is not None and not 0 <= self.margin < math.inf:
            raise ValueError(f"The margin must be 0 or more, not {self.margin}.")
        if self.frame is not None:
            _clip_bounds(bounds, time_axes, [(index, index + 1) for index in self.frame], "frame")
        if self.box is not None:
            _clip_bounds(bounds, spatial_axes, self.box, "box")
        if (plane := self.plane) is not None:
            if len(spatial_axes) < 3 or not 0 <= plane.axis < 3:
                raise ValueError("Only a volume has slices, along axis 0, 1 or 2.")
            name = "slice" if self.box is None else "slice within the box"
            _clip_bounds(bounds, [spatial_axes[plane.axis]], [(plane.index, plane.index + 1)], name)
        return bounds


def _clip_bounds(
    bounds: IndexArray, axes: list[int], ranges: Sequence[tuple[int, int]], name: str
) -> None:
    if len(ranges) != len(axes):
        raise ValueError(f"The {name} is given on {len(ranges)} axes, and needs {len(axes)}.")
    for axis, (start, stop) in zip(axes, ranges, strict=True):
        bounds[axis] = np.clip([start, stop], *bounds[axis])
        if bounds[axis, 0] >= bounds[axis, 1]:
            raise ValueError(f"The {name} lies outside the image, at {start}:{stop}. Correct it.")


def compute_box_from_shapes(
    shapes: Sequence[Float64Array], geometry: Geometry, image: Raster, axes: Axes
) -> Box:
    """Return the bounding box of the vertices of `shapes`, clipped to the image.

    A planar shape sets no bound along its normal. One rectangle therefore extends through the
    volume, and a second one in another plane limits the depth.
    """
    if not len(shapes):
        raise ValueError("The box's layer is empty. Draw a rectangle on it.")
    ndim = min(geometry.ndim, len(image.shape))
    geometry = geometry.drop_axes(*range(geometry.ndim - ndim))
    matrix = PixelGrid(image.shape, image.geometry).get_transform_from(geometry, "The box")
    spacing = np.array(image.geometry.spacing)[-ndim:, None]
    image_axes = np.abs(matrix[:-1, :-1] * spacing).argmax(axis=0) - ndim  # of each shape axis
    coordinates: dict[int, list[float]] = {axis: [] for axis in axes.spatial_axes}
    for shape in shapes:
        vertices = shape[:, -ndim:]
        for axis in coordinates.keys() & set(image_axes[np.ptp(vertices, axis=0) > 1e-6]):
            coordinates[axis].extend(transform_points(vertices, matrix)[:, axis])
    box = []
    for axis, values in coordinates.items():
        extent = np.floor([min(values) + 0.5, max(values) + 1.5]) if values else (0, math.inf)
        start, stop = np.clip(extent, 0, image.shape[axis])
        box.append((int(start), int(stop)))
    return tuple(box)
