"""Linear interpolation of the labels' signed distances across the gaps between labeled slices."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.array_types import BoolArray, Float32Array, FloatArray, IndexArray
from ...core.slices import get_slice_bounds, make_slices
from ...graphs.distance_transform import compute_signed_distance

MAX_DEPTH = 0.7
"""A label is ambiguous within this distance of its outline, as a fraction of the gap's length."""
N_CANDIDATES = 3
"""The number of candidate labels per pixel."""

type LabeledSlices = dict[int, IndexArray]
"""Maps a slice's index to its image of label indices."""


@dataclass(frozen=True)
class SliceGap:
    """The unlabeled slices `indices` between two `ends`, of which the user labeled `sources`."""

    indices: range
    ends: LabeledSlices
    sources: LabeledSlices

    def interpolate_depths(
        self, spacing: tuple[float, ...]
    ) -> Iterator[tuple[int, IndexArray, Float32Array]]:
        """Yield each slice's index, and its pixels' deepest labels and their depths.

        Both arrays are (N_CANDIDATES, rows, columns). Depth is the signed distance from the
        outline, in gap lengths. A rank with no label within MAX_DEPTH holds −1.
        """
        (start, first), (stop, last) = self.ends.items()
        sampling = np.array(spacing[1:]) / (abs(stop - start) * spacing[0])
        margins = np.ceil(MAX_DEPTH / sampling).astype(int) + 1
        end_depths = []
        for label, extent in enumerate(ndimage.find_objects(np.stack([first, last]) + 1)):
            if extent is not None:
                low, high = get_slice_bounds(extent[1:])
                box = make_slices(np.maximum(low - margins, 0), high + margins)
                pair = [_compute_depth(end[box] == label, sampling) for end in (first, last)]
                end_depths.append((label, box, pair))
        for index in self.indices:
            fraction = (index - start) / (stop - start)
            ranking = np.full((N_CANDIDATES, *first.shape), -1, np.intp)
            depths = np.full(ranking.shape, 1e-4 - MAX_DEPTH, np.float32)
            for label, box, (before, after) in end_depths:
                depth = before + fraction * (after - before)
                _insert_label(label, depth, ranking[:, *box], depths[:, *box])
            yield index, ranking, depths


def find_gaps(
    slices: LabeledSlices, n_slices: int, spacing: tuple[float, ...], has_background: bool
) -> list[SliceGap]:
    """List the nonempty gaps before, between and after the labeled `slices`.

    Beyond the outermost ones, objects taper toward an empty slice at the median gap length. If that
    slice is outside the volume, or there is no background, their outlines extend to the border.
    """
    indices = list(slices)
    if len(indices) > 1:
        taper_length = math.ceil(np.median(np.diff(indices)))
    else:  # assume that an object is about as deep as it is wide
        radius = np.max(ndimage.distance_transform_edt(slices[indices[0]] > 0, spacing[1:]))
        taper_length = math.ceil(2 * radius / spacing[0]) + 1

    def make_outer_gap(start: int, stop: int) -> SliceGap:
        step, sources, last = int(np.sign(stop - start)), {start: slices[start]}, slices[start]
        if has_background and taper_length < abs(stop - start):
            stop, last = start + step * taper_length, np.zeros_like(last)
        return SliceGap(range(start + step, stop, step)[::step], sources | {stop: last}, sources)

    gaps = [make_outer_gap(indices[0], -1)]
    for start, stop in itertools.pairwise(indices):
        ends = {start: slices[start], stop: slices[stop]}
        gaps.append(SliceGap(range(start + 1, stop), ends, ends))
    return [gap for gap in [*gaps, make_outer_gap(indices[-1], n_slices)] if gap.indices]


def _compute_depth(mask: BoolArray, sampling: FloatArray) -> Float32Array:
    """Compute the signed distance from the outline, positive inside and clipped to ±MAX_DEPTH."""
    if mask.all() or not mask.any():
        return np.where(mask, MAX_DEPTH, -MAX_DEPTH).astype(np.float32)
    return np.clip(-compute_signed_distance(mask, sampling), -MAX_DEPTH, MAX_DEPTH)


def _insert_label(label: int, depth: FloatArray, ranking: IndexArray, depths: FloatArray) -> None:
    """Insert `label` into each pixel's `ranking`, which is sorted by descending depth."""
    for rank in reversed(range(len(ranking))):
        is_deeper = depth > depths[rank]
        for array, value in ((ranking, label), (depths, depth)):
            if rank + 1 < len(ranking):
                np.copyto(array[rank + 1], array[rank], where=is_deeper)
            np.copyto(array[rank], value, where=is_deeper)
