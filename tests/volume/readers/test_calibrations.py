"""Calibrations as text and in OpenCV's formats."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.geometry.walkers import write_frames
from gpu_topsig.volume.arrays import carve
from gpu_topsig.volume.readers.calibrations import read_calibration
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
