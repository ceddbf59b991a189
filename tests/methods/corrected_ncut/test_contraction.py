import numpy as np
import pytest
from oracles import build_laplacian, make_grid

import napari_laplacian as nl
from napari_laplacian.methods.corrected_ncut.contraction import ContractedGraph


def test_build_levels_preserves_cut_weight_and_volume():
    weights = make_grid((30, 40), decades=3)
    graph = nl.Graph(weights)
    levels = ContractedGraph.from_edges(graph.edges, graph.degree).build_levels()
    assert len(levels) > 3
    for level in levels:
        side = np.arange(level.edges.n_nodes) % 2.0
        nodes = side[level.cell]
        cut = side @ build_laplacian(level.edges.to_matrix()) @ side
        assert cut == pytest.approx(nodes @ build_laplacian(weights) @ nodes, rel=1e-5)
        assert level.mass @ side == pytest.approx(graph.degree @ nodes)


def test_contract_outside_band_keeps_only_cells_along_cut():
    graph = nl.Graph(make_grid((12,)))
    cell = np.arange(12, dtype=np.int32) // 2
    band = ContractedGraph.from_edges(graph.edges, graph.degree).contract_outside_band(
        np.arange(12) >= 6, cell
    )
    assert band.cell.tolist() == [0, 0, 0, 0, 2, 2, 3, 3, 1, 1, 1, 1]
