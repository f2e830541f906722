"""The store's parts: tables, the lease, and the format itself."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import gpu_topsig as ts
from gpu_topsig.columns import Ragged
from gpu_topsig.methods.base import Variable
from gpu_topsig.store import lease
from gpu_topsig.store.table import Table

VARIABLES = {"dense": Variable(np.int32, "", {"x": 2}), "ragged": Variable(np.uint16, "", {"x": 2}, ragged=True)}


@settings(max_examples=10)
@given(st.lists(st.sets(st.integers(0, 10), min_size=1), max_size=3), st.lists(st.integers(0, 10), max_size=6))
def test_a_table_keeps_the_latest_write_to_each_row(tmp_path_factory, writes, asked):
    table = Table(str(tmp_path_factory.mktemp("table")), "group", VARIABLES)
    table.create({}, {}, block=4)
    table.grow(list("abcde"), 0)
    table.grow(list("fghijk"), 5)
    latest = np.zeros(11, int)
    for turn, chosen in enumerate(writes, 1):
        rows = np.array(sorted(chosen))
        latest[rows] = rows + turn
        ragged = Ragged.from_rows([np.full((value, 2), value) for value in latest[rows]])
        table.write(rows, {"dense": np.outer(latest[rows], [1, 1]), "ragged": ragged})
    found = table.read(VARIABLES, np.array(asked, int))
    assert found["dense"].tolist() == [[value] * 2 for value in latest[asked]]
    assert [row.tolist() for row in found["ragged"]] == [[[value] * 2] * value for value in latest[asked]]


def test_a_second_writer_is_refused_and_a_released_lease_writes_nothing(tmp_path):
    with lease.hold(str(tmp_path)) as held:
        held.check()
        with pytest.raises(ts.TopsigError, match="is being written by process"), lease.hold(str(tmp_path)):
            pass
    with pytest.raises(ts.TopsigError, match="no longer holds"):
        held.check()
    assert not list(tmp_path.iterdir())


def test_a_dead_writer_on_this_machine_is_not_waited_for(tmp_path, monkeypatch):
    die = f"import os, gpu_topsig.store.lease as lease\nwith lease.hold({str(tmp_path)!r}): os._exit(0)"
    subprocess.run([sys.executable, "-c", die], check=True)
    (left,) = (tmp_path / "writers").iterdir()
    monkeypatch.setattr(lease.time, "sleep", lambda _: pytest.fail("it waited"))
    with lease.hold(str(tmp_path)):
        assert not left.exists()


def test_a_writer_elsewhere_holds_the_store_until_it_falls_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(lease, "_machine", itertools.count().__next__)
    with lease.hold(str(tmp_path)) as first:
        signature = Path(first.url).read_bytes()
        with pytest.raises(ts.TopsigError, match="is being written"), lease.hold(str(tmp_path)):
            pass
    silent = tmp_path / "writers" / "requeued.json"
    silent.parent.mkdir()
    silent.write_bytes(signature)
    monkeypatch.setattr(lease, "SILENCE_SECONDS", 0.2)
    with lease.hold(str(tmp_path)):
        assert not silent.exists()


def test_a_store_of_format_1_still_opens_whole(tmp_path):
    """`format-1.zip` holds the masks and the gait store of two synthetic walks, as this format first wrote them."""
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", Path(__file__).with_name("format-1.zip"), tmp_path], check=True
    )
    store = ts.open_store(tmp_path / "gait.zarr")
    assert store.table()[["subject", "status", "frames"]].values.tolist() == [["001", "ok", 12], ["002", "ok", 12]]
    assert store.dataset()["signature"].shape == (2, 8, 2, 8)
    assert store.verify(input=tmp_path / "masks.zarr").passed


def test_a_later_format_is_refused(tmp_path):
    zarr.create_group(tmp_path, attributes={"format": "gpu_topsig", "format_version": 2})
    with pytest.raises(ts.TopsigError, match="Upgrade"):
        ts.open_store(tmp_path)


def test_a_damaged_chunk_is_named(walks, client, tmp_path):
    ts.run(walks, tmp_path, client=client, height=16, progress=False)
    (record,) = json.loads((tmp_path / "zarr.json").read_text())["attributes"]["configurations"]
    chunk = tmp_path / record["shared"] / "bars" / "c" / "0"
    chunk.write_bytes(b"?" * 100)
    with pytest.raises(ts.TopsigError, match="bars is damaged"):
        ts.open_store(tmp_path).barcodes("001/nm-01/090")
