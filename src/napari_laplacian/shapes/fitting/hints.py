"""Hints that select one object, in physical coordinates."""

from dataclasses import dataclass

import numpy as np

from ...core.array_types import FloatArray


@dataclass(frozen=True)
class PointHint:
    """A point inside the object."""

    points: FloatArray  # (1, ndim)

    def compute_center_bounds(self, vertices: FloatArray) -> FloatArray:
        """Compute the corners of the box of allowed centers for `vertices` around the origin."""
        return np.asarray(self.points - np.array([vertices.max(axis=0), vertices.min(axis=0)]))

    def measure_violation(self, shapes: FloatArray, normals: FloatArray) -> FloatArray:
        """Measure how far the point lies outside each shape."""
        offsets = self.points - shapes
        distances = np.linalg.norm(offsets, axis=-1)
        nearest = np.arange(len(shapes)), distances.argmin(axis=1)
        return np.asarray(distances[nearest] * ((offsets * normals).sum(axis=-1)[nearest] > 0))


@dataclass(frozen=True)
class BoxHint:
    """A tight bounding box of the object."""

    points: FloatArray  # (2, ndim): the minimum and the maximum

    def compute_center_bounds(self, vertices: FloatArray) -> FloatArray:
        """Compute the corners of the box of allowed centers for `vertices` around the origin."""
        half_extent = np.array([vertices.min(axis=0), vertices.max(axis=0)]) / 2
        return np.asarray(np.sort(self.points - half_extent, axis=0))

    def measure_violation(self, shapes: FloatArray, normals: FloatArray) -> FloatArray:
        """Measure how far each shape extends outside the box."""
        return np.asarray(np.linalg.norm(shapes - shapes.clip(*self.points), axis=-1).max(axis=1))


type Hint = PointHint | BoxHint
