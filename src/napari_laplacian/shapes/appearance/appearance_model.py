"""An object's appearance: templates that detect it, and networks that delineate it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from ...core.array_types import FloatArray
from ..point_distribution import PointDistributionModel
from ..spatial_array import SpatialArray
from . import profile_features
from .perceptron import LayerWeights, predict_logits
from .pixel_features import PixelFeatures
from .profile_features import CONTEXT_OFFSETS, NARROW_RADIUS, SHIFTS, ProfileFeatures

MIN_LOGIT, MAX_LOGIT = -5, 3  # so that no single landmark rejects or accepts a shape


@dataclass(frozen=True)
class AppearanceModel:
    """Classifiers that score shapes in an image."""

    search_template: FloatArray  # on the linear context features; the object scores about 1
    boundary_network: LayerWeights  # on `ProfileFeatures.compute_profiles`
    rescoring_template: FloatArray | None = None  # on all context features, for the top results
    interior_network: LayerWeights = ()  # on `PixelFeatures.compute_features`

    @classmethod
    def for_bright_object(cls, pdm: PointDistributionModel) -> Self:
        """Build the model of a uniform object that is brighter than its surroundings."""
        inner, outer = CONTEXT_OFFSETS == -1, np.isin(CONTEXT_OFFSETS, (1, 2))
        edge = 1.0 * (CONTEXT_OFFSETS == 0)
        profile = np.c_[inner - outer / 2, edge / 2 - (CONTEXT_OFFSETS == -2), -edge]
        n_points = profile_features.get_context_shape(pdm)[0]
        template = np.broadcast_to(profile, (n_points, *profile.shape)) / (3.5 * n_points)

        layer = np.zeros((profile_features.count_profile_features(pdm.ndim) + 1, 1), np.float32)
        for center in (NARROW_RADIUS, 3 * NARROW_RADIUS + 1):  # the own and the smoothed profile
            layer[center - 2 : center + 3, 0] = 0.6, 1.4, 0, -1.4, -0.6  # a falling step
        layer[-1] = -4.5
        return cls(template, (layer,))

    def predict_boundary(
        self, features: ProfileFeatures, shapes: FloatArray, normals: FloatArray
    ) -> FloatArray:
        """Predict the log odds that the boundary lies at each shift: (shapes, points, shifts)."""
        logits = predict_logits(self.boundary_network, features.compute_profiles(shapes, normals))
        logits = logits.clip(MIN_LOGIT, MAX_LOGIT)
        is_visible = features.image.contains_points(features.trace_normals(shapes, normals, SHIFTS))
        # Outside the image, a boundary is as likely as at an average position inside it.
        mean_excess = ((logits - MIN_LOGIT) * is_visible).mean(axis=(1, 2), keepdims=True)
        return np.where(is_visible, logits, MIN_LOGIT + mean_excess)

    def predict_interior(self, features: ProfileFeatures, shape: FloatArray) -> SpatialArray:
        """Predict the probability that each pixel near a fitted `shape` is inside the object."""
        pixels = PixelFeatures(features, shape)
        interior = (pixels.distance < 0).astype(np.float32)
        logits = predict_logits(self.interior_network, pixels.compute_features())
        interior[pixels.band] = expit(logits)
        return pixels.image.with_values(interior)
