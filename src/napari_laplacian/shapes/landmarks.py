"""Landmark correspondence, by registering one template mesh to every example's outline."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..core.array_types import FloatArray, IndexArray
from ..core.progress import Progress
from .mesh import Outline, compute_normals, simplify_mesh

MAX_TARGET_POINTS = 2500
NORMAL_WEIGHT = 0.15  # opposite normals count as twice this distance, in radii
ROTATION_PENALTY = 2.0  # the factor on the matching error of a rotation by 180°


class _Target(NamedTuple):
    """Points of an example's outline, centered and scaled to unit radius."""

    points: FloatArray
    normals: FloatArray
    center: FloatArray
    radius: float


def find_landmarks(outlines: list[Outline], progress: Progress) -> tuple[FloatArray, IndexArray]:
    """Find corresponding landmarks (examples, points, ndim), and the faces that they share."""
    targets = [_sample_target(*outline) for outline in outlines]
    # The template is the mesh of the example with the most typical second moments.
    moments = np.array([np.cov(target.points.T).ravel() for target in targets])
    medoid = int(cdist(moments, moments).sum(axis=1).argmin())
    vertices, faces = simplify_mesh(*outlines[medoid])
    template: FloatArray = (vertices - targets[medoid].center) / targets[medoid].radius
    for iteration in range(2):
        shapes = []
        for index, target in enumerate(targets):
            progress("Placing landmarks", (iteration + index / len(targets)) / 2)
            rotated = _rotate_to_target(template, faces, target)
            shapes.append(_warp_to_target(rotated, faces, target))
        template = align_procrustes(np.array(shapes))[0]
    return np.array([s * t.radius + t.center for s, t in zip(shapes, targets, strict=True)]), faces


def align_procrustes(shapes: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Compute the mean shape, of unit radius, and each shape's scale and rotation relative to it.

    The mean has the shapes' average orientation.
    """
    centered = shapes - shapes.mean(axis=1, keepdims=True)
    mean = centered[0]
    for _ in range(5):
        rotations = _find_nearest_rotation(centered.mT @ mean)
        mean = (centered @ rotations / _compute_radius(centered)[:, None, None]).mean(axis=0)
        mean = mean @ _find_nearest_rotation(rotations.sum(axis=0)).T / _compute_radius(mean)
    rotations = _find_nearest_rotation(centered.mT @ mean)
    return mean, (centered @ rotations * mean).sum(axis=-1).mean(axis=-1), rotations


def _compute_radius(shapes: FloatArray) -> FloatArray:
    """Compute the root-mean-square distance of each shape's points from their centroid."""
    return np.asarray(np.sqrt(shapes.var(axis=-2).sum(axis=-1)))


def _find_nearest_rotation(matrix: FloatArray) -> FloatArray:
    """Find the nearest rotation. Reflections are excluded, since left and right organs differ."""
    left, _, right = np.linalg.svd(matrix)
    left[..., -1] *= np.linalg.det(left @ right)[..., None]
    return np.asarray(left @ right)


def _sample_target(vertices: FloatArray, faces: IndexArray) -> _Target:
    sample = np.random.default_rng(0).permutation(len(vertices))[:MAX_TARGET_POINTS]
    center, radius = vertices.mean(axis=0), float(_compute_radius(vertices))
    normals = compute_normals(vertices, faces)[sample]
    return _Target((vertices[sample] - center) / radius, normals, center, radius)


def _match_points(
    vertices: FloatArray, faces: IndexArray, target: _Target
) -> tuple[FloatArray, FloatArray, float]:
    """Match nearest neighbors both ways. Return each vertex's match and weight, and the error."""
    moving = np.c_[vertices, NORMAL_WEIGHT * compute_normals(vertices, faces)]
    fixed = np.c_[target.points, NORMAL_WEIGHT * target.normals]
    forward, nearest_point = map(np.asarray, KDTree(fixed).query(moving))
    backward, nearest_vertex = map(np.asarray, KDTree(moving).query(fixed))
    backward_weight, matches = len(moving) / len(fixed), target.points[nearest_point]
    np.add.at(matches, nearest_vertex, backward_weight * target.points)
    weights = 1 + backward_weight * np.bincount(nearest_vertex, minlength=len(moving))
    return matches / weights[:, None], weights, float(np.mean(forward**2) + np.mean(backward**2))


def _rotate_to_target(template: FloatArray, faces: IndexArray, target: _Target) -> FloatArray:
    """Align the principal axes of `template` with the target's, if that fits much better.

    A round organ has no distinct axes, and its surroundings must stay in correspondence.
    """
    moving, fixed = (np.linalg.eigh(points.T @ points)[1] for points in (template, target.points))
    ndim = len(moving)
    maps = [moving * signs @ fixed.T for signs in itertools.product((1, -1), repeat=ndim)]
    rotations = [np.eye(ndim), *(matrix for matrix in maps if np.linalg.det(matrix) > 0)]

    def compute_cost(rotation: FloatArray) -> float:
        cosine = min((np.trace(rotation) - ndim + 2) / 2, 1)
        error = _match_points(template @ rotation, faces, target)[2] + 0.02
        return float(error * ROTATION_PENALTY ** ((1 - cosine) / 2) ** 0.5)

    return np.asarray(template @ min(rotations, key=compute_cost))


def _warp_to_target(vertices: FloatArray, faces: IndexArray, target: _Target) -> FloatArray:
    """Move `vertices` onto the target by Gaussian-process warps of decreasing length scale."""
    squared_distances = cdist(vertices, vertices, "sqeuclidean")
    for length_scale in (1.5, 0.8, 0.4, 0.2, 0.1):
        kernel = np.exp(-squared_distances / (2 * length_scale**2))
        factor = linalg.cho_factor(kernel + 0.05 * kernel.sum(axis=1).mean() * np.eye(len(kernel)))
        for _ in range(3):
            matches, weights, _ = _match_points(vertices, faces, target)
            displacement = (matches - vertices) * np.minimum(weights / 2, 1.5)[:, None]
            vertices = vertices + kernel @ linalg.cho_solve(factor, displacement)
    return vertices
