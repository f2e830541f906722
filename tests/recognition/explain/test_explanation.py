"""Trials name what they met, and an explanation gives the same entries and distances."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.gait.cropping import UNKNOWN
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Gallery, Matcher
from gpu_topsig.recognition.scoring import evaluate
from tests.support.recognition_data import collection, labelled, numbered, plain_angles, signatures_of, stored

LABELS = labelled(subject=numbered(6), take=["1", "2", "3", "4"])
SIGNATURES = signatures_of(LABELS["subject"], noise=11)
ANGLES = pd.DataFrame(plain_angles(SIGNATURES, SIGNATURES), LABELS.index, LABELS.index)
TWO_TAKES = {"split": {"kind": "combinations", "label": "take", "choose": 2}}
PROBE = "001/nm-01/090"


def noisy(protocol=TWO_TAKES, **keywords):
    return evaluate(collection(LABELS, SIGNATURES), protocol, device="cpu", **keywords)


def distances_of(explanation):
    return {match.role: match.distance for match in explanation.matches}


def assert_replays(evaluation, count=2):
    misses = evaluation.misses()
    assert len(misses) >= 2
    for _, trial in misses.head(count).iterrows():
        explanation = evaluation.explain(trial)
        assert [match.name for match in explanation.matches] == [trial["predicted"], trial["truth"]]
        expected = {"winner": trial["winner_distance"], "truth": trial["distance"]}
        assert distances_of(explanation) == pytest.approx(expected, rel=1e-3)
        table = explanation.table()
        np.testing.assert_allclose(table.iloc[:-1].sum(), table.loc["distance"])


@pytest.fixture(scope="module")
def demo(demo_folder):
    return ts.open_store(demo_folder / "walks.zarr")


@pytest.fixture(scope="module")
def mislabelled(demo):
    """The demo's located signatures, with two people's last walks exchanged."""
    labels = demo.table()[["subject", "take"]].copy()
    labels.loc[["001/nm-04/090", "002/nm-04/090"], "subject"] = ["002", "001"]
    return Collection.from_arrays({"located": demo.dataset()["located"].values}, labels)


def test_trials_name_the_nearest_sequences_and_give_both_distances():
    trials = noisy({"gallery": {"take": ["1", "2"]}, "nearest": "neighbour"}).trials
    assert 0 < (trials["rank"] > 1).sum() < len(trials)
    for trial in trials.itertuples():
        enrolled = ANGLES.loc[trial.sequence, LABELS["take"] <= "2"]
        own = enrolled[LABELS["subject"] == trial.truth]
        assert (trial.winner, trial.true_match) == (enrolled.idxmin(), own.idxmin())
        assert (trial.winner_distance, trial.distance) == pytest.approx((enrolled.min(), own.min()), abs=0.01)


def test_a_template_is_named_as_a_mean_and_explained_by_its_members():
    evaluation = noisy({"gallery": {"take": ["2", "3", "4"]}})
    trial = evaluation.trials.iloc[0]
    assert trial["true_match"] == "mean of 001/2 and 2 more"
    assert trial["winner"] == f"mean of {trial['predicted']}/2 and 2 more"
    winner = evaluation.explain(trial).matches[0]
    members = (LABELS["subject"] == trial["predicted"]) & (LABELS["take"] > "1")
    assert list(winner.sequences) == ANGLES.loc["001/1", members].sort_values().index.tolist()
    assert winner.distance == pytest.approx(plain_angles(SIGNATURES[:1], [SIGNATURES[members].mean(axis=0)]).item())


@pytest.mark.parametrize("options", [{}, {"rank_1_only": True}])
def test_a_matcher_that_prunes_still_names_the_nearest_sequence(demo, options):
    enrolled = {"take": ["01", "02"], "subject": ["001", "002"]}
    probes = {"take": "03", "subject": ["001", "002"]}
    evaluation = demo.evaluate(gallery=enrolled, probe=probes, matcher="bottleneck", options=options)
    distances = demo.distances(probes, enrolled, matcher="bottleneck")
    assert evaluation.trials["winner"].tolist() == distances.idxmin(axis=1).tolist()
    assert evaluation.explain(distances.index[0]).matches[0].sequences == (distances.iloc[0].idxmin(),)


def test_misses_are_one_for_each_probe_and_worst_first():
    evaluation = noisy()
    misses = evaluation.misses()
    by_probe = evaluation.trials.groupby("sequence")["rank"]
    worst = by_probe.max()
    assert misses.set_index("sequence")["rank"].to_dict() == worst[worst > 1].to_dict()
    badness = list(zip(misses["rank"], misses["distance"] - misses["winner_distance"], strict=True))
    assert badness == sorted(badness, reverse=True)
    assert misses["missed"].sum() == (evaluation.trials["rank"] > 1).sum()
    assert set(misses["trials"]) == {3}
    assert evaluation.explain().probe == misses["sequence"].iloc[0]
    assert set(evaluation.misses(person="002")["person"]) == {"002"}


@pytest.mark.parametrize(
    ("keys", "matcher"),
    [
        ({}, "angle"),
        ({"nearest": "neighbour"}, "cosine"),
        ({"train": "others", "folds": 3}, "learned"),
        ({"train": "gallery"}, "learned"),
    ],
)
def test_an_explanation_has_its_own_trials_gallery_and_fitted_matcher(keys, matcher):
    assert_replays(noisy(TWO_TAKES | keys, matcher=matcher))


@pytest.mark.parametrize("matcher", ["located", "learned"])
def test_a_miss_is_located_on_the_body(mislabelled, matcher):
    evaluation = evaluate(mislabelled, {"gallery": {"take": ["01", "02"]}, "folds": 2}, matcher=matcher)
    assert_replays(evaluation, count=1)
    for match in evaluation.explain().matches:
        assert match.differences.shares.sum() == pytest.approx(match.distance, rel=1e-3)


def test_mirror_images_are_tried_as_in_the_trial(tmp_path):
    turned = SIGNATURES.copy()
    turned[1::2] = SIGNATURES[1::2][:, [1, 0, 2, 3, 6, 7, 4, 5]]
    evaluation = stored(tmp_path / "s.zarr", LABELS, turned, direction=UNKNOWN).evaluate(TWO_TAKES)
    assert_replays(evaluation)
    assert {evaluation.explain(row).matches[0].mirrored for row in range(0, 36, 5)} == {False, True}


def test_a_trial_is_named_by_its_probe_its_row_or_its_label():
    evaluation = noisy()
    trial = evaluation.misses().iloc[1]
    for explanation in map(evaluation.explain, (trial["sequence"], trial, trial.name)):
        assert (explanation.probe, explanation.rank) == (trial["sequence"], trial["rank"])
    hit = evaluation.explain(evaluation.trials.query("rank == 1").iloc[0])
    assert distances_of(hit)["winner"] < distances_of(hit)["runner-up"]
    with pytest.raises(InputError, match="no such trial of 'nobody'"):
        evaluation.explain("nobody")
    with pytest.raises(InputError, match="Name one trial"):
        evaluation.explain(evaluation.misses())
    with pytest.raises(InputError, match="No trial was missed"):
        evaluation.explain(rank=1)


def test_a_classifier_is_explained_by_its_scores_alone():
    class Means(Matcher):
        name = "means"

        def enrol(self, gallery, classes, nearest):
            means = [gallery["signature"][classes == number].mean(axis=0) for number in range(classes.max() + 1)]
            return Gallery(np.arange(len(means)), means)

        def score(self, gallery, probes):
            return plain_angles(probes["signature"], gallery.model)

    evaluation = noisy({"gallery": {"take": ["1", "2"]}}, matcher=Means)
    trial = evaluation.misses().iloc[0]
    assert (trial["winner"], trial["true_match"]) == ("", "")
    assert evaluation.explain().table().loc["distance"].tolist() == [trial["winner_distance"], trial["distance"]]
    copied = pickle.loads(pickle.dumps(evaluation))  # though its matcher's class could not be pickled
    pd.testing.assert_frame_equal(copied.misses(), evaluation.misses())
    with pytest.raises(InputError, match="Run `evaluate` again"):
        copied.explain()


def test_a_trial_whose_arrays_have_changed_is_refused():
    signatures = SIGNATURES.copy()
    evaluation = evaluate(collection(LABELS, signatures), TWO_TAKES)
    signatures[:] = signatures_of(LABELS["subject"], seed=1)
    with pytest.raises(InputError, match="the store has changed since"):
        evaluation.explain()


@pytest.mark.parametrize("keywords", [{}, {"where": {"take": "02"}}, {"templates": "subject"}, {"matcher": "angle"}])
def test_a_querys_match_is_explained_with_the_querys_numbers(demo, keywords):
    found = demo.query(PROBE, k=16, **keywords)
    explanation = demo.explain(PROBE, **keywords)
    nearest = found.drop_duplicates("subject").head(2)
    assert [match.name for match in explanation.matches] == nearest["subject"].tolist()
    np.testing.assert_allclose(explanation.table().iloc[:-1].T, nearest.filter(like="share_"), atol=1e-5)


def test_a_query_that_misses_shows_the_truth():
    others = ANGLES.mask(np.eye(len(LABELS), dtype=bool))
    probe = next(id for id in LABELS.index if others.loc[id].idxmin()[:3] != id[:3])
    explanation = collection(LABELS, SIGNATURES).explain(probe)
    winner, truth = explanation.matches
    own = others.loc[probe, LABELS["subject"] == probe[:3]]
    assert (winner.sequences, truth.sequences) == ((others.loc[probe].idxmin(),), (own.idxmin(),))
    assert "wrongly" in explanation.title()


def test_new_input_and_a_matcher_of_ones_own(demo, demo_folder):
    class Manhattan(DistanceMatcher):
        name = "manhattan"

        def distances(self, first, second):
            return np.abs(first["signature"][:, None] - second["signature"]).sum(axis=(2, 3, 4))

    new = demo.explain(demo_folder / "walks" / PROBE)
    assert (new.truth, new.matches[0].sequences, new.matches[0].distance) == ("", (PROBE,), 0)
    first, second = demo.dataset()["signature"].values[:2]
    table = demo.explain(PROBE, "001/nm-02/090", matcher=Manhattan).table()
    assert table.to_dict() == {"other": {"distance": np.abs(first - second).sum()}}
    with pytest.raises(InputError, match="2 sequences"):
        demo.explain([PROBE, "001/nm-02/090"])


def test_frames_are_read_only_if_asked_for_and_unchanged(walks, client, tmp_path):
    source = shutil.copytree(walks, tmp_path / "walks")
    ts.run(source, tmp_path / "s.zarr", client=client, progress=False, height=48)
    store = ts.open_store(tmp_path / "s.zarr")
    evaluation = store.evaluate(gallery={"take": "02"})
    assert store.explain(PROBE).frames == {}
    frames = evaluation.explain(PROBE, frames=True).frames
    assert len(frames) == 3
    np.testing.assert_array_equal(frames[PROBE], ts.align(ts.read(source / PROBE), height=48))
    for row in store.compare(["located", "gei"], gallery={"take": "02"}).evaluations.values():
        np.testing.assert_array_equal(row.explain(PROBE, frames=True).frames[PROBE], frames[PROBE])

    picture = sorted((source / PROBE).iterdir())[5]
    Image.open(picture).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(picture)
    with pytest.raises(InputError, match=f"frames of {PROBE} in .* have changed"):
        store.explain(PROBE, frames=True)
    shutil.rmtree(source)
    with pytest.raises(InputError, match=f"frames of {PROBE} are no longer in"):
        store.explain(PROBE, frames=True)
    assert store.explain(PROBE).matches[0].differences is not None
    with pytest.raises(InputError, match="knows where its frames are"):
        replace(evaluation, replay=replace(evaluation.replay, frame_reader=None)).explain(PROBE, frames=True)
