"""Long recordings. The truth for a pass or a clip is the same frames, swept or computed alone."""

import shutil
import tracemalloc

import cv2
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpu_topsig as ts
from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.gait import reader
from gpu_topsig.gait.cropping import crop_passes
from gpu_topsig.gait.method import Ingest
from gpu_topsig.gait.parameters import ClipParameters
from gpu_topsig.geometry.walkers import Walker, film
from gpu_topsig.methods.sequences import MostlyOne, Sequences
from gpu_topsig.readers import formats
from tests.support.footage import colour_model, dressed, filmed, mean_iou, paving, write_video
from tests.support.saved import load_one, png, sources, write

PEOPLE = ("ann", "bob", "cy")
FRAMES = 24
RED = (40, 40, 200)
PASSES = ["gate#1", "gate#2", "gate#3"]
LABELS = "sequence,subject,site\ngate,,yard\ngate.npy#1,ann,\ngate#2,bob,\ngate#3,cy,\n" + "".join(
    f"{name},{name},lab\n" for name in PEOPLE
)


def sweep(source, store, **settings):
    ts.run(source, store, progress=False, **settings)
    return ts.open_store(store)


def in_turn(walks, gap=50):
    blank = np.zeros((gap, *walks[0].shape[1:]), bool)
    return np.concatenate([part for walk in walks for part in (blank, walk)][1:])


@pytest.fixture(scope="module")
def takes():
    """Two walks by each person."""
    rng = np.random.default_rng(3)
    walkers = [Walker.random(rng) for _ in PEOPLE]
    return [[film(walker, rng, FRAMES) for walker in walkers] for _ in range(2)]


@pytest.fixture(scope="module")
def folder(takes, tmp_path_factory):
    """A walk by each person, and a recording in which they pass again."""
    root = tmp_path_factory.mktemp("recordings")
    write(root, {"in/labels.csv": LABELS.encode()})
    for name, frames in zip([*PEOPLE, "gate"], [*takes[0], in_turn(takes[1])], strict=True):
        np.save(root / "in" / name, frames)
    ts.ingest(root / "in", root / "masks.zarr", progress=False)
    return root


@pytest.fixture(scope="module")
def store(folder):
    return sweep(folder / "in", folder / "passes.zarr")


@pytest.fixture(scope="module")
def clips(folder):
    return sweep(folder / "masks.zarr", folder / "clips.zarr", clip_frames=[12, 20, 80], clip_step=4)


def test_each_pass_is_a_row_with_its_own_frames_labels_and_results(store, takes):
    table = store.table()
    assert table.index.tolist() == [*PEOPLE, *PASSES]
    facts = table.loc[PASSES, ["pass_number", "first_frame", "last_frame", "dropped"]]
    assert facts.to_numpy().tolist() == [[1, 0, 23, 0], [2, 74, 97, 0], [3, 148, 171, 0]]
    labels = table.loc[PASSES, ["subject", "site", "recording"]]
    assert labels.to_numpy().tolist() == [[name, "yard", "gate"] for name in PEOPLE]
    walks = [*takes[0], *takes[1]]
    data = store.dataset()
    np.testing.assert_array_equal(data["located"], ts.located_signatures(walks))
    np.testing.assert_array_equal(data["signature"], ts.signatures(map(ts.align, walks)))
    np.testing.assert_array_equal(store.barcodes("gate#3")["top"][1], ts.barcodes(ts.align(walks[-1]))["top"][1])
    np.testing.assert_array_equal(store.explain("gate#2", frames=True).frames["gate#2"], ts.align(walks[-2]))


def test_a_mask_store_keeps_the_passes(store, folder, takes):
    swept = sweep(folder / "masks.zarr", folder / "from-masks.zarr")
    xr.testing.assert_identical(swept.dataset(), store.dataset())
    np.testing.assert_array_equal(ts.align(ts.read(folder / "masks.zarr/gate#2")), ts.align(takes[1][1]))
    with pytest.raises(InputError, match="gate#1"):
        ts.read(folder / "masks.zarr/gate")
    for source in ("in/gate.npy", "masks.zarr"):
        titles = [part.get_suptitle() for part in ts.preview(folder / source, frames=2).subfigs]
        assert [title.partition(".")[0] for title in titles[-3:]] == [f"{id}: ok" for id in PASSES]


@pytest.mark.parametrize("array", ["later_located", "sequence_reasons"])
def test_lost_passes_are_noticed_and_computed_again(store, folder, tmp_path, array):
    copy = shutil.copytree(folder / "passes.zarr", tmp_path / "copy.zarr")
    (chunk,) = copy.glob(f"shared/*/{array}/c/0")
    chunk.unlink()
    with pytest.raises(StoreError, match=array):
        ts.open_store(copy).dataset().load()
    assert not ts.open_store(copy).verify(sample=0).passed
    xr.testing.assert_identical(sweep(folder / "in", copy).dataset(), store.dataset())


def test_a_recording_may_lose_its_passes(takes, tmp_path):
    for frames, ids in ((in_turn(takes[1]), PASSES), (takes[1][0], ["gate"])):
        np.save(tmp_path / "gate.npy", frames)
        assert sweep(tmp_path / "gate.npy", tmp_path / "a.zarr", height=16).table().index.tolist() == ids
    assert ts.open_store(tmp_path / "a.zarr").verify(sample=0).passed


def test_a_table_of_subjects_gives_each_pass_its_own_persons_row(store, folder, tmp_path):
    copy = shutil.copytree(folder / "passes.zarr", tmp_path / "copy.zarr")
    write(tmp_path, {"owner.csv": b"sequence,subject\ngate,ann\n", "people.csv": b"subject,consent\nann,yes\nbob,no\n"})
    sweep(folder / "in", copy, labels=tmp_path / "owner.csv")
    table = sweep(folder / "in", copy, labels=tmp_path / "people.csv").table()
    assert table["consent"].tolist() == ["yes", "no", ""] * 2
    with pytest.raises(InputError, match="input=gate"):
        ts.remove(copy, {"consent": "no"})


@pytest.mark.filterwarnings("ignore:A table labels passes")
def test_labels_that_name_a_missing_pass_go_to_nobody_and_no_erasure_guesses(folder, tmp_path):
    path = tmp_path / "a.zarr"
    swept = sweep(folder / "in", path, stop=100, height=16)
    with pytest.warns(UserWarning, match="passes 1 to 3 of 'gate', whose last pass_number is 2"):
        assert swept.table()["subject"].tolist() == [*PEOPLE, "", ""]
    for condition in ("cy", {"from": "bob"}, {"except": list(PEOPLE)}):
        with pytest.raises(InputError, match="input=gate"):
            ts.remove(path, {"subject": condition})
    assert ts.remove(path, {"site": "yard"}).ids == ["gate"]
    sweep(folder / "in", path, height=16)
    assert ts.remove(path, {"subject": {"except": list(PEOPLE)}}).ids == []


def test_people_of_passes_count_among_shared_subjects(store, folder, takes, tmp_path):
    write(tmp_path, {"more/labels.csv": b"sequence,subject\ndoor#1,cy\n"})
    np.save(tmp_path / "more/door", takes[0][2][2:])
    assert ts.run(tmp_path / "more", tmp_path / "a.zarr", progress=False).ok == 1
    assert ts.merge([folder / "passes.zarr", tmp_path / "a.zarr"], tmp_path / "b.zarr").shared_subjects == 1
    assert ts.run(folder / "in", tmp_path / "a.zarr", add=True, progress=False).shared_subjects == 1


def test_probes_are_split_as_inputs_are(store, folder, takes):
    path = str(folder / "in/gate.npy")
    for probe, name in ((in_turn(takes[1]), "array"), (path, path), ("gate", "gate")):
        found = store.query(probe, k=1, where={"site": "lab"})
        assert found["probe"].tolist() == [f"{name}#{number}" for number in (1, 2, 3)]
        assert found["subject"].tolist() == list(PEOPLE)


def test_a_pass_is_refused_alone_and_stays_so_through_the_stores_life(takes, tmp_path):
    first, second, third = takes[0]
    noise = np.zeros_like(first[:12])
    noise[:, 20:100, 100:200] = np.random.default_rng(0).random((12, 80, 100)) < 0.5
    specks = np.zeros_like(first)
    specks[:, 9:11, 9:11] = True
    smaller = np.pad(third[:, ::2, ::-2], [(0, 0), *((0, size // 2) for size in third.shape[1:])])
    frames = in_turn([noise, first, specks, second[:3], smaller], gap=40)
    write(tmp_path, {"in/": b""})
    np.save(tmp_path / "in/gate", frames)
    np.save(tmp_path / "in/other", second)
    summary = ts.run(tmp_path / "in", tmp_path / "a.zarr", height=32, progress=False)
    assert [(one["sequence"], one["status"]) for one in summary.problems] == [("gate#1", "skipped")]
    sweep(tmp_path / "in", tmp_path / "a.zarr", height=32, windows=4)  # from the stored barcodes
    ts.remove(tmp_path / "a.zarr", where={"input": "other"}, yes=True)
    store = ts.open_store(tmp_path / "a.zarr")
    table = store.table(windows=4)
    assert table["status"].tolist() == ["skipped", "ok", "ok"]
    assert "not one figure" in table.loc["gate#1", "reason"]
    assert table.loc["gate#1", ["first_frame", "last_frame"]].tolist() == [0, 11]
    stacks = [ts.align(walk, height=32) for walk in (first, smaller)]
    np.testing.assert_array_equal(store.dataset(windows=4)["signature"][1:], ts.signatures(stacks, windows=4))
    assert store.verify().passed
    with pytest.warns(UserWarning, match="array#1. The foreground is not one figure"):
        assert store.query([frames], k=1, windows=4)["probe"].tolist() == ["array 0#2", "array 0#3"]
    with pytest.warns(UserWarning, match="gate#1. The foreground is not one figure"):
        assert store.query("gate", k=1, windows=4)["probe"].tolist() == ["gate#2", "gate#3"]
    with pytest.raises(InputError, match="None of its 2 passes"):
        store.query(in_turn([noise, noise]), windows=4)


@pytest.mark.parametrize("step", [1, 40])
def test_missing_numbers_are_frames_with_nobody(store, takes, tmp_path, step):
    frames = in_turn([walk[:10] for walk in takes[1]])
    write(tmp_path, {f"{step * number}.png": png(frame) for number, frame in enumerate(frames) if frame.any()})
    assert len(store.query(tmp_path, k=1)) == 3
    assert load_one(tmp_path, pass_gap=51)["frames"] == 30
    first = load_one(tmp_path, start=10)
    assert (first["first_frame"], first["last_frame"]) == (10, 19)


def test_specks_do_not_outweigh_the_people_of_a_long_recording(walk):
    speck = np.zeros_like(walk[0])
    speck[9:12, 9:12] = True
    frames = [*walk[:20], *[speck] * 6_000, *walk[:20]]
    assert [one.kept[0] for one in crop_passes(frames, False, 60, gap=40)] == [0, 6_020]


def test_ids_do_not_clash_with_inputs_that_look_like_passes():
    assert Sequences(np.array([2, 0])).ids(["a", "a#2"]) == ["a##1", "a##2", "a#2"]


def test_clips_are_stretches_of_their_pass(clips, takes):
    data = clips.dataset(where={"recording": "gate", "subject": "bob"}, clip_frames=12)
    assert data["sequence"].values.tolist() == ["gate#5", "gate#6", "gate#7", "gate#8"]
    assert data["first_frame"].values.tolist() == [74, 78, 82, 86]
    assert data["last_frame"].values.tolist() == [85, 89, 93, 97]
    stretches = [takes[1][1][start : start + 12] for start in (0, 4, 8, 12)]
    mirror = bool(data["mirrored"][0])
    np.testing.assert_array_equal(data["located"], ts.located_signatures(stretches, mirror=mirror))
    assert clips.table(clip_frames=80)["frames"].tolist() == [FRAMES] * 6


def test_accuracy_against_length_is_one_grid(clips):
    result = clips.evaluate(gallery={"site": "lab"})
    assert len(result.grid()) == 3
    assert [len(one.trials) for one in result.configurations.values()] == [12, 6, 3]


def test_clips_taken_elsewhere_still_know_their_recordings(clips):
    features = clips.features(clip_frames=12)
    elsewhere = ts.Collection.from_embeddings(features, features["subject"].values.tolist())
    assert elsewhere.inputs.tolist() == features["recording"].values.tolist()


def test_a_fused_row_is_not_scored_on_other_clips_of_what_a_member_learned_from(clips):
    learned_from = [id for id in clips.table(clip_frames=12).index if id.endswith(("#1", "#2"))]
    row = {"fuse": [clips.fit(where={"sequence": learned_from}, clip_frames=12), "located"]}
    rest = {"sequence": {"except": learned_from}}
    with pytest.raises(InputError, match="fitted on"):
        clips.compare([row], select=rest, probe={"recording": "gate"}, nearest="neighbour", clip_frames=12)


def test_a_query_leaves_out_the_clips_that_overlap_its_probe(clips):
    found = clips.query("ann#1", k=30, clip_frames=12)
    assert found.loc[found["recording"] == "ann", "sequence"].tolist() == ["ann#4"]
    assert len(clips.query("ann#1", k=2, clip_frames=12)) == 2


@pytest.mark.parametrize("masks", ["in", "masks.zarr"])
def test_comparison_methods_see_the_same_passes_and_clips(store, clips, folder, masks):
    rules = {"gallery": {"site": "lab"}, "masks": folder / masks}
    for swept, choice, trials in ((store, {}, 3), (clips, {"clip_frames": 20}, 6)):
        gei = swept.compare(["located", "gei"], **rules, **choice).evaluations["gei"]
        alone = folder / f"gei-{trials}.zarr"
        ts.ingest(folder / "in", alone, progress=False, **choice, **({"clip_step": 4} if choice else {}))
        expected = ts.open_store(alone).evaluate(matcher="gei", gallery={"site": "lab"})
        assert len(gei.trials) == trials
        np.testing.assert_allclose(gei.trials["distance"], expected.trials["distance"])
    with pytest.raises(InputError, match="different sequences"):
        clips.compare(**rules)


@pytest.mark.parametrize(
    "protocol",
    [
        {"gallery": {"sequence": ["ann#1", "bob#1", "cy#1"]}},
        {"split": {"kind": "combinations", "label": "sequence", "choose": 2}},
        {"split": {"kind": "random", "gallery": 1, "repeats": 5}},
        {"split": {"kind": "leave-one-out", "label": "sequence"}, "gallery": {"site": "lab"}},
        {"gallery": {"site": "lab"}, "probe": {"frames": 20}, "across": "first_frame"},
    ],
    ids=["fixed", "combinations", "random", "leave-one-out", "across"],
)
def test_no_recording_is_on_both_sides_of_a_split(clips, protocol):
    selection = clips.evaluate(protocol, clip_frames=20).replay.selection
    inputs = selection.collection.inputs
    sides = [(set(inputs[split.gallery]), set(inputs[split.probes])) for split in selection.splits()]
    assert any(probes for _, probes in sides)
    assert not any(gallery & probes for gallery, probes in sides)


def test_a_large_array_is_not_held_whole(walk, tmp_path, monkeypatch):
    frames = in_turn([walk[:10]] * 2, gap=400)
    np.save(tmp_path / "a.npy", frames)
    whole = load_one(tmp_path)
    monkeypatch.setattr(formats, "KEPT_BYTES", 0)
    monkeypatch.setattr("gpu_topsig.readers.files.KEPT_BYTES", 0)
    tracemalloc.start()
    streamed = load_one(tmp_path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert streamed == whole
    assert peak < frames.nbytes / 3
    np.save(tmp_path / "a.npy", np.asfortranarray(frames))
    assert load_one(tmp_path) == whole
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes().replace(b"True", b"False ")[:-9])
    with pytest.raises(InputError, match="not a whole NumPy array"):
        load_one(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["masks", "subtraction", "function", "model"])
def test_each_pass_of_a_video_has_its_own_person(walk, tmp_path, kind):
    brisk = np.array([np.roll(mask, 80 - 5 * index, axis=1) for index, mask in enumerate(walk)])[::2]
    truth = in_turn([brisk, brisk[:, :, ::-1]], gap=12)
    if kind == "masks":
        frames = [cv2.merge([np.uint8(255) * mask] * 3) for mask in truth]
    else:
        scene = paving(walk.shape[1:])
        frames = filmed([dressed(scene, mask, RED, RED) for mask in truth])
    path = write_video(tmp_path / "gate.avi", frames, "rawvideo")
    segmenters = {"function": lambda rgb: rgb[:, :, 0].astype(int) - rgb[:, :, 1] > 64}
    segmenter = colour_model(tmp_path / "red.onnx") if kind == "model" else segmenters.get(kind, "")
    seen = truth.any(axis=(1, 2))
    assert mean_iou(ts.read(path, segmenter=segmenter, pass_gap=10)[seen], truth[seen]) > 0.8
    (source,) = sources(path).values()
    loaded = Ingest().load(reader.list_files(source), ClipParameters.of({"segmenter": segmenter, "pass_gap": 10}))
    facts = pd.DataFrame(MostlyOne.of(loaded).expand(loaded)["facts"], columns=Ingest.facts)
    assert facts[["first_frame", "last_frame", "direction", "people"]].to_numpy().tolist() == [
        [0, 14, -1, 1],
        [27, 41, 1, 1],
    ]


@pytest.mark.slow
def test_a_pass_of_a_video_is_refused_alone(walk, tmp_path):
    brisk = np.array([np.roll(mask, 80 - 5 * index, axis=1) for index, mask in enumerate(walk)])[::2]
    distant = np.pad(brisk[:, ::3, ::3], [(0, 0), *((60, size) for size in brisk.shape[1:])])
    truth = in_turn([distant[:, : brisk.shape[1], : brisk.shape[2]], brisk], gap=12)
    scene = paving(walk.shape[1:])
    path = write_video(tmp_path / "gate.avi", filmed([dressed(scene, mask) for mask in truth]), "rawvideo")
    with pytest.warns(UserWarning, match="Frames 0 to 14 are left blank.*too small"):
        masks = ts.read(path, pass_gap=10)
    assert np.flatnonzero(masks.any(axis=(1, 2))).tolist() == list(range(27, 42))
