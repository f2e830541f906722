import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluate.protocols import load_protocol, named_protocols
from gpu_topsig.recognition.scoring import evaluate
from tests.support.evaluating import ACTIONS, WALKS, casia_b, spied
from tests.support.recognition_data import collection, labelled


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


def test_ou_isir_enrols_other_clothes_after_the_first_26_people():
    labels = labelled(subject=[str(3 * number) for number in range(1, 31)], clothes=list("2349ABCX"))
    [(_, gallery, probes)] = spied(labels, load_protocol("ou-isir-b", train="gallery"))
    assert gallery.groupby("subject")["clothes"].sum()[["78", "81"]].tolist() == ["234", "9AB"]
    assert probes.groupby("subject")["clothes"].sum()[["78", "81"]].tolist() == ["9A", "CX"]


def test_msr_action3d_enrols_the_odd_subjects():
    labels = labelled(subject=[f"{number:02}" for number in range(1, 11)], action=["01", "02"])
    [(_, gallery, probes)] = spied(labels, load_protocol("msr-action3d"))
    assert sorted({int(subject) for subject in gallery["subject"]}) == [1, 3, 5, 7, 9]
    assert sorted({int(subject) for subject in probes["subject"]}) == [2, 4, 6, 8, 10]


def test_casia_a_leaves_out_each_take_and_reports_by_view():
    labels = labelled(subject=["fyc", "hy"], view=["00", "45", "90"], take=list("1234"))
    log = spied(labels, load_protocol("casia-a", train="gallery"))
    assert [(set(probes["take"]), gallery["take"].nunique()) for _, gallery, probes in log] == [
        ({take}, 3) for take in "1234" for _view in range(3)
    ]
    assert evaluate(collection(labels), "casia-a").trials["view"].value_counts().tolist() == [8, 8, 8]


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
        ("galery = {}", "no key 'galery'. Did you mean 'gallery'"),
        ("target =\xa0'subject'", r"The line is .target =\\xa0"),
        ("person = 'subjcet'\n[gallery]\ntake = '01'", "No sequence has the label 'subjcet'"),
        ("target = 3", "target cannot be 3"),
        ("nearest = 'mean'", "template or neighbour"),
        ("", "both enrolled and a probe"),
        ("measures = ['rank_0']", "no measure 'rank_0'"),
        ("unenrolled = 'drop'", "one of leave-out, miss"),
        ("[split]\nkind = 'listed'\nsets = ['a']", "needs sets"),
        ("[split]\nkind = 'listed'\nsets.a.probes.take = '01'", "Did you mean 'probe'"),
        ("gallery = 'nm'", "A filter maps"),
        ("[gallery]\ntake = {below = 3}", "cannot use 'below'"),
        ("[gallery]\ntake = {first = 'x'}", "count values"),
        ("[split]\nkind = 'folds'", "kind is one of"),
        ("[split]\nkind = 'random'\nrepeat = 2", "Did you mean 'repeats'"),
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
