import json
import math
from functools import partial

import numpy as np
import pytest

import gpu_topsig as ts
from benchmarks.coverage import measure_open_set, watchlist
from gpu_topsig.errors import InputError
from gpu_topsig.gait.matchers.signatures import Angle
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, labelled, numbered, signatures_of, stored

LABELS = labelled(subject=numbered(14), condition=["a", "b"], take=numbered(4, 1))
VECTORS = np.random.default_rng(0).normal(size=(14, 6)).repeat(8, axis=0)
VECTORS += np.random.default_rng(1).normal(0, 0.4, VECTORS.shape)
TEN_ENROLLED = {"gallery": {"subject": {"to": "010"}, "condition": "a", "take": "1"}}


def evaluated(**keywords):
    return ts.Collection.from_embeddings(VECTORS, LABELS).evaluate(
        **({"matcher": "euclidean"} | TEN_ENROLLED | keywords)
    )


def search(probe, people):
    """The nearest of these people, and their margin."""
    distances = sorted((math.dist(VECTORS[probe], VECTORS[8 * person]), person) for person in people)
    return distances[0][1], sum(distance for distance, _ in distances[1:6]) / 5 - distances[0][0]


def test_rates_equal_a_search_for_each_probe_with_and_without_its_person():
    probes = np.flatnonzero(LABELS["condition"] == "b")
    strangers = sorted(search(probe, set(range(10)) - {probe // 8})[1] for probe in probes)
    known = [(probe // 8, *search(probe, range(10))) for probe in probes if probe < 80]

    def named(threshold):
        return 100 * np.mean([person == nearest and margin > threshold for person, nearest, margin in known])

    found = evaluated(strangers=0.1)
    row = found.open_set(0.1).loc["b"]
    assert row[["strangers", "margin", "named"]].tolist() == pytest.approx(
        [56, strangers[-6], named(strangers[-6])], 1e-4
    )
    assert 0 < row["low"] < row["named"] < row["high"] < 100
    assert found.summary().loc["b", "named":].tolist() == row["named":].tolist()
    curve = found.open_set_curve(condition="b")
    assert curve["strangers"].tolist() == pytest.approx(100 * np.arange(57) / 56)
    assert curve["named"].tolist() == pytest.approx([*map(named, strangers[::-1]), found.rank(1, condition="b")])


def test_strangers_change_no_other_rate():
    alone = evaluated(select={"subject": {"to": "010"}})
    assert alone.strangers.empty
    assert evaluated().summary().equals(alone.summary())


def test_too_few_strangers_give_no_rate_and_say_so():
    found = evaluated(strangers=0.01)
    assert found.summary()["named"].notna().to_dict() == {"a": False, "b": False, "all": True}
    assert "for b. Too few strangers for an open-set rate: 1% needs 99 different probes, and there are 56." in str(
        found
    )
    json.dumps(found.to_dict(), allow_nan=False)
    with pytest.raises(InputError, match="needs 999 different probes, and there are 102"):
        found.open_set(0.001)


@pytest.mark.parametrize("share", [0, 1, 5, "1%", math.nan])
def test_strangers_is_a_share(share):
    with pytest.raises(InputError, match="share between 0 and 1"):
        evaluated(strangers=share)


def test_a_matcher_that_learned_from_someone_does_not_meet_them_as_a_stranger():
    trained_on_two = evaluated(matcher="learned", train={"subject": ["011", "012"]})
    assert set(trained_on_two.strangers["person"]) == {"013", "014"}
    both_conditions = {"subject": {"to": "010"}, "take": "1"}
    on_gallery = evaluated(matcher="learned", train="gallery", gallery=both_conditions)
    assert on_gallery.open_set(0.1).loc["all", "strangers"] == 32
    with pytest.raises(InputError, match="cannot play a stranger"):
        evaluated(matcher="learned", train="gallery", gallery={"take": "1"}).open_set(0.1)


@pytest.mark.parametrize("beforehand", [False, True])
def test_nor_anyone_whose_other_sequences_it_learned_from(beforehand):
    seen = {"subject": ["001", "002", "011"], "take": ["1", "2"]}
    fitted = {"matcher": ts.Collection.from_embeddings(VECTORS, LABELS).fit(where=seen)}
    found = evaluated(probe={"take": "4"}, **(fitted if beforehand else {"matcher": "learned", "train": seen}))
    assert found.open_set(0.1).loc["all", "strangers"] == 2 * (14 - 3)


def test_too_few_people_or_ranks_are_refused():
    class NearestOnly(Angle):
        exact_ranks = 1

    with pytest.raises(InputError, match="3 classes or more"):
        evaluated(select={"subject": ["001", "002"]}).open_set(0.5)
    with pytest.raises(InputError, match="only the nearest class"):
        collection(WALKS).evaluate(matcher=NearestOnly, **FIRST_TWO).open_set_curve()


def test_a_comparison_and_the_report_have_the_rate(tmp_path):
    store = stored(tmp_path / "s.zarr", LABELS, signatures_of(LABELS["subject"], noise=8))
    alone = store.evaluate(matcher="cosine", strangers=0.1, report=tmp_path / "report.html", **TEN_ENROLLED)
    rate, low, high = alone.open_set(0.1).loc["all", "named":]
    both = store.compare(["angle", "cosine"], strangers=0.1, **TEN_ENROLLED)
    assert both.table("named").loc["cosine", "all"] == rate
    assert f"[{low:.1f}, {high:.1f}]" in both.to_latex(metric="named")
    assert "a whole search that accepts 10% of strangers" in both.to_markdown(metric="named")
    assert f"{low:.1f} to {high:.1f}" in (tmp_path / "report.html").read_text("utf-8")
    with_fused = store.compare(["cosine", "angle + cosine"], **TEN_ENROLLED).evaluations.values()
    assert [one.open_set(0.1).loc["all", "strangers"] for one in with_fused] == [32, 32]


def test_the_interval_holds():
    """A quick part of `python -m benchmarks.coverage`."""
    assert measure_open_set(partial(watchlist, features=8, noise=0.3, probes=4), 30, 0.01, studies=100) >= 93
