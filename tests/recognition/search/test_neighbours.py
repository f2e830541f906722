from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from gpu_topsig.gait.cropping import LEFTWARD, UNKNOWN
from gpu_topsig.recognition import sequences as sequences_module
from gpu_topsig.recognition.matchers import choose_matcher
from gpu_topsig.recognition.scoring import evaluate
from gpu_topsig.recognition.search.index import Index, distance_table
from gpu_topsig.topology.cubical.planes import PLANES, mirror_order
from gpu_topsig.topology.distances import angle_distances, cosines
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, labelled, numbered, plain_angles, signatures_of, stored

SIGNATURES = signatures_of(labelled(subject=numbered(6), take=numbered(4, 2))["subject"])

DEVICES = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


def in_memory(signatures, matcher="angle", device="cpu"):
    found = collection(pd.DataFrame(index=range(len(signatures))), signatures)
    return found, choose_matcher(matcher, found.method, found.parameters, device=device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("largest", [1, 3, 200, 3000, 2_000_000])
@pytest.mark.parametrize("zeros", [0, 0.1, 0.3, 0.6])
def test_distances_follow_the_definition_and_a_signature_is_zero_from_itself(device, largest, zeros):
    rng = np.random.default_rng(largest + int(10 * zeros))
    counts = rng.integers(0, largest + 1, (5, 8, 2, 6)) * (rng.random((5, 8, 2, 1)) > zeros)
    counts[4] = counts[0] + (rng.random(counts[0].shape) < 0.05)
    found = distance_table(*in_memory(counts, device=device), None, None).to_numpy()
    np.testing.assert_allclose(found, plain_angles(counts, counts), atol=2e-3)
    assert not found.diagonal().any()
    found = distance_table(*in_memory(counts, "cosine", device), None, None).to_numpy()
    np.testing.assert_allclose(found, 16 - cosines(counts, counts).sum(axis=2), atol=1e-5)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_matrix_of_many_tiles_and_blocks(monkeypatch, threads):
    monkeypatch.setattr(sequences_module, "BLOCK", 550)
    monkeypatch.setattr(sequences_module, "BLOCK_VALUES", 1)
    counts = np.random.default_rng(0).integers(0, 9, (600, 8, 2, 2))
    with threadpool_limits(threads):
        found = distance_table(*in_memory(counts), None, None)
    np.testing.assert_allclose(found, angle_distances(counts, counts), atol=2e-3)


@pytest.mark.parametrize("room", [1 << 30, 6000, 0])
def test_a_matrix_prepares_its_columns_once_as_far_as_they_fit(monkeypatch, room):
    monkeypatch.setattr("gpu_topsig.recognition.search.neighbours.MAX_KEPT_BYTES", room)
    counts = np.random.default_rng(0).integers(0, 9, (40, 8, 2, 2))
    sequences, matcher = in_memory(counts)
    sequences.block_rows = lambda names: 10
    matcher.prepare = Mock(wraps=matcher.prepare)
    found = distance_table(sequences, matcher, None, None)
    np.testing.assert_allclose(found, angle_distances(counts, counts), atol=2e-3)
    assert matcher.prepare.call_count in {1 << 30: [4 + 4], 6000: range(9, 20), 0: [4 + 16]}[room]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("k", [1, 2, 8, 30, 59, 70])
@pytest.mark.parametrize("block", [1, 7, 100])
@pytest.mark.parametrize("loaded", [False, True])
def test_search_equals_sorting_every_exact_distance(device, k, block, loaded):
    """Rows differ by less than float32 can tell, and some not at all."""
    rng = np.random.default_rng([k, block, loaded])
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


@pytest.mark.parametrize(
    ("directions", "tried"), [((UNKNOWN, LEFTWARD), True), ((LEFTWARD, UNKNOWN), True), ((LEFTWARD, LEFTWARD), False)]
)
def test_the_mirror_image_is_tried_only_where_a_direction_is_unknown(tmp_path, directions, tried):
    counts = np.stack([SIGNATURES[0], SIGNATURES[0][mirror_order(PLANES)], SIGNATURES[1]])
    labels = pd.DataFrame({"n": list("abc")}, index=list("abc"))
    store = stored(tmp_path / "s.zarr", labels, counts, direction=[*directions, LEFTWARD])
    found = store.query("a", k=1).iloc[0]
    assert (found["sequence"], found.get("mirrored", False)) == (("b", True) if tried else ("c", False))
    assert (found["distance"] == 0) == (store.distances().loc["a", "b"] == 0) == tried


def test_people_who_face_either_way_are_recognised_when_the_direction_is_unknown(tmp_path):
    counts = signatures_of(WALKS["subject"])
    faces_away = WALKS["take"].isin(["02", "03"]).to_numpy()
    turned = np.where(faces_away[:, None, None, None], counts[:, mirror_order(PLANES)], counts)
    unknown = stored(tmp_path / "s.zarr", WALKS, turned, direction=UNKNOWN)
    expected = evaluate(collection(WALKS, counts), FIRST_TWO).trials["distance"]
    np.testing.assert_allclose(unknown.evaluate(**FIRST_TWO).trials["distance"], expected, atol=1e-2)
    found = unknown.query("001/03", 1, templates="subject", where=FIRST_TWO["gallery"])
    assert found["distance"][0] == pytest.approx(expected[0], abs=1e-2)
