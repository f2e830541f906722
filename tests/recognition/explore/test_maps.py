"""A map keeps near what the matcher finds near."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn import manifold  # noqa: F401 (it loads the OpenMP that is limited below)
from threadpoolctl import threadpool_limits

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.explore import maps
from gpu_topsig.recognition.search import neighbours
from gpu_topsig.recognition.sequences import SequenceSet


@pytest.fixture(autouse=True)
def one_thread():
    """For so few points, t-SNE's threads only wait for each other."""
    with threadpool_limits(1):
        yield


def nearest_on(points):
    gaps = cdist(points[["x", "y"]], points[["x", "y"]])
    return points.iloc[gaps.argsort()[:, 1]]


def test_a_stores_people_lie_apart_and_the_seed_decides_where(demo_folder):
    store = ts.open_store(demo_folder / "walks.zarr")
    points = store.map()
    assert nearest_on(points)["subject"].tolist() == points["subject"].tolist()
    assert points["frames"].tolist() == store.table()["frames"].tolist()
    pd.testing.assert_frame_equal(store.map(), points)
    assert not store.map(seed=1)["x"].equals(points["x"])


@pytest.mark.parametrize(("matcher", "label"), [("cosine", "heading"), ("euclidean", "size")])
def test_nearness_is_the_matchers(matcher, label):
    rng = np.random.default_rng(0)
    labels = pd.DataFrame({"heading": [0, 1] * 10, "size": 2 ** np.arange(10).repeat(2)})
    angles = 0.1 * labels["heading"] + rng.normal(0, 0.005, 20)
    vectors = labels[["size"]].to_numpy() * np.column_stack([np.cos(angles), np.sin(angles)])
    points = ts.Collection.from_embeddings(vectors, labels).map(matcher=matcher, perplexity=2)
    assert (nearest_on(points)[label].to_numpy() == points[label].to_numpy()).mean() >= 0.9


@pytest.mark.parametrize("count", [3, 5, 16])
def test_a_few_unrelated_points_do_not_fall_into_one(count):
    vectors = np.random.default_rng(0).normal(size=(count, 32))
    points = ts.Collection.from_embeddings(vectors, {"x": range(count)}).map()
    gaps = pdist(points[["x", "y"]])
    assert gaps.min() > gaps.max() / 1000 > 0
    assert list(points) == ["x", "y", "label_x"]


def test_a_large_map_keeps_classes_apart(monkeypatch):
    monkeypatch.setattr(maps, "MANY", 300)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(30, 20)).repeat(10, axis=0) + rng.normal(0, 0.2, (300, 20))
    points = ts.Collection.from_embeddings(vectors, np.arange(30).repeat(10)).map(perplexity=5)
    assert nearest_on(points)["subject"].tolist() == points["subject"].tolist()


@pytest.mark.parametrize("matcher", ["located", "angle"])
def test_neighbours_are_gathered_across_blocks(demo_folder, matcher, monkeypatch):
    monkeypatch.setattr(SequenceSet, "block_rows", lambda self, names: 3)
    store = ts.open_store(demo_folder / "walks.zarr")
    index = store.load(matcher=matcher)
    positions, _ = neighbours.nearest_among(index.collection, index.matcher, np.arange(16), count=5)
    np.testing.assert_array_equal(positions, store.distances(matcher=matcher).to_numpy().argsort()[:, :5])


def test_identical_points_are_mapped():
    points = ts.Collection.from_embeddings(np.ones((30, 2)), ["ann"] * 30).map()
    assert np.isfinite(points[["x", "y"]]).all(axis=None)


def test_limits(demo_folder, monkeypatch):
    many = ts.Collection.from_embeddings(np.ones((maps.MAX_SEQUENCES + 1, 1)), range(maps.MAX_SEQUENCES + 1))
    with pytest.raises(InputError, match=r"up to 20,000 sequences .* there are 20,001"):
        many.map()
    with pytest.raises(InputError, match="needs 3 sequences or more, and has 2"):
        many.map({"subject": [1, 2]})
    with pytest.raises(InputError, match="perplexity must be from 1 to 3"):
        many.map({"subject": [1, 2, 3, 4]}, perplexity=30)
    monkeypatch.setattr(neighbours, "MAX_PAIRWISE", 10)
    with pytest.raises(InputError, match="by bottleneck, which is slow for each pair"):
        ts.open_store(demo_folder / "walks.zarr").map(matcher="bottleneck")
