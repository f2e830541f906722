"""Masks and video as people have them, through to a store."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.gait import method
from gpu_topsig.gait.arrays import drawn
from gpu_topsig.gait.cropping import LATER_FACTS, MASK_FACTS, crop, frames_to_masks
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.methods.base import Context
from tests.support.footage import colour_model, dressed, filmed, jumping_jacks, paving, write_video
from tests.support.saved import frame_files, load_one, npy, sources, write
from tests.support.sweeping import topsig


@pytest.mark.parametrize("transparent", [0, 1])
def test_a_palette_with_a_transparent_entry_gives_what_is_opaque(walk, tmp_path, transparent):
    for number, mask in enumerate(walk[:3]):
        image = Image.fromarray((mask ^ bool(transparent)).astype(np.uint8))
        image.putpalette([0] * 6)
        content = io.BytesIO()
        image.save(content, "PNG", transparency=transparent)
        write(tmp_path, {f"{number}.png": content.getvalue()})
    assert np.array_equal(ts.read(tmp_path), walk[:3])


def test_masks_of_two_people_give_one_of_them(walk):
    other = walk[:, :, ::-1]
    cropped = crop(walk | other)
    assert cropped.people == 2
    assert {0, len(walk) - 1} <= set(cropped.kept)
    alone = [crop(person[cropped.kept]).masks.boxes.values[:, :4] for person in (walk, other)]
    assert min(np.abs(cropped.masks.boxes.values[:, :4] - boxes).max() for boxes in alone) <= 3


def test_start_stop_and_region_narrow_masks_too(walk, tmp_path):
    write(tmp_path, frame_files("a", walk) | {"b.npy": npy(walk)})
    for name in ("a", "b.npy"):
        assert np.array_equal(
            ts.read(tmp_path / name, start=3, stop=9, region=(50, 10, 200, 999)), walk[3:9, 10:, 50:250]
        )


def test_files_of_other_kinds_are_counted_by_suffix(walk, tmp_path):
    others = dict.fromkeys(["b.rm", "c/d.rm", "a/notes.doc", "labels.csv", "README.md"], b"")
    write(tmp_path, frame_files("a", walk[:2]) | others)
    with pytest.warns(UserWarning, match=r"Ignored .*: 2 \.rm, 1 \.doc\.$"):
        assert list(sources(tmp_path)) == ["a"]


def test_a_sequence_of_a_mask_store_is_read(walk, tmp_path, client):
    ts.ingest(write(tmp_path / "in", {"anna/walk.npy": npy(walk)}), tmp_path / "masks.zarr", client=client)
    masks = ts.read(tmp_path / "masks.zarr/anna/walk")
    assert np.array_equal(masks, walk[:, : masks.shape[1], : masks.shape[2]])
    assert masks.sum() == walk.sum()
    with pytest.raises(InputError, match=r"no sequence 'ben'.*anna/walk"):
        ts.read(tmp_path / "masks.zarr/ben")


def test_a_path_into_a_file_is_a_probe_in_the_shell(walk, tmp_path, client):
    savemat(tmp_path / "masks.mat", {"anna": walk.transpose(1, 2, 0), "ben": walk[:20].transpose(1, 2, 0)})
    ts.run(tmp_path / "masks.mat", tmp_path / "store.zarr", client=client, height=32)
    found = topsig("query", tmp_path / "store.zarr", tmp_path / "masks.mat/ben", "--json")
    nearest = json.loads(found.stdout)[0]
    assert (nearest["sequence"], nearest["distance"]) == ("masks/ben", 0)
    assert nearest["probe"] == str(tmp_path / "masks.mat/ben")


def test_masks_that_touch_the_edge_are_drawn_clear_of_it(walk):
    rows = np.flatnonzero(walk.any(axis=(0, 2)))
    cropped = walk[:, rows[0] : rows[-1] + 1]
    assert np.array_equal(ts.align(drawn(crop(cropped).masks)), ts.align(cropped))


def test_masks_stored_without_a_score_are_scored(walk):
    masks = frames_to_masks(walk, invert=False)
    older = masks | {"facts": masks["facts"][:, : -len(LATER_FACTS)]}
    new, old = (method.masks_to_signatures(each, [GaitParameters()], Context()).shared for each in (masks, older))
    people = MASK_FACTS.index("people")
    assert np.array_equal(np.delete(old["facts"], people, axis=1), np.delete(new["facts"], people, axis=1))
    assert (old["facts"][0, people], new["facts"][0, people]) == (method.NOT_COUNTED, 1)


@pytest.mark.parametrize("kind", ["model", "function"])
def test_a_sweep_uses_the_segmenter_and_so_does_a_query(tmp_path, client, kind):
    def red(picture):
        return picture[:, :, 0] / 2 > picture[:, :, 1]

    segmenter = colour_model(tmp_path / "red.onnx") if kind == "model" else red
    frames = [dressed(paving(mask.shape), mask, trousers=(40, 40, 190)) for mask in jumping_jacks(24)]
    path = write_video(write(tmp_path, {"in/": b""}) / "in/jacks.mp4", filmed(frames), "libx264")
    assert ts.run(tmp_path / "in", tmp_path / "store", client=client, segmenter=segmenter).ok == 1
    assert ts.run(tmp_path / "in", tmp_path / "store", client=client, segmenter=segmenter).computed == 0
    store = ts.open_store(tmp_path / "store")
    assert store.table().loc["jacks", "quality"] == load_one(path, segmenter=segmenter)["quality"] > 80
    assert store.query(path)["distance"].tolist() == pytest.approx([0], abs=0.01)


def test_shadows_that_are_marked_in_greys_are_not_parts_of_the_body(walk):
    marked = [np.select([mask, np.roll(mask, 20, 1), np.roll(mask, -20, 1)], [255, 85, 50]) for mask in walk]
    np.testing.assert_array_equal(ts.align(marked), ts.align(walk))


def test_something_small_and_fast_is_a_figure_if_it_holds_its_course():
    frames = np.zeros((12, 40, 300), bool)
    for index, frame in enumerate(frames):
        frame[10:18, 10 + 22 * index : 14 + 22 * index] = True
    assert crop(frames).quality == 100
    with pytest.raises(InputError, match="not one figure"):
        crop(frames[[0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11]])


def test_least_quality_lowers_the_bar(walk, tmp_path):
    shredded = walk.repeat(3, axis=2)
    shredded[:, ::2, ::2] = False
    write(tmp_path, {"walk.npy": npy(shredded)})
    with pytest.raises(InputError, match="lower least_quality"):
        load_one(tmp_path)
    assert load_one(tmp_path, least_quality=0)["quality"] < 60
    assert len(ts.align(shredded, least_quality=0)) == len(walk)
    assert ts.SignatureTransformer(least_quality=0).transform([shredded]).any()


def test_frames_that_come_only_once_and_in_one_buffer_give_the_same_stack(walk):
    class Camera:
        def __init__(self):
            self.frames = iter(walk * np.linspace(130, 255, len(walk))[:, None, None])

        def __iter__(self):
            buffer = np.empty(walk.shape[1:])
            for frame in self.frames:
                buffer[:] = frame
                yield buffer

    np.testing.assert_array_equal(ts.align(Camera()), ts.align(walk))
    np.testing.assert_array_equal(ts.located_signatures([Camera()]), ts.located_signatures([walk]))
