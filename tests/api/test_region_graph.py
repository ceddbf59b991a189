import numpy as np

import napari_laplacian as nl


def test_interpolate_on_regions_reads_only_known_pixels():
    graph = nl.region_graph([1, 1, 2, 2, 3, 3])
    actual = nl.interpolate(graph, [0, 99, 99, 99, 99, 8.0], [1, 0, 0, 0, 0, 1])
    np.testing.assert_allclose(actual, [0, 0, 4, 4, 8, 8], atol=0.01)


def test_region_graph_connects_concentric_regions():
    radius = np.hypot(*(np.indices((41, 41)) - 20))
    graph = nl.region_graph((radius < 5) + 2 * ((radius > 10) & (radius < 15)))
    assert graph.n_edges == 1
    assert 0 < graph.edges.weight[0] <= 1
