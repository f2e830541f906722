"""A few frames of a forehand in five cameras, and the figure carved from them."""

import pytest

from tests.support.rigs import (
    carved,
    filmed,
    footage_of,
    rally,
    ring,
)


@pytest.fixture(scope="package")
def bodies():
    return rally()[0][20:44:6]


@pytest.fixture(scope="package")
def masks(bodies):
    return filmed(ring(), bodies)


@pytest.fixture(scope="package")
def figure(masks):
    return carved(footage_of(ring(), masks))
