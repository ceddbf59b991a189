import numpy as np
import pytest
import scipy.linalg
from oracles import build_laplacian, make_grid, make_ring

import napari_laplacian as nl


@pytest.mark.parametrize(
    "weights",
    [make_grid((5, 4), decades=3), make_grid((24, 20), decades=4), make_ring(300)],
    ids=["small_grid", "large_grid", "ring"],
)
def test_spectrum_matches_dense_eigh(weights):
    graph = nl.Graph(weights)
    expected = scipy.linalg.eigvalsh(
        build_laplacian(graph.adjacency).toarray(), np.diag(graph.degree)
    )
    values, vectors = nl.spectrum(graph, 6)
    np.testing.assert_allclose(values, expected[1:7], rtol=1e-3)
    np.testing.assert_allclose(vectors * graph.degree @ vectors.T, np.eye(6), atol=1e-4)
    energies = vectors @ build_laplacian(graph.adjacency) @ vectors.T
    np.testing.assert_allclose(np.diag(energies), values, rtol=1e-3)


def test_spectrum_has_zero_eigenvalue_per_extra_component():
    mask = np.ones((20, 24), bool)
    mask[:, 10] = mask[0, 1] = mask[1, 0] = False
    with pytest.warns(UserWarning, match="3 connected components"):
        values, vectors = nl.spectrum(np.zeros(mask.shape), 3, mask=mask)
    assert values[1] < 1e-9 < 1e-3 < values[2]
    assert vectors.shape == (3, 20, 24)
    assert not vectors[:, ~mask].any()


def test_spectrum_rejects_large_k_and_enforces_memory_limit():
    with pytest.raises(ValueError, match="k must be less than the 4 nodes"):
        nl.spectrum(np.eye(2), 4)
    with pytest.raises(ValueError, match="memory_limit"):
        nl.spectrum(np.broadcast_to(0, (500, 500, 500)), 8)


@pytest.mark.parametrize("side", [5, 40])
def test_spectrum_progress_is_monotonic(side):
    fractions = []
    nl.spectrum(
        nl.Graph(make_grid((side, side), decades=4)),
        3,
        progress=lambda _, fraction: fractions.append(fraction),
    )
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)
