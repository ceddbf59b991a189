"""Fit each level's edge-weight model to a mosaic of small patches from the whole level."""

import itertools
import math
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ..core.array_types import BoolArray, Float64Array, IndexArray
from ..core.progress import Progress, scale_progress
from ..core.slices import Window, find_bounding_box, get_slices_shape
from ..graphs.pixels import Pixels
from ..graphs.weights.affinities import WeightKind
from ..graphs.weights.edge_weights import EdgeWeightModel
from ..graphs.weights.sampling import compute_sample_stride, make_jittered_indices, sample_pixels
from .level import PyramidLevel
from .memory_budget import MemoryBudget
from .scheduling import map_tasks

PATCH_MARGIN = 2
"""The width over which smoothing mixes a patch with its neighbor in the mosaic."""
PATCH_SIDE = 2 + 2 * PATCH_MARGIN
COARSE_BETA_FACTOR = 2.0
"""A coarse level's mean step is mostly structure, not noise, and would make its edges too weak."""


class Calibration(NamedTuple):
    models: list[EdgeWeightModel]  # one per level, finest first
    feature_sample: Float64Array  # of the finest level, as (channels, n)


def calibrate_levels(
    levels: list[PyramidLevel],
    weights: WeightKind,
    beta: float,
    budget: MemoryBudget,
    progress: Progress,
) -> Calibration:
    """Fit the models in the mask's bounding box. All share the finest level's normalization."""
    finest, coarsest = levels[0], levels[-1]
    mask = coarsest.read_mask(coarsest.window)
    if mask is not None and not np.any(mask):
        raise ValueError("image is entirely masked out or NaN. Check the mask.")
    coarsest_box = coarsest.window if mask is None else find_bounding_box(mask)
    boxes = [coarsest.upsample_window(level, coarsest_box) for level in levels]

    # Computing a pixel's weights takes a tenth of the memory of solving for it.
    max_pixels = 10 * budget.max_nodes // finest.n_channels
    mosaic, interior = _read_mosaic(finest, boxes[0], max_pixels, budget, progress)
    model, features = EdgeWeightModel.fit_pixels(mosaic, weights, beta, interior)
    models, feature_sample = [model], sample_pixels(features, interior)
    beta, report = COARSE_BETA_FACTOR * beta, scale_progress(progress, 1, 1)
    for level, box in zip(levels[1:], boxes[1:], strict=True):
        mosaic, interior = _read_mosaic(level, box, budget.max_coarsest_pixels, budget, report)
        fitted = EdgeWeightModel.fit_pixels(mosaic, weights, beta, interior, model.normalizer)
        models.append(fitted[0])
    return Calibration(models, feature_sample)


def select_patch_stride(box: Window, max_pixels: int) -> float:
    """Space the patches so that they hold about `max_pixels`. A stride of 0 selects all pixels.

    If `max_pixels` allows, the patches lie where the exact route samples the image.
    """
    shape = tuple(n for n in get_slices_shape(box) if n > 1)
    if (n_pixels := math.prod(shape)) <= max_pixels:
        return 0
    stride: float = PATCH_SIDE * (n_pixels / max_pixels) ** (1 / len(shape))
    stride = max(compute_sample_stride(n_pixels, shape), stride)
    # A short axis contributes nearly all of its pixels, so the others must contribute fewer.
    while stride < max(shape) and count_patch_pixels(box, stride) > 2 * max_pixels:
        stride *= 1.1
    return stride


def count_patch_pixels(box: Window, stride: float) -> int:
    return math.prod(len(_select_patch_indices(span, stride)[0]) for span in box)


def _select_patch_indices(span: slice, stride: float) -> tuple[IndexArray, BoolArray]:
    """Return the patches' indices along one axis, and which of them are outside the margins."""
    length = span.stop - span.start
    if stride < PATCH_SIDE or length <= 2 * PATCH_SIDE:
        return np.arange(span.start, span.stop), np.ones(length, bool)
    starts = make_jittered_indices(length - 1, stride) - PATCH_MARGIN
    offsets = np.tile(np.arange(PATCH_SIDE), len(starts))
    indices = span.start + np.clip(starts.repeat(PATCH_SIDE) + offsets, 0, length - 1)
    return indices, (offsets >= PATCH_MARGIN) & (offsets < PATCH_SIDE - PATCH_MARGIN)


def _read_mosaic(
    level: PyramidLevel, box: Window, max_pixels: int, budget: MemoryBudget, progress: Progress
) -> tuple[Pixels, BoolArray]:
    """Return the patches side by side, and a mask of the valid pixels outside their margins."""
    stride = select_patch_stride(box, max_pixels)
    indices, interiors = zip(*(_select_patch_indices(span, stride) for span in box), strict=True)

    # One task reads, in ascending order, all the patches in one chunk of the level.
    groups = [
        np.split(ascending, np.flatnonzero(np.diff(ascending // budget.chunk_side)) + 1)
        for ascending in map(np.sort, indices)
    ]
    task, chunks = partial(_read_patches, level), list(itertools.product(*groups))
    tiles = np.empty(list(map(len, groups)), object)
    results = map_tasks(task, chunks, budget.n_block_threads, "Sampling the image", progress)
    for position, tile in zip(np.ndindex(tiles.shape), results, strict=True):
        tiles[position] = tile
    channels = np.block(tiles.tolist())[:, *np.ix_(*(i.argsort().argsort() for i in indices))]

    mask = np.isfinite(channels).all(axis=0)
    if level.data.dtype.kind != "f":  # the range of a probability image follows from its dtype
        channels = np.nan_to_num(channels, copy=False).astype(level.data.dtype, copy=False)
    interior = reduce(np.logical_and.outer, interiors) & mask
    if not interior.any():
        raise ValueError("image is almost entirely masked out or NaN. Crop it to the valid part.")
    return Pixels(channels, level.spacing, None if mask.all() else mask, level.is_rgb), interior


def _read_patches(level: PyramidLevel, indices: tuple[IndexArray, ...]) -> np.ndarray:
    channels = level.read_channels(tuple(slice(index[0], index[-1] + 1) for index in indices))
    for axis, index in enumerate(indices, start=1):
        channels = channels.take(index - index[0], axis)
    return channels
