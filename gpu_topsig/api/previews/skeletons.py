"""A clip's skeleton, and some of the series that are made from it."""

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers import clips
from gpu_topsig.attractor.series import motion_to_series, on_principal_axes, up_direction
from gpu_topsig.plots.preview import Curve, Panel, Row, Skeleton
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.video.survey import spread_out


def show_files(panel: Panel, files: Files, parameters: AttractorParameters, count: int) -> None:
    """One clip."""
    motion = clips.decode(files, parameters)
    if motion.has_joints and motion.seen.any():
        numbers = spread_out(np.flatnonzero(motion.seen.any(axis=1)).tolist(), count)
        poses = _upright_poses(motion, numbers)
        reach = 1.1 * np.nanmax(np.abs(poses)) or 1
        tiles = [Skeleton(pose, motion.parents, reach) for pose in poses]
        panel.rows.append(Row("skeleton", tiles, list(map(str, numbers))))
    series = motion_to_series(motion, parameters)
    chosen = spread_out(range(len(series.names)), count)
    panel.rows.append(Row("series", [Curve(series.values[i]) for i in chosen], [series.names[i] for i in chosen]))
    panel.remark = f"frames {len(motion.positions)}, joints {len(motion.joints)}, series {len(series.names)}"


def _upright_poses(motion: Motion, numbers: list[int]) -> np.ndarray:
    """(frame, joint, 2): across and up, each frame centred, and seen from where the poses are widest."""
    poses = motion.positions[numbers]
    poses = poses - np.nanmean(poses, axis=1, keepdims=True)
    if poses.shape[2] == 2:
        return poses * (1, -1)  # a picture's rows run downwards
    known = np.nan_to_num(poses)
    up = up_direction(known, motion.up)
    up = up * np.sign(up[np.abs(up).argmax()])
    return np.where(motion.seen[numbers, :, None], on_principal_axes(known, up)[:, :, :2], np.nan)
