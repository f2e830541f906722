"""OpenGait's pickles, read without calling anything that they name.

Even NumPy's own functions are unsafe with a pickle's arguments, so stand-ins take note of them instead.
The types below are those of a sound pickle. With any others, building the array fails, and the pickle is refused.
"""

import io
import pickle
import pickletools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.readers.arrays import as_frames

_ByteOrder: TypeAlias = Literal["<", ">", "=", "|"]


class _Dtype:
    """Stands in for `np.dtype`."""

    def __init__(self, code: str, *_: object) -> None:
        self.code = code
        self.byte_order: _ByteOrder = "="

    def __setstate__(self, state: tuple[int, _ByteOrder, *tuple[object, ...]]) -> None:
        self.byte_order = state[1]

    def build(self) -> np.dtype:
        return np.dtype(self.code).newbyteorder(self.byte_order)


@dataclass
class _Array:
    """Stands in for `np.ndarray`. Protocol 5 gives the fields as arguments, and earlier ones give them as state."""

    content: bytes = b""
    dtype: _Dtype | None = None
    shape: tuple[int, ...] = ()
    order: Literal["C", "F"] = "C"
    axes: tuple[int, ...] | None = None

    def __setstate__(self, state: tuple[int, tuple[int, ...], _Dtype, bool, bytes | str]) -> None:
        _, self.shape, self.dtype, is_fortran, content = state
        self.content = content.encode("latin-1") if isinstance(content, str) else content  # from Python 2
        self.order = "F" if is_fortran else "C"

    def build(self) -> np.ndarray:
        if self.dtype is None:
            raise pickle.UnpicklingError("an array has no type")
        values = np.frombuffer(self.content, self.dtype.build())  # which refuses objects
        if self.axes is not None:
            return values.reshape(self.shape).transpose(self.axes)
        return values.reshape(self.shape, order=self.order)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., object]:
        # Each is a new function, so that a pickle cannot set attributes on a class of ours.
        package, _, _ = module.partition(".")
        if module == "_codecs" and name == "encode":
            return lambda text, _: text
        if package == "numpy" and name == "dtype":
            return lambda *arguments: _Dtype(*arguments)
        if package == "numpy" and name in ("_reconstruct", "ndarray", "_frombuffer"):
            return lambda *arguments: _Array(*arguments)
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def read_pickle(name: str, content: bytes) -> np.ndarray | list[np.ndarray]:
    """A pickle's sequence: an array (frame, row, column), or a list of frames."""
    try:
        sequence = _unpickle_arrays(content)
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{name} is not a whole pickle of NumPy numbers alone: {error}.") from error
    if not isinstance(sequence, list):
        return as_frames(name, sequence)
    if sequence:  # the limits are checked as if every frame were the largest
        largest = max(sequence, key=np.size)
        as_frames(name, np.broadcast_to(largest, (len(sequence), *largest.shape)))
    return sequence


def _unpickle_arrays(content: bytes) -> np.ndarray | list[np.ndarray]:
    _check_declared_sizes(content)
    found = _Unpickler(io.BytesIO(content), encoding="latin-1").load()
    if isinstance(found, _Array):
        return found.build()
    if isinstance(found, list) and all(isinstance(item, _Array) for item in found):
        return [item.build() for item in found]
    raise pickle.UnpicklingError(f"it holds a {type(found).__name__} of something else")


def _check_declared_sizes(content: bytes) -> None:
    """Going through the opcodes checks each declared length. A PUT makes the memo as long as its argument."""
    for operation, argument, _ in pickletools.genops(content):
        if operation.name.endswith("PUT") and argument is not None and argument > len(content):
            raise pickle.UnpicklingError("it asks for more memory than it can fill")
