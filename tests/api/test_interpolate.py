import numpy as np
import pytest

import napari_laplacian as nl


def test_interpolate_reproduces_linear_function():
    y, x = np.indices((12, 15))
    expected = np.stack([2.0 * y - x, x + 100.0], axis=-1)
    known = np.ones(y.shape, bool)
    known[3:9, 4:11] = False
    actual = nl.interpolate(x * y, np.where(known[..., None], expected, np.nan), known, beta=0)
    np.testing.assert_allclose(actual, expected, atol=0.03)


def test_interpolate_does_not_cross_boundary():
    image = np.tile(np.arange(20) >= 5, (10, 1))
    known = np.zeros(image.shape, bool)
    known[5, [0, -1]] = True
    np.testing.assert_allclose(nl.interpolate(image, 7.0 * image, known), 7.0 * image, atol=0.02)


@pytest.mark.parametrize(
    ("values", "known", "message"),
    [
        pytest.param([1, 2], [1, 0, 1], "values must have", id="values_shape"),
        pytest.param([1, 2, 3], [0, 0, 0], "known marks no pixel", id="nothing_known"),
        pytest.param([np.nan, 2, 3], [1, 0, 1], "NaN or infinite at known", id="known_nan"),
        pytest.param([-1.7e308, 0, 1.7e308], [1, 0, 1], "too wide a range", id="range_overflow"),
    ],
)
def test_interpolate_rejects_invalid_values(values, known, message):
    with pytest.raises(ValueError, match=message):
        nl.interpolate([1, 2, 3], values, known)


@pytest.mark.parametrize("shape", [(4000,), (80, 80), (24, 24, 24)], ids=str)
def test_draw_samples_is_uniform_by_default(shape):
    known = nl.draw_samples(shape, 0.1)
    assert known.sum() == round(0.1 * known.size)
    for axis in range(len(shape)):
        fractions = [quarter.mean() for quarter in np.split(known, 4, axis)]
        np.testing.assert_allclose(fractions, 0.1, rtol=0.06)


def test_draw_samples_follows_density():
    density = np.tile(np.repeat([0, 1, 3], 40), (100, 1))
    known = nl.draw_samples(density.shape, 0.1, density)
    fractions = [third.mean() for third in np.split(known, 3, axis=1)]
    np.testing.assert_allclose(fractions, [0, 0.075, 0.225], rtol=0.05)
