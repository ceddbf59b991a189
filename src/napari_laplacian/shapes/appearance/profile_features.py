"""Image features sampled along the normals of a shape's landmarks.

They are normalized by local contrast, so they follow the shape's pose, and are independent of gain,
offset and distant parts of the image.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special
from scipy.spatial.distance import cdist

from ...core.array_types import FloatArray
from ..mesh import compute_normals, multiply_stack
from ..point_distribution import PointDistributionModel
from ..spatial_array import MIN_CONTRAST, SpatialArray

SHIFTS = np.arange(-5, 6)
"""The displacements along its normal, in steps, that a landmark may make in one iteration."""
CONTEXT_OFFSETS = np.array([-3.5, -2, -1, 0, 1, 2, 3.5, 5, 7, 9.5])
"""The positions along a normal at which the context is sampled, in coarse steps."""
N_LINEAR = 3
"""The number of context features that the FFT search can use."""
NARROW_RADIUS, WIDE_RADIUS = 5, 12
"""The half-widths, in steps, of the detailed and of the subsampled window on a profile."""
COARSE_STEP = {2: 2, 3: 3}  # in steps
CONTEXT_POINTS = 120
CONTRAST_SIGMA = 3  # in coarse steps
CONTEXT_SMOOTHING_SIGMA = 0.5  # in radii
NOISE_FLOOR = 2.0  # the lowest contrast of a profile, in standard deviations of the noise


@dataclass(frozen=True)
class ProfileFeatures:
    """Samples a normalized `image` around shapes (shapes, points, ndim) of the model `pdm`."""

    image: SpatialArray
    pdm: PointDistributionModel

    @cached_property
    def fine_image(self) -> SpatialArray:
        return self.image.downsample_to_step(self.pdm.step)

    @cached_property
    def coarse_image(self) -> SpatialArray:
        return self.image.downsample_to_step(COARSE_STEP[self.pdm.ndim] * self.pdm.step)

    @cached_property
    def linear_maps(self) -> list[SpatialArray]:
        """Brightness, edge strength and the gradient's components, on the coarse grid."""
        image = self.coarse_image
        step_pixels = COARSE_STEP[self.pdm.ndim] * self.pdm.step / image.spacing
        blur = partial(ndimage.gaussian_filter, sigma=CONTRAST_SIGMA * step_pixels, mode="nearest")
        detail = image.values - blur(image.values)
        contrast = np.sqrt(blur(detail**2)) + MIN_CONTRAST
        derivatives = [
            ndimage.correlate1d(image.values, [-scale, 0, scale], axis, mode="nearest")
            for axis, scale in enumerate(step_pixels)
        ]
        gradient = np.array(derivatives) / contrast
        gradient /= np.sqrt(1 + (gradient**2).sum(axis=0))
        edge_strength = 2 * np.linalg.norm(gradient, axis=0) - 1
        return list(map(image.with_values, (np.tanh(detail / contrast), edge_strength, *gradient)))

    @cached_property
    def noise_map(self) -> SpatialArray:
        """Pixel differences, scaled so that their median is white noise's σ in `fine_image`."""
        image = self.image
        differences = np.abs(np.diff(image.values, axis=int(np.argmax(image.shape))))
        n_averaged = np.sqrt(np.pi * ((self.pdm.step / image.spacing) ** 2 - 1).clip(0)).clip(1)
        return image.with_values(differences / float(0.954 * np.sqrt(n_averaged.prod())))

    def trace_normals(
        self, shapes: FloatArray, normals: FloatArray, steps: np.ndarray
    ) -> FloatArray:
        """Compute the points (shapes, points, steps, ndim) at `steps` along the normals."""
        distances = self.pdm.step * steps[:, None]
        return np.asarray(shapes[:, :, None] + distances * normals[:, :, None])

    def locate_context(self, shapes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the context's sample points (shapes, points, offsets, ndim) and their normals."""
        subset = _select_context_landmarks(self.pdm)
        normals = compute_normals(shapes, self.pdm.faces)[:, subset]
        steps = COARSE_STEP[self.pdm.ndim] * CONTEXT_OFFSETS
        return self.trace_normals(shapes[:, subset], normals, steps), normals[:, :, None]

    def compute_context(self, shapes: FloatArray) -> FloatArray:
        """Compute the features (shapes, points, offsets, features) around shapes; 0 off the image.

        The first N_LINEAR are brightness, edge strength and the outward derivative, which an FFT
        can sum at every position. The others depend on the whole shape: the gradient's normal and
        tangential magnitudes, the intensity normalized per shape, and its variation around it.
        """
        points, normals = self.locate_context(shapes)
        brightness, edge_strength, *components = (m.sample_points(points) for m in self.linear_maps)
        gradient = np.stack(components, axis=-1)
        outward = (gradient * normals).sum(axis=-1)
        tangential = np.linalg.norm(gradient - outward[..., None] * normals, axis=-1)

        gray = self.coarse_image.sample_points(points)
        central = gray[..., np.abs(CONTEXT_OFFSETS) < 4]
        contrast = central.std(axis=(1, 2), keepdims=True) + MIN_CONTRAST
        gray = np.tanh((gray - central.mean(axis=(1, 2), keepdims=True)) / (1.5 * contrast))
        variation = np.abs(gray - build_context_smoother(self.pdm) @ gray)

        nonlinear = [2 * np.abs(outward) - 1, 3 * tangential - 1, gray, 4 * variation - 0.5]
        context = np.stack([brightness, edge_strength, outward, *nonlinear], -1, dtype=np.float32)
        return np.asarray(context * self.image.contains_points(points)[..., None])

    def compute_profiles(self, shapes: FloatArray, normals: FloatArray) -> FloatArray:
        """Compute the features (shapes, points, shifts, features) at each shift of each landmark.

        They are a narrow window on its profile, a narrow and a wide window on the mean profile of
        its neighbors, and its position and normal on the mean shape.
        """
        pdm, smooth = self.pdm, partial(multiply_stack, self.pdm.smoothing_matrix)
        steps = np.arange(SHIFTS[0] - WIDE_RADIUS - 1, SHIFTS[-1] + WIDE_RADIUS + 2)
        points = self.trace_normals(shapes, normals, steps)
        profiles = self.fine_image.sample_points(points)
        noise = self.noise_map.sample_points(points[:, _select_context_landmarks(pdm), ::3], 0)
        floor = NOISE_FLOOR * np.median(noise, axis=(1, 2), keepdims=True) + MIN_CONTRAST
        central = profiles[..., np.abs(steps) <= NARROW_RADIUS + 1]
        profiles -= central.mean(axis=(1, 2), keepdims=True)
        profiles /= np.hypot(central.std(axis=(1, 2), keepdims=True), floor)
        np.clip(profiles, -4, 4, out=profiles)
        smoothed = smooth(profiles)
        wide = smooth(smooth(smoothed))
        wide = _view_windows((wide[..., :-2] + wide[..., 1:-1] + wide[..., 2:]) / 3, WIDE_RADIUS)
        narrow = [_view_windows(values, NARROW_RADIUS) for values in (profiles, smoothed)]
        location = np.c_[pdm.mean, pdm.normals][:, None]
        location = np.broadcast_to(location, (*wide.shape[:3], location.shape[-1]))
        return np.concatenate([*narrow, wide[..., ::3], location], axis=-1, dtype=np.float32)


def get_context_shape(pdm: PointDistributionModel) -> tuple[int, int, int]:
    """Return the shape of `ProfileFeatures.compute_context` for one shape."""
    return len(pdm.mean[_select_context_landmarks(pdm)]), len(CONTEXT_OFFSETS), N_LINEAR + 4


def count_profile_features(ndim: int) -> int:
    """Count the features of `ProfileFeatures.compute_profiles`."""
    return 2 * (2 * NARROW_RADIUS + 1) + (2 * WIDE_RADIUS // 3 + 1) + 2 * ndim


def build_context_smoother(pdm: PointDistributionModel) -> FloatArray:
    """Build the matrix that averages the context over nearby landmarks with similar normals."""
    points = np.c_[pdm.mean, pdm.normals][_select_context_landmarks(pdm)]
    squared_distances = cdist(points, points, "sqeuclidean")
    return special.softmax(-squared_distances / (2 * CONTEXT_SMOOTHING_SIGMA**2), axis=1)


def _select_context_landmarks(pdm: PointDistributionModel) -> slice:
    return slice(None, None, max(2, len(pdm.mean) // CONTEXT_POINTS))


def _view_windows(profiles: FloatArray, radius: int) -> FloatArray:
    """View the window of `radius` around each of the SHIFTS, on a new last axis."""
    trim = (profiles.shape[-1] - len(SHIFTS)) // 2 - radius
    return sliding_window_view(profiles[..., trim : -trim or None], 2 * radius + 1, axis=-1)
