"""One calibration for all the cameras, and recordings on video."""

import cv2
import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.walkers import write_frames
from gpu_topsig.volume.readers.calibrations import read_shared
from tests.support.footage import colour_model, write_video
from tests.support.rigs import ring, sphere_seen_by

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
def folder(masks, tmp_path):
    for number, seen in enumerate(masks, 1):
        write_frames(tmp_path / f"cam{number}", seen)
    return tmp_path


def assert_carves_the_sphere(folder, frames=slice(None), **parameters):
    figure = ts.carve(folder, units="m", up="z", **parameters)
    np.testing.assert_allclose(figure.centres_of_mass(), PLACES[frames], atol=0.05)


@pytest.mark.parametrize("names", [("cam1", "cam2", "cam3"), ("cam_01", "cam_02", "cam_03"), ("1", "2", "3")])
def test_toml_is_matched_to_the_cameras_by_name(folder, names):
    (folder / "Calib.toml").write_text(toml(names))
    (folder / "Config.toml").write_text("not even TOML")
    assert_carves_the_sphere(folder)


def test_easymocap_is_read_and_start_and_stop_narrow_it(folder):
    write_easymocap(folder)
    assert_carves_the_sphere(folder, slice(1, 4), start=1, stop=4)


def test_the_calibration_is_checked_before_any_picture_is_decoded(folder):
    (folder / "Calib.toml").write_text(toml(["cam1", "cam2", "left"]))
    next((folder / "cam1").iterdir()).write_bytes(b"broken")
    with pytest.raises(InputError, match=r"cam3 has no calibration.*is for left, cam2, cam1"):
        ts.carve(folder)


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
