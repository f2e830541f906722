"""Binds kernels to `cupyx.jit`. Importing this module needs CuPy, and makes no CUDA call."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from cupyx import jit
from cupyx.jit import _cuda_types as cuda_types
from cupyx.jit._internal_types import BuiltinFunc, Data

from gpu_topsig.backend import primitives
from gpu_topsig.backend.kernels import rebind

CudaType: TypeAlias = Any  # one of the transpiler's types, which are private to it

# The transpiler reads our source, and remarks on any decorator but its own.
warnings.filterwarnings("ignore", "Decorator (step|kernel) may not supported in JIT", RuntimeWarning)
warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental", FutureWarning)

# Its tuple type has equality but no hash, without which a step cannot take a tuple.
cuda_types.Tuple.__hash__ = lambda self: hash(str(self))


class _Expression(BuiltinFunc):
    """A primitive that is one CUDA expression.

    In `template`, `{0}`, `{1}` and so on are the arguments, and `{type}` is the first one's element type.
    `result_type` gives the type of the result from that element type.
    """

    def __init__(self, template: str, result_type: Callable[[CudaType], CudaType]) -> None:
        self.template = template
        self.result_type = result_type

    def call(self, env: Any, *args: Any) -> Data:
        """Write the expression for these arguments. The transpiler calls this."""
        values = [Data.init(arg, env) for arg in args]
        element = getattr(values[0].ctype, "child_type", None) if values else None
        code = self.template.format(*(value.code for value in values), type=element)
        return Data(code, self.result_type(element))


_pointer_to = cache(cuda_types.Ptr)  # the transpiler takes two pointer types as equal only if they are one object


def _integer(_element: CudaType) -> CudaType:
    return cuda_types.int32


def _word(_element: CudaType) -> CudaType:
    return cuda_types.Scalar(np.dtype(np.uint64))


def _real(_element: CudaType) -> CudaType:
    return cuda_types.Scalar(np.dtype(np.float64))


def _same_as(element: CudaType) -> CudaType:
    return element


def _pointer_to_bytes(_element: CudaType) -> CudaType:
    return _pointer_to(cuda_types.Scalar(np.dtype(np.uint8)))


_PRIMITIVES = {
    primitives.lane: _Expression("((int)threadIdx.x)", _integer),
    primitives.lanes: _Expression("((int)blockDim.x)", _integer),
    primitives.block: _Expression("((int)blockIdx.x)", _integer),
    primitives.blocks: _Expression("((int)gridDim.x)", _integer),
    primitives.barrier: jit.syncthreads,
    primitives.atomic_add: jit.atomic_add,
    primitives.atomic_min: jit.atomic_min,
    primitives.latest: _Expression("(((volatile {type}*){0})[{1}])", _same_as),
    primitives.popcount: _Expression("__popcll({0})", _integer),
    primitives.leading_zeros: _Expression("__clzll({0})", _integer),
    primitives.reversed_bits: _Expression("__brevll({0})", _word),
    primitives.either: _Expression("((int)({0} ? {1} : {2}))", _integer),
    primitives.product: _Expression("__dmul_rn({0}, {1})", _real),
    primitives.infinity: _Expression("__dmul_rn(1e308, 1e308)", _real),
    primitives.tail: _Expression("(({type}*)&{0}[0] + {1})", _pointer_to),
    primitives.bytes_at: _Expression("((unsigned char*){0})", _pointer_to_bytes),
}


@cache
def bind(compiled: Any, *, is_step: bool = False) -> Any:
    """The GPU build of a kernel: the same code, in a scope where its steps and primitives are the GPU's."""
    rebound = rebind(compiled, _PRIMITIVES, bind_step=partial(bind, is_step=True))
    return jit.rawkernel(device=is_step)(rebound)
