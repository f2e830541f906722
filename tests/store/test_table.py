"""Reading and writing a table's rows."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpu_topsig as ts
from gpu_topsig.columns import Ragged
from gpu_topsig.methods.base import Variable
from gpu_topsig.store.table import Table

VARIABLES = {"dense": Variable(np.int32, "", {"x": 2}), "ragged": Variable(np.uint16, "", {"x": 2}, ragged=True)}


@settings(max_examples=10)
@given(st.lists(st.sets(st.integers(0, 10), min_size=1), max_size=3), st.lists(st.integers(0, 10), max_size=6))
def test_a_table_keeps_the_latest_write_to_each_row(tmp_path_factory, writes, asked):
    table = Table(str(tmp_path_factory.mktemp("table")), "group", VARIABLES, block=4)
    table.create(list("abcde"))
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


def test_a_damaged_chunk_is_named(walks, client, tmp_path):
    ts.run(walks, tmp_path, client=client, height=16, progress=False)
    (record,) = json.loads((tmp_path / "zarr.json").read_text())["attributes"]["configurations"]
    chunk = tmp_path / record["shared"] / "bars" / "c" / "0"
    chunk.write_bytes(b"?" * 100)
    with pytest.raises(ts.TopsigError, match="bars/c/0 is damaged"):
        ts.open_store(tmp_path).barcodes("001/nm-01/090")
