import numpy as np
import oracles

import napari_laplacian as nl
from napari_laplacian.core.progress import ignore_progress
from napari_laplacian.methods.interpolation import interpolate_harmonic


def test_interpolate_harmonic_scales_tolerance_to_each_column():
    adjacency, known = oracles.make_grid((40, 50), decades=5), np.zeros(2000, bool)
    known[np.random.default_rng(0).choice(2000, 20, replace=False)] = True
    scales = np.logspace(-6, 6, 11)
    values = (np.random.default_rng(0).random((2000, 11)) + 1000) * scales
    values[~known] = np.nan
    actual = interpolate_harmonic(nl.Graph(adjacency), values, known, np.inf, ignore_progress)
    expected = oracles.solve_direct(adjacency, known, values)
    assert (np.abs(actual - expected) / scales).max() < 1e-3
    assert np.array_equal(actual[known], values[known])
