"""Patch-based label fusion: nearby pixels of labeled slices vote, weighted by patch similarity."""

import functools
import itertools

import numpy as np

from ...core.array_types import Float32Array, IndexArray
from ...jit.kernel import compile_kernel
from ...jit.thread_pool import run_parallel, split_evenly

PATCH_SIGMA = 0.55
"""σ of the compared patch, in pixels."""
SEARCH_SIGMA, SEARCH_GROWTH = 1.0, 0.4
"""σ of the search window in pixels, and its growth per pixel of distance between the slices."""
BANDWIDTH, RELATIVE_BANDWIDTH = 1e-3, 0.25
"""A match's weight falls by e at a squared difference of the first, plus the second times the
best match's squared difference."""
MAX_SEARCH_STEPS = 5
"""The number of offsets on each side of the center. A wider search window is strided."""
MIN_CONTRAST = 0.05
"""Outlines with a smaller step, for features whose range is 1, are amplified to this."""
WORK_PER_PIXEL = 250


def compute_contrast_gain(features: Float32Array, labels: IndexArray) -> float:
    """Compute the gain that lifts the labeled slices' faint outlines above BANDWIDTH."""
    steps = [np.diff(features, axis=axis)[:, np.diff(labels, axis=axis) != 0] for axis in (-2, -1)]
    squares = np.square(np.hstack(steps)).sum(axis=0)
    return max(MIN_CONTRAST / float(np.sqrt(squares.mean())), 1.0) if squares.any() else 1.0


class PatchVoter:
    """Compares patches of `features`, of shape (channels, slices, rows, columns).

    `spacing` is in units of the finest in-plane spacing.
    """

    def __init__(self, features: Float32Array, spacing: tuple[float, ...]) -> None:
        padded = np.pad(np.moveaxis(features, 0, -1), [(1, 1)] * 3 + [(0, 0)], "edge")
        strides = np.array([np.prod(padded.shape[axis:]) for axis in (1, 2, 3)], np.intp)
        offsets = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
        squared_distances = np.square(offsets * np.maximum(spacing, 1)).sum(axis=1)
        weights = np.exp(-squared_distances / (2 * PATCH_SIGMA**2))
        offsets, weights = offsets[weights > 0.01], weights[weights > 0.01]
        patch = np.add.outer((offsets + 1) @ strides, np.arange(len(features))).ravel()
        weights = np.repeat(weights / weights.sum(), len(features)).astype(np.float32)
        center = strides.sum() + np.arange(len(features))
        self._spacing, self._patches = spacing, (padded.ravel(), patch, weights, center)

    def count_votes(
        self, target: int, sources: dict[int, IndexArray], pixels: IndexArray, labels: IndexArray
    ) -> tuple[Float32Array, Float32Array]:
        """Count the votes for the candidate `labels` (n, k) at `pixels` (n, 2) of slice `target`.

        `sources` maps slice indices to label images; nearer slices have more weight. Returns each
        candidate's fraction of the votes, and the first candidate's local separability (0 to 1).
        """
        search = _build_search(tuple(abs(index - target) for index in sources), self._spacing)
        slices = target, np.array([*sources], np.intp), np.array([*sources.values()])
        votes, separability = np.zeros(labels.shape, np.float32), np.zeros(len(pixels), np.float32)
        spans = split_evenly(len(pixels), WORK_PER_PIXEL)
        chunks = ((pixels[span], labels[span], votes[span], separability[span]) for span in spans)
        run_parallel(_count_votes, [(*self._patches, *slices, *search, *chunk) for chunk in chunks])
        return votes, separability


@functools.lru_cache(maxsize=64)
def _build_search(
    slice_distances: tuple[int, ...], spacing: tuple[float, ...]
) -> tuple[IndexArray, Float32Array]:
    """Build the search offsets, as rows (source, row, column), and their log weights."""
    search, log_weights = [], []
    for source, distance in enumerate(np.multiply(slice_distances, spacing[0])):
        sigma = (SEARCH_SIGMA + SEARCH_GROWTH * distance) / np.array(spacing[1:])
        radius = np.round(2 * sigma).astype(int)
        stride = np.maximum(-(-radius // MAX_SEARCH_STEPS), 1)
        steps = itertools.product(*(range(-n, n + 1) for n in radius // stride))
        offsets = stride * np.array(list(steps), np.intp)
        weights = np.exp(-np.square(offsets / sigma).sum(axis=1) / 2)
        search.append(np.insert(offsets, 0, source, axis=1))
        log_weights.append(np.log(weights / weights.sum() / distance))
    return np.vstack(search), np.concatenate(log_weights).astype(np.float32)


@compile_kernel
def _count_votes(
    padded: Float32Array,
    patch: IndexArray,
    patch_weights: Float32Array,
    center: IndexArray,
    target: int,
    sources: IndexArray,
    slices: IndexArray,
    search: IndexArray,
    log_weights: Float32Array,
    pixels: IndexArray,
    candidates: IndexArray,
    votes: Float32Array,
    separability: Float32Array,
) -> None:
    """Fill `votes` and `separability` from the matches at the `search` offsets around each pixel.

    `padded` is the flattened volume. `patch` and `center` are offsets from a patch's corner.
    `slices` holds the label images at the slice indices `sources`.
    """
    _, height, width = slices.shape
    n_channels = len(center)
    weights = np.empty(len(search), np.float32)
    errors = np.empty(len(search), np.float32)
    labels = np.empty(len(search), np.intp)
    differences = np.empty((len(search), n_channels), np.float32)
    query = np.empty(len(patch), np.float32)
    for pixel in range(len(pixels)):
        y, x = pixels[pixel, 0], pixels[pixel, 1]
        corner = ((target * (height + 2) + y) * (width + 2) + x) * n_channels
        for k in range(len(patch)):
            query[k] = padded[corner + patch[k]]
        n = 0
        for i in range(len(search)):
            source, row, column = search[i, 0], y + search[i, 1], x + search[i, 2]
            if not (0 <= row < height and 0 <= column < width):
                continue
            other = ((sources[source] * (height + 2) + row) * (width + 2) + column) * n_channels
            error = np.float32(0)
            for k in range(len(patch)):  # an unsigned index skips numba's wraparound check
                error += patch_weights[k] * (padded[np.uintp(other + patch[k])] - query[k]) ** 2
            for channel, offset in enumerate(center):
                differences[n, channel] = padded[other + offset] - padded[corner + offset]
            errors[n], weights[n], labels[n] = error, log_weights[i], slices[source, row, column]
            n += 1
        separability[pixel] = _score_contrast(differences[:n], labels[:n], candidates[pixel, 0])
        min_error = errors[:n].min()
        scale = np.float32(1 / (BANDWIDTH + RELATIVE_BANDWIDTH * min_error))
        for i in range(n):
            weights[i] = np.exp(weights[i] - min(scale * (errors[i] - min_error), np.float32(40)))
        _remove_bias(weights[:n], differences[:n], errors[:n])
        for i in range(n):
            for rank in range(candidates.shape[1]):
                votes[pixel, rank] += weights[i] * (labels[i] == candidates[pixel, rank])


@compile_kernel
def _score_contrast(values: Float32Array, labels: IndexArray, label: int) -> float:
    """Compute the fraction of the variance of `values` that lies between `label` and the others.

    The two classes have equal weight, regardless of their sizes.
    """
    between, within = 0.0, BANDWIDTH
    for channel in range(values.shape[1]):
        n_out = sum_out = square_out = n_in = sum_in = square_in = 0.0
        for i in range(len(labels)):
            x = values[i, channel]
            if labels[i] == label:
                n_in, sum_in, square_in = n_in + 1, sum_in + x, square_in + x * x
            else:
                n_out, sum_out, square_out = n_out + 1, sum_out + x, square_out + x * x
        if n_out == 0 or n_in == 0:
            return 0.0
        mean_out, mean_in = sum_out / n_out, sum_in / n_in
        between += (mean_out - mean_in) ** 2 / 4
        within += (square_out / n_out - mean_out**2 + square_in / n_in - mean_in**2) / 2
    return between / (between + within)


@compile_kernel
def _remove_bias(weights: Float32Array, differences: Float32Array, scratch: Float32Array) -> None:
    """Normalize `weights` to those of a local linear regression rather than of a local mean.

    If the matches are on average brighter than the pixel, the darker ones then count for more.
    `scratch` receives the matches' `differences` from the pixel, projected on their mean.
    """
    weights *= 1 / weights.sum()
    scratch[:] = 0
    bias = np.float32(1e-12)  # the squared mean difference
    for channel in range(differences.shape[1]):
        mean = np.float32(0)
        for i in range(len(weights)):
            mean += weights[i] * differences[i, channel]
        for i in range(len(weights)):
            scratch[i] += mean * differences[i, channel]
        bias += mean * mean
    variance = np.float32(BANDWIDTH) * bias
    for i in range(len(weights)):
        variance += weights[i] * (scratch[i] - bias) ** 2
    slope = bias / variance
    for i in range(len(weights)):
        weights[i] *= 1 - slope * (scratch[i] - bias)
