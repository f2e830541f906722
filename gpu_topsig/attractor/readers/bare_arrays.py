"""Clips as bare arrays of numbers, whose values must show which axis is time and what a joint's values are."""

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers.markers import marker_motion, numbered, where_confident
from gpu_topsig.attractor.skeletons import SKELETONS
from gpu_topsig.errors import EmptySequenceError, InputError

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


def mean_step(array: np.ndarray, axis: int = 0, order: int = 1) -> float:
    """The mean size of the differences of this order along an axis. It is infinite if there are none."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.abs(np.diff(array, order, axis))
        steps = steps[np.isfinite(steps)]
        return float(steps.mean()) if steps.size else np.inf


def _time_axis(array: np.ndarray, stated: int | None) -> int:
    """Values change far less from one frame to the next than from one joint to the next."""
    if stated is not None:
        if not -array.ndim <= stated < array.ndim:
            raise InputError(f"time_axis={stated} cannot be, as its shape is {array.shape}.")
        return stated
    is_usual_shape = array.ndim < 3 or array.shape[2] in VALUE_COUNTS
    least_length = max(*VALUE_COUNTS, len(array) if is_usual_shape else 0)
    rivals = [axis for axis in range(1, array.ndim) if array.shape[axis] > least_length]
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


def _by_joint(frames: np.ndarray, parameters: AttractorParameters) -> np.ndarray | None:
    """The array as (frame, joint, value), if it can be joints. Flat rows are joints only if a parameter says so."""
    if frames.ndim == 3:
        if frames.shape[2] in VALUE_COUNTS:
            return frames
        return frames.transpose(0, 2, 1) if frames.shape[1] in VALUE_COUNTS else None
    width = frames[0].size
    if parameters.skeleton != "auto":
        per_joint = width / len(SKELETONS[parameters.skeleton].joints)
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
    if count == 4 and stated == parameters.skeleton == "auto" and not _fourth_is_confidence(values):
        return None
    return values[..., :3]


def _could_be_confidence(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return known.size > 0 and known.min() >= 0 and 0 < known.max() <= MAX_CONFIDENCE


def _fourth_is_confidence(values: np.ndarray) -> bool:
    are_quaternions = np.allclose(np.hypot.reduce(values, axis=2), 1, atol=0.01)
    return _could_be_confidence(values[..., 3]) and not are_quaternions


def _third_is_confidence(values: np.ndarray) -> bool:
    """Beside pixels, values from 0 to 1 are confidences. Beside small numbers they are depths, if they move alike."""
    points, third = values[..., :2], values[..., 2]
    if values.shape[1] == 1 or not _could_be_confidence(third):
        return False
    extents = (np.fmax.reduce(points, axis=1) - np.fmin.reduce(points, axis=1)).max(axis=1)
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
