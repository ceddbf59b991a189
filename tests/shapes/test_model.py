import numpy as np
import pytest
from phantoms import (
    add_blur_and_noise,
    compute_jaccard_distance,
    draw_crescent,
    draw_ellipsoid,
    train_crescent_model,
)

import napari_laplacian as nl
from napari_laplacian.shapes.spatial_array import SpatialArray

DISK = draw_ellipsoid((20, 20), 10, 6)


def rasterize_best_fit(model, image, spacing=(1.0, 1.0)):
    grid = SpatialArray(image, np.array(spacing))
    fits = model.fit_to_image(grid)
    return grid.rasterize_mesh(fits.vertices[0], fits.faces)


def test_train_finds_aspect_ratio_as_first_mode():
    masks = [draw_ellipsoid((60, 60), 30, (length, 400 / length)) for length in (22, 24, 26, 28)]
    model = nl.ShapeModel.train(masks)
    aspect_ratios = [np.divide(*np.ptp(model.outline([b]).vertices, axis=0)) for b in (-1, 0, 1)]
    assert sorted(aspect_ratios) == pytest.approx([1.3, 1.56, 1.87], rel=0.05)


def test_train_aligns_rotated_examples_and_fits_their_rotations():
    masks = [draw_ellipsoid((50, 50), 25, (20, 6), angle) for angle in (-1, -0.5, 0, 0.5, 1)]
    model = nl.ShapeModel.train(masks)
    assert np.ptp(model.outline().vertices, axis=0) == pytest.approx([40, 12], rel=0.06)
    truth = draw_ellipsoid((60, 60), (35, 25), (20, 6), 0.8)
    actual = rasterize_best_fit(model, add_blur_and_noise(truth))
    assert compute_jaccard_distance(actual, truth) < 0.1


def test_fit_to_image_rejects_mirror_image_after_one_example():
    truth = draw_crescent((60, 90), (25, 65), 20, 8)
    image = add_blur_and_noise(truth | draw_crescent((60, 90), (32, 25), 20, 8, side=-1))
    model = nl.ShapeModel.train([draw_crescent((50, 40), (25, 15))])
    assert compute_jaccard_distance(rasterize_best_fit(model, image), truth) < 0.15


def test_fit_to_image_supports_other_spacing_than_training():
    spacing = (1.6, 0.5)
    truth = draw_crescent((45, 160), (36, 50), spacing=spacing)
    image = add_blur_and_noise(1 - 0.7 * truth)
    actual = rasterize_best_fit(train_crescent_model(), image, spacing)
    assert compute_jaccard_distance(actual, truth) < 0.15


def test_train_uses_physical_units_in_3d():
    spacing = (2.0, 1.0, 1.0)
    mask = draw_ellipsoid((16, 30, 20), (16, 15, 10), (12, 9, 6), 0, spacing)
    model = nl.ShapeModel.train([mask], None, spacing)
    assert np.ptp(model.outline().vertices, axis=0) == pytest.approx([24, 18, 12], rel=0.1)


def test_train_broadcasts_scalar_spacing():
    model = nl.ShapeModel.train([DISK], spacing=0.5)
    assert np.ptp(model.outline().vertices, axis=0) == pytest.approx([6, 6], rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(([],), "masks is empty", id="no_masks"),
        pytest.param((DISK,), r"\[mask\]", id="bare_mask"),
        pytest.param(([DISK, 0 * DISK],), r"masks\[1\] marks 0", id="empty_mask"),
        pytest.param(([DISK * np.arange(20)],), "several values", id="several_ids"),
        pytest.param(([DISK, np.stack([DISK] * 3)],), "mixes", id="mixed_ndim"),
        pytest.param(([DISK], [DISK, DISK]), "2 images for 1 masks", id="image_count"),
        pytest.param(([DISK], [DISK[1:]]), r"images\[0\] has shape", id="image_shape"),
        pytest.param(([DISK], [0 * DISK]), "blank", id="blank_image"),
        pytest.param(([DISK], None, (1, 0)), "spacing", id="zero_spacing"),
    ],
)
def test_train_rejects_invalid_examples(arguments, message):
    with pytest.raises(ValueError, match=message):
        nl.ShapeModel.train(*arguments)
