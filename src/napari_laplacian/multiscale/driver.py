"""The hierarchical route: label the coarsest level in memory, then refine each finer level."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..core.array_types import Float32Array, IndexArray
from ..core.memory_costs import BRICK_BYTES_PER_NODE, COARSE_CUT_MIN_BYTES_PER_PIXEL
from ..core.progress import Progress, scale_progress
from ..core.slices import get_slice_bounds, make_slices, pad_slices
from ..graphs.weights.affinities import WeightKind
from ..graphs.weights.edge_weights import EdgeWeightModel, build_weighted_lattice
from ..methods.random_walker.segmentation import solve_random_walker
from .band import OutlierModel, RefinementPass
from .calibration import Calibration, calibrate_levels
from .label_volume import LabelVolume, SpatialMetadata
from .level import HALO_WIDTH, PyramidLevel
from .level_labels import MAX_CONFIDENCE, LabelEstimate, LevelLabels
from .memory_budget import MemoryBudget
from .pyramid import ImagePyramid
from .refinement import refine_level
from .scheduling import map_tasks
from .seed_points import SeedPoints
from .shared_prior import SharedPrior

UNCERTAIN_SLICE_COUNT = 30
"""A level also solves its least confident pixels: a fraction of this count over its side length."""
MIN_CONFIDENCE_RANGE = 64, 240
"""The bounds, out of `MAX_CONFIDENCE`, on the threshold that selects those pixels."""


@dataclass(frozen=True)
class MultiscaleDriver:
    """One run on a pyramid. `callback` gets the labels after each level but the finest."""

    pyramid: ImagePyramid
    metadata: SpatialMetadata
    budget: MemoryBudget
    weights: WeightKind
    beta: float
    callback: Callable[[LabelVolume], Any] | None
    progress: Progress

    def segment_seeds(self, seeds: SeedPoints, appearance: bool) -> LabelVolume:
        """Solve the random walker on the coarsest level, and refine its labels."""
        levels, (models, sample) = self._prepare_levels(self.budget.max_coarsest_pixels)
        seeds, features = self._read_seed_features(seeds, models[0])
        if not seeds:
            raise ValueError("seeds all lie on masked-out pixels. Paint some inside the mask.")

        coarsest, window, model = levels[-1], levels[-1].window, models[-1]
        pixels = coarsest.read_pixels(window)
        coarse_seeds = seeds.project_to_level(coarsest, levels[0])
        graph = build_weighted_lattice(model.compute_features(pixels), model.affinity, pixels)
        shared = prior = None
        if appearance:
            shared = SharedPrior.from_seeds(levels, graph, seeds, features, sample)
        if shared:
            inputs = shared.compute_inputs(coarsest, window, graph, graph.compute_min_affinity())
            prior = shared.build_prior(inputs, np.unique(coarse_seeds.ids))
        result = solve_random_walker(
            graph,
            coarse_seeds.rasterize_window(window),
            prior,
            available_bytes=self.budget.max_nodes * BRICK_BYTES_PER_NODE,
            progress=scale_progress(self.progress, 0.22, 0.3),
        )
        estimate = LabelEstimate.from_confidence(
            result.labels.astype(seeds.ids.dtype), result.confidence
        )
        del graph, prior, result
        ids = np.unique(seeds.ids)
        outliers = OutlierModel.from_features(seeds.ids, features, sample)
        return self._refine_levels(levels, models, estimate, ids, seeds, shared, outliers)

    def select_level(self, fits_in_memory: Callable[[PyramidLevel], bool]) -> PyramidLevel:
        """Select the finest level on which an unseeded method fits, or else the smallest level."""
        max_pixels = self.budget.limit_bytes / COARSE_CUT_MIN_BYTES_PER_PIXEL
        while True:
            level = self.pyramid.build_levels(max_pixels, self.budget, self.progress)[-1]
            if level.n_pixels <= 8 ** len(level.shape) or fits_in_memory(level):
                return level
            max_pixels = level.n_pixels - 1

    def refine_labels(self, labels: np.ndarray, level: PyramidLevel) -> LabelVolume:
        """Refine the `labels` that an unseeded method found on `level`."""
        levels, (models, _) = self._prepare_levels(level.n_pixels)
        if (levels[-1].shape, levels[-1].factors) != (level.shape, level.factors):
            raise ValueError("level is not one of this Volume's levels. Get it from `reduced`.")
        shifted = labels.astype(np.min_scalar_type(int(labels.max()) + 1)) + 1
        if (mask := level.read_mask(level.window)) is not None:
            shifted *= mask
        estimate = LabelEstimate(shifted, np.full(level.shape, MAX_CONFIDENCE, np.uint8))
        no_seeds = SeedPoints.from_parts([], labels.ndim)
        return self._refine_levels(levels, models, estimate, np.unique(labels), no_seeds)

    def _prepare_levels(self, max_pixels: int) -> tuple[list[PyramidLevel], Calibration]:
        pyramid, budget = self.pyramid, self.budget
        levels = pyramid.build_levels(max_pixels, budget, scale_progress(self.progress, 0, 0.15))
        finest, coarsest, report = levels[0], levels[-1], scale_progress(self.progress, 0.15, 0.2)
        settings = self.weights, self.beta, budget
        if (key := (len(levels), *settings)) not in pyramid.calibration_cache:
            pyramid.calibration_cache = {key: calibrate_levels(levels, *settings, report)}
        if finest.mask is None and (
            finest.has_masked_pixels or coarsest.read_mask(coarsest.window) is not None
        ):
            warnings.warn("NaN or infinite pixels are treated as masked out.", stacklevel=2)
        return levels, pyramid.calibration_cache[key]

    def _read_seed_features(
        self, seeds: SeedPoints, model: EdgeWeightModel
    ) -> tuple[SeedPoints, Float32Array]:
        """Return the unmasked seeds, and their features at full resolution as (channels, n)."""
        finest, budget, side = self.pyramid.finest, self.budget, self.budget.block_side // 2
        grid_shape = [n // side + 1 for n in finest.shape]
        cell = np.ravel_multi_index(tuple(seeds.coordinates.T // side), grid_shape)
        order = np.argsort(cell, kind="stable")
        groups = np.split(seeds.coordinates[order], np.flatnonzero(np.diff(cell[order])) + 1)
        task = partial(_read_features, finest, model)
        report = scale_progress(self.progress, 0.2, 0.22)
        results = map_tasks(task, groups, budget.n_block_threads, "Reading the seeds", report)
        features = np.hstack(list(results))
        is_valid = ~np.isnan(features[0])
        return seeds[order[is_valid]], features[:, is_valid]

    def _refine_levels(
        self,
        levels: list[PyramidLevel],
        models: list[EdgeWeightModel],
        estimate: LabelEstimate,
        ids: np.ndarray,
        seeds: SeedPoints,
        prior: SharedPrior | None = None,
        outlier_model: OutlierModel | None = None,
    ) -> LabelVolume:
        """Refine the coarsest level's `estimate` on each finer level in turn."""
        id_offset = 0 if seeds else 1  # without seeds, 0 is an ordinary label and is stored as 1
        labels = LevelLabels(levels[-1], self.budget, estimate)
        reused: list[bool] = []

        def make_volume(finer_levels: list[PyramidLevel]) -> LabelVolume:
            upsampled, factors = labels, tuple(level.factors for level in levels)
            for level in reversed(finer_levels):
                upsampled = LevelLabels(level, self.budget, upsampled)
            counts = reused.count(False), reused.count(True)
            return LabelVolume(ids, factors, *counts, upsampled, id_offset, self.metadata)

        for index, level in reversed(list(enumerate(levels[:-1]))):
            if self.callback:
                self.callback(make_volume(levels[: index + 1]))
            side = level.n_pixels ** (1 / levels[0].effective_ndim)
            state = RefinementPass(
                LevelLabels(level, self.budget, labels),
                models[index],
                ids.astype(estimate.labels.dtype) + id_offset,
                seeds.project_to_level(level, levels[0]),
                prior,
                outlier_model,
                band_radius=max(2, *np.floor_divide(labels.level.factors, level.factors).tolist()),
                min_confidence=_select_min_confidence(estimate, side),
            )
            span = 0.7 * 0.25**index  # each level takes about four times as long as the last
            report = scale_progress(self.progress, 0.3 + span / 4, 0.3 + span)
            with level.scratch.report_disk_full():
                labels, level_reused = refine_level(state, self.pyramid.brick_directory, report)
            reused += level_reused
        self.progress("Refining", 1.0)
        return make_volume([])


def _select_min_confidence(coarsest: LabelEstimate, side: float) -> int:
    """Select the threshold for a level, in steps of 8 so that a distant stroke seldom moves it."""
    confidence = np.where(coarsest.labels != 0, coarsest.confidence, MAX_CONFIDENCE)
    threshold = np.quantile(confidence, min(UNCERTAIN_SLICE_COUNT / side, 1)) // 8 * 8
    return int(np.clip(threshold, *MIN_CONFIDENCE_RANGE))


def _read_features(level: PyramidLevel, model: EdgeWeightModel, points: IndexArray) -> Float32Array:
    box = make_slices(points.min(axis=0), points.max(axis=0) + 1)
    window = pad_slices(box, HALO_WIDTH, level.shape)
    pixels, index = level.read_pixels(window), tuple((points - get_slice_bounds(window)[0]).T)
    is_valid = True if pixels.mask is None else pixels.mask[index]
    return np.where(is_valid, model.compute_features(pixels)[:, *index], np.float32(np.nan))
