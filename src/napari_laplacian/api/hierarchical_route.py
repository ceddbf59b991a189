"""Translate a call's arguments for the hierarchical route. Public functions and jobs share this."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..core import slices
from ..core.chunks import find_occupied_blocks, is_local_zarr, split_into_blocks
from ..core.lazy_arrays import load_window
from ..core.memory_costs import BYTES_PER_SEED
from ..core.progress import Progress, ignore_progress, scale_progress
from ..memory import MemoryLimit, TooLarge
from ..multiscale.label_volume import LazyDirichletResult
from ..multiscale.level import PyramidLevel
from ..multiscale.memory_budget import MemoryBudget
from ..multiscale.seed_points import SeedPoints
from .route_selection import Arguments, MemoryEstimator, plan_exact_route, select_route
from .validation import validate_label_ids, validate_points
from .volume import Volume, validate_lazy_array


def segment_volume(volume: Volume, arguments: Arguments) -> LazyDirichletResult:
    """Run `dirichlet` on the hierarchical route."""
    report = scale_progress(arguments["progress"], 0, 0.03)
    seeds = gather_seeds("seeds", arguments["seeds"], volume, arguments["memory_limit"], report)
    if not seeds:
        raise ValueError("seeds are all 0. Paint at least one seed for each label.")
    driver = volume.create_driver(arguments, (0.03, 1), arguments["callback"])
    return LazyDirichletResult.from_volume(driver.segment_seeds(seeds, arguments["appearance"]))


def cut_volume[T](
    volume: Volume, function: Callable[..., T], estimator: MemoryEstimator, arguments: Arguments
) -> T:
    """Run an unseeded `function` on the finest level that fits in memory, and refine its labels."""
    level, coarse = load_coarse_level(volume, estimator, arguments)
    for name in ("ground", "hint"):
        if coarse.get(name) is not None and np.shape(coarse[name])[-1:] == (len(level.shape),):
            points = np.asarray(coarse[name])
            scaled = np.clip((points + 0.5) / level.factors - 0.5, 0, np.subtract(level.shape, 1))
            # Points outside the image stay there, so that `function` reports them.
            coarse[name] = np.where((points > -1) & (points < volume.shape), scaled, points)
    if coarse.get("groups") is not None:
        groups = gather_seeds("groups", coarse["groups"], volume, arguments["memory_limit"])
        groups = groups.project_to_level(level, volume.finest)
        coarse["groups"] = groups.rasterize_window(level.window)
    if getattr(coarse.get("model"), "shape", None) == volume.shape:
        axes = zip(level.shape, level.factors, strict=True)
        coarse["model"] = load_window(coarse["model"], tuple(slice(0, n * f, f) for n, f in axes))

    result: Any = function(**coarse)
    refined = volume.create_driver(arguments, (0.7, 1)).refine_labels(result.labels, level)
    labels = {"labels": refined.levels[0]} if "labels" in vars(result) else {}
    return cast(T, replace(result, volume=refined, **labels))


def load_coarse_level(
    volume: Volume, estimator: MemoryEstimator, arguments: Arguments
) -> tuple[PyramidLevel, dict[str, Any]]:
    """Load the finest level on which a method fits, and return it with the arguments for it.

    The image, with any channels last, its mask and the settings that are lengths are converted.
    """

    def fits_in_memory(level: PyramidLevel) -> bool:
        coarse = {**arguments, "spacing": level.spacing, "mask": level.read_mask(level.window)}
        coarse |= {"channel_axis": level.channel_axis, "rgb": level.is_rgb, "worst_case": True}
        _, peak_bytes = plan_exact_route(level.data, estimator, coarse, len(level.shape))
        return select_route(peak_bytes, level.n_pixels, arguments["memory_limit"], None) == "exact"

    level = volume.create_driver(arguments, (0, 0.1)).select_level(fits_in_memory)
    pixels, finest = level.read_pixels(level.window), volume.finest
    axis = None if level.channel_axis is None else -1
    image = pixels.channels[0] if axis is None else np.moveaxis(pixels.channels, 0, axis)
    is_integer = finest.data.dtype.kind != "f"
    if arguments["weights"] == "probability" and is_integer and np.nanmax(image) > 1:
        image = np.rint(np.nan_to_num(image)).astype(finest.data.dtype)  # which implies its range

    coarse = {**arguments, "image": image, "mask": pixels.mask, "spacing": level.spacing}
    coarse |= {"channel_axis": axis, "rgb": level.is_rgb}
    coarse["progress"] = scale_progress(arguments["progress"], 0.1, 0.7)
    if "border" in coarse:
        coarse["border"] = math.ceil(coarse["border"] / max(level.factors))
    if "texture" in coarse:
        coarse["texture"] *= finest.min_spacing / level.min_spacing
    return level, coarse


def gather_seeds(
    name: str,
    seeds: Any,
    volume: Volume,
    memory_limit: MemoryLimit,
    progress: Progress = ignore_progress,
    windows: Sequence[slices.Window] | None = None,
) -> SeedPoints:
    """Validate `SeedPoints`, or list the nonzero pixels of an array, one window at a time.

    `windows`, if given, are the only parts of the array that can hold seeds.
    """
    if isinstance(seeds, SeedPoints):
        points = SeedPoints(*validate_points(name, seeds.coordinates, seeds.ids, volume.shape))
        return SeedPoints.from_parts([points], len(volume.shape))
    array = validate_lazy_array(name, seeds, volume.shape)
    budget = MemoryBudget.from_limit(memory_limit, volume.finest)
    windows = _list_windows(array, budget.chunk_side) if windows is None else windows
    parts, count, max_count = [], 0, budget.limit_bytes // BYTES_PER_SEED
    for index, window in enumerate(windows):
        progress(f"Reading the {name}", index / len(windows))
        values = load_window(array, window)
        if (count := count + int(np.count_nonzero(values))) > max_count:
            raise TooLarge(
                f"{name} mark over {max_count:,} pixels, which is more than memory_limit allows. "
                "Mark strokes rather than whole regions, or raise the memory limit."
            )
        if len(flat := np.flatnonzero(values != 0)):
            local = np.transpose(np.unravel_index(flat, values.shape))
            ids = validate_label_ids(name, values.flat[flat], flat.shape)
            parts.append(SeedPoints(local + slices.get_slice_bounds(window)[0], ids))
    return SeedPoints.from_parts(parts, len(volume.shape))


def _list_windows(array: Any, side: int) -> list[slices.Window]:
    """List only the stored chunks of a zarr array, and split a large shard into several windows."""
    if not is_local_zarr(array):
        return slices.split_into_tiles(array.shape, [side] * array.ndim)
    max_pixels = side ** sum(n > 1 for n in array.shape)
    return [
        slices.make_absolute(part, shard)
        for shard in find_occupied_blocks(array)
        for part in split_into_blocks(slices.get_slices_shape(shard), array.chunks, max_pixels)
    ]
