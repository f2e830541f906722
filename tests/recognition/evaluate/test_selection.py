import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluate.selection import ENROLLED_RECORDING, FITTED_ON, UNENROLLED
from gpu_topsig.recognition.scoring import evaluate
from tests.support.evaluating import ACTIONS, FIRST_TWO, WALKS, casia_b, spied
from tests.support.recognition_data import collection, labelled, numbered, signatures_of, stored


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
    without_003 = store.evaluate(gallery={"take": "01", "subject": {"except": "003"}})
    assert without_003.short == [], "what is left out is not also counted as kept"
    dropped = store.evaluate(short="drop", **FIRST_TWO)
    assert (dropped.short, len(dropped.trials), dropped.left_out["shorter than a stride"]) == ([], 11, ["003/03"])


def test_within_keeps_each_views_gallery_to_its_own_probes():
    labels = labelled(subject=["a", "b"], view=["00", "90"], take=["1", "2"])
    # From the other view, each person looks exactly as the other does from this one.
    looks = (labels["subject"] == "a") ^ (labels["view"] == "00")
    found = evaluate(collection(labels, signatures_of(looks)), "casia-a")
    assert (len(found.trials), found.rank(1)) == (8, 100)
    assert (
        evaluate(collection(labels, signatures_of(looks)), {"split": {"kind": "leave-one-out", "label": "take"}}).rank(
            1
        )
        < 100
    )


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


CLIPS = labelled(subject=numbered(3), take=["1", "2"], clip=["1", "2"])
RECORDINGS = CLIPS["subject"] + "/" + CLIPS["take"]


@pytest.mark.parametrize(
    "protocol",
    [
        {"gallery": {"take": "1", "clip": "1"}},
        {"gallery": {"take": "1", "clip": "1"}, "probe": {"clip": "2"}, "train": {"clip": "1"}},
        {"gallery": {"take": "1"}, "across": "clip", "probe": {"clip": "2"}, "train": "gallery"},
        {"gallery": {"take": "1"}, "split": {"kind": "combinations", "label": "clip", "choose": 1}},
        {"gallery": {"take": "1"}, "split": {"kind": "leave-one-out", "label": "sequence"}},
    ],
)
def test_a_probes_recording_is_never_enrolled_or_learned_from(monkeypatch, protocol):
    monkeypatch.setattr(Collection, "inputs", RECORDINGS.to_numpy())
    log = spied(CLIPS.assign(recording=RECORDINGS), protocol)
    assert log
    for learned, gallery, probes in log:
        assert not set(probes["recording"]) & {*learned["recording"], *gallery["recording"]}


def test_the_rest_of_an_enrolled_or_fitted_recording_is_listed_as_left_out(monkeypatch):
    monkeypatch.setattr(Collection, "inputs", RECORDINGS.to_numpy())
    clips = collection(CLIPS)
    found = clips.evaluate(gallery={"take": "1", "clip": "1"})
    assert found.left_out == {ENROLLED_RECORDING: ["001/1/2", "002/1/2", "003/1/2"]}
    fitted = clips.fit(where={"subject": {"to": "002"}, "clip": "1"})
    found = clips.evaluate(gallery={"take": "1"}, matcher=fitted)
    assert found.left_out == {FITTED_ON: ["001/2/1", "001/2/2", "002/2/1", "002/2/2"]}
