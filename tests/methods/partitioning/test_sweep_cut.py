import numpy as np
import pytest
from oracles import make_grid

from napari_laplacian import Graph
from napari_laplacian.methods.partitioning.isoperimetric import compute_isoperimetric_ratio
from napari_laplacian.methods.partitioning.sweep_cut import compute_two_way_ncut, sweep_thresholds


@pytest.mark.parametrize("compute_cost", [compute_isoperimetric_ratio, compute_two_way_ncut])
def test_sweep_thresholds_costs_every_distinct_threshold(compute_cost):
    graph = Graph(make_grid((7, 8), radius=1.5, decades=5))
    weights, degree = graph.adjacency.toarray(), graph.degree
    values = np.random.default_rng(0).integers(0, 20, 56).astype(float)
    sweep = sweep_thresholds(graph.edges, values, degree, compute_cost)

    assert sweep.thresholds.tolist() == np.unique(values)[:-1].tolist()
    for threshold, cost in zip(sweep.thresholds, sweep.costs, strict=True):
        side = values > threshold
        cut, volume, rest = weights[side][:, ~side].sum(), degree[side].sum(), degree[~side].sum()
        expected = (
            cut / min(volume, rest)
            if compute_cost is compute_isoperimetric_ratio
            else (cut / volume + cut / rest) / 2
        )
        assert cost == pytest.approx(expected)


def test_sweep_curve_subsamples_and_keeps_minimum():
    graph = Graph(make_grid((40, 40), decades=3))
    sweep = sweep_thresholds(graph.edges, np.arange(1600.0), graph.degree, compute_two_way_ncut)
    thresholds, costs = sweep.curve(50)
    assert len(costs) == 50
    assert (thresholds[costs.argmin()], costs.min()) == (sweep.threshold, sweep.cost)
