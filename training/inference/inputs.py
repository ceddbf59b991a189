"""The image, read one window at a time, and the prompts of one object."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_laplacian.core.array_types import Float64Array, IndexArray
from napari_laplacian.core.slices import Shape
from napari_laplacian.graphs.pixels import Pixels


@dataclass(frozen=True)
class ImageSource:
    """An image of any size. `read_pixels` takes one slice per axis, which may have a step."""

    read_pixels: Callable[[tuple[slice, ...]], Pixels]
    shape: Shape
    spacing: Float64Array
    """The pixel size along each axis, in units of the smallest."""


class Prompts(NamedTuple):
    """Pixel indices, each of shape (n, ndim), in the order of the network's prompt channels."""

    foreground: IndexArray
    background: IndexArray
    """The background seeds and the seeds of all other objects."""
    enclosure: IndexArray
    """The interior of lassos and boxes, which hold the object with some margin."""

    @property
    def positive(self) -> IndexArray:
        return np.concatenate([self.foreground, self.enclosure])
