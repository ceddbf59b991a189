"""The graph that is partitioned, after grouping constraints, and its mapping to the image."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from ...core.array_types import BoolArray, FloatArray, IndexArray, Int32Array, LabelArray
from ...graphs.graph import Graph
from ...graphs.subgraph import Subgraph
from ...solver.operators import edge_list
from ...solver.operators.edge_list import EdgeList
from .recursive_bisection import MIN_COMPONENT_FRACTION


@dataclass(frozen=True)
class PartitionDomain:
    """A graph with each group of nodes contracted to one node, and its fragments removed.

    `node_index` maps each node of `graph` to a node of `edges`, and is a full slice if the mapping
    is the identity. `internal_degree` is the degree that a group's members had among themselves.
    """

    graph: Graph
    edges: EdgeList
    node_index: Int32Array | slice
    internal_degree: FloatArray
    n_components: int

    @classmethod
    def from_graph(
        cls, graph: Graph, n_segments: int | None, groups: LabelArray | None = None
    ) -> Self:
        """Prepare `graph` for `n_segments`. Nodes with one nonzero id in `groups` stay together."""
        node_index: Int32Array | slice = slice(None)
        internal_degree: FloatArray = np.zeros(graph.n_nodes)
        edges = graph.edges
        if groups is not None:
            edges, node_index, internal_degree = _contract_groups(edges, groups)
        if n_segments is not None and n_segments > edges.n_nodes:
            raise ValueError(
                f"n_segments is {n_segments}, but there are only {edges.n_nodes} pixels or nodes"
                f"{'' if groups is None else ', counting each group as one'}. Reduce n_segments."
            )
        n_components, component = edge_list.label_components(edges)
        if n_components == 1 or n_segments is None:
            return cls(graph, edges, node_index, internal_degree, n_components)

        sizes = np.bincount(component[node_index])
        is_large = sizes >= MIN_COMPONENT_FRACTION * sizes.max()
        is_retained = is_large[component]
        if not is_large.all() and np.count_nonzero(is_retained) >= n_segments:
            n_components = int(np.count_nonzero(is_large))
            new_index = np.cumsum(is_retained, dtype=np.int32) - 1
            node_index = new_index[node_index][_find_nearest(graph, is_retained[node_index])]
            edges = Subgraph.from_edges(edges).select_nodes(is_retained).edges
            internal_degree = internal_degree[is_retained]
            warnings.warn(
                f"{len(sizes) - n_components:,} disconnected fragments, each under "
                f"{MIN_COMPONENT_FRACTION:.0%} of the largest, take the nearest region's label.",
                stacklevel=2,
            )
        if n_components > n_segments > 1:
            warnings.warn(
                f"The graph has {n_components:,} connected components, but n_segments is "
                f"{n_segments}. None is cut: the {n_components - n_segments + 1:,} smallest share "
                "the last label. Increase n_segments, or mask all but one component.",
                stacklevel=2,
            )
        return cls(graph, edges, node_index, internal_degree, n_components)

    @property
    def full_subgraph(self) -> Subgraph:
        return Subgraph.from_edges(self.edges)

    def compute_degrees(self, subgraph: Subgraph) -> FloatArray:
        """Compute the positive degrees within `subgraph`, including the groups' internal edges."""
        degree = edge_list.compute_degrees(subgraph.edges) + self.internal_degree[subgraph.nodes]
        return make_degrees_positive(degree)

    def render_values(self, values: np.ndarray) -> np.ndarray:
        """Render one value per node as an image, with 0 at masked pixels."""
        return self.graph.render(values[self.node_index])

    def render_labels(self, regions: LabelArray) -> LabelArray:
        """Render regions numbered from 0 as an image of labels from 1, in the smallest dtype."""
        return self.render_values(regions.astype(np.min_scalar_type(int(regions.max()) + 1)) + 1)


def make_degrees_positive(degree: FloatArray) -> FloatArray:
    """Replace the zero degree of isolated nodes with the mean degree."""
    return np.where(degree > 0, degree, degree.mean() or 1.0)


def _contract_groups(
    edges: EdgeList, groups: LabelArray
) -> tuple[EdgeList, Int32Array, FloatArray]:
    """Enforce Yu and Shi's constraint, that a group's nodes have one value, by contraction."""
    members = np.flatnonzero(groups)
    _, first_member, group = np.unique(groups[members], return_index=True, return_inverse=True)
    representative = np.arange(edges.n_nodes)
    representative[members] = members[first_member][group]
    is_representative = representative == np.arange(edges.n_nodes)
    node_index = (np.cumsum(is_representative, dtype=np.int32) - 1)[representative]
    n_nodes = int(np.count_nonzero(is_representative))
    is_internal = node_index[edges.tail] == node_index[edges.head]
    degree = np.bincount(node_index[edges.tail[is_internal]], edges.weight[is_internal], n_nodes)
    contracted = edge_list.contract_graph(edges, node_index, n_nodes)
    return contracted, node_index, 2 * degree.astype(float)


def _find_nearest(graph: Graph, is_target: BoolArray) -> IndexArray:
    """Find, for each node, the nearest node where `is_target` is True."""
    coordinates, nearest = graph.coordinates, np.arange(len(is_target))
    tree = KDTree(coordinates[is_target], leafsize=64, balanced_tree=False, compact_nodes=False)
    nearest[~is_target] = nearest[is_target][tree.query(coordinates[~is_target])[1]]
    return nearest
