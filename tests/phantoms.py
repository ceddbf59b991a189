"""Synthetic objects with known masks, for the tests of shape models."""

import functools

import numpy as np
from scipy import ndimage

import napari_laplacian as nl


def compute_jaccard_distance(actual, truth):
    actual, truth = actual > 0, truth > 0
    return (actual ^ truth).sum() / (actual | truth).sum()


def draw_ellipsoid(shape, center, radii, angle=0.0, spacing=1.0):
    """Draw an ellipsoid rotated in the plane of the first two axes. Lengths are physical."""
    points = np.moveaxis(np.indices(shape), 0, -1) * np.asarray(spacing, float) - center
    cos, sin = np.cos(angle), np.sin(angle)
    points[..., :2] = points[..., :2] @ [[cos, -sin], [sin, cos]]
    return ((points / radii) ** 2).sum(axis=-1) < 1


def draw_crescent(shape, center, length=18, bend=7, side=1, spacing=(1.0, 1.0)):
    """Draw a bent ellipse. `side=-1` mirrors it."""
    y, x = (np.indices(shape).T * spacing - center).T
    return (y / length) ** 2 + ((side * x - bend * (y / length) ** 2) / 5) ** 2 < 1


def add_blur_and_noise(values, seed=0, noise=0.08):
    blurred = ndimage.gaussian_filter(values.astype(float), 0.6)
    return blurred + np.random.default_rng(seed).normal(0, noise, values.shape)


def make_crescent_case(seed, shape=(72, 80), center=(36, 50)):
    """Return the image and mask of a dark crescent, next to a darker mirrored distractor."""
    rng = np.random.default_rng(seed)
    length, bend = rng.uniform(15, 21), rng.uniform(5, 9)
    truth = draw_crescent(shape, center, length, bend)
    distractor = draw_crescent(shape, np.subtract(center, (0, 18)), length, bend, side=-1)
    return add_blur_and_noise(1 - 0.7 * truth - distractor, seed), truth


@functools.cache
def train_crescent_model():
    images, masks = zip(*map(make_crescent_case, range(4)), strict=True)
    return nl.ShapeModel.train(masks, images)


@functools.cache
def segment_reference_crescent():
    """Segment `make_crescent_case(9)` once, as the reference for other tests."""
    return nl.cl_shape(make_crescent_case(9)[0], train_crescent_model())
