import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.errors import InputError
from gpu_topsig.gait.signatures import count_in_windows
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.stability import chance_of_few_changes, chance_unchanged, largest_shift


def vectors(births, top, windows):
    """The vector of each row of births, as bars that never die."""
    bars = np.stack([births, np.full_like(births, NEVER)], axis=-1).astype(np.uint16).reshape(-1, 2)
    counts = np.tile([births.shape[1], 0], (len(births), 1, 1))
    return count_in_windows(Barcodes(bars, counts, np.full((len(births), 1), top)), [windows])[0][:, 0, 0]


def test_the_worked_figures_of_the_periodic_motion_paper():
    found = chance_unchanged([0.0001, 0.00001], bars=20 + 20, top=0.9, windows=24)
    assert found == pytest.approx([0.814672814702977, 0.979758005555892], abs=1e-12)


def test_the_worked_figures_of_the_gait_paper():
    found = chance_of_few_changes(0.001, changes=[3, 4, 5], bars=50, top=0.9, windows=24)
    assert found == pytest.approx([0.7235226992, 0.8732685424, 0.9508832893], abs=1e-8)


def test_the_bounds_run_from_certain_to_nothing():
    limit = largest_shift(0, bars=40, top=0.9)
    assert limit == pytest.approx(0.9 / 46)
    # Past the limit the paper's base is negative, and an even power of it would look like a chance.
    assert chance_unchanged([0, limit, 3 * limit], bars=40, top=0.9) == pytest.approx([1, 0, 0])
    assert chance_of_few_changes(1, changes=[0, 49, 50], bars=50, top=0.9).tolist() == [0, 0, 1]
    assert chance_unchanged(1, bars=0, top=0.9) == chance_unchanged(1, bars=9, top=0.9, windows=1) == 1


@given(st.floats(0.001, 1), st.integers(1, 5000), st.floats(0.1, 200), st.integers(2, 100))
def test_largest_shift_undoes_chance_unchanged(chance, bars, top, windows):
    barcode = {"bars": bars, "top": top, "windows": windows}
    assert chance_unchanged(largest_shift(chance, **barcode), **barcode) == pytest.approx(chance)


def test_the_bounds_hold_for_evenly_spread_bars():
    rng = np.random.default_rng(0)
    top = 6000
    shift = 3
    bars = 20
    births = rng.integers(0, top + 1, (1000, bars))
    moved = (births + rng.choice([-shift, shift], births.shape)).clip(0, top)
    unchanged = (vectors(births, top, 24) == vectors(moved, top, 24)).all(axis=1)
    crossings = (np.minimum(births * 24 // top, 23) != np.minimum(moved * 24 // top, 23)).sum(axis=1)
    assert 0.3 < chance_unchanged(shift, bars=2 * bars, top=top) < unchanged.mean() < 0.9
    assert 0.9 < chance_of_few_changes(shift, changes=1, bars=bars, top=top) < (crossings <= 1).mean() < 1


def test_one_bar_that_crosses_an_edge_changes_three_entries():
    before, after = vectors(np.array([[9], [10]]), top=40, windows=4)
    assert abs(before - after).sum() == 3


@pytest.mark.parametrize(
    "wrong", [{"shift": -1}, {"shift": np.nan}, {"top": 0}, {"bars": 2.5}, {"windows": 0}, {"changes": -1}]
)
def test_a_meaningless_argument_is_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        chance_of_few_changes(**{"shift": 0.001, "changes": 1, "bars": 5, "top": 1} | wrong)
