"""OpenGait's pickles, read without calling anything that they name.

Even NumPy's own functions are unsafe with a pickle's arguments, so stand-ins take note of them instead.
"""

import io
import pickle
import pickletools
from typing import Any

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.readers.arrays import as_frames


class _Dtype:
    order: Any = "="

    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: tuple) -> None:
        self.order = state[1]

    def build(self) -> np.dtype:
        return np.dtype(self.code).newbyteorder(self.order)


class _Array:
    def __init__(self, content: Any = b"", dtype: Any = None, shape: Any = (), order: str = "C", axes: Any = None):
        self.content, self.dtype, self.shape, self.order, self.axes = content, dtype, shape, order, axes

    def __setstate__(self, state: tuple) -> None:
        _, self.shape, self.dtype, fortran, content = state
        self.content = content.encode("latin-1") if isinstance(content, str) else content  # from Python 2
        self.order = "F" if fortran else "C"

    def build(self) -> np.ndarray:
        values = np.frombuffer(self.content, self.dtype.build())  # which refuses objects
        if self.axes is not None:
            return values.reshape(self.shape).transpose(self.axes)
        return values.reshape(self.shape, order=self.order)  # type: ignore[call-overload]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Each is a new function, so that a pickle cannot set attributes on a class of ours.
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: text
        if module.partition(".")[0] == "numpy" and name == "dtype":
            return lambda *arguments: _Dtype(*arguments)
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "_frombuffer"):
            return lambda *arguments: _Array(*arguments)
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def read_pickle(name: str, content: bytes) -> np.ndarray | list[np.ndarray]:
    """An array (frame, row, column), or a list of frames."""
    try:
        for operation, argument, _ in pickletools.genops(content):  # also checks every declared length
            if operation.name.endswith("PUT") and argument is not None and argument > len(content):
                raise pickle.UnpicklingError("it asks for more memory than it can fill")
        found = _Unpickler(io.BytesIO(content), encoding="latin-1").load()
        items = found if isinstance(found, list) else [found]
        if not all(isinstance(item, _Array) for item in items):
            raise pickle.UnpicklingError(f"it holds a {type(found).__name__} of something else")
        arrays = [item.build() for item in items]
    except Exception as error:
        raise InputError(f"{name} is not a whole pickle of NumPy numbers alone: {error}.") from error
    if not isinstance(found, list):
        return as_frames(name, arrays[0])
    if arrays:
        largest = max(arrays, key=np.size)
        as_frames(name, np.broadcast_to(largest, (len(arrays), *largest.shape)))
    return arrays
