"""Which rows a run speaks for: sources, their parts, their parents, and other data sets."""

import shutil

import pytest

import gpu_topsig as ts
from gpu_topsig.store.root import Store
from tests.support.sweeping import FIRST, contents, write_arrays


def test_another_folder_needs_add_and_each_run_judges_only_its_own_source(run, data, store, tmp_path):
    other = write_arrays(tmp_path / "other", {FIRST: 1, "009/nm-01/090": 2})
    run()
    with pytest.raises(ts.TopsigError, match="--add"):
        run(other)
    summary = run(other, add=True)
    assert (summary.source_change, summary.new, summary.shared_subjects, summary.vanished) == ("added", 2, 1, 0)
    table = ts.open_store(store).table()
    assert table.loc[[FIRST, f"other/{FIRST}"], "source"].tolist() == ["walks", "other"]

    (other / f"{FIRST}.npy").unlink()
    assert (run().vanished, run(other, add=True).vanished, run(other).vanished, run().vanished) == (0, 0, 1, 1)
    assert run(data.rename(tmp_path / "elsewhere")).source_change == "moved"
    assert ts.open_store(store).verify(8).checked == 7


@pytest.mark.parametrize("part", ["001", "001/nm-01", FIRST])
def test_a_part_of_a_source_names_the_same_rows_and_keeps_their_corrections(run, data, store, part):
    (data / "labels.csv").write_text(f"sequence,subject\n{FIRST},007\n")
    run()
    before = contents(store)
    shutil.rmtree(data / "003")
    summary = run(data / part)
    assert (summary.computed, summary.new, summary.vanished) == (0, 0, 0)
    assert contents(store) == before


def test_a_lone_file_or_an_archive_within_a_source_names_the_same_rows(run, store, tmp_path):
    data = write_arrays(tmp_path / "arrays", {"anna/anna": 1, "ben/1": 2})
    shutil.make_archive(data / "carl", "zip", write_arrays(tmp_path / "loose", {"carl/1": 3, "carl/2": 4}))
    run(data)
    for part in ("anna", "ben/1.npy", "carl.zip"):
        assert run(data / part).new == 0, part


@pytest.mark.parametrize("part", ["001", FIRST])
def test_a_parent_takes_over_its_sources_rows(run, data, store, tmp_path, part):
    first = run(data / part).computed + run(data / "002", add=True).computed
    summary = run()
    assert (summary.source_change, summary.computed, summary.vanished) == ("widened", 6 - first, 0)
    run(destination=tmp_path / "fresh.zarr")
    assert contents(store) == contents(tmp_path / "fresh.zarr")


def test_a_mask_store_brings_all_its_sources(run, data, store, client, tmp_path):
    other, masks = write_arrays(tmp_path / "other", {FIRST: 1}), tmp_path / "masks.zarr"
    ts.ingest(data, masks, client=client, progress=False)
    ts.ingest(other, masks, add=True, client=client, progress=False)
    run()
    assert (run(masks).computed, run(other).computed) == (1, 0)
    assert Store(store).ids == Store(masks).ids
