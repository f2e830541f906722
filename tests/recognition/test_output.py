import csv

import numpy as np
import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.recognition.scoring import evaluate
from gpu_topsig.recognition.sequences import SequenceSet
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, signatures_of, stored

TEXTS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "001", "-30", "<b>", 'a,"b"\nc', "张三", ""]
LABELS = pd.DataFrame({"=name": TEXTS, "<b>": "bold"}, [f"={number}" for number in range(len(TEXTS))])
COUNTS = signatures_of(TEXTS)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("export") / "s.zarr", LABELS, COUNTS, status=["ok"] * 11 + ["skipped"])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(SequenceSet, "block_rows", lambda self, names: 5)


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


def test_bars_are_those_that_users_see(demo_folder, tmp_path):
    store = ts.open_store(demo_folder / "walks.zarr")
    store.export(tmp_path / "bars.csv", what="bars", where={"take": ["01", "02"], "subject": {"to": "003"}})
    found = pd.read_csv(tmp_path / "bars.csv", dtype={"subject": str}).query("subject == '003' and take == 2")
    for (plane, dimension), bars in found.groupby(["diagram", "dimension"]):
        np.testing.assert_allclose(bars[["birth", "death"]], store.barcodes("003/nm-02/090")[plane][dimension])
    assert np.isinf(found["death"]).any()


def test_a_failed_export_leaves_the_old_file(store, tmp_path, monkeypatch):
    target = tmp_path / "out" / "table.csv"
    store.export(target, what="table", where={"=name": "001"})
    before = target.read_bytes()
    blocks = SequenceSet.blocks

    def then_damaged(*arguments):
        yield next(blocks(*arguments))
        raise StoreError("damaged")

    monkeypatch.setattr(SequenceSet, "blocks", then_damaged)
    with pytest.raises(StoreError):
        store.export(target)
    assert [path.read_bytes() for path in target.parent.iterdir()] == [before]
    with pytest.raises(InputError, match=r"must end in \.csv or \.parquet"):
        store.export(tmp_path / "out.xlsx")


def test_any_array_of_one_shape_can_be_named(store, tmp_path):
    store.export(tmp_path / "levels.parquet", what="top_level")
    assert pd.read_parquet(tmp_path / "levels.parquet").filter(like="top_level_").shape == (len(LABELS), 8)
    with pytest.raises(InputError, match="one of signatures, bars, table, bar_counts, top_level, signature, not"):
        store.export(tmp_path / "other.csv", what="facts")


def test_results_show_labels_as_text():
    found = evaluate(collection(WALKS.assign(condition="<b>")), FIRST_TWO)
    assert "&lt;b&gt;" in found._repr_html_()
    assert "<b>" not in found._repr_html_()


def test_a_store_shows_itself_in_a_notebook(store):
    assert "&lt;b&gt; (1 values)" in store._repr_html_()
    assert "windows=4" in store._repr_html_()
