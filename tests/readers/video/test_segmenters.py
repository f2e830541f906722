"""A model file or a function in place of background subtraction."""

import json
import pickle

import cv2
import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.masks.tracking import Followed
from gpu_topsig.readers.video import segmenters
from gpu_topsig.readers.video.frames import Frame
from gpu_topsig.readers.video.people import find_person
from gpu_topsig.readers.video.segmenters import follow
from tests.support.footage import colour_model, dressed, filmed, jumping_jacks, mean_iou, paving, write_video
from tests.support.saved import load_one

pytestmark = pytest.mark.slow

RED = (40, 40, 200)


def red_pixels(picture):
    return picture[:, :, 0].astype(int) - picture[:, :, 1] > 64


def film(path, masks, scenes):
    frames = [dressed(scene, mask, RED, RED) for scene, mask in zip(scenes, masks, strict=True)]
    return write_video(path, filmed(frames), "mpeg4")


@pytest.fixture(scope="module")
def jacks(tmp_path_factory):
    masks = jumping_jacks(12)
    return masks, film(tmp_path_factory.mktemp("jacks") / "jacks.mp4", masks, [paving(masks.shape[1:])] * 12)


@pytest.fixture(scope="module", params=["model", "function"])
def segmenter(request, tmp_path_factory):
    return colour_model(tmp_path_factory.mktemp("model") / "red.onnx") if request.param == "model" else red_pixels


def test_someone_on_the_spot_is_found_whole(jacks, segmenter):
    masks, path = jacks
    assert mean_iou(ts.read(path, segmenter=segmenter), masks) > 0.85


def test_the_camera_may_move_freely(walk, tmp_path, segmenter):
    path = film(tmp_path / "a.avi", walk[:10], [paving(walk.shape[1:], seed) for seed in range(10)])
    assert mean_iou(ts.read(path, segmenter=segmenter), walk[:10]) > 0.85


def test_one_of_two_people_is_followed(walk, tmp_path, segmenter):
    other = walk[:, :, ::-1]
    path = film(tmp_path / "a.mp4", walk | other, [paving(walk.shape[1:])] * len(walk))
    masks = ts.read(path, segmenter=segmenter)
    seen = masks.any(axis=(1, 2))
    assert seen.sum() > 15
    assert max(mean_iou(masks[seen], person[seen]) for person in (walk, other)) > 0.83
    assert load_one(path, segmenter=segmenter)["people"] == 2


@pytest.mark.parametrize(
    "form",
    [
        lambda mask, noise: np.float32(mask),
        lambda mask, noise: mask + 0.02 * noise - 0.03,
        lambda mask, noise: np.uint8(250 * mask + noise),
        lambda mask, noise: np.uint8(250 * mask + (noise == 4)),
        lambda mask, noise: 250.0 * mask + noise - 1,
        lambda mask, noise: 9 * mask - 4.0,
        lambda mask, noise: np.uint8(15 * mask),
    ],
    ids=["chances", "resized chances", "bytes", "bytes with specks", "resized bytes", "scores", "numbers"],
)
def test_a_functions_scale_is_settled_for_the_whole_video(form):
    masks = jumping_jacks(8)
    masks[:2] = False
    frames = [Frame.of_rgb(np.uint8([[90, 90, 90], RED[::-1]])[mask.view(np.uint8)]) for mask in masks]
    noise = np.random.default_rng(0).integers(0, 5, masks.shape[1:])
    segmenter = segmenters.name_segmenter(lambda picture: form(red_pixels(picture), noise))
    np.testing.assert_array_equal(find_person(frames, None, segmenter, 0).stacked(), masks)


def test_bytes_that_are_small_throughout_show_nobody(jacks):
    with pytest.raises(EmptySequenceError, match="finds nobody"):
        ts.read(jacks[1], segmenter=lambda picture: picture[:, :, 0] % 5)


def test_a_models_chances_may_dip_below_zero(jacks, tmp_path):
    masks, path = jacks
    model = colour_model(tmp_path / "red.onnx", weights=(0.1, -0.1, -0.9), bias=0.7)
    assert mean_iou(ts.read(path, segmenter=model), masks) > 0.85


def test_a_segmenter_that_cannot_serve_is_named(jacks, tmp_path):
    _, path = jacks
    (tmp_path / "cut.onnx").write_bytes(colour_model(tmp_path / "red.onnx").read_bytes()[:50])
    for choice, message in [
        (tmp_path / "absent.tflite", r"absent\.tflite cannot be read"),
        (tmp_path / "model.pt", r"\.tflite or \.onnx"),
        (tmp_path / "cut.onnx", r"cut\.onnx cannot be the segmenter"),
        (lambda picture: cv2.resize(picture[:, :, 0], (8, 8)), r"shape \(8, 8\)"),
        (3, "a model file or a function"),
    ]:
        with pytest.raises(InputError, match=message):
            ts.read(path, segmenter=choice)
    with pytest.raises(EmptySequenceError, match="finds nobody"):
        ts.read(path, segmenter=colour_model(tmp_path / "blind.onnx", bias=-50), stop=3)


def test_a_configuration_has_the_models_hash(jacks, tmp_path):
    model = colour_model(tmp_path / "red.onnx")
    before = GaitParameters.of({"segmenter": model})
    assert GaitParameters.of({"segmenter": str(model)}) == before
    colour_model(model, bias=-3)
    assert GaitParameters.of({"segmenter": model}) != before
    assert GaitParameters.recorded(json.loads(json.dumps(before.settings()))) == before
    with pytest.raises(InputError, match="has changed"):
        ts.read(jacks[1], segmenter=before.segmenter)


def test_a_configuration_tells_functions_apart_and_carries_one_to_a_worker(monkeypatch):
    def above(level):
        return lambda picture: picture[:, :, 0] > level

    first, again, second = (GaitParameters.of({"segmenter": above(level)}) for level in (1, 1, 2))
    assert first == again != second
    parameters = GaitParameters.of({"segmenter": red_pixels})
    sent = pickle.dumps(parameters)
    monkeypatch.setattr(segmenters, "_given", {})
    with pytest.raises(InputError, match="Pass that function"):
        segmenters.open_segmenter(parameters.segmenter)
    arrived = segmenters.open_segmenter(pickle.loads(sent).segmenter)
    assert arrived.mask(Frame.of_rgb(np.uint8([[RED, RED[::-1]]] * 2))).tolist() == [[False, True]] * 2


def test_a_model_that_crashes_opencv_is_refused(jacks, tmp_path, monkeypatch):
    monkeypatch.setattr(segmenters, "_TRIAL", "import os; os.abort()")
    with pytest.raises(InputError, match=r"red\.onnx cannot be the segmenter.*256 x 256"):
        ts.read(jacks[1], segmenter=colour_model(tmp_path / "red.onnx"))


def test_a_model_that_is_moved_keeps_its_configuration(jacks, tmp_path, client):
    _, path = jacks
    model = colour_model(tmp_path / "red.onnx", bias=-2.4)
    videos = tmp_path / "videos"
    videos.mkdir()
    (videos / "first.mp4").write_bytes(path.read_bytes())
    ts.run(videos, tmp_path / "s.zarr", segmenter=model, client=client)
    moved = model.rename(tmp_path / "moved.onnx")
    (videos / "again.mp4").write_bytes(path.read_bytes())
    ts.run(videos, tmp_path / "s.zarr", segmenter=moved, client=client)
    store = ts.open_store(tmp_path / "s.zarr")
    assert len(store.configurations) == 1
    assert store.table(segmenter=moved).loc["again", "status"] == "ok"


class UprightOnly:
    """Finds what is red. If that leans, it also takes the scenery above for a head, though unsurely."""

    def scores(self, picture):
        figure = red_pixels(picture)
        rows, columns = np.nonzero(figure)
        scores = np.where(figure, 9, -9).astype(np.float32)
        if abs(np.polyfit(rows, columns, 1)[0]) > 0.3:
            scores[rows.min() : 128, 110:146] = scores[rows.min() : 128, 110:146].clip(min=1)
        return scores


@pytest.mark.parametrize("side", [-1, 1])
def test_someone_who_leans_is_shown_to_a_model_upright(side):
    masks = np.zeros((10, 200, 200), np.uint8)
    for index, mask in enumerate(masks):
        reach = np.rint(60 * np.array([side * np.sin(index / 12), np.cos(index / 12)])).astype(int)
        cv2.line(mask, (100 - reach).tolist(), (100 + reach).tolist(), 1, 12)
    frames = [Frame.of_rgb(np.uint8([[90, 90, 90], RED[::-1]])[mask]) for mask in masks]
    found = Followed(masks.shape[1:], len(masks), follow(UprightOnly(), frames))
    assert mean_iou(found.stacked()[-4:], masks[-4:] > 0) > 0.9
