"""The global search: sampled shapes, each correlated with the image at every position by FFT."""

from collections.abc import Iterator
from functools import reduce
from operator import iadd, mul
from typing import Any

import numpy as np
from scipy import fft

from ...core.array_types import FloatArray, IndexArray
from ...core.progress import Progress, ignore_progress
from ..appearance.profile_features import ProfileFeatures
from ..point_distribution import PointDistributionModel
from ..spatial_array import SpatialArray
from .hints import Hint

PEAKS_PER_SHAPE = 3
SIZE_BONUS = 0.1  # per unit of log size, since a small shape matches by chance more easily
MIN_SEPARATION = 0.25  # in radii
TILE_SIZE = 6  # in template radii, of which one on each side is overlap


def search_template(
    features: ProfileFeatures,
    template: FloatArray,
    n_samples: int,
    max_results: int,
    hint: Hint | None = None,
    progress: Progress = ignore_progress,
) -> tuple[FloatArray, FloatArray]:
    """Find distinct shapes at the template's peaks. Return their parameters and scores, sorted."""
    pdm, grid = features.pdm, features.coarse_image
    samples = pdm.sample_parameters(n_samples)
    shapes = pdm.compute_vertices(samples)
    points, normals = features.locate_context(shapes)
    correlate = TiledCorrelator(features.linear_maps, np.abs(points).max(axis=(0, 1, 2)))
    peak_params, peak_scores = [], []
    for index, sample in enumerate(samples):
        progress("Searching for the shape", index / n_samples)
        response = grid.with_values(correlate(points[index], normals[index], template))
        if hint is not None:
            response = response.crop_to_points(hint.compute_center_bounds(shapes[index]), 0)
        for center, score in _iter_peaks(response, pdm.size / 2):
            peak_params.append(np.concatenate([center, sample[pdm.ndim :]]))
            peak_scores.append(score + compute_size_bonus(pdm, sample))
    order = np.argsort(peak_scores)[::-1]
    params, scores = np.array(peak_params)[order], np.array(peak_scores)[order]
    best = _select_distinct(pdm.compute_vertices(params), MIN_SEPARATION * pdm.size, max_results)
    return params[best], scores[best]


def compute_size_bonus(pdm: PointDistributionModel, params: FloatArray) -> FloatArray:
    """Compute the term that each shape's size adds to a template's score."""
    return np.asarray(SIZE_BONUS * params[..., pdm.ndim] * pdm.pose_std[0])


class TiledCorrelator:
    """Correlates templates within a physical `radius` with feature `maps`, padded with zeros.

    A large image is split into overlapping tiles, so that the template's transform stays small.
    """

    def __init__(self, maps: list[SpatialArray], radius: FloatArray) -> None:
        self.grid = maps[0]
        overlap = np.minimum(radius / self.grid.spacing + 1, self.grid.shape).astype(int).tolist()
        tilings = map(_tile_axis, self.grid.shape, overlap, strict=True)
        indices, self.strides = zip(*tilings, strict=True)
        self.shape = tuple(index.shape[1] for index in indices)
        self.axes = tuple(range(-len(self.shape), 0))
        tiles = np.pad([image.values for image in maps], [(0, 0)] + [(0, 1)] * len(self.shape))
        for axis in reversed(range(len(indices))):
            tiles = tiles.take(indices[axis], axis + 1)
        tiles = np.moveaxis(tiles, range(2, tiles.ndim, 2), self.axes)
        self.spectra = np.ascontiguousarray(fft.rfftn(tiles, axes=self.axes))

    def __call__(self, points: FloatArray, normals: FloatArray, template: FloatArray) -> FloatArray:
        """Score at every pixel the `template` whose weights lie at the offsets `points`."""
        weights = np.concatenate([template[..., :2], template[..., 2:] * normals], axis=-1)
        # The offsets are negated, so that the convolution is a correlation.
        pixels = np.rint(-points / self.grid.spacing).astype(int)
        valid = (np.abs(pixels) < self.grid.shape).all(axis=-1)
        kernel = np.zeros((len(self.spectra), *self.shape), np.float32)
        np.add.at(np.moveaxis(kernel, 0, -1), tuple(pixels[valid].T), weights[valid].astype("f4"))
        products = map(mul, fft.rfftn(kernel, axes=self.axes), self.spectra, strict=True)
        interior: Any = (..., *map(slice, self.strides))
        tiles = fft.irfftn(reduce(iadd, products), self.shape, overwrite_x=True)[interior]
        lengths = np.multiply(tiles.shape[: len(self.strides)], self.strides)
        response = np.moveaxis(tiles, self.axes, range(1, tiles.ndim, 2)).reshape(lengths)
        return np.asarray(response[tuple(map(slice, self.grid.shape))])


def _tile_axis(length: int, overlap: int) -> tuple[IndexArray, int]:
    """Return each tile's pixel indices along an axis (−1 out of bounds), and the tiles' stride.

    A tile is circular: its last `overlap` entries are the pixels that precede its first.
    """
    count = max(round(length / (TILE_SIZE * overlap)), 1)
    stride = -(-length // count)
    size = fft.next_fast_len(stride + min(count, 2) * overlap, real=True)
    index = stride * np.arange(count)[:, None] + np.roll(np.arange(size) - overlap, -overlap)
    return np.where((index >= 0) & (index < length), index, -1), stride


def _iter_peaks(response: SpatialArray, min_distance: float) -> Iterator[tuple[FloatArray, float]]:
    """Yield the positions and heights of the highest peaks. This overwrites `response`."""
    radii = np.ceil(min_distance / response.spacing).astype(int).tolist()
    for _ in range(PEAKS_PER_SHAPE):
        pixel = np.unravel_index(response.values.argmax(), response.shape)
        if (height := float(response.values[pixel])) > -np.inf:
            yield response.origin + np.array(pixel) * response.spacing, height
        window = (slice(max(i - n, 0), i + n + 1) for i, n in zip(pixel, radii, strict=True))
        response.values[*window] = -np.inf


def _select_distinct(shapes: FloatArray, min_distance: float, count: int) -> list[int]:
    """Select greedily up to `count` shapes whose RMS landmark distances exceed `min_distance`."""
    selected: list[int] = []
    is_distinct = np.ones(len(shapes), bool)
    while is_distinct.any() and len(selected) < count:
        selected.append(int(is_distinct.argmax()))
        is_distinct &= ((shapes - shapes[selected[-1]]) ** 2).sum(-1).mean(-1) > min_distance**2
    return selected
