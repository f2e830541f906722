"""Video files as people have them."""

from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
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
    path = write_video(tmp_path / "a.mp4", footage[::3])
    write(tmp_path, {"b.zip": pack(".zip", {"b.mp4": path.read_bytes()})})
    assert load_one(path) == load_one(tmp_path / "b.zip") == load_one(path, invert=True)


def test_tags_need_not_be_utf8(footage, tmp_path):
    content = write_video(tmp_path / "a.avi", footage[::3]).read_bytes()
    write(tmp_path, {"b.avi": content.replace(b"Lavf", b"L\xe9vf")})
    assert load_one(tmp_path / "b.avi") == load_one(tmp_path / "a.avi")


def pictures(name, content):
    return [frame.rgb() for frame in Video(FileInMemory(name, content), name)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_all_eight_orientations_are_shown_as_a_player_shows_them(tmp_path, name, quarters, is_mirrored):
    stored = np.uint8([[20, 60, 100], [140, 180, 220]]).repeat(16, axis=0).repeat(16, axis=1)
    path = write_video(tmp_path / name, [np.dstack([stored] * 3)], display=(90 * quarters, is_mirrored))
    (shown,) = pictures(name, path.read_bytes())
    turned = np.rot90(stored, quarters)
    np.testing.assert_allclose(shown[:, :, 1], np.fliplr(turned) if is_mirrored else turned, atol=6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.avi", {}),
        ("a.avi", {"sound": "mp2"}),
        ("a.mkv", {}),
        ("a.mkv", {"sound": "mp2"}),
        ("a.mp4", {}),
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mts", {"codec": "mpeg2video", "sound": "mp2"}),
        ("a.wmv", {"codec": "wmv2", "sound": "wmav2"}),
        ("a.ogv", {"codec": "libvpx"}),
        ("a.flv", {"codec": "flv"}),
    ],
)
def test_a_truncated_video_fails_by_name(footage, tmp_path, name, options):
    content = write_video(tmp_path / name, [frame[:64, :96] for frame in footage], **options).read_bytes()
    assert len(pictures(name, content)) == len(footage)
    for share in (0, 0.6, 0.93):
        with pytest.raises(InputError, match=f"{name} is not a whole video"):
            pictures(name, content[: int(share * len(content)) | 1])


def test_a_video_cut_between_frames_fails(footage, tmp_path):
    content = write_video(tmp_path / "a.avi", footage, "rawvideo").read_bytes()
    with pytest.raises(InputError, match=r"cut short after 1\d frames"):
        pictures("a.avi", content[: content.index(b"00dc", len(content) // 2)])


def test_a_video_that_was_trimmed_by_its_edit_list_is_whole(footage, tmp_path):
    content = bytearray(write_video(tmp_path / "a.mov", footage).read_bytes())
    duration = content.rindex(b"elst") + 12
    content[duration : duration + 4] = (400).to_bytes(4)  # milliseconds
    assert len(pictures("a.mov", bytes(content))) == 10


@pytest.mark.parametrize(("kind", "codec"), [("avi", "mpeg4"), ("matroska", "mpeg4"), ("asf", "wmv2")])
def test_a_video_that_was_streamed_states_no_size_and_is_read(kind, codec):
    pieces = []
    with av.open(SimpleNamespace(write=pieces.append), "w", format=kind) as container:
        container.mux(grey_packets(container.add_stream(codec, rate=25), [50, 100, 150]))
    assert len(pictures("a", b"".join(pieces))) == 3


def grey_packets(stream, levels, ticks=1):
    stream.width = stream.height = 32
    frames = [av.VideoFrame.from_ndarray(np.full((32, 32, 3), level, np.uint8)) for level in levels]
    for index, frame in enumerate(frames):
        frame.pts = index * ticks
    return [packet for frame in [*frames, None] for packet in stream.encode(frame)]


def test_an_empty_packet_in_ogg_repeats_the_frame_before():
    """The file is libtheora's encoding of five dark frames and five light ones. PyAV cannot write Theora."""
    content = Path(__file__).with_name("repeats.ogv").read_bytes()
    assert [picture.mean() > 127 for picture in pictures("a.ogv", content)] == [False] * 5 + [True] * 5


def test_an_avi_whose_clock_is_finer_than_its_frames_is_read(tmp_path):
    with av.open(tmp_path / "a.avi", "w") as container:
        packets = grey_packets(container.add_stream("mpeg4", rate=10_000), [100] * 80, ticks=400)
        for packet in packets:
            packet.duration = 400
        container.mux(packets)
    assert len(pictures("a.avi", (tmp_path / "a.avi").read_bytes())) == 80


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
    write_video(tmp_path / name, footage[::3], codec, pixels)
    assert list(sources(tmp_path)) == ["a"]
    assert mean_iou(ts.read(tmp_path), walk[::3]) > 0.7


@pytest.mark.parametrize(("codec", "pixels"), [("rawvideo", "bgr24"), ("rawvideo", "yuv420p"), ("mjpeg", "yuvj422p")])
def test_colours_are_as_they_were_filmed(tmp_path, codec, pixels):
    blue_first = np.full((32, 48, 3), (20, 130, 240), np.uint8)
    content = write_video(tmp_path / "a.avi", [blue_first], codec, pixels).read_bytes()
    (frame,) = Video(FileInMemory("a.avi", content), "a.avi")
    np.testing.assert_allclose(frame.rgb(), blue_first[:, :, ::-1], atol=3)


def test_wide_pixels_are_made_square(walk, footage, tmp_path):
    squeezed = [cv2.resize(frame, None, fx=0.75, fy=1, interpolation=cv2.INTER_AREA) for frame in footage[::2]]
    path = write_video(tmp_path / "a.mp4", squeezed, "libx264", coding={"sample_aspect_ratio": Fraction(4, 3)})
    assert mean_iou(ts.read(path), walk[::2]) > 0.8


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
