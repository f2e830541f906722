"""The volume method through the sweep, the store and recognition."""

import shutil

import numpy as np
import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Ragged
from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.geometry.rig import STROKES, write_recording
from gpu_topsig.methods.base import Variable
from gpu_topsig.methods.sequences import Sequences
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.volume.arrays import carve, movements
from gpu_topsig.volume.filtrations import count_in_windows, filter_solids
from gpu_topsig.volume.parameters import PAPER_PLANES
from tests.support.rigs import (
    grids_of,
    rally,
    ring,
)

IDS = [f"{person}/{stroke}#{number}" for person in "abc" for stroke in sorted(STROKES) for number in (1, 2)]


def sweep(source, store, client, **settings):
    return ts.run(source, store, method="volume", client=client, device="cpu", progress=False, **settings)


@pytest.fixture(scope="module")
def rallies(tmp_path_factory):
    """Each person's two forehands, and two backhands. One more recording has a lone camera."""
    root = tmp_path_factory.mktemp("rallies")
    for seed, person in enumerate("abc"):
        for stroke in STROKES:
            write_recording(root / person / stroke, ring(3), rally([stroke] * 2, seed)[0])
    write_recording(root / "b" / "broken", ring(1), rally()[0][:2])
    return root


@pytest.fixture(scope="module")
def path(rallies, client, tmp_path_factory):
    path = tmp_path_factory.mktemp("stores") / "rallies.zarr"
    summary = sweep(rallies, path, client, pattern="{subject}/{action}")
    assert (summary.ok, summary.failed) == (6, 1)
    return path


def test_each_movement_is_a_sequence_and_a_failed_recording_keeps_one_row(path):
    table = ts.open_store(path).table()
    assert table.index.tolist() == [*IDS[:6], "b/broken", *IDS[6:]]
    assert table.loc["b/forehand#2", ["recording", "subject", "action"]].tolist() == ["b/forehand", "b", "forehand"]
    assert table.loc["b/broken", "status"] == "failed"
    assert "two cameras" in table.loc["b/broken", "reason"]
    with pytest.raises(InputError, match="look like 'b/forehand#1'"):
        ts.open_store(path).barcodes("b/forehand")


def test_the_store_holds_each_movements_own_results(path, rallies):
    store = ts.open_store(path)
    found = movements(rallies / "c/backhand", device="cpu")
    expected = filter_solids(pack([found[1].stack()], CPU), PAPER_PLANES)
    dataset = store.dataset()
    assert dataset["signature"].dims == ("sequence", "plane", "dimension", "entry")
    assert dataset["signature"].chunks
    row = dataset.sel(sequence="c/backhand#2")
    np.testing.assert_array_equal(row["signature"][:, 0], count_in_windows(expected, 10))
    assert [row["first_frame"], row["last_frame"]] == found[1].numbers[[0, -1]].tolist()
    assert not dataset["signature"].sel(sequence="b/broken").any()
    births = store.barcodes("c/backhand#2")["bottom"][0][:, 0]
    np.testing.assert_allclose(births, 0.04 * expected.bars[2][:, 0])


def test_rows_are_read_in_any_order(path):
    collection = ts.open_store(path).load(device="cpu").collection
    rows = np.array([12, 0, 6, 7, 0, 3])
    whole = collection.read(["bars", "signature"], np.arange(13))
    some = collection.read(["bars", "signature"], rows)
    np.testing.assert_array_equal(some["signature"], whole["signature"][rows])
    assert [bars.tolist() for bars in some["bars"]] == [whole["bars"][row].tolist() for row in rows]
    assert len(collection.read(["bars"], rows[:0])["bars"]) == 0


def test_strokes_are_told_apart_leaving_one_player_out(path):
    overall = ts.open_store(path).evaluate("tennis", device="cpu").summary().loc["all"]
    assert overall["probes"] == 12
    assert overall["rank_1"] > 90


def test_a_recording_probes_with_each_of_its_movements(path, rallies):
    found = ts.open_store(path).query(rallies / "a/forehand", k=1, device="cpu")
    assert found[["probe", "sequence", "distance"]].values.tolist() == [
        [f"{rallies}/a/forehand#{number}", f"a/forehand#{number}", 0] for number in (1, 2)
    ]


def test_an_array_of_voxels_probes_as_its_file_does(path, rallies, tmp_path):
    grids = grids_of(carve(rallies / "a/forehand", device="cpu"))
    np.save(tmp_path / "probe.npy", grids)
    store = ts.open_store(path)
    from_array = store.query(grids, device="cpu")
    from_file = store.query(tmp_path / "probe.npy", device="cpu")
    pd.testing.assert_frame_equal(from_array.drop(columns="probe"), from_file.drop(columns="probe"))
    assert from_array.loc[from_array["distance"] == 0, "sequence"].tolist() == ["a/forehand#1", "a/forehand#2"]


def test_export_and_verify_see_every_movement(path, tmp_path):
    ts.open_store(path).export(tmp_path / "all.csv")
    assert set(pd.read_csv(tmp_path / "all.csv")["sequence"]) >= set(IDS)
    assert ts.open_store(path).verify(1).passed


def test_other_windows_come_from_stored_barcodes(path, rallies, client, tmp_path):
    shutil.copytree(path, tmp_path / "copy")
    assert sweep(rallies, tmp_path / "copy", client, windows=5).computed == 1  # the broken one, again
    stacks = [movement.stack() for movement in movements(rallies / "c/forehand", device="cpu")]
    expected = count_in_windows(filter_solids(pack(stacks, CPU), PAPER_PLANES), 5)
    found = ts.open_store(tmp_path / "copy").dataset(windows=5)["signature"].values[-2:]
    np.testing.assert_array_equal(found.reshape(14, 10), expected)


def test_editing_the_list_of_movements_recomputes(rallies, client, tmp_path):
    source = tmp_path / "data"
    store = tmp_path / "store"
    source.mkdir()
    figure = carve(rallies / "a/forehand", device="cpu")[:30]
    np.savez_compressed(source / "take.npz", grids_of(figure))
    (source / "labels.csv").write_text("sequence,subject,action\ntake,001,rally\n")
    for text, expected in (
        ("0,9,serve\n10,19,\n20,29,=1+1", [["take#1", "serve", 10], ["take#2", "rally", 10], ["take#3", "=1+1", 10]]),
        ("5,24,lob", [["take#1", "lob", 20]]),
    ):
        (source / "take.movements.csv").write_text(f"first,last,action\n{text}\n")
        assert [sweep(source, store, client).computed for _ in range(2)] == [1, 0]
        table = ts.open_store(store).table()
        assert table.reset_index()[["sequence", "action", "frames"]].values.tolist() == expected
        assert set(table["subject"]) == {"001"}


def test_a_pending_input_hides_its_earlier_result_and_a_changed_one_is_noticed():
    variables = {"facts": Variable(int, "", ragged=True)}
    column = Ragged.from_rows([[1, 2], [3], [4, 5]])
    assert Sequences(np.array([2, 0, 2])).expand({"facts": column}, variables)["facts"].tolist() == [1, 2, 0, 4, 5]
    with pytest.raises(StoreError, match="open it again"):
        Sequences(np.array([1, 2, 2])).expand({"facts": column}, variables)


def test_movements_have_features_and_a_failed_recording_is_a_mistake(path):
    store = ts.open_store(path)
    assert store.features()["sequence"].values.tolist() == store.table({"status": "ok"}).index.tolist()
    assert len(store.map()) == len(store.features())
    assert store.mistakes()[["sequence", "kind"]].values.tolist() == [["b/broken", "poor quality"]]


@pytest.mark.parametrize("matcher", ["cosine", "learned"])
def test_a_movement_is_explained_with_its_trials_distance(path, matcher):
    evaluation = ts.open_store(path).evaluate("tennis", matcher=matcher)
    trial = evaluation.trials.iloc[0]
    explanation = evaluation.explain(trial)
    winner, runner_up = explanation.matches
    assert winner.name == trial["truth"] != runner_up.name
    assert winner.distance == pytest.approx(trial["distance"], abs=1e-4)
    assert explanation._repr_png_().startswith(b"\x89PNG")
