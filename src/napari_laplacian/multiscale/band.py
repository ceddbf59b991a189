"""The band: the pixels of a block that are solved again, while the others keep their labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import ndimage

from ..core.array_types import BoolArray, Float32Array
from ..core.slices import Window, make_relative, pad_slices
from ..graphs.pixels import make_axis_slices
from ..graphs.weights.edge_weights import EdgeWeightModel
from ..methods.label_densities import FeatureBins, LabelDensities
from .level_labels import MAX_CONFIDENCE, LabelEstimate, LevelLabels
from .seed_points import SeedPoints
from .shared_prior import SharedPrior

OUTLIER_DENSITY_RATIO = 2.0
"""A pixel is an outlier if its color is this many times as common in another label."""


# On a block, scikit-image's find_boundaries and SciPy's dilations take 6 to 25 times as long as
# the shifted slices in the next two functions.


def find_boundaries(labels: np.ndarray) -> BoolArray:
    boundaries = np.zeros(labels.shape, bool)
    for first, second in make_axis_slices(labels.ndim):
        differs = labels[first] != labels[second]
        boundaries[first] |= differs
        boundaries[second] |= differs
    return boundaries


def dilate_mask(mask: BoolArray, radius: int) -> BoolArray:
    """Dilate `mask` with a cubic footprint."""
    for first, second in make_axis_slices(mask.ndim):
        for _ in range(radius):
            previous, mask = mask, mask.copy()
            mask[first] |= previous[second]
            mask[second] |= previous[first]
    return mask


def dilate_except_skeleton(boundaries: BoolArray, radius: int) -> BoolArray:
    """Dilate `boundaries`, but spare the center of a thin region, so that it keeps fixed pixels."""
    dilations = (dilate_mask(boundaries, depth) for depth in range(radius + 1))
    return np.asarray(np.any([mask & dilate_mask(~mask, 1) for mask in dilations], axis=0))


@dataclass(frozen=True)
class OutlierModel:
    """`is_outlier[label, bin]` tells whether a color is much more common in another label."""

    ids: np.ndarray
    bins: FeatureBins
    is_outlier: BoolArray

    @classmethod
    def from_features(cls, labels: np.ndarray, features: Float32Array, sample: Any) -> Self:
        """Fit to labeled `features`, with bins from a `sample` of the image; both (channels, n)."""
        ids = np.unique(labels)
        bins = FeatureBins.from_sample(sample.astype(np.float64), len(ids))
        density = LabelDensities.from_seeds(bins, features, np.searchsorted(ids, labels)).density
        return cls(ids, bins, density.max(axis=0) > OUTLIER_DENSITY_RATIO * density)

    def find_outliers(self, band: BoolArray, labels: np.ndarray, features: Any) -> BoolArray:
        """Find the outliers that are connected to `band`."""
        outliers = np.zeros(labels.shape, bool)
        color = self.bins(features.reshape(len(features), -1)).reshape(labels.shape)
        in_range = (self.ids >= labels.min()) & (self.ids <= labels.max())
        for label_id, is_outlier in zip(self.ids[in_range], self.is_outlier[in_range], strict=True):
            if (region := labels == label_id).any():
                outliers |= region & is_outlier.take(color)
        if (outliers & ~band).any():
            component, count = ndimage.label(outliers, np.ones((3,) * labels.ndim))
            touches_band = np.zeros(count + 1, bool)
            touches_band[component[band & outliers]] = True
            outliers = touches_band.take(component)
        # A large region of outliers is no thin structure, and the coarser level has resolved it.
        is_thin = np.count_nonzero(outliers & ~band) <= band.size // 32
        return outliers if is_thin else outliers & band


def find_thin_structures(
    band: BoolArray, labels: np.ndarray, features: Float32Array, seed_model: OutlierModel
) -> BoolArray:
    """Find pixels connected to `band` that resemble another label's seeds or its nearby pixels."""
    outliers, label_sample = seed_model.find_outliers(band, labels, features), labels.ravel()[::5]
    if label_sample.min() < label_sample.max():
        sample = features.reshape(len(features), -1)[:, ::5]
        local_model = OutlierModel.from_features(label_sample, sample, sample)
        outliers |= local_model.find_outliers(band, labels, features)
    return outliers


@dataclass(frozen=True)
class RefinementPass:
    """One pass over a level. `ids` are all the labels of the run.

    The first pass solves the pixels within `band_radius` of a boundary, a seed or a confidence
    below `min_confidence`. Later passes solve those around the `conflicts` at brick boundaries.
    """

    labels: LevelLabels
    model: EdgeWeightModel
    ids: np.ndarray
    seeds: SeedPoints
    prior: SharedPrior | None
    outlier_model: OutlierModel | None
    band_radius: int
    min_confidence: int
    conflicts: SeedPoints | None = None

    def read_estimate(self, window: Window) -> tuple[LabelEstimate, BoolArray]:
        """Return the current labels with the seeds applied, and a mask of the seeds."""
        estimate, seeds = self.labels.read_window(window), self.seeds.rasterize_window(window)
        is_seed = seeds != 0
        estimate.assign_pixels(is_seed, (seeds[is_seed], MAX_CONFIDENCE))
        return estimate, is_seed

    def find_band(self, window: Window) -> tuple[LabelEstimate, BoolArray, BoolArray]:
        """Return the results of `read_estimate`, and a mask of the pixels to solve."""
        radius = self.band_radius
        padded = pad_slices(window, radius + 2, self.labels.level.shape)
        (estimate, is_seed), inner = self.read_estimate(padded), make_relative(window, padded)
        if self.conflicts is not None:
            band = dilate_mask(self.conflicts.rasterize_window(padded) != 0, radius)
            if not self.seeds:
                band &= dilate_except_skeleton(find_boundaries(estimate.labels), radius)
        elif not self.seeds:
            band = dilate_except_skeleton(find_boundaries(estimate.labels), radius)
        else:
            is_uncertain = (estimate.confidence < self.min_confidence) & (estimate.labels != 0)
            band = dilate_mask(find_boundaries(estimate.labels) | is_seed | is_uncertain, radius)
        return estimate.select_pixels(inner), is_seed[inner], band[inner]
