"""Filters on a store's table and dataset, and its mistyped keywords."""

import numpy as np
import pandas as pd
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.store.table import Table
from tests.support.recognition_data import labelled, numbered, signatures_of, stored

LABELS = labelled(subject=numbered(4), take=numbered(3, 2))
SIGNATURES = signatures_of(LABELS["subject"])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    statuses = np.where(np.arange(12) == 4, "failed", "ok")
    return stored(tmp_path_factory.mktemp("reading") / "s.zarr", LABELS, SIGNATURES, status=statuses)


def test_a_table_lists_what_passes_whatever_its_status(store):
    whole = store.table()
    pd.testing.assert_frame_equal(store.table(where={"take": 2}), whole[whole["take"] == "02"])
    assert store.table([{"status": "failed"}, {"sequence": "001/01"}]).index.tolist() == ["001/01", "002/02"]


def test_a_dataset_stays_lazy(store, monkeypatch):
    read = []
    read_column = Table.read_column
    monkeypatch.setattr(
        Table, "read_column", lambda self, name, rows: read.append(name) or read_column(self, name, rows)
    )
    dataset = store.dataset(where={"subject": {"from": "003"}, "take": "01"})
    assert dataset["sequence"].values.tolist() == ["003/01", "004/01"]
    assert "signature" not in read
    np.testing.assert_array_equal(dataset["signature"], SIGNATURES[[6, 9]])
    assert "signature" in read


def test_a_mistyped_value_warns_and_a_mistyped_label_is_refused(store):
    with pytest.warns(UserWarning, match="no sequence has: take '1'"):
        assert store.table({"take": "1"}).empty
    with pytest.warns(UserWarning, match="no sequence has"):
        assert store.dataset({"take": "1"})["signature"].values.shape == (0, 8, 2, 8)
    with pytest.raises(InputError, match="No sequence has the label 'tak'"):
        store.table({"tak": "01"})


def test_a_store_suggests_the_near_name(store):
    with pytest.raises(InputError, match="Did you mean 'templates'"):
        store.query("001/01", template="subject")
    with pytest.raises(InputError, match="Did you mean 'gallery'"):
        store.evaluate(galery={"take": "01"})


def test_a_call_that_is_passed_on_warns_at_the_users_line_and_errs_by_its_name(store):
    with pytest.warns(UserWarning, match="no sequence has") as caught:
        store.features(where={"subject": ["nobody", store.table()["subject"].iloc[0]]}, matcher="angle")
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(TypeError, match=r"query\(\) missing a required argument: 'probe'"):
        store.query()
