"""The two signatures of a stack, and the form in which a store keeps its barcodes.

The papers' signature counts bars in windows of levels. The located signature counts, on a grid on the body, where
components are born under planes that tilt in time.
"""

from collections.abc import Sequence

import numpy as np
from numpy import int32, int64

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, atomic_add, barrier, block, blocks, lane, lanes, tail
from gpu_topsig.backend.tables import job_table
from gpu_topsig.columns import Columns, Ragged, dense, offsets_of, ragged
from gpu_topsig.gait.alignment import GRID_COLUMNS, GRID_ROWS, BodyGrid
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.engines import count_events
from gpu_topsig.topology.cubical.events import CORNERS, KINDS, Bins
from gpu_topsig.topology.cubical.stacks import Stacks
from gpu_topsig.topology.engines import Engine

LOCATED_SIZES = {"cell_row": GRID_ROWS, "cell_column": GRID_COLUMNS, "corner": CORNERS, "event": KINDS}
LOCATED_BYTES = 4 * GRID_ROWS * GRID_COLUMNS * CORNERS * KINDS
NO_CUBE = "The stack has no cube: no 2x2 block of the figure lasts two frames."
COUNT_LANES = 32

# The job table of `count_bars`, with a job for each barcode.
FIRST_BAR, BAR_COUNT, TOP_LEVEL, TOTALS_START, JOB_FIELDS = range(5)

# The plan that all jobs share: how many choices there are, and then each choice's number of windows.
CHOICE_COUNT, FIRST_CHOICE = range(2)

BIRTH, DEATH, BAR_FIELDS = range(3)
ALIVE, BORN, WINDOW_ENTRIES = range(3)


def barcodes_to_columns(barcodes: Barcodes) -> Columns:
    """Barcodes as a store keeps them."""
    bars_per_stack = barcodes.counts.sum(axis=(1, 2))
    return {
        "bars": Ragged(barcodes.on_host().bars, offsets_of(bars_per_stack)),
        "bar_counts": barcodes.counts,
        "top_level": barcodes.top,
    }


def columns_to_barcodes(stored: Columns) -> Barcodes:
    """Stored barcodes, checked for damage."""
    return Barcodes.checked(ragged(stored["bars"]), dense(stored["bar_counts"]), dense(stored["top_level"]))


def count_in_cells(stacks: Stacks, grid: BodyGrid, engine: Engine) -> np.ndarray:
    """The located signatures (stack, cell row, cell column, corner, event)."""
    _frames, rows, columns = stacks.shapes.max(axis=0)
    # One table of columns serves every stack, each entering it at its own offset.
    reach = grid.centres.max()
    bins = Bins(
        shape=(GRID_ROWS, GRID_COLUMNS),
        rows=grid.cell_rows(np.arange(rows)),
        columns=grid.cell_columns(np.arange(-reach, columns - grid.centres.min())),
        column_offsets=reach - grid.centres,
    )
    return count_events(stacks, bins, engine)


def barcodes_to_signatures(barcodes: Barcodes, configurations: Sequence[GaitParameters]) -> list[Columns]:
    """The papers' signatures, under each configuration's number of windows."""
    choices = [parameters.windows for parameters in configurations]
    return [{"signature": counts} for counts in count_in_windows(barcodes, choices)]


def count_in_windows(barcodes: Barcodes, choices: Sequence[int]) -> list[np.ndarray]:
    """For each number of windows n, the counts (stack, plane, dimension, 2n).

    With k the greatest level, level v is in window `min(v * n // k, n - 1)`. Entry 2s counts the bars born
    before window s that die in or after it, and entry 2s + 1 those born in it.
    """
    device = barcodes.device
    bar_counts = barcodes.counts.ravel()
    top_levels = barcodes.top.repeat(2)  # for H0 and H1
    totals, totals_starts = device.scratch(2 * (top_levels + 2), int32)  # of births, and of deaths
    table = job_table(
        {
            FIRST_BAR: offsets_of(bar_counts)[:-1],
            BAR_COUNT: bar_counts,
            TOP_LEVEL: top_levels,
            TOTALS_START: totals_starts,
        }
    )
    plan = np.array([len(choices), *choices], int32)
    choice_offsets = offsets_of(choices) * WINDOW_ENTRIES * len(table)
    counts = device.xp.empty(int(choice_offsets[-1]), int32)
    inputs = device.upload(table), barcodes.bars, device.upload(plan)
    device.launch(count_bars, len(table), COUNT_LANES, *inputs, totals, counts)
    pieces = np.split(to_host(counts), choice_offsets[1:-1])
    return [
        piece.reshape(*barcodes.counts.shape, WINDOW_ENTRIES * windows)
        for piece, windows in zip(pieces, choices, strict=True)
    ]


@kernel
def count_bars(jobs: Int, table: Array, bars: Array, plan: Array, scratch: Array, counts: Array) -> None:
    """Write to `counts` every barcode's vector for the first choice, then every one for the second, and so on."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        top = int32(entry[TOP_LEVEL])
        births_below = tail(scratch, entry[TOTALS_START])
        deaths_below = tail(births_below, top + 2)
        own_bars = tail(bars, BAR_FIELDS * entry[FIRST_BAR])
        _total_below(own_bars, int32(entry[BAR_COUNT]), top, births_below, deaths_below)
        vectors = tail(counts, 0)
        for choice in range(plan[CHOICE_COUNT]):
            windows = plan[FIRST_CHOICE + choice]
            vector = tail(vectors, WINDOW_ENTRIES * int64(job) * windows)
            _fill_vector(vector, windows, top, births_below, deaths_below)
            vectors = tail(vectors, WINDOW_ENTRIES * int64(jobs) * windows)


@step
def _total_below(bars: Pointer, count: Int, top: Int, births_below: Pointer, deaths_below: Pointer) -> None:
    """For each level up to `top + 1`, count the births and the deaths that lie below it."""
    for level in range(lane(), top + 2, lanes()):
        births_below[level] = 0
        deaths_below[level] = 0
    barrier()
    for index in range(lane(), count, lanes()):
        bar = tail(bars, BAR_FIELDS * index)
        atomic_add(births_below, bar[BIRTH] + 1, 1)
        if bar[DEATH] != NEVER:
            atomic_add(deaths_below, bar[DEATH] + 1, 1)
    barrier()
    if lane() == 0:
        born = int32(0)
        dead = int32(0)
        for level in range(top + 2):
            born += births_below[level]
            dead += deaths_below[level]
            births_below[level] = born
            deaths_below[level] = dead
    barrier()


@step
def _fill_vector(vector: Pointer, windows: Int, top: Int, births_below: Pointer, deaths_below: Pointer) -> None:
    """Write how many bars are alive at the start of each window, and how many are born in it."""
    for window in range(lane(), windows, lanes()):
        is_last = int32(window == windows - 1)  # that one holds the top level too
        start = _first_level(window, windows, top)
        stop = _first_level(window + 1, windows, top) + is_last
        vector[WINDOW_ENTRIES * window + ALIVE] = births_below[start] - deaths_below[start]
        vector[WINDOW_ENTRIES * window + BORN] = births_below[stop] - births_below[start]


@step
def _first_level(window: Int, windows: Int, top: Int) -> Int:
    """The lowest level in a window: `window * top / windows`, rounded up."""
    return (window * top + windows - 1) // windows
