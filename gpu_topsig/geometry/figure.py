"""Finds the figure in one binary frame. These kernels run on the CPU, beside the decoder.

A frame is handled as *runs*: stretches of foreground along a row. Runs that touch, if only at a corner, form a *piece*.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, Array, Int
from gpu_topsig.topology.forests import root

ROW, START, STOP = range(3)  # the fields of a run
MEASURE_COUNT = 8
TOP, LEFT, HEIGHT, WIDTH, AREA, MOMENT, BORDER, ELSEWHERE = range(MEASURE_COUNT)  # the measures of a figure
WORD_BITS = 64
WORD_SHIFT = 6  # shifting by it divides by WORD_BITS


class Figures:
    """The measures of several frames' figures, by name. Each is an array with a value for each frame."""

    def __init__(self, measures: np.ndarray) -> None:
        self._measures = measures
        self.top = measures[:, TOP]
        self.left = measures[:, LEFT]
        self.height = measures[:, HEIGHT]
        self.width = measures[:, WIDTH]
        self.area = measures[:, AREA]
        self.moment = measures[:, MOMENT]  # twice the sum of the pixel centres' distances from `left`
        self.border = measures[:, BORDER]  # how much foreground, of the figure or not, is on the picture's edge
        self.elsewhere = measures[:, ELSEWHERE]  # how much foreground is not of the figure

    @classmethod
    def of(cls, measures: Sequence[np.ndarray]) -> Figures:
        """Gather the measures that `crop_figure` gave for any number of frames."""
        return cls(np.array(measures, np.int64).reshape(-1, MEASURE_COUNT))

    @property
    def bottom(self) -> np.ndarray:
        """The row after each figure's last."""
        return self.top + self.height

    @property
    def right(self) -> np.ndarray:
        """The column after each figure's last."""
        return self.left + self.width

    def __len__(self) -> int:
        return len(self._measures)

    def __getitem__(self, frames: np.ndarray) -> Figures:
        return Figures(self._measures[frames])


@kernel
def crop_figure(mask: Array) -> tuple[Array, Array]:
    """The figure's measures, which `Figures` describes, and its rows as bits, `width // 64 + 1` words to a row."""
    rows, columns = mask.shape
    runs = _find_runs(mask)
    measures = np.zeros(MEASURE_COUNT, np.int64)
    if len(runs) == 0:
        return measures, np.zeros(0, np.uint64)
    measures[BORDER] = _pixels_on_border(runs, rows, columns)
    foreground = runs[:, STOP].sum() - runs[:, START].sum()
    runs = runs[_belongs_to_figure(runs, rows)]
    top = runs[0, ROW]
    left = runs[:, START].min()
    height = runs[-1, ROW] + 1 - top
    width = runs[:, STOP].max() - left
    measures[TOP] = top
    measures[LEFT] = left
    measures[HEIGHT] = height
    measures[WIDTH] = width
    bits = np.zeros((height, width // WORD_BITS + 1), np.uint64)
    for row, start, stop in runs:
        measures[AREA] += stop - start
        measures[MOMENT] += (stop - start) * (start + stop - 2 * left)
        _set_bits(bits, row - top, start - left, stop - left)
    measures[ELSEWHERE] = foreground - measures[AREA]
    return measures, bits.ravel()


@step
def _pixels_on_border(runs: Array, rows: Int, columns: Int) -> Int:
    count = 0
    for run in range(len(runs)):
        if runs[run, ROW] == 0 or runs[run, ROW] == rows - 1:
            count += runs[run, STOP] - runs[run, START]
        else:
            count += runs[run, START] == 0
            count += runs[run, STOP] == columns
    return count


@step
def _set_bits(bits: Array, row: Int, start: Int, stop: Int) -> None:
    for word in range(start >> WORD_SHIFT, (stop >> WORD_SHIFT) + 1):
        word_start = WORD_BITS * word
        bits[row, word] |= _bits_below(stop - word_start) ^ _bits_below(start - word_start)


@step
def _bits_below(position: Int) -> Int:
    """A word with every bit set below a position, which may lie outside the word."""
    if position >= WORD_BITS:
        return ~np.uint64(0)
    return (ONE << np.uint64(max(position, 0))) - ONE


@kernel
def _find_runs(mask: Array) -> Array:
    """Every run, as (row, start, stop), in reading order."""
    rows, columns = mask.shape
    runs_in_row, column_is_used = _count_runs(mask)
    first_column = int(column_is_used.argmax())
    stop_column = int(columns - column_is_used[::-1].argmax())
    runs = np.empty((runs_in_row.sum(), 3), np.int32)
    edges = np.empty(columns + 2, np.int32)  # of one row: where its runs start and stop, by turns
    found = 0
    for row in range(rows):
        if runs_in_row[row] == 0:
            continue
        edge_count = 0
        previous = np.uint8(0)
        for column, pixel in enumerate(mask[row, first_column:stop_column]):  # no branch, as edges are unpredictable
            edges[edge_count] = first_column + column
            edge_count += pixel != previous
            previous = pixel
        edges[edge_count] = stop_column
        for run in range(runs_in_row[row]):
            runs[found, ROW] = row
            runs[found, START] = edges[2 * run]
            runs[found, STOP] = edges[2 * run + 1]
            found += 1
    return runs


@kernel
def _count_runs(mask: Array) -> tuple[Array, Array]:
    """How many runs each row has, and whether each column has any foreground."""
    rows, columns = mask.shape
    column_is_used = np.zeros(columns, np.uint8)
    runs_in_row = np.zeros(rows, np.int32)
    for row in range(rows):
        pixels = mask[row]
        count = np.int32(mask[row, 0])
        for column in range(columns):
            column_is_used[column] |= pixels[column]
        for column in range(columns - 1):
            count = np.int32(count + (pixels[column + 1] > pixels[column]))
        runs_in_row[row] = count
    return runs_in_row, column_is_used


@kernel
def _belongs_to_figure(runs: Array, rows: Int) -> Array:
    """Whether each run is in the figure: the largest piece, and each piece near a larger piece of the figure.

    Near means within twice the side of a square of the piece's area, and half that of the largest piece.
    So a loose head or foot stays, and a speck goes.
    """
    row_starts = np.searchsorted(runs[:, ROW], np.arange(rows + 1))
    piece, area = _find_pieces(runs, row_starts)
    largest = area.argmax()
    kept = np.arange(len(runs)) == largest
    strays = np.flatnonzero(piece != largest)
    larger_first = np.argsort(-area[piece[strays]], kind="mergesort")
    for run in strays[larger_first]:
        own = piece[run]
        reach = 1 + int(min(2 * np.sqrt(area[own]), np.sqrt(area[largest]) / 2))
        first_row = max(0, runs[run, ROW] - reach)
        stop_row = min(rows, runs[run, ROW] + reach + 1)
        for row in range(first_row, stop_row):
            if kept[own]:
                break
            other = _first_reaching(runs, row_starts[row], row_starts[row + 1], runs[run, START] - reach + 1)
            while other < row_starts[row + 1] and runs[other, START] < runs[run, STOP] + reach:
                neighbour = piece[other]
                kept[own] |= kept[neighbour] and (area[neighbour] > area[own] or neighbour == largest)
                other += 1
    return kept[piece]


@kernel
def _find_pieces(runs: Array, row_starts: Array) -> tuple[Array, Array]:
    """Each run's piece, which has the number of its first run, and the area of the piece that has each number."""
    piece = np.arange(len(runs))  # a union-find forest
    for run in range(len(runs)):
        row = runs[run, ROW]
        if row == 0:
            continue
        above = _first_reaching(runs, row_starts[row - 1], row_starts[row], runs[run, START])
        while above < row_starts[row] and runs[above, START] <= runs[run, STOP]:
            own_root = root(piece, run)
            other_root = root(piece, above)
            piece[max(own_root, other_root)] = min(own_root, other_root)
            above += 1
    area = np.zeros(len(runs), np.int64)
    for run in range(len(runs)):
        piece[run] = piece[piece[run]]  # its parent comes earlier, and so points at the root by now
        area[piece[run]] += runs[run, STOP] - runs[run, START]
    return piece, area


@step
def _first_reaching(runs: Array, low: Int, high: Int, column: Int) -> Int:
    """The first of the runs from `low` up to `high` that stops at or after a column, or else `high`."""
    while low < high:
        middle = (low + high) // 2
        if runs[middle, STOP] < column:
            low = middle + 1
        else:
            high = middle
    return low
