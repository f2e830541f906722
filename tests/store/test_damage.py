"""Each file of a small store of each method is lost, cut short or has a bit flipped.

Unless the tests are thorough, a sample of the files meets one fault each, and a run mends several files at once.
"""

import random
import shutil

import numpy as np
import pytest
import zarr

import gpu_topsig as ts
from gpu_topsig.geometry.rig import write_recording
from gpu_topsig.store.table import HEAVY_BLOCK
from tests.support import clips
from tests.support.rigs import rally, ring
from tests.support.sweeping import IS_THOROUGH, contents, files_of, write_arrays

FAULTS = ("lost", "cut short", "flipped")
SAMPLED_FILES = 12
SETTINGS = {"gait": {"height": 14, "windows": 4}, "masks": {}, "attractor": {}, "volume": {"voxel": 0.08}}


def write_inputs(method, root):
    if method == "attractor":
        root.mkdir()
        for seed, action in enumerate(list(clips.ACTIONS)[:2]):
            (root / f"{action}.bvh").write_text(clips.bvh(action, seed, seconds=1.6))
        (root / "broken.bvh").write_text("")
    elif method == "volume":
        write_recording(root / "anna", ring(3), rally(["forehand"], 0)[0])
        write_recording(root / "broken", ring(1), rally()[0][:2])
    else:
        write_arrays(root, {"anna": 1, "ben": 2})
        (root / "broken.npy").write_bytes(b"")
    (root / "labels.csv").write_text("sequence,subject\nbroken,nobody\n")
    return root


def spoil(path, fault, rng):
    content = bytearray(path.read_bytes())
    path.unlink()
    if fault == "cut short":
        path.write_bytes(content[: rng.randrange(len(content))])
    elif fault == "flipped":
        content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        path.write_bytes(content)


def readers(method):
    def arrays(store):
        return store.dataset().load(scheduler="synchronous").to_dict()

    found = [lambda store: contents(store.info()["store"]), arrays]
    if method != "masks":
        found.append(lambda store: store.barcodes(store.table().query("status == 'ok'").index[0]))
    return found


def assert_right_or_named(location, path, expected):
    for read, answer in expected:
        try:
            np.testing.assert_equal(read(ts.open_store(location)), answer)
        except ts.TopsigError as error:
            assert f"{path} is damaged" in str(error)  # noqa: PT017


@pytest.mark.parametrize("method", SETTINGS)
def test_damage_to_any_file_is_seen_and_mended(method, client, tmp_path):
    rng = random.Random(0)
    store, data = tmp_path / "store.zarr", write_inputs(method, tmp_path / "data")

    def run():
        return ts.run(data, store, method=method, client=client, progress=False, **SETTINGS[method])

    def assert_mended(paths):
        summary = run()
        assert (set(summary.repaired), summary.lost) == (set(paths), 0)
        assert contents(store) == whole
        assert ts.open_store(store).verify(0).passed

    assert run().failed == 1
    whole, files = contents(store), files_of(store)
    expected = [(read, read(ts.open_store(store))) for read in readers(method)]
    for path, content in sorted(files.items()) if IS_THOROUGH else rng.sample(sorted(files.items()), SAMPLED_FILES):
        for fault in FAULTS if IS_THOROUGH else [rng.choice(FAULTS)]:
            spoil(store / path, fault, rng)
            assert ts.open_store(store).verify(0).damaged == [path], fault
            assert_right_or_named(store, path, expected if IS_THOROUGH else [rng.choice(expected)])
            if IS_THOROUGH:
                assert_mended([path])
            (store / path).write_bytes(content)

    # A copy of the root and of the catalogue must stay whole.
    for kind in ("zarr.json", "/c/"):
        paths = [path for path in files if kind in path and not path.startswith("catalogue-spare")]
        paths = rng.sample(paths, len(paths) // 2)
        for path in paths:
            spoil(store / path, "flipped", rng)
        assert_mended(paths)


@pytest.fixture
def masks(client, tmp_path):
    """A store that is the only copy of all its inputs but the last."""
    data = write_arrays(tmp_path / "data", {f"{number}": number for number in range(HEAVY_BLOCK + 2)})
    ts.ingest(data, tmp_path / "masks.zarr", client=client, progress=False)
    for number in range(HEAVY_BLOCK + 1):
        (data / f"{number}.npy").unlink()
    return tmp_path / "masks.zarr"


def test_a_repair_gives_up_only_the_results_that_are_damaged(masks, client, tmp_path):
    def ingest_without(chunks):
        (shared,) = masks.glob("shared/masks-*")
        for chunk in chunks:
            (shared / chunk).unlink()
        return ts.ingest(tmp_path / "data", masks, client=client, progress=False)

    def bits():
        return next(rows for name, rows in contents(masks).items() if name.endswith("bits"))

    before = bits()
    assert ingest_without(["status/c/0", "reason/c/0", "fingerprint/c/0/0", "bits/zarr.json"]).lost == 0
    assert bits() == before
    assert ingest_without(["bits/c/1"]).lost == 1
    assert ts.open_store(masks).table().query("status != 'ok'").index.tolist() == [f"{HEAVY_BLOCK}"]
    assert [id for id, row in bits().items() if row != before[id]] == [f"{HEAVY_BLOCK}"]


def test_damaged_masks_stop_a_sweep_by_name(masks, client, tmp_path):
    shutil.rmtree(next(masks.glob("shared/masks-*/facts/c")))
    with pytest.raises(ts.TopsigError, match="facts/c/0/0 is damaged"):
        ts.run(masks, tmp_path / "gait.zarr", height=14, client=client, progress=False)


def test_erasing_does_not_give_up_results_that_a_copy_could_restore(masks):
    (chunk,) = masks.glob("shared/masks-*/facts/c/0/0")
    chunk.unlink()
    before = files_of(masks)
    with pytest.raises(ts.TopsigError, match="facts/c/0/0 is damaged"):
        ts.remove(masks, {"sequence": "7"}, yes=True)
    assert files_of(masks) == before


def test_a_note_that_another_program_adds_to_the_root_is_no_damage(run, store):
    run()
    zarr.open_group(store).attrs["note"] = "mine"
    assert ts.open_store(store).verify(0).passed
