import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.gait.matchers.signatures import Angle
from gpu_topsig.geometry.walkers import write_walks
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluate.selection import ENROLLED_DUPLICATE, ENROLLED_RECORDING, FITTED_ON
from gpu_topsig.recognition.scoring import evaluate
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, signatures_of


def sweep(source, client, name="walks.zarr"):
    destination = source.with_name(name)
    ts.run(source, destination, client=client, progress=False, height=32, pattern="casia-b")
    return ts.open_store(destination)


def test_a_copy_of_an_enrolled_walk_is_no_recognition(walks, client, tmp_path):
    data = shutil.copytree(walks, tmp_path / "walks")
    shutil.copytree(data / "001/nm-01", data / "001/nm-03")
    shutil.copytree(data / "002/nm-01", data / "002/nm-03")
    for frame in list((data / "002/nm-03/090").iterdir()):  # other names give the files another hash
        frame.rename(frame.with_name(f"copy-{frame.name}"))
    store = sweep(data, client)
    found = store.evaluate(gallery={"take": "01"})
    assert found.left_out == {ENROLLED_DUPLICATE: ["001/nm-03/090", "002/nm-03/090"]}
    assert found.trials["sequence"].tolist() == ["001/nm-02/090", "002/nm-02/090", "003/nm-02/090"]
    assert "4 sequences are each identical to another, as '001/nm-01/090' is to '001/nm-03/090'." in found.notes
    with pytest.raises(InputError, match="enrol an identical input: 2"):
        store.evaluate(gallery={"take": "01"}, probe={"take": "03"})


class Watchful(Angle):
    """It fails if it is asked about anything that it has seen."""

    learns = True

    def fit(self, training, classes):
        self.learned = {row.tobytes() for row in training["vectors"]}

    def enrol(self, gallery, classes, nearest):
        self.enrolled = {row.tobytes() for row in gallery["vectors"]}
        return super().enrol(gallery, classes, nearest)

    def score(self, gallery, probes):
        assert not {row.tobytes() for row in probes["vectors"]} & (self.learned | self.enrolled)
        return super().score(gallery, probes)


@given(
    copies=st.lists(st.tuples(st.integers(0, 31), st.integers(0, 31)), max_size=5),
    train=st.sampled_from(["others", "gallery", {"take": ["01", "02", "03"]}]),
)
def test_no_duplicate_of_a_probe_is_enrolled_or_learned_from(copies, train):
    counts = signatures_of(WALKS["subject"])
    for source, destination in copies:
        counts[destination] = counts[source]
    found = evaluate(collection(WALKS, counts), FIRST_TWO | {"probe": {"take": "04"}, "train": train}, matcher=Watchful)
    enrolled = {row.tobytes() for row in counts[WALKS["take"] < "03"]}
    unseen = [id for id, row in zip(WALKS.index, counts, strict=True) if row.tobytes() not in enrolled]
    assert sorted(found.trials["sequence"]) == [id for id in unseen if id.endswith("04")]


def test_a_duplicate_is_scored_in_the_splits_that_do_not_enrol_its_copy():
    counts = signatures_of(WALKS["subject"])
    counts[1] = counts[0]
    protocol = {"split": {"kind": "combinations", "label": "take", "choose": 1}}
    trials = evaluate(collection(WALKS, counts), protocol, matcher="angle").trials
    assert trials.loc[trials["sequence"] == "001/02", "split"].tolist() == [2, 3]


def test_a_saved_matcher_knows_its_files_under_other_ids(walks, client, tmp_path):
    data = shutil.copytree(walks, tmp_path / "walks")
    sweep(data, client).fit(where={"subject": ["001", "002"]}).save(tmp_path / "matcher.npz")
    (data / "001").rename(data / "007")
    write_walks(tmp_path / "others", people=1, takes=2, frames=26, seed=5)
    (tmp_path / "others/001").rename(data / "001")
    store = sweep(data, client, "later.zarr")
    found = store.evaluate(gallery={"take": "01"}, matcher=tmp_path / "matcher.npz")
    assert found.left_out == {FITTED_ON: ["002/nm-02/090", "007/nm-02/090"]}
    for probe in ("007/nm-01/090", data / "007/nm-01/090"):
        with pytest.warns(UserWarning, match="was fitted on .*007"):
            store.query(probe, matcher=tmp_path / "matcher.npz")
    with warnings.catch_warnings(action="error", category=UserWarning):
        store.query("001/nm-01/090", matcher=tmp_path / "matcher.npz")


def test_the_sequences_of_one_input_are_not_each_others_duplicates():
    fingerprints = np.array([[0, 77]] * 4 + [[0, 99]] * 2, np.uint64)
    ids = ["a#1", "a#2", "copy#1", "copy#2", "b#1", "b#2"]
    labels = pd.DataFrame({"action": ["sit", "sit"] * 3}, ids)
    arrays = {"signature": np.ones((6, 4, 4), int), "fingerprint": fingerprints}
    protocol = {"target": "action", "gallery": {"sequence": "a#1"}}
    found = evaluate(Collection.from_arrays(arrays, labels, "volume"), protocol, matcher="angle")
    assert found.left_out == {ENROLLED_DUPLICATE: ["copy#1"], ENROLLED_RECORDING: ["a#2", "copy#2"]}
