"""Labels are worked out again on each run."""

import pytest

import gpu_topsig as ts
from gpu_topsig.store.layout import to_json
from gpu_topsig.store.root import Store
from tests.support.sweeping import FIRST

SECOND = "001/nm-02/090"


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


def test_corrections_pass_through_a_mask_store_and_a_runs_own_stay(run, data, store, client, tmp_path):
    def ingest_and_run(*rows, **options):
        write_table(data / "labels.csv", *rows)
        ts.ingest(data, tmp_path / "masks.zarr", client=client, progress=False)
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
