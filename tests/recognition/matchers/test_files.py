import json
import pickle

import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.evaluate.selection import FITTED_ON
from gpu_topsig.recognition.matchers.files import HEADER
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_saved_matcher_answers_queries_and_knows_its_configuration(with_bags, tmp_path, device):
    fitted = with_bags.fit(where={"subject": {"from": 3}}, windows=4)
    fitted.save(tmp_path / "matcher")
    found = with_bags.query("001/bag/01", k=3, matcher=tmp_path / "matcher", device=device)
    assert found["subject"].tolist() == ["001"] * 3
    expected = with_bags.distances("001/bag/01", found["sequence"], matcher=fitted, device="cpu")
    np.testing.assert_allclose(found["distance"], expected.iloc[0], atol=1e-5)
    with pytest.raises(InputError, match="fitted with windows=4, and this configuration has windows=2"):
        with_bags.query("001/bag/01", matcher=fitted, windows=2)
    with pytest.warns(UserWarning, match="was fitted on '003/bag/01'"):
        with_bags.query("003/bag/01", matcher=fitted)


def test_what_a_matcher_was_fitted_on_is_never_a_probe(with_bags):
    fitted = with_bags.fit(where={"subject": {"from": 3}}, windows=4)
    found = with_bags.evaluate(matcher=fitted, gallery={"condition": "nm"})
    assert set(found.trials["truth"]) == {"001", "002"}
    assert len(found.left_out["probes that the matcher was fitted on"]) == 20


def test_files_that_are_not_matchers_are_refused(with_bags, tmp_path):
    fitted = with_bags.fit(windows=4)
    (tmp_path / "pickle").write_bytes(pickle.dumps({"axes": 1}))
    (tmp_path / "empty").touch()
    np.savez(tmp_path / "objects.npz", gpu_topsig_matcher=np.array([{}], object))
    fitted.state["axes"] = fitted.state["axes"][:, 1:]
    fitted.save(tmp_path / "damaged")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"is not a matcher|is damaged"):
            with_bags.distances(matcher=path, windows=4)


def test_a_matcher_that_was_saved_before_its_kind_changed_must_be_fitted_again(with_bags, tmp_path, monkeypatch):
    fitted = with_bags.fit(windows=4)
    fitted.save(tmp_path / "matcher")
    monkeypatch.setattr(type(fitted), "version", 100)
    with pytest.raises(InputError, match="has changed since this was saved, so fit it again"):
        with_bags.distances(matcher=tmp_path / "matcher", windows=4)


def test_a_matcher_of_format_1_opens_and_knows_its_training_data_by_id(tmp_path):
    walks = collection(WALKS)
    walks.fit(where={"subject": {"to": "002"}}).save(tmp_path / "matcher.npz")
    arrays = dict(np.load(tmp_path / "matcher.npz"))
    header = json.loads(arrays[HEADER].tobytes()) | {"format_version": 1}
    del header["fitted_hashes"], header["matcher_version"]
    np.savez(tmp_path / "old.npz", **arrays | {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)})
    found = walks.evaluate(matcher=tmp_path / "old.npz", **FIRST_TWO)
    assert found.left_out == {FITTED_ON: ["001/03", "001/04", "002/03", "002/04"]}
