import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gpu_topsig.attractor.arrays import clip_series
from gpu_topsig.attractor.readers.rigs import up_axis
from tests.attractor.readers.samples import BVH, read
from tests.support import clips


@pytest.mark.parametrize(
    "text", [BVH, "\ufeff" + BVH.replace("\n", "\r\n"), BVH.replace("\n", "\r"), BVH.replace("Frames: 2", "Frames:\t1")]
)
def test_bvh_known_by_hand(tmp_path, text):
    clip = read(tmp_path, "a.bvh", text)
    assert (clip.joints, clip.parents, clip.rate) == (("Hips", "Left Arm", "Left Arm_end"), (-1, 0, 1), 120)
    expected = [[[0, 0, 0], [1, 0, 0], [1, 2, 0]], [[10, 20, 30], [10, 23, 30], [10, 21, 30]]]
    np.testing.assert_allclose(clip.positions, expected, atol=1e-12)


def turned(text, at_rest=(0, 0, 0), world=(0, 0, 0)):
    """The same file with its bones turned `at_rest`, which the root's channels undo, and then its `world` turned."""
    rest, whole = (Rotation.from_euler("xyz", angles, degrees=True) for angles in (at_rest, world))
    hierarchy, motion = text.split("MOTION\n")
    hierarchy = re.sub(
        "OFFSET (.*)", lambda match: "OFFSET {} {} {}".format(*rest.apply(np.array(match[1].split(), float))), hierarchy
    )
    *header, numbers = motion.split("\n", 2)
    frames = np.loadtxt(numbers.splitlines())
    frames[:, :3] = whole.apply(frames[:, :3])
    for start in range(3, frames.shape[1], 3):
        own = Rotation.from_euler("ZXY", frames[:, start : start + 3], degrees=True)
        new = (whole if start == 3 else rest) * own * rest.inv()
        frames[:, start : start + 3] = new.as_euler("ZXY", degrees=True)
    return f"{hierarchy}MOTION\n" + clips.rows(*zip(header), *frames, delimiter=" ")


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("at_rest", [(0, 0, 0), (0, 0, 90), (90, 0, 0)])
@pytest.mark.parametrize(("world", "up"), [((0, 0, 0), "y"), ((90, 0, 0), "z"), ((0, 0, -90), "x")])
def test_up_is_found_from_the_posed_frames(tmp_path, at_rest, world, up):
    clip = read(tmp_path, "a.bvh", turned(clips.bvh(), at_rest, world))
    assert clip.up == up
    np.testing.assert_allclose(clip_series(clip), clip_series(clips.motion()), atol=1e-4)


def test_someone_who_lies_on_the_floor_does_not_turn_it():
    lying = clips.motion("nod").positions[..., [0, 2, 1]] * [1, 0.1, 1] - [0, 0, 90]
    lying[..., 1] -= lying[..., 1].min(axis=1, keepdims=True)
    assert up_axis(lying, at_rest=clips.motion().positions[0]) == "y"


def test_up_can_be_stated():
    wrong = replace(clips.motion(), up="z")
    assert clip_series(wrong, up="y").equals(clip_series(clips.motion()))
    assert not clip_series(wrong).equals(clip_series(clips.motion()))
