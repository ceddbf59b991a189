"""Removal of the small, unseeded connected components of a segmentation."""

import numpy as np
from skimage import measure

from ...core.array_types import LabelArray


def remove_small_components(labels: LabelArray, seeds: LabelArray, min_size: int) -> LabelArray:
    """Give each unseeded component of under `min_size` pixels its most frequent adjacent label.

    This removes small objects and fills small holes. Label 0 is outside the mask, and is ignored.
    """
    component = measure.label(labels, connectivity=1)
    is_small = np.bincount(component.ravel()) < min_size
    is_small[component[seeds != 0]] = is_small[0] = False
    pixels, labels = np.argwhere(is_small[component]), labels.copy()
    offsets = np.vstack([np.eye(labels.ndim, dtype=int), -np.eye(labels.ndim, dtype=int)])
    while len(pixels):  # a nested component is relabeled after the one that encloses it
        neighbors = tuple(np.clip(pixels[:, None] + offsets, 0, np.subtract(labels.shape, 1)).T)
        owner = np.broadcast_to(component[*pixels.T], neighbors[0].shape)
        is_voter = ~is_small[component[neighbors]] & (labels[neighbors] != 0)
        if not is_voter.any():
            break
        ids, votes = np.unique(labels[neighbors][is_voter], return_inverse=True)
        pairs, tally = np.unique(owner[is_voter].astype(int) * len(ids) + votes, return_counts=True)
        ranked_pairs = pairs[np.argsort(-tally, kind="stable")]
        resolved, best = np.unique(ranked_pairs // len(ids), return_index=True)
        is_small[resolved] = False
        is_done = ~is_small[owner[0]]
        new_labels = ids[ranked_pairs[best] % len(ids)]
        labels[*pixels[is_done].T] = new_labels[np.searchsorted(resolved, owner[0, is_done])]
        pixels = pixels[~is_done]
    return labels
