"""Mistakes that are made on purpose are found, and what is merely a coat or another view is not."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.explore import mistakes
from gpu_topsig.recognition.search import neighbours
from tests.support.recognition_data import labelled, numbered, signatures_of, stored

WALKS = labelled(subject=numbered(12), view=["000", "090"], condition=["nm", "cl"], take=numbered(3, 2))


def effects(labels, seed=0, noise=0.3, **sizes):
    """Vectors to which each value of each named label adds its own, of that label's size."""
    rng = np.random.default_rng(seed)
    vectors = rng.normal(0, noise, (len(labels), 64))
    for name, size in sizes.items():
        codes, values = pd.factorize(labels[name])
        vectors += rng.normal(0, size, (len(values), 64))[codes]
    return vectors


def found_in(vectors, labels, **keywords):
    return ts.Collection.from_embeddings(vectors, labels).mistakes(matcher="euclidean", **keywords)


def relabelled(labels, name, changes):
    return labels.assign(**{name: pd.Series(changes).combine_first(labels[name])})


@pytest.mark.parametrize("seed", range(5))
def test_swapped_labels_come_first_with_the_right_suggestions(seed):
    rng = np.random.default_rng(seed)
    rows = 12 * rng.choice(12, 5, replace=False) + rng.choice(12, 5)  # a walk each of five people
    changes = {WALKS.index[row]: WALKS["subject"].iloc[(row + 36) % len(WALKS)] for row in rows}
    vectors = effects(WALKS, seed, subject=1, view=5, condition=1.5)
    assert found_in(vectors, WALKS).empty
    found = found_in(vectors, relabelled(WALKS, "subject", changes))
    assert set(found["kind"][:5]) == {"wrong label"}
    suggested = dict(zip(found["sequence"][:5], found["suggested"][:5], strict=True))
    assert suggested == WALKS["subject"].iloc[rows].to_dict()


def test_a_lone_coat_is_not_a_mistake_though_it_is_nearer_to_other_peoples():
    labels = WALKS[(WALKS["condition"] == "nm") | (WALKS["take"] == "01")]
    vectors = effects(labels, subject=1, condition=3)
    assert found_in(vectors, labels).empty
    assert len(found_in(vectors, labels.drop(columns="condition"))) == 24


def test_a_wrong_label_does_not_bring_down_the_walk_that_it_was_parted_from():
    labels = WALKS[(WALKS["condition"] == "nm") | (WALKS["take"] != "03")]
    labels = labels.assign(outfit=labels["subject"] + labels["condition"])
    vectors = effects(labels, subject=1, outfit=0.7)
    found = found_in(vectors, relabelled(labels, "subject", {"001/090/cl/01": "002"}))
    assert found["sequence"][found["kind"] == "wrong label"].tolist() == ["001/090/cl/01"]
    assert found["like"][0] == "001/090/cl/02"
    assert found["reason"][0].startswith("It is nearer to subject 001 (")


def test_an_action_is_judged_by_other_people_so_that_repeats_do_not_vouch_for_each_other():
    labels = labelled(subject=numbered(8), action=["bend", "jump", "wave"], take=numbered(3, 2))
    changes = {f"004/jump/{take}": "wave" for take in numbered(3, 2)}
    found = found_in(effects(labels, action=1, subject=1), relabelled(labels, "action", changes))
    assert dict(zip(found["sequence"], found["suggested"], strict=True)) == dict.fromkeys(changes, "jump")


def test_a_wrong_view_is_found_when_it_is_the_target():
    found = found_in(effects(WALKS, view=2), relabelled(WALKS, "view", {"003/000/nm/01": "090"}), target="view")
    assert found[["sequence", "suggested"]].values.tolist() == [["003/000/nm/01", "000"]]


def test_a_score_that_chance_would_reach_is_only_doubtful_and_comes_last():
    labels = labelled(subject=numbered(100), take=numbered(4, 2))
    found = found_in(effects(labels, noise=1.5, subject=1), relabelled(labels, "subject", {"001/01": "002"}))
    doubtful = found["kind"] == "doubtful label"
    assert doubtful.iloc[-1]
    assert doubtful.is_monotonic_increasing
    assert found["score"][doubtful].max() < norm.isf(1 / 402) < found["score"][found["kind"] == "wrong label"].min()


def test_each_kind_in_a_store(tmp_path):
    labels = labelled(subject=numbered(8), take=numbered(6, 2))
    signatures = signatures_of(labels["subject"])
    signatures[7] = signatures[0]
    signatures[14] += np.random.default_rng(0).integers(0, 12, signatures[14].shape)
    rows = np.arange(len(labels))
    store = stored(
        tmp_path / "s.zarr", labels, signatures, status=np.where(rows == 20, "failed", "ok"), short=rows == 30
    )
    found = store.mistakes()
    assert found[["rank", "sequence", "kind", "suggested"]].values.tolist() == [
        [1, "002/02", "twin", ""],
        [2, "002/02", "wrong label", "001"],
        [3, "004/03", "poor quality", ""],
        [4, "006/01", "poor quality", ""],
        [5, "003/03", "outlier", ""],
    ]
    assert found["reason"][0] == "It is identical to 001/01, which has another subject."
    assert store.mistakes({"subject": {"from": "004"}})["sequence"].tolist() == ["004/03", "006/01"]


def test_low_quality_is_listed_with_the_worst_first(demo_folder):
    collection = ts.open_store(demo_folder / "walks.zarr").load().collection
    collection.table.loc[["001/nm-02/090", "002/nm-03/090"], "quality"] = np.int32([75, 62])
    assert collection.mistakes()["reason"].tolist() == ["Its quality is 62 of 100.", "Its quality is 75 of 100."]


def test_what_cannot_be_checked_is_counted():
    labels = labelled(subject=numbered(8), view=["000", "090"])
    with pytest.warns(UserWarning, match=r"subject was not checked.*: 16\."):
        assert found_in(effects(labels, subject=1), labels).empty
    few = labelled(subject=numbered(2), take=numbered(2))
    with pytest.warns(UserWarning, match=r"subject was not checked.*: 4\."):
        assert found_in(effects(few, subject=1), few).empty


def test_duplicates_are_found_without_labels():
    with pytest.warns(UserWarning, match="only twins and poor inputs"):
        found = found_in(effects(WALKS)[[0, 1, 0]], pd.DataFrame(index=["a", "b", "c"]))
    assert found[["sequence", "kind", "like"]].values.tolist() == [["c", "twin", "a"]]


def test_a_matcher_that_was_fitted_on_the_same_sequences_is_warned_of():
    collection = ts.Collection.from_embeddings(effects(WALKS, subject=1), WALKS)
    with pytest.warns(UserWarning, match="may hide wrong labels"):
        collection.mistakes(matcher=collection.fit())


def test_the_matrix_is_never_whole_and_a_view_has_a_limit(monkeypatch):
    labels = labelled(subject=numbered(80), take=numbered(10))
    collection = ts.Collection.from_embeddings(effects(labels, subject=1)[:, :16], labels)
    expected = collection.mistakes()
    monkeypatch.setattr(neighbours, "STRIP_CELLS", 1 << 14)
    tracemalloc.start()
    found = collection.mistakes()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    pd.testing.assert_frame_equal(found, expected)
    assert peak < 4 * len(labels) ** 2
    monkeypatch.setattr(mistakes, "MAX_IN_A_VIEW", 500)
    with pytest.raises(InputError, match=r"up to 500 sequences .* there are 800"):
        collection.mistakes()


def test_five_swapped_pairs_in_casia_b_are_among_the_first_twenty(real_data, client, tmp_path):
    ts.run(real_data / "casia-b-side", tmp_path / "side.zarr", client=client, progress=False)
    collection = ts.open_store(tmp_path / "side.zarr").load().collection
    ids = np.random.default_rng(1000).choice(collection.ids[collection.ok], 10, replace=False)
    collection.table.loc[ids, "subject"] = collection.table.loc[np.roll(ids, 5), "subject"].to_numpy()
    assert set(ids) <= set(collection.mistakes()["sequence"][:20])
