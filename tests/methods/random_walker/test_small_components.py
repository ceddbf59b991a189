import numpy as np
import pytest

from napari_laplacian.methods.random_walker.small_components import remove_small_components


def test_remove_small_components_keeps_seeded_large_and_masked_components():
    expected = np.ones((3, 12, 20), np.uint8)
    expected[..., 10:] = 2
    expected[:, 8:, :3] = 2  # large
    expected[1, 2, 7] = 3  # seeded
    expected[0, 0, :2] = 0  # masked
    labels = expected.copy()
    labels[1, 4, 4], labels[2, 11, 18:], labels[1, 5, 10] = 2, 1, 3
    seeds = np.zeros_like(labels)
    seeds[1, 2, 7] = 3
    np.testing.assert_array_equal(remove_small_components(labels, seeds, 5), expected)
    assert labels[1, 4, 4] == 2


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        pytest.param([1, 1, 1, 2, 3, 2, 1, 1, 1], [1] * 9, id="nested"),
        pytest.param([1, 1, 1, 0, 4], [1, 1, 1, 0, 4], id="no_labeled_neighbor"),
        pytest.param([1, 1, 1, 2, 3, 2, 1, 1, 1, 0, 4], [1] * 9 + [0, 4], id="both"),
    ],
)
def test_remove_small_components(labels, expected):
    seeds = np.zeros(len(labels), int)
    assert remove_small_components(np.array(labels), seeds, 3).tolist() == expected
