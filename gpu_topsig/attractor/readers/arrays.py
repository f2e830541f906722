"""Clips as arrays of numbers, in memory or in `.npy`, `.npz` and `.mat` files.

An array has no header, so its values must show which axis is time and what a joint's values are.
"""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from tokenize import TokenError

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.attractor.motion import SKELETONS, Motion, body_size, marker_motion, numbered, where_confident
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.archives import Zip
from gpu_topsig.readers.arrays import Mat, npy_header
from gpu_topsig.readers.limits import MAX_HELD_BYTES, require_at_most

MAX_LISTED = 8
_RATE = re.compile(r"(.*\.)?(fps|(mocap_)?frame_?rate)", re.IGNORECASE)  # AMASS spells it in two ways
_SMPL_ANGLES = re.compile(r"(\w+_)?(poses?|orient)(_\w+)?")  # beside "betas", such arrays hold rotations
_OBJECTS = "Python objects, such as a dict or lists of different lengths, and loading those could run code"
_SAVE_NUMBERS = "Save the joints as one array of numbers."

VALUE_COUNTS = (2, 3, 4)  # of a joint: x and y, then perhaps z, then perhaps a confidence
CLEARLY = 3  # how many times smoother one axis or coordinate must be than another, for that to count
MAX_CONFIDENCE = 1.5  # some estimators' scores pass 1
MIN_PIXELS = 15  # the least extent of a figure in a picture; no body in metres is so large


def from_array(values: ArrayLike, parameters: AttractorParameters) -> Motion:
    """The clip in an array of joints, with its axes in any order, or of plain series."""
    array = np.asarray(values)
    if array.ndim > 3:
        array = array.squeeze()
    if array.dtype.kind not in "fiu" or not 1 <= array.ndim <= 3:
        raise InputError(f"A clip is numbers (frame, joint, 3) or (frame, series), not {array.dtype} {array.shape}.")
    if array.size == 0:
        raise EmptySequenceError(f"It has no values: its shape is {array.shape}.")
    array = array.astype(np.float64)
    return from_frames(np.moveaxis(array, _time_axis(array, parameters.time_axis), 0), parameters)


def from_frames(frames: np.ndarray, parameters: AttractorParameters) -> Motion:
    """The clip in an array whose first axis is time."""
    by_joint = _by_joint(frames, parameters)
    positions = None if by_joint is None else _positions(by_joint, parameters)
    if positions is None:
        positions = frames.reshape(len(frames), -1, 1)
    return marker_motion(np.array(positions, order="C"), numbered(positions.shape[1]))


def _time_axis(array: np.ndarray, stated: int | None) -> int:
    """Values change far less from one frame to the next than from one joint to the next."""
    if stated is not None:
        if not -array.ndim <= stated < array.ndim:
            raise InputError(f"time_axis={stated} cannot be, as its shape is {array.shape}.")
        return stated
    is_usual_shape = array.ndim < 3 or array.shape[2] in VALUE_COUNTS
    min_length = max(*VALUE_COUNTS, len(array) if is_usual_shape else 0)
    rivals = [axis for axis in range(1, array.ndim) if array.shape[axis] > min_length]
    if not rivals:
        return 0
    first_is_values = len(array) in VALUE_COUNTS and not is_usual_shape
    steps = {axis: _step_along(array, axis) for axis in (rivals if first_is_values else [0, *rivals])}
    smoothest, *others = sorted(steps, key=steps.__getitem__)
    is_clear = all(CLEARLY * steps[smoothest] < steps[axis] for axis in others)
    may_be_alike = array.ndim == 2 and len(array) not in (1, *VALUE_COUNTS)  # as the points along an outline are
    if is_clear and not (may_be_alike and smoothest == 1):
        return smoothest
    if not is_clear and (is_usual_shape or len(array) == max(array.shape)):
        return 0
    raise InputError(f"Its shape is {array.shape}, and its values leave in doubt which axis is time. Set time_axis.")


def _step_along(array: np.ndarray, axis: int) -> float:
    """The mean step from each slice along an axis to the next that is not empty."""
    slices = np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)
    return mean_step(slices[np.isfinite(slices).any(axis=1)])


def mean_step(array: np.ndarray, axis: int = 0, order: int = 1) -> float:
    """The mean size of the differences of this order along an axis. It is infinite if there are none."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.abs(np.diff(array, order, axis))
        steps = steps[np.isfinite(steps)]
        return float(steps.mean()) if steps.size else np.inf


def _by_joint(frames: np.ndarray, parameters: AttractorParameters) -> np.ndarray | None:
    """The array as (frame, joint, value), if it can be joints. Flat rows are joints only if a parameter says so."""
    if frames.ndim == 3:
        if frames.shape[2] in VALUE_COUNTS:
            return frames
        return frames.transpose(0, 2, 1) if frames.shape[1] in VALUE_COUNTS else None
    width = frames[0].size
    if parameters.skeleton != "auto":
        per_joint = width / len(SKELETONS[parameters.skeleton])
    else:
        per_joint = {"xy": 2, "xyz": 3}.get(parameters.coordinates, 0)
    fits = per_joint in VALUE_COUNTS and width % per_joint == 0
    return frames.reshape(len(frames), -1, int(per_joint)) if fits else None


def _positions(values: np.ndarray, parameters: AttractorParameters) -> np.ndarray | None:
    """The positions among the values (frame, joint, value), or None if they are something else, such as rotations."""
    count = values.shape[2]
    stated = parameters.coordinates
    if count == 2:
        if stated == "xyz":
            raise InputError("coordinates=xyz cannot be, as its joints have two values each.")
        return values
    if stated == "xy" or (stated == "auto" and count == 3 and _third_is_confidence(values)):
        return where_confident(values[..., :2], values[..., -1], parameters.min_confidence)
    if count == 4 and stated == parameters.skeleton == "auto":
        are_quaternions = np.allclose(np.hypot.reduce(values, axis=2), 1, atol=0.01)
        if are_quaternions or not _could_be_confidence(values[..., 3]):
            return None
    return values[..., :3]


def _could_be_confidence(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return known.size > 0 and known.min() >= 0 and 0 < known.max() <= MAX_CONFIDENCE


def _third_is_confidence(values: np.ndarray) -> bool:
    """Beside pixels, values from 0 to 1 are confidences. Beside small numbers they are depths, if they move alike."""
    points, third = values[..., :2], values[..., 2]
    if values.shape[1] == 1 or not _could_be_confidence(third):
        return False
    extents = body_size(points)
    if np.count_nonzero(extents > MIN_PIXELS) > np.count_nonzero(extents > 0) / 2:
        return True
    jitters = mean_step(third, order=2) > CLEARLY * mean_step(points, order=2) + 1e-9
    is_saturated = np.mean((third > 0.9) & (third <= 1)) > 0.5 and np.nanmax(third) <= 1
    if jitters or is_saturated:
        raise InputError(
            "Its joints' third values, which lie from 0 to 1, may be confidences or depths. "
            "Set coordinates=xy if they are confidences, and else coordinates=xyz."
        )
    return False


# Files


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
