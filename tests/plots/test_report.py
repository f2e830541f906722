"""The page that holds an evaluation."""

import base64
from dataclasses import replace
from html.parser import HTMLParser

import fsspec
import matplotlib
import pytest

from gpu_topsig import plots
from gpu_topsig.errors import InputError
from gpu_topsig.plots.report import misses_to_draw
from tests.plots.evaluations import evaluated
from tests.support.pictures import AWKWARD_LABELS, svg_texts

pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    def __init__(self, evaluation, folder, **options):
        super().__init__()
        self.tags = set()
        self.links = []
        self.texts = []
        self.pictures = {}
        plots.write_report(evaluation, folder / "new" / "report.html", **options)
        self.content = (folder / "new" / "report.html").read_bytes()
        self.feed(self.content.decode())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            self.pictures[attributes["alt"]] = svg_texts(base64.b64decode(attributes["src"].partition(",")[2]))

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def pruned(evaluation):
    """It has no curves, and so is quick to draw."""
    return replace(evaluation, exact_ranks=1, short=["a/b"], short_means="under one swing")


@pytest.fixture(scope="module")
def plain_page(pruned, tmp_path_factory):
    return Page(pruned, tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def page_with_misses(pruned, tmp_path_factory):
    return Page(pruned, tmp_path_factory.mktemp("misses"), misses=2)


def test_the_report_stands_alone_and_labels_stay_text(evaluation, tmp_path):
    markup = "<script>alert(1)</script> & {{ 7 * 7 }}"
    fields = dict.fromkeys(["protocol", "description", "matcher", "configuration"], markup)
    page = Page(replace(evaluation, **fields, notes=(markup,), left_out={markup: [markup]}, short=["a/b"]), tmp_path)
    assert not page.tags & {"script", "b", "i", "link"}
    assert all(link.startswith("data:image/svg+xml") for link in page.links)
    assert page.texts.count(markup) == 6
    assert {"_$a$ <i>", "a/b", f"{evaluation.rank():.1f}%", f"{evaluation.eer():.1f}%"} <= set(page.texts)
    assert list(page.pictures) == ["Open set", "Cumulative match", "ROC", "Thresholds", "Confusion"]
    assert {*AWKWARD_LABELS, "步态"} <= page.pictures["Confusion"]


def test_the_worst_misses_are_drawn_with_their_labels_as_text(pruned, page_with_misses):
    worst = pruned.explain().title()
    assert list(page_with_misses.pictures)[:2] == ["Confusion", worst]
    assert len(page_with_misses.pictures) == 3
    assert worst in page_with_misses.pictures[worst]
    assert not page_with_misses.tags & {"script", "b", "i"}


def test_a_miss_that_cannot_be_set_up_again_is_noted(pruned, tmp_path):
    copied = Page(replace(pruned, replay=None), tmp_path, misses=1)
    assert any("cannot be drawn" in text for text in copied.texts)


def test_nobody_is_drawn_unless_asked(pruned, plain_page, tmp_path):
    assert len(pruned.misses())
    assert list(plain_page.pictures) == ["Confusion"]
    assert list(Page(pruned, tmp_path, misses=0).pictures) == ["Confusion"]
    assert misses_to_draw(0, frames=True) == 0


def test_a_report_of_a_grid_across_views(across_views, tmp_path):
    grid = {str(n): replace(across_views, parameters=across_views.parameters | {"windows": n}) for n in (777, 888)}
    page = Page(replace(across_views, configurations=grid), tmp_path)
    assert {"Every configuration", "windows", "777", "888"} <= set(page.texts)
    assert "018" in page.pictures["Across views"]


def test_a_report_has_no_curve_that_the_scores_cannot_give(plain_page, tmp_path):
    assert list(plain_page.pictures) == ["Confusion"]
    assert "EER" not in plain_page.texts
    alone = Page(evaluated(["001"]), tmp_path)
    assert "ROC" not in alone.pictures
    assert "No trial missed rank 1." in alone.texts
    assert not any("nan" in text for text in alone.texts)


def test_a_report_is_the_same_at_a_url_and_under_the_users_style(pruned, page_with_misses):
    with matplotlib.rc_context({"text.color": "white", "text.usetex": True}):
        plots.write_report(pruned, "memory://reports/report.html", misses=2)
    assert fsspec.filesystem("memory").cat("reports/report.html") == page_with_misses.content


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(InputError, match=tmp_path.name):
        plots.write_report(replace(evaluated(["001"]), exact_ranks=1), tmp_path)


def test_a_name_that_promises_another_format_is_refused(evaluation, tmp_path):
    with pytest.raises(InputError, match=r"end its name in \.html, not \.pdf"):
        plots.write_report(evaluation, tmp_path / "a.pdf")
    assert list(tmp_path.iterdir()) == []


def test_short_sequences_are_described_in_the_methods_words(plain_page):
    assert "Under one swing, and kept (1)" in plain_page.texts
