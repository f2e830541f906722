import numpy as np
import pandas as pd
import pytest
from gudhi.wasserstein import wasserstein_distance
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.attractor.matchers import features, sketches
from gpu_topsig.attractor.method import Attractor
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.pipeline import pack_names
from gpu_topsig.columns import Ragged, join_column
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.scoring import evaluate
from gpu_topsig.topology.wasserstein import Diagrams, wasserstein
from tests.support import clips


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


@pytest.mark.slow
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
        "facts": np.tile([200, 0, 1, 0, 0, 1, 0, 0, 0, 0], (12, 1)),
    }
    labels = pd.DataFrame({"action": ["noise", "cycle"] * 6})
    computed = Attractor().compute(loaded, [AttractorParameters()], Context())
    collection = Collection.from_arrays(computed.shared, labels, "attractor")
    evaluation = evaluate(collection, "futurelight", matcher="chaos")
    assert evaluation.rank() > 90
    assert len(evaluation.trials) == 100 * 2 * 5


@pytest.mark.slow
def test_the_authors_published_diagrams(real_data):
    from benchmarks.attractor import published_collection

    assert evaluate(published_collection(real_data), "futurelight").rank() == pytest.approx(92.5, abs=1)


def test_hdm05(real_data, tmp_path, client):
    store = clips.sweep(real_data / "hdm05", tmp_path / "hdm05.zarr", client)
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


def test_clips_that_lack_different_joints_are_compared_on_those_that_they_share(tmp_path, client):
    (folder := tmp_path / "clips").mkdir()
    for seed, hidden in enumerate(["Head_end", "LeftWrist", "RightToe"]):
        for action in ("walk", "wave"):
            clip = clips.motion(action, seed, seconds=1)
            clip.positions[5:20, clip.joints.index(hidden)] = np.nan
            (folder / f"{action}-{seed}.csv").write_text(clips.table(clip.positions, clip.joints, 30))
    (folder / "labels.csv").write_text(
        "file,action,subject\n" + "".join(f"{a}-{s},{a},{s}\n" for a in ("walk", "wave") for s in range(3))
    )
    store = clips.sweep(folder, tmp_path / "store.zarr", client)
    assert store.table()["lost"].tolist() == [0, 1, 1] * 2
    one, other = store.barcodes("walk-1"), store.barcodes("wave-2")
    shared = sum(sum(map(wasserstein, one[name], other[name])) for name in one.keys() & other.keys())
    distances = store.distances()
    assert distances.loc["walk-1", "wave-2"] == pytest.approx(shared * 48 / 45)
    assert store.query(folder / "walk-1.csv", k=3)["sequence"].tolist() == list(distances["walk-1"].nsmallest(3).index)
    assert [store.evaluate("hdm05", matcher=matcher).rank() for matcher in ("wasserstein", "learned")] == [100, 100]
    assert np.isfinite(store.evaluate("hdm05", matcher="chaos").trials["distance"]).all()

    clip.positions[:, clip.joints.index("LeftHip")] = np.nan  # so that it is not seen from the hips, as the others are
    (tmp_path / "odd.csv").write_text(clips.table(clip.positions, clip.joints, 30))
    with pytest.raises(InputError, match="only some have left_hip"):
        store.query(tmp_path / "odd.csv")


BARS = st.lists(st.tuples(st.floats(0, 100), st.floats(0, 100)).map(sorted), max_size=6)


@given(BARS, BARS, st.sampled_from([1e-6, 1, 1e6]))
def test_sketches_bound_the_distance_in_any_unit(first, second, unit):
    first, second = unit * np.array(first), unit * np.array(second)
    one, other = sketches(Diagrams.of([[first], [second]]))
    assert np.abs(one - other).sum() <= wasserstein(first, second) + 1e-9 * unit
    assert one.sum() == pytest.approx(wasserstein(first, []), abs=1e-9 * unit)


def test_features_known_by_hand():
    found = features(Diagrams.of([[[[0, np.inf]], [[1, 6], [7, 8], [0, 2], [2, 5]], [[2, 3]]]]))
    assert found.tolist() == [[[0] * 7, [5, 3, 2, 11, 1, 6, 8], [1, 0, 0, 1, 2, 3, 3]]]
