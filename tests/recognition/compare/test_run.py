"""Rows, their titles, and that they meet the same trials."""

import json

import numpy as np
import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.gait.matchers.signatures import Angle
from gpu_topsig.recognition.compare.inputs import ABSENT, part_by_id
from gpu_topsig.recognition.scoring import evaluate
from tests.support.evaluating import FIRST_TWO
from tests.support.recognition_data import collection, labelled, numbered, signatures_of, stored

WALKS = labelled(subject=numbered(10), condition=["bg", "nm"], take=numbered(3, 2))
SIGNATURES = signatures_of(WALKS["subject"], noise=12)
NORMAL = {"gallery": {"condition": "nm"}, "split": {"kind": "combinations", "label": "take", "choose": 1}, "folds": 2}
RANDOM = {"split": {"kind": "random", "gallery": [1, 2], "repeats": 2}, "folds": 2}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("compared") / "s.zarr", WALKS, SIGNATURES)


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    arrays = [signatures_of(WALKS["subject"], noise=12, windows=windows) for windows in (2, 4, 8)]
    return stored(tmp_path_factory.mktemp("grid") / "s.zarr", WALKS, *arrays)


def trials_of(evaluation):
    return set(evaluation.trials[["split", "sequence"]].itertuples(index=False))


@pytest.mark.parametrize("protocol", [NORMAL, RANDOM])
def test_each_row_is_what_evaluate_gives(store, protocol):
    found = store.compare(["angle", "cosine", "signature-learned"], protocol)
    for name in found.evaluations:
        alone = store.evaluate(protocol, matcher=name).summary()
        pd.testing.assert_frame_equal(found.summary().loc[name], alone)
        assert found.table("mAP").loc[name].tolist() == alone["mAP"].tolist()
    assert len(found.differences()) == 2 * len(alone)
    assert repr(found).count("]") == 3 * len(alone)
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("metric", ["rank_1", "rank_2", "mAP"])
def test_across_views_the_differences_are_those_of_the_summaries(tmp_path, metric):
    views = labelled(subject=numbered(8), condition=["bg", "nm"], view=["0", "45", "90"])
    views = views.drop(["001/bg/0", "002/bg/0", "003/bg/0", "004/nm/90"])  # so that the cells differ in size
    store = stored(tmp_path / "s.zarr", views, signatures_of(views["subject"], noise=12))
    rows = {"ours": "angle", "theirs": collection(views, noise=14, seed=1)}
    found = store.compare(rows, {"across": "view", "gallery": {"condition": "nm"}})
    rates = found.table(metric)
    expected = rates.loc["theirs"] - rates.loc["ours"]
    assert expected.abs().min() > 1
    assert found.differences(metric).loc["theirs", "difference"].tolist() == pytest.approx(expected.tolist())
    assert found.against("theirs").differences(metric)["difference"].tolist() == pytest.approx((-expected).tolist())


def test_a_grid_becomes_rows(grid):
    assert list(grid.compare("angle", **FIRST_TWO).evaluations) == [f"angle windows={n}" for n in (2, 4, 8)]
    found = grid.compare({"A": "angle", "C": {"matcher": "cosine", "windows": 8}}, windows=[2, 4], **FIRST_TWO)
    windows = {title: one.parameters["windows"] for title, one in found.evaluations.items()}
    assert windows == {"A windows=2": 2, "A windows=4": 4, "C": 8}


def test_a_matcher_is_not_repeated_for_a_parameter_that_it_does_not_see(walks, tmp_path):
    ts.run(walks, tmp_path / "s.zarr", height=32, planes=[("left", "right"), ("top",)], windows=[4, 8], progress=False)
    found = ts.open_store(tmp_path / "s.zarr").compare(["located", "angle planes=[top]"], gallery={"take": "01"})
    assert list(found.evaluations) == ["located", "angle planes=[top] windows=4", "angle planes=[top] windows=8"]
    assert found.remarks() == [
        "The store was swept with height=32.",
        "located: One row stands for every value of planes and windows, which it cannot see.",
    ]


def test_a_pilot_is_set_aside(tmp_path):
    store = stored(tmp_path / "s.zarr", WALKS, SIGNATURES, signatures_of(WALKS["subject"], windows=2))
    pilot = store._store.choose({"windows": 2})
    pilot.table(store._store.url).mark_pending(np.arange(12, len(WALKS)))
    found = store.compare(["angle", "cosine"], NORMAL)
    assert found.summary()["probes"].max() == len(WALKS)
    assert any(remark.startswith("windows=2 is not compared") for remark in found.remarks())


def test_signatures_from_elsewhere_take_the_stores_labels_and_cost_every_row_what_they_lack(store):
    lacked = ["001/nm/01", "002/bg/03"]
    kept = np.flatnonzero(~WALKS.index.isin(lacked))[::-1]
    theirs = collection(WALKS.iloc[kept].assign(subject="nobody"), SIGNATURES[kept])
    found = store.compare({"ours": "angle", "theirs": {"collection": theirs, "matcher": "angle"}}, NORMAL)
    expected = evaluate(collection(WALKS.iloc[kept], SIGNATURES[kept]), NORMAL).summary()
    for title in found.evaluations:
        pd.testing.assert_frame_equal(found[title].summary(), expected)
    assert found.left_out["with no result for theirs"] == lacked
    assert "Left out, with no result for theirs: 2." in found.to_latex()
    assert (found.differences()["p"] == 1).all()


def test_embeddings_join_with_their_own_matchers(store):
    vectors = ts.Collection.from_embeddings(SIGNATURES.reshape(len(WALKS), -1) - 25.0, WALKS)
    found = store.compare(["angle", vectors, {"collection": vectors, "matcher": "learned"}], NORMAL)
    assert list(found.evaluations) == ["angle", "cosine from elsewhere", "learned from elsewhere"]
    assert found["learned from elsewhere"].summary().equals(vectors.evaluate(NORMAL, matcher="learned").summary())


def test_a_row_that_does_not_learn_need_not_have_the_training_data(store):
    protocol = NORMAL | {"train": {"subject": {"to": "004"}}, "select": {"subject": {"from": "005"}}}
    found = store.compare(["signature-learned", collection(WALKS[WALKS["subject"] >= "005"])], protocol)
    assert found.left_out == {}
    assert found["signature-learned"].trials.equals(store.evaluate(protocol, matcher="signature-learned").trials)


def test_a_twin_that_one_row_sees_is_left_out_of_all(store):
    """It is the only probe of the first split, which is then empty for one row and not for the other."""
    copied = SIGNATURES.copy()
    copied[WALKS.index.get_loc("001/bg/01")] = copied[WALKS.index.get_loc("001/nm/01")]
    found = store.compare(
        {"ours": "angle", "theirs": collection(WALKS, copied)}, NORMAL, probe={"sequence": "001/bg/01"}
    )
    assert trials_of(found["ours"]) == trials_of(found["theirs"]) == {(1, "001/bg/01"), (2, "001/bg/01")}
    assert found["ours"].trials["distance"].tolist() != found["theirs"].trials["distance"].tolist()
    assert found.left_out == {"probes in the splits that enrol an identical input (theirs)": ["001/bg/01"]}


def test_no_row_is_scored_on_what_another_was_fitted_on(store, tmp_path, monkeypatch):
    fitted = store.fit("signature-learned", where={"subject": {"to": "004"}})
    fitted.save(tmp_path / "my matcher.npz")
    loads = []
    load = np.lib.npyio.NpzFile
    monkeypatch.setattr(
        np.lib.npyio, "NpzFile", lambda *arguments, **keywords: loads.append(1) or load(*arguments, **keywords)
    )
    found = store.compare([Angle, fitted, str(tmp_path / "my matcher.npz"), "angle"], NORMAL)
    assert len(loads) == 1
    assert list(found.evaluations) == ["angle", "fitted signature-learned", "my matcher.npz", "angle (2)"]
    assert set(found["angle"].trials["person"]) == set(numbered(10)[4:])
    assert found["angle"].eer() == store.evaluate(NORMAL).restrict(person=numbered(10)[4:]).eer()


def test_short_sequences_are_dropped_from_rows_that_know_no_lengths(tmp_path):
    store = stored(tmp_path / "s.zarr", WALKS, SIGNATURES, short=WALKS.index == "003/bg/02")
    found = store.compare([collection(WALKS)], NORMAL, short="drop")
    assert found.left_out == {"shorter than a stride": ["003/bg/02"]}
    assert "003/bg/02" not in set(found[found.reference].trials["sequence"])


def test_a_recording_that_was_cut_otherwise_has_other_sequences():
    def movements(*ids):
        return ts.Collection.from_arrays({"signature": np.zeros((len(ids), 1))}, pd.DataFrame(index=ids), "volume")

    part = part_by_id(movements("a#1", "a#2", "b#1", "b#2"), movements("b#1", "b#2", "a#1"))
    assert part.rows.tolist() == [ABSENT, ABSENT, 0, 1]


def test_a_rows_misses_can_be_explained(store):
    row = store.compare(["cosine", "angle"], NORMAL)["angle"]
    alone = store.evaluate(NORMAL, matcher="angle")
    miss = row.misses().index[0]
    assert repr(row.explain(miss)) == repr(alone.explain(miss))


def test_unlike_trials_are_refused(store):
    first, second = (store.evaluate(gallery={"take": take}) for take in ("01", "02"))
    with pytest.raises(InputError, match="second met other trials than first"):
        ts.Comparison({"first": first, "second": second}, "first")


@pytest.mark.parametrize(
    ("matchers", "keywords", "message"),
    [
        ([], {}, "nothing to compare"),
        ([3], {}, "A row cannot be 3"),
        (["gie"], {}, "'gie' is neither a file nor a matcher.*located.*hmm"),
        (["angle window=4"], {}, "angle has no setting 'window'. Did you mean"),
        (["gei windows=4"], {}, "gei has no setting 'windows'"),
        (["angle"], {"windows": [4, 5]}, "No configuration matches windows=5"),
        (["angle"], {"referense": "angle"}, "Did you mean .?reference"),
        (["angle"], {"options": {"states": 4}}, "None of these matchers has the option 'states'"),
        (["angle"], {"reference": "cosine"}, "There is no row 'cosine'"),
        (["gei height=999"], {}, "gei: height must be from"),
        (["angle", "gei"], {}, "records no source"),
        ([collection(WALKS.reset_index(drop=True))], {}, "Its ids must be the store's, such as '001/bg/01'"),
    ],
)
def test_mistakes_are_named(store, matchers, keywords, message):
    with pytest.raises(InputError, match=message):
        store.compare(matchers, NORMAL, **keywords)
