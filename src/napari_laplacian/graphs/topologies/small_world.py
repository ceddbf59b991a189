"""A lattice plus a few random edges, which shorten all paths (Grady and Schwartz 2004)."""

import numpy as np

from ...core.array_types import IndexArray, Int32Array
from ...solver.operators.edge_list import EdgeList, label_components
from ..lattice import ExtendedLattice, Lattice
from ..weights.affinities import MIN_AFFINITY, Affinity


def add_shortcuts(lattice: Lattice, affinity: Affinity, count: int) -> ExtendedLattice:
    """Add up to `count` random edges, each within one connected component of the mask."""
    pairs = _sample_node_pairs(lattice, count)
    pixel = lattice.sample(np.arange(lattice.weights[0].size).reshape(lattice.shape))
    first, second = np.stack(np.unravel_index(pixel[pairs], lattice.shape), axis=1)
    is_new = np.abs(first - second).sum(axis=0) > 1
    (tail, head), first, second = pairs[:, is_new], first[:, is_new], second[:, is_new]
    if affinity.uses_path_minimum:
        steps = np.stack([lattice.compute_axis_affinity(axis) for axis in range(len(first))])
        minima = [
            steps[*path].min() for path in map(_rasterize_line, first.T, second.T, strict=True)
        ]
        weight = np.maximum(np.array(minima, np.float32), MIN_AFFINITY)
    else:
        weight = affinity(lattice.features[:, *first], lattice.features[:, *second])
    return ExtendedLattice(lattice, EdgeList(lattice.n_nodes, tail, head, weight))


def _sample_node_pairs(lattice: Lattice, count: int) -> Int32Array:
    """Sample distinct pairs of connected nodes with a fixed seed, as (2, pairs)."""
    component, rng = label_components(lattice.edges)[1], np.random.default_rng(0)
    nodes, sizes = np.argsort(component, kind="stable"), np.bincount(component)
    first = rng.integers(len(component), size=count)
    second = nodes[np.cumsum(sizes)[component[first]] - 1 - rng.integers(sizes[component[first]])]
    return np.unique(np.sort([first, second], axis=0), axis=1).astype(np.int32)


def _rasterize_line(start: IndexArray, stop: IndexArray) -> IndexArray:
    """Return the lattice edges along a straight line: one row of axes, then the lower pixels."""
    lengths = np.abs(stop - start)
    crossing_times = np.concatenate([(np.arange(n) + 0.5) / max(n, 1) for n in lengths])
    axes = np.repeat(np.arange(len(lengths)), lengths)[np.argsort(crossing_times, kind="stable")]
    moves = np.diag(np.sign(stop - start))[axes]
    positions = start + np.cumsum(moves, axis=0)
    return np.vstack([axes, np.minimum(positions, positions - moves).T])
