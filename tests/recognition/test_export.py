import csv

import numpy as np
import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.recognition import collection
from tests.support.recognition_data import signatures_of, stored

TEXTS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "001", "-30", "<b>", 'a,"b"\nc', "张三", ""]
LABELS = pd.DataFrame({"=name": TEXTS}, [f"={number}" for number in range(len(TEXTS))])
COUNTS = signatures_of(TEXTS)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("export") / "s.zarr", LABELS, COUNTS, status=["ok"] * 11 + ["skipped"])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(collection.Collection, "block_rows", lambda self, names: 5)


def test_labels_stay_text_in_a_spreadsheet(store, tmp_path):
    assert store.export(tmp_path / "out.CSV") == 12
    with open(tmp_path / "out.CSV", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["'=name"] for row in rows] == [f"'{text}" for text in TEXTS[:6]] + TEXTS[6:]
    assert rows[3]["sequence"] == "'=3"
    assert (rows[3]["signature_top_1_5"], rows[11]["signature_top_1_5"]) == (str(COUNTS[3, 3, 1, 5]), "")
    assert '"001"' in (tmp_path / "out.CSV").read_text("utf-8")


def test_parquet_keeps_everything_as_it_is(store, tmp_path):
    store.export(tmp_path / "new" / "out.parquet")
    found = pd.read_parquet(tmp_path / "new" / "out.parquet")
    assert found["=name"].tolist() == TEXTS
    np.testing.assert_array_equal(found.filter(like="signature_")[:11], COUNTS[:11].reshape(11, -1))


def test_bars_are_those_that_users_see(walks, client, tmp_path):
    ts.run(walks, tmp_path / "s.zarr", client=client, progress=False, height=24)
    store = ts.open_store(tmp_path / "s.zarr")
    store.export(tmp_path / "bars.csv", what="bars")
    found = pd.read_csv(tmp_path / "bars.csv", dtype={"subject": str}).query("subject == '003' and take == 2")
    for (plane, dimension), bars in found.groupby(["diagram", "dimension"]):
        np.testing.assert_allclose(bars[["birth", "death"]], store.barcodes("003/nm-02/090")[plane][dimension])
    assert np.isinf(found["death"]).any()


def test_a_failed_export_leaves_the_old_file(tmp_path, monkeypatch):
    store = stored(tmp_path / "s.zarr", LABELS, COUNTS)
    target = tmp_path / "out" / "table.csv"
    store.export(target, what="table", where={"=name": "001"})
    before = target.read_bytes()
    blocks = collection.Collection.blocks

    def then_damaged(*arguments):
        yield next(blocks(*arguments))
        raise StoreError("damaged")

    monkeypatch.setattr(collection.Collection, "blocks", then_damaged)
    with pytest.raises(StoreError):
        store.export(target)
    assert [path.read_bytes() for path in target.parent.iterdir()] == [before]
    with pytest.raises(InputError, match=r"must end in \.csv or \.parquet"):
        store.export(tmp_path / "out.xlsx")


def test_any_array_of_one_shape_can_be_named(tmp_path):
    store = stored(tmp_path / "s.zarr", LABELS, COUNTS)
    store.export(tmp_path / "levels.parquet", what="top_level")
    assert pd.read_parquet(tmp_path / "levels.parquet").filter(like="top_level_").shape == (len(LABELS), 8)
    with pytest.raises(InputError, match="one of signatures, bars, table, bar_counts, top_level, signature, not"):
        store.export(tmp_path / "other.csv", what="facts")
