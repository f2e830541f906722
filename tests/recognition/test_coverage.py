"""A quick part of `python -m benchmarks.coverage`: the models on which simpler intervals and tests fall short."""

from functools import partial

import pytest

from benchmarks.coverage import by_chance, look_alikes, measure

STUDIES = 150


@pytest.mark.parametrize(
    ("model", "people"),
    [
        (partial(by_chance, skills=[(0.9, 3), (0.9, 0)], probes=20, splits=1), 5),
        (partial(by_chance, skills=[(0.9, 3), (0.9, 0)], probes=20, splits=2), 10),
        (partial(look_alikes, features=2, noises=[0.1, 0.1]), 12),
    ],
)
def test_intervals_hold_and_equal_matchers_are_seldom_told_apart(model, people):
    found = measure(model, people, STUDIES)
    assert min(found["rate held"], found["difference held"]) >= 93
    assert found["significant"] <= 7


def test_a_clear_lead_is_usually_found():
    model = partial(by_chance, skills=[(0.7, 1), (0.95, 1)], probes=20, splits=1)
    assert measure(model, 12, 30)["significant"] >= 80
