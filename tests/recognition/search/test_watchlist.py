import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.matchers.vectors import Angle
from tests.support.recognition_data import labelled, numbered, signatures_of, stored

EUCLIDEAN = {"matcher": "euclidean"}


def crowd(people, takes=2, seed=0, noise=0.3):
    """A collection, its vectors (person, take, feature), and each person's true mean."""
    rng = np.random.default_rng(seed)
    builds = rng.normal(size=(people, 16))
    vectors = builds[:, None] + rng.normal(0, noise, (people, takes, 16))
    labels = labelled(subject=numbered(people), take=numbered(takes, 2))
    return ts.Collection.from_embeddings(vectors.reshape(-1, 16), labels), vectors, builds


def plain_margin(distances):
    nearest, *others = sorted(distances)
    return np.mean(others[:5]) - nearest


def test_it_follows_the_rule_worked_out_by_hand():
    people, vectors, builds = crowd(12)
    probes = np.vstack([builds[:4] + 0.4, np.random.default_rng(1).normal(size=(30, 16))])
    found = people.identify(probes, strangers=0.2, **EUCLIDEAN)

    templates = vectors.mean(axis=1)
    played = [plain_margin(np.delete(row, own)) for own in range(12) for row in cdist(vectors[own], templates)]
    for (_, row), distances in zip(found.iterrows(), cdist(probes, templates), strict=True):
        p_stranger = (1 + sum(margin >= plain_margin(distances) for margin in played)) / 25
        nearest, runner_up = np.array(numbered(12))[distances.argsort()[:2]]
        assert row["p_stranger"] == pytest.approx(p_stranger)
        assert row[["nearest", "runner_up"]].tolist() == [nearest, runner_up]
        assert row[["distance", "runner_up_distance"]].tolist() == pytest.approx(np.sort(distances)[:2])
        assert row["subject"] == nearest if p_stranger <= 0.2 else pd.isna(row["subject"])
    assert found["subject"][:4].tolist() == numbered(4)
    assert found["subject"].isna().sum() > 15


@pytest.mark.parametrize(
    ("people", "takes", "cohort"), [(20, 1, None), (10, 2, None), (10, 8, None), (14, 2, {"subject": {"from": "003"}})]
)
def test_few_strangers_get_a_name(people, takes, cohort):
    rng = np.random.default_rng(0)
    shares = []
    for seed in range(60):
        collection, _, _ = crowd(people, takes, seed, noise=0.7)
        strangers = rng.normal(0, np.hypot(1, 0.7), (100, 16))
        found = collection.identify(strangers, strangers=0.05, cohort=cohort, **EUCLIDEAN)
        shares.append(found["subject"].notna().mean())
    assert 0.001 < np.mean(shares) < 0.065


def test_a_cohort_fills_out_a_gallery_and_is_never_named():
    people, _, builds = crowd(55, noise=0.1)
    with pytest.raises(InputError, match=r"takes 3 people or more, and the gallery has 1.*cohort"):
        people.identify(builds[0], where={"subject": "001"})
    found = people.identify(builds[:2], where={"subject": "001"}, cohort={"subject": {"from": "002"}})
    assert found["subject"].isna().tolist() == [False, True]
    assert found["nearest"].tolist() == ["001", "001"]
    assert found["runner_up"].isna().all()
    assert found["p_stranger"].tolist() == pytest.approx([1 / 111, 1])


@pytest.mark.parametrize(
    ("people", "takes", "arguments", "message"),
    [
        (49, 2, {}, r"at most 1% of strangers, a gallery needs 99 recordings.* has 98\..*strangers=0.011"),
        (10, 12, {}, "up to 2 of each person, and this one has 20"),
        (60, 2, {"strangers": 1}, "a share between 0 and 1"),
        (60, 2, {"strangers": float("nan")}, "a share between 0 and 1"),
        (60, 2, {"where": {"take": "01"}, "cohort": {"subject": "002"}}, "in the gallery too: 002"),
        (60, 2, {"target": "name"}, "No sequence has the label 'name'"),
        (60, 2, {"matcher": "learned"}, "must be fitted first"),
    ],
)
def test_what_cannot_keep_the_promise_is_refused(people, takes, arguments, message):
    collection, _, builds = crowd(people, takes)
    with pytest.raises(InputError, match=message):
        collection.identify(builds[0], **arguments)


def test_copies_of_a_recording_count_once():
    _, vectors, builds = crowd(60, takes=1)
    copied = ts.Collection.from_embeddings(vectors[:, 0].repeat(2, axis=0), np.repeat(numbered(60), 2))
    with pytest.raises(InputError, match="this one has 60"):
        copied.identify(builds[0])


def test_people_that_a_matcher_was_fitted_on_play_no_strangers():
    people, _, builds = crowd(70, noise=0.1)
    with pytest.raises(InputError, match=r"has 80\. The matcher was fitted on 30 of its people"):
        people.identify(builds[40], matcher=people.fit(where={"subject": {"to": "030"}}))
    found = people.identify(builds[40], matcher=people.fit(where={"subject": {"to": "020"}}))
    assert found.loc[0, ["subject", "p_stranger"]].tolist() == ["041", pytest.approx(1 / 101)]


def test_nor_do_people_whose_other_recordings_it_was_fitted_on():
    people, _, builds = crowd(10, takes=4)
    matcher = people.fit(where={"take": ["03", "04"]})
    with pytest.raises(InputError, match=r"has 0\. The matcher was fitted on 10 of its people"):
        people.identify(builds[0], where={"take": ["01", "02"]}, matcher=matcher, strangers=0.5)


def test_each_recording_of_a_cohort_without_names_is_another_person():
    _, vectors, builds = crowd(20, takes=1)
    people = ts.Collection.from_embeddings(vectors[:, 0], ["ann"] + [None] * 19)
    found = people.identify(builds[:2], cohort={"subject": ""}, strangers=0.05)
    assert found["p_stranger"].tolist() == pytest.approx([1 / 21, 1])


def test_a_stored_probe_never_meets_itself_whatever_else_is_asked():
    people, vectors, _ = crowd(12)
    found = people.identify(people.ids, strangers=0.1, **EUCLIDEAN)
    assert found["probe"].tolist() == people.ids.tolist()
    np.testing.assert_allclose(found["distance"], np.linalg.norm(vectors[:, 0] - vectors[:, 1], axis=1).repeat(2))
    alone = people.identify("003/01", where={"take": "01"}, strangers=0.1, **EUCLIDEAN)
    assert alone["nearest"][0] != "003"


def test_people_of_the_probes_own_recording_are_no_rivals():
    _, vectors, _ = crowd(8, noise=0.05)
    ids = [id for number in range(8) for id in (f"day#{number}", f"alone-{number}" if number < 3 else f"day#1{number}")]
    labels = pd.DataFrame({"subject": np.repeat(numbered(8), 2), "recording": "any"}, ids)
    found = ts.Collection.from_embeddings(vectors.reshape(-1, 16), labels).identify("day#1", strangers=0.2)
    assert found["subject"].tolist() == ["002"]


def test_a_list_may_mix_ids_and_arrays():
    people, _, builds = crowd(12)
    probes = [builds[5], "002/01", builds[7:9]]
    names = ["array 0", "002/01", "array 2#1", "array 2#2"]
    expected = list(zip(names, ["006", "002", "008", "009"], strict=True))
    assert list(people.identify(probes, strangers=0.1)[["probe", "nearest"]].itertuples(index=False)) == expected
    assert list(people.query(probes, k=1)[["probe", "subject"]].itertuples(index=False)) == expected
    with pytest.raises(InputError, match="array 1 cannot be used"):
        people.query([builds[0], builds[0, :3]])


def test_a_store_calibrates_once_for_a_gallery(tmp_path):
    labels = labelled(subject=numbered(8), take=numbered(3, 2))
    store = stored(tmp_path / "store.zarr", labels, signatures_of(labels["subject"]))
    rows_prepared = []

    class Counting(Angle):
        def prepare(self, stored):
            rows_prepared.append(len(stored["signature"]))
            return super().prepare(stored)

    def rows_for(takes):
        rows_prepared.clear()
        found = store.identify("004/03", where={"take": takes}, strangers=0.2, matcher=Counting)
        assert found["subject"].tolist() == ["004"]
        return sum(rows_prepared)

    assert [rows_for(["01", "02"]), rows_for([1, 2]), rows_for("01")] == [33, 1, 17]


def test_each_view_has_its_own_template():
    _, vectors, builds = crowd(12)
    labels = labelled(subject=numbered(12), view=["000", "090"])
    people = ts.Collection.from_embeddings((vectors * [[1], [-1]]).reshape(-1, 16), labels)
    assert people.identify([builds[3], -builds[3]], strangers=0.1)["subject"].tolist() == ["004", "004"]
