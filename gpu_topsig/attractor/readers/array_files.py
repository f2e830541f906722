"""NumPy's `.npy` files and MATLAB's `.mat` files, each of which holds a clip as one array."""

import io
import math
from collections.abc import Iterator
from tokenize import TokenError

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers.bare_arrays import from_array
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.arrays import npy_header
from gpu_topsig.readers.matlab import Mat

MAX_LISTED = 8


def parse_npy(content: bytes, parameters: AttractorParameters) -> Motion:
    """The clip in a `.npy` file."""
    try:
        shape, dtype = npy_header(io.BytesIO(content))
    except (TokenError, SyntaxError, TypeError) as error:
        raise InputError("Its header is damaged.") from error
    if math.prod(shape) * dtype.itemsize > len(content):
        raise InputError(f"It is cut short: it declares the shape {shape}, and has {len(content):,} bytes.")
    return from_array(np.lib.format.read_array(io.BytesIO(content), allow_pickle=False), parameters)


def parse_mat(content: bytes, parameters: AttractorParameters) -> Motion:
    """The clip in a `.mat` file: the variable that is asked for, or else its only array that could be one."""
    arrays = dict(_Workspace("It", io.BytesIO(content)).arrays())
    listed = ", ".join(list(arrays)[:MAX_LISTED])
    if parameters.variable:
        if parameters.variable not in arrays:
            raise InputError(f"It has no array {parameters.variable!r}. Its arrays are: {listed}.")
        return from_array(arrays[parameters.variable], parameters)
    most_axes = max((array.ndim for array in arrays.values()), default=0)
    candidates = [array for array in arrays.values() if array.ndim == most_axes]
    if not candidates:
        raise EmptySequenceError("It is not a clip: it holds no array of numbers.")
    if len(candidates) > 1:
        raise EmptySequenceError(f"It has several arrays: {listed}. Set variable to the one that holds the clip.")
    return from_array(candidates[0], parameters)


class _Workspace(Mat):
    """A `.mat` file's variables, read within the same limits as silhouettes are."""

    def arrays(self) -> list[tuple[str, np.ndarray]]:
        """Each array of several numbers, with its name. A struct's field is named as `struct.field`."""
        with self._in_use():
            return [found for name in self._variables for found in _arrays_within(name, self._load(name))]


def _arrays_within(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _arrays_within(f"{name}.{field}", value[field].item())
    elif value.dtype.kind in "fiu" and value.size > 1:
        yield name, value if value.ndim > 2 else value.squeeze()  # MATLAB gives a lone series two axes
