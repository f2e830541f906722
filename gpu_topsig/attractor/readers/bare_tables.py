"""Tables of numbers with no header. A row is a frame or one joint in a frame, and may start with the frame's number."""

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers.bare_arrays import CLEARLY, VALUE_COUNTS, from_array, from_frames, mean_step
from gpu_topsig.attractor.readers.long_tables import rows_in_each_frame
from gpu_topsig.attractor.readers.markers import FRAME_NUMBERS, with_skipped_frames
from gpu_topsig.attractor.skeletons import SKELETONS
from gpu_topsig.errors import InputError

JOINT_COUNTS = range(10, 137)  # that a table may be found to have
SAMPLED_ROWS = 5000


def from_bare_table(values: np.ndarray, parameters: AttractorParameters, prefers_joints: bool) -> Motion:
    """The clip in these rows. A first column is taken for frame numbers only where joints are expected."""
    if values.size == 0:
        return from_array(values, parameters)
    stated = len(SKELETONS[parameters.skeleton].joints) if parameters.skeleton != "auto" else None
    filled = values[~np.isnan(values).all(axis=1)]
    by_joint = _after_frame_numbers(filled)
    if by_joint is None and values.shape[1] in VALUE_COUNTS:
        joints = stated or _rows_until_repeat(filled[:SAMPLED_ROWS, :3])
        is_chance = not (stated or prefers_joints) and joints and (len(filled) % joints or values.shape[1] < 3)
        by_joint = None if is_chance else _in_frames_of(filled, joints)
    if by_joint is not None:
        return from_frames(by_joint, parameters)
    if (stated or prefers_joints) and _are_frame_numbers(filled[:, 0]):
        is_last_of_its_frame = np.append(np.diff(filled[:, 0]) > 0, True)  # a sensor may report a frame twice
        kept = filled[is_last_of_its_frame]
        return from_frames(with_skipped_frames(kept[:, 1:], kept[:, 0], FRAME_NUMBERS), parameters)
    return from_array(values, parameters)


def _are_frame_numbers(column: np.ndarray) -> bool:
    rises = len(column) > 1 and (np.diff(column) >= 0).all() and column[-1] > column[0]
    return bool(rises and (column == np.round(column)).all())


def _after_frame_numbers(values: np.ndarray) -> np.ndarray | None:
    """(frame, joint, value), if each row has its frame's number, then perhaps its joint's, and then one point."""
    joints = rows_in_each_frame(values[:, 0]) if _are_frame_numbers(values[:, 0]) else None
    if not joints or joints not in JOINT_COUNTS or values.shape[1] < 3:
        return None
    by_joint = values[:, 1:].reshape(-1, joints, values.shape[1] - 1)
    if (np.diff(by_joint[..., 0]) == 1).all():
        by_joint = by_joint[..., 1:]
    if by_joint.shape[2] not in VALUE_COUNTS:
        return None
    frames = with_skipped_frames(by_joint.reshape(len(by_joint), -1), values[::joints, 0], FRAME_NUMBERS)
    return frames.reshape(len(frames), *by_joint.shape[1:])


def _in_frames_of(values: np.ndarray, joints: int | None) -> np.ndarray | None:
    if joints and len(values) % joints:
        raise InputError(f"Its {len(values):,} rows are not a whole number of frames of {joints} joints.")
    return values.reshape(-1, joints, values.shape[1]) if joints else None


def _rows_until_repeat(points: np.ndarray) -> int | None:
    """After how many rows the same joint comes again, if that is clear. A row is then far more like that one.

    A periodic series repeats too, but goes smoothly from row to row, whereas a list of joints jumps about.
    """
    step = mean_step(points)
    if mean_step(points, order=2) <= step:
        return None
    counts = [count for count in JOINT_COUNTS if 2 * count <= len(points)]
    changes = {count: mean_step(np.stack([points[:-count], points[count:]])) for count in counts}
    best = min(changes, key=changes.__getitem__, default=None)
    return best if best and CLEARLY * changes[best] < step else None
