import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

import napari_laplacian as nl
from napari_laplacian.solver.operators import laplacian
from napari_laplacian.solver.operators.edge_list import EdgeList, contract_graph
from napari_laplacian.solver.operators.stencil import Stencil


def test_contract_graph_equals_galerkin_product():
    weights = oracles.make_expander(300, 3)
    group = np.random.default_rng(0).integers(0, 40, 300, np.int32)
    prolongation = np.eye(40)[group]
    expected = prolongation.T @ weights @ prolongation * (1 - np.eye(40))
    edges = contract_graph(nl.Graph(weights).edges, group, 40)
    assert edges.to_matrix().toarray() == pytest.approx(expected, rel=1e-5)
    assert len(edges.weight) == np.count_nonzero(expected) // 2


@pytest.mark.parametrize("thread_count", [1, 4])
@pytest.mark.parametrize(("radius", "partition_type"), [(1, Stencil), (1.5, EdgeList)])
@pytest.mark.parametrize("edge_probability", [0.4, 1])
def test_laplacian_components_and_products_match_scipy(
    thread_count, radius, partition_type, edge_probability, monkeypatch
):
    monkeypatch.setattr(laplacian, "THREAD_COUNT", thread_count)
    monkeypatch.setattr(laplacian, "MIN_EDGES_PER_THREAD", 100)
    rng = np.random.default_rng(0)
    pairs = oracles.find_grid_pairs((50, 50), radius)
    i, j = pairs[:, rng.random(pairs.shape[1]) < edge_probability]
    weights = oracles.make_adjacency(2500, i, j, rng.random(len(i)))
    operator = nl.Graph(weights).laplacian
    assert [type(partition) for partition in operator.partitions] == [partition_type] * thread_count

    count, component = operator.label_components()
    assert count == connected_components(weights)[0]
    assert np.array_equal(component, connected_components(weights)[1])
    diagonal, block = rng.normal(size=2500), rng.normal(size=(2500, 4))
    expected = (oracles.build_laplacian(weights) + sp.diags_array(diagonal)) @ block
    assert operator.multiply_block(diagonal, block) == pytest.approx(expected, abs=1e-5)
