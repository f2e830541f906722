"""The few operations that differ between the two compilers.

A kernel is written for `lanes()` threads that share a job, in `blocks()` groups that share the jobs.
These are the CPU's versions, with one lane and one block; `cuda.py` holds the GPU's under the same names.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable

Array: TypeAlias = Any  # a NumPy or CuPy array
Pointer: TypeAlias = Any  # what `tail` returns: indexable, with no length and no bounds check
Word: TypeAlias = Any  # 64 bits, unsigned. But the GPU's `<` and `>` take the top bit as a sign
Int: TypeAlias = Any  # 32 bits on the GPU unless widened, so cast whatever may grow past that

# Numba turns a sum of signed and unsigned words into a float, so constants for words are unsigned too.
ZERO = np.uint64(0)
ONE = np.uint64(1)

_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic  # callers pass no typing context
_inlined = register_jitable(forceinline=True, _nrt=False)


@_inlined
def lane() -> Int:
    """This thread's number among those that share its job."""
    return 0


@_inlined
def lanes() -> Int:
    """How many threads share a job."""
    return 1


@_inlined
def block() -> Int:
    """The number of this group of lanes, which is also that of its first job."""
    return 0


@_inlined
def blocks() -> Int:
    """How many groups of lanes share the jobs."""
    return 1


@_inlined
def barrier() -> None:
    """Wait for the other lanes, and see what they have written."""


@_inlined
def atomic_add(values: Pointer, index: Int, amount: Int) -> Int:
    """Add to an entry and return what it was."""
    before = values[index]
    values[index] = before + amount
    return before


@_inlined
def atomic_min(values: Pointer, index: Int, value: Word) -> Word:
    """Lower an entry to this value, unless it is lower already, and return what it was."""
    before = values[index]
    values[index] = min(before, value)
    return before


@_inlined
def latest(values: Pointer, index: Int) -> Word:
    """Read an entry that other lanes may be changing."""
    return values[index]


@_inlined
def product(first: float, second: float) -> float:
    """A product that is rounded before anything is added to it. A GPU would otherwise fuse the two."""
    return first * second


@_inlined
def infinity() -> float:
    """The GPU's compiler is given no header that defines the constant."""
    return np.inf


# An intrinsic is given its arguments' types, and returns its signature and a function that builds its LLVM code.


@_intrinsic
def popcount(_: Any, word: Any) -> Any:
    """How many bits of a word are set."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), build


@_intrinsic
def leading_zeros(_: Any, word: Any) -> Any:
    """How many bits lie above the highest one that is set."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctlz(args[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), build


@_intrinsic
def reversed_bits(_: Any, word: Any) -> Any:
    """A word whose highest bit is this one's lowest, and so on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitreverse(args[0])

    return types.uint64(types.uint64), build


@_intrinsic
def either(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two whole numbers, chosen without a branch. It is for conditions that a CPU would often guess wrong."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), build


@_intrinsic
def tail(_: Any, values: Any, start: Any) -> Any:
    """A pointer to `values[start]`, for a contiguous array read as flat or for another pointer."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = args[0]
        if isinstance(values, types.Array):
            first = context.make_array(values)(context, builder, first).data
        return builder.gep(first, [args[1]])

    return types.CPointer(values.dtype)(values, types.int64), build


@_intrinsic
def bytes_at(_: Any, address: Any) -> Any:
    """A pointer to the bytes at an address, so that separate arrays join a batch without a copy."""
    pointer = types.CPointer(types.uint8)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.int64), build


@_intrinsic
def fma(_: Any, first: Any, second: Any, addend: Any) -> Any:
    """`first * second + addend`, rounded once. For CPU kernels alone."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    real = types.float64
    return real(real, real, real), build
