"""The point distribution model (PDM): a Gaussian distribution over shapes.

A shape is one row of parameters: its center in physical units, then its log size, rotation, modes
and smooth warps, each in standard deviations. The prior is therefore exp(−½‖row[ndim:]‖²).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from scipy.stats import qmc

from ..core.array_types import FloatArray, IndexArray
from . import mesh
from .landmarks import align_procrustes

STEPS_PER_RADIUS = {2: 16, 3: 24}
MIN_STEP = 0.7  # in pixels
RETAINED_VARIANCE = 0.95
MIN_LOG_SIZE_STD, MIN_ROTATION_STD = 0.12, 0.1
ELLIPSOID_LOG_SIZE_STD, ELLIPSOID_STRETCH_STD = 0.2, 0.25
WARP_STD, WARP_LENGTH_SCALE = 0.04, 0.5  # in radii
WARPS_PER_AXIS = {2: 10, 3: 25}
ROTATION_AXES = {2: [2], 3: [0, 1, 2]}  # a plane rotates about the third axis


@dataclass(frozen=True)
class PointDistributionModel:
    """The shapes `center + size · rotation(mean + Σ bᵢ · modeᵢ)`."""

    mean: FloatArray  # (points, ndim), centered, of unit radius
    faces: IndexArray
    modes: FloatArray  # (modes, points, ndim), each one standard deviation long
    size: float  # the typical radius, in physical units
    step: float  # the sampling interval for image features, in physical units
    pose_std: FloatArray  # of the log size and of each rotation angle
    warp_std: float  # of the smooth warps that supplement the modes

    @classmethod
    def from_landmarks(cls, shapes: FloatArray, faces: IndexArray, pixel_size: float) -> Self:
        """Fit by Procrustes alignment and PCA to landmarks of shape (examples, points, ndim)."""
        count, _, ndim = shapes.shape
        mean, sizes, rotations = align_procrustes(shapes)
        aligned = (shapes - shapes.mean(axis=1, keepdims=True)) @ rotations / sizes[:, None, None]
        _, sigma, axes = np.linalg.svd((aligned - mean).reshape(count, -1), full_matrices=False)
        explained = np.cumsum(sigma**2)
        n_modes = np.searchsorted(explained, RETAINED_VARIANCE * explained[-1]) + 1
        n_modes = min(n_modes, (sigma > 1e-6).sum())
        modes = (axes * sigma[:, None] / np.sqrt(count))[:n_modes].reshape(n_modes, *mean.shape)

        rotations_3d = np.tile(np.eye(3), (count, 1, 1))
        rotations_3d[:, :ndim, :ndim] = rotations
        angles = Rotation.from_matrix(rotations_3d).as_rotvec()[:, ROTATION_AXES[ndim]]
        sample_std = np.r_[np.log(sizes).std(), np.sqrt(np.mean(angles**2, axis=0))]
        min_std = np.r_[MIN_LOG_SIZE_STD, np.full(angles.shape[1], MIN_ROTATION_STD)]
        inflation = np.sqrt(1 + 3 / count)  # a small sample underestimates the variation
        size = float(np.exp(np.log(sizes).mean()))
        step, pose_std = _choose_step(ndim, size, pixel_size), sample_std.clip(min_std * inflation)
        return cls(mean, faces, modes, size, step, pose_std, WARP_STD * inflation)

    @classmethod
    def from_sphere(cls, ndim: int, size: float) -> Self:
        """Build the ellipsoids: a circle or sphere, whose modes stretch it in any direction."""
        ball = np.linalg.norm(np.indices((25,) * ndim) - 12, axis=0) < 12
        vertices, faces = mesh.simplify_mesh(*mesh.extract_outline(ball, np.ones(ndim)))
        mean = (vertices - 12) / np.linalg.norm(vertices - 12, axis=1, keepdims=True)
        basis = np.eye(ndim * ndim).reshape(-1, ndim, ndim)
        constraints = np.r_[basis - basis.mT, np.eye(ndim)[None]]  # symmetric and traceless
        stretches = linalg.null_space(constraints.reshape(-1, ndim * ndim)).T
        modes = ELLIPSOID_STRETCH_STD * mean @ stretches.reshape(-1, ndim, ndim)
        pose_std = np.r_[ELLIPSOID_LOG_SIZE_STD, np.full(2 * ndim - 3, 0.01)]
        return cls(mean, faces, modes, size, _choose_step(ndim, size, 0), pose_std, WARP_STD / 2)

    def with_size(self, size: float, pixel_size: float) -> Self:
        """Return the model at another `size`, for an image with pixels of `pixel_size`."""
        return replace(self, size=size, step=_choose_step(self.ndim, size, pixel_size))

    @property
    def ndim(self) -> int:
        return int(self.mean.shape[1])

    @property
    def n_parameters(self) -> int:
        return self.ndim + len(self.pose_std) + len(self.deformations)

    @property
    def search_radius(self) -> float:
        """The distance from a point in the object within which the image can affect a fit."""
        return float(self.size * (2 + 3 * np.exp(2 * self.pose_std[0])))

    @cached_property
    def deformations(self) -> FloatArray:
        """The modes, followed by smooth warps for variation that the examples do not show."""
        kernel = np.exp(-cdist(self.mean, self.mean, "sqeuclidean") / (2 * WARP_LENGTH_SCALE**2))
        variances, fields = np.linalg.eigh(kernel)
        fields = (fields * np.sqrt(variances.clip(0)))[:, -WARPS_PER_AXIS[self.ndim] :]
        warps = self.warp_std * np.einsum("pk,ab->kapb", fields, np.eye(self.ndim))
        return np.concatenate([self.modes, warps.reshape(-1, *self.mean.shape)])

    @cached_property
    def normals(self) -> FloatArray:
        """The mean shape's outward normals."""
        return mesh.compute_normals(self.mean, self.faces)

    @cached_property
    def smoothing_matrix(self) -> Any:
        """The sparse matrix that averages a value over each landmark and its neighbors."""
        incidence = mesh.build_incidence(self.faces)
        adjacency = (incidence @ incidence.T).sign()
        return (adjacency / adjacency.sum(axis=1)[:, None]).tocsr()

    def compute_vertices(self, params: FloatArray) -> FloatArray:
        """Compute the landmarks (shapes, points, ndim) for `params` (shapes, n_parameters)."""
        coefficients = params[:, -len(self.deformations) :]
        shapes = self.mean + np.tensordot(coefficients, self.deformations, 1)
        return np.asarray(shapes @ self._compute_poses(params).mT + params[:, None, : self.ndim])

    def compute_jacobian(
        self, params: FloatArray, vertices: FloatArray, directions: FloatArray
    ) -> FloatArray:
        """Differentiate each landmark's displacement along its direction by each parameter."""
        centered = vertices - params[:, None, : self.ndim]
        by_pose = ((centered[:, None] @ self._generators.mT) * directions[:, None]).sum(axis=-1)
        unposed = (directions @ self._compute_poses(params)).transpose(1, 0, 2)
        by_deformation = (unposed @ self.deformations.transpose(1, 2, 0)).transpose(1, 0, 2)
        return np.concatenate([directions, by_pose.mT, by_deformation], axis=-1)

    def compute_negative_log_prior(self, params: FloatArray) -> FloatArray:
        """Compute −log of each shape's prior probability, up to a constant."""
        return np.asarray((params[:, self.ndim :] ** 2).sum(axis=1) / 2)

    def sample_parameters(self, count: int) -> FloatArray:
        """Sample shapes at the origin that cover the sizes, rotations and modes evenly."""
        n_varied = len(self.pose_std) + len(self.modes)
        quantiles = qmc.Sobol(n_varied, rng=0).random(count)
        params = np.zeros((count, self.n_parameters))
        params[1:, self.ndim : self.ndim + n_varied] = special.ndtri(0.01 + 0.98 * quantiles[1:])
        params[:, self.ndim] *= 1.2  # a wrong size is the hardest initial error to recover from
        return params

    @cached_property
    def _generators(self) -> FloatArray:
        """The matrices whose exponentials scale and rotate by one standard deviation."""
        rotations = np.cross(np.eye(3), np.eye(3)[:, None])[ROTATION_AXES[self.ndim]]
        generators = np.r_[np.eye(3)[None], rotations][:, : self.ndim, : self.ndim]
        return np.asarray(generators * self.pose_std[:, None, None])

    def _compute_poses(self, params: FloatArray) -> FloatArray:
        """Compute each shape's scaled rotation matrix."""
        pose = params[:, self.ndim : self.ndim + len(self.pose_std)] * self.pose_std
        angles = pose[:, 1:] @ np.eye(3)[ROTATION_AXES[self.ndim]]
        rotations = Rotation.from_rotvec(angles).as_matrix()[:, : self.ndim, : self.ndim]
        return np.asarray(self.size * np.exp(pose[:, :1, None]) * rotations)


def _choose_step(ndim: int, size: float, pixel_size: float) -> float:
    return max(size / STEPS_PER_RADIUS[ndim], MIN_STEP * pixel_size)
