"""The plots of an evaluation, and the page that holds them."""

import base64
from dataclasses import replace
from html.parser import HTMLParser

import fsspec
import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

from gpu_topsig import plots
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.scoring import evaluate
from tests.support.pictures import AWKWARD_LABELS, drawn_texts, new_axes, svg_texts

pytestmark = pytest.mark.filterwarnings("error")


def evaluated(subjects, protocol="casia-c", conditions=("fn", "fb"), views=("090",), takes=("00", "01", "02", "03")):
    """Noisy signatures, so that some probes are missed."""
    rng = np.random.default_rng(0)
    names = ["subject", "condition", "take", "view"]
    labels = pd.MultiIndex.from_product([subjects, conditions, takes, views], names=names).to_frame(index=False)
    labels.index = labels.agg("/".join, axis=1)
    means = rng.uniform(9, 10.5, (len(subjects), 8, 2, 48))[pd.factorize(labels["subject"])[0]]
    return evaluate(Collection.from_arrays({"signature": rng.poisson(means)}, labels), protocol, device="cpu")


@pytest.fixture(scope="module")
def evaluation():
    return evaluated([*AWKWARD_LABELS, "步态"], conditions=("fn", "_$a$ <i>"))


@pytest.fixture(scope="module")
def across_views():
    takes = "01", "02", "05"
    return evaluated(["075", "076", "077"], "casia-b-cross-view", ["nm"], ["000", "018", "090"], takes)


class Page(HTMLParser):
    def __init__(self, evaluation, folder):
        super().__init__()
        self.tags, self.links, self.texts, self.pictures = set(), [], [], {}
        plots.write_report(evaluation, folder / "new" / "report.html")
        self.feed((folder / "new" / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            self.pictures[attributes["alt"]] = svg_texts(base64.b64decode(attributes["src"].partition(",")[2]))

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_cmc_has_a_curve_for_each_group(evaluation):
    _, ax = plots.cmc(evaluation, ranks=3, ax=new_axes())
    for line, (condition, trials) in zip(ax.lines, evaluation.trials.groupby("condition"), strict=True):
        rates = [100 * (trials["rank"] <= k).mean() for k in (1, 2, 3)]
        assert line.get_xydata() == pytest.approx(np.column_stack([(1, 2, 3), rates]))
        assert f"{condition}: {rates[0]:.1f}%" in drawn_texts(ax)
        assert ax.get_ylim()[0] < rates[0] < 100


def test_several_evaluations_get_a_curve_each_of_the_chosen_trials(evaluation):
    _, ax = plots.cmc({"one": evaluation, "two": evaluation}, condition="fn", ax=new_axes())
    assert [line.get_ydata()[0] for line in ax.lines] == pytest.approx([evaluation.rank(condition="fn")] * 2)


def test_roc_marks_the_equal_error_rate_and_keeps_zero_in_sight(evaluation):
    _, ax = plots.roc(evaluation, condition="fn", ax=new_axes())
    (curve, dot), rate = ax.lines, evaluation.eer(condition="fn")
    assert dot.get_xydata()[0] == pytest.approx([rate, 100 - rate])
    assert curve.get_xydata()[[0, -1]].tolist() == [[ax.get_xlim()[0], 0], [100, 100]]
    assert ax.get_xlim()[0] < evaluation.roc(condition="fn").query("false_accept > 0")["false_accept"].min()


def test_threshold_curves_are_the_papers(evaluation):
    genuine = evaluation.trials["distance"].to_numpy()
    hardest = np.sort(evaluation.impostors["distance"])[: len(genuine)]
    for line, values in zip(plots.thresholds(evaluation, ax=new_axes())[1].lines, (genuine, hardest), strict=True):
        assert line.get_ydata() == pytest.approx([100 * (values <= limit).mean() for limit in line.get_xdata()])


def test_confusion_is_scikit_learns_with_the_truth_in_rows():
    evaluation = evaluated(AWKWARD_LABELS)
    _, ax = plots.confusion(evaluation, ax=new_axes())
    expected = confusion_matrix(evaluation.trials["truth"], evaluation.trials["predicted"], normalize="true")
    np.testing.assert_allclose(ax.collections[0].get_array(), 100 * expected)
    assert [label.get_text() for label in ax.get_yticklabels()] == sorted(AWKWARD_LABELS)
    assert set(AWKWARD_LABELS) <= drawn_texts(ax)


def test_of_many_classes_the_most_confused_are_shown():
    evaluation = evaluated([f"{number:03}" for number in range(60)])
    _, ax = plots.confusion(evaluation, classes=20, ax=new_axes())
    cells, shown = ax.collections[0].get_array(), [label.get_text() for label in ax.get_yticklabels()]
    mistakes = evaluation.trials.query("truth != predicted").groupby(["truth", "predicted"]).size()
    assert cells.shape == (20, 21)
    np.testing.assert_allclose(cells.sum(axis=1), 100)
    assert set(mistakes.idxmax()) <= set(shown)
    assert "20 of 60" in ax.get_title()


def test_views_leave_the_diagonal_empty(across_views, evaluation):
    cells = plots.views(across_views, ax=new_axes())[1].collections[0].get_array()
    np.testing.assert_array_equal(cells.mask, np.eye(3))
    assert cells.mean() == pytest.approx(across_views.rank())
    with pytest.raises(InputError, match="does not cross views"):
        plots.views(evaluation)


def test_the_report_stands_alone_and_labels_stay_text(evaluation, tmp_path):
    markup = "<script>alert(1)</script> & {{ 7 * 7 }}"
    fields = dict.fromkeys(["protocol", "description", "matcher", "configuration"], markup)
    page = Page(replace(evaluation, **fields, notes=(markup,), left_out={markup: [markup]}, short=["a/b"]), tmp_path)
    assert not page.tags & {"script", "b", "i", "link"}
    assert all(link.startswith("data:image/svg+xml") for link in page.links)
    assert page.texts.count(markup) == 6
    assert {"_$a$ <i>", "a/b", f"{evaluation.rank():.1f}%", f"{evaluation.eer():.1f}%"} <= set(page.texts)
    assert list(page.pictures) == ["Cumulative match", "ROC", "Thresholds", "Confusion"]
    assert {*AWKWARD_LABELS, "步态"} <= page.pictures["Confusion"]


def test_a_report_of_a_grid_across_views(across_views, tmp_path):
    grid = {str(n): replace(across_views, parameters=across_views.parameters | {"windows": n}) for n in (777, 888)}
    page = Page(replace(across_views, configurations=grid), tmp_path)
    assert {"Every configuration", "windows", "777", "888"} <= set(page.texts)
    assert "018" in page.pictures["Across views"]


def test_a_report_has_no_curve_that_the_scores_cannot_give(evaluation, tmp_path):
    pruned = Page(replace(evaluation, exact_ranks=1), tmp_path)
    assert list(pruned.pictures) == ["Confusion"]
    assert "EER" not in pruned.texts
    alone = Page(evaluated(["001"]), tmp_path)
    assert "ROC" not in alone.pictures
    assert "No trial missed rank 1." in alone.texts
    assert not any("nan" in text for text in alone.texts)


def test_a_report_is_the_same_at_a_url_and_under_the_users_style(evaluation, tmp_path):
    plots.write_report(replace(evaluation, exact_ranks=1), tmp_path / "report.html")
    with matplotlib.rc_context({"text.color": "white", "text.usetex": True}):
        plots.write_report(replace(evaluation, exact_ranks=1), "memory://reports/report.html")
    assert fsspec.filesystem("memory").cat("reports/report.html") == (tmp_path / "report.html").read_bytes()


def test_a_place_that_cannot_be_written_is_named(evaluation, tmp_path):
    with pytest.raises(InputError, match=tmp_path.name):
        plots.write_report(replace(evaluation, exact_ranks=1), tmp_path)
