"""A matrix of distances gives what the vectors behind it give."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from tests.support.recognition_data import labelled, numbered, signatures_of, stored

LABELS = labelled(subject=numbered(12), take=numbered(4, 2))
IDS = LABELS.index
RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(12, 6)).repeat(4, axis=0) + RNG.normal(0, 0.6, (48, 6))
MATRIX = cdist(VECTORS, VECTORS)
BY_ID = pd.DataFrame(MATRIX, IDS, IDS)
ORDER = RNG.permutation(48)
GALLERY = {"take": ["01", "02"]}
ENROLLED = (LABELS["take"] <= "02").to_numpy()
PROBES_BY_GALLERY = BY_ID.loc[~ENROLLED, ENROLLED]
EMBEDDED = ts.Collection.from_embeddings(VECTORS, LABELS)
given = ts.Collection.from_distances


def outcomes(evaluation):
    return evaluation.trials.set_index("sequence").sort_index()[["rank", "winner", "distance", "average_precision"]]


@pytest.mark.parametrize(
    ("matrix", "labels"),
    [
        (MATRIX, LABELS),
        (MATRIX + np.diag(np.full(48, np.inf)), LABELS),
        (BY_ID.iloc[ORDER, ::-1], LABELS),
        (BY_ID, LABELS.to_dict("list")),
        (pd.DataFrame(MATRIX, IDS), LABELS.iloc[ORDER]),
        (pd.DataFrame(MATRIX, columns=IDS), LABELS.iloc[ORDER]),
        (xr.DataArray(BY_ID.iloc[:, ORDER]).assign_coords({name: ("dim_0", LABELS[name]) for name in LABELS}), None),
        (PROBES_BY_GALLERY, LABELS.iloc[ORDER]),
        (BY_ID.loc[:, ENROLLED], LABELS),
    ],
)
def test_every_form_gives_the_trials_of_the_vectors(matrix, labels):
    expected = EMBEDDED.evaluate(gallery=GALLERY, matcher="euclidean", nearest="neighbour")
    assert 30 < expected.rank(1) < 100
    pd.testing.assert_frame_equal(outcomes(given(matrix, labels).evaluate(gallery=GALLERY)), outcomes(expected))


def test_a_probe_is_a_row():
    lopsided = MATRIX + np.triu(np.ones((48, 48)), 1)
    np.testing.assert_allclose(given(lopsided, LABELS).distances(), lopsided, rtol=1e-6)


def test_queries_maps_and_mistakes_are_those_of_the_vectors():
    labels = LABELS.assign(subject=["002", *LABELS["subject"][1:]])
    vectors = VECTORS + 3 * np.eye(12, 6).repeat(4, axis=0)
    ours, theirs = given(cdist(vectors, vectors), labels), ts.Collection.from_embeddings(vectors, labels)
    pd.testing.assert_frame_equal(ours.query("003/01"), theirs.query("003/01", matcher="euclidean"))
    pd.testing.assert_frame_equal(ours.mistakes(), theirs.mistakes(matcher="euclidean"))
    assert ours.mistakes()["sequence"][0] == "001/01"
    assert ours.explain("003/01").remarks() == theirs.explain("003/01", matcher="euclidean").remarks()
    points = ours.map()[["x", "y"]]
    nearest = cdist(points, points).argsort()[:, 1]
    assert (LABELS["subject"].to_numpy()[nearest] == LABELS["subject"]).mean() > 0.8


def test_a_probe_whose_copy_is_enrolled_is_left_out():
    vectors = VECTORS[[0, 1, 0, *range(3, 48)]]
    assert list(given(cdist(vectors, vectors), LABELS).evaluate(gallery=GALLERY).left_out.values()) == [["001/03"]]


def test_it_is_a_row_of_a_comparison(tmp_path):
    store = stored(tmp_path / "s.zarr", LABELS, signatures_of(LABELS["subject"], noise=12))
    rows = {
        "matrix": given(PROBES_BY_GALLERY, LABELS),
        "other": given(cdist(VECTORS, VECTORS, "cosine"), LABELS),
        "euclidean": {"collection": EMBEDDED, "matcher": "euclidean"},
        "cosine": EMBEDDED,
    }
    found = store.compare(rows, gallery=GALLERY, nearest="neighbour")
    pd.testing.assert_frame_equal(outcomes(found["matrix"]), outcomes(found["euclidean"]))
    pd.testing.assert_frame_equal(outcomes(found["other"]), outcomes(found["cosine"]))


@pytest.mark.parametrize(
    ("matrix", "labels", "message"),
    [
        (1 / (1 + MATRIX), LABELS, "similarities, since a sequence's number for itself"),
        (-PROBES_BY_GALLERY, LABELS, "similarities, since a row's greatest number"),
        (1 / (1 + MATRIX) - np.eye(48), LABELS, "similarities, since a row's greatest number"),
        (MATRIX[:, ORDER], LABELS, "not in one order"),
        (BY_ID.mask(BY_ID.eq(MATRIX[2, 5])), LABELS, r"NaN or minus infinity: 001/03, 002/02\."),
        (MATRIX[:, :20], LABELS, "48 x 20, and its rows and columns are not the same"),
        (PROBES_BY_GALLERY, LABELS["subject"].tolist(), "a DataFrame of labels"),
        (MATRIX[0], LABELS, r"two axes, and this has the shape \(48,\)"),
        (MATRIX, LABELS[1:], "48 rows, and there are labels for 47"),
        (BY_ID, LABELS[1:], r"no row for these ids: 001/01\."),
        (BY_ID.rename(columns={"001/01": "1/1"}), LABELS, r"no row for these ids: 1/1\."),
        (BY_ID.rename(columns={"001/01": "001/02"}), LABELS, "repeated: 001/02"),
        (BY_ID.reset_index(), LABELS, "real numbers"),
        (csr_array(MATRIX), LABELS, "sparse"),
    ],
)
def test_what_cannot_be_used_is_named(matrix, labels, message):
    with pytest.raises(InputError, match=message):
        given(matrix, labels)


def test_distances_that_know_nobody_are_not_taken_for_similarities():
    for seed in range(30):
        vectors = np.random.default_rng(seed).normal(size=(48, 6))
        assert len(given(cdist(vectors, vectors), np.arange(48) % (2 + seed))) == 48


def test_only_the_pairs_that_were_given_can_be_asked_for():
    collection = given(PROBES_BY_GALLERY, LABELS)
    assert collection.query("001/03", 1, where=GALLERY)["distance"][0] == PROBES_BY_GALLERY.iloc[0].min()
    with pytest.raises(InputError, match="no column for 001/03"):
        collection.query("001/03")
    with pytest.raises(InputError, match="no row for 001/02"):
        collection.evaluate(gallery={"take": "01"})
    with pytest.raises(InputError, match="a probe must be one of their ids"):
        collection.query(VECTORS[0])
