"""Erasing from stores, and joining them."""

import itertools
import shutil
import warnings
from contextlib import suppress

import numcodecs
import pytest

import gpu_topsig as ts
from gpu_topsig.gait.method import Gait
from gpu_topsig.store.root import ROOT_FILES, Store
from tests.support.sweeping import KILL_STRIDE, contents, files_of, kill_at, write_arrays

PATTERN = "{subject}/{take}"
WANTED = {"anna/1": 1, "anna/2": 2, "ben/1": 3}
UNWANTED = {"zacharias/1": 4, "zacharias/2": 5}
ZACHARIAS = {"subject": "zacharias"}


@pytest.fixture
def sweep(client):
    def sweep(data, store, **options):
        defaults = {"height": 14, "windows": 4, "pattern": PATTERN}
        return ts.run(data, store, client=client, progress=False, **(defaults | options))

    return sweep


def traces_of(text, store):
    """The files that hold some text, as it is or compressed."""
    found = []
    for path, content in files_of(store).items():
        with suppress(RuntimeError, ValueError):
            content += bytes(numcodecs.Zstd().decode(content[:-4]))
        if text.encode() in content:
            found.append(path)
    return found


def chunks_of(store):
    """The contents of all its chunks, apart from the fingerprints, which depend on where the inputs lie."""
    files = files_of(store)
    return sorted(files[path] for path in files if not path.endswith(".json") and "fingerprint" not in path)


def test_nothing_of_erased_rows_is_left_wherever_the_command_was_killed(client, tmp_path):
    def ingest(name, seeds):
        data = write_arrays(tmp_path / name / "data", seeds)
        ts.ingest(data, tmp_path / name / "store", client=client, pattern=PATTERN, progress=False)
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
def test_a_killed_erasure_is_told_of_and_the_next_writer_finishes_it(sweep, tmp_path, finisher):
    data, store = write_arrays(tmp_path / "data", WANTED | UNWANTED), tmp_path / "store"
    last = {"subject": {"after_first": 2}} if finisher == "run" else {"subject": {"first": 1}}
    sweep(data, store)
    assert kill_at(5, lambda: ts.remove(store, last, yes=True))
    with pytest.warns(UserWarning, match="is unfinished"):
        assert ts.open_store(store).info()["unfinished_erasure"]
    with pytest.warns(UserWarning, match="is unfinished"), pytest.raises(ts.TopsigError, match="is unfinished"):
        ts.merge([store], tmp_path / "copy")
    if finisher == "run":
        assert (sweep(data, store).erased, traces_of("zacharias", store)) == (2, [])
    else:
        assert (ts.remove(store, last, yes=True).ids, len(Store(store))) == (["anna/1", "anna/2"], 3)
    assert not ts.open_store(store).info()["unfinished_erasure"]


def test_remove_only_lists_until_told_and_what_it_erased_stays_out_until_readmitted(sweep, tmp_path):
    data, store = write_arrays(tmp_path / "data", WANTED | UNWANTED), tmp_path / "store"
    sweep(data, store)
    before, files = contents(store), files_of(store)
    assert ts.remove(store, ZACHARIAS).ids == list(UNWANTED)
    for everything in (None, {}, [{"take": "1"}, {}]):
        with pytest.raises(ts.TopsigError, match="Say what to erase"):
            ts.remove(store, everything, yes=True)
    assert files_of(store) == files

    ts.remove(store, ZACHARIAS, yes=True)
    (data / "zacharias").rename(data / "zach")
    summary = sweep(data, store)
    assert (summary.inputs, summary.erased, summary.new, Store(store).ids) == (3, 2, 0, list(WANTED))
    (data / "zach").rename(data / "zacharias")
    assert (sweep(data, store, readmit=True).new, sweep(data, store).erased) == (2, 0)
    assert contents(store) == before


def test_erasing_takes_copies_under_earlier_ids_but_clearing_those_spares_the_input(sweep, tmp_path):
    data, store = write_arrays(tmp_path / "data", WANTED), tmp_path / "store"
    sweep(data, store)
    (data / "ben").rename(data / "bert")
    sweep(data, store)
    assert ts.remove(store, {"subject": "bert"}).ids == ["ben/1", "bert/1"]
    assert ts.remove(store, {"vanished": True}, yes=True).ids == ["ben/1"]
    (data / "bert").rename(data / "ben")
    assert sweep(data, store).new == 1


def test_superseded_configurations_are_listed_erased_from_and_merged(sweep, tmp_path, monkeypatch):
    data, store = write_arrays(tmp_path / "data", WANTED | UNWANTED), tmp_path / "store"
    kept = write_arrays(tmp_path / "kept", WANTED)
    for version in (1, Gait.version):
        monkeypatch.setattr(Gait, "version", version)
        sweep(data, store)
        sweep(kept, tmp_path / "fresh")
    assert [old["method_version"] for old in ts.open_store(store).info()["superseded"]] == [1]
    ts.merge([store], tmp_path / "part", where={"subject": ["anna", "ben"]})
    ts.remove(store, ZACHARIAS, yes=True)
    assert contents(store) == contents(tmp_path / "part") == contents(tmp_path / "fresh")


def test_merging_equals_sweeping_both_folders_into_one(sweep, tmp_path):
    first = write_arrays(tmp_path / "first", WANTED)
    second = write_arrays(tmp_path / "second", {"anna/1": 7, "carl/1": 8})
    sweep(first, tmp_path / "a", windows=[4, 6])
    sweep(second, tmp_path / "b", windows=[4, 6])
    sweep(first, tmp_path / "both", windows=[4, 6])
    sweep(second, tmp_path / "both", windows=[4, 6], add=True)

    merger = ts.merge([tmp_path / "a", tmp_path / "b", tmp_path / "a"], tmp_path / "merged")
    assert (merger.inputs, merger.shared_subjects, merger.pending) == (5, 1, 0)
    roots = dict.fromkeys(ROOT_FILES)  # they differ in how often they were written
    assert files_of(tmp_path / "merged") | roots == files_of(tmp_path / "both") | roots
    history = {"revision": 0, "editions": []}
    assert Store(tmp_path / "merged").attributes | history == Store(tmp_path / "both").attributes | history
    assert sweep(second, tmp_path / "merged").computed == 0
    with pytest.raises(ts.TopsigError, match="is a store already"):
        ts.merge([tmp_path / "a"], tmp_path / "b")


def test_stores_that_disagree_about_an_input_are_not_merged(sweep, tmp_path):
    data = write_arrays(tmp_path / "data", WANTED)
    sweep(data, tmp_path / "before")
    sweep(write_arrays(data, {"ben/1": 9}), tmp_path / "after")
    with pytest.raises(ts.TopsigError, match="'ben/1' with different contents"):
        ts.merge([tmp_path / "before", tmp_path / "after"], tmp_path / "merged")
    assert not (tmp_path / "merged").exists()


@pytest.mark.parametrize("order", [("erased", "backup"), ("backup", "erased")])
def test_merging_leaves_out_what_any_store_has_erased(order, sweep, tmp_path):
    twin = {"zacharias/3": WANTED["ben/1"]}  # which is known by its id, and not by its contents
    sweep(write_arrays(tmp_path / "data", WANTED | UNWANTED | twin), tmp_path / "backup")
    shutil.copytree(tmp_path / "backup", tmp_path / "erased")
    ts.remove(tmp_path / "erased", ZACHARIAS, yes=True)
    assert ts.merge([tmp_path / name for name in order], tmp_path / "merged").erased == 3
    assert contents(tmp_path / "merged") == contents(tmp_path / "erased")
    assert traces_of("zacharias", tmp_path / "merged") == []


def test_an_id_that_one_store_erased_does_not_take_another_sources_input_with_it(sweep, tmp_path):
    first = write_arrays(tmp_path / "first", WANTED)
    sweep(first, tmp_path / "a")
    sweep(write_arrays(tmp_path / "second", {"anna/1": 7, "carl/1": 7}), tmp_path / "b")
    ts.remove(tmp_path / "b", {"subject": "anna"}, yes=True)
    assert ts.merge([tmp_path / "a", tmp_path / "b"], tmp_path / "merged").inputs == 4
    summary = sweep(first, tmp_path / "merged")
    assert (summary.erased, summary.vanished) == (0, 0)
