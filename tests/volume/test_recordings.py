"""Recordings as people save them."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import Footage
from gpu_topsig.geometry.rig import write_recording
from gpu_topsig.geometry.walkers import write_frames
from gpu_topsig.volume.arrays import carve, movements
from gpu_topsig.volume.carving.subject import carve_subject
from gpu_topsig.volume.readers import recordings
from gpu_topsig.volume.readers.calibrations import read_camera
from tests.support.rigs import as_set, filmed, rally, ring, sphere_seen_by

BODIES = rally()[0][20:44:4]
CAMERA = ring()[0]


@pytest.fixture(scope="module")
def figure():
    return carve_subject(Footage.of_masks(ring(3), filmed(ring(3), BODIES)))


@pytest.fixture
def folder(tmp_path):
    write_recording(tmp_path / "take", ring(3), BODIES)
    return tmp_path / "take"


def assert_same(found, expected):
    assert [as_set(cells) for cells in found.cells] == [as_set(cells) for cells in expected.cells]


def write_opencv(path, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in values.items():
        storage.write(key, value)
    storage.release()


def write_video(path, frames):
    av = pytest.importorskip("av")
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25, width=frames.shape[2], height=frames.shape[1], pix_fmt="bgr0")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode())


def test_masks_and_matrices_are_read_among_clutter(folder, figure):
    for name in ("README.txt", "camera1/notes.txt", "camera1/._001.png", "camera2/.DS_Store"):
        (folder / name).write_text("Filmed on 3 May")
    (folder / "preview.mp4").touch()
    (folder / "results").mkdir()
    np.save(folder / "camera1" / "corners.npy", np.zeros(4))
    assert_same(carve(folder), figure)
    assert [source.id for source in recordings.find(str(folder.parent))] == ["take"]


def test_cameras_are_joined_by_frame_number(folder, figure):
    (folder / "camera1/002.png").unlink()
    (folder / "camera3/005.png").unlink()
    for path in (folder / "camera2").glob("*.png"):
        path.rename(path.with_name(f"cam2_{int(path.stem)}.png"))
    found = carve(folder)
    assert found.numbers.tolist() == [1, 3, 4, 6]
    assert_same(found, figure[np.array([0, 2, 3, 5])])


def test_cameras_with_no_frame_in_common_are_described(folder):
    for path in (folder / "camera2").glob("*.png"):
        path.rename(path.with_name(f"1{path.name}"))
    with pytest.raises(InputError, match=r"no frame number in common: camera1 has 6, from 1 to 6; camera2 .* 1001"):
        carve(folder)


def test_a_camera_that_lacks_something_is_named(folder):
    (folder / "camera2/projection.txt").write_text("1 2 3")
    with pytest.raises(InputError, match=r"camera2 has no calibration.*projection.txt has 3 numbers"):
        carve(folder)
    (folder / "camera2/projection.txt").unlink()
    with pytest.raises(InputError, match="camera2 has no calibration"):
        carve(folder)
    (folder / "camera2").rename(folder / "overhead")
    with pytest.raises(InputError, match="overhead has no calibration"):
        carve(folder)
    shutil.rmtree(folder / "overhead")
    shutil.rmtree(folder / "camera3")
    with pytest.raises(InputError, match="at least two cameras"):
        carve(folder)


def test_dark_figures_need_invert(folder, figure):
    for camera, masks in zip(ring(3), filmed(ring(3), BODIES), strict=True):
        write_frames(folder / camera.name, ~masks)
    with pytest.raises(InputError, match="invert=true"):
        carve(folder)
    assert_same(carve(folder, invert=True), figure)


@pytest.mark.parametrize("background", ["background.avi", "background.png"])
def test_videos_are_carved_against_their_backgrounds(folder, figure, background):
    scene = np.random.default_rng(0).integers(60, 90, (*CAMERA.shape, 3), np.uint8)
    for camera, masks in zip(ring(3), filmed(ring(3), BODIES), strict=True):
        for path in (folder / camera.name).glob("*.png"):
            path.unlink()
        write_video(folder / camera.name / "take.avi", np.where(masks[..., None], np.uint8([30, 200, 240]), scene))
        if background.endswith("avi"):
            write_video(folder / camera.name / background, np.array([scene] * 3))
        else:
            cv2.imwrite(str(folder / camera.name / background), scene)
    for found, expected in zip(carve(folder).cells, figure.cells, strict=True):
        assert len(as_set(found) & as_set(expected)) > 0.85 * len(as_set(found) | as_set(expected))


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencv_files_are_read_with_their_distortion(tmp_path, suffix):
    cameras = [replace(camera, distortion=np.array([-0.35, 0.1, 0.002, 0.001, *[0] * 8])) for camera in ring(3)]
    masks = [[sphere_seen_by(camera, (1.1, 0.9, 1), 0.4)] for camera in cameras]
    for camera, frames in zip(cameras, masks, strict=True):
        write_frames(place := tmp_path / camera.name, frames)
        lens = {"camera_matrix": camera.intrinsics, "distortion_coefficients": camera.distortion[:5]}
        write_opencv(place / f"lens.{suffix}", **lens, image_width=161, image_height=121)
        write_opencv(place / f"pose.{suffix}", rvec=cv2.Rodrigues(camera.pose[:, :3])[0], tvec=camera.pose[:, 3].copy())
    assert_same(carve(tmp_path), carve_subject(Footage.of_masks(cameras, masks)))


@pytest.mark.parametrize(
    "text",
    [
        "dancer0004.pbm {} {} {} {}  {} {} {} {} {} {} {} {}\n\n",
        "\ufeffCONTOUR\r\n{}\t{}\t{}\t{}\r\n{}\t{}\t{}\t{}\r\n{}\t{}\t{}\t{}\r\n",
        "# camera 1, 2027\nP = [{}, {}, {}, {};\n {}, {}, {}, {};\n {}, {}, {}, {}];",
    ],
)
@pytest.mark.parametrize("scale", [1, -1e-3])
def test_a_projection_matrix_is_read_however_it_is_laid_out_or_scaled(text, scale):
    content = text.format(*(scale * CAMERA.projection).flat).encode()
    np.testing.assert_allclose(read_camera("c", {"p.txt": content}, CAMERA.shape).projection, CAMERA.projection)


LENS = "K: [170, 0, 80, 0, 170, 60, 0, 0, 1]\n"
POSE = "R: [0, 0, 0]\nT: [0, 0, 5]\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LENS, "does not say where it is"),
        (POSE, "lacks camera_matrix"),
        (LENS + POSE + "image_width: 640", "calibrated for 640 x 121 pixels, but has 161 x 121"),
        (LENS + POSE + "distortion_model: equidistant", "fisheye"),
        (LENS + POSE + "D: [1, 2, 3]", "must be 4 or 5"),
        (LENS + POSE + "tvec: [0, 0, 6]", "two different values for its translation"),
        (LENS + "R: [0, 0, 0]\nT: [0, .nan, 5]", "finite"),
        ("K: [170, 0, 0, 0, 170, 0, 80, 60, 1]\n" + POSE, "not of the form"),
        ("P: [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1]", "singular"),
        ("K: [170, 0", "not a whole file"),
        ("", "c.yml"),
    ],
)
def test_a_faulty_calibration_gets_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_camera("c", {"c.yml": text.encode()}, CAMERA.shape)


def grids_of(figure):
    cells = figure.cells.values - figure.cells.values.min(axis=0)
    grids = np.zeros((len(figure), *cells.max(axis=0) + 1), bool)
    grids[figure.frames, *cells.T] = True
    return grids


def test_ready_voxels_give_the_same_stack(tmp_path, figure):
    grids = grids_of(figure)
    np.save(tmp_path / "take1.npy", grids)
    np.savez_compressed(tmp_path / "take2.npz", 255 * grids.transpose(0, 2, 3, 1).astype(np.uint8))  # y up
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(grids, 8):
        np.save(tmp_path / "frames" / f"{number}.npy", frame.astype(np.float32))
    assert sorted(source.id for source in recordings.find(str(tmp_path))) == ["frames", "take1", "take2"]
    for name in ("take1.npy", "take2.npz", "frames"):
        np.testing.assert_array_equal(carve(tmp_path / name).stack(), figure.stack())


def test_a_figure_on_its_head_needs_its_up_axis_stated(tmp_path, figure):
    np.save(tmp_path / "take.npy", grids_of(figure)[:, :, ::-1, ::-1])
    with pytest.raises(InputError, match="Set up=-z"):
        carve(tmp_path)
    np.testing.assert_array_equal(carve(tmp_path, up="-z").stack(), figure.stack())


def ply(points, binary):
    kind = "binary_little_endian" if binary else "ascii"
    header = f"ply\nformat {kind} 1.0\nelement vertex {len(points)}\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n"
    lines = "".join(f"{x} {y} {z}\n" for x, y, z in points).encode()
    return header.encode() + (points.astype("<f4").tobytes() if binary else lines)


WRITERS = {
    "a.ply": lambda points: ply(points, False),
    "b.ply": lambda points: ply(points, True),
    "a.xyz": lambda points: "".join(f"{x} {y} {z} 255 0 0\r\n" for x, y, z in points).encode(),
    "b.xyz": lambda points: "".join(["\ufeff//X,Y,Z\n", *(f"{x}, {y}, {z}\n" for x, y, z in points)]).encode(),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_point_clouds_give_the_same_voxels(tmp_path, figure, kind):
    if kind.endswith("ply"):
        pytest.importorskip("trimesh")
    rng = np.random.default_rng(0)
    for frame in range(len(figure)):
        points = np.tile(figure.points(frame), (2, 1))
        millimetres = 1000 * (points + rng.uniform(-0.019, 0.019, points.shape))
        (tmp_path / f"{frame}{kind}").write_bytes(WRITERS[kind](millimetres))
    assert_same(carve(tmp_path), figure)
    (tmp_path / f"3{kind}").write_bytes(WRITERS[kind](millimetres)[:-30].rpartition(b" ")[0])
    with pytest.raises(InputError, match=f"3{kind}"):
        carve(tmp_path)


def test_padded_points_are_one_array(tmp_path, figure):
    points = np.full((len(figure), figure.cells.lengths.max(), 3), np.nan)
    for frame, row in enumerate(points):
        row[: len(figure.cells[frame])] = figure.points(frame) + 0.001
    np.save(tmp_path / "points.npy", points)
    assert_same(carve(tmp_path / "points.npy"), figure)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((4, 5)), r"shape \(4, 5\)"),
        (np.array([{}], object), "object"),
        (np.zeros((3, 4, 4, 4)), "All 3 frames are empty"),
        (np.ones((3, 4, 4, 4)), "Set up"),
    ],
)
def test_unusable_arrays_get_their_cause(tmp_path, array, message):
    np.save(tmp_path / "take.npy", array)
    with pytest.raises(InputError, match=message):
        carve(tmp_path)


def test_a_list_of_movements_uses_the_frames_own_numbers(folder):
    (folder / "movements.csv").write_bytes(b"\xef\xbb\xbfStart;End;Action\r\n4.0;6.000e+00;b\r\n\r\n1;4;a\r\n")
    assert [movement.numbers.tolist() for movement in movements(folder)] == [[4, 5, 6], [1, 2, 3, 4]]
    assert len(movements(folder, cut="motion")) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("first,last\n5,2", "Line 2 .* not 5 and 2"),
        ("first,last\n1.5,4", "Line 2"),
        ("1,3\n4,6", "needs a header"),
        ("first,last\n40,60", "lists frames 40 to 60, of which 0 have a figure"),
    ],
)
def test_a_faulty_list_gets_its_cause(folder, text, message):
    (folder / "movements.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        movements(folder)


def test_a_folder_with_no_recording_says_what_was_there(folder):
    with pytest.raises(InputError, match=r"a subfolder for each camera.*found 6 \.png, 1 \.txt"):
        recordings.find(str(folder / "camera1"))
