"""Arrays of any dtype and memory layout, and values at the limits of their range."""

import numpy as np
import pytest

import napari_laplacian as nl

Y, X = np.indices((24, 30))
DISKS = (np.hypot(Y - 11, X - 9) < 7) | (np.hypot(Y - 11, X - 20) < 6)
IMAGE = np.rint(30 + 50 * DISKS + np.random.default_rng(0).normal(0, 4, DISKS.shape))
SEEDS = 2 * ((Y == 11) & (abs(X - 9) < 3)) + (Y == 22)
MASK = Y + X > 3
REGIONS = Y // 4 * 8 + X // 4 + 1
POINTS = np.argwhere(DISKS)[::3]
SPACING = np.array([1, 2])

# Each call passes its array arguments through `cast`.
CALLS = {
    "dirichlet": lambda cast: (
        nl.dirichlet(cast(IMAGE), cast(SEEDS), mask=cast(MASK), spacing=cast(SPACING)).confidence
    ),
    "seed_points": lambda cast: (
        nl.dirichlet(IMAGE, nl.SeedPoints(cast(POINTS[:9]), cast(np.arange(9) % 3))).confidence
    ),
    "interpolate": lambda cast: nl.interpolate(cast(IMAGE), cast(REGIONS), cast(SEEDS)) / 50,
    "fill_slices": lambda cast: nl.fill_slices(cast(IMAGE), cast(DISKS & (Y % 4 == 3))).confidence,
    "isoperimetric": lambda cast: nl.isoperimetric(IMAGE, ground=cast(np.array([11, 9]))).labels,
    "ncut": lambda cast: nl.ncut(IMAGE, groups=cast(SEEDS)).labels,
    "split_objects": lambda cast: nl.split_objects(cast(DISKS), cast(IMAGE)).labels,
    "point_graph": lambda cast: nl.point_graph(cast(POINTS), cast(POINTS[:, 0])).degree,
    "region_graph": lambda cast: (
        nl.region_graph(cast(REGIONS), cast(IMAGE), mask=cast(MASK)).degree
    ),
}


def copy_unaligned(array):
    copy = np.zeros(8 * array.size + 1, np.uint8)[1:].view(float).reshape(array.shape)
    copy[:] = array
    return copy


CASTS = {
    "big_endian_float16": lambda array: array.astype(">f2"),
    "big_endian_uint64": lambda array: array.astype(">u8"),
    "longdouble": lambda array: array.astype(np.longdouble),
    "fortran_int8": lambda array: array.astype(np.int8, order="F"),
    "negative_strides": lambda array: np.flip(np.flip(array).repeat(2, -1))[..., ::2],
    "unaligned": copy_unaligned,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("call", CALLS)
def test_result_is_independent_of_array_format(call):
    expected = CALLS[call](np.asarray)
    for name, cast in CASTS.items():
        np.testing.assert_allclose(CALLS[call](cast), expected, atol=2e-3, err_msg=name)


def test_masked_elements_are_not_read():
    seeds, mask = np.ma.masked_equal(SEEDS + 9 * (Y == 4), 9), np.ma.array(Y >= 0, mask=~MASK)
    result = nl.dirichlet(IMAGE, seeds, mask=mask)
    np.testing.assert_array_equal(result.labels, nl.dirichlet(IMAGE, SEEDS, mask=MASK).labels)
    with pytest.raises(ValueError, match="Leave those out of known"):
        nl.interpolate(IMAGE, np.ma.array(IMAGE, mask=SEEDS == 1), SEEDS)


@pytest.mark.parametrize("dtype", [float, np.longdouble])
def test_pixels_whose_differences_overflow_are_masked_out(dtype):
    image = IMAGE.astype(dtype)
    image[~MASK] = (np.finfo(dtype).max * (-1) ** Y)[~MASK]
    with pytest.warns(UserWarning, match="treated as masked out: 10 in"):
        result = nl.dirichlet(image, SEEDS)
    np.testing.assert_array_equal(result.labels, nl.dirichlet(IMAGE, SEEDS, mask=MASK).labels)


@pytest.mark.parametrize("spacing", [(1, 1e20), (1e-300, 1e300)], ids=str)
def test_spacing_ratio_above_limit_is_rejected(spacing):
    with pytest.raises(ValueError, match="one unit"):
        nl.dirichlet(IMAGE, SEEDS, spacing=spacing)


def test_maximum_spacing_ratio_decouples_rows():
    seeds = np.zeros((3, 5), int)
    seeds[:, 0], seeds[:, -1] = [1, 2, 1], [2, 1, 2]
    probability = nl.dirichlet(np.zeros((3, 5)), seeds, spacing=(1e12, 1)).probability(2)
    ramp = np.linspace(0, 1, 5)
    np.testing.assert_allclose(probability, [ramp, 1 - ramp, ramp], atol=1e-3)
