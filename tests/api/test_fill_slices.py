import numpy as np
import pytest
from large_volume import compute_dice

import napari_laplacian as nl

Z, Y, X = np.indices((21, 32, 36))
LABELED_INDICES = [0, 5, 10, 15, 20]
# Between the labeled slices the tube widens and shifts, which only the image shows.
BULGE = np.abs(np.sin(Z * np.pi / 5))
TUBE = (np.hypot(Y - 15, X - 16 - BULGE) < 6 + 1.5 * BULGE).astype(np.uint8)


def add_noise(truth, sigma=0.1):
    return truth + np.random.default_rng(0).normal(0, sigma, truth.shape)


def keep_slices(truth, indices=LABELED_INDICES):
    return truth * np.isin(np.arange(len(truth)), indices)[:, None, None].astype(truth.dtype)


def test_fill_slices_follows_image_between_slices():
    labels = keep_slices(TUBE)
    result = nl.fill_slices(add_noise(TUBE), labels)
    assert compute_dice(np.broadcast_to(TUBE[0], TUBE.shape), TUBE) < 0.9
    assert compute_dice(result.labels, TUBE) > 0.99
    np.testing.assert_array_equal(labels, keep_slices(TUBE))


def test_fill_slices_interpolates_shape_on_blank_image():
    cone = (np.hypot(Y - 15.5, X - 17.5) < 6 + Z * 0.3)[:11]
    result = nl.fill_slices(np.zeros(cone.shape), keep_slices(cone, [0, 10]))
    assert compute_dice(result.labels, cone) > 0.96


def test_unlabeled_object_of_same_intensity_stays_background():
    decoy = (X > 29).astype(np.uint8)
    result = nl.fill_slices(add_noise(TUBE + decoy), keep_slices(TUBE))
    assert compute_dice(result.labels, TUBE) > 0.99


def test_fill_slices_follows_faint_object_near_bright_one():
    image = add_noise(TUBE) + 100 * (X > 31)
    assert compute_dice(nl.fill_slices(image, keep_slices(TUBE)).labels, TUBE) > 0.95


def test_labeled_slices_are_preserved_and_others_ignored():
    rng = np.random.default_rng(1)
    labels = rng.integers(0, 4, (7, 9, 10))
    image = rng.random(labels.shape)
    actual = nl.fill_slices(image, labels, [-1, 0, 3, 3]).labels
    np.testing.assert_array_equal(actual[::3], labels[::3])
    expected = nl.fill_slices(image, keep_slices(labels, [0, 3, 6])).labels
    np.testing.assert_array_equal(actual, expected)


def test_fill_slices_preserves_ids_and_gives_background_probability():
    ids = np.array([0, 3, 255, 256, 70_000, 2**40, *range(10, 16)])
    cells = (Y // 11) * 4 + np.minimum((X + Z // 4) // 10, 3)
    truth = ids[cells]
    result = nl.fill_slices(add_noise(cells % 3.0 + cells // 4 % 2 / 2, 0.02), keep_slices(truth))
    assert np.mean(result.labels == truth) > 0.995
    assert result.label_ids.tolist() == sorted(ids)
    np.testing.assert_allclose(result.probabilities.sum(axis=0), 1, atol=1e-3)
    np.testing.assert_array_equal(result.label_ids[result.probabilities.argmax(0)], result.labels)
    np.testing.assert_array_equal(result.probability(0), result.probabilities[0])


@pytest.mark.parametrize(("slice_axis", "axis"), [(1, 1), (2, -1), (1, None), (2, None)])
def test_fill_slices_is_invariant_to_axis_order(slice_axis, axis):
    image, labels = add_noise(TUBE), keep_slices(TUBE)
    expected = nl.fill_slices(image, labels, spacing=(2, 1, 1)).labels
    image, labels = (np.moveaxis(array, 0, slice_axis) for array in (image, labels))
    actual = nl.fill_slices(image, labels, axis=axis, spacing=np.roll((2, 1, 1), slice_axis)).labels
    assert np.mean(np.moveaxis(actual, slice_axis, 0) != expected) < 2e-4


def test_thick_slices_allow_larger_displacement():
    disk = (np.hypot(Y - 15, X - 16 - 7 * (Z == 1)) < 7)[:3]
    image, labels = add_noise(disk), keep_slices(disk, [0, 2])
    thin, thick = (nl.fill_slices(image, labels, spacing=(dz, 1, 1)).labels for dz in (1, 10))
    assert compute_dice(thin[1], disk[1]) < 0.7
    assert compute_dice(thick[1], disk[1]) > 0.95


def test_extrapolation_ends_at_image_boundary_of_object():
    ball = np.sqrt((Z - 10) ** 2 + (Y - 15) ** 2 + (X - 16) ** 2) < 7.5
    labels = nl.fill_slices(add_noise(ball), keep_slices(ball, [6, 10, 14])).labels
    assert compute_dice(labels[15:], ball[15:]) > 0.9
    assert compute_dice(labels[:6], ball[:6]) > 0.9
    assert compute_dice(nl.fill_slices(add_noise(ball), keep_slices(ball, [10])).labels, ball) > 0.9


def test_extrapolation_extends_at_most_one_gap():
    labels = nl.fill_slices(add_noise(TUBE), keep_slices(TUBE, [10, 15])).labels
    assert not labels[:6].any()
    assert compute_dice(labels[8:], TUBE[8:]) > 0.97


def test_listed_empty_slice_is_background():
    labels = keep_slices(TUBE, [0, 10])
    assert nl.fill_slices(add_noise(TUBE), labels).labels[5].any()
    assert not nl.fill_slices(add_noise(TUBE), labels, [0, 5, 10]).labels[5].any()


def test_fill_slices_adds_no_background_label():
    result = nl.fill_slices(add_noise(TUBE), keep_slices(TUBE + 1, [8, 10]))
    assert result.label_ids.tolist() == [1, 2]
    assert compute_dice(result.labels == 2, TUBE) > 0.95


def test_fill_slices_uses_every_channel():
    image = np.stack([add_noise(X / 36.0, 0.02), add_noise(TUBE)])
    result = nl.fill_slices(image, keep_slices(TUBE), channel_axis=0)
    assert compute_dice(result.labels, TUBE) > 0.98


def test_fill_slices_omits_masked_out_label():
    truth = 5 * TUBE + 2 * (X > 31).astype(np.uint8)
    mask = (X < 30) & (Y > 12)
    result = nl.fill_slices(add_noise(TUBE), keep_slices(truth), mask=mask)
    assert result.label_ids.tolist() == [0, 5]
    assert np.mean(result.labels == truth * mask) > 0.995
    assert not result.labels[~mask].any()


@pytest.mark.parametrize("topology", ["lattice", "pyramid"])
def test_fill_slices_accepts_graph(topology):
    graph = nl.image_graph(TUBE.astype(float), topology=topology)
    assert compute_dice(nl.fill_slices(graph, keep_slices(TUBE)).labels, TUBE) > 0.98


def test_fill_slices_on_2d_image():
    result = nl.fill_slices(add_noise(TUBE)[:, 15].T, keep_slices(TUBE)[:, 15].T, axis=1)
    assert compute_dice(result.labels.T, TUBE[:, 15]) > 0.98


def test_fill_slices_progress_is_monotonic():
    labels, fractions = keep_slices(TUBE, [5, 10]), []
    nl.fill_slices(TUBE, labels, progress=lambda _, fraction: fractions.append(fraction))
    assert np.diff(fractions).min() > -1e-9
    assert fractions[-1] > 0.9


def test_fill_slices_warns_on_nearly_empty_slice():
    labels = keep_slices(TUBE)
    labels[7, 2, 2] = 1
    with pytest.warns(UserWarning, match="Slice 7 has hardly any"):
        nl.fill_slices(TUBE, labels)


def test_fill_slices_warns_on_slices_along_two_axes():
    labels = keep_slices(TUBE)
    labels[:, 15] = TUBE[:, 15]
    with pytest.warns(UserWarning, match="Every slice from 0 to 20"):
        nl.fill_slices(TUBE, labels)


INVALID_ARGUMENTS = {
    "no_labels": ({"labels": 0 * TUBE}, ValueError, "labels are all 0"),
    "only_empty_slice": ({"slices": [1]}, ValueError, "labels are all 0"),
    "labels_shape": ({"labels": TUBE[1:]}, ValueError, "labels must have the image's shape"),
    "no_slices": ({"slices": []}, ValueError, "slices is empty"),
    "slice_out_of_range": ({"slices": [0, 21]}, ValueError, r"slices \[21\]"),
    "fractional_slice": ({"slices": [0.5]}, TypeError, "slices must be"),
    "axis_out_of_range": ({"axis": 3}, ValueError, "axis 3"),
    "axis_type": ({"axis": "z"}, TypeError, "axis must be"),
    "wrong_axis": ({"axis": 1}, ValueError, "along axis 0, but axis is 1"),
    "labels_masked_out": ({"mask": X < 3}, ValueError, "masked-out"),
    "memory_limit": ({"memory_limit": "1kB"}, ValueError, "memory_limit"),
    "bare_graph": ({"image": nl.Graph(1 - np.eye(2))}, TypeError, "no slices"),
    "one_axis": ({"image": [1, 2], "labels": [1, 0]}, ValueError, "one spatial axis"),
}


@pytest.mark.parametrize("case", INVALID_ARGUMENTS)
def test_fill_slices_rejects_invalid_input(case):
    arguments, error, message = INVALID_ARGUMENTS[case]
    with pytest.raises(error, match=message):
        nl.fill_slices(**{"image": TUBE, "labels": keep_slices(TUBE)} | arguments)
