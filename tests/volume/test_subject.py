"""The subject is picked out of the hull, and cameras that disagree are named."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.volume import visual_hull
from gpu_topsig.volume.arrays import carve
from tests.support.rigs import (
    BODY,
    VOXEL,
    as_set,
    carve_with_opencv,
    carved,
    filmed,
    footage_of,
    frames_of,
    hull_of,
    ring,
)


def test_a_larger_piece_that_fewer_cameras_see_is_not_the_subject(bodies):
    cameras = ring(4)
    cameras[1::2] = ring(4, shape=(121, 61))[1::2]
    x, y, _ = 0.4 * cameras[0].centre
    ball = [x, y, 1, x, y, 1, 0.5]
    masks = filmed(cameras, [np.vstack([bodies[0], ball])])
    footage = footage_of(cameras, masks)
    expected = as_set(carve_with_opencv(cameras, [mask[0] for mask in masks], BODY, 4))
    found = as_set(carved(footage).cells[0])
    (hull,) = visual_hull.carve_hulls(footage, np.array([0, 0, 1]), voxel=VOXEL)
    assert len(hull_of(hull, 0)) > 3 * len(found)
    assert expected <= found
    assert all(BODY[0] <= np.min([*found], axis=0))
    assert all(np.max([*found], axis=0) <= BODY[-1])


def test_specks_change_nothing(masks, figure):
    speckled = [mask.copy() for mask in masks]
    for mask in speckled:
        mask[:, 5:115:9, :20:4] = mask[:, 0, -1] = mask[:, -1, -1] = True
    assert frames_of(carved(footage_of(ring(), speckled))) == frames_of(figure)


def test_a_wrong_calibration_is_named(masks):
    cameras = ring()
    cameras[3] = replace(cameras[3], pose=cameras[3].pose + np.outer([1.5, 0, 0], [0, 0, 0, 1]))
    with pytest.raises(InputError, match=r"leaves nothing\. The cameras agree without camera4: its calibration"):
        carved(footage_of(cameras, masks))


def test_a_blank_camera_is_named(masks):
    with pytest.raises(InputError, match=r"without camera1.*blank"):
        carved(footage_of(ring(), [masks[0] & False, *masks[1:]]))


def test_calibrations_that_all_disagree_are_refused(masks):
    inverted = [replace(c, pose=np.column_stack([c.pose[:, :3].T, c.centre])) for c in ring()]
    for units, up in (("auto", "auto"), ("m", "z")):
        with pytest.raises(InputError, match="calibrations"):
            carved(footage_of(inverted, masks), units=units, up=up)
    with pytest.raises(InputError, match="every camera in one place"):
        carved(footage_of(ring()[:1] * 5, masks))


def test_the_dancer_is_a_standing_figure(real_data):
    dancer = carve(real_data / "dancer", device="cpu")
    heights = [np.ptp(dancer.points(frame)[:, 2]) + VOXEL for frame in range(60)]
    assert 1500 < dancer.cells.lengths.min() <= dancer.cells.lengths.max() < 1800
    assert 1.6 <= np.median(heights) <= 1.8


def test_cameras_that_are_always_blank_are_listed(masks):
    blank = [np.zeros_like(mask) for mask in masks[1:3]]
    with pytest.raises(EmptySequenceError, match=r"Always blank: camera2, camera3\."):
        carved(footage_of(ring()[:3], [masks[0], *blank]))
