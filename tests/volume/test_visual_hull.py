"""Carving keeps just the voxels that the silhouettes allow."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_topsig.errors import InputError
from gpu_topsig.geometry.rig import camera_ring
from gpu_topsig.volume import visual_hull
from gpu_topsig.volume.lenses import UNSEEN, VISIBILITY, lens_table, pixel_boxes
from gpu_topsig.volume.units_and_axes import in_coordinates
from tests.support.rigs import (
    BARREL,
    BODY,
    VOXEL,
    as_set,
    assert_same,
    box_seen_by,
    carve_with_opencv,
    carved,
    footage_of,
    grid,
    hull_of,
    ring,
    sphere_seen_by,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("distortion", [0 * BARREL, BARREL], ids=["pinhole", "barrel"])
def test_a_sphere_is_contained_and_within_a_tenth_of_its_volume(distortion):
    cameras = [replace(camera, distortion=distortion) for camera in ring(5, (241, 321), 330)]
    centre = (0.7, -0.43, 1.01)
    radius = 0.5
    masks = [[sphere_seen_by(camera, centre, radius)] for camera in cameras]
    found = carved(footage_of(cameras, masks))
    cells = grid((0, -30, 5), (35, 5, 45))
    inside = np.linalg.norm(VOXEL * cells - centre, axis=1) < radius - 0.015  # a pixel's width, that far away
    assert as_set(cells[inside]) <= as_set(found.cells[0])
    assert 1 <= len(found.cells[0]) * VOXEL**3 / (4 / 3 * np.pi * radius**3) <= 1.1


def test_a_box_is_contained_and_within_a_third_of_its_volume():
    cameras = ring(5, (241, 321), 330)
    low = np.array([-0.3, -0.22, 0.02])
    high = np.array([0.3, 0.22, 1.62])
    found = carved(footage_of(cameras, [[box_seen_by(c, low, high)] for c in cameras]))
    assert as_set(grid((-7, -5, 1), (7, 5, 40))) <= as_set(found.cells[0])
    assert 1 <= len(found.cells[0]) * VOXEL**3 / np.prod(high - low) <= 4 / 3


def test_a_person_gives_the_voxels_that_projecting_the_whole_grid_does(masks, figure):
    for frame in (0, 2):
        assert as_set(figure.cells[frame]) == as_set(carve_with_opencv(ring(), [m[frame] for m in masks], BODY, 3))


@settings(max_examples=8)
@given(st.integers(0, 1000), st.booleans(), st.integers(2, 3))
def test_skipping_empty_cubes_loses_no_voxel_of_any_masks(seed, bent, seen_by):
    """Blotchy masks of several sizes, with cameras inside the grid."""
    rng = np.random.default_rng(seed)
    cameras = [camera_ring(3, 0.5, (rows, 70), 60)[index] for index, rows in enumerate((41, 50, 67))]
    shift = np.eye(4)
    shift[:3, 3] = rng.uniform(-0.2, 0.2, 3) + np.array([0, 0, 2.3])
    lens = np.array([0.2, 0.05, 0.004, 0.003, *[0] * 8]) * bent
    cameras = [replace(camera, pose=camera.pose @ shift, distortion=lens) for camera in cameras]
    masks = [(rng.random((2, 14, 14)) < 0.3).repeat(5, 1).repeat(5, 2)[:, : c.shape[0]] for c in cameras]
    footage = footage_of(cameras, masks)
    (hull,) = visual_hull.carve_hulls(footage, np.array([0, 0, -0.7]), voxel=VOXEL, seen_by=seen_by)
    low, high = (-20, -20, -32), (20, 20, 10)
    expected = as_set(carve_with_opencv(cameras, [mask[1] for mask in masks], grid(low, high), seen_by))
    found = hull_of(hull, 1)
    assert expected
    assert as_set(found[((found >= low) & (found <= high)).all(axis=1)]) == expected


def test_a_lens_does_not_fold_far_points_back_into_view():
    camera = replace(ring()[0], distortion=np.array([-0.3, *[0] * 11]))
    aside = np.linalg.solve(camera.pose[:, :3], np.array([1.75, 0, 1]) * 3 - camera.pose[:, 3])
    cell = np.rint(aside / VOXEL).astype(int)[None]
    assert len(carve_with_opencv([camera], [np.ones(camera.shape, bool)], cell, 1)) == 1
    assert pixel_boxes(lens_table([camera]), cell, 1, VOXEL)[0, 0, 0, VISIBILITY] == UNSEEN


def test_a_camera_does_not_carve_what_it_cannot_see(masks, figure):
    cameras = ring()
    cropped = [masks[0][:, :60], *masks[1:]]
    cameras[0] = replace(cameras[0], shape=(60, 161))
    found = carved(footage_of(cameras, cropped))
    assert as_set(figure.cells[0]) <= as_set(found.cells[0])
    assert as_set(found.cells[0]) == as_set(carve_with_opencv(cameras, [m[0] for m in cropped], BODY, 3))


def test_frames_are_carved_alike_in_any_batch(masks, figure, monkeypatch):
    order = np.arange(70) % len(figure)
    footage = footage_of(ring(), [mask[order] for mask in masks])
    assert_same(carved(footage), figure[order])
    carve_together = visual_hull._carve_together

    def with_room_for_few_frames(part, *others):
        return carve_together(part, *others) if len(part) < 20 else None

    monkeypatch.setattr(visual_hull, "_carve_together", with_room_for_few_frames)
    assert_same(carved(footage), figure[order])


def test_sizes_past_the_limits_are_refused(masks, monkeypatch):
    with pytest.raises(InputError, match="Check units"):
        carved(footage_of([in_coordinates(c, np.eye(3) / 1000) for c in ring()], masks), units="m")
    monkeypatch.setattr(visual_hull, "MAX_CUBES", 50)
    with pytest.raises(InputError, match="Frame 0 leaves more than"):
        carved(footage_of(ring(), masks))
