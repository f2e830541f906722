from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from gudhi.wasserstein import wasserstein_distance
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import gpu_topsig as ts
from gpu_topsig.attractor.arrays import attractor_diagrams, clip_series
from gpu_topsig.attractor.method import Attractor, AttractorParameters, pack_names
from gpu_topsig.columns import Ragged, join_column
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.scoring import evaluate
from tests.support import clips

WALK = clips.motion()
MARKERS = replace(WALK, joints=tuple(f"m{index}" for index in range(len(WALK.joints))))


def run(folder, store, **settings):
    ts.run(folder, store, method="attractor", workers=1, progress=False, **settings)
    return ts.open_store(store)


@pytest.fixture(scope="module")
def actions(tmp_path_factory):
    return clips.write_actions(tmp_path_factory.mktemp("actions"))


@pytest.fixture(scope="module")
def store(actions, tmp_path_factory):
    return run(actions, tmp_path_factory.mktemp("store") / "actions.zarr")


@pytest.mark.parametrize("clip", [WALK, MARKERS, replace(WALK, up=None), replace(MARKERS, up=None)])
@given(st.floats(0, 7), st.floats(-900, 900), st.sampled_from([0.01, 1, 25.4]))
def test_place_heading_and_units_change_nothing(clip, heading, shift, unit):
    turn = Rotation.from_euler("y", heading).as_matrix()
    moved = replace(clip, positions=unit * (clip.positions @ turn + [shift, 3, -shift / 2]))
    np.testing.assert_allclose(clip_series(moved).abs(), clip_series(clip).abs(), atol=1e-6)


def test_the_bodys_frame_known_by_hand():
    series = clip_series(WALK)
    assert series.shape == (61, 51)
    assert not series[["pelvis.x", "pelvis.z", "left_hip.x", "left_hip.y", "left_hip.z"]].to_numpy().any()
    np.testing.assert_allclose(series["pelvis.y"], 2 * np.sin(12 * series.index) / 86, atol=1e-6)
    world = clip_series(WALK, frame="world", scale="none", joints=("Hips",))
    np.testing.assert_allclose(world["hips.x"], 30 * world.index, atol=1e-5)
    assert len(attractor_diagrams(WALK)["left_hip.x"][1]) == 0


def test_rates_are_brought_to_one():
    for rate, error in ((120, 1e-6), (100, 0.005)):
        np.testing.assert_allclose(clip_series(clips.motion(rate=rate)), clip_series(WALK), atol=error)
    assert len(clip_series(np.arange(121.0), input_rate=60)) == 61
    with pytest.raises(InputError, match="times in seconds"):
        clip_series(replace(WALK, rate=0.03))


def test_short_gaps_are_filled_and_long_ones_refused():
    line = np.arange(40.0)
    line[[0, 10, 11, 12]] = np.nan
    assert clip_series(line)["0"].tolist() == [1, *range(1, 40)]
    lost = WALK.positions.copy()
    lost[20:40, WALK.joints.index("LeftWrist")] = np.nan
    with pytest.raises(InputError, match="LeftWrist is missing for 20 frames from frame 21"):
        clip_series(replace(WALK, positions=lost))
    assert clip_series(replace(WALK, positions=lost), joints="head").equals(clip_series(WALK, joints="head"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"joints": ("head", "tail")}, "no joint tail.*left_knee"),
        ({"delay": 0.001}, "less than one sample"),
        ({"delay": 3}, "61 samples.*at least 184"),
        ({"rate": float("nan")}, "rate must be"),
        ({"max_points": 15_000}, "max_points"),
    ],
)
def test_bad_parameters_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        attractor_diagrams(WALK, **settings)


def test_a_store_holds_what_each_clip_gives_alone_and_gudhi_agrees(store, actions):
    stored, alone = store.barcodes("wave-1-1"), attractor_diagrams(actions / "wave-1-1.bvh")
    assert list(stored) == list(alone)
    assert all(np.array_equal(stored[name][1], bars) for name, (_, bars) in alone.items())
    assert all(components.tolist() == [[0, np.inf]] for components, _ in stored.values())
    assert store.verify(3).passed


def test_distances_are_sums_of_gudhis(store):
    one, other = store.barcodes("walk-0-0"), store.barcodes("nod-2-1")
    expected = sum(wasserstein_distance(one[name][1], other[name][1], order=1, internal_p=1) for name in one)
    assert store.distances("walk-0-0", "nod-2-1").iloc[0, 0] == pytest.approx(expected)


def test_pruning_never_changes_an_answer(store, actions, client):
    distances, people = store.distances(), store.table()["subject"]
    found = store.query(actions / "walk-0-0.bvh", k=7)
    assert found["sequence"].tolist() == distances["walk-0-0"].nsmallest(7).index.tolist()
    nearest = distances.where(np.not_equal.outer(*[people.to_numpy()] * 2)).min(axis=1)
    for keywords in ({}, {"options": {"rank_1_only": True}}, {"client": client}):
        trials = store.evaluate("hdm05", **keywords).trials.set_index("sequence")
        np.testing.assert_allclose(trials["distance"], nearest[trials.index], rtol=1e-6)


@pytest.mark.parametrize("matcher", ["wasserstein", "learned"])
def test_generated_actions_are_told_apart(store, matcher):
    assert store.evaluate("hdm05", matcher=matcher).rank() == 100


def test_the_baseline_tells_noise_from_cycles_whatever_their_size():
    rng, method, parameters = np.random.default_rng(0), Attractor(), AttractorParameters()
    series = [[rng.normal(size=200), np.sin(np.arange(200) / rng.uniform(4, 6))][i % 2] * (1 + i) for i in range(12)]
    loaded = {
        "values": Ragged.from_rows(series),
        "series_names": join_column([pack_names(["x"])] * 12),
        "facts": np.tile([200, 0, 1], (12, 1)),
    }
    labels = pd.DataFrame({"action": ["noise", "cycle"] * 6})
    collection = Collection.from_arrays(method.compute(loaded, [parameters], Context()).shared, labels, "attractor")
    evaluation = evaluate(collection, "futurelight", matcher="chaos")
    assert evaluation.rank() > 90
    assert len(evaluation.trials) == 100 * 2 * 5


def test_a_mixed_folder(tmp_path):
    (folder := tmp_path / "clips").mkdir()
    wave = np.sin(np.arange(15_000) / 500)
    for name, values in {"long": wave, "short": wave[:9], "still": np.ones(40), "gap": [*wave[:20], np.nan]}.items():
        np.save(folder / name, values)
    (folder / "body.bvh").write_text(clips.bvh())
    (folder / "broken.bvh").write_text(clips.bvh()[:-50])
    pd.DataFrame({"file": ["body", "still"], "action": "a", "subject": [1, 2]}).to_csv(
        folder / "labels.csv", index=False
    )
    store = run(folder, tmp_path / "store.zarr")
    table = store.table()
    assert table["status"].drop(["broken", "short"]).eq("ok").all()
    assert table.loc[["broken", "short"], "status"].tolist() == ["failed", "skipped"]
    assert table.loc["long", ["frames", "points", "stride"]].tolist() == [15_000, 1000, 15]
    assert (table.loc["gap", "filled"], table.loc["body", "series"]) == (1, 51)
    assert len(store.barcodes("still")["0"][1]) == 0
    assert store.distances("long", "still").iloc[0, 0] > 0
    for matcher in ("wasserstein", "learned", "chaos"):
        with pytest.raises(InputError, match="only some have 0, head, left_ankle"):
            store.evaluate("hdm05", matcher=matcher)


def test_the_authors_published_diagrams(real_data):
    from benchmarks.attractor import published_collection

    assert evaluate(published_collection(real_data), "futurelight").rank() == pytest.approx(92.5, abs=1)


def test_hdm05(real_data, tmp_path):
    store = run(real_data / "hdm05", tmp_path / "hdm05.zarr")
    plain = store.evaluate("hdm05").rank()
    assert plain >= 65
    assert store.evaluate("hdm05", matcher="learned").rank() >= plain + 10
