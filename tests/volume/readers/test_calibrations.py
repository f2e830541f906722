"""Calibrations as text and in OpenCV's formats, and those for all the cameras."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.walkers import write_frames
from gpu_topsig.volume.arrays import carve
from gpu_topsig.volume.readers.calibrations import read_calibration, read_shared
from tests.support.footage import colour_model, write_video
from tests.support.rigs import assert_same, carved, footage_of, ring, sphere_seen_by

CAMERA = ring()[0]
LENS = "K: [170, 0, 80, 0, 170, 60, 0, 0, 1]\n"
POSE = "R: [0, 0, 0]\nT: [0, 0, 5]\n"


def write_opencv(path, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in values.items():
        storage.write(key, value)
    storage.release()


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencv_files_are_read_with_their_distortion(tmp_path, suffix):
    cameras = [replace(camera, distortion=np.array([-0.35, 0.1, 0.002, 0.001, *[0] * 8])) for camera in ring(3)]
    masks = [[sphere_seen_by(camera, (1.1, 0.9, 1), 0.4)] for camera in cameras]
    for camera, frames in zip(cameras, masks, strict=True):
        place = tmp_path / camera.name
        write_frames(place, frames)
        lens = {"camera_matrix": camera.intrinsics, "distortion_coefficients": camera.distortion[:5]}
        write_opencv(place / f"lens.{suffix}", **lens, image_width=161, image_height=121)
        write_opencv(place / f"pose.{suffix}", rvec=cv2.Rodrigues(camera.pose[:, :3])[0], tvec=camera.pose[:, 3].copy())
    assert_same(carve(tmp_path), carved(footage_of(cameras, masks)))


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
    np.testing.assert_allclose(
        read_calibration("c", {"p.txt": content}).camera(CAMERA.shape).projection, CAMERA.projection
    )


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "text"), [("c.yml", LENS + POSE), ("p.txt", "# P\n170 0 80 400\n0 170 60 300\n0 0 1 5\n")]
)
def test_lines_may_end_in_any_way(name, text, line_end):
    camera = read_calibration("c", {name: text.replace("\n", line_end).encode()}).camera(CAMERA.shape)
    np.testing.assert_allclose(camera.projection, [[170, 0, 80, 400], [0, 170, 60, 300], [0, 0, 1, 5]], atol=1e-9)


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
        read_calibration("c", {"c.yml": text.encode()}).camera(CAMERA.shape)


# One calibration for all the cameras


CAMERAS = ring(3)
PLACES = [(0.04 * index, 0, 1) for index in range(6)]


def parts(camera):
    pose = camera.pose
    return {
        "K": camera.intrinsics,
        "R": cv2.Rodrigues(pose[:, :3])[0],
        "T": pose[:, 3:].copy(),
        "dist": np.zeros((1, 4)),
    }


def toml(names):
    tables = []
    for name, camera in zip(names, CAMERAS, strict=True):
        given = parts(camera)
        tables.append(
            f'[cam_{len(names) - len(tables)}]\nname = "{name}"\nsize = {list(map(float, camera.shape[::-1]))}\n'
            f"matrix = {given['K'].tolist()}\ndistortions = [0, 0, 0, 0]\nrotation = {given['R'].ravel().tolist()}\n"
            f"translation = {given['T'].ravel().tolist()}\nfisheye = false\n"
        )
    return "\n".join([*reversed(tables), "[metadata]\nerror = 0.0\n"])


def write_easymocap(folder):
    for file, keys in (("intri.yml", ("K", "dist")), ("extri.yml", ("R", "T"))):
        storage = cv2.FileStorage(str(folder / file), cv2.FILE_STORAGE_WRITE)
        for number, camera in enumerate(CAMERAS, 1):
            for key in keys:
                storage.write(f"{key}_{number:02}", parts(camera)[key])
        storage.release()


@pytest.fixture(scope="module")
def masks():
    return [np.array([sphere_seen_by(camera, place, 0.6) for place in PLACES]) for camera in CAMERAS]


@pytest.fixture
def uncalibrated(masks, tmp_path):
    for number, seen in enumerate(masks, 1):
        write_frames(tmp_path / f"cam{number}", seen)
    return tmp_path


def assert_carves_the_sphere(folder, frames=slice(None), **parameters):
    figure = ts.carve(folder, units="m", up="z", **parameters)
    np.testing.assert_allclose(figure.centres_of_mass(), PLACES[frames], atol=0.05)


@pytest.mark.parametrize("names", [("cam1", "cam2", "cam3"), ("cam_01", "cam_02", "cam_03"), ("1", "2", "3")])
def test_toml_is_matched_to_the_cameras_by_name(uncalibrated, names):
    (uncalibrated / "Calib.toml").write_text(toml(names))
    (uncalibrated / "Config.toml").write_text("not even TOML")
    assert_carves_the_sphere(uncalibrated)


def test_easymocap_is_read_and_start_and_stop_narrow_it(uncalibrated):
    write_easymocap(uncalibrated)
    assert_carves_the_sphere(uncalibrated, slice(1, 4), start=1, stop=4)


def test_the_calibration_is_checked_before_any_picture_is_decoded(uncalibrated):
    (uncalibrated / "Calib.toml").write_text(toml(["cam1", "cam2", "left"]))
    next((uncalibrated / "cam1").iterdir()).write_bytes(b"broken")
    with pytest.raises(InputError, match=r"cam3 has no calibration.*is for left, cam2, cam1"):
        ts.carve(uncalibrated)


def test_videos_beside_a_calibration_are_cameras_and_someone_on_the_spot_needs_a_segmenter(masks, tmp_path):
    (tmp_path / "Calib.toml").write_text(toml(["cam1", "cam2", "cam3"]))
    for number, seen in enumerate(masks, 1):
        write_video(tmp_path / f"cam{number}.mp4", np.where(seen[..., None], np.uint8([40, 40, 200]), np.uint8(150)))
    with pytest.raises(EmptySequenceError, match=r"cam1\.mp4: .*background.*segmenter"):
        ts.carve(tmp_path)
    assert_carves_the_sphere(tmp_path, segmenter=colour_model(tmp_path / "red.onnx"))


@pytest.mark.parametrize("file", ["Calib.toml", "extri.yml"])
def test_a_damaged_calibration_gives_numbers_or_our_own_error(tmp_path, file):
    write_easymocap(tmp_path)
    (tmp_path / "Calib.toml").write_text(toml(["a", "b", "c"]))
    content = (tmp_path / file).read_bytes()
    rng = np.random.default_rng(0)
    messages = []
    for _ in range(300):
        start = rng.integers(len(content))
        damaged = (
            content[:start] + bytes(rng.choice(list(b'[]=:,\n"x9-.'), 2).tolist()) + content[start + rng.integers(40) :]
        )
        try:
            cameras = read_shared({file: damaged})
        except InputError as error:
            messages.append(str(error))
        else:
            assert all(np.isfinite(values).all() for given in cameras.values() for values in given.values())
    assert messages
    assert all(file in message for message in messages)
