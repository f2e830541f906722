"""What makes two inputs or two data sets the same, as a run and an added folder see it."""

import shutil

import pytest

import gpu_topsig as ts
from gpu_topsig.store.root import Store
from tests.support.stores import KEPT, WALKS
from tests.support.sweeping import contents, current_ids, rename_frames, sweep_here, write_folders

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("old_place_is_gone", [False, True])
def test_an_added_folder_that_shares_half_its_inputs_overwrites_nothing(data, store, tmp_path, old_place_is_gone):
    before = contents(store)
    other = write_folders(tmp_path / "other", KEPT | {"ben/1": 7, "ben/2": 8})
    if old_place_is_gone:
        shutil.rmtree(data)
    else:
        with pytest.raises(ts.TopsigError, match="its old place must be gone"):
            sweep_here(other, store)
    assert (sweep_here(other, store, add=True).source_change, len(Store(store))) == ("added", 8)
    after = contents(store)
    assert all(rows.items() <= after[name].items() for name, rows in before.items() if name != "labels")


def test_a_copy_gets_no_rows_of_its_own_and_the_fuller_one_becomes_the_source(data, store, tmp_path):
    copy = shutil.copytree(data, tmp_path / "copy")
    for add in (False, True):
        summary = sweep_here(copy, store, add=add)
        assert (summary.source_change, summary.computed, summary.sources) == ("copy", 0, {"data": str(data)})
    write_folders(copy, {"carl/1": 5})
    assert sweep_here(copy, shutil.copytree(store, tmp_path / "other")).sources == {"data": str(data)}
    summary = sweep_here(copy, store, add=True)
    assert (summary.new, summary.sources, current_ids(store)) == (1, {"data": str(copy)}, [*WALKS, "carl/1"])
    with pytest.raises(ts.TopsigError, match="--add"):
        sweep_here(data, store)


def test_a_data_set_whose_frames_are_all_renamed_is_still_that_data_set(data, store, tmp_path):
    sweep_here(write_folders(data, {f"carl/{take}": 10 + take for take in range(5)}), store)
    rename_frames(data)
    summary = sweep_here(data.rename(tmp_path / "moved"), store)
    assert (summary.source_change, summary.new, summary.vanished) == ("moved", 0, 0)


def test_adding_from_a_folder_that_is_used_again_replaces_nothing_unasked(data, store):
    before = contents(store)
    with pytest.raises(ts.TopsigError, match="such as 'ben/1', have the ids of stored results"):
        sweep_here(write_folders(data, {"ben/1": 8}), store, add=True)
    assert contents(store) == before
    assert sweep_here(data, store, add=True, recheck=True).computed == 1


def test_a_move_with_many_other_inputs_replaces_nothing_unasked(tmp_path):
    walks = {f"anna/{take}": take for take in range(20)}
    sweep_here(write_folders(tmp_path / "first", walks), tmp_path / "many")
    shutil.rmtree(tmp_path / "first")
    second = write_folders(tmp_path / "second", walks | {f"anna/{take}": 50 + take for take in range(8)})
    with pytest.raises(ts.TopsigError, match="8 of 20 sampled ids"):
        sweep_here(second, tmp_path / "many")
    assert sweep_here(second, tmp_path / "many", recheck=True).computed == 8
