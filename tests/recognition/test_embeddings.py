"""Vectors from elsewhere, against SciPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.covariance import ledoit_wolf
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.preprocessing import normalize

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.scoring import evaluate
from tests.support.recognition_data import labelled, numbered

LABELS = labelled(subject=numbered(10), take=numbered(6, 2))
ENROLLED = (LABELS["take"] <= "03").to_numpy()
GALLERY = {"take": {"to": "03"}}
embed = ts.Collection.from_embeddings


def signed(seed=0, features=6, noise=0.9):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(10, features)).repeat(6, axis=0) + rng.normal(0, noise, (60, features))


VECTORS = signed()


@pytest.mark.parametrize("matcher", ["cosine", "euclidean"])
@pytest.mark.parametrize("vectors", [VECTORS, 1e20 * VECTORS, 1e-20 * VECTORS, VECTORS.astype(np.float16)])
def test_distances_are_scipys(matcher, vectors):
    found = embed(vectors, LABELS).distances(matcher=matcher).to_numpy()
    expected = cdist(vectors.astype(float), vectors.astype(float), matcher)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12 * expected.max())
    assert not found.diagonal().any()


@pytest.mark.parametrize("vectors", [VECTORS + 1e9, (30 * VECTORS).astype(np.int8)])
def test_euclidean_distances_survive_an_offset_and_small_integers(vectors):
    found = embed(vectors, LABELS).distances(matcher="euclidean")
    np.testing.assert_allclose(found, cdist(vectors, vectors), rtol=1e-6)


@pytest.mark.parametrize("matcher", ["cosine", "euclidean"])
def test_the_nearest_neighbour_is_scikit_learns(matcher):
    found = embed(VECTORS, LABELS).evaluate(gallery=GALLERY, matcher=matcher, nearest="neighbour")
    model = KNeighborsClassifier(1, metric=matcher).fit(VECTORS[ENROLLED], LABELS["subject"][ENROLLED])
    assert found.trials["predicted"].tolist() == model.predict(VECTORS[~ENROLLED]).tolist()
    assert 30 < found.rank(1) < 100


def test_templates_are_means():
    collection = embed(VECTORS, LABELS)
    model = NearestCentroid().fit(VECTORS[ENROLLED], LABELS["subject"][ENROLLED])
    found = collection.evaluate(gallery=GALLERY, matcher="euclidean")
    assert found.trials["predicted"].tolist() == model.predict(VECTORS[~ENROLLED]).tolist()
    means = normalize(VECTORS[ENROLLED]).reshape(10, 3, -1).mean(axis=1)
    expected = cdist(VECTORS[~ENROLLED], means, "cosine").argmin(axis=1)
    assert collection.evaluate(gallery=GALLERY).trials["predicted"].tolist() == model.classes_[expected].tolist()


def test_learned_is_the_cosine_after_whitening_by_ledoit_and_wolfs_covariance():
    vectors = VECTORS * [1, 2, 3, 4, 5, 6]
    collection = embed(vectors, LABELS)
    by_subject = vectors.reshape(10, 6, -1)
    residuals = (by_subject - by_subject.mean(axis=1, keepdims=True)).reshape(60, -1)
    covariance, _ = ledoit_wolf(residuals, assume_centered=True)
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (vectors - vectors.mean(axis=0)).T).T
    found = collection.distances(matcher=collection.fit())
    np.testing.assert_allclose(found, cdist(whitened, whitened, "cosine"), atol=1e-5)


def test_learned_discounts_a_nuisance_under_a_protocol():
    nuisance = np.random.default_rng(1).normal(0, 8, (60, 1))
    collection = embed(signed(features=16, noise=0.3) + nuisance, LABELS)
    assert collection.evaluate(gallery=GALLERY).rank(1) < 80
    assert collection.evaluate(gallery=GALLERY, matcher="learned").rank(1) == 100


def test_a_saved_matcher_knows_its_training_data_by_content_and_its_length(tmp_path):
    numbered_rows = LABELS.reset_index(drop=True)
    embed(VECTORS, numbered_rows).fit().save(tmp_path / "m.npz")
    others = embed(signed(seed=1), numbered_rows).evaluate(gallery=GALLERY, matcher=tmp_path / "m.npz")
    assert (len(others.trials), others.left_out) == (30, {})
    with pytest.raises(InputError, match="probes that the matcher was fitted on: 30"):
        embed(VECTORS, LABELS).evaluate(gallery=GALLERY, matcher=tmp_path / "m.npz")
    with pytest.raises(InputError, match="fitted with features=6, and this configuration has features=7"):
        embed(signed(features=7), LABELS).distances(matcher=tmp_path / "m.npz")


@pytest.mark.parametrize("matcher", ["cosine", "euclidean"])
def test_queries_by_id_and_by_new_vectors(matcher):
    collection = embed(VECTORS, LABELS)
    probes = signed(seed=2)[:3]
    nearest = LABELS.index.to_numpy()[cdist(probes, VECTORS, matcher).argsort()[:, :4]]
    assert collection.query(probes, 4, matcher=matcher)["sequence"].tolist() == nearest.ravel().tolist()
    assert collection.query(probes[1], 4, matcher=matcher)["sequence"].tolist() == nearest[1].tolist()
    by_id = collection.query("001/01", 4, matcher=matcher)
    np.testing.assert_allclose(by_id["distance"], np.sort(cdist(VECTORS[:1], VECTORS, matcher)[0])[1:5])
    with pytest.raises(InputError, match="have 6 numbers each, and a probe has 5"):
        collection.query(np.ones(5))
    with pytest.raises(InputError, match="neither a stored id nor a path"):
        collection.query("nobody")


SHUFFLED = LABELS.sample(frac=1, random_state=0)
COORDINATES = {"walk": LABELS.index, **{name: ("walk", values) for name, values in LABELS.items()}}


@pytest.mark.parametrize(
    ("vectors", "labels"),
    [
        (VECTORS.tolist(), LABELS),
        (VECTORS.reshape(60, 6, 1, 1), LABELS),
        (csr_array(VECTORS), LABELS),
        (pd.DataFrame(VECTORS), LABELS),
        (pd.DataFrame(VECTORS, LABELS.index).convert_dtypes(), SHUFFLED),
        (pd.DataFrame(VECTORS, LABELS.index), LABELS.to_dict("list")),
        (pd.Series(list(VECTORS), LABELS.index), SHUFFLED),
        (xr.DataArray(VECTORS, COORDINATES, dims=("walk", "number")), None),
    ],
)
def test_every_usual_form_gives_the_same_collection(vectors, labels):
    found = embed(vectors, labels).features(matcher="euclidean")
    np.testing.assert_array_equal(found, VECTORS.astype(np.float32))
    assert found["sequence"].values.tolist() == LABELS.index.tolist()
    assert found["take"].values.tolist() == LABELS["take"].tolist()


ORDER = np.random.default_rng(0).permutation(60)
NUMBERED = LABELS.reset_index(drop=True)
REORDERED = pd.DataFrame(VECTORS).iloc[ORDER]
BY_ID = pd.DataFrame(VECTORS, LABELS.index)


@pytest.mark.parametrize(
    ("vectors", "labels"),
    [
        (REORDERED, NUMBERED.iloc[ORDER].to_dict("list")),
        (REORDERED, NUMBERED["subject"].iloc[ORDER].tolist()),
        (REORDERED, NUMBERED["subject"].to_numpy()[ORDER]),
        (REORDERED, NUMBERED.iloc[::-1]),
        (REORDERED[:30], NUMBERED),
        (REORDERED.to_numpy(), NUMBERED.iloc[ORDER]),
        (pd.Series(list(VECTORS)).iloc[ORDER], NUMBERED.iloc[ORDER].to_dict("list")),
        (xr.DataArray(REORDERED), NUMBERED.iloc[ORDER].to_dict("list")),
        (BY_ID, {"take": SHUFFLED["take"], "subject": LABELS["subject"].tolist()}),
        (BY_ID, {"take": LABELS["take"], "subject": SHUFFLED["subject"]}),
        (BY_ID, SHUFFLED.to_dict()),
        (BY_ID, xr.DataArray(SHUFFLED["subject"])),
    ],
)
def test_everyone_keeps_their_own_vectors_in_any_order(vectors, labels):
    found = embed(vectors, labels).features(matcher="euclidean")
    assert found["subject"].values.tolist() == LABELS["subject"].iloc[cdist(found, VECTORS).argmin(axis=1)].tolist()


@pytest.mark.parametrize(
    ("vectors", "labels", "message"),
    [
        (REORDERED, NUMBERED, "index of the vectors holds reordered row numbers"),
        (pd.DataFrame(VECTORS), NUMBERED["subject"].iloc[ORDER], "index of the labels holds reordered row numbers"),
        (VECTORS, {"subject": LABELS["subject"], "take": SHUFFLED["take"]}, "'subject' and 'take' have different ids"),
        (BY_ID, SHUFFLED.reset_index(names="file"), "'file' holds the vectors' ids in another order"),
    ],
)
def test_a_pairing_that_could_be_read_in_two_ways_is_refused(vectors, labels, message):
    with pytest.raises(InputError, match=message):
        embed(vectors, labels)


def test_from_arrays_pairs_a_stores_arrays_by_id(demo_folder):
    store = ts.open_store(demo_folder / "walks.zarr")
    arrays, labels = store.dataset().compute(), store.table()[["subject", "take"]]
    found = ts.Collection.from_arrays({"signature": arrays["signature"]}, labels.sample(frac=1, random_state=0))
    assert found.table[["subject", "take"]].to_dict("split") == labels.to_dict("split")
    assert found.evaluate(gallery={"take": ["01", "02"]}).rank(1) == 100
    with pytest.raises(InputError, match="'signature' and 'located' have different ids"):
        ts.Collection.from_arrays({"signature": arrays["signature"], "located": arrays["located"][::-1]}, labels)


@pytest.mark.parametrize("given", [VECTORS, {"signature": VECTORS}, {"embedding": VECTORS}])
def test_from_arrays_takes_a_plain_matrix(given):
    found = evaluate(ts.Collection.from_arrays(given, LABELS), {"gallery": GALLERY}, matcher="cosine")
    pd.testing.assert_frame_equal(found.trials, embed(VECTORS, LABELS).evaluate(gallery=GALLERY).trials)


def with_row(row):
    return [*VECTORS[:7], row, *VECTORS[8:]]


@pytest.mark.parametrize(
    ("vectors", "labels", "message"),
    [
        (with_row([np.nan] * 6), LABELS, r"NaN, infinity .*: 002/02\."),
        (with_row([-np.inf, *range(5)]), LABELS, r"NaN, infinity .*: 002/02\."),
        (with_row([1e200] * 6), LABELS, r"beyond 1e\+30: 002/02\."),
        (with_row([1.0] * 5), LABELS, r"shape \(6,\), and these do not: 002/02\."),
        (with_row(None), LABELS, r"shape \(6,\), and these do not: 002/02\."),
        (VECTORS[:, 0], LABELS, r"these have \(60,\)"),
        (VECTORS.reshape(60, 2, 3), LABELS, r"shape \(60, 2, 3\).* give part_axis.*reshape"),
        (VECTORS.T, LABELS, "6 vectors, and labels for 60"),
        (pd.DataFrame(VECTORS).assign(name="ann"), LABELS, "real numbers"),
        (VECTORS, None, "Give the labels too"),
        (VECTORS, LABELS.set_index("subject"), "repeated: 001, 002"),
        (VECTORS, {"subject": ["ann"] * 60, "take": [1, 2]}, "one value for each sequence"),
        (pd.DataFrame(VECTORS, LABELS.index), LABELS[1:], r"no row for these ids: 001/01\."),
    ],
)
def test_what_cannot_be_used_is_named(vectors, labels, message):
    with pytest.raises(InputError, match=message):
        embed(vectors, labels)


def test_a_zero_vector_is_named_and_is_never_recognised_by_cosine():
    with pytest.warns(UserWarning, match=r"all zeros.*: 002/02\."):
        collection = embed(with_row(np.zeros(6)), LABELS)
    assert (collection.distances("002/02") == 1).all(axis=None)
    assert collection.evaluate(gallery={"take": "01"}).trials.set_index("sequence").loc["002/02", "rank"] == 10


@pytest.mark.parametrize("matcher", ["angle", "learned"])
def test_a_signature_that_is_not_counts_is_refused(matcher):
    signatures = np.full((60, 8, 2, 48), -1.0)
    with pytest.raises(InputError, match="Signatures are counts"):
        ts.Collection.from_arrays({"signature": signatures}, LABELS).evaluate(gallery=GALLERY, matcher=matcher)
    signatures[7, 3] = np.nan
    with pytest.raises(InputError, match=r"'signature' holds NaN or infinity for: 002/02\."):
        ts.Collection.from_arrays({"signature": signatures}, LABELS)


def test_a_label_named_status_is_kept_and_later_edits_change_nothing():
    vectors = VECTORS.copy()
    collection = embed(vectors, LABELS.assign(status="ill"))
    vectors[:] = np.nan
    assert collection.query("001/01", 1)["label_status"].tolist() == ["ill"]
    assert np.isfinite(collection.distances()).all(axis=None)
