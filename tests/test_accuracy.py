"""The parts of the accuracy page that could misreport a result."""

import re

import pandas as pd
import pytest

from benchmarks.accuracy import HERE, PUBLISHED, Entrant, compare, published_signatures, rates, sweep, verdict
from gpu_topsig.recognition.scoring import evaluate

SHOWN = pd.DataFrame(
    [[100, 70, 90], [98, 80, 85], [100, 82.5, 89]],
    [Entrant("angle", "legs"), Entrant("learned"), Entrant("gei")],
    ["normal", "bag", "coat"],
)


def test_the_table_marks_each_columns_best_and_every_tie():
    assert rates(SHOWN, {"The paper": [1, 2]}).splitlines()[2:] == [
        "| `angle`, legs | **100.0** | 70.0 | **90.0** |",
        "| `learned` | 98.0 | 80.0 | 85.0 |",
        "| `gei` | **100.0** | **82.5** | 89.0 |",
        "| The paper | 1.0 | 2.0 |  |",
    ]


def test_the_verdict_says_where_signatures_lose():
    assert verdict(SHOWN).endswith("is behind in bag (-2.5); level in normal; ahead in coat (+1.0).")


def test_the_page_says_what_its_template_does():
    """An edit of the page alone would be lost when it is next written."""
    page = (HERE.parent / "docs/accuracy.md").read_text("utf-8")
    prose = re.split(r"\$\w+", (HERE / "accuracy.template").read_text("utf-8"))
    assert [part for part in prose if part not in page] == []


def test_each_entrant_is_scored_on_its_own_part(walks, tmp_path):
    entrants = [Entrant("angle"), Entrant("angle", "legs"), Entrant("gei"), Entrant("gei", "legs")]
    found = compare(sweep(walks, tmp_path), {"gallery": {"take": "01"}}, entrants)
    assert [one.matcher for one in found.values()] == [entrant.matcher for entrant in entrants]
    assert len({one.trials["distance"].sum() for one in found.values()}) == 4


def test_the_published_vectors_give_the_papers_cosine_row(real_data):
    found = evaluate(published_signatures(real_data / PUBLISHED), "casia-b-normal", matcher="cosine")
    assert [found.rank(condition=name) for name in ("bg", "cl", "nm")] == pytest.approx([80.5, 81.7, 92.4], abs=0.05)
