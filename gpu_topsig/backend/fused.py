"""The fused multiply-add, for kernels on the CPU. Python has one only from 3.13."""

from typing import Any

from numba import float64

from gpu_topsig.backend.primitives import _intrinsic


@_intrinsic
def fma(_: Any, first: Any, second: Any, addend: Any) -> Any:
    """`first * second + addend`, rounded once."""
    return float64(float64, float64, float64), lambda _, builder, __, arguments: builder.fma(*arguments)
