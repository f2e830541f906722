"""Takes in arrays from other libraries, such as PyTorch and JAX, through DLPack."""

from contextlib import suppress
from typing import Any

import numpy as np

from gpu_topsig.backend.devices import cupy_for_arrays, is_on_gpu, to_host
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import InputError

DLPACK_CPU = 1


def is_array(value: object) -> bool:
    """Whether this is an array of any library, on any device."""
    return hasattr(value, "__dlpack__") or is_on_gpu(value)


def as_array(value: Any) -> Array:
    """A NumPy array, or a CuPy array if the value is on a GPU. Where it can be, the memory is shared."""
    if isinstance(value, np.ndarray) or not is_array(value):
        return np.asarray(value)
    if getattr(value, "requires_grad", False):  # PyTorch exports no tensor that it may differentiate
        value = value.detach()
    try:
        cupy = cupy_for_arrays() if is_on_gpu(value) else None
        if cupy is None:
            return np.from_dlpack(value, device=None if value.__dlpack_device__()[0] == DLPACK_CPU else "cpu")
        if isinstance(value, cupy.ndarray) or not hasattr(value, "__dlpack__"):
            return cupy.asarray(value)
        return cupy.asarray(cupy.from_dlpack(value))  # it is copied only if it is on another card
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        with suppress(RuntimeError, TypeError, AttributeError):
            return value.__array__()  # JAX exports no array that is spread over devices, but can gather it
        kind = f"{type(value).__name__} of {getattr(value, 'dtype', 'this type')}"
        raise InputError(f"A {kind} cannot be read ({error}). Give a dense array of a type that NumPy has.") from error


def as_host_array(value: Any) -> np.ndarray:
    """The same, in the host's memory."""
    return to_host(as_array(value))
