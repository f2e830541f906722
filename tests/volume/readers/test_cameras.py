"""Folders of cameras, with masks or videos."""

import shutil

import cv2
import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.geometry.rig import write_recording
from gpu_topsig.geometry.walkers import write_frames
from gpu_topsig.volume.arrays import carve
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.readers import recordings
from gpu_topsig.volume.readers.cameras import pbm_bits, read_footage, runs_of_bits
from tests.support.rigs import (
    as_set,
    assert_same,
    filmed,
    rally,
    ring,
    runs_of,
)


def write_video(path, frames):
    av = pytest.importorskip("av")
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25, width=frames.shape[2], height=frames.shape[1], pix_fmt="bgr0")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode())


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


def test_dark_figures_need_invert(folder, bodies, figure):
    for camera, masks in zip(ring(3), filmed(ring(3), bodies), strict=True):
        write_frames(folder / camera.name, ~masks)
    with pytest.raises(InputError, match="invert=true"):
        carve(folder)
    assert_same(carve(folder, invert=True), figure)


@pytest.mark.parametrize("background", ["background.avi", "background.png"])
def test_videos_are_carved_against_their_backgrounds(folder, bodies, figure, background):
    scene = np.random.default_rng(0).integers(60, 90, (*ring()[0].shape, 3), np.uint8)
    for camera, masks in zip(ring(3), filmed(ring(3), bodies), strict=True):
        for path in (folder / camera.name).glob("*.png"):
            path.unlink()
        write_video(folder / camera.name / "take.avi", np.where(masks[..., None], np.uint8([30, 200, 240]), scene))
        if background.endswith("avi"):
            write_video(folder / camera.name / background, np.array([scene] * 3))
        else:
            cv2.imwrite(str(folder / camera.name / background), scene)
    for found, expected in zip(carve(folder).cells, figure.cells, strict=True):
        assert len(as_set(found) & as_set(expected)) > 0.85 * len(as_set(found) | as_set(expected))


# Masks read straight from the bits of a PBM file are those that OpenCV gives


@pytest.mark.parametrize("columns", [1, 7, 8, 9, 63, 64, 65, 128, 200])
@pytest.mark.parametrize("invert", [False, True])
def test_runs_of_a_pbm_file_are_those_of_its_pixels(columns, invert):
    shares = np.array([0, 0.02, 0.5, 0.98, 1])[:, None]
    bits = np.packbits(np.random.default_rng(columns).random((5, columns + -columns % 8)) < shares, axis=1)
    content = b"P4\n# 3 4\n\n%d 5\n" % columns + bits.tobytes()  # the spare bits are not blank
    mask = (cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH) > 0) != invert
    np.testing.assert_array_equal(runs_of_bits(*pbm_bits(content), invert), runs_of(mask))


@pytest.mark.parametrize("content", [b"P4\n8 2\n\0", b"P4\n8 1\n\0\0", b"P4\n0 1\n", b"P1\n1 1\n0", b""])
def test_other_files_are_left_to_opencv(content):
    assert pbm_bits(content) is None


@pytest.mark.parametrize("invert", [False, True])
def test_a_recording_in_pbm_files_is_the_same_as_in_png(tmp_path, invert):
    write_recording(tmp_path, ring(3), rally()[0][20:23])
    (source,) = recordings.find(str(tmp_path))
    expected = read_footage(recordings.list_files(source), VolumeParameters())
    for number, path in enumerate(sorted(tmp_path.glob("*/*.png"))):
        mask = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        cv2.imwrite(str(path.with_suffix(".pbm" if number != 1 else ".bmp")), ~mask if invert else mask)
        path.unlink()
    for found, runs in zip(
        read_footage(recordings.list_files(source), VolumeParameters(invert=invert)).runs, expected.runs, strict=True
    ):
        np.testing.assert_array_equal(found.values, runs.values)
        np.testing.assert_array_equal(found.offsets, runs.offsets)
