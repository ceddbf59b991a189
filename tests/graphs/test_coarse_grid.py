import numpy as np
from skimage.graph import MCP_Geometric

from napari_laplacian.graphs.coarse_grid import CoarseGrid


def test_find_two_nearest_labels_matches_search_per_label():
    rng = np.random.default_rng(0)
    shape, spacing = (4, 9, 11), (2.0, 1.0, 1.0)
    step_cost = rng.uniform(0.1, 5, shape).astype(np.float32)
    sources = rng.choice(step_cost.size, 5, replace=False)
    expected = []
    for source in sources:
        start = np.unravel_index(source, shape)
        cost, _ = MCP_Geometric(step_cost, sampling=spacing).find_costs([start])
        expected.append(cost.ravel() + step_cost[start] / 2)
    nearest, distance = CoarseGrid.from_shape(
        shape, spacing, step_cost.size
    ).find_two_nearest_labels(
        sources,
        np.arange(5),
        step_cost.ravel(),
        np.zeros(step_cost.size, np.intp),
        np.zeros((5, 1), "f4"),
        0.0,
    )
    np.testing.assert_allclose(distance, np.sort(expected, axis=0)[:2], rtol=1e-5)
    assert (nearest == np.argsort(expected, axis=0)[:2]).all()


def test_compute_means_is_invariant_to_axis_flips():
    image = np.random.default_rng(0).random((1, 50, 37), np.float32)
    grid = CoarseGrid.from_shape((50, 37), (1.0, 1.0), 100)

    def average_blocks(image):
        return grid.expand_to_pixels(grid.compute_means(image)[0]).reshape(50, 37)

    assert len(np.unique(average_blocks(image))) < 150
    np.testing.assert_allclose(
        average_blocks(image[:, ::-1, ::-1].copy())[::-1, ::-1], average_blocks(image), 1e-5
    )
