"""python -m benchmarks.tennis BVH_FOLDER RECORDINGS

Renders Tennis-MoCap into five cameras, as input for `--method volume`. The motion is real, and the silhouettes are not.
"""

import shutil
from pathlib import Path

import numpy as np
import typer

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.clips import read_motion
from gpu_topsig.geometry.rig import RATE, camera_ring, write_recording
from gpu_topsig.volume.units_and_axes import UP_AXES

CAMERAS = camera_ring(5, radius=6, shape=(360, 480), focal=420)
# In metres, the radius of the bone that ends at each joint.
RADII = {
    "Chest": 0.13,
    "Neck": 0.12,
    "Head": 0.05,
    "Head_end": 0.085,
    "Collar": 0.05,
    "Shoulder": 0.06,
    "Elbow": 0.05,
    "Wrist": 0.04,
    "Wrist_end": 0.035,
    "Hip": 0.09,
    "Knee": 0.075,
    "Ankle": 0.055,
    "Ankle_end": 0.04,
}


def bodies(motion: Motion, turn_round: bool) -> np.ndarray:
    """Capsules (frame, bone, 7) at the cameras' rate, in metres with z up. The net lies along x."""
    stride = round((motion.rate or RATE) / RATE)
    joints = motion.positions[::stride] @ np.transpose(UP_AXES["y"]) / 100  # from centimetres with y up
    leftward = joints[:, motion.joints.index("LeftHip")] - joints[:, motion.joints.index("RightHip")]
    if turn_round and leftward[:, 1].mean() < 0:
        joints *= (-1, -1, 1)
    radii = [RADII[name.removeprefix("Left").removeprefix("Right")] for name in motion.joints[1:]]
    widths = np.broadcast_to(np.array(radii)[:, None], (len(joints), len(radii), 1))
    starts = joints[:, list(motion.parents[1:])]
    ends = joints[:, 1:]
    return np.concatenate([starts, ends, widths], axis=2)


def main(source: Path, recordings: Path, turn_round: bool = True) -> None:
    """One recording was played towards the other end of the room. It is turned to face the net, unless told not to."""
    recordings.mkdir(parents=True)
    for path in sorted(source.glob("*.bvh")):
        write_recording(recordings / path.stem, CAMERAS, list(bodies(read_motion(path), turn_round)))
        print(path.stem, flush=True)
    shutil.copyfile(source / "labels.csv", recordings / "labels.csv")


if __name__ == "__main__":
    typer.run(main)
