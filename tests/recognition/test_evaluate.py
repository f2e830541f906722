import json
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import auc, average_precision_score, roc_auc_score, roc_curve

from gpu_topsig.errors import InputError
from gpu_topsig.gait.masks import UNKNOWN
from gpu_topsig.gait.matchers.signatures import Angle
from gpu_topsig.recognition import filters, metrics, scoring
from gpu_topsig.recognition.protocols import load_protocol, named_protocols
from gpu_topsig.recognition.scoring import evaluate
from gpu_topsig.recognition.selection import UNENROLLED
from gpu_topsig.topology.cubical.planes import PLANES, mirror_order
from tests.support.recognition_data import collection, labelled, numbered, plain_angles, signatures_of, stored

WALKS = labelled(subject=numbered(8), take=numbered(4, 2))
FIRST_TWO = {"gallery": {"take": ["01", "02"]}}
ACTIONS = labelled(action=["jack", "pjump", "skip", "run", "walk", "wave1", "wave2", "bend"], subject=list("abcdefghi"))
scores = st.lists(st.integers(0, 20), min_size=1, max_size=30).map(lambda found: np.array(found, float))


def casia_b(subjects, views):
    takes = [("nm", 6), ("bg", 2), ("cl", 2)]
    return pd.concat(labelled(subject=subjects, condition=[c], take=numbered(n, 2), view=views) for c, n in takes)


class Spy(Angle):
    """Its signatures are their own row numbers. It logs what it was fitted on, enrolled and asked."""

    learns = True
    log: ClassVar[list] = []

    def fit(self, training, classes):
        self.learned = training["vectors"][:, 0, 0, 0]

    def enrol(self, gallery, classes, nearest):
        self.enrolled = gallery["vectors"][:, 0, 0, 0]
        return super().enrol(gallery, classes, nearest)

    def score(self, gallery, probes):
        self.log.append((self.learned, self.enrolled, probes["vectors"][:, 0, 0, 0]))
        return super().score(gallery, probes)


def spied(labels, protocol):
    Spy.log.clear()
    evaluate(collection(labels, np.tile(np.arange(len(labels))[:, None, None, None], (8, 2, 2))), protocol, matcher=Spy)
    return [[labels.iloc[rows] for rows in entry] for entry in Spy.log]


@pytest.mark.parametrize("nearest", ["template", "neighbour"])
def test_rates_equal_a_plain_computation(nearest):
    counts = signatures_of(WALKS["subject"], noise=14)
    found = evaluate(collection(WALKS, counts), FIRST_TWO | {"nearest": nearest})
    gallery, probes = np.split(counts.reshape(8, 4, 8, 2, 8), 2, axis=1)
    entries = gallery.mean(axis=1) if nearest == "template" else gallery.reshape(16, 8, 2, 8)
    distances, truths = plain_angles(probes.reshape(16, 8, 2, 8), entries), np.arange(8).repeat(2)
    by_class, is_true = distances.reshape(16, 8, -1).min(axis=2), np.arange(8) == truths[:, None]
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


@given(scores, scores)
def test_the_roc_and_eer_equal_scikit_learns(genuine, impostors):
    truths, curve = np.arange(len(genuine) + len(impostors)) < len(genuine), metrics.roc(genuine, impostors)
    false, true, _ = roc_curve(truths, -np.concatenate([genuine, impostors]))
    assert auc(curve["false_accept"], curve["true_accept"]) == pytest.approx(1e4 * auc(false, true))
    assert metrics.equal_error_rate(curve) == pytest.approx(100 * np.interp(1, false + true, false))


def test_threshold_curves_use_as_many_impostors_as_there_are_true_matches():
    found = metrics.threshold_curves(np.array([1.0, 4]), np.array([9.0, 3, 5, 8]))
    assert found.to_numpy().tolist() == [[1, 50, 0], [3, 50, 50], [4, 100, 50], [5, 100, 100]]


def test_repeating_probes_does_not_narrow_the_interval():
    hits, people = np.arange(40) < 30, np.arange(40)
    once = metrics.interval(hits, np.ones(40), people, 40)
    np.testing.assert_allclose(once, 100 * np.array(binomtest(30, 40).proportion_ci(method="wilson")), atol=0.3)
    assert metrics.interval(hits.repeat(9), np.ones(360), people.repeat(9), 40) == pytest.approx(once)
    assert metrics.interval(hits, np.ones(40), people // 5, 40)[0] < once[0] - 10


def test_a_matcher_that_cannot_tell_anyone_apart_scores_nothing():
    found = evaluate(collection(WALKS, np.ones((32, 8, 2, 2), int)), FIRST_TWO)
    assert (found.rank(7), found.eer(), np.trace(found.confusion())) == (0, 50, 0)


@pytest.mark.parametrize(
    ("protocol", "splits", "enrolled", "probes"),
    [("casia-b-normal", 15, 4, 6), ("casia-b-mixed", 60, 6, 4), ("casia-b-three-walks", 20, 3, 3)],
)
def test_the_casia_b_side_view_protocols(protocol, splits, enrolled, probes):
    log = spied(casia_b(["004", "005", "006"], ["000", "090"]), load_protocol(protocol, train="gallery"))
    assert len({tuple(gallery.index) for _, gallery, _ in log}) == len(log) == splits
    for _, gallery, probed in log:
        assert gallery["subject"].value_counts().to_dict() == {"004": enrolled, "006": enrolled}
        assert probed["subject"].value_counts().to_dict() == {"004": probes, "006": probes}
        assert {*gallery["view"], *probed["view"]} == {"090"}
        assert gallery.index.intersection(probed.index).empty


@pytest.mark.parametrize("count", [3, 14])
def test_cross_view_rates_are_means_over_the_cells_that_exist(count):
    labels = casia_b(["074", "075", "076", "077"], numbered(count))
    labels = labels[(labels["view"] != "001") | ((labels["condition"] == "nm") & (labels["take"] < "05"))]
    labels = labels[(labels["view"] != "002") | (labels["condition"] != "cl") | (labels["subject"] == "075")]
    found = evaluate(collection(labels, noise=15), "casia-b-cross-view")
    cells = found.views(condition="cl")
    assert cells.shape == (count, count - 1)
    assert cells.isna().sum().sum() == count - 1
    assert found.rank(1, condition="cl") == pytest.approx(np.nanmean(cells))
    assert found.rank(1, condition="cl") != pytest.approx(
        100 * (found.trials.query("condition == 'cl'")["rank"] == 1).mean()
    )
    assert set(found.trials["truth"]) == {"075", "076", "077"}


def test_one_view_cannot_be_crossed():
    with pytest.raises(InputError, match="every probe has the gallery's view"):
        evaluate(collection(casia_b(["075", "076"], ["090"])), "casia-b-cross-view")


def test_ou_isir_enrols_other_clothes_after_the_first_26_people():
    labels = labelled(subject=[str(3 * number) for number in range(1, 31)], clothes=list("2349ABCX"))
    [(_, gallery, probes)] = spied(labels, load_protocol("ou-isir-b", train="gallery"))
    assert gallery.groupby("subject")["clothes"].sum()[["78", "81"]].tolist() == ["234", "9AB"]
    assert probes.groupby("subject")["clothes"].sum()[["78", "81"]].tolist() == ["9A", "CX"]


def test_weizmann_draws_a_and_b_of_each_action_whatever_the_stores_order():
    protocol = load_protocol("weizmann", split=dict(load_protocol("weizmann").split, repeats=2))
    log, backwards = spied(ACTIONS, protocol), spied(ACTIONS[::-1], protocol)
    sizes = [(set(gallery["action"].value_counts()), len(probes)) for _, gallery, probes in log[::2]]
    assert sizes == [({a}, 7 * (8 - a)) for a in range(1, 8)]
    assert [set(entry[2].index) for entry in log] == [set(entry[2].index) for entry in backwards]
    assert set(log[0][1].index) != set(log[1][1].index)


def test_random_splits_keep_a_recordings_movements_together():
    labels = labelled(action=["fore", "back"], input=list("abcd"), stroke=list("123"))
    for _, gallery, probes in spied(
        labels, {"target": "action", "split": {"kind": "random", "probes": 1, "repeats": 9}}
    ):
        assert len(probes) == 6
        assert not set(gallery["input"]) & set(probes["input"])


@pytest.mark.parametrize(
    ("labels", "protocol"),
    [
        (WALKS, FIRST_TWO),
        (ACTIONS, "leave-one-group-out"),
        (casia_b(["073", "074", "075", "076"], ["000", "090"]), "casia-b-cross-view"),
    ],
)
def test_nothing_is_fitted_on_the_person_who_is_probed(labels, protocol):
    log = spied(labels, protocol)
    assert log
    for learned, _, probes in log:
        assert len(learned)
        assert not set(learned["subject"]) & set(probes["subject"])


def test_a_filter_for_training_never_takes_a_probe():
    [(learned, _, probes)] = spied(WALKS, FIRST_TWO | {"probe": {"take": "04"}, "train": {"take": {"from": 3}}})
    assert (set(learned["take"]), set(probes["take"])) == ({"03"}, {"04"})


def test_what_is_in_no_rate_is_counted_apart(tmp_path):
    labels = WALKS.drop(["008/01", "008/02"])
    labels.loc["002/04", "subject"] = ""
    facts = {"status": np.where(labels.index == "001/04", "failed", "ok"), "short": labels.index == "003/03"}
    store = stored(tmp_path / "s.zarr", labels, signatures_of(labels["subject"]), **facts)
    found = store.evaluate(**FIRST_TWO)
    assert found.left_out == {
        "with no result": ["001/04"],
        "with no subject": ["002/04"],
        UNENROLLED: ["008/03", "008/04"],
    }
    assert (found.short, len(found.trials), found.rank(1)) == (["003/03"], 12, 100)
    dropped = store.evaluate(short="drop", **FIRST_TWO)
    assert (dropped.short, len(dropped.trials), dropped.left_out["shorter than a stride"]) == ([], 11, ["003/03"])


def test_people_who_face_either_way_are_recognised_when_the_direction_is_unknown(tmp_path):
    counts = signatures_of(WALKS["subject"])
    turned = np.where(
        WALKS["take"].isin(["02", "03"]).to_numpy()[:, None, None, None], counts[:, mirror_order(PLANES)], counts
    )
    unknown = stored(tmp_path / "s.zarr", WALKS, turned, direction=UNKNOWN)
    expected = evaluate(collection(WALKS, counts), FIRST_TWO).trials["distance"]
    np.testing.assert_allclose(unknown.evaluate(**FIRST_TWO).trials["distance"], expected, atol=1e-2)
    found = unknown.query("001/03", 1, templates="subject", where=FIRST_TWO["gallery"])
    assert found["distance"][0] == pytest.approx(expected[0], abs=1e-2)


def test_a_grid_is_picked_on_people_that_it_does_not_report(tmp_path):
    """Each configuration is good for half of the people, and the pick goes by the half that is not reported."""
    odd = (WALKS["subject"].astype(int) % 2 == 1).to_numpy()
    arrays = [signatures_of(WALKS["subject"], windows=windows) for windows in (12, 4)]
    arrays[0][odd], arrays[1][~odd] = 1, 1
    found = stored(tmp_path / "s.zarr", WALKS, *arrays).evaluate(**FIRST_TWO)
    assert (found.configuration, found.rank(1)) == ("windows=12", 0)
    assert set(found.trials["person"]) == set(WALKS["subject"][odd])
    assert found.grid()["rank_1"].unstack("windows").to_dict("list") == {4: [50], 12: [50]}
    json.dumps(found.to_dict(), allow_nan=False)


def test_a_protocol_says_how_to_compute_what_it_needs(tmp_path):
    labels = casia_b(["001", "002"], ["090"])
    store = stored(tmp_path / "my store.zarr", labels, signatures_of(labels["subject"], windows=24))
    with pytest.raises(InputError, match=r"topsig run .* '.*my store.zarr' --method gait --set part=legs\n"):
        store.evaluate("casia-b-normal")
    assert store.evaluate("casia-b-normal", part="body").notes[-1] == "The protocol itself has part=legs."


def test_a_value_that_no_sequence_has_is_pointed_out():
    found = evaluate(collection(WALKS), {"gallery": {"take": [1, "2"]}}, select={"subject": {"except": "5"}})
    assert found.notes == ("Filters name what no sequence has: subject '5', take '2'.",)


def test_many_impostors_are_sampled(monkeypatch):
    monkeypatch.setattr(scoring, "MAX_IMPOSTORS", 64)
    found = evaluate(collection(WALKS), FIRST_TWO)
    assert 30 < len(found.impostors) < 80
    assert "50.00% of the impostors" in found.notes[0]
    assert found.thresholds()["TN"].nunique() == 1 + len(found.trials) // 2


def test_results_show_labels_as_text():
    found = evaluate(collection(WALKS.assign(condition="<b>")), FIRST_TWO)
    assert "&lt;b&gt;" in found._repr_html_()
    assert "<b>" not in found._repr_html_()


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["view=090, 000"], ["000", "090"]),
        (["view!=090", "view=18..180"], ["018", "180"]),
        (["view=..18"], ["-30", "000", "018"]),
    ],
)
def test_filters_from_the_shell(texts, expected):
    labels = labelled(subject=["a"], view=["-30", "000", "018", "090", "180", ""])
    assert labels["view"][filters.matching(collection(labels), filters.parse_filter(texts))].tolist() == expected


def test_every_named_protocol_loads():
    assert all(load_protocol(name).description for name in named_protocols())


def test_a_protocol_saved_on_windows_reads_the_same(tmp_path):
    text = named_protocols()["casia-c"].read_text()
    (tmp_path / "casia-c.toml").write_text(text, "utf-8-sig", newline="\r\n")
    assert load_protocol(tmp_path / "casia-c.toml") == load_protocol("casia-c")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[gallery]\nview = 090", "The line is 'view = 090'"),
        ("galery = {}", "no key 'galery'"),
        ("target =\xa0'subject'", r"The line is .target =\\xa0"),
        ("person = 'subjcet'\n[gallery]\ntake = '01'", "No sequence has the label 'subjcet'"),
        ("target = 3", "target cannot be 3"),
        ("nearest = 'mean'", "template or neighbour"),
        ("", "both enrolled and a probe"),
        ("gallery = 'nm'", "A filter maps"),
        ("[gallery]\ntake = {below = 3}", "cannot use 'below'"),
        ("[gallery]\ntake = {first = 'x'}", "count values"),
        ("[split]\nkind = 'folds'", "kind is one of"),
        ("[split]\nkind = 'random'", "needs gallery = N"),
        ("[split]\nkind = 'random'\ngallery = 0", "whole numbers from 1"),
        ("[split]\nkind = 'random'\ngallery = 4", "leaves no probe"),
        ("[split]\nkind = 'leave-one-out'", "leaves no subject to recognise"),
        ("[split]\nkind = 'combinations'\nlabel = 'take'\nchoose = 5", "enrols 5 values of take"),
        ("[split]\nkind = 'combinations'\nlabel = 'sequence'\nchoose = 16", "601,080,390 splits"),
    ],
)
def test_a_bad_protocol_says_why(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        evaluate(collection(WALKS), tmp_path / "mine.toml")
