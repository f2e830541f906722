"""Merging gives what a run and then adding would, or names the conflict."""

import shutil

import pytest

import gpu_topsig as ts
from gpu_topsig.store.root import ROOT_FILES, Store
from tests.support.stores import BEN, KEPT, UNWANTED, WALKS, WANTED, ZACHARIAS, traces_of
from tests.support.sweeping import (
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


def test_merging_equals_sweeping_both_folders_into_one(tmp_path):
    first = write_arrays(tmp_path / "first", WANTED)
    second = write_arrays(tmp_path / "second", {"anna/1": 7, "carl/1": 8})
    sweep_here(first, tmp_path / "a", windows=[4, 6])
    sweep_here(second, tmp_path / "b", windows=[4, 6])
    sweep_here(first, tmp_path / "both", windows=[4, 6])
    sweep_here(second, tmp_path / "both", windows=[4, 6], add=True)

    merger = ts.merge([tmp_path / "a", tmp_path / "b", tmp_path / "a"], tmp_path / "merged")
    assert (merger.inputs, merger.shared_subjects, merger.pending) == (5, 1, 0)
    roots = dict.fromkeys(ROOT_FILES)  # they differ in how often they were written
    assert files_of(tmp_path / "merged") | roots == files_of(tmp_path / "both") | roots
    history = {"revision": 0, "editions": []}
    assert Store(tmp_path / "merged").attributes | history == Store(tmp_path / "both").attributes | history
    assert sweep_here(second, tmp_path / "merged").computed == 0
    with pytest.raises(ts.TopsigError, match="is a store already"):
        ts.merge([tmp_path / "a"], tmp_path / "b")


def test_stores_that_disagree_about_an_input_are_not_merged(tmp_path):
    data = write_arrays(tmp_path / "data", WANTED)
    sweep_here(data, tmp_path / "before")
    sweep_here(write_arrays(data, {"ben/1": 9}), tmp_path / "after")
    with pytest.raises(ts.TopsigError, match="'ben/1' with different contents"):
        ts.merge([tmp_path / "before", tmp_path / "after"], tmp_path / "merged")
    assert not (tmp_path / "merged").exists()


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


def test_copies_under_other_paths_are_not_merged_into_double_rows(store, tmp_path):
    sweep_here(write_folders(tmp_path / "copy", {f"x{id}": seed for id, seed in WALKS.items()}), tmp_path / "other")
    with pytest.raises(ts.TopsigError, match="two copies of one data set"):
        ts.merge([store, tmp_path / "other"], tmp_path / "merged")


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


def test_merging_leaves_out_what_any_store_has_erased(tmp_path):
    duplicate = {"zacharias/3": WANTED["ben/1"]}  # which is known by its id, and not by its contents
    sweep_here(write_arrays(tmp_path / "data", WANTED | UNWANTED | duplicate), tmp_path / "backup")
    shutil.copytree(tmp_path / "backup", tmp_path / "erased")
    ts.remove(tmp_path / "erased", ZACHARIAS, yes=True)
    for order in (("erased", "backup"), ("backup", "erased")):
        merged = tmp_path / "-".join(order)
        assert ts.merge([tmp_path / name for name in order], merged).erased == 3
        assert contents(merged) == contents(tmp_path / "erased")
        assert traces_of("zacharias", merged) == []


def test_an_id_that_one_store_erased_does_not_take_another_sources_input_with_it(tmp_path):
    first = write_arrays(tmp_path / "first", WANTED)
    sweep_here(first, tmp_path / "a")
    sweep_here(write_arrays(tmp_path / "second", {"anna/1": 7, "carl/1": 7}), tmp_path / "b")
    ts.remove(tmp_path / "b", {"subject": "anna"}, yes=True)
    assert ts.merge([tmp_path / "a", tmp_path / "b"], tmp_path / "merged").inputs == 4
    summary = sweep_here(first, tmp_path / "merged")
    assert (summary.erased, summary.vanished) == (0, 0)


def test_a_merge_leaves_out_an_earlier_version_of_what_was_erased(data, store, tmp_path):
    backup = shutil.copytree(store, tmp_path / "backup")
    sweep_here(write_folders(data, {"ben/1": 7}), store)
    ts.remove(store, BEN, yes=True)
    for name, stores in {"backup first": [backup, store], "backup last": [store, backup]}.items():
        assert (ts.merge(stores, tmp_path / name).erased, Store(tmp_path / name).ids) == (2, list(KEPT))


def test_a_merge_does_not_guess_whose_a_later_input_at_an_erased_place_is(data, store, tmp_path):
    ts.remove(store, BEN, yes=True)
    sweep_here(write_folders(data, {"ben/1": 7}), tmp_path / "b")
    with pytest.raises(ts.TopsigError, match="'ben/1', where another of the stores has erased"):
        ts.merge([store, tmp_path / "b"], tmp_path / "merged")
    with pytest.warns(UserWarning, match="'ben/1', lie where erased ones did"):
        sweep_here(data, store)
    ts.merge([store, tmp_path / "b"], tmp_path / "merged")
    assert Store(tmp_path / "merged").ids == [*KEPT, "ben/1"]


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
