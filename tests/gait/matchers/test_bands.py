"""The matchers that compare band by band, against their definitions written out plainly."""

from copy import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import eigh
from scipy.ndimage import gaussian_filter
from sklearn.covariance import ShrunkCovariance

import gpu_topsig as ts
from gpu_topsig.columns import take
from gpu_topsig.gait.matchers import learning
from gpu_topsig.gait.matchers.signatures import LearnedLocated, Located
from gpu_topsig.gait.method import Gait
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.scoring import evaluate
from gpu_topsig.recognition.search.index import Index

BANDS = [slice(0, 12), *(slice(row, row + 4) for row in range(12, 40, 4))]


def people(count, takes=4, nuisance=0.0, seed=0):
    """Counts on a narrow body, about a mean for each person. Even takes all have the same change, as from a coat."""
    rng = np.random.default_rng(seed)
    shape = (32, 4, 4, 2)
    traits = rng.uniform(-1, 1, (count, 1, 10)).repeat(takes, axis=1)  # bodies differ in a few ways only
    means = 10 + np.tensordot(traits, rng.uniform(-1, 1, (10, *shape)), axes=1)
    means[:, 1::2] += nuisance * rng.random((count, takes // 2, 1, 1, 1, 1)) * rng.exponential(10, shape)
    counts = np.zeros((count * takes, 40, 32, 4, 2), np.int32)
    counts[:, 8:, 14:18] = rng.poisson(20 * means).reshape(-1, *shape)
    labels = pd.DataFrame({"subject": np.arange(count).repeat(takes), "take": np.tile(range(takes), count)})
    return counts, labels


def plain_distance(first, second):
    """The terms of the eight bands, and then that of the pose."""

    def unit(vector):
        return vector.ravel() / np.linalg.norm(vector)

    def vectors(counts):
        blurred = gaussian_filter(counts.astype(float), (0.4, 1.25, 0, 0), mode="constant")
        energy = (blurred[:, ::2] + blurred[:, 1::2]) / blurred.sum()
        bands = [unit(np.append(np.sqrt(energy[band]), [0.05] * (len(energy[band]) // 4))) for band in BANDS]
        coarse = gaussian_filter(energy, (1.2, 0, 0, 0), mode="constant").reshape(20, 2, 8, 2, 4, 2).sum((1, 3, 4, 5))
        return [*bands, unit(np.sqrt(coarse))]

    *band_gaps, pose_gap = (1 - one @ other for one, other in zip(vectors(first), vectors(second), strict=True))
    return [*np.log1p(1000 * np.array(band_gaps)), 200 * pose_gap**2]


@cache
def fitted(count, nuisance):
    """A learned matcher that has been fitted to so many people. Tests do not change it."""
    counts, labels = people(count, nuisance=nuisance)
    matcher = LearnedLocated(Gait(), GaitParameters())
    matcher.fit(matcher.prepare({"located": counts}), labels["subject"].to_numpy())
    return matcher


def test_shares_and_distances_equal_the_definition(demo_folder):
    store = ts.open_store(demo_folder / "walks.zarr")
    counts = store.dataset()["located"].load()
    found = store.query("001/nm-01/090", k=15).set_index("sequence")
    matrix = store.distances()
    for id, row in found.iterrows():
        expected = plain_distance(counts.sel(sequence="001/nm-01/090").values, counts.sel(sequence=id).values)
        np.testing.assert_allclose(row.filter(like="share_").astype(float), expected, atol=1e-4)
        assert matrix.loc["001/nm-01/090", id] == pytest.approx(sum(expected), abs=0.01)
    assert not np.diag(matrix).any()


@pytest.mark.parametrize("count", [6, 30])
@pytest.mark.parametrize("kind", [Located, LearnedLocated])
def test_search_is_exact_and_shares_add_up(kind, count):
    counts, labels = people(count)
    matcher = fitted(count, 0) if kind.learns else kind(Gait(), GaitParameters())
    encoded = matcher.encode(matcher.prepare({"located": counts}))
    exact = matcher.shares(take(encoded, [0]), encoded).sum(axis=1)
    np.testing.assert_allclose(matcher.distances(encoded, encoded)[0], exact, atol=0.02)
    assert (matcher.lower_bounds(encoded, encoded)[0] <= exact).all()
    found = Index(Collection.from_arrays({"located": counts}, labels), matcher).query("0", k=7)
    assert found["sequence"].tolist() == [str(row) for row in np.argsort(exact)[1:8]]


def test_mirroring_a_map_is_mirroring_the_walk(walk):
    matcher = Located(Gait(), GaitParameters())
    maps = matcher.prepare({"located": ts.located_signatures([walk, walk[:, :, ::-1]], mirror="never")})
    np.testing.assert_allclose(matcher.mirror(maps)["maps"][0], maps["maps"][1], atol=1e-6)


def test_mirror_images_come_with_the_distances_and_tiles_join_up(monkeypatch):
    monkeypatch.setattr("gpu_topsig.gait.matchers.bands.TILE_ROWS", 3)
    monkeypatch.setattr("gpu_topsig.gait.matchers.bands.TILE_CELLS", 9)
    counts = np.random.default_rng(0).poisson(2, (4, 40, 32, 4, 2))
    matcher = Located(Gait(), GaitParameters())
    prepared = matcher.prepare({"located": counts})
    encoded, images = matcher.encode(prepared), matcher.encode(matcher.mirror(prepared))
    as_they_are, mirrored = matcher.distances_both_ways(encoded, encoded)
    expected = [[sum(plain_distance(first, second)) for second in counts] for first in counts]
    np.testing.assert_allclose(as_they_are, expected, atol=0.01)
    np.testing.assert_allclose(mirrored, matcher.distances(images, encoded), atol=0.01)


def test_one_changed_band_is_outvoted():
    counts, labels = people(10, takes=2)
    counts[1::2, 20:24, 18:24] = 400  # a large bag
    assert evaluate(Collection.from_arrays({"located": counts}, labels), {"gallery": {"take": 0}}).rank(1) == 100


@pytest.mark.parametrize("count", [10, 40])
def test_learning_discounts_what_other_people_show_to_be_noise(count):
    counts, labels = people(count, nuisance=2)
    collection = Collection.from_arrays({"located": counts}, labels)
    protocol = {"gallery": {"take": 1}, "probe": {"take": [0, 2]}}
    assert evaluate(collection, protocol).rank(1) < 50
    assert evaluate(collection, protocol, matcher="learned").rank(1) > 90


def test_discriminants_are_the_weighted_generalised_eigenvectors():
    rng = np.random.default_rng(0)
    classes = np.arange(60) % 6
    features = rng.normal(size=(60, 20)) + rng.normal(size=(6, 20))[classes]
    features -= features.mean(axis=0)
    means = np.array([features[classes == one].mean(axis=0) for one in range(6)])
    within = np.cov((features - means[classes]).T, bias=True)
    ratios, vectors = eigh(means.T @ means / 6, within + np.eye(20) * within.trace() / 60)
    expected = vectors[:, -5:] * np.sqrt(ratios[-5:] / (ratios[-5:] + 1))
    found = learning.discriminants(features, classes)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-9)


def test_whitening_gives_dot_products_under_the_shrunk_covariance():
    rng = np.random.default_rng(0)
    classes = np.arange(40) % 4
    vectors = (rng.normal(size=(40, 12)) * np.arange(1, 13)).astype(np.float32)
    residuals = vectors - np.array([vectors[classes == one].mean(axis=0) for one in classes])
    precision = ShrunkCovariance(shrinkage=0.7, assume_centered=True).fit(residuals).precision_
    centred = vectors - vectors.mean(axis=0)
    expected = centred @ precision @ centred.T
    whitened = learning.whiten(vectors, learning.fit_whitening(vectors, classes))
    found = whitened @ whitened.T
    np.testing.assert_allclose(found / found.trace(), expected / expected.trace(), atol=1e-6)


def test_a_projection_parts_rings_which_no_straight_line_does():
    rng = np.random.default_rng(0)
    rings = np.arange(400) % 2
    angles = rng.uniform(0, 2 * np.pi, 400)
    points = ((1 + rings) * [np.cos(angles), np.sin(angles)]).T.astype(np.float32)
    [values] = learning.project(points[200:], learning.fit_projection(points[:200], rings[:200])).T
    assert abs(np.corrcoef(values, rings[200:])[0, 1]) > 0.99


def test_identical_maps_teach_nothing_and_break_nothing():
    for count in (3, 30):
        matcher = LearnedLocated(Gait(), GaitParameters())
        prepared = matcher.prepare({"located": people(1, takes=2)[0][[0] * 2 * count]})
        matcher.fit(prepared, np.arange(count).repeat(2))
        encoded = matcher.encode(prepared)
        assert np.isfinite(matcher.distances(encoded, encoded)).all()


@pytest.mark.parametrize("count", [6, 30])
def test_a_saved_matcher_gives_the_same_and_a_damaged_one_is_refused(count, demo_folder, tmp_path):
    matcher = fitted(count, 0)
    matcher.save(tmp_path / "whole.npz")
    store = ts.open_store(demo_folder / "walks.zarr")
    pd.testing.assert_frame_equal(store.distances(matcher=tmp_path / "whole.npz"), store.distances(matcher=matcher))
    for damage in (np.zeros(3), np.full_like(matcher.state["whitening/2/centre"], np.nan), np.array("text")):
        damaged = copy(matcher)
        damaged.state = matcher.state | {"whitening/2/centre": damage}
        with pytest.raises(ts.TopsigError, match="is damaged"):
            store.distances(matcher=damaged)


def test_a_fitted_matcher_remembers_nothing_from_one_evaluation_in_the_next():
    matcher = fitted(6, 0)
    _, labels = people(6)
    for seed in (1, 2):
        collection = Collection.from_arrays({"located": people(6, seed=seed)[0][::seed]}, labels[::seed])
        assert evaluate(collection, {"gallery": {"take": 0}}, matcher=matcher).rank(1) == 100


@pytest.mark.parametrize("count", [6, 30])
def test_a_learned_matcher_turns_people_who_face_the_other_way(count):
    counts, labels = people(count)
    counts[:, 8:, 13] = 300  # so that everyone has a front
    images = counts[:, :, ::-1, [2, 3, 0, 1]]
    mixed = np.where((np.arange(len(counts)) % 3 == 0)[:, None, None, None, None], images, counts)
    classes = labels["subject"].to_numpy()

    def distances(training, *probe_sets, mirror="auto"):
        matcher = LearnedLocated(Gait(), GaitParameters(mirror=mirror))
        prepared = matcher.prepare({"located": training})
        matcher.fit(prepared, classes)
        gallery = matcher.enrol(prepared, classes, "template")
        return [matcher.score(gallery, matcher.prepare({"located": probes})) for probes in probe_sets]

    np.testing.assert_allclose(distances(mixed, images), distances(counts, counts), atol=0.02)
    turned, as_trained = distances(counts, images, counts, mirror="never")
    assert abs(turned - as_trained).max() > 1


@pytest.mark.parametrize(
    ("count", "nuisance", "ways"),
    [(6, 0, {"whitening"}), (6, 9, {"whitening"}), (30, 0, {"whitening", "projection"}), (30, 9, {"projection"})],
)
def test_the_training_maps_decide_how_to_learn(count, nuisance, ways):
    matcher = fitted(count, nuisance)
    assert {name.split("/")[0] for name in matcher.state} == {"facing", *ways}
