"""The evaluations that several files of tests draw."""

import pytest

from tests.plots.evaluations import evaluated
from tests.support.pictures import AWKWARD_LABELS


@pytest.fixture(scope="package")
def evaluation():
    return evaluated([*AWKWARD_LABELS, "步态"], conditions=("fn", "_$a$ <i>"))


@pytest.fixture(scope="package")
def across_views():
    takes = "01", "02", "05"
    return evaluated(["075", "076", "077"], "casia-b-cross-view", ["nm"], ["000", "018", "090"], takes)
