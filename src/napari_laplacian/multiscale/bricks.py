"""Solve the bands of a brick's blocks as one system, and cache the result on disk."""

import hashlib
import time
import uuid
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.array_types import IndexArray
from ..core.slices import Window, compute_flat_indices, get_slices_shape, pad_slices
from ..core.temporary_directories import create_temporary_directory
from ..graphs.graph import Graph
from ..jit.thread_pool import map_parallel
from ..methods.random_walker.segmentation import refine_labels
from .band import RefinementPass
from .band_graph import FREE, build_band_graph, merge_band_graphs
from .level_labels import INPUT_SUFFIX, MAX_CONFIDENCE, LabelEstimate, load_estimate, save_estimate
from .memory_budget import BlockIndex

SOLVER_TOLERANCE = 0.2
"""The solver's error estimate is conservative, and confidences are stored in 8 bits."""
SHIFT_TOLERANCE, MAX_SHIFTED_FRACTION = 16, 0.01
"""A cached block is invalid if the coarser level's confidence changed by more than the tolerance
at more than this fraction of the block's solved pixels."""
REVERSAL_SHIFT = 3 * MAX_CONFIDENCE // 2
"""One pixel that shifted this far, from one confident label to another, invalidates the block."""

type PixelUpdates = tuple[IndexArray, LabelEstimate]
"""Ascending flat pixel indices, and their new values."""


class Brick(NamedTuple):
    """The `blocks` that a solve stores, and the `windows` it solves, which overlap other bricks."""

    blocks: list[BlockIndex]
    windows: list[Window]


def solve_brick(
    state: RefinementPass, cache_directory: Path, brick: Brick
) -> tuple[dict[BlockIndex, Path], bool]:
    """Return the file of each block, and whether the files are from an earlier solve.

    Each solve is written atomically, as one subdirectory of the brick's cache entry.
    """

    def get_block_paths(directory: Path) -> dict[BlockIndex, Path]:
        return {block: directory / "-".join(map(str, block)) for block in brick.blocks}

    entry = cache_directory / _compute_cache_key(state, brick)
    for paths in map(get_block_paths, sorted(entry.glob("[0-9]*"), reverse=True)):
        if all(_is_cached_block_valid(state, *item) for item in paths.items()):
            return paths, True

    updates = _solve_bands(state, brick)
    entry.mkdir(parents=True, exist_ok=True)
    with create_temporary_directory(entry, "staging") as staging:
        items = list(get_block_paths(staging).items())
        map_parallel(lambda item: _save_block(state, updates, *item), items)
        directory = staging.rename(entry / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}")
    return get_block_paths(directory), False


def _solve_bands(state: RefinementPass, brick: Brick) -> PixelUpdates | None:
    """Solve for the free pixels. Those not connected to a fixed pixel get no update."""
    graphs = list(filter(None, map_parallel(partial(build_band_graph, state), brick.windows)))
    if not graphs:
        return None
    pixel, role, (labels, confidence), edges, prior_inputs = merge_band_graphs(graphs)
    del graphs
    if not len(ids := np.unique(labels[labels != 0])):
        return None
    prior = state.prior.build_prior(prior_inputs, ids) if state.prior and prior_inputs else None
    graph, margin = Graph.from_edges(edges), confidence / np.float32(MAX_CONFIDENCE)
    result = refine_labels(graph, ids, labels, margin, role != FREE, prior, SOLVER_TOLERANCE)
    solved = (role == FREE) & (result.labels != 0)
    return pixel[solved], LabelEstimate.from_confidence(
        result.labels[solved], result.confidence[solved]
    )


def _save_block(
    state: RefinementPass, updates: PixelUpdates | None, block: BlockIndex, path: Path
) -> None:
    window = state.labels.get_block_window(block)
    initial = state.read_estimate(window)[0]
    solved = LabelEstimate(*(array.flatten() for array in initial))
    if updates is not None:  # they are sorted, so those in each row of the block are contiguous
        (pixel, values), width = updates, get_slices_shape(window)[-1]
        row_starts = compute_flat_indices(window, state.labels.level.shape)[..., 0].ravel()
        starts, stops = np.searchsorted(pixel, [row_starts, row_starts + width])
        counts = stops - starts
        source = np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)
        shift = np.repeat(np.arange(len(row_starts)) * width - row_starts, counts)
        solved.assign_pixels(pixel[source] + shift, values.select_pixels(source))
    save_estimate(path, solved)
    save_estimate(path.with_suffix(INPUT_SUFFIX), initial)


def _compute_cache_key(state: RefinementPass, brick: Brick) -> str:
    """Hash a brick's pixels, seeds and settings. Distant seeds act through the coarser level."""
    level = state.labels.level

    def hash_window(window: Window) -> bytes:
        pixels = level.read_pixels(window)
        padded = pad_slices(window, state.band_radius + 1, level.shape)
        arrays = [pixels.channels, np.packbits(True if pixels.mask is None else pixels.mask)]
        for points in filter(None, (state.seeds, state.conflicts)):
            nearby = points.crop_to_window(padded)
            arrays += [nearby.coordinates, nearby.ids.astype(np.uint64)]
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()

    flags = state.prior is None, state.outlier_model is None
    settings = level.shape, level.spacing, state.model, flags, state.band_radius, brick
    digests = map_parallel(hash_window, brick.windows)
    return hashlib.sha256(repr((settings, digests)).encode()).hexdigest()[:16]


def _is_cached_block_valid(state: RefinementPass, block: BlockIndex, path: Path) -> bool:
    """Test that a block was solved from nearly the current estimate, and has no deleted label."""
    current = state.read_estimate(state.labels.get_block_window(block))[0]
    solved = load_estimate(path, current.labels.shape)
    initial = load_estimate(path.with_suffix(INPUT_SUFFIX), current.labels.shape)
    sign = np.where(initial.labels == current.labels, np.int16(-1), np.int16(1))
    shift = np.abs(current.confidence + sign * initial.confidence)
    n_updated = np.count_nonzero(solved.confidence != initial.confidence)
    return bool(
        np.count_nonzero(shift > SHIFT_TOLERANCE) <= MAX_SHIFTED_FRACTION * n_updated
        and shift.max() < REVERSAL_SHIFT
        and np.isin(solved.labels[solved.labels != current.labels], state.ids).all()
    )
