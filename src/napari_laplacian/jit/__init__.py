"""Compilation of numba kernels, their disk cache, SIMD intrinsics and the thread pool."""
