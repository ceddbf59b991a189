"""An image's levels: loaded from its own pyramid, or computed by downsampling."""

import math
import shutil
import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core.progress import Progress, scale_progress
from ..core.slices import Shape, Window, split_into_tiles
from .calibration import Calibration
from .level import PyramidLevel
from .memory_budget import MemoryBudget
from .scheduling import map_tasks
from .scratch_directory import check_exists

MAX_LEVEL_STEP = 4
"""A larger factor between two levels would lose structures that refinement cannot recover."""


class ImagePyramid:
    """The usable ones among an image's own `coarser` levels, and more that are computed on demand.

    Solved bricks are stored in `directory`. Computed levels are not, since the image may change.
    """

    def __init__(self, finest: PyramidLevel, coarser: list[Any], directory: Path | None) -> None:
        self.brick_directory = (directory or finest.scratch.path).absolute() / "bricks"
        self._levels = [finest]
        for data in coarser if finest.mask is None else ():  # they would mix in masked pixels
            if (level := _load_level(data, self._levels[-1], finest)) is None:
                break
            self._levels.append(level)
        self._has_loaded_levels = len(self._levels) > 1
        self.calibration_cache: dict[tuple[object, ...], Calibration] = {}

    @property
    def finest(self) -> PyramidLevel:
        return self._levels[0]

    def build_levels(
        self, max_pixels: float, budget: MemoryBudget, progress: Progress
    ) -> list[PyramidLevel]:
        """Return the levels, finest first, down to the first that has at most `max_pixels`."""
        levels, max_pixels, remaining = self._levels, max(max_pixels, 1), 1.0
        while (last := levels[-1]).n_pixels > max_pixels:
            report = scale_progress(progress, 1 - remaining, 1 - remaining / 8)
            with last.scratch.report_disk_full():
                coarser, has_masked_pixels = _downsample_level(last, budget, report)
            levels[-1:] = replace(last, has_masked_pixels=has_masked_pixels), coarser
            remaining /= 8
        *finer, coarsest = levels[: 1 + sum(level.n_pixels > max_pixels for level in levels)]
        if self._has_loaded_levels and finer and coarsest.read_mask(coarsest.window) is not None:
            # In the image's own pyramid, NaN may have spread over valid pixels.
            self._levels, self._has_loaded_levels, self.calibration_cache = levels[:1], False, {}
            return self.build_levels(max_pixels, budget, progress)
        return [*finer, coarsest]


def _load_level(data: Any, finer: PyramidLevel, finest: PyramidLevel) -> PyramidLevel | None:
    """Wrap `data` as the level after `finer`, if its dtype matches and its steps are integers."""
    level = replace(finer, data=data)
    if data.dtype != finest.data.dtype or level.n_channels != finest.n_channels:
        return None
    # Lengths are rounded up or down, so a short axis fits several steps. It takes the one that is
    # nearest to the step of the longest axis.
    axis = int(np.argmax(np.subtract(finer.shape, level.shape)))
    reference_step, steps = finer.shape[axis] / level.shape[axis], []
    for fine, coarse, factor in zip(finest.shape, level.shape, finer.factors, strict=True):
        candidates = np.arange(1, MAX_LEVEL_STEP + 1)
        candidates = candidates[abs(fine / (factor * candidates) - coarse) < 1]
        if not len(candidates):
            return None
        steps.append(int(candidates[abs(candidates - reference_step).argmin()]))
    return _scale_level(level, tuple(steps))


def _downsample_level(
    level: PyramidLevel, budget: MemoryBudget, progress: Progress
) -> tuple[PyramidLevel, bool]:
    """Halve the finely sampled axes by averaging. Also return whether any pixel was masked out."""
    import zarr  # slow to import

    axes = zip(level.shape, level.spacing, strict=True)
    steps = tuple(2 if n > 1 and spacing < 1.5 * level.min_spacing else 1 for n, spacing in axes)
    channels = () if level.channel_axis is None else (level.n_channels,)
    shape = (*channels, *(-(-n // step) for n, step in zip(level.shape, steps, strict=True)))
    chunks = tuple(np.minimum(shape, [*channels, *budget.chunk_side // np.array(steps)]).tolist())
    check_exists(level.scratch.path)
    path, dtype = level.scratch.path / uuid.uuid4().hex, _select_mean_dtype(level.data)
    windows = split_into_tiles(level.shape, [budget.chunk_side] * len(steps))
    try:
        data = zarr.create_array(path, shape=shape, chunks=chunks, dtype=dtype, fill_value=0)
        task = partial(_downsample_chunk, level, steps, data)
        n_masked = sum(map_tasks(task, windows, budget.n_block_threads, "Downsampling", progress))
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise
    axis = 0 if channels else None
    coarser = replace(level, data=data, channel_axis=axis, mask=None, has_masked_pixels=None)
    return _scale_level(coarser, steps), n_masked > 0


def _scale_level(level: PyramidLevel, steps: Shape) -> PyramidLevel:
    factors, spacing = np.multiply(level.factors, steps), np.multiply(level.spacing, steps)
    return replace(level, factors=tuple(factors.tolist()), spacing=tuple(spacing.tolist()))


def _downsample_chunk(level: PyramidLevel, steps: Shape, output: Any, window: Window) -> bool:
    """Write one chunk of `output`, and return whether `window` has masked pixels."""
    pixels = level.read_pixels(window)
    mask = pixels.mask
    channels = (image if mask is None else np.where(mask, image, 0) for image in pixels.channels)
    means = np.stack([_compute_block_means(image, steps) for image in channels])
    if mask is not None:
        coverage = _compute_block_means(mask, steps)
        means /= np.where(coverage > 0, coverage, np.nan)
    axes = zip(window, steps, strict=True)
    target = tuple(slice(span.start // step, -(-span.stop // step)) for span, step in axes)
    output[..., *target] = means if len(output.shape) > len(target) else means[0]
    return mask is not None


def _compute_block_means(image: np.ndarray, steps: Shape) -> np.ndarray:
    """Average pairs along each axis whose step is 2. An odd axis repeats its last pixel."""
    padding = [(0, -n % step) for n, step in zip(image.shape, steps, strict=True)]
    sums = np.pad(image, padding, "edge").astype(_select_mean_dtype(image), copy=False)
    for axis in np.flatnonzero(np.array(steps) > 1):
        leading = (slice(None),) * axis
        sums = sums[*leading, ::2] + sums[*leading, 1::2]
    return np.asarray(sums / math.prod(steps))


def _select_mean_dtype(array: Any) -> np.dtype[Any]:
    """Select float32, unless it could lose a small contrast on a large offset."""
    return np.dtype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
