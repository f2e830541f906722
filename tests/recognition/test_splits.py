from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluate.protocols import load_protocol
from tests.support.evaluating import ACTIONS, spied
from tests.support.recognition_data import labelled


def test_weizmann_draws_a_and_b_of_each_action_whatever_the_stores_order():
    protocol = load_protocol("weizmann", split=dict(load_protocol("weizmann").split, repeats=2))
    log = spied(ACTIONS, protocol)
    backwards = spied(ACTIONS[::-1], protocol)
    sizes = [(set(gallery["action"].value_counts()), len(probes)) for _, gallery, probes in log[::2]]
    assert sizes == [({a}, 7 * (8 - a)) for a in range(1, 8)]
    assert [set(entry[2].index) for entry in log] == [set(entry[2].index) for entry in backwards]
    assert set(log[0][1].index) != set(log[1][1].index)


def test_random_splits_keep_a_recordings_movements_together(monkeypatch):
    labels = labelled(action=["fore", "back"], recording=list("abcd"), stroke=list("123"))
    monkeypatch.setattr(Collection, "inputs", labels["recording"].to_numpy())
    protocol = {"target": "action", "split": {"kind": "random", "probes": 1, "repeats": 9}}
    for _, gallery, probes in spied(labels, protocol):
        assert len(probes) == 6
        assert not set(gallery["recording"]) & set(probes["recording"])
