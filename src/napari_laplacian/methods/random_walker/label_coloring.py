"""A random walk with many localized labels, in which distant labels share a right-hand side.

A prior of conductance γ makes a label's potential decay. Outside the bounding box of its seeds and
its likelihood, each step along edges of weight at most w multiplies it by at most w / (w + γ).
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ...core.array_types import Float32Array, FloatArray, IndexArray, LabelArray
from ...core.progress import Progress, ignore_progress
from ...core.slices import get_slice_bounds, make_slices
from ...graphs.lattice import Lattice
from ..prior import Prior
from .reduced_system import drop_interior_seeds
from .segmentation import DirichletResult, solve_random_walker

MAX_CROSSTALK = 2e-4
"""The most that a label adds to the potential of another label of its color."""


def solve_with_label_coloring(
    lattice: Lattice,
    label_stack: LabelArray,
    likelihoods: FloatArray,
    conductance: float,
    available_bytes: float = math.inf,
    progress: Progress = ignore_progress,
) -> DirichletResult:
    """Solve the random walk for small ids and a prior with a few candidate labels per pixel.

    `label_stack[0]` holds the seeds, and `label_stack[1:]` the candidates or 0. It is overwritten.
    `likelihoods` holds the candidates' λ.
    """
    seeds, candidates = label_stack[0], label_stack[1:]
    ids = (np.flatnonzero(np.bincount(lattice.sample(seeds))[1:]) + 1).astype(seeds.dtype)
    extents = ndimage.find_objects(label_stack)
    bounds = np.array([get_slice_bounds(extents[id_ - 1] or ())[:, 1:] for id_ in ids])
    margins = _compute_decay_lengths(lattice, conductance)
    starts, stops = np.maximum(bounds[:, 0] - margins, 0), bounds[:, 1] + margins
    boxes = list(map(make_slices, starts, stops, strict=True))
    colors = _color_bounding_boxes(starts, stops) + 1
    id_to_color = np.zeros(len(extents) + 1, seeds.dtype)
    id_to_color[ids] = colors
    for image in label_stack:
        image[:] = id_to_color[image]
    graph = drop_interior_seeds(lattice, seeds)
    if lattice.mask is not None:
        seeds *= lattice.mask

    def compute_likelihood(color_index: int) -> Float32Array:
        image = np.zeros(graph.shape, np.float32)
        for candidate, likelihood in zip(candidates, likelihoods, strict=True):
            np.copyto(image, likelihood, where=candidate == color_index + 1)
        return graph.sample(image)

    prior = Prior(conductance, compute_likelihood)
    result = solve_random_walker(
        graph, seeds, prior, available_bytes=available_bytes, progress=progress
    )
    # The result is 0 at any dropped seeds, so the maximum with the seeds' values restores them.
    pixel_colors = np.maximum(result.labels, seeds, out=result.labels)
    confidence = np.maximum(result.confidence, seeds > 0, out=result.confidence)
    first_of_color = np.unique(colors, return_index=True)[1]
    labels = np.insert(ids[first_of_color], 0, 0)[pixel_colors]
    for index in np.delete(range(len(ids)), first_of_color):
        labels[boxes[index]][pixel_colors[boxes[index]] == colors[index]] = ids[index]

    def iter_probabilities(indices: range) -> Iterator[Float32Array]:
        use_cache = len(indices) > 1
        for index in indices:
            box, color, probability = boxes[index], colors[index], np.zeros(graph.shape, np.float32)
            shared = result.probabilities[color - 1] if use_cache else result.probability(color)
            probability[box] = np.maximum(shared[box], seeds[box] == color)
            yield probability

    return DirichletResult(labels, ids, confidence, iter_probabilities)


def _compute_decay_lengths(lattice: Lattice, conductance: float) -> IndexArray:
    """Compute for each axis the number of pixels over which a potential falls to MAX_CROSSTALK."""
    if type(lattice) is not Lattice:  # the edges of other topologies can have any length
        return np.array(lattice.shape)
    max_weights = np.array([weights.max() for weights in lattice.weights], float).clip(1e-9)
    return np.asarray(math.log(MAX_CROSSTALK) / -np.log1p(conductance / max_weights), np.intp)


def _color_bounding_boxes(starts: IndexArray, stops: IndexArray) -> IndexArray:
    """Color boxes greedily from 0, so that overlapping boxes have different colors."""
    colors = np.zeros(len(starts), np.intp)
    for box in range(len(starts)):
        overlaps = ((starts[:box] < stops[box]) & (starts[box] < stops[:box])).all(axis=1)
        colors[box] = np.bincount(colors[:box][overlaps], minlength=box + 1).argmin()
    return colors
