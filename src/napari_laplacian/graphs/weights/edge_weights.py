"""The pipeline from pixels to edge weights: normalize, denoise, then evaluate the affinity."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.array_types import BoolArray, Float32Array
from ..lattice import MIN_EDGE_WEIGHT, Lattice
from ..pixels import Pixels, make_axis_slices
from .affinities import Affinity, WeightKind, fit_affinity
from .denoising import Denoiser
from .normalization import IntensityNormalizer, ProbabilityNormalizer


@dataclass(frozen=True)
class EdgeWeightModel:
    """All fitted parameters of the edge weights, so that blocks of an image can share one fit."""

    normalizer: IntensityNormalizer | ProbabilityNormalizer
    denoiser: Denoiser
    affinity: Affinity

    @classmethod
    def fit_pixels(
        cls,
        pixels: Pixels,
        kind: WeightKind,
        beta: float,
        sample_mask: BoolArray | None = None,
        normalizer: IntensityNormalizer | ProbabilityNormalizer | None = None,
    ) -> tuple[Self, Float32Array]:
        """Return the model and the features of `pixels`, with statistics from `sample_mask`."""
        sample = pixels if sample_mask is None else replace(pixels, mask=sample_mask)
        if kind == "probability":
            normalizer = normalizer or ProbabilityNormalizer.from_pixels(pixels)
        normalizer = normalizer or IntensityNormalizer.from_pixels(sample, linear=kind == "noise")
        features = normalizer(pixels)
        denoiser = Denoiser.from_features(kind, features, sample)
        features = denoiser(features, pixels)
        return cls(normalizer, denoiser, fit_affinity(kind, beta, features, sample)), features

    def compute_features(self, pixels: Pixels) -> Float32Array:
        return self.denoiser(self.normalizer(pixels), pixels)


def build_weighted_lattice(features: Float32Array, affinity: Affinity, pixels: Pixels) -> Lattice:
    """Weight each edge by its affinity times its conductance, which is face area over length."""
    ndim, mask = len(pixels.shape), pixels.mask
    weights = np.zeros((ndim, *pixels.shape), np.float32)
    for axis, (first, second) in enumerate(make_axis_slices(ndim)):
        edge_mask = None if mask is None else mask[first] & mask[second]
        tails, heads = features[:, *first], features[:, *second]
        weight = affinity.evaluate_along_axis(axis, tails, heads, edge_mask)
        weight *= pixels.relative_spacing[axis] ** -2
        np.maximum(weight, MIN_EDGE_WEIGHT, out=weights[axis][first])
        if edge_mask is not None:
            weights[axis][first] *= edge_mask
    return Lattice(weights, features, pixels.spacing, mask)


def build_lattice(pixels: Pixels, kind: WeightKind, beta: float) -> Lattice:
    """Fit an `EdgeWeightModel` to `pixels`, and build their lattice with it."""
    model, features = EdgeWeightModel.fit_pixels(pixels, kind, beta)
    return build_weighted_lattice(features, model.affinity, pixels)
