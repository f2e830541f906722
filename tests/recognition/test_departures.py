"""A protocol's name is shown as it is only if the result followed it."""

import pytest

import gpu_topsig as ts
from gpu_topsig.recognition.evaluate.protocols import load_protocol
from tests.support.recognition_data import labelled, numbered, signatures_of, stored

LABELS = labelled(subject=numbered(4), condition=["fn", "fb"], take=numbered(4, 2))
TWO = {"subject": ["001", "002"]}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("departures") / "s.zarr", LABELS, signatures_of(LABELS["subject"]))


@pytest.mark.parametrize(
    ("options", "departure"),
    [
        ({"select": TWO}, "select subject=001,002"),
        ({"select": {"subject": {"except": "001", "to": "003"}}}, "select subject!=001 subject to 003"),
        ({"gallery": {"condition": "fb"}}, "gallery condition=fb"),
        ({"probe": {"condition": "fb"}}, "probe condition=fb"),
        ({"nearest": "neighbour"}, "nearest neighbour"),
        ({"target": "condition"}, "target condition"),
        ({"train": "gallery"}, "train gallery"),
    ],
)
def test_each_option_that_changes_a_protocol_is_named(store, options, departure):
    for found in [store.evaluate("casia-c", **options), store.compare(["angle"], "casia-c", **options)["angle"]]:
        assert (found.protocol, found.departures) == ("casia-c (modified)", (departure,))


@pytest.mark.parametrize(
    "options",
    [{}, {"select": {"take": numbered(4, 2)}}, {"gallery": {"condition": {"in": ["fn"]}}}, {"train": "others"}],
)
def test_an_option_that_changes_nothing_is_no_departure(store, options):
    assert store.evaluate("casia-c", target="subject", **options).protocol == "casia-c"
    assert store.compare(["angle"], "casia-c", **options).protocol == "casia-c"


def test_a_protocol_without_a_name_has_nothing_to_depart_from(store):
    assert store.evaluate(gallery={"take": "01"}, select=TWO).title().startswith("filter: ")


def test_other_ways_to_change_a_protocol(store):
    own = {"name": "ours", "split": {"kind": "leave-one-out", "label": "take"}}
    assert store.evaluate(own).protocol == "ours"
    assert store.evaluate(own, group="condition").departures == ("split kind=leave-one-out label=condition",)
    assert store.evaluate(own).restrict(person="001").departures == ("only trials of person=001",)
    assert store.evaluate(own | {"parameters": {"windows": 9}}, windows=4).departures == ("windows=4",)
    assert store.evaluate(own | {"name": "casia-c"}).protocol == "casia-c (modified)"
    assert store.evaluate(load_protocol("casia-c", folds=3)).departures == ("folds 3",)


def test_dropping_short_sequences_is_a_departure(demo_folder, monkeypatch):
    store = ts.open_store(demo_folder / "walks.zarr")
    own = {"name": "ours", "gallery": {"take": "01"}}
    monkeypatch.setattr(ts.Collection, "short", property(lambda self: self.ids == "001/nm-02/090", lambda *_: None))
    assert store.evaluate(own).protocol == "ours"
    assert store.evaluate(own, short="drop").departures == ("short drop",)
    assert store.compare(["angle"], own, short="drop").protocol == "ours (modified)"


def test_every_output_says_so(store, tmp_path):
    found = store.evaluate("casia-c", select=TWO, report=tmp_path / "report.html")
    both = store.compare(["angle", "cosine"], "casia-c", select=TWO)
    texts = [repr(found), found._repr_html_(), str(found.to_dict()), (tmp_path / "report.html").read_text("utf-8")]
    texts += [repr(both), both._repr_html_(), str(both.to_dict()), both.to_latex(), both.to_markdown()]
    for text in texts:
        assert "casia-c (modified)" in text
        assert "select subject=001,002" in text
    assert "casia-c was modified" in both.to_latex(caption="Ours.")
