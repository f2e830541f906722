"""Stores of formats 1 and 2 are read as they are, and migrated without loss."""

import itertools
import shutil

import pytest
import xarray as xr

import gpu_topsig as ts
from gpu_topsig.store.root import Store, write_attributes
from tests.support.stores import mend
from tests.support.sweeping import (
    IS_THOROUGH,
    KILL_STRIDE,
    contents,
    current_ids,
    files_of,
    kill_at,
    rename_frames,
    sweep_here,
    write_folders,
)

pytestmark = pytest.mark.slow


def test_a_store_of_format_1_still_opens_whole(old):
    store = ts.open_store(old / "gait.zarr")
    assert store.table()[["subject", "status", "frames"]].values.tolist() == [["001", "ok", 12], ["002", "ok", 12]]
    assert store.dataset()["signature"].shape == (2, 8, 2, 8)
    assert store.verify(input=old / "masks.zarr").passed


@pytest.mark.parametrize("method", ["gait", "masks", "attractor", "volume"])
def test_reading_format_1_changes_no_file_and_migrating_changes_no_result(old, method):
    store = old / f"{method}.zarr"
    files, before = files_of(store), contents(store)
    dataset = ts.open_store(store).dataset().load()
    verification = ts.open_store(store).verify(0)
    assert verification.passed
    assert "no checksums" in verification.unchecked[0]
    assert "ok" in dataset["status"]
    assert files_of(store) == files

    assert mend(store).files == []
    assert contents(store) == before
    xr.testing.assert_identical(ts.open_store(store).dataset().load(), dataset)
    verification = ts.open_store(store).verify(0)
    assert (verification.passed, verification.unchecked) == (True, [])


@pytest.mark.parametrize("format", ["old", "second"])
def test_a_migration_that_is_killed_at_any_step_loses_nothing(format, request, tmp_path):
    old = request.getfixturevalue(format)
    before = contents(old / "masks.zarr")
    mend(shutil.copytree(old / "masks.zarr", tmp_path / "whole"))
    for step in itertools.count(step=1 if IS_THOROUGH else 2 * KILL_STRIDE):
        store = shutil.copytree(old / "masks.zarr", tmp_path / f"{step}")
        if not kill_at(step, lambda: mend(store)):  # noqa: B023
            break
        assert contents(store) == before, step
        mend(store)
        assert files_of(store) == files_of(tmp_path / "whole"), step
    assert step > 20


def test_a_chunk_lost_from_format_1_is_seen_and_is_not_given_a_checksum(old):
    store = old / "masks.zarr"
    (chunk,) = store.glob("shared/*/facts/c/0/0")
    chunk.unlink()
    assert ts.open_store(store).verify(0).damaged == [chunk.relative_to(store).as_posix()]
    with pytest.raises(ts.TopsigError, match="facts/c/0/0 is damaged"):
        ts.open_store(store).table()
    assert mend(store).rows_still_pending() == 2


def test_results_from_an_earlier_releases_masks_stand_only_until_those_are_ingested_again(second, monkeypatch):
    monkeypatch.undo()  # today's versions of the methods
    masks, store = second / "masks.zarr", second / "new.zarr"
    with pytest.warns(UserWarning, match="An earlier release ingested"):
        first, again = sweep_here(masks, store), sweep_here(masks, store)
    assert first.computed > again.computed == 0
    ts.ingest(second / "walks", masks, progress=False)
    assert sweep_here(masks, store).computed == first.computed
    assert ts.open_store(store).verify(sample=1).passed


def test_a_store_of_format_1_is_continued_from_its_masks_and_keeps_its_labels(old):
    labels = Store(old / "gait.zarr").labels()
    settings = {"height": ts.open_store(old / "gait.zarr").configurations[0]["height"], "windows": 4}
    summary = ts.run(old / "masks.zarr", old / "gait.zarr", progress=False, **settings)
    assert (summary.migrated, summary.ok, summary.new) == (True, 2, 0)
    assert Store(old / "gait.zarr").labels() == labels


def test_format_2_is_read_as_it_is_and_migrated_without_computing_or_losing_an_erasure(second):
    store, walks = second / "gait.zarr", second / "walks"
    files, dataset = files_of(store), ts.open_store(store).dataset().load()
    assert ts.open_store(store).verify(input=walks).passed
    with pytest.raises(ts.TopsigError, match="Nothing was erased"):
        ts.remove(store, {"subject": "nobody"}, yes=True)
    assert files_of(store) == files

    summary = sweep_here(walks, store)
    assert (summary.migrated, summary.computed, summary.erased, summary.repaired) == (True, 0, 2, [])
    xr.testing.assert_identical(ts.open_store(store).dataset().load(), dataset)
    assert sweep_here(second / "masks.zarr", store).computed == 0  # which still has format 2

    rename_frames(walks)
    (walks / "carl").rename(walks / "karl")
    assert (sweep_here(walks, store).erased, current_ids(store)) == (2, ["anna/1", "anna/2", "ben/1"])


@pytest.mark.parametrize("route", ["parent", "merged"])
def test_the_marks_of_format_2_hold_when_ids_change(second, tmp_path, route):
    store, walks = second / "gait.zarr", second / "walks"
    root = Store(store).attributes  # as if the walks had always been here
    write_attributes(str(store), root | {"sources": [root["sources"][0] | {"url": str(walks), "input": str(walks)}]})
    if route == "merged":
        other = write_folders(tmp_path / "other", {"dora/1": 8})
        sweep_here(other, tmp_path / "a")
        store = ts.merge([tmp_path / "a", store], tmp_path / "merged").store
        assert sweep_here(write_folders(other, {"carl/2": 9}), store).new == 1
    assert sweep_here(walks if route == "merged" else second, store).erased == 2


def test_migration_renews_the_marks_of_a_source_that_is_not_being_swept(second, tmp_path):
    store, walks = second / "gait.zarr", second / "walks"
    root = Store(store).attributes
    write_attributes(str(store), root | {"sources": [root["sources"][0] | {"url": str(walks), "input": str(walks)}]})
    sweep_here(write_folders(tmp_path / "other", {"dora/1": 8}), store, add=True)
    rename_frames(walks)
    assert sweep_here(walks, store).erased == 2


def test_rows_of_format_2_are_erased_by_their_identity_once_a_run_has_seen_them(second):
    masks, walks = second / "masks.zarr", second / "walks"
    assert ts.ingest(walks, masks, progress=False).computed == 0
    (walks / "ben").rename(second / "aside")
    ts.remove(masks, {"subject": "ben"}, yes=True)
    rename_frames((second / "aside").rename(walks / "bert"))
    assert ts.ingest(walks, masks, progress=False).erased == 1


def test_damage_to_format_2_is_mended_on_the_way(second):
    before = contents(second / "gait.zarr")
    for pattern in ("shared/*/fingerprint/zarr.json", "shared/*/bars/c/0", "spare.json"):
        next((second / "gait.zarr").glob(pattern)).write_bytes(b"spoiled")
    summary = sweep_here(second / "walks", second / "gait.zarr")
    assert (len(summary.repaired), summary.lost, summary.computed) == (3, 0, 3)
    after = contents(second / "gait.zarr")
    assert all(after[name] == rows for name, rows in before.items() if "fingerprint" not in name)


def test_an_erasure_that_format_2_left_unfinished_is_reported_and_finished(second):
    store = second / "gait.zarr"
    shutil.copytree(store / "catalogue-1", store / "catalogue")
    with pytest.warns(UserWarning, match="is unfinished"):
        assert ts.open_store(store).info()["unfinished_erasure"]
    assert ts.remove(store, {"subject": "carl"}, yes=True).resumed
    assert not (store / "catalogue").exists()


def test_a_reader_of_format_1_does_not_take_migrated_files_for_blank_ones(old):
    lazy = ts.open_store(old / "gait.zarr").dataset()["signature"]
    lazy.compute()
    mend(old / "gait.zarr")
    with pytest.raises(ts.TopsigError, match="since it was opened"):
        lazy.compute()
