import numpy as np
import pytest

from napari_laplacian.shapes import mesh
from napari_laplacian.shapes.point_distribution import PointDistributionModel

ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
FACES = np.c_[np.arange(40), np.roll(np.arange(40), -1)]


def make_contour(third_harmonic, fifth_harmonic):
    radii = 1 + third_harmonic * np.cos(3 * ANGLES) + fifth_harmonic * np.cos(5 * ANGLES)
    return (radii * np.exp(1j * ANGLES)).view(float).reshape(-1, 2)


def test_from_landmarks_finds_no_mode_for_posed_copies_of_one_shape():
    contour = make_contour(0.2, 0)
    shapes = [
        (contour.view(complex) * scale * np.exp(1j * angle) + scale).view(float)
        for scale, angle in [(10, -0.4), (20, 0), (40, 0.4)]
    ]
    pdm = PointDistributionModel.from_landmarks(np.array(shapes), FACES, 1.0)
    assert len(pdm.modes) == 0
    assert pdm.pose_std == pytest.approx(np.sqrt(2 / 3) * np.array([np.log(2), 0.4]))
    assert pdm.size * pdm.mean == pytest.approx(20 * contour)


@pytest.mark.parametrize(
    ("amplitude", "n_modes"), [(0.02, 1), (0.025, 2)], ids=["96_percent", "94_percent"]
)
def test_from_landmarks_retains_95_percent_of_variance(amplitude, n_modes):
    # The first mode explains 0.1² / (0.1² + amplitude²) of the variance.
    shapes = [make_contour(a, b) for a in (-0.1, 0.1) for b in (-amplitude, amplitude)]
    pdm = PointDistributionModel.from_landmarks(np.array(shapes), FACES, 0.01)
    assert len(pdm.modes) == n_modes
    assert np.abs(pdm.modes[0]).max() == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("ndim", [2, 3])
def test_compute_jacobian_matches_finite_differences(ndim):
    pdm = PointDistributionModel.from_sphere(ndim, 10.0)
    params, direction = np.random.default_rng(0).normal(size=(2, 1, pdm.n_parameters))
    params[0, ndim + 1 : ndim + len(pdm.pose_std)] = 0
    vertices = pdm.compute_vertices(params)
    normals = mesh.compute_normals(vertices, pdm.faces)
    displacement = pdm.compute_vertices(params + 1e-6 * direction) - vertices
    expected = (displacement * normals).sum(axis=-1) / 1e-6
    actual = pdm.compute_jacobian(params, vertices, normals) @ direction[0]
    assert actual == pytest.approx(expected, abs=1e-4)
