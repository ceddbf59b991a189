"""The connected pyramid: successively coarser lattices, each node connected to its children."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...core.array_types import Float32Array, Float64Array, Int32Array
from ...core.slices import Shape
from ...solver.operators import edge_list
from ...solver.operators.edge_list import EdgeList
from ..lattice import MIN_EDGE_WEIGHT, ExtendedLattice, Lattice
from ..pixels import Spacing, compute_relative_spacing
from ..weights.affinities import Affinity


class PyramidGraph(ExtendedLattice):
    """The nodes of a lattice, followed by those of each coarser level.

    The upper nodes are not pixels: `sample` assigns them 0, and `render` omits them. `anchors`
    holds, for each upper node, the pixel node to which it is most strongly connected.
    """

    def __init__(self, lattice: Lattice, affinity: Affinity) -> None:
        level, n_nodes = _PyramidLevel.from_lattice(lattice), lattice.n_nodes
        edge_lists, anchors, self._centers = [EdgeList.with_capacity(0, 0)], [level.anchor[:0]], []
        for shape in iter_level_shapes(lattice.shape, lattice.relative_spacing):
            if not len(level.edges.weight):
                break
            level, parent_edges = level.build_parent_level(shape, affinity, n_nodes)
            count, tail, head, affinities = level.edges
            lateral = n_nodes + tail, n_nodes + head, affinities * level.compute_conductances()
            edge_lists += [parent_edges, EdgeList(n_nodes + count, *lateral)]
            anchors.append(level.anchor)
            self._centers.append(level.centers.T)
            n_nodes += count
        edges = edge_list.concatenate_edges(n_nodes, edge_lists)
        super().__init__(lattice, edges._replace(weight=np.maximum(edges.weight, MIN_EDGE_WEIGHT)))
        self.anchors: Int32Array = np.concatenate(anchors)

    @property
    def coordinates(self) -> Float64Array:
        """The node positions. An upper node lies at the centroid of its pixels."""
        upper_coordinates = (centers * np.array(self.spacing) for centers in self._centers)
        return np.vstack([self.base.coordinates, *upper_coordinates])

    def sample(self, array: ArrayLike) -> np.ndarray:
        values = self.base.sample(array)
        return np.pad(values, [(0, len(self.anchors))] + [(0, 0)] * (values.ndim - 1))

    def render(self, values: ArrayLike, fill: float = 0) -> np.ndarray:
        return self.base.render(np.asarray(values)[: self.base.n_nodes], fill)

    def tie_auxiliary_nodes(self, groups: np.ndarray | None) -> np.ndarray:
        ids = np.zeros(self.n_nodes, np.int64) if groups is None else groups.astype(np.int64)
        ungrouped = self.anchors[ids[self.anchors] == 0]
        ids[ungrouped] = ids.min() - 1 - ungrouped  # ids that no group uses
        ids[self.base.n_nodes :] = ids[self.anchors]
        return ids


def iter_level_shapes(shape: Shape, spacing: Spacing) -> Iterator[Shape]:
    """Yield the shape of each upper level. Finer axes are halved first, so blocks become cubic."""
    lengths, sides = np.array(shape), np.array(spacing)
    while (lengths > 1).any():
        is_halved = (lengths > 1) & (sides < 2**0.5 * sides[lengths > 1].min())
        lengths, sides = (lengths + is_halved) >> is_halved, sides * (1 + is_halved)
        yield tuple(lengths.tolist())


@dataclass(frozen=True)
class _PyramidLevel:
    """The nodes of one level, from `first_node` on. `edges` indexes them from 0, with affinities.

    `bottleneck` is the weakest edge on a node's strongest path down, which ends at the pixel node
    `anchor`. It limits all edges of the node. Otherwise the gray parents along a black and white
    boundary, similar to each other but not to their children, would form a region without pixels.
    """

    first_node: int
    edges: EdgeList
    shape: Shape
    spacing: Spacing
    cells: Int32Array
    centers: Float32Array
    features: Float32Array
    sizes: Float32Array
    bottleneck: Float32Array
    anchor: Int32Array

    @classmethod
    def from_lattice(cls, lattice: Lattice) -> Self:
        cells = lattice.sample(np.moveaxis(np.indices(lattice.shape, np.int32), 0, -1)).T
        features = lattice.sample(np.moveaxis(lattice.features, 0, -1)).T
        nodes, ones = np.arange(lattice.n_nodes, dtype=np.int32), np.ones(lattice.n_nodes, "f4")
        geometry = (lattice.shape, lattice.relative_spacing, cells, cells.astype(np.float32))
        level = cls(0, lattice.edges, *geometry, features, ones, ones, nodes)
        np.divide(level.edges.weight, level.compute_conductances(), out=level.edges.weight)
        return level

    def compute_conductances(self) -> Float32Array:
        """Return each edge's face area over its length, relative to edges on the finest axis."""
        conductances = np.ones(len(self.edges.weight), np.float32)
        for axis, step in enumerate(compute_relative_spacing(self.shape, self.spacing)):
            if step > 1:
                index = self.cells[axis]
                conductances[index[self.edges.tail] != index[self.edges.head]] = step**-2
        return conductances

    def build_parent_level(
        self, shape: Shape, affinity: Affinity, first_node: int
    ) -> tuple[_PyramidLevel, EdgeList]:
        """Return the next level, which has `shape`, and the edges from the children to it.

        A block has one parent for each connected component of the mask, so no gap is bridged.
        """
        (n, tail, head, weight), is_halved = self.edges, np.less(shape, self.shape)
        cells = self.cells >> is_halved[:, None]
        block = np.ravel_multi_index(tuple(cells), shape).astype(np.int32)
        is_inner = block[tail] == block[head]
        component = edge_list.label_components(self.edges.slice_edges(is_inner))[1]
        child = np.flatnonzero(edge_list.compute_degrees(self.edges))  # isolated nodes are roots
        has_children = np.bincount(component[child], minlength=n) > 0
        parent_map = np.cumsum(has_children, dtype=np.int32)[component] - 1
        parent, count = parent_map[child], int(has_children.sum())
        sizes = np.bincount(parent, self.sizes[child])

        def average_children(rows: Float32Array) -> Float32Array:
            sums = [np.bincount(parent, (row * self.sizes)[child]) for row in rows]
            return np.asarray(np.array(sums) / sizes, np.float32)

        features = average_children(self.features)
        endpoints = parent_map[tail[~is_inner]], parent_map[head[~is_inner]]
        keys = np.minimum(*endpoints).astype(np.int64) * count + np.maximum(*endpoints)
        keys, parent_edge = np.unique(keys, return_inverse=True)
        first, second = (nodes.astype(np.int32) for nodes in np.divmod(keys, count))
        if affinity.uses_path_minimum:  # averaging would erase a thin line
            vertical = _compute_minima(parent_map[tail[is_inner]], weight[is_inner], count)[parent]
            lateral = _compute_minima(parent_edge, weight[~is_inner], len(keys))
        else:
            vertical = affinity(self.features[:, child], features[:, parent])
            lateral = affinity(features[:, first], features[:, second])

        vertical = np.minimum(vertical, self.bottleneck[child])
        bottleneck = -_compute_minima(parent, -vertical, count)
        lateral = np.minimum(lateral, np.minimum(bottleneck[first], bottleneck[second]))
        is_best, best_child = vertical == bottleneck[parent], np.zeros(count, np.intp)
        np.maximum.at(best_child, parent[is_best], child[is_best])
        spacing = tuple((np.array(self.spacing) * (1 + is_halved)).tolist())
        geometry = (shape, spacing, cells[:, best_child], average_children(self.centers))
        attributes = (features, sizes.astype(np.float32), bottleneck, self.anchor[best_child])
        edges = EdgeList(count, first, second, lateral)
        children = (self.first_node + child).astype(np.int32)
        parent_edges = EdgeList(first_node + count, children, first_node + parent, vertical)
        return _PyramidLevel(first_node, edges, *geometry, *attributes), parent_edges


def _compute_minima(groups: np.ndarray, values: Float32Array, count: int) -> Float32Array:
    """Return the minimum of `values` in each of `count` groups, capped at 1."""
    minima = np.ones(count, np.float32)
    np.minimum.at(minima, groups, values)
    return minima
