"""Units and the up axis are inferred where there is no doubt."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gpu_topsig.errors import InputError
from gpu_topsig.volume.parameters import Up
from gpu_topsig.volume.units_and_axes import UP_AXES, in_coordinates, upright_footage
from tests.support.rigs import carved, filmed, footage_of, frames_of, ring


@pytest.mark.parametrize(
    ("up", "metres", "hand"), [("y", 0.001, 1), ("-y", 0.01, 1), ("x", 1, 1), ("-z", 1, 1), ("z", 1, -1), ("y", 1, -1)]
)
def test_units_and_axes_are_inferred_and_nothing_is_mirrored(masks, figure, up, metres, hand):
    to_standard = np.diag([1, hand, 1]) @ UP_AXES[up] * metres
    cameras = [in_coordinates(camera, to_standard) for camera in ring()]
    cameras = [replace(camera, pose=hand * camera.pose) for camera in cameras]
    assert frames_of(carved(footage_of(cameras, masks))) == frames_of(figure)


def test_doubtful_units_and_axes_must_be_stated(masks, figure):
    inches = footage_of([in_coordinates(camera, 0.0254 * np.eye(3)) for camera in ring()], masks)
    with pytest.raises(InputError, match=r"units long.*set units"):
        carved(inches)
    assert frames_of(carved(inches, units="in")) == frames_of(figure)
    quarter = np.array([[0, 1, 0], [-1, 0, 160], [0, 0, 1]])
    turned = [replace(c, pose=quarter @ c.projection, intrinsics=np.eye(3), shape=c.shape[::-1]) for c in ring()]
    sideways = footage_of(turned, [np.rot90(mask, axes=(1, 2)) for mask in masks])
    with pytest.raises(InputError, match="Set up"):
        carved(sideways)
    assert frames_of(carved(sideways, up="z")) == frames_of(figure)


def test_every_up_axis_has_its_matrix():
    assert get_args(Up) == ("auto", *UP_AXES)


def in_world_of_first(cameras):
    world = np.linalg.inv(np.vstack([cameras[0].pose, (0, 0, 0, 1)]))
    return [replace(camera, pose=camera.pose @ world) for camera in cameras]


@pytest.mark.parametrize("up", ["auto", "-y"])
def test_a_world_that_is_a_camera_looking_down_is_levelled(masks, up):
    upright, _ = upright_footage(footage_of(in_world_of_first(ring()), masks), "auto", up)
    for found, true in zip(upright.cameras, ring(), strict=True):
        np.testing.assert_allclose(found.pose[:, 2], true.pose[:, 2], atol=1e-9)  # the vertical, as each camera sees it


def test_cameras_that_face_each_other_cannot_level_their_world(bodies):
    footage = footage_of(in_world_of_first(ring(2)), filmed(ring(2), bodies))
    with pytest.raises(InputError, match="world is one camera's own"):
        upright_footage(footage, "m", "auto")


def test_cameras_that_are_far_from_level_cannot_level_their_world(masks):
    rolls = Rotation.from_euler("z", [[20], [-20], [0], [20], [-20]], degrees=True).as_matrix()
    rolled = [replace(camera, pose=roll @ camera.pose) for camera, roll in zip(ring(), rolls, strict=True)]
    with pytest.raises(InputError, match="too far from level"):
        upright_footage(footage_of(in_world_of_first(rolled), masks), "m", "auto")
