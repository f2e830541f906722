"""What makes two inputs the same, as a run, an added folder, a merge and an erasure each see it."""

import shutil
import warnings

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.store.root import Store
from tests.support.sweeping import contents, current_ids, files_of, kill_at, rename_frames, sweep_here, write_folders

pytestmark = pytest.mark.slow

KEPT = {"anna/1": 1, "anna/2": 2}
WALKS = KEPT | {"ben/1": 3, "ben/2": 4}
BEN = {"subject": "ben"}


@pytest.fixture
def data(tmp_path):
    return write_folders(tmp_path / "home/data", WALKS)


@pytest.fixture
def store(data, tmp_path):
    sweep_here(data, tmp_path / "store")
    return tmp_path / "store"


# Adding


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


# Merging


@pytest.mark.parametrize("change", ["none", "frames renamed", "grown", "moved"])
def test_stores_of_two_copies_merge_as_adding_does(data, store, tmp_path, change):
    copy = shutil.copytree(data, tmp_path / "copy")
    if change == "frames renamed":
        rename_frames(copy)
    elif change == "grown":
        write_folders(copy, {"carl/1": 5})
    elif change == "moved":
        shutil.rmtree(data)
    sweep_here(copy, tmp_path / "b")
    merger = ts.merge([store, tmp_path / "b"], tmp_path / "merged")
    assert (merger.inputs, merger.sources) == (4 + (change == "grown"), sweep_here(copy, store, add=True).sources)
    assert contents(tmp_path / "merged") == contents(store)


def test_stores_of_copies_that_have_drifted_apart_are_not_merged(data, store, tmp_path):
    sweep_here(write_folders(shutil.copytree(data, tmp_path / "copy"), {"ben/2": 9}), tmp_path / "b")
    with pytest.raises(ts.TopsigError, match=r"two copies of one data set.*3 inputs in common"):
        ts.merge([store, tmp_path / "b"], tmp_path / "merged")
    assert ts.merge([store, tmp_path / "b"], tmp_path / "merged", where={"subject": "anna"}).inputs == 2


def test_a_merge_has_the_labels_that_adding_gives_and_filters_by_them(data, store, tmp_path):
    own, named = data / "labels.csv", tmp_path / "named.csv"
    own.write_text("sequence,subject\nanna/1,dropped\n")
    named.write_text("sequence,subject\nben/1,named\n")
    sweep_here(data, store, labels=named)
    own.write_text("sequence,subject\nanna/2,later\nben/1,overruled\n")
    sweep_here(data, tmp_path / "b")
    ts.merge([store, tmp_path / "b"], tmp_path / "merged")
    assert ts.open_store(tmp_path / "merged").table()["subject"].tolist() == ["anna", "later", "named", "ben"]
    ts.merge([store, tmp_path / "b"], tmp_path / "part", where={"subject": "anna"})
    assert current_ids(tmp_path / "part") == ["anna/1"]
    sweep_here(data, store, add=True)
    assert contents(tmp_path / "merged") == contents(store)


@pytest.mark.parametrize("backup_first", [False, True])
def test_a_merge_leaves_out_an_earlier_version_of_what_was_erased(data, store, tmp_path, backup_first):
    backup = shutil.copytree(store, tmp_path / "backup")
    sweep_here(write_folders(data, {"ben/1": 7}), store)
    ts.remove(store, BEN, yes=True)
    merger = ts.merge([backup, store] if backup_first else [store, backup], tmp_path / "merged")
    assert (merger.erased, Store(tmp_path / "merged").ids) == (2, list(KEPT))


def test_a_merge_does_not_guess_whose_a_later_input_at_an_erased_place_is(data, store, tmp_path):
    ts.remove(store, BEN, yes=True)
    sweep_here(write_folders(data, {"ben/1": 7}), tmp_path / "b")
    with pytest.raises(ts.TopsigError, match="'ben/1', where another of the stores has erased"):
        ts.merge([store, tmp_path / "b"], tmp_path / "merged")
    with pytest.warns(UserWarning, match="'ben/1', lie where erased ones did"):
        sweep_here(data, store)
    ts.merge([store, tmp_path / "b"], tmp_path / "merged")
    assert Store(tmp_path / "merged").ids == [*KEPT, "ben/1"]


# Erasing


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


@pytest.mark.parametrize(
    ("gone", "earlier", "later"),
    [
        ("ben/1", None, "subject,consent\nanna,yes\nben,no\n"),
        ("ben", None, "subject,consent\nanna,yes\nben,no\n"),
        ("ben/1", None, "sequence,consent\nanna/1,yes\nben/2,no\n"),
        ("ben/1", "subject,consent\nanna,yes\nben,yes\n", "sequence,consent\nanna/1,yes\nben/2,no\n"),
    ],
)
@pytest.mark.parametrize("where", [{"consent": "no"}, {"consent": {"except": "yes"}}])
def test_an_erasure_reaches_the_persons_vanished_rows_and_nobody_elses(data, store, gone, earlier, later, where):
    table = data / "labels.csv"
    if earlier:
        table.write_text(earlier)
        sweep_here(write_folders(data, {"ben/3": 5}), store)
        later += "ben/3,no\n"
    for path in (gone, "anna/2"):
        shutil.rmtree(data / path)
    table.write_text(later)
    sweep_here(data, store)
    assert ts.remove(store, where).ids == ["ben/1", "ben/2", *["ben/3"] * bool(earlier)]


def test_one_input_does_not_overrule_a_vanished_rows_own_label(data, store):
    (data / "labels.csv").write_text("sequence,grade\nanna/1,good\nanna/2,good\nben/1,good\nben/2,bad\n")
    shutil.rmtree(data / "ben/1")
    sweep_here(data, store)
    with pytest.raises(ts.TopsigError, match="'ben/1' has vanished"):
        ts.remove(store, {"grade": "bad"}, yes=True)
    assert ts.remove(store, {"grade": "bad", "vanished": False}).ids == ["ben/2"]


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


def test_a_merge_that_was_killed_lets_nobody_back_in(data, store, tmp_path):
    ts.remove(store, BEN, yes=True)
    assert kill_at(8, lambda: ts.merge([store], tmp_path / "merged"))
    assert sweep_here(data, tmp_path / "merged").erased == 2


def test_a_merge_does_not_drop_a_newcomer_whose_files_are_out_of_reach(data, store, tmp_path):
    ts.remove(store, BEN, yes=True)
    sweep_here(write_folders(data, {"ben/1": 8, "ben/2": 9}), tmp_path / "later")
    shutil.rmtree(data)
    with pytest.raises(ts.TopsigError, match="where another of the stores has erased an input"):
        ts.merge([store, tmp_path / "later"], tmp_path / "merged")


def test_copies_under_other_paths_are_not_merged_into_double_rows(store, tmp_path):
    sweep_here(write_folders(tmp_path / "copy", {f"x{id}": seed for id, seed in WALKS.items()}), tmp_path / "other")
    with pytest.raises(ts.TopsigError, match="two copies of one data set"):
        ts.merge([store, tmp_path / "other"], tmp_path / "merged")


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


@pytest.mark.parametrize(
    "where",
    [
        {"subject": {"except": "Anna"}},
        {"subject": ["ben", "bne"]},
        {"subject": {"except": set()}},
        {"subject": {"to": "zen"}},
        {"take": {"from": "0", "to": "1"}},
        {"status": {"except": "okay"}},
        [BEN, {"subject": "carl"}],
    ],
)
def test_a_filter_that_names_what_no_row_has_erases_nothing(store, where):
    before = files_of(store)
    for yes in (False, True):
        with pytest.raises(ts.TopsigError, match="Nothing was erased"):
            ts.remove(store, where, yes=yes)
    assert files_of(store) == before


def test_a_filter_may_name_any_status_or_measure_and_be_repeated(store):
    assert ts.remove(store, {"status": "failed", "vanished": [True, False], "frames": {"to": 2}}, yes=True).ids == []
    all_but_ben = {"subject": {"except": "ben"}}
    assert [ts.remove(store, BEN, yes=True).ids for _ in range(2)] == [["ben/1", "ben/2"], []]
    with pytest.raises(ts.TopsigError, match="Nothing was erased"):
        ts.remove(store, all_but_ben, yes=True)
