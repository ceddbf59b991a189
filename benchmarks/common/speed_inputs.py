"""The images, seeds and graphs on which the speed figures are measured."""

import numpy as np
import scipy.sparse as sp
from skimage import data

from .datasets import crop_center, load_scan

STROKE_COUNT = 8
STROKE_WIDTH = 3
STROKE_LENGTH = 20
STROKE_MARGIN = 5
MIN_WEIGHT = 1e-6


def load_speed_images(data_directory):
    """Map the name of each standard size to its image."""
    brain = np.pad(load_scan(data_directory, "brain-t1"), 10)
    return {
        "512²": data.camera(),
        "1411²": data.retina()[..., 1],
        "96³": crop_center(brain, (96,) * 3),
        "160³": crop_center(brain, (160,) * 3),
    }


def load_brain_cube(data_directory, side=256):
    """Return the brain scan, mirrored at the far end of each axis to fill a cube."""
    brain = load_scan(data_directory, "brain-t1")[:side, :side, :side]
    return np.pad(brain, [(0, side - n) for n in brain.shape], "reflect")


def draw_strokes(shape, label_count=2):
    """Draw seed strokes at reproducible positions, cycling through the ids 1 to `label_count`."""
    stroke_shape = np.full(len(shape), STROKE_WIDTH)
    stroke_shape[-1] = STROKE_LENGTH
    start_limits = np.subtract(shape, STROKE_LENGTH + STROKE_MARGIN)
    rng = np.random.default_rng(0)
    starts = rng.integers(STROKE_MARGIN, start_limits, (STROKE_COUNT, len(shape)))
    seeds = np.zeros(shape, np.int32)
    for index, start in enumerate(starts):
        seeds[*map(slice, start, start + stroke_shape, strict=True)] = index % label_count + 1
    return seeds


def list_lattice_edges(shape):
    """Return the flat indices of both ends of each edge between neighbors along an axis."""
    nodes = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    views = [np.moveaxis(nodes, axis, 0) for axis in range(nodes.ndim)]
    tails = np.concatenate([view[:-1] for view in views], axis=None)
    heads = np.concatenate([view[1:] for view in views], axis=None)
    return tails, heads


def build_symmetric_matrix(tails, heads, weights, node_count):
    upper = sp.csr_array((weights, (tails, heads)), shape=(node_count, node_count))
    return upper + upper.T


def build_adjacency(image, beta=90):
    """Weight each lattice edge by exp(−beta·|ΔI| / max |ΔI|) + `MIN_WEIGHT`."""
    tails, heads = list_lattice_edges(image.shape)
    intensities = image.astype(float).ravel()
    differences = np.abs(intensities[heads] - intensities[tails])
    weights = MIN_WEIGHT + np.exp(-beta * differences / differences.max())
    return build_symmetric_matrix(tails, heads, weights, image.size)
