"""A user's label, or its value, may be called what one of our own rows or columns is."""

import json

import numpy as np
import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.columns import label_columns
from gpu_topsig.recognition.compare.comparison import Comparison, printed
from tests.support.recognition_data import labelled, numbered
from tests.support.sweeping import sweep_here, write_arrays

LABELS = labelled(subject=numbered(8), take=numbered(5, 1))
VECTORS = np.random.default_rng(0).normal(size=(8, 4)).repeat(5, axis=0) + np.random.default_rng(1).normal(size=(40, 4))
KINDS = np.tile(["a", "a", "a", "a", "b"], 8)
OUR_COLUMNS = ["probes", "trials", "low", "rank_1", "EER", "rank", "person", "sequence", "split", "experiment"]
OUR_COLUMNS += ["gallery_view", "missed", "method", "configuration", "people", "p", "input", "self"]


def walks(**labels):
    return ts.Collection.from_embeddings(VECTORS, LABELS.assign(**labels))


def compared(collection, **protocol):
    protocol = {"gallery": {"take": "1"}} | protocol
    return Comparison({name: collection.evaluate(protocol, matcher=name) for name in ["cosine", "euclidean"]}, "cosine")


def test_a_label_gives_way_without_taking_anothers_name():
    assert label_columns(["x", "label_x", "z"], ["x"]) == {"x": "label_label_x", "label_x": "label_x", "z": "z"}


@pytest.mark.parametrize(("name", "total"), [("all", "(all)"), ("method", "all")])
def test_a_condition_keeps_its_row_and_its_test(name, total):
    plain, found = (compared(walks(condition=np.where(KINDS == "a", one, "z"))) for one in ("a", name))
    assert found["cosine"].summary()["probes"].to_dict() == {name: 24, "z": 8, total: 32}
    np.testing.assert_array_equal(found.summary(), plain.summary())
    np.testing.assert_array_equal(found.differences(), plain.differences())
    assert list(printed(found, "rank_1").frame().reset_index())[1:] == [name, "z", total]


def test_groups_of_two_labels_each_keep_a_column():
    collection = walks(condition=np.where(KINDS == "a", "all", "b"), view=np.tile(["all", "all", "b", "b", "b"], 8))
    found = compared(collection, report_by=["condition", "view"])
    assert printed(found, "rank_1").headings == ["method", "all", "all b", "b", "(all)"]
    assert found["cosine"].summary()["probes"].tolist() == [8, 16, 8, 32]


@pytest.fixture(scope="module")
def plain():
    return compared(walks(kind=KINDS), report_by="kind")


@pytest.mark.parametrize("name", OUR_COLUMNS)
def test_results_can_be_divided_by_a_label_of_any_name(name, plain):
    collection = ts.Collection.from_embeddings(VECTORS, LABELS.join(pd.Series(KINDS, LABELS.index, name=name)))
    found = compared(collection, report_by=name)
    evaluation = found["cosine"]
    [column] = evaluation.groups
    np.testing.assert_array_equal(found.summary(), plain.summary())
    assert [row[column] for row in json.loads(json.dumps(evaluation.to_dict()))["summary"]] == ["a", "b", "all"]
    assert set(evaluation.misses()[column]) <= {"a", "b"}
    assert len(evaluation.restrict(**{column: "b"}).trials) == 8
    assert evaluation.grid().reset_index().iloc[:, 1].tolist() == ["a", "b", "all"]
    assert found.to_csv().splitlines()[1:] == plain.to_csv().splitlines()[1:]


def test_a_label_called_input_does_not_change_which_sequences_are_drawn():
    protocol = {"split": {"kind": "random", "gallery": 2, "repeats": 3}}
    pd.testing.assert_frame_equal(walks(input="camera").evaluate(protocol).trials, walks().evaluate(protocol).trials)


def test_an_input_without_a_subject_is_not_the_person_who_has_its_name():
    labels = {"subject": ["", "0", "0", "1"], "action": "run", "take": [2, 2, 1, 2]}
    found = ts.Collection.from_embeddings(VECTORS[:4], labels).evaluate({"target": "action"}, gallery={"take": 1})
    assert found.trials["person"].nunique() == 3


@pytest.mark.parametrize("name", ["rank", "distance", "probe", "sequences"])
def test_templates_of_a_label_of_any_name(name):
    plain = walks().query("001/1", templates="subject")
    found = walks(**{name: LABELS["subject"]}).query("001/1", templates=name)
    pd.testing.assert_frame_equal(found, plain.rename(columns={"subject": f"label_{name}"}))


def test_no_label_is_lost_to_the_new_name_of_another():
    names = [f"{prefix}{name}" for name in ("rank", "feature", "x", "status", "sequence") for prefix in ("", "label_")]
    collection = walks(**{name: f"of {name}" for name in names})
    expected = {f"of {name}" for name in names}
    assert expected <= set(collection.query("001/1").iloc[0])
    assert expected <= set(collection.map({"take": "1"}).reset_index().iloc[0])
    assert expected <= {values.item() for values in collection.features()[0].coords.values()}


def test_a_displaced_label_does_not_take_the_place_of_another(tmp_path):
    data = write_arrays(tmp_path / "data", {"anna/1": 1})
    (data / "labels.csv").write_text("subject,frames,label_frames\nanna,few,many\n")
    row = ts.open_store(sweep_here(data, tmp_path / "store").store).table().iloc[0]
    assert (row["label_label_frames"], row["label_frames"]) == ("few", "many")
