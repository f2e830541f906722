"""The papers' tables, on the public data sets."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

import gpu_topsig as ts
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.scoring import evaluate
from tests.support.recognition_data import labelled, numbered


@pytest.fixture(scope="module")
def published(real_data):
    arrays = loadmat(real_data / "casia-b-published/GaitSignatures.mat", simplify_cells=True)["GaitSignatures"]
    del arrays["Labels"]
    takes = [("bg", 2), ("cl", 2), ("nm", 6)]
    labels = [labelled(subject=numbered(124), condition=[c], take=numbered(n, 2), view=["090"]) for c, n in takes]
    signatures = np.stack(list(arrays.values()), axis=1).reshape(-1, 8, 2, 48)
    return Collection.from_arrays({"signature": signatures}, pd.concat(labels).sort_index(), part="legs")


@pytest.fixture(scope="module")
def casia_c(real_data, client, tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "casia-c.zarr"
    ts.run(real_data / "casia-c", path, client=client, progress=False)
    return ts.open_store(path)


@pytest.mark.parametrize(("matcher", "expected"), [("cosine", [80.5, 81.7, 92.4]), ("angle", [84.6, 86.2, 94.3])])
def test_table_5_from_the_authors_own_vectors(published, matcher, expected):
    rates = evaluate(published, "casia-b-normal", matcher=matcher).summary()["rank_1"]
    assert rates[["bg", "cl", "nm"]].round(1).tolist() == expected


def test_table_6_from_the_authors_own_vectors(published):
    rates = evaluate(published, "casia-b-mixed").summary()["rank_1"]
    np.testing.assert_allclose(rates[["bg", "cl", "nm"]], [92.3, 94.3, 94.7], atol=1)


def test_casia_c_with_defaults(casia_c):
    """Against a separate implementation of the same method."""
    rates = casia_c.evaluate("casia-c").summary()["rank_1"][["fn", "fb", "fq", "fs"]]
    assert (rates > np.array([99.1, 92.9, 82.9, 94.9]) - 3).all()


def test_casia_c_learned_from_other_people(casia_c):
    assert (casia_c.evaluate("casia-c", matcher="learned").summary()["rank_1"] >= 97).all()


def test_weizmann(real_data, client, tmp_path):
    ts.run(real_data / "weizmann/classification_masks.mat", tmp_path / "s.zarr", client=client, progress=False)
    rates = ts.open_store(tmp_path / "s.zarr").evaluate("weizmann").summary()["rank_1"]
    assert rates["4-4"] >= 86.8
    assert rates["7-1"] >= 90.1
