"""A skeleton's bones, as the formats that store angles describe them."""

from dataclasses import dataclass, field

import numpy as np

from gpu_topsig.attractor.kinematics import joint_positions, world_rotations
from gpu_topsig.attractor.motion import AXES, NO_PARENT, Motion
from gpu_topsig.attractor.readers.upright import up_axis

TRANSLATION = "t"
ROTATION = "r"


@dataclass
class Bone:
    """One bone. A skeleton is a list of them, in which parents come before their children."""

    name: str
    parent: int = NO_PARENT
    offset: np.ndarray = field(default_factory=lambda: np.zeros(3))  # from its parent, at rest
    channels: list[str] = field(default_factory=list)  # each a kind and an axis, such as "tx" or "rz"
    basis: np.ndarray = field(default_factory=lambda: np.eye(3))  # the axes that it turns about

    def channels_of(self, kind: str) -> list[int]:
        """The indices of its `TRANSLATION` or `ROTATION` channels."""
        return [index for index, channel in enumerate(self.channels) if channel[0] == kind]

    def axes_of(self, indices: list[int]) -> str:
        """The axes of these channels, such as "zxy"."""
        return "".join(self.channels[index][1] for index in indices)

    def offsets(self, values: np.ndarray) -> np.ndarray:
        """Its offset in each frame of `values` (frame, channel). A translation takes the place of the fixed value."""
        translations = self.channels_of(TRANSLATION)
        if not translations:
            return self.offset
        axis_numbers = [AXES.index(axis) for axis in self.axes_of(translations)]
        offsets = np.tile(self.offset, (len(values), 1))
        offsets[:, axis_numbers] = values[:, translations]
        return offsets


def bone_rotations(
    bones: list[Bone], values: list[np.ndarray], *, in_radians: bool, first_turn_acts_first: bool
) -> np.ndarray:
    """The bones' rotations in the world (bone, frame, 3, 3), from each one's values (frame, channel)."""
    axes = []
    angles = []
    for bone, own_values in zip(bones, values, strict=True):
        turns = bone.channels_of(ROTATION)
        if first_turn_acts_first:  # in a product of matrices, the last acts first
            turns.reverse()
        axes.append(bone.axes_of(turns))
        angles.append(own_values.T[turns])
    all_angles = np.concatenate(angles)
    return world_rotations(
        parents=[bone.parent for bone in bones],
        axes=axes,
        radians=all_angles if in_radians else np.radians(all_angles),
        bases=[bone.basis for bone in bones],
    )


def skeleton_motion(
    bones: list[Bone], offsets: list[np.ndarray], frames: int, *, rate: float | None, metres: float | None = None
) -> Motion:
    """The clip in which the bones have these offsets from their parents, along the world's axes."""
    parents = tuple(bone.parent for bone in bones)
    at_rest = joint_positions(parents, [bone.offset for bone in bones], frames=1)[0]
    positions = joint_positions(parents, offsets, frames)
    return Motion(
        positions=positions,
        joints=tuple(bone.name for bone in bones),
        parents=parents,
        rate=rate,
        metres=metres,
        up=up_axis(positions, at_rest),
    )
