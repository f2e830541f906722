"""Diagrams as vectors of a fixed size: one kind to bound their distances, and one to learn from.

Both leave out the bars that never die.
"""

import math

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array
from gpu_topsig.topology.wasserstein import Diagrams

BINS_PER_OCTAVE = 3
OCTAVES = 6
BINS = BINS_PER_OCTAVE * OCTAVES
PERIOD = 1 << OCTAVES  # levels that differ by this factor fall in the same bin

FEATURES = ("longest", "second", "third", "total", "birth_of_longest", "death_of_longest", "last_death")
RANKED_LENGTHS = 3  # how many of the features are the lengths of the longest bars


def sketches(diagrams: Diagrams) -> np.ndarray:
    """Binned Betti curves: how much length of bar lies in each bin of levels, as (row, diagram, bin).

    Matched bars cost the length that only one of them covers, so the L1 distance between two sketches is a lower
    bound on the Wasserstein distance, whatever the bins. These grow geometrically and repeat every six octaves,
    and so suit levels in any unit.
    """
    bars, starts = diagrams.flat()
    edges = 2 ** (np.arange(BINS + 1) / BINS_PER_OCTAVE)
    lengths = np.zeros((diagrams.counts.size, BINS))
    _sketch(bars, starts, edges, lengths)
    return lengths.reshape(*diagrams.counts.shape, BINS)


@kernel
def _sketch(bars: Array, starts: Array, edges: Array, lengths: Array) -> None:
    for diagram in range(len(lengths)):
        for bar in range(starts[diagram], starts[diagram + 1]):
            birth = bars[bar, 0]
            death = bars[bar, 1]
            if death < np.inf:
                _add_levels_below(death, 1.0, edges, lengths[diagram])
                _add_levels_below(birth, -1.0, edges, lengths[diagram])


@step
def _add_levels_below(level: float, sign: float, edges: Array, bins: Array) -> None:
    """Add, or subtract, each bin's share of the levels from 0 to this one."""
    if level > 0:
        octave = math.frexp(level)[1] - 1
        period_start = math.ldexp(1.0, octave // OCTAVES * OCTAVES)
        for index in range(BINS):
            low = period_start * edges[index]
            width = period_start * (edges[index + 1] - edges[index])
            in_lower_periods = width / (PERIOD - 1)  # the sum of a geometric series
            in_own_period = min(max(level - low, 0.0), width)
            bins[index] += sign * (in_lower_periods + in_own_period)


def features(diagrams: Diagrams) -> np.ndarray:
    """The `FEATURES`, as (row, diagram, feature). A diagram with too few bars has zeros for those that it lacks."""
    count = diagrams.counts.size
    finite = np.isfinite(diagrams.bars[:, 1])
    bars = diagrams.bars[finite]
    owners = np.arange(count).repeat(diagrams.counts.ravel())[finite]  # each bar's diagram
    lengths = bars[:, 1] - bars[:, 0]

    longest_first = np.lexsort([-lengths, owners])  # within each diagram, so `owners` still applies
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    is_ranked = ranks < RANKED_LENGTHS
    ranked_lengths = np.zeros((count, RANKED_LENGTHS))
    ranked_lengths[owners[is_ranked], ranks[is_ranked]] = lengths[longest_first[is_ranked]]

    is_longest = ranks == 0
    longest_bars = np.zeros((count, 2))
    longest_bars[owners[is_longest]] = bars[longest_first[is_longest]]

    totals = np.bincount(owners, weights=lengths, minlength=count)
    last_deaths = np.zeros(count)
    np.maximum.at(last_deaths, owners, bars[:, 1])
    table = np.column_stack([ranked_lengths, totals, longest_bars, last_deaths])
    return table.reshape(*diagrams.counts.shape, len(FEATURES))
