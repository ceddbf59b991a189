import numpy as np
import pytest
from oracles import make_grid

from napari_laplacian import Graph
from napari_laplacian.graphs.subgraph import Subgraph
from napari_laplacian.methods.partitioning.recursive_bisection import reassign_fragments


@pytest.mark.parametrize(
    ("side", "expected"),
    [([0, 1, 2, 3, 8], [0, 1, 2, 3]), ([0], [0])],
    ids=["single_node_beside_small_side", "single_node_is_entire_side"],
)
def test_reassign_fragments(side, expected):
    path = Subgraph.from_edges(Graph(make_grid((12,))).edges)
    assert np.flatnonzero(reassign_fragments(path, np.isin(path.nodes, side))).tolist() == expected
