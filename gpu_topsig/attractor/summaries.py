"""Diagrams as vectors of a fixed size: one kind to bound their distances, and one to learn from.

Both leave out the bars that never die.
"""

import math

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array
from gpu_topsig.topology.wasserstein import Diagrams

BINS_PER_OCTAVE, OCTAVES = 3, 6
BINS, PERIOD = BINS_PER_OCTAVE * OCTAVES, 1 << OCTAVES
FEATURES = ("longest", "second", "third", "total", "birth_of_longest", "death_of_longest", "last_death")


def sketches(diagrams: Diagrams) -> np.ndarray:
    """How much length of bar lies in each bin of levels, as (row, diagram, bin).

    Matched bars cost the length that only one of them covers, so the L1 distance between two sketches is a lower
    bound on the Wasserstein distance, whatever the bins. These grow geometrically and repeat every six octaves,
    and so suit levels in any unit.
    """
    found = np.zeros((*diagrams.counts.shape, BINS))
    _sketch(*diagrams.flat(), 2 ** (np.arange(BINS + 1) / BINS_PER_OCTAVE), found.reshape(-1, BINS))
    return found


@kernel
def _sketch(bars: Array, starts: Array, edges: Array, found: Array) -> None:
    for diagram in range(len(found)):
        for bar in range(starts[diagram], starts[diagram + 1]):
            if bars[bar, 1] < np.inf:
                _add_below(bars[bar, 1], 1.0, edges, found[diagram])
                _add_below(bars[bar, 0], -1.0, edges, found[diagram])


@step
def _add_below(level: float, sign: float, edges: Array, bins: Array) -> None:
    """Add each bin's share of the levels from 0 to this one. The periods below its own are a geometric series."""
    if level > 0:
        start = math.ldexp(1.0, (math.frexp(level)[1] - 1) // OCTAVES * OCTAVES)
        for index in range(BINS):
            low, width = start * edges[index], start * (edges[index + 1] - edges[index])
            bins[index] += sign * (width / (PERIOD - 1) + min(max(level - low, 0.0), width))


def features(diagrams: Diagrams) -> np.ndarray:
    """The `FEATURES` (row, diagram, feature). A diagram with too few bars has zeros for the others."""
    finite = np.isfinite(diagrams.bars[:, 1])
    bars, owners = diagrams.bars[finite], np.arange(diagrams.counts.size).repeat(diagrams.counts.ravel())[finite]
    lengths, found = bars[:, 1] - bars[:, 0], np.zeros((diagrams.counts.size, len(FEATURES)))
    order = np.lexsort([-lengths, owners])
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    found[owners[ranks < 3], ranks[ranks < 3]] = lengths[order[ranks < 3]]
    found[:, 3] = np.bincount(owners, lengths, len(found))
    found[owners[ranks == 0], 4:6] = bars[order[ranks == 0]]
    np.maximum.at(found[:, 6], owners, bars[:, 1])
    return found.reshape(*diagrams.counts.shape, -1)
