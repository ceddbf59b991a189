import numpy as np
import pytest
import scipy.sparse as sp
from ellipsoid_phantoms import compute_min_iou

import napari_laplacian as nl

DISK = np.hypot(*(np.indices((96, 96)) - 48)) < 20


def test_look_averages_checkerboard_in_periphery_and_resolves_it_at_fovea():
    retina = nl.retina((400, 400), 1500, fovea=0.01)
    values = retina.look(np.indices(retina.shape).sum(axis=0) % 2)
    eccentricity = np.hypot(*(retina.coordinates - 200).T)
    assert np.abs(values[eccentricity > 120] - 0.5).max() < 0.05
    assert np.ptp(values[eccentricity < 3]) == 1


def test_look_at_new_fixation_is_one_sparse_product(monkeypatch):
    retina, image = nl.retina((256, 256)), np.random.default_rng(0).random((256, 256))
    expected = retina.look(np.roll(image, (10, -20), (0, 1)))
    original_matmul, operands = sp.csc_array.__matmul__, []

    def record_matmul(matrix, operand):
        operands.append(operand)
        return original_matmul(matrix, operand)

    monkeypatch.setattr(sp.csc_array, "__matmul__", record_matmul)
    monkeypatch.setattr(type(retina), "__init__", None)  # building another graph would raise
    actual = retina.look(image, (118, 148))
    assert (len(actual), len(operands)) == (6400, 1)
    is_central = np.hypot(*(retina.coordinates - 128).T) < 80
    np.testing.assert_allclose(actual[is_central], expected[is_central])


def test_retina_nodes_follow_density():
    density = 1 + 4 * DISK
    retina = nl.retina(DISK.shape, 500, density=density)
    fraction_inside = DISK[*retina.coordinates.astype(int).T].mean()
    assert fraction_inside == pytest.approx(density[DISK].sum() / density.sum(), abs=0.05)


def test_contour_density_interpolates_logarithm_between_contours():
    angles = 2 * np.pi * np.arange(60) / 60
    circle = np.c_[np.cos(angles), np.sin(angles)]
    density = nl.contour_density(DISK.shape, [48 + 10 * circle, 48 + 40 * circle])
    np.testing.assert_allclose(density[48, [48, 68, 88]], [4, 2, 1], rtol=0.08)


@pytest.mark.parametrize(
    "kind", ["log(z + a)", "fovea", "two foveae", "visual streak", "area centralis"]
)
def test_methods_find_disk_on_retina_cells(kind):
    image = DISK + np.random.default_rng(0).normal(0, 0.1, DISK.shape)
    graph = nl.region_graph(nl.retina(DISK.shape, 800, kind).cells(DISK.shape), image)
    seeds = np.zeros(DISK.shape, int)
    seeds[2, 2], seeds[48, 48] = 1, 2
    assert graph.n_nodes == 800
    for result in (nl.dirichlet(graph, seeds), nl.isoperimetric(graph), nl.ncut(graph)):
        assert compute_min_iou(result.labels, DISK + 1) > 0.8
