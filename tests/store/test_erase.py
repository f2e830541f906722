"""An erasure leaves nothing, outlasts kills and new names, and bars nobody else."""

import itertools
import shutil
import warnings

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.store.root import Store
from tests.support.stores import BEN, KEPT, PATTERN, UNWANTED, WALKS, WANTED, ZACHARIAS, traces_of
from tests.support.sweeping import (
    KILL_STRIDE,
    contents,
    current_ids,
    files_of,
    kill_at,
    rename_frames,
    sweep_here,
    write_arrays,
    write_folders,
)

pytestmark = pytest.mark.slow


def chunks_of(store):
    """The contents of all its chunks, apart from the fingerprints, which depend on where the inputs lie."""
    files = files_of(store)
    return sorted(files[path] for path in files if not path.endswith(".json") and "fingerprint" not in path)


def test_nothing_of_erased_rows_is_left_wherever_the_command_was_killed(tmp_path):
    def ingest(name, seeds):
        data = write_arrays(tmp_path / name / "data", seeds)
        ts.ingest(data, tmp_path / name / "store", pattern=PATTERN, progress=False)
        return tmp_path / name / "store"

    everyone, fresh = ingest("everyone", WANTED | UNWANTED), ingest("fresh", WANTED)
    assert traces_of("zacharias", everyone)
    states = [contents(everyone), contents(fresh)]
    for step in itertools.count(step=KILL_STRIDE):
        store = shutil.copytree(everyone, tmp_path / f"{step}")
        was_killed = kill_at(step, lambda: ts.remove(store, ZACHARIAS, yes=True))  # noqa: B023
        with warnings.catch_warnings(record=True, action="always") as said:
            assert contents(store) in states, step
        is_untouched = files_of(store) == files_of(everyone)
        assert is_untouched or not traces_of("zacharias", store) or "is unfinished" in str(said[0].message), step
        ts.remove(store, ZACHARIAS, yes=True)
        assert traces_of("zacharias", store) == [], step
        assert chunks_of(store) == chunks_of(fresh), step
        if not was_killed:
            break
    assert step > 20


@pytest.mark.parametrize("finisher", ["run", "remove"])
def test_a_killed_erasure_is_told_of_and_the_next_writer_finishes_it(tmp_path, finisher):
    data, store = write_arrays(tmp_path / "data", WANTED | UNWANTED), tmp_path / "store"
    last = {"subject": {"after_first": 2}} if finisher == "run" else {"subject": {"first": 1}}
    sweep_here(data, store)
    assert kill_at(5, lambda: ts.remove(store, last, yes=True))
    with pytest.warns(UserWarning, match="is unfinished"):
        assert ts.open_store(store).info()["unfinished_erasure"]
    with pytest.warns(UserWarning, match="is unfinished"), pytest.raises(ts.TopsigError, match="is unfinished"):
        ts.merge([store], tmp_path / "copy")
    if finisher == "run":
        assert (sweep_here(data, store).erased, traces_of("zacharias", store)) == (2, [])
    else:
        assert (ts.remove(store, last, yes=True).ids, len(Store(store))) == (["anna/1", "anna/2"], 3)
    assert not ts.open_store(store).info()["unfinished_erasure"]


@pytest.mark.parametrize("route", ["files", "archive", "masks", "parent", "copy", "merged"])
def test_an_erasure_outlasts_new_names_for_frames_and_folders_and_spares_a_duplicate(data, tmp_path, route):
    store, kept = tmp_path / "store", [*KEPT, "carl/1"]
    sweep_here(write_folders(data, {"carl/1": WALKS["ben/1"]}), store)
    assert ts.remove(store, BEN, yes=True).duplicates == ["carl/1"]
    rename_frames(data)
    (data / "ben").rename(data / "bert")
    if route == "archive":
        shutil.make_archive(data / "bert", "gztar", (data / "bert").rename(tmp_path / "packed"))
    elif route == "masks":
        data = ts.ingest(data, tmp_path / "masks", progress=False).store
    elif route == "parent":
        data, kept = data.parent, [f"data/{id}" for id in kept]
    elif route == "copy":
        data = shutil.copytree(data, tmp_path / "copy")
    elif route == "merged":
        sweep_here(write_folders(tmp_path / "other", {"ben/1": 8}), tmp_path / "a")
        store = ts.merge([tmp_path / "a", store], tmp_path / "merged").store
        kept = ["ben/1", *(f"data/{id}" for id in kept)]
        assert sweep_here(tmp_path / "other", store).erased == 0
    assert (sweep_here(data, store).erased, current_ids(store), Store(store).ids) == (2, kept, kept)


def test_a_duplicate_that_was_kept_may_be_renamed_and_merged(data, tmp_path):
    store = tmp_path / "store"
    sweep_here(write_folders(data, {"carl/9": WALKS["ben/1"]}), store)
    ts.remove(store, BEN, yes=True)
    (data / "carl").rename(data / "cleo")
    (data / "ben").rename(data / "bert")
    assert (sweep_here(data, store).erased, current_ids(store)) == (2, [*KEPT, "cleo/9"])
    parts = [ts.merge([store], tmp_path / name, where={"subject": name}).store for name in ("anna", "cleo")]
    assert current_ids(ts.merge(parts, tmp_path / "merged").store) == [*KEPT, "cleo/9"]


def test_an_erasure_does_not_bar_whoever_takes_the_place(data, tmp_path):
    store = tmp_path / "store"
    (data / "ben/3").mkdir()
    sweep_here(write_folders(data, {"carl/1": WALKS["ben/1"]}), store)
    ts.remove(store, BEN, yes=True)
    for frame in list(data.glob("ben/2/*")):
        frame.unlink()
    (data / "dora/1").mkdir(parents=True)  # which is as empty as Ben's folders
    assert (sweep_here(data, store).erased, current_ids(store)) == (3, [*KEPT, "carl/1", "dora/1"])
    write_folders(data, {"ben/1": 7, "ben/2": 8, "ben/3": 9})
    with pytest.warns(UserWarning, match="3 inputs, such as 'ben/1', lie where erased ones did"):
        assert sweep_here(data, store).new == 3
    with warnings.catch_warnings(action="error"):
        assert sweep_here(data, store).erased == 0


def test_inputs_that_no_run_has_seen_as_they_are_stay_erased(data, store):
    Store(store).configurations[0].shared_table(str(store)).mark_pending(np.array([2]))
    Store(store).configurations[0].table(str(store)).mark_pending(np.array([2]))
    write_folders(data, {"ben/2": 7})
    ts.remove(store, BEN, yes=True)
    (data / "ben").rename(data / "bert")
    assert (sweep_here(data, store).erased, Store(store).ids) == (2, list(KEPT))


def test_erasing_a_vanished_person_does_not_bar_a_newcomer_who_is_there_already(data, store):
    shutil.rmtree(data / "ben")
    sweep_here(data, store)
    write_folders(data, {"ben/1": 8})
    ts.remove(store, BEN, yes=True)
    (data / "ben").rename(data / "carl")
    assert (sweep_here(data, store).erased, Store(store).ids) == (0, [*KEPT, "carl/1"])


def test_a_mask_stores_erasures_hold_in_a_store_that_was_swept_from_it(data, tmp_path):
    ts.ingest(write_folders(data, {"anna/3": WALKS["ben/1"]}), tmp_path / "masks", pattern="{subject}/{take}")
    ts.remove(tmp_path / "masks", BEN, yes=True)
    for source in (tmp_path / "masks", tmp_path / "masks", data):
        sweep_here(source, tmp_path / "swept")
        assert Store(tmp_path / "swept").ids == [*KEPT, "anna/3"]
