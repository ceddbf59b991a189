"""Branch-free intrinsics, for kernels whose conditions the processor cannot predict."""

from typing import Any

from numba import types
from numba.core import cgutils

from .simd import intrinsic


@intrinsic
def select_branchless(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true if condition else if_false`, without letting LLVM emit a branch."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        selected = builder.select(*args)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return if_true(types.boolean, if_true, if_true), generate_code


@intrinsic
def count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit."""
    return bits(bits), lambda context, builder, _, args: builder.cttz(*args, cgutils.false_bit)
