"""A small volume that is too large for the exact route under `LOW_MEMORY_LIMIT`."""

import numpy as np

LOW_MEMORY_LIMIT = "7MB"
SHAPE = (32, 40, 48)
_Z, _Y, _X = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
BALL = (_Z - 15) ** 2 + (_Y - 21) ** 2 + (_X - 18) ** 2 < 10**2
NOISE = np.random.default_rng(0).normal(0, 3, SHAPE)
IMAGE = (50 + 100 * BALL + NOISE).astype(np.uint8)
SEEDS = np.zeros(SHAPE, np.uint8)
SEEDS[15, 21, 14:22], SEEDS[15, 37, 2:45] = 2, 1


def compute_dice(actual, expected):
    """Compute the Dice coefficient of the nonzero pixels."""
    actual, expected = np.asarray(actual, bool), np.asarray(expected, bool)
    return 2 * np.sum(actual & expected) / (actual.sum() + expected.sum())


def compute_min_dice(actual, expected):
    """Compute the lowest Dice coefficient of any label."""
    actual = np.asarray(actual)
    labels = np.union1d(actual, expected)
    return min(compute_dice(actual == label, expected == label) for label in labels)
