"""Segmentation of a volume from a few fully labeled slices.

Between two labeled slices, each label is scored by its interpolated signed distance and by the
votes of similar patches on both. The scores are the prior of a random walk from those slices.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ...core.array_types import Float32Array, LabelArray
from ...core.progress import Progress, scale_progress
from ...graphs.lattice import Lattice
from ..random_walker.label_coloring import solve_with_label_coloring
from ..random_walker.segmentation import DirichletResult
from .distance_interpolation import N_CANDIDATES, find_gaps
from .patch_voting import PatchVoter, compute_contrast_gain

DISTANCE_WEIGHT, VOTE_WEIGHT = 7.0, 4.0
"""The log odds for lying a full gap length inside the outline, and for receiving all votes.

The first applies where the image shows no boundary, and falls to 0 where it shows a clear one.
"""


def interpolate_slices(
    graph: Lattice,
    features: Float32Array,
    labels: LabelArray,
    slices: list[int],
    axis: int,
    available_bytes: float,
    progress: Progress,
) -> DirichletResult:
    """Segment from the `slices` (ascending indices along `axis`) of `labels`; 0 is a label too.

    Patches are compared by `features`, of shape (channels, *shape).
    """

    def view_as_stack(array: np.ndarray) -> np.ndarray:
        """View the last axes as (slices, rows, columns), also for a 2-D image."""
        moved = np.moveaxis(array, axis - labels.ndim, -labels.ndim)
        return moved if labels.ndim == 3 else moved[..., None, :]

    ids, indices = np.unique(view_as_stack(labels)[slices], return_inverse=True)
    features, spacing = view_as_stack(features), _compute_stack_spacing(graph, axis)
    voter = PatchVoter(features * compute_contrast_gain(features[:, slices], indices), spacing)
    labeled_slices, n_slices = dict(zip(slices, indices, strict=True)), features.shape[1]

    # Seeds and candidates count from 1. Slices in no gap are background.
    label_stack = np.zeros((1 + N_CANDIDATES, *graph.shape), np.min_scalar_type(len(ids)))
    likelihoods = np.zeros((N_CANDIDATES, *graph.shape), np.float16)
    seeds, candidates = view_as_stack(label_stack[0]), view_as_stack(label_stack[1:])
    seeds[:] = 1
    seeds[slices] = indices + 1
    for gap in find_gaps(labeled_slices, n_slices, spacing, has_background=ids[0] == 0):
        for index, ranking, depths in gap.interpolate_depths(spacing):
            progress("Matching slices", 0.6 * index / n_slices)
            is_ambiguous = ranking[1] >= 0
            seeds[index] = np.where(is_ambiguous, 0, ranking[0] + 1)
            top_labels = np.ascontiguousarray(ranking[:, is_ambiguous].T)
            pixels = np.ascontiguousarray(np.argwhere(is_ambiguous))
            votes, separability = voter.count_votes(index, gap.sources, pixels, top_labels)
            distance_term = DISTANCE_WEIGHT * (1 - separability) ** 2 * depths[:, is_ambiguous]
            log_odds = np.where(top_labels < 0, -np.inf, distance_term.T + VOTE_WEIGHT * votes)
            candidates[:, index, is_ambiguous] = top_labels.T + 1
            view_as_stack(likelihoods)[:, index, is_ambiguous] = special.softmax(log_odds, axis=1).T
    del voter  # frees its copy of the image

    # With γ = stiffness, the prior counts as much as one neighbor in a flat region.
    progress = scale_progress(progress, 0.6, 1)
    result = solve_with_label_coloring(
        graph, label_stack, likelihoods, graph.stiffness, available_bytes, progress
    )
    id_table = np.insert(ids.astype(np.min_scalar_type(ids[-1])), 0, 0)
    return replace(result, labels=id_table[result.labels], label_ids=id_table[result.label_ids])


def compute_label_continuity(labels: LabelArray) -> list[float]:
    """Compute for each axis the fraction of labeled pixels whose successor is labeled too.

    It is lowest along the axis normal to the labeled slices. An axis of length 1 gets 1.
    """
    is_labeled = labels != 0
    count = max(int(np.count_nonzero(is_labeled)), 1)
    stacks = (np.moveaxis(is_labeled, axis, 0) for axis in range(labels.ndim))
    return [int(np.count_nonzero(s[1:] & s[:-1])) / count if len(s) > 1 else 1.0 for s in stacks]


def _compute_stack_spacing(graph: Lattice, axis: int) -> tuple[float, ...]:
    """Compute the spacing of (slices, rows, columns), in units of the finest in-plane spacing."""
    in_plane = list(graph.relative_spacing)
    normal = in_plane.pop(axis)
    finest = min(in_plane)
    return normal / finest, *[1.0] * (2 - len(in_plane)), *(step / finest for step in in_plane)
