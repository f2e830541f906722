"""Which rows a run speaks for, and their labels, which are worked out again on each run."""

import shutil

import pytest

import gpu_topsig as ts
from gpu_topsig.store.layout import to_json
from gpu_topsig.store.root import Store
from tests.support.sweeping import FIRST, contents, write_arrays

SECOND = "001/nm-02/090"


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


def test_a_lone_file_or_an_archive_within_a_source_names_the_same_rows(run, store, client, tmp_path):
    data = write_arrays(tmp_path / "arrays", {"anna/anna": 1, "ben/1": 2})
    shutil.make_archive(data / "carl", "zip", write_arrays(tmp_path / "loose", {"carl/1": 3, "carl/2": 4}))
    run(data, client=client)
    for part in ("anna", "ben/1.npy", "carl.zip"):
        assert run(data / part, client=client).new == 0, part


@pytest.mark.parametrize("part", ["001", FIRST])
def test_a_parent_takes_over_its_sources_rows(run, data, store, tmp_path, part):
    first = run(data / part).computed + run(data / "002", add=True).computed
    summary = run()
    assert (summary.source_change, summary.computed, summary.vanished) == ("widened", 6 - first, 0)
    run(destination=tmp_path / "fresh.zarr")
    assert contents(store) == contents(tmp_path / "fresh.zarr")


def test_a_mask_store_brings_all_its_sources(run, data, store, tmp_path):
    other, masks = write_arrays(tmp_path / "other", {FIRST: 1}), tmp_path / "masks.zarr"
    ts.ingest(data, masks, progress=False)
    ts.ingest(other, masks, add=True, progress=False)
    run()
    assert (run(masks).computed, run(other).computed) == (1, 0)
    assert Store(store).ids == Store(masks).ids


def subjects(store):
    return ts.open_store(store).table()["subject"].tolist()[:2]


def write_table(path, *rows):
    path.write_text("\n".join(["sequence,subject", *rows]))
    return path


def test_a_pattern_needs_no_computing_and_is_remembered_until_forgotten(run, store):
    run()
    assert run(pattern="{who}/{walk}/{angle}").computed == 0
    run()
    assert Store(store).labels()[0] == {"who": "001", "walk": "nm-01", "angle": "090"}
    run(forget_labels=True)
    assert subjects(store) == ["001", "001"]


def test_a_remembered_table_is_read_again_and_outlasts_its_file(run, store, tmp_path):
    table = write_table(tmp_path / "fix.csv", f"{FIRST},002", f"{SECOND},003")
    run(labels=table)
    write_table(table, f"{SECOND},004")
    run()
    assert subjects(store) == ["001", "004"]
    table.unlink()
    with pytest.warns(UserWarning, match="fix.csv is not there"):
        run()
    assert subjects(store) == ["001", "004"]
    run(forget_labels=True)
    assert subjects(store) == ["001", "001"]


def test_corrections_pass_through_a_mask_store_and_a_runs_own_stay(run, data, store, tmp_path):
    def ingest_and_run(*rows, **options):
        write_table(data / "labels.csv", *rows)
        ts.ingest(data, tmp_path / "masks.zarr", progress=False)
        run(tmp_path / "masks.zarr", **options)
        return subjects(store)

    own = write_table(tmp_path / "fix.csv", f"{SECOND},009")
    assert ingest_and_run(f"{FIRST},002", f"{SECOND},003", labels=own) == ["002", "009"]
    assert ingest_and_run(f"{FIRST},001", f"{SECOND},003") == ["001", "009"]
    write_table(own)
    assert ingest_and_run() == ["001", "001"]


def test_labels_of_unknown_origin_stay_until_something_overrides_them(run, data, store):
    run()
    opened = Store(store)
    of_format_1 = [{"format 1": labels | {"subject": "anna"}} for labels in opened.labels()]
    opened.update_catalogue({"label_origins": to_json(of_format_1)})
    write_table(data / "labels.csv", f"{FIRST},002")
    run()
    assert subjects(store) == ["002", "anna"]
    (data / "labels.csv").unlink()
    run()
    assert subjects(store) == ["001", "anna"]
