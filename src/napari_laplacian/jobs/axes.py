"""The meaning of an image's axes: T for frames, C for channels, and Z, Y and X for space."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..core.geometry import Geometry
from ..core.units import is_time_unit
from .sources import Raster

_LETTER_BY_AXIS_LABEL = {
    **dict.fromkeys(["t", "time", "timepoint", "frame", "frames"], "T"),
    **dict.fromkeys(["c", "ch", "channel", "channels"], "C"),
}
_MAX_INFERRED_CHANNELS = 5

FrameIndex = tuple[int, ...]
"""The index of a frame on each T axis."""


@dataclass(frozen=True)
class Axes:
    """The role of each axis of an image.

    Parameters
    ----------
    letters : str
        One letter for each axis: one to three of Z, Y and X for space, T for an axis whose frames
        are solved separately, and at most one C for channels. The color axis of an RGB image has
        no letter.

    Attributes
    ----------
    channel_axis : int or None
        The index of the C axis.
    spatial_axes : tuple of int
        The spatial axes, as negative indices, because napari aligns layers by their last axes.

    Raises
    ------
    ValueError
        If `letters` does not have that form.

    Examples
    --------
    >>> axes = Axes("TCYX")
    >>> axes.channel_axis, axes.spatial_axes
    (1, (-2, -1))
    """

    letters: str

    def __post_init__(self) -> None:
        has_valid_letters = set(self.letters) <= set("TCZYX") and self.letters.count("C") <= 1
        if not (has_valid_letters and 1 <= len(self.spatial_axes) <= 3):
            raise ValueError(
                "Axes must be letters such as ZYX or TCYX: one to three of Z, Y and X for space, "
                f"T for time and at most one C for channels, not {self.letters!r}."
            )

    @classmethod
    def from_image(cls, image: Raster) -> Self:
        """Infer the axes from an image's axis labels, units and shape.

        Up to three unlabeled axes are spatial. Of any others, one of length 5 or less is the
        channel axis, and the rest are time.

        Parameters
        ----------
        image : Raster
            The image. Its pixels are not read.

        Returns
        -------
        Axes

        Examples
        --------
        >>> Axes.from_image(Raster(np.zeros((9, 2, 8, 8)), Geometry.from_components(4)))
        Axes(letters='ZCYX')
        """
        names = [re.split("[^a-z]", label.lower())[0] for label in image.geometry.axis_labels]
        letters = [
            "T" if is_time_unit(unit) else _LETTER_BY_AXIS_LABEL.get(name, "")
            for name, unit in zip(names, image.geometry.units, strict=True)
        ]
        if all(letters) or letters.count("C") > (not image.rgb):  # the labels are inconsistent
            letters = [""] * len(letters)
        while len(unassigned := [axis for axis, letter in enumerate(letters) if not letter]) > 3:
            candidates = [axis for axis in unassigned[:-2] if names[axis] != "z"] or unassigned
            shortest = min(candidates, key=lambda axis: image.shape[axis])
            has_channels = "C" in letters or image.rgb
            if image.shape[shortest] <= _MAX_INFERRED_CHANNELS and not has_channels:
                letters[shortest] = "C"
            else:
                letters[candidates[0]] = "T"
        for axis, letter in zip(reversed(unassigned), "XYZ", strict=False):
            letters[axis] = letter
        return cls("".join(letters))

    @property
    def channel_axis(self) -> int | None:
        return self.letters.index("C") if "C" in self.letters else None

    @property
    def spatial_axes(self) -> tuple[int, ...]:
        axes = enumerate(self.letters, start=-len(self.letters))
        return tuple(axis for axis, letter in axes if letter in "ZYX")

    def get_grid_axes(self, letters: str) -> list[int]:
        """Return the axes that have one of `letters`, in an array without the channel axis."""
        grid_letters = self.letters.replace("C", "")
        return [axis for axis, letter in enumerate(grid_letters) if letter in letters]

    def validate_image(self, image: Raster) -> None:
        """Raise `ValueError` if the letters cannot describe `image`."""
        if len(self.letters) != len(image.shape):
            raise ValueError(
                f"Axes must have one letter for each of the image's {len(image.shape)} axes, "
                f"not {self.letters!r}."
            )
        if image.rgb and self.channel_axis is not None:
            raise ValueError(f"Axes cannot have a C for an RGB image. Correct {self.letters!r}.")

    def get_spatial_geometry(self, geometry: Geometry) -> Geometry:
        """Drop the nonspatial axes from a geometry whose last axes are the image's."""
        return geometry.drop_axes(*set(range(-geometry.ndim, 0)).difference(self.spatial_axes))

    def get_frame_index(self, position: Sequence[float]) -> FrameIndex:
        """Return the frame that contains a position in the image's data coordinates."""
        pairs = zip(self.letters, position, strict=True)
        return tuple(round(coordinate) for letter, coordinate in pairs if letter == "T")

    def get_grid(self, image: Raster) -> tuple[tuple[int, ...], Geometry]:
        """Return the shape and geometry of `image` without its channel axis."""
        if (axis := self.channel_axis) is None:
            return image.shape, image.geometry
        return image.shape[:axis] + image.shape[axis + 1 :], image.geometry.drop_axes(axis)

    def make_empty_overlay(self, image: Raster) -> Raster:
        """Return an overlay of broadcast zeros, as the template of a layer over `image`."""
        return self.make_overlay(np.broadcast_to(0, self.get_grid(image)[0]), image)

    def make_overlay(self, data: Any, image: Raster) -> Raster:
        """Wrap an array on the grid of `image`, so that napari displays it over every channel.

        napari aligns layers by their last axes, so only a leading channel axis can be dropped.
        Any other is kept with length 1, scaled to span all the channels.
        """
        if not (axis := self.channel_axis):
            return Raster(data, self.get_grid(image)[1])
        scale, translate = list(image.geometry.scale), list(image.geometry.translate)
        translate[axis] += scale[axis] * (image.shape[axis] - 1) / 2
        scale[axis] *= image.shape[axis]
        geometry = replace(image.geometry, scale=tuple(scale), translate=tuple(translate))
        return Raster(np.expand_dims(data, axis), geometry)
