from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.distances import cosines
from tests.support.recognition_data import labelled, numbered, plain_angles, signatures_of, stored

LABELS = labelled(subject=numbered(6), take=numbered(4, 2))
SIGNATURES = signatures_of(LABELS["subject"])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    status = np.where(LABELS.index == "006/04", "failed", "ok")
    return stored(tmp_path_factory.mktemp("search") / "store.zarr", LABELS, SIGNATURES, status=status)


def test_a_query_gives_labels_and_shares_and_leaves_out_failures(store):
    found = store.query("006/01", k=100)
    assert len(found) == 22
    assert found["subject"].tolist()[:2] == ["006", "006"]
    assert found["rank"].tolist() == list(range(1, 23))
    nearest = LABELS.index.get_loc(found["sequence"][0])
    by_plane = np.degrees(np.arccos(cosines(SIGNATURES[[20]], SIGNATURES[[nearest]]))).reshape(8, 2).sum(axis=1)
    np.testing.assert_allclose(found.loc[0, [f"share_{plane}" for plane in PLANES]].astype(float), by_plane)
    assert found["distance"][0] == pytest.approx(by_plane.sum())


def test_filters_and_thresholds(store):
    found = store.query("001/01", k=3, where={"take": [2, "03"]}, threshold=80)
    assert found["take"].isin(["02", "03"]).all()
    assert found["accepted"].tolist() == (found["subject"] == "001").tolist() == [True, True, False]
    pd.testing.assert_frame_equal(store.load().query("001/01", k=3, where={"take": ["02", "03"]}, threshold=80), found)


def test_templates_are_means_without_the_probe(store):
    found = store.query("002/01", k=2, templates="subject")
    assert found[["subject", "sequences"]].iloc[0].tolist() == ["002", 3]
    assert found["distance"][0] == pytest.approx(plain_angles(SIGNATURES[[4]], [SIGNATURES[5:8].mean(axis=0)])[0, 0])


def test_distances_take_ids_or_filters(store):
    found = store.distances(["002/01", "001/01"], {"subject": "003"})
    assert found.index.tolist() == ["002/01", "001/01"]
    np.testing.assert_allclose(found, plain_angles(SIGNATURES[[4, 0]], SIGNATURES[8:12]), atol=2e-3)
    assert store.distances().shape == (23, 23)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"probe": "007/01"}, "neither a stored id nor a path. Ids look like '001/01'"),
        ({"probe": "006/04"}, "006/04 is failed"),
        ({"probe": 3}, "A probe is"),
        ({"probe": []}, "A probe is"),
        ({"k": 0}, "k must be"),
        ({"where": {"view": "090"}}, "Their labels are subject, take"),
        ({"where": {"take": "1"}}, "take is '01', '02', '03', '04'"),
        ({"where": "take=01"}, "A filter maps"),
        ({"matcher": "angel"}, "Those are located, learned, angle"),
        ({"matcher": "angel"}, "Did you mean 'angle'"),
        ({"matcher": "learned"}, "must be fitted first"),
        ({"options": {"order": 2}}, "no options"),
        ({"windows": 9}, "No configuration matches"),
    ],
)
def test_a_bad_query_says_why(store, arguments, message):
    with pytest.raises(InputError, match=message):
        store.query(**{"probe": "001/01"} | arguments)


def test_new_input_is_computed_with_the_stores_parameters(walks, client, tmp_path):
    ts.run(walks, tmp_path / "s.zarr", client=client, progress=False, height=40, part="legs", windows=5)
    store = ts.open_store(tmp_path / "s.zarr")
    folder = walks / "002/nm-01/090"
    for probe, name in ((folder, str(folder)), (f"{folder}/", str(folder)), (ts.read(folder), "array")):
        assert store.query(probe, k=1).iloc[0].tolist()[:4] == [name, 1, "002/nm-01/090", 0]
    together = store.query([walks / "001/nm-02", "003/nm-01/090", walks / "002"], k=2)
    assert together["probe"].nunique() == 4
    for probe, rows in together.groupby("probe"):
        alone = store.query(Path(probe) if Path(probe).is_absolute() else probe, k=2)
        pd.testing.assert_frame_equal(rows.reset_index(drop=True), alone, check_exact=True)


def test_a_probe_may_be_a_path_into_a_file_of_many_arrays(demo_folder, tmp_path):
    walks = {f"walk{subject}": ts.read(demo_folder / f"walks/{subject}/nm-01/090") for subject in ("001", "002")}
    np.savez_compressed(tmp_path / "many.npz", **walks)
    found = ts.open_store(demo_folder / "walks.zarr").query(f"{tmp_path}/many.npz/walk002", k=1)
    assert found[["sequence", "distance"]].values.tolist() == [["002/nm-01/090", 0]]
