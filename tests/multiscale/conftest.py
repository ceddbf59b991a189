import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import napari_laplacian as nl


class BallPhantom:
    """Two noisy, seeded balls with the ids 2 and 3, on a background with the id 1."""

    # The default limit gives blocks of 16 pixels, and several bricks on the finest of three levels.
    def __init__(self, shape, spacing=None, memory_limit="12MB"):
        self.spacing, self.memory_limit = spacing, memory_limit
        position = np.moveaxis(np.indices(shape), 0, -1) / shape
        self.truth, self.seeds = np.ones(shape, np.uint8), np.zeros(shape, np.uint8)
        for label, center, radius in [(2, 0.3, 0.22), (3, 0.72, 0.2)]:
            distance = np.linalg.norm(position - center, axis=-1)
            self.truth[distance < radius] = label
            self.seeds[distance < 0.05] = label
        self.seeds[1, ..., 1::9] = self.seeds[-2, ..., 1::9] = 1
        noise = np.random.default_rng(0).normal(0, 4, shape)
        clean = gaussian_filter(np.array([0, 30, 120, 200.0])[self.truth], 0.6)
        self.image = (clean + noise).clip(0).astype(np.uint8)

    def make_volume(self, **options):
        return nl.Volume(self.image, spacing=self.spacing, **options)

    def run_dirichlet(self, volume=None, seeds=None, **options):
        seeds = self.seeds if seeds is None else seeds
        volume = self.make_volume() if volume is None else volume
        return nl.dirichlet(volume, seeds, **{"memory_limit": self.memory_limit} | options)


@pytest.fixture(scope="session")
def phantom_factory():
    return BallPhantom


@pytest.fixture(scope="session")
def phantom():
    return BallPhantom((61, 64, 67))


@pytest.fixture(scope="session")
def phantom_2d():
    return BallPhantom((200, 208), memory_limit="5MB")  # too little for the exact route


@pytest.fixture(scope="session")
def reference_result(phantom):
    return phantom.run_dirichlet()


@pytest.fixture(scope="session")
def reference_labels(reference_result):
    return np.asarray(reference_result.labels)
