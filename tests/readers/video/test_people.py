"""Finding one person in ordinary video. The truth is the masks that the video was made from."""

import tracemalloc

import cv2
import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.video import background, people
from gpu_topsig.readers.video.background import UNKNOWN, median
from tests.support.footage import dressed, filmed, jumping_jacks, mean_iou, paving, shadow_of, stage, write_video
from tests.support.saved import load_one, sources

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def footage(walk):
    return stage(walk, seed=20)


@pytest.fixture(scope="module")
def scene(walk):
    return paving(walk.shape[1:])


@pytest.fixture(scope="module")
def brisk(walk):
    return [np.roll(mask, 80 - 5 * index, axis=1) for index, mask in enumerate(walk)]


@pytest.fixture(scope="module")
def short(brisk):
    """The same way in half the frames, for a test that needs no more."""
    return brisk[::2]


@pytest.fixture
def film(tmp_path):
    return lambda frames: write_video(tmp_path / "a.avi", filmed(frames), "rawvideo")


@pytest.fixture(scope="module")
def on_the_spot(walk):
    return np.array([np.roll(frame, 160 - int(np.nonzero(frame)[1].mean()), axis=1)[:, 100:220] for frame in walk])


@pytest.mark.parametrize(("name", "codec"), [("a.AVI", "mpeg4"), ("a.mp4", "libx264")])
def test_the_figure_is_found_from_the_first_frame_without_its_shadow(walk, footage, tmp_path, name, codec):
    masks = ts.read(write_video(tmp_path / name, footage, codec))
    assert mean_iou(masks, walk) > 0.8
    assert mean_iou(masks[:1], walk[:1]) > 0.75
    shadows = np.array([shadow_of(frame) for frame in walk])
    assert (masks & shadows).sum() < 0.2 * shadows.sum()


@pytest.mark.parametrize("name", ["background.avi", "wave.background.mp4"])
def test_someone_on_the_spot_needs_a_video_of_the_empty_scene(on_the_spot, tmp_path, name):
    path = write_video(tmp_path / "wave.avi", stage(on_the_spot, seed=21))
    with pytest.raises(EmptySequenceError, match=r"stays in one place.*background\.mp4"):
        ts.read(path)
    write_video(tmp_path / name, stage(np.zeros_like(on_the_spot[:8]), seed=21))
    assert list(sources(tmp_path)) == ["wave"]
    assert mean_iou(ts.read(path), on_the_spot) > 0.8


def test_a_video_of_masks_is_taken_as_it_is(on_the_spot, tmp_path):
    frames = [np.dstack([mask] * 3).astype(np.uint8) * 255 for mask in on_the_spot]
    assert mean_iou(ts.read(write_video(tmp_path / "a.mp4", frames)), on_the_spot) > 0.99


def test_the_median_passes_over_unknown_bytes():
    stack = np.random.default_rng(0).integers(0, 256, (9, 5, 70), np.uint8)
    stack[stack % 3 == 0] = UNKNOWN
    stack[:, 0, 0] = UNKNOWN
    known = [np.sort(values[values != UNKNOWN]) for values in stack.reshape(9, -1).T]
    assert median(stack).ravel().tolist() == [values[(len(values) - 1) // 2] if len(values) else 0 for values in known]


@pytest.mark.parametrize("pan", [0, 3])
def test_a_hand_held_camera_gives_the_walker_and_their_place_in_the_scene(walk, film, pan):
    rows, columns = walk.shape[1:]
    world = np.pad(walk, ((0, 0), (40, 40), (120, 40)))
    ground = paving(world.shape[1:])
    frames, truth = [], []
    for index, mask in enumerate(world):
        camera = cv2.getRotationMatrix2D((columns / 2, rows / 2), np.sin(index / 5), 1 + index / 2000)
        camera[:, 2] -= 120 + 9 * np.sin(index / 4) - pan * index, 40 + 6 * np.sin(index / 3)
        frames.append(cv2.warpAffine(dressed(ground, mask), camera, (columns, rows)))
        truth.append(cv2.warpAffine(mask.view(np.uint8), camera, (columns, rows)) > 0)
    path = film(frames)
    assert mean_iou(ts.read(path), truth) > 0.85
    corners = np.array(load_one(path)["boxes"])[:, :2]
    assert np.ptp(corners - [np.argwhere(mask).min(axis=0) for mask in walk], axis=0).max() <= 5


def test_a_camera_that_cannot_be_followed_is_named(walk, film):
    blocks = np.random.default_rng(0).integers(0, 256, (12, 32, 3)).repeat(10, axis=0).repeat(10, axis=1)
    frames = [
        dressed(np.roll(blocks, (seed**2, 7 * seed**2), (0, 1)) * (seed % 3 + 1) % 256, mask)
        for seed, mask in enumerate(walk[:20])
    ]
    with pytest.raises(EmptySequenceError, match=r"camera moves.*segmenter"):
        ts.read(film(frames))


def test_a_tripod_is_not_blamed_for_someone_who_fills_the_picture(film):
    masks = jumping_jacks()[::3, 20:145, 30:170]
    scene = paving(masks.shape[1:])
    with pytest.raises(EmptySequenceError, match="stays in one place"):
        ts.read(film([dressed(scene, mask) for mask in masks]))


def test_frames_with_nobody_are_dropped(short, scene, film):
    path = film([scene] * 23 + [dressed(scene, mask) for mask in short])
    masks = ts.read(path)
    assert not masks[:23].any()
    assert mean_iou(masks[23:], short) > 0.85
    assert load_one(path)["dropped"] == 23


def test_an_empty_scene_is_refused(scene, film):
    with pytest.raises(EmptySequenceError, match="Nothing moves"):
        ts.read(film([scene] * 10))


@pytest.mark.parametrize(("gain", "offset"), [(1.4, 0), (0.5, 0), (1, 30), ((0.8, 1, 1.2), 0)])
def test_a_jump_in_exposure_is_ridden_out(short, scene, film, gain, offset):
    frames = np.array([dressed(scene, mask) for mask in short])
    frames[5:8] = frames[5:8] * gain + offset
    masks = ts.read(film(frames))
    assert mean_iou(masks, short) > 0.85
    assert mean_iou(masks[5:8], short[5:8]) > 0.8


def test_a_flash_costs_only_its_own_frames(short, scene, film):
    frames = np.array([dressed(scene, mask) for mask in short])
    frames[5:7] = 255
    masks = ts.read(film(frames))
    assert not masks[5:7].any()
    assert mean_iou(masks[7:], short[7:]) > 0.85


def floor_shadow(mask):
    ground = np.flatnonzero(mask.any(axis=1))[-1]
    flattening = np.array([[1, -0.8, 0.8 * ground], [0, 0.2, 0.8 * ground]])
    return cv2.warpAffine(mask.view(np.uint8), flattening, mask.shape[::-1]) > 0


@pytest.mark.parametrize("trousers", [(110, 50, 30), (66, 68, 70)], ids=["blue", "like the shadow"])
@pytest.mark.parametrize(
    "shadow",
    [floor_shadow, shadow_of, lambda mask: np.roll(mask, 35, axis=1)],
    ids=["floor", "wall", "apart on a wall"],
)
def test_a_hard_shadow_is_left_out_or_refused(walk, scene, film, shadow, trousers):
    path = film([dressed(scene * (1 - 0.6 * shadow(mask)[:, :, None]), mask, trousers=trousers) for mask in walk])
    if load_one(path, least_quality=0)["quality"] < 60:
        with pytest.raises(EmptySequenceError, match=r"in doubt.*topsig segmenter"):
            ts.read(path)
    else:
        pairs = zip(ts.read(path), walk, strict=True)
        assert np.quantile([mean_iou([mask], [true]) for mask, true in pairs if mask.any()], 0.1) > 0.7


def test_a_dark_runner_who_leans_is_not_taken_for_a_shadow(short, scene, film):
    lean = np.array([[1, 0.35, -20], [0, 1, 0]])
    masks = [cv2.warpAffine(mask.view(np.uint8), lean, mask.shape[::-1]) > 0 for mask in short]
    assert mean_iou(ts.read(film([dressed(scene, mask, (45, 48, 51), (45, 48, 51)) for mask in masks])), masks) > 0.85


def test_someone_who_comes_in_from_above_is_kept_only_once_they_are_whole(brisk, film):
    masks = [np.pad(mask, [(4 * index, 120 - 4 * index), (0, 0)])[80:] for index, mask in enumerate(brisk)]
    scene = paving(masks[0].shape)
    seen = ts.read(film([dressed(scene, mask) for mask in masks])).any(axis=(1, 2))
    is_cut_off = np.array([mask[0].any() for mask in masks])
    assert is_cut_off.mean() >= 0.5
    assert not seen[is_cut_off].any()
    assert seen[-8:].all()


def test_a_kerb_does_not_join_the_walker_when_the_camera_shakes(walk, scene, film):
    ground = scene.copy()
    ground[112:116] = 20
    shakes = np.random.default_rng(0).uniform(-1.5, 1.5, len(walk))
    matrices = [np.array([[1, 0, 0], [0, 1, shake]]) for shake in shakes]
    frames = [cv2.warpAffine(ground, matrix, ground.shape[1::-1], borderMode=cv2.BORDER_REFLECT) for matrix in matrices]
    assert mean_iou(ts.read(film(list(map(dressed, frames, walk)))), walk) > 0.85


def test_black_bars_around_a_shaking_picture_are_named_and_a_region_leaves_them_out(walk, film):
    world = np.pad(walk, ((0, 0), (10, 10), (0, 0)))
    ground, (rows, columns) = paving(world.shape[1:]), walk.shape[1:]
    views = [np.s_[top : top + rows] for top in (10 + 8 * np.sin(np.arange(len(walk)) / 3)).astype(int)]
    frames = [dressed(ground, mask)[view] for mask, view in zip(world, views, strict=True)]
    path = film(np.pad(frames, ((0, 0), (30, 30), (0, 0), (0, 0))))
    with pytest.raises(EmptySequenceError, match=r"black bars.*set region"):
        ts.read(path)
    masks = ts.read(path, region=(0, 30, columns, rows))
    seen = np.flatnonzero(masks.any(axis=(1, 2)))
    assert len(seen) > len(walk) / 2
    assert mean_iou(masks[seen], [world[frame][views[frame]] for frame in seen]) > 0.85


def test_a_walker_who_passes_railings_is_not_taken_for_a_ghost(short, scene, film):
    railed = scene / 2
    railed[60:, np.arange(scene.shape[1]) % 10 < 3] = 255
    assert mean_iou(ts.read(film([dressed(railed, mask) for mask in short])), short) > 0.85


@pytest.mark.parametrize("moving", ["all", "one arm"])
def test_jumping_jacks_ask_for_a_background_or_a_segmenter(film, moving):
    masks = jumping_jacks()
    if moving == "one arm":
        masks[:, :, :100] = masks[0, :, :100]
        masks[:, 95:] = masks[0, 95:]
    scene = paving(masks.shape[1:])
    with pytest.raises(EmptySequenceError, match=r"stays in one place.*background.*segmenter"):
        ts.read(film([dressed(scene, mask) for mask in masks]))


def test_a_limb_is_refused_even_if_a_background_spares_it_from_travelling(tmp_path):
    """The background still has the person in it, so only their limbs differ from it."""
    masks = jumping_jacks().repeat(2, axis=1).repeat(2, axis=2)
    scene = paving(masks.shape[1:])
    frames = filmed([dressed(scene, mask) for mask in masks[:20]])
    write_video(tmp_path / "background.avi", frames[:1], "rawvideo")
    with pytest.raises(EmptySequenceError, match="in doubt"):
        ts.read(write_video(tmp_path / "a.avi", frames, "rawvideo"))


def test_a_walker_who_is_seen_only_now_and_then_is_refused(brisk, scene, film):
    frames = [dressed(scene, mask) if index < 8 or index % 4 == 0 else scene for index, mask in enumerate(brisk)]
    with pytest.raises(EmptySequenceError, match="lost in many frames"):
        ts.read(film(frames))


def test_a_forearm_that_waves_from_side_to_side_is_no_person(film):
    masks = np.zeros((50, 150, 200), np.uint8)
    for index, mask in enumerate(masks):
        angle = np.sin(index / 4)
        cv2.line(mask, (100, 70), (round(100 + 45 * np.sin(angle)), round(70 - 45 * np.cos(angle))), 1, 7)
        cv2.line(mask, (100, 70), (100, 140), 1, 14)
    scene = paving(masks.shape[1:])
    with pytest.raises(EmptySequenceError, match="stays in one place"):
        ts.read(film([dressed(scene, mask > 0) for mask in masks]))


def test_a_tiny_walker_is_refused_unless_least_quality_is_lowered(brisk, film):
    masks = np.array(brisk)[:, ::3, ::3]
    scene = paving(masks.shape[1:])
    path = film([dressed(scene, mask) for mask in masks])
    with pytest.raises(EmptySequenceError, match=r"too small.*least_quality is 60"):
        ts.read(path)
    assert mean_iou(ts.read(path, least_quality=0), masks) > 0.6
    assert load_one(path, least_quality=0)["quality"] < 60


def test_a_small_walker_is_found_in_a_large_picture(short, tmp_path):
    masks = np.pad(short, [(0, 0), (500, 100), (600, 360)])
    frames = np.repeat(paving(masks.shape[1:]).clip(0, 255).astype(np.uint8)[None], len(masks), axis=0)
    place = np.s_[500:620, 600:920]
    frames[:, *place] = filmed([dressed(frames[0][place], mask[place]) for mask in masks])
    assert mean_iou(ts.read(write_video(tmp_path / "a.avi", frames, "rawvideo")), masks) > 0.8


def test_specks_in_clothes_are_filled_and_the_gap_under_an_arm_is_kept(film):
    clean = np.zeros((15, 130, 260), bool)
    clean[:, 10:120, 10:50] = True
    clean[:, 40:70, 18:26] = False
    specked = clean.copy()
    specked[:, 90:94, 30:34] = False
    scene = paving(clean.shape[1:])
    frames = [dressed(scene, np.roll(mask, 12 * index, axis=1)) for index, mask in enumerate(specked)]
    first = ts.read(film(frames))[0]
    assert first[90:94, 30:34].all()
    assert not first[44:66, 21:23].any()


def test_frames_in_which_the_walker_is_half_hidden_are_dropped(brisk, scene, film):
    clear = np.ones(scene.shape[:2], bool)
    clear[:, round(np.nonzero(brisk[2])[1].mean()) :] = False  # a wall, from behind which the walker comes
    masks = ts.read(film([dressed(scene, mask & clear) for mask in brisk]))
    shares_in_view = np.array([(mask & clear).sum() / mask.sum() for mask in brisk])
    seen = masks.any(axis=(1, 2))
    assert shares_in_view[seen].min() > 0.75
    assert seen[10:].all()


def test_someone_who_passes_overhead_does_not_join_the_walker(brisk, film):
    below = np.pad(brisk, [(0, 0), (100, 0), (0, 0)])
    above = np.zeros_like(below)
    above[12:16] = np.roll(below[12:16], -np.ptp(np.nonzero(brisk[0])[0]) - 4, axis=1)
    above[:, :30] = False
    scene = paving(below.shape[1:])
    masks = ts.read(film([dressed(scene, mask) for mask in below | above]))
    assert not (masks & above).any()
    assert masks.any(axis=(1, 2)).sum() >= len(brisk) - 4


def test_someone_who_waits_and_then_walks_leaves_no_ghost(brisk, scene, film):
    truth = np.array(brisk[:1] * 45 + brisk)
    masks = ts.read(film([dressed(scene, mask) for mask in truth]))
    seen = masks.any(axis=(1, 2))
    assert seen.sum() >= 15
    assert min(mean_iou([mask], [true]) for mask, true in zip(masks[seen], truth[seen], strict=True)) > 0.7


@pytest.mark.parametrize("shirt", [(40, 160, 40), (40, 40, 190)], ids=["unlike", "alike"])
def test_of_two_people_who_cross_one_is_followed_and_both_are_counted(walk, film, shirt):
    wide = np.pad(walk, [(0, 0), (0, 0), (150, 150)])
    walk = np.array([np.roll(mask, 150 - 10 * index, axis=1) for index, mask in enumerate(wide)])
    other, scene = walk[:, :, ::-1], paving(walk.shape[1:])
    path = film([dressed(dressed(scene, second, shirt), first) for first, second in zip(walk, other, strict=True)])
    masks = ts.read(path)
    seen = masks.any(axis=(1, 2))
    assert seen[:5].all()
    assert seen[-5:].all()
    assert max(mean_iou(masks[seen], person[seen]) for person in (walk, other)) > 0.83
    assert load_one(path)["people"] == 2


def test_a_crowd_is_refused_until_a_region_picks_one_of_them(short, scene, film):
    path = film([np.hstack([dressed(scene, mask)] * 3 + [scene]) for mask in short])
    with pytest.raises(EmptySequenceError, match=r"crowded.*set region"):
        ts.read(path)
    assert mean_iou(ts.read(path, region=(0, 0, *scene.shape[1::-1])), short) > 0.85


@pytest.mark.parametrize("thickness", [1, 2])
def test_a_box_that_is_drawn_around_the_walker_is_left_out_or_costs_its_frames(brisk, scene, film, thickness):
    """The box is too thin to change the figure's area by much."""
    frames = [dressed(scene, mask) for mask in brisk]
    for frame, mask in zip(frames[10:13], brisk[10:13], strict=True):
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        cv2.rectangle(frame, (left - 3, top - 3, width + 6, height + 6), (150, 220, 170), thickness)
    masks = ts.read(film(frames))
    seen = masks.any(axis=(1, 2))
    assert set(np.flatnonzero(~seen)) <= {10, 11, 12}
    assert min(mean_iou([masks[frame]], [brisk[frame]]) for frame in np.flatnonzero(seen)) > 0.9


def test_start_stop_and_region_narrow_where_to_look(walk, scene, film):
    above = walk[:, :, ::-1]
    path = film(
        [np.vstack([dressed(scene, first), dressed(scene, second)]) for first, second in zip(above, walk, strict=True)]
    )
    rows, columns = walk.shape[1:]
    assert mean_iou(ts.read(path, start=4, stop=26, region=(0, rows, columns, rows)), walk[4:26]) > 0.85
    for settings, message in [
        ({"start": 99}, "none from start to stop"),
        ({"start": 5, "stop": 5}, "stop must be after start"),
        ({"region": (0, 0, 10)}, "left, top, width and height"),
        ({"region": (900, 0, 10, 10)}, "outside the picture"),
    ]:
        with pytest.raises(InputError, match=message):
            ts.read(path, **settings)


def test_a_large_picture_gives_masks_of_its_own_size(brisk, film):
    large = [cv2.resize(mask.view(np.uint8), None, fx=4, fy=4) > 0 for mask in brisk[::3]]
    ground = paving(large[0].shape, grain=2)
    assert mean_iou(ts.read(film([dressed(ground, mask) for mask in large])), large) > 0.93


def test_a_stretch_with_nobody_in_it_is_passed_over(brisk, scene, film, monkeypatch):
    monkeypatch.setattr(background, "STRETCH", 30)
    masks = ts.read(film([scene] * 30 + [dressed(scene, mask) for mask in brisk]))
    assert mean_iou(masks[30:], brisk) > 0.85


def test_a_long_video_is_not_held_and_its_light_may_change(tmp_path, monkeypatch):
    monkeypatch.setattr(background, "STRETCH", 27)
    monkeypatch.setattr(people, "KEPT_BYTES", 1 << 20)

    def frame(index):
        picture = np.full((120, 160, 3), 100 + index // 6, np.uint8)
        picture[30:90, 5 + 5 * abs(index % 54 - 27) :][:, :10] = 0, 0, 255
        return picture

    path = write_video(tmp_path / "a.avi", [frame(index) for index in range(432)], "rawvideo", "bgr24")
    monkeypatch.setattr("gpu_topsig.readers.files.KEPT_BYTES", 1 << 20)
    load_one(path, stop=20)
    tracemalloc.start()
    try:
        loaded = load_one(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert {tuple(box[2:4]) for box in loaded["boxes"]} == {(60, 10)}
    assert loaded["frames"] == 432
    assert peak < path.stat().st_size / 2


def test_the_weizmann_video_gives_masks_near_the_published_ones(real_data):
    published = ts.read(real_data / "weizmann/classification_masks.mat/ido_walk")
    assert mean_iou(ts.read(real_data / "weizmann/videos/ido_walk.avi"), published) >= 0.8


def test_the_weizmann_video_is_nearest_to_its_own_published_walk(real_data, tmp_path, client):
    for name in ("daria", "denis", "eli", "ido", "ira", "lena", "lyova", "moshe", "shahar"):
        walk = "lena_walk1" if name == "lena" else f"{name}_walk"
        np.save(tmp_path / f"{name}.npy", ts.read(real_data / "weizmann/classification_masks.mat" / walk))
    ts.run(tmp_path, tmp_path / "store.zarr", client=client)
    matches = ts.open_store(tmp_path / "store.zarr").query(real_data / "weizmann/videos/ido_walk.avi")
    assert "ido" in matches.iloc[0].tolist()


@pytest.mark.parametrize(("shirt", "trousers"), [(110, 110), (110, 30), (30, 110)])
def test_grey_clothes_that_look_like_shade_are_refused(short, scene, film, shirt, trousers):
    grey = scene[:, :, [1, 1, 1]]
    path = film([dressed(grey, mask, (shirt,) * 3, (trousers,) * 3) for mask in short])
    with pytest.raises(EmptySequenceError, match="segmenter"):
        ts.read(path)


@pytest.mark.parametrize("length", [0.4, 0.7])
def test_a_soft_shadow_toward_the_camera_is_not_taken_for_trousers(short, film, length):
    masks = np.pad(short, [(0, 0), (0, 70), (0, 0)])
    frames = []
    for mask in masks:
        feet = np.flatnonzero(mask.any(axis=1))[-1]
        onto_floor = np.array([[1, 0, 0], [0, -length, feet * (1 + length)]])
        shadow = cv2.warpAffine(mask.astype(np.float32), onto_floor, mask.shape[::-1])
        frames.append(dressed(170 - 50 * shadow[:, :, None], mask, (30,) * 3, (30,) * 3))
    assert mean_iou(ts.read(film(frames)), masks) > 0.9


def test_a_ball_is_followed_through_its_bounces(film):
    masks = np.zeros((40, 180, 320), np.uint8)
    for index, mask in enumerate(masks):
        cv2.circle(mask, (20 + 6 * index, round(150 - 100 * abs(np.sin(index / 5)))), 12, 1, -1)
    scene = paving(masks.shape[1:])
    assert mean_iou(ts.read(film([dressed(scene, mask > 0) for mask in masks])), masks > 0) > 0.9


@pytest.mark.parametrize(
    ("channels", "rows", "is_refused"),
    [([0, 1, 2], 30, True), ([0, 1, 2], 16, False), ([1, 1, 1], 16, True)],
    ids=["much", "a little", "a little, in grey"],
)
def test_clothes_that_barely_differ_from_the_scene_are_refused(short, scene, tmp_path, channels, rows, is_refused):
    frames = np.array([dressed(scene, mask) for mask in short])
    band = np.s_[40 : 40 + rows]
    np.copyto(frames[:, band], scene[band] + 20, where=np.array(short)[:, band, :, None])
    path = write_video(tmp_path / "a.avi", [frame[:, :, channels] for frame in filmed(frames)], "rawvideo")
    if is_refused:
        with pytest.raises(EmptySequenceError, match=r"too like the scene.*topsig segmenter"):
            ts.read(path)
    else:
        assert mean_iou(ts.read(path), short) > 0.85


def test_a_deep_shadow_with_a_soft_edge_is_left_out(short, scene, film):
    shadows = [cv2.GaussianBlur(np.roll(mask, 14, axis=1).astype(np.float32), (0, 0), 9) for mask in short]
    lit = [scene * (1 - 0.8 * shadow[:, :, None]) for shadow in shadows]
    masks = ts.read(film([dressed(wall, mask, (20,) * 3, (20,) * 3) for wall, mask in zip(lit, short, strict=True)]))
    assert mean_iou(masks, short) > 0.8


def test_a_hard_shadow_that_lies_flat_on_the_ground_is_left_out_and_the_feet_are_kept(short, scene, film):
    frames = []
    for mask in short:
        rows, columns = np.nonzero(mask)
        ground = scene.copy()
        ground[rows.max() - 1 : rows.max() + 4, int(columns.mean()) :][:, :50] *= 0.3
        frames.append(dressed(ground, mask))
    masks = ts.read(film(frames))
    assert mean_iou(masks, short) > 0.92
    assert masks[np.array(short)].mean() > 0.97


def test_a_pale_hat_with_edges_is_not_taken_for_shade(short, scene, film):
    hats = np.array([mask & (np.arange(len(mask)) < np.nonzero(mask)[0].min() + 11)[:, None] for mask in short])
    frames = [dressed(np.full_like(scene, 170), mask) for mask in short]
    for frame, hat in zip(frames, hats, strict=True):
        frame[hat] = 115
    assert ts.read(film(frames))[hats].mean() > 0.8


def test_what_flickers_beside_the_walker_is_left_out(short, scene, film):
    specks = np.zeros_like(short)
    for speck, mask in zip(specks, short, strict=True):
        rows, columns = np.nonzero(mask)
        speck[rows.min() : rows.min() + 4, columns.max() + 6 : columns.max() + 10] = True
    masks = ts.read(film([dressed(scene, mask) for mask in short | specks]))
    assert mean_iou(masks, short) > 0.9
    assert not masks[specks].any()


def test_a_blurred_reflection_of_another_hue_is_left_out(short, film):
    masks = np.pad(short, [(0, 0), (0, 90), (0, 0)])
    frames = []
    for mask in masks:
        feet = np.flatnonzero(mask.any(axis=1))[-1]
        mirror = np.array([[1, 0, 0], [0, -0.6, 1.6 * feet]])
        share = cv2.GaussianBlur(cv2.warpAffine(mask.astype(np.float32), mirror, mask.shape[::-1]), (0, 0), 5)
        frames.append(dressed((200, 130, 80) - share[:, :, None] * (130, 65, 10), mask, (30,) * 3, (30,) * 3))
    assert mean_iou(ts.read(film(frames), least_quality=0), masks) > 0.85


def test_a_little_motion_blur_is_cut_at_the_edge_and_much_is_refused(short, scene, film):
    frames = [dressed(scene, mask) - scene for mask in short]
    assert mean_iou(ts.read(film([scene + cv2.blur(frame, (3, 1)) for frame in frames])), short) > 0.9
    with pytest.raises(EmptySequenceError, match=r"outline is unsure.*segmenter"):
        ts.read(film([scene + cv2.blur(frame, (11, 1)) for frame in frames]))


def test_a_dark_walker_before_a_plain_wall_is_found_in_grey_video(short, scene, film):
    wall = np.full_like(scene, 170)
    assert mean_iou(ts.read(film([dressed(wall, mask, (30,) * 3, (30,) * 3) for mask in short])), short) > 0.9


def test_a_streak_above_the_head_seldom_makes_the_walker_taller(short, film):
    """Noise may thicken it, and then it is taken for a part of the figure."""
    truth = np.pad(short, [(0, 0), (20, 0), (0, 0)])
    streaked = truth.copy()
    for mask in streaked:
        top, middle = np.argwhere(mask)[0]
        mask[top - 7 : top - 5, middle - 10 : middle + 10] = True
    masks = ts.read(film([dressed(paving(truth.shape[1:]), mask) for mask in streaked]))
    tops, true_tops = (stack.any(axis=2).argmax(axis=1) for stack in (masks, truth))
    assert np.mean(np.abs(tops - true_tops) <= 1) > 0.7
