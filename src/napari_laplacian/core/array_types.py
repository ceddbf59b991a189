"""Aliases for NumPy array annotations by dtype, and the check that a dtype is real."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type FloatArray = NDArray[np.floating[Any]]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type Int32Array = NDArray[np.int32]
type IndexArray = NDArray[np.intp]
type LabelArray = NDArray[np.integer[Any]]


def check_real_dtype(name: str, dtype: np.dtype) -> None:
    """Raise `TypeError` unless the argument `name` has a Boolean, integer or float `dtype`."""
    if dtype.kind not in "buif":
        raise TypeError(f"{name} must hold real numbers, not {dtype}. Convert it first.")
