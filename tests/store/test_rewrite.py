"""A rewrite has all that it keeps on the disk, or at the server, before it deletes anything."""

import os

import pytest
from fsspec.implementations.memory import MemoryFileSystem

import gpu_topsig as ts
from gpu_topsig.store import files as store_files
from gpu_topsig.store.root import Store
from tests.support.stores import mend
from tests.support.sweeping import sweep_here, write_arrays, write_folders

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("command", ["migrate", "remove"])
def test_all_that_a_rewrite_keeps_is_on_the_disk_before_it_deletes_anything(second, monkeypatch, command):
    store = second / "masks.zarr"
    if command == "remove":
        mend(store)
    synced, unsynced = set(), []
    fsync, delete = os.fsync, store_files.delete

    def state(status):
        return status.st_ino, status.st_mtime_ns

    def note_what_is_unsynced(url):
        if os.path.exists(url) and not unsynced:
            now = Store(store, writing=True)
            groups = [store / table.path for table in (*now.catalogue.tables, *now.result_tables())]
            kept = [store, store / "shared", store / "zarr.json", *groups]
            kept += [path for group in groups for path in group.rglob("*")]
            unsynced.append([path for path in kept if state(path.stat()) not in synced])
        delete(url)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(state(os.fstat(descriptor))) or fsync(descriptor))
    monkeypatch.setattr(store_files, "delete", note_what_is_unsynced)
    mend(store) if command == "migrate" else ts.remove(store, {"subject": "ben"}, yes=True)
    assert unsynced == [[]]


def test_a_sweep_does_not_wait_for_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: pytest.fail("it waited"))
    for seed in (1, 2):
        assert sweep_here(write_folders(tmp_path / "data", {f"anna/{seed}": seed}), tmp_path / "store").computed == 1


def test_a_rewrite_deletes_nothing_if_the_server_has_forgotten_a_new_file(tmp_path, monkeypatch):
    store = f"memory://{tmp_path}/store"
    sweep_here(write_arrays(tmp_path / "data", {"anna/1": 1, "ben/1": 2}), store)
    pipe_file = MemoryFileSystem.pipe_file
    with monkeypatch.context() as patch:
        patch.setattr(MemoryFileSystem, "pipe_file", lambda *given: "/bars/c/" in given[1] or pipe_file(*given))
        with pytest.raises(ts.TopsigError, match="has lost some of what was written"):
            ts.remove(store, {"subject": "ben"}, yes=True)
    assert ts.remove(store, {"subject": "ben"}, yes=True).remaining == 1
    assert ts.open_store(store).verify().passed
