"""`nl.dirichlet` on extreme values, degenerate shapes and invalid input."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

import napari_laplacian as nl

WEIGHT_KINDS = ["step", "bright ridge", "dark ridge", "noise"]


@pytest.fixture
def disk_case():
    """A noisy disk with integer values under 128, a stroke inside and outside it, and the truth."""
    y, x = np.indices((40, 48))
    truth = np.where(np.hypot(y - 18, x - 20) < 11, 2, 1)
    image = np.rint(40 * truth + np.random.default_rng(0).normal(0, 4, truth.shape))
    seeds = np.zeros_like(truth)
    seeds[18, 16:24], seeds[36, 5:40] = 2, 1
    return image, seeds, truth


def copy_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def test_dirichlet_preserves_ids_and_labels_by_argmax():
    result = nl.dirichlet([[0, 0, 5, 5, 5, 9, 9]], [[3, 0, 0, 7, 0, 0, 200]])
    assert result.labels.tolist() == [[3, 3, 7, 7, 7, 200, 200]]
    assert result.label_ids.tolist() == [3, 7, 200]
    assert (result.label_ids[result.probabilities.argmax(axis=0)] == result.labels).all()


IMAGE_TRANSFORMS = {
    "low_gain": lambda image: image * 0.001,
    "high_gain": lambda image: image * 1000,
    "tiny_gain": lambda image: image * 1e-200,
    "offset": lambda image: image + 1000,
    "huge_offset": lambda image: image + 1e12,
    "uint8": lambda image: image.astype(np.uint8),
    "int16": lambda image: (image * 500 - 32000).astype(np.int16),
    "float16": lambda image: image.astype(np.float16),
    "float32": lambda image: image.astype(np.float32),
    "big_endian": lambda image: image.astype(">u2"),
    "fortran_order": np.asfortranarray,
    "read_only": copy_read_only,
}


@pytest.mark.parametrize("weights", WEIGHT_KINDS)
@pytest.mark.parametrize("transform", IMAGE_TRANSFORMS)
def test_dirichlet_is_invariant_to_gain_offset_and_storage(disk_case, transform, weights):
    image, seeds, _ = disk_case
    expected = nl.dirichlet(image, seeds, weights=weights)
    actual = nl.dirichlet(IMAGE_TRANSFORMS[transform](image), seeds, weights=weights)
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=2e-3)


@pytest.mark.parametrize("outlier", [1e5, -1e5, 1e300])
@pytest.mark.parametrize("is_noisy", [True, False], ids=["noisy", "clean"])
def test_hot_pixel_does_not_affect_other_labels(disk_case, outlier, is_noisy):
    image, seeds, truth = disk_case
    image = image if is_noisy else 40.0 * truth
    image[5, 40] = outlier
    labels = nl.dirichlet(image, seeds).labels
    labels[5, 40] = 1
    assert (labels == truth).all()


@pytest.mark.parametrize("weights", WEIGHT_KINDS)
def test_constant_image_gives_linear_probabilities(weights):
    result = nl.dirichlet(np.full(6, 7.0), [1, 0, 0, 0, 0, 2], weights=weights)
    np.testing.assert_allclose(result.probabilities[1], np.linspace(0, 1, 6), atol=1e-3)


def test_single_label_fills_image(disk_case):
    image, seeds, _ = disk_case
    assert (nl.dirichlet(image, 5 * (seeds == 2)).labels == 5).all()


def test_fully_seeded_image_returns_seeds(disk_case):
    image, _, _ = disk_case
    seeds = np.random.default_rng(1).integers(1, 4, image.shape)
    assert (nl.dirichlet(image, seeds).labels == seeds).all()


@pytest.mark.parametrize(("spacing", "expected"), [((10, 1), 2), ((1, 10), 1), ((1e-9, 1e-10), 2)])
def test_spacing_determines_nearest_seed(spacing, expected):
    seeds = np.zeros((9, 9), int)
    seeds[0, 4], seeds[4, 0] = 1, 2
    assert nl.dirichlet(np.zeros((9, 9)), seeds, spacing=spacing).labels[4, 4] == expected


def test_unseeded_component_stays_zero_with_warning():
    with pytest.warns(UserWarning, match="cut off"):
        result = nl.dirichlet([0, 9, 5, 0, 9], [1, 2, 0, 0, 0], mask=[1, 1, 0, 1, 1])
    assert result.labels.tolist() == [1, 2, 0, 0, 0]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_pixels_are_masked_out_with_warning(disk_case, value):
    image, seeds, truth = disk_case
    image[2:5, 2:5], truth[2:5, 2:5] = value, 0
    with pytest.warns(UserWarning, match="NaN or infinite.* 9 ") as recorded_warnings:
        result = nl.dirichlet(image, seeds)
    assert len(recorded_warnings) == 1
    assert (result.labels == truth).all()
    assert np.isfinite(result.probabilities).all()


def test_masked_array_elements_are_masked_out():
    image = np.ma.masked_equal([0, 0, 0, 77, 9, 9, 9], 77)
    with pytest.warns(UserWarning, match="masked out"):
        labels = nl.dirichlet(image, [1, 0, 0, 0, 0, 0, 2]).labels
    assert labels.tolist() == [1, 1, 1, 0, 2, 2, 2]


def test_label_seeded_only_outside_mask_is_ignored(disk_case):
    image, seeds, truth = disk_case
    mask = np.ones(image.shape, bool)
    mask[:3], seeds[0] = False, 9
    assert (nl.dirichlet(image, seeds, mask=mask).labels == truth * mask).all()


def test_dirichlet_breaks_ties_deterministically():
    image, seeds = np.zeros((9, 9)), np.zeros((9, 9), int)
    image[:, 4], seeds[4, 0], seeds[4, 8] = 1, 1, 2
    assert len({nl.dirichlet(image, seeds).labels.tobytes() for _ in range(10)}) == 1


@pytest.mark.parametrize("weights", ["step", "noise"])
@pytest.mark.parametrize("shape", [(2,), (2, 2), (1, 6), (6, 1), (1, 4, 6), (2, 1, 1)], ids=str)
def test_dirichlet_on_tiny_and_thin_images(shape, weights):
    truth = np.repeat([1, 2], np.prod(shape) // 2).reshape(shape)
    seeds = np.zeros(shape, int)
    seeds.flat[[0, -1]] = 1, 2
    assert (nl.dirichlet(truth, seeds, weights=weights).labels == truth).all()


def test_dirichlet_on_single_pixel():
    assert nl.dirichlet([[3.0]], [[4]]).labels.tolist() == [[4]]


@pytest.mark.parametrize(
    ("dtype", "label"),
    [(np.uint8, 255), (np.int8, 127), (float, 70_000), (">i4", 300), (np.uint64, 2**63 + 1)],
)
def test_large_ids_do_not_overflow(dtype, label):
    seeds = np.array([1, 0, 0, label], dtype)
    assert nl.dirichlet([0, 0, 9, 9], seeds).labels.tolist() == [1, 1, label, label]


def test_boolean_seeds_are_one_label():
    assert nl.dirichlet([0, 0, 9], [True, False, False]).labels.tolist() == [1, 1, 1]


def test_dirichlet_with_more_than_255_labels():
    truth = np.arange(1, 301).repeat(3)
    seeds = truth * (np.arange(900) % 3 == 1)
    assert (nl.dirichlet(truth % 2, seeds).labels == truth).all()


def test_dirichlet_does_not_modify_inputs(disk_case):
    image, seeds, truth = disk_case
    mask = np.indices(image.shape)[0] > 0
    image, seeds, mask = map(copy_read_only, (image.astype(np.float32), seeds, mask))
    assert (nl.dirichlet(image, seeds, mask=mask).labels == truth * mask).all()


INVALID_ARGUMENTS = {
    "no_seeds": ({"seeds": [0, 0, 0]}, ValueError, "Paint at least one"),
    "seeds_shape": ({"seeds": [1, 0]}, ValueError, "seeds must have the image's shape"),
    "negative_seeds": ({"seeds": [1, -1, 2]}, ValueError, "negative"),
    "fractional_seeds": ({"seeds": [1, 0.5, 2]}, ValueError, "integer label ids"),
    "nan_seeds": ({"seeds": [1, np.nan, 2]}, ValueError, "seeds holds NaN"),
    "complex_image": ({"image": [1j, 2, 3]}, TypeError, "image must hold real"),
    "nan_image": ({"image": [np.nan] * 3}, ValueError, "only NaN"),
    "empty_image": ({"image": []}, ValueError, "with pixels"),
    "four_axes": ({"image": np.zeros((2,) * 4)}, ValueError, "1 to 3 spatial axes"),
    "empty_mask": ({"mask": [0, 0, 0]}, ValueError, "mask is empty"),
    "seeds_masked_out": ({"mask": [0, 1, 0]}, ValueError, "inside the mask"),
    "zero_spacing": ({"spacing": [0]}, ValueError, "spacing"),
    "spacing_length": ({"spacing": [1, 1]}, ValueError, "spacing"),
    "channel_axis": ({"channel_axis": 2}, ValueError, "channel_axis"),
    "unknown_weights": ({"weights": "ridge"}, ValueError, "weights must be one of"),
    "negative_beta": ({"beta": -1}, ValueError, "beta"),
    "beta_with_graph": (
        {"image": nl.Graph(np.ones((3, 3))), "beta": 2},
        ValueError,
        "beta applies to an image",
    ),
}


@pytest.mark.parametrize("case", INVALID_ARGUMENTS)
def test_dirichlet_rejects_invalid_input(case):
    arguments, error, message = INVALID_ARGUMENTS[case]
    with pytest.raises(error, match=message):
        nl.dirichlet(**{"image": [1, 2, 3], "seeds": [1, 0, 2]} | arguments)


def test_progress_is_monotonic(disk_case):
    image, seeds, _ = disk_case
    fractions = []
    nl.dirichlet(image, seeds, progress=lambda _, fraction: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] < fractions[-1] <= 1


def test_exception_from_progress_cancels(disk_case):
    image, seeds, _ = disk_case

    def raise_interrupted(stage, fraction):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        nl.dirichlet(image, seeds, progress=raise_interrupted)


def test_oversized_image_is_rejected_before_allocation():
    huge = np.broadcast_to(np.uint8(1), (2000, 2000, 2000))
    dirichlet = nl.dirichlet  # the lazy import allocates
    tracemalloc.start()
    try:
        with pytest.raises(nl.TooLarge, match=r"needs about .* GB.*Crop"):
            dirichlet(huge, huge)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def test_two_labels_need_under_150_bytes_per_voxel():
    rng = np.random.default_rng(0)
    image = ndimage.gaussian_filter(rng.random((64, 64, 64)), 1.5)
    seeds = (rng.random(image.shape) < 0.002) * (1 + (image > 0.5)).astype(np.uint8)
    nl.dirichlet(image, seeds)  # loads the kernels
    tracemalloc.start()
    nl.dirichlet(image, seeds)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes / image.size < 150
