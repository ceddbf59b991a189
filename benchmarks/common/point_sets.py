"""Generated point sets after the Gestalt clusters of Zahn (1971)."""

import numpy as np

POINT_SET_NAMES = ("rings", "spirals", "touching clusters", "density step")


def generate_point_set(name, count=2000, seed=0):
    """Return about `count` shuffled 2-D points, and their true cluster labels from 1."""
    rng = np.random.default_rng(seed)

    def convert_to_points(complex_points, noise):
        points = np.c_[complex_points.imag, complex_points.real]
        return points + rng.normal(0, noise, points.shape)

    def sample_stratified(size):
        return (np.arange(size) + rng.random(size)) / size

    def sample_disk(size, center):
        radii = np.sqrt(sample_stratified(size))
        return convert_to_points(center + radii * np.exp(2j * np.pi * rng.random(size)), 0)

    def sample_ring(size, radius):
        return convert_to_points(radius * np.exp(2j * np.pi * sample_stratified(size)), 0.08)

    match name:
        case "rings":
            clusters = [sample_ring(count * radius // 6, radius) for radius in (1, 2, 3)]
        case "spirals":
            radii = np.sqrt(0.04 + 0.96 * sample_stratified(count // 2))
            spiral = radii * np.exp(4j * np.pi * radii)
            clusters = [convert_to_points(arm, 0.015) for arm in (spiral, -spiral)]
        case "touching clusters":
            clusters = [sample_disk(count // 2, center) for center in (-1, 1)]
        case "density step":  # off-center, so that the square's shape does not suggest the cut
            dense = rng.random((4 * count // 5, 2)) * (1, 0.3)
            clusters = [dense, rng.random((count // 5, 2)) * (1, 0.7) + (0, 0.3)]
        case _:
            raise ValueError(f"name must be one of {POINT_SET_NAMES}, not {name!r}.")
    labels = np.repeat(np.arange(1, len(clusters) + 1), [len(cluster) for cluster in clusters])
    order = rng.permutation(len(labels))
    return np.concatenate(clusters)[order], labels[order]
