import numpy as np
import pytest
from scipy.integrate import odeint

from gpu_topsig import embed, estimate_delay, estimate_dimension, rips
from gpu_topsig.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lorenz():
    def flow(point, _):
        x, y, z = point
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    return odeint(flow, [1, 1, 20], np.arange(0, 110, 0.01))[1000:, 0]


def test_lorenz_has_two_loops_and_its_known_delay_and_dimension(lorenz):
    delay = estimate_delay(lorenz)
    assert 15 <= delay <= 21
    assert estimate_dimension(lorenz, delay) == 3
    lengths = np.sort(np.diff(rips(embed(lorenz, 3, 10)[::3], temporal_links=False)[1]).ravel())
    assert lengths[-2] > 1.5 * lengths[-3]


def test_estimates_for_simple_series():
    assert estimate_dimension(np.sin(np.arange(900) / 6.1), 10) == 2
    assert (estimate_delay(np.ones(50)), estimate_dimension(np.ones(50), 1)) == (1, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: embed(np.arange(9)), "9 samples.*at least 10"),
        (lambda: embed(np.arange(99), delay=0.1), "whole number"),
        (lambda: embed([[1, 2]]), "A series"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
