"""Signatures: counts of bars in windows of levels."""

from collections.abc import Sequence

import numpy as np
from numpy import int32, int64

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import (
    Array,
    Int,
    Pointer,
    atomic_add,
    barrier,
    block,
    blocks,
    lane,
    lanes,
    tail,
)
from gpu_topsig.columns import offsets_of
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes


def count_in_windows(barcodes: Barcodes, choices: Sequence[int]) -> list[np.ndarray]:
    """For each number of windows n, the counts (stack, plane, dimension, 2n).

    With k the greatest level, level v is in window `min(v * n // k, n - 1)`. Entry 2s counts the bars born
    before window s that die in or after it, and entry 2s + 1 those born in it.
    """
    device = barcodes.device
    tops = barcodes.top.repeat(2)
    totals, total_starts = device.scratch(2 * (tops + 2), int32)
    table = np.column_stack([offsets_of(barcodes.counts.ravel())[:-1], barcodes.counts.ravel(), tops, total_starts])
    plan = np.array([len(choices), *choices], int32)
    counts = device.xp.empty(2 * sum(choices) * len(table), int32)
    device.launch(count_bars, len(table), 32, device.upload(table), barcodes.bars, device.upload(plan), totals, counts)
    pieces = np.split(to_host(counts), offsets_of(choices)[1:-1] * 2 * len(table))
    return [piece.reshape(*barcodes.counts.shape, 2 * n) for piece, n in zip(pieces, choices, strict=True)]


@step
def _total_below(bars: Pointer, count: Int, top: Int, births: Pointer, deaths: Pointer) -> None:
    """For each level up to `top + 1`, how many births and deaths lie below it."""
    for level in range(lane(), top + 2, lanes()):
        births[level], deaths[level] = 0, 0
    barrier()
    for bar in range(lane(), count, lanes()):
        atomic_add(births, bars[2 * bar] + 1, 1)
        if bars[2 * bar + 1] != NEVER:
            atomic_add(deaths, bars[2 * bar + 1] + 1, 1)
    barrier()
    if lane() == 0:
        born, dead = int32(0), int32(0)
        for level in range(top + 2):
            born += births[level]
            dead += deaths[level]
            births[level], deaths[level] = born, dead
    barrier()


@kernel
def count_bars(jobs: Int, table: Array, bars: Array, plan: Array, scratch: Array, counts: Array) -> None:
    for job in range(block(), jobs, blocks()):
        entry = tail(table, 4 * job)
        top, births = int32(entry[2]), tail(scratch, entry[3])
        deaths = tail(births, top + 2)
        _total_below(tail(bars, 2 * entry[0]), int32(entry[1]), top, births, deaths)
        vectors = tail(counts, 0)
        for choice in range(plan[0]):
            windows = plan[1 + choice]
            vector = tail(vectors, 2 * int64(job) * windows)
            for window in range(lane(), windows, lanes()):
                start = (window * top + windows - 1) // windows
                stop = ((window + 1) * top + windows - 1) // windows + int32(window == windows - 1)
                vector[2 * window] = births[start] - deaths[start]
                vector[2 * window + 1] = births[stop] - births[start]
            vectors = tail(vectors, 2 * int64(jobs) * windows)
