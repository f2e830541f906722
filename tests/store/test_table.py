"""Reading and writing a table's rows."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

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
