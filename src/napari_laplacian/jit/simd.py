"""Rows of a block of vectors as SIMD values, so that one kernel serves every block width.

numba does not vectorize a short inner loop whose length is known only at run time. `view_rows`
encodes the width in the array's type instead. In a kernel, `load_row` and `store_row` then move
whole rows, which add, subtract and multiply like scalars. Eight float32 vectors cost about as
much as two. On an ordinary 1-D array, both skip numba's check for a negative index.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import extending, types
from numba.core import cgutils

type Rows = np.ndarray
"""A 1-D array from `view_rows`."""

# Callers do not pass an intrinsic's first parameter, so its signature is hidden from mypy.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def view_rows(block: np.ndarray) -> Rows:
    """View a C-ordered (n, width) block as n rows. Rows of width 1 are plain scalars."""
    width = block.shape[1]
    return (block if width == 1 else block.view(_make_row_dtype(block.dtype, width)))[:, 0]


@functools.cache
def _make_row_dtype(scalar: np.dtype[Any], width: int) -> np.dtype[Any]:
    return np.dtype([("row", scalar, (width,))])


class SimdRow(types.Type):
    """The numba type of one row."""

    def __init__(self, scalar: Any, width: int) -> None:
        self.scalar, self.width = scalar, width
        super().__init__(f"SimdRow({scalar}, {width})")


@extending.register_model(SimdRow)
class _SimdRowModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, row: SimdRow) -> None:
        vector = ir.VectorType(manager.lookup(row.scalar).get_value_type(), row.width)
        super().__init__(manager, row, vector)  # type: ignore[no-untyped-call]


def _get_row_type(array: Any) -> Any:
    if not isinstance(array.dtype, types.Record):
        return array.dtype
    field: Any = array.dtype.typeof("row")
    return SimdRow(field.dtype, field.shape[0])


def _get_row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = context.cast(builder, args[1], index_type, types.intp)
    pointer = cgutils.get_item_pointer(  # type: ignore[no-untyped-call]
        context, builder, array_type, array, [index], boundscheck=context.enable_boundscheck
    )
    return builder.bitcast(pointer, context.get_value_type(_get_row_type(array_type)).as_pointer())


@intrinsic
def load_row(typing_context: Any, rows: Any, index: Any) -> Any:
    """Return `rows[index]`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_row_pointer(context, builder, signature, args), align=4)

    return _get_row_type(rows)(rows, index), generate_code


@intrinsic
def store_row(typing_context: Any, rows: Any, index: Any, row: Any) -> Any:
    """Set `rows[index] = row`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _get_row_pointer(context, builder, signature, args), align=4)

    return types.void(rows, index, _get_row_type(rows)), generate_code


@intrinsic
def fill_zeros(typing_context: Any, rows: Any) -> Any:
    """Set contiguous `rows` to zero."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        array = context.make_array(rows)(context, builder, args[0])
        byte_count = builder.mul(array.nitems, array.itemsize)
        cgutils.memset(builder, array.data, byte_count, 0)  # type: ignore[no-untyped-call]

    return types.void(rows), generate_code


@intrinsic
def to_float64(typing_context: Any, row: Any) -> Any:
    """Convert `row` to float64, for accumulation."""
    wide = SimdRow(types.float64, row.width) if isinstance(row, SimdRow) else types.float64

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(wide))

    return wide(row), generate_code


@intrinsic
def make_zero_row(typing_context: Any, rows: Any) -> Any:
    """Return a row of zeros with the element type of `rows`."""
    row = _get_row_type(rows)
    return row(rows), lambda context, *_: context.get_value_type(row)(None)


@intrinsic
def add_reorderable(typing_context: Any, total: Any, row: Any) -> Any:
    """Return `total + row`, allowing the compiler to reorder, and so vectorize, the sum."""
    flags = ["contract", "reassoc", "nsz"]
    return total(total, total), lambda context, builder, _, args: builder.fadd(*args, flags=flags)


def _broadcast_scalar(builder: Any, scalar: Any, vector_type: Any) -> Any:
    vector = builder.insert_element(vector_type(ir.Undefined), scalar, ir.IntType(32)(0))
    zero_indices = ir.VectorType(ir.IntType(32), vector_type.count)(None)
    return builder.shuffle_vector(vector, vector, zero_indices)


def _overload_operator(operation: Callable[..., Any], instruction: str) -> None:
    """Register `operation(row, row)` and `operation(scalar, row)` as an LLVM `instruction`."""

    @intrinsic
    def apply_operator(typing_context: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = args[0] if left == right else _broadcast_scalar(builder, args[0], args[1].type)
            return getattr(builder, instruction)(first, args[1], flags=["contract"])

        return right(right if left == right else right.scalar, right), generate_code

    @extending.overload(operation)
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if isinstance(right, SimdRow):
            return lambda left, right: apply_operator(left, right)


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
