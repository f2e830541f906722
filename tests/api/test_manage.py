"""Which rows the filter of `remove` chooses, and when it is refused."""

import shutil

import pytest

import gpu_topsig as ts
from gpu_topsig.gait.method import Gait
from gpu_topsig.store.root import Store
from tests.store.conftest import data, store
from tests.support.stores import BEN, UNWANTED, WALKS, WANTED, ZACHARIAS
from tests.support.sweeping import contents, files_of, sweep_here, write_arrays, write_folders

__all__ = ["data", "store"]


pytestmark = pytest.mark.slow


def test_remove_only_lists_until_told_and_what_it_erased_stays_out_until_readmitted(tmp_path):
    data, store = write_arrays(tmp_path / "data", WANTED | UNWANTED), tmp_path / "store"
    sweep_here(data, store)
    before, files = contents(store), files_of(store)
    assert ts.remove(store, ZACHARIAS).ids == list(UNWANTED)
    for everything in (None, {}, [{"take": "1"}, {}]):
        with pytest.raises(ts.TopsigError, match="Say what to erase"):
            ts.remove(store, everything, yes=True)
    assert files_of(store) == files

    ts.remove(store, ZACHARIAS, yes=True)
    (data / "zacharias").rename(data / "zach")
    summary = sweep_here(data, store)
    assert (summary.inputs, summary.erased, summary.new, Store(store).ids) == (3, 2, 0, list(WANTED))
    (data / "zach").rename(data / "zacharias")
    assert (sweep_here(data, store, readmit=True).new, sweep_here(data, store).erased) == (2, 0)
    assert contents(store) == before


def test_erasing_takes_copies_under_earlier_ids_but_clearing_those_spares_the_input(tmp_path):
    data, store = write_arrays(tmp_path / "data", WANTED), tmp_path / "store"
    sweep_here(data, store)
    (data / "ben").rename(data / "bert")
    sweep_here(data, store)
    assert ts.remove(store, {"subject": "bert"}).ids == ["ben/1", "bert/1"]
    assert ts.remove(store, {"vanished": True}, yes=True).ids == ["ben/1"]
    (data / "bert").rename(data / "ben")
    assert sweep_here(data, store).new == 1


def test_superseded_configurations_are_listed_erased_from_and_merged(tmp_path, monkeypatch):
    data, store = write_arrays(tmp_path / "data", WANTED | UNWANTED), tmp_path / "store"
    kept = write_arrays(tmp_path / "kept", WANTED)
    for version in (1, Gait.version):
        monkeypatch.setattr(Gait, "version", version)
        sweep_here(data, store)
        sweep_here(kept, tmp_path / "fresh")
    assert [old["method_version"] for old in ts.open_store(store).info()["superseded"]] == [1]
    ts.merge([store], tmp_path / "part", where={"subject": ["anna", "ben"]})
    ts.remove(store, ZACHARIAS, yes=True)
    assert contents(store) == contents(tmp_path / "part") == contents(tmp_path / "fresh")


@pytest.mark.parametrize(
    ("gone", "earlier", "later"),
    [
        ("ben/1", None, "subject,consent\nanna,yes\nben,no\n"),
        ("ben", None, "subject,consent\nanna,yes\nben,no\n"),
        ("ben/1", None, "sequence,consent\nanna/1,yes\nben/2,no\n"),
        ("ben/1", "subject,consent\nanna,yes\nben,yes\n", "sequence,consent\nanna/1,yes\nben/2,no\n"),
    ],
)
def test_an_erasure_reaches_the_persons_vanished_rows_and_nobody_elses(data, store, gone, earlier, later):
    table = data / "labels.csv"
    if earlier:
        table.write_text(earlier)
        sweep_here(write_folders(data, {"ben/3": 5}), store)
        later += "ben/3,no\n"
    for path in (gone, "anna/2"):
        shutil.rmtree(data / path)
    table.write_text(later)
    sweep_here(data, store)
    for where in ({"consent": "no"}, {"consent": {"except": "yes"}}):
        assert ts.remove(store, where).ids == ["ben/1", "ben/2", *["ben/3"] * bool(earlier)]


def test_one_input_does_not_overrule_a_vanished_rows_own_label(data, store):
    (data / "labels.csv").write_text("sequence,grade\nanna/1,good\nanna/2,good\nben/1,good\nben/2,bad\n")
    shutil.rmtree(data / "ben/1")
    sweep_here(data, store)
    with pytest.raises(ts.TopsigError, match="'ben/1' has vanished"):
        ts.remove(store, {"grade": "bad"}, yes=True)
    assert ts.remove(store, {"grade": "bad", "vanished": False}).ids == ["ben/2"]


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unchanged")
    sweep_here(write_folders(folder / "data", WALKS), folder / "store")
    return folder / "store"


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
def test_a_filter_that_names_what_no_row_has_erases_nothing(unchanged, where):
    before = files_of(unchanged)
    for yes in (False, True):
        with pytest.raises(ts.TopsigError, match="Nothing was erased"):
            ts.remove(unchanged, where, yes=yes)
    assert files_of(unchanged) == before


def test_a_filter_may_name_any_status_or_measure_and_be_repeated(store):
    assert ts.remove(store, {"status": "failed", "vanished": [True, False], "frames": {"to": 2}}, yes=True).ids == []
    all_but_ben = {"subject": {"except": "ben"}}
    assert [ts.remove(store, BEN, yes=True).ids for _ in range(2)] == [["ben/1", "ben/2"], []]
    with pytest.raises(ts.TopsigError, match="Nothing was erased"):
        ts.remove(store, all_but_ben, yes=True)
