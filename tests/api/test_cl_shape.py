import dask.array
import numpy as np
import pytest
from phantoms import (
    add_blur_and_noise,
    compute_jaccard_distance,
    draw_crescent,
    draw_ellipsoid,
    make_crescent_case,
    segment_reference_crescent,
    train_crescent_model,
)

import napari_laplacian as nl

IMAGE, TRUTH = make_crescent_case(9)
ROUGH_MASK = np.roll(TRUTH, (2, 1), (0, 1))
ELLIPSE = nl.ShapeModel.ellipse()


@pytest.mark.parametrize("projection", ["cluster", "shape"])
def test_cl_shape_finds_trained_object_and_ignores_decoy(projection):
    result = nl.cl_shape(IMAGE, train_crescent_model(), projection=projection)
    assert compute_jaccard_distance(result.labels, TRUTH) < 0.08
    assert result.is_supported


def test_cl_shape_finds_object_in_corner_of_large_image():
    image, truth = make_crescent_case(8, (200, 160), (176, 144))
    assert compute_jaccard_distance(nl.cl_shape(image, train_crescent_model()).labels, truth) < 0.08


def test_cl_shape_is_invariant_to_gain_offset_and_hot_pixel():
    image = IMAGE * 0.001 + 1000
    image[2, 2] += 5
    image.flags.writeable = False
    labels = nl.cl_shape(image, train_crescent_model()).labels
    np.testing.assert_array_equal(labels, segment_reference_crescent().labels)


def test_cl_shape_ignores_distant_bright_patch():
    image, truth = (np.pad(array, [(0, 0), (0, 30)], "edge") for array in (IMAGE, TRUTH))
    image[:, -8:] = 1000
    assert compute_jaccard_distance(nl.cl_shape(image, train_crescent_model()).labels, truth) < 0.08


def test_cl_shape_follows_image_where_model_does_not_fit():
    truth = draw_ellipsoid((64, 64), 32, (18, 14))
    truth[28:36, 44:50] = True
    truth[12:19, 28:35] = False
    result = nl.cl_shape(add_blur_and_noise(truth), nl.ShapeModel.ellipse(16))
    guide_error = compute_jaccard_distance(result.guide > 0.5, truth)
    assert compute_jaccard_distance(result.labels, truth) < 0.6 * guide_error


@pytest.mark.parametrize("sign", [1, -1], ids=["bright", "dark"])
def test_ellipse_model_finds_either_contrast(sign):
    truth = draw_ellipsoid((50, 60), (28, 22), (14, 9), 0.6)
    result = nl.cl_shape(sign * add_blur_and_noise(truth, noise=0.2), ELLIPSE)
    assert compute_jaccard_distance(result.labels, truth) < 0.08
    assert result.shape.vertices.mean(axis=0) == pytest.approx([28, 22], abs=1)


def test_ellipsoid_model_in_anisotropic_volume():
    spacing = (2.0, 1.0, 1.0)
    truth = draw_ellipsoid((18, 36, 36), (20, 16, 20), (11, 9, 8), 0, spacing)
    result = nl.cl_shape(add_blur_and_noise(truth), nl.ShapeModel.ellipsoid(9), spacing=spacing)
    assert compute_jaccard_distance(result.labels, truth) < 0.1
    assert result.shape.vertices.mean(axis=0) == pytest.approx([10, 16, 20], abs=1)


@pytest.mark.parametrize("hint", [(24, 66), [(38, 54), (10, 82)]], ids=["point", "box"])
def test_hint_selects_fainter_object(hint):
    bright, faint = (draw_ellipsoid((50, 90), (25, x), (12, 10)) for x in (22, 68))
    image = add_blur_and_noise(bright + 0.4 * faint, noise=0.1)
    assert compute_jaccard_distance(nl.cl_shape(image, ELLIPSE, hint=hint).labels, faint) < 0.1


def test_prior_strength_trades_image_against_rough_mask():
    weak = nl.cl_shape(IMAGE, ROUGH_MASK, prior_strength=1)
    strong = nl.cl_shape(IMAGE, ROUGH_MASK, prior_strength=100)
    mask_error = compute_jaccard_distance(ROUGH_MASK, TRUTH)
    assert compute_jaccard_distance(weak.labels, TRUTH) < mask_error / 2
    weak_deviation = compute_jaccard_distance(weak.labels, ROUGH_MASK)
    assert compute_jaccard_distance(strong.labels, ROUGH_MASK) < weak_deviation / 4
    assert weak.shape is None


def test_cl_shape_retains_every_component_of_probability_map():
    truth = draw_ellipsoid((40, 90), (20, 15), 11) | draw_ellipsoid((40, 90), (20, 75), 6)
    result = nl.cl_shape(add_blur_and_noise(truth), 0.8 * np.roll(truth, 1, 0) + 0.05)
    assert compute_jaccard_distance(result.labels, truth) < 0.06


@pytest.mark.parametrize(
    "make_model",
    [train_crescent_model, lambda: nl.ShapeModel.ellipse(8), lambda: TRUTH],
    ids=["trained", "ellipse", "mask"],
)
@pytest.mark.parametrize("noise", [0, 1], ids=["blank", "noise"])
def test_cl_shape_warns_on_image_without_object(make_model, noise):
    image = np.random.default_rng(0).normal(0, noise, TRUTH.shape)
    with pytest.warns(UserWarning, match="little sign of this shape"):
        result = nl.cl_shape(image, make_model())
    assert not result.is_supported
    assert np.isfinite(result.fiedler).all()


def test_cl_shape_reports_each_iteration():
    intermediate_results, fractions = [], []
    result = nl.cl_shape(
        IMAGE,
        train_crescent_model(),
        callback=intermediate_results.append,
        progress=lambda _, fraction: fractions.append(fraction),
    )
    iterations = [intermediate.iteration for intermediate in intermediate_results]
    assert iterations == list(range(1, result.iteration + 1))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_burn_map_and_correction_follow_boundary():
    result = segment_reference_crescent()
    is_boundary = np.hypot(*np.gradient(TRUTH.astype(float))) > 0
    assert result.burn_map[is_boundary].sum() > 0.9 * result.burn_map.sum()
    assert result.correction[TRUTH].mean() < result.correction[~TRUTH].max()
    assert 0 < result.cut_value < 0.05


def test_cl_shape_excludes_masked_and_nan_pixels():
    image, mask = IMAGE.copy(), np.ones(IMAGE.shape, bool)
    image[36, 50], mask[:, :25] = np.nan, False
    with pytest.warns(UserWarning, match="NaN"):
        labels = nl.cl_shape(image, train_crescent_model(), mask=mask).labels
    assert labels[36, 50] == 0
    assert compute_jaccard_distance(labels, TRUTH) < 0.08


def test_cl_shape_treats_last_axis_as_color():
    truth = draw_crescent((72, 80), (30, 30))
    image = np.dstack([add_blur_and_noise(1 - 0.7 * truth, seed) for seed in range(3)])
    assert compute_jaccard_distance(nl.cl_shape(image, train_crescent_model()).labels, truth) < 0.08


def test_rough_mask_is_supported_by_color_contrast_alone():
    image = np.dstack([add_blur_and_noise(TRUTH), add_blur_and_noise(~TRUTH, 1), 0 * IMAGE])
    result = nl.cl_shape(image, ROUGH_MASK)
    assert compute_jaccard_distance(result.labels, TRUTH) < 0.08
    assert result.is_supported


def test_cl_shape_names_remedy_if_only_object_box_exceeds_memory_limit():
    truth = draw_ellipsoid((400, 400), 200, 150)
    image, options = dask.array.from_array(truth.astype(np.float32)), {"memory_limit": "64MB"}
    with pytest.raises(nl.TooLarge, match=r"Volume\(image\).*route to hierarchical"):
        nl.cl_shape(image, truth, **options)
    result = nl.cl_shape(nl.Volume(image), truth, **options)
    assert compute_jaccard_distance(np.asarray(result.labels), truth) < 0.02


INVALID_CALLS = {
    "wrong_ndim": (np.zeros((9, 9, 9)), ELLIPSE, {}, "model is 2-D"),
    "thin_image": (np.zeros((1, 9)), ELLIPSE, {}, "at least 3 pixels"),
    "large_lazy_volume": (dask.array.zeros((99, 99, 99)), ELLIPSE, {"memory_limit": 1e5}, "is 2-D"),
    "hint_shape": (IMAGE, ELLIPSE, {"hint": (1, 2, 3)}, "hint must be"),
    "hint_outside": (IMAGE, ELLIPSE, {"hint": (500, 2)}, "outside the image"),
    "hint_with_mask": (IMAGE, TRUTH, {"hint": (5, 5)}, "hint applies"),
    "empty_guide": (IMAGE, 0 * TRUTH, {}, "high on the object"),
    "guide_shape": (IMAGE, TRUTH[1:], {}, "model must have the image's shape"),
    "guide_masked_out": (IMAGE, TRUTH, {"mask": ~TRUTH}, "covers none or all"),
    "wrong_scale": (IMAGE, nl.ShapeModel.ellipse(10), {"spacing": 0.001}, "as in training"),
    "memory_limit": (IMAGE, ELLIPSE, {"memory_limit": 1000}, "memory_limit"),
    "prior_strength": (IMAGE, ELLIPSE, {"prior_strength": 0}, "prior_strength"),
}


@pytest.mark.parametrize("case", INVALID_CALLS)
def test_cl_shape_rejects_invalid_input(case):
    image, model, options, message = INVALID_CALLS[case]
    with pytest.raises(ValueError, match=message):
        nl.cl_shape(image, model, **options)


def test_cl_shape_rejects_mask_without_background_near_guide():
    guide, mask = np.zeros((2, 11, 11), bool)
    guide[5, 5] = mask[5, 5] = mask[0, 0] = True
    with pytest.raises(ValueError, match="covers none or all"):
        nl.cl_shape(np.eye(11), guide, mask=mask)
