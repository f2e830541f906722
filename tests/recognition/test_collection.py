"""Arrays in memory answer as a store of them does, with the same options."""

import inspect

import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, signatures_of, stored

SIGNATURES = signatures_of(WALKS["subject"], noise=12)
CALLS = ["query", "load", "distances", "explain", "fit", "evaluate", "features", "map", "mistakes"]


@pytest.mark.parametrize("name", CALLS)
def test_a_store_shows_the_same_signature_and_help_and_the_choice_of_configuration(name):
    ours, theirs = getattr(ts.SignatureStore, name), getattr(ts.Collection, name)
    *shared, last = inspect.signature(ours).parameters.values()
    assert (shared, str(last)) == (list(inspect.signature(theirs).parameters.values()), "**choice: 'Any'")
    added = "\n**choice\n    Parameters that choose a configuration."
    assert inspect.getdoc(ours).split(added + "\n\nReturns") == inspect.getdoc(theirs).split("\n\nReturns")


def test_it_answers_as_the_store_does(tmp_path):
    store, arrays = stored(tmp_path / "s.zarr", WALKS, SIGNATURES), collection(WALKS, SIGNATURES)
    questions = [
        lambda one: one.evaluate(short="drop", device="cpu", **FIRST_TWO).trials,
        lambda one: one.load({"take": "01"}, device="cpu").query("001/02"),
        lambda one: one.explain("001/02", where={"take": "01"}).table(),
    ]
    for ask in questions:
        pd.testing.assert_frame_equal(ask(arrays), ask(store))


def test_it_writes_a_report_but_has_no_frames_to_show(tmp_path):
    arrays = collection(WALKS, SIGNATURES)
    with pytest.raises(InputError, match="Only a store knows where its frames are"):
        arrays.evaluate(report=tmp_path / "page.html", report_frames=True, **FIRST_TWO)
    with pytest.raises(InputError, match="Only a store knows where its frames are"):
        arrays.explain("001/02", frames=True)
    found = arrays.evaluate(report=tmp_path / "page.html", **FIRST_TWO)
    assert found.title() in (tmp_path / "page.html").read_text("utf-8")
