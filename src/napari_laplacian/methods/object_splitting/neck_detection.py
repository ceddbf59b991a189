"""Detection of a shape's neck, by a sweep of its Fiedler vector for the width of each cut.

A convex shape's cross-sections increase and then decrease (Brunn's theorem), whatever its size or
length. The cost of a cut is therefore its width divided by the maximum widths on both sides, which
is scale invariant.
"""

import math
from functools import partial

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from ...core.array_types import BoolArray, Float64Array, FloatArray, IndexArray
from ...core.progress import Progress
from ...graphs.lattice import Lattice
from ...graphs.pixels import Pixels
from ...graphs.weights.affinities import StepAffinity
from ...graphs.weights.edge_weights import build_weighted_lattice
from ...solver.operators.edge_list import EdgeList, compute_degrees
from ..partitioning.sweep_cut import Bisection, sweep_thresholds
from ..spectrum import compute_eigenpairs

MIN_OBJECT_PIXELS = 10
"""A smaller region has no measurable shape."""
ROUGHNESS_MARGIN = 0.05
"""Added to a cut's width, as a fraction of the maximum, so that small protrusions are not cut."""
PIXELATION_MARGIN = 0.4
"""Added to a cut's width, in pixels, to allow for the staircase of a rasterized outline."""
CLEAR_NECK_COST = 0.8
DEEP_CONCAVITY = 0.2
"""The depth of a deep concavity, as a fraction of the shape's width."""
MIN_RELATIVE_DEPTH = 0.1
"""A lower limit on depth / maximum depth, which bounds the range of the edge weights."""


def bisect_at_neck(pixels: IndexArray, spacing: FloatArray, progress: Progress) -> Bisection:
    """Bisect the connected `pixels`, of shape (n, ndim) in C order. Without a neck, cost > 1.

    A hole can be a nucleolus, or the gap inside a ring of objects. It is treated as a gap only if
    the filled shape is deeply concave and yet has no clear neck.
    """
    mask = rasterize_pixels(pixels)
    filled = fill_holes(mask)
    if is_convex(filled):
        return Bisection(math.inf, np.arange(len(pixels)) == 0)
    cost, side = _find_narrowest_cut(filled, spacing, progress)
    has_holes = filled.sum() > len(pixels)
    if cost > CLEAR_NECK_COST and has_holes and not is_convex(filled, DEEP_CONCAVITY):
        return _find_narrowest_cut(mask, spacing, progress)
    return Bisection(cost, side[mask[filled]])


def _find_narrowest_cut(mask: BoolArray, spacing: FloatArray, progress: Progress) -> Bisection:
    edges, pixels = build_uniform_lattice(spacing, mask).edges, np.argwhere(mask)
    # Weights proportional to the squared depth make the vector steepest at a neck.
    distance = compute_depth_map(mask, spacing)[mask]
    depth = np.maximum(distance / distance.max(), MIN_RELATIVE_DEPTH).astype(np.float32)
    weighted = edges._replace(weight=edges.weight * depth.take(edges.tail) * depth.take(edges.head))
    # The ripples of an inexact vector resemble necks. Linear functions are a close initial guess.
    guess = (pixels - pixels.mean(axis=0))[:, np.array(mask.shape) > 1]
    _, vectors = compute_eigenpairs(weighted, compute_degrees(weighted), 1, progress, 1e-4, guess)
    fiedler = vectors[:, 0]
    areas = _weight_by_area(edges, pixels, spacing, fiedler.astype(float))
    compute_cost = partial(_compute_neck_ratio, ndim=mask.squeeze().ndim)
    return sweep_thresholds(areas, fiedler, np.ones(len(pixels)), compute_cost).best_cut


def fill_holes(mask: BoolArray) -> BoolArray:
    """Fill the holes of `mask`, ignoring axes of length 1."""
    return np.asarray(ndimage.binary_fill_holes(mask.squeeze())).reshape(mask.shape)


def rasterize_pixels(pixels: IndexArray) -> BoolArray:
    """Return the mask of `pixels`, of shape (n, ndim), in their bounding box."""
    pixels = pixels - pixels.min(axis=0)
    mask = np.zeros(pixels.max(axis=0) + 1, bool)
    mask[*pixels.T] = True
    return mask


def build_uniform_lattice(spacing: FloatArray, mask: BoolArray) -> Lattice:
    """Build the lattice of a constant image inside `mask`."""
    features = np.zeros((1, *mask.shape), np.float32)
    pixels = Pixels(features, tuple(spacing.tolist()), mask)
    return build_weighted_lattice(features, StepAffinity(0.0), pixels)


def compute_depth_map(mask: BoolArray, spacing: FloatArray) -> Float64Array:
    """Compute the distance to the background or the array's border, ignoring axes of length 1."""
    margins = [int(length > 1) for length in mask.shape]
    padded = np.pad(mask, [(margin, margin) for margin in margins])
    depth: Float64Array = ndimage.distance_transform_edt(padded, spacing)
    return depth[*(slice(margin, -margin or None) for margin in margins)]


def is_convex(mask: BoolArray, tolerance: float = 0.0125) -> bool:
    """Return whether no concavity is deeper than the fraction `tolerance` of the shape's width.

    This is far cheaper than computing an eigenvector.
    """
    mask = np.squeeze(mask)
    if mask.ndim < 2 or mask.all() or np.count_nonzero(mask) < 2 * MIN_OBJECT_PIXELS:
        return True
    padded, unpad, axes = np.pad(mask, 1), (slice(1, -1),) * mask.ndim, range(mask.ndim)
    before = np.array([np.roll(padded, 1, axis)[unpad] for axis in axes])
    after = np.array([np.roll(padded, -1, axis)[unpad] for axis in axes])
    # A pixel between two others is not a vertex of the hull.
    vertices = np.argwhere(mask & ~(before & after).any(axis=0))
    vertices = np.resize(vertices, (max(len(vertices), 4), mask.ndim))
    facets = ConvexHull(vertices, qhull_options="QJ").equations  # QJ accepts coplanar points
    outline = np.argwhere((before | after).any(axis=0) & ~mask)
    max_depth = PIXELATION_MARGIN / 2 + tolerance * min(mask.shape) * np.mean(mask)
    n_batches = 1 + len(outline) // 1000  # interleaved, so that the first finds most concavities
    batches = (outline[start::n_batches] for start in range(n_batches))
    distances = (batch @ facets[:, :-1].T + facets[:, -1] for batch in batches)
    return all(distance.max(axis=1).min() > -max_depth for distance in distances)


def _weight_by_area(
    edges: EdgeList, pixels: IndexArray, spacing: FloatArray, values: FloatArray
) -> EdgeList:
    """Weight the edges so that a threshold's cut has the level set's area, not its staircase's.

    Each pixel face is scaled by its cosine with the level set, which the gradient gives.
    """
    ends, ndim = np.array([edges.tail, edges.head], np.intp), len(spacing)
    axis = np.diff((pixels @ np.arange(ndim))[ends], axis=0)[0]  # the ends differ by a unit vector
    slope = np.abs(values[ends[1]] - values[ends[0]]) / spacing[axis]
    entries = (ends * ndim + axis).ravel()  # of the gradient, which is shaped like `pixels`
    counts = np.bincount(entries, minlength=pixels.size).clip(1)
    gradient = np.bincount(entries, np.tile(slope, 2), pixels.size) / counts
    norm = np.linalg.norm(gradient.reshape(pixels.shape), axis=1) + 1e-300
    cosine = np.minimum(2 * slope / norm[ends].sum(axis=0), 1)
    return edges._replace(weight=(cosine * spacing.prod() / spacing[axis]).astype(np.float32))


def _compute_neck_ratio(area: FloatArray, *_volumes: FloatArray, ndim: int) -> FloatArray:
    """Divide each cut's width by the smaller of the maximum widths before and after it."""
    width = area ** (1 / (ndim - 1))
    # An extremum that spans less than one layer of pixels is an artifact of the lattice.
    layer_size = min(int(np.median(area)), 2 * len(width))
    smoothed = ndimage.uniform_filter1d(width, 1 + layer_size, mode="nearest")
    lower, upper = np.minimum(width, smoothed), np.maximum(width, smoothed)
    peak = np.minimum(np.maximum.accumulate(lower), np.maximum.accumulate(lower[::-1])[::-1])
    padded_width = upper + PIXELATION_MARGIN + ROUGHNESS_MARGIN * upper.max()
    return np.asarray(padded_width / np.maximum(peak, 1e-9))
