"""Features say what a matcher's distances say, and face one way."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.gait.cropping import LEFTWARD, UNKNOWN
from gpu_topsig.recognition.explore import features
from gpu_topsig.topology.cubical.planes import PLANES, mirror_order
from tests.support.recognition_data import collection, labelled, numbered, signatures_of, stored

LABELS = labelled(subject=numbered(6), take=numbered(4, 2))


@pytest.fixture(scope="module")
def store(demo_folder):
    return ts.open_store(demo_folder / "walks.zarr")


def test_scikit_learn_takes_them_as_they_are(store):
    found = store.features()
    assert (found.dims, found.dtype) == (("sequence", "feature"), np.float32)
    assert cross_val_score(KNeighborsClassifier(1), found, found["subject"], cv=4).mean() == 1


def test_half_the_squared_distance_is_the_matchers_own(store, tmp_path):
    store.fit("signature-learned").save(tmp_path / "m.npz")
    for matcher in ("cosine", tmp_path / "m.npz"):
        found = store.features(matcher=matcher)
        np.testing.assert_allclose(cdist(found, found) ** 2 / 2, store.distances(matcher=matcher), atol=1e-4)


def test_neither_a_filter_nor_the_batches_change_a_row(store, monkeypatch):
    fitted = store.fit()
    everyone = store.features(matcher=fitted)
    monkeypatch.setattr(features, "BATCH", 3)
    some = store.features({"take": ["02", "04"]}, matcher=fitted)
    assert some["take"].values.tolist() == ["02", "04"] * 4
    np.testing.assert_allclose(some, everyone.sel(sequence=some["sequence"]), atol=1e-5)


@pytest.mark.parametrize(
    ("matcher", "message"), [("bottleneck", "no vector for a sequence. `distances`"), ("learned", "fitted first")]
)
def test_a_matcher_without_vectors_says_so(store, matcher, message):
    with pytest.raises(InputError, match=message):
        store.features(matcher=matcher)


@pytest.mark.parametrize("known", [[], [5, 6]])
def test_sequences_of_unknown_direction_are_turned_to_face_one_way(known, tmp_path):
    signatures = signatures_of(LABELS["subject"])
    signatures[:, PLANES.index("left"), :, 0] += 40  # what tells front from back
    mixed = signatures.copy()
    mixed[::4] = signatures[::4, mirror_order(PLANES)]
    directions = np.full(len(LABELS), UNKNOWN)
    directions[known] = LEFTWARD
    expected = collection(LABELS, signatures).features()
    store = stored(tmp_path / "mixed.zarr", LABELS, mixed, direction=directions)
    np.testing.assert_array_equal(store.features(), expected)
    np.testing.assert_array_equal(store.features({"take": "01"}), expected[::4])


def test_a_label_named_as_a_dimension_is_kept():
    found = ts.Collection.from_embeddings(np.eye(2), {"feature": ["a", "b"], "sequence": [1, 2]}).features()
    assert (found["label_feature"].values.tolist(), found["label_sequence"].values.tolist()) == (["a", "b"], ["1", "2"])
