import numpy as np
import pytest
from ellipsoid_phantoms import compute_min_iou, make_ellipsoid_labels, make_touching_ellipses
from scipy import ndimage

import napari_laplacian as nl


@pytest.mark.parametrize("scale", [0.5, 1, 2, 5])
def test_split_objects_is_scale_invariant(scale):
    truth = make_touching_ellipses(scale)
    assert compute_min_iou(nl.split_objects(truth > 0).labels, truth) > 0.93


def test_mask_and_labeled_components_give_same_objects():
    mask = make_touching_ellipses() > 0
    from_mask, from_labels = nl.split_objects(mask), nl.split_objects(ndimage.label(mask)[0])
    assert compute_min_iou(from_mask.labels, from_labels.labels) == 1
    assert (from_mask.parents, from_labels.parents) == ({2: 1, 3: 1}, {3: 1})


def test_split_objects_separates_ring_of_objects():
    angles = np.arange(5) * 2 * np.pi / 5
    truth = make_ellipsoid_labels(
        (70, 70), *((35 + 18 * np.array([np.sin(angle), np.cos(angle)]), 12) for angle in angles)
    )
    assert compute_min_iou(nl.split_objects(truth > 0).labels, truth) > 0.9


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 1, 1)])
@pytest.mark.parametrize("second", [(33, 16, 16), (15, 30, 26)])
def test_split_objects_separates_balls_in_volume(spacing, second):
    shape = (48 // spacing[0], 44, 44)
    truth = make_ellipsoid_labels(
        shape, ((13, 15, 14), 12), (second, 11), spacing=np.array(spacing)
    )
    assert compute_min_iou(nl.split_objects(truth > 0, spacing=spacing).labels, truth) > 0.9


def test_singleton_axis_is_ignored():
    mask = make_touching_ellipses() > 0
    assert np.array_equal(nl.split_objects(mask[None]).labels[0], nl.split_objects(mask).labels)


def test_convex_objects_are_not_split_at_maximum_neck():
    rng = np.random.default_rng(0)
    for ndim in [2] * 30 + [3] * 10:
        points = np.moveaxis(np.indices((40,) * ndim), 0, -1) - rng.uniform(10, 30, ndim)
        rotated = points @ np.linalg.qr(rng.normal(size=(ndim, ndim)))[0]
        order = rng.choice([1, 2, np.inf])
        body = np.linalg.norm(rotated / rng.uniform(3, 20, ndim), order, axis=-1) < 1
        assert nl.split_objects(body, neck=1).parents == {}


@pytest.mark.parametrize(("radius", "half_width"), [(20, 4), (35, 6), (70, 4), (70, 10)])
def test_bent_rod_is_not_split(radius, half_width):
    y, x = np.indices((90, 170))
    assert nl.split_objects(abs(np.hypot(y - 2.3, x - 85) - radius) < half_width).parents == {}


def test_holes_are_ignored_and_preserved():
    truth = make_touching_ellipses() * (
        make_ellipsoid_labels((60, 70), ((16, 16), 5), ((47, 35), 3)) == 0
    )
    assert compute_min_iou(nl.split_objects(truth > 0).labels, truth) > 0.95


def test_gap_between_objects_is_not_filled_in_concave_clump():
    centers = [(51, 26), (31, 14), (57, 48), (32, 38), (14, 27)]
    truth = make_ellipsoid_labels((90, 90), *((center, 12) for center in centers))
    assert compute_min_iou(nl.split_objects(truth > 0).labels, truth) > 0.85


def test_corner_connected_pixels_join_adjacent_object():
    truth = np.zeros((30, 45), np.uint8)
    truth[5:25, 2:20], truth[13:17, 20:22], truth[5:25, 22:40] = 1, 1, 2
    truth[4, 40] = truth[3, 41] = 2
    actual = nl.split_objects(truth > 0).labels
    assert compute_min_iou(actual, truth) > 0.95
    assert actual[3, 41] == actual[15, 30]


def test_neck_sets_maximum_relative_width():
    # The neck is 0.6 of the width.
    pair = make_ellipsoid_labels((50, 80), ((25, 24), 20), ((25, 56), 20)) > 0
    assert [len(nl.split_objects(pair, neck=n).parents) for n in (0.55, 0.75)] == [0, 1]


def test_ids_selects_objects_and_largest_part_keeps_id():
    truth = make_touching_ellipses()
    merged = np.array([0, 7, 7, 40], np.int16)[truth]
    labels = np.hstack([merged, merged * 2])
    labels.flags.writeable = False
    result = nl.split_objects(labels, ids=7)
    assert result.parents == {81: 7}
    assert result.labels.dtype == np.int16
    assert np.array_equal(result.labels[labels != 7], labels[labels != 7])
    assert result.labels[[16, 18], [18, 42]].tolist() == [7, 81]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.uint32, np.int64])
def test_new_ids_do_not_overflow(dtype):
    max_id = int(np.iinfo(dtype).max)
    actual = nl.split_objects(
        np.array([0, max_id, max_id, 1], dtype)[make_touching_ellipses()]
    ).labels
    assert np.unique(actual).tolist() == [0, 1, max_id, max_id + 1]


@pytest.mark.parametrize("is_rgb", [False, True], ids=["gray", "rgb"])
def test_cut_follows_image_boundary(is_rgb):
    pair = make_ellipsoid_labels((50, 80), ((25, 24), 20), ((25, 56), 20)) > 0
    truth = pair * np.where(np.arange(80) < 42 + (np.arange(50)[:, None] > 25), 1, 2)
    image = np.array([[0, 0, 0], [90, 20, 0], [20, 200, 0]])[truth] if is_rgb else truth * 50
    assert compute_min_iou(nl.split_objects(pair, image).labels, truth) > 0.99
    assert compute_min_iou(nl.split_objects(pair).labels, truth) < 0.97


def test_force_bisects_convex_object():
    body = make_ellipsoid_labels((30, 61), ((15, 30), (12, 28)))
    off_center, halves = (body * np.where(np.arange(61) < column, 1, 2) for column in (20, 30))
    assert compute_min_iou(nl.split_objects(body, off_center, force=True).labels, off_center) > 0.97
    assert compute_min_iou(nl.split_objects(body, force=True).labels, halves) > 0.9


@pytest.mark.parametrize(
    ("mask", "count"),
    [(np.zeros((3, 3)), 0), ([[1]], 1), ([[1, 1]], 2), (np.eye(30), 2), (np.ones((4, 5, 6)), 2)],
    ids=["empty", "one_pixel", "two_pixels", "diagonal", "full_volume"],
)
def test_degenerate_shapes_are_split_only_by_force(mask, count):
    assert nl.split_objects(mask).parents == {}
    forced = nl.split_objects(mask, mask, force=True).labels
    assert forced.max() == count
    assert np.array_equal(forced > 0, np.asarray(mask) > 0)


def test_nan_pixels_keep_their_labels():
    truth = make_touching_ellipses()
    image = truth.astype(float)
    image[14:18, 28:34] = np.nan
    with pytest.warns(UserWarning, match="NaN"):
        actual = nl.split_objects(truth > 0, image).labels
    assert np.array_equal(actual > 0, truth > 0)
    assert compute_min_iou(actual, truth) > 0.93


def test_progress_is_monotonic():
    fractions = []
    nl.split_objects(
        make_touching_ellipses() > 0,
        make_touching_ellipses(),
        progress=lambda _, fraction: fractions.append(fraction),
    )
    assert np.diff(fractions).min() > -1e-9
    assert 0.5 < fractions[-1] <= 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"labels": np.ones(5)}, "2-D or 3-D"),
        ({"labels": [[-1, 1]]}, "labels must not be negative"),
        ({"labels": [[0.5, 1]]}, "integer label ids"),
        ({"labels": np.array([[2**64 - 1, 0, 2**64 - 1]], np.uint64)}, "exceeds the uint64 range"),
        ({"image": np.ones((5, 5))}, "shape of labels"),
        ({"ids": [1, 9]}, "9 is not"),
        ({"ids": 0}, "0 is not"),
        ({"spacing": (1, 0)}, "spacing"),
        ({"neck": 2}, "neck"),
        ({"memory_limit": "200kB"}, "memory_limit"),
    ],
    ids=[
        "1d",
        "negative",
        "fractional",
        "id_overflow",
        "image_shape",
        "absent_id",
        "background_id",
        "zero_spacing",
        "neck_range",
        "memory_limit",
    ],
)
def test_split_objects_rejects_invalid_arguments(keywords, message):
    with pytest.raises(ValueError, match=message):
        nl.split_objects(**{"labels": make_touching_ellipses(), **keywords})


def test_rod_with_corner_pixel_is_not_split():
    rod = np.zeros((2, 2, 30), bool)
    rod[0, 0], rod[1, 1, 9] = True, True
    assert nl.split_objects(rod).parents == {}


def test_extreme_spacing_preserves_all_pixels():
    pair = (
        make_ellipsoid_labels((48, 44, 44), ((13, 15, 14), 12), ((33, 16, 16), 11))[::2, ::2, ::2]
        > 0
    )
    assert np.array_equal(nl.split_objects(pair, spacing=(2e-6, 5.5, 3.5)).labels > 0, pair)


@pytest.mark.parametrize(("side", "pitch", "shear"), [(3, 20.4, 0), (10, 22.2, 0), (6, 23.4, 0.5)])
def test_watershed_separates_enclosed_objects(side, pitch, shear):
    rows, columns = np.indices((side, side)).reshape(2, -1)
    centers = 15 + pitch * np.c_[rows * np.sqrt(1 - shear**2), columns + shear * (rows % 2)]
    truth = make_ellipsoid_labels(
        (int(centers.max()) + 15,) * 2, *((center, 12) for center in centers)
    )
    assert compute_min_iou(nl.split_objects(truth > 0).labels, truth) > 0.85
