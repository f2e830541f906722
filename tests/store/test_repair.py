"""Files of a small store are lost, cut short or have a bit flipped, or are replaced by older copies of themselves.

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
from tests.support.stores import mend
from tests.support.sweeping import IS_THOROUGH, contents, files_of, sweep_here, write_arrays

pytestmark = pytest.mark.slow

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


@pytest.fixture(scope="module")
def ingested(tmp_path_factory):
    """A folder whose store is the only copy of all its inputs but the last."""
    folder = tmp_path_factory.mktemp("ingested")
    data = write_arrays(folder / "data", {f"{number}": number for number in range(HEAVY_BLOCK + 2)})
    ts.ingest(data, folder / "masks.zarr", progress=False)
    for number in range(HEAVY_BLOCK + 1):
        (data / f"{number}.npy").unlink()
    return folder


@pytest.fixture
def masks(ingested, tmp_path):
    return shutil.copytree(ingested / "masks.zarr", tmp_path / "masks.zarr")


def test_lost_statuses_are_known_from_their_hashes(masks):
    before = contents(masks)
    for chunk in list(masks.glob("**/status/c/0")):
        chunk.unlink()
    mend(masks)
    after = contents(masks)
    assert all(after[name] == rows for name, rows in before.items() if name.startswith("shared"))


def test_a_repair_gives_up_only_the_results_that_are_damaged(masks, ingested):
    def ingest_without(chunks):
        (shared,) = masks.glob("shared/masks-*")
        for chunk in chunks:
            (shared / chunk).unlink()
        return ts.ingest(ingested / "data", masks, progress=False)

    def bits():
        return next(rows for name, rows in contents(masks).items() if name.endswith("bits"))

    before = bits()
    assert ingest_without(["status/c/0", "reason/c/0", "fingerprint/c/0/0", "bits/zarr.json"]).lost == 0
    assert ingest_without(["status/c/0", "row_hashes/c/0/0"]).lost == 0
    assert bits() == before
    assert ingest_without(["bits/c/1"]).lost == 1
    assert ts.open_store(masks).table().query("status != 'ok'").index.tolist() == [f"{HEAVY_BLOCK}"]
    assert [id for id, row in bits().items() if row != before[id]] == [f"{HEAVY_BLOCK}"]


def test_damaged_masks_stop_a_sweep_by_name(masks, tmp_path):
    shutil.rmtree(next(masks.glob("shared/masks-*/facts/c")))
    with pytest.raises(ts.TopsigError, match="facts/c/0/0 is damaged"):
        ts.run(masks, tmp_path / "gait.zarr", height=14, progress=False)


def test_erasing_does_not_give_up_results_that_a_copy_could_restore(masks):
    (chunk,) = masks.glob("shared/masks-*/facts/c/0/0")
    chunk.unlink()
    before = files_of(masks)
    with pytest.raises(ts.TopsigError, match="facts/c/0/0 is damaged"):
        ts.remove(masks, {"sequence": "7"}, yes=True)
    assert files_of(masks) == before


def test_a_note_that_another_program_adds_to_the_root_is_no_damage(store):
    zarr.open_group(store).attrs["note"] = "mine"
    assert ts.open_store(store).verify(0).passed


def test_a_damaged_chunk_is_named(store):
    next(store.glob("shared/*/bars/c/0")).write_bytes(b"?" * 100)
    with pytest.raises(ts.TopsigError, match="bars/c/0 is damaged"):
        ts.open_store(store).barcodes("anna/1")


def test_a_store_that_was_copied_in_part_is_not_searched(store):
    shutil.rmtree(next(store.glob("gait-*/signature/c")))
    with pytest.raises(ts.TopsigError, match="signature/c/0/0/0/0 is damaged: it is missing"):
        ts.open_store(store).query("anna/1", matcher="angle")


def sweep_unlabelled(data, store):
    return sweep_here(data, store, pattern=None)


@pytest.fixture(scope="module")
def run_twice(tmp_path_factory):
    """A data set, its store, and the earlier contents of each file that the second run changed."""
    folder = tmp_path_factory.mktemp("history")
    data, store = write_arrays(folder / "data", {"anna": 1, "ben": 2, "cleo": 3}), folder / "store.zarr"
    sweep_unlabelled(data, store)
    before = files_of(store)
    write_arrays(data, {"ben": 4, "dora": 5})
    (data / "labels.csv").write_text("sequence,subject\nanna,someone\n")
    sweep_unlabelled(data, store)
    older = {path: before[path] for path, content in sorted(files_of(store).items()) if before[path] != content}
    return data, store, older


@pytest.fixture
def history(run_twice, tmp_path):
    """A copy of that store, a function that runs it, and those earlier contents."""
    data, store, older = run_twice
    store = shutil.copytree(store, tmp_path / "store.zarr")
    return store, lambda: sweep_unlabelled(data, store), older


def results(location):
    """What the public readers give for the rows that they call `ok`."""
    store = ts.open_store(location)
    dataset = store.dataset().load(scheduler="synchronous")
    return {
        id: (dataset.sel(sequence=id).to_dict(), repr(store.barcodes(id)))
        for id in store.table().query("status == 'ok'").index
    }


def test_older_files_are_never_read_as_results_and_a_run_mends_them(history):
    store, run, older = history
    whole, right = contents(store), results(store)
    current = files_of(store)
    rng = random.Random(0)
    chunks = [path for path in older if "/c/" in path and "spare" not in path]
    mixtures = []
    for _ in range(60 if IS_THOROUGH else 2):  # with both tables' hashes, the files would be a whole older store
        kept = rng.choice([path for path in chunks if "row_hashes" in path])
        mixtures.append([path for path in chunks if path != kept and rng.random() < 0.5])
    singles = [[path] for path in (older if IS_THOROUGH else rng.sample(chunks, 3))]
    for paths in singles + mixtures:
        for path, content in (current | {path: older[path] for path in paths}).items():
            (store / path).write_bytes(content)
        assert not ts.open_store(store).verify(0).passed or paths[0].endswith(".json") or "status" in paths[0], paths
        try:
            found = results(store)
            assert found == {id: right[id] for id in found}, paths
        except ts.TopsigError as error:
            assert "is damaged" in str(error)  # noqa: PT017
        assert run().lost == 0
        assert contents(store) == whole, paths


def test_an_older_signature_is_named(history):
    store, _, older = history
    (path,) = (path for path in older if "signature/c/" in path)
    (store / path).write_bytes(older[path])
    assert ts.open_store(store).verify(0).damaged == [path]
    with pytest.raises(ts.TopsigError, match=f"{path} is damaged: it is from another time"):
        ts.open_store(store).distances(matcher="angle")


@pytest.mark.parametrize("array", ["status", "row_hashes"])
def test_results_outlive_older_bookkeeping_without_their_inputs(history, array):
    store, _, older = history
    right = results(store)
    (path,) = (path for path in older if path.startswith("shared") and f"{array}/c/" in path)
    (store / path).write_bytes(older[path])
    assert mend(store).rows_still_pending() == 0
    assert results(store) == right


def test_an_older_root_does_not_disown_a_rewritten_store(history, tmp_path):
    store, run, _ = history
    shutil.copy(store / "zarr.json", tmp_path / "root")
    ts.remove(store, {"sequence": "ben"}, yes=True)
    whole = contents(store)
    shutil.copy(tmp_path / "root", store / "zarr.json")
    assert run().computed == 0
    assert contents(store) == whole
