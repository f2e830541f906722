"""Files of a store are replaced by older copies of themselves, as a backup, a sync tool or a server may do."""

import random
import shutil

import pytest

import gpu_topsig as ts
from gpu_topsig.store.root import Store
from gpu_topsig.store.writing import make_whole, open_for_writing
from tests.support.sweeping import IS_THOROUGH, contents, files_of, write_arrays


def mend(location):
    with open_for_writing(location, Store(location).method) as (store, lease):
        return make_whole(store, lease)


@pytest.fixture
def history(client, tmp_path):
    """A store, a function that runs it, and the earlier contents of each file that its second run changed."""
    data, store = write_arrays(tmp_path / "data", {"anna": 1, "ben": 2, "cleo": 3}), tmp_path / "store.zarr"

    def run():
        return ts.run(data, store, height=14, windows=4, client=client, progress=False)

    run()
    before = files_of(store)
    write_arrays(data, {"ben": 4, "dora": 5})
    (data / "labels.csv").write_text("sequence,subject\nanna,someone\n")
    run()
    return (
        store,
        run,
        {path: before[path] for path, content in sorted(files_of(store).items()) if before[path] != content},
    )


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
