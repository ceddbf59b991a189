"""The decorator that compiles every kernel in the package."""

import contextlib
import zlib
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.compiler import Compiler

from .disk_cache import KernelCache


class _StableSymbolCompiler(Compiler):
    """numba's default pipeline, with symbol names that are unique across processes.

    numba builds a symbol from two per-process counters, one for the function and one for each
    record type. Cached kernels from two processes, for SIMD rows of two widths, could therefore
    share a symbol, and a caller would be linked to the wrong one. A checksum of the full argument
    types replaces the function's counter.
    """

    def define_pipelines(self) -> Any:
        state: Any = self.state
        state.func_id.unique_id = zlib.crc32(" ".join(map(str, state.args)).encode())
        return super().define_pipelines()  # type: ignore[no-untyped-call]


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and cache the result on disk."""
    options: Any = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(function, nogil=True, pipeline_class=_StableSymbolCompiler, **options)
    with contextlib.suppress(RuntimeError):  # no writable directory: each process compiles
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)
