import gc

import numpy as np
import pytest
from large_volume import compute_min_dice

import napari_laplacian as nl


def make_zero_levels(*shapes):
    return [np.zeros(shape, np.uint8) for shape in shapes]


@pytest.mark.parametrize(
    ("shapes", "factors"),
    [
        ([(9, 90, 91), (3, 30, 31), (1, 10, 11)], (9, 9, 9)),
        ([(6, 90, 91), (2, 23, 23)], (4, 4, 4)),
        ([(2, 90, 91), (2, 45, 45), (2, 22, 23)], (1, 4, 4)),
    ],
    ids=["step_3", "step_4", "thin_axis"],
)
def test_reduced_infers_steps_from_rounded_lengths(shapes, factors):
    level = nl.Volume(make_zero_levels(*shapes)).reduced(np.prod(shapes[-1]))
    assert (level.shape, level.factors) == (shapes[-1], factors)


@pytest.mark.parametrize(
    "coarse",
    [*make_zero_levels((40, 40), (5, 5)), np.zeros((50, 50))],
    ids=["fractional_step", "large_step", "other_dtype"],
)
def test_reduced_recomputes_unusable_level(coarse):
    level = nl.Volume([np.full((100, 100), 7, np.uint8), coarse]).reduced(2500)
    assert level.factors == (2, 2)
    assert np.array_equal(level.array(), np.full((50, 50), 7))


def test_dirichlet_ignores_pyramid_with_spread_nan(phantom_2d):
    image = np.where(
        np.random.default_rng(0).random(phantom_2d.image.shape) < 0.1, np.nan, phantom_2d.image
    )
    levels = [
        image.reshape(len(image) // step, step, -1, step).mean(axis=(1, 3)) for step in (1, 2, 4)
    ]
    with pytest.warns(UserWarning, match="NaN or infinite"):
        actual = phantom_2d.run_dirichlet(nl.Volume(levels)).labels
    assert compute_min_dice(actual, phantom_2d.truth * np.isfinite(image)) > 0.97


def test_level_outlives_volume_and_removes_scratch_directory(tmp_path):
    level = nl.Volume(np.ones((40, 40)), folder=tmp_path).reduced(400)
    assert np.array_equal(level.array(), np.ones((20, 20)))
    del level
    gc.collect()
    assert not list(tmp_path.iterdir())
