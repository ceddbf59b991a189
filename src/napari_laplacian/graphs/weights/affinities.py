"""Affinity functions: the similarity of two pixels, independent of the topology that pairs them.

An affinity is fitted once to an image. It is then a function of two feature arrays, each
(channels, ...), which may be shifted views, gathered random pairs or levels of a pyramid.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from ...core.array_types import BoolArray, Float32Array
from ..pixels import Pixels
from .sampling import find_fine_axes, sample_neighbor_pairs, sample_pixels

WeightKind = Literal["step", "bright ridge", "dark ridge", "noise", "contour", "probability"]

MIN_AFFINITY = 1e-6
STEP_RATE = 4.0
"""The barrier of a mean difference at beta = 1, before saturation."""
MAX_STEP_BARRIER = 20.0
"""Step barriers saturate at this value, so that few reach `MIN_AFFINITY` and become equal."""
RIDGE_RATE = 6.0
"""The barrier of a ridge of mean height at beta = 1."""
CONTOUR_SIGMA = 0.1
"""The width of the intervening contour's Gaussian, as a fraction of the maximum edge energy."""
PROBABILITY_RATE = 14.0
"""The barrier of a boundary probability of 1, which just reaches `MIN_AFFINITY`."""


@dataclass(frozen=True)
class Affinity(ABC):
    """The function exp(−barrier), rescaled to the range from `MIN_AFFINITY` to 1."""

    rate: float
    uses_path_minimum: ClassVar[bool] = True
    """Whether a long edge takes the minimum affinity on its path, not that of its endpoints."""

    @abstractmethod
    def compute_barrier(self, first: Float32Array, second: Float32Array) -> Float32Array:
        """Return the barriers as a new array, with 0 where nothing separates the two pixels."""

    def __call__(self, first: Float32Array, second: Float32Array) -> Float32Array:
        return _convert_barrier(self.compute_barrier(first, second))

    def evaluate_along_axis(
        self, axis: int, first: Float32Array, second: Float32Array, edge_mask: BoolArray | None
    ) -> Float32Array:
        """Return the affinities of consecutive edges along `axis`, valid inside `edge_mask`."""
        return self(first, second)


def _convert_barrier(barrier: Float32Array) -> Float32Array:
    """Convert `barrier` to an affinity, in place."""
    np.minimum(barrier, 40, out=barrier)  # subnormal results are slow
    np.exp(np.negative(barrier, out=barrier), out=barrier)
    barrier *= 1 - MIN_AFFINITY
    barrier += MIN_AFFINITY
    return barrier


class StepAffinity(Affinity):
    """A barrier that increases with the distance between the two pixels' features."""

    uses_path_minimum = False

    def compute_barrier(self, first: Float32Array, second: Float32Array) -> Float32Array:
        return self._saturate_steps(compute_norm(first - second))

    def evaluate_along_axis(
        self, axis: int, first: Float32Array, second: Float32Array, edge_mask: BoolArray | None
    ) -> Float32Array:
        """Scale each step by its ratio to the largest of itself and its two neighbors on `axis`.

        This soft non-maximum suppression turns a blurred edge into a single barrier, and keeps the
        pixels on its slopes connected to their own side.
        """
        steps = compute_norm(first - second)
        if edge_mask is not None:
            steps *= edge_mask
        local_max = np.maximum(steps, np.float32(1e-12))
        step_rows, max_rows = np.moveaxis(steps, axis, 0), np.moveaxis(local_max, axis, 0)
        np.maximum(max_rows[1:], step_rows[:-1], out=max_rows[1:])
        np.maximum(max_rows[:-1], step_rows[1:], out=max_rows[:-1])
        steps *= np.divide(steps, local_max, out=local_max)
        del local_max, max_rows
        return _convert_barrier(self._saturate_steps(steps))

    def _saturate_steps(self, steps: Float32Array) -> Float32Array:
        steps *= self.rate
        steps /= 1 + steps / MAX_STEP_BARRIER
        return steps


@dataclass(frozen=True)
class RidgeAffinity(Affinity):
    """A barrier proportional to the pair's height above `baseline`, or below it if `sign` is −1."""

    sign: int
    baseline: tuple[float, ...]

    def compute_barrier(self, first: Float32Array, second: Float32Array) -> Float32Array:
        heights = first[: len(self.baseline)] + second[: len(self.baseline)]
        for height, baseline in zip(heights, self.baseline, strict=True):
            height -= 2 * baseline
        heights *= self.sign
        return np.asarray(compute_norm(np.maximum(heights, 0, out=heights)) * self.rate)


class ContourAffinity(Affinity):
    """The intervening contour: a barrier of m² / 2σ², where m is the largest step on the path."""

    def compute_barrier(self, first: Float32Array, second: Float32Array) -> Float32Array:
        return np.asarray(np.square(compute_norm(first - second)) * self.rate)


class ProbabilityAffinity(Affinity):
    """A barrier proportional to the largest boundary probability on the path."""

    def compute_barrier(self, first: Float32Array, second: Float32Array) -> Float32Array:
        return np.asarray(np.maximum(first[0], second[0]) * self.rate)


class PathMinimumStepAffinity(StepAffinity):
    """A `StepAffinity` for touching pixels, and its minimum on the path for longer edges."""

    uses_path_minimum = True


def fit_affinity(kind: WeightKind, beta: float, features: Float32Array, pixels: Pixels) -> Affinity:
    """Return the affinity of this `kind`, scaled by the statistics of `features`."""
    if kind == "probability":
        return ProbabilityAffinity(beta * PROBABILITY_RATE)
    first, second = sample_neighbor_pairs(features, pixels.relative_spacing, pixels.mask)
    steps = compute_norm(first - second)
    if kind == "contour":
        return ContourAffinity(beta / (2 * _fit_contour_sigma(steps) ** 2))
    if kind in ("step", "noise"):
        # A surface has far more edges through which the walk can leak than a contour has.
        factor = 2 if len(find_fine_axes(pixels.shape, pixels.relative_spacing)) == 3 else 1
        return StepAffinity(factor * beta * STEP_RATE / compute_clipped_mean(steps))
    brightness = features[:1] if pixels.is_color else features
    baseline = tuple(np.median(sample_pixels(brightness, pixels.mask), axis=1).tolist())
    sign = 1 if kind == "bright ridge" else -1
    height = compute_clipped_mean(RidgeAffinity(1.0, sign, baseline).compute_barrier(first, second))
    return RidgeAffinity(beta * RIDGE_RATE / height, sign, baseline)


def _fit_contour_sigma(steps: Float32Array) -> float:
    """Return a fraction of the robust maximum step, but at least the mean, so that noise passes."""
    nonzero = steps[steps > 1e-6]
    maximum = float(np.quantile(nonzero, 0.999, method="lower")) if nonzero.size else 0.0
    return max(CONTOUR_SIGMA * maximum, compute_clipped_mean(steps))


def compute_norm(vectors: Float32Array) -> Float32Array:
    """Return the Euclidean norm over the first axis. `vectors` is overwritten."""
    if len(vectors) == 1:
        return np.abs(vectors, out=vectors).reshape(vectors.shape[1:])
    squares: Float32Array = np.square(vectors, out=vectors).sum(axis=0)
    return np.sqrt(squares, out=squares)


def compute_clipped_mean(contrasts: Float32Array) -> float:
    """Return a mean of `contrasts` that is robust to outliers and to a constant background.

    Zeros, such as those around a skull-stripped scan, are counted only up to a total count of a
    quarter of the sample. In a line drawing, where every nonzero contrast is an edge, the edges
    then still exceed the mean.
    """
    count = max(float(np.count_nonzero(contrasts > 1e-6)), contrasts.size / 4, 1)
    mean = float(contrasts.sum(dtype=np.float64)) / count
    return max(float(np.minimum(contrasts, 8 * mean).sum(dtype=np.float64)) / count, 1e-5)
