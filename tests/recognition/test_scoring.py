"""Rates against plain computations, departures from a named protocol, and the pick among a grid's configurations."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import auc, average_precision_score, roc_auc_score

from gpu_topsig.gait.cropping import UNKNOWN
from gpu_topsig.recognition import scoring
from gpu_topsig.recognition.evaluate.protocols import load_protocol
from gpu_topsig.recognition.scoring import NOT_SHARED, evaluate, evaluate_grid
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, labelled, numbered, plain_angles, signatures_of, stored


@pytest.mark.parametrize("nearest", ["template", "neighbour"])
def test_rates_equal_a_plain_computation(nearest):
    counts = signatures_of(WALKS["subject"], noise=14)
    found = evaluate(collection(WALKS, counts), FIRST_TWO | {"nearest": nearest})
    gallery, probes = np.split(counts.reshape(8, 4, 8, 2, 8), 2, axis=1)
    entries = gallery.mean(axis=1) if nearest == "template" else gallery.reshape(16, 8, 2, 8)
    distances = plain_angles(probes.reshape(16, 8, 2, 8), entries)
    truths = np.arange(8).repeat(2)
    by_class = distances.reshape(16, 8, -1).min(axis=2)
    is_true = np.arange(8) == truths[:, None]
    ranks = 1 + by_class.argsort().argsort()[is_true]
    assert 0 < found.rank(1) < 100
    np.testing.assert_allclose(found.cmc(), [100 * np.mean(ranks <= k) for k in range(1, 9)])
    assert found.trials["predicted"].astype(int).tolist() == (by_class.argmin(axis=1) + 1).tolist()
    assert np.trace(found.confusion(counts=True)) == (ranks == 1).sum()
    relevant = is_true.repeat(len(entries) // 8, axis=1)
    assert found.summary()["mAP"].item() == pytest.approx(
        100 * np.mean(list(map(average_precision_score, relevant, -distances)))
    )
    roc = found.roc()
    assert auc(roc["false_accept"], roc["true_accept"]) == pytest.approx(
        1e4 * roc_auc_score(is_true.ravel(), -by_class.ravel())
    )


@pytest.mark.gpu
@pytest.mark.parametrize("matcher", ["angle", "cosine", "learned"])
def test_a_gpu_gives_the_same_trials(tmp_path, matcher):
    store = stored(tmp_path / "s.zarr", WALKS, signatures_of(WALKS["subject"], noise=14), direction=UNKNOWN)
    on_cpu, on_gpu = (store.evaluate(matcher=matcher, device=device, **FIRST_TWO).trials for device in ("cpu", "gpu"))
    pd.testing.assert_frame_equal(on_cpu, on_gpu, rtol=1e-5, atol=1e-5)


def test_a_matcher_that_cannot_tell_anyone_apart_scores_nothing():
    found = evaluate(collection(WALKS, np.ones((32, 8, 2, 2), int)), FIRST_TWO)
    assert (found.rank(7), found.eer(), np.trace(found.confusion())) == (0, 50, 0)


def test_many_impostors_are_sampled(monkeypatch):
    monkeypatch.setattr(scoring, "MAX_IMPOSTORS", 64)
    found = evaluate(collection(WALKS), FIRST_TWO)
    assert 30 < len(found.impostors) < 80
    assert "50.00% of the impostors" in found.notes[0]
    assert found.thresholds()["TN"].nunique() == 1 + len(found.trials) // 2


LABELS = labelled(subject=numbered(4), condition=["fn", "fb"], take=numbered(4, 2))
TWO = {"subject": ["001", "002"]}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("departures") / "s.zarr", LABELS, signatures_of(LABELS["subject"]))


@pytest.mark.parametrize(
    ("options", "departure"),
    [
        ({"select": TWO}, "select subject=001,002"),
        ({"select": {"subject": {"except": "001", "to": "003"}}}, "select subject!=001 subject to 003"),
        ({"gallery": {"condition": "fb"}}, "gallery condition=fb"),
        ({"probe": {"condition": "fb"}}, "probe condition=fb"),
        ({"nearest": "neighbour"}, "nearest neighbour"),
        ({"target": "condition"}, "target condition"),
        ({"train": "gallery"}, "train gallery"),
    ],
)
def test_each_option_that_changes_a_protocol_is_named(store, options, departure):
    for found in [store.evaluate("casia-c", **options), store.compare(["angle"], "casia-c", **options)["angle"]]:
        assert (found.protocol, found.departures) == ("casia-c (modified)", (departure,))


@pytest.mark.parametrize(
    "options",
    [{}, {"select": {"take": numbered(4, 2)}}, {"gallery": {"condition": {"in": ["fn"]}}}, {"train": "others"}],
)
def test_an_option_that_changes_nothing_is_no_departure(store, options):
    assert store.evaluate("casia-c", target="subject", **options).protocol == "casia-c"
    assert store.compare(["angle"], "casia-c", **options).protocol == "casia-c"


def test_a_protocol_without_a_name_has_nothing_to_depart_from(store):
    assert store.evaluate(gallery={"take": "01"}, select=TWO).title().startswith("filter: ")


def test_other_ways_to_change_a_protocol(store):
    own = {"name": "ours", "split": {"kind": "leave-one-out", "label": "take"}}
    assert store.evaluate(own).protocol == "ours"
    assert store.evaluate(own, group="condition").departures == ("split kind=leave-one-out label=condition",)
    assert store.evaluate(own).restrict(person="001").departures == ("only trials of person=001",)
    assert store.evaluate(own | {"parameters": {"windows": 9}}, windows=4).departures == ("windows=4",)
    assert store.evaluate(own | {"name": "casia-c"}).protocol == "casia-c (modified)"
    assert store.evaluate(load_protocol("casia-c", folds=3)).departures == ("folds 3",)


def test_dropping_short_sequences_is_a_departure(tmp_path):
    store = stored(tmp_path / "s.zarr", WALKS, signatures_of(WALKS["subject"]), short=WALKS.index == "001/02")
    own = {"name": "ours", "gallery": {"take": "01"}}
    assert store.evaluate(own).protocol == "ours"
    assert store.evaluate(own, short="drop").departures == ("short drop",)
    assert store.compare(["angle"], own, short="drop").protocol == "ours (modified)"


def test_every_output_says_so(store, tmp_path):
    found = store.evaluate("casia-c", select=TWO, report=tmp_path / "report.html")
    both = store.compare(["angle", "cosine"], "casia-c", select=TWO)
    texts = [repr(found), found._repr_html_(), str(found.to_dict()), (tmp_path / "report.html").read_text("utf-8")]
    texts += [repr(both), both._repr_html_(), str(both.to_dict()), both.to_latex(), both.to_markdown()]
    for text in texts:
        assert "casia-c (modified)" in text
        assert "select subject=001,002" in text
    assert "casia-c was modified" in both.to_latex(caption="Ours.")


def test_a_grid_is_picked_on_people_that_it_does_not_report(tmp_path):
    """Each configuration is good for half of the people, and the pick goes by the half that is not reported."""
    odd = (WALKS["subject"].astype(int) % 2 == 1).to_numpy()
    arrays = [signatures_of(WALKS["subject"], windows=windows) for windows in (12, 4)]
    arrays[0][odd] = 1
    arrays[1][~odd] = 1
    found = stored(tmp_path / "s.zarr", WALKS, *arrays).evaluate(matcher="angle", **FIRST_TWO)
    assert (found.configuration, found.rank(1)) == ("windows=12", 0)
    assert set(found.trials["person"]) == set(WALKS["subject"][odd])
    assert found.grid()["rank_1"].unstack("windows").to_dict("list") == {4: [50], 12: [50]}
    json.dumps(found.to_dict(), allow_nan=False)


PEOPLE = labelled(subject=numbered(28), take=numbered(4, 2))


def configuration(windows, noise, has_result=True):
    made = collection(PEOPLE, windows=windows, noise=noise)
    made.table["status"] = np.where(has_result, "ok", "pending")
    return made


def on_grid(*collections, **protocol):
    return evaluate_grid(collections, load_protocol(FIRST_TWO | protocol), [], matcher="angle")


def test_a_pilot_neither_wins_nor_changes_the_others_results():
    pilot = configuration(2, noise=0.5, has_result=PEOPLE["subject"] <= "004")
    full = [configuration(4, noise=14), configuration(8, noise=14)]
    for others in (full, full[:1]):
        found, without = on_grid(pilot, *others), on_grid(*others)
        assert found.trials.equals(without.trials)
        assert found.grid().equals(without.grid())
        assert found.notes[:-1] == without.notes
        assert found.notes[-1].startswith("windows=2 is not compared, since it has only 16 of the 112 inputs in use.")
    assert found.trials["person"].nunique() == 28


def test_a_pilot_is_compared_where_only_its_people_are_selected():
    pilot = configuration(2, noise=0.5, has_result=PEOPLE["subject"] <= "004")
    found = on_grid(pilot, configuration(4, noise=14), select={"subject": {"to": "004"}})
    assert list(found.configurations) == ["windows=2", "windows=4"]


def test_a_configuration_gains_nothing_by_failing_on_some_sequences():
    failed = ["001/03", "002/01", "003/03", "003/04"]
    found = on_grid(configuration(4, noise=2, has_result=~PEOPLE.index.isin(failed)), configuration(8, noise=2))
    first, second = found.configurations.values()
    assert first.trials["sequence"].tolist() == second.trials["sequence"].tolist()
    assert len(first.trials) == 53
    assert first.left_out == second.left_out == {NOT_SHARED: failed}
    assert found.trials["person"].nunique() == 14
    assert "did best on 13 people alone. Its rates are for the other 14;" in found.notes[-1]


def test_small_gaps_do_not_add_up_to_a_large_one():
    subjects = PEOPLE["subject"].astype(int)
    gappy = [configuration(4 + gap, noise=2, has_result=subjects // 2 != gap) for gap in range(1, 6)]
    found = on_grid(configuration(4, noise=2), *gappy)
    assert found.grid()["probes"].tolist() == [52, 52]
    assert sum("only 96 of the 104 inputs" in note for note in found.notes) == 4
