"""Active shape refinement: a beam search from the template's peaks to a few weighted shapes."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...core.array_types import FloatArray, IndexArray
from ...core.progress import Progress
from ..appearance.appearance_model import AppearanceModel
from ..appearance.pixel_features import crop_to_band
from ..appearance.profile_features import SHIFTS, ProfileFeatures
from ..mesh import compute_normals
from ..point_distribution import PointDistributionModel
from ..spatial_array import SpatialArray
from .hints import Hint
from .template_search import compute_size_bonus, search_template

BEAM_WIDTHS = {2: (24, 16, 12, 8, 8, 8, 8), 3: (8, 8, 4, 4, 3, 3, 3, 3)}
EFFECTIVE_SAMPLE_SIZE = {2: 32, 3: 150}  # the independent observations in one boundary
RESCORING_WEIGHT = 0.67  # the rescoring template's fraction of a context score
CONTEXT_WEIGHT, PRIOR_WEIGHT = 12.0, 0.03  # in a score, relative to the boundary's mean log odds
TEMPERATURE = 0.1
CONTEXT_EVIDENCE_WEIGHT = 4.0
EVIDENCE_THRESHOLD = -3.0  # white noise gives about −6, and a clear object about 0


@dataclass(frozen=True)
class ShapeFits:
    """Shapes fitted to one image, in order of decreasing score."""

    fitter: ShapeFitter
    params: FloatArray
    context_scores: FloatArray  # the templates' scores, at the positions found by the search
    scores: FloatArray  # log P(data | shape) P(shape), per independent observation
    evidence: FloatArray  # the score from the image alone, without prior, hint or burn map

    @property
    def vertices(self) -> FloatArray:
        """Each fit's landmarks in physical coordinates, (fits, points, ndim)."""
        return self.fitter.pdm.compute_vertices(self.params)

    @property
    def faces(self) -> IndexArray:
        return self.fitter.pdm.faces

    @property
    def weights(self) -> FloatArray:
        """Each fit's posterior probability."""
        return special.softmax(self.scores / TEMPERATURE)

    @property
    def support(self) -> float:
        """How well the image supports the best fit, from 0 to 1."""
        return float(special.expit(self.evidence[0] - EVIDENCE_THRESHOLD))

    def crop_image(self) -> SpatialArray:
        """Crop the image to the best fit and the band around it."""
        return crop_to_band(self.fitter.features, self.vertices[0])

    def blend_interiors(self, grid: SpatialArray) -> SpatialArray:
        """Compute on `grid` the weighted mean interior of the fits that coincide with the best."""
        shapes = self.vertices
        distances = np.linalg.norm((shapes - shapes[0]).mean(axis=1), axis=1)
        is_used = (distances < self.fitter.pdm.size / 2) & (self.weights > 0.01)
        interiors = [grid.rasterize_mesh(shape, self.faces) for shape in shapes[is_used]]
        return grid.with_values(np.average(interiors, 0, self.weights[is_used]))

    def predict_interior(self) -> SpatialArray | None:
        """Predict the object's probability around the best fit; None if trained without images."""
        model, features, shape = self.fitter.appearance, self.fitter.features, self.vertices[0]
        return model.predict_interior(features, shape) if model.interior_network else None

    def refine_with_burn_map(self, burn_map: SpatialArray) -> ShapeFits:
        """Run one more iteration, with `burn_map` (0 to 1) as additional boundary evidence."""
        return self.fitter.refine_shapes(self.params, self.context_scores, burn_map)


@dataclass(frozen=True)
class ShapeFitter:
    """Fits one point distribution model, with one appearance model, to one image."""

    features: ProfileFeatures
    appearance: AppearanceModel
    hint: Hint | None = None

    @property
    def pdm(self) -> PointDistributionModel:
        return self.features.pdm

    def fit_shapes(self, n_samples: int, progress: Progress) -> ShapeFits:
        """Search the image for `n_samples` shapes, and refine a narrowing beam of the best."""
        n_starts, *beam_widths = BEAM_WIDTHS[self.pdm.ndim]
        params, scores = search_template(
            self.features, self.appearance.search_template, n_samples, n_starts, self.hint, progress
        )
        if (template := self.appearance.rescoring_template) is not None:
            context = self.features.compute_context(self.pdm.compute_vertices(params))
            rescored = np.tensordot(context, template, 3) + compute_size_bonus(self.pdm, params)
            scores = (1 - RESCORING_WEIGHT) * scores + RESCORING_WEIGHT * rescored
        fits = self.refine_shapes(params, scores)
        for width in beam_widths:
            fits = self.refine_shapes(fits.params[:width], fits.context_scores[:width])
        return fits

    def refine_shapes(
        self, params: FloatArray, context_scores: FloatArray, burn_map: SpatialArray | None = None
    ) -> ShapeFits:
        """Run one iteration of active shape refinement."""
        pdm, features = self.pdm, self.features
        shapes = pdm.compute_vertices(params)
        normals = compute_normals(shapes, pdm.faces)
        logits = image_logits = self.appearance.predict_boundary(features, shapes, normals)
        if burn_map is not None:
            points = features.trace_normals(shapes, normals, SHIFTS)
            logits = image_logits + burn_map.sample_points(points)
        jacobian = pdm.compute_jacobian(params, shapes, normals) / pdm.step
        params, shifts = _run_mean_shift(pdm, params, jacobian, special.expit(logits))

        shapes = pdm.compute_vertices(params)
        # These weights interpolate the logits linearly at each landmark's new position.
        weights = np.maximum(1 - np.abs(SHIFTS - shifts.clip(SHIFTS[0], SHIFTS[-1])[..., None]), 0)
        evidence = (weights * image_logits).sum(axis=-1).mean(axis=-1)
        evidence += CONTEXT_EVIDENCE_WEIGHT * (context_scores - 1)
        scores = (weights * logits).sum(-1).mean(-1) + CONTEXT_WEIGHT * (context_scores - 1)
        scores -= PRIOR_WEIGHT * pdm.compute_negative_log_prior(params)
        if self.hint is not None:
            scores -= self.hint.measure_violation(shapes, normals) / pdm.step
        order = np.argsort(-scores)
        return ShapeFits(self, params[order], context_scores[order], scores[order], evidence[order])


def _run_mean_shift(
    pdm: PointDistributionModel, params: FloatArray, jacobian: FloatArray, likelihood: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Maximize the posterior of `params`, given each landmark's `likelihood` at each shift.

    This is regularized landmark mean shift with a shrinking bandwidth (Saragih, Lucey and Cohn
    2011). Returns the new parameters, and each landmark's shift in steps.
    """
    has_prior = np.arange(pdm.n_parameters) >= pdm.ndim
    prior_precision = np.diag(np.where(has_prior, 1, 0.01 / pdm.step**2))
    landmark_weight = EFFECTIVE_SAMPLE_SIZE[pdm.ndim] / len(pdm.mean)
    shifts: FloatArray = np.zeros(likelihood.shape[:2])
    for bandwidth in (3, 2, 1.4, 1, 0.7):
        weights = likelihood * np.exp(-((SHIFTS - shifts[..., None]) ** 2) / (2 * bandwidth**2))
        total = weights.sum(axis=-1) + 1e-12
        targets = weights @ SHIFTS / total
        precision = landmark_weight * total / (total + 0.05 * bandwidth) / bandwidth**2
        weighted = (jacobian * precision[..., None]).mT
        rhs = weighted @ targets[..., None] - (has_prior * params)[..., None]
        update = np.linalg.solve(weighted @ jacobian + prior_precision, rhs)
        shifts = (jacobian @ update)[..., 0]
    return params + update[..., 0], shifts
