"""Features of the pixels in a band around a fitted shape's boundary."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ...core.array_types import FloatArray
from ...graphs.distance_transform import compute_signed_distance
from ..mesh import compute_normals
from ..spatial_array import MIN_CONTRAST, SpatialArray
from .profile_features import ProfileFeatures

BAND_RADIUS = 5
"""The distance from a fitted boundary, in steps, within which a pixel may be reclassified."""
NORMAL_OFFSETS = np.array([-3, -2, -1, 1, 2, 3])
N_FILTERS = 12


class PixelFeatures:
    """The pixels of the image of `profiles` around the shape with the landmarks `vertices`."""

    def __init__(self, profiles: ProfileFeatures, vertices: FloatArray) -> None:
        self.profiles, self.vertices = profiles, vertices
        self.image = crop_to_band(profiles, vertices)
        mask = self.image.rasterize_mesh(vertices, profiles.pdm.faces)
        # The distance from the boundary is in steps, and positive outside.
        self.distance = compute_signed_distance(mask, self.image.spacing) / profiles.pdm.step
        self.band = np.abs(self.distance) < BAND_RADIUS
        self.band_points = self.image.origin + np.argwhere(self.band) * self.image.spacing

    def compute_features(self) -> FloatArray:
        """Compute a row per band pixel: filter responses, a profile, and its nearest landmark."""
        pdm, band, points, distance = self.profiles.pdm, self.band, self.band_points, self.distance
        if not band.any():
            return np.empty((0, count_pixel_features(pdm.ndim)), np.float32)
        _, nearest = KDTree(self.vertices).query(points)
        normals = compute_normals(self.vertices, pdm.faces)[nearest]
        sigma = pdm.step / self.image.spacing  # one step, in pixels

        gray = ndimage.gaussian_filter(self.image.values, np.sqrt((sigma**2 - 1).clip(0)) / 2)
        low, high = np.percentile(gray[band], (5, 95))
        gray = (gray - (low + high) / 2) / ((high - low) / 2 + MIN_CONTRAST)
        gray = gray.clip(-3, 3).astype(np.float32)
        blurred = ndimage.gaussian_filter(gray, sigma)
        extrema = [
            rank_filter(gray, 2 * np.rint(radius * sigma).astype(int) + 1)
            for rank_filter in (ndimage.minimum_filter, ndimage.maximum_filter)
            for radius in (1, 2)
        ]
        distances = distance / 2, ndimage.gaussian_filter(distance, sigma) / 2
        scales = gray, blurred, 4 * (gray - blurred), ndimage.gaussian_filter(gray, 2.5 * sigma)
        edge_strength = 4 * ndimage.gaussian_gradient_magnitude(gray, sigma) * sigma.max()
        columns = [image[band] for image in (*distances, *scales, edge_strength, *extrema, gray**2)]
        profile_points = self.profiles.trace_normals(points[None], normals[None], NORMAL_OFFSETS)
        profile = self.image.with_values(gray).sample_points(profile_points)[0]
        columns += [profile, pdm.mean[nearest], pdm.normals[nearest]]
        return np.column_stack(columns).astype(np.float32)


def crop_to_band(profiles: ProfileFeatures, vertices: FloatArray) -> SpatialArray:
    """Crop the image of `profiles` to the band around `vertices`, with a margin for the filters."""
    return profiles.image.crop_to_points(vertices, (BAND_RADIUS + 2) * profiles.pdm.step)


def count_pixel_features(ndim: int) -> int:
    """Count the columns of `PixelFeatures.compute_features`."""
    return N_FILTERS + len(NORMAL_OFFSETS) + 2 * ndim
