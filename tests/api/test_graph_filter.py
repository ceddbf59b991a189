import numpy as np
import pytest
from scipy import ndimage

import napari_laplacian as nl

ANGLES = 2 * np.pi * np.arange(60) / 60
CIRCLE = np.c_[np.cos(ANGLES), np.sin(ANGLES)]
RING = nl.Graph(np.roll(np.eye(60), 1, 0) + np.roll(np.eye(60), -1, 0))


def test_mean_filter_on_volume_matches_convolution():
    volume = np.random.default_rng(0).random((6, 7, 8))
    expected = ndimage.convolve(volume, ndimage.generate_binary_structure(3, 1) / 7)
    actual = nl.graph_filter(volume, kind="mean", steps=1)
    interior = (slice(1, -1),) * 3
    np.testing.assert_allclose(actual[interior], expected[interior], atol=1e-5)


@pytest.mark.parametrize("frequency", [1, 7, 30])
def test_filter_response_on_ring_matches_closed_form(frequency):
    wave, eigenvalue = np.cos(frequency * ANGLES), 1 - np.cos(frequency * ANGLES[1])
    low_pass_gain = ((1 - 0.3 * eigenvalue) * (1 + 0.3 / 0.97 * eigenvalue)) ** 5
    gains = {
        "mean": (1 - 2 * eigenvalue / 3) ** 5,
        "diffusion": (1 - eigenvalue / 2) ** 5,
        "low-pass": low_pass_gain,
        "high-pass": 1 - low_pass_gain,
    }
    for kind, gain in gains.items():
        np.testing.assert_allclose(nl.graph_filter(RING, wave, kind, 5), gain * wave, atol=1e-9)
    expected_edges = np.hypot(wave - np.roll(wave, 1), wave - np.roll(wave, -1)) / 2**0.5
    np.testing.assert_allclose(nl.graph_filter(RING, wave, "edges"), expected_edges, atol=1e-9)


def test_low_pass_smooths_ring_that_mean_filter_shrinks():
    noisy = CIRCLE + np.random.default_rng(0).normal(0, 0.05, CIRCLE.shape)
    low_pass_radii = np.hypot(*nl.graph_filter(RING, noisy, "low-pass", 80).T)
    assert abs(low_pass_radii.mean() - 1) < 0.02
    assert low_pass_radii.std() < 0.6 * np.hypot(*noisy.T).std()
    assert np.hypot(*nl.graph_filter(RING, noisy, "mean", 80).T).mean() < 0.8


def test_draw_graph_of_ring_with_four_pinned_nodes_is_square():
    positions = nl.draw_graph(RING, np.arange(60) % 15 == 0, CIRCLE)
    np.testing.assert_allclose(np.abs(positions).sum(axis=1), 1, atol=2e-3)
