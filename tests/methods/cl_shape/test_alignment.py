import numpy as np
import pytest
import scipy.linalg
from phantoms import add_blur_and_noise, draw_ellipsoid

import napari_laplacian as nl
from napari_laplacian.methods.cl_shape.alignment import FiedlerAligner
from napari_laplacian.methods.cl_shape.segmentation import project_fiedler_vector

GUIDE = draw_ellipsoid((18, 22), (8, 9), (3, 4)).ravel().astype(float)
GRAPH = nl.image_graph(add_blur_and_noise(draw_ellipsoid((18, 22), 9, 4), noise=0.3), beta=0.3)
ALIGNER = FiedlerAligner(GRAPH.laplacian, GRAPH.degree, bound=0.5, tolerance=1e-12)
CORRECTION = np.random.default_rng(0).uniform(0, 0.05, GUIDE.size) - 0.03 * GUIDE


def compute_dense_misalignment(correction):
    root = np.sqrt(GRAPH.degree)
    matrix = np.diag(1 + correction) - GRAPH.adjacency.toarray() / root / root[:, None]
    basis = scipy.linalg.null_space(root[None])
    fiedler = basis @ np.linalg.eigh(basis.T @ matrix @ basis)[1][:, 0]
    guide = basis @ (basis.T @ (root * GUIDE))
    return 1 - (fiedler @ guide) ** 2 / (guide @ guide)


def test_compute_gradient_matches_finite_differences_of_dense_solve():
    pair = ALIGNER.solve_eigenpair(CORRECTION, GUIDE)
    expected_misalignment = compute_dense_misalignment(CORRECTION)
    assert ALIGNER.compute_misalignment(pair, GUIDE) == pytest.approx(expected_misalignment)
    gradient = ALIGNER.compute_gradient(pair, GUIDE)
    for step in np.random.default_rng(1).normal(0, 1e-5, (3, GUIDE.size)):
        forward = compute_dense_misalignment(CORRECTION + step)
        backward = compute_dense_misalignment(CORRECTION - step)
        assert 2 * gradient @ step == pytest.approx(forward - backward, rel=1e-4)


def test_improve_correction_reduces_misalignment_within_bound():
    pairs = [ALIGNER.initialize_correction(GUIDE)]
    for _ in range(3):
        pairs.append(ALIGNER.improve_correction(pairs[-1], GUIDE))
    corrections = [0 * GUIDE, *(pair.correction for pair in pairs)]
    assert (np.diff([compute_dense_misalignment(u) for u in corrections]) < 0).all()
    assert np.abs(corrections).max() <= ALIGNER.bound


@pytest.mark.parametrize("sign", [1, -1], ids=["positive", "negative"])
def test_shape_projection_selects_best_correlated_threshold(sign):
    vector = GUIDE + np.random.default_rng(0).normal(0, 0.4, GUIDE.size)
    sides = [vector > threshold for threshold in np.sort(vector)[:-1]]
    expected = max(sides, key=lambda side: np.corrcoef(side, GUIDE)[0, 1])
    actual = project_fiedler_vector(sign * vector, GRAPH.degree, GUIDE, "shape")
    assert np.array_equal(actual, expected)
