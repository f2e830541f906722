"""One writer at a time, and only in a store."""

import itertools
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import zarr

import gpu_topsig as ts
from gpu_topsig.methods.registry import method_named
from gpu_topsig.store import files, writing
from tests.support.sweeping import sweep_here, wait_until


@pytest.mark.parametrize("make", [lambda p: p.write_text("mine"), lambda p: zarr.create_group(p, attributes={"a": 1})])
def test_what_is_not_ours_is_left_alone(data, tmp_path, make):
    store = tmp_path / "store"
    make(store)
    before = sorted(store.rglob("*"))
    with pytest.raises(ts.TopsigError, match="left alone"):
        sweep_here(data, store)
    assert sorted(store.rglob("*")) == before


def test_a_second_writer_is_refused_and_a_released_lease_writes_nothing(tmp_path):
    with writing.hold(str(tmp_path)) as held:
        held.check()
        with pytest.raises(ts.TopsigError, match="is being written by process"), writing.hold(str(tmp_path)):
            pass
    with pytest.raises(ts.TopsigError, match="no longer holds"):
        held.check()
    assert not list(tmp_path.iterdir())


def test_a_dead_writer_on_this_machine_is_not_waited_for(tmp_path, monkeypatch):
    die = f"import os\nfrom gpu_topsig.store.writing import hold\nwith hold({str(tmp_path)!r}): os._exit(0)"
    subprocess.run([sys.executable, "-c", die], check=True)
    (left,) = (tmp_path / "writers").iterdir()
    monkeypatch.setattr(writing.time, "sleep", lambda _: pytest.fail("it waited"))
    with writing.hold(str(tmp_path)):
        assert not left.exists()


def test_a_writer_elsewhere_holds_the_store_until_it_falls_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(writing, "_machine", itertools.count().__next__)
    with writing.hold(str(tmp_path)) as first:
        signature = Path(first.url).read_bytes()
        with pytest.raises(ts.TopsigError, match="is being written"), writing.hold(str(tmp_path)):
            pass
    silent = tmp_path / "writers" / "requeued.json"
    silent.parent.mkdir()
    silent.write_bytes(signature)
    monkeypatch.setattr(writing, "SILENCE_SECONDS", 0.2)
    with writing.hold(str(tmp_path)):
        assert not silent.exists()


def test_the_heartbeat_outlasts_an_outage(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "HEARTBEAT_SECONDS", 0.01)
    errors = [RuntimeError("Could not connect.")] * 3
    write_heartbeat = writing._write_heartbeat

    def unreliable(*arguments):
        if errors:
            raise errors.pop()
        write_heartbeat(*arguments)

    with writing.hold(str(tmp_path)) as held:
        monkeypatch.setattr(writing, "_write_heartbeat", unreliable)
        wait_until(lambda: not errors, seconds=30)
        before = Path(held.url).read_bytes()
        wait_until(lambda: Path(held.url).read_bytes() != before, seconds=30)


def test_the_later_of_two_runs_that_create_one_store_is_told_of_the_other(tmp_path, monkeypatch):
    names_in, method = files.names_in, method_named("gait")
    with ExitStack() as first_run:

        def once_the_first_has_begun(url):
            monkeypatch.undo()
            first_run.enter_context(writing.open_for_writing(url, method))
            return names_in(url)

        monkeypatch.setattr(files, "names_in", once_the_first_has_begun)
        with pytest.raises(ts.TopsigError, match="is being written by"), writing.open_for_writing(tmp_path, method):
            pass
