"""Binds kernels to `cupyx.jit`. Importing this module needs CuPy, and makes no CUDA call."""

import warnings
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from cupyx import jit
from cupyx.jit import _cuda_types as cuda_types
from cupyx.jit._internal_types import BuiltinFunc, Data
from numba.extending import is_jitted

from gpu_topsig.backend import primitives

# The transpiler reads our source, and remarks on any decorator but its own.
warnings.filterwarnings("ignore", "Decorator (step|kernel) may not supported in JIT", RuntimeWarning)
warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental", FutureWarning)

# Its tuple type has equality but no hash, without which a step cannot take a tuple.
cuda_types.Tuple.__hash__ = lambda self: hash(str(self))


class _Expression(BuiltinFunc):
    """A primitive that is one CUDA expression. `{type}` in it is the first argument's element type."""

    def __init__(self, template: str, result: Callable[[Any], Any]) -> None:
        self.template, self.result = template, result

    def call(self, env: Any, *args: Any) -> Any:
        values = [Data.init(arg, env) for arg in args]
        element = getattr(values[0].ctype, "child_type", None) if values else None
        return Data(self.template.format(*(value.code for value in values), type=element), self.result(element))


_pointer = cache(cuda_types.Ptr)


def _integer(_: Any) -> Any:
    return cuda_types.int32


_PRIMITIVES = {
    primitives.lane: _Expression("((int)threadIdx.x)", _integer),
    primitives.lanes: _Expression("((int)blockDim.x)", _integer),
    primitives.block: _Expression("((int)blockIdx.x)", _integer),
    primitives.blocks: _Expression("((int)gridDim.x)", _integer),
    primitives.barrier: jit.syncthreads,
    primitives.atomic_add: jit.atomic_add,
    primitives.replace_if_unchanged: _Expression("(atomicCAS({0} + {1}, {2}, {3}) == {2})", lambda _: cuda_types.bool_),
    primitives.latest: _Expression("(((volatile {type}*){0})[{1}])", lambda element: element),
    primitives.popcount: _Expression("__popcll({0})", _integer),
    primitives.tail: _Expression("(({type}*)&{0}[0] + {1})", _pointer),
    primitives.bytes_at: _Expression(
        "((unsigned char*){0})", lambda _: _pointer(cuda_types.Scalar(np.dtype(np.uint8)))
    ),
}


@cache
def bind(compiled: Any, *, is_step: bool = False) -> Any:
    """The GPU build of a kernel: the same code, in a scope where its steps and primitives are the GPU's."""
    function = compiled.py_func
    scope = dict(function.__globals__)
    for name in scope.keys() & function.__code__.co_names:
        if is_jitted(scope[name]):
            scope[name] = bind(scope[name], is_step=True)
        elif callable(scope[name]):
            scope[name] = _PRIMITIVES.get(scope[name], scope[name])
    return jit.rawkernel(device=is_step)(FunctionType(function.__code__, scope))
