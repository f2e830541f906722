from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import gpu_topsig as ts
from gpu_topsig.backend.devices import Device
from gpu_topsig.errors import InputError
from gpu_topsig.gait.masks import LEFTWARD, UNKNOWN
from gpu_topsig.recognition import collection as collections
from gpu_topsig.recognition.index import Index, distance_table
from gpu_topsig.recognition.matchers import choose_matcher
from gpu_topsig.topology import angles
from gpu_topsig.topology.cubical.planes import PLANES, mirror_order
from gpu_topsig.topology.distances import angle_distances, cosines
from tests.support.recognition_data import collection, labelled, numbered, plain_angles, signatures_of, stored

LABELS = labelled(subject=numbered(6), take=numbered(4, 2))
SIGNATURES = signatures_of(LABELS["subject"])
DEVICES = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    status = np.where(LABELS.index == "006/04", "failed", "ok")
    return stored(tmp_path_factory.mktemp("search") / "store.zarr", LABELS, SIGNATURES, status=status)


def in_memory(signatures, matcher="angle", device="cpu"):
    found = collection(pd.DataFrame(index=range(len(signatures))), signatures)
    return found, choose_matcher(matcher, found.method, found.parameters, device=device)


@pytest.mark.parametrize("device", DEVICES)
@given(seed=st.integers(0, 999), largest=st.sampled_from([1, 3, 200, 3000, 2_000_000]), zeros=st.floats(0, 0.6))
def test_distances_follow_the_definition_and_a_signature_is_zero_from_itself(device, seed, largest, zeros):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, largest + 1, (5, 8, 2, 6)) * (rng.random((5, 8, 2, 1)) > zeros)
    counts[4] = counts[0] + (rng.random(counts[0].shape) < 0.05)
    found = distance_table(*in_memory(counts, device=device), None, None).to_numpy()
    np.testing.assert_allclose(found, plain_angles(counts, counts), atol=2e-3)
    assert not found.diagonal().any()
    found = distance_table(*in_memory(counts, "cosine", device), None, None).to_numpy()
    np.testing.assert_allclose(found, 16 - cosines(counts, counts).sum(axis=2), atol=1e-5)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_matrix_of_many_tiles_and_blocks(monkeypatch, threads):
    monkeypatch.setattr(collections, "BLOCK", 550)
    monkeypatch.setattr(collections, "BLOCK_VALUES", 1)
    counts = np.random.default_rng(0).integers(0, 9, (600, 8, 2, 2))
    with threadpool_limits(threads):
        found = distance_table(*in_memory(counts), None, None)
    np.testing.assert_allclose(found, angle_distances(counts, counts), atol=2e-3)


@pytest.mark.parametrize("device", DEVICES)
@given(seed=st.integers(0, 999), k=st.integers(1, 70), block=st.sampled_from([1, 7, 100]), loaded=st.booleans())
def test_search_equals_sorting_every_exact_distance(device, seed, k, block, loaded):
    """Rows differ by less than float32 can tell, and some not at all."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(500, 1500, (1, 8, 2, 4)) + (rng.random((60, 8, 2, 4)) < 0.02)
    counts[0] = rng.integers(500, 1500, (8, 2, 4))
    sequences, matcher = in_memory(counts, device=device)
    sequences.block_rows = lambda names: block
    index = Index(sequences, matcher)
    found = (index.load() if loaded else index).query(["0", "9"], k)
    for probe, rows in found.groupby("probe"):
        exact = np.delete(angle_distances(counts[[int(probe)]], counts)[0], int(probe))
        np.testing.assert_allclose(rows["distance"], np.sort(exact)[:k], rtol=1e-12)
        assert probe not in rows["sequence"].tolist()
        assert rows["sequence"].is_unique


def test_the_gpus_arithmetic_run_on_numpy_agrees_with_the_cpus(monkeypatch):
    monkeypatch.setattr(angles, "GPU_TILE_PRODUCTS", 16 * 24 * 5)
    card = type("Card", (Device,), {"kind": "gpu"})()
    packed = angles.pack(SIGNATURES * (SIGNATURES[..., :1] > 23))
    np.testing.assert_allclose(
        angles.summed_angles(packed, packed, card), angles.summed_angles(packed, packed), atol=2e-3
    )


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
    ("directions", "tried"), [((UNKNOWN, LEFTWARD), True), ((LEFTWARD, UNKNOWN), True), ((LEFTWARD, LEFTWARD), False)]
)
def test_the_mirror_image_is_tried_only_where_a_direction_is_unknown(tmp_path, directions, tried):
    counts = np.stack([SIGNATURES[0], SIGNATURES[0][mirror_order(PLANES)], SIGNATURES[1]])
    store = stored(
        tmp_path / "s.zarr", pd.DataFrame({"n": list("abc")}, list("abc")), counts, direction=[*directions, LEFTWARD]
    )
    found = store.query("a", k=1).iloc[0]
    assert (found["sequence"], found.get("mirrored", False)) == (("b", True) if tried else ("c", False))
    assert (found["distance"] == 0) == (store.distances().loc["a", "b"] == 0) == tried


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
        ({"matcher": "angel"}, "Those are angle, cosine, learned"),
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
    store, folder = ts.open_store(tmp_path / "s.zarr"), walks / "002/nm-01/090"
    for probe, name in ((folder, str(folder)), (f"{folder}/", str(folder)), (ts.read(folder), "array")):
        assert store.query(probe, k=1).iloc[0].tolist()[:4] == [name, 1, "002/nm-01/090", 0]
    together = store.query([walks / "001/nm-02", "003/nm-01/090", walks / "002"], k=2)
    assert together["probe"].nunique() == 4
    for probe, rows in together.groupby("probe"):
        alone = store.query(Path(probe) if Path(probe).is_absolute() else probe, k=2)
        pd.testing.assert_frame_equal(rows.reset_index(drop=True), alone, check_exact=True)


def test_a_store_shows_itself_in_a_notebook(tmp_path):
    store = stored(tmp_path / "s.zarr", LABELS.rename(columns={"take": "<b>"}), SIGNATURES)
    assert "&lt;b&gt; (4 values)" in store._repr_html_()
    assert "windows=4" in store._repr_html_()
