"""Refine one level: group the blocks that have a band into bricks, solve them, and repair seams."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core import slices
from ..core.array_types import IndexArray
from ..core.progress import Progress, scale_progress
from .band import RefinementPass
from .bricks import Brick, solve_brick
from .level_labels import INPUT_SUFFIX, MAX_CONFIDENCE, LabelEstimate, LevelLabels
from .memory_budget import BlockIndex
from .scheduling import map_tasks
from .seed_points import SeedPoints

MAX_SOLVES_PER_BLOCK = 4
"""Without a limit, two bricks could disagree about a pixel forever."""
MIN_CONFLICT_PIXELS = 4
"""In 3-D, fewer conflicts around a block are a rough boundary, which is not worth another pass."""


class BandSize(NamedTuple):
    """An estimate of the nodes in one block's band, and the labels that occur in it."""

    n_nodes: int
    ids: frozenset[int]


def refine_level(
    state: RefinementPass, cache_directory: Path, progress: Progress
) -> tuple[LevelLabels, list[bool]]:
    """Return the level's labels, and for each brick whether it was reused from the cache."""
    labels, level, budget = state.labels, state.labels.level, state.labels.budget
    stage, n_threads = f"Refining at 1:{max(level.factors)}", budget.n_block_threads
    blocks, solve_counts = _find_candidate_blocks(labels), Counter[BlockIndex]()
    remaining, reused = 1.0, []
    while blocks:
        fractions = 1 - remaining * np.array([1, 0.95, 0.15, 0.14, 0.1])
        reports = (scale_progress(progress, *bounds) for bounds in pairwise(fractions))
        sizes = map_tasks(partial(_measure_band, state), blocks, n_threads, stage, next(reports))
        bands = {block: size for block, size in zip(blocks, sizes, strict=True) if size}
        bricks = list(_group_into_bricks(labels, list(bands), bands))
        task, block_paths = partial(solve_brick, state, cache_directory), dict(labels.block_paths)
        for paths, cached in map_tasks(task, bricks, budget.n_brick_threads, stage, next(reports)):
            block_paths |= paths
            reused.append(cached)
        solve_counts.update(bands.keys())
        labels, remaining = replace(labels, block_paths=block_paths), remaining / 10

        exhausted = {block for block, n in solve_counts.items() if n >= MAX_SOLVES_PER_BLOCK}
        seams = map_tasks(partial(_find_seams, labels), [*bands], n_threads, stage, next(reports))
        blocks = sorted(set().union(*seams) - exhausted)
        parts = map_tasks(partial(_find_conflicts, labels), blocks, n_threads, stage, next(reports))
        conflicts = SeedPoints.from_parts(parts, len(level.shape)).project_to_level(level, level)
        state = replace(state, labels=labels, conflicts=conflicts)
        blocks = sorted(_find_nearby_blocks(state, conflicts.coordinates) - exhausted)
    return labels, reused


def _find_candidate_blocks(labels: LevelLabels) -> list[BlockIndex]:
    """List the blocks under the coarser level's solved ones; others have one label and no seed."""
    coarser, level = labels.base, labels.level
    assert isinstance(coarser, LevelLabels)
    if isinstance(coarser.base, LabelEstimate):
        return list(labels.budget.iter_blocks(level.window))
    blocks: set[BlockIndex] = set()
    for block in coarser.block_paths:
        window = coarser.level.upsample_window(level, coarser.get_block_window(block))
        blocks.update(labels.budget.iter_blocks(slices.pad_slices(window, 1, level.shape)))
    return sorted(blocks)


def _measure_band(state: RefinementPass, block: BlockIndex) -> BandSize | None:
    estimate, _, band = state.find_band(state.labels.get_block_window(block, margin=0))
    if not (count := int(np.count_nonzero(band))):
        return None
    # Add the fixed neighbors and the outliers. At a seam, most nodes are outliers.
    n_nodes = min(count * 5 // 4 + band.size // (32 if state.conflicts is None else 6), band.size)
    return BandSize(n_nodes, frozenset(np.unique(estimate.labels[band]).tolist()) - {0})


def _group_into_bricks(
    labels: LevelLabels, blocks: list[BlockIndex], bands: dict[BlockIndex, BandSize]
) -> Iterator[Brick]:
    """Bisect `blocks` until each part fits, at planes that a stroke elsewhere does not move."""
    if not blocks:
        return
    budget, low, high = labels.budget, np.min(blocks, axis=0), np.max(blocks, axis=0)
    n_labels = len(frozenset().union(*(bands[block].ids for block in blocks)))
    if len(blocks) == 1 or budget.fits_brick(sum(bands[b].n_nodes for b in blocks), n_labels):
        box = slices.make_slices(low * budget.block_side, (high + 1) * budget.block_side)
        box = slices.pad_slices(box, budget.brick_overlap, labels.level.shape)
        windows = (labels.get_block_window(b, 0) for b in budget.iter_blocks(box) if b in bands)
        yield Brick(blocks, [slices.intersect_slices(window, box) for window in windows])
        return
    # The highest bit in which the block indices differ defines the plane.
    bit_lengths = [int(difference).bit_length() for difference in low ^ high]
    axis = int(np.argmax(bit_lengths))
    for bit in (0, 1):
        half = [block for block in blocks if (block[axis] >> (bit_lengths[axis] - 1)) % 2 == bit]
        yield from _group_into_bricks(labels, half, bands)


def _find_seams(labels: LevelLabels, block: BlockIndex) -> set[BlockIndex]:
    """Find the blocks on both sides, wherever a solve changed labels at its brick's boundary."""
    window, brick_directory = labels.get_block_window(block), labels.block_paths[block].parent
    changed = labels.load_block(block).labels != labels.load_block(block, INPUT_SUFFIX).labels
    seams = set()
    for neighbor in labels.budget.iter_blocks(window):
        path = labels.block_paths.get(neighbor)
        if path is None or path.parent != brick_directory:
            overlap = slices.intersect_slices(window, labels.get_block_window(neighbor))
            if changed[slices.make_relative(overlap, window)].any():
                seams |= {neighbor} if path is None else {neighbor, block}
    return seams


def _find_conflicts(labels: LevelLabels, block: BlockIndex) -> SeedPoints:
    """Find the pixels in a block's margin where a neighbor is confident of another label."""
    window = labels.get_block_window(block)
    if block in labels.block_paths:
        expected = labels.load_block(block).labels
    else:
        expected = replace(labels, block_paths={}).read_window(window).labels
    actual, confidence = labels.read_window(window)
    conflicts = (expected != actual) & (confidence > MAX_CONFIDENCE // 8)
    if labels.level.effective_ndim == 3:  # in 2-D, so few pixels may be a line's whole width
        conflicts &= np.count_nonzero(conflicts) >= MIN_CONFLICT_PIXELS
    return SeedPoints(np.argwhere(conflicts) + [span.start for span in window], actual[conflicts])


def _find_nearby_blocks(state: RefinementPass, points: IndexArray) -> set[BlockIndex]:
    """Find the blocks within `band_radius` of `points`."""
    shape, side = state.labels.level.shape, state.labels.budget.block_side
    corners = state.band_radius * (2 * np.array(list(np.ndindex((2,) * len(shape)))) - 1)
    blocks = np.clip(points[:, None] + corners, 0, np.subtract(shape, 1)) // side
    return set(map(tuple, np.unique(blocks.reshape(-1, len(shape)), axis=0).tolist()))
