from gpu_topsig.recognition.scoring import evaluate
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, signatures_of, stored


def test_results_show_labels_as_text():
    found = evaluate(collection(WALKS.assign(condition="<b>")), FIRST_TWO)
    assert "&lt;b&gt;" in found._repr_html_()
    assert "<b>" not in found._repr_html_()


def test_a_store_shows_itself_in_a_notebook(tmp_path):
    store = stored(tmp_path / "s.zarr", WALKS.rename(columns={"take": "<b>"}), signatures_of(WALKS["subject"]))
    assert "&lt;b&gt; (4 values)" in store._repr_html_()
    assert "windows=4" in store._repr_html_()
