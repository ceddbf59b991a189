from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

SCENE_COUNT = 4
ARRAY_FIELDS = ("image", "mask", "seeds", "values", "slices", "objects")


@dataclass(frozen=True)
class Scene:
    """A noisy image with integer values under 256, and the other inputs of each method."""

    image: np.ndarray
    mask: np.ndarray
    seeds: np.ndarray
    values: np.ndarray
    slices: np.ndarray
    objects: np.ndarray
    spacing: np.ndarray
    axis: int = 0

    @property
    def options(self):
        return {"mask": self.mask, "spacing": self.spacing}

    def transform_arrays(self, transform, names=ARRAY_FIELDS):
        return replace(self, **{name: transform(getattr(self, name)) for name in names})


@pytest.fixture(params=range(SCENE_COUNT))
def scene(request):
    """Four cells of different intensity, in 2-D or 3-D, with or without a masked-out corner."""
    rng, ndim = np.random.default_rng(request.param), 2 + request.param % 2
    shape = rng.integers(30, 50, 2) if ndim == 2 else rng.integers(14, 19, 3)
    spacing = rng.choice([1, 1.3, 2], ndim)
    positions = np.moveaxis(np.indices(shape), 0, -1) * spacing
    extent = shape * spacing

    cell_centers = extent * np.transpose([rng.permutation([0.1, 0.4, 0.6, 0.9]) for _ in shape])
    cells = KDTree(cell_centers).query(positions)[1]
    image = ndimage.gaussian_filter(np.linspace(50, 200, len(cell_centers))[cells], 0.5)
    seeds = (cells + 1) * (rng.random(shape) < 0.02)
    slices = np.zeros_like(cells)
    slices[[1, 4, -3]] = cells[[1, 4, -3]]

    # Object 1 is two overlapping balls, and object 2 is a small box in a corner.
    radius = extent.max() / rng.uniform(3.5, 4)
    offset = 1.85 * radius * np.eye(ndim)[extent.argmax()]
    ball_centers = extent / 2 + [-offset / 2, offset / 2] + rng.normal(0, 0.4, (2, ndim))
    objects = 1 * (KDTree(ball_centers).query(positions)[0] < radius)
    objects[(slice(0, 2),) * ndim] = 2
    return Scene(
        image=np.rint(image + rng.normal(0, 5, shape)),
        mask=np.linalg.norm(positions / extent, axis=-1) >= 0.3 * (request.param // 2 % 2),
        seeds=seeds,
        values=rng.normal(size=shape),
        slices=slices,
        objects=objects,
        spacing=spacing,
    )
