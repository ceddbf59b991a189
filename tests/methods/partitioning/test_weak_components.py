import numpy as np

from napari_laplacian.methods.partitioning.weak_components import find_weak_components
from napari_laplacian.solver.operators.edge_list import EdgeList


def make_path_graph(weights):
    tail = np.arange(len(weights), dtype=np.int32)
    return EdgeList(len(weights) + 1, tail, tail + 1, np.float32(weights))


def test_find_weak_components_orders_by_cost_and_excludes_larger_half():
    edges = make_path_graph([1, 0.01, 1, 1, 1, 1, 1, 1, 0.001, 1, 1])
    assert find_weak_components(edges, np.ones(12)).tolist() == [2, 2, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1]


def test_find_weak_components_merges_sets_whose_union_is_cheaper():
    edges = make_path_graph([1, 0.1, 1, 0.001, 1, 1, 1, 1])
    assert find_weak_components(edges, np.ones(9)).tolist() == [1, 1, 1, 1, 0, 0, 0, 0, 0]


def test_find_weak_components_requires_gap_in_costs():
    weights = np.ones(40)
    weights[1:12:2] = 0.3 ** np.array([5, 5, 4, 3, 2, 1])
    assert not find_weak_components(make_path_graph(weights), np.full(41, 0.5)).any()


def test_find_weak_components_finds_none_for_uniform_weights():
    assert not find_weak_components(make_path_graph([1, 1, 1]), np.ones(4)).any()
