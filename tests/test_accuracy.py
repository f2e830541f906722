"""The parts of the accuracy page that could misreport a result."""

import pandas as pd
import pytest

from benchmarks.accuracy import PUBLISHED, Entrant, published_signatures, rates, verdict
from gpu_topsig.recognition.scoring import evaluate

COLUMNS = {"fn": "normal", "fb": "bag", "all": "all"}
SUMMARIES = {
    Entrant(matcher, "body"): pd.DataFrame({"rank_1": found, "low": 50.0, "high": 99.0}, list(COLUMNS))
    for matcher, found in {"angle": [99.96, 70, 90], "learned": [98, 80, 85], "gei": [100, 82.5, 89]}.items()
}


def test_the_table_marks_each_columns_best_and_every_tie():
    assert rates(SUMMARIES, COLUMNS, ["Probes", "1", "2", "3"]).splitlines()[2:] == [
        "| `angle`, body | **100.0** | 70.0 | **90.0** | 50.0 to 99.0 |",
        "| `learned`, body | 98.0 | 80.0 | 85.0 | 50.0 to 99.0 |",
        "| `gei`, body | **100.0** | **82.5** | 89.0 | 50.0 to 99.0 |",
        "| Probes | 1 | 2 | 3 |  |",
    ]


def test_the_verdict_says_where_signatures_lose():
    assert verdict(SUMMARIES, COLUMNS).endswith("is behind in bag (-2.5); level in normal; ahead in all (+1.0).")


def test_the_published_vectors_give_the_papers_cosine_row(real_data):
    found = evaluate(published_signatures(real_data / PUBLISHED), "casia-b-normal", matcher="cosine")
    assert [found.rank(condition=name) for name in ("bg", "cl", "nm")] == pytest.approx([80.5, 81.7, 92.4], abs=0.05)
