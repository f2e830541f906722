import tracemalloc

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers import video
from tests.support.footage import mean_iou, shadow_of, stage, write_video
from tests.support.saved import load, load_one, pack, sources, write


@pytest.fixture(scope="module")
def footage(walk):
    return stage(walk, seed=20)


@pytest.fixture(scope="module")
def on_the_spot(walk):
    return np.array([np.roll(frame, 160 - int(np.nonzero(frame)[1].mean()), axis=1)[:, 100:220] for frame in walk])


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "rawvideo"), ("a.AVI", "mpeg4"), ("a.mp4", "libx264")])
def test_the_figure_is_found_from_the_first_frame_without_its_shadow(walk, footage, tmp_path, name, codec):
    masks = ts.read(write_video(tmp_path / name, footage, codec))
    assert mean_iou(masks, walk) > 0.8
    assert mean_iou(masks[:1], walk[:1]) > 0.75
    shadows = np.array([shadow_of(frame) for frame in walk])
    assert (masks & shadows).sum() < 0.2 * shadows.sum()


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


@pytest.mark.parametrize("name", ["background.avi", "wave.background.mp4"])
def test_someone_on_the_spot_needs_a_video_of_the_empty_scene(on_the_spot, tmp_path, name):
    path = write_video(tmp_path / "wave.avi", stage(on_the_spot, seed=21))
    with pytest.raises(EmptySequenceError, match=r"stays in one place.*background\.avi"):
        ts.read(path)
    write_video(tmp_path / name, stage(np.zeros_like(on_the_spot[:8]), seed=21))
    assert list(sources(tmp_path)) == ["wave"]
    assert mean_iou(ts.read(path), on_the_spot) > 0.8


def test_a_video_of_masks_is_taken_as_it_is(on_the_spot, tmp_path):
    frames = [np.dstack([mask] * 3).astype(np.uint8) * 255 for mask in on_the_spot]
    assert mean_iou(ts.read(write_video(tmp_path / "a.mp4", frames)), on_the_spot) > 0.99


@pytest.mark.parametrize(("name", "options"), [("a.avi", {}), ("a.mp4", {}), ("a.mp4", {"movflags": "faststart"})])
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


def test_a_long_video_is_not_held_and_its_light_may_change(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "HISTORY", 40)

    def frame(index):
        picture = np.full((120, 160, 3), 100 + index // 4, np.uint8)
        picture[30:90, 5 + 5 * (index % 28) :][:, :10] = 0, 0, 255
        return picture

    path = write_video(tmp_path / "a.avi", [frame(index) for index in range(280)], "rawvideo", "bgr24")
    monkeypatch.setattr("gpu_topsig.readers.files.KEPT_BYTES", 1 << 20)
    load_one(path)
    tracemalloc.start()
    try:
        loaded = load_one(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert {tuple(box[2:4]) for box in loaded["boxes"]} == {(60, 10)}
    assert loaded["frames"] == 280
    assert peak < 280 * 120 * 160 / 2


def test_the_weizmann_video_gives_masks_near_the_published_ones(real_data):
    published = ts.read(real_data / "weizmann/classification_masks.mat/ido_walk")
    assert mean_iou(ts.read(real_data / "weizmann/videos/ido_walk.avi"), published) >= 0.75
