"""Training of an appearance model from outlined images."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg

from ..core.array_types import BoolArray, FloatArray
from ..core.progress import Progress, scale_progress
from ..graphs.distance_transform import compute_signed_distance
from .appearance.appearance_model import AppearanceModel
from .appearance.perceptron import TrainingBatch, train_perceptron
from .appearance.pixel_features import PixelFeatures
from .appearance.profile_features import N_LINEAR, SHIFTS, ProfileFeatures, build_context_smoother
from .fitting.fitter import ShapeFitter
from .fitting.template_search import search_template
from .mesh import compute_normals
from .point_distribution import PointDistributionModel

RANDOM_NEGATIVES = {2: 2400, 3: 800}
HARD_NEGATIVES = 24  # per example
SEARCH_SAMPLES = {2: 32, 3: 8}
PERTURBED_FITS = {2: 6, 3: 3}  # per example, for the interior network
MAX_PERTURBATION = 0.4  # of those fits, as a fraction of the error of a search result
RIDGE = 0.01  # as a fraction of the total variance
NEIGHBOR_WEIGHT, GLOBAL_WEIGHT = 2.0, 4.0  # relative to 1 for a landmark's own context
TRAINING_ROWS = 400_000
BOUNDARY_SIGMA = 0.7  # in steps
MAX_NOISE = 0.03  # as a fraction of the intensity range
LOG_GAMMA_STD = 0.3


class TrainingExample(NamedTuple):
    """An image's features, with the object's mask and landmarks."""

    features: ProfileFeatures
    mask: BoolArray
    landmarks: FloatArray


def train_appearance(examples: list[TrainingExample], progress: Progress) -> AppearanceModel:
    """Train a template on random negatives, then everything on its false positives as well."""
    rng, pdm = np.random.default_rng(0), examples[0].features.pdm
    count = max(RANDOM_NEGATIVES[pdm.ndim] // len(examples), 6)
    positives = [
        features.compute_context(_perturb_shape(pdm, landmarks, np.full(count // 3, 0.5), rng))
        for features, _, landmarks in examples
    ]
    negatives = [f.compute_context(_sample_random_shapes(f, count, rng)) for f, _, _ in examples]
    template = _fit_discriminant(pdm, [positives, negatives], N_LINEAR)

    batches: list[TrainingBatch] = []
    n_rows, n_samples = TRAINING_ROWS // len(examples), SEARCH_SAMPLES[pdm.ndim]
    for index, example in enumerate(examples):
        progress("Collecting profiles", 0.4 * index / len(examples))
        hits, _ = search_template(example.features, template, n_samples, HARD_NEGATIVES)
        shapes = pdm.compute_vertices(hits)
        center_errors = np.linalg.norm((shapes - example.landmarks).mean(axis=1), axis=1)
        if (is_false := center_errors > 0.6 * pdm.size).any():
            negatives.append(example.features.compute_context(shapes[is_false]))
        batches += _sample_profiles(example, shapes[: HARD_NEGATIVES // 2], n_rows, rng)
    boundary_network = train_perceptron(batches, scale_progress(progress, 0.4, 0.6))
    template = _fit_discriminant(pdm, [positives, negatives], N_LINEAR)
    rescoring_template = _fit_discriminant(pdm, [positives, negatives], None)
    appearance = AppearanceModel(template, boundary_network, rescoring_template)

    batches = []
    for index, example in enumerate(examples):
        progress("Collecting pixels", 0.6 + 0.2 * index / len(examples))
        batches += _sample_pixels(example, appearance, n_rows, rng)
    interior_network = train_perceptron(batches, scale_progress(progress, 0.8, 1))
    return replace(appearance, interior_network=interior_network)


def _perturb_shape(
    pdm: PointDistributionModel, shape: FloatArray, scales: FloatArray, rng: Generator
) -> FloatArray:
    """Copy `shape` with random errors, one per scale. A scale of 1 resembles a search result."""
    std = np.r_[np.full(pdm.ndim, 0.08 * pdm.size), 0.08 / pdm.pose_std, [0.4] * len(pdm.modes)]
    std = np.pad(std, (0, pdm.n_parameters - len(std)), constant_values=1)
    params = rng.normal(0, scales[:, None] * std)
    return np.asarray(shape + pdm.compute_vertices(params) - pdm.size * pdm.mean)


def _sample_random_shapes(features: ProfileFeatures, count: int, rng: Generator) -> FloatArray:
    """Sample shapes from the prior, at uniformly random positions in the image."""
    pdm, image = features.pdm, features.image
    params = rng.normal(size=(count, pdm.n_parameters))
    pixels = rng.random((count, pdm.ndim)) * image.shape
    params[:, : pdm.ndim] = image.origin + pixels * image.spacing
    return pdm.compute_vertices(params)


def _fit_discriminant(
    pdm: PointDistributionModel, contexts: list[list[FloatArray]], n_features: int | None
) -> FloatArray:
    """Fit Fisher's discriminant to the first `n_features`, scaled so that positives score about 1.

    `contexts` holds the batches of the positives and those of the negatives. The contexts of its
    neighbors and of all landmarks are added to each landmark's, which favors features that hold all
    around the object. Otherwise one side of the examples can dominate.
    """
    smoother = build_context_smoother(pdm)
    n, variances = len(smoother), np.linalg.eigvalsh(np.cov(pdm.mean.T))
    roundness = variances[0] / variances[-1]  # the ends and sides of an elongated object differ
    mixing = (np.eye(n) + NEIGHBOR_WEIGHT * smoother + GLOBAL_WEIGHT * roundness / n).astype("f4")
    classes = [np.concatenate(batches)[..., :n_features] for batches in contexts]
    shape = classes[0].shape[1:]
    classes = [(mixing @ x.reshape(len(x), n, -1)).reshape(len(x), -1) for x in classes]
    means = [x.mean(axis=0) for x in classes]
    scatter = np.concatenate([(x - x.mean(axis=0)) / len(x) ** 0.5 for x in classes])
    ridge = RIDGE * float(np.vdot(scatter, scatter)) + 1e-6
    covariance = LinearOperator(
        (len(means[0]),) * 2, matvec=lambda x: scatter @ x @ scatter + ridge * x, dtype=np.float32
    )
    weights, _ = cg(covariance, means[0] - means[1], rtol=1e-4)  # the ridge bounds the iterations
    weights /= np.maximum(weights @ means[0], 1e-6)
    return np.asarray(mixing.T @ weights.reshape(n, -1)).reshape(shape)


def _sample_profiles(
    example: TrainingExample, search_results: FloatArray, n_rows: int, rng: Generator
) -> Iterator[TrainingBatch]:
    """Sample about `n_rows` profiles: near the object, at `search_results`, and in noise."""
    image, pdm = example.features.image, example.features.pdm
    distance = image.with_values(compute_signed_distance(example.mask, image.spacing) / pdm.step)

    def sample_batch(values: FloatArray, shapes: FloatArray, fraction: float) -> TrainingBatch:
        features = ProfileFeatures(image.with_values(values.astype(np.float32)), pdm)
        normals = compute_normals(shapes, pdm.faces)
        depth = distance.sample_points(features.trace_normals(shapes, normals, SHIFTS))
        is_outward = np.gradient(depth, axis=-1) > 0.3
        targets = (np.exp(-((depth / BOUNDARY_SIGMA) ** 2) / 2) * is_outward).ravel()
        rows = rng.permutation(len(targets))[: int(fraction * n_rows)]
        inputs = features.compute_profiles(shapes, normals).reshape(len(targets), -1)
        return inputs[rows], targets[rows]

    count = max(2, n_rows // (len(pdm.mean) * len(SHIFTS)) // 3)
    for _ in range(3):
        augmented = _augment_image(image.values, rng)
        shapes = _perturb_shape(pdm, example.landmarks, rng.uniform(0.1, 1, count), rng)
        yield sample_batch(augmented, shapes, 0.23)
    yield sample_batch(image.values, search_results, 0.25)
    noise = ndimage.gaussian_filter(rng.normal(size=image.shape), rng.uniform(0, 2))
    inputs, targets = sample_batch(noise, _sample_random_shapes(example.features, 2, rng), 0.05)
    yield inputs, np.zeros_like(targets)


def _sample_pixels(
    example: TrainingExample, appearance: AppearanceModel, n_rows: int, rng: Generator
) -> Iterator[TrainingBatch]:
    """Sample up to `n_rows` pixels, around fits with errors like those on a new image."""
    image, pdm, landmarks = example.features.image, example.features.pdm, example.landmarks
    params = pdm.sample_parameters(64)
    params[:, : pdm.ndim] = landmarks.mean(axis=0)
    params = params[[((pdm.compute_vertices(params) - landmarks) ** 2).sum(axis=(1, 2)).argmin()]]
    for _ in range(5):
        params = ShapeFitter(example.features, appearance).refine_shapes(params, np.ones(1)).params
    crop = image.crop_to_points(landmarks, pdm.size / 2)
    mask = image.with_values(example.mask.astype("f4")).crop_to_points(landmarks, pdm.size / 2)
    scales = np.linspace(0, MAX_PERTURBATION, PERTURBED_FITS[pdm.ndim])
    for shape in _perturb_shape(pdm, pdm.compute_vertices(params)[0], scales, rng):
        # Single pixels tolerate less augmentation than profiles.
        augmented = crop.with_values(_augment_image(crop.values, rng, strength=0.5))
        pixels = PixelFeatures(ProfileFeatures(augmented, pdm), shape)
        targets = mask.sample_points(pixels.band_points)
        rows = rng.permutation(len(targets))[: n_rows // len(scales)]
        yield pixels.compute_features()[rows], targets[rows]


def _augment_image(image: FloatArray, rng: Generator, strength: float = 1) -> FloatArray:
    """Apply a random gamma curve and add noise, to simulate another scanner."""
    adjusted = (image - image.min()) ** np.exp(rng.normal(0, strength * LOG_GAMMA_STD))
    noise = rng.normal(0, rng.uniform(0, strength * MAX_NOISE), image.shape)
    return np.asarray(adjusted + noise, np.float32)
