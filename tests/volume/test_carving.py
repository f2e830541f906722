from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_topsig.backend.devices import CPU, Device, choose_device
from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import Footage
from gpu_topsig.geometry.rig import camera_ring
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.volume.arrays import carve
from gpu_topsig.volume.carving import hull as carving
from gpu_topsig.volume.carving.footprints import CHILD_OFFSETS, SEEN, UNSEEN, footprints
from gpu_topsig.volume.carving.subject import carve_subject
from gpu_topsig.volume.carving.world import UP_AXES
from gpu_topsig.volume.filtrations import filter_solids
from tests.support.rigs import VOXEL, as_set, box_seen_by, carve_with_opencv, filmed, grid, rally, ring, sphere_seen_by

BARREL = np.array([-0.3, 0.08, 0.002, -0.003, 0.01, 0.02, 0, 0, 0.001, 0, -0.001, 0])
BODY = grid((-20, -28, -4), (26, 28, 54))


@pytest.fixture(scope="module")
def bodies():
    return rally()[0][20:44:6]


@pytest.fixture(scope="module")
def masks(bodies):
    return filmed(ring(), bodies)


@pytest.fixture(scope="module")
def figure(masks):
    return carve_subject(Footage.of_masks(ring(), masks))


def frames_of(voxels):
    return [as_set(cells) for cells in voxels.cells]


def hull_of(hull, frame):
    cube, child = np.nonzero(hull.words >> np.uint64(frame) & np.uint64(1))
    return as_set(hull.corners[cube] + CHILD_OFFSETS[child])


@pytest.mark.parametrize("distortion", [0 * BARREL, BARREL], ids=["pinhole", "barrel"])
def test_a_sphere_is_contained_and_within_a_tenth_of_its_volume(distortion):
    cameras = [replace(camera, distortion=distortion) for camera in ring(5, (241, 321), 330)]
    centre, radius = (0.7, -0.43, 1.01), 0.5
    found = carve_subject(Footage.of_masks(cameras, [[sphere_seen_by(c, centre, radius)] for c in cameras]))
    cells = grid((0, -30, 5), (35, 5, 45))
    inside = np.linalg.norm(VOXEL * cells - centre, axis=1) < radius - 0.015  # a pixel's width, that far away
    assert as_set(cells[inside]) <= as_set(found.cells[0])
    assert 1 <= len(found.cells[0]) * VOXEL**3 / (4 / 3 * np.pi * radius**3) <= 1.1


def test_a_box_is_contained_and_within_a_third_of_its_volume():
    cameras, low, high = ring(5, (241, 321), 330), np.array([-0.3, -0.22, 0.02]), np.array([0.3, 0.22, 1.62])
    found = carve_subject(Footage.of_masks(cameras, [[box_seen_by(c, low, high)] for c in cameras]))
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
    (hull,) = carving.carve_hulls(Footage.of_masks(cameras, masks), np.array([0, 0, -0.7]), VOXEL, seen_by)
    cells = grid((-20, -20, -32), (20, 20, 10))
    expected = as_set(carve_with_opencv(cameras, [mask[1] for mask in masks], cells, seen_by))
    assert expected
    assert hull_of(hull, 1) & as_set(cells) == expected


def test_a_lens_does_not_fold_far_points_back_into_view():
    camera = replace(ring()[0], distortion=np.array([-0.3, *[0] * 11]))
    aside = np.linalg.solve(camera.pose[:, :3], np.array([1.75, 0, 1]) * 3 - camera.pose[:, 3])
    cell = np.rint(aside / VOXEL).astype(int)[None]
    assert len(carve_with_opencv([camera], [np.ones(camera.shape, bool)], cell, 1)) == 1
    assert footprints([camera], cell, 1, VOXEL)[0, 0, 0, SEEN] == UNSEEN


def test_a_camera_does_not_carve_what_it_cannot_see(masks, figure):
    cameras, cropped = ring(), [masks[0][:, :60], *masks[1:]]
    cameras[0] = replace(cameras[0], shape=(60, 161))
    found = carve_subject(Footage.of_masks(cameras, cropped))
    assert as_set(figure.cells[0]) <= as_set(found.cells[0])
    assert as_set(found.cells[0]) == as_set(carve_with_opencv(cameras, [m[0] for m in cropped], BODY, 3))


def test_a_larger_piece_that_fewer_cameras_see_is_not_the_subject(bodies):
    cameras = ring(4)
    cameras[1::2] = ring(4, shape=(121, 61))[1::2]
    ball = [*[*0.4 * cameras[0].centre[:2], 1] * 2, 0.5]
    masks = filmed(cameras, [np.vstack([bodies[0], ball])])
    footage = Footage.of_masks(cameras, masks)
    expected = as_set(carve_with_opencv(cameras, [mask[0] for mask in masks], BODY, 4))
    found = as_set(carve_subject(footage).cells[0])
    assert len(hull_of(next(carving.carve_hulls(footage, np.array([0, 0, 1]), VOXEL)), 0)) > 3 * len(found)
    assert expected <= found <= as_set(BODY)


def test_specks_change_nothing(masks, figure):
    speckled = [mask.copy() for mask in masks]
    for mask in speckled:
        mask[:, 5:115:9, :20:4] = mask[:, 0, -1] = mask[:, -1, -1] = True
    assert frames_of(carve_subject(Footage.of_masks(ring(), speckled))) == frames_of(figure)


def test_frames_are_carved_alike_in_any_batch(masks, figure, monkeypatch):
    order = np.arange(70) % len(figure)
    footage = Footage.of_masks(ring(), [mask[order] for mask in masks])
    expected = [frames_of(figure)[frame] for frame in order]
    assert frames_of(carve_subject(footage)) == expected
    descend = carving._descend
    monkeypatch.setattr(carving, "_descend", lambda part, *rest: descend(part, *rest) if len(part) < 20 else None)
    assert frames_of(carve_subject(footage)) == expected


@pytest.mark.parametrize(
    ("up", "metres", "hand"), [("y", 0.001, 1), ("-y", 0.01, 1), ("x", 1, 1), ("-z", 1, 1), ("z", 1, -1), ("y", 1, -1)]
)
def test_units_and_axes_are_inferred_and_nothing_is_mirrored(masks, figure, up, metres, hand):
    to_standard = np.diag([1, hand, 1]) @ UP_AXES[up] * metres
    cameras = [replace(c.in_frame(to_standard), pose=hand * c.in_frame(to_standard).pose) for c in ring()]
    assert frames_of(carve_subject(Footage.of_masks(cameras, masks))) == frames_of(figure)


def test_doubtful_units_and_axes_must_be_stated(masks, figure):
    inches = Footage.of_masks([camera.in_frame(0.0254 * np.eye(3)) for camera in ring()], masks)
    with pytest.raises(InputError, match=r"units long.*set units"):
        carve_subject(inches)
    assert frames_of(carve_subject(inches, units="in")) == frames_of(figure)
    quarter = np.array([[0, 1, 0], [-1, 0, 160], [0, 0, 1]])
    turned = [replace(c, pose=quarter @ c.projection, intrinsics=np.eye(3), shape=c.shape[::-1]) for c in ring()]
    sideways = Footage.of_masks(turned, [np.rot90(mask, axes=(1, 2)) for mask in masks])
    with pytest.raises(InputError, match="Set up"):
        carve_subject(sideways)
    assert frames_of(carve_subject(sideways, up="z")) == frames_of(figure)


def test_a_wrong_calibration_is_named(masks):
    cameras = ring()
    cameras[3] = replace(cameras[3], pose=cameras[3].pose + np.outer([1.5, 0, 0], [0, 0, 0, 1]))
    with pytest.raises(InputError, match=r"leaves nothing\. The cameras agree without camera4: its calibration"):
        carve_subject(Footage.of_masks(cameras, masks))


def test_a_blank_camera_is_named(masks):
    with pytest.raises(InputError, match=r"without camera1.*blank"):
        carve_subject(Footage.of_masks(ring(), [masks[0] & False, *masks[1:]]))


def test_calibrations_that_all_disagree_are_refused(masks):
    inverted = [replace(c, pose=np.column_stack([c.pose[:, :3].T, c.centre])) for c in ring()]
    for units, up in (("auto", "auto"), ("m", "z")):
        with pytest.raises(InputError, match="calibrations"):
            carve_subject(Footage.of_masks(inverted, masks), units=units, up=up)
    with pytest.raises(InputError, match="every camera in one place"):
        carve_subject(Footage.of_masks(ring()[:1] * 5, masks))


def test_sizes_past_the_limits_are_refused(masks, monkeypatch):
    with pytest.raises(InputError, match="Check units"):
        carve_subject(Footage.of_masks([c.in_frame(np.eye(3) / 1000) for c in ring()], masks), units="m")
    monkeypatch.setattr(carving, "MAX_CUBES", 50)
    with pytest.raises(InputError, match="Frame 0 leaves more than"):
        carve_subject(Footage.of_masks(ring(), masks))


def test_the_dancer_is_a_standing_figure(real_data):
    dancer = carve(real_data / "dancer", device="cpu")
    heights = [np.ptp(dancer.points(frame)[:, 2]) + VOXEL for frame in range(60)]
    assert 1500 < dancer.cells.lengths.min() <= dancer.cells.lengths.max() < 1800
    assert 1.6 <= np.median(heights) <= 1.8


def test_the_kernels_compile_for_a_gpu(masks, monkeypatch):
    pytest.importorskip("cupy")
    from tests.backend.test_cuda_build import compile_for_hopper, cuda_source

    seen, launch = {}, Device.launch

    def record(device, kernel, jobs, lanes, *arrays):
        seen[kernel.__name__] = kernel, [array.dtype for array in arrays]
        launch(device, kernel, jobs, lanes, *arrays)

    monkeypatch.setattr(Device, "launch", record)
    filter_solids(pack([carve_subject(Footage.of_masks(ring(), masks)).stack()], CPU), PLANES)
    for name in ("carve_cubes", "count_cells"):
        assert name.encode() in compile_for_hopper(cuda_source(*seen[name]))


@pytest.mark.gpu
def test_a_gpu_gives_the_same_voxels_and_vectors():
    cameras, gpu = [replace(camera, distortion=BARREL / 10) for camera in ring()], choose_device("gpu")
    footage = Footage.of_masks(cameras, filmed(cameras, rally(["forehand", "backhand"])[0]))
    expected, found = carve_subject(footage), carve_subject(footage, device=gpu)
    np.testing.assert_array_equal(found.cells.offsets, expected.cells.offsets)
    np.testing.assert_array_equal(found.cells.values, expected.cells.values)
    stacks = [found.stack(), found[:20].stack(90), np.zeros((1, 1, 1), bool)]
    for ours, theirs in zip(*(filter_solids(pack(stacks, device), PLANES) for device in (gpu, CPU)), strict=True):
        np.testing.assert_array_equal(ours.values, theirs.values)
        np.testing.assert_array_equal(ours.offsets, theirs.offsets)
