import numpy as np
from oracles import make_grid

from napari_laplacian import Graph
from napari_laplacian.graphs.subgraph import Subgraph, find_boundary_nodes


def test_select_nodes_gives_adjacency_submatrix():
    graph = Graph(make_grid((7, 8), radius=1.5, decades=3))
    is_selected = np.random.default_rng(0).random(56) < 0.6
    subgraph = Subgraph.from_edges(graph.edges).select_nodes(is_selected)
    assert subgraph.nodes.tolist() == np.flatnonzero(is_selected).tolist()
    expected = graph.adjacency.toarray()[is_selected][:, is_selected]
    np.testing.assert_array_equal(subgraph.edges.to_matrix().toarray(), expected)


def test_find_boundary_nodes_marks_both_endpoints():
    edges = Graph(make_grid((6,))).edges
    assert np.flatnonzero(find_boundary_nodes(edges, np.arange(6) < 2)).tolist() == [1, 2]
