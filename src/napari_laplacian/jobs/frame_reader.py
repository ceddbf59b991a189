"""Read a job's image and inputs, one frame at a time and only inside the solved window."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ..core.array_types import BoolArray
from ..core.lazy_arrays import LazyArray, load_window
from ..core.progress import Progress, ignore_progress
from ..core.slices import Window, get_slice_bounds, make_slices
from .axes import FrameIndex
from .frames.frame import Frame
from .frames.inputs import MASK
from .frames.layout import FrameLayout
from .frames.nodes import NODES, read_node_points
from .grid import PixelGrid
from .job import Job
from .sources import PointSet, Raster, Source

type GridReader = Callable[[PixelGrid], np.ndarray]
"""Returns an array on the window of a grid, with any channels last."""


@dataclass(frozen=True)
class FrameReader:
    """Reads the image and mask of a job at one pyramid level. It pickles without the job."""

    layout: FrameLayout
    extra_channels: tuple[Raster, ...]
    mask: Source | None
    intensity_range: tuple[float, float] | None

    @classmethod
    def from_job(cls, job: Job, level: int | None = None) -> Self:
        """Create the reader of `level`, which defaults to the job's level."""
        if level is None:
            layout, level = job.layout, job.level
        else:
            layout = FrameLayout.from_region(job.image, job.axes, job.region, level, 0)
        channels = (raster.get_level(min(level, len(raster.coarser))) for raster in job.channels)
        return cls(layout, tuple(channels), job.sources.get(MASK.name), job.intensity)

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """The length of the channel axis, or () if there is none."""
        image, axis = self.layout.image, self.layout.axes.channel_axis
        if image.rgb or self.extra_channels:
            return (3 if image.rgb else 1 + len(self.extra_channels),)
        return () if axis is None else (image.shape[axis],)

    def read_image(self, grid: PixelGrid) -> np.ndarray:
        """Read the window of `grid`, with any channels last and without alpha."""
        image, axis = self.layout.image, self.layout.axes.channel_axis
        pixels = load_window(image.data, self.layout.insert_channel_slice(grid.slices))
        if self.extra_channels:
            channels = (grid.resample_raster(raster, "A channel") for raster in self.extra_channels)
            return np.stack([pixels, *channels], axis=-1)
        if axis is not None:
            return np.moveaxis(pixels, axis, -1)
        return pixels[..., :3] if image.rgb else pixels

    def get_image(self, frame_index: FrameIndex) -> np.ndarray | LazyArray:
        """Return one frame: a view if the image is one NumPy array, and otherwise a lazy array."""
        arrays = [raster.data for raster in (self.layout.image, *self.extra_channels)]
        dtype = np.result_type(*(array.dtype for array in arrays))
        image = self.make_lazy_array(self.read_image, frame_index, dtype, self.channel_shape)
        return image[...] if len(arrays) == 1 and isinstance(arrays[0], np.ndarray) else image

    def get_mask(self, frame_index: FrameIndex) -> LazyArray | None:
        """Return the intersection of the mask and the intensity range, if the job has either."""
        if self.mask is None and self.intensity_range is None:
            return None
        return self.make_lazy_array(self._read_mask, frame_index, bool)

    def make_lazy_array(
        self, read: GridReader, index: FrameIndex, dtype: DTypeLike, channels: tuple[int, ...] = ()
    ) -> LazyArray:
        """Wrap `read` as an array with the shape of the frame `index`, followed by `channels`."""
        shape = (*self.layout.frame_shape, *channels)
        return LazyArray(partial(self._read_frame_window, read, index), shape, np.dtype(dtype))

    def threshold_intensity(self, pixels: np.ndarray) -> BoolArray:
        """Return where the image's own layer, or its brightest channel, is in the range."""
        assert self.intensity_range is not None
        if self.channel_shape:
            pixels = pixels[..., 0] if self.extra_channels else pixels.max(axis=-1)
        return (pixels >= self.intensity_range[0]) & (pixels <= self.intensity_range[1])

    def _read_mask(self, grid: PixelGrid) -> BoolArray:
        mask: Any = True if self.mask is None else MASK.read_source(self.mask, grid)
        if self.intensity_range:
            mask = mask & self.threshold_intensity(self.read_image(grid))
        return np.asarray(mask)

    def _read_frame_window(self, read: GridReader, index: FrameIndex, key: Window) -> np.ndarray:
        grid, axes = self.layout.get_frame_grid(index), self.layout.frame_axes
        bounds = get_slice_bounds(grid.slices)
        bounds[:, axes] = bounds[0, axes] + get_slice_bounds(key[: len(axes)])
        block = read(replace(grid, window=make_slices(*bounds)))
        return block[*self.layout.squeeze_key, *key[len(axes) :]]


def read_frame(job: Job, frame_index: FrameIndex, progress: Progress = ignore_progress) -> Frame:
    """Read one frame for the exact route. A lazy image is read when the method needs it."""
    layout, reader = job.layout, FrameReader.from_job(job)
    grid, image = layout.get_frame_grid(frame_index), reader.get_image(frame_index)
    inputs = {
        spec.name: spec.read_source(job.sources[spec.name], grid)[layout.squeeze_key]
        for spec in job.method.inputs
        if spec.name in job.sources
    }
    required = (inputs[spec.name] for spec in job.method.inputs if spec.required)
    if job.intensity and (job.carry or all(array.any() for array in required)):
        image = np.asarray(image)
        inputs[MASK.name] = reader.threshold_intensity(image) & inputs.get(MASK.name, True)
    frame = Frame(image, layout.spacing, job.image.rgb, inputs, job.settings, progress, job.unit)
    if isinstance(nodes := job.sources.get(NODES.name), PointSet):
        frame = replace(frame, node_points=read_node_points(grid, nodes, layout.frame_axes))
    rgb_inputs = (name for name, source in job.sources.items() if getattr(source, "rgb", False))
    return replace(frame, rgb_inputs=frozenset(rgb_inputs))
