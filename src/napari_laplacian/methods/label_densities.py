"""Each label's probability density over the pixel features, estimated from its seeds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..core.array_types import Float32Array, Float64Array, IndexArray

BANDWIDTH = 0.02
"""σ of the Gaussian that smooths a label's histogram, for features whose range is 1."""
SINGLE_SEED_BANDWIDTH = 0.15
"""The additional σ for a label with one seed pixel. It falls with the root of the seed count."""
UNIFORM_WEIGHT = 0.2
"""The weight of a uniform density added to each label's, since seeds never cover every color."""
MIN_DISTANCE, MAX_DISTANCE = 0.1, 0.6
"""Separability rises from 0 to 1 between these squared Hellinger distances of two densities."""


@dataclass(frozen=True)
class FeatureBins:
    """A regular grid over the features, or over their first three principal components."""

    principal_axes: Float32Array | None
    origin: Float32Array
    bin_width: Float32Array
    bins_per_axis: int

    @classmethod
    def from_sample(cls, sample: Float64Array, n_labels: int) -> Self:
        """Cover `sample` (channels, n), with fewer bins if many labels each need a histogram."""
        axes = None
        if len(sample) > 3:
            centered = sample - sample.mean(axis=1, keepdims=True)
            axes = np.linalg.eigh(centered @ centered.T)[1].T[-3:].astype(np.float32)
            sample = axes @ sample
        count = 64 if len(sample) == 1 else int(np.clip((2e5 / n_labels) ** (1 / 3), 6, 24))
        width = np.maximum(np.ptp(sample, axis=1), 0.1) / (count - 1)
        # Slightly under half a bin, so that round values do not fall on a bin edge.
        origin = sample.min(axis=1) - 0.487 * width
        return cls(axes, origin.astype(np.float32), width.astype(np.float32), count)

    def __call__(self, features: Float32Array) -> NDArray[np.uint16]:
        """Return the flat bin index of each column of `features` (channels, n)."""
        if self.principal_axes is not None:
            features = self.principal_axes @ features
        bins = np.zeros(features.shape[1], np.uint16)
        for values, origin, width in zip(features, self.origin, self.bin_width, strict=True):
            bins *= self.bins_per_axis
            bins += np.clip((values - origin) / width, 0, self.bins_per_axis - 1).astype(np.uint16)
        return bins

    def smooth_histograms(self, histograms: Float64Array, sigma: Float64Array) -> Float32Array:
        """Convolve each row of `histograms` (labels, bins) with a Gaussian of its `sigma`."""
        offsets = np.subtract.outer(np.arange(self.bins_per_axis), np.arange(self.bins_per_axis))
        result = histograms
        for width in self.bin_width:  # each pass smooths the first axis and moves it to the end
            kernels = np.exp(-0.5 * (offsets * width / sigma[:, None, None]) ** 2) + 1e-9
            kernels /= kernels.sum(axis=2, keepdims=True)
            result = result.reshape(len(sigma), self.bins_per_axis, -1).mT @ kernels
        return result.reshape(histograms.shape).astype(np.float32)


@dataclass(frozen=True)
class LabelDensities:
    """Each label's density over `FeatureBins`, as (labels, bins). It references no image."""

    density: Float32Array

    @classmethod
    def from_seeds(cls, bins: FeatureBins, features: Float32Array, labels: IndexArray) -> Self:
        """Estimate the densities from the seeds' `features` (channels, n) and label indices."""
        n_seeds, n_bins = np.bincount(labels), bins.bins_per_axis ** len(bins.origin)
        counts = np.bincount(labels * n_bins + bins(features), None, len(n_seeds) * n_bins)
        histograms = counts.reshape(-1, n_bins) / n_seeds[:, None]
        sigma = np.hypot(BANDWIDTH, SINGLE_SEED_BANDWIDTH / np.sqrt(n_seeds))
        # The wide component assigns a color between two labels' modes to the nearer one.
        narrow, wide = (bins.smooth_histograms(histograms, scale * sigma) for scale in (1, 3))
        return cls((0.7 * narrow + 0.3 * wide).astype(np.float32))

    def compute_separability(self, first: IndexArray, second: IndexArray) -> Float32Array:
        """Compute how well the features separate each pair of labels, from 0 to 1."""
        root = np.sqrt(self.density)
        pairs, pair_index = np.unique(first * len(root) + second, return_inverse=True)
        rows, columns = np.divmod(pairs, len(root))
        return _convert_overlap(np.einsum("ij,ij->i", root[rows], root[columns]))[pair_index]

    def compare_with_best_label(self) -> tuple[Float32Array, Float32Array]:
        """Return each label's likelihood ratio to, and separability from, each bin's best label.

        Both have shape (labels, bins).
        """
        root = np.sqrt(self.density)
        best_labels, best_index = np.unique(self.density.argmax(axis=0), return_inverse=True)
        density = self.density + np.float32(UNIFORM_WEIGHT / self.density.shape[1])
        separability = _convert_overlap(root @ root[best_labels].T).take(best_index, axis=1)
        return density / density.max(axis=0), separability


def _convert_overlap(overlap: Float32Array) -> Float32Array:
    """Convert Bhattacharyya coefficients to separabilities."""
    separability = (1 - overlap - MIN_DISTANCE) / (MAX_DISTANCE - MIN_DISTANCE)
    return np.clip(separability, 0, 1).astype(np.float32)
