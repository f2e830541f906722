import numpy as np
import pandas as pd
import pytest
from gudhi.wasserstein import wasserstein_distance

from gpu_topsig.attractor.method import Attractor
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.stored import pack_names
from gpu_topsig.columns import Ragged, join_column
from gpu_topsig.methods.base import Context
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.scoring import evaluate
from tests.support import clips

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("ignore::RuntimeWarning:ot", "ignore:Problem infeasible")  # a still joint has no finite bar
def test_distances_are_sums_of_gudhis(store):
    one = store.barcodes("walk-0-0")
    other = store.barcodes("nod-2-1")
    pairs = [pair for name in one for pair in zip(one[name], other[name], strict=True)]
    expected = sum(wasserstein_distance(*pair, order=1, internal_p=1) for pair in pairs)
    assert store.distances("walk-0-0", "nod-2-1").iloc[0, 0] == pytest.approx(expected)


def test_pruning_never_changes_an_answer(store, actions, client):
    distances = store.distances()
    people = store.table()["subject"]
    found = store.query(actions / "walk-0-0.bvh", k=7)
    assert found["sequence"].tolist() == distances["walk-0-0"].nsmallest(7).index.tolist()
    by_another = np.not_equal.outer(people.to_numpy(), people.to_numpy())
    nearest = distances.where(by_another).min(axis=1)
    for keywords in ({}, {"options": {"rank_1_only": True}}, {"client": client}):
        trials = store.evaluate("hdm05", **keywords).trials.set_index("sequence")
        np.testing.assert_allclose(trials["distance"], nearest[trials.index], rtol=1e-6)


@pytest.mark.parametrize("matcher", ["wasserstein", "learned"])
def test_generated_actions_are_told_apart(store, matcher):
    assert store.evaluate("hdm05", matcher=matcher).rank() == 100


def test_the_baseline_tells_noise_from_cycles_whatever_their_size():
    rng = np.random.default_rng(0)
    series = []
    for index in range(12):
        noise = rng.normal(size=200)
        cycle = np.sin(np.arange(200) / rng.uniform(4, 6))
        series.append((1 + index) * (cycle if index % 2 else noise))
    loaded = {
        "values": Ragged.from_rows(series),
        "series_names": join_column([pack_names(["x"])] * 12),
        "facts": np.tile([200, 0, 1, 0, 0, 1], (12, 1)),
    }
    labels = pd.DataFrame({"action": ["noise", "cycle"] * 6})
    computed = Attractor().compute(loaded, [AttractorParameters()], Context())
    collection = Collection.from_arrays(computed.shared, labels, "attractor")
    evaluation = evaluate(collection, "futurelight", matcher="chaos")
    assert evaluation.rank() > 90
    assert len(evaluation.trials) == 100 * 2 * 5


def test_the_authors_published_diagrams(real_data):
    from benchmarks.attractor import published_collection

    assert evaluate(published_collection(real_data), "futurelight").rank() == pytest.approx(92.5, abs=1)


def test_hdm05(real_data, tmp_path):
    store = clips.sweep(real_data / "hdm05", tmp_path / "hdm05.zarr")
    assert store.evaluate("hdm05", options={"rank_1_only": True}).rank() >= 93
    assert store.evaluate("hdm05", matcher="learned").rank() >= 96


def test_clips_have_features_a_map_and_no_mistakes(store):
    for matcher in ("learned", "chaos"):
        assert store.features(matcher=matcher)["action"].values.tolist() == store.table()["action"].tolist()
    [first, *_] = store.features(matcher="chaos").values
    stored = store.load().collection.read(["invariants"], np.arange(1))
    np.testing.assert_allclose(first, stored["invariants"][0].ravel())
    assert len(store.map()) == len(store.table())
    assert store.mistakes(target="action").empty
