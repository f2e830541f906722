"""Embeddings by parts, against SciPy on one part at a time."""

import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from tests.support.recognition_data import labelled, numbered

LABELS = labelled(subject=numbered(10), take=numbered(4, 2))
ENROLLED = (LABELS["take"] <= "02").to_numpy()
embed = ts.Collection.from_embeddings


def by_parts(seed=0, channels=5):
    """(sequence, channel, part), with parts of very different sizes."""
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(10, channels, 3)).repeat(4, axis=0) + rng.normal(0, 1.2, (40, channels, 3))
    return (vectors * [1, 3, 9]).astype(np.float32)


VECTORS = by_parts()


def each_part(first, second, metric):
    return np.stack([cdist(first[:, :, part], second[:, :, part], metric) for part in range(3)], axis=2)


@pytest.mark.parametrize("matcher", ["cosine", "euclidean"])
@pytest.mark.parametrize("part_axis", [1, 2, -1])
def test_a_distance_is_the_mean_over_the_parts(matcher, part_axis):
    found = embed(VECTORS.swapaxes(2, part_axis), LABELS, part_axis=part_axis).distances(matcher=matcher).to_numpy()
    np.testing.assert_allclose(found, each_part(VECTORS, VECTORS, matcher).mean(axis=2), rtol=1e-6, atol=1e-12)
    assert not found.diagonal().any()


@pytest.mark.parametrize("matcher", ["cosine", "euclidean"])
def test_a_template_is_the_mean_of_each_part(matcher):
    scaled = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True) if matcher == "cosine" else VECTORS
    means = scaled[ENROLLED].reshape(10, 2, 5, 3).mean(axis=1)
    expected = each_part(VECTORS[~ENROLLED], means, matcher).mean(axis=2)
    found = embed(VECTORS, LABELS, part_axis=2).evaluate(gallery={"take": ["01", "02"]}, matcher=matcher)
    np.testing.assert_allclose(found.trials["winner_distance"], expected.min(axis=1), rtol=1e-5)


@pytest.mark.parametrize("matcher", ["cosine", "euclidean"])
@pytest.mark.parametrize("channels", [5, 3])
def test_new_probes_have_the_collections_axes_and_each_part_has_a_share(matcher, channels):
    vectors, probes = by_parts(0, channels), by_parts(1, channels)[:3]
    collection = embed(vectors, LABELS, part_axis=2)
    terms = each_part(probes, vectors, matcher) / 3
    nearest = terms.sum(axis=2).argmin(axis=1)
    found = collection.query(probes, 1, matcher=matcher)
    assert found["sequence"].tolist() == LABELS.index[nearest].tolist()
    np.testing.assert_allclose(found.filter(like="share_part_"), terms[range(3), nearest])
    explained = collection.explain(probes[1], matcher=matcher).table()["winner"]
    np.testing.assert_allclose(explained[["part_0", "part_1", "part_2"]], terms[1, nearest[1]])


@pytest.mark.parametrize("probe", [VECTORS[0].T, VECTORS[0].ravel(), VECTORS[:2, :4]])
def test_a_probe_with_other_axes_is_refused(probe):
    with pytest.raises(InputError, match=r"each \(channel, part\) = \(5, 3\), and the probe is"):
        embed(VECTORS, LABELS, part_axis=2).query(probe)


@pytest.mark.parametrize(("vectors", "part_axis"), [(VECTORS, 0), (VECTORS, 3), (VECTORS, 2.0), (VECTORS[:, 0], 1)])
def test_an_axis_that_cannot_count_parts_is_refused(vectors, part_axis):
    with pytest.raises(InputError, match=f"Here it is {part_axis}, and the shape is"):
        embed(vectors, LABELS, part_axis=part_axis)


def test_learned_is_fitted_to_each_part_and_saved(tmp_path):
    embed(by_parts(1), LABELS, part_axis=2).fit().save(tmp_path / "m.npz")
    fitted = [embed(by_parts(1)[:, :, part], LABELS).fit() for part in range(3)]
    expected = [embed(VECTORS[:, :, part], LABELS).distances(matcher=fitted[part]) for part in range(3)]
    collection = embed(VECTORS, LABELS, part_axis=2)
    np.testing.assert_allclose(collection.distances(matcher=tmp_path / "m.npz"), np.mean(expected, axis=0), atol=1e-6)
    [(_, nearest)] = collection.query("001/01", 1, matcher=tmp_path / "m.npz").iterrows()
    shares = [part.loc["001/01", nearest["sequence"]] / 3 for part in expected]
    np.testing.assert_allclose(nearest.filter(like="share_").tolist(), shares, atol=1e-6)
    with pytest.raises(InputError, match="fitted with parts=3 part_axis=2, and this configuration has parts=1"):
        embed(VECTORS.reshape(40, -1), LABELS).distances(matcher=tmp_path / "m.npz")


@pytest.mark.parametrize("matcher", ["cosine", "learned"])
def test_a_part_of_zeros_is_1_from_everything(matcher):
    collection = embed(VECTORS * [1, 0, 1], LABELS, part_axis=2)
    matcher = embed(by_parts(1) * [1, 0, 1], LABELS, part_axis=2).fit() if matcher == "learned" else matcher
    found = collection.query("001/01", 3, matcher=matcher)
    np.testing.assert_allclose(found["share_part_1"], 1 / 3)
    expected = collection.distances("001/01", found["sequence"], matcher=matcher).iloc[0]
    np.testing.assert_allclose(found["distance"], expected, atol=1e-6)


def test_features_are_one_part_after_another():
    found = embed(VECTORS, LABELS, part_axis=2).features(matcher="euclidean")
    np.testing.assert_array_equal(found, np.hstack([VECTORS[:, :, part] for part in range(3)]))


def test_a_matcher_that_was_saved_before_there_were_parts_opens(tmp_path):
    header = {"format_version": 2, "matcher": "learned", "matcher_version": 1, "method": "embeddings"}
    header |= {"parameters": {"features": 2}, "options": {}, "fitted_on": [], "fitted_hashes": {}}
    state = {"centre": np.ones(2), "axes": np.array([[1.0, 0.0]]), "gains": np.array([0.5])}
    np.savez(tmp_path / "m.npz", gpu_topsig_matcher=np.frombuffer(json.dumps(header).encode(), np.uint8), **state)
    found = embed([[3, 2], [1, 2]], ["ann", "bob"]).distances(matcher=tmp_path / "m.npz")
    assert found.iloc[0, 1] == pytest.approx(1 - 0.5**0.5)
