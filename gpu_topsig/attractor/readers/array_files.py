"""NumPy's `.npy` and `.npz` files and MATLAB's `.mat` files, each of which holds a clip as one array."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from tokenize import TokenError

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers.bare_arrays import from_array
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.archives import Zip
from gpu_topsig.readers.arrays import npy_header
from gpu_topsig.readers.limits import MAX_HELD_BYTES, require_at_most
from gpu_topsig.readers.matlab import Mat

MAX_LISTED = 8
_RATE = re.compile(r"(.*\.)?(fps|(mocap_)?frame_?rate)", re.IGNORECASE)  # AMASS spells it in two ways
_SMPL_ANGLES = re.compile(r"(\w+_)?(poses?|orient)(_\w+)?")  # beside "betas", such arrays hold rotations
_OBJECTS = "Python objects, such as a dict or lists of different lengths, and loading those could run code"
_SAVE_NUMBERS = "Save the joints as one array of numbers."


def parse_npy(content: bytes, parameters: AttractorParameters) -> Motion:
    """The clip in a `.npy` file."""
    array = _load_npy(content)
    if array is None:
        raise InputError(f"It holds {_OBJECTS}. {_SAVE_NUMBERS}")
    if array.dtype.kind in "US":
        raise EmptySequenceError("It is not a clip: it holds text.")
    return from_array(array, parameters)


def parse_npz(content: bytes, parameters: AttractorParameters) -> Motion:
    """The clip in a `.npz` file."""
    members = _Bundle("It", io.BytesIO(content)).arrays()
    if "gpu_topsig_matcher" in members:
        raise EmptySequenceError("It is not a clip: it is a saved matcher.")
    arrays = {name: array for name, array in members.items() if array is not None and array.dtype.kind in "fiu"}
    objects = [name for name, array in members.items() if array is None]
    if parameters.variable in objects or (objects and not any(array.ndim > 1 for array in arrays.values())):
        raise InputError(f"Its {', '.join(objects[:MAX_LISTED])} holds {_OBJECTS}. {_SAVE_NUMBERS}")
    for name, array in arrays.items():
        if "betas" in arrays and _SMPL_ANGLES.fullmatch(name) and array.ndim > 2:
            arrays[name] = array.reshape(len(array), -1)
    return _from_variables(arrays, parameters)


def parse_mat(content: bytes, parameters: AttractorParameters) -> Motion:
    """The clip in a `.mat` file."""
    return _from_variables(dict(_Workspace("It", io.BytesIO(content)).arrays()), parameters)


def _load_npy(content: bytes) -> np.ndarray | None:
    """The array, or None if it is a pickle."""
    try:
        shape, dtype = npy_header(io.BytesIO(content))
    except (TokenError, SyntaxError, TypeError) as error:
        raise InputError("Its header is damaged.") from error
    if dtype.hasobject:
        return None
    if math.prod(shape) * dtype.itemsize > len(content):
        raise InputError(f"It is cut short: it declares the shape {shape}, and has {len(content):,} bytes.")
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


def _from_variables(variables: dict[str, np.ndarray], parameters: AttractorParameters) -> Motion:
    """The variable that is asked for, or else the only one that could be a clip, at the rate that another states."""
    rates = (float(value.item()) for name, value in variables.items() if value.size == 1 and _RATE.fullmatch(name))
    arrays = {name: value for name, value in variables.items() if value.size > 1}
    listed = ", ".join(list(arrays)[:MAX_LISTED])
    if parameters.variable and parameters.variable not in arrays:
        raise InputError(f"It has no array {parameters.variable!r}. Its arrays are: {listed}.")
    most_axes = max((array.ndim for array in arrays.values()), default=0)
    names = [parameters.variable] if parameters.variable else [n for n in arrays if arrays[n].ndim == most_axes]
    if not names:
        raise EmptySequenceError("It is not a clip: it holds no array of numbers.")
    if len(names) > 1:
        raise EmptySequenceError(f"It has several arrays: {listed}. Set variable to the one that holds the clip.")
    return replace(from_array(arrays[names[0]], parameters), rate=next(rates, None))


class _Bundle(Zip):
    """A `.npz` file's arrays, read within the same limits as any archive's files are."""

    def arrays(self) -> dict[str, np.ndarray | None]:
        """Each by name, as `_load_npy` gives it."""
        with self._in_use():
            members = [found for found in self._members() if found[0].endswith(".npy")]
            require_at_most(self.name, sum(size for _, size, _ in members), MAX_HELD_BYTES, "bytes unpacked")
            return {path.removesuffix(".npy"): _load_npy(self._unpack(member)) for path, _, member in members}


class _Workspace(Mat):
    """A `.mat` file's variables, read within the same limits as silhouettes are."""

    def arrays(self) -> list[tuple[str, np.ndarray]]:
        """Each array of numbers, with its name. A struct's field is named as `struct.field`."""
        with self._in_use():
            return [found for name in self._variables for found in _arrays_within(name, self._load(name))]


def _arrays_within(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _arrays_within(f"{name}.{field}", value[field].item())
    elif value.dtype.kind in "fiu":
        yield name, value if value.ndim > 2 else value.squeeze()  # MATLAB gives a lone series two axes
