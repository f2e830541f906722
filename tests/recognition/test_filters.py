import numpy as np
import pandas as pd
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.scoring import evaluate
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, labelled, numbered, plain_angles, signatures_of, stored

LABELS = labelled(subject=numbered(6), view=["000", "090", "180"], take=numbered(3, 2))
COUNTS = signatures_of(LABELS["subject"] + LABELS["view"], noise=6)
BY_LABELS = COUNTS.reshape(6, 3, 3, 8, 2, 8)
PROBES = BY_LABELS[:, :, 2].reshape(18, 8, 2, 8)
TO_VIEWS = plain_angles(PROBES, BY_LABELS[:, :, :2].mean(axis=2).reshape(18, 8, 2, 8)).reshape(18, 6, 3)
TO_OWN_CLASS = (np.arange(18), np.arange(6).repeat(3))


def test_a_value_that_no_sequence_has_is_pointed_out():
    found = evaluate(collection(WALKS), {"gallery": {"take": [1, "2"]}}, select={"subject": {"except": "5"}})
    assert found.notes == ("Filters name what no sequence has: subject '5', take '2'.",)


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


@pytest.mark.parametrize(
    ("texts", "complaint"), [(["consent=no,"], "a comma too many"), (["take=1..2", "take=4..5"], "a second range")]
)
def test_a_slip_that_would_choose_other_sequences_is_refused(texts, complaint):
    with pytest.raises(ValueError, match=complaint):
        filters.parse_filter(texts)


def test_a_class_is_as_near_as_its_nearest_views_template():
    trials = evaluate(collection(LABELS, COUNTS), FIRST_TWO, matcher="angle").trials
    np.testing.assert_allclose(trials["distance"], TO_VIEWS.min(axis=2)[TO_OWN_CLASS], atol=2e-3)
    assert trials["predicted"].astype(int).tolist() == (TO_VIEWS.min(axis=2).argmin(axis=1) + 1).tolist()


def test_a_protocol_says_which_labels_are_never_averaged():
    mixed = evaluate(collection(LABELS, COUNTS), FIRST_TWO | {"never_average": []}, matcher="angle")
    to_means = plain_angles(PROBES, BY_LABELS[:, :, :2].mean(axis=(1, 2)))
    np.testing.assert_allclose(mixed.trials["distance"], to_means[TO_OWN_CLASS], atol=2e-3)
    cameras = collection(LABELS.rename(columns={"view": "camera"}), COUNTS)
    apart = evaluate(cameras, FIRST_TWO | {"never_average": "camera"}, matcher="angle")
    np.testing.assert_allclose(apart.trials["distance"], TO_VIEWS.min(axis=2)[TO_OWN_CLASS], atol=2e-3)
    with pytest.raises(InputError, match="No sequence has the label 'view'"):
        evaluate(cameras, FIRST_TWO | {"never_average": ["view"]}, matcher="angle")


def test_a_query_ranks_each_class_once_by_its_nearest_view():
    walks = collection(LABELS, COUNTS)
    probes = LABELS.index[LABELS["take"] == "03"].tolist()
    found = walks.query(probes, k=4, templates="subject", matcher="angle")
    nearest = TO_VIEWS.min(axis=2).argsort(axis=1)[:, :4]
    assert found["subject"].astype(int).tolist() == (nearest + 1).ravel().tolist()
    np.testing.assert_allclose(found["distance"], np.sort(TO_VIEWS.min(axis=2))[:, :4].ravel())
    views = np.take_along_axis(TO_VIEWS.argmin(axis=2), nearest, axis=1)
    assert found["view"].astype(int).tolist() == (90 * views).ravel().tolist()
    assert set(found["sequences"]) == {2}
    assert sorted(walks.query(probes[0], templates="view", matcher="angle")["view"]) == ["000", "090", "180"]


@pytest.mark.parametrize(("actions", "target"), [(["hop", "run"], "action"), (["run"], "subject")])
def test_every_call_has_the_same_default_target(actions, target, tmp_path):
    labels = labelled(subject=numbered(3), action=actions, take=numbered(3, 2))
    store = stored(tmp_path / "s.zarr", labels, signatures_of(labels[target]))
    gallery = {"take": "01"}
    assert store.explain(labels.index[0]).target == target
    assert store.evaluate(gallery=gallery).target == target
    assert store.compare(["angle"], gallery=gallery)["angle"].target == target
    np.testing.assert_equal(store.fit().state, store.fit(target=target).state)
    pd.testing.assert_frame_equal(store.mistakes(), store.mistakes(target=target))


def test_a_written_protocol_and_a_split_by_action_recognise_subjects():
    labels = labelled(subject=numbered(3), action=["hop", "run"], take=numbered(3, 2))
    clips = collection(labels)
    for evaluation in (clips.evaluate({"gallery": {"take": "01"}}), clips.evaluate(gallery={"action": "hop"})):
        assert (evaluation.target, evaluation.rank(1)) == ("subject", 100)
