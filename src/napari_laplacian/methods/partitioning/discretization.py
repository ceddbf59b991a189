"""Discretization of eigenvectors to regions (Yu and Shi 2003, Multiclass spectral clustering)."""

import numpy as np

from ...core.array_types import FloatArray, IndexArray, LabelArray

MAX_SAMPLE_SIZE = 20_000
"""The rotation has few unknowns, so a sample of the nodes determines it as well as all of them."""
MAX_ITERATIONS = 100


def embed_on_unit_sphere(vectors: FloatArray, mass: FloatArray) -> FloatArray:
    """Prepend the constant vector to the mass-orthonormal `vectors`, and normalize each row."""
    rows = np.ones((len(vectors), vectors.shape[1] + 1), np.float32)
    rows[:, 1:] = vectors * float(np.sqrt(mass.sum()))
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows


def discretize_eigenvectors(vectors: FloatArray, mass: FloatArray) -> LabelArray:
    """Assign each node to one of exactly k + 1 regions for k `vectors`, from 0, largest first."""
    sample = rows = embed_on_unit_sphere(vectors, mass)
    n_nodes, n_regions = rows.shape
    rotation = _initialize_rotation(rows)
    if n_nodes > MAX_SAMPLE_SIZE:
        indices = np.random.default_rng(0).integers(n_nodes, size=MAX_SAMPLE_SIZE)
        sample = np.vstack([rows[indices], rotation.T])  # includes a row of each small region

    regions = np.full(len(sample), -1)
    for _ in range(MAX_ITERATIONS):
        previous_regions, regions = regions, (sample @ rotation).argmax(axis=1)
        if np.array_equal(previous_regions, regions):
            break
        sums = np.array([np.bincount(regions, column, n_regions) for column in sample.T])
        left, _, right = np.linalg.svd(sums)
        rotation = (left @ right).astype(rows.dtype)

    return renumber_by_size(_assign_nonempty_regions(rows @ rotation))


def renumber_by_size(regions: LabelArray) -> IndexArray:
    """Renumber `regions` from 0 in order of descending size."""
    return np.argsort(np.argsort(-np.bincount(regions), kind="stable")).take(regions)


def _initialize_rotation(rows: FloatArray) -> FloatArray:
    """Greedily select rows that are nearly orthogonal, and return them as columns."""
    columns = [rows[rows[:, 0].argmax()]]
    overlap = np.zeros(len(rows), rows.dtype)
    while len(columns) < rows.shape[1]:
        overlap += np.abs(rows @ columns[-1])
        farthest = overlap.argmin()
        overlap[farthest] = np.inf
        columns.append(rows[farthest])
    return np.array(columns).T


def _assign_nonempty_regions(scores: FloatArray) -> IndexArray:
    """Assign each row to its best column. An empty column takes half of its best row's region."""
    regions: IndexArray = scores.argmax(axis=1)
    for empty in np.flatnonzero(np.bincount(regions, minlength=scores.shape[1]) == 0):
        is_divisible = np.bincount(regions)[regions] > 1
        best_row = np.where(is_divisible, scores[:, empty], -2).argmax()
        members = np.flatnonzero(regions == regions[best_row])
        order = np.argsort(scores[members, empty], kind="stable")
        regions[members[order[len(members) // 2 :]]] = empty
    return regions
