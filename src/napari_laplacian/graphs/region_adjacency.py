"""Graphs whose nodes each represent several pixels or points, such as superpixels."""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..core.array_types import BoolArray, Float32Array, Float64Array, IndexArray, Int32Array
from ..core.slices import Shape
from ..solver.operators.edge_list import EdgeList, canonicalize_edges, concatenate_edges
from .distance_transform import fill_from_nearest
from .graph import Graph
from .lattice import MIN_EDGE_WEIGHT
from .pixels import Spacing, make_axis_slices
from .weights.affinities import STEP_RATE, StepAffinity, compute_clipped_mean, compute_norm


class RegionGraph(Graph):
    """`node_map` holds each pixel's node, or −1. `values`, if not None, has one row per node."""

    def __init__(
        self, edges: EdgeList, coordinates: Float64Array, node_map: Int32Array, values: Any
    ) -> None:
        self._edges, self._coordinates, self.node_map = edges, coordinates, node_map
        self.values: np.ndarray | None = values

    @property
    def shape(self) -> Shape:
        return self.node_map.shape

    @property
    def coordinates(self) -> Float64Array:
        return self._coordinates

    def sample(self, array: ArrayLike) -> np.ndarray:
        return compute_region_means(self.node_map, self.n_nodes, np.asarray(array))

    def sample_known(self, values: np.ndarray, known: BoolArray) -> np.ndarray:
        return compute_region_means(self.node_map[known], self.n_nodes, values[known])

    def sample_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return the most frequent nonzero label among each node's pixels."""
        is_seed = (labels != 0) & (self.node_map >= 0)
        ids, id_index = np.unique(labels[is_seed], return_inverse=True)
        pairs = self.node_map[is_seed] * np.int64(len(ids)) + id_index
        pairs, counts = np.unique(pairs, return_counts=True)
        nodes, id_index = np.divmod(pairs[np.argsort(-counts, kind="stable")], max(len(ids), 1))
        nodes, most_frequent = np.unique(nodes, return_index=True)
        node_labels = np.zeros(self.n_nodes, labels.dtype)
        node_labels[nodes] = ids[id_index[most_frequent]]
        if conflict_count := len(pairs) - len(nodes):
            warnings.warn(
                f"Seeds of different labels share a node ({conflict_count:,} conflicts); the most "
                "frequent label is used. Move the seeds apart, or use smaller regions.",
                stacklevel=2,
            )
        return node_labels

    def render(self, values: ArrayLike, fill: float = 0) -> np.ndarray:
        return render_regions(self.node_map, np.asarray(values), fill)

    def edge_map(self) -> Float32Array:
        """Return an image of the boundary strength: −log₁₀ of each node's weakest edge."""
        min_weight = np.ones(self.n_nodes, np.float32)
        for endpoint in (self.edges.tail, self.edges.head):
            np.minimum.at(min_weight, endpoint, self.edges.weight)
        return self.render(np.abs(np.log10(min_weight)))


def compute_region_means(node_map: Int32Array, n_nodes: int, array: np.ndarray) -> Float64Array:
    """Average `array`, (*node_map.shape, ...), over each node. A node without pixels gets NaN."""
    size, value_shape = node_map.size, array.shape[node_map.ndim :]
    if array.shape[: node_map.ndim] != node_map.shape:
        raise ValueError(f"array must have the graph's shape {node_map.shape}, not {array.shape}.")
    row = node_map.ravel() + 1  # row 0 collects the pixels without a node
    membership = sp.csc_array((np.ones(size), row, np.arange(size + 1)), (n_nodes + 1, size))
    sums = (membership @ array.reshape(size, math.prod(value_shape)))[1:]
    counts = np.bincount(row, minlength=n_nodes + 1)[1:, None]
    return np.asarray(sums / np.where(counts > 0, counts, np.nan)).reshape(n_nodes, *value_shape)


def render_regions(node_map: Int32Array, values: np.ndarray, fill: float) -> np.ndarray:
    """Write each node's value to its pixels, and `fill` elsewhere."""
    image: np.ndarray = values.take(node_map, axis=0)
    if (is_outside := node_map < 0).any():
        image[is_outside] = fill
    return image


def label_voronoi_cells(pixels: IndexArray, shape: Shape, spacing: Any = 1) -> Int32Array:
    """Return an image of the index of the nearest of `pixels`, which is (n, ndim)."""
    node_map = np.full(shape, -1, np.int32)
    node_map[*pixels.T] = np.arange(len(pixels))
    return fill_from_nearest(node_map, node_map >= 0, spacing)


def build_contact_edges(node_map: Int32Array, centers: Float64Array, spacing: Spacing) -> EdgeList:
    """Connect touching regions, with a conductance of face area over length as in the lattice."""
    faces = []
    for (first, second), step in zip(make_axis_slices(node_map.ndim), spacing, strict=True):
        tail, head = node_map[first], node_map[second]
        is_contact = (tail != head) & (tail >= 0) & (head >= 0)
        areas = np.full(is_contact.sum(), 1 / step, np.float32)
        faces.append(EdgeList(len(centers), tail[is_contact], head[is_contact], areas))
    edges = canonicalize_edges(concatenate_edges(len(centers), faces))
    distance = np.linalg.norm(centers[edges.tail] - centers[edges.head], axis=1)
    return replace_weights(edges, edges.weight / np.maximum(distance, 1))


def apply_step_affinity(edges: EdgeList, features: np.ndarray, beta: float) -> EdgeList:
    """Weaken each edge by the difference in its endpoints' `features`, (n_nodes, channels)."""
    scaled = features - features.mean(axis=0)
    scaled = (scaled / (np.abs(scaled).max() or 1)).T.astype(np.float32)
    first, second = scaled[:, edges.tail], scaled[:, edges.head]
    rate = beta * STEP_RATE / 2 / compute_clipped_mean(compute_norm(first - second))
    return replace_weights(edges, edges.weight * StepAffinity(rate)(first, second))


def replace_weights(edges: EdgeList, weights: np.ndarray) -> EdgeList:
    """Return `edges` with new `weights`, raised to at least `MIN_EDGE_WEIGHT`."""
    return edges._replace(weight=np.maximum(weights, MIN_EDGE_WEIGHT).astype(np.float32))
