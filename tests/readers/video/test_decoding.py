"""Video files as people have them."""

from fractions import Fraction

import cv2
import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.readers.files import FileInMemory
from gpu_topsig.readers.video.decoding import Video
from tests.support.footage import mean_iou, stage, write_video
from tests.support.saved import load, load_one, pack, sources, write


@pytest.fixture(scope="module")
def footage(walk):
    return stage(walk, seed=20)


def test_a_video_gives_the_same_masks_again_in_an_archive_and_whatever_invert_says(footage, tmp_path):
    path = write_video(tmp_path / "a.mp4", footage[::2])
    write(tmp_path, {"b.zip": pack(".zip", {"b.mp4": path.read_bytes()})})
    assert load_one(path) == load_one(tmp_path / "b.zip") == load_one(path, invert=True)


def test_tags_need_not_be_utf8(footage, tmp_path):
    content = write_video(tmp_path / "a.avi", footage[::3]).read_bytes()
    write(tmp_path, {"b.avi": content.replace(b"Lavf", b"L\xe9vf")})
    assert load_one(tmp_path / "b.avi") == load_one(tmp_path / "a.avi")


def test_a_phones_rotation_is_applied(walk, footage, tmp_path):
    path = write_video(tmp_path / "a.mp4", [np.rot90(frame, -1) for frame in footage[::2]], rotation=90)
    assert mean_iou(ts.read(path), walk[::2]) > 0.75


@pytest.mark.parametrize(
    ("name", "options"), [("a.avi", {}), ("a.mkv", {}), ("a.mp4", {}), ("a.mp4", {"movflags": "faststart"})]
)
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_truncated_video_fails_by_name(footage, tmp_path, name, options, share):
    content = write_video(tmp_path / name, footage, **options).read_bytes()
    with pytest.raises(InputError, match=f"{name} is not a whole video"):
        load_one(write(tmp_path, {name: content[: int(share * len(content))]}))


def test_a_video_cut_between_frames_fails(footage, tmp_path):
    content = write_video(tmp_path / "a.avi", footage, "rawvideo").read_bytes()
    cut = content.index(b"00dc", len(content) // 2)
    with pytest.raises(InputError, match=r"ends after \d+ of 30 frames"):
        load_one(write(tmp_path, {"a.avi": content[:cut]}))


def test_a_playlist_named_as_a_video_is_not_followed(footage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.avi", footage)
    write(tmp_path, {"list.mp4": b"ffconcat version 1.0\nfile other.avi\n"})
    with pytest.raises(InputError, match=r"list\.mp4 is not a whole video"):
        load(sources(tmp_path)["list"])


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mkv", "libx264", "yuv420p10le"),
        ("a.webm", "libvpx", "yuv420p"),
        ("a.MTS", "libx264", "yuv420p"),
        ("a.mpg", "mpeg2video", "yuv420p"),
        ("a.wmv", "wmv2", "yuv420p"),
        ("a.gif", "gif", "rgb8"),
    ],
)
def test_other_containers_are_read(walk, footage, tmp_path, name, codec, pixels):
    write_video(tmp_path / name, footage[::2], codec, pixels)
    assert list(sources(tmp_path)) == ["a"]
    assert mean_iou(ts.read(tmp_path), walk[::2]) > 0.7


@pytest.mark.parametrize(("codec", "pixels"), [("rawvideo", "bgr24"), ("rawvideo", "yuv420p"), ("mjpeg", "yuvj422p")])
def test_colours_are_as_they_were_filmed(tmp_path, codec, pixels):
    blue_first = np.full((32, 48, 3), (20, 130, 240), np.uint8)
    content = write_video(tmp_path / "a.avi", [blue_first], codec, pixels).read_bytes()
    (frame,) = Video(FileInMemory("a.avi", content), "a.avi")
    np.testing.assert_allclose(frame.rgb(), blue_first[:, :, ::-1], atol=3)


def test_wide_pixels_are_made_square(walk, footage, tmp_path):
    squeezed = [cv2.resize(frame, None, fx=0.75, fy=1, interpolation=cv2.INTER_AREA) for frame in footage]
    path = write_video(tmp_path / "a.mp4", squeezed, "libx264", coding={"sample_aspect_ratio": Fraction(4, 3)})
    assert mean_iou(ts.read(path), walk) > 0.8


def test_interlaced_fields_are_not_combed(walk, footage, tmp_path):
    even_rows = np.arange(len(footage[0]))[:, None, None] % 2 == 0
    woven = [np.where(even_rows, first, second) for first, second in zip(footage[::2], footage[1::2], strict=True)]
    path = write_video(tmp_path / "a.mts", woven, "libx264", coding={"options": {"flags": "+ildct+ilme"}})
    assert mean_iou(ts.read(path), walk[::2]) > 0.78


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mts", "a.wmv"])
def test_damage_anywhere_gives_frames_or_our_own_error(footage, tmp_path, name):
    content = write_video(tmp_path / name, footage[:6], "wmv2" if name == "a.wmv" else "libx264").read_bytes()
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(25):
        damaged = np.frombuffer(content, np.uint8)[: rng.choice([len(content), rng.integers(1, 900)])].copy()
        damaged[rng.integers(len(damaged), size=8)] = rng.integers(256, size=8)
        try:
            outcomes.update(frame.rgb().ndim for frame in Video(FileInMemory(name, damaged.tobytes()), name))
        except InputError as error:
            outcomes.add(name in str(error))
    assert outcomes <= {3, True}
