"""Stores of format 1, and their migration.

`format-1.zip` holds a store of each method, of synthetic inputs, as that format first wrote them.
"""

import itertools
import shutil
from pathlib import Path

import pytest
import xarray as xr

import gpu_topsig as ts
from gpu_topsig.store.root import Store
from gpu_topsig.store.writing import make_whole, open_for_writing
from tests.support.sweeping import KILL_STRIDE, contents, files_of, kill_at

pytestmark = pytest.mark.slow


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "old")
    return tmp_path / "old"


def migrate(location):
    with open_for_writing(location, Store(location).method) as (store, lease):
        return make_whole(store, lease)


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

    assert migrate(store).files == []
    assert contents(store) == before
    xr.testing.assert_identical(ts.open_store(store).dataset().load(), dataset)
    verification = ts.open_store(store).verify(0)
    assert (verification.passed, verification.unchecked) == (True, [])


def test_a_migration_that_is_killed_at_any_step_loses_nothing(old, tmp_path):
    before = contents(old / "masks.zarr")
    migrate(shutil.copytree(old / "masks.zarr", tmp_path / "whole"))
    for step in itertools.count(step=KILL_STRIDE):
        store = shutil.copytree(old / "masks.zarr", tmp_path / f"{step}")
        if not kill_at(step, lambda: migrate(store)):  # noqa: B023
            break
        assert contents(store) == before, step
        migrate(store)
        assert files_of(store) == files_of(tmp_path / "whole"), step
    assert step > 20


def test_a_chunk_lost_from_format_1_is_seen_and_is_not_given_a_checksum(old):
    store = old / "masks.zarr"
    (chunk,) = store.glob("shared/*/facts/c/0/0")
    chunk.unlink()
    assert ts.open_store(store).verify(0).damaged == [chunk.relative_to(store).as_posix()]
    with pytest.raises(ts.TopsigError, match="facts/c/0/0 is damaged"):
        ts.open_store(store).table()
    assert migrate(store).rows_still_pending() == 2


def test_a_store_of_format_1_is_continued_from_its_masks_and_keeps_its_labels(old, client):
    labels = Store(old / "gait.zarr").labels()
    settings = {"height": ts.open_store(old / "gait.zarr").configurations[0]["height"], "windows": 4}
    summary = ts.run(old / "masks.zarr", old / "gait.zarr", client=client, progress=False, **settings)
    assert (summary.migrated, summary.ok, summary.new) == (True, 2, 0)
    assert Store(old / "gait.zarr").labels() == labels
