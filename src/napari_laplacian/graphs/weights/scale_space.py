"""Scale-space weights for unseeded cuts, which must tell boundaries from texture and specks."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter

from ...core.array_types import Float32Array
from ...jit.thread_pool import map_parallel
from ..lattice import MIN_EDGE_WEIGHT, Lattice
from ..pixels import make_axis_slices
from .affinities import compute_clipped_mean, compute_norm
from .sampling import sample_neighbor_pairs

BARRIER_RATE = 9.0
"""The barrier of a mean step at beta = 1."""
STEP_OFFSET = 0.1
"""Keeps the geometric mean positive if one scale misses a step, as between similar objects."""
FLOOR_FACTOR = 0.5
"""The approximate minimum weight, multiplied by the squared side length of the image."""
NOISE_ATTENUATION = 6.0
"""The approximate divisor of the rate in pure noise, where a mean step is not a boundary."""


def reweight_across_scales(lattice: Lattice, beta: float, texture: float) -> Lattice:
    """Keep a barrier only where a step persists after blurs of up to `texture` pixels.

    The barrier is the geometric mean, over four scales, of the step divided by the mean step.
    """
    ndim, side = compute_extent(lattice)
    max_sigma = min(texture, side / 24)
    (finest, finest_mean), (fine, _), (coarse, _), (barrier, coarsest_mean) = map_parallel(
        lambda fraction: _compute_relative_steps(lattice, fraction * max_sigma), (0, 1 / 6, 0.4, 1)
    )
    barrier += STEP_OFFSET
    for steps in (finest, coarse, fine):
        barrier *= steps + STEP_OFFSET
    del coarse, fine, steps
    np.sqrt(np.sqrt(barrier, out=barrier), out=barrier)
    barrier -= STEP_OFFSET

    # Blurring attenuates noise at a known rate, and image structure much more slowly.
    noise_fraction = min(finest_mean * (1 + max_sigma**2) ** -(0.5 + ndim / 4) / coarsest_mean, 1)
    barrier *= beta * BARRIER_RATE / math.hypot(1, NOISE_ATTENUATION * noise_fraction)
    weights = np.exp(-np.clip(barrier, 0, 40))

    # The floor is lowest at the sharpest step, which localizes the cut within a broad boundary.
    weights += _compute_floor(lattice) * (0.1 + 12 / (1 + beta * finest) ** 2)
    return _replace_weights(lattice, weights * _compute_conductances(lattice))


def apply_weight_floor(lattice: Lattice) -> Lattice:
    """Raise the lowest weights, so that cutting off a speck is not cheaper than any object."""
    floor = _compute_floor(lattice) * _compute_conductances(lattice)
    return _replace_weights(lattice, np.maximum(lattice.weights, floor))


def compute_extent(lattice: Lattice) -> tuple[int, float]:
    """Return the number of axes longer than 1, and the side of a cube with as many nodes."""
    ndim = max(1, sum(n > 1 for n in lattice.shape))
    return ndim, lattice.n_nodes ** (1 / ndim)


def _compute_floor(lattice: Lattice) -> float:
    return min(FLOOR_FACTOR / compute_extent(lattice)[1] ** 2, 1e-3)


def _compute_conductances(lattice: Lattice) -> Float32Array:
    spacing = np.array(lattice.relative_spacing, np.float32)
    return spacing.reshape(-1, *(1,) * len(spacing)) ** -2


def _replace_weights(lattice: Lattice, weights: Float32Array) -> Lattice:
    np.maximum(weights, MIN_EDGE_WEIGHT, out=weights)
    weights *= lattice.weights > 0
    return Lattice(weights, lattice.features, lattice.spacing, lattice.mask)


def _blur_features(lattice: Lattice, sigma: float) -> Float32Array:
    """Apply a Gaussian that is isotropic in world units and normalized inside the mask."""
    sigmas = [sigma / step for step in lattice.relative_spacing]
    blurred = gaussian_filter(lattice.features, [0, *sigmas], truncate=3)
    if lattice.mask is not None:
        blurred /= np.maximum(gaussian_filter(lattice.mask.astype("f4"), sigmas, truncate=3), 1e-9)
    return blurred


def _compute_relative_steps(lattice: Lattice, sigma: float) -> tuple[Float32Array, float]:
    """Return the steps at scale `sigma` over their mean, shaped like `weights`, and that mean."""
    features = _blur_features(lattice, sigma) if sigma else lattice.features
    steps = np.zeros_like(lattice.weights)
    for axis, (first, second) in enumerate(make_axis_slices(len(lattice.shape))):
        steps[axis][first] = compute_norm(features[:, *first] - features[:, *second])
    tails, heads = sample_neighbor_pairs(features, lattice.relative_spacing, lattice.mask)
    mean_step = compute_clipped_mean(compute_norm(tails - heads))
    steps /= mean_step
    return np.minimum(steps, 1e6, out=steps), mean_step  # keeps the product over scales finite
