"""The comparison methods beside a store's own matchers."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.gait.baselines.energy import EnergyImage
from gpu_topsig.gait.method import Ingest

FIRST = {"gallery": {"take": "01"}}
SMALL = {"height": 32, "progress": False}


@pytest.fixture(scope="module")
def masks(walks, tmp_path_factory):
    path = tmp_path_factory.mktemp("ingested") / "masks.zarr"
    ts.ingest(walks, path, progress=False)
    return path


@pytest.fixture(scope="module")
def store(walks, tmp_path_factory):
    """For the tests that leave its source as it is."""
    return swept(walks, tmp_path_factory.mktemp("swept"))


@pytest.fixture
def source(walks, tmp_path):
    return shutil.copytree(walks, tmp_path / "walks")


def swept(source, tmp_path, **options):
    ts.run(source, tmp_path / "s.zarr", **SMALL, **options)
    return ts.open_store(tmp_path / "s.zarr")


def distances(evaluation):
    return evaluation.trials["distance"].tolist()


def test_a_folder_gives_what_its_mask_store_does_and_nothing_is_left_behind(store, walks, masks):
    folders = [walks.parent, Path(store.info()["store"]).parent]
    before = [set(folder.rglob("*")) for folder in folders]
    found = store.compare({"ours": "located", "body": EnergyImage, "legs": "gei part=legs"}, **FIRST)
    assert [set(folder.rglob("*")) for folder in folders] == before
    for part in ("body", "legs"):
        assert distances(found[part]) == distances(ts.open_store(masks).evaluate(options={"part": part}, **FIRST))


def test_only_the_sequences_in_use_are_read_and_only_once(source, tmp_path, monkeypatch):
    store = swept(source, tmp_path)
    shutil.rmtree(source / "003")
    loads = []
    load = Ingest.load
    monkeypatch.setattr(Ingest, "load", lambda *arguments: loads.append(1) or load(*arguments))
    found = store.compare("gei", select={"subject": ["001", "002"]}, part=["body", "legs"], **FIRST)
    assert (list(found.evaluations), len(loads), found.left_out) == (["gei part=body", "gei part=legs"], 4, {})


def test_training_data_is_read_too(store, masks):
    protocol = FIRST | {"train": {"subject": "001"}, "select": {"subject": ["002", "003"]}}
    found = store.compare("gei-learned", protocol)
    assert distances(found["gei-learned"]) == distances(ts.open_store(masks).evaluate(protocol, matcher="gei-learned"))


def test_masks_are_read_as_the_store_read_them(walks, tmp_path):
    found = swept(walks, tmp_path, stop=[12, 20]).compare("gei", **FIRST)
    ts.ingest(walks, tmp_path / "m.zarr", stop=12, progress=False)
    assert distances(found["gei stop=12"]) == distances(ts.open_store(tmp_path / "m.zarr").evaluate(**FIRST))
    assert distances(found["gei stop=12"]) != distances(found["gei stop=20"])


def test_a_mask_store_serves_as_it_is_under_this_stores_labels(masks, tmp_path, monkeypatch):
    ids = ts.open_store(masks).table().index
    pd.DataFrame({"sequence": ids, "subject": list("xxyyzz")}).to_csv(tmp_path / "names.csv", index=False)
    store = swept(masks, tmp_path, labels=tmp_path / "names.csv")
    monkeypatch.delattr(Ingest.__base__, "load")
    assert store.compare(["located", "gei"], **FIRST)["gei"].trials["truth"].tolist() == list("xyz")


def test_a_mask_store_compares_its_own_matchers(masks):
    found = ts.open_store(masks).compare(["gei", "gradient"], options={"height": [16, 32]}, **FIRST)
    assert list(found.evaluations) == [f"{name} height={n}" for name in ("gei", "gradient") for n in (16, 32)]


def test_each_source_gives_its_own_sequences(source, masks, tmp_path):
    (tmp_path / "later").mkdir()
    shutil.move(source / "001", tmp_path / "later")
    ts.ingest(source, tmp_path / "m.zarr", progress=False)
    swept(tmp_path / "m.zarr", tmp_path)
    found = swept(tmp_path / "later", tmp_path, add=True).compare("gei", **FIRST)
    assert sorted(distances(found["gei"])) == pytest.approx(sorted(distances(ts.open_store(masks).evaluate(**FIRST))))


def test_a_source_that_is_gone_can_be_replaced(source, masks, tmp_path):
    store = swept(source, tmp_path)
    moved = source.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"(?s)cannot read them from this store's source.*masks= \(--masks\)"):
        store.compare("gei", **FIRST)
    whole = store.compare("gei", masks=masks, **FIRST)
    assert distances(store.compare("gei", masks=moved, **FIRST)["gei"]) == distances(whole["gei"])
    shutil.rmtree(moved / "003" / "nm-02")
    found = store.compare(["located", "gei"], masks=moved, **FIRST)
    assert found.left_out == {"with no result for gei": ["003/nm-02/090"]}
    assert len(found["located"].trials) == 2
    with pytest.raises(InputError, match="is a store of gait, and not of masks"):
        store.compare("gei", masks=tmp_path / "s.zarr", **FIRST)


def test_other_contents_are_refused(source, tmp_path):
    store = swept(source, tmp_path)
    next((source / "002/nm-01/090").iterdir()).unlink()
    with pytest.raises(InputError, match=r"(?s)1 of them have changed or gone, such as 002/nm-01/090.*topsig run"):
        store.compare("gei", **FIRST)
    ts.ingest(source, tmp_path / "m.zarr", progress=False)
    with pytest.raises(InputError, match="1 of them have other contents, such as 002/nm-01/090"):
        store.compare("gei", masks=tmp_path / "m.zarr", **FIRST)


def test_masks_that_are_read_in_several_parts_give_the_same_trials(store, monkeypatch):
    whole = store.compare(["gei"], **FIRST)["gei"].trials
    monkeypatch.setattr("gpu_topsig.recognition.compare.inputs.MIN_PART", 2)
    pd.testing.assert_frame_equal(store.compare(["gei"], **FIRST)["gei"].trials, whole)
