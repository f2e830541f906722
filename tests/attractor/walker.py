"""A walker whose true poses are known."""

import numpy as np

from gpu_topsig.attractor.motion import Motion

PARTS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
NAMES = tuple(f"{side}_{part}" for side in ("left", "right") for part in PARTS)
FRAMES = np.arange(90)


def walker(arms_out=False):
    """(frame, joint, [forward, down, left]) in metres, on the spot. A stride takes 33 frames."""
    joints = []
    for side in (1, -1):
        swing = side * np.sin(2 * np.pi * FRAMES / 33)
        bend = 0.35 * (1 + side * np.cos(2 * np.pi * FRAMES / 33))
        arm = (0, -0.5, 0.19 * side), 0.28, (-0.35 * swing, 0.3 - 0.5 * swing)
        leg = (0, 0, 0.1 * side), 0.43, (0.42 * swing, 0.42 * swing - bend)
        for start, length, angles in (arm, leg):
            joints.append(np.tile(start, (len(FRAMES), 1)))
            for angle in angles:
                along = np.column_stack([np.sin(angle), np.cos(angle), 0 * angle])
                joints.append(joints[-1] + length * (np.array([0, 0, side]) if arms_out and length < 0.3 else along))
    return np.stack(joints, axis=1)


BODY = walker()
SIDE_VIEW = 100 * BODY[..., :2] + FRAMES[:, None, None] * [4, 0]


def motion(positions):
    return Motion(positions, NAMES, (-1,) * len(NAMES), rate=30)
